//! Getting the worktree ready for work.

use anyhow::{Context, Result};

use super::Driver;
use crate::process::Checkout;
use crate::run::event::Event;

impl Driver {
    pub(super) fn sandbox_hooks(&self) -> Result<Checkout> {
        let checkout = self.worktree.checkout();
        if let Some(sandbox) = self.run.sandbox(&checkout)? {
            self.worktree.sandbox_hooks(sandbox, self.run.folder.hooks());
        }
        Ok(checkout)
    }

    pub(super) async fn prepare(&mut self) -> Result<()> {
        self.run.tracker.step("making the worktree");
        let found = self.found.take().context("the worktree is already open")?;
        let set_up = found.is_intact() && self.run.progress().set_up;
        self.worktree.open(found, &self.tips).await?;
        let checkout = self.sandbox_hooks()?;
        // What origin had before the Run began is no Foreign commit.
        let beginning = self.run.progress().first.is_some() && self.worktree.merging().is_none();
        if let Some(tip) = self.tips.branch.as_ref().filter(|_| beginning) {
            self.make_way(tip).await?;
            self.worktree.merge(tip, &format!("Merge origin's {}", self.run.plan.branch)).await?;
        }
        self.run.record(Event::WorktreeReady { on_origin: self.tips.branch.clone() })?;
        if !set_up && self.run.settings.setup.command.is_some() {
            self.set_up(&checkout).await?;
        }
        self.observe().await?;
        // A push may have arrived although the process that sent it never heard so.
        let head = Some(self.head());
        if self.tips.branch == head && self.run.progress().on_origin != head {
            self.run.record(Event::Pushed { head: self.head() })?;
        }
        Ok(())
    }

    /// Nothing that the command does is work: its new files are never committed, and what it
    /// changes, such as a lock file, is put back.
    async fn set_up(&self, checkout: &Checkout) -> Result<()> {
        self.run.tracker.step("set-up");
        let (untracked, log) =
            (self.worktree.untracked().await?, self.run.folder.new_log("setup")?);
        let before = self.run.progress().before_set_up.clone().unwrap_or(untracked);
        let left_and_tree = async || {
            let mut left = self.worktree.untracked().await?;
            left.retain(|path| !before.contains(path));
            let tree = self.worktree.snapshot(&[self.not_work(), left.clone()].concat()).await?;
            anyhow::Ok((left, tree))
        };
        let (_, tree) = left_and_tree().await?;
        self.run.record(Event::SetUpStarted { log: log.clone(), untracked: before.clone() })?;
        let result = self.run.set_up(checkout, &log).await;
        let (left, after) = left_and_tree().await?;
        if after != tree {
            self.worktree.set_aside(&after, &tree, &self.run.folder.left_by_gate()).await?;
        }
        self.run.record(Event::SetUpEnded { succeeded: result.is_ok(), left })?;
        result
    }
}
