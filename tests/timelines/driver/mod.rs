//! Performs the steps that `next` chooses on the simulated world. It records the same events, in
//! the same order, as the real driver, and may die before or after any of them.

mod github;

use std::collections::HashMap;

use thirdshift::agent::Usage;
use thirdshift::ci::check::CheckKey;
use thirdshift::ci::expected::Expected;
use thirdshift::ci::workflow::Action;
use thirdshift::gate::finding::{Finding, Kind, Proof, Proven, Validation};
use thirdshift::gate::pre_review::{GateOutcome, GateResult};
use thirdshift::gate::weakened::Hit;
use thirdshift::git::Conflict;
use thirdshift::github::{PullState, Repository};
use thirdshift::ids::{Number, WorkflowRunId};
use thirdshift::journal::Entry;
use thirdshift::report::summary::Summary;
use thirdshift::run::ending::Ending;
use thirdshift::run::event::{Event, MergeAnswer, Start, Task, Upstream};
use thirdshift::run::facts::{Facts, Local, Origin, Tip};
use thirdshift::run::next::Step;
use thirdshift::run::plan::{Brief, Goal, Plan, Role};
use thirdshift::run::state::State;
use thirdshift::settings::Settings;

use crate::luck::Trouble::*;
use crate::luck::{Time, moment};
use crate::world::{Code, WINDOW, World, commit_of, sha};

pub struct Died;

type Done = Result<(), Died>;

pub struct Driver {
    pub world: World,
    pub settings: Settings,
    pub journal: Vec<Entry>,
    pub state: State,
    pub facts: Facts,
    /// The worktree: its head, its files, and a merge that is unfinished.
    pub head: usize,
    files: Code,
    conflict: Option<Conflict>,
    memory: Memory,
    deaths: u32,
    /// The re-run requests that GitHub acted on.
    pub reruns: Vec<WorkflowRunId>,
}

/// Lost with the process.
#[derive(Default)]
struct Memory {
    base: usize,
    branch: Option<usize>,
    expected: Option<((usize, Vec<Action>), Expected)>,
    first_seen: HashMap<(usize, CheckKey), Time>,
    validation: Option<(Time, Validation)>,
    quiet_for: Time,
}

impl Driver {
    pub fn new(seed: u64) -> Self {
        let mut world = World::new(seed);
        let luck = &mut world.luck;
        let mut settings = Settings::default();
        (settings.validate.enabled, settings.base_fix.enabled) = (!luck.one_in(3), luck.one_in(3));
        let goal = if luck.one_in(2) { Goal::Ready } else { Goal::Merged };
        let mut files = Code {
            faults: if luck.has(Bug) { world.ci.some_fault(luck) } else { 0 },
            fails_gate: luck.has(GateFails),
            unmet: luck.has(CriterionUnmet),
            ..Code::default()
        };
        let (mut role, mut first, mut head) = (Role::Issue, Task::Implement, 0);
        if luck.one_in(4) {
            // An earlier Run left a draft, or `repair` adopts a pull request.
            let adopted = luck.one_in(2);
            let draft = !adopted || luck.one_in(2);
            if adopted {
                role = Role::Adopted { opened_by_a_run: luck.is_healthy() };
            }
            files.fails_gate = false;
            (first, head) = (Task::TakeOver, world.commit(files));
            world.push(head);
            world.open(draft);
            world.wait(30);
        }
        let plan = Plan {
            repository: Repository {
                host: "host".into(),
                owner: "owner".into(),
                name: "name".into(),
            },
            number: Number(1),
            role,
            brief: Brief::default(),
            labelled_ready: false,
            base: "main".into(),
            root: "main".into(),
            branch: "topic".into(),
            fork: None,
            local_branch: "topic".into(),
            clone: "clone".into(),
            worktree: "worktree".into(),
        };
        let pull = world.pull.as_ref().map(|_| world.pull_ref());
        let start = Start {
            plan,
            goal,
            command: String::new(),
            first,
            pull,
            hits: Vec::new(),
            not_work: Vec::new(),
        };
        let at = moment(world.now);
        let mut driver = Self {
            state: State::new(&start, at),
            journal: vec![Entry { at, event: Event::Started(Box::new(start)) }],
            facts: Facts::default(),
            memory: Memory::default(),
            conflict: None,
            deaths: 0,
            reruns: Vec::new(),
            world,
            settings,
            head,
            files,
        };
        driver.refresh();
        driver
    }

