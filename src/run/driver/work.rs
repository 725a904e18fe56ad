//! The steps in the worktree: sessions, the Pre-review gate, commits and merges.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Driver, Flow};
use crate::agent::{SessionOutcome, prompts};
use crate::ci::survey::is_workflow_file;
use crate::gate::pre_review::{self, GateOutcome};
use crate::gate::weakened::{Hit, weakened_tests};
use crate::ids::Sha;
use crate::report::some_of;
use crate::run::ending::{Ending, Leave, Outcome};
use crate::run::event::{Event, Task, Upstream};
use crate::run::next::taken_away;
use crate::run::plan::Role;
use crate::run::state::Work;
use crate::settings::REPOSITORY_FILE;
use crate::text;

/// The work tip is recorded within this time of any commit.
const TIP_INTERVAL: Duration = Duration::from_secs(2);

impl Driver {
    fn work(&self) -> Result<Work> {
        self.run.progress().work.clone().context("no task is under way")
    }

    pub(super) fn not_work(&self) -> Vec<String> {
        self.run.progress().not_work.clone()
    }

    pub(super) async fn begin(&mut self, task: Task) -> Result<()> {
        let mut head = self.worktree.head().await?;
        let tree = match &task {
            // The files with their markers, however far an earlier Repair got.
            Task::Conflict(conflict) => {
                self.run.repo.trial_merge(&conflict.ours, &conflict.theirs).await?.tree
            }
            Task::TakeOver => {
                // What a killed Run committed but never pushed is inspected like new work.
                head = self
                    .run
                    .repo
                    .merge_base(self.tips.branch.as_ref().unwrap_or(&head), &[&head])
                    .await?;
                self.run.repo.tree_of(&head).await?
            }
            _ => self.worktree.snapshot(&self.not_work()).await?,
        };
        // The task's work is told from this tree, even after a restart and a `git gc`.
        self.worktree.pin(&tree).await?;
        self.run.record(Event::TaskBegun { task, head, tree })
    }

    /// The Base branch's commit that the work stands on, an unfinished merge included.
    pub(super) async fn fork_point(&self) -> Result<Sha> {
        let (head, merging) = (self.worktree.head().await?, self.worktree.merging());
        self.run
            .repo
            .merge_base(&self.tips.base, &[&head].into_iter().chain(&merging).collect::<Vec<_>>())
            .await
    }

    pub(super) async fn session(&mut self) -> Flow {
        let (run, task) = (Rc::clone(&self.run), self.work()?.task);
        let kind = task.session().context("the task needs no session")?;
        run.tracker.step(&format!("preparing the {kind} session"));
        let session = async {
            let scene = prompts::Scene {
                head: self.worktree.head().await?,
                fork_point: self.fork_point().await?,
            };
            let prompt = prompts::for_task(&run, &task, &scene).await?;
            run.session(kind, prompt, &self.worktree.checkout(), None).await
        };
        let record_tips = async {
            loop {
                tokio::time::sleep(TIP_INTERVAL).await;
                let _ = self.worktree.record_tip().await;
            }
        };
        let result = tokio::select! {
            result = session => result?,
            ending = self.until_taken_away() => return Ok(Some(ending)),
            () = record_tips => unreachable!("it never ends"),
        };
        self.facts.stale = true;
        Ok(match result.outcome {
            SessionOutcome::Finished => None,
            SessionOutcome::Stopped => Some(Ending::interrupted()),
            SessionOutcome::Failed(problem) => Some(Ending::of_problem(Outcome::Failed, problem)),
        })
    }

    /// Keeps the comment current, and an eye on the pull request: no session is worth paying for
    /// once that is closed.
    async fn until_taken_away(&self) -> Ending {
        let Some(pull) = self.run.progress().pull.clone() else {
            return std::future::pending().await;
        };
        self.update_comment(None).await;
        loop {
            tokio::time::sleep(self.run.settings.ci.poll_max).await;
            let status = self.github().pull_status(pull.number).await;
            if let Some(ending) =
                status.ok().and_then(|status| taken_away(&self.run.state(), &status))
            {
                return ending;
            }
        }
    }

    pub(super) async fn inspect(&mut self) -> Flow {
        let work = self.work()?;
        self.worktree.realign(&work.floor).await?;
        if let Some(unresolved) = self.unfinished_merge(&work.task).await? {
            return Ok(Some(Ending::unresolved(&unresolved)));
        }
        let tree = self.worktree.snapshot(&self.not_work()).await?;
        if let Some(kind) = work.task.session().filter(|_| !work.task.is_repair())
            && tree == self.run.repo.tree_of(&self.fork_point().await?).await?
        {
            return Ok(Some(Ending::changed_nothing(kind, &work.message)));
        }
        let hits = self.hits(&work, &tree).await?;
        // An earlier Run may have pushed work that no gate has seen.
        let inherited = work.task == Task::TakeOver && self.run.plan.is_on_issue();
        self.run
            .record(Event::Inspected { changed: inherited || tree != work.tree, hits })
            .map(|()| None)
    }

