//! What CI says of a head.

pub mod check;
pub mod evidence;
pub mod excerpt;
pub mod expected;
pub mod inherited;
pub mod pace;
pub mod poll;
pub mod rerun;
mod standing;
pub mod survey;
pub mod sweep;
pub mod verdict;
pub mod workflow;
