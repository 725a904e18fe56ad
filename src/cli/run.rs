//! `run` and `merge-run`.

use std::process::ExitCode;

use anyhow::{Result, bail};

use super::Console;
use super::flags::RunFlags;
use crate::github::Reference;
use crate::ids::Number;
use crate::problem::Problem;
use crate::run::context::Context;
use crate::run::plan::Goal;
use crate::run::{self, Kind, Request};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The issue: 253, '#253', owner/repo#253 or its URL
    issue: Option<Reference>,
    #[command(flatten)]
    flags: RunFlags,
}

pub(super) async fn run(console: &Console, args: Args, goal: Goal) -> ExitCode {
    let Some(issue) = args.issue else {
        let next = "Write it as 253 or '#253': a shell drops an unquoted #253 as a comment.";
        return console.refuse(&Problem::new("no issue was given", next).into());
    };
    let work = async |context: &_| {
        run::run(context, Request { number: of_origin(context, &issue)?, goal, kind: Kind::Issue })
            .await
    };
    console.drive(args.flags, work).await
}

pub(super) fn of_origin(context: &Context, reference: &Reference) -> Result<Number> {
    let origin = &context.github.repository;
    if !reference.may_be_in(origin) {
        let host = reference.host.as_ref().map(|host| format!("{host}/")).unwrap_or_default();
        let other = host + reference.repository.as_deref().unwrap_or_default();
        bail!(Problem::new(
            format!(
                "{} is in another repository, {other}; this clone's origin is {}/{origin}",
                reference.number, origin.host
            ),
            format!("Run it in a clone of that one: `gh repo clone {other}`."),
        ));
    }
    Ok(reference.number)
}
