//! Signals and kills at awkward moments, and what the same command does next.

use fake_gh::*;

use crate::{BRANCH, BREAK, MEND};

scenarios![
    an_interrupted_session_is_saved_and_carried_on,
    a_signal_in_preflight_leaves_nothing,
    a_signal_while_the_claim_is_taken_leaves_none,
    a_signal_in_set_up_commits_none_of_its_files,
    a_signal_in_a_conflict_pushes_no_marker,
    a_signal_while_the_pull_request_opens_makes_it_a_draft,
    a_signal_ends_an_outage,
    a_second_signal_skips_a_slow_hook_and_keeps_the_work,
    a_signal_ends_a_hook_of_a_merge,
    a_kill_leaves_no_hook_running,
    a_killed_repair_outlives_gc_and_stale_locks,
    a_pull_request_that_ended_meanwhile_is_not_opened_again,
    an_unusable_state_folder_is_named_and_loses_nothing,
    notify_hears_of_every_ending_and_changes_none;
    with_real_tools:
    a_full_disk_is_named_and_loses_nothing,
    a_read_only_state_folder_is_refused_up_front,
];

/// Starts a command, and waits until a script is held in `cue <name>`.
pub fn held_at<'a>(s: &'a Stage, name: &str, line: &str) -> Running<'a> {
    s.hub().hold(name);
    let running = s.start(line);
    running.until(|hub| hub.waiting(name) == 1);
    running
}

/// Sends the signal there, and checks that the script is ended.
pub fn signal_at<'a>(s: &'a Stage, name: &str, signal: Signal, line: &str) -> Ending<'a> {
    let ending = held_at(s, name, line).signal(signal).wait();
    s.until(|hub| hub.waiting(name) == 0);
    s.hub().release(name);
    ending
}

pub fn main_moves_during_the_session(s: &Stage, files: Files<'static>) {
    s.hub().on(Event::Session("implement"), |hub| drop(hub.push(MAIN, files)));
}

fn an_interrupted_session_is_saved_and_carried_on(s: &Stage) {
    s.repository([]).agent("implement", "echo more >> widget.txt; cue work");
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 143)] {
        signal_at(s, "work", signal, "run 253").interrupted(code).says("Next: thirdshift run 253");
        assert!(s.hub().claims().is_empty());
        assert!(s.hub().labels(ISSUE).is_empty());
    }
    assert_eq!(s.hub().file(BRANCH, "widget.txt").unwrap().lines().count(), 3);
    s.run("run 253").ready().says("Resuming");
}

fn a_signal_in_preflight_leaves_nothing(s: &Stage) {
    s.repository([]).hub().fault(Op::Fetch, Fault::Hang);
    let running = s.start("run 253");
    running.until(|hub| !hub.requests(Op::Fetch).is_empty()).signal(Signal::INT).wait().exited(130);
    s.saw(Op::Claim, 0).had_sessions(&[]);
}

fn a_signal_while_the_claim_is_taken_leaves_none(s: &Stage) {
    s.repository([]);
    // The ref has moved, and the pusher has not heard.
    let hook = "#!/bin/sh\nrm \"$0\"; cue claimed\n";
    s.write("origin.git/hooks/post-receive", hook);
    signal_at(s, "claimed", Signal::INT, "run 253").exited(130);
    assert!(s.hub().claims().is_empty());
}

fn a_signal_in_set_up_commits_none_of_its_files(s: &Stage) {
    s.repository([]).set("setup.command = 'echo x > installed.txt; cue set-up'");
    signal_at(s, "set-up", Signal::INT, "run 253").interrupted(130);
    s.saw(Op::Push, 0).run("run 253").ready();
    assert_eq!(s.hub().file(BRANCH, "installed.txt"), None);
}

fn a_signal_in_a_conflict_pushes_no_marker(s: &Stage) {
    s.repository([]).agent("implement", "echo ours > widget.txt");
    main_moves_during_the_session(s, &[("widget.txt", "theirs\n")]);
    s.agent("conflict", "echo begun > notes.txt; cue conflict");
    s.agent("conflict", "echo both > widget.txt");
    signal_at(s, "conflict", Signal::TERM, "merge-run 253").interrupted(143);
    assert_eq!(s.hub().file(BRANCH, "widget.txt").unwrap(), "ours");
    s.sh("git gc -q --prune=now");
    assert_eq!(s.run("merge-run 253 --json").merged().json()["repairs"], 1);
    assert_eq!(s.hub().file(MAIN, "widget.txt").unwrap(), "both");
    assert_eq!(s.hub().file(MAIN, "notes.txt").unwrap(), "begun");
}

fn a_signal_while_the_pull_request_opens_makes_it_a_draft(s: &Stage) {
    s.repository([ci(&["test"])]).hub().fault(Op::OpenPull, Fault::LoseReply);
    s.hub().on(Event::After(Op::OpenPull), |hub| hub.signal(Signal::INT));
    assert!(s.run("run 253").interrupted(130).pull().draft);
    assert_eq!(s.run("run 253").ready().pull().number, 254);
}

fn a_signal_ends_an_outage(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().on(Event::After(Op::OpenPull), |hub| {
        hub.fault(Select::Any, Fault::BadGateway).always();
    });
    let running = s.start("merge-run 253");
    running.until_it_says("not answering").signal(Signal::INT).wait().interrupted(130);
    s.hub().mend();
    s.run("merge-run 253").merged();
    s.had_sessions(&["implement"]).saw(Op::OpenPull, 1);
}

