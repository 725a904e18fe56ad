//! Finding out how things stand: in git, on the pull request and in CI.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::Driver;
use crate::ci::check::{Check, CheckKey, Listing, State};
use crate::ci::expected::{Arrival, Expected};
use crate::ci::inherited::{Blame, blame};
use crate::ci::pace::Durations;
use crate::ci::survey::{Survey, own_run};
use crate::ci::verdict::Judgement;
use crate::ci::workflow::Action;
use crate::git::Tips;
use crate::github::{Look, PullRef, PullStatus, Seen};
use crate::ids::Sha;
use crate::report::story;
use crate::run::assess::{Assessment, Sight, assess};
use crate::run::event::Event;
use crate::run::facts::{Failure, Local, Origin, Tip, Watch};
use crate::run::plan::Role;

/// How far back a check's last result on the Base branch is sought, in widening steps.
const BASE_DEPTHS: [usize; 3] = [1, 8, 30];

/// A head, and the pull request's events that we caused on it.
type Occasion = (Sha, Vec<Action>);

/// What need not be worked out again at each look.
#[derive(Default)]
pub struct Memory {
    survey: Option<(Rc<Survey>, Durations)>,
    expected: Option<(Occasion, Rc<Expected>)>,
    first_seen: HashMap<(Sha, CheckKey), Timestamp>,
    blamed: Blamed,
}

/// Whose the failures are. It holds for one head, until its CI finishes or starts again.
#[derive(Default)]
struct Blamed {
    of: Option<(Sha, bool)>,
    checks: HashMap<CheckKey, Blame>,
    /// Earlier commits of the Base branch whose CI has ended.
    settled: HashMap<Sha, Listing>,
}

impl Driver {
    /// The head as last observed. Only steps that follow `Prepare` ask.
    pub(super) fn head(&self) -> Sha {
        self.facts.local.as_ref().expect("the worktree is ready").head.clone()
    }

    pub(super) fn pull(&self) -> Result<PullRef> {
        self.run
            .progress()
            .pull
            .clone()
            .ok_or_else(|| anyhow::anyhow!("there is no pull request yet"))
    }

    /// Sets the worktree's head against the tips, with no network.
    pub(super) async fn observe(&mut self) -> Result<()> {
        let (repo, head) = (&self.run.repo, self.worktree.head().await?);
        let tip = async |sha: &Sha| {
            let merged = repo.contains(&head, sha).await?;
            let conflicts = !merged && !repo.trial_merge(&head, sha).await?.conflicts.is_empty();
            anyhow::Ok(Tip { sha: sha.clone(), merged, conflicts })
        };
        let base = tip(&self.tips.base).await?;
        let root =
            if self.tips.root == base.sha { base.clone() } else { tip(&self.tips.root).await? };
        let known = self.run.progress().on_origin.clone();
        let origin = match self.tips.branch.clone() {
            None => Origin::NoBranch,
            Some(tip) if tip == head => Origin::Same,
            Some(tip) if !repo.contains(&tip, known.as_ref().unwrap_or(&tip)).await? => {
                Origin::Rewritten(tip)
            }
            Some(tip) if repo.contains(&head, &tip).await? => Origin::Behind,
            Some(tip) => Origin::Foreign(tip),
        };
        self.facts.local =
            Some(Local { conflict: self.worktree.conflict().await?, head, origin, base, root });
        Ok(())
    }

    /// Reads origin and the pull request anew.
    pub(super) async fn refresh(&mut self) -> Result<()> {
        self.run.tracker.step("fetching");
        let number = self.run.progress().pull.as_ref().map(|pull| pull.number);
        let status = futures::future::OptionFuture::from(
            number.map(|number| self.github().pull_status(number)),
        );
        let (tips, status) = futures::join!(self.run.repo.fetch(&self.wanted), status);
        self.facts.pull = status.transpose()?;
        (self.facts.stale, self.facts.watch) = (false, None);
        if !self.is_taken_away() {
            self.tips = tips?;
            if self.facts.local.is_some() {
                self.observe().await?;
            }
        }
        Ok(())
    }

    pub(super) fn is_taken_away(&self) -> bool {
        self.facts
            .pull
            .as_ref()
            .is_some_and(|pull| crate::run::next::taken_away(&self.run.state(), pull).is_some())
    }

