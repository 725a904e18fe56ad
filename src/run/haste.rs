//! What a second Ctrl-C does to the steps that follow the first.

use std::time::Duration;

use anyhow::{Result, bail};

use crate::process::Stop;

/// Enough for a commit and a push, but not for a slow hook or a server that does not answer.
const LAST_CHANCE: Duration = Duration::from_secs(4);

/// Gives a step up soon after a second request to stop. What is in the worktree stays there.
pub async fn unless_hurried<T>(stop: &Stop, step: impl Future<Output = Result<T>>) -> Result<T> {
    let given_up = async {
        stop.wait_urgent().await;
        tokio::time::sleep(LAST_CHANCE).await;
    };
    tokio::select! {
        result = step => result,
        () = given_up => bail!("it was interrupted a second time"),
    }
}
