//! Removes the folders of Runs that are long over. Worktrees and branches are never its business.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::{Lock, RunFolder, StateFolder};
use crate::ci::pace::between;
use crate::github::Repository;
use crate::report::summary::Summary;
use crate::run::ending::Outcome;
use crate::run::state::State;

const INTERVAL: Duration = Duration::from_secs(24 * 3600);

/// Prunes on a thread that nobody waits for. If the process ends first, the next one carries on.
pub fn prune_in_background(state: StateFolder, keep: Duration) {
    std::thread::spawn(move || {
        if let Err(error) = prune(&state, keep, Timestamp::now()) {
            tracing::debug!("could not prune old logs: {error:#}");
        }
    });
}

fn prune(state: &StateFolder, keep: Duration, now: Timestamp) -> Result<()> {
    let stamp = state.path().join("pruned");
    let last = fs::read_to_string(&stamp).ok().and_then(|text| text.parse::<Timestamp>().ok());
    if last.is_some_and(|last| last <= now && between(last, now) < INTERVAL) {
        return Ok(());
    }
    let Some(_alone) = Lock::try_take(&state.path().join("pruning"))? else { return Ok(()) };
    let trash = state.path().join("trash");
    fs::create_dir_all(&trash)?;
    let pruner = Pruner { state, trash: &trash, keep, now };
    for repository in state.repositories()? {
        pruner.runs(&repository)?;
    }
    for (folder, retired) in state.retired_architects()? {
        if pruner.is_old(retired) && !folder.kept_plan().exists() {
            pruner.discard(&folder)?;
        }
    }
    fs::remove_dir_all(&trash)?;
    Ok(fs::write(stamp, now.to_string())?)
}

struct Pruner<'a> {
    state: &'a StateFolder,
    trash: &'a Path,
    keep: Duration,
    now: Timestamp,
}

impl Pruner<'_> {
    fn runs(&self, repository: &Repository) -> Result<()> {
        for (number, folder, retired) in self.state.retired(repository)? {
            let latest = || ending(&self.state.run(repository, number));
            if self.is_old(retired)
                && (self.is_spent(&folder)
                    || latest().is_some_and(|it| it.outcome == Outcome::Merged))
            {
                self.discard(&folder)?;
            }
        }
        for number in self.state.numbers(repository)? {
            let folder = self.state.run(repository, number);
            // Asked again under the lock, since a new Run may have taken the folder's place.
            if self.is_spent(&folder)
                && let Some(_lock) = Lock::try_take(&self.state.run_lock(repository, number))?
                && self.is_spent(&folder)
            {
                self.discard(&folder)?;
            }
        }
        Ok(())
    }

    fn is_old(&self, at: Timestamp) -> bool {
        between(at, self.now) > self.keep
    }

    /// Whether the Run ended long ago, and left nothing that a person or a later Run needs.
    fn is_spent(&self, folder: &RunFolder) -> bool {
        ending(folder).is_some_and(|summary| {
            self.is_old(summary.ended_at)
                && !summary.resumable
                && !summary.worktree.is_some_and(|worktree| worktree.exists())
                // The next Run on the branch learns of weakened tests from this Journal.
                && (summary.account.weakened.is_empty() || summary.outcome == Outcome::Merged)
        })
    }

    /// One rename, so that a process that ends meanwhile leaves no half of a folder.
    fn discard(&self, folder: &RunFolder) -> Result<()> {
        let has_checkouts = folder.scratch().read_dir().is_ok_and(|mut it| it.next().is_some());
        if !has_checkouts {
            fs::rename(folder.path(), tempfile::tempdir_in(self.trash)?.keep())?;
        }
        Ok(())
    }
}

