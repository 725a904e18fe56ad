//! Questions about commits and trees.

use anyhow::{Context, Result, bail};

use super::{Repo, bytes, complaint, fields, line, maybe, names};
use crate::ids::Sha;
use crate::problem::Problem;
use crate::process::End;

/// A trial merge, made without a checkout.
pub struct TrialMerge {
    pub tree: Sha,
    pub conflicts: Vec<String>,
}

const DIFF: [&str; 6] =
    ["diff", "--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/"];

impl Repo {
    pub async fn resolve(&self, name: &str) -> Result<Option<Sha>> {
        let found =
            maybe(self.git(["rev-parse", "--quiet", "--verify", &format!("{name}^{{commit}}")]))
                .await?;
        Ok(found.map(Sha::new))
    }

    pub async fn tree_of(&self, commit: &Sha) -> Result<Sha> {
        line(self.git(["rev-parse", &format!("{commit}^{{tree}}")])).await.map(Sha::new)
    }

    /// False too for a commit that this clone does not have.
    pub async fn contains(&self, commit: &Sha, ancestor: &Sha) -> Result<bool> {
        let ask = self.git(["merge-base", "--is-ancestor", ancestor.as_str(), commit.as_str()]);
        Ok(commit == ancestor || ask.output().await?.success())
    }

    /// The commit of `upstream` that a merge of all `heads` would last have merged in.
    pub async fn merge_base(&self, upstream: &Sha, heads: &[&Sha]) -> Result<Sha> {
        let ask = self
            .git(["merge-base", upstream.as_str()])
            .args(heads.iter().map(|head| head.as_str()));
        let unrelated = || {
            Problem::new(
                "the branch shares no history with the Base branch",
                "Check that it is the right Base branch. In a shallow clone, run `git fetch --unshallow`.",
            )
        };
        Ok(maybe(ask).await?.map(Sha::new).ok_or_else(unrelated)?)
    }

    /// A commit and those before it on its branch, newest first.
    pub async fn lineage(&self, commit: &Sha, most: usize) -> Result<Vec<Sha>> {
        let listed = line(self.git([
            "rev-list",
            "--first-parent",
            &format!("--max-count={most}"),
            commit.as_str(),
        ]))
        .await?;
        Ok(listed.lines().map(Sha::new).collect())
    }

    pub async fn has_merges(&self, from: &Sha, to: &Sha) -> Result<bool> {
        Ok(!line(self.git(["rev-list", "--merges", "--max-count=1", &format!("{from}..{to}")]))
            .await?
            .is_empty())
    }

    /// A line for each commit that `tip` has and none of `without` has.
    pub async fn log(&self, tip: &Sha, without: &[&Sha]) -> Result<String> {
        let log = self.git([
            "log",
            "--no-show-signature",
            "--max-count=50",
            "--format=%h %an: %s",
            tip.as_str(),
            "--not",
        ]);
        line(log.args(without.iter().map(|sha| sha.as_str())).arg("--")).await
    }

    /// The paths that differ between two commits or trees. A renamed file counts under both names.
    pub async fn changed(&self, from: &Sha, to: &Sha) -> Result<Vec<String>> {
        self.changed_as(from, to, "ADMT").await
    }

    /// Those of them with one of git's status letters.
    pub async fn changed_as(&self, from: &Sha, to: &Sha, letters: &str) -> Result<Vec<String>> {
        let filter = format!("--diff-filter={letters}");
        Ok(names(
            &bytes(self.git([
                "diff-tree",
                "-r",
                "-z",
                "--name-only",
                "--no-renames",
                &filter,
                from.as_str(),
                to.as_str(),
            ]))
            .await?,
        ))
    }

    pub async fn diff(&self, from: &Sha, to: &Sha) -> Result<String> {
        line(self.git(DIFF).args(["--find-renames", "-U3", from.as_str(), to.as_str(), "--"])).await
    }

    pub async fn trial_merge(&self, ours: &Sha, theirs: &Sha) -> Result<TrialMerge> {
        let merge = [
            "merge-tree",
            "--write-tree",
            "--name-only",
            "--no-messages",
            "-z",
            ours.as_str(),
            theirs.as_str(),
        ];
        let output = self.git(merge).output().await?;
        let mut names = names(&output.stdout).into_iter();
        match (output.end, names.next()) {
            (End::Exited(0 | 1), Some(tree)) => {
                Ok(TrialMerge { tree: Sha::new(tree), conflicts: names.collect() })
            }
            _ => bail!("git cannot merge {}: {}", theirs.short(), complaint(&output)),
        }
    }

    /// A commit that has both, unless they conflict. It needs no checkout, and runs no hook.
    pub async fn clean_merge(
        &self,
        ours: &Sha,
        theirs: &Sha,
        message: &str,
    ) -> Result<Option<Sha>> {
        for (newer, older) in [(ours, theirs), (theirs, ours)] {
            if self.contains(newer, older).await? {
                return Ok(Some(newer.clone()));
            }
        }
        let TrialMerge { tree, conflicts } = self.trial_merge(ours, theirs).await?;
        if !conflicts.is_empty() {
            return Ok(None);
        }
        let commit =
            self.git(["commit-tree", tree.as_str(), "-p", ours.as_str(), "-p", theirs.as_str()]);
        let commit = commit.args(self.signs_commits().await?.then_some("-S")).stdin(message);
        Ok(Some(Sha::new(line(commit).await?)))
    }

    pub async fn file(&self, commit: &Sha, path: &str) -> Result<Option<Vec<u8>>> {
        Ok(self
            .files_under(commit, path, |found| found == path)
            .await?
            .pop()
            .map(|(_, content)| content))
    }

    /// The wanted files at a path, or directly in it if it ends in a slash.
    pub async fn files_under(
        &self,
        commit: &Sha,
        path: &str,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, Vec<u8>)>> {
        let listed = bytes(self.git([
            "--literal-pathspecs",
            "ls-tree",
            "-z",
            "--full-tree",
            commit.as_str(),
            "--",
            path,
        ]))
        .await?;
        let blob = |entry: &[u8]| {
            let entry = String::from_utf8_lossy(entry);
            let (id, path) = entry.split_once(" blob ")?.1.split_once('\t')?;
            wanted(path).then(|| (id.to_owned(), path.to_owned()))
        };
        let (ids, paths): (Vec<_>, Vec<_>) = fields(&listed).filter_map(blob).unzip();
        Ok(paths.into_iter().zip(self.objects(&ids).await?).collect())
    }

    /// The content of many objects, from one call.
    pub(super) async fn objects(&self, ids: &[String]) -> Result<Vec<Vec<u8>>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let all =
            bytes(self.git(["cat-file", "--batch=%(objectsize)"]).stdin(ids.join("\n") + "\n"))
                .await?;
        let mut rest = all.as_slice();
        let mut next = || {
            let (size, after) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')?);
            let (content, after) =
                after[1..].split_at_checked(String::from_utf8_lossy(size).parse().ok()?)?;
            rest = after.get(1..)?;
            Some(content.to_vec())
        };
        ids.iter()
            .map(|id| next().with_context(|| format!("git cannot read object {id}")))
            .collect()
    }
}
