//! The Repair loop, as a pure choice of the next step.

mod goal;
mod watching;

use std::time::Duration;

use jiff::Timestamp;

use self::watching::Watching;
use super::ending::{Ending, Outcome};
use super::event::{MergeAnswer, RerunCause, Task, Upstream};
use super::facts::{Facts, Local, Origin, Watch};
use super::plan::{Goal, Role};
use super::state::{Merge, Progress, Stage, State, Work};
use crate::ci::check::{self, Check};
use crate::ci::pace::between;
use crate::ci::rerun::OldAttempt;
use crate::ci::verdict::Verdict;
use crate::gate::finding::Validation;
use crate::github::{PullState, PullStatus};
use crate::ids::Sha;
use crate::report::some_of;
use crate::settings::Settings;

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    RunTickets,
    Prepare,
    Begin(Task),
    Session,
    Inspect,
    Gate,
    Commit,
    Refresh,
    MergeIn {
        upstream: Upstream,
        tip: Sha,
        counted: bool,
    },
    Describe,
    Note,
    MarkReady,
    Push,
    Open,
    Look {
        after: Duration,
    },
    /// Alongside CI. `earlier` holds proofs that only need to be run again.
    Validate {
        earlier: Option<Validation>,
    },
    ChooseRerun {
        cause: RerunCause,
        checks: String,
        runs: Vec<OldAttempt>,
    },
    AskRerun(OldAttempt),
    BaseFix(Vec<Check>),
    Merge(Green),
    ConfirmEjection,
    End(Ending),
}

/// Shows that a head's Verdict is `green` or `absent`. A merge cannot be asked for without one.
#[derive(Debug, Clone, PartialEq)]
pub struct Green(Sha);

impl Green {
    fn of(watch: &Watch) -> Option<Self> {
        watch.judgement.verdict.passes().then(|| Self(watch.head.clone()))
    }

    pub fn head(&self) -> &Sha {
        &self.0
    }
}

pub fn next(state: &State, facts: &Facts, settings: &Settings, now: Timestamp) -> Step {
    let run = Run { state, progress: &state.progress, facts, settings, now };
    if let Some(ending) = facts.pull.as_ref().and_then(|pull| taken_away(state, pull)) {
        return Step::End(ending);
    }
    if state.plan.role == Role::Spec && !run.progress.tickets_landed {
        return Step::RunTickets;
    }
    let Some(local) = &facts.local else { return Step::Prepare };
    (run.work(local).or_else(|| run.take_in(local)).or_else(|| run.publish(local)))
        .unwrap_or_else(|| run.watch(local))
}

/// The ending, if the pull request is no longer the open one that the Run began with.
pub fn taken_away(state: &State, pull: &PullStatus) -> Option<Ending> {
    let progress = &state.progress;
    // The pull request can show an earlier head of ours for a while.
    let since = |head| progress.heads.get(head).map(|head| head.since);
    let asked = progress.merge.as_ref().and_then(|merge| since(&merge.head));
    let by_us = since(&pull.shown_head).zip(asked).is_some_and(|(shown, asked)| shown <= asked);
    let was_green = progress.verdict_on(&pull.shown_head).is_some_and(Verdict::passes);
    match pull.state {
        PullState::Merged if pull.base != state.plan.base => Some(Ending::taken_away(
            &format!("retargeted the pull request to {}, and it was merged there", pull.base),
            "Check CI on that branch.",
        )),
        PullState::Merged if by_us => Some(Ending::reached(Outcome::Merged)),
        PullState::Merged if was_green => Some(Ending::taken_away(
            "merged the pull request before the Run had ended",
            "Its CI had passed. Delete the branch and close the issue, if GitHub has not.",
        )),
        PullState::Merged => Some(Ending::taken_away(
            "merged the pull request before its CI was green",
            "Check CI on the Base branch.",
        )),
        PullState::Closed => Some(Ending::taken_away(
            "closed the pull request",
            "Reopen it to carry on. Otherwise a new Run starts a new branch.",
        )),
        PullState::Open if pull.base != state.plan.base => Some(Ending::taken_away(
            &format!("retargeted the pull request to {}", pull.base),
            "A new Run follows it there.",
        )),
        PullState::Open => None,
    }
}

#[derive(Clone, Copy)]
struct Run<'a> {
    state: &'a State,
    progress: &'a Progress,
    facts: &'a Facts,
    settings: &'a Settings,
    now: Timestamp,
}

