//! Other people's commits: a Base branch that moves, conflicts, and Foreign commits.

use fake_gh::Outcome::Fail;
use fake_gh::*;

use crate::BRANCH;

scenarios![
    the_base_is_merged_before_the_first_push,
    a_merge_run_does_not_wait_out_stale_ci,
    a_plain_run_leaves_a_harmless_move_alone,
    a_plain_run_takes_in_a_move_that_conflicts,
    a_conflict_gets_a_repair,
    conflict_markers_are_never_pushed,
    an_abandoned_merge_is_not_taken_for_a_resolution,
    a_busy_base_leaves_the_pull_request_ready,
    a_plain_run_merges_foreign_commits_in,
    a_merge_run_has_foreign_commits_reviewed,
    a_push_that_loses_a_race_is_not_forced,
    the_head_guard_catches_a_last_moment_push,
    no_rerun_for_a_head_that_origin_has_left,
];

const OURS: &str = "echo ours > README.md";

fn pushes(branch: &'static str, path: &'static str) -> impl FnMut(&mut Hub) + Send {
    move |hub| drop(hub.push(branch, &[(path, "theirs\n")]))
}

fn the_base_is_merged_before_the_first_push(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().on(Event::Session("implement"), pushes(MAIN, "news.txt"));
    s.run("run 253").ready();
    assert!(s.hub().file(BRANCH, "news.txt").is_some());
    s.had_sessions(&["implement"]).saw(Op::Push, 1);
}

fn a_merge_run_does_not_wait_out_stale_ci(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().hold("test");
    s.hub().on(Event::Started("test"), pushes(MAIN, "news.txt"));
    s.hub().on_nth(2, Event::After(Op::Push), |hub| hub.release("test"));
    s.run("merge-run 253").merged();
    s.had_sessions(&["implement"]).saw(Op::Push, 2);
}

fn a_plain_run_leaves_a_harmless_move_alone(s: &Stage) {
    s.repository([Workflow::new("CI", [job("test").takes(Wait::Looks(4))])]);
    s.hub().on(Event::Started("test"), pushes(MAIN, "news.txt"));
    s.run("run 253").ready();
    s.saw(Op::Push, 1);
}

fn a_plain_run_takes_in_a_move_that_conflicts(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("implement", OURS).agent("conflict", "echo both > README.md");
    s.hub().on(Event::Started("test"), pushes(MAIN, "README.md"));
    s.run("run 253").ready();
    let base = s.hub().tip(MAIN).unwrap();
    assert!(s.hub().contains(BRANCH, &base));
    s.had_sessions(&["implement", "conflict"]);
}

fn a_conflict_gets_a_repair(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("implement", OURS)
        .agent("conflict", "echo both > README.md; git commit -qam 'Merge main'");
    s.hub().on(Event::Session("implement"), pushes(MAIN, "README.md"));
    s.run("merge-run 253").merged();
    assert_eq!(s.hub().file(MAIN, "README.md").unwrap(), "both");
    assert!(s.prompts("conflict")[0].contains("README.md"));
    s.had_sessions(&["implement", "conflict"]);
}

fn conflict_markers_are_never_pushed(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("implement", OURS)
        .agent("conflict", "git commit -qam 'Merge main'; echo 'All resolved.'");
    s.hub().on(Event::Session("implement"), pushes(MAIN, "README.md"));
    s.run("merge-run 253").failed("README.md");
    assert_eq!(s.hub().file(BRANCH, "README.md").unwrap(), "ours");
}

fn an_abandoned_merge_is_not_taken_for_a_resolution(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("implement", OURS).agent("conflict", "git merge --abort; echo 'All resolved.'");
    s.hub().on(Event::Session("implement"), pushes(MAIN, "README.md"));
    s.run("merge-run 253").failed("");
    assert_eq!(s.hub().file(BRANCH, "README.md").unwrap(), "ours");
    assert_eq!(s.hub().file(MAIN, "README.md").unwrap(), "theirs");
}

fn a_busy_base_leaves_the_pull_request_ready(s: &Stage) {
    s.repository([ci(&["test"])]).set("budget.upstream_moves = 2");
    let mut moves = 0;
    s.hub().on_every(Event::Started("test"), move |hub| {
        moves += 1;
        hub.push(MAIN, &[("news.txt", &moves.to_string())]);
    });
    let pull = s.run("merge-run 253").needs_attention("main").pull();
    assert!(pull.is_open() && !pull.draft);
    assert_eq!(s.hub().why_not_green(&pull.head), None);
    s.had_sessions(&["implement"]);
}

fn a_plain_run_merges_foreign_commits_in(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().on(Event::Started("test"), pushes(BRANCH, "foreign.txt"));
    s.run("run 253").ready();
    assert!(s.hub().file(BRANCH, "foreign.txt").is_some());
    s.had_sessions(&["implement"]);
}

fn a_merge_run_has_foreign_commits_reviewed(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("review", "test -e foreign.txt; echo reviewed > foreign.txt");
    s.hub().on(Event::Started("test"), pushes(BRANCH, "foreign.txt"));
    s.run("merge-run 253").merged();
    assert_eq!(s.hub().file(MAIN, "foreign.txt").unwrap(), "reviewed");
    s.had_sessions(&["implement", "review"]);
}

fn a_push_that_loses_a_race_is_not_forced(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("implement", crate::BREAK).agent("ci-fix", crate::MEND);
    s.hub().on_nth(2, Event::Before(Op::Push), pushes(BRANCH, "foreign.txt"));
    s.run("run 253").ready();
    assert!(s.hub().file(BRANCH, "foreign.txt").is_some());
    s.had_sessions(&["implement", "ci-fix"]);
}

fn the_head_guard_catches_a_last_moment_push(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().on(Event::Before(Op::Merge), pushes(BRANCH, "foreign.txt"));
    s.run("merge-run 253").merged();
    assert!(s.hub().file(MAIN, "foreign.txt").is_some());
    s.had_sessions(&["implement", "review"]).saw(Op::Merge, 2);
}

fn no_rerun_for_a_head_that_origin_has_left(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().script("test", [Fail]);
    s.hub().on(Event::Session("ci-fix"), pushes(BRANCH, "foreign.txt"));
    s.run("run 253").ready();
    s.had_sessions(&["implement", "ci-fix"]).saw(Op::Rerun, 0);
}
