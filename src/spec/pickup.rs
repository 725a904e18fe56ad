//! Pickup: one pass over the issues labelled for an agent, oldest first.

use std::rc::Rc;

use anyhow::Result;
use futures::StreamExt;

use super::graph::{holding_label, name};
use crate::github::{GitHub, Issue, PullState, Subject};
use crate::ids::Number;
use crate::problem::Problem;
use crate::report::notify::notify;
use crate::report::summary::{PassedOver, Summary};
use crate::run::claim::{Claim, Claimed};
use crate::run::context::Context;
use crate::run::ending::Outcome;
use crate::run::plan::{CLAIMED_LABEL, Goal, READY_LABEL, Role, issue_branch};
use crate::run::{self, Kind, Request};

/// The issue to run, or the reason to pass it over.
pub type Vetted = Result<Box<Issue>, String>;

/// With `only`, no other issue is looked at.
pub async fn pickup(
    context: &Rc<Context>,
    goal: Goal,
    limit: usize,
    only: Option<Number>,
) -> Result<Summary> {
    let ready = async {
        match only {
            Some(number) => Ok(vec![number]),
            None => context.github.labelled_issues(READY_LABEL).await,
        }
    };
    let (rights, ready) = futures::join!(context.check_rights(), ready);
    let ready = rights.and(ready.map_err(Into::into))?;
    let mut summary = Summary::bare(Outcome::Ready, None);
    let takes = futures::stream::iter(ready)
        .map(async |number| (number, take(context, number, goal).await));
    let mut takes = std::pin::pin!(takes.buffer_unordered(limit));
    while let Some((number, taken)) = takes.next().await {
        match taken {
            Ok(ended) => summary.runs.push(ended),
            Err(reason) => {
                context.terminal.say(&format!("{number} passed over: {reason}"));
                summary.passed_over.push(PassedOver { number, reason });
            }
        }
    }
    let worst = summary.runs.iter().map(|run| run.outcome).max().unwrap_or(Outcome::Ready);
    // A refusal means that nothing was done, which is not so once any Run began.
    let any_began = summary.runs.iter().any(|run| run.outcome != Outcome::Refused);
    summary.outcome = match context.stop.requested() {
        Some(_) => Outcome::Interrupted,
        None if worst == Outcome::Refused && any_began => Outcome::NeedsAttention,
        None => worst,
    };
    let reached = summary.runs.iter().filter(|run| run.outcome.reached_goal()).count();
    summary.cause = Some(match summary.runs.len() {
        0 => "Nothing to pick up".to_owned(),
        all => format!("{reached} of {all} Runs reached their goal"),
    });
    for run in &summary.runs {
        summary.account.cost += run.account.cost;
    }
    Ok(summary)
}

async fn take(context: &Rc<Context>, number: Number, goal: Goal) -> Result<Summary, String> {
    let attempt = async {
        if context.stop.requested().is_some() {
            return Ok(Err("the pass was interrupted".to_owned()));
        }
        match vet(context, number).await? {
            Ok(issue) => {
                run::run(context, Request { number, goal, kind: Kind::Picked(issue) }).await.map(Ok)
            }
            Err(reason) => Ok(Err(reason)),
        }
    };
    let summary = match attempt.await {
        Ok(taken) => taken?,
        Err(error) if error.is::<Claimed>() || context.stop.requested().is_some() => {
            return Err(Problem::of(&error).cause);
        }
        Err(error) => Summary::refused(Problem::of(&error)).about(number),
    };
    context.terminal.announce(&summary.told());
    notify(context, &summary).await;
    Ok(summary)
}

/// Reads the issue at its turn, since it may have waited long for that.
pub async fn vet(context: &Context, number: Number) -> Result<Vetted> {
    let github = &context.github;
    let pass = |reason: &str| Ok(Err(reason.to_owned()));
    let (subject, links) = futures::try_join!(github.subject(number), github.links(number))?;
    let issue = match subject {
        Some(Subject::Issue(issue)) if !issue.closed && issue.has_label(READY_LABEL) => issue,
        _ => return pass(&format!("it is not an open issue labelled {READY_LABEL}")),
    };
    let blockers: Vec<String> = links
        .blocked_by
        .iter()
        .filter(|blocker| !blocker.closed)
        .map(|blocker| name(blocker, &github.repository))
        .collect();
    if let Some(spec) = &links.parent {
        return pass(&format!("it is a Ticket of {}", name(spec, &github.repository)));
    } else if !blockers.is_empty() {
        return pass(&format!("it is blocked by {}", blockers.join(", ")));
    } else if let Some(label) = holding_label(issue.labels()) {
        return pass(&format!("it is labelled {label}"));
    } else if !is_vouched_for(github, &issue, &issue).await? {
        return pass(
            "its text is not a writer's, and no writer has labelled it since it was last edited",
        );
    } else if context
        .unfinished(number)
        .is_some_and(|state| matches!(state.plan.role, Role::Issue | Role::Spec))
    {
        return Ok(Ok(issue));
    }
    if issue.has_label(CLAIMED_LABEL) {
        // Whether the Run behind the label is alive is for the Claim to say.
        let claimed = Claim::exists_for(&context.repo, number).await?;
        return if claimed {
            Ok(Ok(issue))
        } else {
            pass(&format!("somebody has labelled it {CLAIMED_LABEL}"))
        };
    }
    let labelled_at = issue.labelled(READY_LABEL).map(|(at, _)| at);
    let branch = issue_branch(number, 1);
    let (closing, ours) =
        futures::try_join!(github.pulls_closing(number), github.pulls_from(&branch))?;
    let ours = ours
        .into_iter()
        .filter(|pull| !pull.is_cross_repository && pull.state != PullState::Closed);
    for pull in closing.into_iter().chain(ours) {
        // A Run's ending takes the label off, so beside a Failed run's draft it has been put back.
        let relabelled = labelled_at
            .map_or(pull.is_draft && pull.head_ref_name.starts_with(&branch), |at| {
                at >= pull.created_at
            });
        if !relabelled {
            let state = if pull.state == PullState::Open { "open" } else { "merged" };
            return pass(&format!(
                "its pull request {} is {state}; relabel the issue to have it taken again",
                pull.number
            ));
        }
    }
    Ok(Ok(issue))
}

/// A Spec's label vouches for its Tickets' text as it does for its own.
pub async fn is_ticket_vouched_for(github: &GitHub, spec: Number, ticket: Number) -> Result<bool> {
    match futures::try_join!(github.subject(spec), github.subject(ticket))? {
        (Some(Subject::Issue(spec)), Some(Subject::Issue(ticket))) => {
            Ok(ticket.closed || is_vouched_for(github, &ticket, &spec).await?)
        }
        _ => Ok(false),
    }
}

/// Its text is a writer's, or nobody else has edited it since a writer put the label on `labelled`.
async fn is_vouched_for(github: &GitHub, issue: &Issue, labelled: &Issue) -> Result<bool> {
    let mut last_by_others = None;
    let mut by_writers =
        github.is_writer(issue.author.as_ref(), Some(&issue.author_association)).await?;
    let author_writes = by_writers;
    for (at, editor) in issue.edits() {
        // Only the last edit shows, so a writer's may hide one by an author who is not.
        if !author_writes || !github.is_writer(editor, None).await? {
            by_writers = false;
            last_by_others = last_by_others.max(Some(at));
        }
    }
    Ok(match labelled.labelled(READY_LABEL) {
        _ if by_writers => true,
        Some((at, labeller)) => {
            last_by_others.is_none_or(|edited| edited < at)
                && github.is_writer(labeller, None).await?
        }
        None => false,
    })
}
