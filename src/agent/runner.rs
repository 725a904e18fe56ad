//! Takes a session to its end: through the queue for a slot, usage limits and overloads.

use std::cell::RefCell;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::attempt::{Attempt, short};
use super::cli::{self, Cli, UsageCovers};
use super::reading::{Progress, Reading, Trouble};
use super::{
    AgentName, AgentSettings, Notice, Session, SessionKind, SessionOutcome, SessionResult, Usage,
    answer,
};
use crate::problem::Problem;
use crate::process::End;
use crate::text::duration;

/// How often the back-off doubles: from 30 s, up to 16 minutes.
const DOUBLINGS: u32 = 5;
/// Timers stand still while a laptop sleeps, so a wait looks at the clock this often.
const CLOCK_CHECK: Duration = Duration::from_secs(30);

/// One for the process, shared by all its Runs.
pub struct Agent {
    pub(super) settings: AgentSettings,
    slots: Semaphore,
    /// A usage limit is the account's, so every session waits for it.
    limit: RefCell<Option<Wait>>,
}

#[derive(Clone)]
struct Wait {
    until: Timestamp,
    why: String,
}

/// What a session has used and learnt over its attempts.
#[derive(Default)]
struct Tally {
    /// Of conversations that were given up, and of the present one.
    earlier: Usage,
    present: Usage,
    worked: Duration,
    waited: Duration,
    /// Waits since the agent last got anything done.
    setbacks: u32,
    resume: Option<String>,
    last: Reading,
    broke_down: bool,
}

impl Tally {
    fn usage(&self) -> Usage {
        let mut usage = self.earlier;
        usage += self.present;
        usage
    }

    fn start_over(&mut self) {
        (self.earlier, self.present, self.resume) = (self.usage(), Usage::default(), None);
    }
}

impl Agent {
    pub fn new(settings: &AgentSettings) -> Result<Self, Problem> {
        let agent = Self {
            settings: settings.clone(),
            slots: Semaphore::new(settings.parallel.get().min(Semaphore::MAX_PERMITS)),
            limit: RefCell::default(),
        };
        let no_command = settings.command.as_ref().is_none_or(|script| script.trim().is_empty());
        if settings.name == AgentName::Command && no_command {
            return Err(Problem::new(
                "the agent is `command`, but agent.command is not set",
                "Set agent.command to a shell command that reads its prompt from stdin.",
            ));
        }
        for (key, is_positive) in [
            ("timeout", !settings.timeout.is_zero()),
            ("idle_timeout", !settings.idle_timeout.is_zero()),
            ("backoff", !settings.backoff.is_zero()),
            ("max_cost", settings.max_cost.is_none_or(|usd| usd > 0.0 && usd.is_finite())),
        ] {
            if !is_positive {
                let cause = format!("agent.{key} must be more than zero");
                return Err(Problem::new(cause, format!("Raise agent.{key}, or remove it.")));
            }
        }
        if settings.max_cost.is_some() && !agent.cli().is_some_and(|cli| cli.reports_cost) {
            return Err(Problem::new(
                format!("agent.max_cost cannot be kept: {} does not report its cost", agent.name()),
                "Remove agent.max_cost, and set a limit with the model's provider.",
            ));
        }
        Ok(agent)
    }

    pub fn name(&self) -> &str {
        self.cli().map_or("command", |cli| cli.program)
    }

