//! The part of GitHub's GraphQL schema that is modelled: each object and its fields.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{ACTIONS_APP, NO_ACCESS, OTHER_APP};
use crate::hub::{
    Change, FORK, Hub, Issue, MAIN, Method, OPERATOR, Outcome, Pull, PullState, REPOSITORY,
    Refusal, Reporter, id,
};

#[derive(Clone)]
pub(super) enum Node {
    Query,
    Repository,
    Issue(u32),
    Pull(u32),
    Commit(String),
    /// The suite of the workflow run at this position.
    Suite(usize),
    /// The suite of the other app on a commit. Where it has no checks it stays queued for ever.
    AppSuite(String),
    CheckRun(usize),
    Page {
        nodes: Vec<Node>,
        end: usize,
        total: usize,
    },
    /// An object whose fields take no arguments, given as JSON.
    Plain(String, Value),
}

pub(super) enum Resolved {
    Scalar(Value),
    Object(Node),
    List(Vec<Resolved>),
    Connection(Vec<Node>),
}

pub(super) enum Failure {
    NoSuchField,
    Refused(Refusal),
}

type Answer = Result<Resolved, Failure>;

impl From<Node> for Resolved {
    fn from(node: Node) -> Self {
        Self::Object(node)
    }
}

impl From<Option<Node>> for Resolved {
    fn from(node: Option<Node>) -> Self {
        node.map_or(Self::Scalar(Value::Null), Self::Object)
    }
}

impl From<Value> for Resolved {
    fn from(value: Value) -> Self {
        match value {
            Value::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Value::Object(_) => Node::plain(
                value["__typename"].as_str().unwrap_or("Object"),
                value.clone(),
            )
            .into(),
            scalar => Self::Scalar(scalar),
        }
    }
}

fn data(value: impl Serialize) -> Resolved {
    json!(value).into()
}

fn connection(nodes: impl IntoIterator<Item = Node>) -> Resolved {
    Resolved::Connection(nodes.into_iter().collect())
}

fn refused(status: u16, message: String) -> Answer {
    Err(Failure::Refused(Refusal(status, message)))
}

/// Whether a filter, which may be absent, one value or a list, lets a value through.
fn admits(filter: &Value, value: &str) -> bool {
    filter.is_null()
        || filter == value
        || filter
            .as_array()
            .is_some_and(|values| values.iter().any(|one| one == value))
}

fn ordered(nodes: impl Iterator<Item = Node>, arguments: &Value) -> Resolved {
    let mut nodes: Vec<_> = nodes.collect();
    if arguments["orderBy"]["direction"] == "DESC" {
        nodes.reverse();
    }
    connection(nodes)
}

fn actor(login: &str) -> Value {
    match login.strip_suffix("[bot]") {
        Some(app) => json!({ "__typename": "Bot", "login": app }),
        None => json!({ "__typename": "User", "login": login }),
    }
}

fn association(hub: &Hub, login: &str) -> &'static str {
    if hub.people.contains_key(login) {
        "MEMBER"
    } else {
        "NONE"
    }
}

fn pull_state(pull: &Pull) -> &'static str {
    match pull.state {
        PullState::Open => "OPEN",
        PullState::Closed => "CLOSED",
        PullState::Merged(_) => "MERGED",
    }
}

fn branch(hub: &Hub, name: &str) -> Resolved {
    data(
        hub.tip(name).map(
            |tip| json!({ "name": name.trim_start_matches("fork:"), "target": { "oid": tip } }),
        ),
    )
}

impl Node {
    pub fn plain(kind: &str, fields: Value) -> Self {
        Self::Plain(kind.to_owned(), fields)
    }

    pub fn kind(&self) -> &str {
        match self {
            Self::Query => "Query",
            Self::Repository => "Repository",
            Self::Issue(_) => "Issue",
            Self::Pull(_) => "PullRequest",
            Self::Commit(_) => "Commit",
            Self::Suite(_) | Self::AppSuite(_) => "CheckSuite",
            Self::CheckRun(_) => "CheckRun",
            Self::Page { .. } => "Connection",
            Self::Plain(kind, _) => kind,
        }
    }

