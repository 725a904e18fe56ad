//! `stop`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::conclude::print_json;
use super::{Console, which_run};
use crate::github::{Reference, Repository};
use crate::ids::Number;
use crate::journal::{Latest, Life, Lock, StateFolder};
use crate::problem::Problem;
use crate::report::some_of;
use crate::report::status::Document;
use crate::report::summary::Summary;
use crate::run::ending::Outcome;

const POLL: Duration = Duration::from_millis(50);
const ARCHITECT: &str = "architect";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(help = format!("{}; or `architect`", which_run::HELP))]
    run: Option<Target>,
}

#[derive(Debug, Clone)]
enum Target {
    Run(Reference),
    Architect,
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case(ARCHITECT) {
            Ok(Self::Architect)
        } else {
            text.parse().map(Self::Run)
        }
    }
}

/// A lock that a live process holds.
struct Held {
    repository: Repository,
    /// `None` for the architect.
    number: Option<Number>,
    lock: PathBuf,
    pid: u32,
}

pub(super) async fn stop(console: &Console, args: Args) -> Result<ExitCode> {
    let (state, target) = (StateFolder::locate()?, args.run.ok_or_else(which_run::none_given)?);
    let Some(Held { repository, number, lock, pid }) = find(console, &state, &target).await? else {
        let Target::Run(named) = &target else {
            bail!(Problem::new(
                "no architect is running on this machine",
                "`thirdshift status` lists the Runs."
            ));
        };
        let run = which_run::find(console, &state, named).await?;
        console
            .terminal
            .announce(&format!("{} is not running, so there is nothing to stop.", run.name()));
        return Ok(tell(console, &run));
    };
    let name = number.map_or("the architect".to_owned(), |number| format!("{repository}{number}"));
    let others =
        state.driven_by(&repository, pid)?.into_iter().filter(|other| Some(*other) != number);
    let others: Vec<_> = others.map(|other| other.to_string()).collect();
    let asked = Timestamp::now();
    Lock::interrupt_holder(&lock, pid)?;
    console.terminal.say(&format!("Stopping {name} (process {pid})"));
    if !others.is_empty() {
        let others = some_of(others.iter().map(String::as_str));
        console
            .terminal
            .announce(&format!("That process also drives {others}, which will stop too."));
    }

    let tracker = console.terminal.track(&name);
    tracker.step("saving its work");
    while Lock::holder(&lock) == Some(pid) {
        if tokio::time::timeout(POLL, console.stop.wait()).await.is_ok() {
            let cause = format!("no longer waiting for {name}, which is still stopping");
            tell_of(console, &Summary::bare(Outcome::Interrupted, Some(cause.clone())), &cause);
            return Ok(ExitCode::from(130));
        }
    }
    drop(tracker);
    let run = number.and_then(|number| Latest::read(&state, &repository, number));
    // An ending from before the signal is an earlier Run's: this one was still checking.
    match run.filter(|run| run.life != Life::Ended || run.summary.ended_at >= asked) {
        Some(run) => return Ok(tell(console, &run)),
        None => {
            let summary = Summary::bare(Outcome::Interrupted, Some("interrupted".to_owned()));
            tell_of(console, &summary, &format!("Stopped {name}."));
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn find(console: &Console, state: &StateFolder, target: &Target) -> Result<Option<Held>> {
    let repositories = state.locked_repositories()?.into_iter();
    let (what, mut places): (_, Vec<_>) = match target {
        Target::Architect => {
            ("an architect".to_owned(), repositories.map(|it| (it, None)).collect())
        }
        Target::Run(named) => {
            let known = which_run::matching(state, named)?
                .into_iter()
                .map(|run| (run.repository, Some(run.number)));
            let is_checking = |it: &Repository| {
                named.may_be_in(it) && Lock::holder(&state.run_lock(it, named.number)).is_some()
            };
            let checking = repositories.filter(is_checking).map(|it| (it, Some(named.number)));
            (named.number.to_string(), known.chain(checking).collect())
        }
    };
    let held = |(repository, number): &(Repository, Option<Number>)| {
        let lock = number.map_or_else(
            || state.claim_lock(repository, ARCHITECT),
            |it| state.run_lock(repository, it),
        );
        Some(Held {
            repository: repository.clone(),
            number: *number,
            pid: Lock::holder(&lock)?,
            lock,
        })
    };
    // Ended Runs stay in the choice, so that a number means here what it means to `status`.
    places.retain(|place| place.1.is_some() || held(place).is_some());
    let mut candidates: Vec<_> =
        places.iter().map(|place| (place.0.clone(), held(place))).collect();
    candidates.sort_by_key(|(_, held)| held.is_none());
    Ok(which_run::choose(console, &what, candidates).await?.flatten())
}

fn tell(console: &Console, run: &Latest) -> ExitCode {
    let mut summary = run.summary.clone();
    // The headline of an interruption leaves out its cause.
    if run.life == Life::Dead {
        summary.details = summary.cause.iter().cloned().collect();
    }
    tell_of(console, &Document(run), &summary.told());
    ExitCode::SUCCESS
}

fn tell_of(console: &Console, document: &impl serde::Serialize, words: &str) {
    console.terminal.announce(words);
    if console.output.json {
        print_json(document);
    }
}
