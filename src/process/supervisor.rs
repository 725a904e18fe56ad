//! The process that stands between thirdshift and a supervised command, and ends its whole tree.
//!
//! It is a fork of thirdshift that never execs. As a subreaper it stays the ancestor of all that the
//! command starts, whatever session they move to, so its descendants are exactly the tree. It takes
//! orders over a socket, the lifeline, which the kernel closes if thirdshift is killed.
//!
//! Only the forking thread exists here. The code may allocate, which libc keeps safe across a fork,
//! but must take no other lock: no printing, no tracing, no environment.

use std::os::fd::{BorrowedFd, RawFd};
use std::time::{Duration, Instant};
use std::{fs, io, mem, ptr};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, setsid, wait};

/// The order to send SIGTERM, and SIGKILL after `GRACE`.
pub const ASK: u8 = b'a';
/// The order to send SIGKILL now.
pub const KILL: u8 = b'k';

const GRACE: Duration = Duration::from_secs(5);
/// For what a finished command left behind, and for a tree that nobody waits for any more: a
/// restarted Run may be about to use its worktree.
const SHORT_GRACE: Duration = Duration::from_secs(1);
/// A process in uninterruptible sleep, or one of another user, must not hold up the Run.
const KILL_LIMIT: Duration = Duration::from_secs(3);
const LIFELINE: RawFd = 0;

/// What the supervisor's own child is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Root {
    Command,
    /// bubblewrap, which answers SIGTERM by killing all inside it, so it is not asked.
    Wrapper,
}

/// Forks. Returns in the new process, which goes on to exec; the calling one supervises it.
///
/// # Safety
/// Call it only between fork and exec.
pub unsafe fn split(lifeline: RawFd, kind: Root) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    // SAFETY: this process has one thread.
    let forked = unsafe { libc::fork() };
    if forked < 0 {
        return Err(io::Error::last_os_error());
    }
    let Some(root) = Pid::from_raw(forked) else {
        setsid()?;
        return Ok(());
    };
    // SAFETY: this never returns to the code that owns the inherited descriptors and handlers.
    unsafe {
        disown(lifeline);
        Tree { root, kind }.supervise();
        libc::_exit(0)
    }
}

/// Lets go of thirdshift's signal handlers, pipes and locks.
unsafe fn disown(lifeline: RawFd) {
    extern "C" fn wake(_: libc::c_int) {}

    // `killall -9 thirdshift` must leave this process to clean up.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(c"supervisor");
    let open = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> =
        open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: plain system calls on values that live through them.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, ptr::null_mut());
        libc::signal(libc::SIGCHLD, wake as *const () as libc::sighandler_t);
        libc::dup2(lifeline, LIFELINE);
        for fd in open.into_iter().chain(1..256).filter(|&fd| fd != LIFELINE) {
            libc::close(fd);
        }
    }
}

struct Tree {
    root: Pid,
    kind: Root,
}

#[derive(PartialEq, Eq)]
enum Remaining {
    Nothing,
    /// The root has just ended, and others live on.
    Leftovers,
    Something,
}

impl Tree {
    fn supervise(&self) {
        let mut kill_at: Option<Instant> = None;
        let mut listening = true;
        while kill_at.is_none_or(|at| Instant::now() < at) {
            let grace = match self.reap() {
                Remaining::Nothing => return,
                Remaining::Leftovers => SHORT_GRACE,
                Remaining::Something if !pause(listening, kill_at) => continue,
                Remaining::Something => {
                    let mut order = [0];
                    listening = rustix::io::read(lifeline(), &mut order) == Ok(1);
                    match order {
                        [ASK] => GRACE,
                        [KILL] => break,
                        _ => SHORT_GRACE,
                    }
                }
            };
            if kill_at.is_none() {
                self.signal(Signal::TERM);
                self.signal(Signal::CONT);
            }
            let at = Instant::now() + grace;
            kill_at = Some(kill_at.map_or(at, |earlier| earlier.min(at)));
        }
        // Again and again, since a process may fork between the listing and the signal.
        let limit = Instant::now() + KILL_LIMIT;
        while self.reap() != Remaining::Nothing && Instant::now() < limit {
            self.signal(Signal::KILL);
            pause(false, Some(Instant::now() + Duration::from_millis(20)));
        }
    }

    /// Collects the dead, and tells thirdshift how the root ended.
    fn reap(&self) -> Remaining {
        let mut remaining = Remaining::Something;
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.root => {
                    let _ = rustix::io::write(lifeline(), &status.as_raw().to_be_bytes());
                    #[cfg(not(target_os = "linux"))]
                    self.signal(Signal::KILL);
                    remaining = Remaining::Leftovers;
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return remaining,
                Err(_) => return Remaining::Nothing,
            }
        }
    }

    fn signal(&self, signal: Signal) {
        if cfg!(not(target_os = "linux")) {
            // With no subreaper, the group is all that can be found.
            let _ = rustix::process::kill_process_group(self.root, signal);
            return;
        }
        let spare_root = self.kind == Root::Wrapper && signal != Signal::KILL;
        for pid in descendants() {
            if !(spare_root && pid == self.root) {
                let _ = rustix::process::kill_process(pid, signal);
            }
        }
    }
}

fn lifeline() -> BorrowedFd<'static> {
    // SAFETY: `disown` put it there, and nothing closes it.
    unsafe { BorrowedFd::borrow_raw(LIFELINE) }
}

/// Sleeps until a child ends, `until` comes or the lifeline is readable; true for the last.
fn pause(listening: bool, until: Option<Instant>) -> bool {
    let left = until.map(|at| at.saturating_duration_since(Instant::now()));
    let timeout = left.map(|left| libc::timespec {
        tv_sec: left.as_secs() as _,
        tv_nsec: left.subsec_nanos() as _,
    });
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: plain system calls on values that live through them. SIGCHLD is let in only during
    // the call, so none is lost between reaping and sleeping.
    unsafe {
        let (mut readable, mut blocked) = (mem::zeroed(), mem::zeroed());
        if listening {
            libc::FD_SET(LIFELINE, &mut readable);
        }
        libc::sigfillset(&mut blocked);
        libc::sigdelset(&mut blocked, libc::SIGCHLD);
        let none = ptr::null_mut();
        libc::pselect(LIFELINE + 1, &mut readable, none, none, timeout, &blocked) > 0
    }
}

/// Parents before their children.
fn descendants() -> Vec<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut others: Vec<(Pid, Pid)> = entries
        .filter_map(|entry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            let stat = fs::read(entry.path().join("stat")).ok()?;
            let stat = String::from_utf8_lossy(&stat);
            // "pid (name) state parent ...", where the name may hold anything.
            let parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?;
            Some((pid, Pid::from_raw(parent.parse().ok()?)?))
        })
        .collect();
    let mut tree = vec![rustix::process::getpid()];
    let mut next = 0;
    while let Some(&ancestor) = tree.get(next) {
        let children = others.extract_if(.., |(_, parent)| *parent == ancestor);
        tree.extend(children.map(|(pid, _)| pid));
        next += 1;
    }
    tree.split_off(1)
}
