//! Putting right what a session did to history, before any of it is pushed.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::{UNPUBLISHED, Worktree, bytes, line, maybe};
use crate::ids::Sha;
use crate::text;

impl Worktree {
    /// Keeps the files as the session left them, on the Run's branch and on top of `before`.
    pub async fn realign(&self, before: &Sha) -> Result<()> {
        self.clear_locks();
        let branch = self.branch_ref();
        if maybe(self.git(["symbolic-ref", "--quiet", "HEAD"])).await?.as_ref() != Some(&branch) {
            if !self.return_to(&branch).await? {
                bytes(self.git(["update-ref", &branch, "HEAD"])).await?;
            }
            bytes(self.git(["symbolic-ref", "HEAD", &branch])).await?;
        }
        let head = self.head().await?;
        if !self.repo.contains(&head, before).await? {
            // An amended or rebased commit would need a force-push.
            bytes(self.git(["update-ref", &branch, before.as_str()])).await?;
        } else if head != *before && self.commits_leak(before).await? {
            self.uncommit(before).await?;
        }
        self.record_tip().await
    }

    /// Brings back the branch's files, unless the work is where HEAD has gone.
    async fn return_to(&self, branch: &str) -> Result<bool> {
        // A rebase that was left half done lacks the later commits.
        if self.git(["rebase", "--quit"]).output().await?.success() {
            return bytes(self.git(["read-tree", "--reset", "-u", branch])).await.map(|_| true);
        }
        let own = self.git(["rev-list", "-1", &format!("{branch}..HEAD")]).args(UNPUBLISHED);
        if !line(own).await.is_ok_and(|own| own.is_empty()) {
            return Ok(false);
        }
        // Uncommitted changes come along, or it fails.
        Ok(self.git(["read-tree", "-m", "-u", "HEAD", branch]).output().await?.success())
    }

    /// Undoes the commits since `before` and keeps their files, for the driver to commit.
    async fn uncommit(&self, before: &Sha) -> Result<()> {
        let range = format!("{before}..HEAD");
        let merge =
            line(self.git(["rev-list", "-1", "--first-parent", "--merges", &range])).await?;
        if !merge.is_empty()
            && let Some(theirs) = self.repo.resolve(&format!("{merge}^2")).await?
            && self.merging().is_none()
        {
            self.mark_merging(&theirs)?;
        }
        bytes(self.git(["update-ref", &self.branch_ref(), before.as_str()])).await.map(drop)
    }

    /// Drops commits that, taken together, leave the tree as it was. Merges stay.
    pub async fn drop_idle_commits(&self, before: &Sha) -> Result<()> {
        let head = self.head().await?;
        if head != *before
            && self.repo.changed(before, &head).await?.is_empty()
            && !self.repo.has_merges(before, &head).await?
        {
            bytes(self.git(["update-ref", &self.branch_ref(), before.as_str()])).await?;
            self.record_tip().await?;
        }
        Ok(())
    }

    /// Rewrites the commits that none of `published` has, where a message tells CI to skip, would
    /// close an issue or holds a token, or where a signature is due that the sandbox cannot make.
    pub async fn make_fit_to_push(&self, published: &[&Sha]) -> Result<Sha> {
        let head = self.head().await?;
        let list = self
            .git(["rev-list", "--reverse", "--topo-order", head.as_str(), "--not"])
            .args(published.iter().map(|sha| sha.as_str()));
        let ids: Vec<String> = line(list.arg("--")).await?.lines().map(str::to_owned).collect();
        let signs = self.repo.signs_commits().await?;
        let mut rewritten: HashMap<String, String> = HashMap::new();
        for (id, raw) in ids.iter().zip(self.repo.objects(&ids).await?) {
            let raw = String::from_utf8_lossy(&raw);
            let (headers, message) = raw.split_once("\n\n").unwrap_or((&raw, ""));
            let values = |name: &'static str| {
                headers.lines().filter_map(move |line| line.strip_prefix(name))
            };
            let fit =
                text::redact(&text::without_closing_keywords(&text::without_skip_ci(message)));
            let unsigned = signs && values("gpgsig").next().is_none();
            if fit == message
                && !unsigned
                && !values("parent ").any(|parent| rewritten.contains_key(parent))
            {
                continue;
            }
            let author = values("author ").next().and_then(|author| author.split_once('<'));
            let (name, rest) = author.context("a commit has no author")?;
            let (email, date) = rest.split_once("> ").context("a commit has no date")?;
            let parents = values("parent ")
                .flat_map(|parent| ["-p", rewritten.get(parent).map_or(parent, String::as_str)]);
            let copy = (self
                .git(["commit-tree"])
                .args(signs.then_some("-S"))
                .args(parents)
                .args(values("tree "))
                .stdin(fit))
            .env("GIT_AUTHOR_NAME", name.trim())
            .env("GIT_AUTHOR_EMAIL", email)
            .env("GIT_AUTHOR_DATE", date);
            rewritten.insert(id.clone(), line(copy).await?);
        }
        let Some(new_head) = rewritten.remove(head.as_str()) else { return Ok(head) };
        bytes(self.git(["update-ref", &self.branch_ref(), &new_head, head.as_str()])).await?;
        self.record_tip().await?;
        Ok(Sha::new(new_head))
    }
}
