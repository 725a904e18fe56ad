//! Runs unreviewed code under bubblewrap. `docs/sandbox.md` says what that does and does not stop.

mod checkout;
mod mounts;
mod places;

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs, io};

use regex::Regex;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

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

/// The signing keys are hidden, and housekeeping writes where the sandbox may not.
const GIT_SETTINGS: &[(&str, &str)] = &[
    ("commit.gpgSign", "false"),
    ("tag.gpgSign", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("rerere.enabled", "false"),
];

/// Variables that lead to something hidden or read-only.
const DEAD_VARIABLES: &[&str] = &[
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "DOCKER_HOST",
    "TMUX",
    "XDG_RUNTIME_DIR",
    "CARGO_TARGET_DIR",
];

/// Tools should use what is cached rather than wait for a network, and write only to `/tmp`.
const OFFLINE: &[(&str, &str)] = &[
    ("CARGO_NET_OFFLINE", "true"),
    ("npm_config_offline", "true"),
    ("npm_config_logs_dir", "/tmp/npm-logs"),
    ("npm_config_update_notifier", "false"),
    ("UV_OFFLINE", "1"),
    ("UV_NO_CACHE", "1"),
    ("GOCACHE", "/tmp/go-build"),
];

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    credentials::pattern(
        r"(?i-u)(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|WEBHOOK)(_|$)|_(KEY|KEY_ID|PAT|AUTH|PASS)$",
    )
});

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
        Self {
            enabled: true,
            writable: Vec::new(),
            readable: Vec::new(),
            env: Vec::new(),
        }
    }
}

