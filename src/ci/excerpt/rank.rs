//! Puts the kept lines in order of how much they tell.
//!
//! A signal is worth most when it is among the first or last of its kind in a failed step. It
//! lends some of that worth to the lines around it. Whatever repeats a better line loses worth.

use std::collections::HashMap;

use super::sieve::{self, AFTER, BEFORE, Line, Step, TAIL};
use super::signal::Signal;
use super::{Quote, clip};

/// Below this, a line is not worth the reader's time even if there is room.
const LEAST_WORTH: f64 = 0.06;
/// A step that passed may still hold the cause, if it swallowed an error.
const PASSED_STEP: f64 = 0.35;
/// A later failure is often a consequence of the first.
const LATER_FAILED_STEP: f64 = 0.8;
/// Where tests are named as failed, an error far from them all is often one that a test expects.
const STRAY_ERROR: f64 = 0.65;
/// The length to which a line with no signal of its own is cut: such lines are often commands.
const CONTEXT_LENGTH: usize = 300;

pub fn quotes(lines: &[Line]) -> impl Iterator<Item = Quote> {
    let mut ranked: Vec<(f64, &Line)> = Vec::new();
    let mut failed_step = 1.0;
    for step in sieve::steps(lines) {
        let weight = match step.failed_at {
            Some(_) => std::mem::replace(&mut failed_step, LATER_FAILED_STEP),
            None => PASSED_STEP,
        };
        let worths = worths(&step).into_iter().map(|worth| worth * weight);
        ranked.extend(worths.zip(step.lines));
    }
    let best_first = |a: &(f64, &Line), b: &(f64, &Line)| b.0.total_cmp(&a.0);
    ranked.sort_by(best_first);
    discount_repeats(&mut ranked);
    ranked.sort_by(best_first);
    (ranked.into_iter())
        .take_while(|(worth, _)| *worth >= LEAST_WORTH)
        .map(|(_, line)| Quote { place: line.place, text: quoted(line) })
}

fn quoted(line: &Line) -> Vec<u8> {
    if strength(line.signal) > 0.0 { line.text.clone() } else { clip(&line.text, CONTEXT_LENGTH) }
}

fn strength(signal: Signal) -> f64 {
    match signal {
        Signal::Annotation | Signal::Failure => 1.0,
        Signal::Error => 0.95,
        Signal::Summary => 0.6,
        Signal::Hint => 0.4,
        Signal::Warning => 0.15,
        _ => 0.0,
    }
}

fn worths(step: &Step) -> Vec<f64> {
    let mut worths = Worths { lines: step.lines, values: vec![0.0; step.lines.len()] };
    for (at, worth) in signals(step.lines) {
        worths.raise(at, worth);
        // The vaguer a signal, the less it says about its neighbours.
        let lent = worth * strength(step.lines[at].signal).sqrt();
        worths.spread(at, Toward::End, AFTER, lent, 0.89);
        worths.spread(at, Toward::Start, BEFORE, lent, 0.72);
        if let Some(heading) = heading(step.lines, at) {
            worths.raise(heading, lent * 0.8);
        }
    }
    if let Some(end) = step.failed_at {
        worths.raise(end, 1.0);
        worths.spread(end, Toward::Start, TAIL, 0.85, 0.94);
        if step.lines[0].signal == Signal::Command {
            worths.raise(0, 1.0);
            // The first line of the echo repeats the command.
            let script = (step.lines.iter().enumerate().skip(2)).take_while(|(_, line)| {
                line.signal == Signal::Echo && !line.text.starts_with(b"shell: ")
            });
            for (at, _) in script {
                worths.raise(at, 0.8 / at as f64);
            }
        }
    }
    worths.values
}

