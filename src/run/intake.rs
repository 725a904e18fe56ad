//! From a request to a plan: what is asked for, and on which branch.

use anyhow::{Result, bail};

use super::context::Context;
use super::ending::Outcome;
use super::event::Task;
use super::plan::{Brief, Plan, READY_LABEL, Role, issue_branch, issue_of};
use super::{Kind, Request};
use crate::github::{GitHub, Issue, Links, Pull, PullState, Subject};
use crate::ids::Number;
use crate::problem::Problem;
use crate::report::description;
use crate::text;

/// Of a long discussion, the agent gets the latest comments that fit in this.
const MOST_COMMENT_BYTES: usize = 60_000;

/// The refusal of a Ticket that a Run merged without living to close it.
#[derive(Debug, thiserror::Error)]
#[error("it has landed already")]
pub struct AlreadyLanded;

pub struct Intake {
    pub plan: Plan,
    pub first: Task,
    pub pull: Option<Pull>,
}

pub async fn intake(context: &Context, request: &Request) -> Result<Intake> {
    let (github, number) = (&context.github, request.number);
    if let Kind::Pull = request.kind {
        let (rights, subject) = futures::join!(context.check_rights(), github.subject(number));
        rights?;
        return adopt(context, number, subject?).await;
    }
    let issue = async {
        match &request.kind {
            Kind::Picked(issue) => Ok(Some(Subject::Issue(issue.clone()))),
            _ => github.subject(number).await,
        }
    };
    let (rights, subject, links, branch) = futures::join!(
        context.check_rights(),
        issue,
        github.links(number),
        live_branch(github, number)
    );
    rights?;
    let issue = open_issue(github, number, subject?)?;
    let (links, Branch { name: branch, pull, last_merged_into }) = (links?, branch?);
    let mut brief = brief_of(github, &issue, &links).await?;

    let (role, wanted_base) = match &request.kind {
        Kind::Ticket { spec, .. }
            if last_merged_into.as_ref() == Some(&spec.branch) && !issue.was_reopened() =>
        {
            bail!(AlreadyLanded)
        }
        Kind::Ticket { spec, .. } => {
            brief.spec = Some(Box::new(spec.brief.clone()));
            (Role::Ticket { spec: spec.number }, Some(&spec.branch))
        }
        Kind::BaseFix { base, mends, brief: asked } => {
            brief = asked.clone();
            (Role::BaseFix { mends: mends.clone() }, Some(base))
        }
        _ if links.sub_issues.is_empty() => (Role::Issue, context.base.as_ref()),
        _ => (Role::Spec, context.base.as_ref()),
    };
    let base = match (&pull, wanted_base) {
        (Some(pull), wanted) => same_base(pull, wanted)?,
        (None, Some(wanted)) => wanted.clone(),
        (None, None) => context.base_branch().await?,
    };
    let root = match &request.kind {
        Kind::Ticket { spec, .. } => spec.base.clone(),
        _ => root_of(context, &base).await?,
    };
    // A description of this very text is a finished session's, perhaps on another machine.
    let described = pull.as_ref().filter(|pull| description::is_for(&pull.body, &brief));
    let failed_here = || {
        let ended = context.latest_run(number).and_then(|state| state.ended);
        ended.is_some_and(|summary| summary.outcome == Outcome::Failed)
    };
    let all_landed = links.sub_issues.iter().all(|ticket| ticket.closed);
    let first = match (&role, described) {
        (Role::Spec, Some(pull)) if !pull.is_draft && all_landed => Task::TakeOver,
        (Role::Spec, _) => Task::SpecReview,
        (_, Some(pull)) if !pull.is_draft || !failed_here() => Task::TakeOver,
        _ => Task::Implement,
    };
    let plan = Plan {
        root,
        labelled_ready: issue.has_label(READY_LABEL),
        ..plan(context, number, role, brief, base, branch.clone(), branch).await?
    };
    Ok(Intake { plan, first, pull })
}

/// Agents write the Issue branches, so settings never come from one.
async fn root_of(context: &Context, base: &str) -> Result<String> {
    let by_agents = |branch: &str| issue_of(branch).is_some();
    if !by_agents(base) {
        return Ok(base.to_owned());
    }
    let theirs = context.github.open_pull_from(base).await?.map(|pull| pull.base_ref_name);
    let default = context.overview().await?.default_branch().unwrap_or(base).to_owned();
    Ok(theirs.filter(|branch| !by_agents(branch)).unwrap_or(default))
}

async fn plan(
    context: &Context,
    number: Number,
    role: Role,
    brief: Brief,
    base: String,
    branch: String,
    mut local_branch: String,
) -> Result<Plan> {
    let (repository, clone) =
        (context.github.repository.clone(), context.repo.common_dir().to_owned());
    let mut worktree = context.state.worktree(&repository, &clone, &local_branch);
    // The user may have checked the branch out to look at it, now or during an earlier Run.
    let spare = format!("{local_branch}-run");
    let (checked_out, spare_has_work) = futures::try_join!(
        context.repo.checked_out_at(&local_branch),
        context.repo.has_work_on(&spare)
    )?;
    if spare_has_work || checked_out.is_some_and(|folder| folder != worktree) {
        local_branch = spare;
        worktree = context.state.worktree(&repository, &clone, &local_branch);
    }
    Ok(Plan {
        repository,
        number,
        role,
        brief,
        labelled_ready: false,
        root: base.clone(),
        base,
        branch,
        fork: None,
        local_branch,
        clone,
        worktree,
    })
}

