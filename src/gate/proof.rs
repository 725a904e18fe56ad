//! Running a criterion's proof: the validator's word is only advice for behaviour.

use std::cell::RefCell;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use tokio::sync::OnceCell;

use super::finding::{Finding, Kind, Proof, Proven};
use super::weakened::{is_among_tests, is_test};
use crate::ci::excerpt::excerpt;
use crate::git::Scratch;
use crate::ids::Sha;
use crate::problem::Problem;
use crate::process::{End, Sandbox};
use crate::run::record::Run;
use crate::run::shell::{self, Ran};
use crate::text::regex;

const OBSERVED_BYTES: usize = 4000;

/// Disposable checkouts of a head and its base, each made and set up when first needed.
pub struct Bench<'a> {
    run: &'a Run,
    head: Side<'a>,
    base: Side<'a>,
    log: OnceCell<PathBuf>,
    /// Criteria often share a proof.
    settled: RefCell<Vec<Finding>>,
}

struct Side<'a> {
    commit: &'a Sha,
    /// Or why it could not be made, which is not tried again.
    site: OnceCell<Result<Site, String>>,
}

/// A checkout that has been set up.
struct Site {
    scratch: Scratch,
    installed: Vec<String>,
}

impl<'a> Bench<'a> {
    pub fn new(run: &'a Run, head: &'a Sha, base: &'a Sha) -> Self {
        let [head, base] = [head, base].map(|commit| Side { commit, site: OnceCell::new() });
        Self { run, head, base, log: OnceCell::new(), settled: RefCell::default() }
    }

    /// Settles a finding that has a proof.
    pub async fn prove(&self, finding: &mut Finding) {
        let Some(proof) = finding.proof.clone() else { return };
        let alike = |other: &&Finding| (other.kind, &other.proof) == (finding.kind, &finding.proof);
        if let Some(settled) = self.settled.borrow().iter().find(alike) {
            *finding = Finding { criterion: finding.criterion.clone(), ..settled.clone() };
            return;
        }
        let (result, reason, ran) =
            self.trial(finding.kind, &proof).await.unwrap_or_else(|error| {
                (Proven::Inconclusive, format!("the proof could not be run: {error:#}"), None)
            });
        (finding.result, finding.reason) = (result, reason);
        finding.observed = ran.and_then(|ran| {
            Some(
                excerpt(ran.tail.as_bytes(), std::io::sink(), OBSERVED_BYTES)
                    .ok()?
                    .render(OBSERVED_BYTES),
            )
        });
        self.settled.borrow_mut().push(finding.clone());
    }

    async fn trial(&self, kind: Kind, proof: &Proof) -> Result<(Proven, String, Option<Ran>)> {
        let doubt = |why: &str, ran| Ok((Proven::Inconclusive, why.to_owned(), ran));
        let passed = |why: &str| Ok((Proven::Passed, why.to_owned(), None));
        if !self.run.settings.sandbox.enabled {
            return doubt("a proof is only run in the sandbox, which is off", None);
        }
        for file in &proof.files {
            if file.starts_with('/')
                || file.split('/').any(|part| part == "..")
                || self.run.repo.file(self.head.commit, file).await?.is_none()
            {
                return doubt(&format!("{file} is not a file of the head"), None);
            }
        }
        let first = self.execute(&self.head, proof, &[]).await?;
        if let Some(why) = obstacle(&first).or_else(|| misaimed(&first)) {
            return doubt(&format!("the proof could not run on the head: {why}"), Some(first));
        }
        let second = self.execute(&self.head, proof, &[]).await?;
        match (first.end == End::Exited(0), second.end == End::Exited(0)) {
            (true, true) if kind == Kind::Unchanged => {
                return passed("the proof passes on the head");
            }
            (true, true) => {}
            (false, false) => {
                let why = format!("the proof should pass on the head, but it {}", first.end);
                return Ok((Proven::Failed, why, Some(first)));
            }
            (first_passed, _) => {
                let why = "the proof is flaky: it passed once on the head, and failed once";
                return doubt(why, Some(if first_passed { second } else { first }));
            }
        }
        let on_base = self.execute(&self.base, proof, &self.tests_of(proof).await?).await?;
        if on_base.end == End::Exited(0) {
            doubt("the proof also passes on the base, so it proves nothing", Some(on_base))
        } else if let Some(why) = obstacle(&on_base) {
            doubt(&format!("the proof could not run on the base: {why}"), Some(on_base))
        } else {
            passed("the proof passes on the head and fails on the base")
        }
    }