/// Each signal's index and worth. The first errors tend to cause the others, and the last are the
/// tool's own summary, so those in the middle count for least.
fn signals(lines: &[Line]) -> Vec<(usize, f64)> {
    let mut kinds: HashMap<Signal, Vec<usize>> = HashMap::new();
    for (at, line) in lines.iter().enumerate() {
        if strength(line.signal) > 0.0 {
            kinds.entry(line.signal).or_default().push(at);
        }
    }
    let failures = kinds.get(&Signal::Failure).cloned().unwrap_or_default();
    let is_stray = |at: usize| {
        let next = failures.partition_point(|&failure| failure + AFTER < at);
        lines[at].signal == Signal::Error
            && !failures.is_empty()
            && failures.get(next).is_none_or(|&failure| failure > at + BEFORE)
    };
    let mut signals = Vec::new();
    for (signal, indices) in kinds {
        let from_start = prominence(indices.iter().map(|&at| &lines[at]));
        let from_end = prominence(indices.iter().rev().map(|&at| &lines[at]));
        for ((at, early), late) in indices.iter().zip(from_start).zip(from_end.iter().rev()) {
            let weight = if is_stray(*at) { STRAY_ERROR } else { 1.0 };
            signals.push((*at, strength(signal) * early.max(0.85 * late) * weight));
        }
    }
    signals
}

/// Falls with every new shape that has gone before, and with every repeat of the line's own.
fn prominence<'a>(lines: impl Iterator<Item = &'a Line>) -> Vec<f64> {
    let mut shapes: HashMap<u64, f64> = HashMap::new();
    let worths = lines.map(|line| {
        let repeats = *shapes.entry(line.shape).and_modify(|n| *n += 1.0).or_default();
        (1.0 + (shapes.len() - 1) as f64 / 4.0 + repeats).powf(-0.45)
    });
    worths.collect()
}

/// The nearest line above that is indented less: the file over a linter's findings, or the test
/// over its assertion.
fn heading(lines: &[Line], at: usize) -> Option<usize> {
    let indent = |at: usize| {
        let text = &lines[at].text;
        let text =
            (text.strip_prefix(b"##[error]").or(text.strip_prefix(b"##[warning]"))).unwrap_or(text);
        text.len() - text.trim_ascii_start().len()
    };
    (at.saturating_sub(AFTER)..at)
        .rev()
        .take_while(|&above| lines[above + 1].follows(&lines[above]))
        .find(|&above| indent(above) < indent(at))
        .filter(|&above| !matches!(lines[above].signal, Signal::Routine | Signal::Echo))
}

#[derive(Clone, Copy)]
enum Toward {
    Start,
    End,
}

struct Worths<'a> {
    lines: &'a [Line],
    values: Vec<f64>,
}

impl Worths<'_> {
    fn raise(&mut self, at: usize, worth: f64) {
        self.values[at] = self.values[at].max(worth);
    }

    /// Lends `worth` to up to `reach` neighbours, less by `decay` with each.
    fn spread(&mut self, mut at: usize, toward: Toward, reach: usize, mut worth: f64, decay: f64) {
        let mut first_location = Some(worth * 0.8);
        for _ in 0..reach {
            let (upper, next) = match toward {
                Toward::End => (at, at + 1),
                Toward::Start if at > 0 => (at - 1, at - 1),
                Toward::Start => return,
            };
            if !(self.lines.get(upper + 1)).is_some_and(|lower| lower.follows(&self.lines[upper])) {
                return;
            }
            at = next;
            match self.lines[at].signal {
                Signal::Command | Signal::Echo => return,
                // The frame that matters may lie beyond many that do not.
                Signal::Filler => self.raise(at, worth * 0.2),
                Signal::Location => {
                    worth *= decay;
                    self.raise(at, worth.max(first_location.take().unwrap_or(0.0)));
                }
                // The tool has moved on to something else.
                Signal::Routine => {
                    first_location = None;
                    worth *= decay.powi(3);
                    self.raise(at, worth * 0.2);
                }
                _ => {
                    worth *= decay;
                    self.raise(at, worth);
                }
            }
        }
    }
}

/// Takes lines best first. Short ones, such as a lone `|`, are cheap and hold a diagnostic together.
fn discount_repeats(ranked: &mut [(f64, &Line)]) {
    let mut texts: HashMap<&[u8], f64> = HashMap::new();
    let mut shapes: HashMap<u64, f64> = HashMap::new();
    for (worth, line) in ranked {
        let text = line.text.trim_ascii();
        if text.len() > 20 {
            let same_text = texts.entry(text).or_default();
            let same_shape = shapes.entry(line.shape).or_default();
            *worth /= 1.0 + *same_text + *same_shape / 5.0;
            *same_text += 1.0;
            *same_shape += 1.0;
        }
    }
}
