//! Running a command of the repository's, with its output kept.

use std::io::Write;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::Result;

use crate::process::{Command, End, Tail};
use crate::text;

/// Past this, only the end of the output is kept.
const LARGEST_LOG: usize = 64 << 20;

pub struct Ran {
    pub end: End,
    /// The end of what it printed.
    pub tail: String,
}

impl Ran {
    /// The shell found no such program, or could not execute it.
    pub fn could_not_start(&self) -> bool {
        matches!(self.end, End::Exited(126 | 127))
    }
}

/// `on_line` sees the latest line of output, now and then.
pub async fn logged(command: Command, log: &Path, mut on_line: impl FnMut(&str)) -> Result<Ran> {
    let mut file = std::fs::OpenOptions::new().create(true).append(true).open(log)?;
    let (mut tail, mut seen) = (Tail::new(64 << 10), 0);
    let end = command.stream(|_, bytes| {
        if seen < LARGEST_LOG {
            // A full disk shows in the Journal, and must not pass for the command's failure.
            let _ = file.write_all(bytes);
        }
        seen += bytes.len();
        tail.push(bytes);
        let last = bytes.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        on_line(&String::from_utf8_lossy(&last[..last.len().min(200)]));
        ControlFlow::Continue(())
    });
    let end = end.await?;
    let tail = tail.into_text();
    if seen > LARGEST_LOG {
        let _ = writeln!(file, "\n[cut: only the end follows]\n{tail}");
    }
    Ok(Ran { end, tail: text::for_terminal(&tail) })
}

pub fn last_lines(output: &str, count: usize) -> String {
    let lines: Vec<_> =
        output.lines().rev().take(count).map(|line| text::clip(line, 200)).collect();
    lines.into_iter().rev().collect::<Vec<_>>().join("\n")
}
