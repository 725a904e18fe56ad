//! Issues and pull requests in GraphQL.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Answer, Failure, Node, Resolved, actor, admits, association, branch, connection, data,
    pull_state,
};
use crate::hub::{Change, FORK, Hub, Issue, MAIN, OPERATOR, Pull, id};

fn comments(hub: &Hub, on: u32) -> Resolved {
    let comments = hub.comments.iter().enumerate().filter(|(_, comment)| comment.on == on);
    connection(comments.map(|(at, comment)| {
        let fields = json!({
            "databaseId": id(at), "body": comment.body, "isMinimized": comment.minimized, "author": actor(&comment.author),
            "authorAssociation": association(hub, &comment.author), "viewerDidAuthor": comment.author == OPERATOR,
        });
        Node::plain("IssueComment", fields)
    }))
}

fn labels(names: &[String]) -> Resolved {
    connection(names.iter().map(|name| Node::plain("Label", json!({ "name": name }))))
}

fn timeline(changes: &[(Timestamp, String, Change)], arguments: &Value) -> Resolved {
    connection(changes.iter().filter_map(|(moment, who, change)| {
        let (item_type, kind, mut fields) = match change {
            Change::Labelled(label) => {
                ("LABELED_EVENT", "LabeledEvent", json!({ "label": { "name": label } }))
            }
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

pub(super) fn issue(hub: &Hub, issue: &Issue, name: &str, arguments: &Value) -> Answer {
    let edit = issue.timeline.iter().rfind(|(.., change)| *change == Change::Edited);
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
            let parent = hub.issues.values().find(|other| other.sub_issues.contains(&issue.number));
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

pub(super) fn pull(hub: &Hub, pull: &Pull, name: &str, arguments: &Value) -> Answer {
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
            let decision = if pull.approved { "APPROVED" } else { "REVIEW_REQUIRED" };
            data((hub.rules.required_review && pull.base == MAIN).then_some(decision))
        }
        "isMergeQueueEnabled" => data(hub.has_queue(pull)),
        "isInMergeQueue" => data(pull.queued),
        "mergeStateStatus" if !pull.is_open() => data("UNKNOWN"),
        "mergeStateStatus" if hub.merged_tree(pull).is_none() => data("DIRTY"),
        "mergeStateStatus" if hub.unmet_rule(pull).is_some() => data("BLOCKED"),
        "mergeStateStatus" => data(hub.why_not_green(&pull.head).map_or("CLEAN", |_| "UNSTABLE")),
        "labels" => labels(&pull.labels),
        "comments" => comments(hub, pull.number),
        "timelineItems" => timeline(&pull.timeline, arguments),
        _ => return Err(Failure::NoSuchField),
    })
}
