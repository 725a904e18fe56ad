//! The coding agent: one adapter a CLI, and the waits and slots that all Runs share.

mod answer;
mod attempt;
mod check;
mod cli;
pub mod prompts;
mod reading;
mod retelling;
mod runner;
mod session;
mod settings;

pub use retelling::Retelling;
pub use runner::Agent;
pub use session::{Notice, Session, SessionKind, SessionOutcome, SessionResult, Usage};
pub use settings::{AgentName, AgentSettings};