    fn with_id(id: &Value) -> Option<Self> {
        match id.as_str()?.split_once('_')? {
            ("PR", number) => number.parse().ok().map(Self::Pull),
            ("CS", run) => run.parse().ok().map(Self::Suite),
            ("AS", sha) => Some(Self::AppSuite(sha.to_owned())),
            ("CR", check) => check.parse().ok().map(Self::CheckRun),
            _ => None,
        }
    }

    pub fn field(&self, hub: &Hub, name: &str, arguments: &Value) -> Answer {
        match (self, name) {
            (_, "__typename") => Ok(data(self.kind())),
            (Self::Query, _) => query(name, arguments),
            (Self::Repository, _) => repository(hub, name, arguments),
            (Self::Issue(number), _) => issue(hub, &hub.issues[number], name, arguments),
            (Self::Pull(number), _) => pull(hub, &hub.pulls[number], name, arguments),
            (Self::Commit(sha), _) => commit(hub, sha, name),
            (Self::Suite(run), _) => suite(hub, *run, name),
            (Self::AppSuite(sha), _) => app_suite(hub, sha, name),
            (Self::CheckRun(check), _) => check_run(hub, *check, name),
            (Self::Page { nodes, .. }, "nodes") => Ok(Resolved::List(
                nodes.iter().cloned().map(Resolved::from).collect(),
            )),
            (Self::Page { total, .. }, "totalCount") => Ok(data(total)),
            (Self::Page { end, total, .. }, "pageInfo") => Ok(data(
                json!({ "hasNextPage": end < total, "endCursor": end.to_string() }),
            )),
            (Self::Page { .. }, _) => Err(Failure::NoSuchField),
            (Self::Plain(_, fields), _) => fields.get(name).map(data).ok_or(Failure::NoSuchField),
        }
    }
}

fn query(name: &str, arguments: &Value) -> Answer {
    Ok(match name {
        "repository" => {
            let asked = ["owner", "name"]
                .map(|part| arguments[part].as_str().unwrap_or_default())
                .join("/");
            if !asked.eq_ignore_ascii_case(REPOSITORY) {
                return refused(
                    404,
                    format!("Could not resolve to a Repository with the name '{asked}'."),
                );
            }
            Node::Repository.into()
        }
        "viewer" => actor(OPERATOR).into(),
        "node" => Node::with_id(&arguments["id"]).into(),
        "nodes" => Resolved::List(
            arguments["ids"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|id| Node::with_id(id).into())
                .collect(),
        ),
        _ => return Err(Failure::NoSuchField),
    })
}

