//! The steps that tell GitHub: the push, the pull request, its comment and the Check re-run.

use std::cell::{Cell, RefCell};

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::Driver;
use crate::ci::rerun::OldAttempt;
use crate::git::Pushed;
use crate::github::{self, NewPull};
use crate::ids::Sha;
use crate::problem::Problem;
use crate::report::summary::Summary;
use crate::report::{comment, description};
use crate::run::event::Event;
use crate::run::facts::Origin;

#[derive(Default)]
pub struct Posted {
    /// What the pull request's comment last said, as far as a change is worth an edit.
    gist: RefCell<Option<comment::Gist>>,
    tried: Cell<bool>,
}

impl Driver {
    /// The head, with its unpushed commits made fit for others to see.
    pub(super) async fn fit_head(&self) -> Result<Sha> {
        let on_origin = self.run.progress().on_origin.clone();
        let mut published = vec![&self.tips.base, &self.tips.root];
        published.extend(self.tips.branch.iter().chain(&on_origin));
        self.worktree.make_fit_to_push(&published).await
    }

    pub(super) async fn push_head(&mut self, head: Sha) -> Result<Pushed> {
        let pushed =
            self.worktree.push(&head, self.wanted.fork.as_deref(), &self.run.plan.branch).await?;
        if pushed == Pushed::Yes {
            self.tips.branch = Some(head.clone());
            self.run.record(Event::Pushed { head })?;
        }
        Ok(pushed)
    }

    pub(super) async fn push(&mut self) -> Result<()> {
        self.run.tracker.step("pushing");
        let (head, from) = (self.fit_head().await?, self.tips.branch.clone());
        self.run.record(Event::Pushing { head: head.clone(), from: from.clone() })?;
        if self.push_head(head).await? == Pushed::Yes {
            return self.observe().await;
        }
        self.refresh().await?;
        if self.tips.branch == from && !self.is_taken_away() {
            bail!(Problem::new(
                format!(
                    "origin rejects the push to {}, though nobody else has pushed to it",
                    self.run.plan.branch
                ),
                "Push the branch from the worktree by hand to see why.",
            ));
        }
        Ok(())
    }

    pub(super) async fn open(&mut self) -> Result<()> {
        let description = self.run.progress().description.clone().unwrap_or_default();
        self.open_pull(self.head(), &description, false).await
    }

    async fn open_pull(&mut self, head: Sha, description: &str, draft: bool) -> Result<()> {
        self.run.tracker.step("opening the pull request");
        let plan = &self.run.plan;
        let tried_before = self.run.progress().opening;
        let earlier =
            if tried_before { self.github().open_pull_from(&plan.branch).await? } else { None };
        let pull = match earlier {
            Some(pull) => pull.to_ref(),
            None => {
                self.run.record(Event::Opening { head })?;
                let (title, body) = (
                    description::title(plan),
                    description::describe("", description, &self.run.state()),
                );
                self.github()
                    .open_pull(&NewPull {
                        head: &plan.branch,
                        base: &plan.base,
                        title: &title,
                        body: &body,
                        draft,
                    })
                    .await?
            }
        };
        self.run.record(Event::Opened { pull })
    }

