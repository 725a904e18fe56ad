//! What each path looks like from inside, and the bubblewrap arguments that make it so.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

/// Each entry of a shadowed folder is a mount, and bubblewrap slows down with their number.
const MOST_ENTRIES: usize = 400;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum View {
    ReadOnly,
    Writable,
    /// A folder is empty and private, and a file is empty or gone.
    Hidden,
    /// A private folder that holds the real one's entries, read-only. What is added to it vanishes.
    /// A mount on a real file falls off when something outside replaces that file, as git does with
    /// its credential store; a file that is left out of a shadow stays out.
    Shadow,
    /// Another path shows here, read-only.
    From(PathBuf),
    Symlink(PathBuf),
}

/// Views by real path. The deepest path decides, and for one path the view that was set last.
#[derive(Debug, Clone, Default)]
pub struct Mounts(BTreeMap<PathBuf, View>);

impl Mounts {
    /// Does nothing for a path that does not exist.
    pub fn set(&mut self, path: impl AsRef<Path>, view: View) {
        if let Ok(path) = path.as_ref().canonicalize() {
            self.0.insert(path, view);
        }
    }

    /// For a path that exists only inside.
    pub fn create(&mut self, path: PathBuf, view: View) {
        self.0.insert(path, view);
    }

    /// Makes a path readable, unless it already is.
    pub fn reveal(&mut self, path: &Path) {
        let Ok(real) = path.canonicalize() else {
            return;
        };
        if let Some((_, View::Hidden | View::From(_))) = self.deciding(&real) {
            self.0.insert(real, View::ReadOnly);
        }
    }

    /// Brings back a path that only a private `/tmp` or `/run` takes away.
    pub fn keep(&mut self, path: &Path) {
        let Ok(real) = path.canonicalize() else {
            return;
        };
        for path in [path, &real] {
            let Some((private, View::Hidden)) = self.deciding(path) else {
                continue;
            };
            let kept = if private == Path::new("/tmp") || private == Path::new("/var/tmp") {
                // A program needs the folders beside its `bin`, too.
                path.ancestors().find(|top| top.parent() == Some(private))
            } else {
                (private.starts_with("/run") && private != path).then_some(path)
            };
            if let Some(kept) = kept {
                self.0.insert(kept.into(), View::ReadOnly);
            }
        }
    }

    /// Makes all that is writable in or below a folder read-only.
    pub fn close(&mut self, folder: &Path) {
        for (path, view) in &mut self.0 {
            if path.starts_with(folder) && *view == View::Writable {
                *view = View::ReadOnly;
            }
        }
    }

    pub fn is_hidden(&self, path: &Path) -> bool {
        let real = path.canonicalize().unwrap_or_else(|_| path.into());
        matches!(self.deciding(&real), Some((_, View::Hidden)))
    }

    fn deciding(&self, path: &Path) -> Option<(&Path, &View)> {
        let (path, view) = path.ancestors().find_map(|at| self.0.get_key_value(at))?;
        Some((path, view))
    }

    /// `empty` is an empty file to lay over hidden ones.
    pub fn arguments(&self, empty: &Path) -> Vec<OsString> {
        let mut views = self.0.clone();
        for (folder, _) in self.0.iter().filter(|(_, view)| **view == View::Shadow) {
            match entries(folder) {
                Some(entries) => entries.into_iter().for_each(|(path, view)| {
                    views.entry(path).or_insert(view);
                }),
                None => drop(views.insert(folder.clone(), View::ReadOnly)),
            }
        }
        let mut arguments = Vec::new();
        // Paths sort by component, so a folder is mounted before what is in it.
        for (path, view) in &views {
            let in_shadow =
                path.parent().and_then(|parent| views.get(parent)) == Some(&View::Shadow);
            let around = path.parent().and_then(|parent| self.deciding(parent));
            let (flag, source) = match view {
                View::Hidden if matches!(around, Some((_, View::Hidden))) => continue,
                View::ReadOnly => ("--ro-bind-try", Some(path.as_path())),
                View::Writable => ("--bind-try", Some(path.as_path())),
                View::Hidden | View::Shadow if path.is_dir() => ("--tmpfs", None),
                View::Hidden if path.exists() && !in_shadow => ("--ro-bind", Some(empty)),
                View::Hidden | View::Shadow => continue,
                View::From(source) => ("--ro-bind", Some(source.as_path())),
                View::Symlink(target) => ("--symlink", Some(target.as_path())),
            };
            let words =
                [Some(OsStr::new(flag)), source.map(Path::as_os_str), Some(path.as_os_str())];
            arguments.extend(words.into_iter().flatten().map(OsString::from));
        }
        arguments
    }
}

/// What a shadow of the folder holds, or `None` where one cannot be made.
fn entries(folder: &Path) -> Option<Vec<(PathBuf, View)>> {
    let listed = fs::read_dir(folder).ok()?.flatten().take(MOST_ENTRIES + 1);
    let entries: Vec<_> = listed
        .filter_map(|entry| {
            let (path, kind) = (entry.path(), entry.file_type().ok()?);
            if kind.is_symlink() {
                let target = fs::read_link(&path).ok()?;
                return Some((path, View::Symlink(target)));
            }
            (kind.is_dir() || kind.is_file()).then_some((path, View::ReadOnly))
        })
        .collect();
    (entries.len() <= MOST_ENTRIES && folder.parent().is_some()).then_some(entries)
}
