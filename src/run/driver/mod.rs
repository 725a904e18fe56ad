//! Performs the steps that `next` chooses. It decides nothing.

mod finish;
mod look;
mod merge;
mod publish;
mod work;

use std::rc::Rc;

use anyhow::{Context, Result};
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
use crate::ids::Sha;
use crate::problem::Problem;
use crate::report::some_of;
use crate::report::summary::Summary;
use crate::spec;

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
            Step::Prepare => {
                self.prepare().await?;
                self.recall_push()?
            }
            Step::Begin(task) => {
                self.begin(task).await?;
                self.pin_work().await?
            }
            Step::Commit => self.commit().await?,
            Step::Refresh => self.refresh().await?,
            Step::MergeIn { upstream, tip, counted } => {
                self.make_way(&tip).await?;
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
            Step::BaseFix(failures) => {
                self.run
                    .record(Event::BaseFixStarted { checks: crate::ci::check::names(&failures) })?;
                self.run.tracker.step("waiting for the Base fix");
                let result =
                    spec::base_fix::base_fix(&self.run, &failures, &self.tips.root).await?;
                self.run.record(Event::BaseFixEnded { result })?;
                self.facts.stale = true;
            }
            Step::Merge(green) => self.merge(&green).await?,
            Step::ConfirmEjection => self.confirm_ejection().await?,
        }
        Ok(None)
    }

    /// Records a push that arrived although the process that sent it never heard so.
    fn recall_push(&self) -> Result<()> {
        let head = Some(self.head());
        let unheard_of = self.tips.branch == head && self.run.progress().on_origin != head;
        if unheard_of { self.run.record(Event::Pushed { head: self.head() }) } else { Ok(()) }
    }

    /// The task's work is told from the tree that it began with, even after a restart.
    async fn pin_work(&self) -> Result<()> {
        let tree = self.run.progress().work.as_ref().map(|work| work.tree.clone());
        self.worktree.pin(&tree.context("no task is under way")?).await
    }

    /// What was left out of the commits, or made by the set-up command, must not stop a merge.
    async fn make_way(&self, tip: &Sha) -> Result<()> {
        let keep = self.run.folder.path().join("set-aside").join(tip.short());
        let moved = self.worktree.make_way(tip, &keep).await?;
        if !moved.is_empty() {
            let files = some_of(moved.iter().map(String::as_str));
            self.run
                .say(&format!("The merge would overwrite {files}: moved to {}", keep.display()));
        }
        Ok(())
    }

    async fn run_tickets(&mut self) -> Flow {
        if self.tips.branch.is_none() {
            self.run
                .repo
                .swap(&format!("refs/heads/{}", self.run.plan.branch), None, Some(&self.tips.base))
                .await?;
        }
        let shortfall = spec::schedule::run_tickets(&self.run).await?;
        self.refresh().await?;
        match shortfall {
            None => self.run.record(Event::TicketsLanded).map(|()| None),
            Some(shortfall) => self
                .publish_unfinished_spec(&shortfall.description)
                .await
                .map(|()| Some(shortfall.ending)),
        }
    }
}
