//! The only code that runs git.

mod commit;
mod conflict;
mod guard;
mod history;
mod leaks;
mod network;
mod scratch;
mod status;
mod tidy;
mod worktree;

use std::cell::RefCell;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, bail};

pub use commit::LeftOut;
pub use conflict::Conflict;
pub use guard::Found;
pub use network::{Pushed, Tips, Wanted};
pub use scratch::Scratch;
pub use worktree::Worktree;

use crate::github::{Remote, Repository, api_host};
use crate::ids::Sha;
use crate::problem::Problem;
use crate::process::{Command, LaunchError, Output, Stop};
use crate::report::terminal::Terminal;
use crate::settings::Settings;
use crate::text;

/// `git merge-tree --write-tree` came with this version.
const OLDEST: (u32, u32) = (2, 38);

/// The user's clone, as far as its objects and refs go. Its checkout is never touched.
pub struct Repo {
    common_dir: PathBuf,
    launch_dir: PathBuf,
    stop: Stop,
    terminal: Terminal,
    settings: RefCell<Rc<Settings>>,
    /// git trips over a worktree that is half made or half removed.
    worktree_list: tokio::sync::Mutex<()>,
    /// Held while fetching a commit that several Runs have heard of at once.
    catching_up: tokio::sync::Mutex<()>,
}

/// The branch of the user's checkout.
pub struct CurrentBranch {
    pub name: String,
    /// The ref that it pulls from, and the repository that has it.
    pub tracks: Option<String>,
    pub remote: Option<Repository>,
}

/// git, in an environment that the user's shell and settings cannot disturb.
fn git(settings: &Settings) -> Command {
    const DISTURBING: [&str; 8] = [
        "DIR",
        "WORK_TREE",
        "INDEX_FILE",
        "COMMON_DIR",
        "OBJECT_DIRECTORY",
        "NAMESPACE",
        "PREFIX",
        "EXTERNAL_DIFF",
    ];
    let disturbs = |name: &String| {
        let name = name.strip_prefix("GIT_").unwrap_or_default();
        DISTURBING.contains(&name)
            || name.starts_with("TRACE")
            || name.ends_with("_PATHSPECS")
            || name == "DIFF_OPTS"
    };
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let fixed = [
        "core.fsmonitor=false",
        "core.quotePath=false",
        "color.ui=never",
        "gc.auto=0",
        "maintenance.auto=false",
        "rerere.enabled=false",
        "submodule.recurse=false",
        "diff.ignoreSubmodules=dirty",
    ];
    (names.filter(disturbs).fold(Command::new("git"), Command::env_remove))
        .env("LANGUAGE", "C")
        .env("GIT_TERMINAL_PROMPT", "0")
        .env("GIT_EDITOR", "true")
        .args(fixed.into_iter().flat_map(|setting| ["-c", setting]))
        .deadline(settings.git.timeout)
}

const NO_HOOKS: [&str; 2] = ["-c", "core.hooksPath=/dev/null"];

/// For `rev-list` and `log`: leaves out the commits that are known to be on origin.
const UNPUBLISHED: [&str; 4] = ["--not", "--remotes", "--glob=refs/thirdshift/fetched", "--"];

/// Removes the lock files that a git which was killed left in a folder.
fn clear_locks_in(folder: &Path) {
    for path in folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        if path.extension().is_some_and(|extension| extension == "lock") {
            let _ = std::fs::remove_file(path);
        }
    }
}

/// What a call that failed had to say.
fn complaint(output: &Output) -> String {
    let said = format!("{}\n{}", output.stdout_text(), output.stderr_text());
    let lines: Vec<&str> = said
        .lines()
        .map(str::trim_end)
        .filter(|line| !line.is_empty() && !line.starts_with("hint:"))
        .collect();
    match lines.is_empty() {
        true => format!("git {}", output.end),
        false => text::clip(&lines[lines.len().saturating_sub(20)..].join("\n"), 3000).into_owned(),
    }
}

