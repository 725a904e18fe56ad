//! Everything that is checked before anything is spent, and the Claim.

use std::rc::Rc;

use anyhow::Result;
use tokio::sync::OwnedSemaphorePermit;

use super::claim::{Claim, Claimed};
use super::context::Context;
use super::event::{Event, Start};
use super::intake::{Intake, intake};
use super::plan::{Goal, Plan, Role};
use super::record::Run;
use super::state::State;
use super::{Kind, Request};
use crate::git::{Found, Repo, Tips, Wanted, Worktree};
use crate::github::{PullState, PullStatus};
use crate::journal::{self, Entry, Lock};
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
    let (Checked { repo, settings, site, pull }, claim, first) = prepared?;
    let open = |entries: Vec<Entry>| {
        let resumed = matches!(first, Event::Resumed { .. });
        if !resumed {
            folder.retire()?;
        }
        Run::open(
            context,
            repo,
            settings,
            folder,
            if resumed { entries } else { Vec::new() },
            first,
        )
    };
    let run = match open(entries) {
        Ok(run) => run,
        Err(error) => return claim.release().await.and(Err(error)),
    };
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
) -> Result<(Checked, Claim, Event)> {
    let goal = request.goal;
    let claim = async |checked: &Checked, plan: &Plan| {
        Claim::take(context, &checked.repo, &plan.claim(), checked.settings.claim.lease).await
    };
    if let Some(state) = earlier.filter(|state| continues(state, request, context)) {
        let number = state.progress.pull.as_ref().map(|pull| pull.number);
        let checked = check(context, &state.plan, number).await?;
        // The Journal may tell of work that the user has since discarded.
        let has_work = !checked.site.found.is_nothing()
            || checked.site.tips.branch.is_some()
            || number.is_some();
        if has_work || state.progress.first.is_some() {
            let claim = claim(&checked, &state.plan).await?;
            return Ok((
                checked,
                claim,
                Event::Resumed { goal, command: command(context, &state.plan, goal) },
            ));
        }
    }
    let Intake { plan, first, pull } = intake(context, request).await?;
    let checked = check(context, &plan, pull.as_ref().map(|pull| pull.number)).await?;
    let claim = claim(&checked, &plan).await?;
    let same_branch = earlier.filter(|state| {
        state.plan.branch == plan.branch
            && (pull.is_some()
                || checked.site.tips.branch.is_some()
                || !checked.site.found.is_nothing())
    });
    let start = Start {
        goal,
        command: command(context, &plan, goal),
        first,
        pull: pull.map(|pull| pull.to_ref()),
        hits: same_branch.map(|state| state.progress.hits.clone()).unwrap_or_default(),
        not_work: same_branch
            .filter(|_| checked.site.found.is_intact())
            .map(|state| state.progress.not_work.clone())
            .unwrap_or_default(),
        plan,
    };
    Ok((checked, claim, Event::Started(Box::new(start))))
}

fn continues(state: &State, request: &Request, context: &Context) -> bool {
    let plan = &state.plan;
    let same_job = match &request.kind {
        Kind::Pull => !plan.is_on_issue(),
        Kind::Ticket { spec, .. } => plan.base == spec.branch,
        Kind::BaseFix { base, .. } => plan.base == *base,
        Kind::Issue | Kind::Picked(_) => plan.is_on_issue(),
    };
    let other_base = context.base.as_ref().is_some_and(|base| *base != plan.root);
    state.is_resumable() && same_job && !other_base && plan.clone.exists()
}

fn space(number: crate::ids::Number) -> String {
    format!("run-{}", number.0)
}

async fn check(
    context: &Context,
    plan: &Plan,
    pull: Option<crate::ids::Number>,
) -> Result<Checked> {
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
    let status = async {
        match pull {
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
    let (found, agent) = futures::join!(worktree.find(&wanted.space), context.agent(&settings));
    let found = found?;
    agent?;
    Ok(Checked { repo, settings, site: Site { worktree, found, wanted, tips }, pull })
}

/// What a person types to carry this Run on.
fn command(context: &Context, plan: &Plan, goal: Goal) -> String {
    let (number, flags) = (plan.number.0, &context.flags);
    match (&plan.role, goal) {
        (Role::Ticket { spec }, _) => format!("thirdshift run {}{flags}", spec.0),
        (Role::Adopted { .. }, Goal::Ready) => format!("thirdshift repair {number}{flags}"),
        (Role::Adopted { .. }, Goal::Merged) => {
            format!("thirdshift repair {number} --merge{flags}")
        }
        (_, Goal::Ready) => format!("thirdshift run {number}{flags}"),
        (_, Goal::Merged) => format!("thirdshift merge-run {number}{flags}"),
    }
}
