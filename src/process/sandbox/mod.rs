//! Runs unreviewed code under bubblewrap. `docs/sandbox.md` says what that does and does not stop.

mod agent;
mod checkout;
mod launch;
mod mounts;
mod places;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use serde::{Deserialize, Serialize};

pub use agent::AgentAccess;
pub use checkout::Checkout;
use mounts::{Mounts, View};
pub(crate) use places::locate;
use places::locate_setting;

use super::{Command, credentials};
use crate::problem::Problem;

const ISOLATION: &[&str] = &[
    "--unshare-all",
    "--die-with-parent",
    "--new-session",
    "--cap-drop",
    "ALL",
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
];

/// The `[sandbox]` table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    pub enabled: bool,
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// Names of variables to let through; `*` matches anything.
    pub env: Vec<String>,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self { enabled: true, writable: Vec::new(), readable: Vec::new(), env: Vec::new() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Work,
    Proof,
}

#[derive(Debug, Clone)]
pub struct Sandbox {
    purpose: Purpose,
    checkout: Checkout,
    mounts: Mounts,
    /// Holds the files that stand in for hidden and scrubbed ones.
    stand_ins: PathBuf,
    empty_file: PathBuf,
    /// Variables that the user lets through, whatever they hold.
    allowed: Vec<String>,
    /// Variables that an agent needs. GitHub's tokens are withheld even so.
    agent_keys: &'static [&'static str],
}

impl Sandbox {
    /// Whether bubblewrap is installed and may make its namespaces here.
    pub async fn probe() -> Result<(), Problem> {
        let install =
            "Install bubblewrap (`sudo apt install bubblewrap`, or `sudo dnf install bubblewrap`)";
        let otherwise = "or pass --no-sandbox to let the agent run with all of your rights.";
        let trial = Command::new("bwrap").args(ISOLATION).args(["/bin/sh", "-c", ":"]);
        match trial.deadline(Duration::from_secs(30)).output().await {
            Ok(output) if output.success() => Ok(()),
            Ok(output) => Err(Problem::new(
                format!("the sandbox cannot start: bwrap {}: {}", output.end, output.stderr_text()),
                format!("{install} and allow it unprivileged user namespaces, {otherwise}"),
            )),
            Err(error) => Err(Problem::new(
                format!("the sandbox needs bubblewrap, on Linux: {error}"),
                format!("{install}, {otherwise}"),
            )),
        }
    }

    /// For sessions, set-up, the Pre-review gate and hooks: the network is open.
    pub fn for_work(
        checkout: &Checkout,
        state_dir: &Path,
        settings: &SandboxSettings,
    ) -> io::Result<Self> {
        let mut sandbox = Self::new(Purpose::Work, checkout, state_dir)?;
        // A driver that was killed had no chance to.
        drop(sandbox.tidy_on_drop());
        sandbox.checkout.allow_commits(&mut sandbox.mounts)?;
        sandbox.allow_caches();
        sandbox.scrub_settings()?;
        for place in &settings.readable {
            sandbox.mounts.reveal(&locate_setting("readable", place)?);
        }
        for place in &settings.writable {
            let path = locate_setting("writable", place)?;
            if !path.exists() {
                fs::create_dir_all(&path)?;
            }
            sandbox.mounts.set(path, View::Writable);
        }
        sandbox.allowed.clone_from(&settings.env);
        Ok(sandbox)
    }

    /// For proofs: no network, and no write outlasts it but those to the checkout. The settings let
    /// no credential through.
    pub fn for_proof(
        checkout: &Checkout,
        state_dir: &Path,
        settings: &SandboxSettings,
    ) -> io::Result<Self> {
        let mut sandbox = Self::new(Purpose::Proof, checkout, state_dir)?;
        for place in settings.readable.iter().chain(&settings.writable).filter_map(locate) {
            sandbox.mounts.keep(&place);
        }
        sandbox.scrub_settings()?;
        Ok(sandbox)
    }

