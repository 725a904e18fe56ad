//! What a Run is about. It is settled at the start and never changes.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::ci::check::Check;
use crate::github::Repository;
use crate::ids::{Number, digest};

pub const READY_LABEL: &str = "ready-for-agent";
pub const CLAIMED_LABEL: &str = "in-progress";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    Ready,
    Merged,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Issue,
    Spec,
    Ticket {
        spec: Number,
    },
    BaseFix {
        mends: Vec<Check>,
    },
    /// A pull request that `repair` adopted.
    Adopted {
        opened_by_a_run: bool,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub repository: Repository,
    pub number: Number,
    pub role: Role,
    pub brief: Brief,
    /// The issue had the label that Pickup looks for.
    pub labelled_ready: bool,
    pub base: String,
    /// Where settings and Inherited failures come from: the Base branch or, for a Ticket, the Spec's.
    pub root: String,
    /// The branch as GitHub has it, and the fork that holds it, as `owner/name`.
    pub branch: String,
    pub fork: Option<String>,
    /// Differs from `branch` where that name is the user's own.
    pub local_branch: String,
    /// The clone's git folder.
    pub clone: PathBuf,
    pub worktree: PathBuf,
}

/// The text that may reach the agent.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Brief {
    pub title: String,
    pub body: String,
    /// By people with write access: the login, and what they wrote.
    pub comments: Vec<(String, String)>,
    pub is_bug: bool,
    /// A Ticket's Spec.
    pub spec: Option<Box<Brief>>,
}

impl Brief {
    /// Changes whenever what is asked for does.
    pub fn digest(&self) -> String {
        digest(&serde_json::json!([self.title, self.body, self.comments]).to_string())
    }
}

impl Plan {
    pub fn is_on_issue(&self) -> bool {
        !matches!(self.role, Role::Adopted { .. })
    }

    pub fn is_ticket(&self) -> bool {
        matches!(self.role, Role::Ticket { .. })
    }

    /// Whether a draft is to be marked ready.
    pub fn readies(&self, goal: Goal) -> bool {
        goal == Goal::Merged || self.role != Role::Adopted { opened_by_a_run: false }
    }

    /// What the Claim is on. Every command that could drive the branch arrives at the same name.
    pub fn claim(&self) -> String {
        match &self.fork {
            Some(fork) => format!("{fork}:{}", self.branch),
            None => self.branch.clone(),
        }
    }
}

/// `thirdshift/issue-253`, and `thirdshift/issue-253-2` once the first one's pull request has ended.
pub fn issue_branch(issue: Number, nth: u32) -> String {
    match nth {
        1 => format!("thirdshift/issue-{}", issue.0),
        _ => format!("thirdshift/issue-{}-{nth}", issue.0),
    }
}

/// The issue that an Issue branch is for.
pub fn issue_of(branch: &str) -> Option<Number> {
    branch.strip_prefix("thirdshift/issue-")?.split('-').next()?.parse().ok().map(Number)
}
