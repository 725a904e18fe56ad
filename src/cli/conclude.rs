//! The one place that turns an ending into text and an exit status.

use std::io::Write;
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::Result;

use super::Console;
use super::flags::RunFlags;
use crate::journal::prune_in_background;
use crate::problem::Problem;
use crate::process::StopSignal;
use crate::report::notify::notify;
use crate::report::summary::Summary;
use crate::run::context::Context;
use crate::run::ending::Outcome;

/// A closed pipe is the reader's business, and changes no outcome.
pub fn print(text: &str) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

pub fn print_json(document: &impl serde::Serialize) {
    print(&serde_json::to_string(document).expect("a result is plain data"));
}

/// For `--help`, `--version` and arguments that cannot be read.
pub fn usage(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    if !error.use_stderr() {
        return ExitCode::SUCCESS;
    }
    if std::env::args_os().any(|argument| argument == "--json") {
        let said = error.to_string();
        let cause = said.lines().next().unwrap_or_default().trim_start_matches("error: ");
        print_json(&Summary::refused(Problem::new(cause, "See `thirdshift --help`.")));
    }
    ExitCode::from(2)
}

impl Console {
    /// Does something that ends like a Run, and tells everybody who asked to know.
    pub(super) async fn drive(
        &self,
        flags: RunFlags,
        work: impl AsyncFnOnce(&Rc<Context>) -> Result<Summary>,
    ) -> ExitCode {
        let context = match flags.open(self).await {
            Ok(context) => context,
            Err(error) => return self.refuse(&error),
        };
        // By the user's own setting: a repository has no say over other repositories' logs.
        prune_in_background(context.state.clone(), context.latest_settings().logs.keep);
        let summary = work(&context).await.unwrap_or_else(|error| self.refusal(&error));
        let code = self.conclude(&summary);
        // Pickup tells of each Run by itself, and a pass that found nothing to do is no news.
        if summary.runs.is_empty()
            && (summary.account.number.is_some() || !summary.outcome.reached_goal())
        {
            notify(&context, &summary).await;
        }
        code
    }

    fn refusal(&self, error: &anyhow::Error) -> Summary {
        match self.stop.requested() {
            Some(_) => {
                Summary::bare(Outcome::Interrupted, Some("interrupted before any work".to_owned()))
            }
            None => Summary::refused(Problem::of(error)),
        }
    }

    pub(super) fn refuse(&self, error: &anyhow::Error) -> ExitCode {
        self.conclude(&self.refusal(error))
    }

    fn conclude(&self, summary: &Summary) -> ExitCode {
        self.terminal.announce(&summary.told());
        if self.output.json {
            print_json(summary);
        } else {
            let urls = std::iter::once(summary)
                .chain(&summary.runs)
                .filter_map(|run| run.account.pull_request.as_ref());
            urls.for_each(|url| print(url));
        }
        ExitCode::from(match summary.outcome {
            Outcome::Merged | Outcome::Ready => 0,
            Outcome::Failed => 1,
            Outcome::Refused => 2,
            Outcome::NeedsAttention => 3,
            Outcome::Interrupted if self.stop.requested() == Some(StopSignal::Terminate) => 143,
            Outcome::Interrupted => 130,
        })
    }
}
