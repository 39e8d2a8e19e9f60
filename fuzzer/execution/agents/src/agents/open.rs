//! One request's trace, from its tag until it is settled.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use super::{Agents, Settings, Waiting};
use crate::{Tag, frame};
use spanfuzz_observation::Trace;

/// How long a message may take through its broker and its subscriber. No protocol says whether it has one.
const DELIVERY: Duration = Duration::from_millis(300);

/// How sure to be that a trace has no span that nobody promised.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TraceWait {
    /// Look for such spans only behind a call that was not acknowledged.
    Quick,
    Thorough,
}

/// A trace whose reports are being collected.
pub struct OpenTrace<'a> {
    pub(super) agents: &'a Agents,
    pub(super) tag: Tag,
    /// When more links than this have been lost, there is no use in waiting.
    pub(super) losses: u64,
}

impl OpenTrace<'_> {
    pub fn tag(&self) -> Tag {
        self.tag
    }

    /// Tells the agents that this message, which has no room for a tag, is about to be published.
    pub async fn announce(&self, topic: &[u8], payload: &[u8]) {
        self.agents.tell(&frame::expect(topic, payload, self.tag)).await;
    }

    /// Waits until a subscriber has handled the message that was published at `sent`, or no longer may.
    pub async fn delivery(&self, sent: Instant) {
        if !self.agents.names.is_empty() {
            let _ = timeout_at(sent + DELIVERY, self.until(|trace| !trace.spans.is_empty())).await;
        }
    }

    /// Waits until the trace is settled, or until the deadline that began when its request was `answered`.
    pub async fn close(self, acknowledged: Vec<u64>, answered: Instant, care: TraceWait) -> Trace {
        if self.agents.names.is_empty() {
            return Trace::default();
        }
        self.with(|waiting| waiting.trace.acknowledged = acknowledged);
        let Settings { deadline, linger, .. } = self.agents.settings;
        let mut limit = answered + deadline;
        let mut settled = std::pin::pin!(self.settle(care));
        if timeout_at(limit, &mut settled).await.is_err() && self.with(|waiting| waiting.trace.is_working()) {
            limit += linger;
            let _ = timeout_at(limit, settled).await;
        }
        self.with(|waiting| std::mem::take(&mut waiting.trace))
    }

    async fn settle(&self, care: TraceWait) {
        let (mut spans_before_sync, mut may_deliver) = (None, true);
        loop {
            self.until(|trace| trace.is_complete() && !trace.is_working()).await;
            if self.agents.losses() > self.losses {
                return;
            }
            if may_deliver && self.with(|waiting| waiting.trace.has_undelivered_message()) {
                may_deliver =
                    timeout(DELIVERY, self.until(|trace| !trace.has_undelivered_message())).await.is_ok();
                continue;
            }
            let (spans, blind) =
                self.with(|Waiting { trace, .. }| (trace.spans.len(), trace.has_blind_call()));
            if spans_before_sync.replace(spans) == Some(spans) || (care == TraceWait::Quick && !blind) {
                return;
            }
            self.agents.sync().await;
        }
    }

    async fn until(&self, holds: impl Fn(&Trace) -> bool) {
        poll_fn(|context| {
            self.with(|Waiting { trace, waker }| {
                if holds(trace) || self.agents.losses() > self.losses {
                    return Poll::Ready(());
                }
                *waker = Some(context.waker().clone());
                Poll::Pending
            })
        })
        .await;
    }

    fn with<T>(&self, action: impl FnOnce(&mut Waiting) -> T) -> T {
        action(self.agents.open.borrow_mut().entry(self.tag.serial).or_default())
    }
}

impl Drop for OpenTrace<'_> {
    fn drop(&mut self) {
        self.agents.open.borrow_mut().remove(&self.tag.serial);
    }
}