fn ending(folder: &RunFolder) -> Option<Summary> {
    let replayed = || Some(*State::replay(&super::read(&folder.journal()).ok()?)?.ended?);
    super::ending(&folder.journal()).or_else(replayed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::weakened::Hit;
    use crate::github::Remote;
    use crate::ids::Number;
    use crate::journal::{Entry, Journal};
    use crate::run::event::Event;

    const DAY: Duration = INTERVAL;

    struct World {
        state: StateFolder,
        repository: Repository,
        _folder: tempfile::TempDir,
    }

    impl World {
        fn new() -> Self {
            let folder = tempfile::tempdir().unwrap();
            let repository = Remote::parse("git@github.com:acme/widgets.js").unwrap().repository;
            Self { state: StateFolder(folder.path().into()), repository, _folder: folder }
        }

        fn run(&self, number: u32, last: Event) -> RunFolder {
            let folder = self.state.run(&self.repository, Number(number));
            let entry = Entry { at: Timestamp::now(), event: last };
            Journal::open(&folder.journal()).unwrap().append(&entry).unwrap();
            folder
        }

        fn ended(
            &self,
            number: u32,
            outcome: Outcome,
            change: impl FnOnce(&mut Summary),
        ) -> RunFolder {
            let mut summary = Box::new(Summary::bare(outcome, None));
            change(&mut summary);
            self.run(number, Event::Ended { summary })
        }

        /// The numbers of the Runs that are left after pruning, this many days from now.
        fn left_after(&self, days: u32, keep: Duration) -> Vec<u32> {
            prune(&self.state, keep, Timestamp::now() + DAY * days).unwrap();
            let mut left = self.state.numbers(&self.repository).unwrap();
            left.sort();
            left.into_iter().map(|number| number.0).collect()
        }
    }

    fn weaken(summary: &mut Summary) {
        summary.account.weakened.push(Hit { path: "tests/a.rs".into(), what: "deleted".into() });
    }

    #[test]
    fn only_old_runs_that_nothing_depends_on_go() {
        let world = World::new();
        world.ended(1, Outcome::Ready, |_| {});
        world.ended(2, Outcome::Merged, weaken);
        world.ended(3, Outcome::Ready, weaken);
        world.ended(4, Outcome::Interrupted, |it| it.resumable = true);
        world.ended(5, Outcome::Failed, |it| it.worktree = Some(world.state.path().into()));
        world.run(6, Event::Noted);
        fs::write(world.run(7, Event::Noted).journal(), "damaged\n\n").unwrap();
        fs::create_dir_all(world.ended(8, Outcome::Ready, |_| {}).scratch().join("a")).unwrap();
        world.ended(9, Outcome::Ready, |_| {});
        let _live = Lock::try_take(&world.state.run_lock(&world.repository, Number(9))).unwrap();
        assert_eq!(world.left_after(29, DAY * 30), [1, 2, 3, 4, 5, 6, 7, 8, 9]);
        assert_eq!(world.left_after(31, DAY * 30), [3, 4, 5, 6, 7, 8, 9]);
    }

    #[test]
    fn it_happens_once_a_day() {
        let world = World::new();
        world.ended(1, Outcome::Ready, |_| {});
        assert_eq!(world.left_after(2, DAY * 30), [1]);
        assert_eq!(world.left_after(2, DAY), [1]);
        assert!(world.left_after(4, DAY).is_empty());
    }

    #[test]
    fn retired_folders_go_unless_they_still_matter() {
        let world = World::new();
        world.ended(1, Outcome::Failed, |_| {}).retire().unwrap();
        world.ended(2, Outcome::Failed, weaken).retire().unwrap();
        world.ended(3, Outcome::Failed, weaken).retire().unwrap();
        world.ended(3, Outcome::Merged, weaken);
        let architect = world.state.architect(&world.repository);
        architect.new_log("architect").unwrap();
        architect.retire().unwrap();
        architect.new_log("architect").unwrap();
        fs::write(architect.kept_plan(), "{}").unwrap();
        assert_eq!(world.state.retired_architects().unwrap().len(), 1);

        assert!(world.left_after(2, DAY).is_empty());
        let retired = world.state.retired(&world.repository).unwrap();
        assert_eq!(retired.iter().map(|(number, ..)| number.0).collect::<Vec<_>>(), [2]);
        assert!(world.state.retired_architects().unwrap().is_empty());
        assert!(architect.kept_plan().exists());
    }
}
