//! Commits and their CI in GraphQL.

use serde_json::json;

use super::{Answer, Failure, Node, connection, data, refused};
use crate::api::{ACTIONS_APP, NO_ACCESS, OTHER_APP};
use crate::hub::{Hub, Outcome, Reporter, id};

pub(super) fn commit(hub: &Hub, sha: &str, name: &str) -> Answer {
    Ok(match name {
        "oid" => data(sha),
        "checkSuites" if hub.no_checks_access => return refused(403, NO_ACCESS.to_owned()),
        "checkSuites" => {
            let runs = (0..hub.runs.len()).filter(|run| hub.runs[*run].sha() == sha);
            connection([Node::AppSuite(sha.to_owned())].into_iter().chain(runs.map(Node::Suite)))
        }
        "status" => {
            let context = |at: usize| {
                let view = hub.check_view(at);
                json!({
                    "context": view["context"], "state": hub.checks[at].state().to_uppercase(), "targetUrl": view["target_url"],
                    "description": view["description"], "createdAt": view["created_at"],
                })
            };
            let contexts: Vec<_> =
                hub.reported(sha, Reporter::Status).into_iter().map(context).collect();
            data((!contexts.is_empty()).then(|| json!({ "contexts": contexts })))
        }
        _ => return Err(Failure::NoSuchField),
    })
}

pub(super) fn suite(hub: &Hub, at: usize, name: &str) -> Answer {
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

pub(super) fn app_suite(hub: &Hub, sha: &str, name: &str) -> Answer {
    let checks = hub.reported(sha, Reporter::App);
    let ends: Option<Vec<_>> = checks.iter().map(|check| hub.checks[*check].outcome()).collect();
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

pub(super) fn check_run(hub: &Hub, at: usize, name: &str) -> Answer {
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
        "annotations" => connection(hub.annotations_of(check).into_iter().map(|(path, message)| {
            let location = json!({ "start": { "line": 1 } });
            let fields = json!({ "annotationLevel": "FAILURE", "message": message, "path": path, "location": location });
            Node::plain("CheckAnnotation", fields)
        })),
        _ => return Err(Failure::NoSuchField),
    })
}
