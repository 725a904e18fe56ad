//! The Pre-review gate and the set-up command.

use fake_gh::*;

use crate::{BRANCH, BREAK, MEND};

scenarios![
    a_failure_is_mended_before_ci_sees_it,
    a_repair_that_mends_nothing_ends_the_run,
    the_command_is_told_what_changed,
    the_branch_cannot_change_the_gate,
    what_the_base_branch_fails_too_is_let_through_unverified,
    a_junit_report_tells_new_failures_from_old,
    a_gate_that_does_not_run_is_unverified,
    what_the_gate_leaves_is_kept_and_not_committed,
    a_timeout_changes_nothing,
    an_interrupted_gate_changes_nothing_and_loses_no_work,
    a_killed_gate_s_files_are_not_committed,
    an_interrupted_base_run_changes_nothing,
    nothing_that_set_up_does_is_committed,
    set_up_is_not_taken_for_the_agent_s_work,
    a_failed_set_up_starts_no_session,
];

fn gate(s: &Stage, command: &str) {
    s.set(&format!("gate.command = '''{command}'''"));
}

fn comment(s: &Stage) -> String {
    s.hub().comments_on(254).remove(0)
}

fn changed_files(s: &Stage) -> String {
    s.hub().git(&["diff", "--name-only", MAIN, BRANCH])
}

fn assert_nothing_happened(s: &Stage) {
    s.saw(Op::OpenPull, 0);
    assert_eq!(s.hub().tip(BRANCH), None);
    assert_eq!(s.sh(&format!("git rev-list --count {MAIN}..{BRANCH}")), "0");
}

fn a_failure_is_mended_before_ci_sees_it(s: &Stage) {
    s.repository([ci(&["test"])]).agent("implement", BREAK).agent("gate-fix", MEND);
    gate(s, "! cat bugs/test");
    let document = s.run("merge-run 253 --json").merged().json();
    assert_eq!(document["gate"]["verified"], true);
    s.had_sessions(&["implement", "gate-fix"]);
    assert!(s.prompts("implement")[0].contains("! cat bugs/test"));
    assert!(s.prompts("gate-fix")[0].contains("expected 3, found 4"));
    assert_eq!(s.hub().happened(Event::Finished("test")), 1);
}

fn a_repair_that_mends_nothing_ends_the_run(s: &Stage) {
    s.repository([ci(&["test"])]).agent("implement", BREAK);
    gate(s, "cue gate; test ! -e bugs/test");
    s.run("run 253").failed("the Pre-review gate fails");
    s.had_sessions(&["implement", "gate-fix"]).saw(Op::OpenPull, 0);
    assert_eq!(s.hub().happened(Event::Cue("gate")), 3, "twice on the work, once on the base");
}