    pub(super) async fn survey(&mut self) -> Result<Rc<Survey>> {
        if let Some((survey, _)) = &self.ci.survey {
            return Ok(Rc::clone(survey));
        }
        let survey = self
            .run
            .context
            .survey(&self.run.plan.base, &self.run.plan.root, &self.tips.root)
            .await?;
        self.facts.window = survey.durations.longest();
        self.ci.survey = Some((Rc::clone(&survey), survey.durations.clone()));
        Ok(survey)
    }

    pub(super) async fn look(&mut self, after: Duration) -> Result<()> {
        let (run, head) = (Rc::clone(&self.run), self.head());
        let green = self.facts.watch.as_ref().is_some_and(|watch| watch.judgement.verdict.passes());
        run.tracker.step(&match &self.facts.pull {
            Some(pull) if pull.queued => "in the merge queue".to_owned(),
            _ if green && self.facts.validating => "waiting for the Completion gate".to_owned(),
            _ => format!("watching CI on {}", head.short()),
        });
        let look = Look { pull: self.pull()?.number, head: head.clone() };
        let seen = async {
            let validated = async {
                while !self.validation.as_ref().is_some_and(|(_, task)| task.is_finished()) {
                    run.validated.notified().await;
                }
            };
            tokio::select! {
                seen = run.context.poll.look(look, after, run.settings.ci.poll_min) => Some(seen),
                () = validated => None,
                _ = run.context.stop.wait() => None,
            }
        };
        // A look with no pause is about to change what the comment would say.
        let comment = futures::future::OptionFuture::from(
            (!after.is_zero()).then(|| self.update_comment(None)),
        );
        let (Some(seen), _) = futures::join!(seen, comment) else { return Ok(()) };
        self.take_in(seen?).await
    }

    /// Makes facts of one look at the head.
    pub(super) async fn take_in(&mut self, Seen { pull, listing }: Seen) -> Result<()> {
        let (run, head) = (Rc::clone(&self.run), self.head());
        // GitHub's tips only say when to fetch. What git then finds is the truth.
        let branch_moved = pull.branch_tip != self.tips.branch;
        let base_moved = pull.base_tip.clone().filter(|tip| *tip != self.tips.base);
        let draft = pull.draft;
        self.notice_readying(&pull)?;
        self.facts.pull = Some(pull);
        if self.is_taken_away() {
            return Ok(());
        }
        let watch = self.judge(head, listing, draft).await?;
        // Only an Inherited failure makes a Ticket care where the Spec's Base branch is.
        let root_matters = run.plan.root != run.plan.base
            && watch.judgement.is_finished()
            && !watch.failures.is_empty();
        let tips = match base_moved {
            _ if branch_moved || root_matters => run.repo.fetch(&self.wanted).await?,
            Some(base) => run.repo.catch_up(&self.wanted, &self.tips, &base).await?,
            None => self.tips.clone(),
        };
        self.facts.watch = Some(watch);
        self.follow_tips(tips).await
    }

    /// When a person marks the pull request ready, what its CI skipped as a draft proves nothing.
    fn notice_readying(&self, status: &PullStatus) -> Result<()> {
        let (known, head) = (self.pull()?, self.head());
        let PullStatus { drafted_at, readied_at, draft, .. } = *status;
        if draft || readied_at <= known.readied_at {
            return Ok(());
        }
        let pushed_since = (self.run.progress().heads.get(&head)).is_some_and(|head| {
            head.pushed_over.is_some()
                && Some(head.since) > readied_at.map(|at| at + Duration::from_secs(1))
        });
        self.run.record(Event::Readying { head: (!pushed_since).then_some(head) })?;
        self.run.record(Event::Readied { pull: PullRef { drafted_at, readied_at, ..known } })
    }

    pub(super) async fn follow_tips(&mut self, tips: Tips) -> Result<()> {
        if std::mem::replace(&mut self.tips, tips) != self.tips {
            self.observe().await?;
        }
        Ok(())
    }

    async fn judge(&mut self, head: Sha, listing: Listing, is_draft: bool) -> Result<Watch> {
        let (run, pull, now) = (Rc::clone(&self.run), self.pull()?, Timestamp::now());
        let record = run.progress().heads.get(&head).cloned();
        let expected = self.expected(&head, record.as_ref()).await?;
        let Some((_, durations)) = &mut self.ci.survey else {
            bail!("CI was judged with no survey")
        };
        durations.learn(&listing);
        let sight = Sight {
            head: &head,
            listing: &listing,
            pull: &pull,
            is_draft,
            expected: &expected,
            durations,
            own_run: own_run(),
        };
        let Assessment { judgement, pause, news } =
            assess(&sight, &run.state(), &run.settings.ci, now);
        run.tracker.detail(&story::tally(&judgement));
        if let Some(event) = news {
            run.record(event)?;
        }
        let failures = self.failures(&head, &judgement, now).await?;
        Ok(Watch { head, listing, judgement, failures, pause })
    }

