//! One scenario's surroundings: a temporary home, a clone, a cleared environment and the hub.

mod agent;
mod ending;
mod process;
mod review;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{MutexGuard, TryLockError};
use std::time::Duration;

use toml::{Table, Value};

pub(crate) use agent::Agent;
pub use agent::Session;
pub use ending::Ending;
pub(crate) use process::Process;
pub use process::Running;

use crate::api::{Op, TOKEN};
use crate::doors::{Door, SOCKET_VARIABLE, Server};
use crate::hub::{Breach, Files, Hub, MAIN, REPOSITORY, Workflow};

/// The issue that every stage begins with.
pub const ISSUE: u32 = 253;

const SETTINGS_FILE: &str = "home/.config/thirdshift/config.toml";

/// Pauses are short. Deadlines stay long, so that a slow machine never meets one by chance.
const SETTINGS: &str = "
sandbox.enabled = false
ci = { poll_min = '5ms', poll_max = '20ms', settle = '50ms', merge_wait = '500ms' }
github = { backoff = '5ms', writes_per_minute = 100000 }
";

/// https becomes ssh, which is the stand-in, so that no URL leads off this machine.
const GIT_CONFIG: &str = "[user]\nname = Operator\nemail = operator@example.com
[init]\ndefaultBranch = main\n[url \"ssh://\"]\ninsteadOf = https://\ninsteadOf = http://\ninsteadOf = git://
[core]\nfsync = none\n[maintenance]\nauto = false\n";

pub struct Stage {
    // First, so that it stops before the folder goes.
    server: Server,
    root: tempfile::TempDir,
    product: PathBuf,
    door: Door,
    environment: RefCell<BTreeMap<String, OsString>>,
    folder: RefCell<PathBuf>,
    settings: RefCell<Table>,
    expected: RefCell<BTreeSet<Op>>,
    tolerated: RefCell<Vec<Breach>>,
    /// How long any one wait may take before the scenario fails.
    pub patience: Cell<Duration>,
}

impl Stage {
    pub fn new(product: impl Into<PathBuf>, door: Door) -> Self {
        let root = tempfile::Builder::new().prefix("stage").tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        for folder in ["tools", "tmp", "home"] {
            std::fs::create_dir(at(folder)).unwrap();
        }
        let hub = Hub::new(&at("origin.git"));
        let this = std::env::current_exe().unwrap();
        for tool in ["tools/ssh", "tools/agent", "tools/cue", "origin.git/hooks/pre-receive"] {
            symlink(&this, at(tool)).unwrap();
        }
        let (gh, http_socket) = match door {
            Door::Fake => (this, None),
            Door::Real => (which::which("gh").expect("gh is installed"), Some(at("http.sock"))),
        };
        symlink(gh, at("tools/gh")).unwrap();
        symlink(which::which("git").expect("git is installed"), at("tools/git")).unwrap();
        let stage = Self {
            server: Server::start(hub, &at("tools/hub.sock"), http_socket.as_deref()),
            product: product.into(),
            door,
            environment: RefCell::default(),
            folder: at("").into(),
            settings: RefCell::default(),
            expected: RefCell::default(),
            tolerated: RefCell::default(),
            patience: Duration::from_secs(60).into(),
            root,
        };
        stage.furnish(http_socket);
        stage
    }

    /// Plays one of a scenario's many cases on a new stage, which must see no breach either.
    pub fn apart<T>(&self, case: &str, play: impl FnOnce(&Stage) -> T) -> T {
        let stage = Self::new(&self.product, self.door);
        let why = match (catch_unwind(AssertUnwindSafe(|| play(&stage))), stage.breaches()) {
            (Ok(result), breaches) if breaches.is_empty() => return result,
            (_, breaches) => format!("{case} failed, with the breaches {breaches:?}"),
        };
        panic!("{why}\n{}", stage.transcript())
    }

    fn furnish(&self, http_socket: Option<PathBuf>) {
        let tools = self.path("tools").display().to_string();
        self.env("PATH", format!("{tools}:/usr/bin:/bin"));
        self.env("HOME", self.path("home")).env("TMPDIR", self.path("tmp"));
        self.env(SOCKET_VARIABLE, self.path("tools/hub.sock"));
        self.env("GH_TOKEN", TOKEN).env("GH_ENTERPRISE_TOKEN", TOKEN);
        self.env("GH_TELEMETRY", "0").env("DO_NOT_TRACK", "1").env("GH_NO_UPDATE_NOTIFIER", "1");
        self.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CEILING_DIRECTORIES", self.path(".."));
        self.write("home/.gitconfig", GIT_CONFIG);
        if let Some(socket) = http_socket {
            self.write(
                "home/.config/gh/config.yml",
                &format!("version: \"1\"\nhttp_unix_socket: {}\n", socket.display()),
            );
        }
        self.set(SETTINGS).set(&format!("agent.command = '{tools}/agent'"));
    }

    /// Makes the repository with these workflows, issue 253, and a clone to start from.
    /// Its one commit is a day old, with finished CI, from any services added before too.
    pub fn repository(&self, workflows: impl IntoIterator<Item = Workflow>) -> &Self {
        self.repository_with(workflows, &[])
    }

    pub fn repository_with(
        &self,
        workflows: impl IntoIterator<Item = Workflow>,
        files: Files,
    ) -> &Self {
        let host = self.hub().in_the_past(|hub| {
            hub.workflows.extend(workflows);
            let yaml: Vec<_> =
                hub.workflows.iter().map(|workflow| (workflow.path(), workflow.yaml())).collect();
            let yaml = yaml.iter().map(|(path, text)| (path.as_str(), text.as_str()));
            let all =
                [("README.md", "Widgets\n")].into_iter().chain(yaml).chain(files.iter().copied());
            hub.push(MAIN, &all.collect::<Vec<_>>());
            hub.file_issue("Add a widget", "Widgets can be counted.");
            hub.host.clone()
        });
        self.sh(&format!(
            "git clone -q --template= git@{host}:{REPOSITORY}.git clone && mkdir clone/.git/hooks"
        ));
        self.hub().traffic.records.clear();
        self.cd("clone")
    }

    /// GitHub, which stands still for as long as the guard lives. Keep it to one statement.
    #[track_caller]
    pub fn hub(&self) -> MutexGuard<'_, Hub> {
        let mut hub = self.poll("the hub, which this statement may have locked already", || {
            match self.server.shared.hub.try_lock() {
                Ok(hub) => Some(hub),
                Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
                Err(TryLockError::WouldBlock) => None,
            }
        });
        hub.tick();
        hub
    }

    /// Waits until something is so on GitHub.
    #[track_caller]
    pub fn until(&self, mut condition: impl FnMut(&mut Hub) -> bool) {
        self.poll("a condition", || condition(&mut self.hub()).then_some(()));
    }

    /// A path in the stage's folder, which holds `home`, `clone` and `tools`.
    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    /// Writes a file in the stage's folder. One that starts with `#!` is executable.
    pub fn write(&self, path: &str, text: &str) -> &Self {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        // Never through a tool's link, into the program that it leads to.
        drop(std::fs::remove_file(&path));
        std::fs::write(&path, text).unwrap();
        let mode = if text.starts_with("#!") { 0o755 } else { 0o644 };
        std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
        self
    }

    /// Lays TOML over the user's settings file.
    pub fn set(&self, toml: &str) -> &Self {
        let mut settings = self.settings.borrow_mut();
        overlay(&mut settings, toml.parse().unwrap());
        self.write(SETTINGS_FILE, &settings.to_string())
    }

    /// Takes a whole table out of the user's settings file, which leaves the product's defaults.
    pub fn unset(&self, table: &str) -> &Self {
        self.settings.borrow_mut().remove(table);
        self.set("")
    }

    /// Switches the sandbox on, with the scripted agent and `cue` in reach.
    pub fn sandboxed(&self) -> &Self {
        // The tools lead to this program, which may have been built in a folder that is hidden.
        let readable = [self.path("tools"), std::env::current_exe().unwrap()];
        self.set(&format!("sandbox = {{ enabled = true, readable = {readable:?} }}"))
    }

    pub fn env(&self, name: &str, value: impl AsRef<OsStr>) -> &Self {
        self.environment.borrow_mut().insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    pub fn env_remove(&self, name: &str) -> &Self {
        self.environment.borrow_mut().remove(name);
        self
    }

    /// Leaves only `sh` and the stage's tools on `PATH`, less this one.
    pub fn without(&self, tool: &str) -> &Self {
        drop(symlink("/bin/sh", self.path("tools/sh")));
        drop(std::fs::remove_file(self.path("tools").join(tool)));
        self.env("PATH", self.path("tools"))
    }

    /// Where later commands and scripts start, as a path in the stage's folder.
    pub fn cd(&self, path: &str) -> &Self {
        self.folder.replace(self.path(path));
        self
    }

    /// Runs a script as the user, and gives its output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.in_environment("/bin/sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    fn in_environment(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .envs(self.environment.borrow().iter())
            .current_dir(&*self.folder.borrow());
        command
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.hub().processes.iter().for_each(Process::end);
    }
}

fn overlay(under: &mut Table, over: Table) {
    for (key, value) in over {
        match (under.get_mut(&key), value) {
            (Some(Value::Table(under)), Value::Table(over)) => overlay(under, over),
            (_, value) => drop(under.insert(key, value)),
        }
    }
}
