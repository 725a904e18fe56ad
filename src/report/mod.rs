//! What people and programs are told, all fed by the same events.

pub mod terminal;
