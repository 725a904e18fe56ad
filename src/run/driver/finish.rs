//! From an ending to its summary: saving the work, telling GitHub, cleaning up.

use std::rc::Rc;

use anyhow::Result;
use jiff::Timestamp;

use super::Driver;
use crate::git::{Pushed, Scratch};
use crate::problem::Problem;
use crate::report::summary::Summary;
use crate::run::claim::{Claim, Claimed};
use crate::run::ending::{Ending, Leave, Outcome};
use crate::run::event::{Event, Task};
use crate::run::haste::unless_hurried;
use crate::run::plan::{CLAIMED_LABEL, READY_LABEL, Role};

impl Driver {
    pub(super) async fn finish(mut self, mut ending: Ending, claim: Claim) -> Summary {
        let run = Rc::clone(&self.run);
        run.tracker.step("finishing");
        self.slot = None;
        if let Some((_, task)) = self.validation.take() {
            // After a stop it ends by itself, and reaps what it started.
            if run.context.stop.requested().is_none() {
                task.abort();
            }
            let _ = task.await;
        }
        let (stop, attached) = (&run.context.stop, self.worktree.attach());
        // The Claim may have lapsed during the last step.
        let lost = unless_hurried(stop, claim.confirm()).await.err();
        let lost = lost.filter(|error| error.is::<Claimed>());
        if let Some(lost) = lost.as_ref().filter(|_| ending.leave == Leave::Draft) {
            ending = Ending::claim_lost(Problem::of(lost));
        }
        if ending.leave == Leave::Draft {
            let save = async {
                // First, so that what is pushed next is never taken for finished work.
                run.shrug("make the pull request a draft", self.make_draft().await);
                if attached { self.salvage().await } else { Ok(()) }
            };
            if let Err(error) = unless_hurried(stop, save).await {
                let cause = Problem::of(&error).cause;
                ending.details.extend(
                    (ending.cause.as_ref() != Some(&cause))
                        .then(|| format!("The work could not be pushed: {cause}")),
                );
            }
        }

        let resumable = ending.outcome == Outcome::Interrupted || ending.leave == Leave::Untouched;
        let kept = attached
            && (resumable
                || !run
                    .shrug("inspect the worktree", self.is_all_on_origin().await)
                    .unwrap_or(false));
        let mut summary = Summary::of(&run.state(), &ending, Timestamp::now());
        (summary.resumable, summary.worktree) =
            (resumable, kept.then(|| run.plan.worktree.clone()));

        let comment = async {
            if lost.is_none() && ending.leave != Leave::Untouched {
                self.update_comment(Some(&summary)).await;
            }
        };
        let labels = async {
            if lost.is_none() && run.plan.is_on_issue() {
                self.settle_issue(&summary).await;
            }
        };
        let local = async {
            run.shrug(
                "remove a disposable checkout",
                Scratch::clear(&run.repo, &run.folder.scratch()).await,
            );
            if attached && !kept {
                run.shrug("remove the worktree", self.worktree.remove().await);
            } else if !attached && ending.outcome == Outcome::Merged {
                run.shrug("remove the local branch", self.remove_remains().await);
            }
            if ending.outcome == Outcome::Merged {
                run.shrug("delete the branch", self.delete_branch().await);
            }
            run.shrug("remove fetched refs", run.repo.forget(&self.wanted.space).await);
        };
        let let_go = async {
            futures::join!(comment, labels, local);
            claim.release().await
        };
        run.shrug("release the Claim", unless_hurried(stop, let_go).await);
        run.shrug(
            "record the ending",
            run.record(Event::Ended { summary: Box::new(summary.clone()) }),
        );
        summary
    }

    async fn make_draft(&self) -> Result<()> {
        // The request that opened it may have been cut short after it arrived.
        let unheard_of = self.run.progress().opening && self.run.progress().pull.is_none();
        if unheard_of
            && let Some(pull) = self.github().open_pull_from(&self.run.plan.branch).await?
        {
            self.run.record(Event::Opened { pull: pull.to_ref() })?;
        }
        let pull = self.run.progress().pull.clone().filter(|_| self.run.plan.is_on_issue());
        if let Some(pull) = pull.filter(|_| !self.is_still_draft()) {
            self.github().make_draft(&pull).await?;
        }
        Ok(())
    }

