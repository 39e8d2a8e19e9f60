//! Sends steps as HTTP/1.1 requests.

mod client;
mod http2;
mod reader;
mod streams;

use std::time::Duration;

use spanfuzz_ir::ProtocolId;
use spanfuzz_transport::{Protocol, ProtocolClient, Scheme, Target};

pub use crate::client::Client;
pub use crate::reader::Reader;

pub struct Http;

impl Protocol for Http {
    fn id(&self) -> ProtocolId {
        ProtocolId::Http
    }

    fn schemes(&self) -> &[Scheme] {
        const { &[Scheme::plain("http", 80), Scheme::secure("https", 443)] }
    }

    fn client(&self, target: Target, timeout: Duration) -> Box<dyn ProtocolClient> {
        Box::new(Client::new(target, timeout))
    }
}
