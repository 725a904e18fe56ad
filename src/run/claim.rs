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
        lease.extend().await?;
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
        self.lease.repo.swap(&self.lease.reference(), commit.as_ref(), None).await.map(drop)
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
            let space = format!("claim-{}", self.name);
            seen = self.repo.fetch_one(&space, &self.reference()).await?;
            self.repo.forget(&space).await?;
            if let Some(theirs) = &seen {
                self.check_takeable(&self.repo.message(theirs).await?)?;
            }
        }
        bail!("origin does not take the Claim on {}", self.name)
    }

    /// We hold this state folder's lock, so a Claim from the same folder is a dead one.
    fn check_takeable(&self, message: &str) -> Result<(), Claimed> {
        let who = match serde_json::from_str::<Holder>(message) {
            Ok(holder) if holder.state == self.state || holder.until < Timestamp::now() => {
                return Ok(());
            }
            Ok(Holder { host, pid, until, .. }) => {
                format!("process {pid} on {host}, with a lease until {until:.0}")
            }
            Err(_) => "a holder that this version cannot read".to_owned(),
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
