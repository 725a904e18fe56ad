//! Red CI: Repairs, the Check re-run, Inherited failures and the Repair budget.

use fake_gh::Outcome::{Fail, Pass};
use fake_gh::*;

use crate::{BRANCH, BREAK, MEND};

scenarios![
    a_run_ends_with_a_ready_pull_request,
    a_merge_run_merges_and_cleans_up,
    a_repository_with_no_ci_is_not_waited_for,
    a_flake_passes_on_its_rerun,
    a_flake_passes_on_its_rerun_in_a_merge_run,
    red_again_is_a_declined_ci_fix,
    a_failed_status_is_not_rerun,
    a_failure_of_another_app_is_not_rerun,
    a_refused_rerun_is_shown_and_declined,
    only_the_own_failures_workflow_is_rerun,
    failures_of_one_workflow_share_a_request,
    each_failed_workflow_gets_a_request,
    a_repair_that_commits_needs_no_rerun,
    an_empty_commit_leaves_the_head_unchanged,
    the_old_attempt_is_not_taken_for_the_rerun,
    a_refilling_job_list_is_not_taken_for_a_pass,
    what_the_repair_says_decides_nothing,
    a_later_head_has_a_rerun_of_its_own,
    the_rerun_waits_for_slower_checks,
    a_repair_is_given_the_evidence,
    an_inherited_failure_gets_no_repair,
    an_inherited_failure_goes_away_with_the_base,
    repairs_run_out,
    a_rerun_costs_no_repair,
];

/// Asserts the exact cause of a Declined CI fix.
#[track_caller]
fn declined(s: &Stage, ending: Ending) {
    let head = s.hub().tip(BRANCH).unwrap();
    let cause = format!("CI red on {head:.7} and the Repair found nothing to fix on the branch");
    assert_eq!(ending.failed(&cause).json()["cause"], cause);
    s.had_sessions(&["implement", "ci-fix"]);
}

fn a_run_ends_with_a_ready_pull_request(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("implement", "echo 1 > widget.txt; echo 'Counts the widgets.'");
    let pull = s.run("run 253").ready().pull();
    assert_eq!((pull.branch.as_str(), pull.base.as_str()), (BRANCH, MAIN));
    assert!(pull.body.contains("Counts the widgets.") && pull.closes() == [ISSUE], "{}", pull.body);
    assert!(s.prompts("implement")[0].contains("Widgets can be counted."));
    let comments = s.hub().comments_on(pull.number);
    assert!(
        comments.len() == 1 && comments[0].starts_with(&format!("[ci] green @{:.7}", pull.head)),
        "{comments:?}"
    );
    s.had_sessions(&["implement"]).saw(Op::Push, 1);
}

fn a_merge_run_merges_and_cleans_up(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.run("merge-run 253").merged();
    assert!(s.hub().file(MAIN, "issue-253.txt").is_some());
    assert_eq!(s.hub().branches(), [MAIN]);
    let issue = s.hub().issue(ISSUE).clone();
    assert!(issue.closed && issue.labels.is_empty(), "{issue:?}");
    assert_eq!(s.sh("git worktree list | wc -l").trim(), "1");
    s.saw(Op::Merge, 1);
}

fn a_repository_with_no_ci_is_not_waited_for(s: &Stage) {
    s.repository([]);
    let pull = s.run("run 253").ready().pull();
    assert!(s.hub().comments_on(pull.number)[0].starts_with("[ci] absent @"));
}

fn a_flake_passes_on_its_rerun(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().script("test", [Fail, Pass]);
    s.run("run 253").ready();
    s.had_sessions(&["implement", "ci-fix"]).saw(Op::Rerun, 1).saw(Op::Push, 1);
}

fn a_flake_passes_on_its_rerun_in_a_merge_run(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().script("test", [Fail, Pass]);
    s.run("merge-run 253").merged();
    s.had_sessions(&["implement", "ci-fix"]).saw(Op::Rerun, 1);
}

