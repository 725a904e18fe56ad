//! The Base fix. The job `test` fails on main.

use fake_gh::*;

use crate::MEND;
use crate::specs::{another_machine, spec};

scenarios![
    it_is_offered_and_then_mends_the_base,
    tickets_share_one_on_the_specs_base,
    machines_share_one,
    one_that_failed_is_not_paid_for_again,
    it_starts_none_of_its_own,
    a_killed_one_resumes,
    an_interrupted_one_is_carried_on_by_a_run_that_waited,
];

/// Scripts the Base fix, whose issue will have this number.
fn broken(s: &Stage, issue: u32, script: &str) {
    s.repository_with([ci(&["test"])], &[("bugs/test", "expected 3, found 4")]);
    s.agent(&format!("thirdshift/issue-{issue}:implement"), script);
    s.expect(&[Op::Merge, Op::CloseIssue, Op::DeleteBranch]);
}

fn it_is_offered_and_then_mends_the_base(s: &Stage) {
    broken(s, 255, MEND);
    s.run("run 253").failed("also fails on main").says("--base-fix");
    s.saw(Op::FileIssue, 0).run("run 253 --base-fix").ready();
    s.saw(Op::FileIssue, 1).saw(Op::Merge, 1);
    assert!(s.hub().issue(255).closed && s.hub().file(MAIN, "bugs/test").is_none());
}

fn tickets_share_one_on_the_specs_base(s: &Stage) {
    broken(s, 258, MEND);
    spec(s, &[&[], &[]]);
    s.hub().hold("test");
    s.hub().on_nth(2, Event::After(Op::OpenPull), |hub| hub.release("test"));
    s.run("run 253 --base-fix").ready();
    s.saw(Op::FileIssue, 1).had_sessions(&["implement", "implement", "implement", "spec-review"]);
    assert!(s.hub().file(MAIN, "bugs/test").is_none());
}

/// One machine is in the middle of the Base fix, and a second one waits for it.
fn two_machines(s: &Stage) -> (Running<'_>, Running<'_>) {
    broken(s, 256, "cue fix; rm bugs/test");
    s.hub().file_issue("Add a gadget", "Gadgets too.");
    s.hub().hold("fix");
    let first = s.start("run 253 --base-fix");
    first.until(|hub| hub.waiting("fix") == 1);
    another_machine(s, "second");
    let second = s.start("run 254 --base-fix");
    second.until_it_says("Base fix");
    (first, second)
}

fn machines_share_one(s: &Stage) {
    let (first, second) = two_machines(s);
    s.hub().release("fix");
    first.wait().ready();
    second.wait().ready();
    s.saw(Op::FileIssue, 1).had_sessions(&["implement"; 3]);
}

fn an_interrupted_one_is_carried_on_by_a_run_that_waited(s: &Stage) {
    let (first, second) = two_machines(s);
    first.signal(Signal::INT).wait().interrupted(130);
    s.hub().release("fix");
    second.wait().ready();
    s.saw(Op::FileIssue, 1).saw(Op::Merge, 1);
}

fn one_that_failed_is_not_paid_for_again(s: &Stage) {
    broken(s, 256, "echo 'I cannot.'");
    s.hub().file_issue("Add a gadget", "Gadgets too.");
    s.run("run 253 --base-fix").failed("also fails on main").says("I cannot.");
    s.run("run 254 --base-fix").failed("issues/256 is labelled ready-for-human");
    s.saw(Op::FileIssue, 1).had_sessions(&["implement"; 3]);
}

fn it_starts_none_of_its_own(s: &Stage) {
    s.repository_with([ci(&["test", "lint"])], &[("bugs/test", "expected 3, found 4")]);
    s.agent("thirdshift/issue-255:implement", MEND);
    s.hub().on(Event::After(Op::FileIssue), |hub| drop(hub.push(MAIN, &[("bugs/lint", "x")])));
    s.run("run 253 --base-fix").failed("also fails on main").says("#255 Failed: CI red on lint");
    s.saw(Op::FileIssue, 1).had_sessions(&["implement"; 2]);
}

fn a_killed_one_resumes(s: &Stage) {
    broken(s, 255, MEND);
    for op in [Op::FileIssue, Op::OpenPull] {
        s.hub().fault(op, Fault::KillAfter);
        s.run("merge-run 253 --base-fix").killed();
    }
    s.run("merge-run 253 --base-fix").merged();
    s.saw(Op::FileIssue, 1).had_sessions(&["implement"; 2]);
}
