//! What a Run knows, folded from its events.

mod fold;

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::event::{Event, MergeAnswer, RerunCause, Start, Task};
use super::plan::{Goal, Plan};
use crate::agent::Usage;
use crate::ci::check::CheckKey;
use crate::ci::rerun::OldAttempt;
use crate::ci::verdict::Verdict;
use crate::ci::workflow::Action;
use crate::gate::finding::Validation;
use crate::gate::pre_review::{BaseResult, GateResult};
use crate::gate::weakened::Hit;
use crate::git::LeftOut;
use crate::github::PullRef;
use crate::ids::{CommentId, Sha, WorkflowRunId};
use crate::journal::Entry;
use crate::report::summary::Summary;

#[derive(Debug, Clone)]
pub struct State {
    pub plan: std::rc::Rc<Plan>,
    pub goal: Goal,
    pub command: String,
    pub started_at: Timestamp,
    /// Deadlines do not count the time that the Run was down.
    pub awake_since: Timestamp,
    pub ended: Option<Box<Summary>>,
    pub progress: Progress,
}

#[derive(Debug, Clone, Default)]
pub struct Progress {
    pub tickets_landed: bool,
    pub set_up: bool,
    /// The untracked files from before a set-up command that has not ended.
    pub before_set_up: Option<Vec<String>>,
    /// What the set-up command left, which is never committed.
    pub not_work: Vec<String>,
    /// The first task, until it has begun.
    pub first: Option<Task>,
    pub work: Option<Work>,
    /// Rises whenever a session or a Foreign commit changes the branch.
    pub version: u32,
    /// The Base branch is merged in at the start of a round whether or not it has to be.
    pub round_begins: bool,
    pub head: Option<Sha>,
    /// The last commit that origin's branch is known to have had.
    pub on_origin: Option<Sha>,
    pub unreviewed: Option<(Sha, Sha)>,
    pub transition_applied: bool,

    pub pull: Option<PullRef>,
    pub opening: bool,
    /// It was asked to be marked ready, and the moment of that is not known yet.
    pub readying: bool,
    pub readied: bool,
    /// Text for the pull request's body that is not there yet.
    pub description: Option<String>,
    pub note: Option<String>,
    pub comment: Option<CommentId>,

    pub heads: HashMap<Sha, Head>,
    /// The head that is being pushed, opened or marked ready.
    starting: Option<Sha>,
    pub judged: Option<(Sha, Verdict)>,
    pub base_fix: Option<String>,
    pub merge: Option<Merge>,

    pub gate: GateResult,
    pub base_gates: HashMap<Sha, BaseResult>,
    pub validation: Option<Validation>,
    /// The version whose unmet criteria a Repair has been given.
    pub criteria_given: Option<u32>,
    pub hits: Vec<Hit>,
    pub left_out: Vec<LeftOut>,

    pub repairs: u32,
    pub moves: u32,
    pub last_counted_move: Option<(Timestamp, Sha)>,
    pub usage: Usage,
    /// That of its Tickets, and of a Base fix that it ran.
    pub others_usage: Usage,
}

/// A task whose result is not committed yet.
#[derive(Debug, Clone)]
pub struct Work {
    pub task: Task,
    pub stage: Stage,
    /// The head before the first of the tasks that this commit will hold.
    pub from: Sha,
    /// History up to here must not be rewritten.
    pub floor: Sha,
    pub tree: Sha,
    pub changed: bool,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Session,
    Inspection,
    Gate,
    GateFailed,
    Commit,
}

#[derive(Debug, Clone)]
pub struct Head {
    /// When its CI last had reason to start.
    pub since: Timestamp,
    /// `Some` if we pushed it, with the branch's tip before that.
    pub pushed_over: Option<Option<Sha>>,
    pub actions: Vec<Action>,
    /// The failures that a Repair has been given on it.
    pub given: BTreeSet<CheckKey>,
    pub rerun: Option<Rerun>,
}

#[derive(Debug, Clone)]
pub struct Rerun {
    pub at: Timestamp,
    pub cause: RerunCause,
    pub runs: Vec<OldAttempt>,
    pub asked: Vec<(WorkflowRunId, Timestamp)>,
    pub accepted: Vec<WorkflowRunId>,
    pub refusal: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Merge {
    pub head: Sha,
    pub last_asked: Timestamp,
    pub answer: Option<MergeAnswer>,
    /// Since when GitHub has given this kind of answer.
    pub since: Timestamp,
}

impl State {
    pub fn new(start: &Start, at: Timestamp) -> Self {
        let progress = Progress {
            first: Some(start.first.clone()),
            pull: start.pull.clone(),
            hits: start.hits.clone(),
            not_work: start.not_work.clone(),
            ..Progress::default()
        };
        let (plan, command) = (start.plan.clone().into(), start.command.clone());
        Self {
            plan,
            goal: start.goal,
            command,
            started_at: at,
            awake_since: at,
            ended: None,
            progress,
        }
    }

    /// `None` for a Journal that has not begun.
    pub fn replay(entries: &[Entry]) -> Option<Self> {
        let (Entry { at, event: Event::Started(start) }, rest) = entries.split_first()? else {
            return None;
        };
        let mut state = Self::new(start, *at);
        rest.iter().for_each(|entry| state.apply(entry));
        Some(state)
    }

    pub fn was_resumed(&self) -> bool {
        self.awake_since != self.started_at
    }

    pub fn is_resumable(&self) -> bool {
        self.ended.as_ref().is_none_or(|summary| summary.resumable)
    }

    pub fn apply(&mut self, entry: &Entry) {
        match &entry.event {
            Event::Resumed { goal, command } => {
                (self.goal, self.command, self.awake_since) = (*goal, command.clone(), entry.at);
                // An interruption makes the pull request a draft, which also takes it out of a queue.
                if let (Some(_), Some(merge)) = (self.ended.take(), &mut self.progress.merge) {
                    merge.answer.take_if(|answer| *answer != MergeAnswer::Accepted);
                }
                self.progress.readied = false;
                self.progress.started_ci(entry.at);
            }
            Event::Ended { summary } => self.ended = Some(summary.clone()),
            event => self.progress.apply(event, entry.at),
        }
    }
}

impl Progress {
    pub fn reruns(&self) -> u32 {
        // A request whose reply was lost counts too.
        let sent = |rerun: &&Rerun| {
            !rerun.accepted.is_empty() || (!rerun.asked.is_empty() && rerun.refusal.is_none())
        };
        self.heads.values().filter_map(|head| head.rerun.as_ref()).filter(sent).count() as u32
    }

    pub fn verdict_on(&self, head: &Sha) -> Option<Verdict> {
        self.judged.as_ref().filter(|(judged, _)| judged == head).map(|(_, verdict)| *verdict)
    }
}
