//! What the output of `gh api --include` comes to.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::Error;
use crate::process::{End, Output};
use crate::text;

#[derive(Debug, Clone)]
pub struct Reply {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub body: Value,
}

#[derive(Debug)]
pub enum Answer {
    Good(Reply),
    Refused(Error),
    /// The repository was renamed, and gh cannot follow with a body. This is the path to ask.
    Moved(String),
    /// Turned away by a rate limit, which may say how long to keep quiet.
    Limited(Option<Duration>),
    /// The request may or may not have taken effect.
    Lost {
        why: String,
        connected: bool,
    },
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    fn parse(stdout: &str) -> Option<Self> {
        let mut lines = stdout.split_inclusive('\n');
        let status = lines.next()?.strip_prefix("HTTP/")?.split_whitespace().nth(1)?;
        let headers = (lines.by_ref())
            .map_while(|line| line.split_once(':'))
            .map(|(name, value)| (name.to_owned(), value.trim().to_owned()))
            .collect();
        let body = serde_json::from_str(&lines.collect::<String>()).unwrap_or_default();
        Some(Self { status: status.parse().ok()?, headers, body })
    }

    fn message(&self) -> String {
        let details = self.body["errors"].as_array().into_iter().flatten();
        let parts = std::iter::once(&self.body).chain(details);
        let said: Vec<&str> = parts
            .filter_map(|part| {
                part["message"].as_str().or(part["field"].as_str()).or(part.as_str())
            })
            .collect();
        match said.is_empty() {
            true => format!("HTTP {}", self.status),
            false => text::clip(&said.join(": "), 1000).into_owned(),
        }
    }

    fn quiet_for(&self, now: Timestamp) -> Option<Duration> {
        let number = |name| self.header(name)?.parse::<i64>().ok();
        let reset = || {
            let reset = number("x-ratelimit-reset")?;
            (number("x-ratelimit-remaining")? == 0)
                .then(|| reset.saturating_sub(now.as_second()) + 1)
        };
        let seconds = number("retry-after").or_else(reset)?;
        Some(Duration::from_secs(seconds.clamp(1, 3700).unsigned_abs()))
    }
}

pub fn classify(output: &Output, host: &str, now: Timestamp) -> Answer {
    let signed_out = || Answer::Refused(Error::SignedOut(host.to_owned()));
    let Some(reply) = Reply::parse(&String::from_utf8_lossy(&output.stdout)) else {
        let said = output.stderr_text();
        return match output.end {
            End::Exited(4) => signed_out(),
            End::Exited(_) if said.contains("gh auth login") => signed_out(),
            End::Exited(_) => {
                Answer::Lost { why: text::clip(&said, 300).into_owned(), connected: false }
            }
            end => Answer::Lost { why: format!("gh {end}"), connected: true },
        };
    };
    let message = reply.message();
    let lost = |why| Answer::Lost { why, connected: true };
    let refused = |status, message| Answer::Refused(Error::Refused { status, message });
    let quiet = reply.quiet_for(now);
    let said = message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    let says_limit = says(&["rate limit", "submitted too quickly"]);
    let whole =
        !reply.body.is_null() || reply.status == 304 || (reply.status != 200 && output.success());
    match reply.status {
        401 => signed_out(),
        429 => Answer::Limited(quiet),
        403 if quiet.is_some() => Answer::Limited(quiet),
        403 | 422 if says_limit => Answer::Limited(quiet),
        408 | 500.. => lost(format!("HTTP {}", reply.status)),
        400.. => refused(reply.status, message),
        300..=303 | 307 | 308 => {
            match reply.header("location").and_then(|url| url.split_once("/repositories/")) {
                Some((_, path)) => Answer::Moved(format!("repositories/{path}")),
                None => refused(reply.status, message),
            }
        }
        _ if !whole => lost("the reply was cut short".to_owned()),
        // GraphQL fails with status 200.
        _ => match reply.body["errors"].get(0).map(|error| error["type"].as_str()) {
            None => Answer::Good(reply),
            Some(Some("RATE_LIMITED" | "RATE_LIMIT")) => Answer::Limited(quiet),
            Some(Some("NOT_FOUND")) => refused(404, message),
            Some(Some("FORBIDDEN" | "INSUFFICIENT_SCOPES")) => refused(403, message),
            Some(Some("SERVICE_UNAVAILABLE" | "INTERNAL")) => lost(message),
            Some(None) if says_limit => Answer::Limited(quiet),
            Some(None) if says(&["went wrong", "timeout", "timed out", "timedout", "in time"]) => {
                lost(message)
            }
            // The server's schema lacks something that the query names.
            Some(None) => refused(400, message),
            Some(Some(_)) => refused(422, message),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(stdout: &str) -> Answer {
        let output = Output { end: End::Exited(1), stdout: stdout.into(), stderr: Vec::new() };
        classify(&output, "github.com", Timestamp::from_second(1000).unwrap())
    }

    #[test]
    fn limits_say_how_long_to_keep_quiet() {
        let spent = "X-Ratelimit-Remaining: 0\r\nX-Ratelimit-Reset: 1059\r\n\r\n";
        for (reply, seconds) in [
            ("HTTP/2.0 403 Forbidden\nRetry-After: 40\r\n\r\n{}".to_owned(), Some(40)),
            (format!("HTTP/2.0 403 Forbidden\n{spent}{{}}"), Some(60)),
            (
                format!("HTTP/2.0 200 OK\n{spent}{{\"errors\":[{{\"type\":\"RATE_LIMITED\"}}]}}"),
                Some(60),
            ),
            ("HTTP/2.0 403 Forbidden\n\r\n{\"message\":\"secondary rate limit\"}".to_owned(), None),
        ] {
            let Answer::Limited(quiet) = answer(&reply) else { panic!("{reply}") };
            assert_eq!(quiet, seconds.map(Duration::from_secs));
        }
    }

    #[test]
    fn half_a_reply_is_a_lost_one() {
        for reply in [
            "",
            "HTTP/2.0 200 OK\n\r\n{\"data\":",
            "HTTP/2.0 201 Created\n\r\n{\"number\":",
            "HTTP/2.0 502 Bad Gateway\n\r\n<html>",
            "HTTP/2.0 200 OK\n\r\n{\"errors\":[{\"message\":\"Timeout on CheckRun.name\"}]}",
        ] {
            assert!(matches!(answer(reply), Answer::Lost { .. }), "{reply}");
        }
    }

    #[test]
    fn a_redirect_is_not_a_success() {
        let to = "Location: https://ghe.example/api/v3/repositories/7/pulls";
        let moved = answer(&format!("HTTP/2.0 307 Temporary Redirect\n{to}\r\n\r\n{{}}"));
        assert!(matches!(moved, Answer::Moved(path) if path == "repositories/7/pulls"));
        assert!(matches!(answer("HTTP/2.0 307 Temporary Redirect\n\r\n{}"), Answer::Refused(_)));
    }

    #[test]
    fn partial_graphql_data_is_a_refusal() {
        let reply = r#"HTTP/2.0 200 OK

{"data":{"a":1},"errors":[{"type":"FORBIDDEN","message":"Not accessible"}]}"#;
        assert!(matches!(answer(reply), Answer::Refused(Error::Refused { status: 403, .. })));
    }
}
