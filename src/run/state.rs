//! What a Run knows, folded from its events.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::event::{Event, MergeAnswer, RerunCause, Start, Task, Upstream};
use super::plan::{Goal, Plan};
use crate::agent::{SessionKind, Usage};
use crate::ci::check::CheckKey;
use crate::ci::rerun::OldAttempt;
use crate::ci::verdict::Verdict;
use crate::ci::workflow::Action;
use crate::gate::finding::Validation;
use crate::gate::pre_review::{BaseResult, GateOutcome, GateResult};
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
                    merge.answer = None;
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

    fn head_mut(&mut self, sha: &Sha, at: Timestamp) -> &mut Head {
        let new = || Head {
            since: at,
            pushed_over: None,
            actions: Vec::new(),
            given: BTreeSet::new(),
            rerun: None,
        };
        self.heads.entry(sha.clone()).or_insert_with(new)
    }

    fn starting_ci(&mut self, sha: &Sha, action: Option<Action>, at: Timestamp) {
        self.head_mut(sha, at).actions.extend(action);
        self.starting = Some(sha.clone());
    }

    /// CI's time runs from the result, since an outage can come between that and the intent.
    fn started_ci(&mut self, at: Timestamp) {
        if let Some(sha) = self.starting.take() {
            self.head_mut(&sha, at).since = at;
        }
    }

    fn add_hits(&mut self, hits: &[Hit]) {
        for hit in hits {
            if !self.hits.contains(hit) {
                self.hits.push(hit.clone());
            }
        }
    }

    fn apply(&mut self, event: &Event, at: Timestamp) {
        match event {
            Event::TicketsLanded => self.tickets_landed = true,
            Event::WorktreeReady { on_origin } if self.first.is_some() => {
                self.on_origin = on_origin.clone()
            }
            Event::TicketEnded { usage, .. } | Event::BaseFixSpent { usage } => {
                self.others_usage += *usage
            }
            Event::SetUpStarted { untracked, .. } => self.before_set_up = Some(untracked.clone()),
            Event::SetUpEnded { succeeded, left } => {
                (self.set_up, self.before_set_up) = (*succeeded, None);
                self.not_work.extend(left.iter().cloned());
            }
            Event::TaskBegun { task, head, tree } => self.begin(task, head, tree, at),
            Event::SessionEnded { kind, finished, usage, message } => {
                self.usage += *usage;
                if let Some(work) =
                    self.work.as_mut().filter(|_| *finished && *kind != SessionKind::Validate)
                {
                    (work.stage, work.message) = (Stage::Inspection, message.clone());
                    if !work.task.is_repair() {
                        self.description = Some(message.clone());
                    }
                }
            }
            Event::Inspected { changed, hits } => {
                self.add_hits(hits);
                if let Some(work) = &mut self.work {
                    // A gate that failed is asked again even of the same tree, in case it was flaky.
                    let gated = *changed
                        || matches!(
                            work.task,
                            Task::Implement | Task::SpecReview | Task::GateFix { .. }
                        );
                    (work.changed, work.stage) =
                        (*changed, if gated { Stage::Gate } else { Stage::Commit });
                }
            }
            Event::GateStarted { .. } => {
                self.gate = GateResult { outcome: GateOutcome::Cancelled, ..GateResult::default() }
            }
            Event::BaseGated { commit, result } => {
                drop(self.base_gates.insert(commit.clone(), result.clone()))
            }
            Event::GateEnded { result } => {
                self.gate = result.clone();
                if let Some(work) = &mut self.work {
                    work.stage = match result.outcome {
                        GateOutcome::Failed => Stage::GateFailed,
                        GateOutcome::TimedOut | GateOutcome::Cancelled => Stage::Gate,
                        GateOutcome::Passed | GateOutcome::LaunchFailed | GateOutcome::Skipped => {
                            Stage::Commit
                        }
                    };
                }
            }
            Event::Committed { head, left_out } => {
                if let Some(work) = self.work.take() {
                    self.version += u32::from(work.from != *head);
                    if matches!(work.task, Task::CiFix { .. }) && work.from == *head {
                        self.note = Some(format!(
                            "On {}, the CI-fix Repair changed nothing:\n\n{}",
                            head.short(),
                            work.message
                        ));
                    }
                }
                (self.head, self.left_out) = (Some(head.clone()), left_out.clone());
                self.round_begins = true;
            }
            Event::MergingIn { upstream, into, tip, counted } => {
                if *counted && self.last_counted_move.as_ref().is_none_or(|(_, last)| last != tip) {
                    self.moves += 1;
                    self.last_counted_move = Some((at, tip.clone()));
                }
                if matches!(upstream, Upstream::Foreign | Upstream::Rewritten) {
                    let from =
                        self.unreviewed.take().map_or_else(|| into.clone(), |(from, _)| from);
                    self.unreviewed = Some((from, tip.clone()));
                    self.version += 1;
                    self.round_begins = true;
                    self.gate.verified = false;
                }
                if *upstream == Upstream::Foreign {
                    self.on_origin = Some(tip.clone());
                }
            }
            Event::Followed { tip } => self.on_origin = Some(tip.clone()),
            Event::Pushing { head, from } => {
                self.starting_ci(head, self.pull.as_ref().map(|_| Action::Synchronize), at);
                self.head_mut(head, at).pushed_over = Some(from.clone());
            }
            Event::Pushed { head } => {
                // A salvage pushes with no intent before it.
                self.starting_ci(head, None, at);
                self.started_ci(at);
                (self.head, self.on_origin) = (Some(head.clone()), Some(head.clone()));
                (self.round_begins, self.transition_applied) = (false, true);
            }
            Event::Opening { head } => {
                self.opening = true;
                self.starting_ci(head, Some(Action::Opened), at);
            }
            Event::Opened { pull } => {
                self.started_ci(at);
                (self.pull, self.readied, self.description) = (Some(pull.clone()), true, None)
            }
            Event::Described => self.description = None,
            Event::Noted => self.note = None,
            Event::Readying { head } => {
                self.readying = true;
                if let Some(head) = head {
                    self.starting_ci(head, Some(Action::ReadyForReview), at);
                }
            }
            Event::Readied { pull } => {
                self.started_ci(at);
                (self.pull, self.readying, self.readied) = (Some(pull.clone()), false, true);
            }
            Event::Commented { id } => self.comment = Some(*id),
            Event::Judged { head, verdict, .. } => {
                self.head_mut(head, at);
                (self.head, self.judged) = (Some(head.clone()), Some((head.clone(), *verdict)));
                (self.round_begins, self.transition_applied) = (false, true);
            }
            Event::RerunChosen { head, cause, runs, .. } => {
                let rerun = Rerun {
                    at,
                    cause: *cause,
                    runs: runs.clone(),
                    asked: Vec::new(),
                    accepted: Vec::new(),
                    refusal: None,
                };
                self.head_mut(head, at).rerun = Some(rerun);
            }
            Event::RerunAsked { head, run } => {
                if let Some(rerun) = &mut self.head_mut(head, at).rerun {
                    rerun.asked.push((*run, at));
                }
            }
            Event::RerunAnswered { head, run, refusal } => {
                match (&mut self.head_mut(head, at).rerun, refusal) {
                    (Some(rerun), None) => rerun.accepted.push(*run),
                    (Some(rerun), refusal) => rerun.refusal = refusal.clone(),
                    (None, _) => {}
                }
            }
            Event::BaseFixEnded { result } => self.base_fix = result.clone(),
            Event::Validated { validation } => self.validation = Some(validation.clone()),
            Event::MergeAsked { head } => {
                let earlier = self.merge.take().filter(|merge| merge.head == *head);
                let (answer, since) =
                    earlier.map_or((None, at), |merge| (merge.answer, merge.since));
                self.merge = Some(Merge { head: head.clone(), last_asked: at, answer, since });
            }
            Event::MergeAnswered { answer } => {
                if let Some(merge) = &mut self.merge {
                    if merge.answer.as_ref().map(std::mem::discriminant)
                        != Some(std::mem::discriminant(answer))
                    {
                        merge.since = at;
                    }
                    merge.answer = Some(answer.clone());
                }
            }
            Event::Salvaged { head, hits, left_out } => {
                self.add_hits(hits);
                (self.head, self.left_out) = (Some(head.clone()), left_out.clone());
                if let Some(work) = &mut self.work {
                    work.floor = head.clone();
                }
            }
            Event::Started(_)
            | Event::Resumed { .. }
            | Event::Ended { .. }
            | Event::WorktreeReady { .. }
            | Event::SessionStarted { .. }
            | Event::SessionWaiting { .. }
            | Event::SessionResumed
            | Event::BaseFixStarted { .. }
            | Event::ValidationStarted { .. } => {}
        }
    }

    fn begin(&mut self, task: &Task, head: &Sha, tree: &Sha, at: Timestamp) {
        match task {
            Task::Implement | Task::SpecReview | Task::TakeOver => self.first = None,
            Task::CiFix { failures } => {
                self.head_mut(head, at).given.extend(failures.iter().map(|check| check.key.clone()))
            }
            Task::Review { .. } => self.unreviewed = None,
            Task::CriteriaFix { .. } => self.criteria_given = Some(self.version),
            Task::Conflict(_) | Task::GateFix { .. } => {}
        }
        self.repairs += u32::from(task.is_repair());
        self.transition_applied = false;
        let (from, floor) = self
            .work
            .take()
            .map_or_else(|| (head.clone(), head.clone()), |work| (work.from, work.floor));
        let stage = if task.session().is_some() { Stage::Session } else { Stage::Inspection };
        self.work = Some(Work {
            task: task.clone(),
            stage,
            from,
            floor,
            tree: tree.clone(),
            changed: false,
            message: String::new(),
        });
    }
}
