//! The true CI of each commit, and the less helpful view of it that GitHub gives.

use std::sync::LazyLock;

use thirdshift::ci::check::{Check, Listing, State, WorkflowRun};
use thirdshift::ci::expected::{Arrival, Expected, Required, WorkflowFile, expected_runs};
use thirdshift::ci::workflow::{Action, Workflow};
use thirdshift::ids::{JobId, WorkflowId, WorkflowRunId};

use crate::luck::Trouble::*;
use crate::luck::{Luck, NEVER, Time, moment};

const PUSH: &str = "push";
const PULL: &str = "pull_request";
const STATUS: &str = "service";
/// Every workflow has these jobs, so that there are namesakes. `test` needs `build`.
const JOBS: [&str; 2] = ["build", "test (linux)"];
const UNEXPANDED: &str = "test (${{ matrix.os }})";

pub struct Shape {
    events: &'static [&'static str],
    /// A new run cancels the one before.
    concurrency: bool,
    /// The first job that a draft skips.
    drafts_skip: Option<usize>,
    hears_ready: bool,
    workflow: Workflow,
}

static SHAPES: LazyLock<[Shape; 7]> = LazyLock::new(|| {
    let shape = |events: &'static [&str], concurrency, drafts_skip: Option<usize>, hears_ready| {
        let types =
            if hears_ready { "{types: [opened, synchronize, ready_for_review]}" } else { "" };
        let on: String = (events.iter())
            .map(|&event| format!("  {event}: {}\n", if event == PULL { types } else { "" }))
            .collect();
        let condition = drafts_skip.map_or("true", |_| "github.event.pull_request.draft == false");
        let workflow = Workflow::parse(&format!("on:\n{on}jobs:\n  test:\n    if: {condition}\n"));
        Shape { events, concurrency, drafts_skip, hears_ready, workflow }
    };
    [
        shape(&[PUSH], false, None, false),
        shape(&[PULL], false, None, false),
        shape(&[PUSH, PULL], false, None, false),
        shape(&[PUSH, PULL], true, None, false),
        shape(&[PULL], true, Some(0), true),
        shape(&[PULL], false, Some(1), true),
        shape(&[PULL], false, Some(0), false),
    ]
});

/// The jobs that a commit's code makes fail, as bits: two for each workflow.
pub type Faults = u8;

#[derive(Clone)]
struct Job {
    id: u64,
    name: &'static str,
    listed: Time,
    ends: Time,
    result: State,
}

struct Attempt {
    /// Until then, the attempt before is shown.
    shown: Time,
    /// Until then, it has the result of the attempt before, and a job list that is not to be trusted.
    refilled: Time,
    ends: Time,
    result: State,
    jobs: Vec<Job>,
}

struct Run {
    commit: usize,
    faults: Faults,
    workflow: usize,
    event: &'static str,
    created: Time,
    attempts: Vec<Attempt>,
}

pub struct Ci {
    shapes: Vec<&'static Shape>,
    required: Vec<&'static str>,
    has_service: bool,
    runs: Vec<Run>,
    statuses: Vec<(usize, Job)>,
    last_id: u64,
}

impl Job {
    fn state(&self, now: Time) -> State {
        if now < self.ends { State::Running } else { self.result }
    }
}

impl Attempt {
    fn cancel(&mut self, at: Time) {
        if self.ends <= at {
            return;
        }
        (self.ends, self.result) = (at, State::Cancelled);
        if self.jobs.iter().all(|job| job.listed > at) {
            self.jobs.clear();
        }
        for job in self.jobs.iter_mut().filter(|job| job.ends > at) {
            if job.listed > at {
                (job.name, job.listed) = (UNEXPANDED, at);
            }
            (job.ends, job.result) = (at, State::Cancelled);
        }
    }
}

impl Run {
    fn last(&self) -> &Attempt {
        self.attempts.last().expect("a run has an attempt")
    }

    fn passed(&self, now: Time) -> bool {
        self.last().ends <= now
            && self.last().jobs.iter().all(|job| job.result == State::Passed)
            && self.last().result == State::Passed
    }
}