    pub(super) fn cli(&self) -> Option<&'static Cli> {
        cli::named(self.settings.name)
    }

    pub async fn run(&self, session: Session<'_>, mut notify: impl FnMut(Notice)) -> SessionResult {
        let mut tally = Tally::default();
        let outcome = self.see_through(&session, &mut tally, &mut notify).await;
        let usage = tally.usage();
        let Reading { message, structured, .. } = tally.last;
        SessionResult {
            outcome: outcome.unwrap_or_else(SessionOutcome::Failed),
            answer: structured.or_else(|| answer::find(&message, session.schema.as_ref())),
            message,
            usage,
            broke_down: tally.broke_down,
        }
    }

    async fn see_through(
        &self,
        session: &Session<'_>,
        tally: &mut Tally,
        notify: &mut impl FnMut(Notice),
    ) -> Result<SessionOutcome, Problem> {
        let _slot = match session.kind {
            // It overlaps with CI, and would add to the Run's time if it queued.
            SessionKind::Validate => None,
            _ => match self.slots.try_acquire() {
                Ok(slot) => Some(slot),
                Err(_) => {
                    notify(Notice::WaitingForSlot);
                    tokio::select! {
                        slot = self.slots.acquire() => slot.ok(),
                        _ = session.stop.wait() => return Ok(SessionOutcome::Stopped),
                    }
                }
            },
        };
        notify(Notice::Started);
        let mut overload = None;
        loop {
            tokio::select! {
                biased;
                _ = session.stop.wait() => return Ok(SessionOutcome::Stopped),
                waited = self.wait_out(overload.take(), tally, notify) => waited?,
            }
            let end = self.attempt(session, tally, notify).await?;
            let (trouble, words) = match (end, tally.last.progress.clone()) {
                (End::Stopped, _) => return Ok(SessionOutcome::Stopped),
                (_, Progress::Finished)
                    if session.schema.is_none() && tally.last.all_edits_refused() =>
                {
                    (Trouble::Refused, String::new())
                }
                // Even if it then failed to exit in time.
                (_, Progress::Finished) => return Ok(SessionOutcome::Finished),
                (End::TimedOut, _) | (_, Progress::Working) => {
                    tally.broke_down = true;
                    return Err(self.out_of_time(session, end));
                }
                (_, Progress::Troubled(trouble, words)) => (trouble, words),
            };
            let name = self.name();
            match trouble {
                Trouble::Limit(reset) => {
                    let wait =
                        self.next_wait(reset, format!("{name} has reached its usage limit"), tally);
                    let mut limit = self.limit.borrow_mut();
                    *limit = limit.take().into_iter().chain([wait]).max_by_key(|wait| wait.until);
                }
                Trouble::Overload => {
                    let why = format!("{name}'s model is overloaded or out of reach");
                    overload = Some(self.next_wait(None, why, tally));
                }
                // The CLI has lost the conversation. The work is still in the worktree.
                Trouble::Other if tally.resume.is_some() && tally.last.tool_calls == 0 => {
                    tally.start_over()
                }
                Trouble::SignedOut => return Err(self.signed_out(&words)),
                Trouble::Budget => return Err(overspent()),
                Trouble::Refused => {
                    return Err(Problem::new(
                        quoting(
                            format!("{name} was refused permission to make its changes"),
                            &words,
                        ),
                        format!(
                            "Allow edits and shell commands in {name}'s own settings, then run the same command again."
                        ),
                    ));
                }
                Trouble::Other => {
                    tally.broke_down = true;
                    return Err(Problem::new(
                        quoting(format!("the {} session failed", session.kind), &words),
                        format!(
                            "Read {}, then run the same command again.",
                            session.transcript.display()
                        ),
                    ));
                }
            }
        }
    }

    async fn attempt(
        &self,
        session: &Session<'_>,
        tally: &mut Tally,
        notify: &mut impl FnMut(Notice),
    ) -> Result<End, Problem> {
        let spent = tally.usage().cost_usd.unwrap_or_default();
        let cost_left = session.cost_left.map(|left| left - spent);
        if cost_left.is_some_and(|left| left <= 0.0) {
            return Err(overspent());
        }
        let attempt = Attempt {
            settings: &self.settings,
            session,
            resume: tally.resume.as_deref(),
            time_left: self.settings.timeout.saturating_sub(tally.worked),
            cost_left,
        };
        let began = Instant::now();
        let (end, reading) = attempt.run(notify).await.map_err(|error| {
            let cause = format!("the {} session could not start: {error:#}", session.kind);
            Problem::new(cause, "Run `thirdshift doctor`, then the same command again.")
        })?;
        tally.worked += began.elapsed();
        if self.cli().is_some_and(|cli| cli.usage == UsageCovers::AllAttempts) {
            tally.present = tally.present.max(reading.usage);
        } else {
            tally.present += reading.usage;
        }
        if reading.tool_calls > 0 {
            tally.setbacks = 0;
            tally.resume.clone_from(&reading.session_id);
        }
        // A conversation in which nothing was done is not worth resuming, and may not have been saved.
        if tally.resume.is_none() {
            tally.start_over();
        }
        tally.last = reading;
        Ok(end)
    }

    fn next_wait(&self, reset: Option<Timestamp>, why: String, tally: &mut Tally) -> Wait {
        let now = Timestamp::now();
        let (from, span) = match reset.filter(|&reset| reset > now) {
            // The provider's clock may be behind this one.
            Some(reset) => (reset, Duration::from_secs(1)),
            None => (now, self.settings.backoff.saturating_mul(1 << tally.setbacks.min(DOUBLINGS))),
        };
        tally.setbacks += 1;
        let until = from.checked_add(span).unwrap_or(Timestamp::MAX);
        Wait { until, why }
    }

    /// Waits for this session's overload, and for a usage limit that any session has met.
    async fn wait_out(
        &self,
        overload: Option<Wait>,
        tally: &mut Tally,
        notify: &mut impl FnMut(Notice),
    ) -> Result<(), Problem> {
        let left =
            |until: Timestamp| Duration::try_from(until.duration_since(Timestamp::now())).ok();
        let mut has_waited = false;
        loop {
            let waits = overload.clone().into_iter().chain(self.limit.borrow().clone());
            let latest = waits.max_by_key(|wait| wait.until);
            let Some((span, Wait { until, why })) =
                latest.and_then(|wait| Some((left(wait.until)?, wait)))
            else {
                break;
            };
            tally.waited += span;
            if tally.waited > self.settings.limit_wait {
                let cap = duration(self.settings.limit_wait);
                return Err(Problem::new(
                    format!(
                        "{why}, and waiting another {} would pass agent.limit_wait ({cap})",
                        duration(span)
                    ),
                    format!(
                        "Run the same command again after {}, or raise agent.limit_wait.",
                        until.strftime("%F %R UTC")
                    ),
                ));
            }
            notify(Notice::Waiting { until, why });
            while let Some(span) = left(until) {
                sleep(span.min(CLOCK_CHECK)).await;
            }
            has_waited = true;
        }
        if has_waited {
            notify(Notice::Resumed);
        }
        Ok(())
    }

    fn out_of_time(&self, session: &Session, end: End) -> Problem {
        let (what, key, limit) = match end {
            End::Idle => ("was silent for", "idle_timeout", self.settings.idle_timeout),
            _ => ("timed out after", "timeout", self.settings.timeout),
        };
        Problem::new(
            format!("the {} session {what} {}", session.kind, duration(limit)),
            format!("Run the same command again to carry on, or first raise agent.{key}."),
        )
    }
}

fn overspent() -> Problem {
    Problem::new(
        "the Run has reached its spending cap",
        "Raise agent.max_cost, or run the same command again to carry on with a new budget.",
    )
}

pub(super) fn quoting(cause: String, words: &str) -> String {
    match short(words, 500) {
        words if words.is_empty() => cause,
        words => format!("{cause}: {words}"),
    }
}
