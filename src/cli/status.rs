//! `status`.

use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;

use super::conclude::{print, print_json};
use super::{Console, which_run};
use crate::github::Reference;
use crate::journal::{self, Group, Latest, Life, StateFolder};
use crate::report::page::Page;
use crate::report::status::{self, Document, Extent};
use crate::report::timeline::Timeline;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(help = which_run::HELP)]
    run: Option<Reference>,
    /// List every Run, however long the history
    #[arg(long, conflicts_with = "run")]
    all: bool,
}

pub(super) async fn status(console: &Console, args: Args) -> Result<ExitCode> {
    let state = StateFolder::locate()?;
    let runs = match &args.run {
        Some(named) => vec![which_run::find(console, &state, named).await?],
        None => journal::without_superseded(Latest::all(&state)?),
    };
    if console.output.json {
        print_json(&runs.iter().map(Document).collect::<Vec<_>>());
        return Ok(ExitCode::SUCCESS);
    }
    let (mut page, now) = (Page::for_stdout(), Timestamp::now());
    match (args.run, runs.as_slice()) {
        (Some(_), [run]) => {
            status::head(&mut page, run, now);
            if run.life != Life::Unreadable {
                let entries = journal::read(&run.folder.journal())?;
                Timeline::of(&entries, (run.group() == Group::Running).then_some(now))
                    .draw(&mut page);
            }
            status::foot(&mut page, run);
        }
        _ => {
            status::list(&mut page, &runs, if args.all { Extent::All } else { Extent::Recent }, now)
        }
    }
    print(&page.text());
    Ok(ExitCode::SUCCESS)
}
