//! Google's Gemini CLI.

use std::io;

use serde_json::Value;

use super::{Cli, Launch, SchemaGoes, UsageCovers, any_is_set, file_mentions, option};
use crate::agent::reading::{Progress, Reading, Trouble, count, string};
use crate::process::{AgentAccess, Command};

pub static CLI: Cli = Cli {
    program: "gemini",
    npm_package: "@google/gemini-cli",
    sign_in: "Run `gemini` and sign in, or set GEMINI_API_KEY",
    has_sign_in: || {
        any_is_set(&["GEMINI_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_GCA"])
            || file_mentions("$GEMINI_CLI_HOME/.gemini/settings.json", "selectedType")
            || file_mentions("$GEMINI_CLI_HOME/.gemini/.env", "API_KEY")
    },
    sign_in_status: None,
    access: AgentAccess {
        writable: &["$GEMINI_CLI_HOME/.gemini"],
        pinned: &[
            "$GEMINI_CLI_HOME/.gemini/settings.json",
            "$GEMINI_CLI_HOME/.gemini/trustedFolders.json",
            "$GEMINI_CLI_HOME/.gemini/GEMINI.md",
            "$GEMINI_CLI_HOME/.gemini/agents/",
            "$GEMINI_CLI_HOME/.gemini/commands/",
            "$GEMINI_CLI_HOME/.gemini/extensions/",
            "$GEMINI_CLI_HOME/.gemini/policies/",
            "$GEMINI_CLI_HOME/.gemini/skills/",
        ],
        // An empty one would take the place of `~/.env`.
        read_only: &["$GEMINI_CLI_HOME/.gemini/.env"],
        shadowed: &[],
        private: &["$GEMINI_CLI_HOME/.gemini/tmp/bin"],
        env: &["GEMINI_*", "GOOGLE_API_KEY"],
    },
    schema: SchemaGoes::InPrompt,
    usage: UsageCovers::ThisAttempt,
    reports_cost: false,
    launch,
    read_event,
    read_log: |_, _| {},
    read_exit,
};

const EDITING_TOOLS: &[&str] = &["run_shell_command", "write_file", "replace"];

/// Its plan mode is not read-only: the model may leave it unasked.
const READ_ONLY_POLICY: &str = r#"[[rule]]
toolName = ["enter_plan_mode", "exit_plan_mode", "run_shell_command", "write_file", "replace"]
decision = "deny"
priority = 999
"#;

fn launch(command: Command, launch: &Launch) -> io::Result<Command> {
    let command = command
        .args(["-o", "stream-json", "--skip-trust"])
        .args(option("model", launch.model))
        .args(option("resume", launch.resume));
    Ok(match launch.schema {
        Some(_) => command.arg("--policy").arg(launch.file("read-only.toml", READ_ONLY_POLICY)?),
        None => command.args(["--approval-mode", "yolo"]),
    })
}

fn read_event(event: &Value, reading: &mut Reading) {
    reading.identify(&event["session_id"]);
    match string(&event["type"]) {
        "message" if event["role"] == "assistant" => reading.message += string(&event["content"]),
        "tool_use" => {
            let tool = string(&event["tool_name"]);
            reading.tool_call(tool, &event["parameters"]);
            reading.edits += usize::from(EDITING_TOOLS.contains(&tool));
            reading.message.clear();
        }
        "tool_result" => {
            let refused = ["tool_not_registered", "policy_violation"]
                .contains(&string(&event["error"]["type"]));
            let is_edit =
                EDITING_TOOLS.iter().any(|tool| string(&event["tool_id"]).starts_with(tool));
            reading.refused_edits += usize::from(refused && is_edit);
        }
        "result" => {
            reading.usage.input_tokens = count(&event["stats"], &["input_tokens"]);
            reading.usage.output_tokens = count(&event["stats"], &["output_tokens"]);
            if event["status"] == "success" {
                reading.progress = Progress::Finished;
            } else {
                let words = string(&event["error"]["message"]);
                reading.trouble(Trouble::from_error(words), words);
            }
        }
        _ => {}
    }
}

/// After an API error it exits with the HTTP status, of which only the low byte arrives.
fn read_exit(code: i32) -> Option<Trouble> {
    const NO_SIGN_IN: i32 = 41;
    match code {
        NO_SIGN_IN => Some(Trouble::SignedOut),
        ..=248 => Trouble::from_status(u64::try_from(code).ok()? + 256),
        _ => None,
    }
}
