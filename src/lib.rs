//! Takes a GitHub issue or pull request to green, or merged, while nobody watches.

pub mod agent;
pub mod ci;
pub mod gate;
pub mod problem;
pub mod process;
pub mod report;
pub mod text;
