//! The Claim: a lock that dies with its process and, for other machines, a leased ref on origin.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use super::context::Context;
use super::haste::unless_hurried;
use super::plan::issue_branch;
use crate::git::{Pushed, Repo};
use crate::ids::{Number, Sha, component};
use crate::journal::Lock;
use crate::problem::Problem;

const REFS: &str = "refs/thirdshift/claims/";

/// The refusal when somebody else holds the Claim.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Claimed(pub Problem);

impl Claimed {
    pub fn here(what: &str, lock: &std::path::Path) -> Self {
        let holder =
            Lock::holder(lock).map_or("another process".to_owned(), |pid| format!("process {pid}"));
        Self(Problem::new(
            format!("{what} is claimed by {holder} on this machine ({})", host()),
            "See it with `thirdshift status`, and end it with `thirdshift stop`.",
        ))
    }
}

/// The message of the commit at a Claim's ref. Other releases read it too.
#[derive(Serialize, Deserialize)]
struct Holder {
    format: u32,
    host: String,
    pid: u32,
    /// The id of the holder's state folder.
    state: String,
    until: Timestamp,
}

fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub struct Claim {
    lease: Rc<Lease>,
    renewing: JoinHandle<()>,
    _lock: Lock,
}

struct Lease {
    repo: Rc<Repo>,
    name: String,
    state: String,
    length: Duration,
    commit: Mutex<Option<Sha>>,
    until: Cell<Timestamp>,
}

impl Claim {
    pub async fn take(
        context: &Context,
        repo: &Rc<Repo>,
        name: &str,
        length: Duration,
    ) -> Result<Self> {
        let path = context.state.claim_lock(&context.github.repository, name);
        let lock = Lock::take(&path).await?.ok_or_else(|| Claimed::here(name, &path))?;
        let lease = Rc::new(Lease {
            repo: Rc::clone(repo),
            name: name.to_owned(),
            state: context.state.id()?,
            length,
            commit: Mutex::default(),
            until: Timestamp::UNIX_EPOCH.into(),
        });
        if let Err(error) = lease.extend().await {
            if context.stop.requested().is_some() {
                let _ = unless_hurried(&context.stop, lease.end(None)).await;
            }
            return Err(error);
        }
        let renewed = Rc::clone(&lease);
        let renewing = tokio::task::spawn_local(async move {
            loop {
                tokio::time::sleep(length / 3).await;
                // A failure matters once the lease is running out, and `confirm` then meets it too.
                let _ = renewed.extend().await;
            }
        });
        Ok(Self { lease, renewing, _lock: lock })
    }

    /// Makes sure that it is still ours, as after an outage or a laptop's sleep it may not be.
    pub async fn confirm(&self) -> Result<()> {
        match Timestamp::now() + self.lease.length / 3 < self.lease.until.get() {
            true => Ok(()),
            false => self.lease.extend().await,
        }
    }

    pub async fn release(self) -> Result<()> {
        let commit = self.lease.commit.lock().await;
        self.renewing.abort();
        self.lease.end(commit.as_ref()).await
    }

    /// Whether origin has a Claim, live or dead, on any branch of an issue.
    pub async fn exists_for(repo: &Repo, issue: Number) -> Result<bool> {
        let first = format!("{REFS}{}", component(&issue_branch(issue, 1)));
        let claims = repo.on_origin(&format!("{first}*")).await?;
        Ok(claims
            .keys()
            .filter_map(|name| name.strip_prefix(&first))
            .any(|rest| rest.is_empty() || rest.starts_with('-')))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.renewing.abort();
    }
}

impl Lease {
    fn reference(&self) -> String {
        format!("{REFS}{}", component(&self.name))
    }

    /// Takes or renews the lease, with a compare-and-swap on origin.
    async fn extend(&self) -> Result<()> {
        let mut ours = self.commit.lock().await;
        let mut seen = ours.clone();
        for _ in 0..5 {
            let until = Timestamp::now() + self.length;
            let holder = Holder {
                format: 1,
                host: host(),
                pid: std::process::id(),
                state: self.state.clone(),
                until,
            };
            let commit = self.repo.note(&serde_json::to_string(&holder)?).await?;
            if self.repo.swap(&self.reference(), seen.as_ref(), Some(&commit)).await? == Pushed::Yes
            {
                *ours = Some(commit);
                self.until.set(until);
                return Ok(());
            }
            let (commit, holder) = self.read().await?.unzip();
            if let Some(holder) = &holder {
                self.check_takeable(holder.as_ref()).inspect_err(|_| self.lapse())?;
            }
            // Whoever had it meanwhile may have done the work, and this Run would do it again.
            if ours.is_some() && !self.is_ours(holder.flatten().as_ref()) {
                self.lapse();
                bail!(Claimed(Problem::new(
                    format!("somebody took over the Claim on {}", self.name),
                    "See on GitHub what has become of the work.",
                )));
            }
            seen = commit;
        }
        bail!(Problem::new(
            format!("origin does not take the Claim on {}", self.name),
            "Check that this account may push to refs/thirdshift/claims/ on origin."
        ))
    }

    fn lapse(&self) {
        self.until.set(Timestamp::UNIX_EPOCH);
    }

    /// Deletes the ref if it is ours. A push that was cut short may have moved it from `known`.
    async fn end(&self, known: Option<&Sha>) -> Result<()> {
        let reference = self.reference();
        if known.is_some() && self.repo.swap(&reference, known, None).await? == Pushed::Yes {
            return Ok(());
        }
        if let Some((commit, holder)) = self.read().await?
            && self.is_ours(holder.as_ref())
        {
            self.repo.swap(&reference, Some(&commit), None).await?;
        }
        Ok(())
    }

    /// The Claim on origin, with its holder if this version can read that.
    async fn read(&self) -> Result<Option<(Sha, Option<Holder>)>> {
        let space = format!("claim-{}", self.name);
        self.repo.clear_fetch_locks(&space);
        let commit = self.repo.fetch_one(&space, &self.reference()).await?;
        self.repo.forget(&space).await?;
        let Some(commit) = commit else { return Ok(None) };
        let holder = serde_json::from_str(&self.repo.message(&commit).await?).ok();
        Ok(Some((commit, holder)))
    }

    /// We hold this state folder's lock, so a Claim from the same folder is ours or a dead one.
    fn is_ours(&self, holder: Option<&Holder>) -> bool {
        holder.is_some_and(|holder| holder.state == self.state)
    }

    fn check_takeable(&self, holder: Option<&Holder>) -> Result<(), Claimed> {
        let who = match holder {
            _ if self.is_ours(holder) => return Ok(()),
            Some(holder) if holder.until < Timestamp::now() => return Ok(()),
            Some(Holder { host, pid, until, .. }) => {
                format!("process {pid} on {host}, with a lease until {until:.0}")
            }
            None => "a holder that this version cannot read".to_owned(),
        };
        Err(Claimed(Problem::new(
            format!("{} is claimed by {who}", self.name),
            format!(
                "Wait for it to end. If it is dead, wait out the lease or run `git push origin :{}`.",
                self.reference()
            ),
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_of_format_1_is_read_whole() {
        let message = include_str!("../../tests/fixtures/claim-1.json").trim_end();
        let holder: Holder = serde_json::from_str(message).unwrap();
        assert_eq!(serde_json::to_string(&holder).unwrap(), message);
    }
}
