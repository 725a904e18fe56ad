//! Where a Run's time and money went.

use std::time::Duration;

use console::{Alignment, Style, pad_str, truncate_str};
use jiff::Timestamp;

use super::page::Page;
use crate::agent::{SessionKind, Usage};
use crate::ci::pace::between;
use crate::ci::verdict::Verdict;
use crate::ids::Sha;
use crate::journal::Entry;
use crate::run::event::{Event, MergeAnswer};
use crate::run::plan::Role;

const LABEL_WIDTH: usize = 30;

/// Each has at most one span open at a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Lane {
    Session,
    Limit,
    SetUp,
    Gate,
    Validation,
    Ci,
    Merge,
    /// Tickets, or a Base fix.
    OtherRuns,
    Down,
}

/// Its times count from the Run's start, less the time that the Run was down.
#[derive(Debug)]
struct Span {
    lane: Lane,
    label: String,
    from: Duration,
    to: Option<Duration>,
    usage: Usage,
}

#[derive(Debug, Default)]
pub struct Timeline {
    spans: Vec<Span>,
    clock: Duration,
    pushed: Option<(Sha, Duration)>,
    judged: Option<(Sha, Verdict)>,
}

impl Timeline {
    /// `now` is given for a Run that is still going.
    pub fn of(entries: &[Entry], now: Option<Timestamp>) -> Self {
        let mut timeline = Self::default();
        let mut last = entries.first().map(|entry| entry.at).unwrap_or_default();
        for Entry { at, event } in entries {
            let gap = between(std::mem::replace(&mut last, *at), *at);
            if let Event::Resumed { .. } = event {
                timeline.close_all("cut off");
                timeline.open(Lane::Down, format!("down for {}", crate::text::duration(gap)));
                timeline.close(Lane::Down, "");
            } else {
                timeline.clock += gap;
                timeline.apply(event);
            }
        }
        timeline.clock += now.map(|now| between(last, now)).unwrap_or_default();
        timeline.close_all(if now.is_some() { "running" } else { "cut off" });
        timeline
    }

    fn apply(&mut self, event: &Event) {
        match event {
            Event::Started(start) if start.plan.role == Role::Spec => {
                self.open(Lane::OtherRuns, "Tickets")
            }
            Event::TicketEnded { usage, .. } => {
                if self.open_span(Lane::OtherRuns).is_none() {
                    self.open(Lane::OtherRuns, "Tickets");
                }
                self.spend(Lane::OtherRuns, *usage);
            }
            Event::TicketsLanded => self.close(Lane::OtherRuns, "landed"),
            Event::BaseFixStarted { .. } => self.open(Lane::OtherRuns, "Base fix"),
            Event::BaseFixEnded { .. } => self.close(Lane::OtherRuns, ""),
            Event::SetUpStarted { .. } => self.open(Lane::SetUp, "set-up"),
            Event::SetUpEnded { succeeded, .. } => {
                self.close(Lane::SetUp, if *succeeded { "" } else { "failed" })
            }
            Event::SessionStarted { kind: SessionKind::Validate, .. } => {}
            Event::SessionEnded { kind: SessionKind::Validate, usage, .. } => {
                self.spend(Lane::Validation, *usage)
            }
            Event::SessionStarted { kind, .. } => {
                self.open(Lane::Session, format!("{kind} session"))
            }
            Event::SessionEnded { finished, usage, .. } => {
                self.spend(Lane::Session, *usage);
                self.close(Lane::Limit, "");
                self.close(Lane::Session, if *finished { "" } else { "cut short" });
            }
            Event::SessionWaiting { .. } if self.open_span(Lane::Limit).is_none() => {
                self.open(Lane::Limit, "wait for the agent's limit");
            }
            Event::SessionResumed => self.close(Lane::Limit, ""),
            Event::GateStarted { .. } => self.open(Lane::Gate, "Pre-review gate"),
            Event::GateEnded { result } => self.close(Lane::Gate, &result.outcome.to_string()),
            Event::ValidationStarted { .. } => self.open(Lane::Validation, "Completion gate"),
            Event::Validated { validation } => {
                self.close(Lane::Validation, &validation.result().to_string())
            }
            Event::Pushed { head } => {
                self.close(Lane::Ci, "dropped");
                self.close(Lane::Merge, "dropped");
                self.pushed = Some((head.clone(), self.clock));
            }
            Event::RerunChosen { head, .. } => {
                self.open(Lane::Ci, format!("re-run on {}", head.short()));
                self.judged = Some((head.clone(), Verdict::Pending));
            }
            Event::Judged { head, verdict, .. } => self.judged(head, *verdict),
            Event::MergeAsked { .. } if self.open_span(Lane::Merge).is_none() => {
                self.open(Lane::Merge, "merge")
            }
            Event::MergeAnswered { answer: MergeAnswer::Queued } => {
                self.close(Lane::Merge, "");
                self.open(Lane::Merge, "merge queue");
            }
            Event::MergeAnswered { answer: MergeAnswer::Ejected(_) } => {
                self.close(Lane::Merge, "ejected")
            }
            Event::Ended { summary } => {
                self.close_all(if summary.outcome.reached_goal() { "" } else { "unfinished" })
            }
            _ => {}
        }
    }