    fn write(&mut self, event: Event) {
        let entry = Entry { at: moment(self.world.now), event };
        self.state.apply(&entry);
        self.journal.push(entry);
    }

    fn record(&mut self, event: Event) -> Done {
        self.survive()?;
        self.write(event);
        self.survive()
    }

    fn survive(&mut self) -> Done {
        if self.deaths < 3 && self.world.luck.often(Crashes, 20) { Err(Died) } else { Ok(()) }
    }

    /// Ctrl-C, where nothing is uncommitted.
    pub fn interrupt(&mut self) -> Done {
        if self.state.progress.work.is_some() || !self.world.luck.once(Interruption, 12) {
            return Ok(());
        }
        if self.state.plan.is_on_issue() && self.state.progress.pull.is_some() {
            self.world.set_draft(true);
        }
        let summary = Summary::of(&self.state, &Ending::interrupted(), moment(self.world.now));
        self.write(Event::Ended { summary: Box::new(summary) });
        Err(Died)
    }

    /// A new process, which knows only what the Journal's text tells it.
    pub fn restart(&mut self) {
        let text = serde_json::to_string(&self.journal).expect("events can be written");
        let entries: Vec<Entry> = serde_json::from_str(&text).expect("events can be read back");
        self.state = State::replay(&entries).expect("the Journal has begun");
        (self.facts, self.memory) = Default::default();
        self.deaths += 1;
        self.world.wait(1);
        let down = if self.world.luck.one_in(8) { 30_000 } else { 20 };
        self.world.wait_up_to(down);
        self.write(Event::Resumed { goal: self.state.goal, command: String::new() });
        self.refresh();
    }

    /// The time that a call takes to get through to GitHub.
    fn connect(&mut self) {
        let outage = self.world.luck.often(Outages, 6);
        self.world.wait_up_to(if outage { 900 } else { 1 });
    }

    fn fetch(&mut self) {
        (self.memory.base, self.memory.branch) = (self.world.base_tip(), self.world.branch);
        if self.facts.local.is_some() {
            self.observe();
        }
    }

    fn refresh(&mut self) {
        self.facts.pull = self.state.progress.pull.as_ref().map(|_| self.world.pull_status());
        (self.facts.stale, self.facts.watch) = (false, None);
        self.fetch();
    }

    fn observe(&mut self) {
        let (commits, tip) = (&self.world.commits, self.memory.base);
        let code = commits[self.head];
        let base = Tip {
            sha: sha(tip),
            merged: code.base >= tip,
            conflicts: self.world.conflicts(code, tip),
        };
        let known = self.state.progress.on_origin.as_ref().map(|known| commits[commit_of(known)]);
        let origin = match self.memory.branch {
            None => Origin::NoBranch,
            Some(tip) if tip == self.head => Origin::Same,
            Some(tip) if known.is_some_and(|known| known.rewrites != commits[tip].rewrites) => {
                Origin::Rewritten(sha(tip))
            }
            Some(tip) if commits[tip].foreign <= code.foreign => Origin::Behind,
            Some(tip) => Origin::Foreign(sha(tip)),
        };
        let conflict = self.conflict.clone();
        self.facts.local =
            Some(Local { head: sha(self.head), conflict, origin, root: base.clone(), base });
    }

    fn move_to(&mut self, head: usize) {
        (self.head, self.files) = (head, self.world.commits[head]);
    }

    pub fn mind_validation(&mut self) {
        let (version, now) = (self.state.progress.version, self.world.now);
        let over = |(ends, validation): &mut (Time, Validation)| {
            *ends <= now || validation.version != version
        };
        if let Some((_, validation)) = self.memory.validation.take_if(over) {
            self.facts.watch = None;
            if validation.version == version {
                self.write(Event::Validated { validation });
            }
        }
        self.facts.validating = self.memory.validation.is_some();
    }

