//! Each adapter against output recorded from the real program.

use std::path::Path;

use clap::ValueEnum;
use serde_json::json;

use crate::agent::attempt::Listener;
use crate::agent::reading::{Progress, Reading, Trouble};
use crate::agent::{AgentName, Usage};
use crate::process::{End, Pipe};

fn read(stream: &str, exit: i32) -> Reading {
    let name = AgentName::from_str(stream.split('-').next().unwrap(), false).unwrap();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/agents/streams");
    let recorded = std::fs::read(folder.join(format!("{stream}.jsonl"))).unwrap();
    let mut listener = Listener::new(super::named(name));
    for chunk in recorded.chunks(97) {
        listener.hear(Pipe::Stdout, chunk);
    }
    listener.finish(End::Exited(exit))
}

#[test]
fn success_gives_the_message_the_usage_and_the_session() {
    for (stream, cost) in [
        ("claude-success", Some(24)),
        ("codex-success", None),
        ("codex-unknown-model", None),
        ("opencode-success", Some(18)),
        ("gemini-success", None),
    ] {
        let reading = read(stream, 0);
        let Usage { input_tokens, output_tokens, cost_usd } = reading.usage;
        let cost_seen = cost_usd.map(|usd| (usd * 1e4).round() as u32);
        assert_eq!((input_tokens, output_tokens, cost_seen), (300, 60, cost), "{stream}");
        assert_eq!((&reading.progress, &*reading.message), (&Progress::Finished, "Done."));
        assert!(reading.action.as_ref().unwrap().contains("git add -A"), "{stream}");
        assert!(reading.session_id.is_some() && !reading.all_edits_refused());
    }
}

#[test]
fn troubles_are_told_apart() {
    use Trouble::*;
    let reset = "2027-01-02T09:56:59Z".parse().ok();
    for (stream, exit, expected) in [
        ("claude-401", 1, SignedOut),
        ("claude-signed-out", 1, SignedOut),
        ("claude-429", 1, Limit(None)),
        ("claude-usage-limit", 1, Limit(reset)),
        ("claude-usage-limit-api-key", 1, Limit(None)),
        ("claude-500", 1, Overload),
        ("claude-529", 1, Overload),
        ("claude-budget", 1, Budget),
        ("claude-auto-unavailable", 1, Refused),
        ("claude-max-turns", 1, Other),
        ("claude-resume-unknown", 1, Other),
        ("claude-sigint", 0, Other),
        ("claude-sigterm", 143, Other),
        ("codex-401", 1, SignedOut),
        ("codex-missing-key", 1, SignedOut),
        ("codex-429", 1, Limit(None)),
        ("codex-500", 1, Overload),
        ("codex-503", 1, Overload),
        ("codex-sigterm", 1, Other),
        ("opencode-401", 1, SignedOut),
        ("opencode-429", 1, Limit(None)),
        ("opencode-529", 1, Overload),
        ("opencode-denied", 0, Refused),
        ("opencode-sigterm", 143, Other),
        ("gemini-401", 145, SignedOut),
        ("gemini-429", 173, Limit(None)),
        ("gemini-usage-limit", 173, Limit(None)),
        ("gemini-503", 247, Overload),
        ("gemini-sigterm", 143, Other),
    ] {
        let progress = read(stream, exit).progress;
        assert!(
            matches!(progress, Progress::Troubled(seen, _) if seen == expected),
            "{stream}: {progress:?}"
        );
    }
    let progress = read("codex-usage-limit", 1).progress;
    assert!(matches!(progress, Progress::Troubled(Limit(Some(_)), _)));
}

#[test]
fn refused_writes_show_although_the_exit_is_0() {
    assert!(read("claude-denied", 0).all_edits_refused());
    assert!(read("gemini-read-only", 0).all_edits_refused());
}

#[test]
fn the_last_result_counts() {
    assert_eq!(read("claude-background-two-results", 0).message, "Second answer.");
    assert_eq!(read("claude-resume-after-sigterm", 0).usage.input_tokens, 400);
}

#[test]
fn a_session_that_was_cut_short_still_has_its_tokens() {
    assert_eq!(read("claude-sigterm", 143).usage.input_tokens, 300);
}

#[test]
fn structured_output_is_taken_only_where_given() {
    assert_eq!(read("claude-schema", 0).structured, Some(json!({"verdict": "pass"})));
    assert_eq!(read("claude-schema-missing", 0).structured, None);
    assert_eq!(read("codex-schema", 0).message, r#"{"verdict": "pass"}"#);
}
