//! The request to stop, shared by everything that waits.

use std::io;

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopSignal {
    Interrupt,
    Terminate,
}

/// A shared stop request. The first signal names it; a second makes it urgent.
#[derive(Debug, Clone, Default)]
pub struct Stop(watch::Sender<State>);

#[derive(Debug, Default)]
struct State {
    signal: Option<StopSignal>,
    urgent: bool,
}

impl Stop {
    /// A request that SIGINT, SIGTERM and SIGHUP make. Call it inside the runtime.
    pub fn on_signals() -> io::Result<Self> {
        let mut kinds = vec![
            (SignalKind::interrupt(), StopSignal::Interrupt),
            (SignalKind::terminate(), StopSignal::Terminate),
        ];
        if !under_nohup() {
            kinds.push((SignalKind::hangup(), StopSignal::Terminate));
        }
        let stop = Self::default();
        for (kind, meaning) in kinds {
            let (mut signals, stop) = (signal(kind)?, stop.clone());
            tokio::spawn(async move {
                while signals.recv().await.is_some() {
                    stop.request(meaning);
                }
            });
        }
        Ok(stop)
    }

    pub fn request(&self, signal: StopSignal) {
        self.0.send_modify(|state| {
            state.urgent = state.signal.is_some();
            state.signal.get_or_insert(signal);
        });
    }

    pub fn requested(&self) -> Option<StopSignal> {
        self.0.borrow().signal
    }

    pub async fn wait(&self) -> StopSignal {
        self.wait_for(|state| state.signal).await
    }

    /// Ends once a second request has come: grace periods are over.
    pub async fn wait_urgent(&self) {
        self.wait_for(|state| state.urgent.then_some(())).await;
    }

    async fn wait_for<T>(&self, pick: impl Fn(&State) -> Option<T>) -> T {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(found) = pick(&changes.borrow_and_update()) {
                return found;
            }
            // Cannot fail: `self` is a sender.
            let _ = changes.changed().await;
        }
    }
}

/// Whoever starts a Run with `nohup` wants it to outlive the terminal.
fn under_nohup() -> bool {
    // SAFETY: with no new action given, `sigaction` only fills in the current one.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current);
        current.sa_sigaction == libc::SIG_IGN
    }
}

/// Sends SIGTERM to one process.
pub fn terminate(pid: u32) -> io::Result<()> {
    send(pid, Signal::TERM)
}

/// Sends SIGINT to one process.
pub fn interrupt(pid: u32) -> io::Result<()> {
    send(pid, Signal::INT)
}

fn send(pid: u32, signal: Signal) -> io::Result<()> {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    let pid = pid.ok_or(io::ErrorKind::InvalidInput)?;
    Ok(kill_process(pid, signal)?)
}
