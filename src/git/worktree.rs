//! The worktree of one branch.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};

use super::conflict::Submodules;
use super::guard::{Earlier, tip_ref};
use super::network::{PUSH, pushed};
use super::{Found, NO_HOOKS, Pushed, Repo, Tips, bytes, clear_locks_in, line, names};
use crate::ids::Sha;
use crate::patience::interruptible;
use crate::process::{Checkout, Command, Sandbox};

pub struct Worktree {
    pub(super) repo: Rc<Repo>,
    pub path: PathBuf,
    /// The local branch.
    pub branch: String,
    /// Set once the worktree is known to exist.
    git_dir: RefCell<Option<PathBuf>>,
    /// Where the repository's hooks run, and a private folder for the scripts that send them there.
    hooks: RefCell<Option<(Sandbox, PathBuf)>>,
}

impl Repo {
    /// The folder where a branch is checked out, if it is and that folder still exists.
    pub async fn checked_out_at(&self, branch: &str) -> Result<Option<PathBuf>> {
        let _list = self.worktree_list.lock().await;
        let mut folder = None;
        for entry in names(&bytes(self.git(["worktree", "list", "--porcelain", "-z"])).await?) {
            if let Some(path) = entry.strip_prefix("worktree ") {
                folder = Some(PathBuf::from(path));
            } else if entry.strip_prefix("branch refs/heads/") == Some(branch) {
                return Ok(folder.filter(|folder| folder.exists()));
            }
        }
        Ok(None)
    }

    /// The administrative folder of the worktree at `path`. Its `.git` file is not asked, since
    /// code that nobody reviewed has had its hands on it.
    pub(super) fn git_dir_of(&self, path: &Path) -> Option<PathBuf> {
        let link = path.join(".git").canonicalize().ok()?;
        self.registration(|target| target.canonicalize().is_ok_and(|target| target == link))
    }

    /// The administrative folder that points back at a wanted `.git` file.
    fn registration(&self, wanted: impl Fn(&Path) -> bool) -> Option<PathBuf> {
        let points_back = |dir: &PathBuf| {
            let target = std::fs::read_to_string(dir.join("gitdir")).unwrap_or_default();
            wanted(&dir.join(target.trim_end()))
        };
        let entries = std::fs::read_dir(self.common_dir.join("worktrees")).ok()?;
        entries.flatten().map(|entry| entry.path()).find(points_back)
    }

    /// Registers a worktree with no files in it yet, and gives its administrative folder.
    pub(super) async fn add_worktree(&self, path: &Path, at: &[&str]) -> Result<PathBuf> {
        let _list = self.worktree_list.lock().await;
        bytes(
            self.git(["worktree", "add", "--quiet", "--force", "--force", "--no-checkout"])
                .arg(path)
                .args(at),
        )
        .await?;
        self.git_dir_of(path).context("git made no worktree")
    }

    /// Also finishes a removal that a kill cut short.
    pub(super) async fn remove_worktree(&self, path: &Path) -> Result<()> {
        let link = path.join(".git");
        let git_dir = self.git_dir_of(path).or_else(|| self.registration(|target| target == link));
        // Renamed first: a worktree that is half deleted would look like work that deletes files.
        let doomed = path.with_added_extension("removed");
        remove_folder(&doomed).await?;
        {
            let _list = self.worktree_list.lock().await;
            if path.exists() {
                std::fs::rename(path, &doomed)?;
            }
            git_dir.map(std::fs::remove_dir_all).transpose()?;
        }
        remove_folder(&doomed).await
    }

    pub(super) fn inside(&self, path: &Path, git_dir: &Path) -> Command {
        self.bare().cwd(path).arg("--git-dir").arg(git_dir).arg("--work-tree").arg(path)
    }
}

async fn remove_folder(path: &Path) -> Result<()> {
    match tokio::fs::remove_dir_all(path).await {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", path.display()))
        }
        _ => Ok(()),
    }
}

pub(super) const FILL: [&str; 5] = ["-c", "checkout.workers=0", "reset", "--quiet", "--hard"];

impl Worktree {
    pub fn new(repo: Rc<Repo>, path: PathBuf, branch: String) -> Self {
        Self { repo, path, branch, git_dir: RefCell::default(), hooks: RefCell::default() }
    }

