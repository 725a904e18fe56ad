//! The pure core (`judge`, `blame`, `State::apply`, `next`) against seeded worlds, in simulated time.
//!
//! A failure names its seed. `TIMELINE=<seed> cargo test --test timelines -- --nocapture`
//! shows that one's steps.

mod ci;
mod driver;
mod luck;
mod promises;
mod world;

use std::collections::BTreeMap;

use thirdshift::journal::Entry;
use thirdshift::run::ending::{Ending, Outcome};
use thirdshift::run::event::Event;
use thirdshift::run::next::{Step, next, taken_away};

use self::driver::Driver;
use self::luck::moment;
use self::promises::{Broken, Referee};

const TIMELINES: u64 = 20_000;
/// A Foreign commit is pushed to a draft, and its skipped run starts after that is marked ready.
const RARE: [u64; 1] = [248_268];

/// Words from each kind of ending that the timelines must come to.
const ENDINGS: [&str; 21] = [
    "reached ready",
    "reached merged",
    "the Repair found nothing to fix",
    "which also fails on main",
    "Repairs are spent",
    "infra-error",
    "CI is blocked",
    "has not begun",
    "has not ended",
    "main keeps moving",
    "topic keeps moving",
    "force-pushed",
    "somebody closed",
    "somebody merged",
    "the Pre-review gate fails, and the Repair changed nothing",
    "the Completion gate fails, and the Repair changed nothing",
    "inconclusive",
    "the merge is held",
    "needs an approving review",
    "the merge queue ejected it",
    "cannot be merged",
];

fn play(driver: &mut Driver, verbose: bool) -> Result<Ending, Broken> {
    let mut referee = Referee::default();
    loop {
        driver.mind_validation();
        let step = next(&driver.state, &driver.facts, &driver.settings, moment(driver.world.now));
        if verbose {
            let judgement = driver.facts.watch.as_ref().map(|watch| &watch.judgement);
            let checks = judgement.iter().flat_map(|judgement| &judgement.checks);
            let checks: Vec<_> = checks.map(|check| (check.full_name(), check.state)).collect();
            println!(
                "{:>6}s on {} {checks:?}: {:.160}",
                driver.world.now,
                driver.head,
                format!("{step:?}")
            );
        }
        referee.check(driver, &step)?;
        if let Step::End(ending) = step {
            return Ok(ending);
        }
        if driver.interrupt().and_then(|()| driver.perform(step)).is_err() {
            driver.restart();
        }
    }
}

fn kind(ending: &Ending) -> &'static str {
    let words = ending.cause.clone().unwrap_or_else(|| format!("reached {}", ending.outcome));
    ENDINGS.into_iter().find(|kind| words.contains(kind)).unwrap_or("other")
}

#[test]
fn every_timeline_keeps_the_promises() {
    let only: Option<u64> =
        std::env::var("TIMELINE").ok().map(|seed| seed.parse().expect("a seed"));
    let seeds: Vec<u64> =
        only.map_or_else(|| (0..TIMELINES).chain(RARE).collect(), |seed| vec![seed]);
    let half = |parity| {
        let play = |seed| (seed, play(&mut Driver::new(seed), only.is_some()));
        seeds.iter().copied().filter(|seed| seed % 2 == parity).map(play).collect::<Vec<_>>()
    };
    let results = std::thread::scope(|scope| {
        let odd = scope.spawn(|| half(1));
        half(0).into_iter().chain(odd.join().expect("no timeline panics"))
    });

    let (mut endings, mut broken) = (BTreeMap::<_, u32>::new(), BTreeMap::<_, Vec<u64>>::new());
    for (seed, result) in results {
        match result {
            Ok(ending) => *endings.entry(kind(&ending)).or_default() += 1,
            Err(promise) => broken.entry(promise).or_default().push(seed),
        }
    }
    println!("{endings:#?}");
    for (promise, seeds) in &broken {
        println!("broken in {} timelines: {promise}", seeds.len());
        for seed in seeds.iter().take(3) {
            println!("  seed {seed}: {:?}", luck::Luck::new(*seed).troubles);
        }
    }
    assert!(broken.is_empty(), "promises were broken");
    for kind in ENDINGS.iter().filter(|_| only.is_none()) {
        assert!(endings.get(kind).is_some_and(|count| *count >= 3), "too few end with: {kind}");
    }
}

#[test]
fn a_later_head_that_somebody_merged_is_not_the_goal() {
    let Driver { mut state, mut world, .. } = Driver::new(0);
    let [asked, later] = [(); 2].map(|()| world.commit(Default::default()));
    let pushed = |head| Event::Pushed { head: world::sha(head) };
    let events = [pushed(asked), Event::MergeAsked { head: world::sha(asked) }, pushed(later)];
    for (time, event) in (100..).zip(events) {
        state.apply(&Entry { at: moment(time), event });
    }
    world.pull = Some(Default::default());
    for (head, outcome) in [(asked, Outcome::Merged), (later, Outcome::Failed)] {
        world.merge(head);
        world.wait(60);
        let ending = taken_away(&state, &world.pull_status());
        assert_eq!(ending.map(|ending| ending.outcome), Some(outcome));
    }
}
