//! What all Runs of one process share.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::state::State;
use crate::agent::Agent;
use crate::ci::poll::Poll;
use crate::ci::survey::Survey;
use crate::git::{Repo, Wanted};
use crate::github::{GitHub, Overview};
use crate::ids::{Number, Sha};
use crate::journal::{self, StateFolder};
use crate::problem::Problem;
use crate::process::{Checkout, Sandbox, Stop};
use crate::report::terminal::Terminal;
use crate::settings::{self, Layers, REPOSITORY_FILE, Settings};
use crate::spec::base_fix::BaseFixes;

/// Runs that start within this time of each other share one survey of a Base branch.
const SURVEY_LIFE: Duration = Duration::from_secs(600);

type Shared<T> = Rc<OnceCell<Rc<T>>>;

pub struct Context {
    pub repo: Rc<Repo>,
    pub github: Rc<GitHub>,
    pub poll: Rc<Poll>,
    pub state: StateFolder,
    pub stop: Stop,
    pub terminal: Terminal,
    /// `--base`
    pub base: Option<String>,
    /// The flags as they were typed, for the command that carries on.
    pub flags: String,
    pub base_fixes: BaseFixes,
    layers: Layers,
    latest: RefCell<Rc<Settings>>,
    overview: OnceCell<Overview>,
    agent: OnceCell<Agent>,
    warned: Cell<bool>,
    surveys: RefCell<HashMap<String, (Instant, Shared<Survey>)>>,
}

impl Context {
    /// Finds the clone and its repository. It asks nothing of GitHub yet.
    pub async fn open(
        layers: Layers,
        base: Option<String>,
        flags: String,
        stop: Stop,
        terminal: Terminal,
        state: fn() -> Result<StateFolder>,
    ) -> Result<Rc<Self>> {
        let settings = Rc::new(layers.resolve(&Default::default())?);
        let repo = Repo::find(
            &std::env::current_dir()?,
            Rc::clone(&settings),
            stop.clone(),
            terminal.clone(),
        )
        .await?;
        let github = Rc::new(GitHub::new(
            repo.origin().await?,
            settings.github.clone(),
            stop.clone(),
            terminal.clone(),
        ));
        if let Some(base) = &base
            && !repo.is_branch_name(base).await?
        {
            bail!(Problem::new(
                format!("{base:?} is not a branch name"),
                "Give --base a branch of origin, such as main."
            ));
        }
        Ok(Rc::new(Self {
            repo: repo.into(),
            poll: Poll::start(Rc::clone(&github)),
            github,
            state: state()?,
            stop,
            terminal,
            base,
            flags,
            base_fixes: BaseFixes::default(),
            layers,
            latest: settings.into(),
            overview: OnceCell::new(),
            agent: OnceCell::new(),
            warned: Cell::default(),
            surveys: RefCell::default(),
        }))
    }

    pub async fn overview(&self) -> Result<&Overview> {
        let repository = &self.github.repository;
        let read = async || {
            let unseen = || {
                Problem::new(
                    format!("GitHub shows no repository {repository} to this account"),
                    "Check `git remote get-url origin` and `gh auth status`.",
                )
            };
            anyhow::Ok(self.github.overview().await?.ok_or_else(unseen)?)
        };
        self.overview.get_or_try_init(read).await
    }

    pub async fn check_rights(&self) -> Result<()> {
        let (overview, repository) = (self.overview().await?, &self.github.repository);
        if overview.is_archived {
            bail!(Problem::new(
                format!("{repository} is archived"),
                format!("Run `gh repo unarchive {repository}`.")
            ));
        } else if !overview.may_push() {
            bail!(Problem::new(
                format!("this account has no right to push to {repository}"),
                "Ask for write access, or sign in to another account with `gh auth login`.",
            ));
        }
        Ok(())
    }

    /// `--base`, or else the repository's default branch.
    pub async fn base_branch(&self) -> Result<String> {
        let empty = || {
            Problem::new(
                format!("{} has no commits", self.github.repository),
                "Push a first commit: `git push origin HEAD`.",
            )
        };
        Ok(self
            .base
            .as_deref()
            .or(self.overview().await?.default_branch())
            .ok_or_else(empty)?
            .to_owned())
    }