    pub(super) fn branch_ref(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    fn pin_ref(&self) -> String {
        format!("refs/thirdshift/pins/{}", self.branch)
    }

    /// Keeps `git gc` from a tree that no commit holds, until the next one is pinned.
    pub async fn pin(&self, tree: &Sha) -> Result<()> {
        self.repo.set_ref(&self.pin_ref(), tree).await
    }

    /// Makes the worktree, or takes it as it is.
    pub async fn open(&self, found: Found, tips: &Tips) -> Result<()> {
        let start = tips.branch.as_ref().unwrap_or(&tips.base);
        match &found.0 {
            Earlier::Unbranched(Some(tip)) => self.repo.set_ref(&self.branch_ref(), tip).await?,
            Earlier::Unbranched(None) | Earlier::Nothing => {
                self.repo.set_ref(&self.branch_ref(), start).await?
            }
            Earlier::Intact | Earlier::Branch(_) => {}
        }
        let git_dir = match self.repo.git_dir_of(&self.path) {
            Some(git_dir) => git_dir,
            None => {
                remove_folder(&self.path).await?;
                self.repo.add_worktree(&self.path, &[&self.branch]).await?
            }
        };
        // No index means that the files were never all written.
        let filled = git_dir.join("index").exists();
        self.git_dir.replace(Some(git_dir));
        self.clear_locks();
        if filled {
            // A kill during a merge leaves them hidden.
            self.flag_submodules(Submodules::Seen).await?;
        } else {
            bytes(interruptible(self.git(FILL).supervised(), &self.repo.stop)).await?;
        }
        self.record_tip().await
    }

    /// Takes up a worktree that an earlier process left, if there is one.
    pub fn attach(&self) -> bool {
        if self.git_dir.borrow().is_none() {
            self.git_dir
                .replace(self.repo.git_dir_of(&self.path).filter(|dir| dir.join("index").exists()));
        }
        self.git_dir.borrow().is_some()
    }

    pub(super) fn git_dir(&self) -> PathBuf {
        self.git_dir.borrow().clone().expect("the worktree is open")
    }

    pub fn checkout(&self) -> Checkout {
        Checkout {
            worktree: self.path.clone(),
            git_dir: self.git_dir(),
            common_dir: self.repo.common_dir.clone(),
            branch: Some(self.branch.clone()),
        }
    }

    /// Removes what a killed git left. The Claim says that no other is at work here.
    pub fn clear_locks(&self) {
        clear_locks_in(&self.git_dir());
        for name in self.refs() {
            let _ = std::fs::remove_file(self.repo.common_dir.join(name + ".lock"));
        }
    }

    fn refs(&self) -> [String; 3] {
        [self.branch_ref(), tip_ref(&self.branch), self.pin_ref()]
    }

    /// git in this worktree, with no hooks and no arguments yet.
    pub(super) fn bare(&self) -> Command {
        self.repo.inside(&self.path, &self.git_dir()).args(NO_HOOKS)
    }

    pub(super) fn git<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Command {
        self.bare().args(args)
    }

    pub fn sandbox_hooks(&self, sandbox: Sandbox, scripts: PathBuf) {
        self.hooks.replace(Some((sandbox, scripts)));
    }

    /// Whether a submodule has changes or commits of its own, which only this worktree holds.
    pub async fn has_work_in_submodules(&self) -> Result<bool> {
        if !self.git_dir().join("modules").exists() {
            return Ok(false);
        }
        const NONE: &str =
            r#"test -z "$(git status --porcelain; git rev-list -1 HEAD --not --remotes)""#;
        // git obeys a submodule's own config, which a session can write.
        let sandbox = self.hooks.borrow().as_ref().map(|(sandbox, _)| sandbox.clone());
        let ask = self.repo.bare().cwd(&self.path).args([
            "submodule",
            "--quiet",
            "foreach",
            "--recursive",
            NONE,
        ]);
        Ok(!ask.sandbox(sandbox.as_ref()).output().await?.success())
    }

    /// git with the repository's hooks, which run in the sandbox while git itself does not.
    pub(super) async fn with_hooks(&self) -> Result<Command> {
        const HOOKS: [&str; 7] = [
            "pre-commit",
            "pre-merge-commit",
            "prepare-commit-msg",
            "commit-msg",
            "post-commit",
            "post-merge",
            "pre-push",
        ];
        let git = self.repo.inside(&self.path, &self.git_dir());
        // A hook may run for minutes, and must not go on beside the Run that resumes a killed one.
        let supervised = git.clone().supervised();
        let Some((sandbox, scripts)) = self.hooks.borrow().clone() else {
            return Ok(supervised);
        };
        let real = self.path.join(line(git.args(["rev-parse", "--git-path", "hooks"])).await?);
        remove_folder(&scripts).await?;
        std::fs::create_dir_all(&scripts)?;
        for name in HOOKS.into_iter().filter(|name| {
            real.join(name).metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0)
        }) {
            std::fs::write(scripts.join(name), sandbox.hook_script(&real.join(name)))?;
            std::fs::set_permissions(scripts.join(name), std::fs::Permissions::from_mode(0o700))?;
        }
        Ok(supervised.arg("-c").arg(format!("core.hooksPath={}", scripts.display())))
    }

    pub async fn head(&self) -> Result<Sha> {
        line(self.git(["rev-parse", "--verify", "HEAD"])).await.map(Sha::new)
    }

    /// Never forces.
    pub async fn push(&self, head: &Sha, fork: Option<&str>, branch: &str) -> Result<Pushed> {
        let remote = fork.unwrap_or("origin");
        let mut git = self.with_hooks().await?;
        if self.hooks.borrow().is_some()
            && self.repo.common_dir.join("lfs/objects").is_dir()
            && which::which("git-lfs").is_ok()
        {
            // LFS uploads from a hook, which has no credentials in the sandbox.
            pushed(
                &self
                    .repo
                    .over_network(|options| {
                        self.git(options).args(["lfs", "push", remote, head.as_str()])
                    })
                    .await?,
            )?;
            git = git.env("GIT_LFS_SKIP_PUSH", "1");
        }
        let refspec = format!("{head}:refs/heads/{branch}");
        pushed(
            &self
                .repo
                .over_network(|options| {
                    git.clone().args(options).args(PUSH).args(["--", remote, &refspec])
                })
                .await?,
        )
    }

    /// Only for work that origin has: the worktree, its branch and its recorded tip all go.
    pub async fn remove(&self) -> Result<()> {
        self.repo.remove_worktree(&self.path).await?;
        self.git_dir.take();
        self.repo.delete_refs(self.refs()).await
    }
}
