//! GitHub's state, and what other people can do to it.

mod actions;
mod bare;
mod branches;
mod checks;
mod clock;
mod issues;
mod merge;
mod pulls;
mod truth;
mod workflow;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::Path;
use std::time::Duration;

pub use actions::WorkflowRun;
pub use branches::{DELETED, Files};
pub use checks::{Check, Outcome, Reporter, Service};
pub use clock::{Event, Lags, Wait};
pub use issues::{Change, Comment, Issue, Permission};
pub use merge::{Method, Rules};
pub use pulls::{Pull, PullState};
pub use truth::Breach;
pub use workflow::{Job, OnPush, Workflow, ci, job};

pub(crate) use branches::{Update, branch_ref};

use crate::api::Traffic;
use crate::stage::{Agent, Process};

pub const REPOSITORY: &str = "acme/widgets";
/// The one fork of [`REPOSITORY`].
pub const FORK: &str = "stranger/widgets";
/// The default branch.
pub const MAIN: &str = "main";
/// Whom the product is signed in as.
pub const OPERATOR: &str = "operator";
/// Somebody else with write access.
pub const COLLEAGUE: &str = "colleague";
/// A member of the organisation who may only read.
pub const READER: &str = "reader";
pub const STRANGER: &str = "stranger";

/// One repository on the simulated GitHub. A scenario may set any public field at any time.
#[derive(Default)]
pub struct Hub {
    pub host: String,
    pub archived: bool,
    /// Those who are not listed are strangers. A login that ends in `[bot]` is an app.
    pub people: HashMap<String, Permission>,
    /// The rules of [`MAIN`].
    pub rules: Rules,
    pub lags: Lags,
    /// How long each request takes to arrive.
    pub latency: Duration,
    /// As with a fine-grained personal token.
    pub no_checks_access: bool,
    /// GraphQL fields that this server is too old to have.
    pub missing_fields: Vec<&'static str>,
    /// Reports differ on whether re-running failed jobs takes cancelled ones along.
    pub reruns_skip_cancelled: bool,
    /// GitHub has yet to work out whether pull requests can be merged.
    pub merge_state_unknown: bool,
    /// The repository has a new name, so writes to [`REPOSITORY`] are redirected.
    pub renamed: bool,
    /// Why the merge queue ejects its next entries.
    pub ejections: VecDeque<&'static str>,
    /// Checks that the truth leaves out, as `ci.ignore` does.
    pub ignored: Vec<&'static str>,
    /// The logs of failed jobs, by job name, where the made-up one will not do.
    pub logs: HashMap<&'static str, Vec<u8>>,
    /// What failed jobs say in annotations, by job name, before the runner's own.
    pub annotations: HashMap<&'static str, Vec<String>>,
    pub workflows: Vec<Workflow>,
    pub services: Vec<Service>,
    pub issues: BTreeMap<u32, Issue>,
    pub pulls: BTreeMap<u32, Pull>,
    pub comments: Vec<Comment>,
    pub runs: Vec<WorkflowRun>,
    pub checks: Vec<Check>,
    pub(crate) bare: bare::Bare,
    pub(crate) traffic: Traffic,
    pub(crate) agent: Agent,
    /// The commands started so far, so that a hook can signal the latest.
    pub(crate) processes: Vec<Process>,
    pub(crate) breaches: Vec<(Breach, String)>,
    pub(crate) clock: clock::Clock,
    refs: BTreeMap<String, String>,
    announced: Vec<branches::Announced>,
    scripts: HashMap<String, VecDeque<Outcome>>,
    /// The shas and names of workflows and services that are on their way to being listed.
    foreseen: Vec<(String, String)>,
}

impl Hub {
    pub(crate) fn new(folder: &Path) -> Self {
        let people = [
            (OPERATOR, Permission::Write),
            (COLLEAGUE, Permission::Write),
            (READER, Permission::Read),
        ];
        Self {
            host: "github.com".to_owned(),
            people: people.map(|(login, may)| (login.to_owned(), may)).into(),
            bare: bare::Bare::create(folder),
            ..Self::default()
        }
    }

    pub(crate) fn url(&self, path: impl std::fmt::Display) -> String {
        format!("https://{}/{REPOSITORY}/{path}", self.host)
    }
}

/// GitHub's no.
#[derive(Debug)]
pub(crate) struct Refusal(pub u16, pub String);

pub(crate) fn refuse<T>(status: u16, message: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(status, message.into()))
}

pub(crate) fn found<T>(thing: Option<T>) -> Result<T, Refusal> {
    thing.ok_or_else(|| Refusal(404, "Not Found".to_owned()))
}

/// Ids are positions in a list plus this, since real ones need more than 32 bits.
const FIRST_ID: u64 = 40_000_000_000;

pub(crate) fn id(position: usize) -> u64 {
    FIRST_ID + position as u64
}

pub(crate) fn position(id: u64) -> Option<usize> {
    usize::try_from(id.checked_sub(FIRST_ID)?).ok()
}