fn repository(hub: &Hub, name: &str, arguments: &Value) -> Answer {
    let allowed = |method| data(!hub.rules.disabled_methods.contains(&method));
    Ok(match name {
        "nameWithOwner" => data(REPOSITORY),
        "defaultBranchRef" => branch(hub, MAIN),
        "viewerPermission" => data(
            hub.people
                .get(OPERATOR)
                .map_or("READ".to_owned(), |may| format!("{may:?}").to_uppercase()),
        ),
        "isArchived" => data(hub.archived),
        "mergeCommitAllowed" => allowed(Method::Merge),
        "squashMergeAllowed" => allowed(Method::Squash),
        "rebaseMergeAllowed" => allowed(Method::Rebase),
        "viewerDefaultMergeMethod" => data("MERGE"),
        "issue" | "pullRequest" | "issueOrPullRequest" => {
            let number = &arguments["number"];
            let issue = hub
                .issues_here()
                .find(|issue| *number == issue.number && name != "pullRequest");
            let pull = hub
                .pulls
                .keys()
                .find(|pull| *number == **pull && name != "issue");
            match issue
                .map(|issue| Node::Issue(issue.number))
                .or(pull.copied().map(Node::Pull))
            {
                Some(node) => node.into(),
                None => {
                    return refused(
                        404,
                        format!(
                            "Could not resolve to an issue or pull request with the number of {number}."
                        ),
                    );
                }
            }
        }
        "issues" => {
            let listed = hub.issues_here().filter(|issue| {
                let labelled = arguments["labels"].is_null()
                    || issue
                        .labels
                        .iter()
                        .any(|label| admits(&arguments["labels"], label));
                labelled
                    && admits(
                        &arguments["states"],
                        if issue.closed { "CLOSED" } else { "OPEN" },
                    )
            });
            ordered(listed.map(|issue| Node::Issue(issue.number)), arguments)
        }
        "pullRequests" => {
            let listed = hub.pulls.values().filter(|pull| {
                admits(&arguments["states"], pull_state(pull))
                    && admits(&arguments["headRefName"], pull.branch_name())
                    && admits(&arguments["baseRefName"], &pull.base)
            });
            ordered(listed.map(|pull| Node::Pull(pull.number)), arguments)
        }
        "object" => {
            let sha = arguments["oid"].as_str().unwrap_or_default();
            let has_ci = hub.runs.iter().any(|run| run.sha() == sha);
            let exists = has_ci || hub.bare.try_git(&["cat-file", "-e", sha], "").is_ok();
            exists.then(|| Node::Commit(sha.to_owned())).into()
        }
        _ => return Err(Failure::NoSuchField),
    })
}

fn comments(hub: &Hub, on: u32) -> Resolved {
    let comments = hub
        .comments
        .iter()
        .enumerate()
        .filter(|(_, comment)| comment.on == on);
    connection(comments.map(|(at, comment)| {
        let fields = json!({
            "databaseId": id(at), "body": comment.body, "isMinimized": comment.minimized, "author": actor(&comment.author),
            "authorAssociation": association(hub, &comment.author), "viewerDidAuthor": comment.author == OPERATOR,
        });
        Node::plain("IssueComment", fields)
    }))
}

fn labels(names: &[String]) -> Resolved {
    connection(
        names
            .iter()
            .map(|name| Node::plain("Label", json!({ "name": name }))),
    )
}

fn timeline(changes: &[(Timestamp, String, Change)], arguments: &Value) -> Resolved {
    connection(changes.iter().filter_map(|(moment, who, change)| {
        let (item_type, kind, mut fields) = match change {
            Change::Labelled(label) => (
                "LABELED_EVENT",
                "LabeledEvent",
                json!({ "label": { "name": label } }),
            ),
            Change::Renamed => ("RENAMED_TITLE_EVENT", "RenamedTitleEvent", json!({})),
            Change::Readied => ("READY_FOR_REVIEW_EVENT", "ReadyForReviewEvent", json!({})),
            Change::Ejected(reason) => (
                "REMOVED_FROM_MERGE_QUEUE_EVENT",
                "RemovedFromMergeQueueEvent",
                json!({ "reason": reason }),
            ),
            Change::Edited => return None,
        };
        (fields["createdAt"], fields["actor"]) = (json!(moment), actor(who));
        admits(&arguments["itemTypes"], item_type).then(|| Node::plain(kind, fields))
    }))
}

