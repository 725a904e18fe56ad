//! Back-off for calls of gh and git that fail for reasons that pass.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::process::{Command, Stop};
use crate::settings::GitHubSettings;

pub struct Patience {
    pause: Duration,
    longest_pause: Duration,
    since: Instant,
    outage: Duration,
    pub tries: u32,
}

impl Patience {
    pub fn new(settings: &GitHubSettings) -> Self {
        Self {
            pause: settings.backoff,
            longest_pause: settings.backoff * 30,
            since: Instant::now(),
            outage: settings.outage,
            tries: 1,
        }
    }

    /// The time up to `moment` was no outage, so it does not count.
    pub fn count_from(&mut self, moment: Instant) {
        self.since = self.since.max(moment);
    }

    pub fn has_run_out(&self) -> bool {
        self.since.elapsed() >= self.outage
    }

    /// Pauses, and says whether to try again.
    pub async fn again(&mut self, stop: &Stop) -> bool {
        if self.has_run_out() || !pause(self.pause, stop).await {
            return false;
        }
        self.pause = (self.pause * 2).min(self.longest_pause);
        self.tries += 1;
        true
    }
}

/// Sleeps, and says whether it got to the end with no stop requested.
pub async fn pause(length: Duration, stop: &Stop) -> bool {
    tokio::select! {
        biased;
        _ = stop.wait() => false,
        () = sleep(length) => true,
    }
}

/// A stop cuts a call short. Calls made after it save the work, and run to their deadline.
pub fn interruptible(command: Command, stop: &Stop) -> Command {
    match stop.requested() {
        None => command.stop_on(stop),
        Some(_) => command,
    }
}
