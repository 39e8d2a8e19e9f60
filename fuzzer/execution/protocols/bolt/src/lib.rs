//! Calls SOFA Bolt services.
//!
//! A step's path is the request's class, its headers are the header map, and its body is the object in Hessian 2.

mod call;
mod client;
pub mod frame;
mod response;

use std::time::Duration;

use spanfuzz_ir::ProtocolId;
use spanfuzz_transport::{Protocol, ProtocolClient, Scheme, Target};

use crate::client::Client;
pub use crate::response::to_response;

pub struct Bolt;

impl Protocol for Bolt {
    fn id(&self) -> ProtocolId {
        ProtocolId::Bolt
    }

    fn schemes(&self) -> &[Scheme] {
        const { &[Scheme::plain("bolt", 12200)] }
    }

    fn client(&self, target: Target, timeout: Duration) -> Box<dyn ProtocolClient> {
        Box::new(Client::new(target, timeout))
    }
}
