//! The Completion gate.

use fake_gh::*;
use serde_json::json;

use crate::{BREAK, MEND};

scenarios![
    the_comment_shows_each_criterion,
    no_validate_is_on_record,
    an_unmet_criterion_gets_one_repair,
    a_missing_answer_is_asked_for_once_more,
    no_proof_passes_without_the_sandbox,
    unchanged_needs_something_that_checks_it,
    a_repair_overtakes_a_validation,
    a_validation_that_is_cut_short_is_made_again,
    a_signed_out_validator_ends_the_run_at_once,
    the_spending_cap_holds_for_the_validator;
    with_real_tools:
    a_failed_proof_starts_a_repair_and_a_new_validation,
    a_proof_that_passes_on_the_base_cannot_turn_static,
    a_new_test_does_not_fail_on_the_base_by_being_absent,
    every_execution_starts_from_a_clean_checkout,
    a_bug_needs_a_proof,
    a_merge_of_the_base_branch_calls_only_for_the_proofs,
    a_failed_set_up_is_not_tried_for_each_proof,
];

/// A validator's script, which finds each criterion met: its kind, its command and its files.
pub fn finds(criteria: &[(&str, &str, &[&str])]) -> String {
    let criteria = criteria.iter().zip(1..).map(|((kind, command, files), id)| {
        json!({"id": id, "kind": kind, "met": true, "reason": "So.", "command": command, "files": files})
    });
    format!("cat <<'END'\n{}\nEND", json!({"criteria": criteria.collect::<Vec<_>>()}))
}

fn proves(command: &str) -> String {
    finds(&[("behavioral", command, &[])])
}

fn reads() -> String {
    finds(&[("static", "", &[])])
}

fn validations(s: &Stage) -> usize {
    s.prompts("validate").len()
}

fn two_criteria(s: &Stage) {
    s.hub().issue(ISSUE).body =
        "**Acceptance criteria**\r\n- [ ] It counts\r\n- [ ] It sums\r\n\r\nOut of scope:\r\n- Speed".into();
}

fn the_comment_shows_each_criterion(s: &Stage) {
    two_criteria(s.repository([ci(&["test"])]));
    s.run("run 253").ready();
    let comment = s.hub().comments_on(254).remove(0);
    for criterion in ["It counts", "It sums"] {
        assert!(comment.contains(&format!("| {criterion} | passed (static, judged by a model)")));
    }
    assert!(!comment.contains("Speed"));
}

fn no_validate_is_on_record(s: &Stage) {
    s.repository([ci(&["test"])]);
    let document = s.run("merge-run 253 --no-validate --json").merged().json();
    assert_eq!(document["validation"]["outcome"], "not-validated");
    assert!(s.hub().comments_on(254)[0].contains("not validated"));
    assert_eq!(validations(s), 0);
}

fn an_unmet_criterion_gets_one_repair(s: &Stage) {
    s.repository([ci(&["test"])]);
    let unmet =
        r#"{"criteria": [{"id": 1, "kind": "static", "met": false, "reason": "No count."}]}"#;
    s.agent("validate", &format!("echo '{unmet}'"));
    s.run("merge-run 253").failed("the Completion gate fails");
    s.had_sessions(&["implement", "criteria-fix"]);
    assert!(s.prompts("criteria-fix")[0].contains("No count."));
    assert_eq!(validations(s), 1);
}

fn a_missing_answer_is_asked_for_once_more(s: &Stage) {
    s.repository([ci(&["test"])]).agent("validate", "exit 1").agent("validate", "echo Looks fine.");
    s.run("merge-run 253").needs_attention("inconclusive");
    s.had_sessions(&["implement"]);
    assert_eq!(validations(s), 2);
}

fn no_proof_passes_without_the_sandbox(s: &Stage) {
    s.repository([ci(&["test"])]).agent("validate", &proves("cue proof"));
    s.run("merge-run 253").needs_attention("inconclusive").says("No sandbox");
    assert_eq!((validations(s), s.hub().happened(Event::Cue("proof"))), (1, 0));
}

fn unchanged_needs_something_that_checks_it(s: &Stage) {
    s.repository([]).agent("validate", &finds(&[("unchanged", "", &[])]));
    s.run("merge-run 253").needs_attention("inconclusive");
    s.set("gate.command = 'true'").run("merge-run 253").merged();
}

fn a_repair_overtakes_a_validation(s: &Stage) {
    s.repository([ci(&["test"])]).agent("implement", BREAK).agent("ci-fix", MEND);
    s.agent("validate", "cue first").agent("validate", &reads());
    s.hub().hold("first");
    s.hub().hold("test");
    s.hub().on(Event::Cue("first"), |hub| hub.release("test"));
    s.run("merge-run 253").merged();
    s.until(|hub| hub.waiting("first") == 0);
    assert_eq!(validations(s), 2);
}

