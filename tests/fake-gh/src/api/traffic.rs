//! The record of every request, and the faults that a scenario lays in their way.

use std::fmt;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::Reply;
use crate::hub::{Event, Hub};

/// What a request to the API or to git's transport is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Op {
    /// A read of the CI on a commit.
    Look,
    /// A job's log.
    Log,
    /// Any other read of the API.
    Read,
    Fetch,
    /// A push that takes, renews or lets go of a Claim.
    Claim,
    Push,
    DeleteBranch,
    OpenPull,
    EditPull,
    MarkReady,
    MakeDraft,
    Rerun,
    Merge,
    Enqueue,
    Comment,
    EditComment,
    Label,
    Unlabel,
    FileIssue,
    CloseIssue,
    /// A sub-issue or a blocker is added.
    Link,
}

impl Op {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Look | Self::Log | Self::Read | Self::Fetch)
    }

    pub fn is_git(self) -> bool {
        matches!(self, Self::Fetch | Self::Claim | Self::Push | Self::DeleteBranch)
    }
}

#[derive(Debug, Clone)]
pub struct Record {
    pub at: Instant,
    pub op: Op,
    /// `POST repos/acme/widgets/pulls`, or `push refs/heads/topic`.
    pub line: String,
    pub body: Value,
    pub fault: Option<Fault>,
    /// None for a request that got no reply.
    pub status: Option<u16>,
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = self.status.map_or("---".to_owned(), |status| status.to_string());
        write!(f, "{status} {:12} {}", format!("{:?}", self.op), self.line)?;
        if let Some(fault) = self.fault {
            write!(f, " [{fault:?}]")?;
        }
        match self.body["query"].as_str() {
            Some(query) => write!(
                f,
                " {:.90}",
                query.splitn(3, '{').last().unwrap_or(query).replace('\n', " ")
            ),
            None if self.body.is_null() => Ok(()),
            None => write!(f, " {:.160}", self.body.to_string()),
        }
    }
}

/// Some of the requests. An [`Op`] and a piece of text convert to it.
#[derive(Debug, Clone, Copy)]
pub enum Select {
    Any,
    Api,
    Git,
    Writes,
    Op(Op),
    /// Those with this text in their line or their body.
    Containing(&'static str),
}

impl From<Op> for Select {
    fn from(op: Op) -> Self {
        Self::Op(op)
    }
}

impl From<&'static str> for Select {
    fn from(text: &'static str) -> Self {
        Self::Containing(text)
    }
}