    fn new(purpose: Purpose, checkout: &Checkout, state_dir: &Path) -> io::Result<Self> {
        let checkout = checkout.resolved()?;
        let stand_ins = state_dir.join("sandbox");
        let mut private = fs::DirBuilder::new();
        private.recursive(true).mode(0o700).create(stand_ins.join("nothing"))?;
        let stand_ins = stand_ins.canonicalize()?;

        let mut mounts = Mounts::default();
        for place in places::PRIVATE {
            mounts.set(place, View::Hidden);
        }
        let path = env::var_os("PATH").unwrap_or_default();
        let needed = places::NEEDED.iter().filter_map(locate);
        for path in needed.chain(env::split_paths(&path)).chain([checkout.common_dir.clone()]) {
            mounts.keep(&path);
        }
        for folder in places::SHADOWED.iter().filter_map(locate) {
            if !mounts.is_hidden(&folder) {
                mounts.set(folder, View::Shadow);
            }
        }
        for path in places::CREDENTIALS.iter().filter_map(locate).chain([state_dir.into()]) {
            // `GH_CONFIG_DIR=/dev/null` and the like name no store.
            if !path.starts_with("/dev") {
                mounts.set(path, View::Hidden);
            }
        }
        let config = fs::read(checkout.common_dir.join("config"))?;
        let config = credentials::scrub(&String::from_utf8_lossy(&config));
        checkout.show(&mut mounts, &stand_in(&stand_ins, &config)?);
        checkout.allow_edits(&mut mounts);
        Ok(Self {
            purpose,
            checkout,
            mounts,
            empty_file: stand_in(&stand_ins, "")?,
            stand_ins,
            allowed: Vec::new(),
            agent_keys: &[],
        })
    }

    /// A cache that cannot be made is one that the tool could not have made either.
    fn allow_caches(&mut self) {
        for (tool, caches) in places::CACHES {
            let installed = which::which(tool).is_ok();
            for cache in caches.iter().filter_map(locate) {
                if installed {
                    let _ = fs::create_dir_all(&cache);
                }
                self.mounts.set(cache, View::Writable);
            }
        }
        for lock in places::CACHE_LOCKS.iter().filter_map(locate) {
            let _ = ensure_file(&lock, "");
            self.mounts.set(lock, View::Writable);
        }
        for folder in places::PRIVATE_IN_CACHES.iter().filter_map(locate) {
            let _ = fs::create_dir(&folder);
            self.mounts.set(folder, View::Hidden);
        }
    }

    /// Lays a clean copy over each settings file that holds a credential, and over those it includes.
    fn scrub_settings(&mut self) -> io::Result<()> {
        let Checkout { git_dir, common_dir, .. } = &self.checkout;
        let mut files: Vec<PathBuf> = places::SCRUBBED.iter().filter_map(locate).collect();
        files.extend([git_dir, common_dir].map(|dir| dir.join("config.worktree")));
        files.push(common_dir.join("config"));
        let mut seen = Vec::new();
        while let Some(file) = files.pop() {
            let Ok(real) = file.canonicalize() else {
                continue;
            };
            if seen.contains(&real) || !real.is_file() || self.mounts.is_hidden(&real) {
                continue;
            }
            let Ok(bytes) = fs::read(&real) else { continue };
            let text = String::from_utf8_lossy(&bytes);
            let included = credentials::values(&text, "path");
            files.extend(
                included.map(|path| locate(path).unwrap_or_else(|| file.with_file_name(path))),
            );
            let clean = credentials::scrub(&text);
            if clean != text {
                self.mounts.set(&real, View::From(stand_in(&self.stand_ins, &clean)?));
            }
            seen.push(real);
        }
        Ok(())
    }

    /// Shows a path that would be hidden. It must exist by now.
    #[must_use]
    pub fn readable(mut self, path: &Path) -> Self {
        self.mounts.reveal(path);
        self
    }

    /// Opens a path to writes, such as a folder for a test report. It must exist by now.
    #[must_use]
    pub fn writable(mut self, path: &Path) -> Self {
        self.mounts.set(path, View::Writable);
        self
    }

    /// Keeps a program and its surroundings in sight, though they lie in a temporary folder.
    #[must_use]
    pub fn with_program(mut self, program: &Path) -> Self {
        self.mounts.keep(program);
        self
    }

    /// Closes the checkout and the repository to writes.
    #[must_use]
    pub fn with_read_only_checkout(mut self) -> Self {
        let Checkout { worktree, common_dir, .. } = &self.checkout;
        self.mounts.close(worktree);
        self.mounts.close(common_dir);
        self
    }
}

/// A file with this text, named by it, so that Runs share it and a hook script can outlive its Run.
fn stand_in(folder: &Path, text: &str) -> io::Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    let path = folder.join(format!("{:016x}", hasher.finish()));
    ensure_file(&path, text)?;
    Ok(path)
}

/// Makes a file, whole or not at all, unless one is there.
fn ensure_file(path: &Path, text: &str) -> io::Result<()> {
    if path.symlink_metadata().is_ok() {
        return Ok(());
    }
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(text.as_bytes())?;
    match draft.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
        _ => Ok(()),
    }
}