impl Run<'_> {
    fn since(self, moment: Timestamp) -> Duration {
        between(moment.max(self.state.awake_since), self.now)
    }

    /// Whatever is unfinished in the worktree.
    fn work(self, local: &Local) -> Option<Step> {
        if let Some(work) = &self.progress.work {
            return Some(match work.stage {
                Stage::Session => Step::Session,
                Stage::Inspection => Step::Inspect,
                Stage::Gate => Step::Gate,
                Stage::GateFailed => self.gate_failed(work),
                Stage::Commit => Step::Commit,
            });
        }
        if let Some(conflict) = &local.conflict {
            let still = format!(
                "the merge conflicts in {}",
                some_of(conflict.files.iter().map(String::as_str))
            );
            return Some(self.repair(Task::Conflict(conflict.clone()), still));
        }
        self.progress.first.clone().map(Step::Begin).or(self.facts.stale.then_some(Step::Refresh))
    }

    fn gate_failed(self, work: &Work) -> Step {
        let log = self.progress.gate.log.clone().unwrap_or_default();
        match work.task {
            Task::GateFix { .. } if !work.changed => Step::End(Ending::gate_still_fails(&log)),
            _ => self.repair(Task::GateFix { log }, "the Pre-review gate fails".to_owned()),
        }
    }

    fn repair(self, task: Task, still: String) -> Step {
        match self.settings.budget.repairs {
            budget if self.progress.repairs >= budget => {
                Step::End(Ending::out_of_repairs(budget, still))
            }
            _ => Step::Begin(task),
        }
    }

    /// Foreign commits, then the Base branch.
    fn take_in(self, local: &Local) -> Option<Step> {
        let plan = &self.state.plan;
        let busy = |branch| Step::End(Ending::too_busy(branch, self.progress.moves));
        match &local.origin {
            Origin::Foreign(tip) => {
                return Some(
                    self.follow(Upstream::Foreign, tip).unwrap_or_else(|| busy(&plan.branch)),
                );
            }
            Origin::Rewritten(tip) if self.progress.on_origin.as_ref() == Some(&local.head) => {
                return Some(
                    self.follow(Upstream::Rewritten, tip).unwrap_or_else(|| busy(&plan.branch)),
                );
            }
            Origin::Rewritten(_) => return Some(Step::End(Ending::rewritten(&plan.branch))),
            Origin::NoBranch | Origin::Behind | Origin::Same => {}
        }
        if let (Goal::Merged, Some((from, to))) =
            (self.state.goal, self.progress.unreviewed.clone())
        {
            return Some(
                self.repair(Task::Review { from, to }, "Foreign commits need a review".to_owned()),
            );
        }
        if local.base.merged || self.is_landing(local) {
            None
        } else if self.progress.round_begins {
            Some(Step::MergeIn {
                upstream: Upstream::Base,
                tip: local.base.sha.clone(),
                counted: false,
            })
        } else if local.base.conflicts {
            Some(self.follow(Upstream::Base, &local.base.sha).unwrap_or_else(|| busy(&plan.base)))
        } else {
            self.must_catch_up().then(|| self.follow(Upstream::Base, &local.base.sha))?
        }
    }

    /// GitHub has taken the merge in hand, so the Base branch's next move may be this very head.
    fn is_landing(self, local: &Local) -> bool {
        let accepted =
            |merge: &Merge| merge.head == local.head && merge.answer == Some(MergeAnswer::Accepted);
        self.facts.pull.as_ref().is_some_and(|pull| pull.queued)
            || self.progress.merge.as_ref().is_some_and(accepted)
    }

    /// Whether the head must contain the Base branch's tip, since nothing else will test the two together.
    fn must_catch_up(self) -> bool {
        let merges_now =
            self.facts.pull.as_ref().is_none_or(|pull| !pull.has_queue && !pull.lacks_review);
        self.state.goal == Goal::Merged && !self.state.plan.is_ticket() && merges_now
    }

    /// Goes round for an upstream move, if the budget allows.
    fn follow(self, upstream: Upstream, tip: &Sha) -> Option<Step> {
        let last = self.progress.last_counted_move.as_ref();
        let counted = last.is_none_or(|(at, last_tip)| {
            last_tip != tip && between(*at, self.now) >= self.facts.window
        });
        let allowed = !counted || self.progress.moves < self.settings.budget.upstream_moves;
        allowed.then(|| Step::MergeIn { upstream, tip: tip.clone(), counted })
    }

    /// Brings GitHub up to date with the head.
    fn publish(self, local: &Local) -> Option<Step> {
        let Some(pull) = &self.facts.pull else {
            return Some(match (&self.progress.pull, &local.origin) {
                (Some(_), Origin::Same) => return None,
                (Some(_), _) => Step::Refresh,
                (None, Origin::Same) => Step::Open,
                (None, _) => Step::Push,
            });
        };
        Some(match local.origin {
            Origin::NoBranch if pull.branch_tip.is_none() => {
                Step::End(Ending::taken_away("deleted the branch", "Restore it to carry on."))
            }
            Origin::NoBranch => Step::Look { after: self.settings.ci.poll_min },
            _ if self.progress.description.is_some() => Step::Describe,
            _ if self.progress.note.is_some() => Step::Note,
            // Before the push, so that the CI which counts is not a draft's.
            _ if (pull.draft || self.progress.readying)
                && !self.progress.readied
                && self.state.plan.readies(self.state.goal) =>
            {
                Step::MarkReady
            }
            Origin::Same => return None,
            _ => Step::Push,
        })
    }

    fn watch(self, local: &Local) -> Step {
        let watch = self.facts.watch.as_ref().filter(|watch| watch.head == local.head);
        let (Some(watch), Some(pull), Some(head)) =
            (watch, &self.facts.pull, self.progress.heads.get(&local.head))
        else {
            return Step::Look { after: Duration::ZERO };
        };
        let watching = Watching { run: self, local, pull, watch, head };
        if self.is_landing(local) && self.state.goal == Goal::Merged {
            return watching.landing();
        }
        (watching.rerun_under_way().or_else(|| watching.validation())).unwrap_or_else(|| {
            match (watch.judgement.verdict, Green::of(watch)) {
                (_, Some(green)) => watching.goal(green),
                (Verdict::Red, _) => watching.red(),
                (Verdict::InfraError, _) => watching.infra_error(),
                (Verdict::Blocked, _) => {
                    Step::End(Ending::blocked(&watch.head, &watching.checks(check::State::Blocked)))
                }
                _ => watching.wait(),
            }
        })
    }
}
