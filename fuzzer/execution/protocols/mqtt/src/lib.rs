//! Publishes to an MQTT broker, and records its messages.
//!
//! A step's path is the topic, its headers are the properties, and its body is the payload.

mod client;
mod connection;
mod message;
mod packet;
mod relay;
#[cfg(test)]
mod tests;

pub use client::Client;
pub use packet::Reason;
pub use relay::{forward, relay};
