//! Every way that a Run ends: what happened, and what to do next.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::facts::Failure;
use crate::agent::SessionKind;
use crate::ci::check::{Check, names};
use crate::ci::inherited::Blame;
use crate::gate::finding::Finding;
use crate::gate::weakened::Hit;
use crate::ids::Sha;
use crate::problem::Problem;
use crate::report::some_of;
use crate::text;

/// From the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Merged,
    Ready,
    Refused,
    NeedsAttention,
    Failed,
    Interrupted,
}

impl Outcome {
    pub fn reached_goal(self) -> bool {
        matches!(self, Self::Merged | Self::Ready)
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// What becomes of the work and the pull request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leave {
    /// All is pushed, and the pull request stays as it is.
    AsItIs,
    /// The work is pushed, and the pull request made a draft.
    Draft,
    /// The branch is no longer ours to push to. The worktree keeps what origin lacks.
    Alone,
    /// Nothing changes at all, and the same command carries on from here.
    Untouched,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Ending {
    pub outcome: Outcome,
    pub cause: Option<String>,
    /// Links and quotations that bear the cause out.
    pub details: Vec<String>,
    pub next: Option<String>,
    pub leave: Leave,
}

fn links<'a>(checks: impl IntoIterator<Item = &'a Check>) -> Vec<String> {
    let link = |check: &Check| Some(format!("{}: {}", check.full_name(), check.url.as_ref()?));
    checks.into_iter().filter_map(link).take(10).collect()
}

impl Ending {
    pub fn reached(outcome: Outcome) -> Self {
        Self { outcome, cause: None, details: Vec::new(), next: None, leave: Leave::AsItIs }
    }

    fn short(outcome: Outcome, cause: String, next: &str) -> Self {
        Self {
            outcome,
            cause: Some(cause),
            details: Vec::new(),
            next: Some(next.to_owned()),
            leave: Leave::Draft,
        }
    }

    pub fn failed(cause: String, next: &str) -> Self {
        Self::short(Outcome::Failed, cause, next)
    }

    pub fn attention(cause: String, next: &str) -> Self {
        Self::short(Outcome::NeedsAttention, cause, next)
    }

    pub fn leaving(self, leave: Leave) -> Self {
        Self { leave, ..self }
    }

    pub fn with(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details);
        self
    }

    pub fn interrupted() -> Self {
        Self::short(
            Outcome::Interrupted,
            "interrupted".to_owned(),
            "The same command carries on from here.",
        )
    }

    pub fn of_problem(outcome: Outcome, problem: Problem) -> Self {
        Self::short(outcome, problem.cause, &problem.next)
    }

    pub fn claim_lost(problem: Problem) -> Self {
        Self::of_problem(Outcome::NeedsAttention, problem).leaving(Leave::Alone)
    }

    pub fn changed_nothing(kind: SessionKind, explanation: &str) -> Self {
        let said = text::clip(explanation.trim(), 1500);
        Self::failed(
            format!("the {kind} session changed nothing: {said}"),
            "Give the issue what the agent lacked, or close it.",
        )
    }

    pub fn unresolved(files: &[String]) -> Self {
        let cause = format!(
            "the conflict Repair did not finish the merge: {}",
            some_of(files.iter().map(String::as_str))
        );
        Self::failed(cause, "Resolve the conflict in the worktree, or leave it to another Repair.")
    }

    pub fn gate_timed_out(limit: Duration) -> Self {
        let cause = format!("the Pre-review gate timed out after {}", text::duration(limit));
        Self::failed(
            cause,
            "Raise gate.timeout or narrow gate.command. Nothing was committed or pushed.",
        )
        .leaving(Leave::Untouched)
    }

    pub fn gate_still_fails(log: &std::path::Path) -> Self {
        let cause = "the Pre-review gate fails, and the Repair changed nothing".to_owned();
        Self::failed(cause, "Mend the branch, or pass --no-gate if the gate is at fault.")
            .with([format!("Its output: {}", log.display())])
    }

    pub fn out_of_repairs(budget: u32, still: String) -> Self {
        Self::failed(
            format!("{still}, and all {budget} Repairs are spent"),
            "Mend it by hand, or start a new Run, which has a new budget.",
        )
    }

    pub fn declined(head: &Sha, own: &[&Check], why_not: Option<String>) -> Self {
        let cause =
            format!("CI red on {} and the Repair found nothing to fix on the branch", head.short());
        Self::failed(cause, "Read the CI notes in the pull request, and mend or re-run the checks.")
            .with(why_not)
            .with(links(own.iter().copied()))
    }

