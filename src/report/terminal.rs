//! Progress on stderr: one updating view on a terminal, plain lines anywhere else.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::rc::{Rc, Weak};
use std::time::Duration;

use console::{Alignment, Style, Term, measure_text_width, pad_str, truncate_str};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::time::Instant;

use crate::text::{clip, duration, for_terminal, one_line};

const REDRAW: Duration = Duration::from_millis(250);
/// A heartbeat names this many Runs and counts the rest.
const HEARTBEAT_RUNS: usize = 8;
const HEARTBEAT_DETAIL_BYTES: usize = 120;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verbosity {
    /// Endings and warnings alone.
    Quiet,
    Normal,
    /// Each new detail of a Run is also a line that stays.
    Verbose,
}

#[derive(Clone)]
pub struct Terminal(Rc<RefCell<Screen>>);

/// The live line of one Run. It disappears on drop.
pub struct Tracker {
    screen: Rc<RefCell<Screen>>,
    id: usize,
}

struct Screen {
    verbosity: Verbosity,
    out: Box<dyn Write>,
    live: Option<LiveView>,
    rows: BTreeMap<usize, Row>,
    last_printed: Instant,
}

/// All rows are one bar's message, so that they are drawn together and can be cut to the screen.
struct LiveView {
    bar: ProgressBar,
    dim: Style,
}

struct Row {
    label: String,
    step: String,
    detail: String,
    since: Instant,
}

impl Terminal {
    /// Must be called inside a `LocalSet`.
    pub fn new(verbosity: Verbosity, heartbeat: Duration) -> Terminal {
        Self::writing_to(Box::new(io::stderr()), LiveView::open(), verbosity, heartbeat)
    }

    fn writing_to(
        out: Box<dyn Write>,
        live: Option<LiveView>,
        verbosity: Verbosity,
        heartbeat: Duration,
    ) -> Terminal {
        let screen = Rc::new(RefCell::new(Screen {
            verbosity,
            out,
            live: live.filter(|_| verbosity != Verbosity::Quiet),
            rows: BTreeMap::new(),
            last_printed: Instant::now(),
        }));
        if verbosity != Verbosity::Quiet {
            tokio::task::spawn_local(keep_alive(Rc::downgrade(&screen), heartbeat.max(REDRAW)));
        }
        Terminal(screen)
    }

    /// A timestamped progress line that stays. Not under `Quiet`.
    pub fn say(&self, line: &str) {
        self.0.borrow_mut().say(line);
    }

    /// An ending or a warning, shown under `Quiet` too.
    pub fn announce(&self, text: &str) {
        self.0.borrow_mut().print(for_terminal(text).trim_end());
    }

    pub fn track(&self, label: &str) -> Tracker {
        let rows = &mut self.0.borrow_mut().rows;
        let id = rows.last_key_value().map_or(0, |(last, _)| last + 1);
        let row = Row {
            label: safe_line(label),
            step: "starting".into(),
            detail: String::new(),
            since: Instant::now(),
        };
        rows.insert(id, row);
        Tracker { screen: self.0.clone(), id }
    }
}

impl Tracker {
    /// A new step restarts the clock and clears the detail. The same step changes nothing.
    pub fn step(&self, text: &str) {
        let step = safe_line(text);
        if let Some(row) = self.screen.borrow_mut().rows.get_mut(&self.id)
            && row.step != step
        {
            row.step = step;
            row.detail.clear();
            row.since = Instant::now();
        }
    }

    /// How the step is going: a count of checks, or the agent's current action.
    pub fn detail(&self, text: &str) {
        let detail = safe_line(text);
        let screen = &mut *self.screen.borrow_mut();
        if let Some(row) = screen.rows.get_mut(&self.id)
            && row.detail != detail
        {
            row.detail = detail;
            if screen.verbosity == Verbosity::Verbose && !row.detail.is_empty() {
                let line = format!("{} {}", row.label, row.detail);
                screen.say(&line);
            }
        }
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        let mut screen = self.screen.borrow_mut();
        screen.rows.remove(&self.id);
        // At once, since the result on stdout may be next.
        screen.redraw();
    }
}

