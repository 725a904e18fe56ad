//! Sending requests through `gh api`: deadlines, back-off, rate limits and pages.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::reply::{Answer, Reply, classify};
use super::{Error, GitHub, Result};
use crate::patience::{Patience, interruptible, pause};
use crate::process::{Command, LaunchError};
use crate::text;

const MINUTE: Duration = Duration::from_secs(60);
const PAGE: usize = 100;
const MOST_TAGGED: usize = 128;
/// As many pauses as GitHub gets to show a write in its reads: half a minute's worth by default.
pub(super) const LAG: u32 = 5;

/// What all Runs of the process share about their use of GitHub.
pub struct Traffic {
    slots: Semaphore,
    quiet_until: Cell<Instant>,
    recent_writes: RefCell<VecDeque<Instant>>,
    recent_creations: RefCell<VecDeque<Instant>>,
    contact: Cell<Contact>,
    /// Replies by path. An unchanged one costs no quota.
    tagged: RefCell<HashMap<String, Reply>>,
}

/// How things have gone with GitHub, which says how much patience a failure deserves.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Contact {
    /// No connection so far means a wrong host rather than an outage.
    None,
    Reached,
    /// The token has been accepted.
    Served,
    /// One outage has outlasted all patience, so the ending does not wait it out again.
    GivenUp,
}

impl Default for Traffic {
    fn default() -> Self {
        Self {
            slots: Semaphore::new(8),
            quiet_until: Cell::new(Instant::now()),
            recent_writes: RefCell::default(),
            recent_creations: RefCell::default(),
            contact: Cell::new(Contact::None),
            tagged: RefCell::default(),
        }
    }
}

pub struct Request {
    method: &'static str,
    path: String,
    body: Option<Value>,
    etag: Option<String>,
    writes: bool,
    perishable: bool,
}

impl Request {
    /// It rests on what was true a moment ago, so it is not sent after waiting for a rate limit.
    pub fn perishable(self) -> Self {
        Self { perishable: true, ..self }
    }
}

pub(super) fn typed<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|error| Error::Unexpected(error.to_string()))
}

/// gh, in an environment that the user's shell cannot disturb.
pub fn gh() -> Command {
    let disturbing =
        ["CLICOLOR_FORCE", "GH_FORCE_TTY", "GH_DEBUG", "DEBUG", "GH_REPO", "GH_PAGER", "PAGER"];
    (disturbing.into_iter().fold(Command::new("gh"), Command::env_remove))
        .env("NO_COLOR", "1")
        .env("GH_PROMPT_DISABLED", "1")
        .env("GH_NO_UPDATE_NOTIFIER", "1")
}

impl GitHub {
    /// A REST request on this repository.
    pub(super) fn rest(&self, method: &'static str, path: &str, body: Option<Value>) -> Request {
        let path = format!("repos/{}/{path}", self.repository);
        Request { method, path, body, etag: None, writes: method != "GET", perishable: false }
    }

    pub(super) fn graphql(query: &str, variables: Value) -> Request {
        Request {
            method: "POST",
            path: "graphql".to_owned(),
            body: Some(json!({ "query": query, "variables": variables })),
            etag: None,
            writes: query.starts_with("mutation"),
            perishable: false,
        }
    }

    /// Reads `fields` of this repository. `variables` are `(name, GraphQL type, value)`.
    pub(super) async fn query<T: DeserializeOwned>(
        &self,
        fields: &str,
        variables: &[(&str, &str, Value)],
    ) -> Result<T> {
        let mut values = json!({ "owner": self.repository.owner, "name": self.repository.name });
        let mut declared = String::from("$owner: String!, $name: String!");
        for (name, kind, value) in variables {
            declared += &format!(", ${name}: {kind}");
            values[name] = value.clone();
        }
        let query = format!(
            "query({declared}) {{ repository(owner: $owner, name: $name) {{ {fields} }} }}"
        );
        let mut reply = self.send(&Self::graphql(&query, values)).await?;
        typed(reply.body["data"]["repository"].take())
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let known = self.traffic.tagged.borrow().get(path).cloned();
        let etag = known.as_ref().and_then(|reply| reply.header("etag")).map(str::to_owned);
        let reply = self.send(&Request { etag, ..self.rest("GET", path, None) }).await?;
        if let (304, Some(known)) = (reply.status, known) {
            return typed(known.body);
        }
        let mut tagged = self.traffic.tagged.borrow_mut();
        if tagged.len() >= MOST_TAGGED {
            tagged.clear();
        }
        tagged.insert(path.to_owned(), reply.clone());
        typed(reply.body)
    }

