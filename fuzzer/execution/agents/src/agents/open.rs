//! One request's trace, from when it is tagged until all of its reports have arrived.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use spanfuzz_observation::Trace;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Agents, PendingTrace, Settings};
use crate::{Tag, frame};

/// How long a message may take to pass through the broker and its subscriber. No protocol reveals whether there is
/// a subscriber.
const DELIVERY_TIMEOUT: Duration = Duration::from_millis(300);

/// How long a handler has to notice that its response was closed early.
const STREAM_TIMEOUT: Duration = Duration::from_millis(500);

/// How thoroughly to wait for spans that no acknowledgement has announced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TraceWait {
    /// Look for such spans only after a call that was not acknowledged.
    Quick,
    /// Always look for them.
    Thorough,
}

/// A trace whose reports are being collected.
pub struct OpenTrace<'a> {
    pub(super) agents: &'a Agents,
    pub(super) tag: Tag,
    /// The number of lost links when the trace was opened. If that grows, there is no point in waiting.
    pub(super) losses: u64,
}

impl OpenTrace<'_> {
    pub fn tag(&self) -> Tag {
        self.tag
    }

    /// Tells the agents that this message, which cannot carry a tag, is about to be published.
    pub async fn announce(&self, topic: &[u8], payload: &[u8]) {
        self.agents.broadcast(&frame::expect(topic, payload, self.tag)).await;
    }

    /// Waits until a subscriber has handled the message that was published at `sent`, or until that times out.
    pub async fn wait_for_delivery(&self, sent: Instant) {
        if !self.agents.hosts.is_empty() {
            let _ = timeout_at(sent + DELIVERY_TIMEOUT, self.until(|trace| !trace.spans.is_empty())).await;
        }
    }

    /// Waits until the handlers of a request that the fuzzer gave up on have ended, or until `limit`. No
    /// acknowledgement has announced their spans, so [`Self::close`] would not wait for them.
    pub async fn wait_for_abandoned(&self, limit: Instant) {
        if !self.agents.hosts.is_empty() {
            let _ = timeout_at(limit, self.until(Trace::has_all_abandoned_spans)).await;
        }
    }

    /// Waits until all reports have arrived, or until the deadline. The deadline is counted from the time of the
    /// response.
    pub async fn close(self, acknowledged: Vec<u64>, responded: Instant, wait: TraceWait) -> Trace {
        if self.agents.hosts.is_empty() {
            return Trace::default();
        }
        self.with(|pending| pending.trace.acknowledged = self.agents.new_acks(acknowledged));
        let Settings { deadline, linger, .. } = self.agents.settings;
        let mut limit = responded + deadline;
        let mut settled = std::pin::pin!(self.settle(wait));
        if timeout_at(limit, &mut settled).await.is_err() && self.with(|pending| pending.trace.is_working()) {
            limit += linger;
            let _ = timeout_at(limit, settled).await;
        }
        let trace = self.with(|pending| std::mem::take(&mut pending.trace));
        self.agents.used_acks.borrow_mut().insert_calls(&trace);
        trace
    }

    /// Like `close`, for a response that was not read to its end. The handler of a stream may never end, so it is
    /// given little time, and a report that is still missing is no longer expected.
    pub async fn close_stream(self, acknowledged: Vec<u64>, responded: Instant) -> Trace {
        if self.agents.hosts.is_empty() {
            return Trace::default();
        }
        self.with(|pending| pending.trace.acknowledged = acknowledged);
        let limit = responded + self.agents.settings.deadline.min(STREAM_TIMEOUT);
        let _ = timeout_at(limit, self.settle(TraceWait::Quick)).await;
        let mut trace = self.with(|pending| std::mem::take(&mut pending.trace));
        let reported: Vec<u64> = trace.spans.iter().map(|span| span.id).collect();
        trace.acknowledged.retain(|span| reported.contains(span));
        for call in trace.spans.iter_mut().flat_map(|span| &mut span.calls) {
            if !reported.contains(&call.ack) {
                call.ack = 0;
            }
        }
        trace
    }

    async fn settle(&self, wait: TraceWait) {
        let mut spans_before_sync = None;
        let mut may_deliver = true;
        loop {
            self.until(|trace| trace.is_complete() && !trace.is_working()).await;
            if self.agents.losses() > self.losses {
                return;
            }
            if may_deliver && self.with(|pending| pending.trace.has_undelivered_message()) {
                may_deliver = timeout(DELIVERY_TIMEOUT, self.until(|trace| !trace.has_undelivered_message()))
                    .await
                    .is_ok();
                continue;
            }
            let (spans, may_miss_spans) =
                self.with(|PendingTrace { trace, .. }| (trace.spans.len(), trace.has_unacknowledged_call()));
            if spans_before_sync.replace(spans) == Some(spans)
                || (wait == TraceWait::Quick && !may_miss_spans)
            {
                return;
            }
            self.agents.sync().await;
        }
    }

    async fn until(&self, condition: impl Fn(&Trace) -> bool) {
        poll_fn(|context| {
            self.with(|PendingTrace { trace, waker }| {
                self.agents.used_acks.borrow_mut().discard_from_calls(trace);
                if condition(trace) || self.agents.losses() > self.losses {
                    return Poll::Ready(());
                }
                *waker = Some(context.waker().clone());
                Poll::Pending
            })
        })
        .await;
    }

    fn with<T>(&self, action: impl FnOnce(&mut PendingTrace) -> T) -> T {
        action(self.agents.open.borrow_mut().entry(self.tag.serial).or_default())
    }
}

impl Drop for OpenTrace<'_> {
    fn drop(&mut self) {
        self.agents.open.borrow_mut().remove(&self.tag.serial);
    }
}
