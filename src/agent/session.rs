//! What a session is given, and what comes of it.

use std::fmt;
use std::ops::AddAssign;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::problem::Problem;
use crate::process::{Sandbox, Stop};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SessionKind {
    Implement,
    CiFix,
    Conflict,
    Review,
    GateFix,
    CriteriaFix,
    Validate,
    SpecReview,
    Architect,
}

impl fmt::Display for SessionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

pub struct Session<'a> {
    pub kind: SessionKind,
    pub prompt: String,
    pub cwd: &'a Path,
    pub sandbox: Option<&'a Sandbox>,
    /// With a JSON schema, the session is read-only and gives a structured answer.
    pub schema: Option<Value>,
    pub env: Vec<(String, String)>,
    /// The agent's output is appended to it, up to a size.
    pub transcript: &'a Path,
    /// In USD.
    pub cost_left: Option<f64>,
    pub stop: &'a Stop,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Notice {
    WaitingForSlot,
    Started,
    /// What the agent is doing, in one short line that is safe to print.
    Action(String),
    Waiting {
        until: jiff::Timestamp,
        why: String,
    },
    Resumed,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SessionResult {
    pub outcome: SessionOutcome,
    /// The agent's final message.
    pub message: String,
    /// The structured output, or else the JSON in the final message. Nobody has checked its shape.
    pub answer: Option<Value>,
    pub usage: Usage,
    /// It crashed or hung. After any other failure, such as a missing sign-in, a second one would fail too.
    pub broke_down: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SessionOutcome {
    Finished,
    Stopped,
    Failed(Problem),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Cached ones included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// `None` if the agent does not say.
    pub cost_usd: Option<f64>,
}

impl Usage {
    fn combine(self, other: Self, tokens: fn(u64, u64) -> u64, cost: fn(f64, f64) -> f64) -> Self {
        Self {
            input_tokens: tokens(self.input_tokens, other.input_tokens),
            output_tokens: tokens(self.output_tokens, other.output_tokens),
            cost_usd: self.cost_usd.into_iter().chain(other.cost_usd).reduce(cost),
        }
    }

    /// The later of two running totals.
    pub(super) fn max(self, other: Self) -> Self {
        self.combine(other, u64::max, f64::max)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add, |a, b| a + b);
    }
}
