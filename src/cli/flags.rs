//! The flags that commands share.

use std::num::NonZeroU16;
use std::rc::Rc;

use anyhow::Result;
use clap::ValueEnum;

use super::Console;
use crate::agent::AgentName;
use crate::journal::StateFolder;
use crate::report::terminal::Verbosity;
use crate::run::context::Context;
use crate::run::plan::Goal;
use crate::settings::Layers;

#[derive(Debug, Clone, Copy, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Print the result as one JSON document on stdout
    #[arg(long, global = true)]
    pub json: bool,
    /// Also show the agent's actions, each step and each request
    #[arg(short, long, global = true, conflicts_with = "quiet")]
    pub verbose: bool,
    /// Show only warnings and the ending
    #[arg(short, long, global = true)]
    pub quiet: bool,
}

impl Output {
    pub fn verbosity(self) -> Verbosity {
        match (self.verbose, self.quiet) {
            (true, _) => Verbosity::Verbose,
            (_, true) => Verbosity::Quiet,
            _ => Verbosity::Normal,
        }
    }
}

#[derive(Debug, Default, clap::Args)]
pub struct RunFlags {
    /// The branch that the pull request goes into [default: the repository's default branch]
    #[arg(long, value_name = "BRANCH")]
    pub(super) base: Option<String>,
    /// The coding agent [default: claude]
    #[arg(long, ignore_case = true)]
    agent: Option<AgentName>,
    /// The model, as the agent names it
    #[arg(long)]
    model: Option<String>,
    /// How many agent sessions may run at once [default: 3]
    #[arg(long, value_name = "N")]
    parallel: Option<NonZeroU16>,
    /// Mend an Inherited failure on the Base branch, by a Merge run of its own
    #[arg(long)]
    base_fix: bool,
    /// Skip the Pre-review gate
    #[arg(long)]
    no_gate: bool,
    /// Skip the Completion gate; the pull request then says that it is not validated
    #[arg(long)]
    no_validate: bool,
    /// Run sessions, set-up, gates and hooks with your own rights
    #[arg(long)]
    no_sandbox: bool,
}

pub fn goal(merge: bool) -> Goal {
    if merge { Goal::Merged } else { Goal::Ready }
}

impl RunFlags {
    /// The clone and its repository, with these flags over the settings.
    pub(super) async fn open(self, console: &Console) -> Result<Rc<Context>> {
        let mut layers = console.layers.clone()?;
        let typed = self.lay_over(&mut layers)?;
        let (stop, terminal) = (console.stop.clone(), console.terminal.clone());
        Context::open(layers, self.base, typed, stop, terminal, StateFolder::create).await
    }

    /// Gives the flags as they were typed, each after a space.
    pub(super) fn lay_over(&self, layers: &mut Layers) -> Result<String> {
        let mut typed: Vec<String> =
            self.base.iter().flat_map(|base| ["--base".to_owned(), base.clone()]).collect();
        let agent = self
            .agent
            .and_then(|agent| agent.to_possible_value())
            .map(|agent| agent.get_name().into());
        let parallel = self.parallel.map(|count| i64::from(count.get()).into());
        for (flag, key, value) in [
            ("--agent", "name", agent),
            ("--model", "model", self.model.clone().map(Into::into)),
            ("--parallel", "parallel", parallel),
        ] {
            if let Some(value) = value {
                let value: toml::Value = value;
                typed.extend([
                    flag.to_owned(),
                    value.as_str().map_or_else(|| value.to_string(), str::to_owned),
                ]);
                layers.flag("agent", key, value);
            }
        }
        let switches = [
            ("--base-fix", self.base_fix, "base_fix", true),
            ("--no-gate", self.no_gate, "gate", false),
            ("--no-validate", self.no_validate, "validate", false),
            ("--no-sandbox", self.no_sandbox, "sandbox", false),
        ];
        for (flag, _, table, enabled) in switches.into_iter().filter(|(_, given, ..)| *given) {
            typed.push(flag.to_owned());
            layers.flag(table, "enabled", enabled);
        }
        typed.iter().map(|word| Ok(format!(" {}", shlex::try_quote(word)?))).collect()
    }
}
