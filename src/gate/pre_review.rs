//! The Pre-review gate: the repository's own check of the worktree, before anything is committed.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::junit::{self, Report};
use crate::git::{Scratch, Worktree};
use crate::ids::Sha;
use crate::process::{Checkout, End};
use crate::report::some_of;
use crate::run::event::Event;
use crate::run::record::Run;
use crate::run::shell::{self, Ran};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GateOutcome {
    Passed,
    Failed,
    TimedOut,
    Cancelled,
    LaunchFailed,
    #[default]
    Skipped,
}

impl GateOutcome {
    pub fn was_cut_short(self) -> bool {
        matches!(self, Self::TimedOut | Self::Cancelled)
    }
}

impl std::fmt::Display for GateOutcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GateResult {
    pub outcome: GateOutcome,
    /// It ran, and showed that the work breaks nothing.
    pub verified: bool,
    pub note: Option<String>,
    pub log: Option<PathBuf>,
    /// The files that the command left behind or changed.
    pub left: Vec<String>,
}

impl std::fmt::Display for GateResult {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.outcome)?;
        if !self.verified && self.outcome != GateOutcome::Failed {
            write!(f, ", unverified")?;
        }
        self.note.iter().try_for_each(|note| write!(f, " ({note})"))
    }
}

/// How the command went on a commit of the Base branch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BaseResult {
    /// `None` if it came to no end of its own.
    exit: Option<i32>,
    report: Option<Report>,
}

pub async fn run(run: &Run, worktree: &Worktree, base: &Sha) -> Result<GateResult> {
    let settings = &run.settings.gate;
    let Some(command) =
        settings.command.as_ref().filter(|command| settings.enabled && !command.trim().is_empty())
    else {
        let why = if settings.enabled { "gate.command is not set" } else { "turned off" };
        return Ok(GateResult { note: Some(why.to_owned()), ..GateResult::default() });
    };
    let (not_work, earlier) = { (run.progress().not_work.clone(), run.progress().gate.clone()) };
    let keep = run.folder.left_by_gate();
    let began_on = run.folder.path().join("gated-tree");
    if earlier.outcome.was_cut_short()
        && let Ok(tree) = std::fs::read_to_string(&began_on)
        && !tree.is_empty()
    {
        // Only new files: one of the agent's that the command reformatted is still work.
        let now = worktree.snapshot(&not_work).await?;
        let mut added = run.repo.changed_as(&Sha::new(tree), &now, "A").await?;
        // A gate that was killed has no log on record, and could not say what it left.
        added.retain(|path| earlier.log.is_none() || earlier.left.contains(path));
        worktree.set_aside_untracked(&added, &keep).await?;
    }
    run.tracker.step("Pre-review gate");
    let (log, tree) = (run.folder.new_log("gate")?, worktree.snapshot(&not_work).await?);
    std::fs::write(began_on, tree.as_str())?;
    run.record(Event::GateStarted { command: command.clone(), log: log.clone() })?;
    let changed = run.repo.changed_as(base, &tree, "AMT").await?;
    let gate = Gate { run, command, changed };

    let (ran, report) = gate.execute(&worktree.checkout(), &log).await;
    let after = worktree.snapshot(&not_work).await?;
    let (outcome, verified, note) = match &ran {
        Err(error) => (GateOutcome::LaunchFailed, false, Some(format!("{error:#}"))),
        Ok(Ran { end: End::Exited(0), .. }) => (GateOutcome::Passed, true, None),
        Ok(Ran { end: End::TimedOut, .. }) => (GateOutcome::TimedOut, false, None),
        Ok(Ran { end: End::Stopped, .. }) => (GateOutcome::Cancelled, false, None),
        Ok(ran) => match gate.on_base(base).await {
            _ if run.context.stop.requested().is_some() => (GateOutcome::Cancelled, false, None),
            on_base => compare(ran, report.as_ref(), &on_base?),
        },
    };
    if after != tree && !outcome.was_cut_short() {
        // What is committed is what was checked, and no session sweeps the rest up.
        worktree.set_aside(&after, &tree, &keep).await?;
    }
    Ok(GateResult {
        outcome,
        verified,
        note,
        log: Some(log),
        left: run.repo.changed(&tree, &after).await?,
    })
}

/// The outcome of a command that failed, whether that verifies anything, and why.
fn compare(
    ran: &Ran,
    report: Option<&Report>,
    base: &BaseResult,
) -> (GateOutcome, bool, Option<String>) {
    let alike = base.exit.is_some_and(|code| ran.end == End::Exited(code));
    let failed =
        |report: Option<&Report>| report.map(|report| report.failed.clone()).unwrap_or_default();
    let (ours, theirs) = (failed(report), failed(base.report.as_ref()));
    let listed = |names: Vec<&String>| some_of(names.into_iter().map(String::as_str));
    if ran.could_not_start() && (alike || base.exit.is_none()) {
        (GateOutcome::LaunchFailed, false, Some(shell::last_lines(&ran.tail, 1)))
    } else if !ours.is_subset(&theirs) {
        (GateOutcome::Failed, false, Some(listed(ours.difference(&theirs).collect())))
    } else if !alike || ours.is_empty() != theirs.is_empty() {
        (GateOutcome::Failed, false, Some(format!("it {}", ran.end)))
    } else if ours.is_empty() {
        (GateOutcome::Passed, false, Some("the command fails on the Base branch too".to_owned()))
    } else {
        // A failure to collect the tests, say, is all that such a report holds.
        let ran_others = report.zip(base.report.as_ref()).is_some_and(|(report, on_base)| {
            report.total > ours.len() && report.total >= on_base.total
        });
        (
            GateOutcome::Passed,
            ran_others,
            Some(format!("also failing on the Base branch: {}", listed(ours.iter().collect()))),
        )
    }
}

