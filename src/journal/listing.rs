//! What the state folder holds, going by the names in it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::folder::unusable;
use super::{Lock, RunFolder, StateFolder};
use crate::github::Repository;
use crate::ids::Number;
use crate::problem::Problem;

/// A session's transcript or a command's output.
#[derive(Debug, Clone)]
pub struct Log {
    pub nth: u32,
    pub name: String,
    pub path: PathBuf,
}

fn names(folder: &Path) -> Result<Vec<String>, Problem> {
    match folder.read_dir() {
        Ok(entries) => {
            Ok(entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect())
        }
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Vec::new())
        }
        Err(error) => Err(unusable(folder, &error)),
    }
}

/// The name that a retired folder had, and when it was retired.
fn retirement(name: &str) -> Option<(&str, Timestamp)> {
    // Milliseconds have 13 digits, unlike the end of a repository's name such as `python3.12`.
    let (name, milliseconds) = name.rsplit_once('.').filter(|(_, digits)| digits.len() == 13)?;
    Some((name, Timestamp::from_millisecond(milliseconds.parse().ok()?).ok()?))
}

impl StateFolder {
    fn repositories_under(&self, kind: &str) -> Result<Vec<Repository>, Problem> {
        let (top, mut found) = (self.path().join(kind), Vec::new());
        for host in names(&top)? {
            for owner in names(&top.join(&host))? {
                let repository =
                    |name| Repository { host: host.clone(), owner: owner.clone(), name };
                found.extend(names(&top.join(&host).join(&owner))?.into_iter().map(repository));
            }
        }
        Ok(found)
    }

    pub(super) fn repositories(&self) -> Result<Vec<Repository>, Problem> {
        self.repositories_under("runs")
    }

    pub(super) fn numbers(&self, repository: &Repository) -> Result<Vec<Number>, Problem> {
        let names = names(&self.of("runs", repository))?;
        Ok(names.iter().filter_map(|name| name.parse().ok().map(Number)).collect())
    }

    pub(super) fn retired(
        &self,
        repository: &Repository,
    ) -> Result<Vec<(Number, RunFolder, Timestamp)>, Problem> {
        let parent = self.of("runs", repository);
        let retired = |name: &String| {
            let (number, at) = retirement(name)?;
            Some((Number(number.parse().ok()?), RunFolder(parent.join(name)), at))
        };
        Ok(names(&parent)?.iter().filter_map(retired).collect())
    }

    pub(super) fn retired_architects(&self) -> Result<Vec<(RunFolder, Timestamp)>, Problem> {
        let retired = |it: &Repository| Some((self.architect(it), retirement(&it.name)?.1));
        Ok(self.repositories_under("architect")?.iter().filter_map(retired).collect())
    }

    /// The repositories that anything was ever locked in, a Run that is still checking included.
    pub fn locked_repositories(&self) -> Result<Vec<Repository>, Problem> {
        self.repositories_under("locks")
    }

    /// The Runs in a repository that one process drives.
    pub fn driven_by(&self, repository: &Repository, pid: u32) -> Result<Vec<Number>, Problem> {
        let names = names(&self.of("locks", repository))?;
        let numbers =
            names.iter().filter_map(|name| name.strip_prefix("run-")?.parse().ok().map(Number));
        let mut driven: Vec<_> = numbers
            .filter(|number| Lock::holder(&self.run_lock(repository, *number)) == Some(pid))
            .collect();
        driven.sort();
        Ok(driven)
    }
}

impl RunFolder {
    /// What `new_log` has made, in order.
    pub fn logs(&self) -> Result<Vec<Log>, Problem> {
        let folder = self.path().join("logs");
        let log = |file: &String| {
            let (nth, name) = file.strip_suffix(".log")?.split_once('-')?;
            Some(Log { nth: nth.parse().ok()?, name: name.to_owned(), path: folder.join(file) })
        };
        let mut logs: Vec<_> = names(&folder)?.iter().filter_map(log).collect();
        logs.sort_by_key(|log| log.nth);
        Ok(logs)
    }
}
