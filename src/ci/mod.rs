//! What CI says of a head.

pub mod workflow;
