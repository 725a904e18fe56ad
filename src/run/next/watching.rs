//! What follows from a head's CI while it is not green.

use super::{Run, Step};
use crate::ci::check::{Check, State, names};
use crate::ci::inherited::Blame;
use crate::ci::pace::between;
use crate::ci::rerun::OldAttempt;
use crate::github::PullStatus;
use crate::report::some_of;
use crate::run::ending::Ending;
use crate::run::event::{RerunCause, Task, Upstream};
use crate::run::facts::{Failure, Local, Watch};
use crate::run::plan::Role;
use crate::run::state::Head;

#[derive(Clone, Copy)]
pub(super) struct Watching<'a> {
    pub run: Run<'a>,
    pub local: &'a Local,
    pub pull: &'a PullStatus,
    pub watch: &'a Watch,
    pub head: &'a Head,
}

impl<'a> Watching<'a> {
    pub fn checks(self, state: State) -> Vec<&'a Check> {
        self.watch.judgement.with(state).collect()
    }

    pub fn look_again(self) -> Step {
        Step::Look { after: self.watch.pause }
    }

    /// Waits for unfinished CI, within its deadlines.
    pub fn wait(self) -> Step {
        let (ci, judgement) = (&self.run.settings.ci, &self.watch.judgement);
        let asked = self.head.rerun.iter().flat_map(|rerun| &rerun.asked);
        let began = asked.fold(self.head.since, |began, (_, at)| began.max(*at));
        let last_result = judgement.checks.iter().filter_map(|check| check.finished).max();
        let (running, waiting) = (self.checks(State::Running), self.checks(State::Waiting));
        let unbegun = || {
            judgement
                .missing
                .iter()
                .map(String::as_str)
                .chain(waiting.iter().map(|check| check.name()))
        };
        if running.is_empty()
            && !judgement.is_finished()
            && self.run.since(began.max(last_result.unwrap_or(began))) >= ci.start_timeout
        {
            Step::End(Ending::never_began(&self.watch.head, &some_of(unbegun()), ci.start_timeout))
        } else if self.run.since(began) >= ci.timeout {
            let on_base = judgement.is_finished().then_some("the same checks on the Base branch");
            let unfinished =
                some_of(running.iter().map(|check| check.name()).chain(unbegun()).chain(on_base));
            Step::End(Ending::never_ended(&self.watch.head, &unfinished, ci.timeout))
        } else {
            self.look_again()
        }
    }

    pub fn red(self) -> Step {
        let (failures, finished) = (&self.watch.failures, self.watch.judgement.is_finished());
        let own: Vec<&Failure> = failures
            .iter()
            .filter(|failure| matches!(failure.blame, Blame::Own | Blame::ProbablyOwn))
            .collect();
        let own_checks: Vec<&Check> = own.iter().map(|failure| &failure.check).collect();
        let base_undecided = failures
            .iter()
            .any(|failure| matches!(failure.blame, Blame::ProbablyOwn | Blame::ProbablyInherited));
        let declined =
            |why_not| Step::End(Ending::declined(&self.watch.head, &own_checks, why_not));
        let rerun = self.head.rerun.as_ref().map(|rerun| rerun.cause);

        let first_new = own
            .iter()
            .filter(|failure| !self.head.given.contains(&failure.check.key))
            .map(|failure| failure.since)
            .min();
        if let Some(first) = first_new.filter(|_| rerun != Some(RerunCause::Red)) {
            let settling = self.run.settings.ci.settle.saturating_sub(between(first, self.run.now));
            if !finished && !settling.is_zero() {
                return Step::Look { after: self.watch.pause.min(settling) };
            }
            let task = Task::CiFix { failures: own_checks.iter().copied().cloned().collect() };
            return match self
                .run
                .repair(task, format!("CI is red on {}", names(own_checks.iter().copied())))
            {
                Step::End(_) if base_undecided => self.wait(),
                step => step,
            };
        }
        if !finished || base_undecided {
            self.wait()
        } else if own.is_empty() {
            self.only_inherited()
        } else if rerun.is_some() {
            declined(Some("The head has had its one re-run.".to_owned()))
        } else if let Some(other) = own_checks.iter().find(|check| check.job().is_none()) {
            declined(Some(format!(
                "Nothing was re-run, since {} is not an Actions job.",
                other.name()
            )))
        } else {
            // The head has one re-run, so what was cancelled goes along.
            let cancelled = self.checks(State::Cancelled);
            let runs = OldAttempt::holding(
                &[own_checks.as_slice(), &cancelled].concat(),
                &self.watch.listing,
            );
            Step::ChooseRerun { cause: RerunCause::Red, checks: names(own_checks), runs }
        }
    }

    fn only_inherited(self) -> Step {
        let (plan, progress) = (&self.run.state.plan, self.run.progress);
        let upstream = if plan.root == plan.base { Upstream::Base } else { Upstream::Root };
        if let Some(step) =
            self.run.follow(upstream, &self.local.root.sha).filter(|_| !self.local.root.merged)
        {
            return step;
        }
        let may_fix = progress.base_fix.is_none() && !matches!(plan.role, Role::BaseFix { .. });
        if may_fix && self.run.settings.base_fix.enabled && self.local.root.merged {
            return Step::BaseFix(
                self.watch.failures.iter().map(|failure| failure.check.clone()).collect(),
            );
        }
        let may_offer = may_fix && !self.run.settings.base_fix.enabled;
        Step::End(Ending::inherited(
            &self.watch.failures,
            &plan.root,
            progress.base_fix.as_deref(),
            may_offer,
        ))
    }

    pub fn infra_error(self) -> Step {
        let cancelled = self.checks(State::Cancelled);
        let give_up = |why| Step::End(Ending::infra_error(&self.watch.head, &cancelled, why));
        if self.head.rerun.is_some() {
            give_up("and the head has had its one re-run")
        } else if cancelled.iter().any(|check| check.run.is_none()) {
            give_up("and only Actions jobs can be re-run")
        } else {
            let runs = OldAttempt::holding(&cancelled, &self.watch.listing);
            Step::ChooseRerun { cause: RerunCause::InfraError, checks: names(cancelled), runs }
        }
    }

    /// Sends each request of the head's re-run once, or twice if the first may never have arrived.
    pub fn rerun_under_way(self) -> Option<Step> {
        let rerun = self.head.rerun.as_ref()?;
        let unanswered = |old: &&OldAttempt| {
            !rerun.accepted.contains(&old.run) && !old.is_followed_in(&self.watch.listing)
        };
        let mut unanswered = rerun.runs.iter().filter(unanswered).peekable();
        unanswered.peek()?;
        if let Some(refusal) = &rerun.refusal {
            let refused = format!("GitHub refused the re-run: {refusal}");
            let of_rerun = |check: &&Check| rerun.runs.iter().any(|old| Some(old.run) == check.run);
            let listed = |state| {
                self.watch
                    .listing
                    .checks()
                    .filter(of_rerun)
                    .filter(|check| check.state == state)
                    .collect::<Vec<_>>()
            };
            return Some(Step::End(match rerun.cause {
                RerunCause::Red => {
                    Ending::declined(&self.watch.head, &listed(State::Failed), Some(refused))
                }
                RerunCause::InfraError => Ending::infra_error(
                    &self.watch.head,
                    &listed(State::Cancelled),
                    &format!("and {refused}"),
                ),
            }));
        }
        let due = |old: &&OldAttempt| match rerun
            .asked
            .iter()
            .filter(|(run, _)| *run == old.run)
            .collect::<Vec<_>>()[..]
        {
            [] => true,
            [(_, asked)] => between(*asked, self.run.now) >= self.run.settings.ci.rerun_wait,
            _ => false,
        };
        unanswered.find(due).cloned().map(Step::AskRerun)
    }
}