impl Ci {
    pub fn new(luck: &mut Luck) -> Self {
        let count = [0, 1, 1, 1, 1, 1, 2, 2][luck.up_to(7) as usize];
        let shapes: Vec<&Shape> = (0..count)
            .map(|_| &SHAPES[if luck.has(ReadyStartsNothing) { 6 } else { luck.up_to(5) as usize }])
            .collect();
        let has_service = luck.has(StatusFails) || luck.one_in(4);
        let mut required = Vec::new();
        required.extend((count > 0 && luck.one_in(3)).then_some(JOBS[1]));
        required.extend((has_service && luck.one_in(2)).then_some(STATUS));
        Self { shapes, required, has_service, runs: Vec::new(), statuses: Vec::new(), last_id: 0 }
    }

    pub fn some_fault(&self, luck: &mut Luck) -> Faults {
        (self.shapes.len() as u64 * 2).checked_sub(1).map_or(0, |last| 1 << luck.up_to(last))
    }

    pub fn expected(&self, arrival: &Arrival) -> Expected {
        let file = |(n, shape): (usize, &&Shape)| WorkflowFile {
            path: format!("{n}.yml"),
            workflow: shape.workflow.clone(),
        };
        let files: Vec<_> = self.shapes.iter().enumerate().map(file).collect();
        Expected {
            runs: expected_runs(&files, &files, &[], arrival),
            required: (self.required.iter())
                .map(|&name| Required { name: name.into(), app: None })
                .collect(),
            services: Vec::from_iter(
                self.has_service.then(|| Check::status(STATUS, State::Passed).key),
            ),
        }
    }

    /// Starts what listens to a push (`None`), or to what happened to the pull request.
    pub fn start(
        &mut self,
        luck: &mut Luck,
        (commit, faults): (usize, Faults),
        action: Option<Action>,
        draft: bool,
        now: Time,
    ) {
        let event = action.map_or(PUSH, |_| PULL);
        for (workflow, shape) in self.shapes.clone().into_iter().enumerate() {
            let hears = shape.events.contains(&event)
                && (shape.hears_ready || action != Some(Action::ReadyForReview));
            if !hears || luck.often(CiNeverBegins, 2) {
                continue;
            }
            let earlier = |run: &&mut Run| run.commit == commit && run.workflow == workflow;
            let after = self.runs.iter_mut().filter(earlier).map(|run| run.created + 1).max();
            let delay = if luck.one_in(8) { 400 } else { 10 };
            let created = (now + luck.up_to(delay)).max(after.unwrap_or(0));
            if shape.concurrency {
                for run in self.runs.iter_mut().filter(earlier) {
                    run.attempts.last_mut().expect("a run has an attempt").cancel(created);
                }
            }
            let skip_from = shape.drafts_skip.filter(|_| draft);
            let attempt = self.attempt(luck, faults >> (2 * workflow), None, skip_from, created);
            self.runs.push(Run {
                commit,
                faults,
                workflow,
                event,
                created,
                attempts: vec![attempt],
            });
        }
        if self.has_service && matches!(action, Some(Action::Opened | Action::Synchronize)) {
            // Only a required one may take longer than the grace period.
            let listed = now + luck.up_to(if self.required.contains(&STATUS) { 400 } else { 85 });
            let result = if luck.often(StatusFails, 2) { State::Failed } else { State::Passed };
            let status = Job { id: 0, name: STATUS, listed, ends: listed + luck.up_to(60), result };
            self.statuses.push((commit, status));
        }
    }

