//! Reading CI for pinned shas: many heads and their pull requests in one GraphQL request.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::listing::{Detail, Status, Step, links_to_a_job, note, state};
use super::pulls::PULL_STATUS;
use super::transport::{LAG, typed};
use super::{Error, GitHub, It, PAGE_INFO, Page, PullStatus, Result, is_refused, nodes};
use crate::ci::check::{Check, Listing, State, WorkflowRun};
use crate::ids::{JobId, Number, Sha, WorkflowId, WorkflowRunId};

/// More past commits than this in one query risk GitHub's limit of ten seconds.
const BATCH: usize = 8;

#[derive(Debug, Clone)]
pub struct Look {
    pub pull: Number,
    pub head: Sha,
}

#[derive(Debug, Clone)]
pub struct Seen {
    pub pull: PullStatus,
    pub listing: Listing,
}

/// Whose workflow runs must be listed. Through REST each costs a request, and a schedule can
/// leave thousands on a quiet branch's tip.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Events {
    All,
    Push,
}

#[derive(Default)]
pub(super) struct Memory {
    /// The token or the server cannot read checks through GraphQL.
    needs_rest: Cell<bool>,
    pub(super) no_checks_api: Cell<bool>,
    /// GraphQL charges for the suites asked for, not for those that exist.
    most_suites: Cell<usize>,
    pub(super) details: RefCell<HashMap<String, Detail>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Commit {
    status: Option<It<Vec<Status>>>,
    check_suites: Page<Suite>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Suite {
    id: String,
    status: Option<String>,
    conclusion: Option<String>,
    app: Option<It<Option<u64>>>,
    workflow_run: Option<Run>,
    check_runs: Page<CheckRun>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    database_id: WorkflowRunId,
    run_attempt: u32,
    event: String,
    url: String,
    created_at: Timestamp,
    workflow: Workflow,
    file: Option<It<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Workflow {
    database_id: WorkflowId,
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CheckRun {
    id: String,
    database_id: u64,
    name: String,
    status: String,
    conclusion: Option<String>,
    details_url: Option<String>,
    started_at: Option<Timestamp>,
    completed_at: Option<Timestamp>,
    title: Option<String>,
}

impl CheckRun {
    fn state(&self) -> State {
        state(Some(&self.status), self.conclusion.as_deref())
    }
}

fn check_runs_field(arguments: &str) -> String {
    format!(
        "checkRuns(first: 100, filterBy: {{ checkType: LATEST }}{arguments}) {{ {PAGE_INFO}
            nodes {{ id databaseId name status conclusion detailsUrl startedAt completedAt title }} }}"
    )
}

fn suites_field(arguments: &str) -> String {
    format!(
        "checkSuites({arguments}) {{ {PAGE_INFO} nodes {{ id status conclusion app {{ it: databaseId }}
            workflowRun {{ databaseId runAttempt event url createdAt workflow {{ databaseId name }} file {{ it: path }} }}
            {} }} }}",
        check_runs_field("")
    )
}

impl GitHub {
    pub async fn look(&self, looks: &[Look]) -> Result<Vec<Seen>> {
        let (heads, pulls): (Vec<_>, Vec<_>) =
            looks.iter().map(|look| (look.head.clone(), look.pull)).unzip();
        let (listings, pulls) = self.read(&heads, Events::All, &pulls).await?;
        Ok(pulls.into_iter().zip(listings).map(|(pull, listing)| Seen { pull, listing }).collect())
    }

    pub async fn listings(&self, commits: &[Sha]) -> Result<Vec<Listing>> {
        Ok(self.read(commits, Events::All, &[]).await?.0)
    }

    /// The listings of a Base branch's commits.
    pub async fn history(&self, commits: &[Sha]) -> Result<Vec<Listing>> {
        let batches = commits.chunks(BATCH).map(|batch| self.read(batch, Events::Push, &[]));
        let batches = futures::future::try_join_all(batches).await?;
        Ok(batches.into_iter().flat_map(|(listings, _)| listings).collect())
    }

