//! The command line: one file a command.

mod architect;
mod conclude;
mod doctor;
mod flags;
mod init;
mod logs;
mod manual;
mod pickup;
#[cfg(test)]
mod reference;
mod repair;
mod run;
mod status;
mod stop;
mod sweep;
mod which_run;

use std::process::ExitCode;
use std::rc::Rc;

use clap::{Parser, Subcommand};

use self::flags::{Output, RunFlags};
use crate::git::Repo;
use crate::problem::Problem;
use crate::process::Stop;
use crate::report::terminal::Terminal;
use crate::run::plan::Goal;
use crate::settings::{Layers, LogsSettings, Settings};

const AFTER_HELP: &str = "\
Examples:
  thirdshift run 253         Take issue 253 to a green pull request
  thirdshift merge-run 253   The same, then merge it
  thirdshift repair          Take the current branch's pull request to green
  thirdshift status          See the Runs, those that need you first

When CI is red, an agent is given the failure. If it finds nothing to fix, the
failed jobs are re-run once, and the Run fails only if they fail again or cannot
be re-run.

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
    /// Take an issue, or a Spec and its Tickets, to a green pull request
    #[command(after_help = AFTER_HELP)]
    Run(run::Args),
    /// Take an issue to a green pull request, and merge it
    #[command(after_help = AFTER_HELP)]
    MergeRun(run::Args),
    /// Take an existing pull request to green
    #[command(after_help = AFTER_HELP)]
    Repair(repair::Args),
    /// Run the issues labelled ready-for-agent, oldest first
    #[command(after_help = "\
Examples:
  thirdshift pickup                     One pass, with up to three Runs at once
  thirdshift pickup --merge --json -q   Merge each in turn, as from cron")]
    Pickup(pickup::Args),
    /// Review the codebase, file one plan, and run it
    #[command(after_help = "\
Examples:
  thirdshift architect --plan-only   File a plan, to read before anything is built")]
    Architect(architect::Args),
    /// See this machine's Runs, or where one Run's time and money went
    #[command(after_help = "\
Examples:
  thirdshift status          The Runs that need you, the live ones and the latest done
  thirdshift status 253      One Run's timeline
  thirdshift status --json   Every Run, as an array of result documents")]
    Status(status::Args),
    /// Show a Run's story, a session's transcript or a gate's output
    #[command(after_help = "\
Examples:
  thirdshift logs 253 -f          Follow the story until the Run ends
  thirdshift logs 253 implement   What the agent said and did
  thirdshift logs 253 gate        The latest output of the Pre-review gate")]
    Logs(logs::Args),
    /// End a Run as Ctrl-C would, and wait until its work is saved
    #[command(after_help = "\
Examples:
  thirdshift stop 253         The command that started it carries on later
  thirdshift stop architect   End the architect's session")]
    Stop(stop::Args),
    /// Flag pull requests whose posted Verdict is stale
    Sweep,
    /// Write a .thirdshift.toml with proposed set-up and gate commands
    #[command(after_help = "\
Examples:
  thirdshift init           Write the file, unless there is one
  thirdshift init --print   Only show what it would hold")]
    Init(init::Args),
    /// Check the tools, sign-ins and settings, and list the expected CI
    #[command(after_help = "\
Examples:
  thirdshift doctor                 Exits 1 if any check fails
  thirdshift doctor --agent codex   Check as for a Run with these flags")]
    Doctor(RunFlags),
    /// Print a shell's completion script
    #[command(after_help = "\
Examples:
  thirdshift completions bash >> ~/.bash_completion
  thirdshift completions fish > ~/.config/fish/completions/thirdshift.fish")]
    Completions(manual::CompletionsArgs),
    /// Print the man page, or write all pages into a folder
    #[command(after_help = "\
Examples:
  thirdshift man | man -l -
  thirdshift man ~/.local/share/man/man1")]
    Man(manual::ManArgs),
}

/// What every command is given.
struct Console {
    output: Output,
    terminal: Terminal,
    stop: Stop,
    layers: Result<Layers, Problem>,
}

impl Console {
    /// The clone that the command was started in.
    async fn repo(&self, settings: Rc<Settings>) -> anyhow::Result<Repo> {
        Repo::find(&std::env::current_dir()?, settings, self.stop.clone(), self.terminal.clone())
            .await
    }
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
    let or_refuse = |done: anyhow::Result<_>| done.unwrap_or_else(|error| console.refuse(&error));
    match command {
        Command::Run(args) => run::run(&console, args, Goal::Ready).await,
        Command::MergeRun(args) => run::run(&console, args, Goal::Merged).await,
        Command::Repair(args) => repair::repair(&console, args).await,
        Command::Pickup(args) => pickup::pickup(&console, args).await,
        Command::Architect(args) => architect::architect(&console, args).await,
        Command::Status(args) => or_refuse(status::status(&console, args).await),
        Command::Logs(args) => or_refuse(logs::logs(&console, args).await),
        Command::Stop(args) => or_refuse(stop::stop(&console, args).await),
        Command::Sweep => sweep::sweep(&console).await,
        Command::Init(args) => or_refuse(init::init(&console, args).await),
        Command::Doctor(flags) => or_refuse(doctor::doctor(&console, flags).await),
        Command::Completions(args) => manual::completions(&args),
        Command::Man(args) => or_refuse(manual::man(&args)),
    }
}
