//! Each event as a line of the Run's story, for the terminal, the comment and `logs` alike.

use jiff::Timestamp;

use super::some_of;
use crate::agent::SessionKind;
use crate::ci::check::{State, names};
use crate::ci::verdict::{Judgement, Verdict};
use crate::gate::finding::Proven;
use crate::gate::pre_review::GateOutcome;
use crate::git::LeftOut;
use crate::journal::Entry;
use crate::run::event::{Event, MergeAnswer, RerunCause, Task, Upstream};
use crate::run::plan::{Goal, Plan};
use crate::text;

pub fn lines<'a>(
    entries: &'a [Entry],
    plan: &'a Plan,
) -> impl Iterator<Item = (Timestamp, String)> + 'a {
    entries.iter().filter_map(|entry| Some((entry.at, line(&entry.event, plan)?)))
}

/// `None` for bookkeeping.
pub fn line(event: &Event, plan: &Plan) -> Option<String> {
    let line = match event {
        Event::Started(start) => {
            let kind = if start.goal == Goal::Merged { "Merge run" } else { "Run" };
            format!("{kind} on {} into {}: {}", plan.branch, plan.base, plan.brief.title)
        }
        Event::Resumed { .. } => format!("Resuming the Run on {}", plan.branch),
        Event::TicketEnded { ticket, outcome, .. } => format!("Ticket {ticket}: {outcome}"),
        Event::TicketsLanded => "All Tickets have landed".to_owned(),
        Event::SetUpStarted { .. } => "Running the set-up command".to_owned(),
        Event::TaskBegun { task, .. } => begun(task)?,
        Event::SessionWaiting { until, why } => {
            format!(
                "Waiting until {} for the agent: {why}",
                until.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%H:%M:%S")
            )
        }
        Event::SessionResumed => "The session goes on".to_owned(),
        Event::SessionEnded { kind, finished, usage, .. } if *kind != SessionKind::Validate => {
            let cost = usage.cost_usd.map(|cost| format!(" (${cost:.2})")).unwrap_or_default();
            format!(
                "The {kind} session {}{cost}",
                if *finished { "finished" } else { "was cut short" }
            )
        }
        Event::Inspected { hits, .. } if !hits.is_empty() => {
            format!(
                "Tests or CI may have been weakened: {}",
                some_of(hits.iter().map(|hit| hit.path.as_str()))
            )
        }
        Event::GateStarted { command, .. } => format!("Pre-review gate: {command}"),
        Event::GateEnded { result } if result.left.is_empty() => {
            format!("Pre-review gate {result}")
        }
        Event::GateEnded { result } => {
            let cut_short =
                matches!(result.outcome, GateOutcome::TimedOut | GateOutcome::Cancelled);
            let place = if cut_short { "the worktree" } else { "the Run's left-by-gate folder" };
            format!(
                "Pre-review gate {result}; it left {}, kept in {place}",
                some_of(result.left.iter().map(String::as_str))
            )
        }
        Event::Committed { left_out, .. } | Event::Salvaged { left_out, .. }
            if !left_out.is_empty() =>
        {
            left_out_line(left_out)
        }
        Event::MergingIn { upstream, tip, .. } => match upstream {
            Upstream::Base => format!("Merging in {} at {}", plan.base, tip.short()),
            Upstream::Root => format!("Merging in {} at {}", plan.root, tip.short()),
            Upstream::Foreign => format!("Taking in Foreign commits up to {}", tip.short()),
            Upstream::Rewritten => {
                format!("Somebody force-pushed the branch; following it to {}", tip.short())
            }
        },
        Event::Pushed { head } => format!("Pushed {}", head.short()),
        Event::Opened { pull } => format!("Opened {}", pull.url),
        Event::Readied { .. } => "The pull request is marked ready for review".to_owned(),
        Event::Judged { head, verdict: Verdict::Pending, .. } => {
            format!("Watching CI on {}", head.short())
        }
        Event::Judged { head, verdict: Verdict::Absent, .. } => {
            format!("CI absent on {}: none is expected", head.short())
        }
        Event::Judged { head, verdict, about } if about.is_empty() => {
            format!("CI {verdict} on {}", head.short())
        }
        Event::Judged { head, verdict, about } => {
            format!("CI {verdict} on {}: {about}", head.short())
        }
        Event::RerunChosen { head, cause, checks, .. } => {
            let why = if *cause == RerunCause::Red {
                "the Repair left the head unchanged"
            } else {
                "it was cancelled or lost its runner"
            };
            format!("Check re-run of {checks} on {}, since {why}", head.short())
        }
        Event::RerunAnswered { refusal: Some(refusal), .. } => {
            format!("GitHub refused the re-run: {refusal}")
        }
        Event::BaseFixStarted { checks } => format!("Base fix for {checks} on {}", plan.root),
        Event::BaseFixEnded { result: Some(result) } => format!("Base fix: {result}"),
        Event::BaseFixEnded { result: None } => format!("No Base fix: {} has moved on", plan.root),
        Event::ValidationStarted { head, proofs_only: false } => {
            format!("Completion gate: validating {}", head.short())
        }
        Event::ValidationStarted { head, proofs_only: true } => {
            format!("Completion gate: running the proofs again on {}", head.short())
        }
        Event::Validated { validation } => {
            let (met, all) = (validation.with(Proven::Passed).len(), validation.findings.len());
            format!("Completion gate {}: {met} of {all} criteria met", validation.result())
        }
        Event::MergeAnswered { answer } => match answer {
            MergeAnswer::Accepted => return None,
            MergeAnswer::Queued => "In the merge queue".to_owned(),
            MergeAnswer::Refused(why) | MergeAnswer::Unclear(why) => {
                format!("Not merged yet: {why}")
            }
            MergeAnswer::Ejected(why) => format!("The merge queue ejected the pull request: {why}"),
        },
        Event::Ended { summary } => summary.headline(),
        _ => return None,
    };
    Some(text::clip(&text::one_line(&line), 600).into_owned())
}