    /// About what one look at these listings costs in quota.
    pub fn price<'a>(&self, listings: impl Iterator<Item = &'a Listing>) -> u32 {
        let per_head = |listing: &Listing| {
            let pages: usize =
                listing.runs.iter().map(|run| run.jobs.len().saturating_sub(1) / 100).sum();
            let changing = listing.runs.iter().filter(|run| !run.state.is_finished()).count();
            let requests =
                if self.checks.needs_rest.get() { changing.max(1) + pages } else { pages };
            100 * requests + 3 + self.suites_to_ask()
        };
        (listings.map(per_head).sum::<usize>() / 100).max(1) as u32
    }

    fn suites_to_ask(&self) -> usize {
        (self.checks.most_suites.get() + 4).clamp(10, 100)
    }

    async fn read(
        &self,
        commits: &[Sha],
        events: Events,
        pulls: &[Number],
    ) -> Result<(Vec<Listing>, Vec<PullStatus>)> {
        let mut patience = self.patience();
        loop {
            let by_graphql = !self.checks.needs_rest.get();
            // What was pushed or opened a moment ago may not be found yet.
            let read = async || self.read_once(commits, events, pulls).await;
            match self.past_lag(LAG, read, |read| is_refused(read, &[404, 422])).await {
                Err(Error::Refused { status: 400 | 403 | 422, .. }) if by_graphql => {
                    self.checks.needs_rest.set(true)
                }
                Err(error @ Error::Incomplete) => {
                    self.ride_out(&mut patience, error.to_string()).await?
                }
                other => return other,
            }
        }
    }

    async fn read_once(
        &self,
        commits: &[Sha],
        events: Events,
        pulls: &[Number],
    ) -> Result<(Vec<Listing>, Vec<PullStatus>)> {
        let (mut listings, mut by_graphql) = (Vec::new(), commits);
        if self.checks.needs_rest.get() {
            // CI first: the branches' tips must be no older than the results that they go with.
            listings = futures::future::try_join_all(
                commits.iter().map(|sha| self.listing_by_rest(sha, events)),
            )
            .await?;
            by_graphql = &[];
        }
        let suites = suites_field(&format!("first: {}", self.suites_to_ask()));
        let commit_fields = by_graphql.iter().enumerate().map(|(n, sha)| {
            format!(
                "commit{n}: object(oid: {}) {{ ... on Commit {{ {suites}
                    status {{ it: contexts {{ context state targetUrl description createdAt }} }} }} }}\n",
                json!(sha)
            )
        });
        let pull_fields = pulls.iter().enumerate().map(|(n, pull)| {
            format!("pull{n}: pullRequest(number: {}) {{ {PULL_STATUS} }}\n", pull.0)
        });
        let fields: String = commit_fields.chain(pull_fields).collect();
        let mut data =
            if fields.is_empty() { Value::Null } else { self.query(&fields, &[]).await? };
        for (n, sha) in by_graphql.iter().enumerate() {
            listings.push(match typed(data[format!("commit{n}")].take())? {
                Some(commit) => self.listing(sha, commit).await?,
                None => Listing::default(),
            });
        }
        let pulls = (0..pulls.len()).map(|n| typed(data[format!("pull{n}")].take()));
        Ok((listings, pulls.collect::<Result<_>>()?))
    }

    async fn listing(&self, sha: &Sha, commit: Commit) -> Result<Listing> {
        let more_suites = async |after| {
            let fields = format!(
                "it: object(oid: $sha) {{ ... on Commit {{ it: {} }} }}",
                suites_field("first: 100, after: $after")
            );
            let variables = [("sha", "GitObjectID!", json!(sha)), ("after", "String", after)];
            Ok(self.query::<It<It<_>>>(&fields, &variables).await?.it.it)
        };
        let mut suites = commit.check_suites.and_rest(more_suites).await?;
        self.checks.most_suites.set(self.checks.most_suites.get().max(suites.len()));

        for Suite { id, check_runs, .. } in &mut suites {
            let first = Page {
                nodes: std::mem::take(&mut check_runs.nodes),
                page_info: check_runs.page_info.clone(),
            };
            check_runs.nodes =
                first.and_rest(async |after| self.check_run_page(id, after).await).await?;
        }
        self.learn_details(suites.iter().flat_map(|suite| &suite.check_runs.nodes)).await?;

        let mut listing = Listing::default();
        let statuses = commit.status.into_iter().flat_map(|status| status.it);
        listing.outside.extend(statuses.map(Check::from));
        for suite in suites {
            let app = suite.app.and_then(|app| app.it);
            let mut run = suite.workflow_run.map(|run| WorkflowRun {
                id: run.database_id,
                workflow: run.workflow.database_id,
                name: run.workflow.name,
                path: run.file.map(|file| file.it),
                event: run.event,
                attempt: run.run_attempt,
                state: state(suite.status.as_deref(), suite.conclusion.as_deref()),
                url: run.url,
                created: run.created_at,
                jobs: Vec::new(),
            });
            for found in suite.check_runs.nodes {
                let (check, list) = match &mut run {
                    Some(run) if links_to_a_job(found.details_url.as_deref()) => (
                        run.job(JobId(found.database_id), &found.name, found.state()),
                        &mut run.jobs,
                    ),
                    Some(_) => (
                        Check::report(found.database_id, &found.name, found.state()),
                        &mut listing.outside,
                    ),
                    None => (
                        Check::of_app(found.database_id, app, &found.name, found.state()),
                        &mut listing.outside,
                    ),
                };
                let notes = found.title.into_iter().collect();
                let mut check = Check {
                    app,
                    url: found.details_url,
                    started: found.started_at,
                    finished: found.completed_at,
                    notes,
                    ..check
                };
                if let (State::Failed | State::Cancelled, Some(detail)) =
                    (check.state, self.checks.details.borrow().get(&found.id))
                {
                    detail.explain(&mut check);
                }
                list.push(check);
            }
            listing.runs.extend(run);
        }
        Ok(listing)
    }

    async fn check_run_page(&self, suite: &str, after: Value) -> Result<Page<CheckRun>> {
        let query = format!(
            "query($id: ID!, $after: String) {{ it: node(id: $id) {{ ... on CheckSuite {{ it: {} }} }} }}",
            check_runs_field(", after: $after")
        );
        let mut reply =
            self.send(&Self::graphql(&query, json!({ "id": suite, "after": after }))).await?;
        Ok(typed::<It<It<_>>>(reply.body["data"].take())?.it.it)
    }

    /// Reads the steps and annotations of checks that did not pass, once for each.
    async fn learn_details(&self, check_runs: impl Iterator<Item = &CheckRun>) -> Result<()> {
        #[derive(Deserialize)]
        struct Explained {
            id: String,
            #[serde(deserialize_with = "nodes")]
            steps: Vec<Step>,
            #[serde(deserialize_with = "nodes")]
            annotations: Vec<Annotation>,
        }
        const QUERY: &str = "query($ids: [ID!]!) { nodes(ids: $ids) { ... on CheckRun { id
            steps(first: 100) { nodes { name conclusion } }
            annotations(first: 50) { nodes { annotationLevel message path location { it: start { it: line } } } } } } }";
        let unexplained = |found: &&CheckRun| {
            matches!(found.state(), State::Failed | State::Cancelled)
                && !self.checks.details.borrow().contains_key(&found.id)
        };
        let ids: Vec<&str> =
            check_runs.filter(unexplained).map(|found| found.id.as_str()).collect();
        for ids in ids.chunks(50) {
            let mut reply = self.send(&Self::graphql(QUERY, json!({ "ids": ids }))).await?;
            for found in typed::<Page<Option<Explained>>>(reply.body["data"].take())?
                .nodes
                .into_iter()
                .flatten()
            {
                let notes = Some(found.annotations.iter().filter_map(Annotation::note).collect());
                self.checks
                    .details
                    .borrow_mut()
                    .insert(found.id, Detail { steps: found.steps, notes });
            }
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Annotation {
    annotation_level: Option<String>,
    message: Option<String>,
    path: Option<String>,
    location: Option<It<It<u64>>>,
}

impl Annotation {
    fn note(&self) -> Option<String> {
        let place = self.path.as_deref().zip(self.location.as_ref().map(|start| start.it.it));
        note(self.annotation_level.as_deref(), self.message.as_deref(), place)
    }
}
