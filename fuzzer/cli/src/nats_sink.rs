//! Connects the recorder to a cluster, so that a running campaign receives recorded traffic as seeds.

use std::time::Duration;

use spanfuzz_cluster::{BrokerAccess, BrokerEvent, NatsClient, OutgoingMessage};
use spanfuzz_record::{Sink, Visit};

use crate::failure::Failure;

struct NatsSink(NatsClient);

pub fn connect(access: &BrokerAccess) -> Result<Box<dyn Sink>, Failure> {
    access.probe()?;
    let client = NatsClient::for_recorder(access)
        .map_err(|error| Failure::input(format!("cannot publish: {error}")))?;
    Ok(Box::new(NatsSink(client)))
}

impl Sink for NatsSink {
    fn enqueue(&mut self, visit: Visit) -> bool {
        self.0.post(OutgoingMessage { key: visit.name, body: visit.text.into(), replaces: true })
    }

    fn poll(&mut self, time: Duration, warn: &dyn Fn(&str)) -> bool {
        self.0.work(time);
        while let Some(event) = self.0.take() {
            if let BrokerEvent::Notice(text) = &event {
                warn(text);
            } else if matches!(event, BrokerEvent::SyncFailed) {
                return false;
            }
        }
        true
    }

    fn flush(&mut self) {
        self.0.sync();
    }

    fn pending(&self) -> usize {
        self.0.waiting()
    }
}