fn issue(hub: &Hub, issue: &Issue, name: &str, arguments: &Value) -> Answer {
    let edit = issue
        .timeline
        .iter()
        .rfind(|(.., change)| *change == Change::Edited);
    let issues = |numbers: &[u32]| connection(numbers.iter().copied().map(Node::Issue));
    Ok(match name {
        "number" => data(issue.number),
        "title" => data(&issue.title),
        "body" => data(&issue.body),
        "url" => data(hub.url(format!("issues/{}", issue.number))),
        "closed" => data(issue.closed),
        "stateReason" => data(if issue.closed {
            Some("COMPLETED")
        } else {
            issue.reopened.then_some("REOPENED")
        }),
        "repository" => data(json!({ "nameWithOwner": issue.repository })),
        "author" => actor(&issue.author).into(),
        "authorAssociation" => data(association(hub, &issue.author)),
        "editor" => data(edit.map(|(_, who, _)| actor(who))),
        "lastEditedAt" => data(edit.map(|(moment, ..)| moment)),
        "labels" => labels(&issue.labels),
        "comments" => comments(hub, issue.number),
        "timelineItems" => timeline(&issue.timeline, arguments),
        "issueType" => data(issue.kind.map(|kind| json!({ "name": kind }))),
        "parent" => {
            let parent = hub
                .issues
                .values()
                .find(|other| other.sub_issues.contains(&issue.number));
            parent.map(|parent| Node::Issue(parent.number)).into()
        }
        "subIssues" => issues(&issue.sub_issues),
        "subIssuesSummary" => data(json!({ "total": issue.sub_issues.len() })),
        "blockedBy" => issues(&issue.blocked_by),
        "closedByPullRequestsReferences" => {
            let listed = hub
                .pulls
                .values()
                .filter(|pull| pull.is_open() || arguments["includeClosedPrs"] == true);
            connection(
                listed
                    .filter(|pull| pull.closes().contains(&issue.number))
                    .map(|pull| Node::Pull(pull.number)),
            )
        }
        _ => return Err(Failure::NoSuchField),
    })
}

fn pull(hub: &Hub, pull: &Pull, name: &str, arguments: &Value) -> Answer {
    Ok(match name {
        "id" => data(format!("PR_{}", pull.number)),
        "number" => data(pull.number),
        "url" => data(hub.url(format!("pull/{}", pull.number))),
        "title" => data(&pull.title),
        "body" => data(&pull.body),
        "author" => actor(&pull.author).into(),
        "authorAssociation" => data(association(hub, &pull.author)),
        "state" => data(pull_state(pull)),
        "isDraft" => data(pull.draft),
        "createdAt" => data(pull.created),
        "baseRefName" => data(&pull.base),
        "headRefName" => data(pull.branch_name()),
        "headRefOid" => data(&pull.head),
        "headRef" => branch(hub, &pull.branch),
        "baseRef" => {
            pull.base_shown.replace(hub.tip(&pull.base));
            branch(hub, &pull.base)
        }
        "isCrossRepository" => data(pull.is_from_fork()),
        "maintainerCanModify" => data(pull.maintainer_can_modify),
        "headRepository" if pull.is_from_fork() => {
            data(json!({ "nameWithOwner": FORK, "viewerPermission": "READ" }))
        }
        "headRepository" => Node::Repository.into(),
        "reviewDecision" => {
            let decision = if pull.approved {
                "APPROVED"
            } else {
                "REVIEW_REQUIRED"
            };
            data((hub.rules.required_review && pull.base == MAIN).then_some(decision))
        }
        "isMergeQueueEnabled" => data(hub.has_queue(pull)),
        "isInMergeQueue" => data(pull.queued),
        "mergeStateStatus" if !pull.is_open() => data("UNKNOWN"),
        "mergeStateStatus" if hub.merged_tree(pull).is_none() => data("DIRTY"),
        "mergeStateStatus" if hub.unmet_rule(pull).is_some() => data("BLOCKED"),
        "mergeStateStatus" => data(
            hub.why_not_green(&pull.head)
                .map_or("CLEAN", |_| "UNSTABLE"),
        ),
        "labels" => labels(&pull.labels),
        "comments" => comments(hub, pull.number),
        "timelineItems" => timeline(&pull.timeline, arguments),
        _ => return Err(Failure::NoSuchField),
    })
}

