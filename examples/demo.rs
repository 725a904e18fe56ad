//! `cargo run --example demo`: the real binary does a Merge run against a simulated GitHub.

use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use fake_gh::Outcome::{Fail, Pass};
use fake_gh::{Door, Op, Stage, Wait, Workflow, job};
use serde_json::Value;

const INTRODUCTION: &str = "\
GitHub, its CI and the coding agent are simulated. thirdshift and git are real.
The agent's first try fails the unit tests, and a Repair mends that. Then the
end-to-end tests fail by chance, the Repair changes nothing, and they are re-run.

$ thirdshift merge-run 253";

/// The simulated job `unit` fails for as long as the tree has `bugs/unit`.
const IMPLEMENT: &str = "
echo 'fn count(widgets: &[Widget]) -> usize { widgets.len() + 1 }' > count.rs
mkdir bugs && echo 'counts_widgets failed: expected 3, found 4' > bugs/unit
echo 'Adds a function that counts widgets.'";
const FIX: &str = "
echo 'fn count(widgets: &[Widget]) -> usize { widgets.len() }' > count.rs
rm bugs/unit && git commit -qam 'Count each widget once'
echo 'The count was one too high.'";
const DECLINE: &str = "echo 'A connection was reset. Nothing on this branch causes that.'";

fn main() -> anyhow::Result<ExitCode> {
    fake_gh::impersonate();
    let stage = Stage::new(build()?, Door::Fake);
    let second = Wait::Time(Duration::from_secs(1));
    let jobs = [job("unit").takes(second), job("end-to-end").takes(second).needs("unit")];
    stage
        .repository([Workflow::new("CI", jobs)])
        .set("ci = { poll_min = '200ms', poll_max = '200ms' }");
    stage.hub().script("end-to-end", [Fail, Pass]);
    stage.agent("implement", IMPLEMENT).agent("ci-fix", FIX).agent("ci-fix", DECLINE);

    println!("{INTRODUCTION}");
    if !stage.command("merge-run 253").status()?.success() {
        return Ok(ExitCode::FAILURE);
    }
    let hub = stage.hub();
    let (merged, reruns) =
        (hub.pulls.values().filter(|pull| pull.is_merged()).count(), hub.requests(Op::Rerun).len());
    println!("\nThe simulated GitHub saw {reruns} re-run and {merged} merge.");
    Ok(ExitCode::SUCCESS)
}

/// Cargo builds no binary for an example. Naming the example too lets the two share their build.
fn build() -> anyhow::Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--quiet",
        "--message-format=json-render-diagnostics",
        "--bin=thirdshift",
        "--example=demo",
    ]);
    let built = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).stderr(Stdio::inherit()).output()?;
    let messages = serde_json::Deserializer::from_slice(&built.stdout)
        .into_iter::<Value>()
        .map_while(Result::ok);
    let mut ours = messages.filter(|message| message["target"]["name"] == "thirdshift");
    let binary = ours.find_map(|message| message["executable"].as_str().map(PathBuf::from));
    binary.ok_or_else(|| anyhow::anyhow!("cargo could not build thirdshift"))
}