/// The file that `THIRDSHIFT_CHANGED_FILES` names.
pub fn changed_files_list(run: &Run, on_base: bool) -> PathBuf {
    run.folder.evidence().join(if on_base {
        "changed-files-on-base.txt"
    } else {
        "changed-files.txt"
    })
}

struct Gate<'a> {
    run: &'a Run,
    command: &'a str,
    changed: Vec<String>,
}

impl Gate<'_> {
    async fn execute(&self, checkout: &Checkout, log: &Path) -> (Result<Ran>, Option<Report>) {
        let (run, settings) = (self.run, &self.run.settings.gate);
        // File times are coarser than the clock.
        let began = SystemTime::now() - Duration::from_millis(20);
        let execute = async {
            let sandbox = run.sandbox(checkout)?;
            let present = self.changed.iter().filter(|path| checkout.worktree.join(path).exists());
            let listed: String = present.flat_map(|path| [path.as_str(), "\n"]).collect();
            let list = changed_files_list(run, checkout.branch.is_none());
            std::fs::create_dir_all(run.folder.evidence())?;
            std::fs::write(&list, listed)?;
            let command = (run
                .unreviewed(self.command, checkout, sandbox.as_ref())
                .deadline(settings.timeout))
            .env("THIRDSHIFT_CHANGED_FILES", list)
            // Or Jest's report leaves out a test file that does not load.
            .env("JEST_JUNIT_REPORT_TEST_SUITE_ERRORS", "true");
            shell::logged(command, log, |line| run.tracker.detail(line)).await
        };
        let ran = execute.await;
        (
            ran,
            settings
                .junit
                .as_ref()
                .and_then(|path| read_reports(&checkout.worktree.join(path), began)),
        )
    }

    async fn on_base(&self, commit: &Sha) -> Result<BaseResult> {
        let run = self.run;
        if let Some(known) = run.progress().base_gates.get(commit) {
            return Ok(known.clone());
        }
        run.tracker.step("Pre-review gate on the Base branch");
        let (scratch, log) = (
            Scratch::new(&run.repo, &run.folder.scratch(), commit).await?,
            run.folder.new_log("gate-on-base")?,
        );
        let mut result = BaseResult::default();
        if run.set_up(&scratch.checkout(), &log).await.is_ok()
            && let (Ok(Ran { end: End::Exited(code), .. }), report) =
                self.execute(&scratch.checkout(), &log).await
        {
            result = BaseResult { exit: Some(code), report };
        }
        scratch.remove().await?;
        if run.context.stop.requested().is_none() {
            run.record(Event::BaseGated { commit: commit.clone(), result: result.clone() })?;
        }
        Ok(result)
    }
}

/// The reports at a path that were written since `began`, if all of them can be read.
fn read_reports(path: &Path, began: SystemTime) -> Option<Report> {
    let files = match path.read_dir() {
        Ok(entries) => entries
            .flatten()
            .map(|entry| entry.path())
            .filter(|file| file.extension().is_some_and(|ending| ending == "xml"))
            .collect(),
        Err(_) => vec![path.to_owned()],
    };
    let fresh = |file: &&PathBuf| {
        file.symlink_metadata()
            .is_ok_and(|found| found.is_file() && found.modified().is_ok_and(|at| at >= began))
    };
    let mut all: Option<Report> = None;
    for file in files.iter().filter(fresh) {
        all.get_or_insert_default()
            .merge(junit::read(&String::from_utf8_lossy(&std::fs::read(file).ok()?)).ok()?);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_base_branch_fails_too_is_let_through() {
        use GateOutcome::*;
        let report = |failed: &str| {
            (failed != "-").then(|| Report {
                failed: failed.split_whitespace().map(str::to_owned).collect(),
                total: if failed.contains("collection") { 1 } else { 9 },
            })
        };
        for (exit, ours, base_exit, theirs, expected) in [
            (1, "-", Some(0), "-", (Failed, false)),
            (1, "-", None, "-", (Failed, false)),
            (1, "-", Some(1), "-", (Passed, false)),
            (2, "-", Some(1), "-", (Failed, false)),
            (1, "a", Some(1), "a b", (Passed, true)),
            (2, "collection", Some(2), "collection", (Passed, false)),
            (1, "a c", Some(1), "a b", (Failed, false)),
            (1, "-", Some(1), "a", (Failed, false)),
            (1, "", Some(1), "a", (Failed, false)),
            (127, "-", Some(127), "-", (LaunchFailed, false)),
            (127, "-", Some(0), "-", (Failed, false)),
        ] {
            let ran = Ran { end: End::Exited(exit), tail: String::new() };
            let (outcome, verified, _) = compare(
                &ran,
                report(ours).as_ref(),
                &BaseResult { exit: base_exit, report: report(theirs) },
            );
            assert_eq!(
                (outcome, verified),
                expected,
                "{exit} {ours:?} against {base_exit:?} {theirs:?}"
            );
        }
    }
}
