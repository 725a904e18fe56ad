//! Whether a failure is the branch's own or came with the Base branch.

use serde::{Deserialize, Serialize};

use super::check::{Check, Listing, Source, State};
use super::standing::standing;
use crate::ids::Sha;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BaseFailure {
    pub commit: Sha,
    pub url: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Blame {
    Own,
    Inherited(BaseFailure),
    /// The Base branch's same check is still running, and had not failed before.
    ProbablyOwn,
    /// It is still running, and failed the time before.
    ProbablyInherited,
}

/// `history` starts at the Base branch commit that the head last merged in, and goes back.
/// `None` if the check ran on none of them.
pub fn blame(failure: &Check, history: &[(Sha, Listing)]) -> Option<Blame> {
    let mut running = false;
    for (commit, listing) in history {
        let checks = standing(&listing.runs, &listing.outside);
        let same =
            |state| checks.iter().find(|check| check.key == failure.key && check.state == state);
        let mut runs =
            listing.runs.iter().filter(|run| Source::Workflow(run.workflow) == failure.key.source);
        let ended =
            same(State::Passed).or(same(State::Cancelled)).or(same(State::Blocked)).is_some();
        if let Some(check) = same(State::Failed) {
            let failure = BaseFailure { commit: commit.clone(), url: check.url.clone() };
            return Some(if running {
                Blame::ProbablyInherited
            } else {
                Blame::Inherited(failure)
            });
        } else if same(State::Running).is_some()
            || (!ended && runs.clone().any(|run| run.state == State::Running))
        {
            running = true;
        } else if ended || (failure.key.name.is_empty() && runs.next().is_some()) {
            return Some(if running { Blame::ProbablyOwn } else { Blame::Own });
        }
    }
    running.then_some(Blame::ProbablyOwn)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ci::check::WorkflowRun;
    use crate::ids::JobId;

    fn commit(workflow: u64, state: State) -> (Sha, Listing) {
        let mut run = WorkflowRun { state, ..WorkflowRun::example(1, workflow, "push") };
        run.jobs.push(run.job(JobId(1), "test", state));
        (Sha::new(format!("{state:?}")), Listing { runs: vec![run], outside: Vec::new() })
    }

    #[test]
    fn the_last_result_of_the_same_job_of_the_same_workflow_decides() {
        use State::*;
        let failure = WorkflowRun::example(9, 1, "pull_request").job(JobId(9), "test", Failed);
        let inherited =
            Some(Blame::Inherited(BaseFailure { commit: Sha::new("Failed"), url: None }));
        for (history, expected) in [
            (vec![commit(1, Failed)], inherited.clone()),
            (vec![commit(1, Skipped), commit(2, Passed), commit(1, Failed)], inherited),
            (vec![commit(2, Failed)], None),
            (vec![commit(1, Passed), commit(1, Failed)], Some(Blame::Own)),
            (vec![commit(1, Cancelled), commit(1, Failed)], Some(Blame::Own)),
            (vec![commit(1, Running), commit(1, Passed)], Some(Blame::ProbablyOwn)),
            (vec![commit(1, Running), commit(1, Failed)], Some(Blame::ProbablyInherited)),
        ] {
            assert_eq!(blame(&failure, &history), expected, "{history:?}");
        }
    }
}
