//! The `[agent]` table.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum AgentName {
    #[default]
    Claude,
    Codex,
    Opencode,
    Gemini,
    Command,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "Written")]
pub struct AgentSettings {
    pub name: AgentName,
    /// A shell command. Setting it with no `name` selects it.
    pub command: Option<String>,
    pub model: Option<String>,
    /// For one session, not counting its waits for a slot or a usage limit.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
    /// The most that one session waits for usage limits and overloads, in all.
    #[serde(with = "humantime_serde")]
    pub limit_wait: Duration,
    /// The first wait when no reset time is given. It doubles.
    #[serde(with = "humantime_serde")]
    pub backoff: Duration,
    /// In USD, for one Run.
    pub max_cost: Option<f64>,
    pub parallel: NonZeroUsize,
}

impl Default for AgentSettings {
    fn default() -> Self {
        Written::default().into()
    }
}

/// The table as the user wrote it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct Written {
    name: Option<AgentName>,
    command: Option<String>,
    model: Option<String>,
    #[serde(with = "humantime_serde")]
    timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    idle_timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    limit_wait: Option<Duration>,
    #[serde(with = "humantime_serde")]
    backoff: Option<Duration>,
    max_cost: Option<f64>,
    parallel: Option<NonZeroUsize>,
}

impl From<Written> for AgentSettings {
    fn from(written: Written) -> Self {
        const PARALLEL: NonZeroUsize = NonZeroUsize::new(3).unwrap();
        let minutes = |count: u64| Duration::from_secs(count * 60);
        let implied = written.command.as_ref().map(|_| AgentName::Command);
        Self {
            name: written.name.or(implied).unwrap_or_default(),
            command: written.command,
            model: written.model,
            timeout: written.timeout.unwrap_or(minutes(120)),
            idle_timeout: written.idle_timeout.unwrap_or(minutes(20)),
            limit_wait: written.limit_wait.unwrap_or(minutes(360)),
            backoff: written.backoff.unwrap_or(Duration::from_secs(30)),
            max_cost: written.max_cost,
            parallel: written.parallel.unwrap_or(PARALLEL),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<AgentSettings, toml::de::Error> {
        toml::from_str(text)
    }

    #[test]
    fn a_command_selects_itself_unless_a_name_is_given() {
        assert_eq!(parse("").unwrap().name, AgentName::Claude);
        assert_eq!(parse("command = 'x'").unwrap().name, AgentName::Command);
        assert_eq!(parse("command = 'x'\nname = 'codex'").unwrap().name, AgentName::Codex);
    }

    #[test]
    fn settings_survive_writing_and_unknown_keys_are_named() {
        let settings = parse("timeout = '90s'\nmax_cost = 5").unwrap();
        assert_eq!(parse(&toml::to_string(&settings).unwrap()).unwrap(), settings);
        assert!(parse("timeuot = '1s'").unwrap_err().to_string().contains("timeuot"));
    }
}