    fn judged(&mut self, head: &Sha, verdict: Verdict) {
        let before = self.judged.replace((head.clone(), verdict)).filter(|(it, _)| it == head);
        // Each round judges its head afresh, which is no new attempt.
        if verdict != Verdict::Pending && before.as_ref().is_some_and(|(_, it)| *it == verdict) {
            return;
        }
        if before.is_none() || self.open_span(Lane::Ci).is_none() {
            self.open(Lane::Ci, format!("CI on {}", head.short()));
            let pushed = self.pushed.take().filter(|(pushed, _)| pushed == head);
            if let (Some((_, at)), Some(span)) = (pushed, self.open_span(Lane::Ci)) {
                span.from = at;
            }
        }
        if verdict != Verdict::Pending {
            self.close(Lane::Ci, &verdict.to_string());
        }
    }

    fn open_span(&mut self, lane: Lane) -> Option<&mut Span> {
        self.spans.iter_mut().rfind(|span| span.lane == lane && span.to.is_none())
    }

    fn open(&mut self, lane: Lane, label: impl Into<String>) {
        self.close(lane, "dropped");
        self.spans.push(Span {
            lane,
            label: label.into(),
            from: self.clock,
            to: None,
            usage: Usage::default(),
        });
    }

    fn spend(&mut self, lane: Lane, usage: Usage) {
        if let Some(span) = self.spans.iter_mut().rfind(|span| span.lane == lane) {
            span.usage += usage;
        }
    }

    fn close(&mut self, lane: Lane, result: &str) {
        let clock = self.clock;
        if let Some(span) = self.open_span(lane) {
            span.to = Some(clock);
            if !result.is_empty() {
                span.label = format!("{}: {result}", span.label);
            }
        }
    }

    fn close_all(&mut self, result: &str) {
        while let Some(span) = self.spans.iter().find(|span| span.to.is_none()) {
            self.close(span.lane, result);
        }
    }

    /// The time that lies in any span of these lanes.
    fn covered(&self, counts: impl Fn(Lane) -> bool) -> Duration {
        let spans = self.spans.iter().filter(|span| counts(span.lane));
        let mut spans: Vec<_> =
            spans.map(|span| (span.from, span.to.unwrap_or(self.clock))).collect();
        spans.sort();
        let (mut total, mut reached) = (Duration::ZERO, Duration::ZERO);
        for (from, to) in spans {
            total += to.saturating_sub(from.max(reached));
            reached = reached.max(to);
        }
        total
    }

    pub fn draw(&self, page: &mut Page) {
        let has_cost = self.spans.iter().any(|span| !cost(span.usage).is_empty());
        let lead = |label: &str, took: Duration, usage: Usage| {
            let label = truncate_str(label, LABEL_WIDTH, "…");
            let cost = if has_cost { format!(" {:>8}", cost(usage)) } else { String::new() };
            format!(
                "{} {:>7}{cost}  ",
                pad_str(&label, LABEL_WIDTH, Alignment::Left, None),
                length(took)
            )
        };
        let room = page.width.saturating_sub(lead("", self.clock, Usage::default()).len()).max(1);
        let column =
            |at: Duration| (at.as_millis() * room as u128 / self.clock.as_millis().max(1)) as usize;
        let mut usage = Usage::default();
        page.gap();
        for span in &self.spans {
            let to = span.to.unwrap_or(self.clock);
            let start = column(span.from).min(room - 1);
            let (mark, style) = match span.lane {
                Lane::Down => {
                    page.row("", &format!("({})", span.label));
                    continue;
                }
                Lane::Session | Lane::OtherRuns => ("█", Style::new().magenta()),
                Lane::SetUp | Lane::Gate | Lane::Validation => ("█", Style::new().yellow()),
                Lane::Ci => ("█", Style::new().cyan()),
                Lane::Limit | Lane::Merge => ("░", Style::new()),
            };
            let bar = style.apply_to(mark.repeat(column(to).saturating_sub(start).max(1)));
            page.row(
                &format!("{}{:start$}{bar}", lead(&span.label, to - span.from, span.usage), ""),
                "",
            );
            usage += span.usage;
        }
        page.row(
            &Style::new().bold().apply_to(lead("in all", self.clock, usage).trim_end()).to_string(),
            "",
        );
        page.gap();
        page.paragraph("", &self.shares());
    }

