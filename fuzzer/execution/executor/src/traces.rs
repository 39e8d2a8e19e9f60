//! Waits for the agents' reports on a request.

use spanfuzz_agents::{OpenTrace, TraceWait, acknowledged};
use spanfuzz_observation::Exchange;
use tokio::time::Instant;

use crate::redact::MAX_KEPT_BODY;

/// The trace of a request whose response has come. Its reports may still be on their way.
pub struct PendingTrace<'a> {
    pub trace: OpenTrace<'a>,
    pub responded_at: Instant,
}

impl PendingTrace<'_> {
    /// A broker acknowledges a message before its subscriber has handled it. This waits for the subscriber.
    pub async fn await_delivery(&self, exchange: &Exchange) {
        if exchange.is_delivered() {
            self.trace.wait_for_delivery(self.responded_at).await;
        }
    }

    /// Completes an exchange with its trace, and truncates its response body.
    pub async fn collect(self, exchange: &mut Exchange, wait: TraceWait) {
        self.await_delivery(exchange).await;
        let mut ended_at = self.responded_at;
        if exchange.timed_out() {
            // The handler is still running, and may yet panic, often because we hung up. It gets as long again.
            let limit = self.responded_at + exchange.took;
            self.trace.wait_for_abandoned(limit).await;
            ended_at = Instant::now().min(limit);
        }
        let mut promised = Vec::new();
        if let Ok(response) = &mut exchange.response {
            promised = acknowledged(response.headers.iter().map(|(name, value)| (&**name, &**value)));
            if response.body.len() > MAX_KEPT_BODY {
                response.body = response.body[..MAX_KEPT_BODY].into();
            }
        }
        exchange.trace = if exchange.was_truncated {
            self.trace.close_stream(promised, ended_at).await
        } else {
            self.trace.close(promised, ended_at, wait).await
        };
    }
}
