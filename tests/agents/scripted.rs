//! Sessions whose agent is a shell script.

use std::cell::RefCell;
use std::fs;

use serde_json::json;
use thirdshift::agent::SessionKind::{CiFix, Implement, Review, Validate};
use thirdshift::agent::{Agent, Notice, SessionOutcome};
use thirdshift::process::StopSignal;

use crate::world::{self, World};
use crate::{Desk, agent, failure, run};

fn enter() -> Option<(World, Desk)> {
    let streams = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agents/streams");
    let world = world::enter(&[("STREAMS", streams), ("GH_TOKEN", "dummy-token")])?;
    let desk = Desk::new(&world, &world.root);
    Some((world, desk))
}

/// A CLI whose nth start runs the nth script, or the last, where `play` prints a recorded stream.
fn stand_in(world: &World, cli: &str, starts: &[&str]) {
    let cases =
        starts.iter().enumerate().map(|(index, script)| format!("{}) {script};;\n", index + 1));
    let (cases, last) = (cases.collect::<String>(), starts.last().unwrap());
    let script = format!(
        "play() {{ cat \"$STREAMS/{cli}-$1.jsonl\"; }}
         echo \"$* | $(cat)\" >> starts
         case $(($(wc -l < starts))) in {cases} *) {last};; esac"
    );
    world.program(cli, &script);
}

fn starts(world: &World) -> Vec<String> {
    let log = fs::read_to_string(world.root.join("starts")).unwrap_or_default();
    log.lines().map(Into::into).collect()
}

fn limit_for(seconds: u32) -> String {
    format!("play usage-limit | sed \"s/1798883819/$(($(date +%s) + {seconds}))/\"; exit 1")
}

