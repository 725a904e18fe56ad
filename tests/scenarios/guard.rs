//! The destroyed-worktree guard.

use fake_gh::*;

use crate::BRANCH;
use crate::interruptions::{held_at, signal_at};

scenarios![
    work_destroyed_after_a_kill_can_be_recovered,
    work_destroyed_after_a_failure_can_be_discarded,
    a_branch_made_again_from_origin_hides_no_loss,
    a_missing_worktree_is_attached_again,
    a_branch_that_the_user_has_checked_out_is_not_attached,
    a_tip_that_origin_has_continues,
    a_tip_that_was_squashed_continues,
    uncommitted_work_that_is_gone_is_done_again,
];

const COMMIT: &str = "echo 1 >> widget.txt; git add .; git commit -qm 'Add a widget'";
const REMOVE_WORKTREE: &str = "rm -rf ~/.local/state/thirdshift/worktrees; git worktree prune";

fn destroy(s: &Stage) {
    s.sh(&format!("{REMOVE_WORKTREE}; git branch -D {BRANCH}"));
    s.sh("git reflog expire --expire=now --all; git gc -q --prune=now");
}

/// Kills a Run whose session has committed, and gives that commit.
fn killed_with_a_commit(s: &Stage) -> String {
    s.agent("implement", &format!("{COMMIT}; cue work")).agent("implement", "true");
    let running = held_at(s, "work", "run 253");
    let tip = s.sh(&format!("git rev-parse {BRANCH}"));
    s.until(|_| s.sh("git for-each-ref refs/thirdshift/tips").contains(&tip));
    running.signal(Signal::KILL).wait().killed();
    s.until(|hub| hub.waiting("work") == 0);
    tip
}

/// Runs the command that the refusal gives after these words.
fn obey(s: &Stage, refusal: &Ending, words: &str) {
    s.sh(refusal.stderr.split_once(words).unwrap().1.lines().next().unwrap());
}

fn work_destroyed_after_a_kill_can_be_recovered(s: &Stage) {
    let tip = killed_with_a_commit(s.repository([]));
    destroy(s);
    let state = || s.sh("cat ~/.local/state/thirdshift/runs/*/*/*/*/journal.jsonl; git show-ref");
    let before = state();
    let refusal = s.run("run 253").refused(BRANCH).says(&tip);
    assert_eq!(state().lines().find(|line| !before.contains(line)), None);
    obey(s, &refusal, "To recover the work: ");
    s.run("run 253").ready();
    assert!(s.hub().contains(BRANCH, &tip));
}

fn work_destroyed_after_a_failure_can_be_discarded(s: &Stage) {
    s.repository([]).hub().fault(Op::Push, Fault::Refuse(403, "denied")).always();
    s.run("run 253").failed("denied");
    s.hub().mend();
    destroy(s);
    obey(s, &s.run("merge-run 253").refused("are gone"), "To discard it: ");
    s.run("run 253").ready();
    assert_eq!(s.hub().file(BRANCH, "issue-253.txt").unwrap(), "done");
}

fn a_branch_made_again_from_origin_hides_no_loss(s: &Stage) {
    let tip = killed_with_a_commit(s.repository([]));
    destroy(s);
    s.sh(&format!("git branch {BRANCH} origin/main"));
    obey(s, &s.run("run 253").refused(&tip), "To recover the work: ");
    s.run("run 253").ready();
    assert!(s.hub().contains(BRANCH, &tip));
}

fn a_missing_worktree_is_attached_again(s: &Stage) {
    s.repository([]).hub().fault(Op::Push, Fault::KillBefore);
    s.run("run 253").killed();
    s.sh("rm -rf ~/.local/state/thirdshift/worktrees");
    s.run("run 253").ready();
    s.had_sessions(&["implement"]);
}

fn a_branch_that_the_user_has_checked_out_is_not_attached(s: &Stage) {
    s.repository([]).agent("implement", &format!("{COMMIT}; cue work"));
    signal_at(s, "work", Signal::KILL, "run 253").killed();
    s.sh(&format!("{REMOVE_WORKTREE}; git switch -q {BRANCH}"));
    s.run("run 253").refused("is checked out in");
    s.sh("git switch -q main");
    s.run("run 253").ready();
}

fn a_tip_that_origin_has_continues(s: &Stage) {
    s.repository([]).hub().fault(Op::OpenPull, Fault::KillBefore);
    s.run("run 253").killed();
    destroy(s);
    s.run("run 253").ready();
    s.had_sessions(&["implement"]);
}

fn a_tip_that_was_squashed_continues(s: &Stage) {
    s.repository([ci(&["test"])]).hub().hold("test");
    s.start("run 253").until_it_says("Watching CI").signal(Signal::KILL).wait().killed();
    s.hub().push(BRANCH, &[("more.txt", "")]);
    s.hub().merge(254, Method::Squash);
    s.hub().delete_branch(BRANCH);
    destroy(s);
    s.run("run 253").failed("somebody merged the pull request");
}

fn uncommitted_work_that_is_gone_is_done_again(s: &Stage) {
    s.repository([]).set("gate.command = 'cue gate'");
    signal_at(s, "gate", Signal::INT, "run 253").interrupted(130);
    s.sh(REMOVE_WORKTREE);
    s.run("run 253").ready();
    s.had_sessions(&["implement", "implement"]);
}
