//! Names the protocol that a step is sent with.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ProtocolId {
    Http,
    Grpc,
    Mqtt,
    Bolt,
}

impl ProtocolId {
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Grpc => "grpc",
            Self::Mqtt => "mqtt",
            Self::Bolt => "bolt",
        }
    }
}
