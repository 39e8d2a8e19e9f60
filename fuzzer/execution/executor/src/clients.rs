//! One client for each protocol that has a target.

use std::time::Duration;

use spanfuzz_agents::OpenTrace;
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{ProtocolId, Value};
use spanfuzz_observation::Failure;
use spanfuzz_transport::{Error, Target};

pub enum Client {
    Http(spanfuzz_transport::Client),
    Grpc(spanfuzz_grpc::Client),
    Mqtt(spanfuzz_mqtt::Client),
    Bolt(spanfuzz_bolt::Client),
}

impl Client {
    pub fn new(target: Target, patience: Duration) -> Self {
        match target.protocol() {
            ProtocolId::Http => Self::Http(spanfuzz_transport::Client::new(target, patience)),
            ProtocolId::Grpc => Self::Grpc(spanfuzz_grpc::Client::new(target, patience)),
            ProtocolId::Mqtt => Self::Mqtt(spanfuzz_mqtt::Client::new(target, patience)),
            ProtocolId::Bolt => Self::Bolt(spanfuzz_bolt::Client::new(target, patience)),
        }
    }

    /// Checks that the target accepts connections, without sending a request.
    pub async fn reach(&self) -> Result<(), Error> {
        match self {
            Self::Http(client) => client.reach().await,
            Self::Grpc(client) => client.reach().await,
            Self::Mqtt(client) => client.reach().await,
            Self::Bolt(client) => client.reach().await,
        }
    }

    pub(crate) fn rebase(&self, request: &mut Request) {
        if let Self::Http(client) = self {
            client.target().rebase(&mut request.target);
        }
    }

    /// The others are boxed, so that an HTTP step's future stays small.
    pub(crate) async fn send(
        &self,
        request: &Request,
        tree: &Value,
        trace: &OpenTrace<'_>,
    ) -> Result<Response, Failure> {
        let tag = trace.tag();
        match self {
            Self::Http(client) => client.send(request, &tag.header_lines()).await,
            Self::Grpc(client) => Box::pin(client.send(request, tree, &tag.headers())).await,
            Self::Bolt(client) => Box::pin(client.send(request, tree, &tag.headers())).await,
            Self::Mqtt(client) => {
                if let Some((topic, payload)) = client.untagged(request) {
                    Box::pin(trace.announce(&topic, &payload)).await;
                }
                Box::pin(client.send(request, tree, &tag.headers())).await
            }
        }
    }
}
