//! Everything that is checked before anything is spent, and the Claim.

use std::rc::Rc;

use anyhow::{Result, ensure};
use tokio::sync::OwnedSemaphorePermit;

use super::claim::{Claim, Claimed};
use super::context::Context;
use super::event::{Event, Start};
use super::intake::{Intake, intake};
use super::plan::{Goal, Plan, READY_LABEL, Role, issue_of};
use super::record::Run;
use super::state::{Stage, State};
use super::{Kind, Request};
use crate::gate::weakened::Hit;
use crate::git::{Found, Repo, Tips, Wanted, Worktree};
use crate::github::{PullRef, PullState, PullStatus, Subject};
use crate::ids::Number;
use crate::journal::{self, Lock};
use crate::problem::Problem;
use crate::report::comment;
use crate::settings::Settings;

/// A Run that holds its Claim and has begun its Journal.
pub struct Started {
    pub run: Run,
    pub site: Site,
    pub claim: Claim,
    pub lock: Lock,
    pub pull: Option<PullStatus>,
    pub slot: Option<OwnedSemaphorePermit>,
}

/// Where a plan's work is done.
pub struct Site {
    pub worktree: Worktree,
    pub found: Found,
    pub wanted: Wanted,
    pub tips: Tips,
}

struct Checked {
    repo: Rc<Repo>,
    settings: Rc<Settings>,
    site: Site,
    pull: Option<PullStatus>,
}

struct Prepared {
    checked: Checked,
    claim: Claim,
    first: Event,
    missed: Option<PullRef>,
}

pub async fn start(context: &Rc<Context>, request: Request) -> Result<Started> {
    let (repository, number) = (&context.github.repository, request.number);
    let lock_path = context.state.run_lock(repository, number);
    let lock = Lock::take(&lock_path)
        .await?
        .ok_or_else(|| Claimed::here(&number.to_string(), &lock_path))?;
    let tracker = context.terminal.track(&number.to_string());
    tracker.step("checking");
    let folder = context.state.run(repository, number);
    let entries = journal::read(&folder.journal())?;
    let earlier = State::replay(&entries);

    let prepared = prepare(context, &request, earlier.as_ref()).await;
    if prepared.is_err() {
        let _ = context.repo.forget(&space(number)).await;
    }
    let Prepared { checked: Checked { repo, settings, site, pull }, claim, first, missed } =
        prepared?;
    let open = || {
        let resumed = matches!(first, Event::Resumed { .. });
        if !resumed {
            folder.retire()?;
        }
        let earlier = if resumed { entries } else { Vec::new() };
        let run = Run::open(context, repo, settings, folder, earlier, first)?;
        missed.map(|pull| run.record(Event::Opened { pull })).transpose()?;
        Ok(run)
    };
    let run = match open() {
        Ok(run) => run,
        Err(error) => {
            let _ = claim.release().await;
            return Err(error);
        }
    };
    if run.plan.is_on_issue() {
        context.warn_of_missing_proofs(&run.settings);
    }
    let slot = match request.kind {
        Kind::Ticket { slot, .. } => Some(slot),
        _ => None,
    };
    Ok(Started { run, site, claim, lock, pull, slot })
}

/// Resumes an unfinished Journal, whatever has become of the issue, or plans a new Run.
async fn prepare(
    context: &Context,
    request: &Request,
    earlier: Option<&State>,
) -> Result<Prepared> {
    let goal = request.goal;
    let claim = async |checked: &Checked, plan: &Plan| {
        ensure!(context.stop.requested().is_none(), "interrupted");
        Claim::take(context, &checked.repo, &plan.claim(), checked.settings.claim.lease).await
    };
    if let Some(state) = earlier.filter(|state| continues(state, request, context)) {
        let missed = missed_pull(context, state).await?;
        let number = state.progress.pull.as_ref().or(missed.as_ref()).map(|pull| pull.number);
        let checked = check(context, &state.plan, number).await?;
        if !has_lost_work(state, &checked).await? {
            let claim = claim(&checked, &state.plan).await?;
            let first = Event::Resumed { goal, command: command(context, &state.plan, goal) };
            return Ok(Prepared { checked, claim, first, missed });
        }
    }
    let Intake { plan, first, pull } = intake(context, request).await?;
    let number = pull.as_ref().map(|pull| pull.number);
    let checked = check(context, &plan, number).await?;
    let posted_hits = posted_hits(context, number).await?;
    let claim = claim(&checked, &plan).await?;
    if matches!(request.kind, Kind::Picked(_))
        && let Err(error) = ensure_still_ready(context, plan.number).await
    {
        return claim.release().await.and(Err(error));
    }

    // `run` and `repair` share a branch and its worktree, but not a Journal.
    let other = if plan.is_on_issue() { number } else { issue_of(&plan.branch) };
    let other = other.and_then(|number| context.latest_run(number));
    let Site { found, tips, .. } = &checked.site;
    let goes_on = pull.is_some() || tips.branch.is_some() || !found.is_nothing();
    let before = (earlier.into_iter().chain(&other))
        .filter(|state| goes_on && state.plan.claim() == plan.claim())
        .max_by_key(|state| state.awake_since)
        .map(|state| state.progress.clone())
        .unwrap_or_default();
    let start = Start {
        goal,
        command: command(context, &plan, goal),
        first,
        pull: pull.map(|pull| pull.to_ref()),
        hits: if before.hits.is_empty() { posted_hits } else { before.hits },
        not_work: if found.is_intact() { before.not_work } else { Vec::new() },
        plan,
    };
    Ok(Prepared { checked, claim, first: Event::Started(Box::new(start)), missed: None })
}