    /// A Spec PR that is a draft, and says what is missing.
    pub(super) async fn publish_unfinished_spec(&mut self, description: &str) -> Result<()> {
        let (pull, tip) = (self.run.progress().pull.clone(), self.tips.branch.clone());
        match (pull, tip) {
            (Some(pull), _) => {
                self.github()
                    .edit_description(pull.number, |body| {
                        description::describe(body, description, &self.run.state())
                    })
                    .await?
            }
            (None, Some(tip)) if !self.run.repo.contains(&self.tips.base, &tip).await? => {
                match self.open_pull(tip.clone(), description, true).await {
                    // Some plans have no drafts.
                    Err(error)
                        if matches!(
                            error.downcast_ref(),
                            Some(github::Error::Refused { status: 422, .. })
                        ) =>
                    {
                        self.open_pull(tip, description, false).await?
                    }
                    other => other?,
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) async fn describe(&mut self) -> Result<()> {
        let text = self.run.progress().description.clone().unwrap_or_default();
        self.github()
            .edit_description(self.pull()?.number, |body| {
                description::describe(body, &text, &self.run.state())
            })
            .await?;
        self.run.record(Event::Described)
    }

    pub(super) async fn note(&mut self) -> Result<()> {
        let note = self.run.progress().note.clone().unwrap_or_default();
        let edited = self
            .github()
            .edit_description(self.pull()?.number, |body| description::add_note(body, &note))
            .await;
        if self.run.context.stop.requested().is_some() {
            return Ok(());
        }
        self.run.shrug("add the CI notes", edited);
        self.run.record(Event::Noted)
    }

    pub(super) async fn mark_ready(&mut self) -> Result<()> {
        let before = self.pull()?;
        let on_origin = self.facts.local.as_ref().is_some_and(|local| local.origin == Origin::Same);
        let asked_at = Timestamp::from_second(Timestamp::now().as_second())?;
        self.run.record(Event::Readying { head: on_origin.then(|| self.head()) })?;
        let marked = self.github().mark_ready(&before).await;
        if matches!(marked, Err(github::Error::Refused { .. })) {
            self.refresh().await?;
            if self.is_taken_away() {
                return Ok(());
            }
        }
        // Workflow runs are told apart by GitHub's clock, so its own record of the moment is best.
        let mut pull = marked?.to_ref();
        if pull.readied_at <= before.readied_at {
            pull.readied_at = Some(asked_at);
        }
        self.facts.watch = None;
        self.run.record(Event::Readied { pull })
    }

    pub(super) async fn ask_rerun(&mut self, old: &OldAttempt) -> Result<()> {
        let (head, run) = (self.head(), old.run);
        self.run.record(Event::RerunAsked { head: head.clone(), run })?;
        self.facts.watch = None;
        let asked_before = self.run.progress().heads[&head]
            .rerun
            .as_ref()
            .is_some_and(|rerun| rerun.asked.iter().filter(|(asked, _)| *asked == run).count() > 1);
        let refusal = match self.github().rerun(old).await {
            Ok(()) => None,
            // Our own lost request did arrive.
            Err(error) if asked_before && error.is_already_running() => None,
            Err(github::Error::Refused { message, .. }) => Some(message),
            // The watch shows whether it arrived.
            Err(github::Error::Lost(_)) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        self.run.record(Event::RerunAnswered { head, run, refusal })
    }

    pub(super) async fn update_comment(&self, ending: Option<&Summary>) {
        let (gist, body, pull, known) = {
            let state = self.run.state();
            let Some(pull) = state.progress.pull.as_ref().map(|pull| pull.number) else { return };
            let Some(gist) = comment::Gist::of(&state) else { return };
            if ending.is_none() && self.comment.gist.borrow().as_ref() == Some(&gist) {
                return;
            }
            let body = comment::body(&gist, &state, &self.run.settings, &self.run.story(), ending);
            (gist, body, pull, state.progress.comment)
        };
        let post = async {
            // Unless this process opened the pull request and has not tried yet, a comment may be there.
            let is_first = !self.comment.tried.replace(true)
                && self.run.progress().opening
                && !self.run.state().was_resumed();
            let known = match known {
                None if !is_first => self.github().own_comment(pull, comment::MARK).await?,
                known => known,
            };
            let id = self.github().put_comment(pull, known, comment::MARK, &body).await?;
            match self.run.progress().comment == Some(id) {
                true => Ok(None),
                false => anyhow::Ok(Some(id)),
            }
        };
        // Trouble with comments alone must not hold the watch up. The next look tries again.
        let posted = match ending {
            Some(_) => Ok(post.await),
            None => tokio::time::timeout(self.run.settings.github.timeout, post).await,
        };
        let Ok(posted) = posted else { return };
        self.comment.gist.replace(Some(gist));
        if let Some(id) = self.run.shrug("update the pull request's comment", posted).flatten() {
            self.run.shrug("record the comment", self.run.record(Event::Commented { id }));
        }
    }
}
