//! opencode.

use std::io;

use serde_json::Value;

use super::{Cli, Launch, SchemaGoes, UsageCovers, option};
use crate::agent::Usage;
use crate::agent::reading::{Progress, Reading, Trouble, count, string};
use crate::process::{AgentAccess, Command};
use crate::text::regex;

pub static CLI: Cli = Cli {
    program: "opencode",
    npm_package: "opencode-ai",
    sign_in: "Run `opencode providers login`, or set the provider's API key",
    // Local and free models need none, so only a session can tell.
    has_sign_in: || true,
    sign_in_status: None,
    access: AgentAccess {
        writable: &["$XDG_DATA_HOME/opencode"],
        pinned: &["$XDG_DATA_HOME/opencode/bin/"],
        read_only: &[],
        shadowed: &["$XDG_CONFIG_HOME/opencode", "$XDG_STATE_HOME/opencode"],
        // The cache holds code that it loads, and snapshots are git repositories with hooks.
        private: &[
            "$XDG_CACHE_HOME/opencode",
            "$XDG_STATE_HOME/opencode/locks",
            "$XDG_DATA_HOME/opencode/snapshot",
        ],
        env: &["*_API_KEY", "OPENCODE_*", "AWS_BEARER_TOKEN_BEDROCK"],
    },
    schema: SchemaGoes::InPrompt,
    usage: UsageCovers::ThisAttempt,
    reports_cost: true,
    launch,
    read_event,
    read_log,
    read_exit: |_| None,
};

fn launch(command: Command, launch: &Launch) -> io::Result<Command> {
    let command = command
        .args(["run", "--format", "json", "--auto", "--print-logs", "--log-level", "ERROR"])
        // Without a title it asks a model for one.
        .args(["--title", "thirdshift"])
        .args(option("model", launch.model))
        .args(option("session", launch.resume))
        .env("OPENCODE_DISABLE_AUTOUPDATE", "1");
    Ok(match launch.schema {
        // Its `plan` agent still has a shell. The branch's own settings and plugins stay off.
        Some(_) => command
            .env("OPENCODE_PERMISSION", r#"{"edit":"deny","bash":"deny"}"#)
            .env("OPENCODE_DISABLE_PROJECT_CONFIG", "1"),
        None => command,
    })
}

fn read_event(event: &Value, reading: &mut Reading) {
    reading.identify(&event["sessionID"]);
    let part = &event["part"];
    match string(&event["type"]) {
        "step_start" => reading.progress = Progress::Working,
        "text" => reading.message = string(&part["text"]).to_owned(),
        "tool_use" => {
            reading.tool_call(string(&part["tool"]), &part["state"]["input"]);
            // It ends the session there, with exit 0.
            let error = string(&part["state"]["error"]);
            if error.contains("rejected permission") {
                reading.trouble(Trouble::Refused, error);
            }
        }
        "step_finish" => {
            let tokens = &part["tokens"];
            reading.usage += Usage {
                input_tokens: count(tokens, &["input"])
                    + count(&tokens["cache"], &["read", "write"]),
                output_tokens: count(tokens, &["output", "reasoning"]),
                cost_usd: part["cost"].as_f64(),
            };
            if part["reason"] == "stop" {
                reading.progress = Progress::Finished;
            }
        }
        "error" => {
            let error = &event["error"]["data"];
            let words = string(&error["message"]);
            let by_status = error["statusCode"].as_u64().and_then(Trouble::from_status);
            reading.trouble(by_status.unwrap_or_else(|| Trouble::from_error(words)), words);
        }
        _ => {}
    }
}

/// It sleeps through a usage limit, for hours if told to, and only its log shows that.
fn read_log(line: &str, reading: &mut Reading) {
    let failed =
        regex!(r#""stream error".* session\.id=([^ ]+) small=false.* error\.error="?([^"]*)"#);
    let Some(found) = failed.captures(line).filter(|_| reading.progress == Progress::Working)
    else {
        return;
    };
    reading.session_id.get_or_insert_with(|| found[1].to_owned());
    // Other errors it retries soon, or reports as an event. If it falls silent instead, this stands.
    let trouble = Trouble::from_error(&found[2]);
    reading.hopeless = matches!(trouble, Trouble::Limit(_));
    reading.trouble(if reading.hopeless { trouble } else { Trouble::Overload }, &found[2]);
}
