//! A running command, and the two ways to end one: as a process group, or through its supervisor.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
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

/// Dropping it ends the command.
pub struct Child {
    /// The leader of a plain command's group, or the supervisor. Only `drop` takes it out.
    process: Option<tokio::process::Child>,
    /// To the supervisor, if there is one.
    lifeline: Option<UnixStream>,
    /// Copies of the output pipes, so that SIGPIPE does not cut short a dropped command's clean-up.
    pipes: Vec<OwnedFd>,
}

pub type Pipes = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);

impl Child {
    /// Starts it in a session of its own, under a supervisor if `root` is given.
    pub fn spawn(
        mut command: tokio::process::Command,
        root: Option<Root>,
    ) -> io::Result<(Self, Pipes)> {
        let (lifeline, far_end) = root.map(|_| UnixStream::pair()).transpose()?.unzip();
        let supervision = far_end.as_ref().map(AsRawFd::as_raw_fd).zip(root);
        // SAFETY: this runs between fork and exec, as `split` requires.
        unsafe {
            command.pre_exec(move || {
                setsid()?;
                supervision.map_or(Ok(()), |(fd, root)| supervisor::split(fd, root))
            });
        }
        let mut process = command.spawn()?;
        let (stdin, stdout, stderr) =
            (process.stdin.take(), process.stdout.take(), process.stderr.take());
        let outputs = stdout.iter().map(AsFd::as_fd).chain(stderr.iter().map(AsFd::as_fd));
        let child = Self {
            process: Some(process),
            lifeline,
            pipes: outputs.flat_map(|pipe| pipe.try_clone_to_owned()).collect(),
        };
        Ok((child, (stdin, stdout, stderr)))
    }

    /// Waits for the command itself, not for what it started.
    pub async fn exit(&mut self) -> io::Result<End> {
        let status = if let Some(lifeline) = &mut self.lifeline
            && let Ok(status) = lifeline.read_i32().await
        {
            ExitStatus::from_raw(status)
        } else {
            self.process().wait().await?
        };
        Ok(match status.code() {
            Some(code) => End::Exited(code),
            None => End::Signalled(status.signal().unwrap_or_default()),
        })
    }

    /// Asks, waits, kills and reaps. A plain command that has exited keeps its daemons.
    pub async fn end(mut self, stop: &Stop) {
        if let Some(lifeline) = &mut self.lifeline {
            // A write fails only if the supervisor has finished already.
            let _ = lifeline.write_u8(supervisor::ASK).await;
            tokio::select! {
                _ = self.process().wait() => return,
                () = stop.wait_urgent() => {}
            }
            if let Some(lifeline) = &mut self.lifeline {
                let _ = lifeline.write_u8(supervisor::KILL).await;
            }
        } else if let Some(group) = self.id() {
            let _ = kill_process_group(group, Signal::TERM);
            let emptied = async {
                let _ = self.process().wait().await;
                while test_kill_process_group(group).is_ok() {
                    sleep(Duration::from_millis(10)).await;
                }
            };
            tokio::select! {
                () = emptied => return,
                () = sleep(GROUP_GRACE) => {}
                () = stop.wait_urgent() => {}
            }
            let _ = kill_process_group(group, Signal::KILL);
        }
        let _ = self.process().wait().await;
    }

    fn process(&mut self) -> &mut tokio::process::Child {
        self.process.as_mut().expect("it is kept until the drop")
    }

    /// `None` once the process has been reaped: the id may be somebody else's by now.
    fn id(&mut self) -> Option<Pid> {
        Pid::from_raw(self.process().id()?.try_into().ok()?)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let Some(id) = self.id() else { return };
        // A supervisor needs no signal: it sees its lifeline close.
        let group = self.lifeline.is_none().then_some(id);
        let send = move |signal| group.map(|group| kill_process_group(group, signal));
        send(Signal::TERM);
        // The unreaped process keeps its id from being reused; tokio reaps it once it is dropped.
        let held = (self.process.take(), std::mem::take(&mut self.pipes));
        std::thread::spawn(move || {
            std::thread::sleep(GROUP_GRACE);
            send(Signal::KILL);
            drop(held);
        });
    }
}
