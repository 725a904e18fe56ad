//! Finds pull requests whose posted Verdict is stale. It only points: it never acts on CI.

use anyhow::{Context as _, Result};
use jiff::Timestamp;

use super::expected::Arrival;
use super::survey::{first_sign, own_run};
use super::verdict::{Draft, Judgement, Terms, Verdict, judge};
use crate::github::{Comment, Pull};
use crate::ids::Sha;
use crate::report::comment;
use crate::run::context::Context;

const MARK: &str = "[ci-sweep] ";

pub fn is_of_interest(comment: &Comment) -> bool {
    comment.body.starts_with(comment::MARK) || comment.body.starts_with(MARK)
}

/// Whether the latest of these comments, all by accounts with write access, that posts a Verdict
/// says `running` for this head.
fn says_running(comments: &[&str], head: &Sha) -> bool {
    let latest = comments.iter().rfind(|body| body.starts_with(comment::MARK));
    latest.is_some_and(|body| body.starts_with(&comment::first_line(Verdict::Pending, head)))
}

/// The detector.
pub fn is_stale(comments: &[&str], head: &Sha, judgement: &Judgement) -> bool {
    says_running(comments, head) && judgement.is_finished()
}

/// Flags the pull request if its Verdict is stale, and gives the real one.
pub async fn sweep(
    context: &Context,
    pull: &Pull,
    comments: &[Comment],
) -> Result<Option<Verdict>> {
    let (github, head) = (&context.github, &pull.head_ref_oid);
    let mut believed = Vec::new();
    for comment in comments {
        if github.may_post_verdicts(comment).await? {
            believed.push(comment);
        }
    }
    let bodies: Vec<&str> = believed.iter().map(|comment| comment.body.as_str()).collect();
    if !says_running(&bodies, head) {
        return Ok(None);
    }
    let Some(judgement) =
        judgement(context, pull).await?.filter(|judgement| is_stale(&bodies, head, judgement))
    else {
        return Ok(None);
    };
    let mark = format!("{MARK}@{}", head.short());
    let body = format!(
        "{mark}\n\nAll of this head's CI has finished, and it comes to **{}**, but the last Verdict posted here says that it is running. \
         The Run has probably died. To carry on, run its command again, or `thirdshift repair {}`.",
        judgement.verdict, pull.number.0
    );
    match believed.iter().rfind(|comment| comment.body.starts_with(&mark)) {
        Some(earlier) if earlier.body == body || !earlier.viewer_did_author => {}
        earlier => drop(
            github
                .put_comment(pull.number, earlier.map(|comment| comment.id), &mark, &body)
                .await?,
        ),
    }
    Ok(Some(judgement.verdict))
}

/// `None` if the head has moved on.
async fn judgement(context: &Context, pull: &Pull) -> Result<Option<Judgement>> {
    let (repo, head, base) = (&context.repo, &pull.head_ref_oid, &pull.base_ref_name);
    let space = format!("sweep-{}", std::process::id());
    let fetched = repo.fetch_one(&space, &format!("refs/pull/{}/head", pull.number.0)).await?;
    let (base_tip, settings) = context.visit(&space, base).await?;
    if fetched.as_ref() != Some(head) {
        return Ok(None);
    }
    let arrival = Arrival {
        branch: (!pull.is_cross_repository).then(|| pull.head_ref_name.clone()),
        base: base.clone(),
        actions: Vec::new(),
        changed: repo.changed(&repo.merge_base(&base_tip, &[head]).await?, head).await?,
        pushed: None,
    };
    let expected = context
        .survey(base, base, &base_tip)
        .await?
        .expected(repo, head, &base_tip, &arrival)
        .await?;
    let listing = context
        .github
        .listings(std::slice::from_ref(head))
        .await?
        .pop()
        .context("GitHub listed nothing")?;
    let known = pull.to_ref();
    let terms = Terms {
        expected: &expected,
        ignore: &settings.ci.ignore,
        draft: Draft::of(pull.is_draft, known.readied_at),
        drafted_at: known.drafted_at,
        rerun: &[],
        own_run: own_run(),
        grace_until: first_sign(&listing).unwrap_or(pull.created_at) + settings.ci.grace,
    };
    Ok(Some(judge(&listing, &terms, Timestamp::now())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_verdict_on_the_current_head_can_be_stale() {
        let head = Sha::new("1234567890");
        let finished =
            Judgement { verdict: Verdict::Green, checks: Vec::new(), missing: Vec::new() };
        let unfinished = Judgement {
            verdict: Verdict::Pending,
            missing: vec!["CI".to_owned()],
            ..finished.clone()
        };
        assert!(is_stale(
            &["[ci] red @1234567", "[ci] running @1234567\n\nStory", "[ci-sweep] @1234567"],
            &head,
            &finished
        ));
        assert!(!is_stale(&["[ci] running @1234567"], &head, &unfinished));
        assert!(!is_stale(&["[ci] running @1234567", "[ci] green @1234567"], &head, &finished));
        assert!(!is_stale(&["[ci] running @7654321"], &head, &finished));
        assert!(!is_stale(&[], &head, &finished));
    }
}
