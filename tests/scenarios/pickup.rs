//! Pickup.

use fake_gh::*;
use serde_json::{Value, json};

use crate::specs::another_machine;

scenarios![
    an_issue_that_was_done_just_before_the_claim_is_passed_over,
    it_says_why_it_passes_over_an_issue,
    it_takes_the_oldest_first_within_its_limit,
    only_relabelling_has_an_issue_taken_again,
    an_interrupted_run_keeps_its_label_and_resumes,
    two_machines_never_take_the_same_issue,
];

const READY: &str = "ready-for-agent";

fn ready_issue(s: &Stage, author: &str, labeller: &str) -> u32 {
    let mut hub = s.hub();
    let number = hub.file_issue("Add a gadget", "Gadgets too.");
    hub.issue(number).author = author.to_owned();
    hub.label(number, labeller, READY);
    number
}

/// A pass that exits 0.
fn pass(s: &Stage, flags: &str) -> Value {
    s.expect(&[Op::Label, Op::Unlabel, Op::Push, Op::OpenPull, Op::EditPull]);
    s.expect(&[Op::MarkReady, Op::Comment, Op::EditComment]);
    s.run(&format!("pickup --json {flags}")).exited(0).json()
}

fn taken(pass: &Value) -> Value {
    pass["runs"].as_array().into_iter().flatten().map(|run| run["number"].clone()).collect()
}

fn it_says_why_it_passes_over_an_issue(s: &Stage) {
    s.repository([]);
    let [blocked, ticket, held, claimed, open] =
        [(); 5].map(|()| ready_issue(s, COLLEAGUE, COLLEAGUE));
    let [edited, renamed, vouched] = [(); 3].map(|()| ready_issue(s, STRANGER, COLLEAGUE));
    let by_reader = ready_issue(s, READER, READER);
    s.hub().issue(blocked).blocked_by = vec![ISSUE];
    s.hub().issue(ISSUE).sub_issues = vec![ticket];
    s.hub().label(held, COLLEAGUE, "needs-info");
    s.hub().label(claimed, COLLEAGUE, "in-progress");
    s.hub().push("topic", &[("topic.txt", "1")]);
    s.hub().open_pull("topic", &format!("Fixes #{open}"));
    s.hub().edit_body(edited, STRANGER, "Something else.");
    s.hub().edit_title(renamed, STRANGER, "Something else");
    let result = pass(s, "--limit 1");
    let reasons = [
        (blocked, "blocked by #253"),
        (ticket, "a Ticket of #253"),
        (held, "needs-info"),
        (claimed, "in-progress"),
        (open, "is open"),
        (edited, "not a writer's"),
        (renamed, "not a writer's"),
        (by_reader, "not a writer's"),
    ];
    for (at, (number, reason)) in reasons.into_iter().enumerate() {
        let passed = &result["passed_over"][at];
        assert!(
            passed["number"] == number && passed["reason"].to_string().contains(reason),
            "{passed}"
        );
    }
    assert_eq!(taken(&result), json!([vouched]));
}

fn it_takes_the_oldest_first_within_its_limit(s: &Stage) {
    s.repository([]).agent("implement", "cue work; echo 1 > widget.txt");
    let issues = [(); 3].map(|()| ready_issue(s, COLLEAGUE, COLLEAGUE));
    s.hub().hold("work");
    let run = s.start("pickup --limit 2");
    run.until(|hub| hub.waiting("work") == 2).signal(Signal::TERM).wait().interrupted(143);
    let mut branches: Vec<_> = s.hub().sessions().iter().map(|it| it.branch.clone()).collect();
    branches.sort();
    assert_eq!(branches, ["thirdshift/issue-254", "thirdshift/issue-255"]);
    s.hub().release("work");
    assert_eq!(taken(&pass(s, "--issue 256")), json!([issues[2]]));
}

fn only_relabelling_has_an_issue_taken_again(s: &Stage) {
    s.repository([])
        .agent("implement", "echo 'I cannot.'")
        .agent("implement", "echo 1 > widget.txt");
    s.hub().label(ISSUE, COLLEAGUE, READY);
    s.run("pickup --json").failed("0 of 1 Runs");
    assert_eq!(pass(s, "")["cause"], "Nothing to pick up");
    s.hub().label(ISSUE, COLLEAGUE, READY);
    assert_eq!(pass(s, "")["outcome"], "ready");
    assert_eq!(pass(s, "--issue 253")["cause"], "Nothing to pick up");
    s.hub().label(ISSUE, COLLEAGUE, READY);
    s.run("pickup --merge --json").merged();
    s.had_sessions(&["implement"; 2]).saw(Op::OpenPull, 1);
}

fn an_interrupted_run_keeps_its_label_and_resumes(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().label(ISSUE, COLLEAGUE, READY);
    s.hub().hold("test");
    let run = s.start("pickup");
    run.until(|hub| !hub.comments.is_empty()).signal(Signal::INT).wait().interrupted(130);
    assert_eq!(s.hub().labels(ISSUE), &[READY]);
    s.hub().release("test");
    s.run("pickup").ready();
    assert!(s.had_sessions(&["implement"]).hub().labels(ISSUE).is_empty());
}

fn two_machines_never_take_the_same_issue(s: &Stage) {
    s.repository([]).agent("implement", "cue work; echo 1 > widget.txt");
    s.hub().label(ISSUE, COLLEAGUE, READY);
    s.hub().hold("work");
    another_machine(s, "second");
    let second = s.start("pickup");
    let first = s.env_remove("XDG_STATE_HOME").cd("clone").start("pickup");
    s.until(|_| first.has_ended() || second.has_ended());
    let (loser, winner) = if first.has_ended() { (first, second) } else { (second, first) };
    loser.wait().exited(0).says("is claimed by");
    s.hub().release("work");
    winner.wait().ready();
    s.had_sessions(&["implement"]);
}

fn an_issue_that_was_done_just_before_the_claim_is_passed_over(s: &Stage) {
    s.repository([]).hub().label(ISSUE, COLLEAGUE, "ready-for-agent");
    s.hub().on(Event::Before(Op::Claim), |hub| hub.issue(ISSUE).closed = true);
    s.expect(&[Op::Claim]).run("pickup").exited(0).says("taken meanwhile");
    s.had_sessions(&[]);
}
