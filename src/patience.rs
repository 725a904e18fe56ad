//! Back-off for calls of gh and git that fail for reasons that pass.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::process::{Command, Stop};
use crate::settings::GitHubSettings;

pub struct Patience {
    pause: Duration,
    longest_pause: Duration,
    until: Instant,
    pub tries: u32,
}

impl Patience {
    pub fn new(settings: &GitHubSettings) -> Self {
        Self {
            pause: settings.backoff,
            longest_pause: settings.backoff * 30,
            until: Instant::now() + settings.outage,
            tries: 1,
        }
    }

    /// Pauses, and says whether to try again.
    pub async fn again(&mut self, stop: &Stop) -> bool {
        if Instant::now() >= self.until || !pause(self.pause, stop).await {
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
