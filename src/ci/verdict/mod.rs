//! What CI says of one head. One pure function, for the watch, `status` and `sweep` alike.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::check::{Check, Listing, State, WorkflowRun};
use super::expected::{Certainty, Expected, ExpectedRun, Readying, Required};
use super::rerun::OldAttempt;
use super::standing::standing;
use crate::ids::WorkflowRunId;

/// How long after its event a run is taken to be able to start.
const LATEST_START: jiff::SignedDuration = jiff::SignedDuration::from_mins(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Pending,
    Green,
    Absent,
    Red,
    InfraError,
    Blocked,
}

impl Verdict {
    pub fn passes(self) -> bool {
        matches!(self, Self::Green | Self::Absent)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Draft {
    Never,
    Stays,
    Until(Timestamp),
}

impl Draft {
    pub fn of(stays: bool, readied_at: Option<Timestamp>) -> Self {
        if stays { Self::Stays } else { readied_at.map_or(Self::Never, Self::Until) }
    }
}

/// Everything but the listing that a Verdict depends on.
#[derive(Debug, Clone)]
pub struct Terms<'a> {
    pub expected: &'a Expected,
    pub ignore: &'a [String],
    pub draft: Draft,
    /// When it last became a draft, unless it was opened as one.
    pub drafted_at: Option<Timestamp>,
    pub rerun: &'a [OldAttempt],
    /// The workflow run that thirdshift itself is a job of.
    pub own_run: Option<WorkflowRunId>,
    /// Until then, CI that is only likely is waited for too.
    pub grace_until: Timestamp,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Judgement {
    pub verdict: Verdict,
    /// The results that count.
    pub checks: Vec<Check>,
    /// Expected CI that is not listed yet.
    pub missing: Vec<String>,
}

impl Judgement {
    pub fn with(&self, state: State) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(move |check| check.state == state)
    }

    pub fn is_finished(&self) -> bool {
        self.missing.is_empty() && self.checks.iter().all(|check| check.state.is_finished())
    }
}

pub fn judge(listing: &Listing, terms: &Terms, now: Timestamp) -> Judgement {
    let ignore = Ignore::new(terms);
    let (drafted, runs): (Vec<_>, Vec<_>) =
        (listing.runs.iter().map(|run| terms.as_it_counts(run)))
            .partition(|run| terms.skipped_as_draft(run, listing));

    // What a draft's run did execute still counts. Only its skips prove nothing.
    let mut counted = runs.clone();
    counted.extend(drafted.iter().filter(|run| !run.skipped_everything()).cloned());
    let mut checks = standing(&counted, &listing.outside);
    checks.retain(|check| !ignore.covers(check));
    // A run whose only unfinished job is ignored may still have jobs to list.
    for run in counted.iter().filter(|run| !run.state.is_finished() && !ignore.matches(&run.name)) {
        if !checks.iter().any(|check| check.run == Some(run.id) && !check.state.is_finished()) {
            checks.push(run.as_check(State::Running));
        }
    }

    let mut missing = Vec::new();
    let in_grace = now < terms.grace_until;
    let mut drafts_only = Vec::new();
    for wanted in terms.expected.runs.iter().filter(|wanted| !ignore.matches(&wanted.name)) {
        if runs.iter().any(|run| terms.answers(wanted, run)) {
            continue;
        }
        match drafted.iter().find(|run| wanted.is(run)) {
            Some(run) if !wanted.readying.starts_a_run => drafts_only.push(run),
            _ if wanted.certainty == Certainty::Certain || in_grace => {
                missing.push(wanted.name.clone())
            }
            _ => {}
        }
    }
    let unlisted = |required: &&Required| !checks.iter().any(|check| required.is(check));
    if drafts_only.is_empty() && !counted.iter().any(|run| was_cut_short(run, &checks)) {
        missing.extend(
            terms.expected.required.iter().filter(unlisted).map(|required| required.name.clone()),
        );
    }
    let silent = terms
        .expected
        .services
        .iter()
        .filter(|key| !listing.outside.iter().any(|check| check.key == **key));
    missing.extend(
        silent.filter(|key| in_grace && !ignore.matches(&key.name)).map(|key| key.name.clone()),
    );
    let unbegun = terms.rerun.iter().filter(|old| !old.has_begun_in(listing));
    for old in unbegun {
        checks.retain(|check| check.run != Some(old.run));
        missing.push(format!("the re-run of {}", old.workflow));
    }
    missing.dedup();

    let mut judgement = Judgement { verdict: Verdict::Pending, checks, missing };
    if judgement.is_finished() {
        let note = "it skipped its jobs while the pull request was a draft, and nothing will start it again".to_owned();
        let blocked = |run: &&WorkflowRun| Check {
            notes: vec![note.clone()],
            ..run.as_check(State::Blocked)
        };
        judgement.checks.extend(drafts_only.iter().map(blocked));
    }
    let any = |state| judgement.with(state).next().is_some();
    judgement.verdict = if any(State::Failed) {
        Verdict::Red
    } else if any(State::Blocked) {
        Verdict::Blocked
    } else if !judgement.is_finished() {
        Verdict::Pending
    } else if any(State::Cancelled) {
        Verdict::InfraError
    } else if judgement.checks.is_empty() {
        Verdict::Absent
    } else {
        Verdict::Green
    };
    judgement
}

/// Whether a run's failure or cancellation stands, and kept jobs from it. Those may never be
/// listed under their real names, so a required check cannot be waited for.
fn was_cut_short(run: &WorkflowRun, checks: &[Check]) -> bool {
    let stopped = |check: &Check| {
        check.run == Some(run.id) && matches!(check.state, State::Failed | State::Cancelled)
    };
    let unrun = |job: &Check| matches!(job.state, State::Skipped | State::Cancelled);
    checks.iter().any(stopped) && (run.jobs.is_empty() || run.jobs.iter().any(unrun))
}

impl Terms<'_> {
    fn as_it_counts(&self, run: &WorkflowRun) -> WorkflowRun {
        let mut run = run.clone();
        if self.rerun.iter().any(|old| old.run == run.id && !old.is_answered_by(&run)) {
            run.jobs.retain(|job| !job.state.is_finished());
            run.state = State::Running;
        } else if self.own_run == Some(run.id)
            && run.jobs.iter().filter(|job| !job.state.is_finished()).count() <= 1
        {
            // The last job standing is thirdshift's own.
            run.jobs
                .iter_mut()
                .filter(|job| !job.state.is_finished())
                .for_each(|job| job.state = State::Skipped);
            run.state = if run.jobs.iter().any(|job| job.state != State::Skipped) {
                State::Passed
            } else {
                State::Skipped
            };
        }
        run
    }

