//! What the driver has observed, for the choice of the next step. None of it outlives a restart.

use std::time::Duration;

use jiff::Timestamp;

use crate::ci::check::{Check, Listing};
use crate::ci::inherited::Blame;
use crate::ci::verdict::Judgement;
use crate::git::Conflict;
use crate::github::PullStatus;
use crate::ids::Sha;

#[derive(Debug, Clone, Default)]
pub struct Facts {
    /// `None` until the worktree is ready.
    pub local: Option<Local>,
    /// A session or a gate has run since origin and the pull request were last read.
    pub stale: bool,
    pub pull: Option<PullStatus>,
    pub watch: Option<Watch>,
    pub validating: bool,
    /// The time that CI last took on the Base branch.
    pub window: Duration,
}

/// The worktree's head, set against origin as last fetched.
#[derive(Debug, Clone)]
pub struct Local {
    pub head: Sha,
    pub conflict: Option<Conflict>,
    pub origin: Origin,
    pub base: Tip,
    pub root: Tip,
}

/// How origin's branch stands to the head.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    NoBranch,
    Behind,
    Same,
    Foreign(Sha),
    /// It has lost commits that it had.
    Rewritten(Sha),
}

#[derive(Debug, Clone)]
pub struct Tip {
    pub sha: Sha,
    pub merged: bool,
    pub conflicts: bool,
}

/// One look at a head's CI.
#[derive(Debug, Clone)]
pub struct Watch {
    pub head: Sha,
    pub listing: Listing,
    pub judgement: Judgement,
    pub failures: Vec<Failure>,
    /// How long it is worth waiting before the next look.
    pub pause: Duration,
}

#[derive(Debug, Clone)]
pub struct Failure {
    pub check: Check,
    pub blame: Blame,
    pub since: Timestamp,
}