fn a_second_signal_skips_a_slow_hook_and_keeps_the_work(s: &Stage) {
    s.repository([]).write("clone/.git/hooks/pre-commit", "#!/bin/sh\ncue hook\n");
    s.agent("implement", "echo 1 > widget.txt; cue work").agent("implement", "true");
    s.hub().hold("hook");
    let running = held_at(s, "work", "run 253");
    running.signal(Signal::INT).until(|hub| hub.waiting("hook") == 1);
    running.signal(Signal::INT).wait().interrupted(130).says("The worktree is kept");
    s.until(|hub| hub.waiting("hook") == 0);
    s.hub().release("hook");
    s.run("run 253").ready();
    assert!(s.hub().file(BRANCH, "widget.txt").is_some());
}

fn a_signal_ends_a_hook_of_a_merge(s: &Stage) {
    s.repository([]).write("clone/.git/hooks/pre-merge-commit", "#!/bin/sh\ncue hook\n");
    main_moves_during_the_session(s, &[("other.txt", "")]);
    signal_at(s, "hook", Signal::INT, "merge-run 253").interrupted(130);
    s.run("merge-run 253").merged();
    s.had_sessions(&["implement"]);
}

fn a_kill_leaves_no_hook_running(s: &Stage) {
    s.repository([]);
    main_moves_during_the_session(s, &[("other.txt", "")]);
    for hook in ["pre-commit", "commit-msg", "pre-merge-commit", "pre-push"] {
        s.write(&format!("clone/.git/hooks/{hook}"), &format!("#!/bin/sh\ncue {hook}\n"));
        signal_at(s, hook, Signal::KILL, "merge-run 253").killed();
    }
    s.run("merge-run 253").merged();
    s.had_sessions(&["implement"]);
}

fn a_killed_repair_outlives_gc_and_stale_locks(s: &Stage) {
    s.repository([]).set("gate.command = 'test ! -e bugs/test'").agent("implement", BREAK);
    s.agent("gate-fix", "cue repair").agent("gate-fix", MEND);
    signal_at(s, "repair", Signal::KILL, "run 253").killed();
    s.sh("git gc -q --prune=now; cd .git/refs/thirdshift
          mkdir -p tips/thirdshift fetched/run-253
          touch tips/thirdshift/issue-253.lock fetched/run-253/base.lock ../../worktrees/issue-253/index.lock");
    s.hub().push(MAIN, &[("other.txt", "")]);
    assert_eq!(s.run("run 253 --json").ready().json()["repairs"], 1);
}

fn a_pull_request_that_ended_meanwhile_is_not_opened_again(s: &Stage) {
    s.repository([]).hub().fault(Op::OpenPull, Fault::KillAfter);
    s.run("merge-run 253").killed();
    s.hub().close_pull(254);
    s.run("merge-run 253").failed("closed the pull request");
    s.saw(Op::OpenPull, 1);
}

fn an_unusable_state_folder_is_named_and_loses_nothing(s: &Stage) {
    s.repository([]).env("XDG_STATE_HOME", s.path("state"));
    s.write("state", "").run("run 253").refused("XDG_STATE_HOME").says("cannot use");
    s.sh("rm ../state");
    // The gate's log has nowhere to go.
    let block =
        "logs=$XDG_STATE_HOME/thirdshift/runs/*/*/*/253/logs; cd $logs/..; rm -r logs; touch logs";
    s.set("gate.command = 'true'").agent("implement", &format!("echo 1 > widget.txt; {block}"));
    s.run("run 253").failed("cannot use");
    assert!(s.hub().file(BRANCH, "widget.txt").is_some());
}

/// Runs a script with the state folder mounted so, and gives all that it prints.
fn with_state_on(s: &Stage, mount: &str, script: &str) -> String {
    s.env("XDG_STATE_HOME", s.path("state")).env("PRODUCT", env!("CARGO_BIN_EXE_thirdshift"));
    s.sh(&format!(
        "mkdir ../state; bwrap --dev-bind / / {mount} $XDG_STATE_HOME sh -c '{script}' 2>&1"
    ))
}

fn a_full_disk_is_named_and_loses_nothing(s: &Stage) {
    s.repository([]).expect(&[Op::Push, Op::OpenPull, Op::Comment, Op::EditComment]);
    s.expect(&[Op::Label, Op::Unlabel]);
    // The message is too long for the room that the Journal has left in its last block.
    let fill = "cat /dev/zero > $XDG_STATE_HOME/ballast || seq 2000";
    s.agent("implement", &format!("echo 1 > widget.txt; {fill}")).agent("implement", "true");
    let twice = "$PRODUCT run 253; echo exit $?; rm $XDG_STATE_HOME/ballast; $PRODUCT run 253";
    let said = with_state_on(s, "--size 2000000 --tmpfs", twice);
    for words in ["No space left on device", "Free some space", "exit 1", "Ready for review"] {
        assert!(said.contains(words), "no {words:?} in {said}");
    }
    assert!(s.hub().file(BRANCH, "widget.txt").is_some() && s.hub().claims().is_empty());
}

fn a_read_only_state_folder_is_refused_up_front(s: &Stage) {
    s.repository([]);
    let said = with_state_on(s, "--ro-bind $XDG_STATE_HOME", "$PRODUCT run 253; echo exit $?");
    assert!(said.contains("Read-only file system") && said.ends_with("exit 2"), "{said}");
    s.saw(Op::Claim, 0);
}

fn notify_hears_of_every_ending_and_changes_none(s: &Stage) {
    s.repository([]).set("notify.command = 'cat >> ../heard; exit 7'");
    s.agent("implement", "echo 1 > widget.txt; cue work");
    let interrupted = signal_at(s, "work", Signal::TERM, "run 253 --json").interrupted(143);
    let ready = s.run("run 253 --json").ready().says("notify.command exited with status 7");
    let heard = s.sh("cat ../heard");
    let heard: Vec<serde_json::Value> = heard.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(heard, [interrupted.json(), ready.json()]);
}
