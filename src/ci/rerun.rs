//! What a Check re-run asks for, and when its answer can be believed.

use serde::{Deserialize, Serialize};

use super::check::{Check, Listing, State, WorkflowRun};
use crate::ids::WorkflowRunId;

/// A workflow run as it stood when it was chosen for the Check re-run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OldAttempt {
    pub run: WorkflowRunId,
    pub attempt: u32,
    pub workflow: String,
    job_count: usize,
    /// The jobs that are to run again.
    jobs: Vec<OldJob>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct OldJob {
    id: Option<u64>,
    name: String,
    failed: bool,
}

impl OldAttempt {
    /// One for each workflow run that holds any of these checks.
    pub fn holding(checks: &[&Check], listing: &Listing) -> Vec<Self> {
        let holds = |run: &&WorkflowRun| checks.iter().any(|check| check.run == Some(run.id));
        let old = |run: &WorkflowRun| Self {
            run: run.id,
            attempt: run.attempt,
            workflow: run.name.clone(),
            job_count: run.jobs.len(),
            jobs: (run.jobs.iter())
                .filter(|job| matches!(job.state, State::Failed | State::Cancelled))
                .map(|job| OldJob {
                    id: job.id,
                    name: job.key.name.clone(),
                    failed: job.state == State::Failed,
                })
                .collect(),
        };
        listing.runs.iter().filter(holds).map(old).collect()
    }

    pub fn was_only_cancelled(&self) -> bool {
        !self.jobs.iter().any(|job| job.failed)
    }

    pub fn is_followed_in(&self, listing: &Listing) -> bool {
        listing.runs.iter().any(|run| self.is_followed_by(run))
    }

    /// A higher attempt alone does not show it: the rest may still be the old one's.
    pub fn has_begun_in(&self, listing: &Listing) -> bool {
        let shows_life = |run: &WorkflowRun| !has_ended(run) || self.is_answered_by(run);
        listing.runs.iter().any(|run| self.is_followed_by(run) && shows_life(run))
    }

    fn is_followed_by(&self, run: &WorkflowRun) -> bool {
        run.id == self.run && run.attempt > self.attempt
    }

    /// For a while GitHub shows the old attempt, then no jobs, then only some.
    pub fn is_answered_by(&self, run: &WorkflowRun) -> bool {
        // A matrix job that never began is not yet called by its real name.
        let listed = |old: &OldJob| match old.name.split_once("${{") {
            Some((stem, _)) => run.jobs.iter().any(|job| job.key.name.starts_with(stem)),
            None => run.jobs.iter().any(|job| job.key.name == old.name),
        };
        let is_whole = run.jobs.len() >= self.job_count || self.jobs.iter().all(listed);
        // The old result lingers on the run while its new jobs are listed, and even pass.
        let lingers = run.state != State::Passed
            && run.jobs.iter().all(|job| matches!(job.state, State::Passed | State::Skipped));
        // Some cancelled jobs may be left as they were, but then the run cannot have passed.
        let left = |old: &OldJob| run.jobs.iter().any(|job| job.id == old.id);
        let stale = |old: &OldJob| {
            left(old) && (old.failed || run.state == State::Passed || self.jobs.iter().all(left))
        };
        self.is_followed_by(run)
            && has_ended(run)
            && !run.jobs.is_empty()
            && is_whole
            && !lingers
            && !self.jobs.iter().any(stale)
    }
}

fn has_ended(run: &WorkflowRun) -> bool {
    run.state.is_finished() && run.jobs.iter().all(|job| job.state.is_finished())
}
