//! `doctor`, `init`, `completions` and `man`.

use fake_gh::*;
use serde_json::Value;

scenarios![
    doctor_names_the_expected_ci_and_changes_nothing,
    doctor_goes_on_after_each_failure,
    doctor_works_outside_a_clone,
    doctor_checks_the_checkouts_file_and_the_base_branchs,
    what_init_writes_gates_a_run,
    init_overwrites_nothing,
    completions_and_man_pages_know_the_commands,
];

const FILE: &str = ".thirdshift.toml";

/// The check of this name, in `doctor --json`.
#[track_caller]
fn check(report: &Value, name: &str, result: &str, says: &str) {
    let check = report["checks"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    assert!(check["result"] == result && check.to_string().contains(says), "{check}");
    assert!(result != "failed" || check["next"].is_string(), "{check}");
}

fn doctor_names_the_expected_ci_and_changes_nothing(s: &Stage) {
    let docs =
        "name: Docs\non: {pull_request: {paths: ['docs/**']}}\njobs: {build: {runs-on: any}}";
    s.repository_with([ci(&["test"])], &[(".github/workflows/docs.yml", docs), ("docs/a.md", "")]);
    s.hub().push(MAIN, &[(FILE, "gate.command = 'make test'")]);
    let refs = s.sh("git for-each-ref");
    let report = s.run("doctor --json").exited(0).json();
    check(&report, "CI", "ok", "workflows: CI\\nfor some paths: Docs");
    check(&report, "gate", "ok", "make test");
    check(&report, "sandbox", "warning", "no proofs");
    assert!(s.run("doctor").exited(0).stdout.contains("Ready for a Run"));
    assert_eq!(s.had_sessions(&[]).sh("git for-each-ref"), refs);
    assert!(!s.path("home/.local/state/thirdshift").exists());
}

fn doctor_goes_on_after_each_failure(s: &Stage) {
    s.repository([]).set("gate.timeout = 90").sh("git config --global --unset user.email");
    s.write("a-file", "").env("XDG_STATE_HOME", s.path("a-file/state"));
    let report = s.without("gh").run("doctor --json --agent codex").exited(1).json();
    assert_eq!(report["outcome"], "failed");
    check(&report, "settings", "failed", "a unit and quotes");
    check(&report, "state", "failed", "a-file");
    check(&report, "git", "failed", "user.email");
    check(&report, "gh", "failed", "cli.github.com");
    check(&report, "CI", "skipped", "");
    check(&report, "agent", "failed", "npm install");
    check(&report, "sandbox", "failed", "bubblewrap");
}

fn doctor_works_outside_a_clone(s: &Stage) {
    let report = s.run("doctor --json").exited(1).json();
    check(&report, "git", "failed", "not in a clone");
    check(&report, "gh", "ok", "");
    check(&report, "agent", "ok", "");
}

fn doctor_checks_the_checkouts_file_and_the_base_branchs(s: &Stage) {
    s.repository([]).write("clone/.thirdshift.toml", "gate.command = “make”");
    check(&s.run("doctor --json").exited(1).json(), "checkout", "failed", "curly quotes");
    s.write("clone/.thirdshift.toml", "gate.command = 'make'");
    check(
        &s.run("doctor --json").exited(0).json(),
        "checkout",
        "warning",
        "Runs read the Base branch's",
    );
    s.hub().push(MAIN, &[(FILE, "gate.comand = 'make'")]);
    let report = s.run("doctor --json").exited(1).json();
    check(&report, "base", "failed", "gate.command");
    check(&report, "CI", "warning", "none is expected");
}

fn what_init_writes_gates_a_run(s: &Stage) {
    s.repository_with([], &[("Makefile", "test:\n\ttrue\n"), ("src/a.c", "")]);
    s.write("tools/make", "#!/bin/sh\ntest \"$1\" = test\n");
    assert!(s.cd("clone/src").command("init").output().unwrap().status.success());
    s.hub().push(MAIN, &[(FILE, &std::fs::read_to_string(s.path("clone").join(FILE)).unwrap())]);
    assert_eq!(s.run("run 253 --json").ready().json()["gate"]["verified"], true);
}

fn init_overwrites_nothing(s: &Stage) {
    s.run("init").refused("not in a clone");
    s.repository_with([], &[("go.mod", "")]);
    assert!(s.run("init --print").exited(0).stdout.contains("go test"));
    s.sh("ln -s elsewhere .thirdshift.toml");
    s.run("init").refused("exists");
    s.write("clone/.thirdshift.toml", "# mine").run("init --json").refused("exists");
    assert_eq!(s.sh("cat .thirdshift.toml"), "# mine");
}

fn completions_and_man_pages_know_the_commands(s: &Stage) {
    for shell in ["bash", "zsh", "Fish"] {
        assert!(s.run(&format!("completions {shell}")).exited(0).stdout.contains("merge-run"));
    }
    s.run("completions csh").exited(2).says("zsh");
    assert!(s.run("man").exited(0).stdout.contains(".TH thirdshift 1"));
    s.run("man pages").exited(0);
    assert!(s.sh("cat pages/thirdshift-logs.1").contains("follow"));
}
