//! This machine's Runs, for a person and for a program.

use console::{Style, measure_text_width};
use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::page::Page;
use super::summary::Summary;
use super::{counted, story};
use crate::ci::pace::between;
use crate::gate::pre_review::GateOutcome;
use crate::journal::{Group, Latest, Life};
use crate::run::ending::Outcome;
use crate::text::{self, for_terminal};

/// Each group's heading, and how many of its Runs are shown unless all are asked for.
const GROUPS: [(Group, &str, usize); 3] =
    [(Group::NeedsUser, "Needs you", 8), (Group::Running, "Running", 20), (Group::Done, "Done", 5)];
const INDENT: &str = "    ";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Recent,
    All,
}

pub fn list(page: &mut Page, runs: &[Latest], extent: Extent, now: Timestamp) {
    let Some(first) = runs.first() else {
        return page
            .paragraph("", "No Runs on this machine. Start one with `thirdshift run <issue>`.");
    };
    let one_repository = runs.iter().all(|run| run.repository == first.repository);
    let name = |run: &Latest| {
        if one_repository { run.number.to_string() } else { for_terminal(&run.name()) }
    };
    for (group, heading, most) in GROUPS {
        let members: Vec<_> = runs.iter().filter(|run| run.group() == group).collect();
        let shown =
            &members[..if extent == Extent::All { members.len() } else { most.min(members.len()) }];
        let Some(name_width) = shown.iter().map(|run| measure_text_width(&name(run))).max() else {
            continue;
        };
        let widest =
            |text: &dyn Fn(&Latest) -> usize| shown.iter().map(|run| text(run)).max().unwrap_or(0);
        let (word_width, age_width) =
            (widest(&|run| word(run).len()), widest(&|run| age(run, now).len()));
        let place =
            if one_repository { format!(" in {}", first.repository) } else { String::new() };
        page.heading(&for_terminal(&format!("{heading}{place}")));
        for run in shown {
            let word = style(run).apply_to(format!("{:word_width$}", word(run)));
            let lead =
                format!("  {:name_width$}  {word}  {:>age_width$}  ", name(run), age(run, now));
            page.row(&lead, run.summary.account.title.as_deref().unwrap_or_default());
            particulars(page, run);
        }
        if shown.len() < members.len() {
            let more = members.len() - shown.len();
            page.row("  ", &format!("and {more} more: thirdshift status --all"));
        }
    }
}

fn particulars(page: &mut Page, run: &Latest) {
    let Summary { cause, details, next, command, account, .. } = &run.summary;
    let brief = |words: &str| text::clip(&text::one_line(&for_terminal(words)), 400).into_owned();
    match run.group() {
        Group::Running => details.iter().for_each(|step| page.row(INDENT, step)),
        Group::Done if run.summary.outcome == Outcome::Merged => {}
        Group::Done => account.pull_request.iter().for_each(|url| page.verbatim(INDENT, url)),
        Group::NeedsUser => {
            let news = cause.iter().filter(|cause| *cause != word(run));
            news.for_each(|cause| page.paragraph(INDENT, &brief(cause)));
            // Of an interrupted Run, the command says all there is to do.
            if run.summary.outcome != Outcome::Interrupted {
                next.iter().for_each(|next| page.paragraph(INDENT, &brief(next)));
            }
            command.iter().for_each(|command| page.verbatim("    Next: ", command));
        }
    }
}

/// What stands above one Run's timeline.
pub fn head(page: &mut Page, run: &Latest, now: Timestamp) {
    let account = &run.summary.account;
    let name = Style::new().bold().apply_to(for_terminal(&run.name()));
    page.row(&format!("{name}  "), account.title.as_deref().unwrap_or_default());
    let when = match run.life {
        Life::Running { pid } => format!("for {}, in process {pid}", age(run, now)),
        Life::Dead => format!("(last heard of {})", age(run, now)),
        _ => age(run, now),
    };
    let spent = account.started_at.map(|_| format!("; {}", account.spent())).unwrap_or_default();
    page.row(&format!("{} ", style(run).apply_to(word(run))), &format!("{when}{spent}"));
    account.pull_request.iter().for_each(|url| page.verbatim("", url));
}

