//! Takes a GitHub issue or pull request to green, or merged, while nobody watches.
//!
//! This library exists for the binary and its tests. Its API is not stable.

pub mod agent;
pub mod ci;
pub mod cli;
pub mod gate;
pub mod git;
pub mod github;
pub mod ids;
pub mod journal;
mod patience;
pub mod problem;
pub mod process;
mod proposal;
pub mod report;
pub mod run;
pub mod settings;
pub mod spec;
pub mod text;