fn commit(hub: &Hub, sha: &str, name: &str) -> Answer {
    Ok(match name {
        "oid" => data(sha),
        "checkSuites" if hub.no_checks_access => return refused(403, NO_ACCESS.to_owned()),
        "checkSuites" => {
            let runs = (0..hub.runs.len()).filter(|run| hub.runs[*run].sha() == sha);
            connection(
                [Node::AppSuite(sha.to_owned())]
                    .into_iter()
                    .chain(runs.map(Node::Suite)),
            )
        }
        "status" => {
            let context = |at: usize| {
                let view = hub.check_view(at);
                json!({
                    "context": view["context"], "state": hub.checks[at].state().to_uppercase(), "targetUrl": view["target_url"],
                    "description": view["description"], "createdAt": view["created_at"],
                })
            };
            let contexts: Vec<_> = hub
                .reported(sha, Reporter::Status)
                .into_iter()
                .map(context)
                .collect();
            data((!contexts.is_empty()).then(|| json!({ "contexts": contexts })))
        }
        _ => return Err(Failure::NoSuchField),
    })
}

fn suite(hub: &Hub, at: usize, name: &str) -> Answer {
    let run = &hub.runs[at];
    let workflow = &hub.workflows[run.workflow];
    Ok(match name {
        "id" => data(format!("CS_{at}")),
        "status" => data(run.status().to_uppercase()),
        "conclusion" => data(run.conclusion.map(str::to_uppercase)),
        "app" => data(json!({ "databaseId": ACTIONS_APP, "slug": "github-actions" })),
        "workflowRun" => data(json!({
            "databaseId": id(at), "runAttempt": run.attempt(), "event": run.event(), "url": hub.run_url(at), "createdAt": run.created,
            "workflow": { "databaseId": id(run.workflow), "name": workflow.name }, "file": { "path": workflow.path() },
        })),
        "checkRuns" => connection(hub.suite_checks(at).into_iter().map(Node::CheckRun)),
        _ => return Err(Failure::NoSuchField),
    })
}

fn app_suite(hub: &Hub, sha: &str, name: &str) -> Answer {
    let checks = hub.reported(sha, Reporter::App);
    let ends: Option<Vec<_>> = checks
        .iter()
        .map(|check| hub.checks[*check].outcome())
        .collect();
    let (status, conclusion) = match ends {
        None => ("IN_PROGRESS", None),
        Some(ends) if ends.is_empty() => ("QUEUED", None),
        Some(ends) if ends.iter().all(|end| *end == Outcome::Pass) => {
            ("COMPLETED", Some("SUCCESS"))
        }
        Some(_) => ("COMPLETED", Some("FAILURE")),
    };
    Ok(match name {
        "id" => data(format!("AS_{sha}")),
        "status" => data(status),
        "conclusion" => data(conclusion),
        "app" => data(json!({ "databaseId": OTHER_APP, "slug": "other-ci" })),
        "workflowRun" => data(()),
        "checkRuns" => connection(checks.into_iter().map(Node::CheckRun)),
        _ => return Err(Failure::NoSuchField),
    })
}

fn check_run(hub: &Hub, at: usize, name: &str) -> Answer {
    let check = &hub.checks[at];
    let is_job = matches!(check.reporter, Reporter::Job(_));
    Ok(match name {
        "id" => data(format!("CR_{at}")),
        "databaseId" => data(id(at)),
        "name" => data(&check.name),
        "status" => data(check.status().to_uppercase()),
        "conclusion" => data(check.conclusion().map(str::to_uppercase)),
        "detailsUrl" => data(hub.check_url(at)),
        "startedAt" => data(check.started),
        "completedAt" => data(check.finished.map(|(moment, _)| moment)),
        "title" => data(check.complaint.as_ref().filter(|_| !is_job)),
        "steps" => connection(check.steps().into_iter().map(|(name, conclusion)| {
            Node::plain("CheckStep", json!({ "name": name, "conclusion": conclusion.map(str::to_uppercase) }))
        })),
        "annotations" => connection(check.outcome().and_then(Outcome::annotation).filter(|_| is_job).map(|message| {
            let location = json!({ "start": { "line": 1 } });
            let fields = json!({ "annotationLevel": "FAILURE", "message": message, "path": ".github", "location": location });
            Node::plain("CheckAnnotation", fields)
        })),
        _ => return Err(Failure::NoSuchField),
    })
}
