//! What each event does to a Run's progress.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Head, Merge, Progress, Rerun, Stage, Work};
use crate::agent::SessionKind;
use crate::ci::workflow::Action;
use crate::gate::pre_review::{GateOutcome, GateResult};
use crate::gate::weakened::Hit;
use crate::ids::Sha;
use crate::run::event::{Event, Task, Upstream};

impl Progress {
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
    pub(super) fn started_ci(&mut self, at: Timestamp) {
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

    pub(super) fn apply(&mut self, event: &Event, at: Timestamp) {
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
