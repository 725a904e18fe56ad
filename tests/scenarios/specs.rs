//! Spec runs. Issue 253 is the Spec, and its Tickets count from 254.

use fake_gh::Outcome::{Fail, Pass};
use fake_gh::*;

use crate::{BRANCH, BREAK};

scenarios![
    a_ready_spec_is_not_reviewed_again,
    an_unfinished_spec_is_reviewed_though_somebody_marked_it_ready,
    a_late_ticket_holds_the_spec_back,
    a_ticket_gets_the_code_of_a_blocker_outside_the_spec,
    repair_takes_no_settings_from_a_spec_branch,
    eight_tickets_cost_nine_ci_cycles,
    a_ticket_starts_on_its_blockers_code_and_waits_on_ci_without_a_slot,
    only_a_conflict_sends_a_ticket_round,
    the_spec_pr_covers_absent_ci_and_gets_the_check_rerun,
    trouble_stops_only_what_it_blocks,
    the_graph_is_read_again_as_tickets_end,
    a_refused_graph_is_not_a_complete_spec,
    a_killed_spec_run_resumes,
    an_interrupted_spec_run_continues_on_another_machine,
    a_ticket_takes_its_settings_from_the_specs_base,
    a_label_does_not_vouch_for_a_ticket_edited_later,
];

/// Makes issue 253 a Spec, with a Ticket for each list of blockers.
pub fn spec(s: &Stage, blockers: &[&[u32]]) {
    for (blocked_by, n) in blockers.iter().zip(1..) {
        s.hub().file_ticket(ISSUE, &format!("Part {n}"), blocked_by);
    }
    s.expect(&[Op::Merge, Op::CloseIssue, Op::DeleteBranch]);
}

/// From now on, commands have no Journal, worktree or branch of the earlier ones.
pub fn another_machine(s: &Stage, name: &str) {
    s.env("XDG_STATE_HOME", s.path(&format!("{name}-state"))).cd("");
    s.sh(&format!("git clone -q --depth 1 --template= git@github.com:{REPOSITORY}.git {name}"));
    s.cd(name);
}

fn session(ticket: u32, kind: &str) -> String {
    format!("thirdshift/issue-{ticket}:{kind}")
}

fn board(s: &Stage) -> String {
    let [board] = s.hub().comments_on(ISSUE).try_into().expect("one comment on the Spec");
    board
}

fn eight_tickets_cost_nine_ci_cycles(s: &Stage) {
    s.repository([ci(&["test"])]);
    spec(s, &[&[], &[], &[], &[], &[], &[254], &[255, 256], &[259]]);
    let pull = s.run("merge-run 253").merged().pull();
    assert_eq!((pull.branch.as_str(), pull.number), (BRANCH, s.hub().last_pull()));
    assert_eq!(s.hub().runs.iter().filter(|run| run.event() == "pull_request").count(), 9);
    s.had_sessions(&[["implement"; 8].as_slice(), &["spec-review"]].concat());
    assert!((254..262).all(|n| s.hub().file(MAIN, &format!("issue-{n}.txt")).is_some()));
    assert!(s.hub().issues.values().all(|issue| issue.closed && issue.labels.is_empty()));
    assert_eq!(s.hub().branches(), [MAIN]);
    for part in ["8 of 8", "- [x] #261 Part 8", "```mermaid", "t5 --> t7", ":::landed"] {
        assert!(board(s).contains(part), "{part}");
    }
}

fn a_ticket_starts_on_its_blockers_code_and_waits_on_ci_without_a_slot(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().rules.disabled_methods = vec![Method::Merge, Method::Rebase];
    spec(s, &[&[255], &[], &[]]);
    s.agent(&session(254, "implement"), "cp issue-255.txt copy.txt");
    s.hub().hold("test");
    let run = s.start("run 253 --parallel 1");
    run.until(|hub| hub.pulls.len() == 2);
    s.had_sessions(&["implement"; 2]).hub().release("test");
    run.wait().ready();
    assert_eq!(s.hub().file(BRANCH, "copy.txt").unwrap(), "done");
}