    /// They can add up to more than the whole, since the Completion gate runs beside CI.
    fn shares(&self) -> String {
        let limit = self.covered(|lane| lane == Lane::Limit);
        let shares = [
            ("agent", self.covered(|lane| lane == Lane::Session).saturating_sub(limit)),
            ("CI", self.covered(|lane| lane == Lane::Ci)),
            (
                "set-up and gates",
                self.covered(|lane| matches!(lane, Lane::SetUp | Lane::Gate | Lane::Validation)),
            ),
            ("other Runs", self.covered(|lane| lane == Lane::OtherRuns)),
            ("waits", self.covered(|lane| matches!(lane, Lane::Limit | Lane::Merge))),
            ("between steps", self.clock.saturating_sub(self.covered(|_| true))),
        ];
        let shares = shares.iter().filter(|(_, time)| !time.is_zero());
        shares
            .map(|(name, time)| format!("{name} {}", length(*time)))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

fn length(time: Duration) -> String {
    if time.as_secs() < 10 {
        format!("{:.1}s", time.as_secs_f32())
    } else {
        crate::text::duration(time)
    }
}

/// Dollars or, for an agent that does not give them, tokens.
fn cost(usage: Usage) -> String {
    match (usage.cost_usd, usage.input_tokens.saturating_add(usage.output_tokens)) {
        (Some(usd), _) => format!("${usd:.2}"),
        (None, 0) => String::new(),
        (None, tokens @ ..1_000_000) => format!("{}k tok", tokens.div_ceil(1000)),
        (None, tokens) => format!("{:.1}M tok", tokens as f64 / 1e6),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::AgentName;
    use crate::run::plan::Goal;

    #[test]
    fn a_night_of_being_down_takes_no_room() {
        let head = || Sha::new("abc1234");
        let started =
            |kind| Event::SessionStarted { kind, agent: AgentName::Claude, transcript: "".into() };
        let usage = Usage { cost_usd: Some(1.5), ..Usage::default() };
        let judged = |verdict| Event::Judged { head: head(), verdict, about: String::new() };
        let events = [
            (0, started(SessionKind::Implement)),
            (2, Event::SessionWaiting { until: Timestamp::MAX, why: String::new() }),
            (4, Event::SessionResumed),
            (
                6,
                Event::SessionEnded {
                    kind: SessionKind::Implement,
                    finished: true,
                    usage,
                    message: String::new(),
                },
            ),
            (7, Event::Pushed { head: head() }),
            (8, judged(Verdict::Pending)),
            (488, Event::Resumed { goal: Goal::Ready, command: String::new() }),
            (488, judged(Verdict::Pending)),
            (490, judged(Verdict::Red)),
            (490, judged(Verdict::Red)),
            (490, started(SessionKind::CiFix)),
        ];
        let at = |minute: i64| Timestamp::from_second(minute * 60).unwrap();
        let entries = events.map(|(minute, event)| Entry { at: at(minute), event });
        let mut page = Page::new(61);
        Timeline::of(&entries, Some(at(492))).draw(&mut page);
        assert_eq!(
            console::strip_ansi_codes(&page.text()),
            "\
implement session               6m 00s    $1.50  ██████
wait for the agent's limit      2m 00s             ░░
CI on abc1234: cut off          1m 00s                  █
(down for 8h 00m)
CI on abc1234: red              2m 00s                   ██
ci-fix session: running         2m 00s                     ██
in all                         12m 00s    $1.50

agent 6m 00s, CI 3m 00s, waits 2m 00s, between steps 1m 00s"
        );
    }
}
