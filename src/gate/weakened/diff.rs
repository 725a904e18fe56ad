//! Git's unified diff, as the two sides of each hunk.

use crate::text::regex;

#[derive(Default)]
pub(super) struct File<'a> {
    pub old_path: String,
    pub new_path: String,
    pub deleted: bool,
    pub hunks: Vec<Hunk<'a>>,
}

#[derive(Default)]
pub(super) struct Hunk<'a> {
    /// The nearest unindented line above the hunk, which git quotes after `@@`.
    pub above: &'a str,
    pub old: Vec<Line<'a>>,
    pub new: Vec<Line<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub text: &'a str,
    /// It is on this side alone.
    pub changed: bool,
}

pub(super) fn files(diff: &str) -> Vec<File<'_>> {
    let mut files: Vec<File> = Vec::new();
    for line in diff.lines() {
        if let Some(paths) = line.strip_prefix("diff --git ") {
            // Both halves name the same file, unless `rename` lines follow.
            let half = unquoted(paths.get(..paths.len() / 2).unwrap_or_default());
            let path = half.strip_prefix("a/").unwrap_or_default();
            files.push(File { old_path: path.into(), new_path: path.into(), ..File::default() });
        } else if let Some(file) = files.last_mut() {
            file.read(line);
        }
    }
    files
}

impl<'a> File<'a> {
    fn read(&mut self, line: &'a str) {
        if let Some(header) = line.strip_prefix("@@ ") {
            let above = header.split_once("@@").map_or("", |(_, above)| above.trim());
            self.hunks.push(Hunk { above, ..Hunk::default() });
        } else if let Some(hunk) = self.hunks.last_mut() {
            let (sign, text) = line.split_at_checked(1).unwrap_or((" ", ""));
            let line = Line { text, changed: sign != " " };
            hunk.old.extend(matches!(sign, " " | "-").then_some(line));
            hunk.new.extend(matches!(sign, " " | "+").then_some(line));
        } else if let Some(path) = line.strip_prefix("rename from ") {
            self.old_path = unquoted(path);
        } else if let Some(path) = line.strip_prefix("rename to ") {
            self.new_path = unquoted(path);
        } else if line.starts_with("deleted file ") {
            self.deleted = true;
        }
    }
}

/// Git quotes a path that holds a quote, a backslash or a control character. The last kind stays
/// escaped, since the path is only shown.
fn unquoted(path: &str) -> String {
    match path.strip_prefix('"').and_then(|path| path.strip_suffix('"')) {
        Some(inner) => regex!(r#"\\(["\\])"#).replace_all(inner, "$1").into_owned(),
        None => path.to_owned(),
    }
}
