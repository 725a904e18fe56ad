//! Holds the manual to the code. `UPDATE_DOCS=1 cargo test --lib reference` rewrites the commands' reference.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Arg, CommandFactory, Parser};
use serde_json::Value;

use super::Cli;
use crate::settings::{self, Layers, Settings};
use crate::text::regex;

const MARKER: &str = "<!-- The rest is generated from the code: see src/cli/reference.rs. -->\n";

fn page(name: &str) -> (PathBuf, String) {
    let path = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("docs").join(name);
    let text = std::fs::read_to_string(&path).unwrap();
    (path, text)
}

fn row(argument: &Arg) -> String {
    let name = argument.get_short().map(|short| format!("-{short}, ")).unwrap_or_default()
        + &argument.to_string();
    let values: Vec<_> =
        argument.get_possible_values().iter().map(|it| format!("`{}`", it.get_name())).collect();
    let values =
        if values.is_empty() { String::new() } else { format!(". One of {}", values.join(", ")) };
    format!("| `{name}` | {}{values} |\n", argument.get_help().expect("every argument has help"))
}

fn table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let rows: String = arguments.map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n| --- | --- |\n{rows}") }
}

fn reference() -> String {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let run = cli.find_subcommand("run").unwrap();
    let is_own = |it: &&Arg| !it.is_global_set() && it.get_id() != "help";
    let run_flags = || run.get_arguments().filter(is_own).filter(|it| !it.is_positional());
    let is_run_flag = |argument: &Arg| run_flags().any(|it| it.get_id() == argument.get_id());
    let mut text =
        format!("\n## Reference\n\n### Flags of every command\n{}", table(cli.get_arguments()));
    text += &format!("\n### Run flags\n{}", table(run_flags()));
    for command in cli.get_subcommands() {
        let more = if command.get_arguments().any(is_run_flag) {
            " It takes the [Run flags](#run-flags)."
        } else {
            ""
        };
        text +=
            &format!("\n### `{}`\n\n{}.{more}\n", command.get_name(), command.get_about().unwrap());
        text += &table(command.get_arguments().filter(is_own).filter(|it| !is_run_flag(it)));
    }
    text
}

#[test]
fn the_commands_page_has_every_command_and_flag() {
    let (path, text) = page("commands.md");
    let wanted = format!("{}{MARKER}{}", text.split_once(MARKER).unwrap().0, reference());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, wanted).unwrap();
    }
    assert!(
        text == wanted,
        "docs/commands.md is stale: run `UPDATE_DOCS=1 cargo test --lib reference`"
    );
}

#[test]
fn every_example_in_the_help_parses() {
    let cli = Cli::command();
    let help: String = cli
        .get_subcommands()
        .filter_map(|it| it.get_after_help())
        .map(|it| format!("{it}\n"))
        .collect();
    let examples: Vec<_> =
        regex!(r"(?m)^  (thirdshift( [^ \n|>]+)+)").captures_iter(&help).collect();
    assert!(examples.len() > cli.get_subcommands().count());
    for example in examples {
        Cli::try_parse_from(example[1].split(' ')).unwrap();
    }
}

fn by_key(settings: &Settings) -> BTreeMap<String, Value> {
    let tables: BTreeMap<String, BTreeMap<String, Value>> =
        serde_json::from_value(serde_json::json!(settings)).unwrap();
    let keys = |(table, keys): (String, BTreeMap<_, _>)| {
        keys.into_iter().map(move |(key, value)| (format!("{table}.{key}"), value))
    };
    tables.into_iter().flat_map(keys).collect()
}

#[test]
fn the_settings_page_has_every_key_and_its_default() {
    let (_, text) = page("settings.md");
    let mut documented = BTreeMap::new();
    for row in regex!(r"(?m)^\| `(\w+\.\w+)` \| (?:`([^`]+)`|none) \|").captures_iter(&text) {
        let key = &row[1];
        let default = row.get(2).map_or(Value::Null, |default| {
            let file =
                settings::parse(format!("{key} = {}", default.as_str()).as_bytes(), key).unwrap();
            by_key(&Layers::default().resolve(&file).unwrap())[key].clone()
        });
        documented.insert(key.to_owned(), default);
    }
    assert_eq!(documented, by_key(&Settings::default()));
    for example in regex!(r"(?s)```toml\n(.*?)```").captures_iter(&text) {
        settings::parse(example[1].as_bytes(), "an example").unwrap();
    }
}
