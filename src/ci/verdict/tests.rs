//! One row for each rule of the Verdict, and for each way that GitHub's listing misleads.

use std::time::Duration;

use super::Verdict::{Absent, Green, InfraError, Pending, Red};
use super::*;
use crate::ci::check::State::{Blocked, Cancelled, Failed, Passed, Running, Skipped, Waiting};
use crate::ci::expected::{Arrival, WorkflowFile, expected_runs};
use crate::ci::workflow::{Action, Workflow};
use crate::ids::JobId;

const BLOCKED: Verdict = Verdict::Blocked;
const ON_READY: &str = "{pull_request: {types: [opened, synchronize, ready_for_review]}}";
const MATRIX: &str = "test (${{ matrix.os }})";

type Jobs<'a> = &'a [(&'a str, State)];

fn at(seconds: u64) -> Timestamp {
    Timestamp::UNIX_EPOCH + Duration::from_secs(seconds)
}

/// A head, built up in the order that things happened to it, one second for each workflow run.
#[derive(Clone, Default)]
struct Head {
    listing: Listing,
    files: Vec<WorkflowFile>,
    expected: Expected,
    ignore: Vec<String>,
    stays_draft: bool,
    drafted_at: Option<Timestamp>,
    readied_at: Option<Timestamp>,
    rerun: Vec<OldAttempt>,
    own_run: Option<WorkflowRunId>,
    in_grace: bool,
}

fn head() -> Head {
    Head::default()
}

/// With workflow 1, whose job has this condition.
fn on_if(triggers: &str, condition: &str) -> Head {
    let text = format!("on: {triggers}\njobs:\n  test:\n    if: {condition}\n");
    let file = WorkflowFile { path: "1.yml".into(), workflow: Workflow::parse(&text) };
    Head { files: vec![file], ..head() }
}

fn on(triggers: &str) -> Head {
    on_if(triggers, "true")
}

fn skips_drafts(triggers: &str) -> Head {
    on_if(triggers, "github.event.pull_request.draft == false")
}

impl Head {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn next_id(&self) -> u64 {
        self.listing.runs.len() as u64 + 1
    }

    fn run(self, workflow: u64, event: &str, state: State, jobs: Jobs) -> Self {
        let run = WorkflowRun::example(self.next_id(), workflow, event);
        let run = WorkflowRun { created: at(run.id.0), ..run };
        self.with(|head| head.listing.runs.push(run)).attempt(1, state, jobs)
    }

    /// The last run now shows this.
    fn attempt(mut self, attempt: u32, state: State, jobs: Jobs) -> Self {
        let run = self.listing.runs.last_mut().unwrap();
        let ids = (run.id.0 * 100 + u64::from(attempt) * 10..).map(JobId);
        run.jobs = ids.zip(jobs).map(|(id, (name, state))| run.job(id, name, *state)).collect();
        (run.attempt, run.state) = (attempt, state);
        self
    }

    fn pull(self, state: State, jobs: Jobs) -> Self {
        self.run(1, "pull_request", state, jobs)
    }

    /// A run whose one job is called `test`.
    fn test(self, state: State) -> Self {
        self.pull(state, &[("test", state)])
    }

    fn push(self, state: State) -> Self {
        self.run(1, "push", state, &[("test", state)])
    }

    fn outside(self, check: Check) -> Self {
        self.with(|head| head.listing.outside.push(check))
    }

    fn status(self, name: &str, state: State) -> Self {
        self.outside(Check::status(name, state))
    }

    fn app(self, app: u64, name: &str, state: State) -> Self {
        let id = self.listing.outside.len() as u64;
        self.outside(Check::of_app(id, Some(app), name, state))
    }

    fn report(self, state: State) -> Self {
        let id = self.listing.outside.len() as u64;
        self.outside(Check::report(id, "report", state))
    }

    fn requires(self, name: &str, app: Option<u64>) -> Self {
        self.with(|head| head.expected.required.push(Required { name: name.into(), app }))
    }

    fn had_service(self, name: &str) -> Self {
        self.with(|head| head.expected.services.push(Check::status(name, Passed).key))
    }

    fn ignores(self, pattern: &str) -> Self {
        self.with(|head| head.ignore.push(pattern.into()))
    }

    fn just_pushed(self) -> Self {
        Self { in_grace: true, ..self }
    }

    fn stays_draft(self) -> Self {
        Self { stays_draft: true, ..self }
    }

    fn drafted(self) -> Self {
        Self { drafted_at: Some(at(self.next_id())), ..self }
    }

    fn readied(self) -> Self {
        Self { readied_at: Some(at(self.next_id())), ..self }
    }

    /// thirdshift is a job of the last run.
    fn ours(self) -> Self {
        Self { own_run: self.listing.runs.last().map(|run| run.id), ..self }
    }

    fn rerun(self) -> Self {
        let last = self.listing.runs.last().unwrap().as_check(Failed);
        Self { rerun: OldAttempt::holding(&[&last], &self.listing), ..self }
    }

    /// The attempt rises, and all else stays.
    fn renumbered(self) -> Self {
        self.with(|head| head.listing.runs.last_mut().unwrap().attempt += 1)
    }

    fn judged(mut self) -> Judgement {
        let ready = self.readied_at.map(|_| Action::ReadyForReview);
        let arrival = Arrival {
            branch: Some("topic".into()),
            base: "main".into(),
            actions: [Action::Opened].into_iter().chain(ready).collect(),
            changed: vec!["src/lib.rs".into()],
            pushed: None,
        };
        self.expected.runs = expected_runs(&self.files, &self.files, &[], &arrival);
        let terms = Terms {
            expected: &self.expected,
            ignore: &self.ignore,
            draft: Draft::of(self.stays_draft, self.readied_at),
            drafted_at: self.drafted_at,
            rerun: &self.rerun,
            own_run: self.own_run,
            grace_until: at(90),
        };
        judge(&self.listing, &terms, at(if self.in_grace { 89 } else { 90 }))
    }
}

fn holds<const N: usize>(rows: [(&str, Verdict, Head); N]) {
    let wrong = rows.into_iter().filter_map(|(row, verdict, head)| {
        let found = head.judged().verdict;
        (found != verdict).then(|| format!("{row}: {found}, not {verdict}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
#[rustfmt::skip]
fn the_verdicts_in_their_order() {
    let jobs = |state, others: State| head().pull(Running, &[("a", state), ("b", others)]);
    holds([
        ("red before blocked", Red, jobs(Failed, Blocked)),
        ("red while others run", Red, jobs(Failed, Running)),
        ("blocked before pending", BLOCKED, jobs(Blocked, Running)),
        ("pending before infra-error", Pending, jobs(Cancelled, Running)),
        ("missing before infra-error", Pending, on("push").run(2, "push", Cancelled, &[])),
        ("cancelled", InfraError, head().test(Cancelled)),
        ("cancelled before any job", InfraError, head().pull(Cancelled, &[])),
        ("a lost runner", InfraError, head().pull(Failed, &[("test", Cancelled)])),
        ("past its time limit", Red, head().pull(Cancelled, &[("test", Failed)])),
        ("failed to start", Red, head().pull(Failed, &[])),
        ("refused for billing", BLOCKED, head().pull(Failed, &[("test", Blocked)])),
        ("awaits approval", BLOCKED, head().pull(Blocked, &[])),
        ("held by an environment", Pending, head().test(Waiting)),
        ("passed", Green, on("pull_request").test(Passed)),
        ("skipped by its own condition", Green, on("pull_request").test(Skipped)),
        ("nothing expected or listed", Absent, head().just_pushed()),
    ]);
}

#[test]
#[rustfmt::skip]
fn runs_jobs_and_statuses_all_count() {
    holds([
        ("a status alone", Green, head().status("ci", Passed)),
        ("a status beside its namesake", Red, head().test(Passed).status("test", Failed)),
        ("a reporter in a green run", Red, head().test(Passed).report(Failed)),
        ("a run fails though its jobs pass", Red, head().pull(Failed, &[("test", Passed)])),
        ("a job behind needs", Pending, head().pull(Running, &[("build", Passed)])),
        ("a run with no job yet", Pending, head().pull(Running, &[])),
        ("a pass ahead of its jobs", Pending, head().pull(Passed, &[("test", Running)])),
        ("a failure ahead of its jobs", Pending, head().pull(Failed, &[("test", Running)])),
    ]);
}

#[test]
#[rustfmt::skip]
fn expected_ci_is_waited_for() {
    let by_path = || on("{push: {paths: ['src/**']}}");
    holds([
        ("not listed yet", Pending, on("pull_request")),
        ("a bot is not the whole of CI", Pending, on("pull_request").status("bot", Passed)),
        ("another workflow is not it", Pending, on("push").run(2, "push", Passed, &[("test", Passed)])),
        ("one event of two", Pending, on("[push, pull_request]").push(Passed)),
        ("a conflict leaves only the target run", Pending, on("[pull_request, pull_request_target]").run(1, "pull_request_target", Passed, &[("test", Passed)])),
        ("filtered out by path", Absent, on("{pull_request: {paths: ['docs/**']}}")),
        ("filtered out by branch", Absent, on("{push: {branches: [main]}}")),
        ("only likely, in the grace period", Pending, by_path().just_pushed()),
        ("only likely, after it", Absent, by_path()),
        ("an unreadable workflow", Pending, on("[unclosed")),
        ("a service, in the grace period", Pending, head().test(Passed).had_service("ci").just_pushed()),
        ("a service is let go", Green, head().test(Passed).had_service("ci")),
        ("a service that has begun is not", Pending, head().had_service("ci").status("ci", Running)),
        ("a service that has passed", Green, head().had_service("ci").status("ci", Passed).just_pushed()),
    ]);
}

#[test]
#[rustfmt::skip]
fn required_checks() {
    let test = || head().requires("test", None);
    holds([
        ("never let go", Pending, test().status("other", Passed)),
        ("met by a status", Green, test().status("test", Passed)),
        ("met by a skipped job", Green, test().test(Skipped)),
        ("in both systems", Red, test().test(Passed).status("test", Failed)),
        ("skipped behind a failure", Red, test().pull(Failed, &[("build", Failed), ("test", Skipped)])),
        ("from the wrong app", Pending, head().requires("scan", Some(7)).app(8, "scan", Passed)),
        ("from its app", Green, head().requires("scan", Some(7)).app(7, "scan", Passed)),
        ("cancelled before it had its name", InfraError, test().pull(Cancelled, &[(MATRIX, Cancelled)])),
        ("unlisted after that was replaced", Pending, test().pull(Cancelled, &[]).pull(Passed, &[("lint", Passed)])),
        ("unlisted behind an ignored failure", Pending, test().ignores("a").pull(Failed, &[("a", Failed), (MATRIX, Skipped)])),
    ]);
    // Or the Check re-run would wait for it in vain.
    assert!(test().pull(Failed, &[("build", Failed), (MATRIX, Skipped)]).judged().is_finished());
    assert!(!test().pull(Failed, &[("lint", Failed)]).judged().is_finished());
}

#[test]
#[rustfmt::skip]
fn what_replaces_a_result() {
    let failed = || head().test(Failed);
    let scan = |head: Head, state| head.run(1, "dynamic", state, &[("scan", state)]);
    holds([
        ("a later execution", Green, failed().test(Passed)),
        ("a later failure", Red, head().test(Passed).test(Failed)),
        ("one under way", Pending, failed().pull(Running, &[])),
        ("not a skipped run", Red, failed().test(Skipped)),
        ("not a skipped job", Red, failed().pull(Passed, &[("label", Passed), ("test", Skipped)])),
        ("not a run without that job", Red, failed().pull(Passed, &[("label", Passed)])),
        ("not a cancelled job", Red, failed().test(Cancelled)),
        ("not a job refused for billing", Red, failed().pull(Failed, &[("test", Blocked)])),
        ("not another event", Red, failed().push(Passed)),
        ("not another workflow", Red, failed().run(2, "pull_request", Passed, &[("test", Passed)])),
        ("not code scanning's twin", Red, scan(scan(head(), Failed), Passed)),
        ("a start after a failed start", Green, head().pull(Failed, &[]).test(Passed)),
        ("a run after one not approved", Green, head().pull(Blocked, &[]).test(Passed)),
        ("cancelled, by any event", Green, head().push(Cancelled).test(Passed)),
        ("cancelled, by a run not at that job yet", Pending, head().test(Cancelled).pull(Running, &[])),
        ("cancelled before expansion", Green, head().pull(Cancelled, &[(MATRIX, Cancelled)]).test(Passed)),
        ("cancelled, not by an earlier run", InfraError, head().test(Passed).test(Cancelled)),
        ("cancelled, not by a skipped run", InfraError, head().test(Cancelled).test(Skipped)),
        ("listed out of order", Red, head().test(Passed).test(Failed).with(|head| head.listing.runs.reverse())),
        ("an app's later check", Green, head().app(7, "scan", Failed).app(7, "scan", Passed)),
        ("not its cancelled one", Red, head().app(7, "scan", Failed).app(7, "scan", Cancelled)),
        ("not another app's", Red, head().app(7, "scan", Failed).app(8, "scan", Passed)),
        ("not another run's report", Red, head().report(Failed).report(Passed)),
    ]);
}

#[test]
#[rustfmt::skip]
fn drafts() {
    let some: Jobs = &[("lint", Passed), ("test", Skipped)];
    let (hears, deaf) = (|| skips_drafts(ON_READY), || skips_drafts("pull_request"));
    holds([
        ("it stays one", BLOCKED, hears().stays_draft().test(Skipped)),
        ("with a required check", BLOCKED, hears().requires("e2e", None).stays_draft().test(Skipped)),
        ("not while others run", Pending, hears().stays_draft().test(Skipped).status("ci", Running)),
        ("the condition is hidden", BLOCKED, on("pull_request").stays_draft().test(Skipped)),
        ("CI that runs on drafts", Green, on("pull_request").stays_draft().pull(Passed, some)),
        ("what it ran counts", Red, hears().pull(Failed, &[("lint", Failed), ("test", Skipped)]).readied()),
        ("all skipped proves nothing", Pending, hears().test(Skipped).readied()),
        ("some skipped proves nothing", Pending, hears().pull(Passed, some).readied()),
        ("the run for being ready is awaited", Pending, on(ON_READY).test(Passed).readied()),
        ("and decides", Green, hears().test(Skipped).readied().test(Passed)),
        ("even if it skips some", Green, hears().test(Skipped).readied().pull(Passed, some)),
        ("the draft's run starts late", Pending, hears().readied().test(Skipped)),
        ("and skips only some", Pending, hears().readied().pull(Passed, some)),
        ("and cancels the real one", InfraError, hears().readied().test(Cancelled).test(Skipped)),
        ("being ready starts nothing", BLOCKED, deaf().test(Skipped).readied()),
        ("and the draft's run starts late", BLOCKED, deaf().readied().test(Skipped)),
        ("it ran before the draft", Green, deaf().pull(Passed, some).drafted().readied()),
    ]);
}

#[test]
#[rustfmt::skip]
fn ignored_checks() {
    let coverage = |state| head().pull(state, &[("test", Passed), ("coverage", state)]);
    holds([
        ("by pattern, in any case", Green, head().test(Passed).status("Codecov/patch", Failed).ignores(" codecov/* ")),
        ("a job", Green, coverage(Failed).ignores("coverage")),
        ("by its full name", Green, coverage(Failed).ignores("workflow 1 / coverage")),
        ("a whole workflow", Absent, coverage(Running).ignores("workflow 1")),
        ("no other", Red, coverage(Failed).ignores("cover")),
        ("its run may have more to list", Pending, coverage(Running).ignores("coverage")),
        ("not waited for", Absent, on("push").had_service("ci").just_pushed().ignores("*")),
        ("never a required one", Red, coverage(Failed).ignores("*").requires("coverage", None)),
        ("nor its absence", Pending, head().ignores("*").requires("coverage", None)),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_re_run_is_believed_once_a_higher_attempt_has_finished() {
    let both = |state| [("lint", Passed), ("test", state)];
    let red = || head().pull(Failed, &both(Failed)).rerun();
    let cancelled = |jobs| head().pull(Cancelled, jobs).rerun();
    holds([
        ("the old attempt", Pending, red()),
        ("not listed at all", Pending, red().with(|head| head.listing.runs.clear())),
        ("the old jobs", Pending, red().renumbered()),
        ("no jobs", Pending, red().attempt(2, Failed, &[])),
        ("no jobs, and passed", Pending, red().attempt(2, Passed, &[])),
        ("some jobs", Pending, red().attempt(2, Passed, &[("lint", Passed)])),
        ("the old result, new jobs", Pending, red().attempt(2, Failed, &both(Running))),
        ("the old result, jobs that passed", Pending, red().attempt(2, Failed, &both(Passed))),
        ("unfinished", Pending, red().attempt(2, Running, &both(Failed))),
        ("passed", Green, red().attempt(2, Passed, &both(Passed))),
        ("only the re-run jobs", Green, red().attempt(2, Passed, &[("test", Passed)])),
        ("failed again", Red, red().attempt(2, Failed, &both(Failed))),
        ("cancelled, the old jobs", Pending, cancelled(&[("test", Cancelled)]).renumbered()),
        ("cancelled, never any jobs", Pending, cancelled(&[]).renumbered()),
        ("a matrix not listed yet", Pending, cancelled(&[("a", Passed), (MATRIX, Cancelled)]).attempt(2, Passed, &[("a", Passed)])),
        ("a matrix expanded", Green, cancelled(&[("a", Passed), (MATRIX, Cancelled)]).attempt(2, Passed, &[("test (linux)", Passed)])),
        ("cancelled again", InfraError, cancelled(&[("test", Cancelled)]).attempt(2, Cancelled, &[("test", Cancelled)])),
        ("somebody else's, refilling", Pending, head().test(Failed).attempt(2, Passed, &[])),
    ]);
}

#[test]
#[rustfmt::skip]
fn its_own_job_on_a_runner_is_not_waited_for() {
    let beside = |state| on("pull_request").pull(Running, &[("thirdshift", Running), ("test", state)]);
    holds([
        ("somebody else's", Pending, beside(Passed)),
        ("its sibling passed", Green, beside(Passed).ours()),
        ("its sibling runs", Pending, beside(Running).ours()),
        ("its sibling failed", Red, beside(Failed).ours()),
        ("it is required", Green, beside(Passed).ours().requires("thirdshift", None)),
        ("it replaces no failure", Red, head().test(Failed).pull(Running, &[("thirdshift", Running)]).ours()),
        ("other CI is still awaited", Pending, on("push").run(2, "push", Running, &[("thirdshift", Running)]).ours()),
    ]);
}