    pub fn perform(&mut self, step: Step) -> Done {
        let head = sha(self.head);
        match step {
            Step::End(_) | Step::RunTickets => unreachable!("{step:?}"),
            Step::Prepare => {
                if let (Some(tip), Some(_)) = (self.memory.branch, &self.state.progress.first) {
                    self.move_to(tip);
                    // What origin had before the Run began is no Foreign commit.
                    self.files.reviewed = self.files.foreign;
                }
                self.record(Event::WorktreeReady { on_origin: self.memory.branch.map(sha) })?;
                self.observe();
            }
            Step::Begin(task) => {
                self.record(Event::TaskBegun { task, head, tree: sha(self.files.edits as usize) })?
            }
            Step::Session => self.session()?,
            Step::Inspect => {
                let work = self.state.progress.work.as_ref().expect("a task is under way");
                let changed = work.tree != sha(self.files.edits as usize);
                let weakened =
                    changed && work.task.answers_a_failure() && self.world.luck.has(WeakenedTests);
                let hits = Vec::from_iter(
                    weakened.then(|| Hit { path: "test".into(), what: "removed".into() }),
                );
                self.record(Event::Inspected { changed, hits })?;
            }
            Step::Gate => {
                self.record(Event::GateStarted { command: String::new(), log: "log".into() })?;
                self.world.wait_up_to(20);
                let outcome =
                    if self.files.fails_gate { GateOutcome::Failed } else { GateOutcome::Passed };
                self.record(Event::GateEnded {
                    result: GateResult { outcome, ..GateResult::default() },
                })?;
                self.facts.stale = true;
            }
            Step::Commit => {
                if self.conflict.take().is_some()
                    || self.files.edits != self.world.commits[self.head].edits
                {
                    self.head = self.world.commit(self.files);
                }
                self.record(Event::Committed { head: sha(self.head), left_out: Vec::new() })?;
                self.observe();
            }
            Step::Refresh => {
                self.connect();
                self.refresh();
            }
            Step::MergeIn { upstream, tip, counted } => {
                self.record(Event::MergingIn { upstream, into: head, tip: tip.clone(), counted })?;
                self.merge_in(upstream, commit_of(&tip));
                if upstream == Upstream::Rewritten {
                    self.record(Event::Followed { tip })?;
                }
                self.observe();
            }
            Step::Describe => self.record(Event::Described)?,
            Step::Note => self.record(Event::Noted)?,
            Step::MarkReady => {
                let on_origin = self.memory.branch == Some(self.head);
                self.record(Event::Readying { head: on_origin.then_some(head) })?;
                self.connect();
                self.world.set_draft(false);
                self.facts.watch = None;
                self.record(Event::Readied { pull: self.world.pull_ref() })?;
            }
            Step::Push => {
                self.record(Event::Pushing {
                    head: head.clone(),
                    from: self.memory.branch.map(sha),
                })?;
                self.connect();
                if self.world.branch == self.memory.branch {
                    self.world.push(self.head);
                    self.memory.branch = Some(self.head);
                    self.record(Event::Pushed { head })?;
                    self.observe();
                } else {
                    self.refresh();
                }
            }
            Step::Open => {
                if self.world.pull.is_none() {
                    self.record(Event::Opening { head })?;
                    self.connect();
                    self.world.open(false);
                }
                self.record(Event::Opened { pull: self.world.pull_ref() })?;
            }
            Step::Look { after } => self.look(after)?,
            Step::Validate { earlier } => self.validate(earlier)?,
            Step::ChooseRerun { cause, checks, runs } => {
                self.record(Event::RerunChosen { head, cause, checks, runs })?
            }
            Step::AskRerun(old) => self.ask_rerun(old.run)?,
            Step::BaseFix(_) => {
                self.record(Event::BaseFixStarted { checks: String::new() })?;
                self.world.wait(WINDOW);
                if self.world.luck.one_in(2) {
                    self.world.move_base(0, false);
                }
                self.record(Event::BaseFixEnded { result: Some(String::new()) })?;
                self.facts.stale = true;
            }
            Step::Merge(green) => self.merge(commit_of(green.head()))?,
            Step::ConfirmEjection => {
                self.world.wait(self.settings.ci.settle.as_secs());
                self.refresh();
                if self
                    .facts
                    .pull
                    .as_ref()
                    .is_some_and(|pull| pull.state == PullState::Open && !pull.queued)
                {
                    self.record(Event::MergeAnswered {
                        answer: MergeAnswer::Ejected(String::new()),
                    })?;
                }
            }
        }
        Ok(())
    }

