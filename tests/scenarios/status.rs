//! `status`, `logs`, `stop`, and the pruning of old logs.

use std::process::Stdio;

use fake_gh::*;
use serde_json::{Value, json};

use crate::{BRANCH, BREAK, MEND};

scenarios![
    with_no_runs_nothing_is_made,
    runs_that_need_the_user_come_first,
    a_long_history_buries_nothing,
    a_run_killed_in_its_gate_is_dead_with_no_transition,
    an_unreadable_journal_hides_no_other_run,
    a_number_that_two_repositories_have_is_settled_by_origin,
    a_repair_supersedes_the_run_that_opened_its_pull_request,
    the_timeline_has_each_session_gate_and_ci_attempt,
    logs_are_safe_to_print,
    following_ends_with_the_run,
    following_ends_when_the_run_dies,
    a_closed_pipe_is_no_error,
    stop_saves_the_work_and_the_run_carries_on,
    stop_names_the_other_runs_of_the_process,
    stop_ends_an_architect,
    old_logs_are_pruned_by_a_later_run,
];

const RUNS: &str = "home/.local/state/thirdshift/runs/github.com";

#[track_caller]
fn shown(s: &Stage, command: &str) -> String {
    s.run(command).exited(0).stdout
}

#[track_caller]
fn in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("no {part:?}, in order, in:\n{text}")).1
    });
}

fn listed(s: &Stage, field: &str) -> Value {
    let runs = s.run("status --json").exited(0).json();
    runs.as_array().unwrap().iter().map(|run| run[field].clone()).collect()
}

/// Starts a command, and waits until a script of it stands at `cue here`.
fn held<'a>(s: &'a Stage, command: &str) -> Running<'a> {
    s.hub().hold("here");
    let running = s.start(command);
    running.until(|hub| hub.waiting("here") > 0);
    running
}

/// Copies the Run on 253 under other numbers, as if it had been theirs.
fn copy_run(s: &Stage, repository: &str, numbers: impl IntoIterator<Item = u32>) {
    let journal =
        std::fs::read_to_string(s.path(&format!("{RUNS}/{REPOSITORY}/253/journal.jsonl"))).unwrap();
    for number in numbers {
        let journal = journal.replace("/pull/", &format!("/pull/{number}"));
        s.write(&format!("{RUNS}/{repository}/{number}/journal.jsonl"), &journal);
    }
}

fn with_no_runs_nothing_is_made(s: &Stage) {
    assert!(shown(s, "status").contains("No Runs"));
    assert_eq!(shown(s, "status --json"), "[]\n");
    for command in ["status 253", "logs 253", "stop 253 --json"] {
        s.run(command).refused("no Run on #253");
    }
    s.run("logs").refused("unquoted #253");
    assert!(!s.path("home/.local").exists());
}

fn runs_that_need_the_user_come_first(s: &Stage) {
    s.repository([ci(&["test"])]).set("budget.repairs = 0");
    s.agent("implement", BREAK).agent("implement", "echo 1 > a").agent("implement", "cue here");
    s.run("run 253").failed("Repair");
    let done = s.hub().file_issue(&"編集 \u{1b}[2Jwide ".repeat(20), "");
    s.run(&format!("merge-run {done}")).merged();
    let live = s.hub().file_issue("Still going", "");
    let running = held(s, &format!("run {live}"));

    let with_no_tools = s.cd("tmp").command("status").env("PATH", "").output().unwrap();
    let status = String::from_utf8(with_no_tools.stdout).unwrap();
    in_order(
        &status,
        &[
            "Needs you",
            "#253  failed",
            "Next: thirdshift run 253",
            "Running",
            "Still going",
            "Implementing",
            "Done",
            "merged",
        ],
    );
    assert!(status.lines().all(|line| console::measure_text_width(line) <= 80), "{status}");
    assert!(!status.contains('\u{1b}'));
    assert_eq!(listed(s, "outcome"), json!(["failed", "running", "merged"]));
    running.signal(Signal::KILL).wait().killed();
}

fn a_long_history_buries_nothing(s: &Stage) {
    s.repository([]).run("merge-run 253").merged();
    copy_run(s, REPOSITORY, 1000..1300);
    s.write(&format!("{RUNS}/{REPOSITORY}/7/journal.jsonl"), "damaged\n\n");
    let status = shown(s, "status");
    in_order(&status, &["#7", "Done", "and 296 more"]);
    assert!(status.lines().count() < 24, "{status}");
    assert_eq!(shown(s, "status --all").matches("merged").count(), 301);
}

