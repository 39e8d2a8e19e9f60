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