    fn session(&mut self) -> Done {
        let task = self.state.progress.work.as_ref().expect("a task is under way").task.clone();
        self.world.wait(60);
        self.world.wait_up_to(60);
        let (files, luck) = (&mut self.files, &mut self.world.luck);
        let before = *files;
        match &task {
            Task::Conflict(conflict) => files.base = commit_of(&conflict.theirs),
            Task::Review { .. } => files.reviewed = files.foreign,
            _ if task.is_repair() && luck.has(IdleAgent) => {}
            Task::CiFix { .. } => files.faults = 0,
            Task::GateFix { .. } => files.fails_gate = false,
            Task::CriteriaFix { .. } => files.unmet = false,
            Task::Implement | Task::SpecReview | Task::TakeOver => files.edits += 1,
        }
        if luck.has(ClumsyAgent) {
            files.faults |= self.world.ci.some_fault(luck);
            files.fails_gate |= luck.one_in(4);
            files.edits += 1;
        }
        files.edits += u32::from(*files != Code { reviewed: files.reviewed, ..before });
        let kind = task.session().expect("the task has a session");
        self.record(Event::SessionEnded {
            kind,
            finished: true,
            usage: Usage::default(),
            message: String::new(),
        })?;
        self.facts.stale = true;
        Ok(())
    }

    fn merge_in(&mut self, upstream: Upstream, tip: usize) {
        let (ours, reviewed) = (self.world.commits[self.head], self.files.reviewed);
        let head = match upstream {
            Upstream::Base | Upstream::Root if self.world.conflicts(ours, tip) => {
                self.conflict = Some(Conflict {
                    ours: sha(self.head),
                    theirs: sha(tip),
                    files: vec!["file".into()],
                });
                return;
            }
            Upstream::Base | Upstream::Root => self.world.commit(Code { base: tip, ..ours }),
            Upstream::Foreign
                if Code { foreign: ours.foreign, ..self.world.commits[tip] } != ours =>
            {
                self.world.commit(Code { foreign: self.world.commits[tip].foreign, ..ours })
            }
            Upstream::Foreign | Upstream::Rewritten => tip,
        };
        self.move_to(head);
        self.files.reviewed = reviewed;
    }

    pub fn fetched_base(&self) -> usize {
        self.memory.base
    }

    pub fn reviewed(&self) -> u32 {
        self.files.reviewed
    }

    fn validate(&mut self, earlier: Option<Validation>) -> Done {
        let head = sha(self.head);
        self.record(Event::ValidationStarted {
            head: head.clone(),
            proofs_only: earlier.is_some(),
        })?;
        let luck = &mut self.world.luck;
        let result = match self.files.unmet {
            true => Proven::Failed,
            false if luck.has(Inconclusive) => Proven::Inconclusive,
            false => Proven::Passed,
        };
        let proof = luck.one_in(2).then(|| Proof { command: String::new(), files: Vec::new() });
        let finding = Finding {
            criterion: String::new(),
            kind: Kind::Behavioral,
            result,
            reason: String::new(),
            proof,
            observed: None,
        };
        let validation = Validation {
            head,
            version: self.state.progress.version,
            leans_on_ci: false,
            findings: vec![finding],
        };
        self.memory.validation = Some((self.world.now + 1 + luck.up_to(150), validation));
        Ok(())
    }
}