async fn bytes(command: Command) -> Result<Vec<u8>> {
    let output = command.output().await?;
    if !output.success() {
        bail!("git failed: {}", complaint(&output));
    }
    Ok(output.stdout)
}

async fn line(command: Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&bytes(command).await?).trim_end().to_owned())
}

/// The answer of a call that says no by exit status 1.
async fn maybe(command: Command) -> Result<Option<String>> {
    let output = command.output().await?;
    match output.end {
        crate::process::End::Exited(0) => Ok(Some(output.stdout_text())),
        crate::process::End::Exited(1) => Ok(None),
        _ => bail!("git failed: {}", complaint(&output)),
    }
}

/// The fields of output made with `-z`.
fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

fn names(output: &[u8]) -> Vec<String> {
    fields(output).map(|name| String::from_utf8_lossy(name).into_owned()).collect()
}

impl Repo {
    /// The clone that `folder` lies in.
    pub async fn find(
        folder: &Path,
        settings: Rc<Settings>,
        stop: Stop,
        terminal: Terminal,
    ) -> Result<Self> {
        let version = git(&settings).arg("--version").output();
        let found = git(&settings)
            .cwd(folder)
            .args(["rev-parse", "--path-format=absolute", "--git-common-dir"])
            .output();
        let (version, found) = futures::try_join!(version, found).map_err(|error| match error {
            LaunchError::NotFound { .. } => {
                Problem::new("git is not installed", "Install git 2.38 or later.").into()
            }
            other => anyhow::Error::from(other),
        })?;
        let version = version.stdout_text();
        let mut numbers = version.split([' ', '.']).filter_map(|part| part.parse().ok());
        if numbers.next().zip(numbers.next()).is_some_and(|found| found < OLDEST) {
            bail!(Problem::new(format!("{version} is too old"), "Install git 2.38 or later."));
        }
        if !found.success() {
            bail!(Problem::new(
                format!("{} is not in a clone: {}", folder.display(), complaint(&found)),
                "Go to a clone of the repository, or make one with `gh repo clone OWNER/NAME`.",
            ));
        }
        Ok(Self {
            common_dir: found.stdout_text().into(),
            launch_dir: folder.to_owned(),
            stop,
            terminal,
            settings: settings.into(),
            worktree_list: Default::default(),
            catching_up: Default::default(),
        })
    }

    pub fn configure(&self, settings: Rc<Settings>) {
        self.settings.replace(settings);
    }

    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    fn bare(&self) -> Command {
        git(&self.settings.borrow())
    }

    fn git<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Command {
        self.bare()
            .cwd(&self.common_dir)
            .args(NO_HOOKS)
            .arg("--git-dir")
            .arg(&self.common_dir)
            .args(args)
    }

    /// Where the command was started, to ask about the user's checkout.
    fn at_launch<const N: usize>(&self, args: [&str; N]) -> Command {
        self.bare().cwd(&self.launch_dir).args(args)
    }

    pub async fn top_level(&self) -> Result<PathBuf> {
        Ok(line(self.at_launch(["rev-parse", "--show-toplevel"])).await?.into())
    }

    pub async fn current_branch(&self) -> Result<Option<CurrentBranch>> {
        let Some(name) = maybe(self.at_launch(["symbolic-ref", "--quiet", "HEAD"])).await? else {
            return Ok(None);
        };
        let name = name.trim_start_matches("refs/heads/").to_owned();
        let remote = self.config(&format!("branch.{name}.remote")).await?.unwrap_or_default();
        // The setting holds a remote's name, or a URL.
        let url =
            self.config(&format!("remote.{remote}.url")).await.ok().flatten().unwrap_or(remote);
        let tracks = self.config(&format!("branch.{name}.merge")).await?;
        Ok(Some(CurrentBranch {
            name,
            tracks,
            remote: Remote::parse(&url).map(|remote| remote.repository),
        }))
    }

