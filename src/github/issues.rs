//! The repository, its issues, their labels and their links.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::comments::{ACTOR, comments_field};
use super::pulls::PULL;
use super::{
    Actor, Comment, GitHub, It, MergeMethod, Named, PAGE_INFO, Page, Pull, Result, nodes,
    unless_refused,
};
use crate::ids::{Number, component};

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    default_branch_ref: Option<Named>,
    /// Absent for an app's token.
    viewer_permission: Option<String>,
    pub is_archived: bool,
    merge_commit_allowed: bool,
    squash_merge_allowed: bool,
    rebase_merge_allowed: bool,
    viewer_default_merge_method: Option<MergeMethod>,
}

impl Overview {
    pub fn default_branch(&self) -> Option<&str> {
        self.default_branch_ref.as_ref().map(|branch| branch.name.as_str())
    }

    pub fn may_push(&self) -> bool {
        !matches!(self.viewer_permission.as_deref(), Some("READ" | "TRIAGE"))
    }

    /// The methods that the repository allows, the user's usual one first.
    pub fn merge_methods(&self) -> Vec<MergeMethod> {
        let all = [
            (MergeMethod::Merge, self.merge_commit_allowed),
            (MergeMethod::Squash, self.squash_merge_allowed),
            (MergeMethod::Rebase, self.rebase_merge_allowed),
        ];
        let mut allowed: Vec<_> =
            all.into_iter().filter_map(|(method, allowed)| allowed.then_some(method)).collect();
        // A rebase cannot replay the Base branch's merges, so it is the last resort.
        allowed.sort_by_key(|method| {
            (*method == MergeMethod::Rebase, Some(*method) != self.viewer_default_merge_method)
        });
        allowed
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(tag = "__typename")]
pub enum Subject {
    Issue(Box<Issue>),
    PullRequest(Box<Pull>),
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issue {
    pub number: Number,
    pub title: String,
    pub body: String,
    pub url: String,
    pub closed: bool,
    state_reason: Option<String>,
    pub author: Option<Actor>,
    pub author_association: String,
    editor: Option<Actor>,
    last_edited_at: Option<Timestamp>,
    #[serde(deserialize_with = "nodes")]
    labels: Vec<Named>,
    #[serde(deserialize_with = "nodes")]
    timeline_items: Vec<Change>,
    comments: Page<Comment>,
}

/// A label being added, or the title being changed.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Change {
    created_at: Timestamp,
    actor: Option<Actor>,
    label: Option<Named>,
}

impl Issue {
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().map(|label| label.name.as_str())
    }

    pub fn has_label(&self, name: &str) -> bool {
        self.labels().any(|label| label.eq_ignore_ascii_case(name))
    }

    pub fn was_reopened(&self) -> bool {
        self.state_reason.as_deref() == Some("REOPENED")
    }

    /// When a label was last added, and by whom.
    pub fn labelled(&self, name: &str) -> Option<(Timestamp, Option<&Actor>)> {
        let adds = |change: &&Change| {
            change.label.as_ref().is_some_and(|label| label.name.eq_ignore_ascii_case(name))
        };
        self.timeline_items
            .iter()
            .rfind(adds)
            .map(|change| (change.created_at, change.actor.as_ref()))
    }

    /// The last edit of the body and that of the title.
    pub fn edits(&self) -> impl Iterator<Item = (Timestamp, Option<&Actor>)> {
        let renamed = self.timeline_items.iter().rfind(|change| change.label.is_none());
        let body = self.last_edited_at.map(|at| (at, self.editor.as_ref()));
        body.into_iter().chain(renamed.map(|change| (change.created_at, change.actor.as_ref())))
    }
}

/// An issue's place among other issues.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Links {
    pub parent: Option<Linked>,
    #[serde(deserialize_with = "nodes")]
    pub sub_issues: Vec<Linked>,
    #[serde(default, deserialize_with = "nodes")]
    pub blocked_by: Vec<Linked>,
    issue_type: Option<Named>,
}

impl Links {
    pub fn issue_type(&self) -> Option<&str> {
        self.issue_type.as_ref().map(|kind| kind.name.as_str())
    }
}

/// A linked issue. Only a sub-issue comes with labels, blockers and sub-issues of its own.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Linked {
    pub number: Number,
    pub title: String,
    pub closed: bool,
    repository: Named,
    #[serde(default, deserialize_with = "nodes")]
    labels: Vec<Named>,
    #[serde(default, deserialize_with = "nodes")]
    pub blocked_by: Vec<Linked>,
    #[serde(default)]
    sub_issues_summary: Value,
}

impl Linked {
    /// `owner/name`
    pub fn repository(&self) -> &str {
        &self.repository.name
    }

    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().map(|label| label.name.as_str())
    }

    pub fn is_spec(&self) -> bool {
        self.sub_issues_summary["total"].as_u64().is_some_and(|total| total > 0)
    }
}

/// An issue as REST shows it.
#[derive(Debug, Clone, Deserialize)]
pub struct Filed {
    id: u64,
    pub number: Number,
    pub html_url: String,
    body: Option<String>,
    pull_request: Option<Value>,
}

impl Filed {
    pub fn carries(&self, mark: &str) -> bool {
        self.body.as_ref().is_some_and(|body| body.contains(mark))
    }
}

impl GitHub {
    pub async fn overview(&self) -> Result<Option<Overview>> {
        let fields = "defaultBranchRef { name } viewerPermission isArchived
            mergeCommitAllowed squashMergeAllowed rebaseMergeAllowed viewerDefaultMergeMethod";
        unless_refused(self.query(fields, &[]).await, &[404])
    }

