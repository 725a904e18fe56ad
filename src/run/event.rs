//! Everything that a Run records. An intent goes in before its effect, and the result after it.
//!
//! These are stored in Journals: see `journal::FORMAT` before changing one.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ending::Outcome;
use super::plan::{Goal, Plan};
use crate::agent::{AgentName, SessionKind, Usage};
use crate::ci::check::Check;
use crate::ci::rerun::OldAttempt;
use crate::ci::verdict::Verdict;
use crate::gate::finding::{Finding, Validation};
use crate::gate::pre_review::{BaseResult, GateResult};
use crate::gate::weakened::Hit;
use crate::git::{Conflict, LeftOut};
use crate::github::PullRef;
use crate::ids::{CommentId, Number, Sha, WorkflowRunId};
use crate::report::summary::Summary;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    Started(Box<Start>),
    Resumed {
        goal: Goal,
        command: String,
    },
    TicketEnded {
        ticket: Number,
        outcome: Outcome,
        usage: Usage,
    },
    TicketsLanded,
    WorktreeReady {
        on_origin: Option<Sha>,
    },
    /// `untracked` is what was there before it.
    SetUpStarted {
        log: PathBuf,
        untracked: Vec<String>,
    },
    SetUpEnded {
        succeeded: bool,
        left: Vec<String>,
    },

    /// `tree` is the worktree's content, uncommitted files included.
    TaskBegun {
        task: Task,
        head: Sha,
        tree: Sha,
    },
    SessionStarted {
        kind: SessionKind,
        #[serde(default)]
        agent: AgentName,
        transcript: PathBuf,
    },
    /// The agent's usage limit holds until then.
    SessionWaiting {
        until: Timestamp,
        why: String,
    },
    SessionResumed,
    SessionEnded {
        kind: SessionKind,
        finished: bool,
        usage: Usage,
        message: String,
    },
    Inspected {
        changed: bool,
        hits: Vec<Hit>,
    },
    GateStarted {
        command: String,
        log: PathBuf,
    },
    BaseGated {
        commit: Sha,
        result: BaseResult,
    },
    GateEnded {
        result: GateResult,
    },
    Committed {
        head: Sha,
        left_out: Vec<LeftOut>,
    },

    /// A move is `counted` when it alone sends a pushed head round again.
    MergingIn {
        upstream: Upstream,
        into: Sha,
        tip: Sha,
        counted: bool,
    },
    /// The worktree now stands on a branch that somebody rewrote.
    Followed {
        tip: Sha,
    },
    Pushing {
        head: Sha,
        from: Option<Sha>,
    },
    Pushed {
        head: Sha,
    },
    Opening {
        head: Sha,
    },
    Opened {
        pull: PullRef,
    },
    Described,
    Noted,
    /// `head` is on origin, so its CI hears of this.
    Readying {
        head: Option<Sha>,
    },
    Readied {
        pull: PullRef,
    },
    Commented {
        id: CommentId,
    },

    Judged {
        head: Sha,
        verdict: Verdict,
        about: String,
    },
    RerunChosen {
        head: Sha,
        cause: RerunCause,
        checks: String,
        runs: Vec<OldAttempt>,
    },
    RerunAsked {
        head: Sha,
        run: WorkflowRunId,
    },
    RerunAnswered {
        head: Sha,
        run: WorkflowRunId,
        refusal: Option<String>,
    },
    BaseFixStarted {
        checks: String,
    },
    BaseFixSpent {
        usage: Usage,
    },
    /// With no result if the Base branch had moved on, so that none was needed.
    BaseFixEnded {
        result: Option<String>,
    },

    ValidationStarted {
        head: Sha,
        proofs_only: bool,
    },
    Validated {
        validation: Validation,
    },

    MergeAsked {
        head: Sha,
    },
    MergeAnswered {
        answer: MergeAnswer,
    },

    /// An ending short of the goal committed this, whether or not it could push it.
    Salvaged {
        head: Sha,
        hits: Vec<Hit>,
        left_out: Vec<LeftOut>,
    },
    Ended {
        summary: Box<Summary>,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Start {
    pub plan: Plan,
    pub goal: Goal,
    /// What a person types to carry on.
    pub command: String,
    pub first: Task,
    pub pull: Option<PullRef>,
    /// What an earlier Run on the same branch found, and what its set-up command left.
    pub hits: Vec<Hit>,
    pub not_work: Vec<String>,
}

/// One piece of work in the worktree: a session, the Pre-review gate, a commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Task {
    Implement,
    SpecReview,
    /// The work is there already, so no session is needed.
    TakeOver,
    CiFix {
        failures: Vec<Check>,
    },
    Conflict(Conflict),
    Review {
        from: Sha,
        to: Sha,
    },
    GateFix {
        log: PathBuf,
    },
    CriteriaFix {
        unmet: Vec<Finding>,
    },
}

impl Task {
    pub fn session(&self) -> Option<SessionKind> {
        Some(match self {
            Self::TakeOver => return None,
            Self::Implement => SessionKind::Implement,
            Self::SpecReview => SessionKind::SpecReview,
            Self::CiFix { .. } => SessionKind::CiFix,
            Self::Conflict(_) => SessionKind::Conflict,
            Self::Review { .. } => SessionKind::Review,
            Self::GateFix { .. } => SessionKind::GateFix,
            Self::CriteriaFix { .. } => SessionKind::CriteriaFix,
        })
    }

    pub fn is_repair(&self) -> bool {
        !matches!(self, Self::Implement | Self::SpecReview | Self::TakeOver)
    }

    /// Then the quickest way to succeed is to weaken a test.
    pub fn answers_a_failure(&self) -> bool {
        matches!(self, Self::CiFix { .. } | Self::GateFix { .. } | Self::CriteriaFix { .. })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Upstream {
    Base,
    /// The Spec's Base branch, for a Ticket with an Inherited failure.
    Root,
    Foreign,
    /// Somebody force-pushed the branch.
    Rewritten,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RerunCause {
    Red,
    InfraError,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MergeAnswer {
    Accepted,
    Queued,
    Refused(String),
    /// The reply was lost, or GitHub has yet to see the head.
    Unclear(String),
    Ejected(String),
}

#[cfg(test)]
mod tests {
    use crate::journal;
    use crate::run::state::State;

    /// These were written by Runs, and every later release must read them. Never edit one.
    #[test]
    fn journals_of_format_1_open_whole() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/journals-1");
        let paths: Vec<_> =
            std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
        assert!(!paths.is_empty());
        for path in paths {
            let (entries, text) =
                (journal::read(&path).unwrap(), std::fs::read_to_string(&path).unwrap());
            assert_eq!(entries.len(), text.lines().count() - 1, "{path:?}");
            assert!(State::replay(&entries).is_some_and(|state| state.ended.is_some()), "{path:?}");
        }
    }
}
