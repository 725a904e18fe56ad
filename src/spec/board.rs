//! The one comment on a Spec: its Tickets as a checklist and as a graph.

use std::fmt::Write;

use tokio::sync::watch;

use super::graph::{Standing, Ticket};
use crate::run::record::Run;
use crate::text;

pub const MARK: &str = "[spec] ";
/// Mermaid draws no more links than this.
const MOST_LINKS: usize = 500;
/// GitHub limits writes by the hour, so the pause between edits grows with the number of Tickets.
const TICKETS_PER_PAUSE: usize = 25;

impl Standing {
    fn word(&self) -> &'static str {
        match self {
            Self::Landed => "landed",
            Self::Running => "running",
            Self::Ready | Self::Waiting => "waiting",
            Self::Failed(_) => "failed",
            Self::Held(_) => "held",
        }
    }

    pub(super) fn told(&self) -> String {
        match self {
            Self::Failed(why) | Self::Held(why) => format!("{}: {why}", self.word()),
            _ => self.word().to_owned(),
        }
    }
}

pub(super) fn checklist(tickets: &[Ticket]) -> String {
    let line = |ticket: &Ticket| {
        let tick = if ticket.standing == Standing::Landed { 'x' } else { ' ' };
        format!(
            "- [{tick}] {} {} ({})\n",
            ticket.name,
            text::cell(&ticket.title, 100),
            text::cell(&ticket.standing.told(), 240)
        )
    };
    tickets.iter().map(line).collect()
}

fn body(tickets: &[Ticket]) -> String {
    let landed = tickets.iter().filter(|ticket| ticket.standing == Standing::Landed).count();
    let mut body = format!(
        "{MARK}{landed} of {} Tickets have landed\n\n{}\n```mermaid\ngraph LR\n",
        tickets.len(),
        checklist(tickets)
    );
    for (at, ticket) in tickets.iter().enumerate() {
        // Titles stay out of the graph, where they would be code.
        let _ = writeln!(
            body,
            "  t{at}[\"{}\"]:::{}",
            ticket.name.replace('#', "#35;"),
            ticket.standing.word()
        );
    }
    let links = tickets
        .iter()
        .enumerate()
        .flat_map(|(at, ticket)| ticket.blockers.iter().map(move |blocker| (blocker, at)));
    body.extend(links.take(MOST_LINKS).map(|(blocker, at)| format!("  t{blocker} --> t{at}\n")));
    for (word, colour) in [
        ("landed", "1a7f37"),
        ("running", "0969da"),
        ("waiting", "6e7781"),
        ("failed", "cf222e"),
        ("held", "9a6700"),
    ] {
        let _ = writeln!(body, "  classDef {word} fill:#{colour},color:#fff");
    }
    body + "```\n"
}

/// Posts the latest standings, now and then, until their sender is gone.
pub(super) async fn keep_current(run: &Run, mut latest: watch::Receiver<Vec<Ticket>>) {
    let (github, spec) = (&run.context.github, run.plan.number);
    let mut id = None;
    while latest.changed().await.is_ok() {
        let tickets = latest.borrow_and_update().clone();
        let post = async {
            let known = if id.is_some() { id } else { github.own_comment(spec, MARK).await? };
            github.put_comment(spec, known, MARK, &body(&tickets)).await
        };
        id = run.shrug("update the Spec's comment", post.await);
        let pause = run.settings.ci.poll_max * (1 + tickets.len() / TICKETS_PER_PAUSE) as u32;
        // The last edit does not wait.
        let _ = tokio::time::timeout(pause, latest.clone().wait_for(|_| false)).await;
    }
}
