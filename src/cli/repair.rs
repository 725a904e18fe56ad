//! `repair`.

use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Result, bail};

use super::Console;
use super::flags::{RunFlags, goal};
use super::run::of_origin;
use crate::github::{PullState, Reference};
use crate::ids::Number;
use crate::problem::Problem;
use crate::run::context::Context;
use crate::run::{self, Kind, Request};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The pull request: 254, '#254', owner/repo#254 or its URL [default: the current branch's]
    #[arg(value_name = "PR")]
    pull: Option<Reference>,
    /// Merge it once it is green
    #[arg(long)]
    merge: bool,
    #[command(flatten)]
    flags: RunFlags,
}

pub(super) async fn repair(console: &Console, args: Args) -> ExitCode {
    let work = async |context: &Rc<Context>| {
        let number = match &args.pull {
            Some(pull) => of_origin(context, pull)?,
            None => of_current_branch(context).await?,
        };
        run::run(context, Request { number, goal: goal(args.merge), kind: Kind::Pull }).await
    };
    console.drive(args.flags, work).await
}

async fn of_current_branch(context: &Context) -> Result<Number> {
    let next = "Name the pull request: `thirdshift repair 254`. A shell drops an unquoted #254 as a comment.";
    let Some(branch) = context.repo.current_branch().await? else {
        bail!(Problem::new("no pull request was given, and no branch is checked out", next));
    };
    // This is how `gh pr checkout` ties a branch to a fork's pull request.
    let tracked = branch.tracks.as_deref().unwrap_or_default();
    if let Some(number) =
        tracked.strip_prefix("refs/pull/").and_then(|rest| rest.strip_suffix("/head")?.parse().ok())
    {
        return Ok(Number(number));
    }
    // A branch that was started from another may still track that one, so its own name comes first.
    for name in
        [Some(branch.name.as_str()), tracked.strip_prefix("refs/heads/")].into_iter().flatten()
    {
        let pulls = context.github.pulls_from(name).await?;
        let is_it = |pull: &&crate::github::Pull| {
            let from_fork = pull
                .head_repository()
                .is_some_and(|fork| branch.remote.as_ref().is_some_and(|remote| remote.is(fork)));
            pull.state == PullState::Open && (!pull.is_cross_repository || from_fork)
        };
        if let Some(pull) = pulls.iter().find(is_it) {
            return Ok(pull.number);
        }
    }
    bail!(Problem::new(format!("the branch {} has no open pull request", branch.name), next))
}