/// What one agent CLI needs beyond a build's needs. Paths start with `~` or `$VARIABLE`.
#[derive(Debug, Clone, Copy)]
pub struct AgentAccess {
    /// Its sign-in and its record of sessions.
    pub writable: &'static [&'static str],
    /// What its later runs would execute or obey, inside the writable folders. These stay read-only,
    /// and are made empty where missing. A name that ends in `/` is a folder.
    pub pinned: &'static [&'static str],
    /// The like, for what must not be made.
    pub read_only: &'static [&'static str],
    /// Folders that it reads, and adds to for the session only.
    pub shadowed: &'static [&'static str],
    /// Folders that it must write to, but that are not to last.
    pub private: &'static [&'static str],
    /// Patterns of the variables that hold its keys.
    pub env: &'static [&'static str],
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
        let trial = Command::new("bwrap")
            .args(ISOLATION)
            .args(["/bin/sh", "-c", ":"]);
        match trial.deadline(Duration::from_secs(30)).output().await {
            Ok(output) if output.success() => Ok(()),
            Ok(output) => Err(Problem::new(
                format!(
                    "the sandbox cannot start: bwrap {}: {}",
                    output.end,
                    output.stderr_text()
                ),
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
        for place in settings
            .readable
            .iter()
            .chain(&settings.writable)
            .filter_map(locate)
        {
            sandbox.mounts.keep(&place);
        }
        sandbox.scrub_settings()?;
        Ok(sandbox)
    }

    fn new(purpose: Purpose, checkout: &Checkout, state_dir: &Path) -> io::Result<Self> {
        let checkout = checkout.resolved()?;
        let stand_ins = state_dir.join("sandbox");
        let mut private = fs::DirBuilder::new();
        private
            .recursive(true)
            .mode(0o700)
            .create(stand_ins.join("nothing"))?;
        let stand_ins = stand_ins.canonicalize()?;

        let mut mounts = Mounts::default();
        for place in places::PRIVATE {
            mounts.set(place, View::Hidden);
        }
        let path = env::var_os("PATH").unwrap_or_default();
        let needed = places::NEEDED.iter().filter_map(locate);
        for path in needed
            .chain(env::split_paths(&path))
            .chain([checkout.common_dir.clone()])
        {
            mounts.keep(&path);
        }
        for folder in places::SHADOWED.iter().filter_map(locate) {
            if !mounts.is_hidden(&folder) {
                mounts.set(folder, View::Shadow);
            }
        }
        for path in places::CREDENTIALS
            .iter()
            .filter_map(locate)
            .chain([state_dir.into()])
        {
            // `GH_CONFIG_DIR=/dev/null` and the like name no store.
            if !mounts.is_hidden(&path) && !path.starts_with("/dev") {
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
        let Checkout {
            git_dir,
            common_dir,
            ..
        } = &self.checkout;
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
                self.mounts
                    .set(&real, View::From(stand_in(&self.stand_ins, &clean)?));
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
        let Checkout {
            worktree,
            common_dir,
            ..
        } = &self.checkout;
        self.mounts.close(worktree);
        self.mounts.close(common_dir);
        self
    }

    pub fn with_agent(mut self, access: &AgentAccess) -> io::Result<Self> {
        for folder in access.writable.iter().filter_map(locate) {
            fs::create_dir_all(&folder)?;
            self.mounts.set(folder, View::Writable);
        }
        for path in access.read_only.iter().filter_map(locate) {
            self.mounts.set(path, View::ReadOnly);
        }
        for folder in access.shadowed.iter().filter_map(locate) {
            fs::create_dir_all(&folder)?;
            self.mounts.set(folder, View::Shadow);
        }
        for place in access.pinned {
            let Some(path) = locate(place) else { continue };
            if place.ends_with('/') {
                fs::create_dir_all(&path)?;
            } else {
                ensure_file(&path, if place.ends_with(".json") { "{}\n" } else { "" })?;
            }
            self.mounts.set(path, View::ReadOnly);
        }
        for folder in access.private.iter().filter_map(locate) {
            fs::create_dir_all(&folder)?;
            self.mounts.set(folder, View::Hidden);
        }
        self.agent_keys = access.env;
        Ok(self)
    }

    /// A `sh` script that runs a git hook in this sandbox, with the arguments, stdin, working folder
    /// and variables that git gives the script.
    pub fn hook_script(&self, hook: &Path) -> String {
        let command = self.command(Path::new("bwrap"), hook);
        let mut script = String::from("#!/bin/sh\n");
        // Variables go through `env`, since not every name is one that the shell can unset.
        let mut words = vec!["env".to_owned()];
        let (set, unset): (Vec<_>, Vec<_>) =
            command.get_envs().partition(|(_, value)| value.is_some());
        words.extend(unset.iter().map(|(name, _)| format!("-u {}", quote(name))));
        for (name, value) in set {
            // What the user lets through is inherited, so that no secret is written into the script.
            if env::var_os(name).as_deref() != value || !self.is_allowed(&name.to_string_lossy()) {
                words.push(format!(
                    "{}={}",
                    quote(name),
                    quote(value.unwrap_or_default())
                ));
            }
        }
        words.push(quote(command.get_program()));
        words.extend(command.get_args().map(quote));
        script += &format!("{} \"$@\"\nstatus=$?\n", words.join(" "));
        let folders: Vec<_> = self.checkout.bookkeeping().iter().map(quote).collect();
        script
            + &format!(
                "find {} -type l -delete 2>/dev/null\nexit $status\n",
                folders.join(" ")
            )
    }

    /// The command that runs `program` inside. Its arguments are still to be added.
    pub(super) fn wrap(&self, program: &Path) -> io::Result<std::process::Command> {
        let bwrap =
            which::which("bwrap").map_err(|_| io::Error::other("bubblewrap is not installed"))?;
        Ok(self.command(&bwrap, program))
    }

    fn command(&self, bwrap: &Path, program: &Path) -> std::process::Command {
        let mut command = std::process::Command::new(bwrap);
        command.args(ISOLATION);
        match self.purpose {
            Purpose::Work => command.arg("--share-net"),
            Purpose::Proof => command.envs(OFFLINE.iter().copied()),
        };
        let mut mounts = self.mounts.clone();
        mounts.keep(program);
        command
            .args(mounts.arguments(&self.empty_file))
            .arg("--")
            .arg(program);

        for (name, value) in credentials::inherited() {
            let secret = SECRET_NAME.is_match(&name) && !matches_any(self.agent_keys, &name);
            let login = self.purpose == Purpose::Proof && credentials::has_login(&value);
            if secret || login || DEAD_VARIABLES.contains(&name.as_str()) {
                command.env_remove(name);
            }
        }
        credentials::withhold(&mut command, &self.checkout.worktree, GIT_SETTINGS);
        command.env("TMPDIR", "/tmp");
        command.envs(env::vars_os().filter(|(name, _)| self.is_allowed(&name.to_string_lossy())));
        command
    }

    /// No pattern, however wide, undoes the git settings that are passed as variables.
    fn is_allowed(&self, variable: &str) -> bool {
        matches_any(&self.allowed, variable) && !variable.starts_with("GIT_CONFIG_")
    }

    /// Removes the symbolic links that a command left among git's files, however it ends.
    pub(super) fn tidy_on_drop(&self) -> impl Drop {
        struct Tidy(Vec<PathBuf>);
        impl Drop for Tidy {
            fn drop(&mut self) {
                self.0
                    .iter()
                    .for_each(|folder| checkout::remove_symlinks(folder));
            }
        }
        Tidy(self.checkout.bookkeeping())
    }
}

fn matches_any(patterns: &[impl AsRef<str>], name: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| WildMatch::new(pattern.as_ref()).matches(name))
}

fn quote(word: impl AsRef<OsStr>) -> String {
    format!(
        "'{}'",
        word.as_ref().to_string_lossy().replace('\'', r"'\''")
    )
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
