//! What CI says of a head.

pub mod excerpt;
pub mod workflow;
