//! Finding the Run that somebody names, from any folder and with no network.

use anyhow::{Result, bail};

use super::Console;
use crate::github::{Reference, Repository};
use crate::journal::{Group, Latest, StateFolder};
use crate::problem::Problem;
use crate::report::some_of;

pub const HELP: &str = "The Run's issue or pull request: 253, '#253', owner/repo#253 or its URL";

pub fn none_given() -> Problem {
    Problem::new(
        "no Run was given",
        "Write it as 253 or '#253': a shell drops an unquoted #253 as a comment.",
    )
}

pub(super) async fn find(
    console: &Console,
    state: &StateFolder,
    named: &Reference,
) -> Result<Latest> {
    let mut runs = matching(state, named)?;
    // Of an issue's Run and a `repair` of its pull request, the live or else the later one.
    runs.sort_by_key(|run| {
        std::cmp::Reverse((run.group() == Group::Running, run.summary.ended_at))
    });
    let candidates = runs.into_iter().map(|run| (run.repository.clone(), run)).collect();
    choose(console, &named.number.to_string(), candidates).await?.ok_or_else(|| {
        let name = format!("{}{}", named.repository.as_deref().unwrap_or_default(), named.number);
        let next = "`thirdshift status --all` lists the Runs that it has. Old ones are pruned after logs.keep.";
        Problem::new(format!("this machine has no Run on {name}"), next).into()
    })
}

pub fn matching(state: &StateFolder, named: &Reference) -> Result<Vec<Latest>> {
    let mut runs = Latest::all(state)?;
    runs.retain(|run| {
        named.may_be_in(&run.repository)
            && (run.number == named.number || run.pull_number() == Some(named.number))
    });
    Ok(runs)
}

/// The first candidate, of the only repository that has any or else of this clone's origin.
pub(super) async fn choose<T>(
    console: &Console,
    what: &str,
    mut candidates: Vec<(Repository, T)>,
) -> Result<Option<T>> {
    if candidates.windows(2).any(|pair| pair[0].0 != pair[1].0) {
        let origin = origin(console).await.ok();
        if !candidates.iter().any(|(repository, _)| Some(repository) == origin.as_ref()) {
            let name = |(it, _): &(Repository, T)| match it.host.as_str() {
                "github.com" => it.to_string(),
                host => format!("{host}/{it}"),
            };
            let mut names: Vec<_> = candidates.iter().map(name).collect();
            names.sort();
            bail!(Problem::new(
                format!(
                    "several repositories have {what}: {}",
                    some_of(names.iter().map(String::as_str))
                ),
                "Run this in a clone of the one you mean, or name a Run as owner/repo#253 or by its URL.",
            ));
        }
        candidates.retain(|(repository, _)| Some(repository) == origin.as_ref());
    }
    Ok(candidates.into_iter().next().map(|(_, candidate)| candidate))
}

async fn origin(console: &Console) -> Result<Repository> {
    console.repo(Default::default()).await?.origin().await
}
