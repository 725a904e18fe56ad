//! The Completion gate: whether the issue was done. It defaults to fail.

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::criteria::criteria;
use super::finding::{Finding, Kind, Proof, Proven, Validation};
use super::proof::Bench;
use crate::agent::{SessionKind, SessionOutcome, prompts};
use crate::git::Scratch;
use crate::ids::Sha;
use crate::run::plan::Brief;
use crate::run::record::{Question, Run};
use crate::text;

pub struct Job {
    pub head: Sha,
    pub base_tip: Sha,
    pub version: u32,
    /// The head has CI, and reaches its goal only if that passes.
    pub ci_follows: bool,
    pub earlier: Option<Validation>,
}

#[derive(Deserialize)]
struct Answer {
    id: usize,
    kind: Option<Kind>,
    met: bool,
    reason: Option<String>,
    command: Option<String>,
    files: Option<Vec<String>>,
}

fn schema() -> Value {
    let criterion = json!({
        "type": "object",
        "additionalProperties": false,
        "required": ["id", "kind", "met", "reason", "command", "files"],
        "properties": {
            "id": { "type": "integer" },
            "kind": { "type": "string", "enum": ["static", "unchanged", "behavioral"] },
            "met": { "type": "boolean" },
            "reason": { "type": "string" },
            "command": { "type": ["string", "null"] },
            "files": { "type": "array", "items": { "type": "string" } },
        },
    });
    let criteria = json!({ "criteria": { "type": "array", "items": criterion } });
    json!({ "type": "object", "additionalProperties": false, "required": ["criteria"], "properties": criteria })
}

pub fn criteria_of(brief: &Brief) -> Vec<String> {
    let mut items = criteria(&brief.title, &brief.body).items;
    items.extend(brief.spec.as_ref().map(|spec| {
        let whole = text::clip(&criteria_of(spec).join("\n- "), 6000).into_owned();
        format!("The change agrees with the criteria of its Spec, which other Tickets will help to meet in full:\n- {whole}")
    }));
    items
}

pub async fn validate(run: &Run, job: Job) -> Result<Validation> {
    let base = run.repo.merge_base(&job.base_tip, &[&job.head]).await?;
    let bench = Bench::new(run, &job.head, &base);
    let validation = judge(run, &job, &base, &bench).await;
    bench.clear().await?;
    if run.context.stop.requested().is_some() {
        bail!("the Completion gate was interrupted");
    }
    validation
}

async fn judge(run: &Run, job: &Job, base: &Sha, bench: &Bench<'_>) -> Result<Validation> {
    if let Some(mut earlier) = job.earlier.clone() {
        let doubted = earlier.with(Proven::Inconclusive).len();
        for finding in earlier.findings.iter_mut().filter(|finding| finding.awaits_proof()) {
            bench.prove(finding).await;
        }
        if earlier.with(Proven::Inconclusive).len() == doubted {
            return Ok(Validation { head: job.head.clone(), ..earlier });
        }
    }
    let criteria = criteria_of(&run.plan.brief);
    let covered = run.progress().gate.verified || run.plan.is_ticket();
    let mut findings: Vec<Finding> = Vec::new();
    for _ in 0..2 {
        let answer = ask(run, job, base, &criteria, &findings, covered || job.ci_follows).await?;
        let mut answered = read(answer, &criteria, covered || job.ci_follows);
        for (n, finding) in answered.iter_mut().enumerate() {
            match findings.get(n) {
                // What the first round settled stays settled.
                Some(earlier) if earlier.result != Proven::Inconclusive => {
                    *finding = earlier.clone()
                }
                // Calling it static is no way round a proof that did not hold.
                Some(earlier)
                    if earlier.kind == Kind::Behavioral
                        && earlier.proof.is_some()
                        && (finding.kind, finding.result) == (Kind::Static, Proven::Passed) =>
                {
                    *finding = earlier.clone()
                }
                _ => bench.prove(finding).await,
            }
        }
        findings = answered;
        if run.plan.brief.is_bug {
            demand_a_proof(&mut findings);
        }
        let any = |result| findings.iter().any(|finding| finding.result == result);
        // A Repair brings a new validation anyway, and no answer makes up for a missing sandbox.
        let hopeless = !run.settings.sandbox.enabled
            && (run.plan.brief.is_bug || findings.iter().any(|finding| finding.proof.is_some()));
        if any(Proven::Failed) || !any(Proven::Inconclusive) || hopeless {
            break;
        }
    }
    let leans_on_ci = !covered
        && findings.iter().any(|finding| {
            finding.kind == Kind::Unchanged
                && finding.result == Proven::Passed
                && finding.proof.is_none()
        });
    Ok(Validation { head: job.head.clone(), version: job.version, leans_on_ci, findings })
}

