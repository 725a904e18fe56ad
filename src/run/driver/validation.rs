//! Keeping the Completion gate at work beside CI.

use std::rc::Rc;

use anyhow::Result;

use super::Driver;
use crate::ci::verdict::Verdict;
use crate::gate::completion;
use crate::gate::finding::Validation;
use crate::run::event::Event;

impl Driver {
    pub(super) fn validate(&mut self, earlier: Option<Validation>) -> Result<()> {
        let (run, version) = (Rc::clone(&self.run), self.run.progress().version);
        let ci_follows = self
            .facts
            .watch
            .as_ref()
            .is_some_and(|watch| watch.judgement.verdict != Verdict::Absent);
        let job = completion::Job {
            head: self.head(),
            base_tip: self.tips.base.clone(),
            version,
            ci_follows,
            earlier,
        };
        run.record(Event::ValidationStarted {
            head: job.head.clone(),
            proofs_only: job.earlier.is_some(),
        })?;
        let task = async move {
            let validation = completion::validate(&run, job).await;
            run.validated.notify_one();
            run.record(Event::Validated { validation: validation? })
        };
        self.validation = Some((version, tokio::task::spawn_local(task)));
        Ok(())
    }

    /// Collects a validation that has ended, and stops one whose work has changed under it.
    pub(super) async fn mind_validation(&mut self) -> Result<()> {
        let current = self.run.progress().version;
        if let Some((version, task)) =
            self.validation.take_if(|(version, task)| task.is_finished() || *version != current)
        {
            task.abort();
            // The goal rests on a look that is no older than the validation.
            self.facts.watch = None;
            match task.await {
                Ok(result) if version == current => result?,
                Err(error) if error.is_panic() => return Err(error.into()),
                _ => {}
            }
        }
        self.facts.validating = self.validation.is_some();
        Ok(())
    }
}
