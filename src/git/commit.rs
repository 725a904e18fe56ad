//! What in a worktree is work, and the one function that commits it for the agent.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::leaks::is_litter;
use super::status::{status, untracked};
use super::{Worktree, bytes, complaint, fields, line, maybe};
use crate::ids::Sha;
use crate::patience::interruptible;
use crate::problem::Problem;
use crate::process::Command;

const ADD: [&str; 6] = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
const REMOVE: [&str; 4] = ["update-index", "--force-remove", "-z", "--stdin"];

/// A new file that the driver will not commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeftOut {
    pub path: String,
    pub reason: String,
}

#[derive(Default)]
pub struct Uncommitted {
    changed: Vec<PathBuf>,
    deleted: Vec<PathBuf>,
    /// New files that must not be committed, staged or not.
    unwanted: Vec<PathBuf>,
    pub left_out: Vec<LeftOut>,
}

impl Uncommitted {
    pub fn has_work(&self) -> bool {
        !self.changed.is_empty() || !self.deleted.is_empty()
    }
}

fn separated(paths: &[PathBuf]) -> Vec<u8> {
    paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]).flatten().copied().collect()
}

impl Worktree {
    pub async fn untracked(&self) -> Result<Vec<String>> {
        untracked(self.bare()).await
    }

    /// `not_work` is what the set-up command left.
    pub async fn uncommitted(&self, not_work: &[String]) -> Result<Uncommitted> {
        let merged_in = match self.merging() {
            Some(theirs) => self.repo.changed(&self.head().await?, &theirs).await?,
            None => Vec::new(),
        };
        let (mut found, status) =
            (Uncommitted::default(), status(self.bare(), "--untracked-files=all").await?);
        let deletes = status.iter().any(|(code, _)| code.contains(&b'D'));
        for (code, path) in status {
            let name = path.to_string_lossy().into_owned();
            let is_new = (code == *b"??" || code.contains(&b'A')) && !merged_in.contains(&name);
            if is_new && (is_litter(&path) || not_work.iter().any(|left| path.starts_with(left))) {
                found.unwanted.push(path);
            } else if let Some(reason) = is_new.then(|| self.objection(&path)).flatten()
                && !(deletes && self.was_moved(&path).await?)
            {
                found.left_out.push(LeftOut { path: name, reason: reason.to_owned() });
                found.unwanted.push(path);
            } else if matches!(&code, b"D " | [b' ' | b'A' | b'M' | b'T', b'D']) {
                // The file may still be there, ignored from now on.
                found.deleted.push(path);
            } else {
                found.changed.push(path);
            }
        }
        Ok(found)
    }

    async fn stage(&self, found: &Uncommitted, git: impl Fn(&[&str]) -> Command) -> Result<()> {
        let gone = [found.unwanted.as_slice(), &found.deleted].concat();
        for (paths, how) in [(&gone, REMOVE.as_slice()), (&found.changed, &ADD)] {
            if !paths.is_empty() {
                bytes(git(how).stdin(separated(paths))).await?;
            }
        }
        Ok(())
    }

    /// The tree that committing now would make. The index stays as it is.
    pub async fn snapshot(&self, not_work: &[String]) -> Result<Sha> {
        let found = self.uncommitted(not_work).await?;
        if !found.has_work() {
            return self.repo.tree_of(&self.head().await?).await;
        }
        let folder = tempfile::tempdir_in(self.git_dir())?;
        let (index, real) = (folder.path().join("index"), self.git_dir().join("index"));
        std::fs::copy(&real, &index)?;
        // git tells by the index's age which files may have changed within the same second.
        std::fs::File::open(&index)?.set_modified(real.metadata()?.modified()?)?;
        let git = |args: &[&str]| self.git(args).env("GIT_INDEX_FILE", &index);
        self.stage(&found, git).await?;
        line(git(&["write-tree"])).await.map(Sha::new)
    }

