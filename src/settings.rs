//! One schema for the user's settings file, the repository's and the flags.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::agent::AgentSettings;
use crate::problem::Problem;
use crate::process::SandboxSettings;
use crate::text::regex;

pub const REPOSITORY_FILE: &str = ".thirdshift.toml";
const LARGEST_FILE: usize = 256 * 1024;
/// Beyond this, a moment plus a duration could leave the calendar.
const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

const fn seconds(n: u64) -> Duration {
    Duration::from_secs(n)
}

const fn minutes(n: u64) -> Duration {
    seconds(60 * n)
}

/// Declares one table of the settings file with its defaults.
macro_rules! table {
    ($name:ident { $($(#[$meta:meta])* $field:ident: $kind:ty = $default:expr),* $(,)? }) => {
        #[derive(Debug, Clone, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name { $($(#[$meta])* pub $field: $kind,)* }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }
    };
}

table!(Settings {
    agent: AgentSettings = Default::default(),
    sandbox: SandboxSettings = Default::default(),
    setup: SetupSettings = Default::default(),
    gate: GateSettings = Default::default(),
    validate: ValidateSettings = Default::default(),
    ci: CiSettings = Default::default(),
    budget: BudgetSettings = Default::default(),
    base_fix: BaseFixSettings = Default::default(),
    github: GitHubSettings = Default::default(),
    git: GitSettings = Default::default(),
    claim: ClaimSettings = Default::default(),
    notify: NotifySettings = Default::default(),
    logs: LogsSettings = Default::default(),
});

table!(SetupSettings {
    command: Option<String> = None,
    #[serde(with = "humantime_serde")]
    timeout: Duration = minutes(20),
});

table!(GateSettings {
    enabled: bool = true,
    command: Option<String> = None,
    /// The JUnit report that the command writes, or a folder of them.
    junit: Option<PathBuf> = None,
    #[serde(with = "humantime_serde")]
    timeout: Duration = seconds(300),
});

table!(ValidateSettings {
    enabled: bool = true,
    /// For each execution of a proof.
    #[serde(with = "humantime_serde")]
    timeout: Duration = minutes(10),
});

table!(CiSettings {
    ignore: Vec<String> = Vec::new(),
    /// From the first own failure to its Repair, so that sibling jobs come with it.
    #[serde(with = "humantime_serde")]
    settle: Duration = seconds(5),
    /// For expected CI to begin while nothing else runs.
    #[serde(with = "humantime_serde")]
    start_timeout: Duration = minutes(10),
    #[serde(with = "humantime_serde")]
    timeout: Duration = minutes(6 * 60),
    /// For CI that is likely but not certain, such as an outside service.
    #[serde(with = "humantime_serde")]
    grace: Duration = seconds(90),
    /// For a higher attempt, when it is unknown whether a re-run request arrived.
    #[serde(with = "humantime_serde")]
    rerun_wait: Duration = seconds(60),
    /// For GitHub to catch up with a green head before its refusal to merge is believed.
    #[serde(with = "humantime_serde")]
    merge_wait: Duration = seconds(30),
    #[serde(with = "humantime_serde")]
    poll_min: Duration = seconds(1),
    #[serde(with = "humantime_serde")]
    poll_max: Duration = seconds(12),
});

table!(BudgetSettings { repairs: u32 = 5, upstream_moves: u32 = 5 });

table!(BaseFixSettings { enabled: bool = false });

table!(GitHubSettings {
    /// For one call of gh.
    #[serde(with = "humantime_serde")]
    timeout: Duration = seconds(30),
    /// How long failing calls of gh and git are tried again.
    #[serde(with = "humantime_serde")]
    outage: Duration = minutes(20),
    /// The first pause between tries. It doubles, up to thirty times this.
    #[serde(with = "humantime_serde")]
    backoff: Duration = seconds(1),
    writes_per_minute: NonZeroUsize = NonZeroUsize::new(120).expect("not zero"),
});

table!(GitSettings {
    /// For one call of git, its hooks included, and for one download of a log.
    #[serde(with = "humantime_serde")]
    timeout: Duration = minutes(15),
});

table!(ClaimSettings {
    #[serde(with = "humantime_serde")]
    lease: Duration = minutes(10),
});

table!(NotifySettings {
    command: Option<String> = None,
    #[serde(with = "humantime_serde")]
    timeout: Duration = seconds(30),
});

table!(LogsSettings {
    #[serde(with = "humantime_serde")]
    keep: Duration = minutes(30 * 24 * 60),
    /// The longest silence on stderr, when that is not a terminal.
    #[serde(with = "humantime_serde")]
    heartbeat: Duration = seconds(25),
});

/// The layers that are known before the Base branch has been read.
#[derive(Debug, Clone, Default)]
pub struct Layers {
    user: Table,
    flags: Table,
}

impl Layers {
    pub fn user_file() -> Result<PathBuf, Problem> {
        Ok(home()?.config_dir().join("thirdshift/config.toml"))
    }

    pub fn load() -> Result<Self, Problem> {
        let path = Self::user_file()?;
        Ok(Self { user: read(&path, &path.display().to_string())?, flags: Table::new() })
    }

    pub fn flag(&mut self, table: &str, key: &str, value: impl Into<Value>) {
        let entry = Table::from_iter([(key.to_owned(), value.into())]);
        overlay(&mut self.flags, &Table::from_iter([(table.to_owned(), entry.into())]));
    }

    /// The settings in force, given the repository's file as `parse` read it.
    pub fn resolve(&self, repository: &Table) -> Result<Settings, Problem> {
        let mut all = Table::new();
        for layer in [&self.user, repository, &self.flags] {
            overlay(&mut all, layer);
        }
        all.try_into().map_err(|error: toml::de::Error| {
            Problem::new(
                format!("the settings are wrong: {}", error.message()),
                "Correct the settings or the flags; `thirdshift doctor` checks them.",
            )
        })
    }
}

pub fn home() -> Result<impl BaseStrategy, Problem> {
    etcetera::base_strategy::Xdg::new()
        .map_err(|_| Problem::new("there is no home folder", "Set HOME to your home folder."))
}

/// A settings file on the disk, called `file` in errors. One that is not there is empty.
pub fn read(path: &Path, file: &str) -> Result<Table, Problem> {
    match std::fs::read(path) {
        Ok(bytes) => parse(&bytes, file),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Table::new()),
        Err(error) => Err(unreadable(path, &error)),
    }
}

/// Reads one settings file by itself, so that an error names the file and the line.
pub fn parse(bytes: &[u8], file: &str) -> Result<Table, Problem> {
    let wrong = |why: String| {
        Problem::new(
            format!("wrong setting in {file}: {}", why.trim_end()),
            format!("Correct {file}; `thirdshift doctor` checks it."),
        )
    };
    if bytes.len() > LARGEST_FILE {
        return Err(wrong("the file is over 256 kB".into()));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let misread = |error: toml::de::Error| {
        let problem = wrong(error.to_string());
        Problem { next: mend(&text, &error).unwrap_or(problem.next), ..problem }
    };
    let mut table: Table = toml::from_str(&text).map_err(misread)?;
    let settings: Settings = toml::from_str(&text).map_err(misread)?;
    check_durations(&settings).map_err(wrong)?;
    // A command chooses its adapter in its own layer, over a weaker layer's choice.
    if let Some(Value::Table(agent)) = table.get_mut("agent")
        && agent.contains_key("command")
    {
        agent.entry("name").or_insert("command".into());
    }
    Ok(table)
}

/// How to mend the slips that people often make, where the parser's words do not tell.
fn mend(text: &str, error: &toml::de::Error) -> Option<String> {
    let span = error.span()?;
    let start = text.get(..span.start)?.rfind('\n').map_or(0, |at| at + 1);
    let (line, word) = (text[start..].lines().next()?, text.get(span)?);
    let is_syntax = text.parse::<Table>().is_err();
    Some(if is_syntax && line.contains(['“', '”', '„', '‘', '’']) {
        "That line has curly quotes. Type straight ones: \"like this\".".to_owned()
    } else if is_syntax && line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        "That line has a no-break or wide space. Type a plain one.".to_owned()
    } else if error.message().ends_with("expected a duration")
        || (is_syntax && regex!(r"= *\d+ ?[smhd]").is_match(line))
    {
        "Give a duration a unit and quotes, such as \"90s\", \"10m\" or \"2h\".".to_owned()
    } else if is_syntax && line.starts_with("```") {
        "That line is a Markdown fence. Remove it, and the one that closes it.".to_owned()
    } else if error.message().starts_with("invalid type: string")
        && regex!(r#"^["']([\d.]+|true|false)["']$"#).is_match(word)
    {
        "Write that value without quotes.".to_owned()
    } else if error.message().starts_with("unknown field") {
        format!("Did you mean {}?", nearest_keys(word)?)
    } else {
        return None;
    })
}

/// The tables and keys whose names are most like this one, if any is close.
fn nearest_keys(word: &str) -> Option<String> {
    let defaults = serde_json::to_value(Settings::default()).ok()?;
    let mut names = Vec::new();
    for (table, keys) in defaults.as_object()? {
        names.push((table, format!("[{table}]")));
        names.extend(keys.as_object()?.keys().map(|key| (key, format!("{table}.{key}"))));
    }
    let word = word.to_lowercase();
    let distance = |name: &str| strsim::damerau_levenshtein(&word, name);
    let least =
        names.iter().map(|(name, _)| distance(name)).min().filter(|it| *it <= word.len() / 3)?;
    let nearest = names.into_iter().filter(|(name, _)| distance(name) == least);
    Some(nearest.map(|(_, full)| full).collect::<Vec<_>>().join(" or "))
}

fn check_durations(settings: &Settings) -> Result<(), String> {
    const MAY_BE_ZERO: [&str; 5] = ["settle", "grace", "merge_wait", "limit_wait", "keep"];
    let tables = |settings: &Settings| Table::try_from(settings).map_err(|error| error.to_string());
    let duration = |value: &Value| humantime::parse_duration(value.as_str()?).ok();
    let given = tables(settings)?;
    for (name, defaults) in &tables(&Settings::default())? {
        let defaults = defaults.as_table().into_iter().flatten();
        for (key, _) in defaults.filter(|(_, default)| duration(default).is_some()) {
            match duration(&given[name][key]) {
                Some(Duration::ZERO) if !MAY_BE_ZERO.contains(&key.as_str()) => {
                    return Err(format!("{name}.{key} must be longer than 0s"));
                }
                Some(length) if length > LONGEST => {
                    return Err(format!("{name}.{key} must be under 100 years"));
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn overlay(under: &mut Table, over: &Table) {
    for (key, value) in over {
        match (under.get_mut(key), value) {
            (Some(Value::Table(under)), Value::Table(over)) => overlay(under, over),
            _ => drop(under.insert(key.clone(), value.clone())),
        }
    }
}

fn unreadable(path: &Path, error: &std::io::Error) -> Problem {
    Problem::new(
        format!("cannot read {}: {error}", path.display()),
        "Make the file readable, or remove it.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layer(text: &str) -> Table {
        parse(text.as_bytes(), "the file").unwrap()
    }

    #[test]
    fn stronger_layers_win_key_by_key() {
        let mut layers = Layers {
            user: layer("[gate]\ncommand = 'user'\ntimeout = '9s'\n[budget]\nrepairs = 1"),
            flags: Table::new(),
        };
        layers.flag("budget", "repairs", 3);
        let repository = layer("gate.command = 'repository'\nbudget.repairs = 2");
        let settings = layers.resolve(&repository).unwrap();
        assert_eq!(settings.gate.command.as_deref(), Some("repository"));
        assert_eq!(settings.gate.timeout, seconds(9));
        assert_eq!(settings.budget.repairs, 3);
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let text = "\u{feff}[gate]\r\ntimeout = \"90s\"\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let clean = layer("[gate]\ntimeout = \"90s\"\n");
        assert_eq!(layer(text), clean);
        assert_eq!(parse(&utf16, "the file").unwrap(), clean);
    }

    #[test]
    fn common_slips_come_with_their_mend() {
        for (text, mend) in [
            ("[gate]\ntimeout = 90", "a unit and quotes"),
            ("[agent]\ntimeout = '90'", "a unit and quotes"),
            ("[gate]\ntimeout = 90s", "a unit and quotes"),
            ("[gate]\ncommand = “make test”", "curly quotes"),
            ("[gate]\ncommand\u{a0}= 'make'", "no-break"),
            ("[ci]\nignored = []", "Did you mean ci.ignore?"),
            ("[ci]\npoll-min = '1s'", "Did you mean ci.poll_min?"),
            ("repairs = 1", "Did you mean budget.repairs?"),
            ("```toml\n[gate]\n```", "Markdown fence"),
            ("[agent]\nmax_cost = '2.5'", "without quotes"),
            ("[Gate]", "Did you mean [gate]?"),
            ("colour = 'red'", "Correct the file"),
        ] {
            let problem = parse(text.as_bytes(), "the file").unwrap_err();
            assert!(problem.next.contains(mend), "{problem:?}");
        }
    }

    #[test]
    fn wrong_settings_are_named() {
        for (text, named) in [
            ("[gate]\ncomand = 'x'", "comand"),
            ("[gate]\ntimeout = 90", "timeout"),
            ("[ci]\npoll_min = '0s'", "ci.poll_min"),
            ("[agent]\ntimeout = '9999999years'", "agent.timeout"),
        ] {
            let problem = parse(text.as_bytes(), "the file").unwrap_err();
            assert!(problem.cause.contains(named), "{}", problem.cause);
        }
    }
}
