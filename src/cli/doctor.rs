//! `doctor`: what a Run checks before it begins, and more, without stopping at a failure.

use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Result, bail};
use console::Style;
use serde::Serialize;
use serde_json::json;

use super::Console;
use super::conclude::{print, print_json};
use super::flags::RunFlags;
use crate::agent::Agent;
use crate::ci::expected::Arrival;
use crate::ci::workflow::Action;
use crate::git::Repo;
use crate::ids::{Number, Sha};
use crate::journal::StateFolder;
use crate::problem::Problem;
use crate::process::{LaunchError, Sandbox};
use crate::report::page::Page;
use crate::report::{counted, some_of};
use crate::run::context::Context;
use crate::run::ending::Outcome;
use crate::run::plan::issue_branch;
use crate::settings::{self, Layers, REPOSITORY_FILE, Settings};
use crate::{github, text};

const OLDEST_TESTED_GH: (u32, u32) = (2, 23);
const EMPTY_TREE: &str = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Grade {
    Ok,
    Warning,
    Failed,
    /// An earlier failure keeps it from being checked.
    Skipped,
}

#[derive(Debug, Serialize)]
struct Finding {
    name: &'static str,
    result: Grade,
    detail: String,
    next: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, name: &'static str, result: Grade, detail: &str, next: Option<&str>) {
        self.0.push(Finding {
            name,
            result,
            detail: text::redact(detail),
            next: next.map(Into::into),
        });
    }

    fn ok(&mut self, name: &'static str, detail: &str) {
        self.add(name, Grade::Ok, detail, None);
    }

    fn warn(&mut self, name: &'static str, detail: &str, next: &str) {
        self.add(name, Grade::Warning, detail, Some(next));
    }

    /// Notes a failure. A success is the caller's to describe.
    fn unless_failed<T>(
        &mut self,
        name: &'static str,
        result: Result<T, impl Into<anyhow::Error>>,
    ) -> Option<T> {
        let problem = |error| Problem::of(&Into::into(error));
        result
            .map_err(problem)
            .map_err(|it| self.add(name, Grade::Failed, &it.cause, Some(&it.next)))
            .ok()
    }

    fn check(
        &mut self,
        name: &'static str,
        result: Result<String, impl Into<anyhow::Error>>,
    ) -> bool {
        self.unless_failed(name, result).map(|detail| self.ok(name, &detail)).is_some()
    }
}

pub(super) async fn doctor(console: &Console, flags: RunFlags) -> Result<ExitCode> {
    let mut findings = Findings::default();
    let tracker = console.terminal.track("doctor");
    tracker.step("checking");
    tokio::select! {
        examined = examine(console, flags, &mut findings) => examined?,
        _ = console.stop.wait() => {}
    }
    drop(tracker);
    if console.stop.requested().is_some() {
        bail!("interrupted");
    }
    let failed: Vec<_> = findings.0.iter().filter(|it| it.result == Grade::Failed).collect();
    if console.output.json {
        let outcome = if failed.is_empty() { Outcome::Ready } else { Outcome::Failed };
        let cause = failed.first().map(|it| &it.detail);
        print_json(&json!({ "outcome": outcome, "cause": cause, "checks": findings.0 }));
    } else {
        let mut page = Page::for_stdout();
        findings.0.iter().for_each(|finding| show(&mut page, finding));
        page.gap();
        match failed.len() {
            0 => page.row("", "Ready for a Run: thirdshift run <issue>"),
            count => page.row("", &format!("{} failed.", counted(count as u32, "check"))),
        }
        print(&page.text());
    }
    Ok(ExitCode::from(u8::from(!failed.is_empty())))
}

fn show(page: &mut Page, Finding { name, result, detail, next }: &Finding) {
    let word = match result {
        Grade::Ok => Style::new().green().apply_to("ok     "),
        Grade::Warning => Style::new().yellow().apply_to("warning"),
        Grade::Failed => Style::new().red().apply_to("FAILED "),
        Grade::Skipped => Style::new().dim().apply_to("skipped"),
    };
    page.paragraph(&format!("{word} {name:9} "), detail);
    next.iter().for_each(|next| page.paragraph(&format!("{:18}", ""), next));
}

