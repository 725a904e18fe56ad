//! A Run: state folded from events, a pure choice of the next step, and the driver that performs it.
//!
//! `next` is the Repair loop. `start` checks and claims, `driver` acts, and `record` keeps the Journal.

pub mod assess;
pub mod claim;
pub mod context;
mod driver;
pub mod ending;
pub mod event;
pub mod facts;
pub mod haste;
mod intake;
pub mod next;
pub mod plan;
pub mod record;
pub mod shell;
mod start;
pub mod state;

use std::rc::Rc;

use anyhow::Result;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use tokio::sync::OwnedSemaphorePermit;

pub use self::intake::AlreadyLanded;

use self::context::Context;
use self::plan::{Brief, Goal};
use crate::ci::check::Check;
use crate::github::Issue;
use crate::ids::Number;
use crate::report::summary::Summary;

pub struct Request {
    pub number: Number,
    pub goal: Goal,
    pub kind: Kind,
}

pub enum Kind {
    Issue,
    /// An issue whose text Pickup has vetted. That very text is what the agent gets.
    Picked(Box<Issue>),
    Pull,
    Ticket {
        spec: Rc<plan::Plan>,
        /// Held until the `implement` session ends.
        slot: OwnedSemaphorePermit,
    },
    BaseFix {
        base: String,
        mends: Vec<Check>,
        brief: Brief,
    },
}

/// Takes one issue or pull request to its goal. An error is a refusal, before any work.
/// Boxed, since Runs start Runs: Tickets, and Base fixes.
pub fn run(context: &Rc<Context>, request: Request) -> LocalBoxFuture<'_, Result<Summary>> {
    async move { Ok(driver::drive(start::start(context, request).await?).await) }.boxed_local()
}