fn begun(task: &Task) -> Option<String> {
    Some(match task {
        Task::TakeOver => return None,
        Task::Implement => "Implementing the issue".to_owned(),
        Task::SpecReview => "Reviewing the Spec as a whole".to_owned(),
        Task::CiFix { failures } => format!("CI-fix Repair for {}", names(failures)),
        Task::Conflict(conflict) => {
            format!("Conflict Repair for {}", some_of(conflict.files.iter().map(String::as_str)))
        }
        Task::Review { to, .. } => {
            format!("Review Repair for the Foreign commits up to {}", to.short())
        }
        Task::GateFix { .. } => "Gate-fix Repair".to_owned(),
        Task::CriteriaFix { .. } => "Criteria-fix Repair".to_owned(),
    })
}

pub fn left_out_line(left_out: &[LeftOut]) -> String {
    let files: Vec<String> =
        left_out.iter().map(|file| format!("{} ({})", file.path, file.reason)).collect();
    format!("Left out of the commit: {}", some_of(files.iter().map(String::as_str)))
}

/// `3 passed, 1 failed, 2 running`
pub fn tally(judgement: &Judgement) -> String {
    let states = [
        (State::Passed, "passed"),
        (State::Failed, "failed"),
        (State::Cancelled, "cancelled"),
        (State::Running, "running"),
        (State::Waiting, "waiting"),
    ];
    let counts = states
        .into_iter()
        .map(|(state, word)| (judgement.with(state).count(), word))
        .filter(|(count, _)| *count > 0);
    let missing = (!judgement.missing.is_empty())
        .then(|| format!("expecting {}", some_of(judgement.missing.iter().map(String::as_str))));
    counts
        .map(|(count, word)| format!("{count} {word}"))
        .chain(missing)
        .collect::<Vec<_>>()
        .join(", ")
}
