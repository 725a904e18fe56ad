//! Refs, and what follows when the product or somebody else moves one.

use serde::{Deserialize, Serialize};

use super::{Event, Hub, MAIN};
use crate::api::{Fault, Op};

/// Paths with their contents. One that starts with `#!` is executable.
pub type Files<'a> = &'a [(&'a str, &'a str)];
/// As the contents of a file, removes it.
pub const DELETED: &str = "\0deleted";

const FORK_NAMESPACE: &str = "refs/namespaces/fork/";

/// The ref of a branch. The fork's are written `fork:<branch>`.
pub(crate) fn branch_ref(branch: &str) -> String {
    match branch.strip_prefix("fork:") {
        Some(branch) => format!("{FORK_NAMESPACE}refs/heads/{branch}"),
        None => format!("refs/heads/{branch}"),
    }
}

fn branch_of(name: &str) -> Option<String> {
    match name.strip_prefix(FORK_NAMESPACE) {
        Some(name) => Some(format!("fork:{}", name.strip_prefix("refs/heads/")?)),
        None => name.strip_prefix("refs/heads/").map(str::to_owned),
    }
}

/// One ref of a push.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Update {
    pub name: String,
    pub new: Option<String>,
}

impl Update {
    pub fn branch(&self) -> Option<String> {
        branch_of(&self.name)
    }

    pub fn is_claim(&self) -> bool {
        self.name.contains("refs/thirdshift/claims/")
    }
}

/// An update that git has been allowed to make, and will unless it is killed or loses a race.
pub(super) struct Announced {
    update: Update,
    op: Op,
    fault: Option<Fault>,
}

impl Hub {
    pub fn tip(&self, branch: &str) -> Option<String> {
        self.refs.get(&branch_ref(branch)).cloned()
    }

    pub fn branches(&self) -> Vec<String> {
        self.refs.keys().filter_map(|name| branch_of(name)).collect()
    }

    /// The refs of the Claims that are held.
    pub fn claims(&self) -> Vec<String> {
        let names = self.refs.keys().filter(|name| name.starts_with("refs/thirdshift/claims/"));
        names.cloned().collect()
    }

    /// A file on a branch.
    pub fn file(&self, branch: &str, path: &str) -> Option<String> {
        self.file_in(&self.tip(branch)?, path)
    }

    pub(super) fn file_in(&self, tree: &str, path: &str) -> Option<String> {
        self.bare.try_git(&["cat-file", "blob", &format!("{tree}:{path}")], "").ok()
    }

    /// Runs git in the bare repository, to read it.
    pub fn git(&self, arguments: &[&str]) -> String {
        self.bare.git(arguments)
    }

    pub fn contains(&self, branch: &str, commit: &str) -> bool {
        self.tip(branch).is_some_and(|tip| self.bare.contains(&tip, commit))
    }

    /// A colleague pushes a commit, and gets its sha. A new branch starts from [`MAIN`].
    pub fn push(&mut self, branch: &str, files: Files) -> String {
        loop {
            self.notice_pushes();
            let parent = self.tip(branch).or_else(|| self.tip(MAIN));
            let message = format!("Change {}", files.first().map_or("nothing", |(path, _)| path));
            let commit = self.bare.commit(parent.as_deref(), &message, files);
            if self.set_ref(&branch_ref(branch), Some(&commit)) {
                return commit;
            }
        }
    }

    pub fn delete_branch(&mut self, branch: &str) {
        self.set_ref(&branch_ref(branch), None);
    }

    /// Moves any ref anywhere. False if a push of the product's got there first.
    pub fn set_ref(&mut self, name: &str, new: Option<&str>) -> bool {
        let old = self.refs.get(name).map_or("", String::as_str);
        let arguments = match new {
            Some(new) => ["update-ref", name, new, old],
            None => ["update-ref", "-d", name, old],
        };
        match self.bare.try_git(&arguments, "") {
            Ok(_) => self.moved(name, new),
            Err(said) if said.contains("cannot lock ref") => return false,
            Err(said) => panic!("{said}"),
        }
        true
    }

    pub(crate) fn announce(&mut self, update: Update, op: Op, fault: Option<Fault>) {
        self.announced.retain(|earlier| {
            (&earlier.update.name, &earlier.update.new) != (&update.name, &update.new)
        });
        self.announced.push(Announced { update, op, fault });
    }

    /// Looks at the refs themselves, since no hook is sure to run after a pusher is killed.
    pub(super) fn notice_pushes(&mut self) {
        let landed =
            |push: &mut Announced| self.bare.read_ref(&push.update.name) == push.update.new;
        let landed: Vec<_> = self.announced.extract_if(.., landed).collect();
        for Announced { update, op, fault } in landed {
            let old = self.refs.get(&update.name).cloned();
            if old != update.new {
                self.judge_push(&update, old.as_deref());
                self.moved(&update.name, update.new.as_deref());
            }
            self.emit(Event::After(op));
            self.kill_after(fault);
        }
    }

    fn moved(&mut self, name: &str, new: Option<&str>) {
        let old = match new {
            Some(new) => self.refs.insert(name.to_owned(), new.to_owned()),
            None => self.refs.remove(name),
        };
        let Some(branch) = branch_of(name) else {
            return;
        };
        if let (Some(new), false) = (new, branch.starts_with("fork:")) {
            self.start_push_workflows(&branch, old.as_deref(), new);
            self.start_services(&branch, new);
        }
        self.follow_branch(&branch);
    }
}
