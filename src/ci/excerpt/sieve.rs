//! Keeps the lines that an excerpt might quote, in memory that does not grow with the log.

use std::collections::VecDeque;

use super::clip;
use super::signal::{self, Signal};

/// How many lines around a signal are kept, and how many before the end of a failed step.
pub const BEFORE: usize = 12;
pub const AFTER: usize = 30;
pub const TAIL: usize = 100;
/// Lines of one shape stop drawing attention after so many in a step.
const REPEATS: u32 = 50;
/// How many lines are kept at each end of the log, for each `Claim`.
const PER_END: usize = 2500;
const LINE_LENGTH: usize = 1000;
const SHAPE_BITS: u32 = 14;

/// Where a line stands in the clean copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub number: u64,
    pub blanks_before: u64,
}

/// A line that is not blank.
#[derive(Debug, Default)]
pub struct Line {
    pub place: Place,
    pub step: u64,
    pub signal: Signal,
    pub shape: u64,
    pub text: Vec<u8>,
    claim: Option<Claim>,
}

impl Line {
    /// Whether nothing but blank lines stands between the two, in one step.
    pub fn follows(&self, other: &Line) -> bool {
        self.step == other.step
            && other.place.number + self.place.blanks_before + 1 == self.place.number
    }
}

/// Why a line is kept. Each reason has its own room, so a flood of one cannot displace another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Hint,
    Error,
    Failure,
    Step,
}

impl Claim {
    fn of(signal: Signal) -> Option<Claim> {
        match signal {
            Signal::Command | Signal::Exit => Some(Claim::Step),
            Signal::Annotation | Signal::Failure => Some(Claim::Failure),
            Signal::Error | Signal::Summary => Some(Claim::Error),
            Signal::Hint | Signal::Warning => Some(Claim::Hint),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Seen {
    shape: u64,
    step: u64,
    signal: Signal,
    times: u32,
}

#[derive(Default)]
pub struct Sieve {
    /// The latest lines, which something still to come may claim.
    recent: VecDeque<Line>,
    /// For each claim, its first lines and its last.
    kept: [(Vec<Line>, VecDeque<Line>); 4],
    /// For each claim, the count of lines up to which it reaches.
    reach: [usize; 4],
    /// Shapes by their top bits. A collision only forgets a shape.
    seen: Vec<Seen>,
    count: usize,
    step: u64,
    in_echo: bool,
}

impl Sieve {
    pub fn new() -> Sieve {
        Sieve { seen: vec![Seen::default(); 1 << SHAPE_BITS], ..Sieve::default() }
    }

    pub fn push(&mut self, number: u64, text: &[u8]) {
        let text = text.trim_ascii_end();
        if text.is_empty() {
            return;
        }
        self.follow_steps(text);
        let mut line = self.make_room();
        line.text.clear();
        if text.len() > LINE_LENGTH {
            line.text = clip(text, LINE_LENGTH);
        } else {
            line.text.reserve_exact(text.len());
            line.text.extend_from_slice(text);
        }
        let previous = self.recent.back().map_or(0, |line| line.place.number);
        line.place = Place { number, blanks_before: number - previous - 1 };
        line.step = self.step;
        line.shape = signal::shape(&line.text);
        let seen = self.see(&line);
        line.signal = if self.in_echo { Signal::Echo } else { seen.signal };
        self.count += 1;
        line.claim = [Claim::Step, Claim::Failure, Claim::Error, Claim::Hint]
            .into_iter()
            .find(|&claim| self.count <= self.reach[claim as usize]);
        let signal = line.signal;
        self.recent.push_back(line);
        if let Some(claim) = Claim::of(signal).filter(|_| seen.times <= REPEATS) {
            self.claim(claim, if signal.fails_step() { TAIL } else { BEFORE });
        }
    }

    /// The kept lines, in the log's order.
    pub fn finish(mut self) -> Vec<Line> {
        let kept = self.kept.iter_mut();
        let mut lines: Vec<Line> = kept
            .flat_map(|(first, last)| first.drain(..).chain(last.drain(..)))
            .chain(self.recent)
            .collect();
        lines.sort_by_key(|line| line.place);
        lines
    }

    /// Notes where steps begin. A script may print `##[group]Run tests` too, so a step is known by
    /// the runner's echo on the line after.
    fn follow_steps(&mut self, text: &[u8]) {
        if self.in_echo {
            let last = self.recent.back();
            self.in_echo = !text.starts_with(b"##[error]")
                && last.is_some_and(|line| line.text != b"##[endgroup]");
        } else if text == b"Post job cleanup." || text == b"Cleaning up orphan processes" {
            self.claim(Claim::Step, TAIL);
            self.step += 1;
        } else if let Some(header) = self.recent.back_mut()
            && let Some(command) = header.text.strip_prefix(b"##[group]Run ")
            && (text.trim_ascii() == command.trim_ascii()
                || matches!(text, b"with:" | b"env:")
                || text.starts_with(b"shell: "))
        {
            self.step += 1;
            self.in_echo = true;
            (header.step, header.signal) = (self.step, Signal::Command);
            self.claim(Claim::Step, 1);
        }
    }

    /// Counts the line's shape. Repeats, which are most of a big log, skip the patterns.
    fn see(&mut self, line: &Line) -> Seen {
        let seen = &mut self.seen[(line.shape >> (u64::BITS - SHAPE_BITS)) as usize];
        if (seen.shape, seen.step) != (line.shape, line.step) {
            *seen = Seen {
                shape: line.shape,
                step: line.step,
                signal: Signal::of(&line.text),
                times: 0,
            };
        }
        seen.times = seen.times.saturating_add(1);
        *seen
    }

    /// Claims the latest lines, and those about to come.
    fn claim(&mut self, claim: Claim, lines: usize) {
        for line in self.recent.iter_mut().rev().take(lines) {
            line.claim = line.claim.max(Some(claim));
        }
        self.reach[claim as usize] = self.count + AFTER;
    }

    /// Moves the oldest recent line on, and returns a line whose buffer can be used again.
    fn make_room(&mut self) -> Line {
        if self.recent.len() < TAIL {
            return Line::default();
        }
        let oldest = self.recent.pop_front().unwrap_or_default();
        let Some(claim) = oldest.claim else {
            return oldest;
        };
        let (first, last) = &mut self.kept[claim as usize];
        if first.len() < PER_END {
            first.push(oldest);
        } else {
            last.push_back(oldest);
        }
        if last.len() > PER_END {
            return last.pop_front().unwrap_or_default();
        }
        Line::default()
    }
}

/// The kept lines of one step.
pub struct Step<'a> {
    pub lines: &'a [Line],
    /// The index of the line at which the step failed, if it did.
    pub failed_at: Option<usize>,
}

/// Where the runner marked no error, the last step before the clean-up is taken to have failed.
pub fn steps(lines: &[Line]) -> Vec<Step<'_>> {
    let mut steps: Vec<Step> = (lines.chunk_by(|a, b| a.step == b.step))
        .map(|lines| Step {
            lines,
            failed_at: lines.iter().rposition(|line| line.signal.fails_step()),
        })
        .collect();
    if steps.iter().all(|step| step.failed_at.is_none()) {
        let last = (steps.iter()).rposition(|step| step.lines[0].signal == Signal::Command);
        if let Some(step) = steps.get_mut(last.unwrap_or(0)) {
            step.failed_at = Some(step.lines.len() - 1);
        }
    }
    steps
}
