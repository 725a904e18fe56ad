//! A running command, and the two ways to end one: as a process group, or through its supervisor.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, setsid, test_kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::sleep;

use super::supervisor::{self, Root};
use super::{End, Stop};

/// Time for git to remove its lock files.
const GROUP_GRACE: Duration = Duration::from_secs(2);

/// Dropping either kind ends it: the supervisor sees its lifeline close.
pub enum Child {
    Plain(Group),
    Supervised {
        supervisor: tokio::process::Child,
        lifeline: UnixStream,
    },
}

pub type Pipes = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);

impl Child {
    /// Starts it in a session of its own, under a supervisor if `root` is given.
    pub fn spawn(
        mut command: tokio::process::Command,
        root: Option<Root>,
    ) -> io::Result<(Self, Pipes)> {
        let ends = root.map(|_| UnixStream::pair()).transpose()?;
        let far_end = ends.as_ref().map(|(_, far)| far.as_raw_fd());
        // SAFETY: this runs between fork and exec, as `split` requires.
        unsafe {
            command.pre_exec(move || {
                setsid()?;
                far_end
                    .zip(root)
                    .map_or(Ok(()), |(fd, root)| supervisor::split(fd, root))
            });
        }
        let mut child = command.spawn()?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let child = match ends {
            Some((lifeline, _)) => Self::Supervised {
                supervisor: child,
                lifeline,
            },
            None => Self::Plain(Group(Some(child))),
        };
        Ok((child, pipes))
    }

    /// Waits for the command itself, not for what it started.
    pub async fn exit(&mut self) -> io::Result<End> {
        let status = match self {
            Self::Plain(group) => group.leader().wait().await?,
            Self::Supervised {
                supervisor,
                lifeline,
            } => match lifeline.read_i32().await {
                Ok(status) => ExitStatus::from_raw(status),
                // Somebody killed the supervisor.
                Err(_) => supervisor.wait().await?,
            },
        };
        Ok(match status.code() {
            Some(code) => End::Exited(code),
            None => End::Signalled(status.signal().unwrap_or_default()),
        })
    }

    /// Asks, waits, kills and reaps. A plain command that has exited keeps its daemons.
    pub async fn end(self, stop: &Stop) {
        match self {
            Self::Plain(group) => group.end(stop).await,
            Self::Supervised {
                mut supervisor,
                mut lifeline,
            } => {
                // A write fails only if the supervisor has finished already.
                let _ = lifeline.write_u8(supervisor::ASK).await;
                tokio::select! {
                    _ = supervisor.wait() => return,
                    () = stop.wait_urgent() => {}
                }
                let _ = lifeline.write_u8(supervisor::KILL).await;
                let _ = supervisor.wait().await;
            }
        }
    }
}

/// A process group, by its leader. Only `drop` takes the leader out.
pub struct Group(Option<tokio::process::Child>);

impl Group {
    fn leader(&mut self) -> &mut tokio::process::Child {
        self.0.as_mut().expect("the leader is kept until the drop")
    }

    /// Sends SIGTERM, unless the leader has been reaped: its id may be somebody else's by now.
    fn ask(&mut self) -> Option<Pid> {
        let id = Pid::from_raw(self.leader().id()?.try_into().ok()?)?;
        let _ = kill_process_group(id, Signal::TERM);
        Some(id)
    }

    async fn end(mut self, stop: &Stop) {
        let Some(id) = self.ask() else { return };
        let emptied = async {
            let _ = self.leader().wait().await;
            while test_kill_process_group(id).is_ok() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            () = emptied => return,
            () = sleep(GROUP_GRACE) => {}
            () = stop.wait_urgent() => {}
        }
        let _ = kill_process_group(id, Signal::KILL);
        let _ = self.leader().wait().await;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let Some(id) = self.ask() else { return };
        let leader = self.0.take();
        // The unreaped leader keeps the id from being reused; tokio reaps it once it is dropped.
        std::thread::spawn(move || {
            std::thread::sleep(GROUP_GRACE);
            let _ = kill_process_group(id, Signal::KILL);
            drop(leader);
        });
    }
}