fn a_run_killed_in_its_gate_is_dead_with_no_transition(s: &Stage) {
    s.repository([]).set("gate.command = 'cue here'");
    let running = held(s, "run 253");
    assert_eq!(listed(s, "gate")[0]["outcome"], "running");
    running.signal(Signal::KILL).wait().killed();
    s.until(|_| s.command("status").output().unwrap().stdout.windows(4).any(|it| it == b"dead"));

    let run = &s.run("status --json").json()[0];
    assert_eq!(
        [&run["outcome"], &run["dead"], &run["transition_applied"]],
        [&json!("interrupted"), &json!(true), &json!(false)]
    );
    assert!(run["cause"].as_str().unwrap().contains("dead"));
    in_order(
        &shown(s, "status 253"),
        &["dead", "Pre-review gate: cut off", "worktree is kept", "Next: thirdshift run 253"],
    );
    s.run("stop 253").exited(0).says("nothing to stop").says("dead");
    s.hub().release("here");
    s.run("run 253").ready();
    assert_eq!(
        (listed(s, "dead"), listed(s, "transition_applied")),
        (json!([false]), json!([true]))
    );
}

fn an_unreadable_journal_hides_no_other_run(s: &Stage) {
    s.repository([]).run("run 253").ready();
    copy_run(s, REPOSITORY, [1]);
    let newer = format!("{RUNS}/{REPOSITORY}/1/journal.jsonl");
    let journal = std::fs::read_to_string(s.path(&newer)).unwrap();
    s.write(&newer, &journal.replacen("\"format\":1", "\"format\":99", 1));
    s.write(&format!("{RUNS}/{REPOSITORY}/2/journal.jsonl"), "damaged\n\n");
    s.write(&format!("{RUNS}/.DS_Store"), "");
    assert_eq!(listed(s, "unreadable"), json!([true, true, false]));
    in_order(&shown(s, "status"), &["#2  unreadable", "#1  unreadable", "Upgrade", "#253  ready"]);
    assert!(shown(s, "status 2").contains("damaged"));
    s.run("logs 1").refused("format 99");
}

fn a_number_that_two_repositories_have_is_settled_by_origin(s: &Stage) {
    let url = s.repository([]).run("run 253").ready().stdout;
    copy_run(s, "other/gadgets", [253]);
    let ours = format!("{REPOSITORY}#253");
    assert!(shown(s, "status 253").starts_with(&ours));
    s.cd("tmp").run("status 253").refused("other/gadgets").says(REPOSITORY);
    assert!(shown(s, "status Other/Gadgets#253").starts_with("other/gadgets#253"));
    for pull in [&url, url.rsplit('/').next().unwrap()] {
        assert!(shown(s, &format!("status {pull}")).starts_with(&ours));
    }
}

fn a_repair_supersedes_the_run_that_opened_its_pull_request(s: &Stage) {
    s.repository([ci(&["test"])]).set("budget.repairs = 0");
    s.agent("implement", BREAK).agent("ci-fix", MEND);
    let pull = s.run("run 253").failed("Repair").pull().number;
    s.set("budget.repairs = 1").run(&format!("repair {pull} --merge")).merged();
    assert_eq!(listed(s, "outcome"), json!(["merged"]));
}

fn the_timeline_has_each_session_gate_and_ci_attempt(s: &Stage) {
    s.repository([ci(&["test"])]).set("setup.command = 'true'\ngate.command = 'true'");
    s.agent("implement", BREAK).agent("ci-fix", MEND);
    s.run("merge-run 253").merged();
    let timeline = shown(s, "status 253");
    in_order(
        &timeline,
        &[
            "1 Repair",
            "set-up",
            "implement session",
            "Pre-review gate: passed",
            ": red",
            "ci-fix session",
            ": green",
            "merge ",
            "in all",
        ],
    );
    assert!(timeline.contains("Completion gate: passed"), "{timeline}");
    assert!(timeline.lines().all(|line| line.chars().count() <= 80), "{timeline}");
}

