//! What goes wrong in one timeline, and the seeded dice that say when.

use std::time::Duration;

use jiff::Timestamp;

/// Seconds since the timeline began.
pub type Time = u64;

pub const NEVER: Time = 1_000_000;

pub fn moment(time: Time) -> Timestamp {
    Timestamp::UNIX_EPOCH + Duration::from_secs(time)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    Bug,
    Flake,
    Cancellation,
    LostRunner,
    LostRerunRequest,
    LostReplies,
    BaseMoves,
    BaseConflict,
    BaseBrokenAndMended,
    ForeignCommit,
    GateFails,
    CriterionUnmet,
    Outages,
    Crashes,
    Interruption,
    SlowToMerge,

    IdleAgent,
    ClumsyAgent,
    ManyFlakes,
    ManyCancellations,
    CancelledJobsStay,
    ManyLostRerunRequests,
    RerunRefused,
    StatusFails,
    StartupFailure,
    Billing,
    NeedsApproval,
    CiNeverBegins,
    CiNeverEnds,
    BaseBroken,
    BusyBase,
    BusyBranch,
    ForcePush,
    ReadyStartsNothing,
    Inconclusive,
    WeakenedTests,
    LacksReview,
    MergeRefused,
    Ejection,
    SomebodyCloses,
    SomebodyMerges,
}

use Trouble::*;

/// A Run must reach its goal through any three of these.
#[rustfmt::skip]
const MILD: [Trouble; 16] = [
    Bug, Flake, Cancellation, LostRunner, LostRerunRequest, LostReplies, BaseMoves, BaseConflict,
    BaseBrokenAndMended, ForeignCommit, GateFails, CriterionUnmet, Outages, Crashes, Interruption,
    SlowToMerge,
];

#[rustfmt::skip]
const GRAVE: [Trouble; 25] = [
    IdleAgent, ClumsyAgent, ManyFlakes, ManyCancellations, CancelledJobsStay, ManyLostRerunRequests,
    RerunRefused, StatusFails, StartupFailure, Billing, NeedsApproval, CiNeverBegins, CiNeverEnds,
    BaseBroken, BusyBase, BusyBranch, ForcePush, ReadyStartsNothing, Inconclusive, WeakenedTests,
    LacksReview, MergeRefused, Ejection, SomebodyCloses, SomebodyMerges,
];

pub struct Luck {
    dice: fastrand::Rng,
    pub troubles: Vec<Trouble>,
    struck: Vec<Trouble>,
}

impl Luck {
    pub fn new(seed: u64) -> Self {
        let mut dice = fastrand::Rng::with_seed(seed);
        let grave = if dice.bool() { dice.usize(1..=3) } else { 0 };
        let mild = dice.usize(1..=3) + grave.min(1);
        let mut troubles = dice.choose_multiple(MILD, mild);
        troubles.extend(dice.choose_multiple(GRAVE, grave));
        Self { dice, troubles, struck: Vec::new() }
    }

    pub fn is_healthy(&self) -> bool {
        self.troubles.iter().all(|trouble| MILD.contains(trouble))
    }

    pub fn has(&self, trouble: Trouble) -> bool {
        self.troubles.contains(&trouble)
    }

    /// One time in `odds`.
    pub fn one_in(&mut self, odds: u32) -> bool {
        self.dice.u32(..odds) == 0
    }

    pub fn often(&mut self, trouble: Trouble, odds: u32) -> bool {
        self.has(trouble) && self.one_in(odds)
    }

    /// Like `often`, but at most once in the timeline.
    pub fn once(&mut self, trouble: Trouble, odds: u32) -> bool {
        let strikes = !self.struck.contains(&trouble) && self.often(trouble, odds);
        self.struck.extend(strikes.then_some(trouble));
        strikes
    }

    pub fn up_to(&mut self, most: Time) -> Time {
        self.dice.u64(..=most)
    }
}
