//! Pull requests: reading, opening, editing and merging.

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::comments::comments_field;
use super::transport::{LAG, Request};
use super::{Comment, Error, GitHub, It, Named, PAGE_INFO, Page, Result, is_refused, nodes};
use crate::ids::{Number, Sha};
use crate::run::next::Green;

macro_rules! draft_history {
    () => {
        "
    readied: timelineItems(last: 1, itemTypes: [READY_FOR_REVIEW_EVENT]) { nodes { ... on ReadyForReviewEvent { it: createdAt } } }
    drafted: timelineItems(last: 1, itemTypes: [CONVERT_TO_DRAFT_EVENT]) { nodes { ... on ConvertToDraftEvent { it: createdAt } } }"
    };
}

/// Pull requests and issues are read side by side, so fields that differ in type have aliases.
pub(super) const PULL: &str = concat!(
    "id number url title body state isDraft createdAt baseRefName headRefName headRefOid
    isCrossRepository maintainerCanModify headRepository { name: nameWithOwner viewerPermission }",
    draft_history!()
);

pub(super) const PULL_STATUS: &str = concat!("state isDraft baseRefName headRefOid reviewDecision
    isMergeQueueEnabled isInMergeQueue headRef { it: target { it: oid } } baseRef { it: target { it: oid } }", draft_history!());

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum PullState {
    Open,
    Closed,
    Merged,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pull {
    id: String,
    pub number: Number,
    pub url: String,
    pub title: String,
    pub body: String,
    pub state: PullState,
    pub is_draft: bool,
    pub created_at: Timestamp,
    pub base_ref_name: String,
    pub head_ref_name: String,
    pub head_ref_oid: Sha,
    pub is_cross_repository: bool,
    maintainer_can_modify: bool,
    head_repository: Option<HeadRepository>,
    #[serde(deserialize_with = "nodes")]
    readied: Vec<It<Timestamp>>,
    #[serde(deserialize_with = "nodes")]
    drafted: Vec<It<Timestamp>>,
}

/// A pull request, as a Run remembers it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRef {
    pub number: Number,
    pub url: String,
    pub node_id: String,
    /// When it last became a draft, and when it last stopped being one.
    pub drafted_at: Option<Timestamp>,
    pub readied_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HeadRepository {
    name: String,
    viewer_permission: Option<String>,
}

impl Pull {
    pub fn to_ref(&self) -> PullRef {
        PullRef {
            number: self.number,
            url: self.url.clone(),
            node_id: self.id.clone(),
            drafted_at: self.drafted.last().map(|event| event.it),
            readied_at: self.readied.last().map(|event| event.it),
        }
    }

    /// As `owner/name`, unless it was deleted.
    pub fn head_repository(&self) -> Option<&str> {
        self.head_repository.as_ref().map(|repository| repository.name.as_str())
    }

    /// The fork that holds its branch, as `owner/name`, if we may push there.
    pub fn writable_fork(&self) -> Option<&str> {
        let fork = self.head_repository.as_ref()?;
        let ours =
            matches!(fork.viewer_permission.as_deref(), Some("ADMIN" | "MAINTAIN" | "WRITE"));
        (ours || self.maintainer_can_modify).then_some(fork.name.as_str())
    }
}

/// What can change about a pull request while it is watched.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PullStatus {
    pub state: PullState,
    pub draft: bool,
    pub base: String,
    /// The head as the pull request shows it, which can lag behind its branch.
    pub shown_head: Sha,
    pub branch_tip: Option<Sha>,
    pub base_tip: Option<Sha>,
    pub lacks_review: bool,
    pub has_queue: bool,
    pub queued: bool,
    pub drafted_at: Option<Timestamp>,
    pub readied_at: Option<Timestamp>,
}

impl<'de> Deserialize<'de> for PullStatus {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Raw {
            state: PullState,
            is_draft: bool,
            base_ref_name: String,
            head_ref_oid: Sha,
            review_decision: Option<String>,
            is_merge_queue_enabled: bool,
            is_in_merge_queue: bool,
            head_ref: Option<It<It<Sha>>>,
            base_ref: Option<It<It<Sha>>>,
            #[serde(deserialize_with = "nodes")]
            readied: Vec<It<Timestamp>>,
            #[serde(deserialize_with = "nodes")]
            drafted: Vec<It<Timestamp>>,
        }
        let raw = Raw::deserialize(from)?;
        Ok(Self {
            state: raw.state,
            draft: raw.is_draft,
            base: raw.base_ref_name,
            shown_head: raw.head_ref_oid,
            branch_tip: raw.head_ref.map(|branch| branch.it.it),
            base_tip: raw.base_ref.map(|branch| branch.it.it),
            lacks_review: raw.review_decision.is_some_and(|decision| decision != "APPROVED"),
            has_queue: raw.is_merge_queue_enabled,
            queued: raw.is_in_merge_queue,
            drafted_at: raw.drafted.last().map(|event| event.it),
            readied_at: raw.readied.last().map(|event| event.it),
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MergeMethod {
    #[serde(alias = "MERGE")]
    Merge,
    #[serde(alias = "SQUASH")]
    Squash,
    #[serde(alias = "REBASE")]
    Rebase,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum MergeState {
    /// A rule is not met. An administrator's merge would go through all the same.
    Blocked,
    /// The same, for the rule that a head must contain the Base branch's tip.
    Behind,
    /// GitHub works it out only when asked, and takes a moment.
    Unknown,
    #[serde(other)]
    Other,
}

#[derive(Debug, Serialize)]
pub struct NewPull<'a> {
    pub head: &'a str,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    pub draft: bool,
}

#[derive(Debug, Clone, Deserialize)]
pub struct QueueExit {
    pub at: Timestamp,
    pub reason: Option<String>,
}

impl GitHub {
    async fn of_pull<T: serde::de::DeserializeOwned>(
        &self,
        number: Number,
        fields: &str,
    ) -> Result<T> {
        let fields = format!("it: pullRequest(number: $number) {{ {fields} }}");
        let read =
            async || self.query::<It<T>>(&fields, &[("number", "Int!", json!(number))]).await;
        // One that was opened a moment ago may not be found yet.
        Ok(self.past_lag(LAG, read, |read| is_refused(read, &[404])).await?.it)
    }

    async fn pull(&self, number: Number) -> Result<Pull> {
        self.of_pull(number, PULL).await
    }

    pub async fn pull_status(&self, number: Number) -> Result<PullStatus> {
        self.of_pull(number, PULL_STATUS).await
    }

    pub async fn merge_state(&self, number: Number) -> Result<MergeState> {
        Ok(self.of_pull::<It<_>>(number, "it: mergeStateStatus").await?.it)
    }

    /// Why the merge queue last let go of a pull request.
    pub async fn queue_exit(&self, number: Number) -> Result<Option<QueueExit>> {
        let fields = "it: timelineItems(last: 1, itemTypes: [REMOVED_FROM_MERGE_QUEUE_EVENT])
            { nodes { ... on RemovedFromMergeQueueEvent { at: createdAt reason } } }";
        Ok(self.of_pull::<It<Page<_>>>(number, fields).await?.it.nodes.pop())
    }

    /// The pull requests from branches of this name, forks' included, newest first.
    pub async fn pulls_from(&self, branch: &str) -> Result<Vec<Pull>> {
        let fields = format!(
            "it: pullRequests(first: 30, headRefName: $branch, orderBy: {{ field: CREATED_AT, direction: DESC }}) {{ nodes {{ {PULL} }} }}"
        );
        Ok(self
            .query::<It<Page<_>>>(&fields, &[("branch", "String!", json!(branch))])
            .await?
            .it
            .nodes)
    }

    pub async fn open_pull_from(&self, branch: &str) -> Result<Option<Pull>> {
        let pulls = self.pulls_from(branch).await?;
        Ok(pulls
            .into_iter()
            .find(|pull| pull.state == PullState::Open && !pull.is_cross_repository))
    }

    /// The pull requests that say they close an issue, but for those closed unmerged.
    pub async fn pulls_closing(&self, issue: Number) -> Result<Vec<Pull>> {
        let fields = format!(
            "it: issue(number: $number) {{ it: closedByPullRequestsReferences(first: 20, includeClosedPrs: true) {{ nodes {{ {PULL} }} }} }}"
        );
        let found =
            self.query::<It<It<Page<Pull>>>>(&fields, &[("number", "Int!", json!(issue))]).await?;
        Ok(found.it.it.nodes.into_iter().filter(|pull| pull.state != PullState::Closed).collect())
    }

    /// Every open pull request with those of its comments that `keep` wants.
    pub async fn open_pulls(
        &self,
        keep: impl Fn(&Comment) -> bool,
    ) -> Result<Vec<(Pull, Vec<Comment>)>> {
        #[derive(Deserialize)]
        struct Discussed {
            #[serde(flatten)]
            pull: Pull,
            comments: Page<Comment>,
        }
        let fields = format!(
            "it: pullRequests(first: 25, after: $after, states: OPEN) {{ {PAGE_INFO} nodes {{ {PULL} {} }} }}",
            comments_field("")
        );
        let page = async |after| {
            let mut page =
                self.query::<It<Page<Discussed>>>(&fields, &[("after", "String", after)]).await?.it;
            page.nodes.iter_mut().for_each(|found| found.comments.nodes.retain(&keep));
            Ok(page)
        };
        let mut pulls = Vec::new();
        for Discussed { pull, comments } in Page::all(page).await? {
            let mut comments = comments
                .and_rest(async |after| self.comment_page(pull.number, after).await)
                .await?;
            comments.retain(&keep);
            pulls.push((pull, comments));
        }
        Ok(pulls)
    }

    /// The head of the pull request that was last merged into a branch.
    pub async fn last_merged_head(&self, base: &str) -> Result<Option<Sha>> {
        let fields = "it: pullRequests(first: 1, states: MERGED, baseRefName: $base, orderBy: { field: CREATED_AT, direction: DESC })
            { nodes { name: headRefOid } }";
        let mut found =
            self.query::<It<Page<Named>>>(fields, &[("base", "String!", json!(base))]).await?;
        Ok(found.it.nodes.pop().map(|head| Sha::new(head.name)))
    }

    /// Opens the pull request, or finds the open one that an earlier request made.
    pub async fn open_pull(&self, new: &NewPull<'_>) -> Result<PullRef> {
        #[derive(Deserialize)]
        struct Opened {
            number: Number,
            html_url: String,
            node_id: String,
        }
        let look = async || {
            let found = self.open_pull_from(new.head).await?;
            Ok(found.map(|pull| Opened {
                number: pull.number,
                html_url: pull.url,
                node_id: pull.id,
            }))
        };
        let request = self.rest("POST", "pulls", Some(json!(new)));
        let open = async || match self.create(&request, &look).await {
            Err(refusal @ Error::Refused { status: 422, .. }) => look().await?.ok_or(refusal),
            other => other,
        };
        // GitHub may have yet to see the push, or to list the pull request that is in the way.
        let may_lag = |opened: &Result<_>| matches!(opened, Err(Error::Refused { status: 422, message }) if !message.contains("Draft"));
        let opened = self.past_lag(LAG, open, may_lag).await?;
        Ok(PullRef {
            number: opened.number,
            url: opened.html_url,
            node_id: opened.node_id,
            drafted_at: None,
            readied_at: None,
        })
    }

    /// Whether deleting a branch would close other pull requests.
    pub async fn is_base_of_open_pulls(&self, branch: &str) -> Result<bool> {
        let fields = "it: pullRequests(states: OPEN, baseRefName: $base) { it: totalCount }";
        Ok(self.query::<It<It<u32>>>(fields, &[("base", "String!", json!(branch))]).await?.it.it
            > 0)
    }

    /// Rewrites the description as it stands now, so that other people's edits stay.
    pub async fn edit_description(
        &self,
        number: Number,
        edit: impl FnOnce(&str) -> String,
    ) -> Result<()> {
        let old = self.of_pull::<It<String>>(number, "it: body").await?.it;
        let new = edit(&old);
        if new != old {
            self.send(&self.rest(
                "PATCH",
                &format!("pulls/{}", number.0),
                Some(json!({ "body": new })),
            ))
            .await?;
        }
        Ok(())
    }

    /// Gives the pull request as it stands once GitHub's reads show it ready.
    pub async fn mark_ready(&self, pull: &PullRef) -> Result<Pull> {
        self.turn_draft("markPullRequestReadyForReview", pull, false).await?;
        let read = async || self.pull(pull.number).await;
        self.past_lag(LAG, read, |read| read.as_ref().is_ok_and(|pull| pull.is_draft)).await
    }

    pub async fn make_draft(&self, pull: &PullRef) -> Result<()> {
        self.turn_draft("convertPullRequestToDraft", pull, true).await
    }

    async fn turn_draft(&self, name: &str, pull: &PullRef, draft: bool) -> Result<()> {
        let look = async || {
            Ok((self.pull_status(pull.number).await?.draft == draft).then_some(IgnoredAny))
        };
        self.create(&mutation(name, json!({ "pullRequestId": pull.node_id })), look).await.map(drop)
    }

    /// Asks once. Whatever comes back, only reading the pull request tells whether it merged.
    pub async fn merge(&self, number: Number, green: &Green, method: MergeMethod) -> Result<()> {
        let guarded = json!({ "sha": green.head(), "merge_method": method });
        let request = self.rest("PUT", &format!("pulls/{}/merge", number.0), Some(guarded));
        self.send_once(&request.perishable()).await.map(drop)
    }

    /// Asks once, like `merge`.
    pub async fn enqueue(&self, pull: &PullRef, green: &Green) -> Result<()> {
        let guarded = json!({ "pullRequestId": pull.node_id, "expectedHeadOid": green.head() });
        self.send_once(&mutation("enqueuePullRequest", guarded)).await.map(drop)
    }
}

fn mutation(name: &str, input: Value) -> Request {
    let kind = format!("{}{}Input", name[..1].to_uppercase(), &name[1..]);
    let query =
        format!("mutation($input: {kind}!) {{ {name}(input: $input) {{ clientMutationId }} }}");
    GitHub::graphql(&query, json!({ "input": input }))
}
