//! Reading CI from Actions and statuses, for a token that has no access to the Checks API.
//! Also the one request that re-runs jobs.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::listing::{Detail, Status, Step, state};
use super::{Error, GitHub, Result, unless_refused};
use crate::ci::check::{Check, Listing, State, WorkflowRun};
use crate::ids::{JobId, Sha, WorkflowId, WorkflowRunId};

#[derive(Deserialize)]
struct Run {
    id: WorkflowRunId,
    workflow_id: WorkflowId,
    name: Option<String>,
    path: String,
    event: String,
    run_attempt: u32,
    status: Option<String>,
    conclusion: Option<String>,
    html_url: String,
    created_at: Timestamp,
}

/// A job, or a check run.
#[derive(Deserialize)]
struct Job {
    id: u64,
    name: String,
    status: String,
    conclusion: Option<String>,
    html_url: Option<String>,
    started_at: Option<Timestamp>,
    completed_at: Option<Timestamp>,
    #[serde(default)]
    steps: Vec<Step>,
    app: Option<App>,
}

#[derive(Deserialize)]
struct App {
    id: u64,
    slug: Option<String>,
}

impl Job {
    fn state(&self) -> State {
        state(Some(&self.status), self.conclusion.as_deref())
    }

    fn fill(self, check: Check) -> Check {
        let mut check = Check {
            url: self.html_url,
            started: self.started_at,
            finished: self.completed_at,
            ..check
        };
        if matches!(check.state, State::Failed | State::Cancelled) {
            Detail { steps: self.steps, notes: None }.explain(&mut check);
        }
        check
    }
}

impl GitHub {
    pub(super) async fn listing_by_rest(&self, sha: &Sha) -> Result<Listing> {
        let runs = async {
            let runs =
                self.list(&format!("actions/runs?head_sha={sha}"), Some("workflow_runs")).await?;
            futures::future::try_join_all(runs.into_iter().map(|run| self.with_jobs(run))).await
        };
        let statuses =
            async { self.list::<Status>(&format!("commits/{sha}/status"), Some("statuses")).await };
        let (runs, statuses, mut outside) =
            futures::try_join!(runs, statuses, self.other_apps(sha))?;
        outside.extend(statuses.into_iter().map(Check::from));
        Ok(Listing { runs, outside })
    }

    async fn with_jobs(&self, run: Run) -> Result<WorkflowRun> {
        let path = format!("actions/runs/{}/attempts/{}/jobs", run.id.0, run.run_attempt);
        let jobs = unless_refused(self.list::<Job>(&path, Some("jobs")).await, &[404])?;
        let mut run = WorkflowRun {
            id: run.id,
            workflow: run.workflow_id,
            name: run.name.unwrap_or_else(|| run.path.clone()),
            path: Some(run.path),
            event: run.event,
            attempt: run.run_attempt,
            state: state(run.status.as_deref(), run.conclusion.as_deref()),
            url: run.html_url,
            created: run.created_at,
            jobs: Vec::new(),
        };
        for job in jobs.into_iter().flatten() {
            let check = run.job(JobId(job.id), &job.name, job.state());
            run.jobs.push(job.fill(check));
        }
        Ok(run)
    }

    async fn other_apps(&self, sha: &Sha) -> Result<Vec<Check>> {
        if self.checks.no_checks_api.get() {
            return Ok(Vec::new());
        }
        let listed =
            self.list::<Job>(&format!("commits/{sha}/check-runs"), Some("check_runs")).await;
        let Some(check_runs) = unless_refused(listed, &[403])? else {
            if !self.checks.no_checks_api.replace(true) {
                self.terminal.say("This token cannot read the Checks API: watching Actions and commit statuses, but not other apps' checks");
            }
            return Ok(Vec::new());
        };
        let of_app = |job: Job| {
            let app =
                job.app.as_ref().filter(|app| app.slug.as_deref() != Some("github-actions"))?;
            let check = Check::of_app(job.id, Some(app.id), &job.name, job.state());
            Some(job.fill(check))
        };
        Ok(check_runs.into_iter().filter_map(of_app).collect())
    }

    /// Asks once for a run's failed and cancelled jobs to run again. This is the request behind
    /// `gh run rerun --failed`, which would hide the text of a refusal.
    pub async fn rerun(&self, run: WorkflowRunId, cancelled_only: bool) -> Result<()> {
        let ask = async |what| {
            let request =
                self.rest("POST", &format!("actions/runs/{}/{what}", run.0), Some(json!({})));
            self.send_once(&request).await.map(drop)
        };
        match ask("rerun-failed-jobs").await {
            // With no failed job, GitHub may only take the run as a whole.
            Err(Error::Refused { message, .. })
                if cancelled_only && message.contains("cannot be retried") =>
            {
                ask("rerun").await
            }
            other => other,
        }
    }
}
