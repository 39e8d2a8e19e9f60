//! One stream of a campaign, which holds the latest parcel under each key.
//!
//! A parcel's parts are stored before its head, and readers follow only the heads. So a sender that dies half way
//! leaves nothing that anyone reads.

use std::time::Duration;

use async_nats::Client;
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::context::{GetStreamError, GetStreamErrorKind};
use async_nats::jetstream::stream::{Config, LastRawMessageErrorKind};
use async_nats::jetstream::{self, Context, Message};
use futures_util::StreamExt;
use tokio::time::timeout;

use crate::Access;
use crate::parcel::{self, Flaw, Head};

/// A broker that is silent for this long is taken to be gone.
const PATIENCE: Duration = Duration::from_secs(5);

/// With [`BATCH`], this keeps a reader well under the 64 MiB that a broker holds for a slow connection.
const MAX_MESSAGE: usize = 256 << 10;
pub const BATCH: usize = 128;
const MAX_PARTS: usize = 8192;

const TRAFFIC_AGE: Duration = Duration::from_secs(24 * 60 * 60);
const TRAFFIC_BYTES: i64 = 256 << 20;

/// What ends a connection. The next one starts from what is known to have arrived.
pub type Trouble = async_nats::Error;

#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    ClusterMessage,
    Traffic,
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
            Self::ClusterMessage => "news",
            Self::Traffic => "traffic",
        }
    }

    pub async fn exists(self, client: &Client, access: &Access) -> Result<bool, GetStreamError> {
        match context(client).get_stream(self.stream(access)).await.map_err(|error| (error.kind(), error)) {
            Ok(_) => Ok(true),
            Err((GetStreamErrorKind::JetStream(refusal), _)) if refusal.code() == 404 => Ok(false),
            Err((_, error)) => Err(error),
        }
    }

    fn stream(self, access: &Access) -> String {
        format!("spanfuzz-{}-{}", self.name(), access.campaign())
    }
}

impl Stream {
    /// A stream that exists keeps the settings that its operator gave it.
    pub async fn open(client: &Client, access: &Access, topic: Topic) -> Result<Self, Trouble> {
        let prefix = format!("spanfuzz.{}.{}", access.campaign(), topic.name());
        let mut config = Config {
            name: topic.stream(access),
            subjects: vec![format!("{prefix}.>")],
            max_messages_per_subject: 1,
            ..Config::default()
        };
        if topic == Topic::Traffic {
            (config.max_age, config.max_bytes) = (TRAFFIC_AGE, TRAFFIC_BYTES);
        }
        let context = context(client);
        let stream = context.get_or_create_stream(config).await?;
        Ok(Self { client: client.clone(), context, stream, prefix })
    }

    /// When it was made, and its last message's number, as of when it was opened.
    pub fn extent(&self) -> (i128, u64) {
        let info = self.stream.cached_info();
        (info.created.unix_timestamp_nanos(), info.state.last_sequence)
    }

    /// Returns once the broker has stored it.
    pub async fn put(&self, key: &str, body: &[u8]) -> Result<(), Trouble> {
        let (head, parts) = parcel::cut(body, self.client.max_payload().min(MAX_MESSAGE));
        for (number, part) in parts.enumerate() {
            self.store(self.part(key, number), part.into()).await?;
        }
        self.store(format!("{}.head.{key}", self.prefix), head).await
    }

    async fn store(&self, subject: String, message: Vec<u8>) -> Result<(), Trouble> {
        self.context.publish(subject, message.into()).await?.await?;
        Ok(())
    }

    fn part(&self, key: &str, number: usize) -> String {
        format!("{}.part.{key}.{number}", self.prefix)
    }

    /// A consumer of the heads.
    pub async fn follow(&self, config: pull::Config) -> Result<PullConsumer, Trouble> {
        let config = pull::Config { filter_subject: format!("{}.head.>", self.prefix), ..config };
        Ok(match config.durable_name.clone() {
            Some(name) => self.stream.get_or_create_consumer(&name, config).await?,
            None => self.stream.create_consumer(config).await?,
        })
    }

    pub fn key<'a>(&self, head: &'a Message) -> &'a str {
        head.subject.get(self.prefix.len() + ".head.".len()..).unwrap_or_default()
    }

    /// Fetches the parts that a head lacks.
    pub async fn complete(&self, key: &str, mut head: Head) -> Result<Result<Vec<u8>, Flaw>, Trouble> {
        use LastRawMessageErrorKind::{InvalidSubject, JetStream, NoMessageFound};
        for number in 0..MAX_PARTS {
            if !head.wants_more() {
                break;
            }
            match self.stream.get_last_raw_message_by_subject(&self.part(key, number)).await {
                Ok(part) => head.add(&part.payload),
                Err(error) => match error.kind() {
                    NoMessageFound | InvalidSubject => break,
                    JetStream(refusal) if refusal.code() < 500 => break,
                    _ => return Err(error.into()),
                },
            }
        }
        Ok(head.into_body())
    }

    /// What to call a message that is skipped, so that an operator can find it.
    pub fn name(&self, head: &Message) -> String {
        let number = head.info().map_or(0, |info| info.stream_sequence);
        format!("message {number} of {}", self.stream.cached_info().config.name)
    }
}

fn context(client: &Client) -> Context {
    let mut context = jetstream::new(client.clone());
    context.set_timeout(PATIENCE);
    context
}

/// The next heads, without waiting for any to come.
pub async fn fetch(consumer: &PullConsumer, most: usize) -> Result<Vec<Message>, Trouble> {
    let mut batch = consumer.fetch().max_messages(most).messages().await?;
    let mut heads = Vec::new();
    while let Some(head) = timeout(PATIENCE, batch.next()).await.map_err(|_| "timed out")? {
        heads.push(head?);
    }
    Ok(heads)
}