/// Redraws the live view, or breaks a long silence where there is none.
async fn keep_alive(screen: Weak<RefCell<Screen>>, heartbeat: Duration) {
    while let Some(wait) = screen.upgrade().map(|it| it.borrow_mut().tick(heartbeat)) {
        tokio::time::sleep(wait).await;
    }
}

impl Screen {
    /// Returns the time until the next tick is due.
    fn tick(&mut self, heartbeat: Duration) -> Duration {
        if self.live.is_some() {
            self.redraw();
            return REDRAW;
        }
        if self.last_printed.elapsed() >= heartbeat {
            if self.rows.is_empty() {
                return REDRAW;
            }
            self.say(&summary(&self.rows));
        }
        heartbeat.saturating_sub(self.last_printed.elapsed())
    }

    fn say(&mut self, line: &str) {
        if self.verbosity == Verbosity::Quiet {
            return;
        }
        let mut time = jiff::ZonedDateTime::now().strftime("%H:%M:%S").to_string();
        // Further lines are indented, so that quoted text cannot pass for a line of ours.
        let indent = format!("\n{} ", " ".repeat(time.len()));
        let line = for_terminal(line).trim_end().replace('\n', &indent);
        if let Some(live) = &self.live {
            time = live.dim.apply_to(time).to_string();
        }
        self.print(&format!("{time} {line}"));
    }

    fn print(&mut self, text: &str) {
        // A reader that went away is no reason to stop the work.
        let mut write = || drop(self.out.write_all(format!("{text}\n").as_bytes()));
        match &self.live {
            Some(live) => live.bar.suspend(write),
            None => write(),
        }
        self.last_printed = Instant::now();
    }

    fn redraw(&self) {
        if let Some(live) = &self.live {
            let (height, width) = Term::stderr().size();
            let lines = view(&self.rows, height.into(), width.into(), &live.dim);
            live.bar.set_message(lines.join("\n"));
            live.bar.force_draw();
        }
    }
}

impl LiveView {
    /// `None` where stderr is no terminal, or a dumb one.
    fn open() -> Option<LiveView> {
        let target = ProgressDrawTarget::stderr();
        if target.is_hidden() {
            return None;
        }
        let template = ProgressStyle::with_template("{msg}").expect("the template is valid");
        let colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Some(LiveView {
            bar: ProgressBar::with_draw_target(None, target).with_style(template),
            dim: Style::new().dim().force_styling(colour),
        })
    }
}

fn safe_line(text: &str) -> String {
    one_line(&for_terminal(text))
}

/// The live lines. They take at most half of the screen, which leaves room for the story above.
fn view(rows: &BTreeMap<usize, Row>, height: usize, width: usize, dim: &Style) -> Vec<String> {
    let room = (height / 2).max(2);
    let count = if rows.len() > room { room - 1 } else { room };
    let shown = || rows.values().take(count);
    let widest = |text: fn(&Row) -> &str| {
        let widths = shown().map(|row| measure_text_width(text(row)));
        widths.max().unwrap_or(0)
    };
    let label_width = widest(|row| &row.label).min(width / 4);
    let step_width = widest(|row| &row.step).min(width / 2);
    let column = |text: &str, width| {
        pad_str(&truncate_str(text, width, "…"), width, Alignment::Left, None).into_owned()
    };
    let mut lines: Vec<_> = shown()
        .map(|row| {
            format!(
                "{}  {}  {:>7}  {}",
                column(&row.label, label_width),
                column(&row.step, step_width),
                duration(row.since.elapsed()),
                dim.apply_to(&row.detail),
            )
        })
        .collect();
    if rows.len() > count {
        lines.push(format!("and {} more", rows.len() - count));
    }
    let fit = |line: &String| truncate_str(line.trim_end(), width.saturating_sub(1), "…").into();
    lines.iter().map(fit).collect()
}

