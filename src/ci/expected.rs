//! Which CI a head must show before it can be green. Worked out, not waited for.

use super::check::CheckKey;
use super::workflow::{Action, Runs, Trigger, Workflow};
use crate::github::ListedWorkflow;
use crate::ids::WorkflowId;

/// A check that branch protection or a ruleset requires, perhaps of one app.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Required {
    pub name: String,
    pub app: Option<u64>,
}

#[derive(Debug, Clone)]
pub struct WorkflowFile {
    pub path: String,
    pub workflow: Workflow,
}

/// How a head came to be the head of its pull request.
#[derive(Debug, Clone)]
pub struct Arrival {
    /// `None` for a fork's branch, whose pushes start nothing here.
    pub branch: Option<String>,
    pub base: String,
    /// The pull request's events for this head, as far as we caused them.
    pub actions: Vec<Action>,
    /// The paths that the pull request changes.
    pub changed: Vec<String>,
    /// The paths that the push changed, if the push was ours.
    pub pushed: Option<Vec<String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    /// Waited for until a deadline, and then a person is asked.
    Certain,
    /// Waited for during the grace period, and then let go.
    Likely,
}

#[derive(Debug, Clone)]
pub struct ExpectedRun {
    pub path: String,
    pub id: Option<WorkflowId>,
    pub name: String,
    /// `None` where the file does not tell.
    pub event: Option<&'static str>,
    pub certainty: Certainty,
    pub skips_drafts: bool,
    pub readying: Readying,
}

/// What it means for a workflow that the pull request was marked ready.
#[derive(Debug, Clone, Copy, Default)]
pub struct Readying {
    /// The head had already started a run, however late that is listed.
    pub follows_a_run: bool,
    pub starts_a_run: bool,
    /// Somebody else pushed the head, perhaps while the pull request was still a draft.
    pub may_follow_a_run: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Expected {
    pub runs: Vec<ExpectedRun>,
    pub required: Vec<Required>,
    /// Outside services that reported on the Base branch or on the last merged pull request.
    pub services: Vec<CheckKey>,
}

pub fn expected_runs(
    on_head: &[WorkflowFile],
    on_base: &[WorkflowFile],
    listed: &[ListedWorkflow],
    arrival: &Arrival,
) -> Vec<ExpectedRun> {
    let (base, changed) = (arrival.base.as_str(), Some(arrival.changed.as_slice()));
    let mut expected = Vec::new();
    let mut expect = |file: &WorkflowFile, event, runs, readying| {
        let listed = listed.iter().find(|listed| listed.path == file.path);
        if runs != Runs::No && !listed.is_some_and(ListedWorkflow::is_disabled) {
            expected.push(ExpectedRun {
                path: file.path.clone(),
                id: listed.map(|listed| listed.id),
                name: file.workflow.name().unwrap_or(&file.path).to_owned(),
                event: (runs != Runs::Unreadable).then_some(event),
                certainty: if runs == Runs::Maybe { Certainty::Likely } else { Certainty::Certain },
                skips_drafts: file.workflow.skips_drafts(),
                readying,
            });
        }
    };
    for file in on_head {
        if let Some(branch) = &arrival.branch {
            let push = Trigger::Push { branch, changed: arrival.pushed.as_deref() };
            expect(file, "push", file.workflow.runs_on(&push), Readying::default());
        }
        let (runs, readying) = arrival.starts(|action| {
            file.workflow.runs_on(&Trigger::PullRequest { action, base, changed })
        });
        expect(file, "pull_request", runs, readying);
    }
    for file in on_base {
        let (runs, readying) = arrival.starts(|action| {
            file.workflow.runs_on(&Trigger::PullRequestTarget { action, base, changed })
        });
        if runs != Runs::Unreadable {
            expect(file, "pull_request_target", runs, readying);
        }
        // GitHub runs the workflows of its own trial merge, which may have one that the head lacks.
        if !on_head.iter().any(|ours| ours.path == file.path) {
            let (runs, _) = arrival.starts(|action| {
                file.workflow.runs_on(&Trigger::PullRequest { action, base, changed })
            });
            expect(file, "pull_request", runs.min(Runs::Maybe), Readying::default());
        }
    }
    expected
}

impl Arrival {
    /// Whether the pull request's events start a workflow.
    fn starts(&self, runs_on: impl Fn(Action) -> Runs) -> (Runs, Readying) {
        let ready = Action::ReadyForReview;
        let ours = self.actions.iter().filter(|action| **action != ready);
        let on_arrival = ours.map(|action| runs_on(*action)).max().unwrap_or_else(|| {
            // Somebody else brought the head, by opening the pull request or by pushing to it.
            let (opened, pushed) = (runs_on(Action::Opened), runs_on(Action::Synchronize));
            if opened == pushed { opened } else { Runs::Maybe }
        });
        if !self.actions.contains(&ready) {
            return (
                on_arrival,
                Readying { may_follow_a_run: self.actions.is_empty(), ..Readying::default() },
            );
        }
        let readying = Readying {
            follows_a_run: on_arrival == Runs::Yes,
            starts_a_run: runs_on(ready) == Runs::Yes,
            may_follow_a_run: false,
        };
        (on_arrival.max(runs_on(ready)), readying)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(on: &str) -> WorkflowFile {
        let text = format!("on: {on}\njobs:\n  test:\n    runs-on: ubuntu-latest\n");
        WorkflowFile { path: "ci.yml".into(), workflow: Workflow::parse(&text) }
    }

    fn expected(on: &str, actions: &[Action]) -> Vec<(Option<&'static str>, Certainty)> {
        let arrival = Arrival {
            branch: Some("topic".into()),
            base: "main".into(),
            actions: actions.to_vec(),
            changed: vec!["src/lib.rs".into()],
            pushed: None,
        };
        let files = [file(on)];
        let runs = expected_runs(&files, &files, &[], &arrival);
        runs.iter().map(|run| (run.event, run.certainty)).collect()
    }

    #[test]
    fn each_event_is_expected_by_itself() {
        let both = [(Some("push"), Certainty::Certain), (Some("pull_request"), Certainty::Certain)];
        assert_eq!(expected("[push, pull_request]", &[Action::Opened]), both);
        assert_eq!(expected("{pull_request: {paths: ['docs/**']}}", &[Action::Opened]), []);
    }

    #[test]
    fn what_somebody_else_started_is_only_likely_where_it_depends_on_how() {
        let on_opening = "{pull_request: {types: [opened]}}";
        assert_eq!(expected(on_opening, &[Action::Synchronize]), []);
        assert_eq!(expected(on_opening, &[]), [(Some("pull_request"), Certainty::Likely)]);
        assert_eq!(expected("pull_request", &[]), [(Some("pull_request"), Certainty::Certain)]);
    }

    #[test]
    fn a_file_that_cannot_be_read_is_waited_for() {
        assert!(expected("[unclosed", &[Action::Opened]).contains(&(None, Certainty::Certain)));
    }
}
