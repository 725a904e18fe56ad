//! The Verdict: expected CI, `infra-error`, `blocked`, `ci.ignore` and whose a failure is.

use fake_gh::Outcome::*;
use fake_gh::*;

use crate::{BREAK, MEND};

scenarios![
    a_draft_s_skips_prove_nothing_when_a_person_marks_it_ready,
    a_late_workflow_is_waited_for,
    a_job_behind_needs_is_waited_for,
    a_service_known_from_history_is_waited_for,
    filtered_and_disabled_workflows_are_not_waited_for,
    a_required_check_that_never_reports_is_named,
    a_pass_does_not_hide_its_failing_namesake,
    a_workflow_that_fails_to_start_is_red,
    a_job_past_its_time_limit_is_red,
    a_lost_runner_is_rerun_with_no_repair,
    a_second_infra_error_is_posted_and_needs_attention,
    a_run_with_only_cancelled_jobs_may_be_rerun_whole,
    a_failure_that_the_rerun_brings_out_gets_its_repair,
    an_unpaid_bill_is_quoted_and_starts_no_agent,
    a_run_that_awaits_approval_is_blocked,
    ci_that_skips_a_lasting_draft_is_blocked,
    an_ignored_check_does_not_count_unless_it_is_required,
    a_namesake_on_the_base_is_not_inherited,
    a_cancelled_check_on_the_base_is_not_inherited,
    the_bases_running_check_is_awaited_without_rereading_its_past,
    a_token_with_no_checks_access_still_works,
    a_red_report_counts,
    a_red_report_counts_on_an_older_server,
    an_older_server_tells_a_time_limit_from_a_cancellation,
];

fn a_late_workflow_is_waited_for(s: &Stage) {
    s.hub().services.push(Service::status("bot"));
    s.repository([
        ci(&["test"]),
        Workflow { appears: Wait::Looks(8), ..Workflow::new("Docs", [job("links")]) },
    ]);
    s.run("merge-run 253").merged();
}

fn a_job_behind_needs_is_waited_for(s: &Stage) {
    s.repository([Workflow::new("CI", [job("build"), job("test").needs("build")])]);
    s.hub().lags.needs = Wait::Looks(5);
    s.run("merge-run 253").merged();
}

fn a_service_known_from_history_is_waited_for(s: &Stage) {
    s.hub().services.push(Service { appears: Wait::Looks(8), ..Service::app("scan") });
    s.repository([ci(&["test"])]).run("merge-run 253").merged();
}

fn filtered_and_disabled_workflows_are_not_waited_for(s: &Stage) {
    s.repository([
        Workflow { only_under: Some("docs"), ..Workflow::new("Docs", [job("links")]) },
        Workflow { disabled: true, ..ci(&["test"]) },
    ]);
    let pull = s.run("run 253").ready().pull();
    assert!(s.hub().comments_on(pull.number)[0].starts_with("[ci] absent @"));
}

fn a_required_check_that_never_reports_is_named(s: &Stage) {
    s.repository([]).set("ci.start_timeout = '100ms'");
    for by_ruleset in [false, true] {
        s.hub().rules = Rules { by_ruleset, required_checks: vec!["audit"], ..Rules::default() };
        s.run("merge-run 253").needs_attention("audit");
    }
}

fn a_pass_does_not_hide_its_failing_namesake(s: &Stage) {
    s.repository([Workflow { on_push: OnPush::ToAnyBranch, ..ci(&["test"]) }]);
    s.hub().script("push:test", [Fail, Fail]);
    s.run("merge-run 253").failed("found nothing to fix");
    s.saw(Op::Rerun, 1);
}

fn a_workflow_that_fails_to_start_is_red(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("implement", "mkdir bugs; touch bugs/CI widget.txt").agent("ci-fix", "rm bugs/CI");
    s.run("merge-run 253").merged();
    assert!(s.prompts("ci-fix")[0].contains("its file is invalid"));
}

fn a_job_past_its_time_limit_is_red(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().script("test", [TimeOut]);
    s.run("run 253").ready();
    s.had_sessions(&["implement", "ci-fix"]).saw(Op::Rerun, 1);
}

fn a_lost_runner_is_rerun_with_no_repair(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().script("test", [LoseRunner]);
    s.run("merge-run 253").merged();
    s.had_sessions(&["implement"]).saw(Op::Rerun, 1);
}

fn a_second_infra_error_is_posted_and_needs_attention(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().script("test", [Cancel, Cancel]);
    s.run("run 253").needs_attention("re-run");
    assert!(s.hub().comments_on(254)[0].starts_with("[ci] infra-error @"));
    s.had_sessions(&["implement"]).saw(Op::Rerun, 1);
}

fn a_run_with_only_cancelled_jobs_may_be_rerun_whole(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().reruns_skip_cancelled = true;
    s.hub().script("test", [Cancel]);
    s.run("run 253").ready();
    assert_eq!(s.hub().happened(Event::Started("test")), 2);
    s.expect(&[Op::Rerun]);
}

