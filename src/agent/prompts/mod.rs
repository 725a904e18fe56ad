//! The prompts: Markdown files, filled in with the facts.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Result, bail};

use crate::ci::evidence::evidence;
use crate::ci::excerpt::excerpt;
use crate::gate::finding::{Finding, Proven};
use crate::gate::pre_review::changed_files_list;
use crate::ids::Sha;
use crate::report::some_of;
use crate::run::event::Task;
use crate::run::plan::{Brief, Plan, Role};
use crate::run::record::Run;
use crate::text::{self, clip, fenced};

/// A CI-fix prompt stays under 16 kB, with room for what an adapter adds.
const CI_FIX_BYTES: usize = 15_300;
/// A Repair needs the gist of the issue, and can read the rest from a file.
const GIST_BYTES: usize = 1800;

pub struct Scene {
    pub head: Sha,
    pub fork_point: Sha,
}

/// In one pass, so that a value is never taken for a placeholder.
fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let value = |found: &regex::Captures| {
        values.iter().find(|(name, _)| *name == &found[1]).map_or("", |(_, value)| value).to_owned()
    };
    text::regex!(r"\{\{(\w+)\}\}").replace_all(template, value).into_owned()
}

fn text_of(brief: &Brief) -> String {
    format!("{}\n\n{}", brief.title, brief.body)
}

fn whole_brief(plan: &Plan) -> String {
    let (brief, kind) = (&plan.brief, if plan.is_on_issue() { "Issue" } else { "Pull request" });
    let mut whole = format!("## {kind} {}\n\n{}\n", plan.number, fenced(&text_of(brief)));
    for (login, said) in &brief.comments {
        let _ = write!(whole, "\nA comment by {login}, who has write access:\n{}\n", fenced(said));
    }
    if let Some(spec) = &brief.spec {
        let _ = write!(
            whole,
            "\nIt is one Ticket of this Spec, whose other Tickets are not part of the task:\n{}\n",
            fenced(&clip(&text_of(spec), 20_000))
        );
    }
    whole
}

/// Puts text where a session can read it.
fn exhibit(run: &Run, name: &str, content: &[u8]) -> Result<String> {
    let path = run.folder.evidence().join(name);
    std::fs::create_dir_all(run.folder.evidence())?;
    std::fs::write(&path, content)?;
    Ok(path.display().to_string())
}

fn gist(run: &Run) -> Result<String> {
    let whole = whole_brief(&run.plan);
    if whole.len() <= GIST_BYTES {
        return Ok(whole);
    }
    let path = exhibit(run, "issue.md", whole.as_bytes())?;
    let start = clip(&text_of(&run.plan.brief), GIST_BYTES - 300).replace("```", "'''");
    Ok(format!("## What the branch is for\n\n{}\nThe whole text is in {path}\n", fenced(&start)))
}

/// What this Run's gate and set-up ask of a session. Knowing the gate saves a `gate-fix` Repair.
fn local_rules(run: &Run) -> String {
    let (gate, not_work) = (&run.settings.gate, &run.progress().not_work);
    let mut rules = String::new();
    if let Some(command) = gate.command.as_ref().filter(|_| gate.enabled) {
        let command = text::one_line(command);
        let _ = write!(rules, "\n- Your work will be checked with `` {} ``.", clip(&command, 400));
    }
    if !not_work.is_empty() {
        let left = text::for_terminal(&some_of(not_work.iter().map(String::as_str)));
        let _ =
            write!(rules, "\n- Never commit what the set-up command left: {}.", clip(&left, 300));
    }
    rules
}

