//! A lock that dies with its process.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};

use super::folder::unusable;
use crate::problem::Problem;

#[derive(Debug)]
pub struct Lock(File);

impl Drop for Lock {
    /// Closing is not enough: a child that is being started shares the file until its exec.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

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

    pub(super) fn try_take(path: &Path) -> io::Result<Option<Self>> {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut file = OpenOptions::new().create(true).append(true).open(path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            other => other?,
        }
        file.set_len(0)?;
        file.write_all(format!("{}\n{}", std::process::id(), place()).as_bytes())?;
        Ok(Some(Self(file)))
    }

    /// The id of the live process that holds it.
    pub fn holder(path: &Path) -> Option<u32> {
        Self::holder_and_place(path).map(|(pid, _)| pid)
    }

    fn holder_and_place(path: &Path) -> Option<(u32, String)> {
        let file = File::open(path).ok()?;
        let held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        let text = held.then(|| io::read_to_string(file).ok())??;
        let (pid, place) = text.split_once('\n')?;
        Some((pid.parse().ok()?, place.to_owned()))
    }

    /// Does what Ctrl-C would to the process `pid`, if it still holds the lock.
    pub fn interrupt_holder(path: &Path, pid: u32) -> Result<()> {
        let Some((_, held_at)) = Self::holder_and_place(path).filter(|(holder, _)| *holder == pid)
        else {
            return Ok(());
        };
        if held_at != place() {
            bail!(Problem::new(
                format!("process {pid} is in another container or on another machine ({held_at})"),
                "Run `thirdshift stop` there.",
            ));
        }
        match crate::process::interrupt(pid) {
            Err(error) if Self::holder(path) == Some(pid) => bail!(Problem::new(
                format!("cannot signal process {pid}: {error}"),
                "Run `thirdshift stop` as the user who started it.",
            )),
            _ => Ok(()),
        }
    }
}

/// Where this process's id means this process. A state folder can be shared further than that.
fn place() -> String {
    match std::fs::read_link("/proc/self/ns/pid") {
        Ok(space) => {
            format!("{} {}", rustix::system::uname().nodename().to_string_lossy(), space.display())
        }
        // macOS changes its host name with the network.
        Err(_) => String::new(),
    }
}
