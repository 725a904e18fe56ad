//! The pull request's one comment: the Verdict, and the Run's story so far.

use std::fmt::Write;

use jiff::Timestamp;

use super::summary::{Account, Summary, ValidationOutcome};
use crate::ci::verdict::Verdict;
use crate::gate::finding::{Finding, Kind};
use crate::gate::weakened::Hit;
use crate::ids::{Sha, component};
use crate::run::state::State;
use crate::settings::Settings;
use crate::text::{self, cell};

pub const MARK: &str = "[ci] ";
const HITS: &str = "<!-- thirdshift:weakened ";
const MOST_STORY_LINES: usize = 50;
/// Of GitHub's 65,536 characters, the criteria may take this many.
const TABLE_BYTES: usize = 28_000;

/// The comment is edited when this changes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gist {
    head: Sha,
    verdict: Verdict,
    repairs: u32,
    hits: usize,
    validation: ValidationOutcome,
}

impl Gist {
    pub fn of(state: &State) -> Option<Self> {
        let head = state.progress.on_origin.clone()?;
        let verdict = state.progress.verdict_on(&head).unwrap_or(Verdict::Pending);
        Some(Self {
            head,
            verdict,
            repairs: state.progress.repairs,
            hits: state.progress.hits.len(),
            validation: Account::of(state).validation.outcome,
        })
    }
}

/// `[ci] running @1a2b3c4`
pub fn first_line(verdict: Verdict, head: &Sha) -> String {
    let word = if verdict == Verdict::Pending { "running".to_owned() } else { verdict.to_string() };
    format!("{MARK}{word} @{}", head.short())
}

pub fn body(
    gist: &Gist,
    state: &State,
    settings: &Settings,
    story: &[(Timestamp, String)],
    ending: Option<&Summary>,
) -> String {
    let account = Account::of(state);
    let mut body = first_line(gist.verdict, &gist.head) + "\n\n";
    if let Some(ending) = ending {
        let _ = writeln!(body, "**{}**\n", cell(&ending.headline(), 1500));
        body.extend(
            ending.details.iter().take(20).map(|detail| format!("- {}\n", cell(detail, 300))),
        );
        if let Some((next, command)) = ending.next.as_ref().zip(ending.command.as_ref()) {
            let _ = writeln!(body, "\n{}\n", cell(&format!("{next} Next: `{command}`"), 800));
        }
    }
    let _ = writeln!(
        body,
        "{}. Pre-review gate: {}.\n",
        account.spent(),
        cell(&account.gate.to_string(), 600)
    );
    if !account.weakened.is_empty() {
        body += "**Tests or CI may have been weakened**\n\n";
        let hits =
            account.weakened.iter().take(30).map(|hit| format!("`{}`: {}", hit.path, hit.what));
        body.extend(hits.map(|hit| format!("- {}\n", cell(&hit, 200))));
        let _ = writeln!(body, "\n{}\n", hits_mark(&account.weakened));
    }
    match account.validation.outcome {
        ValidationOutcome::Judged(result) => {
            body += &format!(
                "**Completion gate: {result}**\n\n{}\n",
                table(&account.validation.criteria)
            )
        }
        _ if !state.plan.is_on_issue() => {}
        _ if !settings.validate.enabled => {
            body += "Completion gate: turned off, so this is **not validated**.\n\n"
        }
        _ => body += "Completion gate: no result for this head yet.\n\n",
    }
    body += "<details><summary>The Run so far (UTC)</summary>\n\n";
    for (at, line) in &story[story.len().saturating_sub(MOST_STORY_LINES)..] {
        let _ = writeln!(body, "- `{}` {}", at.strftime("%H:%M:%S"), cell(line, 250));
    }
    body + "\n</details>\n"
}

/// Encoding hides a secret from every later check, so each hit is redacted and cut first.
fn hits_mark(hits: &[Hit]) -> String {
    let fit = |words: &str| text::clip(&text::redact(words), 200).into_owned();
    let first: Vec<Hit> = hits
        .iter()
        .take(10)
        .map(|hit| Hit { path: fit(&hit.path), what: fit(&hit.what) })
        .collect();
    format!("{HITS}{} -->", component(&serde_json::json!(first).to_string()))
}

/// The first of the guard's hits, which hold the merge on any machine that carries the Run on.
pub fn hits_in(body: &str) -> Vec<Hit> {
    let read = || {
        let encoded = body.strip_prefix(MARK)?.split_once(HITS)?.1.split_once(' ')?.0;
        serde_json::from_str(&percent_encoding::percent_decode_str(encoded).decode_utf8_lossy())
            .ok()
    };
    read().unwrap_or_default()
}

fn table(findings: &[Finding]) -> String {
    let room = (TABLE_BYTES / findings.len().max(1) / 2).clamp(60, 400);
    let mut table = "| Criterion | Result | Proof or reason |\n| --- | --- | --- |\n".to_owned();
    for (shown, finding) in findings.iter().enumerate() {
        if table.len() > TABLE_BYTES {
            let _ = writeln!(table, "| and {} more | | |", findings.len() - shown);
            break;
        }
        let kind = match finding.kind {
            Kind::Static => "static, judged by a model",
            Kind::Unchanged if finding.proof.is_none() => {
                "unchanged, judged by a model, provided that the checks pass"
            }
            Kind::Unchanged => "unchanged",
            Kind::Behavioral => "behavioral",
        };
        let proof = finding.proof.as_ref().map(|proof| {
            format!("`` {} ``: ", text::clip(&text::one_line(&proof.command), room / 2))
        });
        let grounds = cell(&(proof.unwrap_or_default() + &finding.reason), room);
        let _ = writeln!(
            table,
            "| {} | {} ({kind}) | {grounds} |",
            cell(&finding.criterion, room),
            finding.result
        );
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hits_travel_in_the_comment_short_and_without_secrets() {
        let token = format!("ghp_{}", "a1B2".repeat(9));
        let whats = [
            "removed test a --> b".to_owned(),
            format!("removed test signs in with {token}"),
            "removed test é".repeat(10_000),
        ];
        let hits = whats.map(|what| Hit { path: "a b.test.js".to_owned(), what });
        let mark = hits_mark(&hits);
        let read = hits_in(&format!("{MARK}green @1a2b3c4\n\n{mark}\n"));
        assert_eq!((read.len(), &read[0]), (3, &hits[0]));
        assert!(!mark.contains(&token) && mark.len() < 2000, "{mark}");
    }
}
