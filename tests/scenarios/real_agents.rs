//! Each real agent CLI through a whole Merge run with a Repair, against a scripted model.

use fake_gh::*;
use serde_json::json;

use crate::real_cli::{ModelServer, programs};
use crate::{BREAK, MEND};

scenarios![; with_real_tools: claude, codex, opencode, gemini];

fn merge_run(s: &Stage, cli: &str) {
    let proof = json!({"id": 1, "kind": "behavioral", "met": true, "reason": "It counts.",
        "command": "grep 1 widget.txt", "files": []});
    // The model's steps are one list, so CI waits for the first validation to end.
    let server = ModelServer::start(&json!([
        {"shell": format!("{BREAK}; git add -A; git commit -m 'Add a widget'")},
        {"text": "Adds the widget."},
        {"json": {"criteria": [proof]}},
        {"shell": MEND},
        {"text": "The count was off by one."},
        {"json": {"criteria": [proof]}},
    ]));
    s.repository([ci(&["test"])]).unset("sandbox").unset("agent");
    s.patience.set(std::time::Duration::from_secs(300));
    for (name, value) in server.configure(cli, &s.path("home")) {
        s.env(&name, value);
    }
    let path = [s.path("tools"), programs()].map(|folder| folder.display().to_string()).join(":");
    s.env("PATH", format!("{path}:{}", std::env::var("PATH").unwrap()));

    s.hub().hold("test");
    let running = s.start(&format!("merge-run 253 --agent {cli} --json"));
    running.until_it_says("Completion gate passed");
    s.hub().release("test");
    let ending = running.wait().merged();

    let document = ending.json();
    assert_eq!([&document["repairs"], &document["cost"]["output_tokens"]], [1, 120]);
    assert!(ending.pull().body.contains("Adds the widget."));
    let turns = server.turns();
    assert!(turns[0].contains("Widgets can be counted."));
    assert!(turns[3].contains("expected 3, found 4"));
}

fn claude(s: &Stage) {
    merge_run(s, "claude");
}

fn codex(s: &Stage) {
    merge_run(s, "codex");
}

fn opencode(s: &Stage) {
    merge_run(s, "opencode");
}

fn gemini(s: &Stage) {
    merge_run(s, "gemini");
}
