//! When to look at CI again: soon when a result is near, seldom when it is not.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::check::{CheckKey, Listing, State};
use super::verdict::Judgement;
use crate::settings::CiSettings;

/// How long each job and each workflow last took.
#[derive(Debug, Clone, Default)]
pub struct Durations(HashMap<CheckKey, Duration>);

/// The time from one moment to another, or none if that is in the past.
pub fn between(from: Timestamp, to: Timestamp) -> Duration {
    Duration::try_from(to.duration_since(from)).unwrap_or_default()
}

impl Durations {
    pub fn learn(&mut self, listing: &Listing) {
        for check in listing.checks() {
            let Some(took) = check.started.zip(check.finished).map(|(from, to)| between(from, to))
            else {
                continue;
            };
            match check.state {
                State::Passed => drop(self.0.insert(check.key.clone(), took)),
                State::Failed => drop(self.0.entry(check.key.clone()).or_insert(took)),
                _ => {}
            }
        }
        for run in listing
            .runs
            .iter()
            .filter(|run| matches!(run.state, State::Passed | State::Failed) && run.attempt == 1)
        {
            if let Some(end) = run.jobs.iter().filter_map(|job| job.finished).max() {
                self.0.insert(run.as_check(run.state).key, between(run.created, end));
            }
        }
    }

    pub fn longest(&self) -> Duration {
        self.0.values().max().copied().unwrap_or_default()
    }

    /// When all that is running should end, if each part has run before.
    fn end(&self, listing: &Listing, judgement: &Judgement) -> Option<Timestamp> {
        let first_attempts =
            listing.runs.iter().filter(|run| run.state == State::Running && run.attempt == 1);
        let runs = first_attempts
            .filter_map(|run| Some(run.created + *self.0.get(&run.as_check(run.state).key)?));
        let mut ends: Vec<Timestamp> =
            runs.chain(judgement.checks.iter().filter_map(|check| check.finished)).collect();
        for check in judgement.with(State::Running) {
            if let Some(started) = check.started {
                ends.push(started + *self.0.get(&check.key)?);
            }
        }
        ends.into_iter().max()
    }
}

/// `began` is when the head was pushed or re-run. Failures tend to come early, and the last
/// result near the time that it took before, so the pause grows with the distance from both.
pub fn next_look(
    listing: &Listing,
    judgement: &Judgement,
    durations: &Durations,
    began: Timestamp,
    now: Timestamp,
    settings: &CiSettings,
) -> Duration {
    let age = between(began, now);
    let pause = match durations.end(listing, judgement) {
        _ if judgement.is_finished() => settings.poll_max,
        Some(end) => (age / 3).min(now.duration_since(end).unsigned_abs() / 3),
        None => age / 5,
    };
    pause.min(settings.poll_max).max(settings.poll_min)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ci::check::{Check, WorkflowRun};
    use crate::ci::verdict::Verdict;
    use crate::ids::JobId;

    /// How many looks it takes to see a job end, and how late the last one is.
    fn watch(usual: u64, actual: u64) -> (u32, Duration) {
        let (start, after) =
            (Timestamp::UNIX_EPOCH, |s| Timestamp::UNIX_EPOCH + Duration::from_secs(s));
        let mut run = WorkflowRun::example(1, 1, "push");
        let job = Check { started: Some(start), ..run.job(JobId(1), "test", State::Running) };
        run.jobs.push(job.clone());
        let mut durations = Durations::default();
        let outside =
            vec![Check { state: State::Passed, finished: Some(after(usual)), ..job.clone() }];
        durations.learn(&Listing { runs: Vec::new(), outside });
        let listing = Listing { runs: vec![run], outside: Vec::new() };
        let judgement =
            Judgement { verdict: Verdict::Pending, checks: vec![job], missing: Vec::new() };
        let (mut now, mut looks) = (start, 0);
        while now < after(actual) {
            now += next_look(&listing, &judgement, &durations, start, now, &CiSettings::default());
            looks += 1;
        }
        (looks, between(after(actual), now))
    }

    #[test]
    fn an_hour_of_ci_takes_under_350_looks() {
        for usual in [60, 3600, 7200] {
            assert!(watch(usual, 3600).0 < 350);
        }
    }

    #[test]
    fn a_result_on_time_is_seen_within_a_second() {
        for length in [7, 95, 1234] {
            assert!(watch(length, length).1 <= Duration::from_secs(1));
        }
    }
}
