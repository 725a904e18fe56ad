//! Where state, logs and worktrees live.

use std::fs::{DirBuilder, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use etcetera::BaseStrategy;

use crate::github::Repository;
use crate::ids::{Number, component, digest};
use crate::problem::Problem;

pub(super) fn unusable(path: &Path, error: &io::Error) -> Problem {
    Problem::new(
        format!("cannot use {}: {error}", path.display()),
        "Free some space or make the folder writable, then run the same command again. XDG_STATE_HOME moves it.",
    )
}

#[derive(Debug, Clone)]
pub struct StateFolder(pub(super) PathBuf);

/// The files of the latest Run on one issue or pull request.
#[derive(Debug, Clone)]
pub struct RunFolder(pub(super) PathBuf);

impl StateFolder {
    /// For reading: it may not exist.
    pub fn locate() -> Result<Self> {
        let home = crate::settings::home()?;
        Ok(Self(home.state_dir().unwrap_or_else(|| home.data_dir()).join("thirdshift")))
    }

    pub fn create() -> Result<Self> {
        let Self(path) = Self::locate()?;
        let create = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            let mode = path.metadata()?.permissions().mode();
            if mode & 0o077 != 0 {
                std::fs::set_permissions(&path, Permissions::from_mode(mode & 0o700))?;
            }
            path.canonicalize()
        };
        Ok(Self(create().map_err(|error| unusable(&path, &error))?))
    }

    /// Whether it is writable or could be made, without making it.
    pub fn check_writable(&self) -> Result<(), Problem> {
        let nearest = self.0.ancestors().find(|path| path.exists()).unwrap_or(&self.0);
        let access = rustix::fs::access(nearest.join("."), rustix::fs::Access::WRITE_OK);
        access.map_err(|error| unusable(nearest, &error.into()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Tells this folder's Claims from those of other machines.
    pub fn id(&self) -> Result<String> {
        let path = self.0.join("id");
        let read = || {
            if !path.exists() {
                let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
                write!(file, "{:016x}", RandomState::new().hash_one(std::process::id()))?;
                file.as_file().sync_data()?;
                // Another process may be first.
                let _ = file.persist_noclobber(&path);
            }
            std::fs::read_to_string(&path)
        };
        Ok(read().map_err(|error| unusable(&path, &error))?)
    }

    pub(super) fn of(&self, kind: &str, repository: &Repository) -> PathBuf {
        self.0.join(kind).join(&repository.host).join(&repository.owner).join(&repository.name)
    }

    pub fn run(&self, repository: &Repository, number: Number) -> RunFolder {
        RunFolder(self.of("runs", repository).join(number.0.to_string()))
    }

    /// Held for as long as a Run on this issue or pull request lives.
    pub fn run_lock(&self, repository: &Repository, number: Number) -> PathBuf {
        self.of("locks", repository).join(format!("run-{}", number.0))
    }

    pub fn claim_lock(&self, repository: &Repository, claim: &str) -> PathBuf {
        self.of("locks", repository).join(format!("claim-{}", digest(claim)))
    }

    /// Each clone has worktrees of its own.
    pub fn worktree(&self, repository: &Repository, clone: &Path, branch: &str) -> PathBuf {
        let clone = format!("{}-{}", repository.name, &digest(&clone.to_string_lossy())[..6]);
        self.0
            .join("worktrees")
            .join(clone)
            .join(component(branch.trim_start_matches("thirdshift/")))
    }

    pub fn architect(&self, repository: &Repository) -> RunFolder {
        RunFolder(self.of("architect", repository))
    }
}

impl RunFolder {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn journal(&self) -> PathBuf {
        self.0.join("journal.jsonl")
    }

    /// A new file for a session's transcript or a command's output, numbered in order.
    pub fn new_log(&self, name: &str) -> Result<PathBuf> {
        let logs = self.0.join("logs");
        let create = || {
            std::fs::create_dir_all(&logs)?;
            let path = logs.join(format!("{:02}-{name}.log", logs.read_dir()?.count() + 1));
            std::fs::File::create(&path).map(|_| path)
        };
        Ok(create().map_err(|error| unusable(&logs, &error))?)
    }

    /// The one part of the state that sessions and gates may read.
    pub fn evidence(&self) -> PathBuf {
        self.0.join("evidence")
    }

    pub fn scratch(&self) -> PathBuf {
        self.0.join("scratch")
    }

    pub fn hooks(&self) -> PathBuf {
        self.0.join("hooks")
    }

    /// Files that the Pre-review gate's command left in the worktree.
    pub fn left_by_gate(&self) -> PathBuf {
        self.0.join("left-by-gate")
    }

    /// The architect's plan, until all of it is filed.
    pub fn kept_plan(&self) -> PathBuf {
        self.0.join("plan.json")
    }

    /// Makes way for a new Run. The old one's files stay beside it until they are pruned.
    pub fn retire(&self) -> Result<()> {
        if self.0.exists() {
            let retired =
                self.0.with_extension(jiff::Timestamp::now().as_millisecond().to_string());
            std::fs::rename(&self.0, retired).map_err(|error| unusable(&self.0, &error))?;
        }
        Ok(())
    }
}
