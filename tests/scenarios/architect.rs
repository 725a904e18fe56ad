//! The architect. Its plan is filed as issue 254.

use fake_gh::*;

scenarios![
    a_small_plan_is_filed_as_one_issue_and_run,
    a_large_plan_is_filed_once_as_a_spec,
    a_plan_that_github_refuses_is_kept,
    a_bad_answer_files_nothing,
    it_skips_while_there_is_work_in_hand,
    the_same_command_resumes_the_plans_run,
];

const SMALL: &str = r#"{"title": "Box<T> less", "body": "Ask @somebody.", "tickets": null}"#;
const LARGE: &str = r#"{"title": "Split it", "body": "In two.", "tickets": [
    {"title": "One", "body": "First."}, {"title": "Two", "body": "Then.", "blocked_by": [1, 1]}]}"#;

fn proposes(s: &Stage, plan: &str) {
    s.agent("architect", &format!("echo 'My plan: {plan}'"));
}

fn a_small_plan_is_filed_as_one_issue_and_run(s: &Stage) {
    proposes(s.repository([ci(&["test"])]), SMALL);
    assert_eq!(s.run("architect").ready().pull().closes(), [254]);
    s.had_sessions(&["architect", "implement"]).saw(Op::FileIssue, 1);
    let plan = s.hub().issue(254).clone();
    assert!(plan.title == "Box<T> less" && !plan.body.contains("@somebody"), "{plan:?}");
}

fn a_large_plan_is_filed_once_as_a_spec(s: &Stage) {
    proposes(s.repository([]), LARGE);
    for op in [Op::FileIssue, Op::FileIssue, Op::Link] {
        s.hub().fault(op, Fault::KillAfter);
        s.run("architect").killed();
    }
    s.hub().fault(Op::FileIssue, Fault::LoseReply);
    s.run("architect").ready();
    assert_eq!(s.hub().issue(254).sub_issues, [255, 256]);
    assert_eq!(s.hub().issue(256).blocked_by, [255]);
    s.had_sessions(&["architect", "implement", "implement", "spec-review"]);
    s.saw(Op::FileIssue, 3).saw(Op::Link, 3).saw(Op::Merge, 2);
    s.expect(&[Op::CloseIssue, Op::DeleteBranch]);
}

fn a_plan_that_github_refuses_is_kept(s: &Stage) {
    proposes(s.repository([]), SMALL);
    s.hub().fault(Op::FileIssue, Fault::Refuse(410, "Issues are disabled for this repo"));
    s.run("architect --plan-only").failed("Issues are disabled").says("plan.json");
    assert!(s.run("architect --plan-only").exited(0).stdout.ends_with("/issues/254\n"));
    s.had_sessions(&["architect"]).saw(Op::FileIssue, 2);
}

fn a_bad_answer_files_nothing(s: &Stage) {
    s.repository([]);
    let answers = [
        ("prose alone", "it gave none"),
        (r#"{"title": "T"}"#, "body"),
        (&LARGE.replace("[1, 1]", "[2]"), "ticket 2 is blocked"),
        (&LARGE.replace("One", " "), "ticket 1 has no title"),
    ];
    answers.iter().for_each(|(answer, _)| proposes(s, answer));
    proposes(s, r#"{"title": "", "body": "All is well."}"#);
    for (_, cause) in answers {
        s.run("architect --json").failed(cause);
    }
    s.run("architect").exited(0).says("proposes nothing: All is well.");
    s.saw(Op::FileIssue, 0);
}

fn it_skips_while_there_is_work_in_hand(s: &Stage) {
    proposes(s.repository([]), LARGE);
    s.hub().label(ISSUE, COLLEAGUE, "ready-for-agent");
    s.run("architect").exited(0).says("#253 is ready and waiting");
    s.hub().label(ISSUE, COLLEAGUE, "needs-info");
    assert_eq!(s.run("architect --plan-only --json").exited(0).json()["number"], 254);
    s.run("architect").exited(0).says("an earlier plan, #254, is still open");
    s.had_sessions(&["architect"]).saw(Op::FileIssue, 3).saw(Op::Link, 3);
}

fn the_same_command_resumes_the_plans_run(s: &Stage) {
    proposes(s.repository([ci(&["test"])]), SMALL);
    s.hub().hold("test");
    let first = s.start("architect");
    first.until(|hub| !hub.comments.is_empty());
    s.run("architect").exited(0).says("is still open");
    first.signal(Signal::INT).wait().interrupted(130);
    s.hub().release("test");
    s.run("architect").ready();
    s.had_sessions(&["architect", "implement"]).saw(Op::FileIssue, 1);
}
