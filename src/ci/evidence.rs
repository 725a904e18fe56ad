//! What a CI-fix Repair is shown of each failure.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::check::Check;
use super::excerpt::{Excerpt, excerpt};
use crate::github::GitHub;
use crate::ids::JobId;
use crate::text;

/// A wide matrix fails alike, so more logs than this tell nothing new.
const MOST_LOGS: usize = 24;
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
    let family = |check: &Check| {
        let name = check.key.name.split(" (").next().unwrap_or_default();
        (check.key.source, name.replace(|c: char| c.is_ascii_digit(), ""))
    };
    let mut legs = HashMap::new();
    let mut order: Vec<(usize, &Check)> = (failures.iter())
        .map(|check| (*legs.entry(family(check)).and_modify(|leg| *leg += 1).or_insert(0), check))
        .collect();
    order.sort_by_key(|(leg, _)| *leg);
    let mut read: Vec<&Check> = order.into_iter().map(|(_, check)| check).collect();
    let mut rest = read.split_off(read.len().min(MOST_LOGS));
    let logs =
        read.iter().map(async |check| Some(log(github, check.job()?, folder, deadline).await));
    let logs = futures::future::join_all(logs).await;

    let signature =
        |log: &Option<Result<Log>>| Some(log.as_ref()?.as_ref().ok()?.excerpt.signature());
    let mut groups: Vec<Alike> = Vec::new();
    for (check, log) in read.into_iter().zip(logs) {
        match groups
            .iter_mut()
            .find(|group| signature(&log).is_some() && signature(&group.log) == signature(&log))
        {
            Some(group) => group.checks.push(check),
            None => groups.push(Alike { checks: vec![check], log }),
        }
    }
    // What has a log to show comes first.
    groups.sort_by_key(|group| signature(&group.log).is_none());
    let unshown = groups.split_off(groups.len().min(budget / SHORTEST_SECTION));
    rest.splice(..0, unshown.into_iter().flat_map(|group| group.checks));
    let others = also_failed(&rest, folder, budget / 8);
    sections(&groups, budget.saturating_sub(others.len())) + &others
}

async fn log(github: &GitHub, job: JobId, folder: &Path, deadline: Duration) -> Result<Log> {
    std::fs::create_dir_all(folder)?;
    let raw = github.log(job, folder, deadline).await?;
    let path = log_path(folder, job);
    // Excerpts are made one at a time, so that memory stays that of one.
    static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = ONE_AT_A_TIME.lock().await;
    let read = move || {
        let excerpt = excerpt(raw, BufWriter::new(File::create(&path)?), LONGEST_EXCERPT)?;
        Ok(Log { path, excerpt })
    };
    tokio::task::spawn_blocking(read).await?
}

fn log_path(folder: &Path, job: JobId) -> PathBuf {
    folder.join(format!("job-{}.log", job.0))
}

/// Other people's text as part of one line.
fn line(text: &str, most: usize) -> String {
    text::clip(&text::redact(&text::one_line(&text::for_terminal(text))), most).into_owned()
}

fn names(checks: &[&Check], most: usize) -> String {
    let names: Vec<String> = checks.iter().map(|check| line(&check.full_name(), 200)).collect();
    text::clip(&names.join(", "), most).into_owned()
}

/// What GitHub says of a failure, apart from its log.
fn facts(check: &Check, notes_bytes: usize) -> String {
    let mut facts = String::new();
    if let Some(step) = &check.failed_step {
        let _ = writeln!(facts, "Failed step: {}", line(step, 200));
    }
    if let Some(url) = &check.url {
        let _ = writeln!(facts, "Link: {}", line(url, 200));
    }
    if !check.notes.is_empty() {
        let notes = text::redact(&text::for_terminal(&check.notes.join("\n")));
        let _ = writeln!(facts, "Annotations:\n{}", text::clip(&notes, notes_bytes));
    }
    facts
}

/// The failures that have no room for a section, named here and told of in a file.
fn also_failed(checks: &[&Check], folder: &Path, budget: usize) -> String {
    if checks.is_empty() {
        return String::new();
    }
    let entry = |check: &&Check| {
        let log = check.job().map(|job| log_path(folder, job)).filter(|path| path.exists());
        let log = log.map(|path| format!("Full log: {}\n", path.display())).unwrap_or_default();
        format!("{}\n{log}{}\n", names(&[check], 200), facts(check, LONGEST_EXCERPT))
    };
    let path = folder.join("more-failures.txt");
    let written = std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::write(&path, checks.iter().map(entry).collect::<String>()));
    let more = written.map(|()| format!("Each is described in {}\n", path.display()));
    let (count, more) = (checks.len(), more.unwrap_or_default());
    fitted(budget, |room| {
        format!("### {count} more failed\n{}\n{more}", text::fenced(&names(checks, room)))
    })
}

/// Shares the budget out evenly, with what a short section leaves going to the longer ones.
fn sections(groups: &[Alike], budget: usize) -> String {
    let mut sections: Vec<String> = groups.iter().map(|group| group.section(budget)).collect();
    let mut shortest_first: Vec<usize> = (0..groups.len()).collect();
    shortest_first.sort_by_key(|n| sections[*n].len());
    let mut left = budget;
    for (done, n) in shortest_first.into_iter().enumerate() {
        let share = left / (groups.len() - done);
        if sections[n].len() > share {
            sections[n] = fitted(share, |room| groups[n].section(room));
        }
        left -= sections[n].len();
    }
    sections.concat()
}

/// Fences and redaction make text grow, so it is rendered with less room until it fits.
fn fitted(budget: usize, render: impl Fn(usize) -> String) -> String {
    let rooms = std::iter::successors(Some(budget), |room| (*room > 0).then(|| room * 9 / 10));
    rooms.map(render).find(|text| text.len() <= budget).unwrap_or_default()
}

impl Alike<'_> {
    /// All that others wrote, names included, is fenced: the prompt says that this makes it data.
    fn section(&self, room: usize) -> String {
        let first = self.checks[0];
        let heading = match self.checks.len() {
            1 => "A failed check".to_owned(),
            count => format!("{count} jobs that failed alike, of which the first is shown"),
        };
        let about = format!("{}\n{}", names(&self.checks, room / 5), facts(first, room / 5));
        let about = format!("### {heading}\n{}\n", text::fenced(&text::clip(&about, room)));
        let log = match &self.log {
            Some(Ok(log)) => {
                let found = text::redact(&log.excerpt.render(room.saturating_sub(about.len())));
                format!("Full log: {}\nFrom the log:\n{}", log.path.display(), text::fenced(&found))
            }
            Some(Err(error)) => {
                format!("Its log could not be read: {}", line(&error.to_string(), 150))
            }
            None if first.run.is_some() => {
                "The workflow run failed with no failed job. Most often its file is invalid."
                    .to_owned()
            }
            None => "No log is at hand.".to_owned(),
        };
        format!("{about}{log}\n\n")
    }
}