    /// Every page of a list, which is the whole reply or the field `key` of it.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        key: Option<&str>,
    ) -> Result<Vec<T>> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let (mut items, mut first_total) = (Vec::new(), None);
        for page in 1.. {
            let mut body: Value =
                self.get(&format!("{path}{joint}per_page={PAGE}&page={page}")).await?;
            let total = body["total_count"].as_u64();
            if *first_total.get_or_insert(total) != total {
                return Err(Error::Incomplete);
            }
            let listed: Vec<T> = typed(match key {
                Some(key) => body[key].take(),
                None => body,
            })?;
            let short = listed.len() < PAGE;
            items.extend(listed);
            match total {
                Some(total) if items.len() as u64 >= total => break,
                Some(_) if short => return Err(Error::Incomplete),
                None if short => break,
                _ => {}
            }
        }
        Ok(items)
    }

    /// Sends a request that does no harm when it arrives twice.
    pub(super) async fn send(&self, request: &Request) -> Result<Reply> {
        let mut patience = self.patience();
        loop {
            match self.send_once(request).await {
                Err(Error::Lost(why)) => self.ride_out(&mut patience, why).await?,
                other => return other,
            }
        }
    }

    /// Sends a request that must take effect once. After a lost reply, `look` says whether it did.
    pub(super) async fn create<T: DeserializeOwned>(
        &self,
        request: &Request,
        look: impl AsyncFn() -> Result<Option<T>>,
    ) -> Result<T> {
        let mut patience = self.patience();
        loop {
            match self.send_once(request).await {
                Err(Error::Lost(why)) => self.ride_out(&mut patience, why).await?,
                // The first request may have been slow to show, and now stands in the way.
                Err(refusal) if patience.tries > 1 => return look().await?.ok_or(refusal),
                other => return typed(other?.body),
            }
            if let Some(found) = self.past_lag(2, &look, |found| matches!(found, Ok(None))).await? {
                return Ok(found);
            }
        }
    }

    /// Reads can trail writes, so an answer that `may_lag` is only believed after some pauses.
    pub(super) async fn past_lag<T>(
        &self,
        pauses: u32,
        ask: impl AsyncFn() -> Result<T>,
        may_lag: impl Fn(&Result<T>) -> bool,
    ) -> Result<T> {
        let mut patience = self.patience();
        loop {
            let answer = ask().await;
            if !may_lag(&answer) || patience.tries > pauses || !patience.again(&self.stop).await {
                return answer;
            }
        }
    }

    pub(super) fn patience(&self) -> Patience {
        Patience::new(&self.settings.borrow())
    }

    pub(super) async fn ride_out(&self, patience: &mut Patience, why: String) -> Result<()> {
        if patience.tries == 2 {
            self.terminal.say(&format!("GitHub is not answering ({why}); trying again"));
        }
        let Traffic { contact, quiet_until, .. } = &self.traffic;
        patience.count_from(quiet_until.get());
        let hopeless =
            matches!(contact.get(), Contact::None | Contact::GivenUp) && patience.tries >= 3;
        if !hopeless && patience.again(&self.stop).await {
            return Ok(());
        } else if patience.has_run_out() {
            contact.set(Contact::GivenUp);
        }
        Err(Error::Unreachable { host: self.repository.host.clone(), why })
    }

    /// Sends once, apart from tries that GitHub turned away unread.
    pub(super) async fn send_once(&self, request: &Request) -> Result<Reply> {
        let mut command = self.api().args(["--method", request.method]);
        if let Some(etag) = &request.etag {
            command = command.args(["--header", &format!("If-None-Match: {etag}")]);
        }
        if let Some(body) = &request.body {
            command = command.args(["--input", "-"]).stdin(body.to_string());
        }
        let command = command.deadline(self.settings.borrow().timeout);
        let (mut path, mut patience) = (request.path.clone(), self.patience());
        let (contact, mut turned_away) = (&self.traffic.contact, 0);
        loop {
            if request.writes {
                self.pace_write(request).await;
            }
            let is_held_up = self.traffic.quiet_until.get() > Instant::now();
            let _turn = self.turn().await?;
            if request.perishable && is_held_up {
                return Err(Error::Lost("a rate limit held the request up".to_owned()));
            }
            let output = interruptible(command.clone().arg(&path), &self.stop).output().await?;
            tracing::debug!("gh api {} {path}: {}", request.method, output.end);
            let answer = classify(&output, &self.repository.host, Timestamp::now());
            match (&answer, contact.get()) {
                (Answer::Good(_), _) => contact.set(Contact::Served),
                (Answer::Lost { connected: false, .. }, _) => {}
                (_, Contact::None) => contact.set(Contact::Reached),
                _ => {}
            }
            match answer {
                Answer::Good(reply) => return Ok(reply),
                Answer::Moved(to) if path == request.path && to != path => path = to,
                Answer::Moved(to) => return Err(Error::Unexpected(format!("a redirect to {to}"))),
                // GitHub in trouble rejects good tokens too.
                Answer::Refused(Error::SignedOut(_))
                    if contact.get() == Contact::Served
                        && patience.tries <= LAG
                        && patience.again(&self.stop).await => {}
                Answer::Refused(error) => return Err(error),
                Answer::Lost { why, .. } => return Err(Error::Lost(why)),
                Answer::Limited(_) if turned_away >= 8 && patience.has_run_out() => {
                    return Err(self.rate_limited());
                }
                Answer::Limited(quiet) => {
                    self.fall_quiet(quiet, turned_away);
                    turned_away += 1;
                }
            }
        }
    }

    pub(super) fn api(&self) -> Command {
        gh().args(["api", "--include", "--hostname", &self.repository.host])
    }

    fn rate_limited(&self) -> Error {
        Error::Unreachable {
            host: self.repository.host.clone(),
            why: "its rate limit holds".to_owned(),
        }
    }

    /// The quiet grows for a request that is `turned_away` again: our clock may differ from GitHub's.
    pub(super) fn fall_quiet(&self, asked: Option<Duration>, turned_away: u32) {
        let backoff = self.settings.borrow().backoff;
        let length = match asked {
            Some(asked) => asked.max(backoff * (1 << turned_away.min(6))),
            None => backoff * (60 << turned_away.min(3)),
        };
        let (now, until) = (Instant::now(), self.traffic.quiet_until.get());
        if until <= now {
            self.terminal
                .say(&format!("GitHub's rate limit asks for {} of quiet", text::duration(length)));
        }
        self.traffic.quiet_until.set(until.max(now + length));
    }

    /// Waits until a request may be sent.
    pub(super) async fn turn(&self) -> Result<SemaphorePermit<'_>> {
        let slot = self.traffic.slots.acquire().await.expect("it is never closed");
        while let Some(left) = self.traffic.quiet_until.get().checked_duration_since(Instant::now())
        {
            if !pause(left, &self.stop).await {
                return Err(self.rate_limited());
            }
        }
        Ok(slot)
    }

    /// GitHub's secondary limits allow 180 writes a minute, of which 80 may create content.
    async fn pace_write(&self, request: &Request) {
        let writes = self.settings.borrow().writes_per_minute.get();
        if request.method == "POST" {
            self.take_turn(&self.traffic.recent_creations, writes.div_ceil(2)).await;
        }
        self.take_turn(&self.traffic.recent_writes, writes).await;
    }

    /// Books the next moment at which a minute holds no more than `most`, and waits for it.
    async fn take_turn(&self, recent: &RefCell<VecDeque<Instant>>, most: usize) {
        let now = Instant::now();
        let turn = {
            let mut recent = recent.borrow_mut();
            let oldest = (recent.len() >= most).then(|| recent.pop_front()).flatten();
            let turn = oldest.map_or(now, |oldest| now.max(oldest + MINUTE));
            recent.push_back(turn);
            turn
        };
        if turn > now {
            pause(turn - now, &self.stop).await;
        }
    }
}

impl From<LaunchError> for Error {
    fn from(error: LaunchError) -> Self {
        match error {
            LaunchError::NotFound { .. } => Self::NoGh,
            other => Self::Lost(other.to_string()),
        }
    }
}
