//! Disposable checkouts, for validators, proofs and the Base branch's gate.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;

use super::status::untracked;
use super::worktree::FILL;
use super::{NO_HOOKS, Repo, bytes};
use crate::ids::Sha;
use crate::process::{Checkout, Command};

pub struct Scratch {
    repo: Rc<Repo>,
    pub path: PathBuf,
    git_dir: PathBuf,
    commit: Sha,
}

impl Scratch {
    /// A new checkout in `folder`. `clear` removes it, also after a crash.
    pub async fn new(repo: &Rc<Repo>, folder: &Path, commit: &Sha) -> Result<Self> {
        std::fs::create_dir_all(folder)?;
        let path = tempfile::Builder::new().prefix("scratch-").tempdir_in(folder)?.keep();
        let git_dir = repo.add_worktree(&path, &["--detach", commit.as_str()]).await?;
        let scratch = Self { repo: Rc::clone(repo), path, git_dir, commit: commit.clone() };
        scratch.reset().await?;
        Ok(scratch)
    }

    pub async fn clear(repo: &Repo, folder: &Path) -> Result<()> {
        let found: Vec<_> = folder.read_dir().into_iter().flatten().flatten().collect();
        for entry in found {
            // Its name has an extension only while it is being removed.
            repo.remove_worktree(&entry.path().with_extension("")).await?;
        }
        Ok(())
    }

    pub async fn remove(self) -> Result<()> {
        self.repo.remove_worktree(&self.path).await
    }

    pub fn checkout(&self) -> Checkout {
        Checkout {
            worktree: self.path.clone(),
            git_dir: self.git_dir.clone(),
            common_dir: self.repo.common_dir.clone(),
            branch: None,
        }
    }

    fn git(&self) -> Command {
        self.repo.inside(&self.path, &self.git_dir).args(NO_HOOKS)
    }

    /// Whether git still has its index, which code that ran in it can delete.
    pub fn is_intact(&self) -> bool {
        self.git_dir.join("index").exists()
    }

    pub async fn untracked(&self) -> Result<Vec<String>> {
        untracked(self.git()).await
    }

    /// Puts the tracked files back. What the set-up command installed stays.
    pub async fn reset(&self) -> Result<()> {
        bytes(self.git().args(FILL).arg(self.commit.as_str())).await.map(drop)
    }

    /// Lays files of another commit over this one, until the next reset.
    pub async fn overlay(&self, from: &Sha, files: &[String]) -> Result<()> {
        if !files.is_empty() {
            bytes(
                self.git()
                    .args(["--literal-pathspecs", "checkout", "--quiet", from.as_str(), "--"])
                    .args(files),
            )
            .await?;
        }
        Ok(())
    }
}