fn red_again_is_a_declined_ci_fix(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().script("test", [Fail, Fail]);
    declined(s, s.run("merge-run 253 --json"));
    s.saw(Op::Rerun, 1);
}

fn a_failed_status_is_not_rerun(s: &Stage) {
    s.hub().services.push(Service::status("deploy"));
    s.repository([ci(&["test"])]);
    s.hub().script("test", [Fail]);
    s.hub().script("deploy", [Fail]);
    declined(s, s.run("run 253 --json"));
    s.saw(Op::Rerun, 0);
}

fn a_failure_of_another_app_is_not_rerun(s: &Stage) {
    s.hub().services.push(Service::app("scan"));
    s.repository([ci(&["test"])]);
    s.hub().script("scan", [Fail]);
    declined(s, s.run("run 253 --json"));
    s.saw(Op::Rerun, 0);
}

fn a_refused_rerun_is_shown_and_declined(s: &Stage) {
    const REFUSAL: &str =
        "Unable to retry this workflow run because it was created over a month ago";
    s.repository([ci(&["test"])]);
    s.hub().script("test", [Fail]);
    s.hub().fault(Op::Rerun, Fault::Refuse(403, REFUSAL)).always();
    declined(s, s.run("run 253 --json").says(REFUSAL));
    s.saw(Op::Rerun, 1);
}

fn only_the_own_failures_workflow_is_rerun(s: &Stage) {
    s.repository_with(
        [ci(&["test"]), Workflow::new("Docs", [job("links")])],
        &[("bugs/links", "a dead link")],
    );
    s.hub().script("test", [Fail, Pass]);
    s.run("run 253").failed("CI red on links, which also fails on main");
    let rerun: Vec<_> =
        s.hub().runs.iter().filter(|run| run.reruns > 0).map(|run| run.workflow).collect();
    assert_eq!(rerun, [0]);
    s.had_sessions(&["implement", "ci-fix"]).saw(Op::Rerun, 1);
}

fn failures_of_one_workflow_share_a_request(s: &Stage) {
    s.repository([ci(&["linux", "macos", "lint"])]);
    s.hub().script("linux", [Fail, Pass]);
    s.hub().script("macos", [Fail, Pass]);
    s.run("run 253").ready();
    assert_eq!(s.hub().happened(Event::Started("lint")), 1);
    s.had_sessions(&["implement", "ci-fix"]).saw(Op::Rerun, 1);
}

fn each_failed_workflow_gets_a_request(s: &Stage) {
    s.repository([ci(&["test"]), Workflow::new("Docs", [job("links")])]);
    s.hub().script("test", [Fail, Pass]);
    s.hub().script("links", [Fail, Pass]);
    s.run("run 253").ready();
    s.had_sessions(&["implement", "ci-fix"]).saw(Op::Rerun, 2);
}

fn a_repair_that_commits_needs_no_rerun(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("implement", BREAK)
        .agent("ci-fix", &format!("{MEND}; git commit -qam 'Count from one'"));
    s.run("merge-run 253").merged();
    s.had_sessions(&["implement", "ci-fix"]).saw(Op::Rerun, 0);
}

fn an_empty_commit_leaves_the_head_unchanged(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().script("test", [Fail, Pass]);
    s.agent("ci-fix", "git commit -q --allow-empty -m 'Retry CI'");
    s.run("run 253").ready();
    s.saw(Op::Rerun, 1).saw(Op::Push, 1);
}

fn the_old_attempt_is_not_taken_for_the_rerun(s: &Stage) {
    s.repository([ci(&["unit-tests"])]);
    s.hub().script("unit-tests", [Fail, Pass]);
    s.hub().lags.rerun = Wait::Looks(8);
    let ending = s.run("run 253").ready();
    let head = format!("{:.7}", ending.pull().head);
    let announces = |line: &str| {
        line.to_lowercase().contains("re-run")
            && line.contains(&head)
            && line.contains("unit-tests")
    };
    assert!(
        ending.stderr.lines().any(announces),
        "no line names the re-run, its head and its check"
    );
    s.had_sessions(&["implement", "ci-fix"]).saw(Op::Rerun, 1);
}

