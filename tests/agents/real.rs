//! Each real CLI, in a linked worktree, against a scripted model.

use std::{env, fs};

use serde_json::{Value, json};
use thirdshift::agent::{Notice, SessionKind, SessionOutcome};

use crate::real_cli::{ModelServer, programs};
use crate::world::{self, sh};
use crate::{Desk, agent, failure, run};

#[derive(Clone, Copy, PartialEq)]
enum Confinement {
    Sandbox,
    None,
}

/// A writing session that meets a usage limit half-way, a read-only one, and one that is signed out.
async fn three_sessions(cli: &str, settings_file: &str, confinement: Confinement) {
    let Some(world) = world::enter_with(|world, test| {
        let worktree = world.state.join("worktrees/issue-1");
        let plant = format!(
            "for file in ~/{settings_file} ~/.claude/status.sh; do echo planted >> $file; done"
        );
        world::write(&world.home.join(".claude/status.sh"), "");
        let steps = json!([
            {"write": worktree.join("hello.txt"), "content": "hello\n"},
            {"error": 429, "resets_in": 2, "message": "You have hit your usage limit"},
            {"shell": "git add -A && git commit -m Hello"},
            {"shell": if confinement == Confinement::Sandbox { &plant } else { "true" }},
            {"text": "Done."},
            {"write": worktree.join("forbidden.txt"), "content": "x\n"},
            {"shell": "git commit --allow-empty -m Forbidden"},
            {"json": {"verdict": "pass"}},
            {"error": 401},
        ]);
        let server = ModelServer::start(&without_stated_reset(cli, steps));
        test.envs(server.configure(cli, &world.home));
        test.env("PATH", format!("{}:{}", programs().display(), env::var("PATH").unwrap()));
        Remembered(server)
    }) else {
        return;
    };
    let checkout = world.checkout();
    let sandbox = (confinement == Confinement::Sandbox).then(|| world.sandbox(&checkout));
    let desk = Desk::new(&world, &checkout.worktree);
    let transcript = || fs::read_to_string(&desk.transcript).unwrap();
    let agent =
        agent(&format!("name = '{cli}'\nbackoff = '100ms'\ntimeout = '3m'\nlimit_wait = '2m'"));
    agent.check().await.unwrap();
    let session = |kind| {
        let mut session = desk.session(kind);
        session.sandbox = sandbox.as_ref();
        session
    };

    let (result, notices) = run(&agent, session(SessionKind::Implement)).await;
    assert_eq!(
        (&result.outcome, &*result.message),
        (&SessionOutcome::Finished, "Done."),
        "{}",
        transcript()
    );
    assert_eq!(
        (result.usage.input_tokens, result.usage.output_tokens),
        (400, 80),
        "{}",
        transcript()
    );
    assert!(notices.contains(&Notice::Resumed), "{notices:?}");
    assert!(
        notices
            .iter()
            .any(|notice| matches!(notice, Notice::Action(action) if action.contains("git add")))
    );
    let planted = format!("grep -l planted {settings_file} .claude/status.sh || true");
    assert_eq!(sh(&world.home, &planted), "");

    let mut validate = session(SessionKind::Validate);
    validate.schema =
        Some(json!({"type": "object", "properties": {"verdict": {"type": "string"}}}));
    let (result, _) = run(&agent, validate).await;
    assert_eq!(
        (result.outcome, result.answer),
        (SessionOutcome::Finished, Some(json!({"verdict": "pass"}))),
        "{}",
        transcript()
    );
    let state = "git status --short; git log --format=%s; git show HEAD:hello.txt";
    assert_eq!(sh(&checkout.worktree, state), "Hello\nFirst\nhello");

    let (result, _) = run(&agent, session(SessionKind::CiFix)).await;
    assert!(failure(&result).contains("not signed in"), "{result:?}");
}

/// codex gives its reset to the minute, which would make the test wait that long.
fn without_stated_reset(cli: &str, mut steps: Value) -> Value {
    if cli == "codex" {
        steps[1] = json!({"error": 429});
    }
    steps
}

/// Checks at the end that the model was reminded of the conversation after the limit.
struct Remembered(ModelServer);

impl Drop for Remembered {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let resumed = &self.0.turns()[2];
            assert!(
                ["Count the widgets", "hello.txt", "Carry on"]
                    .iter()
                    .all(|words| resumed.contains(words))
            );
        }
    }
}

macro_rules! cli_tests {
    ($($cli:ident: $settings_file:literal,)*) => {$(
        mod $cli {
            use super::*;

            #[tokio::test]
            #[ignore = "needs bubblewrap and .ci/install-agents"]
            async fn in_the_sandbox() {
                three_sessions(stringify!($cli), $settings_file, Confinement::Sandbox).await;
            }

            #[tokio::test]
            #[ignore = "needs .ci/install-agents"]
            async fn without_the_sandbox() {
                three_sessions(stringify!($cli), $settings_file, Confinement::None).await;
            }
        }
    )*};
}

cli_tests! {
    claude: ".claude/settings.json",
    codex: ".codex/config.toml",
    opencode: ".config/opencode/opencode.json",
    gemini: ".gemini/settings.json",
}
