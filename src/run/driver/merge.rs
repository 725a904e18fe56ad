//! Asking for the merge, and reading back what came of it.

use anyhow::Result;
use jiff::Timestamp;

use super::Driver;
use crate::ci::pace::between;
use crate::github::{Error, Look, MergeMethod, MergeState, PullRef, PullState};
use crate::patience::pause;
use crate::run::event::{Event, MergeAnswer};
use crate::run::next::{Green, Step, next};

impl Driver {
    pub(super) async fn merge(&mut self, green: &Green) -> Result<()> {
        self.run.tracker.step("merging");
        let (pull, methods) = (self.pull()?, self.merge_methods().await?);
        let state = self.last_look(&pull).await?;
        let step = next(&self.run.state(), &self.facts, &self.run.settings, Timestamp::now());
        if step != Step::Merge(green.clone()) {
            return Ok(());
        }

        let has_queue = self.facts.pull.as_ref().is_some_and(|pull| pull.has_queue);
        let protected = self.survey().await?.rules.protected;
        let refused = |why| {
            let message = format!("a rule of {} {why}", self.run.plan.base);
            Err(Error::Refused { status: 405, message })
        };
        self.run.record(Event::MergeAsked { head: green.head().clone() })?;
        // GitHub would let an administrator's merge past the rules.
        let asked = match state {
            _ if has_queue => self.github().enqueue(&pull, green).await,
            MergeState::Blocked => refused(
                "blocks it, such as a review, an open conversation, signed commits or a deployment",
            ),
            MergeState::Behind => refused("wants the head to contain its tip"),
            MergeState::Unknown if protected => {
                Err(Error::Lost("GitHub has not worked out whether its rules are met".to_owned()))
            }
            _ => self.merge_by_any(&pull, &methods, green).await,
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

    /// GitHub guards the head, but not the base, its name or CI, and the look that found the head
    /// green may have been before an outage. git goes first, so that no wait comes after the look.
    async fn last_look(&mut self, pull: &PullRef) -> Result<MergeState> {
        let tips = self.run.repo.fetch(&self.wanted).await;
        if let Ok(tips) = &tips {
            self.follow_tips(tips.clone()).await?;
        }
        let (github, look) = (self.github(), [Look { pull: pull.number, head: self.head() }]);
        let (mut seen, state) =
            futures::try_join!(github.look(&look), github.merge_state(pull.number))?;
        self.take_in(seen.remove(0)).await?;
        // A pull request is often retargeted because its Base branch is gone.
        if !self.is_taken_away() {
            tips?;
        }
        Ok(state)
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
        pull: &PullRef,
        methods: &[MergeMethod],
        green: &Green,
    ) -> crate::github::Result<()> {
        let mut result = Err(Error::Refused {
            status: 405,
            message: "the repository's rules allow no merge method".to_owned(),
        });
        for method in methods {
            result = self.github().merge(pull.number, green, *method).await;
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
        if !self
            .facts
            .pull
            .as_ref()
            .is_some_and(|pull| pull.state == PullState::Open && !pull.queued)
        {
            return Ok(());
        }
        let Some(queued_at) = self.run.progress().merge.as_ref().map(|merge| merge.since) else {
            return Ok(());
        };
        let exit = self.github().queue_exit(number).await?;
        let ci = &self.run.settings.ci;
        // With no exit on record since then, GitHub may have yet to show it in the queue.
        if exit.as_ref().is_none_or(|exit| exit.at < queued_at)
            && between(queued_at, Timestamp::now()) < ci.merge_wait
        {
            pause(ci.poll_min, &self.run.context.stop).await;
            return Ok(());
        }
        let answer = match exit.and_then(|exit| exit.reason) {
            Some(reason) if reason.eq_ignore_ascii_case("merged") => MergeAnswer::Accepted,
            Some(reason) => MergeAnswer::Ejected(reason),
            None => MergeAnswer::Ejected("GitHub gives no reason".to_owned()),
        };
        self.run.record(Event::MergeAnswered { answer })
    }
}
