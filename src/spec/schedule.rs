//! Runs a Spec's Tickets in the order of their blockers, each as a Merge run into the Spec branch.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;

use super::board;
use super::graph::{Standing, Ticket, tickets};
use super::pickup::is_ticket_vouched_for;
use crate::github::Linked;
use crate::ids::Number;
use crate::problem::Problem;
use crate::report::some_of;
use crate::report::summary::Summary;
use crate::run::claim::Claimed;
use crate::run::ending::{Ending, Outcome};
use crate::run::event::Event;
use crate::run::plan::{CLAIMED_LABEL, Goal};
use crate::run::record::Run;
use crate::run::{self, AlreadyLanded, Kind, Request};

/// Some Tickets did not land.
pub struct Shortfall {
    pub ending: Ending,
    /// For the draft Spec PR.
    pub description: String,
}

pub async fn run_tickets(spec: &Rc<Run>) -> Result<Option<Shortfall>> {
    let issues = spec.context.github.links(spec.plan.number).await?.sub_issues;
    let (shown, latest) = watch::channel(Vec::new());
    let (tickets, ()) =
        futures::join!(schedule(spec, issues, shown), board::keep_current(spec, latest));
    if spec.context.stop.requested().is_some() {
        bail!("the Spec run was interrupted");
    }
    Ok(shortfall(&tickets))
}

async fn schedule(
    spec: &Rc<Run>,
    mut issues: Vec<Linked>,
    shown: watch::Sender<Vec<Ticket>>,
) -> Vec<Ticket> {
    let (context, repository) = (&spec.context, &spec.plan.repository);
    // A Ticket starts only when an agent is free for it, so that it starts on the latest code.
    let slots =
        Arc::new(Semaphore::new(spec.settings.agent.parallel.get().min(Semaphore::MAX_PERMITS)));
    let (mut tried, mut running) = (HashMap::new(), JoinSet::new());
    // A Ticket that was killed between its merge and its ending has only that left to do.
    let mut unfinished: Vec<Number> = issues
        .iter()
        .filter(|issue| issue.closed && repository.is(issue.repository()))
        .map(|issue| issue.number)
        .collect();
    unfinished.retain(|ticket| {
        context.unfinished(*ticket).is_some_and(|state| state.progress.merge.is_some())
    });
    loop {
        let tickets = tickets(&issues, repository, &tried);
        shown.send_if_modified(|shown| std::mem::replace(shown, tickets.clone()) != tickets);
        let count = |standing: Standing| {
            tickets.iter().filter(|ticket| ticket.standing == standing).count()
        };
        spec.tracker.step("Tickets");
        spec.tracker.detail(&format!(
            "{} of {} landed, {} running",
            count(Standing::Landed),
            tickets.len(),
            count(Standing::Running)
        ));

        let ready = tickets
            .iter()
            .find(|ticket| ticket.standing == Standing::Ready)
            .map(|ticket| ticket.number);
        let next =
            unfinished.last().copied().or(ready).filter(|_| context.stop.requested().is_none());
        tokio::select! {
            biased;
            Some(ended) = running.join_next() => {
                for ended in std::iter::once(ended).chain(std::iter::from_fn(|| running.try_join_next())) {
                    let (ticket, standing) = ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                    tried.insert(ticket, standing);
                }
                issues = read_again(spec).await.unwrap_or(issues);
            }
            (Some(ticket), Ok(slot)) = async { (next, Arc::clone(&slots).acquire_owned().await) }, if next.is_some() => {
                unfinished.pop();
                tried.insert(ticket, Standing::Running);
                running.spawn_local(run_ticket(Rc::clone(spec), ticket, slot));
            }
            else => return tickets,
        }
    }
}

/// People add, relabel and relink Tickets while a Spec runs.
async fn read_again(spec: &Run) -> Option<Vec<Linked>> {
    if spec.context.stop.requested().is_some() {
        return None;
    }
    let links = spec.context.github.links(spec.plan.number).await;
    // A refused query reads as no Tickets, which must not pass for a complete Spec.
    Some(spec.shrug("read the Tickets again", links)?.sub_issues)
        .filter(|issues| !issues.is_empty())
}

async fn run_ticket(
    spec: Rc<Run>,
    ticket: Number,
    slot: OwnedSemaphorePermit,
) -> (Number, Standing) {
    let context = &spec.context;
    let request = Request {
        number: ticket,
        goal: Goal::Merged,
        kind: Kind::Ticket { spec: Rc::clone(&spec.plan), slot },
    };
    let attempt = async {
        // Nobody need have read the Tickets of a Spec that was started by its label.
        if spec.plan.labelled_ready
            && !is_ticket_vouched_for(&context.github, spec.plan.number, ticket).await?
        {
            return Ok(None);
        }
        run::run(context, request).await.map(Some)
    };
    let summary = match attempt.await {
        Ok(Some(summary)) => summary,
        Ok(None) => {
            let why = "its text is not a writer's, and no writer has labelled the Spec since it was last edited";
            return (ticket, Standing::Held(why.to_owned()));
        }
        Err(error) if error.is::<Claimed>() => {
            return (ticket, Standing::Held(Problem::of(&error).cause));
        }
        Err(error) if error.is::<AlreadyLanded>() => {
            spec.shrug("close a Ticket", context.github.close_issue(ticket).await);
            spec.shrug("remove a label", context.github.remove_label(ticket, CLAIMED_LABEL).await);
            return (ticket, Standing::Landed);
        }
        Err(_) if context.stop.requested().is_some() => return (ticket, Standing::Waiting),
        Err(error) => Summary::refused(Problem::of(&error)).about(ticket),
    };
    spec.shrug(
        "record a Ticket's ending",
        spec.record(Event::TicketEnded {
            ticket,
            outcome: summary.outcome,
            usage: summary.account.cost,
        }),
    );
    if !summary.outcome.reached_goal() {
        context.terminal.announce(&summary.told());
    }
    let cause = crate::text::one_line(&summary.cause.unwrap_or_default());
    let standing = match summary.outcome {
        Outcome::Merged | Outcome::Ready => Standing::Landed,
        Outcome::Interrupted => Standing::Waiting,
        Outcome::NeedsAttention => Standing::Held(cause),
        Outcome::Failed | Outcome::Refused => Standing::Failed(cause),
    };
    (ticket, standing)
}

fn shortfall(tickets: &[Ticket]) -> Option<Shortfall> {
    let missing: Vec<&Ticket> =
        tickets.iter().filter(|ticket| ticket.standing != Standing::Landed).collect();
    missing.first()?;
    let cause = format!(
        "{} of {} Tickets did not land: {}",
        missing.len(),
        tickets.len(),
        some_of(missing.iter().map(|ticket| ticket.name.as_str()))
    );
    let description =
        format!("This Spec is not complete. {cause}.\n\n{}", board::checklist(tickets));
    let next = "Settle these Tickets. Those that have landed stay.";
    let failed = missing.iter().any(|ticket| matches!(ticket.standing, Standing::Failed(_)));
    let ending = if failed { Ending::failed(cause, next) } else { Ending::attention(cause, next) };
    let ending = ending
        .with(missing.iter().map(|ticket| format!("{} {}", ticket.name, ticket.standing.told())));
    Some(Shortfall { ending, description })
}
