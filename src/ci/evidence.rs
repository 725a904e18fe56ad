//! What a CI-fix Repair is shown of each failure.

use std::fmt::Write;
use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::check::Check;
use super::excerpt::{Excerpt, excerpt};
use crate::github::GitHub;
use crate::report::some_of;
use crate::text;

/// A wide matrix fails alike, so more logs than this tell nothing new.
const MOST_LOGS: usize = 16;
const LONGEST_EXCERPT: usize = 8000;
/// Below this an excerpt is of no use, and the failure is only listed.
const SHORTEST_SECTION: usize = 1800;

struct Log {
    path: PathBuf,
    excerpt: Excerpt,
}

/// Failures that look alike, with the log of the first.
struct Alike<'a> {
    checks: Vec<&'a Check>,
    log: Option<Result<Log>>,
}

/// At most `budget` bytes of Markdown. The full logs go into `folder`.
pub async fn evidence(
    github: &GitHub,
    failures: &[Check],
    folder: &Path,
    deadline: Duration,
    budget: usize,
) -> String {
    // One leg of every matrix comes before the second leg of any.
    let family =
        |check: &Check| (check.key.source, check.key.name.split(" (").next().map(str::to_owned));
    let mut order: Vec<(usize, &Check)> = Vec::new();
    for check in failures {
        order.push((
            order.iter().filter(|(_, other)| family(other) == family(check)).count(),
            check,
        ));
    }
    order.sort_by_key(|(leg, _)| *leg);
    let logs = order.iter().enumerate().map(async |(n, (_, check))| match check.job() {
        Some(job) if n < MOST_LOGS => Some(log(github, job, folder, deadline).await),
        _ => None,
    });
    let logs = futures::future::join_all(logs).await;

    let signature =
        |log: &Option<Result<Log>>| Some(log.as_ref()?.as_ref().ok()?.excerpt.signature());
    let mut groups: Vec<Alike> = Vec::new();
    for ((_, check), log) in order.into_iter().zip(logs) {
        match groups
            .iter_mut()
            .find(|group| signature(&log).is_some() && signature(&group.log) == signature(&log))
        {
            Some(group) => group.checks.push(check),
            None => groups.push(Alike { checks: vec![check], log }),
        }
    }
    let rest = groups.split_off(groups.len().min(budget / SHORTEST_SECTION));
    let mut others = String::new();
    if !rest.is_empty() {
        let names: Vec<String> =
            rest.iter().flat_map(|group| &group.checks).map(|check| check.full_name()).collect();
        let names = text::clip(&text::one_line(&names.join(", ")), 900).into_owned();
        others = format!("Also failed: {names}\nMore logs are in {}\n", folder.display());
    }
    let mut shown = String::new();
    for (n, group) in groups.iter().enumerate() {
        let left = budget.saturating_sub(others.len() + shown.len());
        shown += &group.section(left / (groups.len() - n));
    }
    text::redact(&(shown + &others))
}

async fn log(
    github: &GitHub,
    job: crate::ids::JobId,
    folder: &Path,
    deadline: Duration,
) -> Result<Log> {
    std::fs::create_dir_all(folder)?;
    let raw = tempfile::NamedTempFile::new_in(folder)?;
    github.download_log(job, raw.path(), deadline).await?;
    let path = folder.join(format!("job-{}.log", job.0));
    // Excerpts are made one at a time, so that memory stays that of one.
    static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = ONE_AT_A_TIME.lock().await;
    let read = move || {
        let excerpt =
            excerpt(raw.reopen()?, BufWriter::new(File::create(&path)?), LONGEST_EXCERPT)?;
        Ok(Log { path, excerpt })
    };
    tokio::task::spawn_blocking(read).await?
}

impl Alike<'_> {
    fn section(&self, budget: usize) -> String {
        let first = self.checks[0];
        let names: Vec<String> = self.checks.iter().map(|check| check.full_name()).collect();
        let line = |text: &str, most| text::clip(&text::one_line(text), most).into_owned();
        let mut facts = format!("### {}\n", line(&some_of(names.iter().map(String::as_str)), 400));
        if self.checks.len() > 1 {
            facts += "These jobs failed alike. The first is shown.\n";
        }
        if let Some(step) = &first.failed_step {
            let _ = writeln!(facts, "Failed step: {}", line(step, 200));
        }
        let link = line(first.url.as_deref().unwrap_or("no link"), 200);
        let _ = match &self.log {
            Some(Ok(log)) => writeln!(facts, "Full log: {}", log.path.display()),
            Some(Err(error)) => writeln!(
                facts,
                "Its log could not be read ({}): {link}",
                line(&error.to_string(), 150)
            ),
            None if first.run.is_some() && first.job().is_none() => {
                writeln!(
                    facts,
                    "The workflow run failed with no failed job. Most often its file is invalid: {link}"
                )
            }
            None => writeln!(facts, "No log is at hand: {link}"),
        };
        if !first.notes.is_empty() {
            let notes =
                text::clip(&text::for_terminal(&first.notes.join("\n")), budget / 5).into_owned();
            let _ = writeln!(facts, "Annotations:\n{}", text::fenced(&notes));
        }
        if let Some(Ok(log)) = &self.log {
            let room = budget.saturating_sub(facts.len() + 80).min(LONGEST_EXCERPT);
            let _ = writeln!(facts, "From the log:\n{}", text::fenced(&log.excerpt.render(room)));
        }
        facts + "\n"
    }
}
