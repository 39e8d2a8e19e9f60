//! The client of each target, whatever its protocol, and whether the targets can be reached.

use std::cell::Cell;
use std::time::Duration;

use spanfuzz_agents::OpenTrace;
use spanfuzz_ir::ProtocolId;
use spanfuzz_protocols::{Error, Failure, ProtocolClient, Protocols, Request, Response, Target, Value};

use crate::setup::Setup;

pub struct Client(Box<dyn ProtocolClient>);

impl Client {
    pub fn open(protocols: &Protocols, target: &Target, timeout: Duration) -> Result<Self, Error> {
        protocols.client(target, timeout).map(Self)
    }

    /// Checks that the target accepts connections, without sending a request.
    pub async fn reach(&self) -> Result<(), Error> {
        self.0.reach().await
    }

    pub(crate) fn wrong_protocol(&self) -> Option<Error> {
        self.0.wrong_protocol()
    }

    pub(crate) fn rebase(&self, request: &mut Request) {
        self.0.rebase(request);
    }

    /// Sends a request with the trace's tag. If the tag may get lost, the agents are first told what to look for.
    pub(crate) async fn send(
        &self,
        request: &Request,
        tree: &Value,
        trace: &OpenTrace<'_>,
    ) -> Result<Response, Failure> {
        if let Some(message) = self.0.untagged(request) {
            // Boxing this rare future keeps every other request's future small.
            Box::pin(trace.announce(&message.topic, &message.payload)).await;
        }
        self.0.send(request, tree, trace.tag()).await
    }
}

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
