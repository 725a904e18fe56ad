//! Opens an agent's own folder to its session, but not the parts that its later runs execute.

use std::os::unix::fs::PermissionsExt;
use std::{fs, io};

use super::{Sandbox, View, ensure_file, locate};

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

impl Sandbox {
    pub fn with_agent(mut self, access: &AgentAccess) -> io::Result<Self> {
        for folder in access.writable.iter().filter_map(locate) {
            fs::create_dir_all(&folder)?;
            self.mounts.set(&folder, View::Writable);
            for entry in fs::read_dir(&folder)?.flatten().filter(is_script) {
                self.mounts.set(entry.path(), View::ReadOnly);
            }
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
}

/// Users keep scripts that their settings name, such as a status line, beside those settings.
fn is_script(entry: &fs::DirEntry) -> bool {
    let path = entry.path();
    let by_name = ["sh", "py", "js", "mjs", "ts"]
        .iter()
        .any(|ending| path.extension() == Some(ending.as_ref()));
    // Some file systems mark every file as executable, the sign-in's included.
    let by_mode =
        |file: &fs::Metadata| path.extension().is_none() && file.permissions().mode() & 0o111 != 0;
    entry.metadata().is_ok_and(|file| file.is_file() && (by_name || by_mode(&file)))
}
