//! How a command ended. Each assertion on it also says which writes the scenario expected.

use std::process::ExitStatus;
use std::time::Duration;

use serde_json::Value;

use super::{Process, Stage};
use crate::api::Op;
use crate::hub::Pull;

/// What any Run may write on its way.
const ON_THE_WAY: &[Op] = &[
    Op::Push,
    Op::OpenPull,
    Op::EditPull,
    Op::MarkReady,
    Op::Comment,
    Op::EditComment,
    Op::Label,
    Op::Unlabel,
];
const MERGING: &[Op] = &[Op::Merge, Op::Enqueue, Op::DeleteBranch, Op::CloseIssue];

pub struct Ending<'a> {
    stage: &'a Stage,
    /// None if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub took: Duration,
    wants_json: bool,
}

impl<'a> Ending<'a> {
    pub(super) fn new(
        stage: &'a Stage,
        process: &Process,
        status: ExitStatus,
        took: Duration,
    ) -> Self {
        Self {
            stage,
            code: status.code(),
            stdout: process.read("stdout"),
            stderr: process.read("stderr"),
            took,
            wants_json: process.arguments.iter().any(|word| word == "--json"),
        }
    }

    /// The one document that is all of stdout.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect("stdout is one JSON document")
    }

    /// The pull request whose URL is on stdout, as it stands now.
    #[track_caller]
    pub fn pull(&self) -> Pull {
        let (_, rest) = self.stdout.split_once("/pull/").expect("a pull request's URL on stdout");
        let digits: String = rest.chars().take_while(char::is_ascii_digit).collect();
        self.stage.hub().pull(digits.parse().expect("a pull request's number")).clone()
    }

    /// Asserts the exit status alone, and expects no write.
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "the exit status");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.stderr.contains(text), "stderr has {text:?}");
        self
    }

    /// With `--json` the cause is looked for in the document, and otherwise on stderr.
    #[track_caller]
    fn ended(self, code: i32, outcome: &str, cause: &str) -> Self {
        let this = self.exited(code);
        if !this.wants_json {
            return this.says(cause);
        }
        let document = this.json();
        assert_eq!(document["outcome"], outcome);
        assert!(
            document["cause"].as_str().unwrap_or_default().contains(cause),
            "the cause lacks {cause:?}"
        );
        this
    }

    #[track_caller]
    fn reached(self, outcome: &str) -> Self {
        let this = self.ended(0, outcome, "");
        this.stage.expect(ON_THE_WAY);
        if !this.wants_json {
            let url = this.stage.hub().url("pull/");
            assert_eq!(this.stdout, format!("{url}{}\n", this.pull().number), "stdout");
        }
        this
    }

    /// The pull request is open, ready for review and truly green.
    #[track_caller]
    pub fn ready(self) -> Self {
        let this = self.reached("ready");
        let pull = this.pull();
        assert!(pull.is_open() && !pull.draft, "not ready for review: {pull:?}");
        this.stage.hub().judge_green(pull.number);
        this
    }

    #[track_caller]
    pub fn merged(self) -> Self {
        let this = self.reached("merged");
        this.stage.expect(MERGING);
        assert!(this.pull().is_merged(), "not merged: {:?}", this.pull());
        this
    }

    #[track_caller]
    fn fell_short(self, code: i32, outcome: &str, cause: &str) -> Self {
        self.stage.expect(ON_THE_WAY).expect(&[Op::MakeDraft]);
        self.ended(code, outcome, cause)
    }

    #[track_caller]
    pub fn failed(self, cause: &str) -> Self {
        self.fell_short(1, "failed", cause)
    }

    #[track_caller]
    pub fn needs_attention(self, cause: &str) -> Self {
        self.fell_short(3, "needs-attention", cause)
    }

    /// 130 for SIGINT, and 143 for SIGTERM.
    #[track_caller]
    pub fn interrupted(self, code: i32) -> Self {
        self.fell_short(code, "interrupted", "")
    }

    #[track_caller]
    pub fn killed(self) -> Self {
        assert_eq!(self.code, None, "the exit status");
        self.stage.expect(ON_THE_WAY);
        self
    }

    /// Expects no write.
    #[track_caller]
    pub fn refused(self, cause: &str) -> Self {
        self.ended(2, "refused", cause)
    }
}
