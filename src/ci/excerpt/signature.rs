//! Tells whether two jobs failed alike.
//!
//! Calling different failures alike would hide one of them, while the opposite only costs room.
//! So only what is known to vary between the legs of a matrix is disregarded.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use super::sieve::{self, Line};
use super::signal::Signal;

/// How many of a step's last lines may speak for it.
const LAST_LINES: usize = 10;
/// How many lines after a specific signal may be its details.
const DETAILS: usize = 4;

static INCIDENTAL: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        // Temporary paths, then the directories of other absolute paths.
        r"(\b[a-z]:)?[\w/.~-]*/(_?te?mp|var/folders)/[\w/.~+-]*",
        r#"(\A|[ ('"=\[\]])([a-z]:)?/([\w.~@+-]+/)+"#,
        // Durations, times, versions and measurements.
        r"\b\d[\d.hm]* ?([nmu]?s|sec(ond)?s?|min(ute)?s?)\b",
        r"\b\d{4}-\d\d-\d\d(t[\d:._]+)?|\b\d\d?:\d\d:\d\d|\d+(\.\d+)+|\b(py|python|cp|node|jdk|gw|v)-?\d+\b",
        // Ids, addresses, ports and seeds.
        r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(0x[0-9a-f]+|[0-9a-f]{7,}|\d{4,})\b",
        r"\(\d+\) panicked|\b(pid|process|thread|worker|goroutine|seed)[ =:#-]*\d+",
        // Progress, and counts of what did not fail.
        r"\d+/\d+|\d+%|\A#\d+|\A\s*\d+\)|(, )?\d+ (passed|passing|skipped|ignored|pending|warnings?|total)",
        r"\s",
    ];
    RegexBuilder::new(&patterns.join("|"))
        .unicode(false)
        .case_insensitive(true)
        .build()
        .expect("a valid regex")
});

pub fn of(lines: &[Line]) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    // A set, because tests that run in parallel fail in any order.
    let mut telling = BTreeSet::new();
    for step in sieve::steps(lines) {
        if let Some(end) = step.failed_at {
            let lines = telling_lines(&step.lines[..=end]).into_iter();
            telling.extend(lines.map(|line| hasher.hash_one(essence(line))));
        }
    }
    hasher.hash_one(telling)
}

fn telling_lines(lines: &[Line]) -> Vec<&Line> {
    let mut telling = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        if line.signal.is_specific() {
            telling.push(line);
            telling.extend(details(&lines[at..]));
        }
    }
    // A cause in words that are not recognised is most likely at the end. Many actions end on
    // the same annotation whatever went wrong.
    let recognised =
        (lines.iter()).any(|line| matches!(line.signal, Signal::Failure | Signal::Error));
    let last = (lines.iter().rev())
        .filter(|line| {
            !matches!(
                line.signal,
                Signal::Routine | Signal::Filler | Signal::Warning | Signal::Echo
            )
        })
        .take(LAST_LINES);
    telling.extend(last.filter(|line| !recognised || line.signal == Signal::Hint));
    telling
}

/// The lines that say more about the first one: its message, its place, what was expected.
fn details(lines: &[Line]) -> impl Iterator<Item = &Line> {
    (lines.windows(2).take(DETAILS))
        .take_while(|pair| pair[1].follows(&pair[0]))
        .take_while(|pair| {
            matches!(pair[1].signal, Signal::Plain | Signal::Hint | Signal::Location)
        })
        .take_while(|pair| {
            pair[0].text.ends_with(b":")
                || pair[1].text.first().is_some_and(u8::is_ascii_whitespace)
        })
        .map(|pair| &pair[1])
}

fn essence(line: &Line) -> Vec<u8> {
    let unix = line.text.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte });
    INCIDENTAL.replace_all(&unix.collect::<Vec<_>>(), b"").into_owned()
}