    /// The files that keep a merge from being finished. Markers that were committed are uncommitted.
    pub(super) async fn unfinished_merge(&self, task: &Task) -> Result<Option<Vec<String>>> {
        let conflict = match task {
            Task::Conflict(conflict) => conflict.clone(),
            _ => match self.worktree.conflict().await? {
                Some(conflict) => conflict,
                None => return Ok(None),
            },
        };
        let merging = self.worktree.merging().as_ref() == Some(&conflict.theirs);
        if !merging
            && !self.run.repo.contains(&self.worktree.head().await?, &conflict.theirs).await?
        {
            return Ok(Some(conflict.files));
        }
        let unresolved = self.worktree.unresolved(&conflict).await?;
        if unresolved.is_empty() {
            return Ok(None);
        }
        self.worktree.reopen(&conflict).await?;
        Ok(Some(unresolved))
    }

    /// The weakened-test guard, on what one task did.
    pub(super) async fn hits(&self, work: &Work, tree: &Sha) -> Result<Vec<Hit>> {
        let (repo, fork_point) = (&self.run.repo, self.fork_point().await?);
        // An earlier Run's sessions, or the Tickets', wrote what the first task finds on the branch.
        let by_sessions = !work.task.is_repair()
            && self.run.plan.role != Role::Adopted { opened_by_a_run: false };
        let before = if by_sessions { &fork_point } else { &work.tree };
        let mends_the_base = by_sessions && matches!(self.run.plan.role, Role::BaseFix { .. });
        let mut hits = match work.task.answers_a_failure() || mends_the_base {
            true => weakened_tests(&repo.diff(before, tree).await?),
            false => Vec::new(),
        };
        let added = repo.changed_as(before, tree, "A").await?;
        let mut rules = repo.changed(before, tree).await?;
        rules.retain(|path| {
            path == REPOSITORY_FILE || (is_workflow_file(path) && !added.contains(path))
        });
        for path in rules {
            // A Repair may well correct a workflow that this very Run added.
            if path == REPOSITORY_FILE
                || !self.run.plan.is_on_issue()
                || repo.file(&fork_point, &path).await?.is_some()
            {
                hits.push(Hit {
                    path,
                    what: "changed the rules that the branch is checked by".to_owned(),
                });
            }
        }
        Ok(hits)
    }

    pub(super) async fn gate(&mut self) -> Flow {
        let result = pre_review::run(&self.run, &self.worktree, &self.fork_point().await?).await?;
        let (outcome, left) = (result.outcome, result.left.clone());
        self.run.record(Event::GateEnded { result })?;
        self.facts.stale = true;
        let ending = match outcome {
            GateOutcome::TimedOut => Ending::gate_timed_out(self.run.settings.gate.timeout),
            GateOutcome::Cancelled => Ending::interrupted().leaving(Leave::Untouched),
            _ => return Ok(None),
        };
        Ok(Some(ending.with(left.iter().take(20).map(|path| format!("The gate left {path}")))))
    }

    pub(super) fn commit_message(&self, task: Option<&Task>) -> String {
        let (number, title) = (self.run.plan.number, &self.run.plan.brief.title);
        let subject = match task {
            Some(Task::Implement) if !title.is_empty() => title,
            Some(Task::CiFix { .. }) => "Fix the failing checks",
            Some(Task::GateFix { .. }) => "Fix what the Pre-review gate found",
            Some(Task::CriteriaFix { .. }) => "Meet the acceptance criteria",
            Some(Task::Review { .. } | Task::SpecReview) => "Mend what the review found",
            Some(Task::Implement | Task::Conflict(_) | Task::TakeOver) | None => {
                "Save unfinished work"
            }
        };
        format!("{}\n\nPart of {number}.\n", text::without_skip_ci(subject))
    }

    pub(super) async fn commit(&mut self) -> Result<()> {
        let work = self.work()?;
        self.run.tracker.step("committing");
        self.worktree.realign(&work.floor).await?;
        let left_out =
            self.worktree.commit(&self.commit_message(Some(&work.task)), &self.not_work()).await?;
        self.worktree.drop_idle_commits(&work.floor).await?;
        self.run.record(Event::Committed { head: self.worktree.head().await?, left_out })?;
        self.observe().await
    }

    pub(super) async fn merge_in(
        &mut self,
        upstream: Upstream,
        tip: Sha,
        counted: bool,
    ) -> Result<()> {
        let plan = &self.run.plan;
        self.make_way(&tip).await?;
        self.run.record(Event::MergingIn {
            upstream,
            into: self.head(),
            tip: tip.clone(),
            counted,
        })?;
        let name = match upstream {
            Upstream::Base => &plan.base,
            Upstream::Root => &plan.root,
            Upstream::Foreign | Upstream::Rewritten => &plan.branch,
        };
        self.run.tracker.step(&format!("merging {name}"));
        match upstream {
            Upstream::Rewritten => self
                .worktree
                .follow(&tip)
                .await
                .and_then(|()| self.run.record(Event::Followed { tip }))?,
            _ => {
                self.worktree
                    .merge(&tip, &format!("Merge branch '{name}' into {}", plan.branch))
                    .await?
            }
        }
        self.observe().await
    }

    /// What was left out of the commits, or made by the set-up command, must not stop a merge.
    pub(super) async fn make_way(&self, tip: &Sha) -> Result<()> {
        let keep = self.run.folder.path().join("set-aside").join(tip.short());
        let moved = self.worktree.make_way(tip, &keep).await?;
        if !moved.is_empty() {
            let files = some_of(moved.iter().map(String::as_str));
            self.run
                .say(&format!("The merge would overwrite {files}: moved to {}", keep.display()));
        }
        Ok(())
    }
}
