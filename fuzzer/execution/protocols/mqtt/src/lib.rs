//! Publishes messages to an MQTT broker.
//!
//! A step's path is the topic, its headers are the properties, and its body is the payload.

mod client;
mod connection;
mod message;
mod packet;
#[cfg(test)]
mod tests;

use std::time::Duration;

use spanfuzz_ir::ProtocolId;
use spanfuzz_transport::{Protocol, ProtocolClient, Scheme, Target};

use crate::client::Client;
pub use crate::packet::{Reason, Version, read_fixed_header};

pub struct Mqtt;

impl Protocol for Mqtt {
    fn id(&self) -> ProtocolId {
        ProtocolId::Mqtt
    }

    fn schemes(&self) -> &[Scheme] {
        const { &[Scheme::plain("mqtt", 1883).with_query(), Scheme::secure("mqtts", 8883).with_query()] }
    }

    fn client(&self, target: Target, timeout: Duration) -> Box<dyn ProtocolClient> {
        Box::new(Client::new(target, timeout))
    }
}
