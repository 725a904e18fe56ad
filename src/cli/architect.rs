//! `architect`.

use std::process::ExitCode;
use std::rc::Rc;

use super::Console;
use super::conclude::print;
use super::flags::RunFlags;
use crate::ids::Number;
use crate::problem::Problem;
use crate::report::summary::Summary;
use crate::run::claim::Claimed;
use crate::run::context::Context;
use crate::run::ending::Outcome;
use crate::run::plan::Goal;
use crate::run::{self, Kind, Request};
use crate::spec::architect::{self, Planned, still_open};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// File the plan, but do not run it
    #[arg(long)]
    plan_only: bool,
    #[command(flatten)]
    flags: RunFlags,
}

fn run_command(context: &Context, plan: Number) -> String {
    format!("thirdshift run {}{}", plan.0, context.flags)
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
        let skipped = |reason| Summary::bare(Outcome::Ready, Some(format!("Skipped: {reason}")));
        let dispatch = async |number| match run::run(
            context,
            Request { number, goal: Goal::Ready, kind: Kind::Issue },
        )
        .await
        {
            Ok(summary) => summary,
            Err(error) if error.is::<Claimed>() => skipped(still_open(number)),
            Err(error) => Summary {
                command: Some(run_command(context, number)),
                ..failed(Problem::of(&error)).about(number)
            },
        };
        let mut summary = match planned {
            Planned::Skipped(reason) => skipped(reason),
            Planned::Unfinished(plan) if args.plan_only => skipped(still_open(plan)),
            Planned::Unfinished(plan) => dispatch(plan).await,
            Planned::Failed(problem) => failed(problem),
            Planned::Filed(plan) if args.plan_only => {
                if !console.output.json {
                    print(&plan.html_url);
                }
                let command = Some(run_command(context, plan.number));
                Summary {
                    command,
                    ..Summary::bare(Outcome::Ready, Some(format!("Filed {}", plan.html_url)))
                }
                .about(plan.number)
            }
            Planned::Filed(plan) => {
                context.terminal.say(&format!("Filed {}", plan.html_url));
                dispatch(plan.number).await
            }
        };
        summary.account.cost += usage;
        Ok(summary)
    };
    console.drive(args.flags, work).await
}