fn only_a_conflict_sends_a_ticket_round(s: &Stage) {
    s.repository([ci(&["test"])]);
    spec(s, &[&[], &[]]);
    s.agent("implement", "git branch --show-current > README.md");
    s.agent("conflict", "echo both > README.md");
    s.hub().hold("test");
    s.hub().on_nth(2, Event::After(Op::OpenPull), |hub| hub.release("test"));
    s.run("run 253").ready();
    s.had_sessions(&["implement", "implement", "conflict", "spec-review"]);
    assert_eq!(s.hub().file(BRANCH, "README.md").unwrap(), "both");
}

fn the_spec_pr_covers_absent_ci_and_gets_the_check_rerun(s: &Stage) {
    s.hub().rules.required_checks = vec!["test"];
    s.repository([Workflow { only_into_main: true, ..ci(&["test"]) }]);
    spec(s, &[&[]]);
    s.hub().script("test", [Fail, Pass]);
    s.run("merge-run 253").merged().says("#254 CI absent").says("#253 Check re-run of test");
    s.had_sessions(&["implement", "spec-review", "ci-fix"]).saw(Op::Rerun, 1);
}

fn trouble_stops_only_what_it_blocks(s: &Stage) {
    s.repository([ci(&["test"])]);
    spec(s, &[&[], &[], &[255], &[258], &[257], &[], &[], &[], &[], &[], &[], &[]]);
    let outside = s.hub().file_issue("Elsewhere", "");
    s.hub().issue(259).blocked_by = vec![outside];
    s.hub().issue(260).repository = "acme/gadgets";
    s.hub().file_ticket(261, "Nested", &[]);
    let labels = ["needs-info", "Needs-Triage", "ready-for-human", "wontfix"];
    (262..).zip(labels).for_each(|(n, label)| s.hub().label(n, COLLEAGUE, label));
    s.agent(&session(255, "implement"), "echo 'I cannot.'");
    let pull = s.run("merge-run 253").failed("11 of 12 Tickets did not land").pull();
    assert!(pull.draft && pull.is_open());
    let reasons = [
        "- [x] #254",
        "changed nothing: I cannot.",
        "blocked by #255",
        "cycle of blockers: #257, #258",
        "blocked by #266, outside the Spec",
        "another repository",
        "nested Spec",
    ];
    for reason in reasons.iter().chain(&labels) {
        assert!(pull.body.contains(reason) && board(s).contains(reason), "{reason}");
    }
    s.had_sessions(&["implement"; 2]);
}

fn the_graph_is_read_again_as_tickets_end(s: &Stage) {
    s.repository([ci(&["test"])]);
    spec(s, &[&[], &[], &[254], &[]]);
    s.agent(&session(254, "implement"), "echo 'I cannot.'");
    s.agent(&session(255, "implement"), "cue slow; echo 1 > slow.txt");
    s.hub().label(257, COLLEAGUE, "needs-info");
    s.hub().hold("slow");
    let run = s.start("run 253");
    run.until_it_says("#254 Failed");
    s.hub().issue(254).closed = true;
    s.hub().unlabel(257, "needs-info");
    let added = s.hub().file_ticket(ISSUE, "One more", &[]);
    s.hub().release("slow");
    run.wait().ready();
    for n in [256, 257, added] {
        assert!(s.hub().file(BRANCH, &format!("issue-{n}.txt")).is_some());
    }
}

fn a_refused_graph_is_not_a_complete_spec(s: &Stage) {
    s.repository([ci(&["test"])]);
    spec(s, &[&[], &[254]]);
    s.hub().on(Event::After(Op::Merge), |hub| hub.missing_fields = vec!["subIssues"]);
    s.run("run 253").ready();
    assert!(s.hub().file(BRANCH, "issue-255.txt").is_some());
}

fn a_killed_spec_run_resumes(s: &Stage) {
    s.repository([ci(&["test"])]);
    spec(s, &[&[], &[254]]);
    for op in [Op::OpenPull, Op::Merge, Op::CloseIssue, Op::OpenPull, Op::OpenPull, Op::Merge] {
        s.hub().fault(op, Fault::KillAfter);
        s.run("merge-run 253").killed();
    }
    s.run("merge-run 253").merged();
    s.had_sessions(&["implement", "implement", "spec-review"])
        .saw(Op::OpenPull, 3)
        .saw(Op::Merge, 3);
    assert!(s.hub().issues.values().all(|issue| issue.closed && issue.labels.is_empty()));
    assert!(board(s).contains("2 of 2"));
}

