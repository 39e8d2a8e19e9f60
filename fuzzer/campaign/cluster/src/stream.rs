//! One JetStream stream of a campaign, which keeps the latest frame under each key.
//!
//! A frame's parts are stored before its head, and readers only consume heads. So a sender that dies halfway leaves
//! nothing that anyone reads.

use std::time::Duration;

use async_nats::Client;
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::context::{GetStreamError, GetStreamErrorKind};
use async_nats::jetstream::stream::{Config, LastRawMessageErrorKind};
use async_nats::jetstream::{self, Context, Message};
use futures_util::StreamExt;
use tokio::time::timeout;

use crate::frame::{self, FrameError, Head};

/// A broker that does not respond within this time counts as unreachable.
const TIMEOUT: Duration = Duration::from_secs(5);

/// With [`BATCH`], this keeps a reader well under the 64 MiB that a broker buffers for a slow connection.
const MAX_MESSAGE: usize = 256 << 10;
pub const BATCH: usize = 128;
const MAX_PARTS: usize = 8192;

const MAX_TRAFFIC_AGE: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_TRAFFIC_BYTES: i64 = 256 << 20;

/// Any such error ends the connection. The next connection continues after the last message that arrived.
pub type NatsError = async_nats::Error;

#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    Messages,
    Traffic,
}

/// A message's place in a stream. The creation time tells a stream from one that was deleted and created again.
#[derive(Clone, Copy)]
pub struct Position {
    pub stream_created: i128,
    pub sequence: u64,
}

pub struct Stream {
    client: Client,
    context: Context,
    stream: jetstream::stream::Stream,
    prefix: String,
}

impl Topic {
    fn name(self) -> &'static str {
        match self {
            Self::Messages => "news",
            Self::Traffic => "traffic",
        }
    }

    pub async fn exists(self, client: &Client, campaign: &str) -> Result<bool, GetStreamError> {
        let Err(error) = context(client).get_stream(self.stream_name(campaign)).await else {
            return Ok(true);
        };
        match error.kind() {
            GetStreamErrorKind::JetStream(cause) if cause.code() == 404 => Ok(false),
            _ => Err(error),
        }
    }

    fn stream_name(self, campaign: &str) -> String {
        format!("spanfuzz-{}-{campaign}", self.name())
    }
}

impl Stream {
    /// Creates the stream if necessary. An existing stream keeps the settings that its operator gave it.
    pub async fn open(client: &Client, campaign: &str, topic: Topic) -> Result<Self, NatsError> {
        let prefix = format!("spanfuzz.{campaign}.{}", topic.name());
        let mut config = Config {
            name: topic.stream_name(campaign),
            subjects: vec![format!("{prefix}.>")],
            max_messages_per_subject: 1,
            ..Config::default()
        };
        if topic == Topic::Traffic {
            config.max_age = MAX_TRAFFIC_AGE;
            config.max_bytes = MAX_TRAFFIC_BYTES;
        }
        let context = context(client);
        let stream = context.get_or_create_stream(config).await?;
        Ok(Self { client: client.clone(), context, stream, prefix })
    }

    /// Returns the position of the last message at the time when the stream was opened.
    pub fn end(&self) -> Position {
        let info = self.stream.cached_info();
        Position { stream_created: info.created.unix_timestamp_nanos(), sequence: info.state.last_sequence }
    }

    /// Returns once the broker has stored the whole frame.
    pub async fn put(&self, key: &str, body: &[u8]) -> Result<(), NatsError> {
        let (head, parts) = frame::split(body, self.client.max_payload().min(MAX_MESSAGE));
        for (number, part) in parts.enumerate() {
            self.store(self.part_subject(key, number), part.into()).await?;
        }
        self.store(format!("{}.head.{key}", self.prefix), head).await
    }

    async fn store(&self, subject: String, message: Vec<u8>) -> Result<(), NatsError> {
        self.context.publish(subject, message.into()).await?.await?;
        Ok(())
    }

    fn part_subject(&self, key: &str, number: usize) -> String {
        format!("{}.part.{key}.{number}", self.prefix)
    }

    pub async fn consume_heads(&self, config: pull::Config) -> Result<PullConsumer, NatsError> {
        let config = pull::Config { filter_subject: format!("{}.head.>", self.prefix), ..config };
        Ok(match config.durable_name.clone() {
            Some(name) => self.stream.get_or_create_consumer(&name, config).await?,
            None => self.stream.create_consumer(config).await?,
        })
    }

    pub fn key<'a>(&self, head: &'a Message) -> &'a str {
        head.subject.get(self.prefix.len() + ".head.".len()..).unwrap_or_default()
    }

    /// Fetches the remaining parts of a frame. The outer error is the connection's, and the inner one the frame's.
    pub async fn read_body(
        &self,
        key: &str,
        mut head: Head,
    ) -> Result<Result<Vec<u8>, FrameError>, NatsError> {
        use LastRawMessageErrorKind::{InvalidSubject, JetStream, NoMessageFound};
        for number in 0..MAX_PARTS {
            if !head.is_incomplete() {
                break;
            }
            match self.stream.get_last_raw_message_by_subject(&self.part_subject(key, number)).await {
                Ok(part) => head.add(&part.payload),
                Err(error) => match error.kind() {
                    NoMessageFound | InvalidSubject => break,
                    JetStream(cause) if cause.code() < 500 => break,
                    _ => return Err(error.into()),
                },
            }
        }
        Ok(head.into_body())
    }

    /// Names a message so that an operator can find it on the broker.
    pub fn name(&self, head: &Message) -> String {
        let number = head.info().map_or(0, |info| info.stream_sequence);
        format!("message {number} of {}", self.stream.cached_info().config.name)
    }
}

fn context(client: &Client) -> Context {
    let mut context = jetstream::new(client.clone());
    context.set_timeout(TIMEOUT);
    context
}

/// Returns the heads that are available now, without waiting for new ones.
pub async fn fetch(consumer: &PullConsumer, limit: usize) -> Result<Vec<Message>, NatsError> {
    let mut batch = consumer.fetch().max_messages(limit).messages().await?;
    let mut heads = Vec::new();
    while let Some(head) = timeout(TIMEOUT, batch.next()).await.map_err(|_| "timed out")? {
        heads.push(head?);
    }
    Ok(heads)
}