pub async fn for_task(run: &Run, task: &Task, scene: &Scene) -> Result<String> {
    let plan = &run.plan;
    let rules = fill(
        include_str!("rules.md"),
        &[
            ("branch", &plan.local_branch),
            ("base", &plan.base),
            ("fork_point", scene.fork_point.as_str()),
            ("local", &local_rules(run)),
        ],
    );
    let brief = if task.is_repair() { gist(run)? } else { whole_brief(plan) };
    let prompt = |template: &str, values: &[(&str, &str)]| {
        fill(template, &[values, &[("rules", rules.trim_end()), ("brief", &brief)]].concat())
    };
    Ok(match task {
        Task::Implement | Task::SpecReview => {
            let commits = run.repo.log(&scene.head, &[&scene.fork_point]).await?;
            let mut earlier = "If `git status` shows changes, an earlier session was cut short: carry its work on.\n".to_owned();
            if !commits.is_empty() {
                let _ = writeln!(
                    earlier,
                    "The branch already has these commits. Build on them:\n{}",
                    fenced(&text::visible(&commits))
                );
            }
            if let Role::BaseFix { mends } = &plan.role {
                let failed = evidence(
                    &run.context.github,
                    mends,
                    &run.folder.evidence(),
                    run.settings.git.timeout,
                    CI_FIX_BYTES,
                )
                .await;
                let _ = write!(earlier, "\n## What failed\n\n{failed}");
            }
            let template = if *task == Task::Implement {
                include_str!("implement.md")
            } else {
                include_str!("spec-review.md")
            };
            prompt(template, &[("earlier", &earlier)])
        }
        Task::CiFix { failures } => {
            let with = |evidence: &str| {
                prompt(
                    include_str!("ci-fix.md"),
                    &[("head", scene.head.short()), ("evidence", evidence)],
                )
            };
            let room = CI_FIX_BYTES.saturating_sub(with("").len());
            with(
                &evidence(
                    &run.context.github,
                    failures,
                    &run.folder.evidence(),
                    run.settings.git.timeout,
                    room,
                )
                .await,
            )
        }
        Task::Conflict(conflict) => prompt(
            include_str!("conflict.md"),
            &[
                ("theirs", conflict.theirs.short()),
                ("files", &fenced(&clip(&conflict.files.join("\n"), 6000))),
            ],
        ),
        Task::Review { from, to } => {
            let commits =
                fenced(&text::visible(&run.repo.log(to, &[from, &scene.fork_point]).await?));
            prompt(
                include_str!("review.md"),
                &[("from", from.short()), ("to", to.short()), ("commits", &commits)],
            )
        }
        Task::GateFix { log } => {
            let (copy, output) = gate_output(run, log).await?;
            let command = fenced(run.settings.gate.command.as_deref().unwrap_or_default());
            let result = fenced(&text::for_terminal(&run.progress().gate.to_string()));
            let changed = changed_files_list(run, false).display().to_string();
            prompt(
                include_str!("gate-fix.md"),
                &[
                    ("command", &command),
                    ("changed", &changed),
                    ("result", &result),
                    ("log", &copy),
                    ("output", &fenced(&output)),
                ],
            )
        }
        Task::CriteriaFix { unmet } => prompt(
            include_str!("criteria-fix.md"),
            &[("unmet", &unmet.iter().map(shortfall).collect::<String>())],
        ),
        Task::TakeOver => bail!("taking over needs no session"),
    })
}

async fn gate_output(run: &Run, log: &Path) -> Result<(String, String)> {
    const BYTES: usize = 8000;
    let copy = exhibit(run, "gate.log", b"")?;
    let (from, to) = (std::fs::File::open(log)?, std::fs::File::create(&copy)?);
    let found = tokio::task::spawn_blocking(move || excerpt(from, to, BYTES)).await??;
    Ok((copy, text::redact(&found.render(BYTES))))
}

fn shortfall(finding: &Finding) -> String {
    let mut said = format!(
        "Expected:\n{}\nObserved:\n{}\n",
        fenced(&clip(&finding.criterion, 3000)),
        fenced(&finding.reason)
    );
    if let Some(proof) = &finding.proof {
        let _ = writeln!(said, "The proof:\n{}", fenced(&proof.command));
    }
    if let Some(output) = &finding.observed {
        let _ = writeln!(said, "From its output:\n{}", fenced(output));
    }
    said + "\n"
}

/// `earlier` is the first round's findings, if this is the second. `covered`: CI or a gate checks the head.
pub async fn for_validation(
    run: &Run,
    base: &Sha,
    head: &Sha,
    criteria: &[String],
    earlier: &[Finding],
    covered: bool,
) -> Result<String> {
    let diff = run.repo.diff(base, head).await?;
    let diff_file = exhibit(run, "change.diff", diff.as_bytes())?;
    let numbered: String = criteria
        .iter()
        .zip(1..)
        .map(|(criterion, id)| format!("Criterion {id}:\n{}\n\n", fenced(criterion)))
        .collect();
    let doubts =
        earlier.iter().zip(1..).filter(|(finding, _)| finding.result == Proven::Inconclusive);
    let mut doubts: String =
        doubts.map(|(finding, id)| format!("Criterion {id}. {}", shortfall(finding))).collect();
    if !doubts.is_empty() {
        doubts.insert_str(0, "\n## Your last answer settled too little\n\nThis is the last try. Give a better proof for each of these. Calling one `static` now will not settle it.\n\n");
    }
    let setup = match &run.settings.setup.command {
        Some(command) => format!("This set-up command has run there first, with network: `{}`.", text::one_line(command)),
        None => "No dependencies are installed there beyond the machine's toolchains and package caches.".to_owned(),
    };
    let unchanged = if covered {
        "The repository's own checks cover it."
    } else {
        "Nothing else checks this branch, so give a `command` that passes on it."
    };
    let bug = if run.plan.brief.is_bug {
        " The issue is a bug, so at least one criterion must be of this kind."
    } else {
        ""
    };
    Ok(fill(
        include_str!("validate.md"),
        &[
            ("brief", &whole_brief(&run.plan)),
            ("criteria", &numbered),
            ("diff_file", &diff_file),
            ("diff", &fenced(&clip(&diff, 40_000))),
            ("unchanged", unchanged),
            ("bug", bug),
            ("setup", &setup),
            ("earlier", &doubts),
        ],
    ))
}

pub fn for_architect(most_tickets: usize) -> String {
    fill(include_str!("architect.md"), &[("most", &most_tickets.to_string())])
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_is_never_filled_in_again() {
        assert_eq!(super::fill("{{a}} {{b}}", &[("a", "{{b}} $1"), ("b", "x")]), "{{b}} $1 x");
    }
}