    fn answers(&self, wanted: &ExpectedRun, run: &WorkflowRun) -> bool {
        let too_early = matches!(self.draft, Draft::Until(ready) if wanted.readying.starts_a_run && run.created < ready);
        wanted.is(run) && !too_early
    }

    fn skipped_as_draft(&self, run: &WorkflowRun, listing: &Listing) -> bool {
        let Some(wanted) = self.expected.runs.iter().find(|wanted| wanted.is(run)) else {
            return false;
        };
        // The draft's event can start its run after the pull request was marked ready.
        let is_first = || !listing.runs.iter().any(|other| wanted.is(other) && other.id < run.id);
        let as_draft = match self.draft {
            Draft::Never => false,
            Draft::Stays => true,
            Draft::Until(ready) => {
                let Readying { follows_a_run, starts_a_run, may_follow_a_run } = wanted.readying;
                let in_doubt =
                    starts_a_run || (may_follow_a_run && run.created < ready + LATEST_START);
                run.created < ready
                    || (is_first() && (follows_a_run || (in_doubt && run.skipped_everything())))
            }
        };
        let skipped_some =
            run.state.is_finished() && run.jobs.iter().any(|job| job.state == State::Skipped);
        let skipped = match wanted.skips_drafts {
            true => {
                run.skipped_everything()
                    || (skipped_some
                        && self.drafted_at.is_none_or(|drafted| run.created >= drafted))
            }
            // The condition may hide in a called workflow.
            false => listing.runs.iter().all(WorkflowRun::skipped_everything),
        };
        as_draft && skipped && run.event.starts_with("pull_request") && self.own_run != Some(run.id)
    }
}

impl ExpectedRun {
    fn is(&self, run: &WorkflowRun) -> bool {
        let same_workflow = self.id == Some(run.workflow) || run.path.as_ref() == Some(&self.path);
        same_workflow && self.event.is_none_or(|event| event == run.event)
    }
}

impl Required {
    fn is(&self, check: &Check) -> bool {
        self.name == check.key.name
            && self.app.zip(check.app).is_none_or(|(wanted, app)| wanted == app)
    }
}

/// `ci.ignore`, which never covers a required check.
struct Ignore<'a> {
    patterns: Vec<WildMatch>,
    required: &'a [Required],
}

impl<'a> Ignore<'a> {
    fn new(terms: &Terms<'a>) -> Self {
        let patterns = terms
            .ignore
            .iter()
            .map(|pattern| WildMatch::new_case_insensitive(pattern.trim()))
            .collect();
        Self { patterns, required: &terms.expected.required }
    }

    fn matches(&self, name: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(name))
    }

    fn covers(&self, check: &Check) -> bool {
        let named = self.matches(check.name())
            || self.matches(&check.full_name())
            || check.workflow.as_ref().is_some_and(|name| self.matches(name));
        named && !self.required.iter().any(|required| required.name == check.key.name)
    }
}

#[cfg(test)]
mod tests;
