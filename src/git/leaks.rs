//! New files that must not reach origin, whoever staged or committed them.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;

use super::{UNPUBLISHED, Worktree, bytes, fields, line};
use crate::ids::Sha;
use crate::text;

const LARGEST_NEW_FILE: u64 = 50 * 1000 * 1000;
const SUBMODULE_MODE: &str = "160000";

/// Files that agents keep for themselves.
pub(super) fn is_litter(path: &Path) -> bool {
    const LITTER: [&str; 7] = [
        ".claude/.cc-writes",
        ".claude/settings.local.json",
        ".claude/worktrees",
        ".codex/sessions",
        ".gemini/tmp",
        ".opencode/node_modules",
        "nohup.out",
    ];
    LITTER.iter().any(|litter| path.starts_with(litter))
        || path.as_os_str().as_bytes().starts_with(b".aider.")
}

impl Worktree {
    /// Why a new file in the worktree must be left out.
    pub(super) fn objection(&self, path: &Path) -> Option<&'static str> {
        let full = self.path.join(path);
        let file = full.symlink_metadata().ok()?;
        if file.is_dir() {
            return (!self.is_submodule(path)).then_some("it is a repository of its own");
        } else if file.len() > LARGEST_NEW_FILE {
            return Some("it is over 50 MB");
        } else if !file.is_file() {
            return None;
        }
        let read = || {
            let (mut file, mut chunk) = (std::fs::File::open(&full)?, Vec::new());
            loop {
                let more = file.by_ref().take(1 << 20).read_to_end(&mut chunk)?;
                match text::secret_reason(path, &chunk) {
                    // The tail is kept for a token that lies across two chunks.
                    None if more == 1 << 20 => drop(chunk.drain(..chunk.len() - 8192)),
                    reason => return std::io::Result::Ok(reason),
                }
            }
        };
        read().unwrap_or(Some("it cannot be read"))
    }

    fn is_submodule(&self, path: &Path) -> bool {
        let file = Some(self.path.join(".gitmodules")).filter(|file| file.is_file());
        let listed = file.and_then(|file| std::fs::read_to_string(file).ok()).unwrap_or_default();
        let mut settings = listed.lines().filter_map(|line| line.split_once('='));
        settings.any(|(key, value)| key.trim() == "path" && Path::new(value.trim()) == path)
    }

    /// Whether the head has this file under another name. Left out, it would be deleted.
    pub(super) async fn was_moved(&self, path: &Path) -> Result<bool> {
        match line(self.git(["hash-object", "--"]).arg(path)).await {
            Ok(id) => self.holds(&self.head().await?, &id).await,
            Err(_) => Ok(false),
        }
    }

    async fn holds(&self, commit: &Sha, object: &str) -> Result<bool> {
        let held = line(self.git(["ls-tree", "-r", "--object-only", commit.as_str()])).await?;
        Ok(held.lines().any(|id| id == object))
    }

    /// Whether a commit since `before` adds such a file, even if a later one deletes it.
    pub(super) async fn commits_leak(&self, before: &Sha) -> Result<bool> {
        const ADDED: [&str; 9] = [
            "log",
            "--no-show-signature",
            "--format=",
            "--raw",
            "-z",
            "--no-abbrev",
            "--no-renames",
            "--diff-merges=combined",
            "--diff-filter=A",
        ];
        let listed =
            bytes(self.git(ADDED).arg(format!("{before}..HEAD")).args(UNPUBLISHED)).await?;
        let (mut fields, mut files) = (fields(&listed), Vec::new());
        while let Some((change, path)) = fields.next().zip(fields.next()) {
            let change = String::from_utf8_lossy(change);
            let path = Path::new(OsStr::from_bytes(path));
            // The modes, the ids with the new one last, and the status.
            let words: Vec<&str> = change.split(' ').collect();
            let is_link = words.contains(&SUBMODULE_MODE);
            if is_litter(path) || (is_link && !self.is_submodule(path)) {
                return Ok(true);
            } else if let ([.., id, _], false) = (words.as_slice(), is_link) {
                files.push((id.to_string(), path));
            }
        }
        for files in files.chunks(500) {
            for id in self.objectionable(files).await? {
                if !self.holds(before, id).await? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Of these objects with their paths, those that are too big or look like secrets.
    async fn objectionable<'a>(&self, files: &'a [(String, &Path)]) -> Result<Vec<&'a String>> {
        let ids: Vec<String> = files.iter().map(|(id, _)| id.clone()).collect();
        let ask = self.git(["cat-file", "--batch-check=%(objectsize)"]).stdin(ids.join("\n"));
        let size: u64 = line(ask).await?.lines().flat_map(str::parse::<u64>).sum();
        match files {
            [(id, _)] if size > LARGEST_NEW_FILE => Ok(vec![id]),
            // In halves, so that only so much is in memory at once.
            _ if size > LARGEST_NEW_FILE => {
                let (some, rest) = files.split_at(files.len() / 2);
                let some = Box::pin(self.objectionable(some)).await?;
                Ok([some, Box::pin(self.objectionable(rest)).await?].concat())
            }
            _ => Ok((files.iter().zip(self.repo.objects(&ids).await?))
                .filter(|((_, path), content)| text::secret_reason(path, content).is_some())
                .map(|((id, _), _)| id)
                .collect()),
        }
    }
}
