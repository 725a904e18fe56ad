//! Gathers what a Verdict needs besides the head's own results.

use anyhow::Result;

use super::check::{CheckKey, Listing, Source};
use super::expected::{Arrival, Expected, WorkflowFile, expected_runs};
use super::pace::Durations;
use super::workflow::Workflow;
use crate::git::Repo;
use crate::github::{GitHub, ListedWorkflow, Rules};
use crate::ids::{Sha, WorkflowRunId};

/// What is known of CI for pull requests into one branch.
#[derive(Debug, Default)]
pub struct Survey {
    pub rules: Rules,
    pub durations: Durations,
    workflows: Vec<ListedWorkflow>,
    services: Vec<CheckKey>,
}

impl Survey {
    /// History comes from `root`: the Base branch itself or, for a Ticket, the Spec's.
    pub async fn take(github: &GitHub, base: &str, root: &str, root_tip: &Sha) -> Result<Self> {
        let merged = async {
            let head = github.last_merged_head(root).await?;
            github.listings(head.as_slice()).await
        };
        let (rules, workflows, merged, tip) = futures::try_join!(
            github.rules(base),
            github.workflows(),
            merged,
            github.history(std::slice::from_ref(root_tip))
        )?;
        let mut durations = Durations::default();
        let mut services = Vec::new();
        for mut listing in merged.into_iter().chain(tip) {
            // A nightly job on the same commit says nothing of how long a pull request's CI takes.
            listing.runs.retain(|run| run.event == "push" || run.event.starts_with("pull_request"));
            durations.learn(&listing);
            services.extend(
                listing
                    .outside
                    .into_iter()
                    .map(|check| check.key)
                    .filter(|key| key.source != Source::Report),
            );
        }
        services.sort();
        services.dedup();
        Ok(Self { rules, durations, workflows, services })
    }

    pub async fn expected(
        &self,
        repo: &Repo,
        head: &Sha,
        base_tip: &Sha,
        arrival: &Arrival,
    ) -> Result<Expected> {
        let (on_head, on_base) =
            futures::try_join!(workflow_files(repo, head), workflow_files(repo, base_tip))?;
        Ok(Expected {
            runs: expected_runs(&on_head, &on_base, &self.workflows, arrival),
            required: self.rules.required.clone(),
            services: self.services.clone(),
        })
    }
}

pub fn is_workflow_file(path: &str) -> bool {
    let name = path.strip_prefix(".github/workflows/").filter(|name| !name.contains('/'));
    name.is_some_and(|name| name.ends_with(".yml") || name.ends_with(".yaml"))
}

async fn workflow_files(repo: &Repo, commit: &Sha) -> Result<Vec<WorkflowFile>> {
    let files = repo.files_under(commit, ".github/workflows/", is_workflow_file).await?;
    let parse = |(path, bytes): (String, Vec<u8>)| WorkflowFile {
        path,
        workflow: Workflow::parse(&String::from_utf8_lossy(&bytes)),
    };
    Ok(files.into_iter().map(parse).collect())
}

/// When a head that somebody else pushed must have been there: its first CI shows it.
pub fn first_sign(listing: &Listing) -> Option<jiff::Timestamp> {
    let runs = listing.runs.iter().map(|run| run.created);
    runs.chain(listing.outside.iter().filter_map(|check| check.started.or(check.finished))).min()
}

/// The workflow run that this process is a job of, on a GitHub Actions runner.
pub fn own_run() -> Option<WorkflowRunId> {
    std::env::var("GITHUB_RUN_ID").ok()?.parse().ok().map(WorkflowRunId)
}