    fn is_still_draft(&self) -> bool {
        self.facts.pull.as_ref().is_some_and(|pull| pull.draft) && !self.run.progress().readied
    }

    /// Commits and pushes whatever the worktree holds, but for an unfinished merge.
    async fn salvage(&mut self) -> Result<()> {
        self.run.tracker.step("saving the work");
        self.sandbox_hooks()?;
        let (work, mut left_out) =
            { (self.run.progress().work.clone(), self.run.progress().left_out.clone()) };
        let (mut hits, mut committed) = (Vec::new(), Ok(()));
        if let Some(work) = &work {
            self.worktree.realign(&work.floor).await?;
            if self.unfinished_merge(&work.task).await?.is_none() {
                hits = self.hits(work, &self.worktree.snapshot(&self.not_work()).await?).await?;
                let task = Some(&work.task).filter(|task| matches!(task, Task::Conflict(_)));
                committed = self
                    .worktree
                    .commit(&self.commit_message(task), &self.not_work())
                    .await
                    .map(|left| left_out = left);
                self.worktree.drop_idle_commits(&work.floor).await?;
            }
        }
        let head = self.fit_head().await?;
        // The work matters more than the record of it: a full disk must not stop the push.
        let _ = self.run.record(Event::Salvaged { head: head.clone(), hits, left_out });
        if !self.origin_has(&head).await? {
            let pushed = self.push_head(head.clone()).await;
            if !self.origin_has(&head).await? && pushed? == Pushed::Overtaken {
                anyhow::bail!("somebody else has pushed to {}", self.run.plan.branch);
            }
        }
        committed
    }

    async fn origin_has(&self, commit: &crate::ids::Sha) -> Result<bool> {
        let pushed = self.run.progress().on_origin.clone().filter(|_| self.is_taken_away());
        for tip in self.tips.branch.iter().chain([&self.tips.base]).chain(&pushed) {
            if self.run.repo.contains(tip, commit).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn is_all_on_origin(&self) -> Result<bool> {
        self.sandbox_hooks()?;
        self.worktree.record_tip().await?;
        let uncommitted = self.worktree.uncommitted(&self.not_work()).await?;
        let clean = !uncommitted.has_work()
            && uncommitted.left_out.is_empty()
            && self.worktree.merging().is_none()
            && !self.worktree.has_work_in_submodules().await?;
        Ok(clean && self.origin_has(&self.worktree.head().await?).await?)
    }

    /// Finishes the removal of a worktree that a kill cut short.
    async fn remove_remains(&self) -> Result<()> {
        for tip in self.worktree.tips().await?.iter().flatten() {
            if !self.origin_has(tip).await? {
                return Ok(());
            }
        }
        self.worktree.remove().await
    }

    /// Closes a merged issue and takes off the labels. Pickup leaves an issue alone until it is relabelled.
    async fn settle_issue(&self, summary: &Summary) {
        let (run, github, number) = (&self.run, self.github(), self.run.plan.number);
        let close = async {
            if summary.outcome == Outcome::Merged {
                run.shrug("close the issue", github.close_issue(number).await);
            }
        };
        let was_picked = run.plan.labelled_ready && summary.outcome != Outcome::Interrupted;
        let labels = [CLAIMED_LABEL].into_iter().chain(was_picked.then_some(READY_LABEL));
        let unlabel = labels.map(async |label| {
            run.shrug("remove a label", github.remove_label(number, label).await)
        });
        futures::join!(close, futures::future::join_all(unlabel));
    }

    /// Only while it is still at the merged head, and never a fork's or one that others build on.
    async fn delete_branch(&self) -> Result<()> {
        let plan = &self.run.plan;
        let merged = self.run.progress().merge.as_ref().map(|merge| merge.head.clone());
        let Some(head) = merged.filter(|_| plan.fork.is_none()) else { return Ok(()) };
        let shared = matches!(plan.role, Role::Adopted { .. } | Role::Spec)
            && self.github().is_base_of_open_pulls(&plan.branch).await?;
        if !shared {
            self.run.repo.swap(&format!("refs/heads/{}", plan.branch), Some(&head), None).await?;
        }
        Ok(())
    }
}
