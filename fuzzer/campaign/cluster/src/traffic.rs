//! Divides the recorded traffic among the boxes.
//!
//! A parcel is one user's visit, and all boxes pull from one consumer. So a visit goes whole to whichever box is
//! ready, and nobody has to know which boxes there are. It goes to another if its box is not heard from.

use std::time::{Duration, Instant};

use async_nats::jetstream::AckKind;
use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::{Client, Subject};

use crate::Access;
use crate::courier::{Arrival, Envelope, SharedDesk, Turn};
use crate::parcel::Head;
use crate::stream::{Stream, Topic, Trouble, fetch};

/// How many visits a box takes at once. The importer tells IDs from routes better with several.
const VISITS: usize = 8;

const SILENCE: Duration = Duration::from_secs(10);
const SIGN_OF_LIFE: Duration = Duration::from_secs(2);

/// A visit is given up when this many boxes have not finished it.
const TRIES: i64 = 10;

/// Where to answer for the visits that this box has. That outlasts a connection.
#[derive(Default)]
pub struct Held(Vec<Subject>);

pub struct Queue {
    client: Client,
    access: Access,
    /// Opened when it is first needed.
    source: Option<(Stream, PullConsumer)>,
    answered: Instant,
}

impl Queue {
    pub fn new(client: &Client, access: &Access) -> Self {
        Self { client: client.clone(), access: access.clone(), source: None, answered: Instant::now() }
    }

    /// `turn` is from before the last posts were sent, so a visit is let go only when what came of it is stored.
    pub async fn serve(
        &mut self,
        turn: Turn,
        held: &mut Held,
        desk: &SharedDesk,
    ) -> Result<Vec<Arrival>, Trouble> {
        let pass = |next| {
            let now = &mut desk.lock().turn;
            (*now == turn).then(|| *now = next).is_some()
        };
        match turn {
            Turn::Trying if self.answered.elapsed() >= SIGN_OF_LIFE => {
                self.answer(held, AckKind::Progress).await?
            }
            Turn::Trying => {}
            Turn::Resting | Turn::Tried => {
                self.answer(held, if turn == Turn::Tried { AckKind::Ack } else { AckKind::Nak(None) })
                    .await?;
                held.0.clear();
                pass(Turn::Resting);
            }
            Turn::Ready => {
                let (visits, mut arrivals) = self.take(held).await?;
                if !held.0.is_empty() && pass(Turn::Trying) {
                    arrivals.push(Arrival::Traffic(visits));
                }
                return Ok(arrivals);
            }
        }
        Ok(Vec::new())
    }

    /// The next visits, and notices of those that are skipped.
    async fn take(&mut self, held: &mut Held) -> Result<(Vec<Envelope>, Vec<Arrival>), Trouble> {
        let source = match self.source.take() {
            Some(source) => source,
            // The stream reserves room on the broker, so only a recorder makes it.
            None if !Topic::Traffic.exists(&self.client, &self.access).await? => {
                return Ok(Default::default());
            }
            None => self.open().await?,
        };
        let (stream, consumer) = self.source.insert(source);
        let (heads, mut visits, mut notices) = (fetch(consumer, VISITS).await?, Vec::new(), Vec::new());
        for message in &heads {
            let body = match Head::parse(&message.payload) {
                Ok(head) => stream.complete(stream.key(message), head).await?,
                Err(flaw) => Err(flaw),
            };
            match body {
                Ok(body) => visits.push(Envelope { name: stream.name(message), body }),
                Err(flaw) => notices.push(Arrival::skipped(&stream.name(message), flaw)),
            }
        }
        held.0 = heads.iter().filter_map(|message| message.reply.clone()).collect();
        Ok((visits, notices))
    }

    async fn open(&self) -> Result<(Stream, PullConsumer), Trouble> {
        let stream = Stream::open(&self.client, &self.access, Topic::Traffic).await?;
        let config = pull::Config {
            durable_name: Some("boxes".into()),
            ack_policy: AckPolicy::Explicit,
            ack_wait: SILENCE,
            max_deliver: TRIES,
            max_ack_pending: -1,
            ..pull::Config::default()
        };
        let consumer = stream.follow(config).await?;
        Ok((stream, consumer))
    }

    async fn answer(&mut self, held: &Held, kind: AckKind) -> Result<(), Trouble> {
        self.answered = Instant::now();
        for subject in &held.0 {
            self.client.request(subject.clone(), kind.into()).await.map(drop).or_else(|error| {
                // The broker has lost the consumer, and with it what there was to answer.
                (error.kind() == async_nats::RequestErrorKind::NoResponders).then_some(()).ok_or(error)
            })?;
        }
        Ok(())
    }
}
