// SHIM: this whole file, with the dependency on spanfuzz-cluster. `NatsSink` belongs in cli.

use std::time::Duration;

use spanfuzz_cluster::{Access, Arrival, NatsClient, Post};
use spanfuzz_protobuf::Method;
use spanfuzz_transport::Target;

use crate::{Config, Error, Recorder, Sink, Visit};

/// Publishes recorded visits to a campaign's stream.
struct NatsSink(NatsClient);

impl Sink for NatsSink {
    fn enqueue(&mut self, visit: Visit) -> bool {
        self.0.post(Post { key: visit.name, body: visit.text.into(), replaces: true })
    }

    fn poll(&mut self, time: Duration, warn: &dyn Fn(&str)) -> bool {
        self.0.work(time);
        while let Some(arrival) = self.0.take() {
            if let Arrival::Notice(text) = &arrival {
                warn(text);
            } else if matches!(arrival, Arrival::Failed) {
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

pub struct Options {
    pub listen: String,
    pub target: Target,
    pub out: Option<std::path::PathBuf>,
    pub campaign: Option<Access>,
    pub sample: f64,
    pub drop: Vec<String>,
    pub relay: Option<Vec<Method>>,
}

pub fn grpc_relay(_: Target, methods: Vec<Method>) -> Vec<Method> {
    methods
}

impl Recorder {
    pub async fn bind(options: Options, warn: impl Fn(&str) + Send + 'static) -> Result<Self, Error> {
        let Options { listen, target, out, campaign, sample, drop, relay } = options;
        let client = campaign.as_ref().map(NatsClient::for_recorder).transpose().map_err(Error::Publish)?;
        let sink = client.map(|client| Box::new(NatsSink(client)) as Box<dyn Sink>);
        Self::new(
            Config { listen, target, out, sink, sample, drop, methods: relay.unwrap_or_default() },
            warn,
        )
        .await
    }
}
