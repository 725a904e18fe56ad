//! The bare repository. The fork is a namespace in it, so that the two share their objects.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{DELETED, Files, MAIN};

/// No gc, so every ref stays a file of its own that is cheap to read.
const CONFIG: &str = "[core]\nbare = true\nfsync = none\n[gc]\nauto = 0\n[receive]\nautogc = false
hideRefs = refs/pull\n[transfer]\nhideRefs = refs/namespaces\n[fastimport]\nunpackLimit = 0
[uploadpack]\nallowAnySHA1InWant = true\nallowFilter = true
[user]\nname = GitHub\nemail = noreply@example.com\n";

#[derive(Default)]
pub(crate) struct Bare {
    pub folder: PathBuf,
}

impl Bare {
    pub fn create(folder: &Path) -> Self {
        for part in ["objects", "refs", "hooks"] {
            std::fs::create_dir_all(folder.join(part)).unwrap();
        }
        std::fs::write(folder.join("HEAD"), format!("ref: refs/heads/{MAIN}\n")).unwrap();
        std::fs::write(folder.join("config"), CONFIG).unwrap();
        Self { folder: folder.to_owned() }
    }

    /// Its output, or else its complaint.
    pub fn try_git(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        git.env("GIT_DIR", &self.folder).env("GIT_CONFIG_NOSYSTEM", "1");
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut git = git.args(arguments).spawn().expect("git is installed");
        git.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = git.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
        match output.status.success() {
            true => Ok(text(&output.stdout)),
            false => Err(text(&output.stderr)),
        }
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        (self.try_git(arguments, "")).unwrap_or_else(|said| panic!("git {arguments:?}: {said}"))
    }

    pub fn read_ref(&self, name: &str) -> Option<String> {
        Some(std::fs::read_to_string(self.folder.join(name)).ok()?.trim().to_owned())
    }

    /// A commit that no ref points at yet.
    pub fn commit(&self, parent: Option<&str>, message: &str, files: Files) -> String {
        let data = |text: &str| format!("data {}\n{text}\n", text.len());
        let mut stream =
            "commit refs/new\nmark :1\ncommitter Colleague <colleague@example.com> now\n"
                .to_owned();
        stream += &data(message);
        stream.extend(parent.map(|parent| format!("from {parent}\n")));
        for (path, text) in files {
            let mode = if text.starts_with("#!") { 755 } else { 644 };
            match *text {
                DELETED => writeln!(stream, "D {path}").unwrap(),
                text => write!(stream, "M {mode} inline {path}\n{}", data(text)).unwrap(),
            }
        }
        stream += "\nget-mark :1\nreset refs/new\n";
        self.try_git(&["fast-import", "--quiet", "--date-format=now"], &stream).unwrap()
    }

    pub fn contains(&self, commit: &str, ancestor: &str) -> bool {
        self.try_git(&["merge-base", "--is-ancestor", ancestor, commit], "").is_ok()
    }

    /// The tree of a merge, unless it conflicts.
    pub fn merged_tree(&self, base: &str, head: &str) -> Option<String> {
        if self.contains(head, base) {
            return Some(format!("{head}^{{tree}}"));
        }
        match self.try_git(&["merge-tree", "--write-tree", base, head], "") {
            Err(said) if said.contains("usage") => panic!("this scenario needs git 2.38 or later"),
            tree => tree.ok(),
        }
    }

    pub fn paths(&self, command: &[&str]) -> Vec<String> {
        let arguments = [&command[..1], &["-z", "--name-only"], &command[1..]].concat();
        self.git(&arguments).split_terminator('\0').map(str::to_owned).collect()
    }
}