    fn attempt(
        &mut self,
        luck: &mut Luck,
        faults: Faults,
        before: Option<&[Job]>,
        skip_from: Option<usize>,
        begins: Time,
    ) -> Attempt {
        let mut attempt = Attempt {
            shown: begins,
            refilled: begins,
            ends: begins,
            result: State::Passed,
            jobs: Vec::new(),
        };
        if luck.often(StartupFailure, 2) || luck.often(NeedsApproval, 2) {
            let result = if luck.has(StartupFailure) { State::Failed } else { State::Blocked };
            return Attempt { result, ..attempt };
        }
        // A mild mishap never comes on top of a re-run.
        let first = before.is_none() && self.runs.iter().all(|run| run.attempts.len() == 1);
        let mut goes_on = true;
        for (n, name) in JOBS.into_iter().enumerate() {
            self.last_id += 1;
            let old = before.and_then(|jobs| jobs.get(n)).filter(|old| {
                old.result == State::Passed
                    || (old.result == State::Cancelled && n > 0 && luck.has(CancelledJobsStay))
            });
            let result = match old {
                Some(old) => old.result,
                None if !goes_on || skip_from.is_some_and(|from| n >= from) => State::Skipped,
                None if luck.often(Billing, 2) => State::Blocked,
                None if faults >> n & 1 == 1 => State::Failed,
                None if (first && luck.once(Flake, 2)) || luck.often(ManyFlakes, 2) => {
                    State::Failed
                }
                None if (first && luck.once(Cancellation, 2))
                    || luck.often(ManyCancellations, 2) =>
                {
                    State::Cancelled
                }
                None if first && luck.once(LostRunner, 2) => {
                    attempt.result = State::Failed;
                    State::Cancelled
                }
                None => State::Passed,
            };
            let mut job =
                Job { id: self.last_id, name, listed: attempt.ends, ends: attempt.ends, result };
            if result == State::Skipped && n > 0 {
                job.name = UNEXPANDED;
            } else if result != State::Skipped && old.is_none() {
                let gap = if luck.one_in(10) { 1100 } else { 3 };
                job.listed += luck.up_to(gap);
                job.ends = if luck.often(CiNeverEnds, 3) {
                    NEVER
                } else {
                    job.listed + 1 + luck.up_to(90)
                };
            }
            goes_on &= result == State::Passed;
            attempt.ends = job.ends;
            attempt.result = match (attempt.result, result) {
                (State::Passed, State::Blocked) => State::Failed,
                (State::Passed, State::Skipped) if n > 0 => State::Passed,
                (State::Passed, result) | (result, _) => result,
            };
            attempt.jobs.push(job);
        }
        attempt
    }

    /// `false` if the run is still going, as GitHub would answer.
    pub fn rerun(&mut self, luck: &mut Luck, id: WorkflowRunId, now: Time) -> bool {
        let run = &self.runs[id.0 as usize];
        if run.last().ends > now {
            return false;
        }
        let (faults, jobs) = (run.faults >> (2 * run.workflow), run.last().jobs.clone());
        let shown = now + luck.up_to(40);
        let refilled = shown + luck.up_to(15);
        let mut attempt = self.attempt(luck, faults, Some(&jobs), None, shown);
        (attempt.refilled, attempt.ends) = (refilled, attempt.ends.max(refilled));
        self.runs[id.0 as usize].attempts.push(attempt);
        true
    }

    fn runs_of(&self, commit: usize) -> impl Iterator<Item = &Run> + Clone {
        self.runs.iter().filter(move |run| run.commit == commit)
    }

    /// The truth, which owes nothing to `judge`: all has ended, nothing failed without passing later
    /// for the same event, and each workflow has run all of its jobs and passed.
    pub fn is_green(&self, commit: usize, now: Time) -> bool {
        let passed = |(workflow, shape): (usize, &&Shape)| {
            let runs =
                self.runs_of(commit).filter(|run| run.workflow == workflow && run.created <= now);
            let of_event = |event: &&str| {
                runs.clone().filter(|run| run.event == *event).last().is_some_and(|run| {
                    let failed = run.last().jobs.iter().any(|job| job.result == State::Failed);
                    let gave_way = runs.clone().last().is_some_and(|later| later.passed(now));
                    run.passed(now) || (run.last().ends <= now && !failed && gave_way)
                })
            };
            shape.events.iter().all(of_event)
        };
        let status =
            |(of, status): &(usize, Job)| *of == commit && status.state(now) == State::Passed;
        self.shapes.iter().enumerate().all(passed)
            && (!self.has_service || self.statuses.iter().any(status))
    }

