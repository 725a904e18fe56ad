//! The only code that runs gh. Replies are typed here, at the edge.

mod checks;
mod checks_by_rest;
mod comments;
mod issues;
mod listing;
mod logs;
mod pulls;
mod reply;
mod repository;
mod rerun;
mod rules;
mod transport;

use std::cell::RefCell;

use serde::Deserialize;

pub use checks::{Look, Seen};
pub use comments::{Actor, Comment};
pub use issues::{Filed, Issue, Linked, Links, Overview, Subject};
pub use pulls::{
    MergeMethod, MergeState, NewPull, Pull, PullRef, PullState, PullStatus, QueueExit,
};
pub use repository::{Reference, Remote, Repository, api_host};
pub use rules::{ListedWorkflow, Rules};
pub use transport::gh;

use crate::problem::Problem;
use crate::process::Stop;
use crate::report::terminal::Terminal;
use crate::settings::GitHubSettings;

/// One repository on GitHub, shared by all Runs of the process.
pub struct GitHub {
    pub repository: Repository,
    settings: RefCell<GitHubSettings>,
    stop: Stop,
    terminal: Terminal,
    traffic: transport::Traffic,
    checks: checks::Memory,
    writers: comments::Writers,
}

impl GitHub {
    pub fn new(
        repository: Repository,
        settings: GitHubSettings,
        stop: Stop,
        terminal: Terminal,
    ) -> Self {
        Self {
            repository,
            settings: settings.into(),
            stop,
            terminal,
            traffic: Default::default(),
            checks: Default::default(),
            writers: Default::default(),
        }
    }

    /// Takes on the repository's settings, which can only be read once GitHub has answered.
    pub fn configure(&self, settings: &GitHubSettings) {
        self.settings.replace(settings.clone());
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("gh is not installed")]
    NoGh,
    #[error("gh is not signed in to {0}, or its token was rejected")]
    SignedOut(String),
    #[error("GitHub refused: {message}")]
    Refused { status: u16, message: String },
    /// The request may or may not have taken effect.
    #[error("GitHub's reply was lost: {0}")]
    Lost(String),
    #[error("{host} does not answer: {why}")]
    Unreachable { host: String, why: String },
    /// A list changed between its pages, or is longer than GitHub will show.
    #[error("GitHub did not show all of a list")]
    Incomplete,
    #[error("GitHub's reply was not understood: {0}")]
    Unexpected(String),
}

impl Error {
    pub fn problem(&self) -> Option<Problem> {
        let next = match self {
            Self::NoGh => {
                "Install it from https://cli.github.com, then run `gh auth login`.".to_owned()
            }
            Self::SignedOut(host) => format!("Run `gh auth login --hostname {host}`."),
            Self::Unreachable { .. } => {
                "Check the network and `gh auth status`, then run the same command again."
                    .to_owned()
            }
            Self::Refused { status: 403, message } if message.contains("not accessible by") => {
                "Give gh a token that may write Actions, Contents, Issues and Pull requests, and read Commit statuses."
                    .to_owned()
            }
            _ => return None,
        };
        Some(Problem::new(self.to_string(), next))
    }
}

/// `None` where GitHub refuses with one of `statuses`.
fn unless_refused<T>(result: Result<T>, statuses: &[u16]) -> Result<Option<T>> {
    if is_refused(&result, statuses) { Ok(None) } else { result.map(Some) }
}

fn is_refused<T>(result: &Result<T>, statuses: &[u16]) -> bool {
    matches!(result, Err(Error::Refused { status, .. }) if statuses.contains(status))
}

/// A page of a GraphQL connection.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    nodes: Vec<T>,
    #[serde(default)]
    page_info: PageInfo,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
}

const PAGE_INFO: &str = "pageInfo { hasNextPage endCursor }";

impl<T> Page<T> {
    /// This page and those after it, which `fetch` reads by cursor.
    async fn and_rest(
        self,
        fetch: impl AsyncFn(serde_json::Value) -> Result<Self>,
    ) -> Result<Vec<T>> {
        let Self { mut nodes, mut page_info } = self;
        while page_info.has_next_page {
            let page = fetch(page_info.end_cursor.ok_or(Error::Incomplete)?.into()).await?;
            nodes.extend(page.nodes);
            page_info = page.page_info;
        }
        Ok(nodes)
    }

    async fn all(fetch: impl AsyncFn(serde_json::Value) -> Result<Self>) -> Result<Vec<T>> {
        fetch(serde_json::Value::Null).await?.and_rest(fetch).await
    }
}

/// Reads a connection as its nodes.
fn nodes<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> std::result::Result<Vec<T>, D::Error> {
    let page = Option::<Page<Option<T>>>::deserialize(from)?;
    Ok(page.into_iter().flat_map(|page| page.nodes).flatten().collect())
}

/// The one field of a reply, which its query calls `it`.
#[derive(Debug, Clone, Deserialize)]
struct It<T> {
    it: T,
}

#[derive(Debug, Clone, Deserialize)]
struct Named {
    name: String,
}
