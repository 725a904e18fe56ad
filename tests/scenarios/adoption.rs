//! `repair`, on pull requests that somebody else opened.

use fake_gh::*;

use crate::MEND;

scenarios![
    a_red_pull_request_is_repaired,
    a_green_one_needs_no_session_and_no_push,
    with_no_argument_it_takes_the_current_branch,
    with_no_argument_and_no_pull_request_it_refuses,
    a_failure_leaves_it_as_it_was,
    a_draft_is_marked_ready_before_the_ci_that_counts,
    a_fork_that_allows_it_is_pushed_to,
    a_fork_that_does_not_is_refused_up_front,
    only_an_open_pull_request_is_adopted,
];

const DESCRIPTION: &str = "Written by a colleague.";

/// Opens #254, whose CI has failed.
fn red_pull(s: &Stage, branch: &str) {
    s.repository([ci(&["test"])]).hub().in_the_past(|hub| {
        hub.push(branch, &[("topic.txt", ""), ("bugs/test", "expected 3, found 4")]);
        hub.open_pull(branch, DESCRIPTION);
    });
}

fn a_red_pull_request_is_repaired(s: &Stage) {
    red_pull(s, "topic");
    s.agent("ci-fix", MEND);
    s.run("repair 254 --merge").merged();
    assert!(s.hub().file(MAIN, "topic.txt").is_some());
    assert_eq!(s.hub().branches(), [MAIN]);
    s.had_sessions(&["ci-fix"]).saw(Op::OpenPull, 0);
}

fn a_green_one_needs_no_session_and_no_push(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().push("topic", &[("topic.txt", "")]);
    s.hub().open_pull("topic", DESCRIPTION);
    s.run("repair https://github.com/acme/widgets/pull/254").ready();
    s.had_sessions(&[]).saw(Op::Push, 0);
}

fn with_no_argument_it_takes_the_current_branch(s: &Stage) {
    red_pull(s, "topic");
    s.sh("git fetch -q && git checkout -q topic && echo mine > topic.txt");
    s.agent("ci-fix", MEND);
    assert_eq!(s.run("repair").ready().pull().number, 254);
    assert_eq!(s.hub().file("topic", "topic.txt").unwrap(), "");
}

fn with_no_argument_and_no_pull_request_it_refuses(s: &Stage) {
    s.repository([ci(&["test"])]).sh("git checkout -q -b lonely");
    s.run("repair").refused("lonely").says("thirdshift repair");
    s.sh("git checkout -q --detach");
    s.run("repair").refused("thirdshift repair");
}

fn a_failure_leaves_it_as_it_was(s: &Stage) {
    red_pull(s, "topic");
    let pull = s.run("repair 254").failed("found nothing to fix").pull();
    assert!(pull.body.starts_with(DESCRIPTION), "{}", pull.body);
    s.saw(Op::Rerun, 1).saw(Op::MakeDraft, 0);
}

fn a_draft_is_marked_ready_before_the_ci_that_counts(s: &Stage) {
    s.repository([Workflow { skips_drafts: true, on_ready: true, ..ci(&["test"]) }]);
    s.hub().in_the_past(|hub| {
        hub.push("topic", &[("topic.txt", "")]);
        hub.open_pull_as(COLLEAGUE, "topic", MAIN, DESCRIPTION, true);
    });
    s.run("repair 254 --merge").merged();
    assert_eq!(s.hub().happened(Event::Finished("test")), 1);
}

fn a_fork_that_allows_it_is_pushed_to(s: &Stage) {
    red_pull(s, "fork:main");
    s.hub().pull(254).maintainer_can_modify = true;
    s.agent("ci-fix", MEND);
    s.run("repair 254 --merge").merged();
    assert_eq!(s.hub().file("fork:main", "bugs/test"), None);
    assert_eq!(s.hub().branches(), [MAIN, "fork:main"]);
}

fn a_fork_that_does_not_is_refused_up_front(s: &Stage) {
    red_pull(s, "fork:topic");
    s.run("repair 254").refused("fork");
    s.had_sessions(&[]);
}

fn only_an_open_pull_request_is_adopted(s: &Stage) {
    red_pull(s, "topic");
    s.hub().close_pull(254);
    s.run("repair 254").refused("closed");
    s.run("repair 253").refused("thirdshift run 253");
    s.had_sessions(&[]);
}
