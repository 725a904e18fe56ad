//! Fetching and pushing, through outages.

use std::cell::Cell;
use std::collections::HashMap;

use anyhow::{Result, bail};

use super::{Repo, complaint, line};
use crate::ids::{Sha, component};
use crate::patience::{Patience, interruptible};
use crate::problem::Problem;
use crate::process::{Command, End, Output};
use crate::text;

/// The branches that one Run follows.
#[derive(Debug, Clone)]
pub struct Wanted {
    /// Each Run fetches into refs of its own, so Runs never contend for a lock, and the user's
    /// remote-tracking branches stay as they are.
    pub space: String,
    pub base: String,
    pub root: String,
    pub branch: Option<String>,
    /// The URL of the fork that holds the branch.
    pub fork: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tips {
    pub base: Sha,
    /// The Base branch again or, for a Ticket, the Spec's Base branch.
    pub root: Sha,
    pub branch: Option<Sha>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pushed {
    Yes,
    /// The ref is no longer where we last saw it.
    Overtaken,
}

fn space(name: &str) -> String {
    format!("refs/thirdshift/fetched/{}", component(name))
}

/// Trouble with the network, the server or another git, rather than a refusal.
fn may_pass(output: &Output) -> bool {
    const CONNECTION: &[&str] = &[
        "unable to access",
        "could not read from remote",
        "hung up",
        "early eof",
        "unexpected disconnect",
        "could not resolve",
        "timed out",
        "connection re",
        "connection closed",
        "broken pipe",
        "http 50",
        "cannot lock ref",
        "shallow.lock",
        "shallow file has changed",
        "worktrees/",
    ];
    const SERVER: &[&str] = &[
        "internal server error",
        "service unavailable",
        "rpc failed",
        "failed to report status",
        "fatal error in commit_refs",
    ];
    const REFUSAL: &[&str] = &[
        "[rejected]",
        "declined",
        "denied",
        "not found",
        "host key verification",
        "certificate",
        "does not appear to be a git repository",
        "saml",
        "marked as read only",
        "was archived",
    ];
    let said = format!("{}\n{}", output.stdout_text(), output.stderr_text()).to_lowercase();
    let has = |text: &str, signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
    let status = text::regex!(r"(?:returned error:|rpc failed; http) (4\d\d)").captures(&said);
    // A pre-push hook can print anything, so a push that was judged goes by git's own lines.
    let mut own_lines = said.lines().filter(|line| {
        ["remote:", "error: rpc", "!"].iter().any(|start| line.trim_start().starts_with(start))
    });
    if output.end == End::TimedOut {
        true
    } else if let Some(status) = status {
        matches!(&status[1], "408" | "429")
    } else {
        own_lines.any(|line| has(line, SERVER))
            || (has(&said, CONNECTION) && !has(&said, REFUSAL) && !said.contains("failed to push"))
    }
}

impl Repo {
    pub(super) async fn over_network(
        &self,
        command: impl Fn(&[&str]) -> Command,
    ) -> Result<Output> {
        // A sign-in to gh is enough for HTTPS, after the user's own helpers. A stalled transfer ends.
        let options = [
            "-c",
            "credential.helper=!gh auth git-credential",
            "-c",
            "http.lowSpeedLimit=1",
            "-c",
            "http.lowSpeedTime=120",
        ];
        let mut patience = Patience::new(&self.settings.borrow().github);
        loop {
            let mut command = interruptible(command(&options), &self.stop);
            if self.stop.requested().is_some() {
                command = command.deadline(self.settings.borrow().github.timeout * 2);
            }
            let output = command.output().await?;
            if output.success() || !may_pass(&output) || !patience.again(&self.stop).await {
                return Ok(output);
            }
            if patience.tries == 3 {
                let why = text::one_line(&complaint(&output));
                self.terminal.say(&format!(
                    "git cannot reach origin ({}); trying again",
                    text::clip(&why, 300)
                ));
            }
        }
    }

    /// For calls that run no hook. These are quick unless the connection has hung or there is much
    /// to fetch, so the deadline starts short and grows with each try.
    async fn briskly(&self, command: impl Fn(&[&str]) -> Command) -> Result<Output> {
        let settings = self.settings.borrow().clone();
        let deadline = Cell::new(settings.github.timeout / 2);
        self.over_network(|options| {
            deadline.set((deadline.get() * 4).min(settings.git.timeout));
            command(options).deadline(deadline.get())
        })
        .await
    }

    /// Only for the one process that fetches into this space.
    pub fn clear_fetch_locks(&self, space_name: &str) {
        super::clear_locks_in(&self.common_dir.join(space(space_name)));
    }

    async fn fetch_refs(&self, remote: &str, refspecs: &[String]) -> Result<()> {
        const FETCH: [&str; 9] = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-prune-tags",
            "--prune",
            "--refmap=",
            "--no-write-fetch-head",
            "--recurse-submodules=no",
            "--no-write-commit-graph",
        ];
        // Merging needs the history that a shallow clone lacks.
        let deepen = || {
            (remote == "origin" && self.common_dir.join("shallow").exists())
                .then_some("--unshallow")
        };
        let output = self
            .briskly(|options| {
                self.git(options).args(FETCH).args(deepen()).args(["--", remote]).args(refspecs)
            })
            .await?;
        if !output.success() {
            let said = complaint(&output);
            bail!(match said.split_once("couldn't find remote ref refs/heads/") {
                Some((_, rest)) => Problem::new(
                    format!("origin has no branch {}", rest.lines().next().unwrap_or_default()),
                    "Name an existing branch with --base; `git ls-remote --heads origin` lists them.",
                ),
                None => Problem::new(
                    format!("cannot fetch: {said}"),
                    "Make `git fetch origin` work without a prompt, then run the same command again."
                ),
            });
        }
        Ok(())
    }

    async fn refs_under(&self, prefix: &str) -> Result<HashMap<String, Sha>> {
        let listed =
            line(self.git(["for-each-ref", "--format=%(objectname) %(refname)", prefix])).await?;
        let entries = listed.lines().filter_map(|entry| entry.split_once(' '));
        Ok(entries.map(|(sha, name)| (name.to_owned(), Sha::new(sha))).collect())
    }

    pub async fn fetch(&self, wanted: &Wanted) -> Result<Tips> {
        let space = space(&wanted.space);
        let mut refspecs = vec![
            format!("+refs/heads/{}:{space}/base", wanted.base),
            format!("+refs/heads/{}:{space}/root", wanted.root),
        ];
        // As a pattern, a branch that does not exist is no error.
        let branch: Vec<String> = wanted
            .branch
            .iter()
            .map(|branch| format!("+refs/heads/{branch}*:{space}/branch*"))
            .collect();
        match &wanted.fork {
            Some(fork) => drop(futures::try_join!(
                self.fetch_refs("origin", &refspecs),
                self.fetch_refs(fork, &branch)
            )?),
            None => {
                refspecs.extend(branch);
                self.fetch_refs("origin", &refspecs).await?;
            }
        }
        let mut refs = self.refs_under(&space).await?;
        let mut take = |name| refs.remove(&format!("{space}/{name}"));
        let (Some(base), Some(root)) = (take("base"), take("root")) else {
            bail!("git fetched no {}", wanted.base);
        };
        Ok(Tips { base, root, branch: take("branch") })
    }

    /// The tips after hearing that the Base branch is at `base`. Another Run may have fetched it.
    pub async fn catch_up(&self, wanted: &Wanted, known: &Tips, base: &Sha) -> Result<Tips> {
        let _turn = self.catching_up.lock().await;
        if !self.contains(base, &known.base).await? {
            return self.fetch(wanted).await;
        }
        let root = if wanted.root == wanted.base { base } else { &known.root };
        Ok(Tips { base: base.clone(), root: root.clone(), branch: known.branch.clone() })
    }

    /// The commit at any ref of origin, if it is there.
    pub async fn fetch_one(&self, space_name: &str, name: &str) -> Result<Option<Sha>> {
        let local = format!("{}/one", space(space_name));
        self.fetch_refs("origin", &[format!("+{name}*:{local}*")]).await?;
        self.resolve(&local).await
    }

    /// Whether any branch or pull request on origin has this commit.
    pub async fn is_on_origin(&self, space_name: &str, commit: &Sha) -> Result<bool> {
        let heads = format!("{}/heads", space(space_name));
        self.fetch_refs("origin", &[format!("+refs/heads/*:{heads}/*")]).await?;
        let holders =
            line(self.git(["for-each-ref", "--count=1", "--contains", commit.as_str(), &heads]))
                .await?;
        Ok(!holders.is_empty()
            || self.on_origin("refs/pull/*/head").await?.values().any(|head| head == commit))
    }

    /// origin's refs that match a pattern.
    pub async fn on_origin(&self, pattern: &str) -> Result<HashMap<String, Sha>> {
        let output = self
            .briskly(|options| self.git(options).args(["ls-remote", "origin", pattern]))
            .await?;
        if !output.success() {
            bail!(Problem::new(
                format!("cannot reach origin: {}", complaint(&output)),
                "Make `git ls-remote origin` work without a prompt, then run the same command again."
            ));
        }
        let entry =
            |line: &str| line.split_once('\t').map(|(sha, name)| (name.to_owned(), Sha::new(sha)));
        Ok(output.stdout_text().lines().filter_map(entry).collect())
    }

    pub async fn forget(&self, space_name: &str) -> Result<()> {
        self.delete_refs(self.refs_under(&space(space_name)).await?.into_keys()).await
    }

    /// Moves, makes or deletes a ref on origin, only if it is still at `from`. No hook runs.
    pub async fn swap(&self, name: &str, from: Option<&Sha>, to: Option<&Sha>) -> Result<Pushed> {
        let lease =
            format!("--force-with-lease={name}:{}", from.map(Sha::as_str).unwrap_or_default());
        let refspec = format!("{}:{name}", to.map(Sha::as_str).unwrap_or_default());
        pushed(
            &self
                .briskly(|options| self.git(options).args(PUSH).args([&lease, "origin", &refspec]))
                .await?,
        )
    }

    /// A commit that holds nothing but its message.
    pub async fn note(&self, message: &str) -> Result<Sha> {
        let tree = line(self.git(["mktree"]).stdin("")).await?;
        line(self.git(["commit-tree", "--no-gpg-sign", &tree]).stdin(message)).await.map(Sha::new)
    }

    pub async fn message(&self, commit: &Sha) -> Result<String> {
        line(self.git(["log", "--no-show-signature", "-1", "--format=%B", commit.as_str(), "--"]))
            .await
    }
}

pub(super) const PUSH: [&str; 4] =
    ["push", "--porcelain", "--no-follow-tags", "--recurse-submodules=no"];

pub(super) fn pushed(output: &Output) -> Result<Pushed> {
    let said = complaint(output);
    let lost_race =
        ["[rejected]", "cannot lock ref", "failed to update ref", "reference already exists"];
    if output.success() {
        Ok(Pushed::Yes)
    } else if lost_race.iter().any(|sign| said.contains(sign)) {
        Ok(Pushed::Overtaken)
    } else {
        bail!(Problem::new(
            format!("the push failed: {said}"),
            "Mend what git reports, then run the same command again."
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(said: &str) -> bool {
        may_pass(&Output { end: End::Exited(128), stdout: Vec::new(), stderr: said.into() })
    }

    #[test]
    fn trouble_on_the_way_may_pass() {
        for said in [
            "fatal: unable to access 'https://example.com/a/b/': gnutls_handshake() failed",
            "fatal: unable to access 'https://example.com/a/b/': Empty reply from server",
            "fatal: unable to access 'https://example.com/a/b/': The requested URL returned error: 429",
            "ERROR: no healthy upstream\nfatal: Could not read from remote repository.",
            "error: RPC failed; HTTP 502 curl 22\nfatal: the remote end hung up unexpectedly",
            "!\ta:b\t[remote failure] (remote failed to report status)\nerror: failed to push some refs",
            "remote: fatal error in commit_refs\nerror: failed to push some refs",
        ] {
            assert!(passes(said), "{said}");
        }
    }

    #[test]
    fn a_refusal_does_not() {
        for said in [
            "fatal: unable to access 'https://example.com/a/b/': The requested URL returned error: 403",
            "fatal: unable to access 'https://example.com/a/b/': SSL certificate problem",
            "Permission denied (publickey).\nfatal: Could not read from remote repository.",
            "ERROR: Repository not found.\nfatal: Could not read from remote repository.",
            "error: RPC failed; HTTP 413 curl 22\nfatal: the remote end hung up unexpectedly",
            "test api: Internal Server Error, timed out\nerror: failed to push some refs",
        ] {
            assert!(!passes(said), "{said}");
        }
    }
}
