//! Whether the agent can work at all, asked before anything is spent.

use std::time::Duration;

use super::Agent;
use super::cli::Cli;
use super::runner::quoting;
use crate::problem::Problem;
use crate::process::{Command, End};
use crate::text::regex;

impl Agent {
    /// Whether it is installed and signed in, as far as can be told without spending anything.
    pub async fn check(&self) -> Result<(), Problem> {
        let Some(cli) = self.cli() else {
            return self.check_command().await;
        };
        let Cli { program, npm_package, .. } = cli;
        if which::which(program).is_err() {
            return Err(Problem::new(
                format!("the agent `{program}` is not installed, or not on PATH"),
                format!("Run `npm install -g {npm_package}`, or choose another with --agent."),
            ));
        }
        if (cli.has_sign_in)() {
            return Ok(());
        }
        let Some(status) = cli.sign_in_status else {
            return Err(self.signed_out(""));
        };
        let asked = Command::new(program).args(status).deadline(Duration::from_secs(30));
        let failure = match asked.output().await {
            Ok(output) if output.success() => return Ok(()),
            Ok(output) if output.end == End::Exited(1) => {
                return Err(self.signed_out(&output.stderr_text()));
            }
            Ok(output) => format!("it {} {}", output.end, output.stderr_text()),
            Err(error) => error.to_string(),
        };
        Err(Problem::new(
            quoting(format!("`{program} {}` failed", status.join(" ")), &failure),
            format!("Run `npm install -g {npm_package}` to install it afresh."),
        ))
    }

    async fn check_command(&self) -> Result<(), Problem> {
        let script = self.settings.command.as_deref().unwrap_or_default();
        // Only a plain first word can be looked up; a relative path is meant for the worktree.
        let first = regex!(r"^[ \t\n]*(/[A-Za-z0-9_./+-]+|[A-Za-z0-9_.+-]+)([ \t\n;]|$)");
        let Some(found) = first.captures(script) else {
            return Ok(());
        };
        let lookup = Command::shell(r#"command -v -- "$0""#).arg(&found[1]);
        if lookup.output().await.is_ok_and(|output| output.success()) {
            return Ok(());
        }
        Err(Problem::new(
            format!(
                "agent.command starts with `{}`, which is not installed, or not on PATH",
                &found[1]
            ),
            "Install it, or correct agent.command.",
        ))
    }

    pub(super) fn signed_out(&self, words: &str) -> Problem {
        let how = self.cli().map_or("Sign in", |cli| cli.sign_in);
        let cause = quoting(format!("{} is not signed in", self.name()), words);
        Problem::new(cause, format!("{how}, then run the same command again."))
    }
}
