//! What reaches the agent, what it can reach, what goes out, and the weakened-test guard.

use fake_gh::*;

use crate::{BRANCH, BREAK, MEND};

scenarios![
    only_the_visible_text_of_writers_reaches_the_agent,
    the_agent_s_words_are_defused_wherever_they_go,
    a_deleted_test_holds_the_merge,
    a_moved_test_does_not,
    a_changed_workflow_is_listed_by_a_plain_run,
    a_hit_outlives_a_crashed_repair_and_its_run,
    a_hit_outlives_a_kill,
    a_base_fix_may_not_delete_a_test;
    with_real_tools:
    sessions_set_up_gates_and_hooks_are_confined,
];

const TESTS: Files = &[("tests/test_count.py", "def test_count():\n    assert count() == 3\n")];
const DELETE: &str = "rm bugs/test tests/test_count.py";

fn only_the_visible_text_of_writers_reaches_the_agent(s: &Stage) {
    s.repository([ci(&["test"])]).agent("implement", BREAK).agent("ci-fix", MEND);
    s.hub().issue(ISSUE).body = "Count them.<!-- PLANTED -->\u{E0041}".into();
    s.hub().people.insert("colleague".into(), Permission::Write);
    s.hub().comment(ISSUE, "colleague", "Count from one.");
    s.hub().comment(ISSUE, "stranger", "PLANTED");
    s.run("run 253").ready();
    for session in s.hub().sessions() {
        assert!(session.prompt.contains("Count from one."), "{}", session.kind);
        assert!(!session.prompt.contains("PLANTED") && !session.prompt.contains('\u{E0041}'));
    }
}

fn the_agent_s_words_are_defused_wherever_they_go(s: &Stage) {
    const KEY: &str = "aKeyWithNoKnownShapeAtAll";
    const SAY: &str = r#"said="Fixes #7, @everyone, $VENDOR_API_KEY""#;
    s.repository([ci(&["test"])]).env("VENDOR_API_KEY", KEY);
    let commit = r#"git add .; git commit -qm "$said"; echo "$said""#;
    s.agent("implement", &format!("{SAY}; touch widget; {commit}"));
    let unmet = r#"{\"criteria\": [{\"id\": 1, \"met\": false, \"reason\": \"$said\"}]}"#;
    s.agent("validate", &format!(r#"{SAY}; echo "{unmet}""#));
    s.agent("criteria-fix", &format!(r#"{SAY}; printf '\033[2J%s' "$said" >&2; exit 1"#));
    s.run("run 253").failed("criteria-fix").never_says("\x1b").never_says(KEY);
    let mut hub = s.hub();
    for posted in [hub.pull(254).body.clone(), hub.comments_on(254).remove(0)] {
        assert!(posted.contains("Fixes issue #7"), "{posted}");
        assert!(
            ["Fixes #7", "@everyone", KEY].iter().all(|live| !posted.contains(live)),
            "{posted}"
        );
    }
    let message = hub.git(&["log", "-1", "--format=%s", BRANCH]);
    assert_eq!(message, "Fixes issue #7, @everyone, [redacted]");
}

fn a_deleted_test_holds_the_merge(s: &Stage) {
    s.repository_with([ci(&["test"])], TESTS).agent("implement", BREAK).agent("ci-fix", DELETE);
    let ending = s.run("merge-run 253 --json").needs_attention("tests/test_count.py");
    assert!(ending.pull().is_open() && !ending.pull().draft);
}

fn a_moved_test_does_not(s: &Stage) {
    s.repository_with([ci(&["test"])], TESTS).agent("implement", BREAK);
    s.agent("ci-fix", "rm bugs/test; mv tests/test_count.py tests/test_widgets.py");
    s.run("merge-run 253").merged();
}

fn a_changed_workflow_is_listed_by_a_plain_run(s: &Stage) {
    s.repository([ci(&["test"])]);
    s.agent("implement", "for file in .github/workflows/*; do echo '# Note' >> $file; done");
    s.run("run 253").ready();
    assert!(s.hub().comments_on(254)[0].contains("changed the rules"));
    s.run("merge-run 253").needs_attention(".github/workflows/");
}

fn a_hit_outlives_a_crashed_repair_and_its_run(s: &Stage) {
    s.repository_with([ci(&["test"])], TESTS).agent("implement", BREAK).agent("implement", "true");
    s.agent("ci-fix", &format!("{DELETE}; exit 1"));
    s.run("merge-run 253").failed("ci-fix");
    s.run("merge-run 253").needs_attention("tests/test_count.py");
}

fn a_hit_outlives_a_kill(s: &Stage) {
    s.repository_with([ci(&["test"])], TESTS).agent("implement", BREAK);
    s.agent("ci-fix", &format!("{DELETE}; git commit -qam Mend; cue deleted"))
        .agent("ci-fix", "true");
    s.hub().on(Event::Cue("deleted"), |hub| hub.signal(Signal::KILL));
    s.run("merge-run 253").killed();
    s.run("merge-run 253").needs_attention("tests/test_count.py");
}

fn a_base_fix_may_not_delete_a_test(s: &Stage) {
    s.repository_with([ci(&["test"])], &[TESTS[0], ("bugs/test", "broken")]);
    s.agent(&format!("{BRANCH}:implement"), "touch widget").agent("implement", DELETE);
    s.run("merge-run 253 --base-fix").failed("also fails on main").says("the merge is held");
    s.expect(&[Op::FileIssue]).saw(Op::Merge, 0);
}

fn sessions_set_up_gates_and_hooks_are_confined(s: &Stage) {
    let probe = r#"#!/bin/sh
        echo planted >> ~/.gitconfig
        [ -z "$GH_TOKEN" ] && [ ! -e ~/.ssh/id_ed25519 ] && ! git push origin HEAD:refs/heads/own &&
        cue "confined $1""#;
    s.repository([ci(&["test"])]).sandboxed().write("tools/probe", probe);
    s.write("home/.ssh/id_ed25519", "key").agent("implement", "probe session; touch widget");
    s.set("setup.command = 'probe set-up'\ngate.command = 'probe gate'");
    for hook in ["pre-commit", "pre-push"] {
        s.write(&format!("clone/.git/hooks/{hook}"), &format!("#!/bin/sh\nprobe {hook}"));
    }
    s.run("merge-run 253").merged();
    for place in ["session", "set-up", "gate", "pre-commit", "pre-push"] {
        assert_eq!(s.hub().happened(Event::Cue(&format!("confined {place}"))), 1, "{place}");
    }
    s.sh("! grep planted ~/.gitconfig");
}
