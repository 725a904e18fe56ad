//! Whether a workflow file runs for a head, by GitHub's rules for `on`.
//!
//! <https://docs.github.com/actions/reference/workflows-and-actions/workflow-syntax#on>

mod draft;
mod filter;
#[cfg(test)]
mod tests;
mod yaml;

use serde::{Deserialize, Serialize};
use yaml_rust2::Yaml;

use filter::Filter;

/// The fewest files of a diff that GitHub holds against a path filter. Its newer documentation
/// says 3,000, and none says which files those are.
const DIFF_LIMIT: usize = 300;

/// An event that may start workflows.
///
/// `changed` is `None` where the changed paths are not known. Pass that for a push of more than
/// 1,000 commits too, since GitHub then disregards path filters.
#[derive(Clone, Copy, Debug)]
pub enum Trigger<'a> {
    Push { branch: &'a str, changed: Option<&'a [String]> },
    PullRequest { action: Action, base: &'a str, changed: Option<&'a [String]> },
    PullRequestTarget { action: Action, base: &'a str, changed: Option<&'a [String]> },
}

/// What happened to a pull request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Opened,
    Synchronize,
    ReadyForReview,
}

impl Action {
    /// The actions that a workflow gets when it lists no `types`.
    const DEFAULT: [Action; 2] = [Action::Opened, Action::Synchronize];

    fn named(name: &str) -> Option<Action> {
        match name {
            "opened" => Some(Action::Opened),
            "synchronize" => Some(Action::Synchronize),
            "ready_for_review" => Some(Action::ReadyForReview),
            _ => None,
        }
    }
}

/// Whether a workflow runs. The order makes `min` mean "and", and `max` "or".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Runs {
    No,
    /// It depends on paths that are not known, or on something that GitHub leaves undefined.
    Maybe,
    /// The file, or the part of it that decides, cannot be understood.
    Unreadable,
    Yes,
}

impl From<bool> for Runs {
    fn from(runs: bool) -> Runs {
        if runs { Runs::Yes } else { Runs::No }
    }
}

/// What a workflow file says about when it runs.
#[derive(Clone, Debug, Default)]
pub struct Workflow {
    name: Option<String>,
    /// `None` where they cannot be understood.
    events: Option<Events>,
    skips_drafts: bool,
}

impl Workflow {
    /// Never fails: a file that cannot be understood answers [`Runs::Unreadable`].
    pub fn parse(text: &str) -> Workflow {
        let Some(file) = yaml::load(text) else {
            return Workflow::default();
        };
        let jobs = file["jobs"].as_hash().into_iter().flatten();
        Workflow {
            name: yaml::text(&file["name"]).filter(|name| !name.is_empty()),
            events: Events::parse(&file["on"]),
            skips_drafts: jobs.filter_map(|(_, job)| job["if"].as_str()).any(draft::skips),
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn runs_on(&self, trigger: &Trigger) -> Runs {
        let Some(events) = &self.events else {
            return Runs::Unreadable;
        };
        let runs = match *trigger {
            Trigger::Push { branch, changed } => {
                (events.push.as_ref()).map(|event| event.on_push(branch, changed))
            }
            Trigger::PullRequest { action, base, changed } => (events.pull_request.as_ref())
                .map(|event| event.on_pull_request(action, base, changed)),
            Trigger::PullRequestTarget { action, base, changed } => {
                (events.pull_request_target.as_ref())
                    .map(|event| event.on_pull_request(action, base, changed))
            }
        };
        runs.unwrap_or(Runs::No)
    }

    /// Whether some job's `if` can skip it because the pull request is a draft.
    pub fn skips_drafts(&self) -> bool {
        self.skips_drafts
    }
}

/// The events of `on` that a head can set off.
#[derive(Clone, Debug, Default)]
struct Events {
    push: Option<Event>,
    pull_request: Option<Event>,
    pull_request_target: Option<Event>,
}

impl Events {
    fn parse(on: &Yaml) -> Option<Events> {
        let listed: Vec<(&Yaml, &Yaml)> = match on {
            Yaml::Hash(events) => events.iter().collect(),
            names => (yaml::items(names).iter()).map(|name| (name, &Yaml::Null)).collect(),
        };
        if listed.is_empty() {
            return None;
        }
        let mut events = Events::default();
        for (name, settings) in listed {
            let event = match name.as_str()? {
                "push" => &mut events.push,
                "pull_request" => &mut events.pull_request,
                "pull_request_target" => &mut events.pull_request_target,
                other if is_event_name(other) => continue,
                _ => return None,
            };
            *event = Some(Event::parse(settings)?);
        }
        Some(events)
    }
}

/// Goes by shape, since GitHub keeps adding events.
fn is_event_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_lowercase() || b == b'_')
}

/// The settings of one event.
#[derive(Clone, Debug)]
struct Event {
    actions: Vec<Action>,
    branches: Option<Filter>,
    paths: Option<Filter>,
    /// Whether a branch passes when there is no branch filter: a tag filter alone shuts it out.
    any_branch: Runs,
}

impl Event {
    fn parse(settings: &Yaml) -> Option<Event> {
        // GitHub has anchors but no merge keys.
        if !matches!(settings, Yaml::Null | Yaml::Hash(_)) || !settings["<<"].is_badvalue() {
            return None;
        }
        let actions = match yaml::items(&settings["types"]) {
            [] => Action::DEFAULT.to_vec(),
            types => {
                let names: Option<Vec<_>> = types.iter().map(Yaml::as_str).collect();
                names?.into_iter().filter_map(Action::named).collect()
            }
        };
        Some(Event {
            actions,
            branches: Filter::parse(settings, "branches").ok()?,
            paths: Filter::parse(settings, "paths").ok()?,
            any_branch: match Filter::parse(settings, "tags").ok()? {
                None => Runs::Yes,
                Some(Filter::Empty) => Runs::Maybe,
                Some(_) => Runs::No,
            },
        })
    }

    fn on_push(&self, branch: &str, changed: Option<&[String]>) -> Runs {
        (self.branches.as_ref())
            .map_or(self.any_branch, |filter| filter.passes(branch))
            .min(self.on_paths(changed))
    }

    fn on_pull_request(&self, action: Action, base: &str, changed: Option<&[String]>) -> Runs {
        (self.branches.as_ref())
            .map_or(Runs::Yes, |filter| filter.passes(base))
            .min(self.actions.contains(&action).into())
            .min(self.on_paths(changed))
    }

    fn on_paths(&self, changed: Option<&[String]>) -> Runs {
        let Some(filter) = &self.paths else {
            return Runs::Yes;
        };
        let Some(changed) = changed else {
            return Runs::Maybe;
        };
        let answers: Vec<Runs> = changed.iter().map(|path| filter.passes(path)).collect();
        let others = answers.iter().filter(|&&runs| runs != Runs::Yes).count();
        match answers.into_iter().max() {
            // The other paths could fill all of the diff that GitHub looks at.
            Some(Runs::Yes) if others >= DIFF_LIMIT => Runs::Maybe,
            best => best.unwrap_or(Runs::No),
        }
    }
}
