//! A job's log, which can be too large to hold in memory.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde_json::Value;

use super::GitHub;
use super::reply::{Answer, classify};
use crate::ids::JobId;
use crate::process::{Command, Output, Pipe};

/// Enough of gh's output for the headers and for any refusal.
const REPLY_BYTES: u64 = 64 * 1024;

impl GitHub {
    /// A finished job's log, kept in a nameless file in `folder`.
    pub async fn log(
        &self,
        job: JobId,
        folder: &Path,
        deadline: Duration,
    ) -> Result<BufReader<File>> {
        let path = format!("repos/{}/actions/jobs/{}/logs", self.repository, job.0);
        // Newer gh withholds a coloured log without this flag, and older gh does not know it.
        let mut flag = Some("--allow-escape-sequences");
        let mut patience = self.patience();
        loop {
            let mut file = tempfile::tempfile_in(folder)?;
            let command = self.api().args(flag).arg(&path).deadline(deadline);
            let command = command.idle_deadline(self.settings.borrow().timeout).stop_on(&self.stop);
            let output = {
                let _turn = self.turn().await?;
                into_file(command, &mut file).await?
            };
            if output.success() {
                let mut log = BufReader::new(file);
                // The headers end at the first blank line.
                while log.skip_until(b'\n')? > 2 {}
                return Ok(log);
            } else if output.stderr_text().contains("unknown flag") && flag.take().is_some() {
                continue;
            }
            // A log can show a little after its job ends. A Repair does not wait long for one.
            let (tries, why) = match classify(&output, &self.repository.host, Timestamp::now()) {
                Answer::Limited(quiet) => {
                    self.fall_quiet(quiet, patience.tries - 1);
                    (7, "GitHub's rate limit holds".to_owned())
                }
                Answer::Lost { why, .. } => {
                    // An outage of all of GitHub is waited out, since a Repair with no log is wasted.
                    if patience.tries == 3 {
                        self.get::<Value>("actions/workflows?per_page=1").await?;
                    }
                    (7, why)
                }
                Answer::Refused(error) => (3, error.to_string()),
                Answer::Good(_) | Answer::Moved(_) => (3, format!("gh {}", output.end)),
            };
            if patience.tries >= tries || !patience.again(&self.stop).await {
                bail!(why);
            }
        }
    }
}

/// Leaves all of stdout in the file, ready to be read, and only its start in the output.
async fn into_file(command: Command, file: &mut File) -> Result<Output> {
    let (mut written, mut stdout, mut stderr) = (Ok(()), Vec::new(), Vec::new());
    let end = command.stream(|pipe, bytes| {
        match pipe {
            Pipe::Stdout => written = file.write_all(bytes),
            Pipe::Stderr => stderr.extend(bytes),
        }
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    let end = end.await?;
    written?;
    file.rewind()?;
    Read::take(&*file, REPLY_BYTES).read_to_end(&mut stdout)?;
    file.rewind()?;
    Ok(Output { end, stdout, stderr })
}