async fn examine(console: &Console, flags: RunFlags, findings: &mut Findings) -> Result<()> {
    let mut layers = findings.unless_failed("settings", console.layers.clone()).unwrap_or_default();
    if console.layers.is_ok() {
        let file = Layers::user_file()?;
        findings.ok(
            "settings",
            &format!("{} {}", if file.exists() { "read" } else { "no" }, file.display()),
        );
    }
    // Somebody is waiting for the answer.
    layers.flag("github", "outage", "5s");
    flags.lay_over(&mut layers)?;
    let mut settings = Rc::new(layers.resolve(&Default::default())?);
    findings.check(
        "state",
        StateFolder::locate().and_then(|state| {
            state.check_writable()?;
            Ok(state.path().display().to_string())
        }),
    );

    let repo = console.repo(Rc::clone(&settings)).await;
    let repo = findings.unless_failed("git", repo);
    if let Some(repo) = &repo {
        findings.check(
            "git",
            repo.check_identity()
                .await
                .map(|()| "a clone, and an identity to commit with".to_owned()),
        );
    }
    let has_gh = check_gh(findings).await;
    let mut on_base = None;
    if repo.is_some() && has_gh {
        let (stop, terminal) = (console.stop.clone(), console.terminal.clone());
        let context =
            Context::open(layers, flags.base, String::new(), stop, terminal, StateFolder::locate)
                .await;
        if let Some(context) = findings.unless_failed("GitHub", context) {
            on_base = check_repository(&context, findings).await;
            settings = context.latest_settings();
        }
    }
    for name in ["GitHub", "base", "CI"] {
        if !findings.0.iter().any(|finding| finding.name == name) {
            findings.add(name, Grade::Skipped, "it waits on a failure above", None);
        }
    }
    if let Some(repo) = &repo {
        check_checkout(repo, on_base.as_ref(), findings).await;
    }
    let agent = async {
        let agent = Agent::new(&settings.agent)?;
        agent
            .check()
            .await
            .map(|()| format!("{}, as far as can be told without spending", agent.name()))
    };
    findings.check("agent", agent.await);
    check_sandbox(&settings, findings).await;
    Ok(())
}

async fn check_gh(findings: &mut Findings) -> bool {
    const UPGRADE: &str = "Install the latest from https://cli.github.com.";
    let version = async {
        match github::gh()
            .arg("--version")
            .deadline(std::time::Duration::from_secs(30))
            .output()
            .await
        {
            Ok(output) if output.success() => Ok(output.stdout_text()),
            Ok(output) => bail!(Problem::new(
                format!("`gh --version` {}: {}", output.end, output.stderr_text()),
                UPGRADE
            )),
            Err(LaunchError::NotFound { .. }) => bail!(github::Error::NoGh),
            Err(error) => bail!(error),
        }
    };
    let Some(version) = findings.unless_failed("gh", version.await) else { return false };
    let version = version.lines().next().unwrap_or_default();
    let mut numbers = version.split([' ', '.']).filter_map(|part| part.parse().ok());
    if numbers.next().zip(numbers.next()).is_some_and(|found| found < OLDEST_TESTED_GH) {
        let (major, minor) = OLDEST_TESTED_GH;
        findings.warn(
            "gh",
            &format!("{version} is older than {major}.{minor}, the oldest tested"),
            UPGRADE,
        );
    } else {
        findings.ok("gh", version);
    }
    true
}

/// The repository's settings file as Runs will find it.
struct OnBase {
    branch: String,
    file: Option<Vec<u8>>,
}