    /// The proof's files and the new tests, so that it cannot fail on the base for want of itself.
    async fn tests_of(&self, proof: &Proof) -> Result<Vec<String>> {
        let mut tests = self.run.repo.changed_as(self.base.commit, self.head.commit, "A").await?;
        tests.retain(|path| is_test(path) || is_among_tests(path) && proof.command.contains(path));
        tests.extend(proof.files.iter().cloned());
        Ok(tests)
    }

    async fn log(&self) -> Result<&PathBuf> {
        self.log.get_or_try_init(async || self.run.folder.new_log("proofs")).await
    }

    async fn set_up(&self, commit: &Sha) -> Result<Site> {
        let scratch = Scratch::new(&self.run.repo, &self.run.folder.scratch(), commit).await?;
        self.run.set_up(&scratch.checkout(), self.log().await?).await?;
        ensure!(scratch.is_intact(), "the set-up command broke the checkout");
        Ok(Site { installed: scratch.untracked().await?, scratch })
    }

    /// Runs a proof on one side, with some of the head's files laid over it.
    async fn execute(&self, side: &Side<'_>, proof: &Proof, overlay: &[String]) -> Result<Ran> {
        let make =
            async || self.set_up(side.commit).await.map_err(|error| Problem::of(&error).cause);
        let site = side.site.get_or_init(make).await.as_ref().map_err(|why| anyhow!("{why}"))?;
        site.restore().await?;
        site.scratch.overlay(self.head.commit, overlay).await?;
        let (run, checkout) = (self.run, site.scratch.checkout());
        let sandbox =
            Sandbox::for_proof(&checkout, run.context.state.path(), &run.settings.sandbox)?;
        let command = run
            .unreviewed(&proof.command, &checkout, Some(&sandbox))
            .deadline(run.settings.validate.timeout);
        shell::logged(command, self.log().await?, |_| {}).await
    }

    pub async fn clear(self) -> Result<()> {
        for site in
            [self.head, self.base].into_iter().filter_map(|side| side.site.into_inner()?.ok())
        {
            site.scratch.remove().await?;
        }
        Ok(())
    }
}

impl Site {
    /// Undoes what an earlier execution wrote. Ignored files stay, so that builds are incremental.
    async fn restore(&self) -> Result<()> {
        self.scratch.reset().await?;
        for name in self.scratch.untracked().await? {
            let path = self.scratch.path.join(&name);
            match (self.installed.contains(&name), name.ends_with('/')) {
                (true, _) => {}
                (false, true) => std::fs::remove_dir_all(path)?,
                (false, false) => std::fs::remove_file(path)?,
            }
        }
        Ok(())
    }
}

/// Why a failure says nothing of the code, if that is so.
fn obstacle(ran: &Ran) -> Option<String> {
    let lacks_a_tool_or_network = regex!(
        r"(?-u)No module named '?pytest\b|(?:--offline|--frozen) was specified|you're using offline mode|offline mode \(via|ENOTCACHED|EAI_AGAIN|Could not resolve host|Temporary failure in name resolution"
    );
    match ran.end {
        End::Exited(0) => None,
        End::Exited(_) | End::Signalled(_) => quoted(ran, lacks_a_tool_or_network),
        end => Some(format!("it {end}")),
    }
}

/// The validator cannot try its command, which may name a program or a test that is not there.
fn misaimed(ran: &Ran) -> Option<String> {
    let no_such_test = regex!(
        r"(?m-u)^ERROR: (?:file or directory )?not found:|no tests ran in|no test target named|Missing script:|^Could not find '|^No tests? (?:files )?found"
    );
    match ran.end {
        End::Exited(0) => None,
        end if ran.could_not_start() => Some(format!("it {end}")),
        _ => quoted(ran, no_such_test),
    }
}

fn quoted(ran: &Ran, sign: &regex::Regex) -> Option<String> {
    ran.tail.lines().find(|line| sign.is_match(line)).map(|line| shell::last_lines(line.trim(), 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runner_s_complaint_is_no_failure_of_the_code() {
        for (exit, tail, says_nothing) in [
            (1, "/usr/bin/python3: No module named pytest", true),
            (4, "ERROR: file or directory not found: tests/test_a.py", true),
            (5, "no tests ran in 0.01s", true),
            (101, "error: no test target named `count`", true),
            (127, "sh: 1: jest: not found", true),
            (2, "E   ModuleNotFoundError: No module named 'widgets'", false),
            (1, "FAILED tests/test_a.py::test_count - assert 4 == 3", false),
            (0, "warning: Could not resolve host", false),
        ] {
            let ran = Ran { end: End::Exited(exit), tail: tail.to_owned() };
            assert_eq!(obstacle(&ran).or_else(|| misaimed(&ran)).is_some(), says_nothing, "{tail}");
        }
    }
}