    pub async fn subject(&self, number: Number) -> Result<Option<Subject>> {
        let comments = comments_field("");
        // The two kinds have a `state` each, of different types, so an issue is read by `closed`.
        let fields = format!(
            "it: issueOrPullRequest(number: $number) {{ __typename
                ... on PullRequest {{ {PULL} }}
                ... on Issue {{ number title body url closed stateReason author {ACTOR} authorAssociation
                    editor {ACTOR} lastEditedAt labels(first: 100) {{ nodes {{ name }} }} {comments}
                    timelineItems(last: 100, itemTypes: [LABELED_EVENT, RENAMED_TITLE_EVENT]) {{ nodes {{
                        ... on LabeledEvent {{ createdAt actor {ACTOR} label {{ name }} }}
                        ... on RenamedTitleEvent {{ createdAt actor {ACTOR} }} }} }} }} }}"
        );
        let found = self.query::<It<_>>(&fields, &[("number", "Int!", json!(number))]).await;
        Ok(unless_refused(found, &[404])?.and_then(|found| found.it))
    }

    pub async fn issue_comments(&self, issue: &Issue) -> Result<Vec<Comment>> {
        let rest = async |after| self.comment_page(issue.number, after).await;
        issue.comments.clone().and_rest(rest).await
    }

    /// Empty for a pull request, and on a server too old to have sub-issues.
    pub async fn links(&self, number: Number) -> Result<Links> {
        const LINKED: &str = "number title closed repository { name: nameWithOwner }";
        let blockers = format!("blockedBy(first: 50) {{ nodes {{ {LINKED} }} }}");
        // Some servers have sub-issues but no dependencies between issues.
        for blockers in [blockers.as_str(), ""] {
            let fields = format!(
                "it: issue(number: $number) {{ issueType {{ name }} parent {{ {LINKED} }} {blockers}
                    subIssues(first: 100) {{ nodes {{ {LINKED} {blockers}
                        labels(first: 100) {{ nodes {{ name }} }} subIssuesSummary {{ total }} }} }} }}"
            );
            let found =
                self.query::<It<Links>>(&fields, &[("number", "Int!", json!(number))]).await;
            match found {
                Err(super::Error::Refused { status: 400, .. }) => {}
                Err(super::Error::Refused { status: 404, .. }) => break,
                found => return Ok(found?.it),
            }
        }
        Ok(Links::default())
    }

    /// The open issues with a label, oldest first.
    pub async fn labelled_issues(&self, label: &str) -> Result<Vec<Number>> {
        let fields = format!(
            "it: issues(first: 100, after: $after, states: OPEN, labels: [$label], orderBy: {{ field: CREATED_AT, direction: ASC }})
                {{ {PAGE_INFO} nodes {{ it: number }} }}"
        );
        let page = async |after| {
            let variables = [("label", "String!", json!(label)), ("after", "String", after)];
            Ok(self.query::<It<Page<It<Number>>>>(&fields, &variables).await?.it)
        };
        Ok(Page::all(page).await?.into_iter().map(|issue| issue.it).collect())
    }

    /// The open issues with a label. Strangers cannot label, so a mark in these can be believed.
    pub async fn filed_issues(&self, label: &str) -> Result<Vec<Filed>> {
        let path = format!("issues?state=open&labels={}", component(label));
        let listed: Vec<Filed> = self.list(&path, None).await?;
        Ok(listed.into_iter().filter(|issue| issue.pull_request.is_none()).collect())
    }

    /// Files an issue, unless an open one with this label already carries `mark`.
    pub async fn file_issue(
        &self,
        title: &str,
        body: &str,
        label: &str,
        mark: &str,
    ) -> Result<Filed> {
        let look = async || {
            Ok(self.filed_issues(label).await?.into_iter().find(|issue| issue.carries(mark)))
        };
        if let Some(filed) = look().await? {
            return Ok(filed);
        }
        let issue =
            json!({ "title": title, "body": format!("{body}\n\n{mark}"), "labels": [label] });
        self.create(&self.rest("POST", "issues", Some(issue)), look).await
    }

    pub async fn add_sub_issue(&self, spec: Number, ticket: &Filed) -> Result<()> {
        self.link(&format!("issues/{}/sub_issues", spec.0), "sub_issue_id", ticket).await
    }

    pub async fn add_blocker(&self, ticket: Number, blocker: &Filed) -> Result<()> {
        self.link(&format!("issues/{}/dependencies/blocked_by", ticket.0), "issue_id", blocker)
            .await
    }

    async fn link(&self, path: &str, field: &str, to: &Filed) -> Result<()> {
        let look = async || {
            Ok(self.list::<Filed>(path, None).await?.into_iter().find(|linked| linked.id == to.id))
        };
        if look().await?.is_none() {
            self.create(&self.rest("POST", path, Some(json!({ field: to.id }))), look).await?;
        }
        Ok(())
    }

    pub async fn add_label(&self, to: Number, label: &str) -> Result<()> {
        let add = self.rest(
            "POST",
            &format!("issues/{}/labels", to.0),
            Some(json!({ "labels": [label] })),
        );
        self.send(&add).await.map(drop)
    }

    pub async fn remove_label(&self, from: Number, label: &str) -> Result<()> {
        let remove =
            self.rest("DELETE", &format!("issues/{}/labels/{}", from.0, component(label)), None);
        unless_refused(self.send(&remove).await, &[404]).map(drop)
    }

    pub async fn close_issue(&self, number: Number) -> Result<()> {
        let closed = json!({ "state": "closed", "state_reason": "completed" });
        self.send(&self.rest("PATCH", &format!("issues/{}", number.0), Some(closed)))
            .await
            .map(drop)
    }
}