fn a_validation_that_is_cut_short_is_made_again(s: &Stage) {
    s.repository([ci(&["test"])]).agent("validate", &format!("cue reading; {}", reads()));
    s.hub().hold("reading");
    let cut_short = |signal| {
        let running = s.start("merge-run 253");
        let ending = running.until(|hub| hub.waiting("reading") == 1).signal(signal).wait();
        s.until(|hub| hub.waiting("reading") == 0);
        ending
    };
    cut_short(Signal::KILL).killed();
    cut_short(Signal::INT).interrupted(130);
    s.hub().release("reading");
    s.run("merge-run 253").merged();
    s.had_sessions(&["implement"]);
    assert_eq!(s.sh("git worktree list | wc -l"), "1");
}

/// A `claude` that implements for a dollar, and whose validation ends with this result.
fn claude(s: &Stage, validation: &str) {
    let script = format!(
        r#"#!/bin/sh
        case $THIRDSHIFT_SESSION in
        implement) touch widget; echo '{{"type": "result", "result": "Done.", "total_cost_usd": 1}}';;
        validate) cue validate; echo '{{"type": "result", {validation}}}'; exit 1;;
        esac"#
    );
    s.repository([ci(&["test"])]).write("tools/claude", &script).unset("agent");
}

fn a_signed_out_validator_ends_the_run_at_once(s: &Stage) {
    claude(s, r#""is_error": true, "api_error_status": 401"#);
    s.hub().hold("test");
    s.run("merge-run 253").failed("claude is not signed in").says("claude auth login");
    assert_eq!(s.hub().happened(Event::Cue("validate")), 1);
}

fn the_spending_cap_holds_for_the_validator(s: &Stage) {
    claude(s, r#""is_error": false"#);
    s.set("agent.max_cost = 1").run("merge-run 253").failed("spending cap");
    assert_eq!(s.hub().happened(Event::Cue("validate")), 0);
}

fn a_failed_proof_starts_a_repair_and_a_new_validation(s: &Stage) {
    s.repository([ci(&["test"])]).sandboxed().agent("validate", &proves("cat count.txt"));
    s.agent("criteria-fix", "echo 3 > count.txt");
    s.run("merge-run 253").merged();
    s.had_sessions(&["implement", "criteria-fix"]);
    assert!(s.prompts("criteria-fix")[0].contains("count.txt: No such file"));
    assert_eq!(validations(s), 2);
}

fn a_proof_that_passes_on_the_base_cannot_turn_static(s: &Stage) {
    s.repository([ci(&["test"])]).sandboxed();
    s.agent("validate", &proves("true")).agent("validate", &reads());
    s.run("merge-run 253").needs_attention("inconclusive");
    s.had_sessions(&["implement"]);
    assert!(s.prompts("validate")[1].contains("also passes on the base"));
}

fn a_new_test_does_not_fail_on_the_base_by_being_absent(s: &Stage) {
    s.repository([ci(&["test"])]).sandboxed().agent("validate", &proves("sh tests/count.sh"));
    s.agent("implement", "mkdir tests; echo true > tests/count.sh");
    s.run("merge-run 253").needs_attention("also passes on the base");
}

fn every_execution_starts_from_a_clean_checkout(s: &Stage) {
    two_criteria(s.repository([ci(&["test"])]).sandboxed());
    let writes = "! grep added README.md && echo added >> README.md && mkdir own && touch own/test";
    let (first, second) = (format!("{writes} && ls deps issue-253.txt"), "test ! -e own");
    s.set("setup.command = 'touch deps'");
    s.agent("validate", &finds(&[("behavioral", &first, &[]), ("behavioral", second, &[])]));
    let document = s.run("run 253 --json").needs_attention("inconclusive").json();
    let findings = &document["validation"]["criteria"];
    assert_eq!(findings[0]["result"], "passed");
    assert!(findings[1]["reason"].as_str().unwrap().contains("also passes on the base"));
}

fn a_bug_needs_a_proof(s: &Stage) {
    s.repository([ci(&["test"])]).sandboxed();
    s.hub().issue(ISSUE).labels.push("Type: Bug".into());
    s.agent("validate", &reads()).agent("validate", &proves("cat issue-253.txt"));
    s.run("merge-run 253").merged();
    assert_eq!(validations(s), 2);
}

fn a_merge_of_the_base_branch_calls_only_for_the_proofs(s: &Stage) {
    s.repository([ci(&["test"])]).sandboxed();
    s.agent("validate", &format!("cue reading; {}", proves("cat issue-253.txt")));
    s.hub().hold("reading");
    let running = s.start("merge-run 253");
    running.until(|hub| hub.waiting("reading") == 1);
    s.hub().push(MAIN, &[("other.txt", "")]);
    running.until_it_says("Merging in main");
    s.hub().release("reading");
    running.wait().merged().says("running the proofs again");
    assert_eq!(validations(s), 1);
}

fn a_failed_set_up_is_not_tried_for_each_proof(s: &Stage) {
    two_criteria(s.repository([ci(&["test"])]).sandboxed());
    s.set("setup.command = 'cue set-up; test ! -e issue-253.txt'");
    s.agent("validate", &finds(&[("behavioral", "ls a", &[]), ("behavioral", "ls b", &[])]));
    s.run("run 253").needs_attention("the set-up command");
    assert_eq!(s.hub().happened(Event::Cue("set-up")), 2, "in the worktree, and on the head");
}
