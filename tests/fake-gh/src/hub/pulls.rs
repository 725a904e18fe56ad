//! Pull requests, from their opening until just short of the merge.

use std::cell::RefCell;

use jiff::Timestamp;

use super::{COLLEAGUE, Change, Hub, MAIN, Method, Refusal, refuse};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PullState {
    Open,
    Closed,
    Merged(Method),
}

#[derive(Debug, Clone)]
pub struct Pull {
    pub number: u32,
    pub title: String,
    pub body: String,
    pub author: String,
    /// `fork:<branch>` for a fork's.
    pub branch: String,
    pub base: String,
    /// The head that it shows, which can lag behind its branch.
    pub head: String,
    pub state: PullState,
    pub draft: bool,
    pub approved: bool,
    pub queued: bool,
    pub maintainer_can_modify: bool,
    pub labels: Vec<String>,
    pub created: Timestamp,
    pub timeline: Vec<(Timestamp, String, Change)>,
    /// The tip of its base that the product was last told of.
    pub(crate) base_shown: RefCell<Option<String>>,
}

impl Pull {
    pub fn is_open(&self) -> bool {
        self.state == PullState::Open
    }

    pub fn is_merged(&self) -> bool {
        matches!(self.state, PullState::Merged(_))
    }

    pub(crate) fn is_from_fork(&self) -> bool {
        self.branch.starts_with("fork:")
    }

    pub(crate) fn branch_name(&self) -> &str {
        self.branch.trim_start_matches("fork:")
    }

    /// The issues that its merge closes.
    pub fn closes(&self) -> Vec<u32> {
        let keyword =
            regex::Regex::new(r"(?i-u)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +#(\d+)")
                .unwrap();
        let named = keyword.captures_iter(&self.body).filter_map(|found| found[1].parse().ok());
        named.filter(|_| self.base == MAIN).collect()
    }
}

impl Hub {
    pub fn pull(&mut self, number: u32) -> &mut Pull {
        self.pulls.get_mut(&number).unwrap_or_else(|| panic!("there is no pull request {number}"))
    }

    /// The number of the newest pull request.
    pub fn last_pull(&self) -> u32 {
        *self.pulls.keys().last().expect("a pull request")
    }

    /// A colleague opens a pull request into [`MAIN`], and gets its number.
    pub fn open_pull(&mut self, branch: &str, body: &str) -> u32 {
        self.open_pull_as(COLLEAGUE, branch, MAIN, body, false)
    }

    pub fn open_pull_as(
        &mut self,
        who: &str,
        branch: &str,
        base: &str,
        body: &str,
        draft: bool,
    ) -> u32 {
        let number = self.next_number();
        let pull = Pull {
            number,
            title: format!("Merge {branch}"),
            body: body.to_owned(),
            author: who.to_owned(),
            branch: branch.to_owned(),
            base: base.to_owned(),
            head: String::new(),
            state: PullState::Open,
            draft,
            approved: false,
            queued: false,
            maintainer_can_modify: false,
            labels: Vec::new(),
            created: self.now(),
            timeline: Vec::new(),
            base_shown: RefCell::default(),
        };
        self.pulls.insert(number, pull);
        self.show_head(number);
        number
    }

    pub(crate) fn may_open(&self, branch: &str, base: &str) -> Result<(), Refusal> {
        let (Some(head), true) = (self.tip(branch), self.tip(base).is_some()) else {
            return refuse(422, "Head and base must be branches");
        };
        if self
            .pulls
            .values()
            .any(|pull| pull.is_open() && pull.branch == branch && pull.base == base)
        {
            return refuse(422, format!("A pull request already exists for acme:{branch}."));
        }
        if self.contains(base, &head) {
            return refuse(422, format!("No commits between {base} and {branch}"));
        }
        Ok(())
    }

    pub fn close_pull(&mut self, number: u32) {
        let pull = self.pull(number);
        (pull.state, pull.queued) = (PullState::Closed, false);
    }

    pub fn mark_ready(&mut self, number: u32, who: &str) {
        if std::mem::take(&mut self.pull(number).draft) {
            self.note(number, who, Change::Readied);
            self.start_pull_workflows(number, true);
        }
    }

    /// A branch has moved, or is gone.
    pub(super) fn follow_branch(&mut self, branch: &str) {
        let open = self.pulls.values().filter(|pull| pull.is_open());
        let touched = open.filter(|pull| pull.branch == branch || pull.base == branch);
        for number in touched.map(|pull| pull.number).collect::<Vec<_>>() {
            if self.tip(branch).is_none() {
                self.close_pull(number);
            } else if self.pulls[&number].branch == branch {
                self.pull(number).queued = false;
                self.after(self.lags.head, move |hub| hub.show_head(number));
            }
        }
    }

    fn show_head(&mut self, number: u32) {
        let pull = &self.pulls[&number];
        if let Some(tip) = self.tip(&pull.branch).filter(|tip| pull.is_open() && *tip != pull.head)
        {
            self.set_ref(&format!("refs/pull/{number}/head"), Some(&tip));
            self.pull(number).head = tip;
            self.start_pull_workflows(number, false);
        }
    }

    pub(crate) fn merged_tree(&self, pull: &Pull) -> Option<String> {
        self.bare.merged_tree(&self.tip(&pull.base)?, &pull.head)
    }
}
