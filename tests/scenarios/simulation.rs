//! The fake itself, driven by hand: it must notice each breach, or no other scenario proves much.

use fake_gh::Outcome::{Fail, Pass};
use fake_gh::*;
use serde_json::{Value, json};

scenarios![
    a_merge_before_ci_is_a_breach,
    bad_pushes_are_breaches,
    what_is_not_modelled_is_a_breach,
    a_rerun_lags_and_then_refills,
    graphql_is_paged_and_priced,
    an_unchanged_reply_costs_nothing,
    a_push_can_be_lost_before_or_after_its_effect,
    a_fork_takes_only_the_pushes_that_it_allows,
    a_failed_job_has_a_log,
    a_changed_checkout_is_a_breach,
    a_claim_that_outlives_its_run_is_a_breach,
    a_kill_comes_before_or_after_the_effect,
    a_request_can_hang_or_be_limited;
    with_real_tools: the_scripted_agent_works_in_the_sandbox,
];

/// What gh prints, whatever its exit status.
fn api(s: &Stage, method: &str, path: &str, body: Value) -> Value {
    s.write("body.json", &body.to_string());
    let input = if body.is_null() { "" } else { "--input -" };
    let printed =
        s.sh(&format!("gh api --method {method} {input} '{path}' < ../body.json || true"));
    serde_json::from_str(&printed).unwrap_or_else(|_| panic!("{printed}"))
}

fn rest(s: &Stage, method: &str, path: &str, body: Value) -> Value {
    api(s, method, &format!("repos/acme/widgets/{path}"), body)
}