    pub fn inherited(
        failures: &[Failure],
        base: &str,
        base_fix: Option<&str>,
        may_offer: bool,
    ) -> Self {
        let on_base = failures.iter().filter_map(|failure| match &failure.blame {
            Blame::Inherited(on_base) => Some((failure.check.full_name(), on_base)),
            _ => None,
        });
        let commit =
            on_base.clone().next().map(|(_, on_base)| on_base.commit.short()).unwrap_or_default();
        let checks = || failures.iter().map(|failure| &failure.check);
        let offer = if may_offer { ", or pass --base-fix to have it mended" } else { "" };
        Self::failed(
            format!("CI red on {}, which also fails on {base} at {commit}", names(checks())),
            &format!("Mend {base} first{offer}."),
        )
        .with(links(checks()))
        .with(
            on_base
                .filter_map(|(name, on_base)| {
                    Some(format!("{name} on {base}: {}", on_base.url.as_ref()?))
                })
                .take(10),
        )
        .with(base_fix.map(|result| format!("Base fix: {result}")))
    }

    pub fn infra_error(head: &Sha, cancelled: &[&Check], why: &str) -> Self {
        let cause = format!(
            "CI ended in an infra-error on {}: {} was cancelled or lost its runner, {why}",
            head.short(),
            names(cancelled.iter().copied())
        );
        Self::attention(cause, "Find out what cancels it, and re-run it.")
            .with(links(cancelled.iter().copied()))
    }

    pub fn blocked(head: &Sha, blocked: &[&Check]) -> Self {
        let reason = match blocked.iter().find_map(|check| check.notes.first()) {
            Some(note) => format!("\"{}\"", text::one_line(note)),
            None => "it awaits approval (action_required)".to_owned(),
        };
        let cause = format!(
            "CI is blocked on {}: {}: {reason}",
            head.short(),
            names(blocked.iter().copied())
        );
        Self::attention(cause, "Settle this on GitHub and have the checks run. No Repair can.")
            .with(links(blocked.iter().copied()))
    }

    pub fn never_began(head: &Sha, missing: &str, limit: Duration) -> Self {
        let cause = format!(
            "expected CI has not begun on {} after {}: {missing}",
            head.short(),
            text::duration(limit)
        );
        Self::attention(
            cause,
            "Start or approve it. If it never runs for this branch and is not required, add it to ci.ignore.",
        )
    }

    pub fn never_ended(head: &Sha, unfinished: &str, limit: Duration) -> Self {
        let cause = format!(
            "CI has not ended on {} after {}: {unfinished}",
            head.short(),
            text::duration(limit)
        );
        Self::attention(cause, "Look at it on GitHub, or raise ci.timeout.")
    }

    pub fn too_busy(branch: &str, moves: u32) -> Self {
        let cause = format!("{branch} keeps moving: all {moves} upstream moves are spent");
        Self::attention(cause, "Try again when it is quieter, or use a merge queue.")
    }

    pub fn rewritten(branch: &str) -> Self {
        let cause = format!("somebody force-pushed {branch} while this Run had commits to push");
        Self::attention(cause, "Push from the worktree what is still wanted.").leaving(Leave::Alone)
    }

    pub fn taken_away(what: &str, next: &str) -> Self {
        Self::failed(format!("somebody {what}"), next).leaving(Leave::Alone)
    }

    pub fn unmet(unmet: &[Finding]) -> Self {
        Self::failed(
            "the Completion gate fails, and the Repair changed nothing".to_owned(),
            "Mend the branch, or correct the issue's criteria.",
        )
        .with(unmet.iter().map(Finding::line))
    }

    pub fn inconclusive(doubtful: &[Finding]) -> Self {
        Self::attention(
            "the Completion gate is inconclusive".to_owned(),
            "Check these criteria yourself; --no-validate then goes on without the gate.",
        )
        .with(doubtful.iter().map(Finding::line))
    }

    pub fn held(hits: &[Hit]) -> Self {
        let cause = format!(
            "the merge is held, since tests or CI may have been weakened: {}",
            some_of(hits.iter().map(|hit| hit.path.as_str()))
        );
        Self::attention(
            cause,
            "Review these changes, and merge the pull request yourself if they are right.",
        )
        .with(hits.iter().take(20).map(|hit| format!("{}: {}", hit.path, hit.what)))
        .leaving(Leave::AsItIs)
    }

    pub fn cannot_merge(why: &str) -> Self {
        Self::attention(
            format!("the pull request is green but cannot be merged: {why}"),
            "Settle this on GitHub. The pull request is left ready.",
        )
        .leaving(Leave::AsItIs)
    }
}