fn a_failure_that_the_rerun_brings_out_gets_its_repair(s: &Stage) {
    s.repository([ci(&["test"])]).agent("implement", BREAK).agent("ci-fix", MEND);
    s.hub().script("test", [Cancel]);
    s.run("run 253").ready();
    s.had_sessions(&["implement", "ci-fix"]).saw(Op::Rerun, 1);
}

fn an_unpaid_bill_is_quoted_and_starts_no_agent(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().script("test", [Unpaid]);
    s.run("run 253").needs_attention("recent account payments have failed");
    s.had_sessions(&["implement"]);
}

fn a_run_that_awaits_approval_is_blocked(s: &Stage) {
    s.repository([Workflow { needs_approval: true, ..ci(&["test"]) }]);
    s.run("run 253").needs_attention("approv");
    s.had_sessions(&["implement"]);
}

fn ci_that_skips_a_lasting_draft_is_blocked(s: &Stage) {
    s.repository([Workflow { skips_drafts: true, on_ready: true, ..ci(&["test"]) }]);
    s.hub().push("topic", &[("topic.txt", "")]);
    s.hub().open_pull_as(COLLEAGUE, "topic", MAIN, "", true);
    s.run("repair 254").needs_attention("draft");
    s.saw(Op::MarkReady, 0);
}

fn an_ignored_check_does_not_count_unless_it_is_required(s: &Stage) {
    s.hub().services.push(Service::status("coverage/patch"));
    s.repository([ci(&["test"])]).set("ci.ignore = ['coverage/*']");
    s.hub().ignored.push("coverage/patch");
    s.hub().script("coverage/patch", [Fail]);
    s.run("run 253").ready();
    s.hub().rules.required_checks.push("coverage/patch");
    s.run("repair 254").failed("found nothing to fix");
}

fn a_namesake_on_the_base_is_not_inherited(s: &Stage) {
    let nightly = Workflow { on_pull_request: false, ..Workflow::new("Nightly", [job("test")]) };
    s.hub().script("main:test", [Pass, Fail]);
    s.repository([ci(&["test"]), nightly]).agent("implement", BREAK).agent("ci-fix", MEND);
    s.run("run 253").ready();
}

fn a_cancelled_check_on_the_base_is_not_inherited(s: &Stage) {
    s.hub().script("main:test", [Cancel]);
    s.repository([ci(&["test"])]).agent("implement", BREAK).agent("ci-fix", MEND);
    s.run("run 253").ready();
}

fn the_bases_running_check_is_awaited_without_rereading_its_past(s: &Stage) {
    s.repository([ci(&["test"])]);
    let settled = s.hub().tip(MAIN).unwrap();
    s.hub().hold("main:test");
    s.hub().push(MAIN, &[("bugs/test", "broken just now")]);
    s.hub().on(Event::Session("ci-fix"), |hub| {
        hub.after(Wait::Looks(12), |hub| hub.release("main:test"))
    });
    s.run("run 253").failed("which also fails on main");
    let looks = s.hub().requests(Op::Look);
    assert!(looks.iter().filter(|look| look.body.to_string().contains(&settled)).count() <= 2);
    s.saw(Op::Rerun, 0);
}

fn a_token_with_no_checks_access_still_works(s: &Stage) {
    s.hub().services.push(Service::status("deploy"));
    s.repository([ci(&["lint", "test"])]);
    s.hub().no_checks_access = true;
    s.hub().lags.refill = Some(Wait::Looks(2));
    s.hub().script("test", [Fail]);
    s.run("merge-run 253").merged().says("cannot read the Checks API");
    s.had_sessions(&["implement", "ci-fix"]).saw(Op::Rerun, 1);
}

/// A test reporter's check run fails beside a job that passes.
fn fails_on_a_report(s: &Stage, missing_fields: &[&'static str]) {
    s.repository([Workflow::new("CI", [Job { reports: Some("junit"), ..job("test") }])]);
    s.hub().missing_fields.extend(missing_fields);
    s.hub().script("junit", [Fail]);
    s.run("merge-run 253").failed("found nothing to fix");
}

fn a_red_report_counts(s: &Stage) {
    fails_on_a_report(s, &[]);
}

fn a_red_report_counts_on_an_older_server(s: &Stage) {
    fails_on_a_report(s, &["runAttempt"]);
}

fn an_older_server_tells_a_time_limit_from_a_cancellation(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().missing_fields.push("runAttempt");
    s.hub().script("test", [TimeOut]);
    s.run("run 253").ready();
    assert!(s.prompts("ci-fix")[0].contains("maximum execution time"));
    s.saw(Op::Rerun, 1);
}

fn a_draft_s_skips_prove_nothing_when_a_person_marks_it_ready(s: &Stage) {
    s.repository([Workflow { skips_drafts: true, ..ci(&["test"]) }]);
    s.hub().push("topic", &[("topic.txt", "")]);
    s.hub().open_pull_as(COLLEAGUE, "topic", MAIN, "", true);
    s.hub().settle();
    s.hub().on(Event::Before(Op::Claim), |hub| hub.mark_ready(254, COLLEAGUE));
    s.run("repair 254").needs_attention("draft");
}
