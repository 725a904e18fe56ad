//! Work that spans Runs: a Spec's Tickets, Base fixes, Pickup and the architect.

pub mod architect;
pub mod base_fix;
pub mod board;
mod graph;
pub mod pickup;
pub mod schedule;
