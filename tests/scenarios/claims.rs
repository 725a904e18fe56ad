//! One Run at a time for a branch.

use fake_gh::*;

use crate::interruptions::{held_at, signal_at};
use crate::{BRANCH, BREAK, MEND};

scenarios![
    a_second_command_is_told_who_holds_it,
    run_and_repair_never_share_a_branch,
    repair_knows_what_a_runs_set_up_left,
    another_machine_waits_out_the_lease,
    a_run_that_slept_past_its_lease_gives_way,
];

/// Later commands run in another clone, with another state folder.
fn change_machine(s: &Stage) {
    s.sh("git clone -q --template= \"$(git config remote.origin.url)\" ../elsewhere");
    s.cd("elsewhere").env("XDG_STATE_HOME", s.path("other-state"));
}

fn a_second_command_is_told_who_holds_it(s: &Stage) {
    s.repository([]).agent("implement", "echo 1 > widget.txt; cue work");
    let first = held_at(s, "work", "run 253");
    first.until(|hub| *hub.labels(ISSUE) == ["in-progress"]);
    let holder = format!("claimed by process {}", first.id());
    s.run("merge-run 253").refused(&holder);
    change_machine(s);
    s.run("run 253").refused(&holder);
    s.hub().release("work");
    first.wait().ready();
    assert!(s.hub().labels(ISSUE).is_empty());
}

fn run_and_repair_never_share_a_branch(s: &Stage) {
    s.repository([ci(&["test"])]).agent("implement", BREAK);
    s.agent("ci-fix", &format!("cue repair; {MEND}"));
    let first = held_at(s, "repair", "run 253");
    s.run("repair 254").refused(&format!("{BRANCH} is claimed"));
    s.hub().release("repair");
    first.wait().ready();
}

fn repair_knows_what_a_runs_set_up_left(s: &Stage) {
    s.repository([ci(&["test"])]).set("setup.command = 'touch installed.txt'");
    s.agent("implement", BREAK).agent("ci-fix", "cue repair").agent("ci-fix", MEND);
    signal_at(s, "repair", Signal::KILL, "run 253").killed().says("No sandbox");
    s.run("repair 254").ready().never_says("No sandbox");
    assert_eq!(s.hub().file(BRANCH, "installed.txt"), None);
}

fn another_machine_waits_out_the_lease(s: &Stage) {
    s.repository([]).agent("implement", "echo 1 > widget.txt; cue work");
    signal_at(s, "work", Signal::KILL, "run 253").killed();
    change_machine(s);
    let refusal = s.run("run 253").refused("with a lease until").stderr;
    let command = refusal.split('`').find(|words| words.starts_with("git push")).unwrap();
    s.sh(command);
    s.run("run 253").ready();
}

fn a_run_that_slept_past_its_lease_gives_way(s: &Stage) {
    s.repository([]).set("claim.lease = '2s'");
    s.agent("implement", "echo 1 > widget.txt; cue work").agent("implement", "echo 2 > widget.txt");
    let sleeper = held_at(s, "work", "merge-run 253");
    sleeper.signal(Signal::STOP);
    change_machine(s);
    s.set("claim.lease = '10m'");
    let mut tries = std::iter::repeat_with(|| s.run("merge-run 253"));
    tries.find(|ending| ending.code != Some(2)).unwrap().merged();
    s.hub().release("work");
    sleeper.signal(Signal::CONT).wait().needs_attention("took over").says("The worktree is kept");
    s.saw(Op::OpenPull, 1).saw(Op::Push, 1);
}
