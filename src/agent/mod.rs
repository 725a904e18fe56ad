//! The coding agent: one adapter a CLI.
