//! What GitHub lists for one commit.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ids::{JobId, WorkflowId, WorkflowRunId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Running,
    /// Held by an environment's reviewers or timer.
    Waiting,
    Passed,
    Skipped,
    Failed,
    /// Or it lost its runner.
    Cancelled,
    /// It awaits approval, or was refused for billing.
    Blocked,
}

impl State {
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting)
    }
}

/// What makes a check the same check on another commit: never its name alone.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CheckKey {
    pub source: Source,
    /// Empty for a workflow run as a whole.
    pub name: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Workflow(WorkflowId),
    /// A check run that a job added beside itself.
    Report,
    App(Option<u64>),
    Status,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub key: CheckKey,
    pub state: State,
    /// Higher for a later check run. A status has none.
    pub id: Option<u64>,
    pub run: Option<WorkflowRunId>,
    pub workflow: Option<String>,
    /// The app that reported it, where that is known.
    pub app: Option<u64>,
    pub url: Option<String>,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    pub failed_step: Option<String>,
    pub notes: Vec<String>,
}

impl Check {
    fn new(source: Source, id: Option<u64>, name: &str, state: State) -> Self {
        Self {
            key: CheckKey { source, name: name.to_owned() },
            state,
            id,
            run: None,
            workflow: None,
            app: None,
            url: None,
            started: None,
            finished: None,
            failed_step: None,
            notes: Vec::new(),
        }
    }

    pub fn status(name: &str, state: State) -> Self {
        Self::new(Source::Status, None, name, state)
    }

    pub fn report(id: u64, name: &str, state: State) -> Self {
        Self::new(Source::Report, Some(id), name, state)
    }

    pub fn of_app(id: u64, app: Option<u64>, name: &str, state: State) -> Self {
        Self { app, ..Self::new(Source::App(app), Some(id), name, state) }
    }

    /// Its id, if it is an Actions job.
    pub fn job(&self) -> Option<JobId> {
        self.run.and(self.id).map(JobId)
    }

    /// The name that people know it by.
    pub fn name(&self) -> &str {
        match &self.workflow {
            Some(workflow) if self.key.name.is_empty() => workflow,
            _ => &self.key.name,
        }
    }

    /// `workflow / job`, as GitHub shows it.
    pub fn full_name(&self) -> String {
        match &self.workflow {
            Some(workflow) if !self.key.name.is_empty() => {
                format!("{workflow} / {}", self.key.name)
            }
            _ => self.name().to_owned(),
        }
    }
}

/// The names of checks for a sentence, each once.
pub fn names<'a>(checks: impl IntoIterator<Item = &'a Check>) -> String {
    crate::report::some_of(checks.into_iter().map(Check::name))
}

#[derive(Debug, Clone, PartialEq)]
pub struct WorkflowRun {
    pub id: WorkflowRunId,
    pub workflow: WorkflowId,
    pub name: String,
    pub path: Option<String>,
    pub event: String,
    pub attempt: u32,
    pub state: State,
    pub url: String,
    pub created: Timestamp,
    pub jobs: Vec<Check>,
}

impl WorkflowRun {
    pub fn job(&self, id: JobId, name: &str, state: State) -> Check {
        Check { id: Some(id.0), ..self.check(name, state) }
    }

    /// The run as one check, for when no job tells how it stands.
    pub fn as_check(&self, state: State) -> Check {
        Check { url: Some(self.url.clone()), ..self.check("", state) }
    }

    fn check(&self, name: &str, state: State) -> Check {
        Check {
            run: Some(self.id),
            workflow: Some(self.name.clone()),
            ..Check::new(Source::Workflow(self.workflow), None, name, state)
        }
    }

    pub fn skipped_everything(&self) -> bool {
        let all_skipped =
            !self.jobs.is_empty() && self.jobs.iter().all(|job| job.state == State::Skipped);
        self.state == State::Skipped || (self.state.is_finished() && all_skipped)
    }

    #[cfg(test)]
    pub fn example(id: u64, workflow: u64, event: &str) -> Self {
        Self {
            id: WorkflowRunId(id),
            workflow: WorkflowId(workflow),
            name: format!("workflow {workflow}"),
            path: Some(format!("{workflow}.yml")),
            event: event.to_owned(),
            attempt: 1,
            state: State::Running,
            url: String::new(),
            created: Timestamp::UNIX_EPOCH,
            jobs: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Listing {
    pub runs: Vec<WorkflowRun>,
    /// Statuses, and check runs that are not jobs.
    pub outside: Vec<Check>,
}

impl Listing {
    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        self.runs.iter().flat_map(|run| &run.jobs).chain(&self.outside)
    }

    pub fn is_finished(&self) -> bool {
        let states = self.runs.iter().map(|run| run.state);
        states.chain(self.checks().map(|check| check.state)).all(State::is_finished)
    }
}
