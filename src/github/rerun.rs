//! The request behind `gh run rerun --failed`, which would hide the text of a refusal.

use serde_json::{Value, json};

use super::transport::LAG;
use super::{Error, GitHub, Result};
use crate::ci::rerun::OldAttempt;

impl Error {
    /// Whether this is the refusal to re-run a workflow run that has not ended.
    pub fn is_already_running(&self) -> bool {
        matches!(self, Self::Refused { message, .. } if message.contains("already running"))
    }
}

impl GitHub {
    /// Has a run's failed and cancelled jobs run again. After a lost reply it asks no more.
    pub async fn rerun(&self, old: &OldAttempt) -> Result<()> {
        match self.ask_rerun(old).await {
            // Either a higher attempt is on its way, or GitHub has yet to see that this one ended.
            Err(error) if error.is_already_running() => {
                let is_followed = async || {
                    let run: Value = self.get(&format!("actions/runs/{}", old.run.0)).await?;
                    Ok(run["run_attempt"].as_u64() > Some(old.attempt.into()))
                };
                match self.past_lag(LAG, is_followed, |seen| matches!(seen, Ok(false))).await? {
                    true => Ok(()),
                    false => self.ask_rerun(old).await,
                }
            }
            other => other,
        }
    }

    async fn ask_rerun(&self, old: &OldAttempt) -> Result<()> {
        let ask = async |what| {
            let path = format!("actions/runs/{}/{what}", old.run.0);
            self.send_once(&self.rest("POST", &path, Some(json!({})))).await.map(drop)
        };
        match ask("rerun-failed-jobs").await {
            // With no failed job, GitHub may only take the run as a whole.
            Err(Error::Refused { message, .. })
                if old.was_only_cancelled() && message.contains("cannot be retried") =>
            {
                ask("rerun").await
            }
            other => other,
        }
    }
}