    /// Commits the work, and finishes a merge. It adds no commit where there is neither.
    pub async fn commit(&self, message: &str, not_work: &[String]) -> Result<Vec<LeftOut>> {
        let mut tries = 0;
        loop {
            let found = self.uncommitted(not_work).await?;
            self.stage(&found, |args| self.git(args)).await?;
            let merging = self.merging().is_some();
            let is_due = merging || (found.has_work() && self.has_staged().await?);
            if !is_due {
                return Ok(found.left_out);
            }
            // Finding a commit empty would make git look into nested repositories.
            let commit = self.with_hooks().await?.args(["commit", "--quiet", "--allow-empty"]);
            let commit = match merging {
                true => commit.args(["--no-edit", "--cleanup=strip"]),
                false => commit.args(["--cleanup=whitespace", "--file=-"]).stdin(message),
            };
            let output = interruptible(commit, &self.repo.stop).output().await?;
            tries += 1;
            if output.success() {
                self.take_out(&found.unwanted).await?;
                self.record_tip().await?;
                return Ok(found.left_out);
            }
            // A hook that formats files fails the first time, and passes once they are staged.
            if tries == 2 || self.repo.stop.requested().is_some() {
                bail!(Problem::new(
                    format!("git refused the commit: {}", complaint(&output)),
                    "Mend it in the worktree, then run the same command again.",
                ));
            }
        }
    }

    pub(super) async fn has_staged(&self) -> Result<bool> {
        Ok(maybe(self.git(["diff-index", "--cached", "--quiet", "HEAD"])).await?.is_none())
    }

    /// Takes files out of the last commit, since a hook may have run `git add .`.
    async fn take_out(&self, unwanted: &[PathBuf]) -> Result<()> {
        if !unwanted.is_empty() {
            bytes(self.git(REMOVE).stdin(separated(unwanted))).await?;
            if self.has_staged().await? {
                bytes(self.git(["commit", "--quiet", "--amend", "--no-edit", "--allow-empty"]))
                    .await?;
            }
        }
        Ok(())
    }

    /// Moves to `keep` the untracked files that merging `theirs` would overwrite, and names them.
    pub async fn make_way(&self, theirs: &Sha, keep: &Path) -> Result<Vec<String>> {
        let mut untracked = status(self.bare(), "--untracked-files=all").await?;
        untracked.retain(|(code, _)| code == b"??");
        if untracked.is_empty() {
            return Ok(Vec::new());
        }
        let coming = self.repo.changed_as(&self.head().await?, theirs, "A").await?;
        let mut moved = Vec::new();
        for (_, path) in untracked {
            if coming.iter().any(|new| path.starts_with(new) || Path::new(new).starts_with(&path)) {
                self.move_out(&path, keep)?;
                moved.push(path.to_string_lossy().into_owned());
            }
        }
        Ok(moved)
    }

    /// Moves those of these files that git does not track to `keep`.
    pub async fn set_aside_untracked(&self, files: &[String], keep: &Path) -> Result<()> {
        let status = status(self.bare(), "--untracked-files=all").await?;
        let mut untracked = status.iter().filter(|(code, path)| {
            code == b"??" && files.iter().any(|file| path.as_os_str() == file.as_str())
        });
        untracked.try_for_each(|(_, path)| self.move_out(path, keep))
    }

    fn move_out(&self, file: &Path, keep: &Path) -> Result<()> {
        let kept = keep.join(file);
        std::fs::create_dir_all(kept.parent().unwrap_or(keep))?;
        Ok(std::fs::rename(self.path.join(file), kept)?)
    }

    /// Takes the worktree back to the tree `to` from the tree `from`, moving what differs to `keep`.
    pub async fn set_aside(&self, from: &Sha, to: &Sha, keep: &Path) -> Result<()> {
        let differing = async |letters| {
            let list =
                ["diff-tree", "-r", "-z", "--name-only", letters, to.as_str(), from.as_str()];
            bytes(self.git(list)).await
        };
        for name in fields(&differing("--diff-filter=AMT").await?) {
            self.move_out(OsStr::from_bytes(name).as_ref(), keep)?;
        }
        let restored = differing("--diff-filter=DMT").await?;
        if !restored.is_empty() {
            let restore = [
                "--literal-pathspecs",
                "restore",
                "--worktree",
                "--pathspec-from-file=-",
                "--pathspec-file-nul",
                "--source",
                to.as_str(),
            ];
            bytes(self.git(restore).stdin(restored)).await?;
        }
        Ok(())
    }
}
