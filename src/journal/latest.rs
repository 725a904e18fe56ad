//! The latest Run on each issue and pull request, read without changing anything.

use std::collections::HashMap;
use std::path::PathBuf;

use jiff::Timestamp;

use super::{Entry, Lock, RunFolder, StateFolder};
use crate::github::Repository;
use crate::ids::Number;
use crate::problem::Problem;
use crate::report::summary::{Account, Summary};
use crate::run::ending::{Ending, Outcome};
use crate::run::state::State;

#[derive(Debug, Clone)]
pub struct Latest {
    pub repository: Repository,
    pub number: Number,
    pub folder: RunFolder,
    pub lock: PathBuf,
    pub life: Life,
    /// Its ending or, for a Run without one, what it has done up to its last entry.
    pub summary: Summary,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Running {
        pid: u32,
    },
    Ended,
    /// It has no ending, and no process holds its lock.
    Dead,
    /// Its Journal is damaged, or of a newer format.
    Unreadable,
}

impl Latest {
    /// `None` where no Run has begun.
    pub fn read(state: &StateFolder, repository: &Repository, number: Number) -> Option<Self> {
        let (folder, lock) = (state.run(repository, number), state.run_lock(repository, number));
        let (life, summary) = match super::ending(&folder.journal()) {
            Some(summary) => (Life::Ended, summary),
            None => {
                // The lock first, or a Run that ends in between would pass for dead.
                let holder = Lock::holder(&lock);
                match super::read(&folder.journal()) {
                    Ok(entries) => so_far(&entries, holder)?,
                    Err(error) => (
                        Life::Unreadable,
                        unreadable(Problem::of(&error), repository, number, &folder),
                    ),
                }
            }
        };
        Some(Self { repository: repository.clone(), number, folder, lock, life, summary })
    }

    /// Those that need the user, then the live ones, then the rest; the newest first in each.
    pub fn all(state: &StateFolder) -> Result<Vec<Self>, Problem> {
        let repositories = state.repositories()?;
        let mut wanted = Vec::new();
        for repository in &repositories {
            wanted
                .extend(state.numbers(repository)?.into_iter().map(|number| (repository, number)));
        }
        // The time goes into opening thousands of files, which threads can share.
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let mut runs: Vec<Self> = std::thread::scope(|scope| {
            let read = |part: &[(&Repository, Number)]| -> Vec<Self> {
                part.iter()
                    .filter_map(|(repository, number)| Self::read(state, repository, *number))
                    .collect()
            };
            let parts = wanted.chunks(wanted.len().div_ceil(threads).max(100));
            let readers: Vec<_> = parts.map(|part| scope.spawn(move || read(part))).collect();
            readers
                .into_iter()
                .flat_map(|reader| reader.join().expect("reading does not panic"))
                .collect()
        });
        runs.sort_by_cached_key(|run| {
            (run.group(), std::cmp::Reverse((run.summary.ended_at, run.number)))
        });
        Ok(runs)
    }

    pub fn group(&self) -> Group {
        match self.life {
            Life::Running { .. } => Group::Running,
            _ if self.summary.outcome.reached_goal() => Group::Done,
            _ => Group::NeedsUser,
        }
    }

    /// `acme/widgets#253`
    pub fn name(&self) -> String {
        format!("{}{}", self.repository, self.number)
    }

    pub fn pull_number(&self) -> Option<Number> {
        self.summary.account.pull_request.as_ref()?.rsplit('/').next()?.parse().ok().map(Number)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    NeedsUser,
    Running,
    Done,
}

/// Leaves out a Run whose pull request a later Run took over, as `repair` does.
pub fn without_superseded(mut runs: Vec<Latest>) -> Vec<Latest> {
    let mut newest: HashMap<String, Timestamp> = HashMap::new();
    let is_live = |run: &Latest| run.group() == Group::Running;
    let last_active =
        |run: &Latest| if is_live(run) { Timestamp::MAX } else { run.summary.ended_at };
    for run in &runs {
        if let Some(url) = &run.summary.account.pull_request {
            let newest = newest.entry(url.clone()).or_default();
            *newest = last_active(run).max(*newest);
        }
    }
    runs.retain(|run| {
        let Summary { account, worktree, .. } = &run.summary;
        // A kept worktree may hold work that the later Run never saw.
        account.pull_request.as_ref().is_none_or(|url| newest[url] == last_active(run))
            || worktree.as_ref().is_some_and(|worktree| worktree.exists())
    });
    runs
}

fn so_far(entries: &[Entry], holder: Option<u32>) -> Option<(Life, Summary)> {
    let (state, last) = (State::replay(entries)?, entries.last()?.at);
    if let Some(summary) = state.ended {
        return Some((Life::Ended, *summary));
    }
    let mut summary = Summary::of(&state, &Ending::interrupted(), last);
    summary.worktree = Some(state.plan.worktree.clone()).filter(|worktree| worktree.exists());
    let step = crate::report::story::lines(entries, &state.plan).last().map(|(_, line)| line);
    summary.details.extend(step);
    Some(match holder {
        Some(pid) => {
            (Life::Running { pid }, Summary { cause: None, next: None, command: None, ..summary })
        }
        None => {
            let cause = "the Run is dead: it was killed, or the machine went down".to_owned();
            (Life::Dead, Summary { cause: Some(cause), resumable: true, ..summary })
        }
    })
}

fn unreadable(
    problem: Problem,
    repository: &Repository,
    number: Number,
    folder: &RunFolder,
) -> Summary {
    let written = folder.journal().metadata().and_then(|file| file.modified()).ok();
    Summary {
        outcome: Outcome::NeedsAttention,
        account: Account {
            repository: Some(repository.to_string()),
            number: Some(number),
            ..Account::default()
        },
        ended_at: written.and_then(|at| at.try_into().ok()).unwrap_or_default(),
        ..Summary::refused(problem)
    }
}
