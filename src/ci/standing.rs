//! Which of the results listed for one commit still stand.

use super::check::{Check, Source, State, WorkflowRun};

pub fn standing(runs: &[WorkflowRun], outside: &[Check]) -> Vec<Check> {
    let mut checks = Vec::new();
    for run in runs {
        let later: Vec<&WorkflowRun> = runs
            .iter()
            .filter(|other| other.workflow == run.workflow && other.id > run.id)
            .collect();
        checks.extend(results(run).into_iter().filter(|check| !replaced(check, run, &later)));
    }
    let replaces = |newer: &Check, older: &Check| {
        // A report does not say which workflow or event it is from, so a later one may be a namesake.
        let says_more = older.state != State::Failed
            || (older.key.source != Source::Report && ran(newer.state));
        newer.key == older.key && newer.id > older.id && newer.state != State::Skipped && says_more
    };
    let stands = |check: &&Check| {
        check.state == State::Passed || !outside.iter().any(|newer| replaces(newer, check))
    };
    checks.extend(outside.iter().filter(stands).cloned());
    checks
}

/// A run's jobs, and the run itself where they do not account for how it stands.
fn results(run: &WorkflowRun) -> Vec<Check> {
    let any = |states: &[State]| run.jobs.iter().any(|job| states.contains(&job.state));
    let accounted_for = match run.state {
        // A job behind `needs` is not listed until its turn.
        State::Running => any(&[State::Running, State::Waiting]),
        // The run's result can be ahead of its jobs'.
        State::Failed | State::Cancelled => {
            any(&[State::Failed, State::Cancelled, State::Blocked, State::Running])
        }
        state => any(&[state]),
    };
    let mut results = run.jobs.clone();
    if !accounted_for {
        // While a new attempt's jobs are being listed, its result cannot be checked.
        let refilling = run.state == State::Passed && run.attempt > 1 && run.jobs.is_empty();
        results.push(run.as_check(if refilling { State::Running } else { run.state }));
    }
    results
}

fn ran(state: State) -> bool {
    !matches!(state, State::Skipped | State::Cancelled | State::Blocked)
}

fn replaced(check: &Check, run: &WorkflowRun, later: &[&WorkflowRun]) -> bool {
    // Default code scanning starts several runs of one workflow, which all count.
    if run.event == "dynamic" {
        return false;
    }
    let mut executed = later.iter().filter(|other| !other.skipped_everything());
    match check.state {
        State::Cancelled => executed.next().is_some(),
        State::Failed | State::Blocked => {
            executed.filter(|other| other.event == run.event).any(|other| {
                let same_job: Vec<_> =
                    other.jobs.iter().filter(|job| job.key == check.key).collect();
                // An unfinished run keeps the head pending, and the failure returns if it skips the job.
                !other.state.is_finished()
                    || (check.job().is_none() && ran(other.state))
                    || (!same_job.is_empty() && same_job.iter().all(|job| ran(job.state)))
            })
        }
        _ => false,
    }
}
