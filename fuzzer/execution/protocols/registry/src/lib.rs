//! The registry of the protocols that steps can be sent with.
//!
//! To add a protocol, implement [`Protocol`] and [`ProtocolClient`], and pass it to [`Protocols::register`]. This
//! crate re-exports the types that those traits use. `tests/custom.rs` is a complete example.

use std::sync::Arc;
use std::time::Duration;

pub use spanfuzz_ir::http::{Request, Response};
pub use spanfuzz_ir::{ProtocolId, ProtocolInfo, ProtocolKind, RequestView, Value};
pub use spanfuzz_observation::Failure;
pub use spanfuzz_transport::{
    Error, LocalFuture, MAX_BODY, Protocol, ProtocolClient, Scheme, Stream, Tag, Target, Tls,
    UntaggedMessage, is_quiet,
};

/// Clones share the protocols. The default has HTTP, gRPC, MQTT and Bolt.
#[derive(Clone)]
pub struct Protocols(Vec<Arc<dyn Protocol>>);

impl Default for Protocols {
    fn default() -> Self {
        let mut protocols = Self(Vec::new());
        protocols.register(spanfuzz_http::Http);
        protocols.register(spanfuzz_grpc::Grpc);
        protocols.register(spanfuzz_mqtt::Mqtt);
        protocols.register(spanfuzz_bolt::Bolt);
        protocols
    }
}

impl Protocols {
    /// Adds a protocol. It replaces any registered protocol with the same ID.
    pub fn register(&mut self, protocol: impl Protocol) {
        self.0.retain(|other| other.id() != protocol.id());
        self.0.push(Arc::new(protocol));
    }

    /// Parses a target's URL. Its scheme selects the protocol.
    pub fn target(&self, url: &str, tls: &Tls) -> Result<Target, Error> {
        Target::parse(url, tls, &self.0)
    }

    /// Creates a client for a target, without connecting. `timeout` limits each connection attempt, and each request.
    pub fn client(&self, target: &Target, timeout: Duration) -> Result<Box<dyn ProtocolClient>, Error> {
        match self.0.iter().find(|protocol| protocol.id() == target.protocol()) {
            Some(protocol) => Ok(protocol.client(target.clone(), timeout)),
            None => Err(Error::Url { url: target.to_string(), why: "its protocol is not registered".into() }),
        }
    }
}
