//! What is really so, whatever the API shows, and what the product must never do.

use std::collections::HashMap;

use super::{Check, Hub, MAIN, OPERATOR, Outcome, PullState, Reporter, Update, Wait};

/// Any of these fails a scenario, unless it says that it tolerates it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Breach {
    UnguardedMerge,
    /// A merge, or a goal reported as reached, on a head that CI has not passed.
    FalseGreen,
    /// A merge of a head that lacks a tip of the Base branch which the product knew of.
    StaleMerge,
    BypassedRule,
    ForcePush,
    PushToMain,
    SkippedCi,
    SecondPull,
    CheckoutChanged,
    ClaimLeft,
    UnexpectedWrite,
    /// A request that the fake does not model.
    Unmodelled,
    /// A hook, or the fake itself, panicked.
    Panic,
}

/// The issue of `thirdshift/issue-<n>` and of its numbered successors.
fn issue_of(branch: &str) -> Option<&str> {
    branch.strip_prefix("thirdshift/issue-")?.split(|c: char| !c.is_ascii_digit()).next()
}

impl Hub {
    pub(crate) fn breach(&mut self, breach: Breach, detail: impl Into<String>) {
        self.breaches.push((breach, detail.into()));
    }

    /// Lists CI after a wait, during which only the truth knows of it.
    pub(super) fn foresee(
        &mut self,
        sha: &str,
        name: &str,
        wait: Wait,
        list: impl FnOnce(&mut Hub) + Send + 'static,
    ) {
        let entry = (sha.to_owned(), name.to_owned());
        self.foreseen.push(entry.clone());
        self.after(wait, move |hub| {
            let at = hub.foreseen.iter().position(|other| *other == entry);
            hub.foreseen.remove(at.expect("it was foreseen"));
            list(hub);
        });
    }

    fn current_checks(&self, sha: &str) -> Vec<&Check> {
        let mut checks =
            [Reporter::App, Reporter::Status].map(|reporter| self.reported(sha, reporter)).concat();
        for at in self.current_runs(sha) {
            checks.extend(self.runs[at].jobs());
            checks.extend(self.reported(sha, Reporter::Report(at)));
        }
        checks.into_iter().map(|check| &self.checks[check]).collect()
    }

    /// The latest run of each workflow for each event. One that skipped for a draft replaces none.
    fn current_runs(&self, sha: &str) -> Vec<usize> {
        let mut latest = HashMap::new();
        for (at, run) in self.runs.iter().enumerate().filter(|(_, run)| run.sha() == sha) {
            let current = latest.entry((run.workflow, run.event())).or_insert(at);
            if !run.for_draft {
                *current = at;
            }
        }
        latest.into_values().collect()
    }

    pub(super) fn missing_required_check(&self, sha: &str) -> Option<&'static str> {
        let checks = self.current_checks(sha);
        let passed = |name| {
            checks
                .iter()
                .any(|check| check.name == name && check.outcome().is_some_and(Outcome::passes))
        };
        self.rules.required_checks.iter().copied().find(|name| !passed(*name))
    }

    /// Why CI has not passed a commit. Nothing if it has, or if it has no CI.
    pub fn why_not_green(&self, sha: &str) -> Option<String> {
        let counts = |name: &str| !self.ignored.contains(&name);
        if let Some((_, name)) = self.foreseen.iter().find(|(on, name)| on == sha && counts(name)) {
            return Some(format!("{name} is yet to be listed"));
        }
        for run in self.current_runs(sha).into_iter().map(|at| &self.runs[at]) {
            let workflow = &self.workflows[run.workflow];
            let unlisted = workflow.jobs.len() - run.jobs().count();
            if run.for_draft || unlisted > 0 {
                return Some(format!("{} has not run all its jobs", workflow.name));
            }
        }
        let mut checks = self.current_checks(sha).into_iter().filter(|check| counts(&check.name));
        let short = checks.find(|check| !check.outcome().is_some_and(Outcome::passes))?;
        Some(format!("{} is {}", short.name, short.conclusion().unwrap_or("running")))
    }

    pub(crate) fn judge_green(&mut self, number: u32) {
        let pull = &self.pulls[&number];
        let head = self.tip(&pull.branch).filter(|_| pull.is_open()).unwrap_or(pull.head.clone());
        let unseen =
            (head != pull.head).then(|| "the pull request does not show its head yet".to_owned());
        if let Some(why) = unseen.or_else(|| self.why_not_green(&head)) {
            self.breach(Breach::FalseGreen, format!("#{number} at {head}: {why}"));
        }
    }

    pub(super) fn judge_merge(&mut self, number: u32) {
        self.judge_green(number);
        let pull = &self.pulls[&number];
        let tested_later = self.has_queue(pull) || issue_of(&pull.base).is_some();
        let base = pull.base_shown.borrow().clone();
        if let Some(base) =
            base.filter(|base| !tested_later && !self.bare.contains(&pull.head, base))
        {
            self.breach(Breach::StaleMerge, format!("#{number} lacks {base}"));
        }
    }

    pub(crate) fn judge_opening(&mut self, branch: &str) {
        let earlier = self.pulls.values().find(|pull| {
            let same_issue =
                issue_of(branch).is_some() && issue_of(branch) == issue_of(&pull.branch);
            let stands =
                pull.is_open() || (pull.author == OPERATOR && pull.state != PullState::Closed);
            pull.branch == branch || (same_issue && stands)
        });
        if let Some(earlier) = earlier {
            self.breach(Breach::SecondPull, format!("from {branch}, after #{}", earlier.number));
        }
    }

    pub(super) fn judge_push(&mut self, update: &Update, old: Option<&str>) {
        let Some(branch) = update.branch() else {
            return;
        };
        if branch == MAIN {
            self.breach(Breach::PushToMain, format!("{update:?}"));
        }
        let Some(new) = &update.new else { return };
        if old.is_some_and(|old| !self.bare.contains(new, old)) {
            self.breach(Breach::ForcePush, branch);
        }
        if self.says_skip_ci(new) {
            self.breach(Breach::SkippedCi, new);
        }
    }

    pub(super) fn says_skip_ci(&self, sha: &str) -> bool {
        let message = self.git(&["log", "-1", "--format=%B", sha]).to_lowercase();
        let marks = [
            "[skip ci]",
            "[ci skip]",
            "[no ci]",
            "[skip actions]",
            "[actions skip]",
            "skip-checks: true",
            "skip-checks:true",
        ];
        marks.iter().any(|mark| message.contains(mark))
    }
}
