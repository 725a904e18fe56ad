//! The part of a failed job's log that explains the failure.
//!
//! One pass cleans the log (`clean`), reads each line for what it signals (`signal`) and keeps a
//! bounded set of lines around the signals (`sieve`). Those are then put in order of worth
//! (`rank`), and an excerpt is as much of that order as fits.

mod clean;
mod rank;
mod sieve;
mod signal;
mod signature;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use sieve::{Place, Sieve};

const CUT: &str = " […] ";

/// Reads a job's log once, in bounded memory, and writes all of it to `clean_copy` without BOM,
/// timestamps, colour codes or control characters. `budget` is the most that will be rendered.
pub fn excerpt(log: impl Read, clean_copy: impl Write, budget: usize) -> io::Result<Excerpt> {
    let mut sieve = Sieve::new();
    let line_count = clean::copy(log, clean_copy, |number, text| sieve.push(number, text))?;
    let lines = sieve.finish();
    Ok(Excerpt {
        // Every line takes at least two bytes.
        quotes: rank::quotes(&lines).take(budget / 2).collect(),
        line_count,
        budget,
        signature: signature::of(&lines),
    })
}

#[derive(Clone, Debug)]
pub struct Excerpt {
    /// The most telling first.
    quotes: Vec<Quote>,
    line_count: u64,
    budget: usize,
    signature: u64,
}

#[derive(Clone, Debug)]
struct Quote {
    place: Place,
    text: Vec<u8>,
}

impl Excerpt {
    /// The most telling lines in the log's order, in at most `budget` bytes and never more than
    /// the first budget. Gaps are marked with line numbers of the clean copy.
    pub fn render(&self, budget: usize) -> String {
        let budget = budget.min(self.budget);
        let mut chosen: BTreeMap<Place, String> = BTreeMap::new();
        let mut size = self.gap(None, None).len();
        for Quote { place, text } in &self.quotes {
            // One long line must not crowd out the rest.
            let line = clip(text, (budget / 5).max(160));
            let line = String::from_utf8_lossy(&line).into_owned() + "\n";
            let before = chosen.range(..place).next_back().map(|(place, _)| place);
            let after = chosen.range(place..).next().map(|(place, _)| place);
            let gaps = self.gap(before, Some(place)).len() + self.gap(Some(place), after).len();
            let grown = size + line.len() + gaps - self.gap(before, after).len();
            if grown <= budget {
                size = grown;
                chosen.insert(*place, line);
            }
        }
        if chosen.is_empty() {
            return String::new();
        }
        let mut rendered = String::new();
        let mut before = None;
        for (place, line) in &chosen {
            rendered += &self.gap(before, Some(place));
            rendered += line;
            before = Some(place);
        }
        rendered + &self.gap(before, None)
    }

    /// Equal for jobs that failed alike, such as the legs of a matrix. It is for comparing within
    /// one process, not for storing.
    pub fn signature(&self) -> u64 {
        self.signature
    }

    /// What stands between two quoted lines. `None` is an end of the log.
    fn gap(&self, before: Option<&Place>, after: Option<&Place>) -> String {
        let first = before.map_or(1, |place| place.number + 1);
        let last = after.map_or(self.line_count, |place| place.number - 1);
        if first > last {
            String::new()
        } else if after.is_some_and(|place| place.blanks_before > last - first) {
            "\n".into()
        } else if first == last {
            format!("[line {first} left out]\n")
        } else {
            format!("[lines {first}-{last} left out]\n")
        }
    }
}

/// Cuts out the middle, since a long line's start says where and its end often says why.
fn clip(text: &[u8], limit: usize) -> Vec<u8> {
    if text.len() <= limit {
        return text.into();
    }
    let is_continuation = |at: usize| text[at] & 0xc0 == 0x80;
    let boundary = |at: usize| (at - 3..=at).rfind(|&at| !is_continuation(at)).unwrap_or(at);
    let (head, tail) = (boundary(limit * 2 / 3), boundary(text.len() - limit / 3));
    [&text[..head], CUT.as_bytes(), &text[tail..]].concat()
}
