//! The one poll of GitHub that all Runs of the process share.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep_until};

use crate::github::{self, GitHub, Look, Seen};

/// More heads than this in one query risk GitHub's limit of ten seconds.
const BATCH: usize = 25;

/// Points that may be spent ahead of time, so that a near result is seen at once.
const BURST: u32 = 200;

#[derive(Default)]
pub struct Poll {
    waiting: RefCell<Vec<Waiter>>,
    joined: Notify,
}

struct Waiter {
    look: Look,
    due: Instant,
    /// The time that each point of quota buys before the next look.
    per_point: Duration,
    reply: oneshot::Sender<github::Result<Seen>>,
}

impl Poll {
    pub fn start(github: Rc<GitHub>) -> Rc<Self> {
        let poll = Rc::new(Self::default());
        tokio::task::spawn_local(Rc::clone(&poll).serve(github));
        poll
    }

    /// Looks after `pause`, or sooner if another Run's look can take this one along.
    pub async fn look(
        &self,
        look: Look,
        pause: Duration,
        poll_min: Duration,
    ) -> github::Result<Seen> {
        let (reply, seen) = oneshot::channel();
        let waiter =
            Waiter { look, due: Instant::now() + pause, per_point: poll_min * 3 / 2, reply };
        self.waiting.borrow_mut().push(waiter);
        self.joined.notify_one();
        seen.await.expect("the poll outlives the Runs")
    }

    async fn serve(self: Rc<Self>, github: Rc<GitHub>) {
        let (mut rested, mut paid_off) = (Instant::now(), Instant::now());
        loop {
            let Some(due) = self.first_due() else {
                self.joined.notified().await;
                continue;
            };
            if Instant::now() < due.max(rested) {
                tokio::select! {
                    () = sleep_until(due.max(rested)) => {}
                    () = self.joined.notified() => {}
                }
                continue;
            }
            let count = self.waiting.borrow().len().min(BATCH);
            let batch: Vec<Waiter> = self.waiting.borrow_mut().drain(..count).collect();
            let looks: Vec<Look> = batch.iter().map(|waiter| waiter.look.clone()).collect();
            let began = Instant::now();
            let seen = github.look(&looks).await;
            // However many heads and checks there are, polling takes under half of the hourly quota.
            let price = github.price(seen.iter().flatten().map(|seen| &seen.listing));
            let per_point = batch[0].per_point;
            paid_off = paid_off.max(began) + per_point * price;
            let owed = (paid_off - began).saturating_sub(per_point * BURST);
            rested = began + if count > 1 { owed.max(per_point) } else { owed };
            let answers = match seen {
                Ok(seen) => seen.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error); count],
            };
            for (waiter, answer) in batch.into_iter().zip(answers) {
                // A Run that has stopped waiting needs no answer.
                let _ = waiter.reply.send(answer);
            }
        }
    }

    fn first_due(&self) -> Option<Instant> {
        let mut waiting = self.waiting.borrow_mut();
        waiting.retain(|waiter| !waiter.reply.is_closed());
        waiting.sort_by_key(|waiter| waiter.due);
        waiting.first().map(|waiter| waiter.due)
    }
}
