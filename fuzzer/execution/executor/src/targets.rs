//! The client of each target, and whether the targets can be reached.

use std::cell::Cell;

use spanfuzz_ir::ProtocolId;

use crate::clients::Client;
use crate::error::Error;
use crate::setup::Setup;

pub struct Targets {
    clients: Vec<(ProtocolId, Client)>,
    /// Set when a connection fails, and cleared when a probe succeeds.
    pub needs_probe: Cell<bool>,
}

impl Targets {
    pub async fn connect(setup: &Setup) -> Result<Self, Error> {
        let mut clients = Vec::new();
        for target in setup.targets() {
            let client = Client::open(&setup.protocols, target, setup.timeout)?;
            client.reach().await?;
            clients.push((target.protocol(), client));
        }
        Ok(Self { clients, needs_probe: Cell::new(false) })
    }

    pub fn client(&self, protocol: ProtocolId) -> Option<&Client> {
        self.clients.iter().find(|(id, _)| *id == protocol).map(|(_, client)| client)
    }

    /// Checks that every target accepts a connection.
    pub async fn probe(&self) -> Result<(), Error> {
        self.needs_probe.set(true);
        for (_, client) in &self.clients {
            client.reach().await?;
        }
        self.needs_probe.set(false);
        Ok(())
    }
}