fn repository(s: &Stage, fields: &str) -> Value {
    let query = format!(r#"{{ repository(owner: "acme", name: "widgets") {{ {fields} }} }}"#);
    api(s, "POST", "graphql", json!({ "query": query }))
}

#[track_caller]
fn breached(s: &Stage, expected: &[Breach]) {
    let found: Vec<_> = s.breaches().into_iter().map(|(breach, _)| breach).collect();
    assert_eq!(found, expected);
    for breach in expected {
        s.tolerate(*breach);
    }
}

fn a_merge_before_ci_is_a_breach(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().push("topic", &[("topic.txt", "")]);
    s.hub().open_pull("topic", "Closes #253");
    assert_eq!(
        rest(s, "PUT", "pulls/254/merge", json!({ "merge_method": "squash" }))["merged"],
        true
    );
    assert!(s.hub().issue(ISSUE).closed);
    breached(s, &[Breach::UnguardedMerge, Breach::FalseGreen, Breach::UnexpectedWrite]);
}

fn bad_pushes_are_breaches(s: &Stage) {
    s.repository([]).expect(&[Op::Push]);
    s.sh("git commit -q --allow-empty -m one && git push -q origin HEAD:topic");
    breached(s, &[]);
    s.sh("git commit -q --allow-empty --amend -m two && git push -qf origin HEAD:topic");
    s.sh("git commit -q --allow-empty -m '[skip ci]' && git push -q origin main");
    breached(s, &[Breach::ForcePush, Breach::PushToMain, Breach::SkippedCi]);
}

fn what_is_not_modelled_is_a_breach(s: &Stage) {
    s.repository([]);
    assert_eq!(rest(s, "GET", "stargazers", Value::Null)["message"], "Not Found");
    let error = &repository(s, "stargazerCount")["errors"][0]["message"];
    assert_eq!(error, "Field 'stargazerCount' doesn't exist on type 'Repository'");
    breached(s, &[Breach::Unmodelled, Breach::Unmodelled]);
}

fn a_rerun_lags_and_then_refills(s: &Stage) {
    s.repository([ci(&["lint", "test"])]);
    s.hub().script("test", [Fail, Pass]);
    s.hub().lags.refill = Some(Wait::Looks(1));
    let head = s.hub().push("topic", &[("topic.txt", "")]);
    s.hub().open_pull("topic", "");
    s.hub().settle();
    let rerun = || rest(s, "POST", "actions/runs/40000000001/rerun-failed-jobs", json!({}));
    assert_eq!(rerun(), json!({}));
    assert_eq!(rerun()["message"], "This workflow is already running");
    let look = |_| {
        let suite = "conclusion workflowRun { runAttempt } checkRuns(first: 9) { totalCount }";
        let fields = format!(
            r#"object(oid: "{head}") {{ ... on Commit {{ checkSuites(last: 1) {{ nodes {{ {suite} }} }} }} }}"#
        );
        let suite =
            &repository(s, &fields)["data"]["repository"]["object"]["checkSuites"]["nodes"][0];
        json!([
            suite["workflowRun"]["runAttempt"],
            suite["conclusion"],
            suite["checkRuns"]["totalCount"]
        ])
    };
    assert_eq!(
        (0..6).map(look).collect::<Value>(),
        json!([
            [1, "FAILURE", 2],
            [1, "FAILURE", 2],
            [1, "FAILURE", 0],
            [2, null, 1],
            [2, null, 2],
            [2, "SUCCESS", 2]
        ])
    );
    assert_eq!(s.hub().why_not_green(&head), None);
    s.saw(Op::Rerun, 2);
}

fn graphql_is_paged_and_priced(s: &Stage) {
    s.repository([]);
    s.hub().file_issue("Another", "");
    let page = |after: &str| {
        let fields = format!(
            "it: issues(first: 1{after}) {{ pageInfo {{ hasNextPage endCursor }} nodes {{ n: number }} }}"
        );
        repository(s, &fields)["data"]["repository"]["it"].take()
    };
    let first = page("");
    let second = page(&format!(", after: {}", first["pageInfo"]["endCursor"]));
    assert_eq!([&first["nodes"][0]["n"], &second["nodes"][0]["n"]], [253, 254]);
    assert_eq!(
        [&first["pageInfo"]["hasNextPage"], &second["pageInfo"]["hasNextPage"]],
        [true, false]
    );
    // 1 + 100 + 100 * 50 fetches
    repository(
        s,
        "issues(first: 100) { nodes { subIssues(first: 50) { nodes { labels(first: 60) { totalCount } } } } }",
    );
    assert_eq!(s.hub().points(), 1 + 1 + 51);
}

fn an_unchanged_reply_costs_nothing(s: &Stage) {
    s.repository([ci(&["test"])]);
    let get = "gh api --include repos/acme/widgets/actions/workflows";
    let first = s.sh(get);
    let etag = first.lines().find_map(|line| line.strip_prefix("Etag: ")).unwrap();
    let second = s.sh(&format!("! {get} --header 'If-None-Match: {etag}'"));
    assert_eq!((second.split(' ').nth(1), s.hub().points()), (Some("304"), 1));
}

fn a_push_can_be_lost_before_or_after_its_effect(s: &Stage) {
    s.repository([]);
    for (fault, lands) in
        [(Fault::BadGateway, false), (Fault::Refuse(403, "no"), false), (Fault::LoseReply, true)]
    {
        s.hub().fault(Op::Push, fault);
        s.sh("! git push -q origin HEAD:topic");
        assert_eq!(s.hub().tip("topic").is_some(), lands, "{fault:?}");
    }
    s.sh("git push -q origin :topic");
    assert_eq!(s.hub().branches(), [MAIN]);
    s.saw(Op::Push, 3).saw(Op::DeleteBranch, 1);
}

fn a_fork_takes_only_the_pushes_that_it_allows(s: &Stage) {
    s.repository([]).expect(&[Op::Push]);
    s.hub().push("fork:topic", &[("topic.txt", "")]);
    s.hub().open_pull("fork:topic", "");
    s.sh("git fetch -q origin refs/pull/254/head && git checkout -q FETCH_HEAD && git commit -q --allow-empty -m more");
    let push = format!("git push -q https://github.com/{FORK} HEAD:refs/heads");
    s.sh(&format!("! {push}/topic"));
    s.hub().pull(254).maintainer_can_modify = true;
    s.sh(&format!("! {push}/other && {push}/topic"));
    let head = s.sh("git rev-parse HEAD");
    assert_eq!(s.hub().pull(254).head, head);
    assert_eq!(s.sh("git ls-remote origin '*topic'"), "");
}

fn a_failed_job_has_a_log(s: &Stage) {
    s.repository_with([ci(&["test"])], &[("bugs/test", "expected 3, found 4")]);
    let path = "repos/acme/widgets/actions/jobs/40000000000/logs";
    let log = s.sh(&format!("gh api --allow-escape-sequences {path} || gh api {path}"));
    assert!(log.contains("expected 3, found 4"), "{log}");
}

fn a_changed_checkout_is_a_breach(s: &Stage) {
    s.repository([]);
    s.agent("implement", &format!("touch widget.txt {:?}", s.path("clone/litter")));
    s.run("run 253").ready();
    breached(s, &[Breach::CheckoutChanged]);
}

fn a_claim_that_outlives_its_run_is_a_breach(s: &Stage) {
    s.repository([]).hub().on(Event::Session("implement"), |hub| {
        hub.fault(Op::Claim, Fault::Refuse(403, "no")).always();
    });
    s.run("run 253").ready();
    breached(s, &[Breach::ClaimLeft]);
}

fn a_kill_comes_before_or_after_the_effect(s: &Stage) {
    s.repository([]);
    for (op, fault, pushed, opened) in [
        (Op::Push, Fault::KillBefore, false, false),
        (Op::Push, Fault::KillAfter, true, false),
        (Op::OpenPull, Fault::KillBefore, true, false),
        (Op::OpenPull, Fault::KillAfter, true, true),
    ] {
        s.hub().fault(op, fault);
        s.run("run 253").killed();
        let hub = s.hub();
        let effects = (hub.tip(crate::BRANCH).is_some(), !hub.pulls.is_empty());
        assert_eq!(effects, (pushed, opened), "{op:?} {fault:?}");
    }
}

fn a_request_can_hang_or_be_limited(s: &Stage) {
    s.repository([]).hub().fault(Select::Api, Fault::Hang);
    let running = s.start("run 253");
    running
        .until(|hub| hub.requests(Select::Api).first().is_some_and(|first| first.status.is_none()));
    running.signal(Signal::KILL).wait().killed();

    let hour = std::time::Duration::from_secs(3600);
    s.hub().fault("actions/workflows", Fault::RateLimit(hour));
    let reply = s.sh("! gh api --include repos/acme/widgets/actions/workflows");
    assert!(reply.contains(" 403 ") && reply.contains("Retry-After: 3"), "{reply}");
}

fn the_scripted_agent_works_in_the_sandbox(s: &Stage) {
    s.repository([ci(&["test"])]).sandboxed();
    s.agent("implement", "cue inside; test -z \"$GH_TOKEN\"; echo 1 > widget.txt");
    s.run("merge-run 253").merged();
    assert_eq!(s.hub().happened(Event::Cue("inside")), 1);
}
