//! Sending requests through `gh api`: deadlines, back-off, rate limits and pages.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::io::Write;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::reply::{Answer, Reply, classify};
use super::{Error, GitHub, Result};
use crate::ids::JobId;
use crate::patience::{Patience, interruptible, pause};
use crate::process::{Command, LaunchError, Pipe};
use crate::text;

const MINUTE: Duration = Duration::from_secs(60);
const PAGE: usize = 100;

/// What all Runs of the process share about their use of GitHub.
pub struct Traffic {
    slots: Semaphore,
    quiet_until: Cell<Instant>,
    recent_writes: RefCell<VecDeque<Instant>>,
    /// Until GitHub has answered once, no connection means a wrong host rather than an outage.
    ever_answered: Cell<bool>,
    /// Replies by path. An unchanged one costs no quota.
    tagged: RefCell<HashMap<String, Reply>>,
}

impl Default for Traffic {
    fn default() -> Self {
        Self {
            slots: Semaphore::new(8),
            quiet_until: Cell::new(Instant::now()),
            recent_writes: RefCell::default(),
            ever_answered: Cell::new(false),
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
        Request { method, path, body, etag: None, writes: method != "GET" }
    }

    pub(super) fn graphql(query: &str, variables: Value) -> Request {
        Request {
            method: "POST",
            path: "graphql".to_owned(),
            body: Some(json!({ "query": query, "variables": variables })),
            etag: None,
            writes: query.starts_with("mutation"),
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
        if tagged.len() >= 32 {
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
        let mut items = Vec::new();
        for page in 1.. {
            let mut body: Value =
                self.get(&format!("{path}{joint}per_page={PAGE}&page={page}")).await?;
            let total = body["total_count"].as_u64();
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
            if let Some(found) = look().await? {
                return Ok(found);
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
        let hopeless = !self.traffic.ever_answered.get() && patience.tries >= 3;
        match !hopeless && patience.again(&self.stop).await {
            true => Ok(()),
            false => Err(Error::Unreachable { host: self.repository.host.clone(), why }),
        }
    }

    /// Sends once, apart from tries that a rate limit turned away.
    pub(super) async fn send_once(&self, request: &Request) -> Result<Reply> {
        let mut command = self.api().args(["--include", "--method", request.method]);
        if let Some(etag) = &request.etag {
            command = command.args(["--header", &format!("If-None-Match: {etag}")]);
        }
        if let Some(body) = &request.body {
            command = command.args(["--input", "-"]).stdin(body.to_string());
        }
        let (timeout, backoff) = {
            let settings = self.settings.borrow();
            (settings.timeout, settings.backoff)
        };
        let command = command.arg(&request.path).deadline(timeout);
        for turned_away in 0..8 {
            if request.writes {
                self.pace_write().await;
            }
            let _slot = self.traffic.slots.acquire().await;
            self.keep_quiet().await?;
            let output = interruptible(command.clone(), &self.stop).output().await?;
            tracing::debug!("gh api {} {}: {}", request.method, request.path, output.end);
            let answer = classify(&output, &self.repository.host, Timestamp::now());
            if !matches!(answer, Answer::Lost { connected: false, .. }) {
                self.traffic.ever_answered.set(true);
            }
            match answer {
                Answer::Good(reply) => return Ok(reply),
                Answer::Refused(error) => return Err(error),
                Answer::Lost { why, .. } => return Err(Error::Lost(why)),
                Answer::Limited(quiet) => {
                    self.fall_quiet(quiet.unwrap_or(backoff * (60 << turned_away.min(3))))
                }
            }
        }
        Err(self.rate_limited())
    }

    fn api(&self) -> Command {
        gh().args(["api", "--hostname", &self.repository.host])
    }

    fn rate_limited(&self) -> Error {
        Error::Unreachable {
            host: self.repository.host.clone(),
            why: "its rate limit holds".to_owned(),
        }
    }

    fn fall_quiet(&self, length: Duration) {
        let (now, until) = (Instant::now(), self.traffic.quiet_until.get());
        if until <= now {
            self.terminal
                .say(&format!("GitHub's rate limit asks for {} of quiet", text::duration(length)));
        }
        self.traffic.quiet_until.set(until.max(now + length));
    }

    async fn keep_quiet(&self) -> Result<()> {
        while let Some(left) = self.traffic.quiet_until.get().checked_duration_since(Instant::now())
        {
            if !pause(left, &self.stop).await {
                return Err(self.rate_limited());
            }
        }
        Ok(())
    }

    /// Books the next free moment within GitHub's secondary limit on writes, and waits for it.
    async fn pace_write(&self) {
        let now = Instant::now();
        let turn = {
            let mut recent = self.traffic.recent_writes.borrow_mut();
            let full = recent.len() >= self.settings.borrow().writes_per_minute.get();
            let oldest = full.then(|| recent.pop_front()).flatten();
            let turn = oldest.map_or(now, |oldest| now.max(oldest + MINUTE));
            recent.push_back(turn);
            turn
        };
        if turn > now {
            pause(turn - now, &self.stop).await;
        }
    }

    /// Streams a finished job's log into a file.
    pub async fn download_log(
        &self,
        job: JobId,
        to: &Path,
        deadline: Duration,
    ) -> anyhow::Result<()> {
        let path = self.rest("GET", &format!("actions/jobs/{}/logs", job.0), None).path;
        // Newer gh withholds a coloured log without this flag, and older gh does not know it.
        let mut flag = Some("--allow-escape-sequences");
        let mut patience = self.patience();
        loop {
            let (mut file, mut written, mut said) =
                (std::fs::File::create(to)?, Ok(()), Vec::new());
            let slot = self.traffic.slots.acquire().await;
            self.keep_quiet().await?;
            let command = self.api().args(flag).arg(&path).deadline(deadline);
            let command = command.idle_deadline(self.settings.borrow().timeout).stop_on(&self.stop);
            let end = command.stream(|pipe, bytes| {
                match pipe {
                    Pipe::Stdout => written = file.write_all(bytes),
                    Pipe::Stderr => said.extend(bytes),
                }
                if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
            let end = end.await?;
            drop(slot);
            written?;
            let said = String::from_utf8_lossy(&said);
            if end == crate::process::End::Exited(0) {
                return Ok(());
            } else if said.contains("unknown flag") && flag.take().is_some() {
                continue;
            }
            // A log can show a little after its job ends. A Repair does not wait long for one.
            let tries = if said.contains("HTTP 4") { 3 } else { 7 };
            if patience.tries >= tries || !patience.again(&self.stop).await {
                anyhow::bail!("gh {end}: {}", text::clip(said.trim(), 200));
            }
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