fn missing(github: &GitHub, number: Number, kind: &str) -> Problem {
    Problem::new(
        format!(
            "{} has no {} {number}",
            github.repository,
            if kind == "pr" { "pull request" } else { kind }
        ),
        format!("`gh {kind} list --repo {}` shows the open ones.", github.repository),
    )
}

fn open_issue(github: &GitHub, number: Number, subject: Option<Subject>) -> Result<Issue> {
    match subject.ok_or_else(|| missing(github, number, "issue"))? {
        Subject::Issue(issue) if !issue.closed => Ok(*issue),
        Subject::Issue(_) => bail!(Problem::new(
            format!("issue {number} is closed"),
            format!("Reopen it first: `gh issue reopen {}`.", number.0)
        )),
        Subject::PullRequest(_) => bail!(Problem::new(
            format!("{number} is a pull request, not an issue"),
            format!("Run `thirdshift repair {}`.", number.0)
        )),
    }
}

struct Branch {
    name: String,
    pull: Option<Pull>,
    /// Where the branch before this one went, if it was merged.
    last_merged_into: Option<String>,
}

/// The first Issue branch with no finished pull request.
async fn live_branch(github: &GitHub, issue: Number) -> Result<Branch> {
    let (mut nth, mut last_merged_into) = (1, None);
    loop {
        let name = issue_branch(issue, nth);
        let mut pulls = github.pulls_from(&name).await?;
        pulls.retain(|pull| !pull.is_cross_repository);
        let pull = pulls.iter().find(|pull| pull.state == PullState::Open).cloned();
        if pull.is_some() || pulls.is_empty() {
            return Ok(Branch { name, pull, last_merged_into });
        }
        last_merged_into = pulls
            .into_iter()
            .find(|pull| pull.state == PullState::Merged)
            .map(|pull| pull.base_ref_name);
        nth += 1;
    }
}

fn same_base(pull: &Pull, wanted: Option<&String>) -> Result<String> {
    if let Some(wanted) = wanted.filter(|wanted| **wanted != pull.base_ref_name) {
        bail!(Problem::new(
            format!(
                "the open pull request {} goes into {}, not {wanted}",
                pull.number, pull.base_ref_name
            ),
            format!("Leave out --base, or change the base at {}.", pull.url),
        ));
    }
    Ok(pull.base_ref_name.clone())
}

async fn adopt(context: &Context, number: Number, subject: Option<Subject>) -> Result<Intake> {
    let pull = match subject.ok_or_else(|| missing(&context.github, number, "pr"))? {
        Subject::PullRequest(pull) => *pull,
        Subject::Issue(_) => bail!(Problem::new(
            format!("{number} is an issue, not a pull request"),
            format!("Run `thirdshift run {}`.", number.0)
        )),
    };
    match pull.state {
        PullState::Open => {}
        PullState::Closed => bail!(Problem::new(
            format!("pull request {number} is closed"),
            format!("Reopen it first: `gh pr reopen {}`.", number.0)
        )),
        PullState::Merged => bail!(Problem::new(
            format!("pull request {number} is already merged"),
            "`gh pr list` shows the open ones."
        )),
    }
    let fork = match (pull.is_cross_repository, pull.writable_fork()) {
        (false, _) => None,
        (true, Some(fork)) => Some(fork.to_owned()),
        (true, None) => bail!(Problem::new(
            format!("pull request {number} comes from a fork that this account may not push to"),
            "Ask its author to turn on \"Allow edits by maintainers\".",
        )),
    };
    let branch = pull.head_ref_name.clone();
    if fork.is_none() && context.overview().await?.default_branch() == Some(&branch) {
        bail!(Problem::new(
            format!(
                "pull request {number} comes from the default branch, {branch}, which thirdshift never pushes to"
            ),
            "Open it from a branch of its own.",
        ));
    }
    let ours = fork.is_none() && issue_of(&branch).is_some();
    let local_branch = if ours { branch.clone() } else { format!("thirdshift/pr-{}", number.0) };
    let brief = Brief {
        title: text::one_line(&text::for_terminal(&pull.title)),
        body: text::visible(&pull.body),
        ..Brief::default()
    };
    let (role, base) =
        (Role::Adopted { opened_by_a_run: ours }, same_base(&pull, context.base.as_ref())?);
    let root = root_of(context, &base).await?;
    let plan = Plan {
        fork,
        root,
        ..plan(context, number, role, brief, base, branch, local_branch).await?
    };
    Ok(Intake { plan, first: Task::TakeOver, pull: Some(pull) })
}

/// The issue as a person sees it, with the comments of those who have write access.
async fn brief_of(github: &GitHub, issue: &Issue, links: &Links) -> Result<Brief> {
    let (mut comments, mut room) = (Vec::new(), MOST_COMMENT_BYTES);
    for comment in github.issue_comments(issue).await?.iter().rev() {
        let ours = comment.body.starts_with(crate::spec::board::MARK);
        if ours || comment.is_minimized || !github.by_writer(comment).await? {
            continue;
        }
        let said = text::visible(&comment.body);
        let Some(left) = room.checked_sub(said.len()) else { break };
        room = left;
        comments.insert(
            0,
            (comment.author.as_ref().map(|author| author.login.clone()).unwrap_or_default(), said),
        );
    }
    // Such as `bug`, `kind/bug` and `Type: Bug`, but not `not a bug`.
    let says_bug =
        |name: &str| text::regex!(r"(?i)^\W*(?:\w+\s*[:/-]\s*)?bugs?\W*$").is_match(name);
    Ok(Brief {
        title: text::one_line(&text::for_terminal(&issue.title)),
        body: text::visible(&issue.body),
        comments,
        is_bug: issue.labels().chain(links.issue_type()).any(says_bug),
        spec: None,
    })
}
