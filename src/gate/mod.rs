//! The Pre-review gate, the Completion gate and the weakened-test guard.
