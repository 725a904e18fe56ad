//! Git and the pull request as they really are, and what other people do to them.

use thirdshift::ci::check::Listing;
use thirdshift::ci::workflow::Action;
use thirdshift::github::{PullRef, PullState, PullStatus};
use thirdshift::ids::{Number, Sha};

use crate::ci::{Ci, Faults};
use crate::luck::Trouble::{self, *};
use crate::luck::{Luck, NEVER, Time, moment};

/// How long CI takes on the Base branch.
pub const WINDOW: Time = 100;

pub fn sha(commit: usize) -> Sha {
    Sha::new(commit.to_string())
}

pub fn commit_of(sha: &Sha) -> usize {
    sha.as_str().parse().expect("a simulated commit")
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Code {
    /// The last commit of the Base branch that it contains.
    pub base: usize,
    /// How many Foreign commits it contains, how many of them were reviewed, and how many force-pushes.
    pub foreign: u32,
    pub reviewed: u32,
    pub rewrites: u32,
    pub edits: u32,
    pub faults: Faults,
    pub fails_gate: bool,
    pub unmet: bool,
}

#[derive(Clone, Copy, Default)]
struct BaseCommit {
    at: Time,
    faults: Faults,
    conflicts: bool,
}

#[derive(Default)]
pub struct Pull {
    pub draft: bool,
    drafted_at: Option<Time>,
    readied_at: Option<Time>,
    closed: bool,
    /// The head that is in the queue, and until when.
    pub queued: Option<(usize, Time)>,
    /// The head that was merged, and when that shows.
    pub merged: Option<(usize, Time)>,
}

pub struct World {
    pub now: Time,
    pub luck: Luck,
    pub ci: Ci,
    pub commits: Vec<Code>,
    base: Vec<BaseCommit>,
    pub branch: Option<usize>,
    /// The tip before, and until when the pull request still shows it.
    lagging: Option<(usize, Time)>,
    pub pull: Option<Pull>,
    pub has_queue: bool,
    /// What other people will do, the soonest last.
    agenda: Vec<(Time, Trouble)>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut luck = Luck::new(seed);
        let ci = Ci::new(&mut luck);
        let mut agenda = Vec::new();
        for trouble in luck.troubles.clone() {
            let (times, apart) = match trouble {
                BusyBase | BusyBranch => (40, 90),
                BaseMoves => (2, 200),
                BaseConflict | ForeignCommit | ForcePush | SomebodyCloses | SomebodyMerges => {
                    (1, 400)
                }
                _ => continue,
            };
            let mut at = 31;
            for _ in 0..times {
                at += luck.up_to(apart);
                agenda.push((at, trouble));
            }
        }
        agenda.sort_by_key(|(at, _)| NEVER - at);
        let broken = luck.has(BaseBroken) || luck.has(BaseBrokenAndMended);
        let faults = if broken { ci.some_fault(&mut luck) } else { 0 };
        Self {
            now: 0,
            has_queue: luck.has(Ejection) || luck.one_in(5),
            luck,
            ci,
            commits: vec![Code::default()],
            base: vec![BaseCommit { faults, ..BaseCommit::default() }],
            branch: None,
            lagging: None,
            pull: None,
            agenda,
        }
    }

    pub fn commit(&mut self, code: Code) -> usize {
        self.commits.push(code);
        self.commits.len() - 1
    }

    pub fn base_tip(&self) -> usize {
        self.base.len() - 1
    }

    pub fn base_faults(&self, base: usize) -> Faults {
        self.base[base].faults
    }

    pub fn conflicts(&self, code: Code, tip: usize) -> bool {
        self.base[..=tip].iter().skip(code.base + 1).any(|commit| commit.conflicts)
    }

    pub fn move_base(&mut self, faults: Faults, conflicts: bool) {
        self.base.push(BaseCommit { at: self.now, faults, conflicts });
    }

    pub fn base_is_running(&self, head: usize) -> bool {
        self.now < self.base[self.commits[head].base].at + WINDOW
    }

    /// From the commit that the code last merged in, backwards.
    pub fn base_history(&self, code: Code) -> Vec<(Sha, Listing)> {
        let listing = |(n, commit): (usize, &BaseCommit)| {
            (sha(n), self.ci.base_listing(commit.faults, n == 0 || self.now >= commit.at + WINDOW))
        };
        let all = self.base[..=code.base].iter().enumerate().rev();
        let running = all.clone().take_while(|(_, commit)| self.now < commit.at + WINDOW).count();
        all.take(running + 1).map(listing).collect()
    }

    /// The pull request, while it is truly open.
    pub fn open_pull(&mut self) -> Option<&mut Pull> {
        self.pull.as_mut().filter(|pull| !pull.closed && pull.merged.is_none())
    }

    pub fn start_ci(&mut self, action: Option<Action>) {
        let head = self.branch.expect("CI needs a branch");
        let code = self.commits[head];
        let draft = self.pull.as_ref().is_some_and(|pull| pull.draft);
        let faults = code.faults | self.base_faults(code.base);
        self.ci.start(&mut self.luck, (head, faults), action, draft, self.now);
    }

    pub fn push(&mut self, head: usize) {
        self.lagging = self.branch.replace(head).map(|old| (old, self.now + self.luck.up_to(2)));
        self.start_ci(None);
        if let Some(pull) = self.open_pull() {
            pull.queued = None;
            self.start_ci(Some(Action::Synchronize));
        }
    }

    pub fn open(&mut self, draft: bool) {
        self.pull = Some(Pull { draft, ..Pull::default() });
        self.start_ci(Some(Action::Opened));
        if self.luck.has(BaseBrokenAndMended) {
            self.move_base(0, false);
        }
    }

    pub fn set_draft(&mut self, draft: bool) {
        let now = Some(self.now);
        let Some(pull) = self.open_pull().filter(|pull| pull.draft != draft) else { return };
        pull.draft = draft;
        if draft {
            (pull.drafted_at, pull.queued) = (now, None);
        } else {
            pull.readied_at = now;
            self.start_ci(Some(Action::ReadyForReview));
        }
    }

    pub fn merge(&mut self, head: usize) {
        let shown = self.now + if self.luck.has(SlowToMerge) { self.luck.up_to(20) } else { 0 };
        let pull = self.pull.as_mut().expect("a merge needs a pull request");
        (pull.merged, pull.queued) = (Some((head, shown)), None);
        self.move_base(0, false);
    }

    pub fn pull_ref(&self) -> PullRef {
        let pull = self.pull.as_ref().expect("there is a pull request");
        let (drafted_at, readied_at) = (pull.drafted_at.map(moment), pull.readied_at.map(moment));
        PullRef {
            number: Number(2),
            url: String::new(),
            node_id: String::new(),
            drafted_at,
            readied_at,
        }
    }

    pub fn pull_status(&self) -> PullStatus {
        let pull = self.pull.as_ref().expect("there is a pull request");
        let lagging = self.lagging.filter(|(_, until)| self.now < *until).map(|(old, _)| old);
        let shown = pull.merged.map(|(head, _)| head).or(lagging).or(self.branch);
        PullStatus {
            drafted_at: None,
            readied_at: None,
            state: match pull.merged {
                Some((_, shown)) if shown <= self.now => PullState::Merged,
                _ if pull.closed => PullState::Closed,
                _ => PullState::Open,
            },
            draft: pull.draft,
            base: "main".into(),
            shown_head: sha(shown.expect("a pull request has a head")),
            branch_tip: self.branch.map(sha),
            base_tip: Some(sha(self.base_tip())),
            lacks_review: self.luck.has(LacksReview),
            has_queue: self.has_queue,
            queued: pull.queued.is_some(),
        }
    }

    /// The next time that somebody other than the Run and its CI does something.
    pub fn next_deed(&self) -> Time {
        let queue = self.pull.as_ref().and_then(|pull| pull.queued).map(|(_, until)| until);
        queue.into_iter().chain(self.agenda.last().map(|(at, _)| *at)).fold(NEVER, Time::min)
    }

    pub fn wait(&mut self, seconds: Time) {
        let until = self.now + seconds;
        while self.next_deed() <= until.min(NEVER - 1) {
            self.now = self.next_deed();
            if let Some((_, trouble)) = self.agenda.pop_if(|(at, _)| *at == self.now) {
                self.happen(trouble);
            } else if let Some((head, _)) = self.pull.as_mut().and_then(|pull| pull.queued.take())
                && !self.luck.has(Ejection)
            {
                self.merge(head);
            }
        }
        self.now = until;
    }

    pub fn wait_up_to(&mut self, most: Time) {
        let seconds = self.luck.up_to(most);
        self.wait(seconds);
    }

    fn happen(&mut self, trouble: Trouble) {
        let faults = self.base_faults(self.base_tip());
        let head = self.branch.filter(|_| self.open_pull().is_some());
        match (trouble, head) {
            (BaseMoves | BusyBase, _) => self.move_base(faults, false),
            (BaseConflict, _) => self.move_base(faults, true),
            (ForeignCommit | BusyBranch | ForcePush, Some(head)) => {
                let mut code = self.commits[head];
                code.foreign += 1;
                code.rewrites += u32::from(trouble == ForcePush);
                let commit = self.commit(code);
                self.push(commit);
            }
            (SomebodyCloses, Some(_)) => self.pull = Some(Pull { closed: true, ..Pull::default() }),
            (SomebodyMerges, Some(head)) => self.merge(head),
            _ => {}
        }
    }
}