    /// The settings in force, with the repository's file as it stands on the Base branch.
    pub async fn settings(&self, repo: &Repo, base: &str, tip: &Sha) -> Result<Rc<Settings>> {
        let file = repo.file(tip, REPOSITORY_FILE).await?.unwrap_or_default();
        let settings = Rc::new(
            self.layers
                .resolve(&settings::parse(&file, &format!("{REPOSITORY_FILE} on {base}"))?)?,
        );
        self.github.configure(&settings.github);
        repo.configure(Rc::clone(&settings));
        self.latest.replace(Rc::clone(&settings));
        Ok(settings)
    }

    /// The settings as last read: the user's alone, until a Base branch has been fetched.
    pub fn latest_settings(&self) -> Rc<Settings> {
        self.latest.borrow().clone()
    }

    /// Fetches a branch that no Run of its own follows, and reads the settings there.
    pub async fn visit(&self, space: &str, base: &str) -> Result<(Sha, Rc<Settings>)> {
        let tip = self.peek(space, base).await?;
        Ok((tip.clone(), self.settings(&self.repo, base, &tip).await?))
    }

    /// Fetches a branch's tip, and leaves no ref behind.
    pub async fn peek(&self, space: &str, base: &str) -> Result<Sha> {
        let wanted = Wanted {
            space: space.to_owned(),
            base: base.to_owned(),
            root: base.to_owned(),
            branch: None,
            fork: None,
        };
        let tip = self.repo.fetch(&wanted).await?.base;
        self.repo.forget(space).await?;
        Ok(tip)
    }

    /// This state folder's latest Run on an issue or pull request.
    pub fn latest_run(&self, number: Number) -> Option<State> {
        let entries = journal::read(&self.state.run(&self.github.repository, number).journal());
        entries.ok().and_then(|entries| State::replay(&entries))
    }

    /// The same, if it could be resumed.
    pub fn unfinished(&self, number: Number) -> Option<State> {
        self.latest_run(number).filter(State::is_resumable)
    }

    /// The agent, once it and the sandbox have been found to work.
    pub async fn agent(&self, settings: &Settings) -> Result<&Agent> {
        let check = async || {
            let agent = Agent::new(&settings.agent)?;
            let sandbox =
                async { if settings.sandbox.enabled { Sandbox::probe().await } else { Ok(()) } };
            let (agent_works, sandbox_works) = futures::join!(agent.check(), sandbox);
            agent_works.and(sandbox_works)?;
            if crate::ci::survey::own_run().is_some() {
                self.terminal.announce("warning: pushes made with GITHUB_TOKEN start no CI. On a runner, give the checkout and gh a personal or app token.");
            }
            anyhow::Ok(agent)
        };
        self.agent.get_or_try_init(check).await
    }

    /// Says once, for all Runs on issues, what the lack of a sandbox costs them.
    pub fn warn_of_missing_proofs(&self, settings: &Settings) {
        if !settings.sandbox.enabled && settings.validate.enabled && !self.warned.replace(true) {
            self.terminal.say("No sandbox: the Completion gate runs no proofs, so a behavioral criterion will be inconclusive");
        }
    }

    /// The sandbox for sessions, set-up, gates and hooks, if it is on.
    pub fn sandbox(
        &self,
        settings: &Settings,
        checkout: &Checkout,
        readable: &Path,
    ) -> Result<Option<Sandbox>> {
        if !settings.sandbox.enabled {
            return Ok(None);
        }
        std::fs::create_dir_all(readable)?;
        Ok(Some(
            Sandbox::for_work(checkout, self.state.path(), &settings.sandbox)?.readable(readable),
        ))
    }

    pub async fn survey(&self, base: &str, root: &str, root_tip: &Sha) -> Result<Rc<Survey>> {
        let shared = {
            let mut surveys = self.surveys.borrow_mut();
            surveys.retain(|_, (taken, _)| taken.elapsed() < SURVEY_LIFE);
            Rc::clone(
                &surveys
                    .entry(base.to_owned())
                    .or_insert_with(|| (Instant::now(), Shared::default()))
                    .1,
            )
        };
        let take = async || Survey::take(&self.github, base, root, root_tip).await.map(Rc::new);
        shared.get_or_try_init(take).await.cloned()
    }

    /// The clone that an unfinished Run's worktree belongs to.
    pub async fn repo_at(&self, clone: &Path) -> Result<Rc<Repo>> {
        if clone == self.repo.common_dir() {
            return Ok(Rc::clone(&self.repo));
        }
        Ok(Repo::find(clone, self.latest_settings(), self.stop.clone(), self.terminal.clone())
            .await?
            .into())
    }
}
