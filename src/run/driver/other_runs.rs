//! The steps that start other Runs: a Spec's Tickets, and a Base fix.

use anyhow::Result;

use super::{Driver, Flow};
use crate::ci::check::{Check, names};
use crate::report::some_of;
use crate::run::ending::Ending;
use crate::run::event::Event;
use crate::run::plan::Role;
use crate::spec::{base_fix, schedule};

impl Driver {
    pub(super) async fn run_tickets(&mut self) -> Flow {
        self.update_spec_branch().await?;
        let shortfall = schedule::run_tickets(&self.run).await?;
        self.refresh().await?;
        let Some(shortfall) = shortfall else {
            return self.run.record(Event::TicketsLanded).map(|()| None);
        };
        self.publish_unfinished_spec(&shortfall.description).await?;
        Ok(Some(shortfall.ending))
    }

    /// Tickets start from the Spec branch, and may need what has reached the Base branch since,
    /// such as a blocker from outside the Spec. A conflict is left to the Spec PR's Repair.
    async fn update_spec_branch(&self) -> Result<()> {
        let (repo, plan, base) = (&self.run.repo, &self.run.plan, &self.tips.base);
        let message = format!("Merge branch '{}' into {}", plan.base, plan.branch);
        let merged = match &self.tips.branch {
            Some(tip) => repo.clean_merge(tip, base, &message).await?,
            None => Some(base.clone()),
        };
        if merged.is_some() && merged != self.tips.branch {
            let branch = format!("refs/heads/{}", plan.branch);
            repo.swap(&branch, self.tips.branch.as_ref(), merged.as_ref()).await?;
        }
        Ok(())
    }

    /// A Spec does not reach its goal with a Ticket that was added after the others had landed.
    pub(super) async fn late_tickets(&self) -> Flow {
        if self.run.plan.role != Role::Spec {
            return Ok(None);
        }
        let tickets = self.github().links(self.run.plan.number).await?.sub_issues;
        let open: Vec<String> = tickets
            .iter()
            .filter(|ticket| !ticket.closed)
            .map(|ticket| ticket.number.to_string())
            .collect();
        let cause = format!(
            "the Spec has open Tickets again: {}",
            some_of(open.iter().map(String::as_str))
        );
        Ok((!open.is_empty()).then(|| Ending::attention(cause, "A new Run takes them in.")))
    }

    pub(super) async fn base_fix(&mut self, failures: &[Check]) -> Result<()> {
        self.run.record(Event::BaseFixStarted { checks: names(failures) })?;
        self.run.tracker.step("waiting for the Base fix");
        let result = base_fix::base_fix(&self.run, failures, &self.tips.root).await?;
        self.facts.stale = true;
        self.run.record(Event::BaseFixEnded { result })
    }
}
