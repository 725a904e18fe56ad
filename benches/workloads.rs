//! `cargo bench [-- <name>...]`: the release binary against a simulated GitHub and agent.
//!
//! thirdshift has its default settings, but for the sandbox where bubblewrap is missing.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::{Duration, Instant};

use fake_gh::Outcome::{Fail, Pass};
use fake_gh::{Door, Event, ISSUE, MAIN, Op, Select, Stage, Wait, Workflow, job};

/// Of each request to the API or to git's transport.
const LATENCY: Duration = Duration::from_millis(150);

/// Sets a stage, and gives the command and its floor: the seconds that the agent and CI alone need.
type Workload = fn(&Stage) -> (&'static str, u64);

const WORKLOADS: [(&str, Workload); 11] = [
    ("no-ci", no_ci),
    ("green", green),
    ("quick-failure", quick_failure),
    ("flaky", flaky),
    ("base-moves", base_moves),
    ("spec-8", |s| spec(s, 8, "run 253 --parallel 4", 2)),
    ("spec-100", |s| spec(s, 100, "run 253 --parallel 10", 10)),
    ("files-100k", many_files),
    ("checks-1000", many_checks),
    ("agent-1gb", loud_agent),
    ("log-200mb", long_log),
];

fn seconds(count: u64) -> Wait {
    Wait::Time(Duration::from_secs(count))
}

fn pipeline(jobs: &[(&str, u64)]) -> [Workflow; 1] {
    let jobs = jobs.iter().map(|(name, length)| job(name).takes(seconds(*length)));
    [Workflow { appears: seconds(0), ..Workflow::new("CI", jobs) }]
}

fn implement(s: &Stage, length: u64, more: &str) {
    s.agent(
        "implement",
        &format!("sleep {length}; echo done > \"$(basename \"$PWD\").txt\"; {more}"),
    );
}

fn no_ci(s: &Stage) -> (&'static str, u64) {
    implement(s.repository([]), 5, "");
    ("run 253", 5)
}

fn green(s: &Stage) -> (&'static str, u64) {
    implement(s.repository(pipeline(&[("test", 47)])), 5, "");
    ("run 253", 5 + 47)
}

fn quick_failure(s: &Stage) -> (&'static str, u64) {
    implement(
        s.repository(pipeline(&[("lint", 9), ("test", 71)])),
        5,
        "mkdir bugs; touch bugs/lint",
    );
    s.agent("ci-fix", "sleep 5; rm bugs/lint");
    ("run 253", 5 + 9 + 5 + 71)
}

fn flaky(s: &Stage) -> (&'static str, u64) {
    implement(s.repository(pipeline(&[("test", 19), ("browser", 53)])), 5, "");
    s.agent("ci-fix", "sleep 15").hub().script("test", [Fail, Pass]);
    ("run 253", 5 + 53 + 19)
}

fn base_moves(s: &Stage) -> (&'static str, u64) {
    implement(s.repository(pipeline(&[("test", 59)])), 5, "");
    s.hub().on(Event::Started("test"), |hub| {
        hub.after(seconds(21), |hub| drop(hub.push(MAIN, &[("news.txt", "")])))
    });
    ("merge-run 253", 5 + 21 + 59)
}

fn spec(s: &Stage, tickets: u32, command: &'static str, waves: u64) -> (&'static str, u64) {
    implement(s.repository(pipeline(&[("test", 29)])), 15, "");
    s.agent("spec-review", "sleep 5");
    for _ in 0..tickets {
        s.hub().file_ticket(ISSUE, "Add a part", &[]);
    }
    (command, waves * 15 + 29 + 5 + 29)
}

fn many_files(s: &Stage) -> (&'static str, u64) {
    implement(s.repository([]), 0, "");
    let commit = r#"{
        printf 'commit refs/heads/main\ncommitter A <a@example.com> 0 +0000\ndata 0\nfrom refs/heads/main^0\n'
        seq 100000 | awk '{ printf "M 644 inline d%d/f%d.txt\ndata %d\n%s\n", $1 % 1000, $1, length($1), $1 }'
    } | git --git-dir=../origin.git fast-import --quiet && git pull -q"#;
    s.sh(commit);
    ("run 253", 0)
}

