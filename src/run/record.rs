//! A live Run's Journal and state, and the things that its driver and its gates both do.

use std::cell::{Ref, RefCell};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde_json::Value;

use super::context::Context;
use super::event::Event;
use super::plan::Plan;
use super::shell::{self, Ran};
use super::state::{Progress, State};
use crate::agent::{Notice, Session, SessionKind, SessionOutcome, SessionResult};
use crate::git::Repo;
use crate::journal::{Entry, Journal, RunFolder};
use crate::problem::Problem;
use crate::process::{Checkout, Command, End, Sandbox};
use crate::report::story;
use crate::report::terminal::Tracker;
use crate::settings::Settings;

pub struct Run {
    pub context: Rc<Context>,
    pub repo: Rc<Repo>,
    pub settings: Rc<Settings>,
    pub plan: Rc<Plan>,
    pub folder: RunFolder,
    pub tracker: Tracker,
    /// Wakes the driver when the Completion gate has ended.
    pub validated: tokio::sync::Notify,
    journal: RefCell<Journal>,
    state: RefCell<State>,
    story: RefCell<Vec<(Timestamp, String)>>,
}

/// A session that only reads, and answers in this shape.
pub struct Question {
    pub schema: Value,
    pub env: Vec<(String, String)>,
}

impl Run {
    /// Goes on from `earlier`, which is empty for a new Run, with `first`.
    pub fn open(
        context: &Rc<Context>,
        repo: Rc<Repo>,
        settings: Rc<Settings>,
        folder: RunFolder,
        mut earlier: Vec<Entry>,
        first: Event,
    ) -> Result<Self> {
        let entry = Entry { at: Timestamp::now(), event: first };
        let mut journal = Journal::open(&folder.journal())?;
        journal.append(&entry)?;
        earlier.push(entry);
        let Some(state) = State::replay(&earlier) else {
            bail!("the Journal does not begin with a start")
        };
        let story: Vec<_> = story::lines(&earlier, &state.plan).collect();
        let run = Self {
            context: Rc::clone(context),
            repo,
            settings,
            plan: Rc::clone(&state.plan),
            folder,
            tracker: context.terminal.track(&state.plan.number.to_string()),
            validated: Default::default(),
            journal: journal.into(),
            state: state.into(),
            story: story.into(),
        };
        run.story().last().inspect(|(_, line)| run.say(line));
        Ok(run)
    }

    /// Never held across an await: the Completion gate records while the driver does.
    pub fn state(&self) -> Ref<'_, State> {
        self.state.borrow()
    }

    pub fn progress(&self) -> Ref<'_, Progress> {
        Ref::map(self.state(), |state| &state.progress)
    }

    pub fn story(&self) -> Ref<'_, Vec<(Timestamp, String)>> {
        self.story.borrow()
    }

    /// The state takes the event in even when the Journal cannot, so that the ending is true.
    pub fn record(&self, event: Event) -> Result<()> {
        let entry = Entry { at: Timestamp::now(), event };
        let written = self.journal.borrow_mut().append(&entry);
        self.state.borrow_mut().apply(&entry);
        if let Some(line) = story::line(&entry.event, &self.plan) {
            // An ending is told in full by whoever started the Run.
            if !matches!(entry.event, Event::Ended { .. }) {
                self.say(&line);
            }
            self.story.borrow_mut().push((entry.at, line));
        }
        written
    }

    pub fn say(&self, line: &str) {
        self.context.terminal.say(&format!("{} {line}", self.plan.number));
    }

    /// For a failure that must not decide how the Run ends.
    pub fn shrug<T>(&self, what: &str, result: Result<T, impl Into<anyhow::Error>>) -> Option<T> {
        result.map_err(|error| self.say(&format!("Could not {what}: {:#}", error.into()))).ok()
    }

    pub fn sandbox(&self, checkout: &Checkout) -> Result<Option<Sandbox>> {
        self.context.sandbox(&self.settings, checkout, &self.folder.evidence())
    }

    pub async fn session(
        &self,
        kind: SessionKind,
        prompt: String,
        checkout: &Checkout,
        question: Option<Question>,
    ) -> Result<SessionResult> {
        let agent = self.context.agent(&self.settings).await?;
        let (sandbox, transcript) =
            (self.sandbox(checkout)?, self.folder.new_log(&kind.to_string())?);
        let spent = self.progress().usage.cost_usd.unwrap_or_default();
        // The Completion gate runs beside CI, which keeps the Run's live line.
        let beside = (kind == SessionKind::Validate)
            .then(|| self.context.terminal.track(&self.plan.number.to_string()));
        let tracker = beside.as_ref().unwrap_or(&self.tracker);
        let (schema, env) = question.map(|question| (question.schema, question.env)).unzip();
        let session = Session {
            kind,
            prompt,
            cwd: &checkout.worktree,
            sandbox: sandbox.as_ref(),
            schema,
            env: env.unwrap_or_default(),
            transcript: &transcript,
            cost_left: self.settings.agent.max_cost.map(|most| most - spent),
            stop: &self.context.stop,
        };
        self.record(Event::SessionStarted {
            kind,
            agent: self.settings.agent.name,
            transcript: transcript.clone(),
        })?;
        let step = format!("{kind} session");
        let result = agent.run(session, |notice| match notice {
            Notice::WaitingForSlot => tracker.step("waiting for a free agent"),
            Notice::Started => tracker.step(&step),
            Notice::Action(action) => tracker.detail(&action),
            Notice::Waiting { until, why } => {
                tracker.step("waiting for the agent's limit");
                self.shrug("record a wait", self.record(Event::SessionWaiting { until, why }));
            }
            Notice::Resumed => {
                tracker.step(&step);
                self.shrug("record a wait", self.record(Event::SessionResumed));
            }
        });
        let result = result.await;
        let message = crate::text::clip(&result.message, 20_000).into_owned();
        self.record(Event::SessionEnded {
            kind,
            finished: result.outcome == SessionOutcome::Finished,
            usage: result.usage,
            message,
        })?;
        Ok(result)
    }

    /// Code that nobody has reviewed, ready to run in a checkout.
    pub fn unreviewed(
        &self,
        script: &str,
        checkout: &Checkout,
        sandbox: Option<&Sandbox>,
    ) -> Command {
        let command = Command::shell(script).cwd(&checkout.worktree).sandbox(sandbox);
        command.supervised().without_credentials().stop_on(&self.context.stop)
    }

    /// Runs the repository's set-up command, if it has one.
    pub async fn set_up(&self, checkout: &Checkout, log: &Path) -> Result<()> {
        let settings = &self.settings.setup;
        let Some(script) = &settings.command else { return Ok(()) };
        let command = self
            .unreviewed(script, checkout, self.sandbox(checkout)?.as_ref())
            .deadline(settings.timeout);
        match shell::logged(command, log, |_| {}).await? {
            Ran { end: End::Exited(0), .. } => Ok(()),
            Ran { end, tail } => bail!(Problem::new(
                format!("the set-up command {end}: {}", shell::last_lines(&tail, 5)),
                format!("Mend setup.command. Its output is in {}.", log.display()),
            )),
        }
    }
}
