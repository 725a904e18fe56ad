//! The pull request's title and body. thirdshift rewrites only what stands between its own marks.

use crate::run::plan::{Brief, Plan, Role};
use crate::run::state::State;
use crate::text;

const BEGIN: &str = "<!-- thirdshift:description ";
const END: &str = "<!-- /thirdshift:description -->";
const NOTES: &str = "## CI notes";
/// GitHub refuses a body of over 65,536 characters.
const LARGEST: usize = 64_000;

/// A squash merge makes a commit message of the title and the body.
fn postable(text: &str, most: usize) -> String {
    text::for_github(&text::without_skip_ci(text), most)
}

pub fn title(plan: &Plan) -> String {
    let title = text::redact(&text::without_skip_ci(&plan.brief.title));
    match text::without_closing_keywords(&title).trim() {
        "" => format!("Issue {}", plan.number.0),
        title => text::clip(title, 250).into_owned(),
    }
}

/// Whether the body describes finished work on this very text of the issue.
pub fn is_for(body: &str, brief: &Brief) -> bool {
    body.contains(&format!("{BEGIN}{} -->", brief.digest()))
}

pub fn describe(body: &str, description: &str, state: &State) -> String {
    let plan = &state.plan;
    // Being a draft does not tell an unfinished Spec PR: some accounts have no drafts.
    let unfinished = plan.role == Role::Spec && !state.progress.tickets_landed;
    let mark = if unfinished { "unfinished".to_owned() } else { plan.brief.digest() };
    let marked = body
        .split_once(BEGIN)
        .and_then(|(before, rest)| Some((before.to_owned(), rest.split_once(END)?.1)));
    let (before, after) =
        marked.unwrap_or_else(|| (format!("{body}\n\n").trim_start().to_owned(), ""));
    let room = LARGEST.saturating_sub(before.len() + after.len() + 200).min(30_000);
    format!(
        "{before}{BEGIN}{mark} -->\n{}\n\nCloses {}\n{END}{after}",
        postable(description, room),
        plan.number
    )
}

pub fn add_note(body: &str, note: &str) -> String {
    let mark = format!("<!-- thirdshift:note {} -->", crate::ids::digest(note));
    let room = LARGEST.saturating_sub(body.len() + 100).min(6000);
    if body.contains(&mark) || room == 0 {
        return body.to_owned();
    }
    let heading = if body.lines().any(|line| line.trim_end() == NOTES) {
        String::new()
    } else {
        format!("{NOTES}\n\n")
    };
    format!("{body}\n\n{heading}{mark}\n{}", postable(note, room))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_missing_tickets_is_not_taken_for_finished_work() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/journals-1/spec.jsonl");
        let entries = crate::journal::read(path.as_ref()).unwrap();
        let [begun, landed] = [&entries[..1], &entries].map(|seen| State::replay(seen).unwrap());
        let unfinished = describe("", "One is missing.", &begun);
        assert!(!is_for(&unfinished, &begun.plan.brief));
        let finished = describe(&unfinished, "All is there.", &landed);
        assert!(is_for(&finished, &landed.plan.brief) && !finished.contains("missing"));
    }

    #[test]
    fn a_note_is_added_once_under_one_heading() {
        let once = add_note("By a colleague.", "The network failed.");
        let twice = add_note(&once, "A runner was slow.");
        assert_eq!(add_note(&twice, "The network failed."), twice);
        assert!(
            twice.starts_with("By a colleague.")
                && twice.contains("network")
                && twice.contains("slow")
        );
        assert_eq!(twice.matches(NOTES).count(), 1);
    }
}
