//! The command line: one file a command.

mod architect;
mod conclude;
mod flags;
mod pickup;
mod repair;
mod run;
mod sweep;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::flags::Output;
use crate::problem::Problem;
use crate::process::Stop;
use crate::report::terminal::Terminal;
use crate::run::plan::Goal;
use crate::settings::{Layers, LogsSettings};

const AFTER_HELP: &str = "\
Examples:
  thirdshift run 253          Implement issue 253, and take its pull request to green
  thirdshift merge-run 253    The same, then merge it
  thirdshift repair           Take the current branch's pull request to green

When CI is red, an agent is given the failure. If it finds nothing to fix, the failed
jobs are re-run once, and the Run fails only if they fail again or cannot be re-run.

Exit status:
  0         The goal was reached, or there was nothing to do
  1         A Failed run
  2         Bad usage, or refused before any work
  3         Needs attention: only a person can settle it
  130, 143  Interrupted; the same command carries on";

/// Takes a GitHub issue or pull request to green, or merged, while nobody watches
#[derive(Debug, Parser)]
#[command(name = "thirdshift", version, after_help = AFTER_HELP, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Take an issue, or a Spec with its Tickets, to a green pull request
    #[command(after_help = AFTER_HELP)]
    Run(run::Args),
    /// Take an issue to a green pull request, and merge it
    #[command(after_help = AFTER_HELP)]
    MergeRun(run::Args),
    /// Take an existing pull request to green
    #[command(after_help = AFTER_HELP)]
    Repair(repair::Args),
    /// Run the issues labelled ready-for-agent, oldest first
    Pickup(pickup::Args),
    /// Review the codebase, file one plan, and run it
    Architect(architect::Args),
    /// Flag pull requests whose posted Verdict is stale
    Sweep,
}

/// What every command is given.
struct Console {
    output: Output,
    terminal: Terminal,
    stop: Stop,
    layers: Result<Layers, Problem>,
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return conclude::usage(&error),
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("a runtime can be made");
    let code = tokio::task::LocalSet::new().block_on(&runtime, dispatch(cli));
    // A blocking task that nobody waits for any more must not hold up the exit.
    runtime.shutdown_background();
    code
}

async fn dispatch(Cli { command, output }: Cli) -> ExitCode {
    if output.verbose {
        tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_max_level(tracing::Level::DEBUG)
            .with_target(false)
            .log_internal_errors(false)
            .init();
    }
    let layers = Layers::load();
    let logs = layers
        .as_ref()
        .ok()
        .and_then(|layers| layers.resolve(&Default::default()).ok())
        .map_or_else(LogsSettings::default, |settings| settings.logs);
    let terminal = Terminal::new(output.verbosity(), logs.heartbeat);
    let console = Console {
        output,
        terminal,
        stop: Stop::on_signals().expect("signals can be caught"),
        layers,
    };
    match command {
        Command::Run(args) => run::run(&console, args, Goal::Ready).await,
        Command::MergeRun(args) => run::run(&console, args, Goal::Merged).await,
        Command::Repair(args) => repair::repair(&console, args).await,
        Command::Pickup(args) => pickup::pickup(&console, args).await,
        Command::Architect(args) => architect::architect(&console, args).await,
        Command::Sweep => sweep::sweep(&console).await,
    }
}
