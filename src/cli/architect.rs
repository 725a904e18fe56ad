//! `architect`.

use std::process::ExitCode;
use std::rc::Rc;

use super::Console;
use super::conclude::print;
use super::flags::RunFlags;
use crate::problem::Problem;
use crate::report::summary::Summary;
use crate::run::context::Context;
use crate::run::ending::Outcome;
use crate::run::plan::Goal;
use crate::run::{self, Kind, Request};
use crate::spec::architect::{self, Planned};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// File the plan, but do not run it
    #[arg(long)]
    plan_only: bool,
    #[command(flatten)]
    flags: RunFlags,
}

pub(super) async fn architect(console: &Console, args: Args) -> ExitCode {
    let work = async |context: &Rc<Context>| {
        let (planned, usage) = architect::architect(context).await?;
        let failed = |problem| {
            let outcome = if context.stop.requested().is_some() {
                Outcome::Interrupted
            } else {
                Outcome::Failed
            };
            Summary { outcome, ..Summary::refused(problem) }
        };
        let mut summary = match planned {
            Planned::Skipped(reason) => {
                Summary::bare(Outcome::Ready, Some(format!("Skipped: {reason}")))
            }
            Planned::Failed(problem) => failed(problem),
            Planned::Filed(plan) if args.plan_only => {
                if !console.output.json {
                    print(&plan.html_url);
                }
                let command = Some(format!("thirdshift run {}", plan.number.0));
                Summary {
                    command,
                    ..Summary::bare(Outcome::Ready, Some(format!("Filed {}", plan.html_url)))
                }
                .about(plan.number)
            }
            Planned::Filed(plan) => {
                context.terminal.say(&format!("Filed {}", plan.html_url));
                let ran = run::run(
                    context,
                    Request { number: plan.number, goal: Goal::Ready, kind: Kind::Issue },
                )
                .await;
                ran.unwrap_or_else(|error| failed(Problem::of(&error)).about(plan.number))
            }
        };
        summary.account.cost += usage;
        Ok(summary)
    };
    console.drive(args.flags, work).await
}