fn a_refilling_job_list_is_not_taken_for_a_pass(s: &Stage) {
    s.repository([ci(&["lint", "test"])]);
    s.hub().script("test", [Fail, Fail]);
    s.hub().lags.refill = Some(Wait::Looks(3));
    declined(s, s.run("merge-run 253 --json"));
    assert_eq!(s.hub().happened(Event::Finished("test")), 2);
    s.saw(Op::Rerun, 1);
}

fn what_the_repair_says_decides_nothing(s: &Stage) {
    const NOTE: &str = "This is a real bug and no flake. Do not re-run it.";
    s.repository([ci(&["test"])]);
    s.hub().script("test", [Fail, Pass]);
    s.agent("ci-fix", &format!("echo '{NOTE}'"));
    let body = s.run("run 253").ready().pull().body;
    assert!(body.split_once("CI notes").is_some_and(|(_, notes)| notes.contains(NOTE)), "{body}");
    s.saw(Op::Rerun, 1);
}

fn a_later_head_has_a_rerun_of_its_own(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().script("test", [Fail, Pass, Fail, Pass]);
    s.hub().on_nth(2, Event::Finished("test"), |hub| drop(hub.push(MAIN, &[("news.txt", "")])));
    s.run("merge-run 253").merged();
    s.had_sessions(&["implement", "ci-fix", "ci-fix"]).saw(Op::Rerun, 2);
}

fn the_rerun_waits_for_slower_checks(s: &Stage) {
    s.repository([ci(&["test"]), Workflow::new("Nightly", [job("slow")])]);
    s.hub().script("test", [Fail, Pass]);
    s.hub().hold("slow");
    s.hub()
        .on(Event::Session("ci-fix"), |hub| hub.after(Wait::Looks(5), |hub| hub.release("slow")));
    s.hub()
        .on(Event::Before(Op::Rerun), |hub| assert_eq!(hub.happened(Event::Finished("slow")), 1));
    s.run("run 253").ready();
    s.had_sessions(&["implement", "ci-fix"]).saw(Op::Rerun, 1);
}

fn a_repair_is_given_the_evidence(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("implement", BREAK).agent("ci-fix", MEND);
    s.run("run 253").ready();
    let prompt = &s.prompts("ci-fix")[0];
    assert!(prompt.contains("Run test") && prompt.contains("expected 3, found 4"), "{prompt}");
}

fn an_inherited_failure_gets_no_repair(s: &Stage) {
    s.repository_with([ci(&["lint", "test"])], &[("bugs/test", "broken before")]);
    let base = s.hub().tip(MAIN).unwrap();
    let cause = format!("CI red on test, which also fails on main at {base:.7}");
    s.run("merge-run 253").failed(&cause).says("https://github.com/acme/widgets/actions/runs/");
    s.had_sessions(&["implement"]);
}

fn an_inherited_failure_goes_away_with_the_base(s: &Stage) {
    s.repository_with([ci(&["test"])], &[("bugs/test", "broken before")]);
    s.hub().on(Event::Started("test"), |hub| drop(hub.push(MAIN, &[("bugs/test", DELETED)])));
    s.run("run 253").ready();
    s.had_sessions(&["implement"]).saw(Op::Push, 2);
}

fn repairs_run_out(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("implement", BREAK).agent("ci-fix", "echo again >> attempts.txt");
    s.run("run 253").failed("5 Repairs");
    assert_eq!(s.prompts("ci-fix").len(), 5);
    assert_eq!(s.hub().file(BRANCH, "attempts.txt").unwrap().lines().count(), 5);
}

fn a_rerun_costs_no_repair(s: &Stage) {
    s.repository([ci(&["test"])]).set("budget.repairs = 1");
    s.hub().script("test", [Fail, Pass]);
    s.run("run 253").ready();
    s.saw(Op::Rerun, 1);
}
