//! An error that knows what the user should do about it.

use crate::github;
use crate::run::claim::Claimed;

/// What went wrong, with the step that mends it. Travels inside `anyhow::Error`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Problem {
    pub cause: String,
    pub next: String,
}

impl Problem {
    pub fn new(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self { cause: cause.into(), next: next.into() }
    }

    /// Any error, with the best next step that it knows of.
    pub fn of(error: &anyhow::Error) -> Self {
        let known = (error.downcast_ref::<Self>().cloned())
            .or_else(|| error.downcast_ref::<Claimed>().map(|claimed| claimed.0.clone()))
            .or_else(|| error.downcast_ref::<github::Error>()?.problem());
        known.unwrap_or_else(|| {
            Self::new(format!("{error:#}"), "Mend the cause; -v shows each step.")
        })
    }
}
