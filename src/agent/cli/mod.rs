//! The agent CLIs. Each is one file that fills in a `Cli`, and one name in `AgentName`.

mod claude;
mod codex;
mod gemini;
mod opencode;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::AgentName;
use super::reading::{Reading, Trouble};
use crate::process::{AgentAccess, Command};

pub struct Cli {
    pub program: &'static str,
    pub npm_package: &'static str,
    /// How the user signs in.
    pub sign_in: &'static str,
    /// Whether it has a sign-in that shows without running it.
    pub has_sign_in: fn() -> bool,
    /// Arguments that make it exit 0 if it is signed in, spending nothing.
    pub sign_in_status: Option<&'static [&'static str]>,
    pub access: AgentAccess,
    pub schema: SchemaGoes,
    pub usage: UsageCovers,
    pub reports_cost: bool,
    /// Adds the arguments for a headless session that reads its prompt from stdin.
    pub launch: fn(Command, &Launch) -> io::Result<Command>,
    /// Takes in one JSON line of stdout.
    pub read_event: fn(&Value, &mut Reading),
    /// Takes in one line of stderr.
    pub read_log: fn(&str, &mut Reading),
    /// What an exit status other than 0 says, if anything.
    pub read_exit: fn(i32) -> Option<Trouble>,
}

#[derive(PartialEq, Eq)]
pub enum SchemaGoes {
    InArguments,
    InPrompt,
}

/// What the usage that a resumed session reports takes in.
#[derive(PartialEq, Eq)]
pub enum UsageCovers {
    ThisAttempt,
    AllAttempts,
}

pub struct Launch<'a> {
    pub model: Option<&'a str>,
    /// With a schema, the session is read-only.
    pub schema: Option<&'a Value>,
    pub resume: Option<&'a str>,
    pub cost_left: Option<f64>,
    pub sandboxed: bool,
    /// A folder that the CLI can read.
    pub scratch: &'a Path,
}

impl Launch<'_> {
    fn file(&self, name: &str, text: &str) -> io::Result<PathBuf> {
        let path = self.scratch.join(name);
        std::fs::write(&path, text)?;
        Ok(path)
    }
}

/// `None` for a command of the user's.
pub fn named(name: AgentName) -> Option<&'static Cli> {
    match name {
        AgentName::Claude => Some(&claude::CLI),
        AgentName::Codex => Some(&codex::CLI),
        AgentName::Opencode => Some(&opencode::CLI),
        AgentName::Gemini => Some(&gemini::CLI),
        AgentName::Command => None,
    }
}

/// `--name=value`, in one word so that no value can pass for a flag.
fn option(name: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
    value.map(|value| format!("--{name}={value}"))
}

fn any_is_set(variables: &[&str]) -> bool {
    let set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    variables.iter().any(set)
}

fn file_mentions(place: &str, word: &str) -> bool {
    let text = crate::process::locate(place).and_then(|path| std::fs::read_to_string(path).ok());
    text.is_some_and(|text| text.contains(word))
}
