//! How a Run ends, what it leaves for the next one, and the result document.

use fake_gh::Outcome::{Fail, Pass};
use fake_gh::*;

use crate::{BRANCH, BREAK, MEND};

scenarios![
    a_failed_run_saves_its_work_in_a_draft,
    a_failed_run_adds_no_commit_of_its_own,
    work_that_cannot_be_pushed_stays_in_its_worktree,
    the_next_run_continues_the_branch_and_readies_the_draft,
    a_branch_on_origin_is_continued,
    a_closed_pull_request_leads_to_a_numbered_branch,
    a_merged_pull_request_leads_to_a_numbered_branch,
    a_missing_review_leaves_the_pull_request_ready,
    an_issue_is_closed_where_no_keyword_can,
    no_pushed_commit_tells_ci_to_skip,
    hooks_run_on_the_work_but_not_on_claims,
    the_document_of_a_ready_run,
    the_document_of_a_merge_run,
    the_document_of_a_failed_run,
    the_document_of_an_interrupted_run,
    the_document_of_a_refusal_or_bad_usage,
    quiet_leaves_only_the_ending,
];

const CRASH: &str = "echo half > widget.txt; exit 1";

fn a_failed_run_saves_its_work_in_a_draft(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("implement", BREAK).agent("ci-fix", CRASH);
    s.run("merge-run 253").failed("").says("thirdshift merge-run 253");
    assert_eq!(s.hub().file(BRANCH, "widget.txt").unwrap(), "half");
    assert!(s.hub().pull(254).draft);
}

fn a_failed_run_adds_no_commit_of_its_own(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("implement", "echo 1 > widget.txt; git add .; git commit -qm 'Add a widget'; exit 1");
    s.run("run 253").failed("");
    assert_eq!(s.hub().git(&["log", "--format=%s", &format!("{MAIN}..{BRANCH}")]), "Add a widget");
}

fn work_that_cannot_be_pushed_stays_in_its_worktree(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().fault(Op::Push, Fault::Refuse(403, "GH013: Repository rule violations found")).always();
    let ending = s.run("run 253").says("GH013");
    let worktree = s.hub().sessions()[0].folder.clone();
    assert!(matches!(ending.code, Some(1 | 3)));
    ending.says(worktree.to_str().unwrap());
    assert!(worktree.join("issue-253.txt").exists());
    s.expect(&[Op::Push, Op::Label, Op::Unlabel]);
}

fn the_next_run_continues_the_branch_and_readies_the_draft(s: &Stage) {
    s.repository([Workflow { skips_drafts: true, on_ready: true, ..ci(&["test"]) }]);
    s.agent("implement", BREAK).agent("ci-fix", CRASH).agent("ci-fix", MEND);
    s.agent("implement", "echo whole >> widget.txt");
    s.run("run 253").failed("");
    assert_eq!(s.run("merge-run 253").merged().pull().number, 254);
    assert!(s.hub().file(MAIN, "widget.txt").unwrap().starts_with("half"));
    assert_eq!(s.hub().comments_on(254).len(), 1);
}

fn a_branch_on_origin_is_continued(s: &Stage) {
    s.repository([ci(&["test"])]);
    let earlier = s.hub().push(BRANCH, &[("begun.txt", "")]);
    assert_eq!(s.run("run 253").ready().pull().branch, BRANCH);
    assert!(s.hub().contains(BRANCH, &earlier));
}

fn a_closed_pull_request_leads_to_a_numbered_branch(s: &Stage) {
    s.repository([ci(&["test"])]);
    let rejected = s.hub().push(BRANCH, &[("rejected.txt", "")]);
    s.hub().open_pull(BRANCH, "Closes #253");
    s.hub().close_pull(254);
    let branch = s.run("run 253").ready().pull().branch;
    assert_eq!(branch, format!("{BRANCH}-2"));
    assert!(!s.hub().contains(&branch, &rejected));
    assert_eq!(s.hub().tip(BRANCH), Some(rejected));
}

fn a_merged_pull_request_leads_to_a_numbered_branch(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().push(BRANCH, &[("first-try.txt", "")]);
    s.hub().open_pull(BRANCH, "Closes #253");
    s.hub().merge(254, Method::Squash);
    s.hub().delete_branch(BRANCH);
    s.hub().reopen(ISSUE);
    assert_eq!(s.run("merge-run 253").merged().pull().branch, format!("{BRANCH}-2"));
}

fn a_missing_review_leaves_the_pull_request_ready(s: &Stage) {
    s.repository([ci(&["test"])]).expect(&[Op::Merge]);
    s.hub().rules.required_review = true;
    let ending = s.run("merge-run 253 --json").needs_attention("review");
    assert!(ending.pull().is_open() && !ending.pull().draft);
    let head = ending.pull().head;
    assert_eq!(s.hub().why_not_green(&head), None);
}

fn an_issue_is_closed_where_no_keyword_can(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().push("release/1.x", &[("version.txt", "1")]);
    assert_eq!(s.run("merge-run 253 --base release/1.x").merged().pull().base, "release/1.x");
    assert!(s.hub().file("release/1.x", "issue-253.txt").is_some());
    s.saw(Op::CloseIssue, 1);
}

fn no_pushed_commit_tells_ci_to_skip(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("implement", "echo 1 > widget.txt; git add .; git commit -qm 'Add a widget [skip ci]'");
    s.run("merge-run 253").merged();
    assert_eq!(s.hub().happened(Event::Finished("test")), 1);
}

fn hooks_run_on_the_work_but_not_on_claims(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.write("clone/.git/hooks/pre-commit", "#!/bin/sh\ncue pre-commit\n");
    s.write("clone/.git/hooks/pre-push", "#!/bin/sh\ncue pre-push\n");
    s.run("run 253").ready();
    let hub = s.hub();
    assert_eq!(
        [hub.happened(Event::Cue("pre-commit")), hub.happened(Event::Cue("pre-push"))],
        [1, 1]
    );
}

fn the_document_of_a_ready_run(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().script("test", [Fail, Pass]);
    let ending = s.run("run 253 --json").ready();
    let document = ending.json();
    assert_eq!(document["head"], ending.pull().head);
    assert_eq!([&document["repairs"], &document["reruns"]], [1, 1]);
    for key in ["cause", "pull_request", "gate", "validation", "transition_applied"] {
        assert!(document.get(key).is_some(), "no {key}");
    }
    s.saw(Op::Rerun, 1);
}

fn the_document_of_a_merge_run(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("implement", "echo 1 > widget.txt; echo '{\"outcome\": \"noise\"}'");
    assert_eq!(s.run("merge-run 253 --json -v").merged().json()["transition_applied"], true);
}

fn the_document_of_a_failed_run(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("implement", "echo 'The widget exists already.'");
    s.run("run 253 --json").failed("The widget exists already.");
    s.saw(Op::OpenPull, 0);
}

fn the_document_of_an_interrupted_run(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().hold("test");
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        s.hub().on(Event::Before(Op::Look), move |hub| hub.signal(signal));
        s.run("run 253 --json").interrupted(code);
    }
}

fn the_document_of_a_refusal_or_bad_usage(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.run("run 999 --json").refused("999");
    s.run("run --json").refused("");
    s.run("run 253 --json --no-such-flag").refused("--no-such-flag");
}

fn quiet_leaves_only_the_ending(s: &Stage) {
    s.repository([ci(&["test"])]);
    let stderr = s.run("run 253 -q").ready().stderr;
    assert!(stderr.starts_with("#253 Ready for review"), "{stderr}");
}
