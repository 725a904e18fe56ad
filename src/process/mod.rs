//! The only code that spawns: deadlines, the sandbox, and ending a whole tree of processes.

mod child;
mod command;
mod credentials;
mod sandbox;
mod stop;
mod supervisor;
mod tail;

pub use command::{Command, End, LaunchError, Output, Pipe};
pub(crate) use sandbox::locate;
pub use sandbox::{AgentAccess, Checkout, Sandbox, SandboxSettings};
pub use stop::{Stop, StopSignal, interrupt, terminate};
pub use tail::Tail;
