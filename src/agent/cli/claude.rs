//! Claude Code.

use std::io;

use jiff::Timestamp;
use serde_json::Value;

use super::{Cli, Launch, SchemaGoes, UsageCovers, option};
use crate::agent::Usage;
use crate::agent::reading::{Progress, Reading, Trouble, count, items, string};
use crate::process::{AgentAccess, Command};

pub static CLI: Cli = Cli {
    program: "claude",
    npm_package: "@anthropic-ai/claude-code",
    sign_in: "Run `claude auth login`, or set ANTHROPIC_API_KEY",
    has_sign_in: || false,
    sign_in_status: Some(&["auth", "status"]),
    access: AgentAccess {
        writable: &["$CLAUDE_CONFIG_DIR"],
        pinned: &[
            "$CLAUDE_CONFIG_DIR/settings.json",
            "$CLAUDE_CONFIG_DIR/CLAUDE.md",
            "$CLAUDE_CONFIG_DIR/agents/",
            "$CLAUDE_CONFIG_DIR/commands/",
            "$CLAUDE_CONFIG_DIR/hooks/",
            "$CLAUDE_CONFIG_DIR/plugins/",
            "$CLAUDE_CONFIG_DIR/rules/",
            "$CLAUDE_CONFIG_DIR/skills/",
        ],
        read_only: &[
            "~/.claude.json",
            "$CLAUDE_CONFIG_DIR/.claude.json",
            "$CLAUDE_CONFIG_DIR/settings.local.json",
            "$CLAUDE_CONFIG_DIR/local",
        ],
        shadowed: &[],
        // Other sessions source the first two, and `ide` holds the keys to an open editor.
        private: &[
            "$CLAUDE_CONFIG_DIR/shell-snapshots",
            "$CLAUDE_CONFIG_DIR/session-env",
            "$CLAUDE_CONFIG_DIR/backups",
            "$CLAUDE_CONFIG_DIR/ide",
        ],
        env: &["ANTHROPIC_*", "CLAUDE_CODE_*", "AWS_BEARER_TOKEN_BEDROCK"],
    },
    schema: SchemaGoes::InArguments,
    usage: UsageCovers::AllAttempts,
    reports_cost: true,
    launch,
    read_event,
    read_log: |_, _| {},
    read_exit: |_| None,
};

const EDITING_TOOLS: &[&str] = &["Bash", "Edit", "Write", "NotebookEdit"];

fn launch(command: Command, launch: &Launch) -> io::Result<Command> {
    let command = command
        .args(["-p", "--output-format", "stream-json", "--verbose"])
        .args(option("model", launch.model))
        .args(launch.resume.into_iter().flat_map(|id| ["--resume", id]))
        .args(option("max-budget-usd", launch.cost_left))
        // A background task would keep it alive after its result.
        .env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1")
        .env("DISABLE_AUTOUPDATER", "1");
    let bypass = ["--permission-mode", "bypassPermissions"];
    Ok(match launch.schema {
        // `dontAsk` lets Bash do no more than read. The branch's own hooks and servers stay off.
        Some(schema) => command
            .args(["--json-schema", &schema.to_string()])
            .args(["--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob,Bash"])
            .args(["--allowedTools", "Read,Grep,Glob"])
            .args(["--setting-sources", "user", "--strict-mcp-config"]),
        // It refuses `bypassPermissions` to root, except in a sandbox.
        None if launch.sandboxed => command.args(bypass).env("IS_SANDBOX", "1"),
        None if rustix::process::getuid().is_root() => command
            .args(["--permission-mode", "acceptEdits"])
            .args(["--allowedTools", "Bash,Read,Grep,Glob,WebFetch,WebSearch"]),
        None => command.args(bypass),
    })
}

fn read_event(event: &Value, reading: &mut Reading) {
    reading.identify(&event["session_id"]);
    match string(&event["type"]) {
        "assistant" => read_reply(&event["message"], reading),
        "result" => read_result(event, reading),
        "rate_limit_event" => {
            let limit = &event["rate_limit_info"];
            let reset = limit["resetsAt"].as_i64().filter(|_| limit["status"] == "rejected");
            reading.reset = reset.and_then(|second| Timestamp::from_second(second).ok());
        }
        // It would go on trying for three minutes. One try is left to it, to refresh a token.
        "system" if event["error_status"] == 401 && count(event, &["attempt"]) > 1 => {
            reading.trouble(Trouble::SignedOut, "the API answered 401");
            reading.hopeless = true;
        }
        _ => {}
    }
}

fn read_reply(reply: &Value, reading: &mut Reading) {
    reading.progress = Progress::Working;
    reading.remark =
        items(&reply["content"]).find_map(|part| part["text"].as_str().map(Into::into));
    for call in items(&reply["content"]).filter(|part| part["type"] == "tool_use") {
        let tool = string(&call["name"]);
        reading.tool_call(tool, &call["input"]);
        reading.edits += usize::from(EDITING_TOOLS.contains(&tool));
    }
    // Stands until the result brings the totals, which a session that is cut short never gets.
    let id = Some(string(&reply["id"]).to_owned());
    if reading.counted_reply != id {
        reading.counted_reply = id;
        reading.usage += tokens(&reply["usage"]);
    }
}

fn tokens(usage: &Value) -> Usage {
    let input = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    Usage {
        input_tokens: count(usage, &input),
        output_tokens: count(usage, &["output_tokens"]),
        cost_usd: None,
    }
}

fn read_result(result: &Value, reading: &mut Reading) {
    // Unlike `usage`, this takes in subagents and earlier attempts, as the cost does.
    let mut by_model = Usage::default();
    for model in result["modelUsage"].as_object().into_iter().flat_map(|models| models.values()) {
        by_model += Usage {
            input_tokens: count(
                model,
                &["inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens"],
            ),
            output_tokens: count(model, &["outputTokens"]),
            cost_usd: None,
        };
    }
    reading.usage = by_model.max(tokens(&result["usage"]));
    reading.usage.cost_usd = result["total_cost_usd"].as_f64();
    let denied = items(&result["permission_denials"]).map(|denial| string(&denial["tool_name"]));
    reading.refused_edits += denied.filter(|tool| EDITING_TOOLS.contains(tool)).count();

    if result["is_error"] != true {
        reading.message = string(&result["result"]).to_owned();
        reading.structured =
            result.get("structured_output").filter(|answer| !answer.is_null()).cloned();
        reading.progress = Progress::Finished;
        return;
    }
    let words = string(items(&result["errors"]).next().unwrap_or(&result["result"]));
    let trouble = match result["api_error_status"].as_u64().and_then(Trouble::from_status) {
        Some(Trouble::Limit(_)) => Trouble::Limit(reading.reset),
        Some(trouble) => trouble,
        None if result["subtype"] == "error_max_budget_usd" => Trouble::Budget,
        None if result["terminal_reason"] == "completed" && reading.refused_edits > 0 => {
            Trouble::Refused
        }
        None if reading.reset.is_some() => Trouble::Limit(reading.reset),
        None => Trouble::from_error(words),
    };
    reading.trouble(trouble, words);
}
