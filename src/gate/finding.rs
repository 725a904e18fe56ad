//! What the Completion gate makes of each criterion.

use serde::{Deserialize, Serialize};

use crate::ids::Sha;
use crate::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Static,
    Unchanged,
    /// Also any kind that the validator makes up.
    #[serde(other)]
    Behavioral,
}

/// From the best to the one that decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Proven {
    Passed,
    Inconclusive,
    Failed,
}

impl std::fmt::Display for Proven {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof {
    pub command: String,
    /// The head's test files, to be laid over the base.
    pub files: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub criterion: String,
    pub kind: Kind,
    pub result: Proven,
    pub reason: String,
    pub proof: Option<Proof>,
    /// An excerpt from the output of a proof that did not go as it should.
    pub observed: Option<String>,
}

impl Finding {
    pub fn line(&self) -> String {
        let short = |words: &str, most| text::clip(&text::one_line(words), most).into_owned();
        format!("{}: {}", short(&self.criterion, 120), short(&self.reason, 300))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Validation {
    pub head: Sha,
    /// The version of the work that the validator read.
    pub version: u32,
    /// An `unchanged` criterion passed on the strength of CI that had yet to finish.
    pub leans_on_ci: bool,
    pub findings: Vec<Finding>,
}

impl Validation {
    /// No lack of criteria passes.
    pub fn result(&self) -> Proven {
        self.findings.iter().map(|finding| finding.result).max().unwrap_or(Proven::Inconclusive)
    }

    pub fn with(&self, result: Proven) -> Vec<Finding> {
        self.findings.iter().filter(|finding| finding.result == result).cloned().collect()
    }

    pub fn has_proofs(&self) -> bool {
        self.findings.iter().any(Finding::awaits_proof)
    }
}

impl Finding {
    /// Whether a new head calls for running its proof again.
    pub fn awaits_proof(&self) -> bool {
        self.proof.is_some() && self.result != Proven::Inconclusive
    }
}
