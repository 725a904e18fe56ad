//! When things happen: waits counted in requests or in time, holds, and hooks on events.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::Hub;
use crate::api::Op;

/// How long something takes. Counts give the same story on any machine, so tests prefer them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    None,
    /// This many looks at CI still see things as they were.
    Looks(u64),
    /// The same, for API reads of any kind.
    Reads(u64),
    Time(Duration),
}

#[derive(Debug, Clone, Copy)]
pub struct Lags {
    /// From a push until the pull request shows the new head, and starts CI for it.
    pub head: Wait,
    /// From a job's end until the jobs that need it are listed.
    pub needs: Wait,
    /// From an accepted re-run until the old attempt stops being shown.
    pub rerun: Wait,
    /// If set, a re-run lists no job for this long, and then for as long only the kept ones.
    pub refill: Option<Wait>,
    /// A pull request's time in the merge queue.
    pub queue: Wait,
}

impl Default for Lags {
    fn default() -> Self {
        Self {
            head: Wait::None,
            needs: Wait::Looks(1),
            rerun: Wait::Looks(2),
            refill: None,
            queue: Wait::Reads(3),
        }
    }
}

/// A moment that a scenario can hook or wait for. Checks are named as for [`Hub::script`].
#[derive(Debug, Clone, Copy)]
pub enum Event<'a> {
    /// A request has arrived, and has had no effect yet.
    Before(Op),
    /// It has had its effect, and the product has not heard yet.
    After(Op),
    /// A session of this kind begins.
    Session(&'a str),
    Started(&'a str),
    Finished(&'a str),
    /// A script ran `cue <name>`.
    Cue(&'a str),
}

impl Event<'_> {
    fn key(self) -> String {
        format!("{self:?}")
    }
}

enum Due {
    Look(u64),
    Read(u64),
    At(Timestamp),
}

struct Timer {
    due: Due,
    /// It waits for as long as one of these is held.
    names: Vec<String>,
    action: Box<dyn FnOnce(&mut Hub) + Send>,
}

struct Hook {
    event: String,
    /// Which occurrence, or else each.
    only: Option<usize>,
    action: Box<dyn FnMut(&mut Hub) + Send>,
}

#[derive(Default)]
pub(crate) struct Clock {
    pub looks: u64,
    pub reads: u64,
    offset: SignedDuration,
    timers: Vec<Timer>,
    hooks: Vec<Hook>,
    counts: HashMap<String, usize>,
    held: HashSet<String>,
}

impl Clock {
    fn is_free(&self, timer: &Timer) -> bool {
        !timer.names.iter().any(|name| self.held.contains(name))
    }
}

impl Hub {
    /// Finer than GitHub's whole seconds, since a whole scenario may fit into one.
    pub(crate) fn now(&self) -> Timestamp {
        Timestamp::now() + self.clock.offset
    }

    pub fn after(&mut self, wait: Wait, action: impl FnOnce(&mut Hub) + Send + 'static) {
        self.after_release(wait, Vec::new(), action);
    }

    pub(super) fn after_release(
        &mut self,
        wait: Wait,
        names: Vec<String>,
        action: impl FnOnce(&mut Hub) + Send + 'static,
    ) {
        let due = match wait {
            Wait::None => Due::Look(0),
            Wait::Looks(looks) => Due::Look(self.clock.looks + looks),
            Wait::Reads(reads) => Due::Read(self.clock.reads + reads),
            Wait::Time(length) => Due::At(self.now() + length),
        };
        let action = Box::new(action);
        self.clock.timers.push(Timer { due, names, action });
    }

    /// Keeps checks of this name running, and `cue <name>` waiting, until [`Hub::release`].
    pub fn hold(&mut self, name: &str) {
        self.clock.held.insert(name.to_owned());
    }

    pub fn release(&mut self, name: &str) {
        self.clock.held.remove(name);
    }

    pub(crate) fn is_held(&self, name: &str) -> bool {
        self.clock.held.contains(name)
    }

    /// Does whatever is due.
    pub(crate) fn tick(&mut self) {
        self.notice_pushes();
        loop {
            let (now, clock) = (self.now(), &self.clock);
            let is_due = |timer: &Timer| match timer.due {
                Due::Look(look) => look <= clock.looks,
                Due::Read(read) => read <= clock.reads,
                Due::At(moment) => moment <= now,
            };
            let mut timers = clock.timers.iter();
            let Some(next) = timers.position(|timer| is_due(timer) && clock.is_free(timer)) else {
                return;
            };
            (self.clock.timers.remove(next).action)(self);
        }
    }

    /// Skips ahead until all that is not held has happened.
    pub fn settle(&mut self) {
        loop {
            self.tick();
            let free = self.clock.timers.iter().filter(|timer| self.clock.is_free(timer));
            let moments = free.map(|timer| match timer.due {
                Due::At(moment) => Some(moment),
                Due::Look(_) | Due::Read(_) => None,
            });
            match moments.min() {
                None => return,
                Some(Some(moment)) => self.clock.offset += moment.duration_since(self.now()),
                Some(None) => {
                    self.clock.looks += 1;
                    self.clock.reads += 1;
                }
            }
        }
    }

    /// Does something a day ago, and lets its CI finish.
    pub fn in_the_past<T>(&mut self, action: impl FnOnce(&mut Hub) -> T) -> T {
        let present = self.clock.offset;
        self.clock.offset -= SignedDuration::from_hours(24);
        let result = action(self);
        self.settle();
        self.clock.offset = present;
        result
    }

    /// Acts once, the next time that this happens.
    pub fn on(&mut self, event: Event, action: impl FnMut(&mut Hub) + Send + 'static) {
        self.on_nth(1, event, action);
    }

    /// Acts once, the `n`-th time from now that this happens.
    pub fn on_nth(
        &mut self,
        n: usize,
        event: Event,
        action: impl FnMut(&mut Hub) + Send + 'static,
    ) {
        let only = Some(self.happened(event) + n);
        self.clock.hooks.push(Hook { event: event.key(), only, action: Box::new(action) });
    }

    pub fn on_every(&mut self, event: Event, action: impl FnMut(&mut Hub) + Send + 'static) {
        self.clock.hooks.push(Hook { event: event.key(), only: None, action: Box::new(action) });
    }

    /// How often this has happened.
    pub fn happened(&self, event: Event) -> usize {
        self.clock.counts.get(&event.key()).copied().unwrap_or(0)
    }

    pub(crate) fn emit(&mut self, event: Event) {
        let (key, count) = (event.key(), self.happened(event) + 1);
        let fires =
            |hook: &mut Hook| hook.event == key && hook.only.is_none_or(|only| only == count);
        let mut firing: Vec<Hook> = self.clock.hooks.extract_if(.., fires).collect();
        self.clock.counts.insert(key, count);
        for hook in &mut firing {
            (hook.action)(self);
        }
        firing.retain(|hook| hook.only.is_none());
        self.clock.hooks.extend(firing);
    }
}
