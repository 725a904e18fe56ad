//! On a GitHub Actions runner.

use fake_gh::*;

use crate::specs::another_machine;

scenarios![
    a_cancelled_job_s_draft_is_taken_over,
    a_weakened_test_holds_the_merge_on_another_machine,
    it_never_waits_on_its_own_job,
    a_fresh_runner_continues_without_implementing_again
];

fn it_never_waits_on_its_own_job(s: &Stage) {
    s.repository([ci(&["test"]), Workflow::new("Night", [job("thirdshift")])]);
    s.hub().hold("thirdshift");
    s.hub().push("topic", &[("topic.txt", "1")]);
    let pull = s.hub().open_pull("topic", "By a colleague.");
    s.hub().settle();
    let runs = s.sh(&format!("gh api --hostname github.com repos/{REPOSITORY}/actions/runs"));
    let runs: serde_json::Value = serde_json::from_str(&runs).unwrap();
    let mut runs = runs["workflow_runs"].as_array().unwrap().iter();
    let own = runs.find(|run| run["status"] != "completed").unwrap();
    s.env("GITHUB_ACTIONS", "true").env("GITHUB_RUN_ID", own["id"].to_string());
    s.env("GITHUB_STEP_SUMMARY", s.path("summary.md"));
    s.hub().ignored = vec!["thirdshift"];
    let ending = s.run(&format!("repair {pull}")).ready().says("GITHUB_TOKEN start no CI");
    let summary = std::fs::read_to_string(s.path("summary.md")).unwrap();
    assert!(summary.contains("thirdshift: ready") && summary.contains(&ending.stdout), "{summary}");
}

fn a_fresh_runner_continues_without_implementing_again(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().label(ISSUE, COLLEAGUE, "ready-for-agent");
    s.hub().fault(Op::Comment, Fault::KillAfter);
    s.run("pickup --issue 253 --merge").killed();
    another_machine(s, "second");
    s.run("pickup --issue 253 --merge").exited(0).says("is claimed by");

    let lapsed =
        r#"{"format":1,"host":"runner","pid":1,"state":"x","until":"2020-01-01T00:00:00Z"}"#;
    let claim = s.hub().claims().remove(0);
    let note = s.hub().git(&["commit-tree", "-m", lapsed, "main^{tree}"]);
    s.hub().set_ref(&claim, Some(&note));
    s.run("pickup --issue 253 --merge").merged();
    s.had_sessions(&["implement"]).saw(Op::OpenPull, 1).saw(Op::Comment, 1);
}

fn a_cancelled_job_s_draft_is_taken_over(s: &Stage) {
    s.repository([ci(&["test"])]).hub().hold("test");
    let running = s.start("run 253");
    running.until(|hub| !hub.comments.is_empty()).signal(Signal::INT).wait().interrupted(130);
    s.hub().release("test");
    another_machine(s, "fresh");
    s.expect(&[Op::MarkReady]).run("run 253").ready();
    s.had_sessions(&["implement"]);
}

fn a_weakened_test_holds_the_merge_on_another_machine(s: &Stage) {
    s.repository_with([ci(&["test"])], &[("test_count.py", "def test_count():\n    assert 3\n")]);
    s.agent("implement", crate::BREAK).agent("ci-fix", "rm bugs/test test_count.py");
    s.run("run 253").ready();
    another_machine(s, "fresh");
    s.run("merge-run 253").needs_attention("test_count.py");
}
