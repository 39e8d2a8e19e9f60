//! Waits for the agents' reports on each request, and removes from them what the fuzzer must not learn from.

use std::rc::Rc;

use spanfuzz_agents::{Agents, OpenTrace, TraceWait, acknowledged};
use spanfuzz_observation::Exchange;
use tokio::time::Instant;

use crate::redact::{MAX_KEPT_BODY, Redactor};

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
}

pub struct TraceCollector {
    pub agents: Rc<Agents>,
    pub redactor: Redactor,
    /// Whether edges that have no block of their own are removed.
    pub blocks_only: bool,
}

impl TraceCollector {
    /// Completes an exchange with its trace, and truncates its response body.
    pub async fn collect(&self, exchange: &mut Exchange, pending: PendingTrace<'_>, wait: TraceWait) {
        pending.await_delivery(exchange).await;
        let mut promised = Vec::new();
        if let Ok(response) = &mut exchange.response {
            promised = acknowledged(response.headers.iter().map(|(name, value)| (&**name, &**value)));
            if response.body.len() > MAX_KEPT_BODY {
                response.body = response.body[..MAX_KEPT_BODY].into();
            }
        }
        exchange.trace = pending.trace.close(promised, pending.responded_at, wait).await;
        for span in &mut exchange.trace.spans {
            if self.blocks_only {
                let edges = self.agents.edges().borrow();
                span.edges.retain(|&(edge, _)| !edges.is_implicit(edge));
            }
            let is_secret = |operand: &[u8]| self.redactor.contains_credential(operand);
            span.comparisons.retain(|it| !is_secret(&it.left) && !is_secret(&it.right));
        }
    }
}
