//! The result document: what `--json` prints, `notify.command` reads and a Journal ends with.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{counted, story};
use crate::agent::Usage;
use crate::ci::pace::between;
use crate::ci::verdict::Verdict;
use crate::gate::finding::{Finding, Proven};
use crate::gate::pre_review::GateResult;
use crate::gate::weakened::Hit;
use crate::git::LeftOut;
use crate::ids::{Number, Sha};
use crate::problem::Problem;
use crate::run::ending::{Ending, Outcome};
use crate::run::state::State;
use crate::text;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Summary {
    pub outcome: Outcome,
    pub cause: Option<String>,
    pub details: Vec<String>,
    /// What to do about it, and the command that then carries on.
    pub next: Option<String>,
    pub command: Option<String>,
    /// That command resumes this Run, rather than starting a new one.
    pub resumable: bool,
    #[serde(flatten)]
    pub account: Account,
    /// Where it was kept.
    pub worktree: Option<PathBuf>,
    pub ended_at: Timestamp,
    /// Pickup's Runs, and the issues that it did not take.
    #[serde(default)]
    pub runs: Vec<Summary>,
    #[serde(default)]
    pub passed_over: Vec<PassedOver>,
}

/// What a Run has done, whether or not it has ended.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Account {
    pub repository: Option<String>,
    pub number: Option<Number>,
    pub title: Option<String>,
    pub branch: Option<String>,
    /// Its URL.
    pub pull_request: Option<String>,
    pub head: Option<Sha>,
    pub verdict: Option<Verdict>,
    pub repairs: u32,
    pub reruns: u32,
    pub cost: Usage,
    pub gate: GateResult,
    pub validation: Validated,
    pub weakened: Vec<Hit>,
    pub left_out: Vec<LeftOut>,
    /// The latest work was committed and is on origin.
    pub transition_applied: bool,
    pub started_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Validated {
    pub outcome: ValidationOutcome,
    pub criteria: Vec<Finding>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ValidationOutcome {
    #[default]
    NotValidated,
    #[serde(untagged)]
    Judged(Proven),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PassedOver {
    pub number: Number,
    pub reason: String,
}

impl Account {
    pub fn of(state: &State) -> Self {
        let (plan, progress) = (&state.plan, &state.progress);
        let mut cost = progress.usage;
        cost += progress.others_usage;
        let validation = progress
            .validation
            .as_ref()
            .filter(|validation| validation.version == progress.version);
        Self {
            repository: Some(plan.repository.to_string()),
            number: Some(plan.number),
            title: Some(plan.brief.title.clone()),
            branch: Some(plan.branch.clone()),
            pull_request: progress.pull.as_ref().map(|pull| pull.url.clone()),
            head: progress.head.clone(),
            verdict: progress.head.as_ref().and_then(|head| progress.verdict_on(head)),
            repairs: progress.repairs,
            reruns: progress.reruns(),
            cost,
            gate: progress.gate.clone(),
            validation: validation.map_or_else(Validated::default, |validation| Validated {
                outcome: ValidationOutcome::Judged(validation.result()),
                criteria: validation.findings.clone(),
            }),
            weakened: progress.hits.clone(),
            left_out: progress.left_out.clone(),
            transition_applied: progress.transition_applied,
            started_at: Some(state.started_at),
        }
    }

    /// `1 Repair, 0 re-runs, $0.42`
    pub fn spent(&self) -> String {
        let cost = self.cost.cost_usd.map(|cost| format!(", ${cost:.2}")).unwrap_or_default();
        format!("{}, {}{cost}", counted(self.repairs, "Repair"), counted(self.reruns, "re-run"))
    }
}

impl Summary {
    pub fn of(state: &State, ending: &Ending, now: Timestamp) -> Self {
        Self {
            cause: ending.cause.as_deref().map(text::redact),
            details: ending.details.iter().map(|detail| text::redact(detail)).collect(),
            next: ending.next.clone(),
            command: (!ending.outcome.reached_goal()).then(|| state.command.clone()),
            account: Account::of(state),
            ended_at: now,
            ..Self::bare(ending.outcome, None)
        }
    }

    /// For an ending with no Run behind it.
    pub fn bare(outcome: Outcome, cause: Option<String>) -> Self {
        Self {
            outcome,
            cause,
            details: Vec::new(),
            next: None,
            command: None,
            resumable: false,
            account: Account::default(),
            worktree: None,
            ended_at: Timestamp::now(),
            runs: Vec::new(),
            passed_over: Vec::new(),
        }
    }

    pub fn refused(problem: Problem) -> Self {
        Self {
            next: Some(problem.next),
            ..Self::bare(Outcome::Refused, Some(text::redact(&problem.cause)))
        }
    }

    pub fn about(mut self, number: Number) -> Self {
        self.account.number = Some(number);
        self
    }

    pub fn headline(&self) -> String {
        let word = match self.outcome {
            Outcome::Merged => "Merged",
            Outcome::Ready => "Ready for review",
            Outcome::Refused => "Refused",
            Outcome::NeedsAttention => "Needs attention",
            Outcome::Failed => "Failed",
            Outcome::Interrupted => return "Interrupted".to_owned(),
        };
        match &self.cause {
            Some(cause) if self.outcome.reached_goal() => cause.clone(),
            Some(cause) => format!("{word}: {cause}"),
            None => word.to_owned(),
        }
    }

    /// What happened and what to do next, for a person.
    pub fn told(&self) -> String {
        let account = &self.account;
        let mut told = account.number.map(|number| format!("{number} ")).unwrap_or_default()
            + &self.headline();
        let mut add = |line: &str| told.extend(line.lines().map(|line| format!("\n  {line}")));
        self.details.iter().for_each(|detail| add(detail));
        if !account.left_out.is_empty() {
            add(&story::left_out_line(&account.left_out));
        }
        if let Some(worktree) = &self.worktree {
            add(&format!("The worktree is kept at {}", worktree.display()));
        }
        if let Some(started) = account.started_at {
            add(&format!(
                "{}, {}",
                text::duration(between(started, self.ended_at)),
                account.spent()
            ));
        }
        self.next.iter().for_each(|next| add(next));
        self.command.iter().for_each(|command| add(&format!("Next: {command}")));
        told
    }
}