fn many_checks(s: &Stage) -> (&'static str, u64) {
    let names: Vec<String> = (0..1000).map(|n| format!("shard {n}")).collect();
    let jobs: Vec<(&str, u64)> = names.iter().map(|name| (name.as_str(), 30)).collect();
    implement(s.repository(pipeline(&jobs)), 5, "");
    ("merge-run 253", 5 + 30)
}

fn loud_agent(s: &Stage) -> (&'static str, u64) {
    implement(s.repository([]), 0, "yes 'Thinking about widgets.' | head -c 1000000000");
    ("run 253", 0)
}

fn long_log(s: &Stage) -> (&'static str, u64) {
    implement(s.repository(pipeline(&[("test", 1)])), 0, "mkdir bugs; touch bugs/test");
    let line = |n| {
        format!(
            "2026-01-01T00:00:00.0000000Z test widgets::counts_case_{n:09} of the suite ... \x1b[32mok\x1b[0m, in 1 ms\n"
        )
    };
    let log: String =
        (0..2_000_000).map(line).chain(["error: expected 3, found 4\n".to_owned()]).collect();
    s.agent("ci-fix", "rm bugs/test").hub().logs.insert("test", log.into_bytes());
    ("run 253", 1 + 1)
}

fn stage() -> Stage {
    let stage = Stage::new(env!("CARGO_BIN_EXE_thirdshift"), Door::Fake);
    stage.patience.set(Duration::from_secs(3600));
    stage
}

fn peak_mib(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(kib.trim().trim_end_matches(" kB").parse::<f64>().ok()? / 1024.0)
}

fn measure(name: &str, workload: Workload) {
    let s = stage();
    s.unset("ci").unset("github");
    if which::which("bwrap").is_ok() {
        s.sandboxed();
    }
    let (command, floor) = workload(&s);
    s.hub().latency = LATENCY;
    let (running, mut peak) = (s.start(command), 0.0);
    while !running.has_ended() {
        peak = peak_mib(running.id()).unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(20));
    }
    let took = running.wait().exited(0).took.as_secs_f64();
    let hub = s.hub();
    let requests = hub.requests(Select::Api).len();
    let heads: BTreeSet<_> =
        hub.runs.iter().filter(|run| run.branch() != MAIN).map(|run| run.sha()).collect();
    let cycles = heads.len() + hub.requests(Op::Rerun).len();
    println!(
        "| {name} | {floor} | {took:.1} | {:.1} | {requests} | {} | {cycles} | {peak:.0} |",
        took - floor as f64,
        hub.points()
    );
}

/// The median of 21 runs.
fn time(s: &Stage, name: &str, command: &str) {
    let once = |_| {
        let began = Instant::now();
        let status = s.command(command).stdout(Stdio::null()).stderr(Stdio::null()).status();
        assert!(status.expect("it is built").success(), "{command} failed");
        began.elapsed()
    };
    let mut times: Vec<Duration> = (0..21).map(once).collect();
    times.sort();
    println!("| {name} | {:.1} |", times[10].as_secs_f64() * 1000.0);
}

fn commands() {
    let s = stage();
    s.repository([]).run("run 253").exited(0);
    println!("\n| Command | Milliseconds |\n| --- | --- |");
    for command in [
        "--help",
        "completions bash",
        "status",
        "status 253",
        "logs 253",
        "doctor",
        "sweep",
        "pickup",
    ] {
        time(&s, &format!("`{command}`"), command);
    }
    let runs = s.path("home/.local/state/thirdshift/runs/github.com/acme/widgets");
    for number in 1001..6000 {
        let folder = runs.join(number.to_string());
        std::fs::create_dir(&folder).expect("a new folder");
        std::fs::copy(runs.join("253/journal.jsonl"), folder.join("journal.jsonl"))
            .expect("a Journal");
    }
    for command in ["status", "status --json", "status 253"] {
        time(&s, &format!("`{command}`, 5,000 Runs"), command);
    }
}

fn main() {
    fake_gh::impersonate();
    let names: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    println!("GitHub, its CI and the agent are simulated. thirdshift and git are real.\n");
    println!(
        "| Workload | Floor, s | Wall, s | Over, s | Requests | Quota | CI cycles | Peak MiB |"
    );
    println!("| --- | --- | --- | --- | --- | --- | --- | --- |");
    for (name, workload) in WORKLOADS.into_iter().filter(|(name, _)| wanted(name)) {
        measure(name, workload);
    }
    if wanted("commands") {
        commands();
    }
}
