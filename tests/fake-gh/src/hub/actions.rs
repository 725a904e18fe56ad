//! Workflow runs: their triggers, their jobs and their attempts.

use jiff::Timestamp;

use super::checks::Checkout;
use super::{Hub, MAIN, OnPush, Outcome, Refusal, Reporter, Wait, refuse};

#[derive(Debug, Clone)]
pub struct WorkflowRun {
    /// Its position in [`Hub::workflows`].
    pub workflow: usize,
    pub conclusion: Option<&'static str>,
    pub created: Timestamp,
    /// How often a re-run was accepted.
    pub reruns: u32,
    pub(super) checkout: Checkout,
    /// Its jobs were skipped because the pull request was a draft.
    pub(super) for_draft: bool,
    /// For each attempt, the check of each of the workflow's jobs, once it is listed.
    attempts: Vec<Vec<Option<usize>>>,
    shown: Shown,
}

/// Which jobs a run lists. Around a re-run it is not simply those of its attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Shown {
    Attempt,
    Nothing,
    /// The previous attempt's jobs stand in for those that do not exist yet.
    Leftovers,
}

impl WorkflowRun {
    pub fn sha(&self) -> &str {
        &self.checkout.sha
    }

    pub fn branch(&self) -> &str {
        &self.checkout.branch
    }

    pub fn event(&self) -> &'static str {
        self.checkout.event
    }

    pub fn attempt(&self) -> usize {
        self.attempts.len()
    }

    pub(crate) fn status(&self) -> &'static str {
        match self.conclusion {
            Some(_) => "completed",
            None if self.jobs().next().is_some() => "in_progress",
            None => "queued",
        }
    }

    fn slots(&self) -> &[Option<usize>] {
        &self.attempts[self.attempt() - 1]
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = usize> {
        self.slots().iter().flatten().copied()
    }

    pub(crate) fn jobs_of(&self, attempt: usize) -> Option<Vec<usize>> {
        let slots = self.attempts.get(attempt.checked_sub(1)?)?;
        Some(slots.iter().flatten().copied().filter(|_| self.shown != Shown::Nothing).collect())
    }

    pub(crate) fn listed_jobs(&self) -> Vec<usize> {
        match self.shown {
            Shown::Attempt => self.jobs().collect(),
            Shown::Nothing => Vec::new(),
            Shown::Leftovers => {
                let slots = self.slots().iter().zip(&self.attempts[self.attempt() - 2]);
                slots.filter_map(|(new, old)| new.or(*old)).collect()
            }
        }
    }
}

impl Hub {
    pub(super) fn start_push_workflows(&mut self, branch: &str, old: Option<&str>, sha: &str) {
        let chosen = |on_push| {
            on_push == OnPush::ToAnyBranch || (on_push == OnPush::ToMain && branch == MAIN)
        };
        let workflows: Vec<_> =
            (0..self.workflows.len()).filter(|at| chosen(self.workflows[*at].on_push)).collect();
        if !workflows.is_empty() {
            let since =
                old.map(str::to_owned).or_else(|| self.tip(MAIN).filter(|_| branch != MAIN));
            self.trigger(workflows, self.checkout(sha, sha, branch, "push"), since, false);
        }
    }

    pub(super) fn start_pull_workflows(&mut self, number: u32, readied: bool) {
        let pull = &self.pulls[&number];
        let chosen = |at: &usize| {
            let workflow = &self.workflows[*at];
            workflow.on_pull_request
                && (!workflow.only_into_main || pull.base == MAIN)
                && (workflow.on_ready || !readied)
        };
        let workflows = (0..self.workflows.len()).filter(chosen).collect();
        // A pull request that conflicts has no merge commit to test.
        if let Some(tree) = self.merged_tree(pull) {
            let checkout = self.checkout(&pull.head, &tree, &pull.branch, "pull_request");
            self.trigger(workflows, checkout, self.tip(&pull.base), pull.draft);
        }
    }

    fn trigger(
        &mut self,
        workflows: Vec<usize>,
        checkout: Checkout,
        since: Option<String>,
        draft: bool,
    ) {
        if self.says_skip_ci(&checkout.sha) {
            return;
        }
        for at in workflows {
            let workflow = self.workflows[at].clone();
            let touched = workflow.only_under.zip(since.as_ref()).is_none_or(|(folder, since)| {
                let range = format!("{since}...{}", checkout.sha);
                !self.bare.paths(&["diff", &range, "--", folder]).is_empty()
            });
            if workflow.disabled || !touched || !checkout.paths.contains(&workflow.path()) {
                continue;
            }
            let appears = workflow
                .push_appears
                .filter(|_| checkout.event == "push")
                .unwrap_or(workflow.appears);
            let run = WorkflowRun {
                workflow: at,
                conclusion: None,
                created: self.now(),
                reruns: 0,
                checkout: checkout.clone(),
                for_draft: draft && workflow.skips_drafts,
                attempts: vec![vec![None; workflow.jobs.len()]],
                shown: Shown::Attempt,
            };
            self.foresee(&checkout.sha, &workflow.name, appears, |hub| hub.start(run));
        }
    }

