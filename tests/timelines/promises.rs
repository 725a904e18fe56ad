//! The properties. Each step is held against the world's truth, not against the Run's own state.

use std::collections::HashSet;

use thirdshift::run::ending::{Ending, Outcome};
use thirdshift::run::event::{Event, MergeAnswer, Task};
use thirdshift::run::next::Step;
use thirdshift::run::plan::Goal;

use crate::driver::Driver;
use crate::luck::Trouble::*;
use crate::luck::{NEVER, Time};
use crate::world::{commit_of, sha};

/// The promise that was not kept.
pub type Broken = &'static str;

fn promise(kept: bool, words: Broken) -> Result<(), Broken> {
    kept.then_some(()).ok_or(words)
}

#[derive(Default)]
pub struct Referee {
    steps: u32,
    /// The heads that were fit to merge when that was asked for.
    fit: Vec<usize>,
    /// The present time, and the steps taken at it.
    instant: (Time, u32),
}

impl Referee {
    pub fn check(&mut self, driver: &Driver, step: &Step) -> Result<(), Broken> {
        let (world, head) = (&driver.world, driver.head);
        self.steps += 1;
        self.instant =
            (world.now, if self.instant.0 == world.now { self.instant.1 + 1 } else { 0 });
        promise(self.steps < 2000 && world.now < NEVER / 2, "every Run ends")?;
        promise(self.instant.1 < 40, "no step is repeated while no time passes")?;

        // Flakes included, Inherited failures not.
        let own_failures =
            || world.ci.failed(head, world.now) & !world.base_faults(world.commits[head].base);
        match step {
            Step::Merge(green) => {
                let code = world.commits[head];
                promise(commit_of(green.head()) == head, "only the watched head is merged")?;
                promise(driver.state.goal == Goal::Merged, "only a Merge run merges")?;
                promise(
                    world.has_queue || code.base == driver.fetched_base(),
                    "a merged head contains the Base branch",
                )?;
                promise(
                    driver.reviewed() >= code.foreign,
                    "Foreign commits are reviewed before a merge",
                )?;
                promise(driver.state.progress.hits.is_empty(), "weakened tests are not merged")?;
                self.fit.push(head);
                is_done(driver, head)
            }
            Step::Begin(Task::CiFix { failures }) => {
                let of_a_job = failures.iter().any(|check| check.job().is_some());
                let real = if of_a_job {
                    own_failures() != 0
                } else {
                    world.luck.has(StatusFails) || world.luck.has(StartupFailure)
                };
                promise(
                    real || world.base_is_running(head),
                    "a CI-fix Repair is for an own failure",
                )
            }
            Step::ChooseRerun { .. } => {
                let chosen = |event: &Event| matches!(event, Event::RerunChosen { head: of, .. } if *of == sha(head));
                let repaired = |event: &Event| matches!(event, Event::TaskBegun { task: Task::CiFix { .. }, head: of, .. } if *of == sha(head));
                let is_red =
                    driver.facts.watch.as_ref().is_some_and(|watch| !watch.failures.is_empty());
                promise(count(driver, chosen) == 0, "a head has one re-run")?;
                promise(
                    !is_red || count(driver, repaired) > 0,
                    "no red head is re-run before a Repair",
                )?;
                promise(!is_red || own_failures() != 0, "Inherited failures alone are not re-run")
            }
            Step::MergeIn { .. } => {
                let accepted = |event: &Event| {
                    matches!(event, Event::MergeAnswered { answer: MergeAnswer::Accepted })
                };
                promise(count(driver, accepted) == 0, "a Run does not chase its own merge")
            }
            Step::End(ending) => check_ending(driver, ending, &self.fit),
            _ => Ok(()),
        }
    }
}

fn count(driver: &Driver, counts: impl Fn(&Event) -> bool) -> usize {
    driver.journal.iter().filter(|entry| counts(&entry.event)).count()
}

fn is_done(driver: &Driver, head: usize) -> Result<(), Broken> {
    let (world, code) = (&driver.world, driver.world.commits[head]);
    let validates = driver.settings.validate.enabled && driver.state.plan.is_on_issue();
    promise(world.ci.is_green(head, world.now), "never a false green")?;
    let readied_at = driver.state.progress.pull.as_ref().and_then(|pull| pull.readied_at);
    promise(readied_at == world.pull_ref().readied_at, "a draft's runs can be told apart")?;
    promise(!code.fails_gate, "the goal needs the Pre-review gate")?;
    promise(
        !validates || !(code.unmet || world.luck.has(Inconclusive)),
        "the goal needs the Completion gate",
    )
}

fn check_ending(driver: &Driver, ending: &Ending, fit: &[usize]) -> Result<(), Broken> {
    let (world, budget) = (&driver.world, &driver.settings.budget);
    match (ending.outcome, world.pull.as_ref().and_then(|pull| pull.merged)) {
        (Outcome::Merged, Some((head, _))) => {
            promise(fit.contains(&head), "merged is said of a green head")?
        }
        (Outcome::Merged, None) => return Err("merged means merged"),
        (Outcome::Ready, _) => {
            promise(driver.state.goal == Goal::Ready, "a Merge run does not stop at ready")?;
            promise(world.branch == Some(driver.head), "ready is said of the branch's tip")?;
            is_done(driver, driver.head)?
        }
        _ => {}
    }

    let repairs =
        count(driver, |event| matches!(event, Event::TaskBegun { task, .. } if task.is_repair()));
    promise(repairs <= budget.repairs as usize, "the budget of Repairs holds")?;
    promise(driver.state.progress.moves <= budget.upstream_moves, "the budget of moves holds")?;
    let rerun: HashSet<_> = driver.reruns.iter().collect();
    promise(rerun.len() == driver.reruns.len(), "a workflow run is re-run once")?;
    promise(
        rerun.is_empty() || world.luck.has(RerunRefused) || driver.state.progress.reruns() > 0,
        "a re-run is reported",
    )?;

    // A request is sent twice at most, and a crash can swallow one.
    let asked = count(driver, |event| matches!(event, Event::RerunAsked { .. }));
    let unlucky = world.luck.has(Crashes) && asked >= rerun.len() + 2;
    promise(
        ending.outcome.reached_goal() || !world.luck.is_healthy() || unlucky,
        "a healthy Run reaches its goal",
    )
}
