//! A lock that dies with its process.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::folder::unusable;

#[derive(Debug)]
pub struct Lock(#[expect(dead_code, reason = "held for its lock")] File);

impl Lock {
    /// `None` while another holds it.
    pub async fn take(path: &Path) -> Result<Option<Self>> {
        // `holder` takes the lock for an instant to test it.
        for _ in 0..5 {
            if let Some(lock) = Self::try_take(path).map_err(|error| unusable(path, &error))? {
                return Ok(Some(lock));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(None)
    }

    fn try_take(path: &Path) -> io::Result<Option<Self>> {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut file = OpenOptions::new().create(true).append(true).open(path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            other => other?,
        }
        file.set_len(0)?;
        file.write_all(format!("{}\n", std::process::id()).as_bytes())?;
        Ok(Some(Self(file)))
    }

    /// The id of the live process that holds it.
    pub fn holder(path: &Path) -> Option<u32> {
        let file = File::open(path).ok()?;
        let held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        held.then(|| io::read_to_string(file).ok()?.trim().parse().ok())?
    }
}
