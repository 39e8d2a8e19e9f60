//! The executor's client for one target, whatever its protocol.

use std::time::Duration;

use spanfuzz_agents::OpenTrace;
pub use spanfuzz_protocols::Protocols;
use spanfuzz_protocols::{Error, Failure, ProtocolClient, Request, Response, Target, Value};

pub struct Client(Box<dyn ProtocolClient>);

impl Client {
    pub fn open(protocols: &Protocols, target: &Target, timeout: Duration) -> Result<Self, Error> {
        protocols.client(target, timeout).map(Self)
    }

    /// Checks that the target accepts connections, without sending a request.
    pub async fn reach(&self) -> Result<(), Error> {
        self.0.reach().await
    }

    pub(crate) fn rebase(&self, request: &mut Request) {
        self.0.rebase(request);
    }

    /// Sends a request with the trace's tag. If the tag may get lost, the agents are first told what to look for.
    pub(crate) async fn send(
        &self,
        request: &Request,
        tree: &Value,
        trace: &OpenTrace<'_>,
    ) -> Result<Response, Failure> {
        if let Some(message) = self.0.untagged(request) {
            // Boxing this rare future keeps every other request's future small.
            Box::pin(trace.announce(&message.topic, &message.payload)).await;
        }
        self.0.send(request, tree, trace.tag()).await
    }
}
