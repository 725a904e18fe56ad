//! Workflows as a scenario declares them, and the files that say the same to the product.

use serde_json::json;

use super::{MAIN, Wait};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnPush {
    Never,
    ToMain,
    ToAnyBranch,
}

/// It runs for a commit that has its file, and fails to start on one with `bugs/<its name>`.
#[derive(Debug, Clone)]
pub struct Workflow {
    pub name: String,
    pub jobs: Vec<Job>,
    pub on_push: OnPush,
    pub on_pull_request: bool,
    /// For pull requests into [`MAIN`] only.
    pub only_into_main: bool,
    /// For changes under this folder only.
    pub only_under: Option<&'static str>,
    pub skips_drafts: bool,
    /// It also runs when a draft is marked ready.
    pub on_ready: bool,
    pub cancels_in_progress: bool,
    /// Off [`MAIN`], its runs wait for [`Hub::approve_runs`](super::Hub::approve_runs).
    pub needs_approval: bool,
    pub disabled: bool,
    /// From its event until its run is listed.
    pub appears: Wait,
    /// The same for a push, where that differs.
    pub push_appears: Option<Wait>,
}

/// It fails on a tree with `bugs/<its name>`, and prints that file.
#[derive(Debug, Clone)]
pub struct Job {
    pub name: String,
    pub takes: Wait,
    pub needs: Vec<&'static str>,
    /// The name of a check run that it adds beside itself, as test reporters do.
    pub reports: Option<&'static str>,
}

/// A workflow named `CI`.
pub fn ci(jobs: &[&str]) -> Workflow {
    Workflow::new("CI", jobs.iter().copied().map(job))
}

pub fn job(name: &str) -> Job {
    Job { name: name.to_owned(), takes: Wait::Looks(1), needs: Vec::new(), reports: None }
}

impl Job {
    pub fn takes(self, takes: Wait) -> Self {
        Self { takes, ..self }
    }

    pub fn needs(mut self, job: &'static str) -> Self {
        self.needs.push(job);
        self
    }
}

impl Workflow {
    /// It runs for pull requests, and for pushes to [`MAIN`].
    pub fn new(name: &str, jobs: impl IntoIterator<Item = Job>) -> Self {
        Self {
            name: name.to_owned(),
            jobs: jobs.into_iter().collect(),
            on_push: OnPush::ToMain,
            on_pull_request: true,
            only_into_main: false,
            only_under: None,
            skips_drafts: false,
            on_ready: false,
            cancels_in_progress: false,
            needs_approval: false,
            disabled: false,
            appears: Wait::Looks(1),
            push_appears: None,
        }
    }

    pub fn path(&self) -> String {
        format!(".github/workflows/{}.yml", self.name.to_lowercase().replace(' ', "-"))
    }

    pub(super) fn slot(&self, job: &str) -> usize {
        let slot = self.jobs.iter().position(|other| other.name == job);
        slot.unwrap_or_else(|| panic!("{} has no job {job}", self.name))
    }

    pub fn yaml(&self) -> String {
        let mut lines = vec![
            format!("name: {}", json!(self.name)),
            "on:".to_owned(),
            "  workflow_dispatch:".to_owned(),
        ];
        let only_main = |only: bool| only.then(|| format!("    branches: [{MAIN}]"));
        let paths = self.only_under.map(|folder| format!("    paths: ['{folder}/**']"));
        if self.on_push != OnPush::Never {
            lines.push("  push:".to_owned());
            lines.extend(only_main(self.on_push == OnPush::ToMain));
            lines.extend(paths.clone());
        }
        if self.on_pull_request {
            lines.push("  pull_request:".to_owned());
            lines.extend(only_main(self.only_into_main));
            lines.extend(paths);
            if self.on_ready {
                lines.push(
                    "    types: [opened, synchronize, reopened, ready_for_review]".to_owned(),
                );
            }
        }
        if self.cancels_in_progress {
            lines.push("concurrency:\n  group: ${{ github.workflow }}-${{ github.ref }}\n  cancel-in-progress: true".to_owned());
        }
        lines.push("jobs:".to_owned());
        for (slot, job) in self.jobs.iter().enumerate() {
            lines.push(format!(
                "  job{slot}:\n    name: {}\n    runs-on: ubuntu-latest",
                json!(job.name)
            ));
            if self.skips_drafts {
                lines.push("    if: github.event.pull_request.draft == false".to_owned());
            }
            if !job.needs.is_empty() {
                let needs: Vec<_> =
                    job.needs.iter().map(|need| format!("job{}", self.slot(need))).collect();
                lines.push(format!("    needs: {}", json!(needs)));
            }
            let command = json!(format!("! cat 'bugs/{}'", job.name));
            lines.push(format!(
                "    steps:\n      - uses: actions/checkout@v4\n      - run: {command}"
            ));
        }
        lines.join("\n") + "\n"
    }
}
