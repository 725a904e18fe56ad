//! Where each Ticket of a Spec stands. Pure.

use std::collections::HashMap;

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;

use crate::github::{Linked, Repository};
use crate::ids::Number;
use crate::report::some_of;

pub const HUMAN_LABEL: &str = "ready-for-human";
/// Labels that keep agents off an issue.
const HOLDING_LABELS: [&str; 4] = ["needs-info", "needs-triage", HUMAN_LABEL, "wontfix"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Standing {
    Landed,
    Running,
    Ready,
    /// For blockers that may yet land.
    Waiting,
    Failed(String),
    /// Only a person can get it going.
    Held(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ticket {
    pub number: Number,
    /// `#12`, or `owner/name#12` in another repository.
    pub name: String,
    pub title: String,
    /// Its blockers among the Spec's Tickets, by position.
    pub blockers: Vec<usize>,
    pub standing: Standing,
}

pub fn holding_label<'a>(mut labels: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    labels.find(|label| HOLDING_LABELS.iter().any(|holding| holding.eq_ignore_ascii_case(label)))
}

pub fn name(issue: &Linked, repository: &Repository) -> String {
    let elsewhere = Some(issue.repository()).filter(|name| !repository.is(name));
    format!("{}{}", elsewhere.unwrap_or_default(), issue.number)
}

/// `tried` is what this process knows, which is newer than what GitHub shows.
pub fn tickets(
    issues: &[Linked],
    repository: &Repository,
    tried: &HashMap<Number, Standing>,
) -> Vec<Ticket> {
    let names: Vec<String> = issues.iter().map(|issue| name(issue, repository)).collect();
    let positions: HashMap<&String, usize> = names.iter().zip(0..).collect();
    let position = |blocker: &Linked| positions.get(&name(blocker, repository)).copied();
    let ticket = |(issue, own_name): (&Linked, &String)| {
        let outside: Vec<String> = issue
            .blocked_by
            .iter()
            .filter(|blocker| !blocker.closed && position(blocker).is_none())
            .map(|blocker| name(blocker, repository))
            .collect();
        let here = repository.is(issue.repository());
        let standing =
            match (tried.get(&issue.number).filter(|_| here), holding_label(issue.labels())) {
                (Some(Standing::Running), _) => Standing::Running,
                // Even one that failed here: a person has settled it since.
                _ if issue.closed => Standing::Landed,
                (Some(standing), _) => standing.clone(),
                _ if !here => Standing::Held("it is in another repository".to_owned()),
                (_, Some(label)) => Standing::Held(format!("it is labelled {label}")),
                _ if issue.is_spec() => {
                    Standing::Held("it is a nested Spec, with sub-issues of its own".to_owned())
                }
                _ if !outside.is_empty() => Standing::Held(format!(
                    "it is blocked by {}, outside the Spec",
                    outside.join(", ")
                )),
                _ => Standing::Waiting,
            };
        let blockers = issue.blocked_by.iter().filter_map(position).collect();
        Ticket {
            number: issue.number,
            name: own_name.clone(),
            title: issue.title.clone(),
            blockers,
            standing,
        }
    };
    let mut tickets: Vec<Ticket> = issues.iter().zip(&names).map(ticket).collect();
    settle_waiting(&mut tickets);
    tickets
}

fn settle_waiting(tickets: &mut [Ticket]) {
    let mut graph = DiGraphMap::<usize, ()>::new();
    for (at, ticket) in
        tickets.iter().enumerate().filter(|(_, ticket)| ticket.standing == Standing::Waiting)
    {
        graph.add_node(at);
        graph.extend(ticket.blockers.iter().map(|blocker| (at, *blocker)));
    }
    // Blockers come out before what they block.
    for mut group in tarjan_scc(&graph) {
        group.sort_unstable();
        for &at in &group {
            let named = |positions: &[usize]| {
                some_of(positions.iter().map(|at| tickets[*at].name.as_str()))
            };
            let blockers = &tickets[at].blockers;
            let lost: Vec<usize> = blockers
                .iter()
                .copied()
                .filter(|at| {
                    matches!(tickets[*at].standing, Standing::Failed(_) | Standing::Held(_))
                })
                .collect();
            tickets[at].standing = match tickets[at].standing {
                Standing::Waiting if group.len() > 1 || blockers.contains(&at) => {
                    Standing::Held(format!("it is in a cycle of blockers: {}", named(&group)))
                }
                Standing::Waiting if !lost.is_empty() => {
                    Standing::Held(format!("it is blocked by {}", named(&lost)))
                }
                Standing::Waiting
                    if blockers.iter().all(|at| tickets[*at].standing == Standing::Landed) =>
                {
                    Standing::Ready
                }
                _ => continue,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trouble_stops_only_what_it_blocks() {
        use Standing::*;
        let held = |why: &str| Held(why.to_owned());
        let cases: [(Standing, &[usize], Standing); 9] = [
            (Landed, &[1], Landed),
            (Waiting, &[0], Ready),
            (Waiting, &[1], Waiting),
            (Waiting, &[4], held("it is blocked by #4")),
            (Waiting, &[5], held("it is blocked by #5")),
            (Failed("red".into()), &[], Failed("red".into())),
            (Waiting, &[7], held("it is in a cycle of blockers: #6, #7")),
            (Waiting, &[6], held("it is in a cycle of blockers: #6, #7")),
            (Waiting, &[0, 7], held("it is blocked by #7")),
        ];
        let ticket =
            |((standing, blockers, _), n): (&(Standing, &[usize], Standing), u32)| Ticket {
                number: Number(n),
                name: format!("#{n}"),
                title: String::new(),
                blockers: blockers.to_vec(),
                standing: standing.clone(),
            };
        let mut tickets: Vec<Ticket> = cases.iter().zip(0..).map(ticket).collect();
        settle_waiting(&mut tickets);
        assert_eq!(
            tickets.into_iter().map(|ticket| ticket.standing).collect::<Vec<_>>(),
            cases.map(|case| case.2)
        );
    }
}
