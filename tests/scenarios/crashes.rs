//! A whole Merge run is killed at every point, resumed, and compared with an unbroken one.

use std::collections::BTreeSet;

use fake_gh::Outcome::{Fail, Pass};
use fake_gh::*;

scenarios![
    a_run_that_is_killed_after_each_effect_in_turn;
    // These need no tool, but time: each plays a whole Merge run for every point.
    with_real_tools:
    a_kill_just_before_any_effect,
    a_kill_just_after_any_effect,
    a_kill_within_any_journal_entry,
];

const MERGE_RUN: &str = "merge-run 253 --json";
const JOURNAL: &str = "home/.local/state/thirdshift/runs/github.com/acme/widgets/253/journal.jsonl";

/// What the world has to show for a Run.
#[derive(Debug, PartialEq)]
struct Effects {
    tree: String,
    commits_on_main: String,
    heads_pushed: usize,
    pull_requests: usize,
    reruns: usize,
    comments: usize,
    ci_notes: usize,
    sessions: Vec<String>,
    budgets: String,
    issue_is_closed: bool,
    labels: Vec<String>,
    branches: Vec<String>,
    left_in_the_clone: String,
}

/// A flaky check: a Repair that finds nothing, the Check re-run, and the merge.
fn arrange(s: &Stage) {
    s.repository([ci(&["test"])]).set("ci.rerun_wait = '1s'").expect(&[Op::Rerun]);
    s.agent("implement", "echo 1 > widget.txt").agent("ci-fix", "echo 'It is flaky.'");
    s.hub().script("test", [Fail, Pass]);
    // Short, so that the Journal is the largest file that the Run writes.
    s.hub().logs.insert("test", b"error: timed out".to_vec());
}

fn journal(s: &Stage) -> String {
    std::fs::read_to_string(s.path(JOURNAL)).unwrap_or_default()
}

fn effects(s: &Stage, ending: Ending) -> Effects {
    let document = ending.merged().json();
    let left_in_the_clone = s.sh(
        "git for-each-ref --format='%(refname)' refs/heads refs/thirdshift; git worktree list | wc -l",
    );
    let mut hub = s.hub();
    let taken = |op| hub.requests(op).into_iter().filter(|request| request.status < Some(300));
    let taken = |op| taken(op).filter(|request| request.status.is_some());
    let kinds = hub.sessions().iter().map(|session| session.kind.clone());
    Effects {
        tree: hub.git(&["rev-parse", "main^{tree}"]),
        commits_on_main: hub.git(&["rev-list", "--count", MAIN]),
        heads_pushed: taken(Op::Push).map(|push| push.line).collect::<BTreeSet<_>>().len(),
        pull_requests: hub.pulls.len(),
        reruns: taken(Op::Rerun).count(),
        comments: hub.comments.len(),
        ci_notes: hub.pulls[&254].body.matches("It is flaky.").count(),
        sessions: kinds.filter(|kind| kind != "validate").collect(),
        budgets: format!("{} Repairs, {} re-runs", document["repairs"], document["reruns"]),
        issue_is_closed: hub.issues[&ISSUE].closed,
        branches: hub.branches(),
        labels: hub.labels(ISSUE).clone(),
        left_in_the_clone,
    }
}

/// Its effects, how many writes it sent, and its Journal.
fn unbroken(s: &Stage) -> (Effects, usize, String) {
    s.apart("the unbroken Run", |s| {
        arrange(s);
        let effects = effects(s, s.run(MERGE_RUN));
        assert_eq!(effects.budgets, "1 Repairs, 1 re-runs");
        let writes = s.hub().requests(Select::Writes).len();
        (effects, writes, journal(s))
    })
}

/// Resumes the Run, unless it ended before the point where it was to be killed.
fn carried_on(s: &Stage, ending: Ending) -> Effects {
    if ending.code.is_some() {
        return effects(s, ending);
    }
    ending.killed();
    let entries = journal(s);
    let mut whole = entries.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let last_of_session = whole.rfind(|line| {
        line.contains("\"event\":\"session-") && !line.contains("\"kind\":\"validate\"")
    });
    let mut effects = effects(s, s.run(MERGE_RUN));
    // Only a session whose end is not on record may be run again.
    if last_of_session.is_some_and(|line| line.contains("session-started")) {
        effects.sessions.dedup();
    }
    effects
}

fn a_run_that_is_killed_after_each_effect_in_turn(s: &Stage) {
    let (expected, ..) = unbroken(s);
    arrange(s);
    s.hub().fault(Op::Claim, Fault::KillAfter);
    let writes = [Op::Push, Op::OpenPull, Op::EditPull, Op::Rerun, Op::Merge];
    for op in writes.into_iter().chain([Op::Label, Op::DeleteBranch]) {
        s.hub().fault(op, Fault::KillAfter);
    }
    let mut kills = 0;
    let ending = loop {
        match s.run(MERGE_RUN) {
            ending if ending.code.is_some() => break ending,
            _ => kills += 1,
        }
    };
    let mut effects = effects(s, ending);
    // The label is added while the first session begins.
    effects.sessions.dedup_by(|this, before| this == before && this == "implement");
    assert!(kills >= 7, "only {kills} kills");
    assert_eq!(effects, expected);
}

fn at_any_effect(s: &Stage, fault: Fault) {
    let (expected, writes, _) = unbroken(s);
    for n in 1..=writes {
        s.apart(&format!("the kill at write {n}"), |s| {
            arrange(s);
            s.hub().fault(Select::Writes, fault).at(n);
            assert_eq!(carried_on(s, s.run(MERGE_RUN)), expected);
        });
    }
}

fn a_kill_just_before_any_effect(s: &Stage) {
    at_any_effect(s, Fault::KillBefore);
}

fn a_kill_just_after_any_effect(s: &Stage) {
    at_any_effect(s, Fault::KillAfter);
}

/// All that follows one entry has happened, and the next one is torn.
fn a_kill_within_any_journal_entry(s: &Stage) {
    let (expected, _, whole) = unbroken(s);
    let (mut start, mut torn) = (0, 0);
    for line in whole.split_inclusive('\n') {
        let middle = (start + line.len() / 2) as u64;
        start += line.len();
        // A limit within the header or the start would meet git's files first.
        if line.starts_with("{\"format\"") || line.contains("\"event\":\"started\"") {
            continue;
        }
        s.apart(&format!("the kill within {line}"), |s| {
            arrange(s);
            let ending = s.run_until_a_file_has(middle, MERGE_RUN);
            torn += usize::from(ending.code.is_none() && journal(s).len() as u64 == middle);
            assert_eq!(carried_on(s, ending), expected);
        });
    }
    // Runs differ by an entry or two, as the Completion gate works beside CI.
    assert!(torn + 5 >= whole.lines().count(), "only {torn} kills fell within the Journal");
}
