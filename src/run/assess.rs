//! What one look at a head's CI comes to, given what the Run has done to that head.

use std::time::Duration;

use jiff::Timestamp;

use super::event::Event;
use super::state::State;
use crate::ci::check::{self, Listing, names};
use crate::ci::expected::Expected;
use crate::ci::pace::{Durations, between, next_look};
use crate::ci::survey::first_sign;
use crate::ci::verdict::{Draft, Judgement, Terms, Verdict, judge};
use crate::github::PullRef;
use crate::ids::{Sha, WorkflowRunId};
use crate::settings::CiSettings;

pub struct Sight<'a> {
    pub head: &'a Sha,
    pub listing: &'a Listing,
    pub pull: &'a PullRef,
    pub is_draft: bool,
    pub expected: &'a Expected,
    pub durations: &'a Durations,
    pub own_run: Option<WorkflowRunId>,
}

pub struct Assessment {
    pub judgement: Judgement,
    /// How long it is worth waiting before the next look.
    pub pause: Duration,
    /// To be recorded, unless the Journal knows it already.
    pub news: Option<Event>,
}

pub fn assess(sight: &Sight, state: &State, settings: &CiSettings, now: Timestamp) -> Assessment {
    let (progress, listing) = (&state.progress, sight.listing);
    let record = progress.heads.get(sight.head);
    let since = match record {
        Some(record) if record.pushed_over.is_some() || !record.actions.is_empty() => record.since,
        _ => (first_sign(listing).into_iter().chain(record.map(|record| record.since)))
            .fold(now, Timestamp::min),
    };
    let rerun = record.and_then(|record| record.rerun.as_ref());
    let terms = Terms {
        expected: sight.expected,
        ignore: &settings.ignore,
        draft: Draft::of(sight.is_draft && !state.plan.readies(state.goal), sight.pull.readied_at),
        drafted_at: sight.pull.drafted_at,
        rerun: rerun.map_or(&[], |rerun| &rerun.runs),
        own_run: sight.own_run,
        grace_until: since + settings.grace,
    };
    let judgement = judge(listing, &terms, now);

    let began = rerun.map_or(since, |rerun| rerun.at.max(since));
    let mut pause = next_look(listing, &judgement, sight.durations, began, now, settings);
    if !judgement.missing.is_empty() && now < terms.grace_until {
        pause = pause.min(between(now, terms.grace_until));
    }
    let is_news =
        progress.round_begins || progress.verdict_on(sight.head) != Some(judgement.verdict);
    Assessment { news: is_news.then(|| judged(sight.head, &judgement)), judgement, pause }
}

fn judged(head: &Sha, judgement: &Judgement) -> Event {
    let about = match judgement.verdict {
        Verdict::Red => names(judgement.with(check::State::Failed)),
        Verdict::InfraError => names(judgement.with(check::State::Cancelled)),
        Verdict::Blocked => names(judgement.with(check::State::Blocked)),
        Verdict::Pending | Verdict::Green | Verdict::Absent => String::new(),
    };
    Event::Judged { head: head.clone(), verdict: judgement.verdict, about }
}