    async fn expected(
        &mut self,
        head: &Sha,
        record: Option<&crate::run::state::Head>,
    ) -> Result<Rc<Expected>> {
        let key = (head.clone(), record.map(|record| record.actions.clone()).unwrap_or_default());
        if let Some((_, expected)) = self.ci.expected.as_ref().filter(|(known, _)| *known == key) {
            return Ok(Rc::clone(expected));
        }
        let survey = self.survey().await?;
        let (repo, plan) = (&self.run.repo, &self.run.plan);
        let changed = repo.changed(&repo.merge_base(&self.tips.base, &[head]).await?, head).await?;
        let pushed = match record.and_then(|record| record.pushed_over.as_ref()) {
            Some(Some(before)) => Some(repo.changed(before, head).await?),
            Some(None) => Some(changed.clone()),
            None => None,
        };
        let branch = plan.fork.is_none().then(|| plan.branch.clone());
        let arrival =
            Arrival { branch, base: plan.base.clone(), actions: key.1.clone(), changed, pushed };
        let expected = Rc::new(survey.expected(repo, head, &self.tips.base, &arrival).await?);
        self.ci.expected = Some((key, Rc::clone(&expected)));
        Ok(expected)
    }

    /// Each failure with whose it is. The Base branch is asked again when there is a new failure,
    /// while it is undecided, and once all has finished.
    async fn failures(
        &mut self,
        head: &Sha,
        judgement: &Judgement,
        now: Timestamp,
    ) -> Result<Vec<Failure>> {
        let failed: Vec<&Check> = judgement.with(State::Failed).collect();
        let of = Some((head.clone(), judgement.is_finished()));
        if self.ci.blamed.of != of {
            self.ci.blamed = Blamed { of, ..Blamed::default() };
        }
        if !failed.iter().all(|check| is_decided(self.ci.blamed.checks.get(&check.key))) {
            self.ci.blamed.checks = self.blame(head, &failed).await?;
        }
        let mut failure = |check: &Check| {
            let seen = *self.ci.first_seen.entry((head.clone(), check.key.clone())).or_insert(now);
            // GitHub rounds its times down to the second.
            let since =
                check.finished.map_or(seen, |finished| seen.min(finished + Duration::from_secs(1)));
            Failure {
                check: check.clone(),
                blame: self.ci.blamed.checks[&check.key].clone(),
                since,
            }
        };
        Ok(failed.into_iter().map(&mut failure).collect())
    }

    async fn blame(&mut self, head: &Sha, failed: &[&Check]) -> Result<HashMap<CheckKey, Blame>> {
        let (run, settled) = (&self.run, &mut self.ci.blamed.settled);
        let merged_in = run.repo.merge_base(&self.tips.root, &[head]).await?;
        let lineage = run.repo.lineage(&merged_in, BASE_DEPTHS[2]).await?;
        let verdict = |check: &Check, history: &[(Sha, Listing)]| match &run.plan.role {
            Role::BaseFix { mends } if mends.iter().any(|mended| mended.key == check.key) => {
                Some(Blame::Own)
            }
            _ => blame(check, history),
        };
        let mut history: Vec<(Sha, Listing)> = Vec::new();
        for depth in BASE_DEPTHS {
            // Nothing before a check's last result matters.
            let has_result = |check: &&Check| {
                history.chunks(1).any(|commit| is_decided(verdict(check, commit).as_ref()))
            };
            if failed.iter().all(has_result) {
                break;
            }
            let more = &lineage[history.len()..depth.min(lineage.len())];
            let unread: Vec<Sha> =
                more.iter().filter(|commit| !settled.contains_key(commit)).cloned().collect();
            let listings = run.context.github.history(&unread).await?;
            settled.extend(unread.into_iter().zip(listings));
            history.extend(more.iter().map(|commit| (commit.clone(), settled[commit].clone())));
            settled.retain(|commit, listing| *commit != merged_in && listing.is_finished());
        }
        Ok(failed
            .iter()
            .map(|check| (check.key.clone(), verdict(check, &history).unwrap_or(Blame::Own)))
            .collect())
    }
}

fn is_decided(blame: Option<&Blame>) -> bool {
    matches!(blame, Some(Blame::Own | Blame::Inherited(_)))
}
