//! Divides the recorded traffic among the nodes.
//!
//! Each message is one user's visit, and all nodes pull from the same consumer. So a whole visit goes to whichever
//! node is ready, and nobody needs a list of the nodes. If that node falls silent, the visit goes to another.

use std::time::{Duration, Instant};

use async_nats::jetstream::AckKind;
use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::{Client, RequestErrorKind, Subject};

use crate::event::{BrokerEvent, Envelope};
use crate::frame::Head;
use crate::stream::{NatsError, Stream, Topic, fetch};

/// How many visits a node takes at once. With several, the importer is better at telling IDs from route segments.
const VISITS_PER_BATCH: usize = 8;

const ACK_TIMEOUT: Duration = Duration::from_secs(10);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(2);

/// A visit is dropped when this many nodes have failed to finish it.
const MAX_DELIVERIES: i64 = 10;

/// What a node is doing with the recorded traffic.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum TrafficState {
    /// The node wants no visits, and returns those that it has.
    #[default]
    Idle,
    Ready,
    /// The node has visits, which no other node receives while this one is alive.
    Working,
    /// The node has finished its visits, so they can be acknowledged.
    Done,
}

/// The reply subjects of the visits that this node has taken. They stay valid across connections.
pub type Unacknowledged = Vec<Subject>;

#[derive(Default)]
pub struct Batch {
    pub visits: Vec<Envelope>,
    /// A notice for each message that could not be read.
    pub skipped: Vec<BrokerEvent>,
}

pub struct TrafficQueue {
    client: Client,
    campaign: String,
    /// This is opened when it is first needed.
    source: Option<(Stream, PullConsumer)>,
    last_ack: Instant,
}

impl TrafficQueue {
    pub fn new(client: &Client, campaign: &str) -> Self {
        Self { client: client.clone(), campaign: campaign.into(), source: None, last_ack: Instant::now() }
    }

    pub async fn take_batch(&mut self, taken: &mut Unacknowledged) -> Result<Batch, NatsError> {
        let mut batch = Batch::default();
        // The stream reserves space on the broker, so only a recorder creates it.
        if self.source.is_none() && Topic::Traffic.exists(&self.client, &self.campaign).await? {
            let stream = Stream::open(&self.client, &self.campaign, Topic::Traffic).await?;
            let config = pull::Config {
                durable_name: Some("boxes".into()),
                ack_policy: AckPolicy::Explicit,
                ack_wait: ACK_TIMEOUT,
                max_deliver: MAX_DELIVERIES,
                max_ack_pending: -1,
                ..pull::Config::default()
            };
            let consumer = stream.consume_heads(config).await?;
            self.source = Some((stream, consumer));
        }
        let Some((stream, consumer)) = &self.source else { return Ok(batch) };
        let heads = fetch(consumer, VISITS_PER_BATCH).await?;
        for message in &heads {
            let body = match Head::parse(&message.payload) {
                Ok(head) => stream.read_body(stream.key(message), head).await?,
                Err(error) => Err(error),
            };
            match body {
                Ok(body) => batch.visits.push(Envelope { name: stream.name(message), body }),
                Err(error) => batch.skipped.push(BrokerEvent::skipped(&stream.name(message), error)),
            }
        }
        *taken = heads.iter().filter_map(|message| message.reply.clone()).collect();
        Ok(batch)
    }

    /// Tells the broker from time to time that this node is still working on its visits.
    pub async fn keep_alive(&mut self, taken: &Unacknowledged) -> Result<(), NatsError> {
        if self.last_ack.elapsed() >= KEEP_ALIVE_INTERVAL {
            self.acknowledge(taken, AckKind::Progress).await?;
        }
        Ok(())
    }

    /// Acknowledges the visits if they are done, and otherwise returns them to the queue.
    pub async fn release(&mut self, taken: &mut Unacknowledged, is_done: bool) -> Result<(), NatsError> {
        self.acknowledge(taken, if is_done { AckKind::Ack } else { AckKind::Nak(None) }).await?;
        taken.clear();
        Ok(())
    }

    async fn acknowledge(&mut self, taken: &Unacknowledged, kind: AckKind) -> Result<(), NatsError> {
        self.last_ack = Instant::now();
        for subject in taken {
            // With no responder, the broker has lost the consumer, and there is nothing left to acknowledge.
            if let Err(error) = self.client.request(subject.clone(), kind.into()).await
                && error.kind() != RequestErrorKind::NoResponders
            {
                return Err(error.into());
            }
        }
        Ok(())
    }
}