    async fn config(&self, key: &str) -> Result<Option<String>> {
        maybe(self.git(["config", "--get", key])).await
    }

    /// origin's URL as it is written, unless that is only a shorthand for `insteadOf`.
    async fn origin_url(&self) -> Result<String> {
        let written = self.config("remote.origin.url").await?.ok_or_else(|| {
            Problem::new(
                "this clone has no remote called origin",
                "Add it: `git remote add origin https://github.com/OWNER/NAME`.",
            )
        })?;
        match Remote::parse(&written) {
            Some(remote) if remote.repository.host.contains('.') => Ok(written),
            _ => line(self.git(["remote", "get-url", "origin"])).await,
        }
    }

    pub async fn origin(&self) -> Result<Repository> {
        let url = self.origin_url().await?;
        let Remote { mut repository, over_ssh } = Remote::parse(&url).ok_or_else(|| {
            Problem::new(
                format!("origin is not a repository on GitHub: {url}"),
                "Point it at one: `git remote set-url origin https://github.com/OWNER/NAME`.",
            )
        })?;
        if over_ssh && repository.host != "github.com" {
            let asked = Command::new("ssh")
                .args(["-G", &repository.host])
                .deadline(self.settings.borrow().github.timeout);
            let said = asked.output().await.map(|output| output.stdout_text()).unwrap_or_default();
            let real = said.lines().find_map(|line| line.strip_prefix("hostname ")).map(api_host);
            // A full name that SSH sends elsewhere is still the name of the API's host.
            if let Some(real) =
                real.filter(|real| real == "github.com" || !repository.host.contains('.'))
            {
                repository.host = real;
            }
        }
        Ok(repository)
    }

    /// The URL of a fork, reached the way that origin is.
    pub async fn fork_url(&self, origin: &Repository, fork: &str) -> Result<String> {
        let url = self.origin_url().await?;
        let Some(at) = url.to_ascii_lowercase().rfind(&origin.to_string()) else {
            bail!(Problem::new(
                format!("origin's URL does not name {origin}"),
                "Give origin the repository's present URL with `git remote set-url origin`."
            ));
        };
        Ok(format!("{}{fork}{}", &url[..at], &url[at + origin.to_string().len()..]))
    }

    pub async fn check_identity(&self) -> Result<()> {
        // Without this git makes up an address from the machine's name.
        let strict = if std::env::var_os("EMAIL").is_some() {
            "user.useConfigOnly=false"
        } else {
            "user.useConfigOnly=true"
        };
        let ask = |who| self.git(["-c", strict, "var", who]).output();
        let (author, committer) =
            futures::try_join!(ask("GIT_AUTHOR_IDENT"), ask("GIT_COMMITTER_IDENT"))?;
        if !author.success() || !committer.success() {
            bail!(Problem::new(
                "git has no identity to commit with",
                "Run `git config --global user.name \"Your Name\"` and `git config --global user.email you@example.com`.",
            ));
        }
        Ok(())
    }

    async fn signs_commits(&self) -> Result<bool> {
        let setting = maybe(self.git(["config", "--type=bool", "commit.gpgsign"])).await?;
        Ok(setting.is_some_and(|value| value == "true"))
    }

    pub async fn is_branch_name(&self, name: &str) -> Result<bool> {
        Ok(!name.starts_with('-')
            && maybe(self.git(["check-ref-format", &format!("refs/heads/{name}")]))
                .await?
                .is_some())
    }

    async fn set_ref(&self, name: &str, to: &Sha) -> Result<()> {
        bytes(self.git(["update-ref", name, to.as_str()])).await.map(drop)
    }

    async fn delete_refs(&self, names: impl IntoIterator<Item = String>) -> Result<()> {
        let script: String = names.into_iter().map(|name| format!("delete {name}\n")).collect();
        let delete = self.git(["-c", "core.packedRefsTimeout=10000", "update-ref", "--stdin"]);
        bytes(delete.stdin(script)).await.map(drop)
    }
}