async fn check_repository(context: &Context, findings: &mut Findings) -> Option<OnBase> {
    findings.unless_failed("GitHub", context.overview().await)?;
    let rights = context.check_rights().await;
    findings.check(
        "GitHub",
        rights.map(|()| format!("signed in, and may push to {}", context.github.repository)),
    );
    let fetch = async {
        let branch = context.base_branch().await?;
        let tip = context.peek(&format!("doctor-{}", std::process::id()), &branch).await?;
        anyhow::Ok((context.repo.file(&tip, REPOSITORY_FILE).await?, branch, tip))
    };
    let (file, branch, tip) = findings.unless_failed("base", fetch.await)?;
    let settings = context.settings(&context.repo, &branch, &tip).await;
    if let Some(settings) = findings.unless_failed("base", settings) {
        let has = if file.is_some() { "with its" } else { "with no" };
        findings.ok("base", &format!("{branch} at {}, {has} {REPOSITORY_FILE}", tip.short()));
        match settings.gate.command.as_ref().filter(|_| settings.gate.enabled) {
            Some(command) => findings.ok("gate", command),
            None => findings.warn(
                "gate",
                "no Pre-review gate, so each failing test costs a CI cycle",
                "Set gate.command. `thirdshift init` proposes one.",
            ),
        }
    }
    match findings.unless_failed("CI", expected_ci(context, &branch, &tip).await).as_deref() {
        Some("") => findings.warn(
            "CI",
            &format!("none is expected on a pull request into {branch}"),
            "A Run will not wait for any. Add a workflow that runs on pull_request.",
        ),
        Some(expected) => findings.ok("CI", expected),
        None => {}
    }
    Some(OnBase { branch, file })
}

/// Empty if there is none.
async fn expected_ci(context: &Context, base: &str, tip: &Sha) -> Result<String> {
    let survey = context.survey(base, base, tip).await?;
    let changing = async |changed: Vec<String>| {
        let arrival = Arrival {
            branch: Some(issue_branch(Number(1), 1)),
            base: base.to_owned(),
            actions: vec![Action::Opened],
            pushed: Some(changed.clone()),
            changed,
        };
        survey.expected(&context.repo, tip, tip, &arrival).await
    };
    // A path that no filter names tells the workflows that always run from those that may.
    let usual = changing(vec!["any-file".to_owned()]).await?;
    let widest = changing(context.repo.changed(&Sha::new(EMPTY_TREE), tip).await?).await?;
    let by_path = widest.runs.iter().filter(|run| usual.runs.iter().all(|it| it.path != run.path));
    let kinds = [
        ("workflows", some_of(usual.runs.iter().map(|run| run.name.as_str()))),
        ("for some paths", some_of(by_path.map(|run| run.name.as_str()))),
        ("required", some_of(usual.required.iter().map(|check| check.name.as_str()))),
        ("outside services", some_of(usual.services.iter().map(|check| check.name.as_str()))),
    ];
    let kinds = kinds.iter().filter(|(_, names)| !names.is_empty());
    Ok(kinds.map(|(kind, names)| format!("{kind}: {names}")).collect::<Vec<_>>().join("\n"))
}

async fn check_checkout(repo: &Repo, on_base: Option<&OnBase>, findings: &mut Findings) {
    let path = repo.top_level().await.map(|top| top.join(REPOSITORY_FILE));
    let Some(path) = path.ok().filter(|path| path.exists()) else { return };
    let name = format!("this checkout's {REPOSITORY_FILE}");
    let Some(ours) = findings.unless_failed("checkout", settings::read(&path, &name)) else {
        return;
    };
    let is_same = |file: &Vec<u8>| settings::parse(file, "").is_ok_and(|theirs| theirs == ours);
    match on_base {
        Some(OnBase { file: Some(file), .. }) if is_same(file) => {}
        Some(OnBase { branch, .. }) => findings.warn(
            "checkout",
            &format!("{name} is sound, but Runs read the Base branch's, and origin's {branch} does not have this one"),
            &format!("Commit it, and get it onto {branch}."),
        ),
        None => findings.ok("checkout", &format!("{name} is sound; Runs read the Base branch's")),
    }
}

async fn check_sandbox(settings: &Settings, findings: &mut Findings) {
    if settings.sandbox.enabled {
        findings.check("sandbox", Sandbox::probe().await.map(|()| "bubblewrap works".to_owned()));
    } else {
        findings.warn(
            "sandbox",
            "off: the agent has all of your rights, and the Completion gate runs no proofs",
            "Install bubblewrap, and leave sandbox.enabled on.",
        );
    }
}
