//! The architect: one read-only session proposes a plan, and the driver files it.

use std::path::Path;

use anyhow::{Context as _, Result, bail};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::pickup::vet;
use crate::agent::{Notice, Session, SessionKind, SessionOutcome, Usage, prompts};
use crate::git::Scratch;
use crate::github::{Filed, GitHub};
use crate::ids::{Number, Sha, digest};
use crate::journal::RunFolder;
use crate::problem::Problem;
use crate::run::claim::{Claim, Claimed};
use crate::run::context::Context;
use crate::run::ending::Outcome;
use crate::run::plan::READY_LABEL;
use crate::settings::Settings;
use crate::text;

const LABEL: &str = "architect-plan";
const MOST_TICKETS: usize = 12;

pub enum Planned {
    Filed(Filed),
    /// An earlier plan whose Run on this machine has not ended, or was interrupted.
    Unfinished(Number),
    Skipped(String),
    Failed(Problem),
}

#[derive(Serialize, Deserialize)]
struct Plan {
    title: String,
    body: String,
    #[serde(default, deserialize_with = "list_or_null")]
    tickets: Vec<PlannedTicket>,
}

#[derive(Serialize, Deserialize)]
struct PlannedTicket {
    title: String,
    body: String,
    /// Other tickets, counted from 1.
    #[serde(default, deserialize_with = "list_or_null")]
    blocked_by: Vec<usize>,
}

fn list_or_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

fn schema() -> Value {
    let object = |more: &str, list: Value| {
        let properties = json!({ "title": { "type": "string" }, "body": { "type": "string" }, more: { "type": "array", "items": list } });
        json!({ "type": "object", "additionalProperties": false, "required": ["title", "body", more], "properties": properties })
    };
    object("tickets", object("blocked_by", json!({ "type": "integer" })))
}

/// An error is a refusal, before any work.
pub async fn architect(context: &Context) -> Result<(Planned, Usage)> {
    context.check_rights().await?;
    let (tip, settings) = context.visit("architect", &context.base_branch().await?).await?;
    context.repo.check_identity().await?;
    context.agent(&settings).await?;
    let mut usage = Usage::default();
    let claim = match Claim::take(context, &context.repo, "architect", settings.claim.lease).await {
        Err(error) if error.is::<Claimed>() => {
            return Ok((Planned::Skipped(Problem::of(&error).cause), usage));
        }
        other => other?,
    };
    let planned = plan(context, &settings, &claim, &tip, &mut usage).await;
    if let Err(error) = claim.release().await {
        context.terminal.say(&format!("Could not release the Claim: {error:#}"));
    }
    Ok((planned.unwrap_or_else(|error| Planned::Failed(Problem::of(&error))), usage))
}

async fn plan(
    context: &Context,
    settings: &Settings,
    claim: &Claim,
    tip: &Sha,
    usage: &mut Usage,
) -> Result<Planned> {
    let (github, folder) = (&context.github, context.state.architect(&context.github.repository));
    // A plan is kept until all of it is filed, so that a crash neither loses it nor files it twice.
    let kept = folder.kept_plan();
    let plan = match std::fs::read(&kept).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok())
    {
        Some(plan) => plan,
        None => {
            if let Some(earlier) = work_in_hand(context).await? {
                return Ok(earlier);
            }
            Scratch::clear(&context.repo, &folder.scratch()).await?;
            folder.retire()?;
            let plan = propose(context, settings, &folder, tip, usage).await?;
            if plan.title.trim().is_empty() {
                return Ok(Planned::Skipped(format!(
                    "the architect proposes nothing: {}",
                    text::clip(&plan.body, 1000)
                )));
            }
            // The session was long, and another machine's architect may have taken over.
            claim.confirm().await?;
            keep(&plan, &kept)?;
            plan
        }
    };
    let filed = file(github, &plan).await.map_err(|error| {
        Problem::new(
            format!("the plan is not filed in full: {}", Problem::of(&error).cause),
            format!(
                "The same command files the rest. To drop the plan, delete {}.",
                kept.display()
            ),
        )
    })?;
    std::fs::remove_file(kept)?;
    Ok(Planned::Filed(filed))
}

fn keep(plan: &Plan, path: &Path) -> Result<()> {
    let file = std::fs::File::create(path)?;
    serde_json::to_writer(&file, plan)?;
    Ok(file.sync_data()?)
}

