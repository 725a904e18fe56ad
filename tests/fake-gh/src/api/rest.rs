//! The REST API: routes, pages and ETags.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{NO_ACCESS, Op, Reply, Request};
use crate::hub::{
    Hub, Method, OPERATOR, REPOSITORY, Refusal, Reporter, found, id, position, refuse,
};

const LONGEST_BODY: usize = 65_536;

/// A path in this repository, taken apart and decoded.
struct Target {
    repository: String,
    segments: Vec<String>,
    query: Vec<(String, String)>,
}

impl Target {
    fn of(request: &Request) -> Self {
        let decode = |text: &str| {
            percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
        };
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let mut segments = path.split('/').map(decode);
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        Self {
            repository: segments.by_ref().take(3).collect::<Vec<_>>().join("/").to_lowercase(),
            segments: segments.collect(),
            query: pairs.map(|(name, value)| (name.to_owned(), decode(value))).collect(),
        }
    }

    fn segments(&self) -> Vec<&str> {
        self.segments.iter().map(String::as_str).collect()
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// One page of a list, which is the whole reply or the field `key` of it.
    fn page(&self, key: Option<&str>, items: impl IntoIterator<Item = Value>) -> Value {
        let number = |name| self.parameter(name).and_then(|text| text.parse::<usize>().ok());
        let size = number("per_page").unwrap_or(30).clamp(1, 100);
        let items: Vec<_> = items.into_iter().collect();
        let page = items
            .chunks(size)
            .nth(number("page").unwrap_or(1).saturating_sub(1))
            .unwrap_or_default();
        key.map_or_else(|| json!(page), |key| json!({ "total_count": items.len(), key: page }))
    }
}

pub(super) fn op(request: &Request) -> Op {
    match (request.method.as_str(), Target::of(request).segments().as_slice()) {
        ("GET", ["actions", "runs"]) => Op::Look,
        ("GET", ["actions", "jobs", _, "logs"]) => Op::Log,
        ("POST", ["pulls"]) => Op::OpenPull,
        ("PATCH", ["pulls", _]) => Op::EditPull,
        ("PUT", ["pulls", _, "merge"]) => Op::Merge,
        ("POST", ["actions", "runs", _, "rerun" | "rerun-failed-jobs"]) => Op::Rerun,
        ("POST", ["issues"]) => Op::FileIssue,
        ("PATCH", ["issues", _]) => Op::CloseIssue,
        ("POST", ["issues", _, "comments"]) => Op::Comment,
        ("PATCH", ["issues", "comments", _]) => Op::EditComment,
        ("POST", ["issues", _, "labels"]) => Op::Label,
        ("DELETE", ["issues", _, "labels", _]) => Op::Unlabel,
        ("POST", ["issues", _, "sub_issues"] | ["issues", _, "dependencies", "blocked_by"]) => {
            Op::Link
        }
        ("DELETE", ["git", "refs", "heads", ..]) => Op::DeleteBranch,
        _ => Op::Read,
    }
}

/// The position of the item that an id names, in a list of this length.
fn item(id: &str, length: usize) -> Result<usize, Refusal> {
    found(id.parse().ok().and_then(position).filter(|at| *at < length))
}

fn text<'a>(body: &'a Value, field: &str) -> Result<&'a str, Refusal> {
    let longest = if field == "title" { 256 } else { LONGEST_BODY };
    match body[field].as_str() {
        None => refuse(422, format!("{field} is missing")),
        Some(text) if text.chars().count() > longest => {
            refuse(422, format!("{field} is too long (maximum is {longest} characters)"))
        }
        Some(text) => Ok(text),
    }
}

