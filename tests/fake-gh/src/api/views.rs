//! GitHub's objects as REST shows them.

use serde_json::{Value, json};

use super::{ACTIONS_APP, OTHER_APP};
use crate::hub::{Hub, Issue, MAIN, Permission, REPOSITORY, Reporter, id};

impl Hub {
    pub(super) fn issues_here(&self) -> impl DoubleEndedIterator<Item = &Issue> {
        self.issues.values().filter(|issue| issue.repository == REPOSITORY)
    }

    pub(super) fn issue_view(&self, number: u32) -> Value {
        let issue = &self.issues[&number];
        json!({
            "id": id(number as usize), "number": number, "title": issue.title, "body": issue.body,
            "state": if issue.closed { "closed" } else { "open" }, "html_url": self.url(format!("issues/{number}")),
        })
    }

    pub(super) fn pull_view(&self, number: u32) -> Value {
        json!({ "number": number, "node_id": format!("PR_{number}"), "html_url": self.url(format!("pull/{number}")) })
    }

    pub(super) fn label_views(&mut self, number: u32) -> Value {
        self.labels(number).iter().map(|name| json!({ "name": name })).collect()
    }

    pub(super) fn permission_view(&self, login: &str) -> Value {
        let level = match self.people.get(login) {
            Some(Permission::Admin) => "admin",
            Some(Permission::Write) => "write",
            _ => "read",
        };
        json!({ "permission": level })
    }

    pub(super) fn workflow_view(&self, at: usize) -> Value {
        let workflow = &self.workflows[at];
        let state = if workflow.disabled { "disabled_manually" } else { "active" };
        json!({ "id": id(at), "name": workflow.name, "path": workflow.path(), "state": state })
    }

    pub(super) fn run_url(&self, at: usize) -> String {
        self.url(format!("actions/runs/{}", id(at)))
    }

    pub(super) fn run_view(&self, at: usize) -> Value {
        let run = &self.runs[at];
        let workflow = &self.workflows[run.workflow];
        json!({
            "id": id(at), "workflow_id": id(run.workflow), "name": workflow.name, "path": workflow.path(),
            "event": run.event(), "head_sha": run.sha(), "run_attempt": run.attempt(), "status": run.status(),
            "conclusion": run.conclusion, "html_url": self.run_url(at), "created_at": run.created,
        })
    }

    /// The check runs that a workflow run's suite lists.
    pub(super) fn suite_checks(&self, run: usize) -> Vec<usize> {
        [self.runs[run].listed_jobs(), self.reported(self.runs[run].sha(), Reporter::Report(run))]
            .concat()
    }

    pub(super) fn check_url(&self, at: usize) -> String {
        match self.checks[at].reporter {
            Reporter::Job(run) => format!("{}/job/{}", self.run_url(run), id(at)),
            Reporter::Report(_) => self.url(format!("runs/{}", id(at))),
            Reporter::App | Reporter::Status => format!("https://ci.example/builds/{at}"),
        }
    }

    /// A job, a check run or a commit status.
    pub(super) fn check_view(&self, at: usize) -> Value {
        let (check, url) = (&self.checks[at], self.check_url(at));
        let completed = check.finished.map(|(moment, _)| moment);
        let app = match check.reporter {
            Reporter::Job(_) | Reporter::Report(_) => {
                json!({ "id": ACTIONS_APP, "slug": "github-actions" })
            }
            Reporter::App => json!({ "id": OTHER_APP, "slug": "other-ci" }),
            Reporter::Status => {
                return json!({
                    "context": check.name, "state": check.state(), "target_url": url,
                    "description": check.complaint, "created_at": completed.unwrap_or(check.started),
                });
            }
        };
        let steps = check
            .steps()
            .into_iter()
            .map(|(name, conclusion)| json!({ "name": name, "conclusion": conclusion }));
        json!({
            "id": id(at), "name": check.name, "status": check.status(), "conclusion": check.conclusion(), "html_url": url,
            "started_at": check.started, "completed_at": completed, "steps": Value::from_iter(steps), "app": app,
        })
    }

    pub(super) fn branch_view(&self, name: &str) -> Option<Value> {
        let classic = name == MAIN && !self.rules.by_ruleset;
        let contexts = if classic { self.rules.required_checks.as_slice() } else { &[] };
        let checks: Value =
            contexts.iter().map(|name| json!({ "context": name, "app_id": null })).collect();
        let level = if contexts.is_empty() { "off" } else { "non_admins" };
        let protected = classic
            && (!contexts.is_empty() || self.rules.required_review || self.rules.linear_history);
        Some(json!({
            "name": name, "commit": { "sha": self.tip(name)? }, "protected": protected,
            "protection": { "enabled": protected, "required_status_checks": { "enforcement_level": level, "contexts": contexts, "checks": checks } },
        }))
    }

    pub(super) fn rule_views(&self, branch: &str) -> Vec<Value> {
        let rules = &self.rules;
        let checks: Value =
            rules.required_checks.iter().map(|name| json!({ "context": name })).collect();
        let pull_request = json!({
            "required_approving_review_count": u8::from(rules.required_review),
            "allowed_merge_methods": rules.allowed_methods,
        });
        let all = [
            (
                rules.by_ruleset && !rules.required_checks.is_empty(),
                "required_status_checks",
                json!({ "required_status_checks": checks }),
            ),
            (rules.by_ruleset && rules.linear_history, "required_linear_history", Value::Null),
            (rules.by_ruleset && rules.queue, "merge_queue", json!({ "merge_method": "MERGE" })),
            (
                (rules.by_ruleset && rules.required_review) || rules.allowed_methods.is_some(),
                "pull_request",
                pull_request,
            ),
        ];
        let active = all.into_iter().filter(|(active, ..)| *active && branch == MAIN);
        active
            .map(|(_, kind, parameters)| json!({ "type": kind, "parameters": parameters }))
            .collect()
    }
}
