//! Issues, labels, comments, and the people behind them.

use jiff::Timestamp;

use super::{COLLEAGUE, Hub, REPOSITORY};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    Read,
    Triage,
    Write,
    Admin,
}

#[derive(Debug, Clone, Default)]
pub struct Issue {
    pub number: u32,
    pub title: String,
    pub body: String,
    pub author: String,
    /// Another than [`REPOSITORY`] for an issue that is only reached through a link.
    pub repository: &'static str,
    pub closed: bool,
    pub reopened: bool,
    /// Its issue type, such as `Bug`.
    pub kind: Option<&'static str>,
    pub labels: Vec<String>,
    pub sub_issues: Vec<u32>,
    pub blocked_by: Vec<u32>,
    pub timeline: Vec<(Timestamp, String, Change)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    Labelled(String),
    Renamed,
    Edited,
    Readied,
    Ejected(&'static str),
}

#[derive(Debug, Clone)]
pub struct Comment {
    /// The issue or pull request.
    pub on: u32,
    pub author: String,
    pub body: String,
    pub minimized: bool,
    /// Its earlier bodies, oldest first.
    pub history: Vec<String>,
}

impl Hub {
    pub(super) fn next_number(&self) -> u32 {
        self.issues.keys().chain(self.pulls.keys()).max().map_or(crate::ISSUE, |last| last + 1)
    }

    /// A colleague files an issue, and gets its number.
    pub fn file_issue(&mut self, title: &str, body: &str) -> u32 {
        let number = self.next_number();
        let issue = Issue {
            number,
            title: title.to_owned(),
            body: body.to_owned(),
            author: COLLEAGUE.to_owned(),
            repository: REPOSITORY,
            ..Issue::default()
        };
        self.issues.insert(number, issue);
        number
    }

    /// Files a sub-issue, which makes its parent a Spec.
    pub fn file_ticket(&mut self, spec: u32, title: &str, blocked_by: &[u32]) -> u32 {
        let ticket = self.file_issue(title, &format!("{title}."));
        self.issue(ticket).blocked_by = blocked_by.to_vec();
        self.issue(spec).sub_issues.push(ticket);
        ticket
    }

    pub fn issue(&mut self, number: u32) -> &mut Issue {
        self.issues.get_mut(&number).unwrap_or_else(|| panic!("there is no issue {number}"))
    }

    pub fn reopen(&mut self, number: u32) {
        let issue = self.issue(number);
        (issue.closed, issue.reopened) = (false, true);
    }

    pub fn edit_body(&mut self, number: u32, who: &str, body: &str) {
        self.issue(number).body = body.to_owned();
        self.note(number, who, Change::Edited);
    }

    pub fn edit_title(&mut self, number: u32, who: &str, title: &str) {
        self.issue(number).title = title.to_owned();
        self.note(number, who, Change::Renamed);
    }

    pub(super) fn note(&mut self, number: u32, who: &str, change: Change) {
        let entry = (self.now(), who.to_owned(), change);
        match self.pulls.get_mut(&number) {
            Some(pull) => pull.timeline.push(entry),
            None => self.issue(number).timeline.push(entry),
        }
    }

    /// The labels of an issue or a pull request.
    pub fn labels(&mut self, number: u32) -> &mut Vec<String> {
        match self.pulls.contains_key(&number) {
            true => &mut self.pull(number).labels,
            false => &mut self.issue(number).labels,
        }
    }

    pub fn label(&mut self, number: u32, who: &str, label: &str) {
        if !self.labels(number).iter().any(|other| other.eq_ignore_ascii_case(label)) {
            self.labels(number).push(label.to_owned());
            self.note(number, who, Change::Labelled(label.to_owned()));
        }
    }

    /// Says whether it had the label.
    pub fn unlabel(&mut self, number: u32, label: &str) -> bool {
        let removed = self.labels(number).extract_if(.., |other| other.eq_ignore_ascii_case(label));
        removed.count() > 0
    }

    pub fn comment(&mut self, on: u32, who: &str, body: &str) -> &mut Comment {
        let (author, body) = (who.to_owned(), body.to_owned());
        self.comments.push(Comment { on, author, body, minimized: false, history: Vec::new() });
        self.comments.last_mut().unwrap()
    }

    pub fn comments_on(&self, number: u32) -> Vec<String> {
        let comments = self.comments.iter().filter(|comment| comment.on == number);
        comments.map(|comment| comment.body.clone()).collect()
    }

    pub(crate) fn may_write(&self, who: &str) -> bool {
        self.people.get(who) >= Some(&Permission::Write)
    }
}
