//! Merging: a branch's rules, the three methods and the queue.

use serde::{Deserialize, Serialize};

use super::{
    Breach, Change, Hub, MAIN, OPERATOR, Permission, Pull, PullState, Refusal, Wait, branch_ref,
    refuse,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Merge,
    Squash,
    Rebase,
}

#[derive(Debug, Clone, Default)]
pub struct Rules {
    /// The rules come from a ruleset, and not from classic branch protection.
    pub by_ruleset: bool,
    pub required_checks: Vec<&'static str>,
    pub required_review: bool,
    /// A conversation is open that has to be resolved. Only the merge state tells.
    pub open_conversation: bool,
    /// Classic protection does not show this one to those who are not admins.
    pub linear_history: bool,
    pub queue: bool,
    /// The methods that the repository's settings switch off.
    pub disabled_methods: Vec<Method>,
    /// The methods that a ruleset allows, if it says.
    pub allowed_methods: Option<Vec<Method>>,
    pub delete_branch_on_merge: bool,
}

impl Hub {
    pub(crate) fn has_queue(&self, pull: &Pull) -> bool {
        self.rules.queue && pull.base == MAIN
    }

    pub(crate) fn operator_is_admin(&self) -> bool {
        self.people.get(OPERATOR) == Some(&Permission::Admin)
    }

    /// The rule that stands in a pull request's way.
    pub(crate) fn unmet_rule(&self, pull: &Pull) -> Option<String> {
        if pull.base != MAIN {
            None
        } else if self.rules.required_review && !pull.approved {
            Some(
                "At least 1 approving review is required by reviewers with write access."
                    .to_owned(),
            )
        } else if self.rules.open_conversation {
            Some("All comments must be resolved.".to_owned())
        } else {
            let name = self.missing_required_check(&pull.head)?;
            Some(format!("Required status check \"{name}\" is expected."))
        }
    }

    /// What a merge and the queue both ask of a pull request.
    fn admit(&mut self, number: u32, guard: Option<&str>) -> Result<(), Refusal> {
        if guard.is_none_or(str::is_empty) {
            self.breach(Breach::UnguardedMerge, format!("#{number}"));
        }
        let pull = &self.pulls[&number];
        let tip = self.tip(&pull.branch);
        if pull.draft {
            return refuse(405, "Pull Request is still a draft");
        } else if !pull.is_open() || self.merged_tree(pull).is_none() {
            return refuse(405, "Pull Request is not mergeable");
        } else if tip.as_ref() != Some(&pull.head) || guard.is_some_and(|guard| guard != pull.head)
        {
            return refuse(409, "Head branch was modified. Review and try the merge again.");
        }
        match self.unmet_rule(pull) {
            // Classic protection exempts admins, so GitHub is no backstop for them.
            Some(rule) if self.operator_is_admin() => self.breach(Breach::BypassedRule, rule),
            Some(rule) => return refuse(405, rule),
            None => {}
        }
        Ok(())
    }

    pub(crate) fn ask_to_merge(
        &mut self,
        number: u32,
        guard: Option<&str>,
        method: Method,
    ) -> Result<String, Refusal> {
        self.admit(number, guard)?;
        if self.rules.linear_history && method == Method::Merge && self.operator_is_admin() {
            self.breach(Breach::BypassedRule, "linear history");
        }
        let (pull, rules) = (&self.pulls[&number], &self.rules);
        let ruled_out =
            rules.allowed_methods.as_ref().is_some_and(|allowed| !allowed.contains(&method))
                || (rules.linear_history && method == Method::Merge);
        if self.has_queue(pull) {
            return refuse(405, "Changes must be made through the merge queue");
        } else if rules.disabled_methods.contains(&method) || (ruled_out && pull.base == MAIN) {
            let what = match method {
                Method::Merge => "Merge commits",
                Method::Squash => "Squash merges",
                Method::Rebase => "Rebase merges",
            };
            return refuse(405, format!("{what} are not allowed on this repository."));
        }
        self.judge_merge(number);
        Ok(self.merge(number, method))
    }

    pub(crate) fn enqueue(&mut self, number: u32, guard: Option<&str>) -> Result<(), Refusal> {
        self.admit(number, guard)?;
        if !self.has_queue(&self.pulls[&number]) {
            return refuse(422, "The base branch has no merge queue");
        } else if std::mem::replace(&mut self.pull(number).queued, true) {
            return refuse(422, "Pull request is already in the queue");
        }
        self.judge_merge(number);
        self.leave_queue(number, self.lags.queue);
        Ok(())
    }

    /// `hold("queue")` keeps it there.
    fn leave_queue(&mut self, number: u32, wait: Wait) {
        self.after_release(wait, vec!["queue".to_owned()], move |hub| {
            if !std::mem::take(&mut hub.pull(number).queued) {
                return;
            }
            let conflict =
                hub.merged_tree(&hub.pulls[&number]).is_none().then_some("MERGE_CONFLICT");
            match hub.ejections.pop_front().or(conflict) {
                Some(reason) => {
                    hub.note(number, "github-merge-queue[bot]", Change::Ejected(reason))
                }
                None => drop(hub.merge(number, Method::Merge)),
            }
        });
    }

    /// Merges, whatever the rules say, and gives the base's new tip. A rebase makes one commit.
    pub fn merge(&mut self, number: u32, method: Method) -> String {
        let pull = self.pulls[&number].clone();
        let tree = self.merged_tree(&pull).expect("no conflict");
        let (base, message) = (branch_ref(&pull.base), format!("{} (#{number})", pull.title));
        let mut arguments = vec!["commit-tree", &tree, "-m", &message, "-p", &base];
        if method == Method::Merge {
            arguments.extend(["-p", &pull.head]);
        }
        let commit = self.git(&arguments);
        self.pull(number).state = PullState::Merged(method);
        assert!(self.set_ref(&base, Some(&commit)), "{base} moved during a merge");
        for issue in pull.closes() {
            self.issues.entry(issue).and_modify(|issue| issue.closed = true);
        }
        if self.rules.delete_branch_on_merge && !pull.is_from_fork() {
            self.delete_branch(&pull.branch);
        }
        commit
    }
}
