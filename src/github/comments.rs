//! Comments, and who may be believed.

use std::cell::RefCell;
use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{GitHub, It, PAGE_INFO, Page, Result, unless_refused};
use crate::ids::{CommentId, Number, component};

pub(super) const ACTOR: &str = "{ __typename login }";

#[derive(Debug, Clone, Deserialize)]
pub struct Actor {
    pub login: String,
    #[serde(rename = "__typename")]
    kind: String,
}

impl Actor {
    pub fn is_bot(&self) -> bool {
        self.kind == "Bot"
    }

    /// A workflow of this repository, acting with its own token.
    pub fn is_actions(&self) -> bool {
        self.is_bot() && self.login == "github-actions"
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comment {
    pub id: CommentId,
    pub body: String,
    pub author: Option<Actor>,
    pub author_association: String,
    pub viewer_did_author: bool,
    pub is_minimized: bool,
}

pub(super) fn comments_field(arguments: &str) -> String {
    format!(
        "comments(first: 100{arguments}) {{ {PAGE_INFO}
            nodes {{ id: databaseId body author {ACTOR} authorAssociation viewerDidAuthor isMinimized }} }}"
    )
}

#[derive(Default)]
pub(super) struct Writers(RefCell<HashMap<String, Option<bool>>>);

impl GitHub {
    pub(super) async fn comment_page(&self, on: Number, after: Value) -> Result<Page<Comment>> {
        let comments = comments_field(", after: $after");
        let fields = format!(
            "it: issueOrPullRequest(number: $number) {{ ... on Issue {{ it: {comments} }} ... on PullRequest {{ it: {comments} }} }}"
        );
        let variables = [("number", "Int!", json!(on)), ("after", "String", after)];
        Ok(self.query::<It<It<_>>>(&fields, &variables).await?.it.it)
    }

    pub async fn comments(&self, on: Number) -> Result<Vec<Comment>> {
        Page::all(async |after| self.comment_page(on, after).await).await
    }

    /// Our own latest comment that starts with `mark`.
    pub async fn own_comment(&self, on: Number, mark: &str) -> Result<Option<CommentId>> {
        let comments = self.comments(on).await?;
        let own = comments
            .iter()
            .rfind(|comment| comment.viewer_did_author && comment.body.starts_with(mark));
        Ok(own.map(|comment| comment.id))
    }

    /// Edits the comment, or makes it if there is none. `body` starts with `mark`.
    pub async fn put_comment(
        &self,
        on: Number,
        known: Option<CommentId>,
        mark: &str,
        body: &str,
    ) -> Result<CommentId> {
        #[derive(Deserialize)]
        struct Made {
            id: CommentId,
        }
        let body = Some(json!({ "body": body }));
        if let Some(id) = known {
            let edit = self.rest("PATCH", &format!("issues/comments/{}", id.0), body.clone());
            if unless_refused(self.send(&edit).await, &[404])?.is_some() {
                return Ok(id);
            }
        }
        let make = self.rest("POST", &format!("issues/{}/comments", on.0), body);
        let look = async || Ok(self.own_comment(on, mark).await?.map(|id| Made { id }));
        Ok(self.create(&make, look).await?.id)
    }

    /// Whether a person has write access. Their association with the repository, where it is
    /// known, stands in when the token may not ask: alone it would let read-only members through.
    pub async fn is_writer(
        &self,
        actor: Option<&Actor>,
        association: Option<&str>,
    ) -> Result<bool> {
        let Some(actor) = actor.filter(|actor| !actor.is_bot()) else {
            return Ok(false);
        };
        if matches!(association, Some("NONE" | "FIRST_TIMER" | "FIRST_TIME_CONTRIBUTOR")) {
            return Ok(false);
        }
        let known = self.writers.0.borrow().get(&actor.login).copied();
        let writes = match known {
            Some(known) => known,
            None => {
                let path = format!("collaborators/{}/permission", component(&actor.login));
                let level = unless_refused(self.get::<Value>(&path).await, &[403, 404])?;
                let writes = level.map(|level| {
                    matches!(level["permission"].as_str(), Some("admin" | "maintain" | "write"))
                });
                self.writers.0.borrow_mut().insert(actor.login.clone(), writes);
                writes
            }
        };
        Ok(writes.unwrap_or(matches!(association, Some("OWNER" | "COLLABORATOR"))))
    }

    /// Our own comments, a writer's, and those of the repository's workflows.
    pub async fn may_post_verdicts(&self, comment: &Comment) -> Result<bool> {
        let by_actions = comment.author.as_ref().is_some_and(Actor::is_actions);
        Ok(comment.viewer_did_author || by_actions || self.by_writer(comment).await?)
    }

    pub async fn by_writer(&self, comment: &Comment) -> Result<bool> {
        let author = comment.author.as_ref();
        let own = comment.viewer_did_author && author.is_some_and(|author| !author.is_bot());
        Ok(own || self.is_writer(author, Some(&comment.author_association)).await?)
    }
}