#[tokio::test]
async fn a_command_gets_the_prompt_and_the_schema_and_no_token() {
    let Some((_world, desk)) = enter() else {
        return;
    };
    let agent =
        agent(r#"command = 'echo "$(cat) $THIRDSHIFT_SESSION $N$GH_TOKEN: $THIRDSHIFT_SCHEMA"'"#);
    agent.check().await.unwrap();
    let mut session = desk.session(CiFix);
    (session.schema, session.env) = (Some(json!({"a": 1})), vec![("N".into(), "2".into())]);
    let (result, notices) = run(&agent, session).await;
    assert_eq!(result.message, r#"Count the widgets. ci-fix 2: {"a":1}"#);
    assert_eq!((result.outcome, result.answer), (SessionOutcome::Finished, Some(json!({"a": 1}))));
    assert_eq!(notices, [Notice::Started]);
    assert_eq!(fs::read_to_string(&desk.transcript).unwrap().trim(), result.message);
}

#[tokio::test]
async fn each_failure_names_its_cause_and_its_mend() {
    let Some((world, desk)) = enter() else { return };
    for (settings, script, said) in [
        ("", "echo boom >&2; exit 7", ["status 7: boom", "transcript"]),
        ("", "exit 0", ["gave no reason", "transcript"]),
        ("", "play 401 | grep -v result; sleep 300", ["not signed in", "claude auth login"]),
        ("", "play denied", ["refused permission", "settings"]),
        ("", "play budget; exit 1", ["spending cap", "agent.max_cost"]),
        ("timeout = '300ms'", "while :; do echo; sleep 0.05; done", ["timed out", "agent.timeout"]),
        ("idle_timeout = '300ms'", "sleep 300", ["silent", "agent.idle_timeout"]),
        ("limit_wait = '1h'", &limit_for(7200), ["usage limit", "agent.limit_wait"]),
        (
            "limit_wait = '50ms'\nbackoff = '10ms'",
            "play 529; exit 1",
            ["overloaded", "agent.limit_wait"],
        ),
    ] {
        stand_in(&world, "claude", &[script]);
        let failure = failure(&run(&agent(settings), desk.session(Implement)).await.0);
        assert!(said.iter().all(|words| failure.contains(words)), "{script}: {failure}");
    }
}

#[tokio::test]
async fn an_outage_resumes_the_conversation_and_counts_its_usage_once() {
    let Some((world, desk)) = enter() else { return };
    let cut_off = r#"play success | sed 's/"is_error":false/"is_error":true/; s/_status":null/_status":529/'; exit 1"#;
    stand_in(&world, "claude", &[cut_off, "play 429; exit 1", "play resume"]);
    let mut session = desk.session(Implement);
    session.cost_left = Some(1.0);
    let (result, _) = run(&agent("backoff = '10ms'"), session).await;
    assert_eq!(result.outcome, SessionOutcome::Finished);
    assert_eq!((result.usage.input_tokens, result.usage.cost_usd), (400, Some(0.0032)));
    let last = &starts(&world)[2];
    assert!(last.contains("--resume 349afe84") && last.contains("budget-usd=0.9976"), "{last}");
}

#[tokio::test]
async fn a_lost_conversation_starts_over() {
    let Some((world, desk)) = enter() else { return };
    let cut_off = "play sigterm; play 529; exit 1";
    stand_in(&world, "claude", &[cut_off, "play resume-unknown; exit 1", "play success"]);
    let (result, _) = run(&agent("backoff = '10ms'"), desk.session(Implement)).await;
    assert_eq!(result.outcome, SessionOutcome::Finished);
    let starts = starts(&world);
    assert!(starts[1].contains("--resume") && starts[2].ends_with("Count the widgets."));
}

#[tokio::test]
async fn a_session_goes_on_after_the_reset() {
    let Some((world, desk)) = enter() else { return };
    stand_in(&world, "claude", &[&limit_for(2), "play success"]);
    let (result, notices) = run(&agent("backoff = '1s'"), desk.session(Implement)).await;
    assert_eq!((result.outcome, starts(&world).len()), (SessionOutcome::Finished, 2));
    let [Notice::Started, Notice::Waiting { until, .. }, Notice::Resumed, Notice::Action(_), ..] =
        &notices[..]
    else {
        panic!("{notices:?}");
    };
    assert!(*until <= jiff::Timestamp::now());
}

#[tokio::test]
async fn one_sessions_limit_holds_the_others_until_a_stop() {
    let Some((world, desk)) = enter() else { return };
    stand_in(&world, "claude", &[&limit_for(3600)]);
    let agent = agent("");
    for kind in [Implement, Validate] {
        let desk = Desk::new(&world, &desk.cwd);
        let stop_at_the_wait = |notice| {
            if matches!(notice, Notice::Waiting { .. }) {
                desk.stop.request(StopSignal::Interrupt);
            }
        };
        assert_eq!(
            agent.run(desk.session(kind), stop_at_the_wait).await.outcome,
            SessionOutcome::Stopped
        );
    }
    assert_eq!(starts(&world).len(), 1);
}

#[tokio::test]
async fn slots_go_in_order_and_validation_needs_none() {
    let Some((_world, desk)) = enter() else {
        return;
    };
    let script =
        "[ $THIRDSHIFT_SESSION = validate ] && : >go; until [ -e go ]; do sleep 0.02; done";
    let agent = agent(&format!("parallel = 1\ncommand = '{script}'"));
    let started = RefCell::new(Vec::new());
    let sessions = [Implement, CiFix, Review, Validate].map(|kind| {
        let started = &started;
        agent.run(desk.session(kind), move |notice| {
            started.borrow_mut().extend((notice == Notice::Started).then_some(kind));
        })
    });
    futures::future::join_all(sessions).await;
    assert_eq!(*started.borrow(), [Implement, Validate, CiFix, Review]);
}

#[tokio::test]
async fn a_cli_with_no_cap_of_its_own_is_stopped_at_ours() {
    let Some((world, desk)) = enter() else { return };
    stand_in(&world, "opencode", &["play sigterm; sleep 300"]);
    let mut session = desk.session(Implement);
    session.cost_left = Some(0.0001);
    assert!(failure(&run(&agent("name = 'opencode'"), session).await.0).contains("spending cap"));
}

#[tokio::test]
async fn a_flood_on_one_line_is_survived_and_the_transcript_capped() {
    let Some((world, desk)) = enter() else { return };
    stand_in(&world, "claude", &["head -c 40000000 /dev/zero; echo; play success"]);
    assert_eq!(run(&agent(""), desk.session(Implement)).await.0.message, "Done.");
    assert!(fs::metadata(&desk.transcript).unwrap().len() < 33 << 20);
}

#[tokio::test]
async fn the_check_tells_missing_from_signed_out() {
    let Some(world) = world::enter_with(|world, test| {
        test.env("PATH", world.root.join("bin"));
    }) else {
        return;
    };
    let next = async |settings| agent(settings).check().await.unwrap_err().next;
    assert!(next("").await.contains("npm install -g @anthropic-ai/claude-code"));
    assert!(next("command = 'my-agent --go'").await.contains("agent.command"));
    world.program("claude", "exit 1");
    assert!(next("").await.contains("claude auth login"));
    world.program("claude", "exit 0");
    agent("").check().await.unwrap();
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (settings, key) in [
        ("name = 'command'", "agent.command"),
        ("backoff = '0s'", "agent.backoff"),
        ("max_cost = -1", "agent.max_cost"),
        ("name = 'codex'\nmax_cost = 5", "agent.max_cost"),
    ] {
        let problem = Agent::new(&toml::from_str(settings).unwrap()).err().unwrap();
        assert!(problem.cause.contains(key), "{problem}");
    }
}
