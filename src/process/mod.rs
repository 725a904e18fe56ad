//! The only code that spawns.
