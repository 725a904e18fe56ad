//! Check runs and commit statuses: what each comes to, and what it says about why.

use jiff::Timestamp;

use super::{Event, Hub, MAIN, Wait};

/// What really became of a check, which GitHub does not always show plainly.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Pass,
    Fail,
    Skip,
    Cancel,
    /// Shown as cancelled.
    TimeOut,
    /// Shown as failed, with no steps and no log.
    Unpaid,
    /// Shown as failed.
    LoseRunner,
    /// Any other conclusion, which does not count as a pass.
    Other(&'static str),
}

impl Outcome {
    pub(crate) fn conclusion(self) -> &'static str {
        match self {
            Self::Pass => "success",
            Self::Skip => "skipped",
            Self::Fail | Self::Unpaid | Self::LoseRunner => "failure",
            Self::Cancel | Self::TimeOut => "cancelled",
            Self::Other(conclusion) => conclusion,
        }
    }

    pub(crate) fn annotation(self) -> Option<&'static str> {
        Some(match self {
            Self::Pass | Self::Skip | Self::Other(_) => return None,
            Self::Fail => "Process completed with exit code 1.",
            Self::Cancel => "The operation was canceled.",
            Self::TimeOut => "The job has exceeded the maximum execution time of 10m0s",
            Self::Unpaid => {
                "The job was not started because recent account payments have failed or your spending limit needs to be increased."
            }
            Self::LoseRunner => "The hosted runner lost communication with the server.",
        })
    }

    pub(super) fn passes(self) -> bool {
        matches!(self, Self::Pass | Self::Skip)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reporter {
    /// A job of the workflow run at this position in [`Hub::runs`].
    Job(usize),
    /// A check run that a job of that run added.
    Report(usize),
    /// A check run of another app.
    App,
    Status,
}

/// CI outside Actions. It reports on every push, and fails on a tree with `bugs/<its name>`.
#[derive(Debug, Clone)]
pub struct Service {
    pub name: &'static str,
    pub reporter: Reporter,
    pub appears: Wait,
    pub takes: Wait,
}

impl Service {
    pub fn status(name: &'static str) -> Self {
        Self { name, reporter: Reporter::Status, appears: Wait::Looks(1), takes: Wait::Looks(1) }
    }

    pub fn app(name: &'static str) -> Self {
        Self { reporter: Reporter::App, ..Self::status(name) }
    }
}

#[derive(Debug, Clone)]
pub struct Check {
    pub name: String,
    pub sha: String,
    pub reporter: Reporter,
    pub started: Timestamp,
    pub finished: Option<(Timestamp, Outcome)>,
    /// Its file under `bugs`.
    pub(crate) complaint: Option<String>,
    /// What scripts, holds and events know it by, the most exact first.
    names: Vec<String>,
}

/// A commit, as CI got it.
#[derive(Debug, Clone)]
pub(super) struct Checkout {
    pub sha: String,
    pub branch: String,
    pub event: &'static str,
    /// For a pull request, that of its merge with the base.
    pub tree: String,
    /// Its paths under `bugs` and `.github/workflows`.
    pub paths: Vec<String>,
}

impl Checkout {
    pub fn has_bug(&self, name: &str) -> bool {
        self.paths.iter().any(|path| path.strip_prefix("bugs/") == Some(name))
    }
}

impl Check {
    pub fn outcome(&self) -> Option<Outcome> {
        self.finished.map(|(_, outcome)| outcome)
    }

    pub(crate) fn status(&self) -> &'static str {
        if self.finished.is_some() { "completed" } else { "in_progress" }
    }

    pub(crate) fn conclusion(&self) -> Option<&'static str> {
        self.outcome().map(Outcome::conclusion)
    }

    /// As a commit status has it.
    pub(crate) fn state(&self) -> &'static str {
        match self.outcome() {
            None => "pending",
            Some(outcome) if outcome.passes() => "success",
            Some(Outcome::Fail) => "failure",
            Some(_) => "error",
        }
    }

    /// The names and conclusions of its steps.
    pub(crate) fn steps(&self) -> Vec<(String, Option<&'static str>)> {
        match (self.reporter, self.outcome()) {
            (_, Some(Outcome::Unpaid | Outcome::Skip)) => Vec::new(),
            (Reporter::Job(_), _) => vec![
                ("Set up job".to_owned(), Some("success")),
                (format!("Run {}", self.name), self.conclusion()),
            ],
            _ => Vec::new(),
        }
    }
}

impl Hub {
    /// Says what the next executions of a check come to. After those, the tree decides again.
    ///
    /// `test` and `CI / test` name a check on any branch but [`MAIN`]. `push:test` and
    /// `pull_request:test` narrow that to one event, and `main:test` names it on one branch.
    pub fn script(&mut self, check: &str, outcomes: impl IntoIterator<Item = Outcome>) {
        self.scripts.entry(check.to_owned()).or_default().extend(outcomes);
    }