/// Another machine's Run may have begun and ended between Pickup's look and the Claim.
async fn ensure_still_ready(context: &Context, number: Number) -> Result<()> {
    match context.github.subject(number).await? {
        Some(Subject::Issue(issue)) if !issue.closed && issue.has_label(READY_LABEL) => Ok(()),
        _ => Err(Claimed(Problem::new("it was taken meanwhile", "Nothing is left to do.")).into()),
    }
}

/// What the weakened-test guard found on this pull request, on whichever machine.
async fn posted_hits(context: &Context, pull: Option<Number>) -> Result<Vec<Hit>> {
    let Some(pull) = pull else { return Ok(Vec::new()) };
    for comment in context.github.comments(pull).await?.iter().rev() {
        let hits = comment::hits_in(&comment.body);
        if !hits.is_empty() && context.github.may_post_verdicts(comment).await? {
            return Ok(hits);
        }
    }
    Ok(Vec::new())
}

/// A pull request of the Run's branch that came and went while the Run was down.
async fn missed_pull(context: &Context, state: &State) -> Result<Option<PullRef>> {
    if state.progress.pull.is_some() {
        return Ok(None);
    }
    let mut pulls = context.github.pulls_from(&state.plan.branch).await?;
    pulls.retain(|pull| !pull.is_cross_repository);
    let all_ended = pulls.iter().all(|pull| pull.state != PullState::Open);
    Ok(pulls.first().filter(|_| all_ended).map(|pull| pull.to_ref()))
}

/// Whether the Journal tells of work that went with its worktree, or that the user discarded.
async fn has_lost_work(state: &State, checked: &Checked) -> Result<bool> {
    let (progress, Site { found, tips, .. }) = (&state.progress, &checked.site);
    let only_ending_left = checked.pull.as_ref().is_some_and(|pull| pull.state != PullState::Open);
    if found.is_intact() || progress.first.is_some() || only_ending_left {
        return Ok(false);
    }
    let Some(tip) = found.bare_branch().or(tips.branch.as_ref()) else { return Ok(true) };
    let reached = match &progress.work {
        Some(work) if work.stage != Stage::Session && work.from == *tip => return Ok(true),
        Some(work) => Some(&work.floor),
        None => progress.head.as_ref(),
    };
    Ok(!checked.repo.contains(tip, reached.unwrap_or(tip)).await?)
}

fn continues(state: &State, request: &Request, context: &Context) -> bool {
    let plan = &state.plan;
    let same_job = match &request.kind {
        Kind::Pull => !plan.is_on_issue(),
        Kind::Ticket { spec, .. } => plan.base == spec.branch,
        Kind::BaseFix { base, .. } => plan.base == *base,
        Kind::Issue | Kind::Picked(_) => plan.is_on_issue(),
    };
    let other_base =
        context.base.as_ref().is_some_and(|base| *base != plan.root && *base != plan.base);
    state.is_resumable() && same_job && !other_base && plan.clone.exists()
}

fn space(number: Number) -> String {
    format!("run-{}", number.0)
}

async fn check(context: &Context, plan: &Plan, number: Option<Number>) -> Result<Checked> {
    let repo = context.repo_at(&plan.clone).await?;
    let fork = match &plan.fork {
        Some(fork) => Some(repo.fork_url(&plan.repository, fork).await?),
        None => None,
    };
    let mut wanted = Wanted {
        space: space(plan.number),
        base: plan.base.clone(),
        root: plan.root.clone(),
        branch: Some(plan.branch.clone()),
        fork,
    };
    repo.clear_fetch_locks(&wanted.space);
    let status = async {
        match number {
            Some(number) => context.github.pull_status(number).await.map(Some),
            None => Ok(None),
        }
    };
    let (identity, pull, mut tips) =
        futures::join!(repo.check_identity(), status, repo.fetch(&wanted));
    let pull = identity.and(pull.map_err(Into::into))?;
    if tips.is_err()
        && pull.as_ref().is_some_and(|pull| pull.state != PullState::Open || pull.base != plan.base)
    {
        // The Base branch went when the pull request did, and the Run has only its ending left.
        let base = context.base_branch().await?;
        wanted = Wanted { root: base.clone(), base, ..wanted };
        tips = repo.fetch(&wanted).await;
    }
    let tips = tips?;
    let settings = context.settings(&repo, &wanted.root, &tips.root).await?;
    let worktree =
        Worktree::new(Rc::clone(&repo), plan.worktree.clone(), plan.local_branch.clone());
    let (found, agent) =
        futures::join!(worktree.find(&wanted.space, number), context.agent(&settings));
    let found = found?;
    agent?;
    Ok(Checked { repo, settings, site: Site { worktree, found, wanted, tips }, pull })
}

/// What a person types to carry this Run on.
fn command(context: &Context, plan: &Plan, goal: Goal) -> String {
    let (number, flags) = (plan.number.0, &context.flags);
    match (&plan.role, goal) {
        (Role::Ticket { spec }, _) => {
            let merges = context.latest_run(*spec).is_some_and(|spec| spec.goal == Goal::Merged);
            format!("thirdshift {} {}{flags}", if merges { "merge-run" } else { "run" }, spec.0)
        }
        (Role::Adopted { .. }, Goal::Ready) => format!("thirdshift repair {number}{flags}"),
        (Role::Adopted { .. }, Goal::Merged) => {
            format!("thirdshift repair {number} --merge{flags}")
        }
        (_, Goal::Ready) => format!("thirdshift run {number}{flags}"),
        (_, Goal::Merged) => format!("thirdshift merge-run {number}{flags}"),
    }
}
