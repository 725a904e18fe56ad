//! The merge: methods, rules, the queue, and what other people do meanwhile.

use std::time::Duration;

use fake_gh::*;

use crate::BREAK;

scenarios![
    a_squash_only_repository_is_merged,
    a_rebase_only_ruleset_is_obeyed,
    a_linear_history_is_kept,
    an_admin_keeps_a_linear_history_too,
    an_admin_does_not_bypass_a_review,
    an_admin_waits_until_github_knows_of_its_rules,
    a_queue_is_joined_once_and_waited_for,
    an_ejection_needs_attention,
    an_ejection_by_a_newer_base_goes_round,
    leaving_the_queue_to_be_merged_is_no_ejection,
    a_queue_that_is_slow_to_show_its_entry_has_not_ejected_it,
    a_base_that_moves_during_a_rate_limit_is_merged_in_first,
    closing_ends_the_watch,
    closing_ends_a_repair,
    somebody_elses_merge_is_not_the_goal,
    retargeting_ends_the_watch,
    retargeting_after_ci_is_green_stops_the_merge,
];

fn ruled(s: &Stage, rules: Rules) -> &Stage {
    s.repository([ci(&["test"])]).hub().rules = rules;
    s
}

fn as_admin(s: &Stage, rules: Rules) -> &Stage {
    ruled(s, rules).hub().people.insert(OPERATOR.to_owned(), Permission::Admin);
    s
}

fn queued(s: &Stage) -> &Stage {
    ruled(s, Rules { queue: true, ..Rules::default() })
}

#[track_caller]
fn merges_by(s: &Stage, method: Method) {
    assert_eq!(s.run("merge-run 253").merged().pull().state, PullState::Merged(method));
}

fn retarget(hub: &mut Hub) {
    hub.push("release", &[("version.txt", "1")]);
    hub.pull(254).base = "release".to_owned();
}

/// The Run ends with this cause, and leaves the pull request alone.
#[track_caller]
fn is_taken_away(s: &Stage, cause: &str) {
    assert_ne!(s.run("merge-run 253").says(cause).code, Some(0));
    s.expect(&[Op::Push, Op::OpenPull, Op::Comment, Op::EditComment, Op::Label, Op::Unlabel]);
}

fn a_squash_only_repository_is_merged(s: &Stage) {
    ruled(s, Rules { disabled_methods: vec![Method::Merge, Method::Rebase], ..Rules::default() });
    merges_by(s, Method::Squash);
    s.saw(Op::Merge, 1);
}

fn a_rebase_only_ruleset_is_obeyed(s: &Stage) {
    let allowed_methods = Some(vec![Method::Rebase]);
    ruled(
        s,
        Rules {
            by_ruleset: true,
            allowed_methods,
            delete_branch_on_merge: true,
            ..Rules::default()
        },
    );
    merges_by(s, Method::Rebase);
    s.saw(Op::Merge, 1);
}

fn a_linear_history_is_kept(s: &Stage) {
    merges_by(ruled(s, Rules { linear_history: true, ..Rules::default() }), Method::Squash);
}

fn an_admin_keeps_a_linear_history_too(s: &Stage) {
    merges_by(as_admin(s, Rules { linear_history: true, ..Rules::default() }), Method::Squash);
}

fn an_admin_does_not_bypass_a_review(s: &Stage) {
    as_admin(s, Rules { required_review: true, ..Rules::default() });
    s.run("merge-run 253").needs_attention("review");
}

fn an_admin_waits_until_github_knows_of_its_rules(s: &Stage) {
    as_admin(
        s,
        Rules { required_checks: vec!["test"], open_conversation: true, ..Rules::default() },
    );
    s.hub().merge_state_unknown = true;
    s.hub().on(Event::Finished("test"), |hub| {
        hub.after(Wait::Looks(6), |hub| hub.merge_state_unknown = false)
    });
    assert!(!s.run("merge-run 253").needs_attention("conversation").pull().draft);
}

fn a_queue_is_joined_once_and_waited_for(s: &Stage) {
    queued(s).hub().fault(Op::Enqueue, Fault::LoseReply);
    s.run("merge-run 253").merged();
    s.saw(Op::Enqueue, 1).saw(Op::Merge, 0);
}

fn an_ejection_needs_attention(s: &Stage) {
    queued(s).hub().ejections.push_back("failed_checks");
    let pull = s.run("merge-run 253").needs_attention("ejected it: failed_checks").pull();
    assert!(pull.is_open() && !pull.draft);
    s.saw(Op::Enqueue, 1);
}

fn an_ejection_by_a_newer_base_goes_round(s: &Stage) {
    queued(s).hub().ejections.push_back("failed_checks");
    s.hub().on(Event::After(Op::Enqueue), |hub| drop(hub.push(MAIN, &[("news.txt", "")])));
    s.run("merge-run 253").merged();
    s.saw(Op::Enqueue, 2);
}

fn leaving_the_queue_to_be_merged_is_no_ejection(s: &Stage) {
    queued(s).hub().ejections.push_back("merged");
    s.hub().on(Event::After(Op::Enqueue), |hub| {
        hub.after(Wait::Reads(12), |hub| drop(hub.merge(254, Method::Merge)))
    });
    s.run("merge-run 253").merged();
}

fn a_queue_that_is_slow_to_show_its_entry_has_not_ejected_it(s: &Stage) {
    queued(s).set("ci.merge_wait = '1m'").hub().lags.queue = Wait::Reads(12);
    s.hub().on(Event::After(Op::Enqueue), |hub| {
        hub.pull(254).queued = false;
        hub.after(Wait::Reads(8), |hub| hub.pull(254).queued = true);
    });
    s.run("merge-run 253").merged();
    s.saw(Op::Enqueue, 1);
}

fn a_base_that_moves_during_a_rate_limit_is_merged_in_first(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.hub().fault(Op::Merge, Fault::RateLimit(Duration::from_millis(300)));
    s.hub().on(Event::Before(Op::Merge), |hub| drop(hub.push(MAIN, &[("news.txt", "")])));
    s.run("merge-run 253").merged();
    s.saw(Op::Push, 2);
}

fn closing_ends_the_watch(s: &Stage) {
    s.repository([ci(&["test"])]).hub().hold("test");
    s.hub().on(Event::Started("test"), |hub| hub.close_pull(254));
    is_taken_away(s, "closed the pull request");
}

fn closing_ends_a_repair(s: &Stage) {
    s.repository([ci(&["test"])]).agent("implement", BREAK).agent("ci-fix", "cue thinking");
    s.hub().hold("thinking");
    s.hub().on(Event::Cue("thinking"), |hub| hub.close_pull(254));
    is_taken_away(s, "closed the pull request");
}

fn somebody_elses_merge_is_not_the_goal(s: &Stage) {
    s.repository([ci(&["test"])]).hub().hold("test");
    s.hub().on(Event::Started("test"), |hub| drop(hub.merge(254, Method::Squash)));
    is_taken_away(s, "before its CI was green");
}

fn retargeting_ends_the_watch(s: &Stage) {
    s.repository([ci(&["test"])]).hub().hold("test");
    s.hub().on(Event::Started("test"), retarget);
    is_taken_away(s, "retargeted the pull request to release");
}

fn retargeting_after_ci_is_green_stops_the_merge(s: &Stage) {
    s.repository([ci(&["test"])]).set("validate.enabled = false");
    s.hub().on(Event::Finished("test"), |hub| hub.on(Event::Before(Op::Fetch), retarget));
    is_taken_away(s, "retargeted the pull request to release");
}