fn the_command_is_told_what_changed(s: &Stage) {
    s.repository([ci(&["test"])]);
    let work = "touch a b 'c d'; git add a; git commit -qm A; git add b; echo more >> README.md";
    s.agent("implement", work);
    gate(s, r#"cue "$(paste -sd, "$THIRDSHIFT_CHANGED_FILES")""#);
    s.run("run 253").ready();
    assert_eq!(s.hub().happened(Event::Cue("README.md,a,b,c d")), 1);
}

fn the_branch_cannot_change_the_gate(s: &Stage) {
    s.repository_with([ci(&["test"])], &[(".thirdshift.toml", "gate.command = 'test ! -d bugs'")]);
    s.agent("implement", &format!("{BREAK}; echo 'gate.enabled = false' > .thirdshift.toml"));
    s.agent("gate-fix", "rm -r bugs");
    s.run("merge-run 253").needs_attention(".thirdshift.toml");
    s.had_sessions(&["implement", "gate-fix"]);
}

fn what_the_base_branch_fails_too_is_let_through_unverified(s: &Stage) {
    s.repository([ci(&["test"])]);
    gate(s, "exit 3");
    s.run("run 253").ready();
    s.had_sessions(&["implement"]);
    assert!(comment(s).contains("unverified (the command fails on the Base branch too)"));
}

fn a_junit_report_tells_new_failures_from_old(s: &Stage) {
    s.repository_with([ci(&["test"])], &[("failing/old", "")]).set("gate.junit = 'report.xml'");
    let case = r#"<testcase name="&"><failure/></testcase>"#;
    let cases =
        format!(r#"echo '<testsuite><testcase name="fine"/>'; ls failing | sed 's|.*|{case}|'"#);
    gate(s, &format!("({cases}; echo '</testsuite>') > report.xml; exit 1"));
    s.agent("implement", "touch widget failing/new").agent("gate-fix", "rm failing/new");
    let document = s.run("run 253 --json").ready().json();
    assert!(s.prompts("gate-fix")[0].contains("failed (new)"));
    assert_eq!(document["gate"]["note"], "also failing on the Base branch: old");
    assert_eq!(changed_files(s), "widget");
}

fn a_gate_that_does_not_run_is_unverified(s: &Stage) {
    s.repository([ci(&["test"])]);
    gate(s, "no-such-runner");
    for (flag, outcome) in [("", "launch-failed"), ("--no-gate", "skipped")] {
        s.hub().issue(ISSUE).body += " And more.";
        let document = s.run(&format!("run 253 --json {flag}")).ready().json();
        assert_eq!(document["gate"]["outcome"], outcome);
        assert!(comment(s).contains(&format!("{outcome}, unverified")));
    }
}

fn what_the_gate_leaves_is_kept_and_not_committed(s: &Stage) {
    s.repository([ci(&["test"])]);
    gate(s, "echo 90% > coverage.txt; echo spoilt > README.md");
    s.run("run 253").ready().says("README.md, coverage.txt");
    assert_eq!(changed_files(s), "issue-253.txt");
    assert_eq!(s.sh("find ~ -path '*/left-by-gate/coverage.txt' -exec cat {} +"), "90%");
}

fn a_timeout_changes_nothing(s: &Stage) {
    s.repository([ci(&["test"])]).set("gate.timeout = '200ms'");
    gate(s, "sleep 600");
    let document = s.run("run 253 --json").failed("timed out").json();
    assert_eq!(document["gate"]["outcome"], "timed-out");
    assert_eq!(document["transition_applied"], false);
    assert_nothing_happened(s);
    s.set("gate = { command = 'true', timeout = '5m' }").run("run 253").ready();
    s.had_sessions(&["implement"]);
}

/// The gate leaves a file and formats the agent's new one, and is then cut short by the signal.
fn cut_short(s: &Stage, signal: Signal) -> Ending<'_> {
    s.repository([ci(&["test"])]);
    gate(s, "touch coverage.txt; echo formatted > issue-253.txt; cue gate");
    s.hub().hold("gate");
    let ending =
        s.start("run 253 --json").until(|hub| hub.waiting("gate") == 1).signal(signal).wait();
    s.until(|hub| hub.waiting("gate") == 0);
    assert_nothing_happened(s);
    s.hub().release("gate");
    s.run("run 253").ready();
    s.had_sessions(&["implement"]);
    assert_eq!(changed_files(s), "issue-253.txt");
    ending
}

fn an_interrupted_gate_changes_nothing_and_loses_no_work(s: &Stage) {
    let document = cut_short(s, Signal::INT).interrupted(130).json();
    assert_eq!(document["gate"]["outcome"], "cancelled");
    assert_eq!(document["gate"]["left"][0], "coverage.txt");
    assert_eq!(document["transition_applied"], false);
}

fn a_killed_gate_s_files_are_not_committed(s: &Stage) {
    cut_short(s, Signal::KILL).killed();
}

fn an_interrupted_base_run_changes_nothing(s: &Stage) {
    s.repository([ci(&["test"])]).agent("implement", BREAK).agent("gate-fix", MEND);
    gate(s, "test ! -e bugs/test && cue passing");
    s.hub().hold("passing");
    let running = s.start("run 253");
    running.until(|hub| hub.waiting("passing") == 1).signal(Signal::INT).wait().interrupted(130);
    assert_nothing_happened(s);
    s.hub().release("passing");
    s.run("run 253").ready();
    s.had_sessions(&["implement", "gate-fix"]);
}

const INSTALL: &str = "setup.command = 'mkdir deps; touch deps/a; echo rewritten > README.md'";

fn nothing_that_set_up_does_is_committed(s: &Stage) {
    s.repository([ci(&["test"])]).set(INSTALL).agent("implement", "mv deps/a deps/b; touch widget");
    s.run("run 253").ready();
    assert_eq!(changed_files(s), "widget");
    assert!(s.prompts("implement")[0].contains("set-up command left: deps/"));
}

fn set_up_is_not_taken_for_the_agent_s_work(s: &Stage) {
    s.repository([ci(&["test"])]).set(INSTALL).agent("implement", "echo 'It cannot be done.'");
    s.run("run 253").failed("It cannot be done.");
    assert_eq!(s.hub().tip(BRANCH), None);
}

fn a_failed_set_up_starts_no_session(s: &Stage) {
    s.repository([ci(&["test"])]).set("setup.command = 'echo x > README.md; echo no disk; false'");
    s.run("run 253").failed("no disk");
    s.had_sessions(&[]);
    assert_eq!(s.hub().tip(BRANCH), None);
}
