//! `git status`, for worktrees and disposable checkouts alike.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;

use super::{bytes, fields};
use crate::process::Command;

/// Each path that differs from the head, with its two status letters.
pub(super) async fn status(git: Command, untracked: &str) -> Result<Vec<([u8; 2], PathBuf)>> {
    // Looking into a nested repository would run whatever its own config names.
    const STATUS: [&str; 6] = [
        "--no-optional-locks",
        "status",
        "--porcelain",
        "-z",
        "--no-renames",
        "--ignore-submodules=dirty",
    ];
    let listed = bytes(git.args(STATUS).arg(untracked)).await?;
    Ok(fields(&listed)
        .map(|entry| ([entry[0], entry[1]], OsStr::from_bytes(&entry[3..]).into()))
        .collect())
}

/// The files and whole folders that git neither tracks nor ignores.
pub(super) async fn untracked(git: Command) -> Result<Vec<String>> {
    let status = status(git, "--untracked-files=normal").await?;
    Ok(status
        .iter()
        .filter(|(code, _)| code == b"??")
        .map(|(_, path)| path.to_string_lossy().into_owned())
        .collect())
}
