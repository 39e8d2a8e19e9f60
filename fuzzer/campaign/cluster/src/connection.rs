//! The task behind the NATS client. It loops over reading, sending and taking traffic, and reconnects after any error.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use futures_util::future::try_join_all;
use tokio::sync::mpsc::Sender;
use tokio::time::sleep;

use crate::access::BrokerAccess;
use crate::error::Error;
use crate::event::{BrokerEvent, Envelope};
use crate::frame::Head;
use crate::outbox::Outbox;
use crate::stream::{BATCH, NatsError, Position, Stream, Topic, fetch};
use crate::traffic::{TrafficQueue, TrafficState, Unacknowledged};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// How many messages are sent concurrently.
const WINDOW: usize = 32;

/// The broker deletes a consumer that has not fetched anything for this long.
const CONSUMER_TIMEOUT: Duration = Duration::from_secs(120);

/// The state that the task shares with the client.
#[derive(Clone, Default)]
pub struct Shared(Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    pub outbox: Outbox,
    pub traffic: TrafficState,
    pub is_sync_requested: bool,
}

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Connection {
    access: BrokerAccess,
    topic: Topic,
    shared: Shared,
    events: Sender<BrokerEvent>,
    /// The last message that was read.
    position: Option<Position>,
    is_new_stream: bool,
    visits: Unacknowledged,
    is_disconnected: bool,
    is_sync_pending: bool,
}

/// Messages are not acknowledged, so a loss is detected by comparing `received` with the broker's own count.
struct Reader {
    consumer: PullConsumer,
    received: u64,
}

impl Connection {
    pub fn new(access: BrokerAccess, topic: Topic, shared: Shared, events: Sender<BrokerEvent>) -> Self {
        Self {
            access,
            topic,
            shared,
            events,
            position: None,
            is_new_stream: false,
            visits: Unacknowledged::new(),
            is_disconnected: false,
            is_sync_pending: false,
        }
    }

    pub async fn run(mut self) {
        loop {
            // A sync only fails on a connection that was made after it was requested.
            let was_sync_pending = self.poll_sync_request();
            let Err(error) = self.connect_and_work().await;
            if !self.is_disconnected {
                self.is_disconnected = true;
                let error = error.downcast().map_or_else(|why| self.access.unreachable(why), |error| *error);
                self.emit(BrokerEvent::Notice(format!("{}; going on without it for now", error.cause())))
                    .await;
            }
            if was_sync_pending && std::mem::take(&mut self.is_sync_pending) {
                self.emit(BrokerEvent::SyncFailed).await;
            }
            if !self.poll_sync_request() {
                sleep(RETRY_INTERVAL.mul_f64(0.5 + fastrand::f64())).await;
            }
        }
    }

    async fn connect_and_work(&mut self) -> Result<Infallible, NatsError> {
        let client = self.access.connect().await.map_err(Box::<Error>::new)?;
        let stream = Stream::open(&client, self.access.campaign(), self.topic).await?;
        let mut reader = match self.topic {
            Topic::Messages => Some(self.open_reader(&stream).await?),
            Topic::Traffic => None,
        };
        let mut queue = TrafficQueue::new(&client, self.access.campaign());
        loop {
            let is_syncing = self.poll_sync_request();
            // Reading comes first, so that this node does not send what another has already sent.
            if let Some(reader) = &mut reader {
                self.read_to_end(&stream, reader).await?;
            }
            // This is read before sending, so a visit is acknowledged only after its results are stored.
            let traffic = self.shared.lock().traffic;
            let has_sent = self.send_outbox(&stream).await?;
            if self.shared.lock().outbox.take_resend_needed() {
                let is_new_stream = std::mem::take(&mut self.is_new_stream);
                self.emit(BrokerEvent::ResendNeeded { is_new_stream }).await;
            }
            self.serve_traffic(&mut queue, traffic).await?;

            if std::mem::take(&mut self.is_disconnected) {
                self.emit(BrokerEvent::Notice(format!("the broker at {} is reachable again", self.access)))
                    .await;
            }
            // A node reads once more after it has sent, so nodes that stop together receive each other's data.
            if is_syncing && !has_sent {
                self.is_sync_pending = false;
                self.emit(BrokerEvent::Synced).await;
            }
            if !self.poll_sync_request() {
                sleep(POLL_INTERVAL).await;
            }
        }
    }

    /// Takes a new sync request from the client, and returns whether a sync is pending.
    fn poll_sync_request(&mut self) -> bool {
        self.is_sync_pending |= std::mem::take(&mut self.shared.lock().is_sync_requested);
        self.is_sync_pending
    }

