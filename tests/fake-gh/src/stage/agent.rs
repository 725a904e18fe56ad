//! The scripted agent: which script each session runs, and the record of sessions.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Stage;
use crate::hub::{Event, Hub};

const IMPLEMENT: &str =
    r#"echo done >> "$(basename "$(git branch --show-current)").txt"; echo 'Adds the widget.'"#;
const VALIDATE: &str = r#"
printf '{"criteria": ['
for id in $(seq "$THIRDSHIFT_CRITERIA"); do
    [ "$id" = 1 ] || printf ,
    printf '{"id": %s, "kind": "static", "met": true, "reason": "It is there.", "command": null, "files": []}' "$id"
done
echo ']}'"#;
const IDLE: &str = "echo 'I found nothing to change.'";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Session {
    pub kind: String,
    pub prompt: String,
    pub folder: PathBuf,
    /// Empty in a detached checkout.
    pub branch: String,
}

#[derive(Default)]
pub(crate) struct Agent {
    scripts: HashMap<String, VecDeque<String>>,
    pub sessions: Vec<Session>,
    /// The names of the `cue` commands that are running.
    pub waiting: Vec<String>,
}

impl Hub {
    /// Records a session and gives its script.
    pub(crate) fn begin_session(&mut self, session: Session) -> String {
        let kind = session.kind.clone();
        let names = [format!("{}:{kind}", session.branch), kind.clone()];
        self.agent.sessions.push(session);
        names.iter().for_each(|name| self.emit(Event::Session(name)));
        let scripted = names.iter().find_map(|name| {
            let scripts = self.agent.scripts.get_mut(name)?;
            if scripts.len() > 1 { scripts.pop_front() } else { scripts.front().cloned() }
        });
        let usual = match kind.as_str() {
            "implement" => IMPLEMENT,
            "validate" => VALIDATE,
            _ => IDLE,
        };
        scripted.unwrap_or_else(|| usual.to_owned())
    }

    pub fn sessions(&self) -> &[Session] {
        &self.agent.sessions
    }

    /// How many processes are alive and held in `cue <name>`.
    pub fn waiting(&self, name: &str) -> usize {
        self.agent.waiting.iter().filter(|other| *other == name).count()
    }
}

impl Stage {
    /// Gives the next sessions of a kind their scripts for `sh -e`, one a call. The last repeats.
    /// `<branch>:<kind>` names those on one branch.
    ///
    /// With no script, `implement` adds a line to `issue-<n>.txt`, `validate` finds every
    /// criterion static and met, and the others change nothing.
    pub fn agent(&self, kind: &str, script: &str) -> &Self {
        self.hub().agent.scripts.entry(kind.to_owned()).or_default().push_back(script.to_owned());
        self
    }

    pub fn prompts(&self, kind: &str) -> Vec<String> {
        let hub = self.hub();
        let sessions = hub.sessions().iter().filter(|session| session.kind == kind);
        sessions.map(|session| session.prompt.clone()).collect()
    }

    /// Asserts the kinds of all sessions so far, in order, but for `validate`, which overlaps them.
    #[track_caller]
    pub fn had_sessions(&self, kinds: &[&str]) -> &Self {
        let mut had: Vec<_> =
            self.hub().sessions().iter().map(|session| session.kind.clone()).collect();
        had.retain(|kind| kind != "validate");
        assert_eq!(had, kinds, "the sessions");
        self
    }
}