impl Select {
    fn takes(self, record: &Record) -> bool {
        match self {
            Self::Any => true,
            Self::Api => !record.op.is_git(),
            Self::Git => record.op.is_git(),
            Self::Writes => record.op.writes(),
            Self::Op(op) => record.op == op,
            Self::Containing(text) => {
                record.line.contains(text) || record.body.to_string().contains(text)
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// A 502 with no effect. For git, a dropped connection.
    BadGateway,
    /// The same, but after the effect.
    LoseReply,
    /// This status and message. For a push, a rejection with the message.
    Refuse(u16, &'static str),
    /// From this request on, the secondary limit turns the whole API away for so long.
    RateLimit(Duration),
    /// The same for the hourly quota.
    QuotaSpent(Duration),
    /// No effect, and no reply.
    Hang,
    /// SIGKILL for the latest command, and no effect.
    KillBefore,
    /// SIGKILL for the latest command, after the effect.
    KillAfter,
}

/// A fault and the requests that meet it: by default, the next one that is selected.
#[derive(Debug)]
pub struct Trouble {
    select: Select,
    fault: Fault,
    spared: usize,
    times: usize,
    lasts: Option<Duration>,
    began: Option<Instant>,
}

impl Trouble {
    /// Begins with the `n`-th selected request from now.
    pub fn at(&mut self, n: usize) -> &mut Self {
        self.spared = n - 1;
        self
    }

    pub fn times(&mut self, times: usize) -> &mut Self {
        self.times = times;
        self
    }

    /// Until [`Hub::mend`].
    pub fn always(&mut self) -> &mut Self {
        self.times(usize::MAX)
    }

    /// Counted from the first request that meets it.
    pub fn lasting(&mut self, length: Duration) -> &mut Self {
        self.lasts = Some(length);
        self.always()
    }

    fn strike(&mut self, record: &Record) -> Option<Fault> {
        let over =
            self.began.zip(self.lasts).is_some_and(|(began, lasts)| began.elapsed() >= lasts);
        if over || self.times == 0 || !self.select.takes(record) {
            return None;
        } else if self.spared > 0 {
            self.spared -= 1;
            return None;
        }
        self.times -= 1;
        self.began.get_or_insert(record.at);
        Some(self.fault)
    }
}

#[derive(Default)]
pub(crate) struct Traffic {
    pub records: Vec<Record>,
    pub rest_points: u64,
    pub graphql_points: u64,
    troubles: Vec<Trouble>,
    limit: Option<(Timestamp, Fault)>,
}

impl Hub {
    pub fn fault(&mut self, select: impl Into<Select>, fault: Fault) -> &mut Trouble {
        let troubles = &mut self.traffic.troubles;
        troubles.push(Trouble {
            select: select.into(),
            fault,
            spared: 0,
            times: 1,
            lasts: None,
            began: None,
        });
        troubles.last_mut().unwrap()
    }

    /// Ends all faults.
    pub fn mend(&mut self) {
        self.traffic.troubles.clear();
        self.traffic.limit = None;
    }

    /// The requests so far, whatever became of them.
    pub fn requests(&self, select: impl Into<Select>) -> Vec<Record> {
        let select = select.into();
        self.traffic.records.iter().filter(|record| select.takes(record)).cloned().collect()
    }

    /// The quota used so far, REST's and GraphQL's together.
    pub fn points(&self) -> u64 {
        self.traffic.rest_points + self.traffic.graphql_points
    }

    /// Records a request, and gives its position and the fault that it meets.
    pub(super) fn arrive(&mut self, op: Op, line: String, body: Value) -> (usize, Option<Fault>) {
        self.emit(Event::Before(op));
        self.tick();
        let mut record = Record { at: Instant::now(), op, line, body, fault: None, status: None };
        let fault = self.traffic.troubles.iter_mut().find_map(|trouble| trouble.strike(&record));
        match fault {
            Some(Fault::KillBefore) => self.signal(Signal::KILL),
            Some(limit @ (Fault::RateLimit(length) | Fault::QuotaSpent(length))) => {
                self.traffic.limit = Some((Timestamp::now() + length, limit));
            }
            _ => {}
        }
        record.fault = fault;
        self.traffic.records.push(record);
        (self.traffic.records.len() - 1, fault)
    }

    pub(crate) fn kill_after(&self, fault: Option<Fault>) {
        if fault == Some(Fault::KillAfter) {
            self.signal(Signal::KILL);
        }
    }

    /// The reply while a rate limit holds.
    pub(super) fn limited(&self, is_graphql: bool) -> Option<Reply> {
        let now = Timestamp::now();
        let (until, limit) = self.traffic.limit.filter(|(until, _)| *until > now)?;
        if let Fault::RateLimit(_) = limit {
            let reply = Reply::json(
                403,
                &json!({ "message": "You have exceeded a secondary rate limit." }),
            );
            return Some(reply.with("Retry-After", until.duration_since(now).as_secs() + 1));
        }
        let message = "API rate limit exceeded";
        let reply = match is_graphql {
            true => Reply::json(
                200,
                &json!({ "errors": [{ "type": "RATE_LIMITED", "message": message }] }),
            ),
            false => Reply::json(403, &json!({ "message": message })),
        };
        Some(
            reply.with("X-Ratelimit-Remaining", 0).with("X-Ratelimit-Reset", until.as_second() + 1),
        )
    }
}
