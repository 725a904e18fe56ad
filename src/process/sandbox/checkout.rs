//! The parts of a repository that a commit on one branch needs, and no more.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::mounts::{Mounts, View};

const BRANCHES: [&str; 2] = ["refs/heads/thirdshift", "logs/refs/heads/thirdshift"];
/// Where the real common folder shows, for the sake of its `packed-refs`.
const LIVE: &str = "/run/thirdshift/git";
/// One more than git follows when it locks a file.
const LINKS: usize = 6;

/// A linked worktree.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkout {
    pub worktree: PathBuf,
    /// `.git/worktrees/<name>`
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
    /// `None` for a detached, disposable checkout.
    pub branch: Option<String>,
}

impl Checkout {
    pub(super) fn resolved(&self) -> io::Result<Self> {
        let resolved = Self {
            worktree: self.worktree.canonicalize()?,
            git_dir: self.git_dir.canonicalize()?,
            common_dir: self.common_dir.canonicalize()?,
            branch: self.branch.clone(),
        };
        if resolved.git_dir == resolved.common_dir {
            return Err(io::Error::other("the sandbox needs a linked worktree"));
        }
        Ok(resolved)
    }

    /// Shows the repository read-only. `config` is what stands in for its configuration.
    pub(super) fn show(&self, mounts: &mut Mounts, config: &Path) {
        let common = &self.common_dir;
        mounts.set(&self.worktree, View::ReadOnly);
        mounts.set(common, View::Shadow);
        mounts.create(LIVE.into(), View::From(common.clone()));
        for root in [common.as_path(), Path::new(LIVE)] {
            mounts.create(root.join("config"), View::From(config.into()));
        }
        // Submodules have remotes, and so tokens, of their own.
        if common.join("modules").is_dir() {
            mounts.set(common.join("modules"), View::Hidden);
            let nothing = config.with_file_name("nothing");
            mounts.create(Path::new(LIVE).join("modules"), View::From(nothing));
        }
        // git locks `packed-refs` to delete any ref, even CHERRY_PICK_HEAD, so the lock must land in
        // the shadow. Yet the file must be the live one, since a `git gc` outside moves the branch
        // into it. A chain of links does both: the kernel follows it to the end, and git does not.
        let mut link = common.join("packed-refs");
        for step in 1..LINKS {
            let next = common.join(format!("packed-refs-link-{step}"));
            mounts.create(link, View::Symlink(next.clone()));
            link = next;
        }
        mounts.create(link, View::Symlink(Path::new(LIVE).join("packed-refs")));
    }

    pub(super) fn allow_edits(&self, mounts: &mut Mounts) {
        mounts.set(&self.worktree, View::Writable);
        mounts.set(self.worktree.join(".git"), View::ReadOnly);
    }

    pub(super) fn allow_commits(&self, mounts: &mut Mounts) -> io::Result<()> {
        let common = &self.common_dir;
        mounts.set(&self.git_dir, View::Writable);
        // Only what exists can be pinned.
        super::ensure_file(&self.git_dir.join("config.worktree"), "")?;
        for name in ["commondir", "gitdir", "config.worktree"] {
            mounts.set(self.git_dir.join(name), View::ReadOnly);
        }
        mounts.set(common.join("objects"), View::Writable);
        for name in ["objects/info", "objects/pack"] {
            fs::create_dir_all(common.join(name))?;
            mounts.set(common.join(name), View::ReadOnly);
        }
        if which::which("git-lfs").is_ok() {
            fs::create_dir_all(common.join("lfs"))?;
        }
        mounts.set(common.join("lfs"), View::Writable);
        if self.branch.is_none() {
            return Ok(());
        }
        if common.join("reftable").is_dir() {
            return Err(io::Error::other(
                "this clone keeps its refs in a reftable, where the sandbox cannot open one branch \
                 alone; use a clone made with `--ref-format=files`, or pass --no-sandbox",
            ));
        }
        for folder in BRANCHES.map(|name| common.join(name)) {
            // git removes an empty folder of refs, which would take the mount with it.
            fs::create_dir_all(folder.join(".keep"))?;
            mounts.set(folder, View::Writable);
        }
        Ok(())
    }

    /// Writable folders whose files the driver's git later writes to. A symbolic link left in one
    /// would lead that write anywhere.
    pub(super) fn bookkeeping(&self) -> Vec<PathBuf> {
        let branches = BRANCHES.iter().map(|name| self.common_dir.join(name));
        branches.chain([self.git_dir.clone()]).collect()
    }
}

pub(super) fn remove_symlinks(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_symlink() => drop(fs::remove_file(entry.path())),
            Ok(kind) if kind.is_dir() => remove_symlinks(&entry.path()),
            _ => {}
        }
    }
}
