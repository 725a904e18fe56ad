//! The destroyed-worktree guard: no worktree is made over work that would be lost.

use anyhow::{Result, bail};

use super::{Worktree, bytes};
use crate::ids::{Number, Sha};
use crate::problem::Problem;

/// What the guard found of earlier work. Nothing else can open a worktree.
#[derive(Debug)]
pub struct Found(pub(super) Earlier);

#[derive(Debug)]
pub(super) enum Earlier {
    Intact,
    /// The worktree stands, but its branch was deleted from under it.
    Unbranched(Option<Sha>),
    Branch(Sha),
    Nothing,
}

impl Found {
    pub fn is_nothing(&self) -> bool {
        matches!(self.0, Earlier::Nothing)
    }

    pub fn is_intact(&self) -> bool {
        matches!(self.0, Earlier::Intact | Earlier::Unbranched(_))
    }

    /// The tip of a branch that has lost its worktree.
    pub fn bare_branch(&self) -> Option<&Sha> {
        match &self.0 {
            Earlier::Branch(tip) => Some(tip),
            _ => None,
        }
    }
}

/// Outside `refs/heads`, so that it outlives `git branch -D` and `git gc`.
pub(super) fn tip_ref(branch: &str) -> String {
    format!("refs/thirdshift/tips/{branch}")
}

impl super::Repo {
    /// Whether a Run has left work on this local branch.
    pub async fn has_work_on(&self, branch: &str) -> Result<bool> {
        Ok(self.resolve(&tip_ref(branch)).await?.is_some())
    }
}

impl Worktree {
    pub async fn record_tip(&self) -> Result<()> {
        bytes(self.git(["update-ref", &tip_ref(&self.branch), "HEAD"])).await.map(drop)
    }

    /// Where the branch is, and where its work was last recorded to be.
    pub async fn tips(&self) -> Result<[Option<Sha>; 2]> {
        let (branch, tip) = (self.branch_ref(), tip_ref(&self.branch));
        Ok(futures::try_join!(self.repo.resolve(&branch), self.repo.resolve(&tip))?.into())
    }

    /// It changes nothing. `pull` is the branch's pull request.
    pub async fn find(&self, space: &str, pull: Option<Number>) -> Result<Found> {
        let (repo, name) = (&self.repo, &self.branch);
        let ([branch, tip], tip_ref) = (self.tips().await?, tip_ref(name));
        if repo.git_dir_of(&self.path).is_some() {
            return Ok(Found(branch.map_or(Earlier::Unbranched(tip), |_| Earlier::Intact)));
        }
        self.check_place_is_free().await?;
        if let Some(tip) = tip {
            // A branch that was deleted and then made again from origin lacks the work too.
            let loss = match &branch {
                None => Some((format!("the worktree and the branch {name} are gone"), "")),
                Some(branch) if *branch != tip && repo.contains(&tip, branch).await? => {
                    Some((format!("the worktree is gone, the branch {name} was set back"), " -f"))
                }
                Some(_) => None,
            };
            if let Some((loss, force)) = loss
                && !self.was_published(space, pull, &tip).await?
            {
                bail!(Problem::new(
                    format!("{loss}, and origin does not have their last commit, {tip}"),
                    format!(
                        "To recover the work: git branch{force} {name} {tip}\nTo discard it: git update-ref -d {tip_ref}\nThen run the same command again."
                    ),
                ));
            }
        }
        Ok(Found(branch.map_or(Earlier::Nothing, Earlier::Branch)))
    }

    async fn check_place_is_free(&self) -> Result<()> {
        let (name, path) = (&self.branch, self.path.display());
        let mut entries = self.path.read_dir().into_iter().flatten().flatten();
        if entries.any(|entry| entry.file_name() != ".git") {
            bail!(Problem::new(
                format!("{path} holds files, but git no longer knows it as the worktree of {name}"),
                "Move that folder away, keeping what you need from it, then run the same command again.",
            ));
        }
        // Commits on the branch would change that checkout.
        if let Some(other) = self.repo.checked_out_at(name).await?.filter(|at| *at != self.path) {
            bail!(Problem::new(
                format!("{name} is checked out in {}", other.display()),
                "Switch to another branch there, then run the same command again.",
            ));
        }
        Ok(())
    }

    /// After a squash, only the pull request's own ref still holds the branch's commits.
    async fn was_published(&self, space: &str, pull: Option<Number>, tip: &Sha) -> Result<bool> {
        if let Some(Number(pull)) = pull
            && let Some(head) =
                self.repo.fetch_one(space, &format!("refs/pull/{pull}/head")).await?
            && self.repo.contains(&head, tip).await?
        {
            return Ok(true);
        }
        self.repo.is_on_origin(space, tip).await
    }
}
