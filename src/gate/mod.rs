//! The Pre-review gate, the Completion gate and the weakened-test guard.
pub mod criteria;
pub mod junit;
pub mod weakened;
