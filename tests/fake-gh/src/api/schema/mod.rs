//! The part of GitHub's GraphQL schema that is modelled: each object and its fields.

mod checks;
mod issues;

use serde::Serialize;
use serde_json::{Value, json};

use checks::{app_suite, check_run, commit, suite};
use issues::{issue, pull};

use crate::hub::{Hub, MAIN, Method, OPERATOR, Pull, PullState, REPOSITORY, Refusal};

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
            Value::Object(_) => {
                Node::plain(value["__typename"].as_str().unwrap_or("Object"), value.clone()).into()
            }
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
        || filter.as_array().is_some_and(|values| values.iter().any(|one| one == value))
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
    if hub.people.contains_key(login) { "MEMBER" } else { "NONE" }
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
            (Self::Pull(_), "mergeStateStatus") if hub.merge_state_unknown => Ok(data("UNKNOWN")),
            (Self::Pull(number), _) => pull(hub, &hub.pulls[number], name, arguments),
            (Self::Commit(sha), _) => commit(hub, sha, name),
            (Self::Suite(run), _) => suite(hub, *run, name),
            (Self::AppSuite(sha), _) => app_suite(hub, sha, name),
            (Self::CheckRun(check), _) => check_run(hub, *check, name),
            (Self::Page { nodes, .. }, "nodes") => {
                Ok(Resolved::List(nodes.iter().cloned().map(Resolved::from).collect()))
            }
            (Self::Page { total, .. }, "totalCount") => Ok(data(total)),
            (Self::Page { end, total, .. }, "pageInfo") => {
                Ok(data(json!({ "hasNextPage": end < total, "endCursor": end.to_string() })))
            }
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
            let issue =
                hub.issues_here().find(|issue| *number == issue.number && name != "pullRequest");
            let pull = hub.pulls.keys().find(|pull| *number == **pull && name != "issue");
            match issue.map(|issue| Node::Issue(issue.number)).or(pull.copied().map(Node::Pull)) {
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
                    || issue.labels.iter().any(|label| admits(&arguments["labels"], label));
                labelled
                    && admits(&arguments["states"], if issue.closed { "CLOSED" } else { "OPEN" })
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
