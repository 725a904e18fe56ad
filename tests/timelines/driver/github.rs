//! The steps that look at CI and ask things of GitHub.

use std::time::Duration;

use thirdshift::ci::check;
use thirdshift::ci::expected::Arrival;
use thirdshift::ci::inherited::{Blame, blame};
use thirdshift::ci::pace::Durations;
use thirdshift::github::PullState;
use thirdshift::ids::WorkflowRunId;
use thirdshift::run::assess::{Assessment, Sight, assess};
use thirdshift::run::event::{Event, MergeAnswer};
use thirdshift::run::facts::{Failure, Watch};

use super::{Done, Driver};
use crate::luck::Trouble::*;
use crate::luck::{Time, moment};
use crate::world::{WINDOW, sha};

impl Driver {
    /// A look may always come late, so those that would find nothing new are thinned out.
    fn pause(&mut self, after: Duration) {
        let (now, after) = (self.world.now, after.as_secs_f64().ceil() as Time);
        let validated = self.memory.validation.as_ref().map(|(ends, _)| *ends);
        let change = self.world.ci.next_change(self.head, now).min(self.world.next_deed());
        let change = validated.map_or(change, |ends| ends.min(change)).saturating_sub(now);
        let late = change.min(60 + 3 * self.memory.quiet_for);
        let pause = if after == 0 { 0 } else { after.max(late) };
        self.memory.quiet_for = if pause < change { self.memory.quiet_for + pause } else { 0 };
        self.world.wait(pause);
    }

    pub(super) fn look(&mut self, after: Duration) -> Done {
        self.pause(after);
        self.connect();
        let (head, now, world) = (sha(self.head), moment(self.world.now), &mut self.world);
        let (status, listing) =
            (world.pull_status(), world.ci.listing(&mut world.luck, self.head, world.now));
        let (is_draft, is_open) = (status.draft, status.state == PullState::Open);
        self.facts.pull = Some(status);
        if !is_open {
            return Ok(());
        }
        self.facts.window = Duration::from_secs(WINDOW);
        let progress = &self.state.progress;
        let occasion = (
            self.head,
            progress.heads.get(&head).map(|head| head.actions.clone()).unwrap_or_default(),
        );
        self.memory.expected.take_if(|(known, _)| *known != occasion);
        let (_, expected) = self.memory.expected.get_or_insert_with(|| {
            let arrival = Arrival {
                branch: Some("topic".into()),
                base: "main".into(),
                actions: occasion.1.clone(),
                changed: vec!["file".into()],
                pushed: None,
            };
            (occasion, world.ci.expected(&arrival))
        });
        let pull = progress.pull.as_ref().expect("there is a pull request");
        let durations = &Durations::default();
        let sight = Sight {
            head: &head,
            listing: &listing,
            pull,
            is_draft,
            expected,
            durations,
            own_run: None,
        };
        let Assessment { judgement, pause, news } =
            assess(&sight, &self.state, &self.settings.ci, now);
        let failure = |check: &check::Check| Failure {
            blame: blame(check, &world.base_history(world.commits[self.head]))
                .unwrap_or(Blame::Own),
            since: moment(
                *self.memory.first_seen.entry((self.head, check.key.clone())).or_insert(world.now),
            ),
            check: check.clone(),
        };
        let failures = judgement.with(check::State::Failed).map(failure).collect();
        if let Some(event) = news {
            self.record(event)?;
        }
        self.facts.watch = Some(Watch { head, listing, judgement, failures, pause });
        if (self.memory.base, self.memory.branch) != (self.world.base_tip(), self.world.branch) {
            self.fetch();
        }
        Ok(())
    }

    pub(super) fn ask_rerun(&mut self, run: WorkflowRunId) -> Done {
        let head = sha(self.head);
        self.record(Event::RerunAsked { head: head.clone(), run })?;
        self.facts.watch = None;
        let world = &mut self.world;
        if world.luck.once(LostRerunRequest, 1) || world.luck.often(ManyLostRerunRequests, 1) {
            return Ok(());
        }
        let refusal = world.luck.often(RerunRefused, 2).then(|| "no".to_owned());
        if refusal.is_none() && world.ci.rerun(&mut world.luck, run, world.now) {
            self.reruns.push(run);
        }
        if world.luck.has(LostReplies) {
            return Ok(());
        }
        self.record(Event::RerunAnswered { head, run, refusal })
    }

    pub(super) fn merge(&mut self, head: usize) -> Done {
        self.connect();
        if (self.memory.base, self.memory.branch) != (self.world.base_tip(), self.world.branch) {
            self.fetch();
            return Ok(());
        }
        self.record(Event::MergeAsked { head: sha(head) })?;
        let world = &mut self.world;
        let refused = world.luck.has(MergeRefused) || world.luck.once(SlowToMerge, 2);
        let (has_queue, leaves) = (world.has_queue, world.now + 1 + world.luck.up_to(200));
        let lost = world.luck.has(LostReplies);
        let answer = match world.open_pull().filter(|pull| !refused && !pull.draft) {
            None => MergeAnswer::Refused(String::new()),
            Some(pull) if has_queue => {
                pull.queued = Some((head, leaves));
                MergeAnswer::Queued
            }
            Some(_) => {
                world.merge(head);
                if lost { MergeAnswer::Unclear(String::new()) } else { MergeAnswer::Accepted }
            }
        };
        (self.facts.pull, self.facts.watch) = (Some(world.pull_status()), None);
        let settled = matches!(answer, MergeAnswer::Accepted | MergeAnswer::Queued);
        self.record(Event::MergeAnswered { answer })?;
        self.world.wait(if settled { 0 } else { 6 });
        Ok(())
    }
}