fn logs_are_safe_to_print(s: &Stage) {
    let token = format!("ghp_{}", "a1B2".repeat(9));
    s.write("output", &format!("\u{1b}]0;title\u{7}\u{1b}[31m3 passed\r\n{token}"));
    s.repository([]).set(&format!("gate.command = 'cat {}'", s.path("output").display()));
    s.run("run 253").ready();
    let story = s.run("logs 253").exited(0).says("1 implement, 2 gate").stdout;
    in_order(&story, &["Implementing", "Pre-review gate passed", "Opened", "Ready for review"]);
    assert_eq!(shown(s, "logs 253 Implement"), "Adds the widget.\n");
    let gate = shown(s, "logs 253 gate");
    assert!(gate.starts_with("3 passed\n") && !gate.contains(&token), "{gate:?}");
    assert_eq!(s.run("logs 253 2 --json").json()[0], "3 passed");
    s.run("logs 253 ci-fix").refused("no log").says("2 gate");
}

/// Starts `logs -f`, and waits until it has shown this.
fn following(s: &Stage, command: &str, first: &str) -> impl FnOnce() -> String + use<> {
    use std::io::{BufRead, BufReader};
    let mut child =
        s.command(command).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains(first)));
    move || {
        let rest = lines.collect::<Vec<_>>().join("\n");
        assert!(child.wait().unwrap().success());
        rest
    }
}

fn following_ends_with_the_run(s: &Stage) {
    s.repository([])
        .agent("implement", "printf 'before\\nhalf '; cue here; echo line | tee widget.txt");
    let running = held(s, "run 253");
    let story = following(s, "logs 253 -f", "Implementing");
    let transcript = following(s, "logs 253 implement -f", "before");
    s.hub().release("here");
    running.wait().ready();
    in_order(&story(), &["Pushed", "Ready for review"]);
    assert_eq!(transcript(), "half line");
}

fn following_ends_when_the_run_dies(s: &Stage) {
    let running = held(s.repository([]).agent("implement", "cue here"), "run 253");
    let story = following(s, "logs 253 -f", "Implementing");
    running.signal(Signal::KILL).wait().killed();
    in_order(&story(), &["dead", "thirdshift run 253"]);
}

fn a_closed_pipe_is_no_error(s: &Stage) {
    let running = held(s.repository([]).agent("implement", "cue here"), "run 253");
    for command in
        ["status", "status 253", "status --json", "logs 253 -f", "completions zsh", "man"]
    {
        let (_, closed) = std::io::pipe().unwrap();
        let output = s.command(command).stdout(closed).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{command}: {output:?}");
    }
    running.signal(Signal::KILL).wait().killed();
}

fn stop_saves_the_work_and_the_run_carries_on(s: &Stage) {
    s.repository([]).agent("implement", "echo half > widget.txt; cue here");
    let running = held(s, "run 253");
    let stopped = s.cd("tmp").run("stop 253 --json").exited(0).says("Next: thirdshift run 253");
    assert_eq!(stopped.never_says("also drives").json()["outcome"], "interrupted");
    assert_eq!(s.hub().file(BRANCH, "widget.txt").unwrap(), "half");
    running.wait().interrupted(130);
    s.run("stop 253").exited(0).says("nothing to stop");
    s.hub().release("here");
    s.cd("clone").run("run 253").ready();
}

fn stop_names_the_other_runs_of_the_process(s: &Stage) {
    s.repository([]).agent("implement", "cue here");
    let ticket = s.hub().file_ticket(253, "A part", &[]);
    let running = held(s, "run 253");
    s.run(&format!("stop {ticket}")).exited(0).says("also drives #253");
    running.wait().interrupted(130);
}

fn stop_ends_an_architect(s: &Stage) {
    let running = held(s.repository([]).agent("architect", "cue here"), "architect");
    s.run("stop architect").exited(0).says("Stopped the architect");
    running.wait().interrupted(130);
    s.run("stop architect").refused("no architect");
}

fn old_logs_are_pruned_by_a_later_run(s: &Stage) {
    s.repository([]).agent("implement", "echo 1 > a").agent("implement", "cue here");
    s.run("run 253").ready();
    // As if a day had passed.
    let stamp = s.path("home/.local/state/thirdshift/pruned");
    drop(std::fs::remove_file(&stamp));
    let next = s.hub().file_issue("Another", "");
    let running = held(s.set("logs.keep = '0s'"), &format!("run {next}"));
    running.until(|_| stamp.exists());
    assert_eq!(listed(s, "number"), json!([next]));
    running.signal(Signal::KILL).wait().killed();
}
