//! Calls gRPC services, and fetches their schemas by server reflection.
//!
//! A step carries the descriptors of its method, so the client needs no other schema to send it.

mod client;
mod connection;
mod metadata;
mod outcome;
mod reflection;

use std::time::Duration;

use spanfuzz_ir::ProtocolId;
use spanfuzz_transport::{Protocol, ProtocolClient, Scheme, Target};

pub use crate::client::Client;
pub use crate::reflection::{Error, reflect, reflect_methods};

// SHIM: from here to `Grpc`, with the dependency on spanfuzz-proto.
pub use spanfuzz_proto::*;
pub const PROVOKED: &str = "spanfuzz-provoked";
pub async fn seeds_by_reflection(
    target: &Target,
    headers: &[(spanfuzz_ir::Text, spanfuzz_ir::Text)],
    timeout: Duration,
) -> Result<Vec<spanfuzz_ir::Sequence>, Error> {
    Ok(seeds(&reflect_methods(target, headers, timeout).await?))
}
impl Client {
    pub async fn send(
        &self,
        request: &spanfuzz_ir::http::Request,
        tree: &spanfuzz_ir::Value,
        tag: &[(&str, String)],
    ) -> Result<spanfuzz_ir::http::Response, spanfuzz_observation::Failure> {
        self.call(request, tree, tag).await
    }
}

pub struct Grpc;

impl Protocol for Grpc {
    fn id(&self) -> ProtocolId {
        ProtocolId::Grpc
    }

    fn schemes(&self) -> &[Scheme] {
        const { &[Scheme::plain("grpc", 80), Scheme::secure("grpcs", 443)] }
    }

    fn client(&self, target: Target, timeout: Duration) -> Box<dyn ProtocolClient> {
        Box::new(Client::new(target, timeout))
    }
}