    /// Continues where the last connection stopped, or from the start if the broker has lost its data since.
    async fn open_reader(&mut self, stream: &Stream) -> Result<Reader, NatsError> {
        let end = stream.end();
        let sequence = match self.position {
            Some(read) if read.stream_created == end.stream_created && read.sequence <= end.sequence => {
                read.sequence
            }
            earlier => {
                self.is_new_stream = earlier.is_some();
                self.shared.lock().outbox.forget_stored();
                0
            }
        };
        self.position = Some(Position { sequence, ..end });
        let config = pull::Config {
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: sequence + 1 },
            ack_policy: AckPolicy::None,
            inactive_threshold: CONSUMER_TIMEOUT,
            memory_storage: true,
            num_replicas: 1,
            ..pull::Config::default()
        };
        Ok(Reader { consumer: stream.consume_heads(config).await?, received: 0 })
    }

    async fn read_to_end(&mut self, stream: &Stream, reader: &mut Reader) -> Result<(), NatsError> {
        const LOSS: &str = "messages were lost in transit";
        loop {
            let heads = fetch(&reader.consumer, BATCH).await?;
            for message in &heads {
                let info = message.info()?;
                reader.received += 1;
                if info.consumer_sequence != reader.received {
                    return Err(LOSS.into());
                }
                let key = stream.key(message);
                let known = self.shared.lock().outbox.stored_digest(key);
                let body = match Head::parse(&message.payload) {
                    Ok(head) if Some(head.digest) == known => None,
                    Ok(head) => Some(stream.read_body(key, head).await?),
                    Err(error) => Some(Err(error)),
                };
                match body {
                    Some(Ok(body)) => {
                        self.shared.lock().outbox.mark_stored(key, &body);
                        self.emit(BrokerEvent::Message(Envelope { name: stream.name(message), body })).await;
                    }
                    Some(Err(error)) => self.emit(BrokerEvent::skipped(&stream.name(message), error)).await,
                    None => {}
                }
                self.position = Some(Position { sequence: info.stream_sequence, ..stream.end() });
            }
            if heads.len() < BATCH {
                let delivered = reader.consumer.info().await?.delivered.consumer_sequence;
                return if delivered == reader.received { Ok(()) } else { Err(LOSS.into()) };
            }
        }
    }

    /// Sends as many messages as are queued now, and returns whether there were any.
    async fn send_outbox(&self, stream: &Stream) -> Result<bool, NatsError> {
        let waiting = self.shared.lock().outbox.len();
        for _ in 0..waiting.div_ceil(WINDOW) {
            let messages = self.shared.lock().outbox.peek(WINDOW);
            let sent = messages.iter().map(|message| async {
                stream.put(&message.key, &message.body).await?;
                let outbox = &mut self.shared.lock().outbox;
                outbox.mark_sent(message);
                if self.topic == Topic::Messages {
                    outbox.mark_stored(&message.key, &message.body);
                }
                Ok::<_, NatsError>(())
            });
            try_join_all(sent).await?;
        }
        Ok(waiting > 0)
    }

    async fn serve_traffic(
        &mut self,
        queue: &mut TrafficQueue,
        state: TrafficState,
    ) -> Result<(), NatsError> {
        match state {
            TrafficState::Working => queue.keep_alive(&self.visits).await?,
            TrafficState::Idle | TrafficState::Done => {
                queue.release(&mut self.visits, state == TrafficState::Done).await?;
                self.change_traffic_state(state, TrafficState::Idle);
            }
            TrafficState::Ready => {
                let batch = queue.take_batch(&mut self.visits).await?;
                let is_wanted =
                    !self.visits.is_empty() && self.change_traffic_state(state, TrafficState::Working);
                for notice in batch.skipped {
                    self.emit(notice).await;
                }
                if is_wanted {
                    self.emit(BrokerEvent::Traffic(batch.visits)).await;
                }
            }
        }
        Ok(())
    }

    /// Returns false, and changes nothing, if the client has set another state in the meantime.
    fn change_traffic_state(&self, from: TrafficState, to: TrafficState) -> bool {
        let mut shared = self.shared.lock();
        let is_unchanged = shared.traffic == from;
        if is_unchanged {
            shared.traffic = to;
        }
        is_unchanged
    }

    async fn emit(&self, event: BrokerEvent) {
        // The receiver outlives this task.
        let _ = self.events.send(event).await;
    }
}
