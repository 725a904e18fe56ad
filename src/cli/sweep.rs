//! `sweep`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::json;

use super::Console;
use super::conclude::{print, print_json};
use super::flags::RunFlags;
use crate::ci::sweep::{self, is_of_interest};
use crate::problem::Problem;
use crate::run::ending::Outcome;

pub(super) async fn sweep(console: &Console) -> ExitCode {
    flag_all(console).await.unwrap_or_else(|error| console.refuse(&error))
}

async fn flag_all(console: &Console) -> Result<ExitCode> {
    let context = RunFlags::default().open(console).await?;
    let tracker = console.terminal.track("sweep");
    tracker.step("reading the open pull requests");
    let pulls = context.github.open_pulls(is_of_interest).await?;
    let (mut stale, mut errors) = (Vec::new(), Vec::new());
    for (pull, comments) in &pulls {
        ensure!(console.stop.requested().is_none(), "interrupted");
        match sweep::sweep(&context, pull, comments).await {
            Ok(None) => {}
            Ok(Some(verdict)) => {
                let said = format!(
                    "{} says that CI is running on {}, but it has finished: {verdict}",
                    pull.number,
                    pull.head_ref_oid.short()
                );
                console.terminal.announce(&said);
                if std::env::var_os("GITHUB_ACTIONS").is_some() {
                    // The runner reads its commands from either stream.
                    let warning = format!("::warning::{said}");
                    if console.output.json {
                        console.terminal.announce(&warning)
                    } else {
                        print(&warning)
                    }
                }
                if !console.output.json {
                    print(&pull.url);
                }
                stale.push(json!({ "pull_request": pull.url, "head": pull.head_ref_oid, "verdict": verdict }));
            }
            Err(error) if console.stop.requested().is_some() => return Err(error),
            // One pull request's trouble does not keep the others from being swept.
            Err(error) => errors.push(format!(
                "{} could not be swept: {}",
                pull.number,
                Problem::of(&error).cause
            )),
        }
    }
    errors.iter().for_each(|error| console.terminal.announce(error));
    console.terminal.say(&format!(
        "{} of {} open pull requests have a stale Verdict",
        stale.len(),
        pulls.len()
    ));
    if console.output.json {
        let outcome = if errors.is_empty() { Outcome::Ready } else { Outcome::Failed };
        print_json(&json!({ "outcome": outcome, "cause": errors.first(), "stale": stale }));
    }
    Ok(ExitCode::from(u8::from(!errors.is_empty())))
}