    /// The jobs that have really failed on the commit, as bits like `Faults`.
    pub fn failed(&self, commit: usize, now: Time) -> Faults {
        let failed = |run: &Run| {
            let jobs = run.attempts.iter().flat_map(|attempt| attempt.jobs.iter().enumerate());
            let bits = jobs.filter(|(_, job)| job.state(now) == State::Failed).map(|(n, _)| 1 << n);
            bits.fold(0, |all, bit| all | bit) << (2 * run.workflow)
        };
        self.runs_of(commit).map(failed).fold(0, |all, bits: Faults| all | bits)
    }

    /// The next time that the commit's listing changes.
    pub fn next_change(&self, commit: usize, now: Time) -> Time {
        let attempts = self.runs_of(commit).flat_map(|run| &run.attempts);
        let statuses = self.statuses.iter().filter(|(of, _)| *of == commit).map(|(_, job)| job);
        let jobs = attempts.clone().flat_map(|attempt| &attempt.jobs).chain(statuses);
        (attempts.flat_map(|attempt| [attempt.shown, attempt.refilled, attempt.ends]))
            .chain(jobs.flat_map(|job| [job.listed, job.ends]))
            .filter(|time| *time > now)
            .fold(NEVER, Time::min)
    }

    pub fn listing(&self, luck: &mut Luck, commit: usize, now: Time) -> Listing {
        let mut listing = Listing::default();
        for (id, run) in self.runs.iter().enumerate().filter(|(_, run)| run.commit == commit) {
            let Some(n) = run.attempts.iter().rposition(|attempt| attempt.shown <= now) else {
                continue;
            };
            let attempt = &run.attempts[n];
            let (state, jobs) = match n.checked_sub(1).filter(|_| now < attempt.refilled) {
                Some(old) if luck.one_in(3) => {
                    (run.attempts[old].result, &run.attempts[old].jobs[..])
                }
                Some(old) => (
                    run.attempts[old].result,
                    &attempt.jobs[..luck.up_to(attempt.jobs.len() as u64) as usize],
                ),
                None if now < attempt.ends => (State::Running, &attempt.jobs[..]),
                None => (attempt.result, &attempt.jobs[..]),
            };
            let mut shown = WorkflowRun {
                id: WorkflowRunId(id as u64),
                event: run.event.into(),
                attempt: n as u32 + 1,
                state,
                created: moment(run.created),
                ..blank_run(run.workflow)
            };
            let listed = jobs.iter().filter(|job| job.listed <= now);
            shown.jobs = listed
                .map(|job| timed(shown.job(JobId(job.id), job.name, job.state(now)), job, now))
                .collect();
            listing.runs.push(shown);
        }
        let statuses = self.statuses.iter().filter(|(of, job)| *of == commit && job.listed <= now);
        listing.outside.extend(
            statuses.map(|(_, job)| timed(Check::status(STATUS, job.state(now)), job, now)),
        );
        listing
    }

    /// What a commit of the Base branch shows.
    pub fn base_listing(&self, faults: Faults, finished: bool) -> Listing {
        let run = |workflow: usize| {
            let states = match faults >> (2 * workflow) & 3 {
                _ if !finished => [State::Running; 2],
                0 => [State::Passed; 2],
                2 => [State::Passed, State::Failed],
                _ => [State::Failed, State::Skipped],
            };
            let state = if states.contains(&State::Failed) { State::Failed } else { states[0] };
            let run = WorkflowRun { state, ..blank_run(workflow) };
            WorkflowRun {
                jobs: [0, 1].map(|n| run.job(JobId(1), JOBS[n], states[n])).into(),
                ..run
            }
        };
        Listing { runs: (0..self.shapes.len()).map(run).collect(), outside: Vec::new() }
    }
}

fn timed(check: Check, job: &Job, now: Time) -> Check {
    Check {
        started: Some(moment(job.listed)),
        finished: (job.ends <= now).then(|| moment(job.ends)),
        ..check
    }
}

fn blank_run(workflow: usize) -> WorkflowRun {
    WorkflowRun {
        id: WorkflowRunId(0),
        workflow: WorkflowId(workflow as u64),
        name: ["one", "two"][workflow].into(),
        path: Some(["0.yml", "1.yml"][workflow].into()),
        event: PUSH.into(),
        attempt: 1,
        state: State::Running,
        url: String::new(),
        created: moment(0),
        jobs: Vec::new(),
    }
}
