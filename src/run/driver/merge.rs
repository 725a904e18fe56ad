//! Asking for the merge, and reading back what came of it.

use anyhow::Result;

use super::Driver;
use crate::github::{Error, MergeMethod, MergeState, PullState};
use crate::patience::pause;
use crate::run::event::{Event, MergeAnswer};
use crate::run::next::Green;

impl Driver {
    pub(super) async fn merge(&mut self, green: &Green) -> Result<()> {
        self.run.tracker.step("merging");
        let (pull, methods) = (self.pull()?, self.merge_methods().await?);
        let has_queue = self.facts.pull.as_ref().is_some_and(|pull| pull.has_queue);
        // GitHub guards the head but not the base, so that is checked once more at the last moment.
        let (tips, state) = futures::join!(
            self.run.repo.fetch(&self.wanted),
            self.github().merge_state(pull.number)
        );
        let (before, state) = (std::mem::replace(&mut self.tips, tips?), state?);
        if before != self.tips {
            self.observe().await?;
            // Siblings may land at any moment, and a Ticket that still merges cleanly need not care.
            let clean = self.facts.local.as_ref().is_some_and(|local| !local.base.conflicts);
            if !(self.run.plan.is_ticket() && clean && before.branch == self.tips.branch) {
                return Ok(());
            }
        }

        self.run.record(Event::MergeAsked { head: green.head().clone() })?;
        let asked = if has_queue {
            self.github().enqueue(&pull, green).await
        } else if state == MergeState::Blocked {
            let rules = "such as a review, an open conversation, signed commits or a deployment";
            Err(Error::Refused {
                status: 405,
                message: format!("a rule of {} blocks it, {rules}", self.run.plan.base),
            })
        } else {
            self.merge_by_any(&methods, green).await
        };
        let status = self.github().pull_status(pull.number).await?;
        let answer = match asked {
            _ if status.queued => MergeAnswer::Queued,
            Ok(()) if has_queue => MergeAnswer::Queued,
            Ok(()) => MergeAnswer::Accepted,
            Err(_) if status.state == PullState::Merged => MergeAnswer::Accepted,
            Err(Error::Refused { message, .. }) if status.shown_head == *green.head() => {
                MergeAnswer::Refused(message)
            }
            Err(Error::Refused { message, .. } | Error::Lost(message)) => {
                MergeAnswer::Unclear(message)
            }
            Err(error) => return Err(error.into()),
        };
        (self.facts.pull, self.facts.watch) = (Some(status), None);
        let settled = matches!(answer, MergeAnswer::Accepted | MergeAnswer::Queued);
        let is_news = self.run.progress().merge.as_ref().and_then(|merge| merge.answer.as_ref())
            != Some(&answer);
        if is_news {
            self.run.record(Event::MergeAnswered { answer })?;
        }
        if !settled {
            let ci = &self.run.settings.ci;
            pause(if is_news { ci.poll_min } else { ci.poll_max / 2 }, &self.run.context.stop)
                .await;
        }
        Ok(())
    }

    async fn merge_methods(&mut self) -> Result<Vec<MergeMethod>> {
        let survey = self.survey().await?;
        let mut methods = self.run.context.overview().await?.merge_methods();
        methods.retain(|method| !survey.rules.forbidden_methods.contains(method));
        if self.run.plan.is_ticket() {
            // A merge commit keeps what the Ticket merged in, so that the Spec PR need not merge it again.
            methods.sort_by_key(|method| *method != MergeMethod::Merge);
        }
        Ok(methods)
    }

    /// Not every rule on methods can be read beforehand.
    async fn merge_by_any(
        &self,
        methods: &[MergeMethod],
        green: &Green,
    ) -> crate::github::Result<()> {
        let number =
            self.run.progress().pull.as_ref().map_or(self.run.plan.number, |pull| pull.number);
        let mut result = Err(Error::Refused {
            status: 405,
            message: "the repository's rules allow no merge method".to_owned(),
        });
        for method in methods {
            result = self.github().merge(number, green, *method).await;
            let about_method = |message: &str| {
                ["not allowed", "merge commit", "linear history", "be rebased"]
                    .iter()
                    .any(|words| message.to_lowercase().contains(words))
            };
            if !matches!(&result, Err(Error::Refused { message, .. }) if about_method(message)) {
                break;
            }
        }
        result
    }

    /// An ejected pull request just looks open, as does one that is a moment from being merged.
    pub(super) async fn confirm_ejection(&mut self) -> Result<()> {
        let number = self.pull()?.number;
        pause(self.run.settings.ci.settle, &self.run.context.stop).await;
        self.refresh().await?;
        if self
            .facts
            .pull
            .as_ref()
            .is_some_and(|pull| pull.state == PullState::Open && !pull.queued)
        {
            let reason = self.github().queue_exit(number).await?.and_then(|exit| exit.reason);
            let answer =
                MergeAnswer::Ejected(reason.unwrap_or_else(|| "GitHub gives no reason".to_owned()));
            self.run.record(Event::MergeAnswered { answer })?;
        }
        Ok(())
    }
}
