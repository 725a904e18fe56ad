//! GitHub's many words for how a check stands, normalised once.

use serde::Deserialize;

use crate::ci::check::{Check, State};
use crate::text;

/// More of one check's annotations than this would fit into no prompt.
const MOST_NOTES: usize = 10;

/// Only the known passing values pass. An unknown one never finishes.
pub fn state(status: Option<&str>, conclusion: Option<&str>) -> State {
    let lower = |word: Option<&str>| word.unwrap_or_default().to_lowercase();
    match (lower(status).as_str(), lower(conclusion).as_str()) {
        ("completed", "success" | "neutral") => State::Passed,
        ("completed", "skipped") => State::Skipped,
        ("completed", "failure" | "timed_out" | "startup_failure") => State::Failed,
        ("completed", "cancelled" | "stale") => State::Cancelled,
        ("completed", "action_required") | ("action_required", _) => State::Blocked,
        ("waiting", _) => State::Waiting,
        _ => State::Running,
    }
}

/// Tells a job from a check run that a test reporter added to the workflow's suite.
pub fn links_to_a_job(url: Option<&str>) -> bool {
    url.is_some_and(|url| url.contains("/actions/runs/") && url.contains("/job"))
}

/// An annotation as one note, if it is about an error.
pub fn note(
    level: Option<&str>,
    message: Option<&str>,
    place: Option<(&str, u64)>,
) -> Option<String> {
    let is_error = level.is_none_or(|level| level.eq_ignore_ascii_case("failure"));
    let message = text::redact(message.filter(|_| is_error)?);
    let message = text::clip(&message, 600);
    // The runner's own annotations all claim to be in `.github`.
    Some(match place.filter(|(path, _)| *path != ".github") {
        Some((path, line)) => format!("{}:{line}: {message}", text::clip(path, 200)),
        None => message.into_owned(),
    })
}

/// A commit status, from either API.
#[derive(Deserialize)]
pub struct Status {
    context: String,
    state: String,
    #[serde(alias = "targetUrl")]
    target_url: Option<String>,
    description: Option<String>,
    #[serde(alias = "createdAt")]
    created_at: Option<jiff::Timestamp>,
}

impl From<Status> for Check {
    fn from(status: Status) -> Self {
        let state = match status.state.to_lowercase().as_str() {
            "success" => State::Passed,
            "failure" | "error" => State::Failed,
            _ => State::Running,
        };
        Self {
            url: status.target_url,
            finished: status.created_at.filter(|_| state != State::Running),
            notes: status.description.into_iter().collect(),
            ..Self::status(&status.context, state)
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
pub struct Step {
    name: String,
    conclusion: Option<String>,
}

/// What a job that did not pass says about why.
#[derive(Debug, Clone)]
pub struct Detail {
    pub steps: Vec<Step>,
    /// Its annotations, where the token may read them.
    pub notes: Option<Vec<String>>,
}

impl Detail {
    /// GitHub shows a time-out as cancelled, and an unpaid bill or a lost runner as failed.
    pub fn explain(&self, check: &mut Check) {
        let said = self
            .notes
            .iter()
            .flatten()
            .map(|note| note.to_lowercase())
            .collect::<Vec<_>>()
            .join("\n");
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
        let stopped = |step: &&Step| {
            matches!(
                state(Some("completed"), step.conclusion.as_deref()),
                State::Failed | State::Cancelled
            )
        };
        check.failed_step = self.steps.iter().find(stopped).map(|step| step.name.clone());
        check.notes.extend(self.notes.iter().flatten().take(MOST_NOTES).cloned());
        if check.job().is_none() {
            return;
        }
        let never_began = self.steps.is_empty();
        if says(&["exceeded the maximum execution time"]) {
            check.state = State::Failed;
        } else if never_began && says(&["payment", "spending limit", "billing", "budget"]) {
            check.state = State::Blocked;
        } else if says(&[
            "lost communication with the server",
            "runner has received a shutdown signal",
            "was not acquired by runner",
        ]) {
            check.state = State::Cancelled;
        } else if never_began && self.notes.is_none() && check.state == State::Failed {
            check.state = State::Blocked;
            check.notes.push("GitHub did not start the job, as happens at a billing or spending limit; this token cannot read the reason".to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ci::check::WorkflowRun;
    use crate::ids::JobId;

    #[test]
    fn annotations_tell_what_a_conclusion_hides() {
        let step = Step { name: "Test".into(), conclusion: Some("FAILURE".into()) };
        for (shown, steps, note, real) in [
            (
                State::Cancelled,
                1,
                Some("The job has exceeded the maximum execution time of 10m0s"),
                State::Failed,
            ),
            (State::Cancelled, 1, Some("The operation was canceled."), State::Cancelled),
            (State::Failed, 0, Some("Recent account payments have failed"), State::Blocked),
            (State::Failed, 1, Some("test_billing failed"), State::Failed),
            (
                State::Failed,
                1,
                Some("The hosted runner lost communication with the server."),
                State::Cancelled,
            ),
            (State::Failed, 0, None, State::Blocked),
            (State::Failed, 1, None, State::Failed),
        ] {
            let mut check = WorkflowRun::example(1, 1, "push").job(JobId(1), "test", shown);
            Detail {
                steps: vec![step.clone(); steps],
                notes: note.map(|note| vec![note.to_owned()]),
            }
            .explain(&mut check);
            assert_eq!(check.state, real, "{note:?}");
        }
    }

    #[test]
    fn an_unknown_value_is_not_a_pass() {
        assert_eq!(state(Some("COMPLETED"), Some("SPLENDID")), State::Running);
        assert_eq!(state(Some("in_progress"), Some("success")), State::Running);
    }
}
