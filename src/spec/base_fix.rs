//! A Base fix: one issue and one Merge run that mend an Inherited failure, for every Run that meets it.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::{Result, bail};
use tokio::sync::OnceCell;

use super::graph::{HUMAN_LABEL, holding_label};
use crate::ci::check::{Check, names};
use crate::github::Subject;
use crate::ids::{Sha, component, digest};
use crate::patience::pause;
use crate::problem::Problem;
use crate::run::claim::{Claim, Claimed};
use crate::run::ending::Outcome;
use crate::run::event::Event;
use crate::run::plan::{Brief, Goal};
use crate::run::record::Run;
use crate::run::{self, Kind, Request};
use crate::text;

const LABEL: &str = "base-fix";

/// What came of each Base fix in this process, by the failing commit.
#[derive(Default)]
pub struct BaseFixes(RefCell<HashMap<Sha, Rc<OnceCell<Option<String>>>>>);

/// Returns, with what came of it, once the Base branch at `tip` is mended or cannot be.
/// `None` if it has moved on by itself.
pub async fn base_fix(run: &Run, failures: &[Check], tip: &Sha) -> Result<Option<String>> {
    let shared = Rc::clone(run.context.base_fixes.0.borrow_mut().entry(tip.clone()).or_default());
    shared.get_or_try_init(|| under_claim(run, failures, tip)).await.cloned()
}

/// Other processes wait on the Claim, and then find the Base branch moved or the issue held.
async fn under_claim(run: &Run, failures: &[Check], tip: &Sha) -> Result<Option<String>> {
    let (context, name) = (&run.context, format!("base-fix:{}", run.plan.root));
    loop {
        let attempt = async {
            let claim = Claim::take(context, &run.repo, &name, run.settings.claim.lease).await?;
            let result = mend(run, failures, tip).await;
            run.shrug("release the Claim", claim.release().await);
            result
        };
        match attempt.await {
            // That on the Base fix or, after a machine has died, that on its Issue branch.
            Err(error) if error.is::<Claimed>() => {}
            result => return result,
        }
        if !pause(run.settings.ci.poll_max, &context.stop).await {
            bail!("the wait for the Base fix was interrupted");
        }
    }
}

async fn mend(run: &Run, failures: &[Check], tip: &Sha) -> Result<Option<String>> {
    let (context, github, base) = (&run.context, &run.context.github, &run.plan.root);
    if context.visit(&format!("base-fix-{base}"), base).await?.0 != *tip {
        return Ok(None);
    }
    let brief = brief(run, failures, tip);
    let issue = github.file_issue(&brief.title, &brief.body, LABEL, &mark(base, failures)).await?;
    let (number, url) = (issue.number, &issue.html_url);
    if let Some(Subject::Issue(filed)) = github.subject(number).await?
        && let Some(label) = holding_label(filed.labels())
    {
        return Ok(Some(format!(
            "{url} is labelled {label}; take that off to have it tried again"
        )));
    }

    let kind = Kind::BaseFix { base: base.clone(), mends: failures.to_vec(), brief };
    let summary = match run::run(context, Request { number, goal: Goal::Merged, kind }).await {
        Ok(summary) => summary,
        Err(error) if error.is::<Claimed>() || context.stop.requested().is_some() => {
            return Err(error);
        }
        Err(error) => return Ok(Some(format!("{} ({url})", Problem::of(&error).cause))),
    };
    run.record(Event::BaseFixSpent { usage: summary.account.cost })?;
    let told = format!("{} ({url})", summary.headline());
    match summary.outcome {
        Outcome::Interrupted => bail!("the Base fix was interrupted"),
        outcome if outcome.reached_goal() => Ok(Some(told)),
        _ => {
            context.terminal.announce(&summary.told());
            // So that the next Run to meet this failure does not pay for the same attempt.
            run.shrug("add the label", github.add_label(number, HUMAN_LABEL).await);
            Ok(Some(format!("{told}; take {HUMAN_LABEL} off it to have it tried again")))
        }
    }
}

fn brief(run: &Run, failures: &[Check], tip: &Sha) -> Brief {
    let base = &run.plan.root;
    let title = text::one_line(&format!("Mend CI on {base}: {}", names(failures)));
    let link = |check: &Check| {
        let url = check.url.as_deref().unwrap_or_default();
        format!("- {} {}\n", text::cell(&check.full_name(), 200), text::cell(url, 500))
    };
    let links: String = failures.iter().take(30).map(link).collect();
    let body = format!(
        "These checks fail on `{base}` at {tip}, which holds up {}:\n\n{links}\n## Acceptance criteria\n\n- The cause of these failures is mended, and no check is removed, skipped or weakened.",
        run.plan.number
    );
    Brief { title: text::clip(&title, 200).into_owned(), body, ..Brief::default() }
}

/// The same for every Run that meets these failures on this branch.
fn mark(base: &str, failures: &[Check]) -> String {
    let keys: BTreeSet<_> = failures.iter().map(|check| &check.key).collect();
    let keys = digest(&serde_json::json!(keys).to_string());
    format!("<!-- thirdshift:base-fix {} {keys} -->", component(base))
}
