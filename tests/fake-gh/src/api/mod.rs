//! The core that both doors lead to: a request goes in, and a reply comes out.

mod graphql;
mod rest;
mod schema;
mod traffic;
mod transport;
mod views;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use traffic::Traffic;
pub use traffic::{Fault, Op, Record, Select, Trouble};

use crate::hub::{Breach, Event, Hub, REPOSITORY, Refusal};

/// The token that the stage gives to gh. Any other is rejected.
pub(crate) const TOKEN: &str = "dummy-token";
pub(crate) const ACTIONS_APP: u64 = 15368;
pub(crate) const OTHER_APP: u64 = 4242;
const NO_ACCESS: &str = "Resource not accessible by personal access token";
/// The repository's path under any name.
const BY_ID: &str = "repositories/1/";
const HOURLY_QUOTA: u64 = 5000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Request {
    /// As people write it: `github.com`, not its API's host.
    pub host: String,
    pub method: String,
    /// With its query, and no leading slash.
    pub path: String,
    pub token: Option<String>,
    pub etag: Option<String>,
    pub body: Value,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    #[serde(skip)]
    pub body: Vec<u8>,
}

impl Reply {
    pub fn text(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }.with("Content-Type", "text/plain")
    }

    fn json(status: u16, body: &Value) -> Self {
        let body = body.to_string().into_bytes();
        Self { status, headers: Vec::new(), body }
            .with("Content-Type", "application/json; charset=utf-8")
    }

    fn with(mut self, name: &str, value: impl ToString) -> Self {
        if self.header(name).is_none() {
            self.headers.push((name.to_owned(), value.to_string()));
        }
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    fn bad_gateway() -> Self {
        Self::text(502, "<html><body><h1>502 Bad Gateway</h1></body></html>")
    }
}

impl From<Refusal> for Reply {
    fn from(Refusal(status, message): Refusal) -> Self {
        let body = match status {
            422 => {
                json!({ "message": "Validation Failed", "errors": [{ "code": "custom", "message": message }] })
            }
            _ => json!({ "message": message }),
        };
        Self::json(status, &body)
    }
}

impl Hub {
    /// The reply, unless the request is to hang.
    pub(crate) fn serve(&mut self, request: &Request) -> Option<Reply> {
        if let Some(job) = request.path.strip_prefix("blob/") {
            return Some(self.blob(job));
        }
        if let Some(rest) = request.path.strip_prefix(BY_ID) {
            let path = format!("repos/{REPOSITORY}/{rest}");
            return self.serve_here(&Request { path, ..request.clone() });
        }
        match request.path.strip_prefix(&format!("repos/{REPOSITORY}/")) {
            Some(rest) if self.renamed && !request.body.is_null() => {
                let moved = Reply::json(307, &json!({ "message": "Moved Permanently" }));
                Some(moved.with("Location", format!("https://api.{}/{BY_ID}{rest}", self.host)))
            }
            _ => self.serve_here(request),
        }
    }

    fn serve_here(&mut self, request: &Request) -> Option<Reply> {
        // As gh sends it when the product is killed before it has written the body.
        if request.body.is_null() && !matches!(request.method.as_str(), "GET" | "DELETE") {
            return Some(Refusal(400, "Problems parsing JSON".to_owned()).into());
        }
        let query = request.body["query"].as_str().filter(|_| request.path == "graphql");
        let op = query.map_or_else(|| rest::op(request), graphql::op);
        let line = format!("{} {}", request.method, request.path);
        let (record, fault) = self.arrive(op, line, request.body.clone());
        let reply = match (fault, self.limited(query.is_some())) {
            (Some(Fault::Hang | Fault::KillBefore), _) => return None,
            (Some(Fault::BadGateway), _) => Reply::bad_gateway(),
            (Some(Fault::Refuse(status, message)), _) if query.is_some() && status != 401 => {
                graphql::refusal(status, message)
            }
            (Some(Fault::Refuse(status, message)), _) => Refusal(status, message.to_owned()).into(),
            (_, Some(limited)) => limited,
            _ => self.answer(request, op, query.is_some()),
        };
        self.kill_after(fault);
        let reply = if fault == Some(Fault::LoseReply) { Reply::bad_gateway() } else { reply };
        self.traffic.records[record].status = Some(reply.status);
        let used =
            if query.is_some() { self.traffic.graphql_points } else { self.traffic.rest_points };
        let reply = reply.with("X-Ratelimit-Limit", HOURLY_QUOTA);
        let reply = reply.with("X-Ratelimit-Remaining", HOURLY_QUOTA.saturating_sub(used).max(1));
        Some(reply.with("X-Ratelimit-Reset", self.now().as_second() + 3600))
    }

    fn answer(&mut self, request: &Request, op: Op, is_graphql: bool) -> Reply {
        if !request.host.eq_ignore_ascii_case(&self.host) {
            return self.unmodelled(format!("the host {}", request.host)).into();
        } else if request.token.as_deref() != Some(TOKEN) {
            return Refusal(401, "Bad credentials".to_owned()).into();
        }
        let reply = if is_graphql { self.graphql(&request.body) } else { self.rest(request) };
        self.clock.reads += u64::from(!op.writes());
        self.clock.looks += u64::from(op == Op::Look);
        self.emit(Event::After(op));
        reply
    }

    fn unmodelled(&mut self, what: String) -> Refusal {
        self.breach(Breach::Unmodelled, what);
        Refusal(404, "Not Found".to_owned())
    }
}
