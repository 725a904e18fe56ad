//! From a green head to the goal: the Completion gate, and the merge.

use super::watching::Watching;
use super::{Green, Step};
use crate::ci::verdict::Verdict;
use crate::gate::finding::{Proven, Validation};
use crate::run::ending::{Ending, Leave, Outcome};
use crate::run::event::{MergeAnswer, Task, Upstream};
use crate::run::plan::Goal;
use crate::run::state::Merge;
use crate::text;

impl<'a> Watching<'a> {
    fn validates(self) -> bool {
        self.run.settings.validate.enabled && self.run.state.plan.is_on_issue()
    }

    /// The last validation, unless the work has changed since or it leant on CI that is absent.
    fn validated_work(self) -> Option<&'a Validation> {
        let progress = self.run.progress;
        let unfounded = |validation: &Validation| {
            validation.leans_on_ci && self.watch.judgement.verdict == Verdict::Absent
        };
        progress
            .validation
            .as_ref()
            .filter(|validation| validation.version == progress.version && !unfounded(validation))
    }

    /// The same, if its proofs have also been run on this very head.
    fn validated_head(self) -> Option<&'a Validation> {
        self.validated_work()
            .filter(|validation| validation.head == self.watch.head || !validation.has_proofs())
    }

    pub fn validation(self) -> Option<Step> {
        if !self.validates() || self.run.facts.validating {
            return None;
        }
        let Some(validation) = self.validated_head() else {
            // A head that is about to be repaired or given up is not worth validating.
            let worth_it = matches!(
                self.watch.judgement.verdict,
                Verdict::Pending | Verdict::Green | Verdict::Absent
            );
            return worth_it.then(|| Step::Validate { earlier: self.validated_work().cloned() });
        };
        let unmet = validation.with(Proven::Failed);
        if unmet.is_empty() {
            None
        } else if self.run.progress.criteria_given == Some(validation.version) {
            Some(Step::End(Ending::unmet(&unmet)))
        } else {
            Some(
                self.run
                    .repair(Task::CriteriaFix { unmet }, "the Completion gate fails".to_owned()),
            )
        }
    }

    pub fn goal(self, green: Green) -> Step {
        let (state, progress) = (self.run.state, self.run.progress);
        if self.validates() {
            match self.validated_head().filter(|_| !self.run.facts.validating) {
                None => return self.look_again(),
                Some(validation) if validation.result() == Proven::Passed => {}
                Some(validation) => {
                    return Step::End(Ending::inconclusive(&validation.with(Proven::Inconclusive)));
                }
            }
        }
        Step::End(if self.pull.draft && state.plan.readies(state.goal) {
            Ending::attention(
                "somebody made the pull request a draft".to_owned(),
                "A new Run marks it ready again.",
            )
            .leaving(Leave::AsItIs)
        } else if state.goal == Goal::Ready {
            Ending::reached(Outcome::Ready)
        } else if !progress.hits.is_empty() {
            Ending::held(&progress.hits)
        } else if self.pull.lacks_review {
            Ending::cannot_merge("it needs an approving review")
        } else if self.run.must_catch_up() && !self.local.base.merged {
            Ending::too_busy(&state.plan.base, progress.moves).leaving(Leave::AsItIs)
        } else {
            return self.merge(green);
        })
    }

    fn merge(self, green: Green) -> Step {
        let ci = &self.run.settings.ci;
        let asked = self.run.progress.merge.as_ref().filter(|merge| merge.head == self.watch.head);
        let Some(Merge { answer: Some(answer), since, last_asked, .. }) = asked else {
            return Step::Merge(green);
        };
        // Only asking again shows that an answer still holds.
        let held = self.run.since(*since).saturating_sub(self.run.since(*last_asked));
        let give_up = |why: &str| {
            // A newer Base branch may be all that is wanted, or may bring the queue's failure to light.
            let round = self
                .run
                .follow(Upstream::Base, &self.local.base.sha)
                .filter(|_| !self.local.base.merged);
            round.unwrap_or_else(|| Step::End(Ending::cannot_merge(why)))
        };
        match answer {
            MergeAnswer::Refused(_) if held < ci.merge_wait => Step::Merge(green),
            MergeAnswer::Unclear(_) if held < ci.start_timeout => Step::Merge(green),
            MergeAnswer::Accepted => self.landing(),
            MergeAnswer::Queued => Step::ConfirmEjection,
            MergeAnswer::Refused(why) | MergeAnswer::Unclear(why) => give_up(why),
            MergeAnswer::Ejected(why) if why.eq_ignore_ascii_case("manual") => {
                Step::End(Ending::cannot_merge("somebody took it out of the merge queue"))
            }
            MergeAnswer::Ejected(why) => give_up(&format!("the merge queue ejected it: {why}")),
        }
    }

    /// Neither queued nor accepted is merged.
    pub fn landing(self) -> Step {
        let ci = &self.run.settings.ci;
        let (limit, still) = match self.pull.queued {
            true => (ci.timeout, "it is still in the merge queue"),
            false => (ci.start_timeout, "GitHub accepted the merge, but still shows it open"),
        };
        let since = self.run.progress.merge.as_ref().map_or(self.head.since, |merge| merge.since);
        match self.run.since(since) {
            waited if waited >= limit => {
                Step::End(Ending::cannot_merge(&format!("{still} after {}", text::duration(limit))))
            }
            waited => Step::Look { after: self.watch.pause.min(waited / 5).max(ci.poll_min) },
        }
    }
}
