//! A simulated GitHub, and a stage on which the real `thirdshift` binary runs against it.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `hub` | GitHub's state over a real bare repository, and the truth about it |
//! | `api` | Request in, reply out: REST, GraphQL, git's transport and their faults |
//! | `doors` | The sockets, and the stand-ins for `gh`, `ssh` and the agent that call them |
//! | `stage` | A home folder, a clone, a scripted agent, the product's process and assertions |
//!
//! This package has no executable, so that `cargo install` finds only one. A program that uses
//! it calls [`impersonate`] first, and the stage links to that program under the tools' names.

mod api;
mod doors;
mod hub;
mod stage;

pub use api::{Fault, Op, Record, Select, Trouble};
pub use doors::{Door, impersonate};
pub use hub::*;
pub use rustix::process::Signal;
pub use stage::{Ending, ISSUE, Running, Session, Stage};