/// What comes before a new plan.
async fn work_in_hand(context: &Context) -> Result<Option<Planned>> {
    let (plans, ready) = futures::try_join!(
        context.github.filed_issues(LABEL),
        context.github.labelled_issues(READY_LABEL)
    )?;
    // The oldest, which of a Spec and its Tickets is the Spec.
    if let Some(open) = plans.iter().min_by_key(|plan| plan.number.0) {
        let cut_short = context.unfinished(open.number).is_some_and(|state| {
            state.ended.is_none_or(|summary| summary.outcome == Outcome::Interrupted)
        });
        return Ok(Some(match cut_short {
            true => Planned::Unfinished(open.number),
            false => Planned::Skipped(still_open(open.number)),
        }));
    }
    for number in ready {
        if vet(context, number).await?.is_ok() {
            return Ok(Some(Planned::Skipped(format!("{number} is ready and waiting"))));
        }
    }
    Ok(None)
}

pub fn still_open(plan: Number) -> String {
    format!("an earlier plan, {plan}, is still open")
}

async fn propose(
    context: &Context,
    settings: &Settings,
    folder: &RunFolder,
    tip: &Sha,
    usage: &mut Usage,
) -> Result<Plan> {
    let scratch = Scratch::new(&context.repo, &folder.scratch(), tip).await?;
    let sandbox = context.sandbox(settings, &scratch.checkout(), &folder.evidence())?;
    let (tracker, transcript) = (context.terminal.track("architect"), folder.new_log("architect")?);
    context.terminal.say(&format!("Reviewing the codebase at {}", tip.short()));
    tracker.step("architect session");
    let session = Session {
        kind: SessionKind::Architect,
        prompt: prompts::for_architect(MOST_TICKETS),
        cwd: &scratch.path,
        sandbox: sandbox.as_ref(),
        schema: Some(schema()),
        env: Vec::new(),
        transcript: &transcript,
        cost_left: settings.agent.max_cost,
        stop: &context.stop,
    };
    let result = context.agent(settings).await?.run(session, |notice| match notice {
        Notice::Action(action) => tracker.detail(&action),
        Notice::Waiting { until, why } => {
            context.terminal.say(&format!("Waiting until {until:.0} for the agent: {why}"))
        }
        _ => {}
    });
    let result = result.await;
    *usage += result.usage;
    scratch.remove().await?;
    match result.outcome {
        SessionOutcome::Finished => {}
        SessionOutcome::Stopped => bail!("the architect was interrupted"),
        SessionOutcome::Failed(problem) => bail!(problem),
    }
    let read = || checked(serde_json::from_value(result.answer.context("it gave none")?)?);
    Ok(read().map_err(|error| {
        Problem::new(
            format!("the architect's plan cannot be used: {error}"),
            format!("Its transcript is {}. Try again.", transcript.display()),
        )
    })?)
}

fn checked(plan: Plan) -> Result<Plan> {
    anyhow::ensure!(plan.tickets.len() <= MOST_TICKETS, "it has over {MOST_TICKETS} tickets");
    for (ticket, n) in plan.tickets.iter().zip(1..) {
        anyhow::ensure!(!ticket.title.trim().is_empty(), "ticket {n} has no title");
        anyhow::ensure!(
            ticket.blocked_by.iter().all(|blocker| (1..n).contains(blocker)),
            "ticket {n} is blocked by one that does not come before it"
        );
    }
    Ok(plan)
}

/// Each step looks first, so it can be done again after a crash.
async fn file(github: &GitHub, plan: &Plan) -> Result<Filed> {
    let id = digest(&json!(plan).to_string());
    let file = async |n: usize, title: &str, body: &str| {
        // A title is plain text, not Markdown.
        let title = text::one_line(&text::for_terminal(&text::redact(title)));
        github
            .file_issue(
                &text::clip(&title, 250),
                &text::for_github(body, 60_000),
                LABEL,
                &format!("<!-- thirdshift:plan {id} {n} -->"),
            )
            .await
    };
    let spec = file(0, &plan.title, &plan.body).await?;
    let mut filed: Vec<Filed> = Vec::new();
    for (ticket, n) in plan.tickets.iter().zip(1..) {
        let issue = file(n, &ticket.title, &ticket.body).await?;
        github.add_sub_issue(spec.number, &issue).await?;
        for blocker in &ticket.blocked_by {
            github.add_blocker(issue.number, &filed[blocker - 1]).await?;
        }
        filed.push(issue);
    }
    Ok(spec)
}
