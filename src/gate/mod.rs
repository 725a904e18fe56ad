//! The Pre-review gate, the Completion gate and the weakened-test guard.

pub mod completion;
pub mod criteria;
pub mod finding;
pub mod junit;
pub mod pre_review;
mod proof;
pub mod weakened;
