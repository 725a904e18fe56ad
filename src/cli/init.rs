//! `init`.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::json;

use super::Console;
use super::conclude::{print, print_json};
use crate::problem::Problem;
use crate::proposal::Proposal;
use crate::run::ending::Outcome;
use crate::settings::REPOSITORY_FILE;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print the proposal, and write nothing
    #[arg(long)]
    print: bool,
}

pub(super) async fn init(console: &Console, args: Args) -> Result<ExitCode> {
    let repo = console.repo(Default::default()).await?;
    let top = repo.top_level().await?;
    let (proposal, path) = (Proposal::for_project(&top), top.join(REPOSITORY_FILE));
    let text = proposal.file();
    if !args.print {
        let write = || {
            let mut draft = tempfile::Builder::new()
                .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666))
                .tempfile_in(&top)?;
            draft.write_all(text.as_bytes())?;
            draft.persist_noclobber(&path).map_err(|failed| failed.error)
        };
        match write() {
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!(Problem::new(
                format!("{} exists, and is left as it is", path.display()),
                "`thirdshift init --print` shows the proposal, and `thirdshift doctor` checks yours.",
            )),
            Err(error) => bail!(Problem::new(
                format!("cannot write {}: {error}", path.display()),
                "Make the folder writable, or use `thirdshift init --print`.",
            )),
        }
    }
    if console.output.json {
        let written = (!args.print).then(|| path.to_string_lossy());
        print_json(
            &json!({ "outcome": Outcome::Ready, "cause": null, "path": written, "text": text }),
        );
    } else {
        print(text.trim_end());
    }
    if !args.print {
        let first = if proposal.has_gate() {
            "Check its commands"
        } else {
            "No tests were found, so set gate.command"
        };
        console.terminal.announce(&format!(
            "\nWrote {}\n{first}. Then commit it to the Base branch, where Runs read it.\nNext: thirdshift doctor",
            path.display()
        ));
    }
    Ok(ExitCode::SUCCESS)
}