    fn start(&mut self, mut run: WorkflowRun) {
        let workflow = &self.workflows[run.workflow];
        if workflow.needs_approval && run.branch() != MAIN {
            run.conclusion = Some("action_required");
        } else if run.checkout.has_bug(&workflow.name) {
            run.conclusion = Some("startup_failure");
        }
        if workflow.cancels_in_progress {
            self.cancel_runs(|old| {
                (old.workflow, old.branch(), old.event())
                    == (run.workflow, run.branch(), run.event())
            });
        }
        run.created = self.now();
        self.runs.push(run);
        self.advance(self.runs.len() - 1);
    }

    /// Cancels those of the unfinished runs that are `chosen`.
    pub fn cancel_runs(&mut self, chosen: impl Fn(&WorkflowRun) -> bool) {
        for at in 0..self.runs.len() {
            if self.runs[at].conclusion.is_none() && chosen(&self.runs[at]) {
                self.runs[at].conclusion = Some("cancelled");
                for job in self.runs[at].jobs().collect::<Vec<_>>() {
                    self.finish(job, Outcome::Cancel);
                }
            }
        }
    }

    pub fn approve_runs(&mut self) {
        for at in 0..self.runs.len() {
            if self.runs[at]
                .conclusion
                .take_if(|conclusion| *conclusion == "action_required")
                .is_some()
            {
                self.advance(at);
            }
        }
    }

    /// Starts or skips each job whose needs have finished.
    fn advance(&mut self, at: usize) {
        let run = self.runs[at].clone();
        if run.conclusion.is_some() {
            return;
        }
        let workflow = self.workflows[run.workflow].clone();
        for (slot, job) in workflow.jobs.iter().enumerate() {
            let slots = self.runs[at].slots();
            let needed =
                job.needs.iter().map(|need| self.checks[slots[workflow.slot(need)]?].outcome());
            let (None, Some(needed)) = (slots[slot], needed.collect::<Option<Vec<_>>>()) else {
                continue;
            };
            let check = self.add_check(&job.name, Reporter::Job(at), &run.checkout);
            self.runs[at].attempts[run.attempt() - 1][slot] = Some(check);
            if run.for_draft || needed.iter().any(|outcome| *outcome != Outcome::Pass) {
                self.finish(check, Outcome::Skip);
                continue;
            }
            if let Some(report) = job.reports {
                let report = self.add_check(report, Reporter::Report(at), &run.checkout);
                self.execute(report, job.takes);
            }
            self.execute(check, job.takes);
        }
        self.conclude(at);
    }

    pub(super) fn job_finished(&mut self, at: usize) {
        match self.runs[at].slots().contains(&None) {
            true => self.after(self.lags.needs, move |hub| hub.advance(at)),
            false => self.conclude(at),
        }
    }

    fn conclude(&mut self, at: usize) {
        let ends = self.runs[at].slots().iter().rev().map(|job| self.checks[(*job)?].conclusion());
        if let Some(ends) = ends.collect::<Option<Vec<_>>>() {
            let worst = ["failure", "cancelled", "success", "skipped"]
                .into_iter()
                .find(|end| ends.contains(end));
            self.runs[at].conclusion = worst.or(ends.first().copied());
        }
    }

    pub(crate) fn rerun(&mut self, at: usize, everything: bool) -> Result<(), Refusal> {
        let run = &self.runs[at];
        if run.conclusion.is_none() || run.reruns as usize >= run.attempt() {
            return refuse(403, "This workflow is already running");
        }
        let kept = |job: &usize| match self.checks[*job].conclusion() {
            Some("success") => !everything,
            Some("cancelled") => !everything && self.reruns_skip_cancelled,
            _ => false,
        };
        let kept: Vec<_> = run.slots().iter().map(|job| job.filter(kept)).collect();
        if run.jobs().next().is_none() || !kept.contains(&None) {
            return refuse(403, "This workflow run cannot be retried");
        }
        self.runs[at].reruns += 1;
        self.after(self.lags.rerun, move |hub| match hub.lags.refill {
            None => hub.next_attempt(
                at,
                kept,
                Shown::Leftovers,
                hub.workflows[hub.runs[at].workflow].appears,
            ),
            Some(refill) => {
                hub.runs[at].shown = Shown::Nothing;
                hub.after(refill, move |hub| hub.next_attempt(at, kept, Shown::Attempt, refill));
            }
        });
        Ok(())
    }

    /// Jobs that do not run again are copied, with new ids and their old times.
    fn next_attempt(
        &mut self,
        at: usize,
        mut kept: Vec<Option<usize>>,
        shown: Shown,
        queued: Wait,
    ) {
        for job in kept.iter_mut().flatten() {
            self.checks.push(self.checks[*job].clone());
            *job = self.checks.len() - 1;
        }
        let run = &mut self.runs[at];
        run.attempts.push(kept);
        (run.conclusion, run.shown) = (None, shown);
        self.after(queued, move |hub| hub.advance(at));
    }
}
