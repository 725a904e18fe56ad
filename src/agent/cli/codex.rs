//! OpenAI's Codex CLI.

use std::io;

use jiff::civil::{Date, Time};
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use serde_json::Value;

use super::{Cli, Launch, SchemaGoes, UsageCovers, any_is_set, file_mentions, option};
use crate::agent::reading::{Progress, Reading, Trouble, count, string};
use crate::process::{AgentAccess, Command};
use crate::text::regex;

pub static CLI: Cli = Cli {
    program: "codex",
    npm_package: "@openai/codex",
    sign_in: "Run `codex login`, or set CODEX_API_KEY",
    // `login status` knows of neither a key in the environment nor another provider.
    has_sign_in: || {
        any_is_set(&["CODEX_API_KEY", "OPENAI_API_KEY"])
            || file_mentions("$CODEX_HOME/config.toml", "model_provider")
    },
    sign_in_status: Some(&["login", "status"]),
    access: AgentAccess {
        writable: &["$CODEX_HOME"],
        pinned: &[
            "$CODEX_HOME/config.toml",
            "$CODEX_HOME/hooks.json",
            "$CODEX_HOME/.env",
            "$CODEX_HOME/AGENTS.md",
            "$CODEX_HOME/plugins/",
            "$CODEX_HOME/prompts/",
            "$CODEX_HOME/rules/",
            "$CODEX_HOME/skills/",
        ],
        read_only: &["$CODEX_HOME/AGENTS.override.md", "$CODEX_HOME/packages"],
        shadowed: &[],
        private: &["$CODEX_HOME/shell_snapshots", "$CODEX_HOME/tmp"],
        env: &["OPENAI_*", "CODEX_*", "AZURE_OPENAI_API_KEY"],
    },
    schema: SchemaGoes::InArguments,
    usage: UsageCovers::AllAttempts,
    reports_cost: false,
    launch,
    read_event,
    read_log: |_, _| {},
    read_exit: |_| None,
};

fn launch(command: Command, launch: &Launch) -> io::Result<Command> {
    // Its own sandbox cannot start inside ours as root, and keeps a linked worktree from committing.
    let own_sandbox = match launch.schema {
        Some(_) if !launch.sandboxed => "read-only",
        _ => "danger-full-access",
    };
    let schema =
        launch.schema.map(|schema| launch.file("schema.json", &strict(schema.clone()).to_string()));
    let schema = schema.transpose()?;
    Ok(command
        .args(["exec", "--json", "-c", "approval_policy=never", "-s", own_sandbox])
        .args(option("model", launch.model))
        .args(option("output-schema", schema.as_ref().map(|path| path.display())))
        .args(launch.resume.into_iter().flat_map(|id| ["resume", id]))
        .arg("-"))
}

/// The API takes only schemas whose objects are closed and require every property.
fn strict(mut schema: Value) -> Value {
    if let Some(properties) =
        schema["properties"].as_object().filter(|_| schema["type"] != Value::Null)
    {
        schema["required"] = properties.keys().cloned().collect();
        schema["additionalProperties"] = false.into();
    }
    let inner: Vec<&mut Value> = match &mut schema {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(choices) => choices.iter_mut().collect(),
        _ => Vec::new(),
    };
    for value in inner {
        *value = strict(value.take());
    }
    schema
}

fn read_event(event: &Value, reading: &mut Reading) {
    reading.identify(&event["thread_id"]);
    let item = &event["item"];
    match (string(&event["type"]), string(&item["type"])) {
        ("item.started", "command_execution") => reading.tool_call("Run", item),
        ("item.started", "file_change") => reading.tool_call("Edit", &item["changes"][0]),
        ("item.started", kind) => reading.tool_call(kind, item),
        ("item.completed", "agent_message") => reading.message = string(&item["text"]).to_owned(),
        ("turn.completed", _) => {
            reading.usage.input_tokens = count(&event["usage"], &["input_tokens"]);
            reading.usage.output_tokens = count(&event["usage"], &["output_tokens"]);
            reading.progress = Progress::Finished;
        }
        ("turn.failed", _) => {
            let words = string(&event["error"]["message"]);
            let trouble = match Trouble::from_error(words) {
                Trouble::Limit(_) => Trouble::Limit(reset(words, &ZonedDateTime::now())),
                other => other,
            };
            reading.trouble(trouble, words);
        }
        _ => {}
    }
}

/// Reads "try again at 9:55 AM", which is local time and has a date in front unless it is today.
fn reset(words: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let pattern =
        regex!(r"again at (?:([A-Za-z]{3} [0-9]+)[a-z]*(, [0-9]{4}) )?([0-9]+:[0-9]+ [AP]M)");
    let found = pattern.captures(words)?;
    let date = match found.get(1) {
        Some(day) => Date::strptime("%b %d, %Y", [day.as_str(), &found[2]].concat()).ok()?,
        None => now.date(),
    };
    let minute = date.to_datetime(Time::strptime("%I:%M %p", &found[3]).ok()?);
    let minute = minute.to_zoned_datetime(now.time_zone().clone()).ok()?;
    // The seconds are not given.
    minute.timestamp().checked_add(1.minute()).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_reset_is_read_in_local_time() {
        let now = "2027-01-02T08:00+02:00[+02:00]".parse().unwrap();
        let read = |words| reset(words, &now).map(|at| at.to_string());
        assert_eq!(read("or try again at 9:55 AM.").unwrap(), "2027-01-02T07:56:00Z");
        assert_eq!(read("Try again at Jan 3rd, 2027 12:05 PM.").unwrap(), "2027-01-03T10:06:00Z");
        assert_eq!(read("Try again later."), None);
    }

    #[test]
    fn nested_objects_are_closed() {
        let open = json!({"type": "array", "items": {"type": "object", "properties": {"a": {}}}});
        let closed = json!({"type": "object", "properties": {"a": {}}, "required": ["a"], "additionalProperties": false});
        assert_eq!(strict(open)["items"], closed);
    }
}
