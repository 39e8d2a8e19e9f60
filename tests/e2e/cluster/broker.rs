//! A real nats-server on loopback.

use std::process::Command;

use async_nats::jetstream::{self, Context};

use super::process::Process;
use crate::harness::Workspace;

pub struct Broker {
    pub address: String,
    _work: Workspace,
    _process: Process,
}

impl Broker {
    pub fn start() -> Self {
        Self::with(Workspace::new(), "")
    }

    /// `config` is added to that of a server with JetStream. It may name files of `work`.
    pub fn with(work: Workspace, config: &str) -> Self {
        Self::configured(work, &format!("jetstream {{ store_dir: store }}\n{config}"))
    }

    pub fn configured(work: Workspace, config: &str) -> Self {
        work.write("nats.conf", format!("listen: \"127.0.0.1:-1\"\n{config}\n"));
        let mut command = Command::new("nats-server");
        let process = Process::spawn(command.args(["-c", "nats.conf"]).current_dir(work.path("")));
        process.await_output("Server is ready");
        let output = process.output();
        let address = output.split("client connections on ").nth(1).unwrap().lines().next().unwrap().into();
        Self { address, _work: work, _process: process }
    }

    /// Returns the flags that join the test campaign on this broker.
    pub fn flags(&self) -> String {
        format!("--cluster nats://{} --campaign test", self.address)
    }

    pub fn ask<T>(&self, question: impl AsyncFnOnce(Context) -> T) -> T {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            question(jetstream::new(async_nats::connect(&self.address).await.unwrap())).await
        })
    }

    /// Stores a message as the first part of a multi-part message.
    pub fn publish(&self, topic: &str, key: &str, message: &[u8]) {
        let subject = format!("spanfuzz.test.{topic}.head.{key}");
        self.ask(async |context| {
            context.publish(subject, message.to_vec().into()).await.unwrap().await.unwrap()
        });
    }

    /// Returns how many visits have been delivered to nodes, and how many of those are not yet acknowledged.
    pub fn visits(&self) -> (u64, usize) {
        self.ask(async |context| {
            let info =
                context.get_stream("spanfuzz-traffic-test").await.ok()?.consumer_info("boxes").await.ok()?;
            Some((info.delivered.consumer_sequence, info.num_ack_pending))
        })
        .unwrap_or_default()
    }
}
