//! The stand-in for gh. It has `gh api` and `gh --version`, with a current gh's quirks.

use std::error::Error;
use std::io::Write;

use serde_json::Value;

use super::Call;
use crate::api::Request;

pub(super) fn main(arguments: &[String]) -> Result<i32, Box<dyn Error>> {
    let mut request =
        Request { host: "github.com".to_owned(), method: "GET".to_owned(), ..Request::default() };
    let (mut include, mut allow_escapes) = (false, false);
    let mut words = arguments.iter().map(String::as_str);
    match words.next() {
        Some("api") => {}
        Some("--version") => {
            println!("gh version 2.102.0 (simulated)");
            return Ok(0);
        }
        // The hub records it as a request that is not modelled.
        _ => {
            request.path = format!(
                "gh {}",
                words.by_ref().fold(arguments[..1].join(""), |line, word| line + " " + word)
            )
        }
    }
    while let Some(word) = words.next() {
        let mut value =
            || words.next().map(str::to_owned).ok_or(format!("flag needs an argument: {word}"));
        match word {
            "--hostname" => request.host = value()?,
            "--method" => request.method = value()?,
            "--header" => {
                request.etag = value()?.strip_prefix("If-None-Match: ").map(str::to_owned)
            }
            "--input" if value()? == "-" => {
                request.body = serde_json::from_reader(std::io::stdin().lock())?
            }
            "--include" => include = true,
            "--allow-escape-sequences" => allow_escapes = true,
            flag if flag.starts_with('-') => return Err(format!("unknown flag: {flag}").into()),
            path => request.path = path.trim_start_matches('/').to_owned(),
        }
    }
    let variable = if request.host == "github.com" { "GH_TOKEN" } else { "GH_ENTERPRISE_TOKEN" };
    request.token = std::env::var(variable).ok();
    if request.token.is_none() {
        eprintln!("To get started with GitHub CLI, please run:  gh auth login");
        return Ok(4);
    }

    let mut reply = Call::Api(request.clone()).send()?;
    if let Some(location) = reply.header("Location") {
        request.path = location.splitn(4, '/').last().unwrap_or_default().to_owned();
        reply = Call::Api(request).send()?;
    }
    let mut stdout = std::io::stdout().lock();
    if include {
        let headers: String =
            reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        write!(stdout, "HTTP/2.0 {} Simulated\n{headers}\r\n", reply.status)?;
    }
    if !allow_escapes && reply.body.contains(&0x1b) {
        return Err(
            "the response contains terminal escape sequences; pass --allow-escape-sequences".into(),
        );
    }
    stdout.write_all(&reply.body)?;
    stdout.flush()?;
    let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    match (reply.status, body["message"].as_str(), body["errors"][0]["message"].as_str()) {
        (status @ 300.., Some(message), _) => Err(format!("{message} (HTTP {status})").into()),
        (status @ 300.., None, _) => Err(format!("HTTP {status}").into()),
        (.., Some(message)) => Err(message.into()),
        _ => Ok(0),
    }
}
