//! A temporary home and repository for tests of code that reads its own process's environment.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::path::{Path, PathBuf};
use std::{env, fs, process};

use thirdshift::process::{Checkout, Sandbox, SandboxSettings};

const ROOT: &str = "TEST_WORLD";

pub struct World {
    pub root: PathBuf,
    pub home: PathBuf,
    pub state: PathBuf,
    pub clone: PathBuf,
}

/// Runs the calling test again in a process of its own, with a cleared environment but for
/// `variables`, and gives it the world there. In the first process it returns `None`.
pub fn enter(variables: &[(&str, &str)]) -> Option<World> {
    enter_with(|_, command| {
        command.envs(variables.iter().copied());
    })
}

/// What `prepare` returns lives as long as the test.
pub fn enter_with<T>(prepare: impl FnOnce(&World, &mut process::Command) -> T) -> Option<World> {
    if let Some(world) = entered() {
        return Some(world);
    }
    let root = tempfile::tempdir().unwrap();
    let world = World::at(root.path().canonicalize().unwrap());
    let mut command = world.this_test();
    let _kept = prepare(&world, &mut command);
    let output = command.output().unwrap();
    let printed = [output.stdout, output.stderr].concat();
    let printed = String::from_utf8_lossy(&printed);
    assert!(printed.contains("1 passed"), "{printed}");
    None
}

pub fn entered() -> Option<World> {
    env::var_os(ROOT).map(|root| World::at(root.into()))
}

impl World {
    pub fn at(root: PathBuf) -> Self {
        let home = root.join("home");
        Self {
            state: home.join(".local/state/thirdshift"),
            clone: home.join("project"),
            home,
            root,
        }
    }

    /// The command that runs the calling test in this world.
    pub fn this_test(&self) -> process::Command {
        let identity = "[user]\nname = Tester\nemail = tester@example.com\n";
        write(&self.home.join(".gitconfig"), identity);
        let path = format!("{}/bin:{}", self.root.display(), env::var("PATH").unwrap());
        let mut command = process::Command::new(env::current_exe().unwrap());
        let thread = std::thread::current();
        command.args(["--exact", "--include-ignored", thread.name().unwrap()]);
        command.env_clear().current_dir(&self.root);
        command.env(ROOT, &self.root).env("HOME", &self.home);
        command.env("PATH", path).env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }

    /// Puts a script on PATH.
    pub fn program(&self, name: &str, script: &str) {
        executable(&self.root.join("bin").join(name), &format!("#!/bin/sh\n{script}"));
    }

    /// A clone with one commit and a bare `origin`, and a worktree on `thirdshift/issue-1`.
    pub fn checkout(&self) -> Checkout {
        sh(
            &self.home,
            "git init -q --bare -b main ../origin.git; git init -q -b main project; cd project
             git remote add origin \"$TEST_WORLD/origin.git\"
             echo one > file; git add file; git commit -qm First; git push -q origin main",
        );
        self.worktree("issue-1", Some("thirdshift/issue-1"))
    }

    pub fn worktree(&self, name: &str, branch: Option<&str>) -> Checkout {
        let worktree = self.state.join("worktrees").join(name);
        let head = branch.map_or("--detach".into(), |branch| format!("-b {branch}"));
        sh(&self.clone, &format!("git worktree add -q {head} {}", worktree.display()));
        Checkout {
            worktree,
            git_dir: self.clone.join(".git/worktrees").join(name),
            common_dir: self.clone.join(".git"),
            branch: branch.map(Into::into),
        }
    }

    pub fn sandbox(&self, checkout: &Checkout) -> Sandbox {
        Sandbox::for_work(checkout, &self.state, &SandboxSettings::default()).unwrap()
    }
}

/// Runs a script that must succeed, and returns what it printed.
pub fn sh(cwd: &Path, script: &str) -> String {
    let mut command = process::Command::new("sh");
    let output = command.args(["-ec", script]).current_dir(cwd).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{script}\n{stderr}");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

pub fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

pub fn executable(path: &Path, text: &str) {
    use std::os::unix::fs::PermissionsExt;
    write(path, text);
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Waits for a condition, for longer than any loaded machine needs.
pub async fn until(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..3000 {
        if holds() {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    panic!("never saw {what}");
}

/// Processes that hold a lock on a file, so that their end can be seen from any namespace.
pub struct Tree(pub PathBuf);

impl Tree {
    /// Script lines that start an orphan in a session of its own, and go on once it is there.
    pub fn start(&self, prelude: &str) -> String {
        let lock = self.0.display();
        format!(
            "(setsid sh -c '{prelude}\nexec 9>{lock}; flock 9; : >{lock}.up; exec sleep 300' &)
             until [ -e {lock}.up ]; do sleep 0.02; done\n"
        )
    }

    pub async fn started(&self) {
        until("the tree", || self.0.with_extension("up").exists()).await;
    }

    pub fn is_alive(&self) -> bool {
        fs::File::open(&self.0).unwrap().try_lock().is_err()
    }

    pub async fn ended(&self) {
        until("the tree end", || !self.is_alive()).await;
    }
}
