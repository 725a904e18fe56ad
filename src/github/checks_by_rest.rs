//! Reading CI through REST, where the token or the server cannot do it through GraphQL.

use futures::future::try_join_all;
use jiff::Timestamp;
use serde::Deserialize;

use super::checks::Events;
use super::listing::{Detail, Status, Step, links_to_a_job, note, state};
use super::{GitHub, Result, unless_refused};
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

#[derive(Deserialize)]
struct Annotation {
    annotation_level: Option<String>,
    message: Option<String>,
    path: Option<String>,
    start_line: Option<u64>,
}

impl Job {
    fn state(&self) -> State {
        state(Some(&self.status), self.conclusion.as_deref())
    }
}

impl GitHub {
    pub(super) async fn listing_by_rest(&self, sha: &Sha, events: Events) -> Result<Listing> {
        let runs = async {
            let only = if events == Events::Push { "&event=push" } else { "" };
            let path = format!("actions/runs?head_sha={sha}{only}");
            let runs = self.list(&path, Some("workflow_runs")).await?;
            try_join_all(runs.into_iter().map(|run| self.with_jobs(run))).await
        };
        let statuses =
            async { self.list::<Status>(&format!("commits/{sha}/status"), Some("statuses")).await };
        let (runs, statuses, check_runs) =
            futures::try_join!(runs, statuses, self.check_runs(sha))?;
        let mut listing =
            Listing { runs, outside: statuses.into_iter().map(Check::from).collect() };
        for found in check_runs {
            let check = match &found.app {
                Some(app) if app.slug.as_deref() != Some("github-actions") => {
                    Check::of_app(found.id, Some(app.id), &found.name, found.state())
                }
                _ if links_to_a_job(found.html_url.as_deref())
                    || listing.checks().any(|job| job.id == Some(found.id)) =>
                {
                    continue;
                }
                _ => Check::report(found.id, &found.name, found.state()),
            };
            listing.outside.push(self.fill(check, found).await?);
        }
        Ok(listing)
    }

    async fn fill(&self, check: Check, job: Job) -> Result<Check> {
        let mut check = Check {
            url: job.html_url,
            started: job.started_at,
            finished: job.completed_at,
            ..check
        };
        if matches!(check.state, State::Failed | State::Cancelled) {
            let key = job.id.to_string();
            if !self.checks.details.borrow().contains_key(&key) {
                let detail = Detail { steps: job.steps, notes: self.notes(job.id).await? };
                self.checks.details.borrow_mut().insert(key.clone(), detail);
            }
            self.checks.details.borrow()[&key].explain(&mut check);
        }
        Ok(check)
    }

    async fn notes(&self, check_run: u64) -> Result<Option<Vec<String>>> {
        if self.checks.no_checks_api.get() {
            return Ok(None);
        }
        let listed = self.get(&format!("check-runs/{check_run}/annotations?per_page=50")).await;
        let as_note = |found: &Annotation| {
            let place = found.path.as_deref().zip(found.start_line);
            note(found.annotation_level.as_deref(), found.message.as_deref(), place)
        };
        let listed: Option<Vec<Annotation>> = unless_refused(listed, &[403, 404])?;
        Ok(listed.map(|listed| listed.iter().filter_map(as_note).collect()))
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
        let fill = |job: Job| self.fill(run.job(JobId(job.id), &job.name, job.state()), job);
        run.jobs = try_join_all(jobs.into_iter().flatten().map(fill)).await?;
        Ok(run)
    }

    async fn check_runs(&self, sha: &Sha) -> Result<Vec<Job>> {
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
        Ok(check_runs)
    }
}
