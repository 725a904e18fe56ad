//! Merging into the worktree, and checking that a conflict was really resolved.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::status::status;
use super::{Worktree, bytes, complaint, fields, line};
use crate::ids::Sha;
use crate::problem::Problem;

/// After a stop, a merge has this long to write its files. What takes longer is a hook.
const WRITING_TIME: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conflict {
    pub ours: Sha,
    pub theirs: Sha,
    pub files: Vec<String>,
}

pub(super) enum Submodules {
    Hidden,
    Seen,
}

fn markers(content: &[u8]) -> usize {
    let is_marker = |line: &&[u8]| {
        let line = line.trim_ascii_end();
        line == b"======="
            || [b"<<<<<<<", b">>>>>>>", b"|||||||"].iter().any(|marker| {
                line.strip_prefix(*marker)
                    .is_some_and(|rest| matches!(rest.first(), None | Some(b' ')))
            })
    };
    content.split(|byte| *byte == b'\n').filter(is_marker).count()
}

impl Worktree {
    /// The commit that an unfinished merge is bringing in.
    pub fn merging(&self) -> Option<Sha> {
        let text = std::fs::read_to_string(self.git_dir().join("MERGE_HEAD")).ok()?;
        text.lines()
            .next()
            .filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .map(Sha::new)
    }

    pub async fn conflict(&self) -> Result<Option<Conflict>> {
        let Some(theirs) = self.merging() else { return Ok(None) };
        let ours = self.head().await?;
        let files = self.repo.trial_merge(&ours, &theirs).await?.conflicts;
        Ok((!files.is_empty()).then_some(Conflict { ours, theirs, files }))
    }

    /// A conflict is left in the worktree, for a Repair.
    pub async fn merge(&self, theirs: &Sha, message: &str) -> Result<()> {
        let merge = [
            "merge",
            "--quiet",
            "--ff",
            "--commit",
            "--no-squash",
            "--no-log",
            "--no-edit",
            "--no-autostash",
            "-m",
            message,
            theirs.as_str(),
        ];
        self.undo_merge(theirs).await?;
        self.flag_submodules(Submodules::Hidden).await?;
        let merge = self.with_hooks().await?.args(merge).output();
        let given_up = async {
            self.repo.stop.wait().await;
            tokio::time::sleep(WRITING_TIME).await;
        };
        let output = tokio::select! {
            output = merge => Some(output),
            () = given_up => None,
        };
        self.flag_submodules(Submodules::Seen).await?;
        let output = output.context("the merge was interrupted")??;
        if !output.success() && self.conflict().await?.is_none() {
            self.undo_merge(theirs).await?;
            bail!(Problem::new(
                format!("git could not merge {}: {}", theirs.short(), complaint(&output)),
                "Mend it in the worktree, then run the same command again.",
            ));
        }
        self.record_tip().await
    }

    /// `git merge` runs `git stash`, which looks into submodules whatever the settings say, and so
    /// runs the filters that their own config names. Only this flag keeps it out.
    pub(super) async fn flag_submodules(&self, how: Submodules) -> Result<()> {
        let listed = bytes(self.git(["ls-files", "--stage", "-z"])).await?;
        let links = fields(&listed).filter(|entry| entry.starts_with(b"160000 "));
        let paths: Vec<&[u8]> = links
            .filter_map(|entry| {
                let tab = entry.iter().position(|byte| *byte == b'\t')?;
                // Any other stage is a side of a conflict.
                entry[..tab].ends_with(b" 0").then(|| &entry[tab + 1..])
            })
            .collect();
        let flag = match how {
            Submodules::Hidden => "--assume-unchanged",
            Submodules::Seen => "--no-assume-unchanged",
        };
        if !paths.is_empty() {
            bytes(self.git(["update-index", flag, "-z", "--stdin"]).stdin(paths.join(&0))).await?;
        }
        Ok(())
    }

    /// Undoes a merge with no conflict in it that a hook refused or a kill cut short.
    async fn undo_merge(&self, theirs: &Sha) -> Result<()> {
        // While its first hook runs, only the index shows a merge.
        let is_staged = async || {
            let merged = self.repo.trial_merge(&self.head().await?, theirs).await?.tree;
            anyhow::Ok(
                line(self.git(["write-tree"])).await.is_ok_and(|tree| tree == merged.as_str()),
            )
        };
        if self.merging().is_some() || (self.has_staged().await? && is_staged().await?) {
            bytes(self.git(["reset", "--quiet", "--merge"])).await?;
        }
        Ok(())
    }

    /// Follows a branch that somebody rewrote. Uncommitted files are kept, or it fails.
    pub async fn follow(&self, tip: &Sha) -> Result<()> {
        bytes(self.git(["reset", "--quiet", "--keep", tip.as_str()])).await?;
        self.record_tip().await
    }

    /// The conflicted files that still hold markers, or that nobody decided on.
    pub async fn unresolved(&self, conflict: &Conflict) -> Result<Vec<String>> {
        let status = status(self.bare(), "--untracked-files=no").await?;
        let mut unresolved = Vec::new();
        for file in &conflict.files {
            let path = self.path.join(file);
            let is_file = path.symlink_metadata().is_ok_and(|found| found.is_file());
            let content = if is_file { std::fs::read(path)? } else { Vec::new() };
            // A heading's underline looks like a marker, so those that the two sides had are allowed.
            let mut allowed = 0;
            for side in
                [&conflict.ours, &conflict.theirs].into_iter().filter(|_| markers(&content) > 0)
            {
                allowed += markers(&self.repo.file(side, file).await?.unwrap_or_default());
            }
            let theirs_named =
                memchr::memmem::find(&content, format!(">>>>>>> {}", conflict.theirs).as_bytes())
                    .is_some();
            let code = status
                .iter()
                .find(|(_, path)| path.as_os_str() == file.as_str())
                .map(|(code, _)| code);
            // Only text gets markers, so only there does their absence show a decision.
            let undecided = match code {
                Some(b"UU" | b"AA") => content.contains(&0),
                Some(b"UD" | b"DU" | b"AU" | b"UA") => is_file,
                _ => false,
            };
            if markers(&content) > allowed || theirs_named || undecided {
                unresolved.push(file.clone());
            }
        }
        Ok(unresolved)
    }

    /// Undoes the commit of a merge but keeps its files, so that it is neither pushed nor lost.
    pub async fn reopen(&self, conflict: &Conflict) -> Result<()> {
        if self.merging().is_none() {
            bytes(self.git(["reset", "--quiet", "--soft", conflict.ours.as_str()])).await?;
            self.mark_merging(&conflict.theirs)?;
        }
        self.record_tip().await
    }

    pub(super) fn mark_merging(&self, theirs: &Sha) -> std::io::Result<()> {
        let message = format!("Merge {} into {}\n", theirs.short(), self.branch);
        std::fs::write(self.git_dir().join("MERGE_MSG"), message)?;
        std::fs::write(self.git_dir().join("MERGE_HEAD"), format!("{theirs}\n"))
    }
}