fn labels(body: &Value) -> impl Iterator<Item = &str> {
    body["labels"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

impl Hub {
    pub(super) fn rest(&mut self, request: &Request) -> Reply {
        let target = Target::of(request);
        let reply = match op(request) {
            _ if target.repository != format!("repos/{REPOSITORY}") => {
                Err(self.unmodelled(request.path.clone()))
            }
            Op::Log => item(&target.segments[2], self.checks.len()).map(|job| {
                Reply::text(302, "").with("Location", format!("https://logs.example/blob/{job}"))
            }),
            _ if request.method == "GET" => self.read(&target).map(|body| {
                let etag = format!("W/\"{}\"", sha1_smol::Sha1::from(body.to_string()).digest());
                let unchanged = request.etag.as_ref() == Some(&etag);
                if unchanged { Reply::text(304, "") } else { Reply::json(200, &body) }
                    .with("Etag", etag)
            }),
            _ if self.archived => refuse(403, "Repository was archived so is read-only."),
            op => {
                let status = if request.method == "POST" && op != Op::Label { 201 } else { 200 };
                self.write(op, &target.segments(), &request.body)
                    .map(|body| Reply::json(status, &body))
            }
        };
        let reply = reply.unwrap_or_else(Reply::from);
        self.traffic.rest_points += u64::from(reply.status != 304);
        reply
    }

    /// Where a log's redirect leads.
    pub(super) fn blob(&self, job: &str) -> Reply {
        let log = job.parse().ok().and_then(|job: usize| self.log(self.checks.get(job)?));
        log.map_or_else(
            || Reply::text(404, "<Error><Code>BlobNotFound</Code></Error>"),
            |log| Reply::text(200, log),
        )
    }

    fn issue_number(&self, text: &str) -> Result<u32, Refusal> {
        found(text.parse().ok().filter(|number| self.issues.contains_key(number)))
    }

    fn pull_number(&self, text: &str) -> Result<u32, Refusal> {
        found(text.parse().ok().filter(|number| self.pulls.contains_key(number)))
    }

    fn any_number(&self, text: &str) -> Result<u32, Refusal> {
        self.issue_number(text).or_else(|_| self.pull_number(text))
    }

    fn read(&mut self, target: &Target) -> Result<Value, Refusal> {
        let checks = |key, checks: Vec<usize>| {
            target.page(Some(key), checks.into_iter().map(|at| self.check_view(at)))
        };
        let issues = |numbers: &[u32]| {
            target.page(None, numbers.iter().map(|number| self.issue_view(*number)))
        };
        Ok(match target.segments().as_slice() {
            ["actions", "workflows"] => target.page(
                Some("workflows"),
                (0..self.workflows.len()).map(|at| self.workflow_view(at)),
            ),
            ["actions", "runs"] => {
                let on_head = |at: &usize| {
                    target.parameter("head_sha").is_none_or(|sha| self.runs[*at].sha() == sha)
                        && target
                            .parameter("event")
                            .is_none_or(|event| self.runs[*at].event() == event)
                };
                let runs = (0..self.runs.len()).rev().filter(on_head);
                target.page(Some("workflow_runs"), runs.map(|at| self.run_view(at)))
            }
            ["actions", "runs", run] => self.run_view(item(run, self.runs.len())?),
            ["actions", "runs", run, "attempts", attempt, "jobs"] => {
                let run = &self.runs[item(run, self.runs.len())?];
                checks(
                    "jobs",
                    found(attempt.parse().ok().and_then(|attempt| run.jobs_of(attempt)))?,
                )
            }
            ["commits", _, "check-runs"] | ["check-runs", ..] if self.no_checks_access => {
                return refuse(403, NO_ACCESS);
            }
            ["check-runs", check, "annotations"] => {
                let view = |(path, message)| json!({ "annotation_level": "failure", "message": message, "path": path, "start_line": 1 });
                let check = &self.checks[item(check, self.checks.len())?];
                target.page(None, self.annotations_of(check).into_iter().map(view))
            }
            ["commits", sha, "check-runs"] => {
                let runs = (0..self.runs.len()).filter(|at| self.runs[*at].sha() == *sha);
                let of_runs = runs.flat_map(|run| self.suite_checks(run));
                checks("check_runs", of_runs.chain(self.reported(sha, Reporter::App)).collect())
            }
            ["commits", sha, "status"] => checks("statuses", self.reported(sha, Reporter::Status)),
            ["branches", _, "protection"] => found(self.operator_is_admin().then(
                || json!({ "required_linear_history": { "enabled": self.rules.linear_history } }),
            ))?,
            ["branches", name @ ..] => found(self.branch_view(&name.join("/")))?,
            ["rules", "branches", name @ ..] => target.page(None, self.rule_views(&name.join("/"))),
            ["collaborators", login, "permission"] => self.permission_view(login),
            ["issues"] => {
                let open = self
                    .issues_here()
                    .filter(|issue| !issue.closed || target.parameter("state") == Some("all"));
                let has = |labels: &[String]| {
                    target
                        .parameter("labels")
                        .is_none_or(|label| labels.iter().any(|other| other == label))
                };
                issues(
                    &open
                        .filter(|issue| has(&issue.labels))
                        .map(|issue| issue.number)
                        .rev()
                        .collect::<Vec<_>>(),
                )
            }
            ["issues", number, "sub_issues"] => {
                issues(&self.issues[&self.issue_number(number)?].sub_issues)
            }
            ["issues", number, "dependencies", "blocked_by"] => {
                issues(&self.issues[&self.issue_number(number)?].blocked_by)
            }
            other => return Err(self.unmodelled(format!("GET {}", other.join("/")))),
        })
    }

    fn write(&mut self, op: Op, segments: &[&str], body: &Value) -> Result<Value, Refusal> {
        Ok(match (op, segments) {
            (Op::OpenPull, _) => {
                let (title, branch, base) =
                    (text(body, "title")?, text(body, "head")?, text(body, "base")?);
                let description = text(body, "body")?;
                self.may_open(branch, base)?;
                self.judge_opening(branch);
                let number =
                    self.open_pull_as(OPERATOR, branch, base, description, body["draft"] == true);
                self.pull(number).title = title.to_owned();
                self.pull_view(number)
            }
            (Op::EditPull, [_, number]) => {
                let number = self.pull_number(number)?;
                self.pull(number).body = text(body, "body")?.to_owned();
                self.pull_view(number)
            }
            (Op::Merge, [_, number, _]) => {
                let method = Method::deserialize(&body["merge_method"]).unwrap_or(Method::Merge);
                let sha =
                    self.ask_to_merge(self.pull_number(number)?, body["sha"].as_str(), method)?;
                json!({ "sha": sha, "merged": true, "message": "Pull Request successfully merged" })
            }
            (Op::Rerun, [_, _, run, how]) => {
                self.rerun(item(run, self.runs.len())?, *how == "rerun")?;
                json!({})
            }
            (Op::FileIssue, _) => {
                let number = self.file_issue(text(body, "title")?, text(body, "body")?);
                self.issue(number).author = OPERATOR.to_owned();
                labels(body).for_each(|label| self.label(number, OPERATOR, label));
                self.issue_view(number)
            }
            (Op::CloseIssue, [_, number]) if body["state"] == "closed" => {
                let number = self.issue_number(number)?;
                self.issue(number).closed = true;
                self.issue_view(number)
            }
            (Op::Comment, [_, number, _]) => {
                self.comment(self.any_number(number)?, OPERATOR, text(body, "body")?);
                json!({ "id": id(self.comments.len() - 1) })
            }
            (Op::EditComment, [_, _, comment]) => {
                let at = item(comment, self.comments.len())?;
                let comment = &mut self.comments[at];
                comment
                    .history
                    .push(std::mem::replace(&mut comment.body, text(body, "body")?.to_owned()));
                json!({ "id": id(at) })
            }
            (Op::Label, [_, number, _]) => {
                let number = self.any_number(number)?;
                labels(body).for_each(|label| self.label(number, OPERATOR, label));
                self.label_views(number)
            }
            (Op::Unlabel, [_, number, _, label]) => {
                let number = self.any_number(number)?;
                found(self.unlabel(number, label).then(|| self.label_views(number)))?
            }
            (Op::Link, [_, number, kind, ..]) => {
                self.link(self.issue_number(number)?, *kind == "sub_issues", body)?
            }
            (Op::DeleteBranch, [_, _, _, name @ ..]) => {
                let branch = name.join("/");
                if self.tip(&branch).is_none() {
                    return refuse(422, "Reference does not exist");
                }
                self.delete_branch(&branch);
                json!({})
            }
            _ => {
                return Err(self.unmodelled(format!("a write to {} of {body}", segments.join("/"))));
            }
        })
    }

    /// Links are written with the other issue's id, not its number.
    fn link(&mut self, number: u32, as_sub_issue: bool, body: &Value) -> Result<Value, Refusal> {
        let other = body[if as_sub_issue { "sub_issue_id" } else { "issue_id" }]
            .as_u64()
            .and_then(position);
        let other = self.issue_number(&found(other)?.to_string())?;
        let issue = self.issue(number);
        let links = if as_sub_issue { &mut issue.sub_issues } else { &mut issue.blocked_by };
        if links.contains(&other) {
            return refuse(422, "The issues are already linked");
        }
        links.push(other);
        Ok(self.issue_view(number))
    }
}
