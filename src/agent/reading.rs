//! What an agent's output has said so far, in words that all the CLIs share.

use jiff::Timestamp;
use serde_json::Value;

use super::Usage;
use crate::text::regex;

/// Why a CLI did not finish.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    SignedOut,
    Refused,
    /// With the time of its reset, if given.
    Limit(Option<Timestamp>),
    Overload,
    Budget,
    Other,
}

impl Trouble {
    pub fn from_status(status: u64) -> Option<Self> {
        match status {
            401 => Some(Self::SignedOut),
            429 => Some(Self::Limit(None)),
            500..600 => Some(Self::Overload),
            _ => None,
        }
    }

    /// For a CLI's own error message, where it gives no status. Never for the model's words.
    pub fn from_error(message: &str) -> Self {
        let status = regex!(r"status:? ([0-9]{3})").captures(message);
        let signed_out =
            regex!(r"(?i)not logged in|api.?key|(log|sign) ?in again|unauthenticated|unauthorized");
        let limit = regex!(r"(?i)(usage|rate).?limit|too many requests|exhausted your .*quota");
        let overload = regex!(
            r"(?i)overloaded|high demand|at capacity|connection (error|failed|refused)|(unable to|cannot) connect|stream disconnected|fetch failed"
        );
        match status.and_then(|found| Self::from_status(found[1].parse().ok()?)) {
            Some(trouble) => trouble,
            None if limit.is_match(message) => Self::Limit(None),
            None if signed_out.is_match(message) => Self::SignedOut,
            None if overload.is_match(message) => Self::Overload,
            None => Self::Other,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Working,
    Finished,
    /// With the CLI's own words.
    Troubled(Trouble, String),
}

#[derive(Debug, Default)]
pub struct Reading {
    pub progress: Progress,
    /// Nothing is gained by letting the CLI go on.
    pub hopeless: bool,
    pub session_id: Option<String>,
    pub message: String,
    pub structured: Option<Value>,
    pub usage: Usage,
    /// The reply whose usage was added last, for a CLI that repeats it with each part.
    pub counted_reply: Option<String>,
    /// When the usage limit resets, for a CLI that says so ahead of its error.
    pub reset: Option<Timestamp>,
    /// The latest action, until it has been shown.
    pub action: Option<String>,
    /// What the agent said along the way, for a CLI that keeps that out of its message.
    pub remark: Option<String>,
    pub tool_calls: usize,
    /// Calls of tools that edit or run commands, and how many of them the CLI refused.
    pub edits: usize,
    pub refused_edits: usize,
}

impl Reading {
    pub fn trouble(&mut self, trouble: Trouble, words: &str) {
        self.progress = Progress::Troubled(trouble, words.to_owned());
    }

    pub fn identify(&mut self, session_id: &Value) {
        if let Some(id) = session_id.as_str() {
            self.session_id = Some(id.to_owned());
        }
    }

    pub fn tool_call(&mut self, tool: &str, input: &Value) {
        let keys =
            ["command", "file_path", "filePath", "pattern", "path", "url", "query", "description"];
        let subject = keys.iter().find_map(|key| input[key].as_str());
        self.action = Some(format!("{tool} {}", subject.unwrap_or_default()));
        self.tool_calls += 1;
    }

    /// All four CLIs exit 0 when every write is refused. One refusal among others is only a rule of
    /// the user's at work.
    pub fn all_edits_refused(&self) -> bool {
        self.refused_edits > 0 && self.refused_edits >= self.edits
    }
}

pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The sum of the counts under these keys.
pub fn count(value: &Value, keys: &[&str]) -> u64 {
    keys.iter().filter_map(|key| value[key].as_u64()).fold(0, u64::saturating_add)
}
