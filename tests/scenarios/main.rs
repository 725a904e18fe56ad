//! Scenarios: the real binary and real git, against the simulated GitHub of `tests/fake-gh`.
//!
//! ```sh
//! cargo test --test scenarios [name]              # with the fake gh
//! cargo test --test scenarios -- --ignored [name] # the same with the gh on PATH, and the sandbox's
//! ```
//!
//! A scenario is a function of a [`Stage`], named in its file's `scenarios![]` list. It has no
//! `#[test]`, since this program has its own `main`, in order to stand in for gh as well.
//!
//! ```ignore
//! fn a_flake_passes_on_its_rerun(s: &Stage) {
//!     s.repository([ci(&["test"])]);           // with issue 253 and a clone
//!     s.hub().script("test", [Fail, Pass]);    // or a file `bugs/test` fails it
//!     s.agent("ci-fix", "echo 'It is flaky.'");
//!     s.run("merge-run 253").merged().says("test");
//!     s.had_sessions(&["implement", "ci-fix"]).saw(Op::Rerun, 1);
//! }
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | Shape CI | `Workflow { skips_drafts: true, ..ci(..) }`, `job(..).needs(..)`, `hub.services`, `hub.lags` |
//! | Shape the repository | `hub.rules`, `hub.people`, `hub.issue(n)`, `hub.file_ticket`, `hub.open_pull` |
//! | Act at a moment | `hub.on(Event::Started("test"), ..)` with `push`, `merge`, `close_pull`, `signal` |
//! | Keep something waiting | `hub.hold(name)` and `release`, for a check or for `cue <name>` in any script |
//! | Break GitHub or kill the product | `hub.fault(Op::Merge, Fault::LoseReply)`, then `.at(n)`, `.times(n)` |
//! | Run alongside | `s.start(..)`, then `until`, `signal`, `wait` |
//! | Change the surroundings | `s.set("budget.repairs = 1")`, `env`, `write`, `sh`, `cd`, `sandboxed` |
//!
//! CI moves on as the product looks at it (`Wait::Looks`), so no scenario needs to sleep.
//! `hub.settle()` finishes it when nobody is looking.
//!
//! Every scenario ends with a search for a `Breach`. One is a write that it did not expect. An
//! ending such as `merged()` expects its usual writes. Any other, such as a re-run, takes
//! `s.saw(op, times)` or `s.expect(ops)`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fake_gh::{Door, Stage};
use libtest_mimic::{Arguments, Failed, Trial};

/// Lists a file's scenarios. Those after `; with_real_tools:` need more than git and sh, or take
/// a minute. They are ignored by default, and played with the fake gh alone.
macro_rules! scenarios {
    ($($plain:ident),* $(,)? $(; with_real_tools: $($demanding:ident),* $(,)?)?) => {
        pub const SCENARIOS: &[crate::Scenario] = &[
            $(scenarios!(@one $plain false),)*
            $($(scenarios!(@one $demanding true),)*)?
        ];
    };
    (@one $play:ident $needs_real_tools:literal) => {
        crate::Scenario {
            path: concat!(module_path!(), "::", stringify!($play)),
            play: $play,
            needs_real_tools: $needs_real_tools,
        }
    };
}

mod adoption;
mod architect;
mod base_fix;
mod claims;
mod completion;
mod crashes;
mod endings;
mod evidence;
mod guard;
mod interruptions;
mod merging;
mod outages;
mod pickup;
mod pre_review;
mod preflight;
mod projects;
mod real_agents;
#[path = "../agents/real_cli.rs"]
mod real_cli;
mod repair_loop;
mod runner;
mod salvage;
mod settings;
mod setup;
mod simulation;
mod specs;
mod status;
mod sweep;
mod trust;
mod upstream;
mod verdict;

const FILES: &[&[Scenario]] = &[
    adoption::SCENARIOS,
    architect::SCENARIOS,
    base_fix::SCENARIOS,
    claims::SCENARIOS,
    completion::SCENARIOS,
    crashes::SCENARIOS,
    endings::SCENARIOS,
    evidence::SCENARIOS,
    guard::SCENARIOS,
    interruptions::SCENARIOS,
    merging::SCENARIOS,
    outages::SCENARIOS,
    pickup::SCENARIOS,
    pre_review::SCENARIOS,
    preflight::SCENARIOS,
    projects::SCENARIOS,
    real_agents::SCENARIOS,
    repair_loop::SCENARIOS,
    runner::SCENARIOS,
    salvage::SCENARIOS,
    settings::SCENARIOS,
    setup::SCENARIOS,
    simulation::SCENARIOS,
    specs::SCENARIOS,
    status::SCENARIOS,
    sweep::SCENARIOS,
    trust::SCENARIOS,
    upstream::SCENARIOS,
    verdict::SCENARIOS,
];

/// The Issue branch of issue 253.
const BRANCH: &str = "thirdshift/issue-253";
/// A session's work that fails the job `test`.
const BREAK: &str = "echo 1 > widget.txt; mkdir -p bugs; echo 'expected 3, found 4' > bugs/test";
/// The work that mends it.
const MEND: &str = "rm bugs/test";

pub struct Scenario {
    path: &'static str,
    play: fn(&Stage),
    needs_real_tools: bool,
}

impl Scenario {
    fn trial(&'static self, door: Door) -> Trial {
        let name = self.path.trim_start_matches("scenarios::");
        let trial = match door {
            Door::Fake => Trial::test(name, move || self.judge(door)),
            Door::Real => Trial::test(format!("real_gh::{name}"), move || self.judge(door)),
        };
        trial.with_ignored_flag(self.needs_real_tools || door == Door::Real)
    }

    fn judge(&self, door: Door) -> Result<(), Failed> {
        let stage = Stage::new(env!("CARGO_BIN_EXE_thirdshift"), door);
        let played = catch_unwind(AssertUnwindSafe(|| (self.play)(&stage)));
        let breaches = stage.breaches();
        let why = match played {
            Ok(()) if breaches.is_empty() => return Ok(()),
            Ok(()) => format!("{breaches:#?}"),
            Err(panic) => match panic.downcast::<String>() {
                Ok(message) => *message,
                Err(panic) => panic.downcast_ref::<&str>().unwrap_or(&"").to_string(),
            },
        };
        Err(format!("{why}\n{}", stage.transcript()).into())
    }
}

fn main() {
    fake_gh::impersonate();
    let scenarios = || FILES.iter().copied().flatten();
    let with_fake = scenarios().map(|scenario| scenario.trial(Door::Fake));
    let with_real = scenarios()
        .filter(|scenario| !scenario.needs_real_tools)
        .map(|scenario| scenario.trial(Door::Real));
    let mut arguments = Arguments::from_args();
    // A scenario spends part of its time waiting.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    arguments.test_threads.get_or_insert(2 * cores);
    libtest_mimic::run(&arguments, with_fake.chain(with_real).collect()).exit();
}