/// What stands below it: the cause in full, and what to do.
pub fn foot(page: &mut Page, run: &Latest) {
    let Summary { cause, details, next, command, account, worktree, .. } = &run.summary;
    let mut said: Vec<String> = cause.iter().filter(|cause| *cause != word(run)).cloned().collect();
    said.extend(details.iter().map(|detail| match run.life {
        Life::Running { .. } => format!("Now: {detail}"),
        Life::Dead => format!("Its last step: {detail}"),
        Life::Ended | Life::Unreadable => detail.clone(),
    }));
    said.extend((!account.left_out.is_empty()).then(|| story::left_out_line(&account.left_out)));
    if !account.weakened.is_empty() {
        let changes = counted(account.weakened.len() as u32, "change");
        let paths = super::some_of(account.weakened.iter().map(|hit| hit.path.as_str()));
        said.push(format!("{changes} may have weakened tests or CI: {paths}"));
    }
    if run.group() != Group::Running {
        said.extend(
            worktree.iter().map(|path| format!("The worktree is kept at {}", path.display())),
        );
    }
    said.extend(next.clone());
    if !said.is_empty() {
        page.gap();
    }
    said.iter().for_each(|words| page.paragraph("", words));
    command.iter().for_each(|command| page.verbatim("Next: ", command));
}

fn word(run: &Latest) -> &'static str {
    match (run.life, run.summary.outcome) {
        (Life::Running { .. }, _) => "running",
        (Life::Dead, _) => "dead",
        (Life::Unreadable, _) => "unreadable",
        (_, Outcome::Merged) => "merged",
        (_, Outcome::Ready) => "ready",
        (_, Outcome::Refused) => "refused",
        (_, Outcome::NeedsAttention) => "needs attention",
        (_, Outcome::Failed) => "failed",
        (_, Outcome::Interrupted) => "interrupted",
    }
}

fn style(run: &Latest) -> Style {
    match run.group() {
        Group::Running => Style::new().cyan(),
        Group::Done => Style::new().green(),
        _ if run.life == Life::Dead || run.summary.outcome == Outcome::Failed => Style::new().red(),
        Group::NeedsUser => Style::new().yellow(),
    }
}

/// How long a live Run has been going, or how long ago another was last heard of.
fn age(run: &Latest, now: Timestamp) -> String {
    if let (Life::Running { .. }, Some(started)) = (run.life, run.summary.account.started_at) {
        return text::duration(between(started, now));
    }
    match between(run.summary.ended_at, now).as_secs() / 60 {
        0 => "just now".to_owned(),
        minutes @ ..60 => format!("{minutes}m ago"),
        minutes @ ..2880 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}

/// A Run in the shape of the result document.
pub struct Document<'a>(pub &'a Latest);

impl Serialize for Document<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Marked<'a> {
            #[serde(flatten)]
            summary: &'a Summary,
            dead: bool,
            unreadable: bool,
        }
        let Latest { life, summary, .. } = self.0;
        let marked =
            Marked { summary, dead: *life == Life::Dead, unreadable: *life == Life::Unreadable };
        let Life::Running { pid } = life else { return marked.serialize(serializer) };
        let mut live = json!(marked);
        (live["outcome"], live["pid"], live["ended_at"]) =
            (json!("running"), json!(pid), Value::Null);
        // A gate counts as cancelled from its start, until it ends and so gets a log.
        let gate = &summary.account.gate;
        if gate.outcome == GateOutcome::Cancelled && gate.log.is_none() {
            live["gate"]["outcome"] = json!("running");
        }
        live.serialize(serializer)
    }
}