/// The validator's answer, or why there is none. An agent that cannot work at all ends the Run.
async fn ask(
    run: &Run,
    job: &Job,
    base: &Sha,
    criteria: &[String],
    earlier: &[Finding],
    covered: bool,
) -> Result<Result<Value, String>> {
    let scratch = Scratch::new(&run.repo, &run.folder.scratch(), &job.head).await?;
    let prompt = prompts::for_validation(run, base, &job.head, criteria, earlier, covered).await?;
    let question = Question {
        schema: schema(),
        env: vec![("THIRDSHIFT_CRITERIA".to_owned(), criteria.len().to_string())],
    };
    let result =
        run.session(SessionKind::Validate, prompt, &scratch.checkout(), Some(question)).await?;
    scratch.remove().await?;
    Ok(match result.outcome {
        SessionOutcome::Finished => {
            result.answer.ok_or_else(|| "the validator gave no answer".to_owned())
        }
        SessionOutcome::Stopped => bail!("the Completion gate was interrupted"),
        SessionOutcome::Failed(problem) if result.broke_down => Err(problem.cause),
        SessionOutcome::Failed(problem) => bail!(problem),
    })
}

/// A finding for each criterion. Those with a proof stay inconclusive until it has been run.
fn read(answer: Result<Value, String>, criteria: &[String], covered: bool) -> Vec<Finding> {
    let listed = answer.iter().flat_map(|answer| answer["criteria"].as_array()).flatten();
    let answers: Vec<Answer> =
        listed.filter_map(|answer| Answer::deserialize(answer).ok()).collect();
    let finding = |(n, criterion): (usize, &String)| {
        let unproven = |reason: &str| Finding {
            criterion: criterion.clone(),
            kind: Kind::Behavioral,
            result: Proven::Inconclusive,
            reason: text::clip(reason, 1500).into_owned(),
            proof: None,
            observed: None,
        };
        // Of two answers for one criterion, the worse counts.
        let Some(answer) =
            answers.iter().filter(|answer| answer.id == n + 1).min_by_key(|answer| answer.met)
        else {
            return unproven(
                answer
                    .as_ref()
                    .err()
                    .map_or("the validator gave no answer for this criterion", String::as_str),
            );
        };
        let kind = answer.kind.unwrap_or(Kind::Behavioral);
        let said =
            Finding { kind, ..unproven(answer.reason.as_deref().unwrap_or("no reason was given")) };
        match (kind, answer.command.clone().filter(|command| !command.trim().is_empty())) {
            _ if !answer.met => Finding { result: Proven::Failed, ..said },
            (Kind::Static, _) => Finding { result: Proven::Passed, ..said },
            (Kind::Unchanged, _) if covered => Finding { result: Proven::Passed, ..said },
            (_, Some(command)) => {
                let files = answer
                    .files
                    .iter()
                    .flatten()
                    .map(|file| file.trim_start_matches("./").to_owned())
                    .collect();
                Finding { proof: Some(Proof { command, files }), ..said }
            }
            (_, None) => {
                Finding { kind, ..unproven("it needs a command as its proof, and none was given") }
            }
        }
    };
    criteria.iter().enumerate().map(finding).collect()
}

/// A bug is not shown to be fixed by reading. If all else passed, everything is asked again.
fn demand_a_proof(findings: &mut [Finding]) {
    if findings
        .iter()
        .all(|finding| finding.result == Proven::Passed && finding.kind != Kind::Behavioral)
    {
        for finding in findings {
            finding.result = Proven::Inconclusive;
            finding.reason =
                "the issue is a bug, so at least one criterion needs a behavioral proof".to_owned();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn result(answer: Value, covered: bool) -> (Proven, bool) {
        let finding =
            read(Ok(json!({ "criteria": answer })), &["It works".to_owned()], covered).remove(0);
        (finding.result, finding.proof.is_some())
    }

    #[test]
    fn the_validator_s_word_is_enough_only_for_what_can_be_read() {
        use Proven::*;
        let met = |kind: &str, command: Value| json!([{ "id": 1, "kind": kind, "met": true, "command": command }]);
        assert_eq!(result(met("static", Value::Null), false), (Passed, false));
        assert_eq!(result(met("unchanged", Value::Null), true), (Passed, false));
        assert_eq!(result(met("unchanged", Value::Null), false), (Inconclusive, false));
        assert_eq!(result(met("behavioral", " ".into()), true), (Inconclusive, false));
        assert_eq!(result(met("obvious", "true".into()), true), (Inconclusive, true));
    }

    #[test]
    fn no_missing_or_muddled_answer_passes() {
        let answer = |id, met| json!({ "id": id, "kind": "static", "met": met });
        assert_eq!(result(json!([]), true).0, Proven::Inconclusive);
        assert_eq!(result(json!([answer(2, json!(true))]), true).0, Proven::Inconclusive);
        assert_eq!(result(json!([answer(1, json!("yes"))]), true).0, Proven::Inconclusive);
        assert_eq!(
            result(json!([answer(1, json!(true)), answer(1, json!(false))]), true).0,
            Proven::Failed
        );
    }
}
