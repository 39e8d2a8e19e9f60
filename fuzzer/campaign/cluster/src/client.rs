//! The interface to the broker. No call here waits for the network, so a broker outage delays nothing.
//!
//! The client has no thread of its own, because the launcher forks.

use std::io;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{self, Receiver};
use tokio::time::sleep;

use crate::access::BrokerAccess;
use crate::connection::{Connection, Shared};
use crate::event::BrokerEvent;
use crate::outbox::OutgoingMessage;
use crate::stream::Topic;
use crate::traffic::TrafficState;

/// Reading from the broker pauses while this many events wait to be taken.
const MAX_EVENTS: usize = 128;

pub struct NatsClient {
    shared: Shared,
    events: Receiver<BrokerEvent>,
    /// This is only `None` while the client is being dropped.
    runtime: Option<Runtime>,
}

impl NatsClient {
    /// Creates a client that reads the campaign's messages from the start, and posts to the same stream.
    pub fn for_node(access: &BrokerAccess) -> io::Result<Self> {
        Self::new(access, Topic::Messages)
    }

    /// Creates a client that posts to the campaign's traffic stream, and reads nothing.
    pub fn for_recorder(access: &BrokerAccess) -> io::Result<Self> {
        Self::new(access, Topic::Traffic)
    }

    fn new(access: &BrokerAccess, topic: Topic) -> io::Result<Self> {
        let (sender, events) = mpsc::channel(MAX_EVENTS);
        let shared = Shared::default();
        let runtime = Builder::new_current_thread().enable_all().build()?;
        runtime.spawn(Connection::new(access.clone(), topic, shared.clone(), sender).run());
        Ok(Self { shared, events, runtime: Some(runtime) })
    }

    /// Runs the connection on this thread for a while. It makes no progress at any other time.
    pub fn work(&self, time: Duration) {
        if let Some(runtime) = &self.runtime {
            runtime.block_on(async { sleep(time).await });
        }
    }

    /// Queues a message, and returns whether the outbox had room for it.
    pub fn post(&self, message: OutgoingMessage) -> bool {
        self.shared.lock().outbox.add(message)
    }

    /// Returns how many queued messages the broker has not stored yet.
    pub fn waiting(&self) -> usize {
        self.shared.lock().outbox.len()
    }

    pub fn take(&mut self) -> Option<BrokerEvent> {
        self.events.try_recv().ok()
    }

    /// Requests a sync, which ends with one [`BrokerEvent::Synced`] or [`BrokerEvent::SyncFailed`].
    pub fn sync(&self) {
        self.shared.lock().is_sync_requested = true;
    }

    pub fn traffic_state(&self) -> TrafficState {
        self.shared.lock().traffic
    }

    pub fn set_traffic_state(&self, state: TrafficState) {
        self.shared.lock().traffic = state;
    }
}

impl Drop for NatsClient {
    /// A DNS lookup cannot be cancelled, so this does not wait for the runtime to finish.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