/// What the Runs are at, on one line.
fn summary(rows: &BTreeMap<usize, Row>) -> String {
    let describe = |row: &Row| {
        let at = format!("{} {} ({})", row.label, row.step, duration(row.since.elapsed()));
        match row.detail.as_str() {
            "" => at,
            detail => format!("{at}: {}", clip(detail, HEARTBEAT_DETAIL_BYTES)),
        }
    };
    let mut parts: Vec<_> = rows.values().take(HEARTBEAT_RUNS).map(describe).collect();
    if rows.len() > HEARTBEAT_RUNS {
        parts.push(format!("and {} more", rows.len() - HEARTBEAT_RUNS));
    }
    parts.join("; ")
}

#[cfg(test)]
mod tests {
    use tokio::task::LocalSet;
    use tokio::time::sleep;

    use super::*;

    const HEARTBEAT: Duration = Duration::from_secs(20);

    /// What `act` printed to a file, with each timestamp as `T`.
    async fn printed(verbosity: Verbosity, act: impl AsyncFnOnce(Terminal)) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let out = Box::new(file.reopen().unwrap());
        let run = async { act(Terminal::writing_to(out, None, verbosity, HEARTBEAT)).await };
        LocalSet::new().run_until(run).await;
        let text = std::fs::read_to_string(file.path()).unwrap();
        let time = crate::text::regex!(r"(?m)^\d\d:\d\d:\d\d");
        time.replace_all(&text, "T").into_owned()
    }

    async fn story(terminal: Terminal) {
        let run = terminal.track("#1");
        run.step("CI");
        run.detail("1 running");
        sleep(Duration::from_secs(15)).await;
        terminal.say("\x1b[2Jpushed\nabc");
        run.step("CI");
        run.detail("1 running");
        sleep(Duration::from_secs(25)).await;
        run.step("merging");
        sleep(Duration::from_secs(20)).await;
        drop(run);
        sleep(Duration::from_secs(60)).await;
        terminal.announce("Merged\x07\nNext: nothing\n");
    }

    #[tokio::test(start_paused = true)]
    async fn a_heartbeat_breaks_only_a_silence() {
        assert_eq!(
            printed(Verbosity::Normal, story).await,
            "T pushed\n         abc\nT #1 CI (35s): 1 running\nT #1 merging (15s)\nMerged\nNext: nothing\n"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn quiet_only_announces_and_verbose_keeps_each_new_detail() {
        assert_eq!(printed(Verbosity::Quiet, story).await, "Merged\nNext: nothing\n");
        let verbose = printed(Verbosity::Verbose, story).await;
        assert_eq!(verbose.matches("T #1 1 running\n").count(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_closed_pipe_does_not_stop_the_work() {
        let (_, pipe) = io::pipe().unwrap();
        let started = Instant::now();
        let run = async {
            story(Terminal::writing_to(Box::new(pipe), None, Verbosity::Normal, HEARTBEAT)).await;
        };
        LocalSet::new().run_until(run).await;
        assert_eq!(started.elapsed().as_secs(), 120);
    }

    #[tokio::test(start_paused = true)]
    async fn a_hundred_runs_fit_a_small_screen() {
        let row = |n| Row {
            label: format!("#{n}"),
            step: "implement".into(),
            detail: "編集".repeat(n * 40),
            since: Instant::now(),
        };
        let rows = (0..100).map(|n| (n, row(n))).collect();
        sleep(Duration::from_secs(125)).await;
        let lines = view(&rows, 24, 80, &Style::new());
        assert_eq!(lines.len(), 12);
        assert_eq!(lines[0], "#0   implement   2m 05s");
        assert_eq!(lines[11], "and 89 more");
        assert!(lines.iter().all(|line| measure_text_width(line) < 80));
        assert!(summary(&rows).ends_with("; and 92 more"));
    }
}