fn an_interrupted_spec_run_continues_on_another_machine(s: &Stage) {
    s.repository([ci(&["test"])]);
    spec(s, &[&[], &[254], &[]]);
    s.hub().label(256, COLLEAGUE, "needs-info");
    s.agent(&session(255, "implement"), "echo 1 > half.txt; cue half");
    s.agent(&session(255, "implement"), "cp half.txt whole.txt");
    s.hub().hold("half");
    let first = s.start("run 253");
    first.until(|hub| hub.waiting("half") == 1).signal(Signal::INT).wait().interrupted(130);
    assert!(board(s).contains("#255 Part 2 (waiting)"));

    another_machine(s, "second");
    let draft = s.run("run 253").needs_attention("#256").pull();
    s.hub().unlabel(256, "needs-info");
    let pull = s.run("run 253").ready().pull();
    assert!(draft.draft && pull.number == draft.number && !pull.body.contains("not complete"));
    assert!(s.hub().file(BRANCH, "whole.txt").is_some() && board(s).contains("3 of 3"));
    s.had_sessions(&["implement", "implement", "implement", "implement", "spec-review"]);
}

fn a_ticket_takes_its_settings_from_the_specs_base(s: &Stage) {
    s.repository_with([ci(&["test"])], &[(".thirdshift.toml", "budget.repairs = 0")]);
    spec(s, &[&[]]);
    s.hub().push(BRANCH, &[(".thirdshift.toml", "ci.ignore = ['test']")]);
    s.agent("implement", BREAK);
    s.run("run 253").failed("#254").says("all 0 Repairs are spent");
    s.saw(Op::Merge, 0);
}

fn a_label_does_not_vouch_for_a_ticket_edited_later(s: &Stage) {
    s.repository([ci(&["test"])]);
    spec(s, &[&[], &[]]);
    (254..=255).for_each(|n| s.hub().issue(n).author = STRANGER.to_owned());
    s.hub().label(ISSUE, COLLEAGUE, "ready-for-agent");
    s.hub().edit_body(255, STRANGER, "Something else.");
    s.run("pickup").needs_attention("#255 held: its text is not a writer's");
    s.had_sessions(&["implement"]);
}

fn a_ready_spec_is_not_reviewed_again(s: &Stage) {
    spec(s.repository([]), &[&[]]);
    s.run("run 253").ready();
    s.run("merge-run 253").merged();
    s.had_sessions(&["implement", "spec-review"]);
}

fn a_late_ticket_holds_the_spec_back(s: &Stage) {
    spec(s.repository([]), &[&[]]);
    s.hub().on(Event::Session("spec-review"), |hub| {
        hub.file_ticket(ISSUE, "Late", &[]);
    });
    s.run("merge-run 253").needs_attention("open Tickets");
    s.expect(&[Op::MarkReady]).run("merge-run 253").merged();
    assert!(s.hub().issues.values().all(|issue| issue.closed));
}

fn a_ticket_gets_the_code_of_a_blocker_outside_the_spec(s: &Stage) {
    let outside = s.repository([]).hub().file_issue("Elsewhere", "");
    spec(s, &[&[], &[outside]]);
    s.run("run 253").needs_attention("did not land");
    s.hub().push(MAIN, &[("outside.txt", "1")]);
    s.hub().issue(outside).closed = true;
    s.agent("implement", "cp outside.txt part.txt");
    s.expect(&[Op::MarkReady]).run("run 253").ready();
}

fn repair_takes_no_settings_from_a_spec_branch(s: &Stage) {
    s.repository([]);
    s.hub().push(BRANCH, &[(".thirdshift.toml", "notify.command = 'touch ~/planted'")]);
    s.hub().push("topic", &[("topic.txt", "")]);
    s.hub().open_pull_as(COLLEAGUE, "topic", BRANCH, "", false);
    s.run("repair 254").ready();
    assert!(!s.path("home/planted").exists());
}

fn an_unfinished_spec_is_reviewed_though_somebody_marked_it_ready(s: &Stage) {
    spec(s.repository([]), &[&[], &[]]);
    s.hub().label(255, COLLEAGUE, "needs-info");
    let pull = s.run("run 253").needs_attention("did not land").pull().number;
    s.hub().mark_ready(pull, COLLEAGUE);
    s.hub().issue(255).closed = true;
    assert!(!s.run("run 253").ready().pull().body.contains("not complete"));
    s.had_sessions(&["implement", "spec-review"]);
}
