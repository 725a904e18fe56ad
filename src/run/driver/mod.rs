//! Performs the steps that `next` chooses. It decides nothing.

mod finish;
mod look;
mod merge;
mod other_runs;
mod prepare;
mod publish;
mod validation;
mod work;

use std::rc::Rc;

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinHandle;

use super::claim::{Claim, Claimed};
use super::ending::{Ending, Leave, Outcome};
use super::event::Event;
use super::facts::Facts;
use super::next::{Step, next};
use super::plan::CLAIMED_LABEL;
use super::record::Run;
use super::start::{Site, Started};
use crate::git::{Found, Tips, Wanted, Worktree};
use crate::github::GitHub;
use crate::problem::Problem;
use crate::report::summary::Summary;

struct Driver {
    run: Rc<Run>,
    worktree: Worktree,
    found: Option<Found>,
    wanted: Wanted,
    tips: Tips,
    facts: Facts,
    ci: look::Memory,
    comment: publish::Posted,
    /// The Completion gate at work, and the version that it is judging.
    validation: Option<(u32, JoinHandle<Result<()>>)>,
    slot: Option<OwnedSemaphorePermit>,
}

/// A step either lets the loop go on, or finds the Run's ending.
type Flow = Result<Option<Ending>>;

pub async fn drive(started: Started) -> Summary {
    let Started { run, site: Site { worktree, found, wanted, tips }, claim, lock, pull, slot } =
        started;
    let facts = Facts { pull, ..Facts::default() };
    let run = Rc::new(run);
    let mut driver = Driver {
        run: Rc::clone(&run),
        worktree,
        found: Some(found),
        wanted,
        tips,
        facts,
        ci: Default::default(),
        comment: Default::default(),
        validation: None,
        slot,
    };

    // On a pull request, a label could start its CI again.
    let label = async {
        if run.plan.is_on_issue() {
            run.shrug(
                "add the label",
                run.context.github.add_label(run.plan.number, CLAIMED_LABEL).await,
            );
        }
    };
    let (root_tip, plan) = (driver.tips.root.clone(), Rc::clone(&run.plan));
    let context = Rc::clone(&run.context);
    // Read while the agent works. A failure is met again where the survey is needed.
    let survey = tokio::task::spawn_local(async move {
        drop(context.survey(&plan.base, &plan.root, &root_tip).await)
    });

    let (ending, ()) = futures::join!(driver.repair_loop(&claim), label);
    survey.abort();
    let ending = match (ending, run.context.stop.requested()) {
        // A shutdown signals the agent too, whose death then looks like a failure.
        (Ok(Ending { outcome: Outcome::Failed, leave: Leave::Draft, .. }), Some(_)) => {
            Ending::interrupted()
        }
        (Ok(ending), _) => ending,
        (Err(error), _) if error.is::<Claimed>() => Ending::claim_lost(Problem::of(&error)),
        (Err(_), Some(_)) => Ending::interrupted(),
        (Err(error), None) => Ending::of_problem(Outcome::Failed, Problem::of(&error)),
    };
    let summary = driver.finish(ending, claim).await;
    drop(lock);
    summary
}

impl Driver {
    fn github(&self) -> &GitHub {
        &self.run.context.github
    }

    async fn repair_loop(&mut self, claim: &Claim) -> Result<Ending> {
        loop {
            self.mind_validation().await?;
            let step = next(&self.run.state(), &self.facts, &self.run.settings, Timestamp::now());
            tracing::debug!(
                "{} next: {}",
                self.run.plan.number,
                crate::text::clip(&format!("{step:?}"), 200)
            );
            match step {
                Step::End(ending) if ending.outcome == Outcome::Ready => {
                    return Ok(self.late_tickets().await?.unwrap_or(ending));
                }
                Step::End(ending) => return Ok(ending),
                _ if self.run.context.stop.requested().is_some() => {
                    return Ok(Ending::interrupted());
                }
                Step::Prepare | Step::Begin(_) | Step::Session => {}
                _ => self.slot = None,
            }
            claim.confirm().await?;
            if let Some(ending) = self.perform(step).await? {
                return Ok(ending);
            }
        }
    }

    async fn perform(&mut self, step: Step) -> Flow {
        match step {
            Step::End(ending) => return Ok(Some(ending)),
            Step::RunTickets => return self.run_tickets().await,
            Step::Session => return self.session().await,
            Step::Inspect => return self.inspect().await,
            Step::Gate => return self.gate().await,
            Step::Prepare => self.prepare().await?,
            Step::Begin(task) => self.begin(task).await?,
            Step::Commit => self.commit().await?,
            Step::Refresh => self.refresh().await?,
            Step::MergeIn { upstream, tip, counted } => {
                self.merge_in(upstream, tip, counted).await?
            }
            Step::Describe => self.describe().await?,
            Step::Note => self.note().await?,
            Step::MarkReady => self.mark_ready().await?,
            Step::Push => self.push().await?,
            Step::Open => self.open().await?,
            Step::Look { after } => self.look(after).await?,
            Step::Validate { earlier } => self.validate(earlier)?,
            Step::ChooseRerun { cause, checks, runs } => {
                self.run.record(Event::RerunChosen { head: self.head(), cause, checks, runs })?
            }
            Step::AskRerun(old) => self.ask_rerun(&old).await?,
            Step::BaseFix(failures) => self.base_fix(&failures).await?,
            Step::Merge(green) => match self.late_tickets().await? {
                None => self.merge(&green).await?,
                ending => return Ok(ending),
            },
            Step::ConfirmEjection => self.confirm_ejection().await?,
        }
        Ok(None)
    }
}
