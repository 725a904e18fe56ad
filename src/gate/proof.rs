//! Running a criterion's proof: the validator's word is only advice for behaviour.

use std::path::PathBuf;

use anyhow::Result;
use tokio::sync::OnceCell;

use super::finding::{Finding, Kind, Proof, Proven};
use crate::git::Scratch;
use crate::ids::Sha;
use crate::process::{End, Sandbox};
use crate::run::record::Run;
use crate::run::shell::{self, Ran};

/// Disposable checkouts of a head and its base, each made and set up when first needed.
pub struct Bench<'a> {
    run: &'a Run,
    head: (&'a Sha, OnceCell<Scratch>),
    base: (&'a Sha, OnceCell<Scratch>),
    log: OnceCell<PathBuf>,
}

impl<'a> Bench<'a> {
    pub fn new(run: &'a Run, head: &'a Sha, base: &'a Sha) -> Self {
        Self {
            run,
            head: (head, OnceCell::new()),
            base: (base, OnceCell::new()),
            log: OnceCell::new(),
        }
    }

    /// Settles a finding that has a proof.
    pub async fn prove(&self, finding: &mut Finding) {
        let Some(proof) = finding.proof.clone() else { return };
        let (result, reason, ran) =
            self.trial(finding.kind, &proof).await.unwrap_or_else(|error| {
                (Proven::Inconclusive, format!("the proof could not be run: {error:#}"), None)
            });
        (finding.result, finding.reason) = (result, reason);
        finding.observed = ran.map(|ran| shell::last_lines(&ran.tail, 30));
    }

    async fn trial(&self, kind: Kind, proof: &Proof) -> Result<(Proven, String, Option<Ran>)> {
        let doubt = |why: &str, ran| Ok((Proven::Inconclusive, why.to_owned(), ran));
        if !self.run.settings.sandbox.enabled {
            return doubt("a proof is only run in the sandbox, which is off", None);
        }
        for file in &proof.files {
            if file.starts_with('/')
                || file.split('/').any(|part| part == "..")
                || self.run.repo.file(self.head.0, file).await?.is_none()
            {
                return doubt(&format!("{file} is not a file of the head"), None);
            }
        }
        let head = self.checkout(&self.head).await?;
        let first = self.execute(head, proof).await?;
        if first.could_not_start() || !matches!(first.end, End::Exited(_) | End::Signalled(_)) {
            return doubt(
                &format!("the proof could not run to its end on the head: it {}", first.end),
                Some(first),
            );
        }
        let (passed, second) = (first.end == End::Exited(0), self.execute(head, proof).await?);
        if passed != (second.end == End::Exited(0)) {
            return doubt(
                "the proof is flaky: it passed once on the head, and failed once",
                Some(if passed { second } else { first }),
            );
        } else if !passed {
            return Ok((
                Proven::Failed,
                format!("the proof should pass on the head, but it {}", first.end),
                Some(first),
            ));
        } else if kind == Kind::Unchanged {
            return Ok((Proven::Passed, "the proof passes on the head".to_owned(), None));
        }
        let base = self.checkout(&self.base).await?;
        base.overlay(self.head.0, &proof.files).await?;
        let on_base = self.execute(base, proof).await?;
        match on_base.end {
            End::Exited(0) => {
                doubt("the proof also passes on the base, so it proves nothing", Some(on_base))
            }
            End::Exited(_) | End::Signalled(_) => Ok((
                Proven::Passed,
                "the proof passes on the head and fails on the base".to_owned(),
                None,
            )),
            end => doubt(
                &format!("the proof could not run to its end on the base: it {end}"),
                Some(on_base),
            ),
        }
    }

    async fn log(&self) -> Result<&PathBuf> {
        self.log.get_or_try_init(async || self.run.folder.new_log("proofs")).await
    }

    async fn checkout<'b>(
        &self,
        (commit, scratch): &'b (&Sha, OnceCell<Scratch>),
    ) -> Result<&'b Scratch> {
        if let Some(scratch) = scratch.get() {
            return scratch.reset().await.map(|()| scratch);
        }
        let make = async || {
            let scratch = Scratch::new(&self.run.repo, &self.run.folder.scratch(), commit).await?;
            self.run.set_up(&scratch.checkout(), self.log().await?).await.map(|()| scratch)
        };
        scratch.get_or_try_init(make).await
    }

    async fn execute(&self, scratch: &Scratch, proof: &Proof) -> Result<Ran> {
        let (run, checkout) = (self.run, scratch.checkout());
        let sandbox =
            Sandbox::for_proof(&checkout, run.context.state.path(), &run.settings.sandbox)?;
        let command = run
            .unreviewed(&proof.command, &checkout, Some(&sandbox))
            .deadline(run.settings.validate.timeout);
        shell::logged(command, self.log().await?, |_| {}).await
    }

    pub async fn clear(self) -> Result<()> {
        for scratch in [self.head.1, self.base.1].into_iter().filter_map(OnceCell::into_inner) {
            scratch.remove().await?;
        }
        Ok(())
    }
}
