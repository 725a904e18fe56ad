//! `pickup`.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use super::Console;
use super::flags::{RunFlags, goal};
use super::run::of_origin;
use crate::github::Reference;
use crate::spec;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Merge each pull request once it is green
    #[arg(long)]
    merge: bool,
    /// How many Runs may be under way at once [default: 3, or 1 with --merge]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Look at this issue alone, by the same rules
    #[arg(long)]
    issue: Option<Reference>,
    #[command(flatten)]
    flags: RunFlags,
}

pub(super) async fn pickup(console: &Console, args: Args) -> ExitCode {
    // Each merge sends every other Merge run round again, which costs a CI cycle.
    let limit = args.limit.map_or(if args.merge { 1 } else { 3 }, NonZeroUsize::get);
    console
        .drive(args.flags, async |context| {
            let only = args.issue.map(|issue| of_origin(context, &issue)).transpose()?;
            spec::pickup::pickup(context, goal(args.merge), limit, only).await
        })
        .await
}
