//! The command line and the environment that put a program into the sandbox.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, io};

use wildmatch::WildMatch;

use super::{ISOLATION, Purpose, Sandbox, checkout};
use crate::process::credentials;
use crate::text::names_a_secret;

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

impl Sandbox {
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
                words.push(format!("{}={}", quote(name), quote(value.unwrap_or_default())));
            }
        }
        words.push(quote(command.get_program()));
        words.extend(command.get_args().map(quote));
        script += &format!("{} \"$@\"\nstatus=$?\n", words.join(" "));
        let folders: Vec<_> = self.checkout.bookkeeping().iter().map(quote).collect();
        script + &format!("find {} -type l -delete 2>/dev/null\nexit $status\n", folders.join(" "))
    }

    /// The command that runs `program` inside. Its arguments are still to be added.
    pub(in crate::process) fn wrap(&self, program: &Path) -> io::Result<std::process::Command> {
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
        command.args(mounts.arguments(&self.empty_file)).arg("--").arg(program);

        for (name, value) in credentials::inherited() {
            let secret = names_a_secret(&name) && !matches_any(self.agent_keys, &name);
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
    pub(in crate::process) fn tidy_on_drop(&self) -> impl Drop {
        struct Tidy(Vec<PathBuf>);
        impl Drop for Tidy {
            fn drop(&mut self) {
                self.0.iter().for_each(|folder| checkout::remove_symlinks(folder));
            }
        }
        Tidy(self.checkout.bookkeeping())
    }
}

fn matches_any(patterns: &[impl AsRef<str>], name: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new(pattern.as_ref()).matches(name))
}

fn quote(word: impl AsRef<OsStr>) -> String {
    format!("'{}'", word.as_ref().to_string_lossy().replace('\'', r"'\''"))
}
