//! A Run's append-only record of events: a header with the format's version, then one JSON
//! entry a line.

mod folder;
mod latest;
mod listing;
mod lock;
mod prune;

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use folder::{RunFolder, StateFolder};
pub use latest::{Group, Latest, Life, without_superseded};
pub use listing::Log;
pub use lock::Lock;
pub use prune::prune_in_background;

use crate::problem::Problem;
use crate::report::summary::Summary;
use crate::run::event::Event;

/// Raised by any change that an earlier release could not read or would misread.
pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    thirdshift: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

pub struct Journal {
    file: File,
    path: PathBuf,
    length: u64,
}

/// The entries of a Journal, if there is one, and the length of the file that they fill.
fn replay(path: &Path) -> Result<(Vec<Entry>, u64)> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
        other => other.map_err(|error| folder::unusable(path, &error))?,
    };
    let (mut entries, mut length) = (Vec::new(), 0);
    for (n, line) in bytes.split_inclusive(|byte| *byte == b'\n').enumerate() {
        let read = match n {
            _ if !line.ends_with(b"\n") => break,
            0 => serde_json::from_slice(line).map(|header| check(path, &header)),
            _ => serde_json::from_slice(line).map(|entry| entries.push(entry)).map(Ok),
        };
        match read {
            Ok(checked) => checked?,
            // A power cut can tear the last line, but no earlier one.
            Err(_) if length + line.len() == bytes.len() => break,
            Err(error) => bail!(Problem::new(
                format!("line {} of the Journal {} is damaged: {error}", n + 1, path.display()),
                "Move the file away to start afresh. The branch and the worktree are kept.",
            )),
        }
        length += line.len();
    }
    Ok((entries, length as u64))
}

fn check(path: &Path, header: &Header) -> Result<()> {
    if header.format > FORMAT {
        bail!(Problem::new(
            format!(
                "the Journal {} has format {}, from thirdshift {}, and this version reads up to format {FORMAT}",
                path.display(),
                header.format,
                header.thirdshift
            ),
            format!("Upgrade to thirdshift {} or later.", header.thirdshift),
        ));
    }
    Ok(())
}

pub fn read(path: &Path) -> Result<Vec<Entry>> {
    Ok(replay(path)?.0)
}

/// The summary that a Journal ends with, read from its two ends alone. `None` calls for `read`.
fn ending(path: &Path) -> Option<Summary> {
    #[derive(Deserialize)]
    struct Last {
        summary: Summary,
    }
    let file = File::open(path).ok()?;
    let length = file.metadata().ok()?.len();
    let part = |from: u64, most: u64| {
        let mut bytes = vec![0; most.min(length - from) as usize];
        file.read_exact_at(&mut bytes, from).ok().map(|()| bytes)
    };
    let head = part(0, 256)?;
    let header = serde_json::from_slice(&head[..memchr::memchr(b'\n', &head)?]).ok()?;
    check(path, &header).ok()?;
    [4 << 10, 256 << 10].into_iter().find_map(|most| {
        let tail = part(length.saturating_sub(most), most)?;
        let tail = tail.strip_suffix(b"\n")?;
        let last = &tail[memchr::memrchr(b'\n', tail)?..];
        serde_json::from_slice::<Last>(last).ok().map(|last| last.summary)
    })
}

impl Journal {
    /// Opens a Journal to add to it, or begins one. Only the holder of the Run's lock may.
    pub fn open(path: &Path) -> Result<Self> {
        let (_, length) = replay(path)?;
        let open = || {
            let folder = path.parent().unwrap_or(path);
            std::fs::create_dir_all(folder)?;
            let file = OpenOptions::new().create(true).append(true).open(path)?;
            file.set_len(length)?;
            File::open(folder)?.sync_all()?;
            Ok(file)
        };
        let file = open().map_err(|error| folder::unusable(path, &error))?;
        let mut journal = Self { file, path: path.to_owned(), length };
        if length == 0 {
            journal.write(&Header {
                format: FORMAT,
                thirdshift: env!("CARGO_PKG_VERSION").to_owned(),
            })?;
        }
        Ok(journal)
    }

    /// The entry is on the disk when this returns.
    pub fn append(&mut self, entry: &Entry) -> Result<()> {
        self.write(entry)
    }

    fn write(&mut self, value: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(value)?;
        line.push(b'\n');
        if let Err(error) = self.file.write_all(&line).and_then(|()| self.file.sync_data()) {
            // Half a line must not end up in the middle of the file.
            let _ = self.file.set_len(self.length);
            bail!(folder::unusable(&self.path, &error));
        }
        self.length += line.len() as u64;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry() -> Entry {
        Entry { at: Timestamp::UNIX_EPOCH, event: Event::Noted }
    }

    #[test]
    fn a_journal_cut_at_any_byte_opens_and_takes_more() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal.jsonl");
        Journal::open(&path).unwrap().append(&entry()).unwrap();
        let whole = std::fs::read(&path).unwrap();
        for length in 0..=whole.len() {
            std::fs::write(&path, &whole[..length]).unwrap();
            Journal::open(&path).unwrap().append(&entry()).unwrap();
            assert_eq!(read(&path).unwrap().len(), 1 + usize::from(length == whole.len()));
        }
    }

    #[test]
    fn a_newer_format_and_damage_are_refused_by_name() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal.jsonl");
        for (text, named) in [
            ("{\"format\":99,\"thirdshift\":\"9.0.0\"}\n{}\n", "thirdshift 9.0.0"),
            ("{\"format\":1,\"thirdshift\":\"0.1.0\"}\n???\n{}\n", "line 2"),
        ] {
            std::fs::write(&path, text).unwrap();
            let error = Journal::open(&path).err().unwrap().to_string();
            assert!(error.contains(named), "{error}");
            assert_eq!(std::fs::read_to_string(&path).unwrap(), text);
        }
    }
}
