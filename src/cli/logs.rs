//! `logs`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::conclude::print_json;
use super::{Console, which_run};
use crate::agent::Retelling;
use crate::github::Reference;
use crate::journal::{self, Entry, Latest, Lock, Log, StateFolder};
use crate::problem::Problem;
use crate::report::story;
use crate::run::event::Event;
use crate::run::state::State;
use crate::text::for_terminal;

const POLL: Duration = Duration::from_millis(200);
/// A log is read in parts of about this size, and a line that is longer is split.
const PART: u64 = 4 << 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(help = which_run::HELP)]
    run: Option<Reference>,
    /// A transcript or a command's output: its number, or a name such as implement or gate for the latest
    log: Option<String>,
    /// Go on printing until the Run ends or dies
    #[arg(short, long)]
    follow: bool,
    /// Show a transcript as the agent printed it, with its tools' output
    #[arg(long, requires = "log")]
    raw: bool,
}

pub(super) async fn logs(console: &Console, args: Args) -> Result<ExitCode> {
    let named = args.run.ok_or_else(which_run::none_given)?;
    let run = which_run::find(console, &StateFolder::locate()?, &named).await?;
    let mut source = match &args.log {
        Some(name) => Source::Log(Box::new(Reader::open(&run, name, args.raw)?)),
        None => Source::Story(Story::default()),
    };
    let mut for_json = String::new();
    loop {
        // Asked before reading, so that the last read has all that the Run wrote.
        let more_to_come = args.follow && Lock::holder(&run.lock).is_some();
        while let Some(text) = source.next(&run, more_to_come)? {
            let text = for_terminal(&text);
            if console.output.json {
                for_json += &text;
            } else if io::stdout().write_all(text.as_bytes()).is_err() {
                return Ok(ExitCode::SUCCESS);
            }
        }
        if !more_to_come {
            break;
        }
        if tokio::time::timeout(POLL, console.stop.wait()).await.is_ok() {
            break;
        }
    }
    if console.output.json {
        print_json(&for_json.lines().collect::<Vec<_>>());
    } else if let (None, false, Some(logs)) =
        (args.log, console.output.quiet, listed(&run.folder.logs()?))
    {
        console.terminal.announce(&format!(
            "\nLogs: {logs}\nSee one with `thirdshift logs {} <name or number>`.",
            run.name()
        ));
    }
    Ok(ExitCode::from(if console.stop.requested().is_some() { 130 } else { 0 }))
}

fn listed(logs: &[Log]) -> Option<String> {
    let names: Vec<_> = logs.iter().map(|log| format!("{} {}", log.nth, log.name)).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

enum Source {
    Story(Story),
    Log(Box<Reader>),
}

impl Source {
    /// `None` once all that there is for now has been given.
    fn next(&mut self, run: &Latest, more_to_come: bool) -> Result<Option<String>> {
        match self {
            Self::Story(story) => story.next(run),
            Self::Log(reader) => Ok(reader.next(more_to_come)?),
        }
    }
}

#[derive(Default)]
struct Story {
    started: Option<jiff::Timestamp>,
    told: usize,
    day: Option<Date>,
    is_over: bool,
}

impl Story {
    fn next(&mut self, run: &Latest) -> Result<Option<String>> {
        let is_live = Lock::holder(&run.lock).is_some();
        let entries = journal::read(&run.folder.journal())?;
        let Some(Entry { at, event: Event::Started(start) }) = entries.first() else {
            return Ok(None);
        };
        // A new Run has taken the place of the one that was being followed.
        if self.started != Some(*at) {
            *self = Self { started: Some(*at), ..Self::default() };
        }
        let mut text = String::new();
        for Entry { at, event } in entries.iter().skip(self.told) {
            self.is_over = matches!(event, Event::Ended { .. });
            let line = match event {
                Event::Ended { summary } => {
                    let mut summary = summary.clone();
                    summary.account.number = None;
                    summary.told().replace('\n', "\n       ")
                }
                _ => story::line(event, &start.plan).unwrap_or_default(),
            };
            let at = at.to_zoned_datetime(TimeZone::system());
            if self.day.replace(at.date()) != Some(at.date()) {
                text += &format!("{}\n", at.date());
            }
            if !line.is_empty() {
                text += &format!("{} {line}\n", at.strftime("%H:%M:%S"));
            }
        }
        self.told = entries.len();
        if !is_live && !std::mem::replace(&mut self.is_over, true) {
            let command = State::replay(&entries).map(|state| state.command);
            text += &format!(
                "The Run is dead: its process is gone.\nNext: {}\n",
                command.unwrap_or_default()
            );
        }
        Ok((!text.is_empty()).then_some(text))
    }
}

struct Reader {
    file: BufReader<File>,
    /// The last line, while it has no end.
    unfinished: Vec<u8>,
    retelling: Option<Retelling>,
}

impl Reader {
    fn open(run: &Latest, name: &str, raw: bool) -> Result<Self> {
        let (logs, name) = (run.folder.logs()?, name.trim());
        let is_it = |log: &&Log| log.name.eq_ignore_ascii_case(name) || name.parse() == Ok(log.nth);
        let log = logs.iter().rfind(is_it).ok_or_else(|| {
            let next = listed(&logs)
                .map_or("It has none yet.".to_owned(), |logs| format!("It has {logs}."));
            Problem::new(format!("{} has no log {name:?}", run.name()), next)
        })?;
        let entries = journal::read(&run.folder.journal()).unwrap_or_default();
        let agent = entries.iter().find_map(|entry| match &entry.event {
            Event::SessionStarted { agent, transcript, .. }
                if transcript.file_name() == log.path.file_name() =>
            {
                Some(*agent)
            }
            _ => None,
        });
        let retelling = agent.filter(|_| !raw).and_then(Retelling::of);
        Ok(Self { file: BufReader::new(File::open(&log.path)?), unfinished: Vec::new(), retelling })
    }

    /// Whole lines, so that no secret or escape sequence is cut in two and missed.
    fn next(&mut self, more_to_come: bool) -> io::Result<Option<String>> {
        let mut part = std::mem::take(&mut self.unfinished);
        let read = self.file.by_ref().take(PART).read_to_end(&mut part)?;
        self.file.by_ref().take(PART).read_until(b'\n', &mut part)?;
        if more_to_come && (part.len() as u64) < PART {
            self.unfinished = part.split_off(memchr::memrchr(b'\n', &part).map_or(0, |at| at + 1));
        } else if part.last().is_some_and(|byte| *byte != b'\n') {
            part.push(b'\n');
        }
        let text = String::from_utf8_lossy(&part);
        let text = match &mut self.retelling {
            Some(retelling) if read == 0 && !more_to_come => {
                retelling.hear(&text) + &retelling.finish()
            }
            Some(retelling) => retelling.hear(&text),
            None => text.into_owned(),
        };
        Ok((read > 0 || !text.is_empty()).then_some(text))
    }
}
