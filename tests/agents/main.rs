//! Sessions: with scripted stand-ins, and with the real CLIs against a scripted model.

#[cfg(target_os = "linux")]
mod real;
#[cfg(target_os = "linux")]
mod real_cli;
mod scripted;
mod world;

use std::path::{Path, PathBuf};

use thirdshift::agent::{Agent, Notice, Session, SessionKind, SessionOutcome, SessionResult};
use thirdshift::process::Stop;

fn agent(settings: &str) -> Agent {
    Agent::new(&toml::from_str(settings).unwrap()).unwrap()
}

/// Owns what a session borrows.
struct Desk {
    cwd: PathBuf,
    transcript: PathBuf,
    stop: Stop,
}

impl Desk {
    fn new(world: &world::World, cwd: &Path) -> Self {
        Self { cwd: cwd.into(), transcript: world.state.join("transcript"), stop: Stop::default() }
    }

    fn session(&self, kind: SessionKind) -> Session<'_> {
        Session {
            kind,
            prompt: "Count the widgets.".into(),
            cwd: &self.cwd,
            sandbox: None,
            schema: None,
            env: Vec::new(),
            transcript: &self.transcript,
            cost_left: None,
            stop: &self.stop,
        }
    }
}

async fn run(agent: &Agent, session: Session<'_>) -> (SessionResult, Vec<Notice>) {
    let mut notices = Vec::new();
    let result = agent.run(session, |notice| notices.push(notice)).await;
    (result, notices)
}

/// The cause and the next step of a failed session.
fn failure(result: &SessionResult) -> String {
    match &result.outcome {
        SessionOutcome::Failed(problem) => format!("{} | {}", problem.cause, problem.next),
        other => panic!("the session did not fail: {other:?}"),
    }
}
