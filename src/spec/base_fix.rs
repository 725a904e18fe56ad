//! A Base fix: one issue and one Merge run that mend an Inherited failure, for every Run that meets it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Result, bail};
use tokio::sync::OnceCell;

use crate::ci::check::{Check, names};
use crate::github::Subject;
use crate::ids::{Sha, component};
use crate::patience::pause;
use crate::problem::Problem;
use crate::run::claim::{Claim, Claimed};
use crate::run::ending::Outcome;
use crate::run::plan::{Brief, CLAIMED_LABEL, Goal};
use crate::run::record::Run;
use crate::run::{self, Kind, Request};
use crate::text;

const LABEL: &str = "base-fix";

/// What came of each Base fix in this process, by the failing commit.
#[derive(Default)]
pub struct BaseFixes(RefCell<HashMap<Sha, Rc<OnceCell<String>>>>);

/// Returns, with what came of it, once the Base branch at `tip` is mended or cannot be.
pub async fn base_fix(run: &Run, failures: &[Check], tip: &Sha) -> Result<String> {
    let shared = Rc::clone(run.context.base_fixes.0.borrow_mut().entry(tip.clone()).or_default());
    shared.get_or_try_init(|| under_claim(run, failures, tip)).await.cloned()
}

/// Other processes wait on the Claim, and then find the Base branch moved.
async fn under_claim(run: &Run, failures: &[Check], tip: &Sha) -> Result<String> {
    let (context, name) = (&run.context, format!("base-fix:{}", run.plan.root));
    let mut waited = false;
    let claim = loop {
        match Claim::take(context, &run.repo, &name, run.settings.claim.lease).await {
            Err(error)
                if error.is::<Claimed>()
                    && pause(run.settings.ci.poll_max, &context.stop).await =>
            {
                waited = true
            }
            Err(error) if error.is::<Claimed>() => {
                bail!("the wait for the Base fix was interrupted")
            }
            other => break other?,
        }
    };
    let result = mend(run, failures, tip, waited).await;
    run.shrug("release the Claim", claim.release().await);
    result
}

async fn mend(run: &Run, failures: &[Check], tip: &Sha, waited: bool) -> Result<String> {
    let (context, github, base) = (&run.context, &run.context.github, &run.plan.root);
    if context.visit(&format!("base-fix-{base}"), base).await?.0 != *tip {
        return Ok(format!("{base} has moved on since {}", tip.short()));
    }
    let checks = names(failures);
    let title =
        text::clip(&text::one_line(&format!("Mend CI on {base}: {checks}")), 200).into_owned();
    let links: String = failures
        .iter()
        .take(30)
        .map(|check| {
            format!(
                "- {} {}\n",
                text::cell(&check.full_name(), 200),
                check.url.as_deref().unwrap_or_default()
            )
        })
        .collect();
    let body = format!(
        "These checks fail on `{base}` at {tip}, which holds up {}:\n\n{links}\n## Acceptance criteria\n\n- The cause of these failures is mended, and no check is removed, skipped or weakened.",
        run.plan.number
    );
    let mut keys: Vec<_> = failures.iter().map(|check| check.key.clone()).collect();
    keys.sort();
    keys.dedup();
    let mark = format!(
        "<!-- thirdshift:base-fix {} {} -->",
        component(base),
        crate::ids::digest(&serde_json::json!(keys).to_string())
    );
    let issue = github.file_issue(&title, &body, LABEL, &mark).await?;

    // A holder that died leaves its label on. One that ended has tried, and failed.
    if waited
        && let Some(Subject::Issue(tried)) = github.subject(issue.number).await?
        && !tried.has_label(CLAIMED_LABEL)
        && github.open_pull_from(&run::plan::issue_branch(issue.number, 1)).await?.is_some()
    {
        return Ok(format!("another Run's did not mend it: {}", issue.html_url));
    }
    let kind = Kind::BaseFix {
        base: base.clone(),
        mends: failures.to_vec(),
        brief: Brief { title, body, ..Brief::default() },
    };
    match run::run(context, Request { number: issue.number, goal: Goal::Merged, kind }).await {
        Ok(summary) if summary.outcome != Outcome::Interrupted => {
            Ok(format!("{} ({})", summary.headline(), issue.html_url))
        }
        Err(error) if context.stop.requested().is_none() => {
            Ok(format!("{} ({})", Problem::of(&error).cause, issue.html_url))
        }
        _ => bail!("the Base fix was interrupted"),
    }
}