    pub(super) fn checkout(
        &self,
        sha: &str,
        tree: &str,
        branch: &str,
        event: &'static str,
    ) -> Checkout {
        Checkout {
            sha: sha.to_owned(),
            branch: branch.to_owned(),
            event,
            tree: tree.to_owned(),
            paths: self.bare.paths(&["ls-tree", "-r", tree, "bugs", ".github/workflows"]),
        }
    }

    /// Lists a running check, and gives its position in [`Hub::checks`].
    pub(super) fn add_check(&mut self, name: &str, reporter: Reporter, on: &Checkout) -> usize {
        let mut names = vec![format!("{}:{name}", on.branch)];
        if on.branch != MAIN {
            names.push(format!("{}:{name}", on.event));
            if let Reporter::Job(run) = reporter {
                names.push(format!("{} / {name}", self.workflows[self.runs[run].workflow].name));
            }
            names.push(name.to_owned());
        }
        let complaint = on.has_bug(name).then(|| self.file_in(&on.tree, &format!("bugs/{name}")));
        self.checks.push(Check {
            name: name.to_owned(),
            sha: on.sha.clone(),
            reporter,
            started: self.now(),
            finished: None,
            complaint: complaint.flatten(),
            names,
        });
        self.checks.len() - 1
    }

    /// Lets a check run its course, unless it is cancelled first.
    pub(super) fn execute(&mut self, check: usize, takes: Wait) {
        let Check { names, complaint, reporter, .. } = self.checks[check].clone();
        let scripted = names.iter().find_map(|name| self.scripts.get_mut(name)?.pop_front());
        let outcome =
            scripted.unwrap_or(if complaint.is_some() { Outcome::Fail } else { Outcome::Pass });
        self.after_release(takes, names.clone(), move |hub| {
            if hub.checks[check].finished.is_some() {
                return;
            }
            hub.finish(check, outcome);
            if let Reporter::Job(run) = reporter {
                hub.job_finished(run);
            }
            for name in hub.checks[check].names.clone() {
                hub.emit(Event::Finished(&name));
            }
        });
        // Later, so that a hook never sees a run with half of its jobs listed.
        self.after(Wait::None, move |hub| {
            names.iter().for_each(|name| hub.emit(Event::Started(name)))
        });
    }

    pub(super) fn finish(&mut self, check: usize, outcome: Outcome) {
        let now = self.now();
        self.checks[check].finished.get_or_insert((now, outcome));
    }

    pub(super) fn start_services(&mut self, branch: &str, sha: &str) {
        for service in self.services.clone() {
            let checkout = self.checkout(sha, sha, branch, "push");
            self.foresee(sha, service.name, service.appears, move |hub| {
                let check = hub.add_check(service.name, service.reporter, &checkout);
                hub.execute(check, service.takes);
            });
        }
    }

    /// The latest check of each name that one kind of reporter has on a commit.
    pub(crate) fn reported(&self, sha: &str, reporter: Reporter) -> Vec<usize> {
        let mut names = std::collections::HashSet::new();
        let is_latest = |at: &usize| {
            let check = &self.checks[*at];
            check.reporter == reporter && check.sha == sha && names.insert(&check.name)
        };
        (0..self.checks.len()).rev().filter(is_latest).collect()
    }

    /// The paths and messages of a check's annotations.
    pub(crate) fn annotations_of(&self, check: &Check) -> Vec<(&'static str, String)> {
        let outcome = check.outcome().filter(|_| matches!(check.reporter, Reporter::Job(_)));
        let own = self.annotations.get(check.name.as_str());
        let own = own.filter(|_| outcome == Some(Outcome::Fail)).into_iter().flatten();
        let runners =
            outcome.and_then(Outcome::annotation).map(|said| (".github", said.to_owned()));
        own.map(|said| ("src/widget.rs", said.clone())).chain(runners).collect()
    }

    /// A finished job's log as GitHub keeps it: a BOM, timestamps, colours and much noise.
    pub(crate) fn log(&self, check: &Check) -> Option<Vec<u8>> {
        let outcome = check.outcome().filter(|_| !check.steps().is_empty())?;
        if let (Outcome::Fail, Some(log)) = (outcome, self.logs.get(check.name.as_str())) {
            return Some(log.clone());
        }
        let mut lines = vec![format!("##[group]Run {}", check.name), "##[endgroup]".to_owned()];
        lines.extend((0..200).map(|case| format!("test case_{case} ... \x1b[32mok\x1b[0m")));
        if outcome == Outcome::Fail {
            let complaint = check.complaint.as_deref().unwrap_or("connection reset by peer");
            lines.extend(format!("\x1b[31merror\x1b[0m: {complaint}").lines().map(str::to_owned));
        }
        lines.extend(outcome.annotation().map(|note| format!("##[error]{note}")));
        lines.push("Post job cleanup.".to_owned());
        let stamp = check.started.strftime("%Y-%m-%dT%H:%M:%S.0000000Z");
        let log: String = lines.iter().map(|line| format!("{stamp} {line}\n")).collect();
        Some(format!("\u{feff}{log}").into_bytes())
    }
}
