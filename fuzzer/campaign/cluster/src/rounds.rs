//! What the courier does, over and over: read, send, and see to the traffic. After any trouble it connects anew.

use std::convert::Infallible;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use futures_util::future::try_join_all;
use tokio::sync::mpsc::Sender;
use tokio::time::sleep;

use crate::courier::{Arrival, Envelope, SharedDesk};
use crate::parcel::Head;
use crate::stream::{BATCH, Stream, Topic, Trouble, fetch};
use crate::traffic::{Held, Queue};
use crate::{Access, Error};

const PAUSE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(1);

/// How many posts are on their way at once.
const WINDOW: usize = 32;

/// The broker forgets a reader that has not asked for this long.
const READER_LIFE: Duration = Duration::from_secs(120);

pub struct Rounds {
    access: Access,
    topic: Topic,
    desk: SharedDesk,
    arrivals: Sender<Arrival>,
    /// When the stream was made, and the last message that was read of it.
    place: Option<(i128, u64)>,
    is_new_stream: bool,
    held: Held,
    is_cut_off: bool,
    /// Whether a sync has been asked for, and not answered.
    owes_sync: bool,
}

/// A consumer of the news, with how many messages it has brought. Nothing is acknowledged, so a count that
/// differs from the broker's is the sign of a loss.
struct Reader(PullConsumer, u64);

impl Rounds {
    pub fn new(access: Access, topic: Topic, desk: SharedDesk, arrivals: Sender<Arrival>) -> Self {
        let (place, is_new_stream, held, is_cut_off, owes_sync) = Default::default();
        Self { access, topic, desk, arrivals, place, is_new_stream, held, is_cut_off, owes_sync }
    }

    pub async fn run(mut self) {
        loop {
            let is_last_try = self.note_sync();
            let Err(trouble) = self.connect_and_work().await;
            if !std::mem::replace(&mut self.is_cut_off, true) {
                let error =
                    trouble.downcast().map_or_else(|why| self.access.unreachable(why), |error| *error);
                self.bring(Arrival::Notice(format!("{}; going on without it for now", error.cause()))).await;
            }
            if is_last_try && std::mem::take(&mut self.owes_sync) {
                self.bring(Arrival::Failed).await;
            }
            if !self.note_sync() {
                sleep(RETRY.mul_f64(0.5 + fastrand::f64())).await;
            }
        }
    }

    async fn connect_and_work(&mut self) -> Result<Infallible, Trouble> {
        let client = self.access.connect().await.map_err(Box::<Error>::new)?;
        let stream = Stream::open(&client, &self.access, self.topic).await?;
        let mut reader =
            if self.topic == Topic::ClusterMessage { Some(self.reader(&stream).await?) } else { None };
        let mut queue = Queue::new(&client, &self.access);
        loop {
            let is_syncing = self.note_sync();
            // Reading comes first, so that what others have said is not said again.
            if let Some(reader) = &mut reader {
                self.read(&stream, reader).await?;
            }
            let turn = self.desk.lock().turn;
            let has_sent = self.send(&stream).await?;
            if self.desk.lock().outbox.take_lack() {
                let is_new_stream = std::mem::take(&mut self.is_new_stream);
                self.bring(Arrival::Wanted { is_new_stream }).await;
            }
            for arrival in queue.serve(turn, &mut self.held, &self.desk).await? {
                self.bring(arrival).await;
            }

            if std::mem::take(&mut self.is_cut_off) {
                self.bring(Arrival::Notice(format!("the broker at {} answers again", self.access))).await;
            }
            // Boxes that end together each read once more after they have sent, so that they hear each other.
            if is_syncing && !has_sent {
                self.owes_sync = false;
                self.bring(Arrival::Synced).await;
            }
            if !self.note_sync() {
                sleep(PAUSE).await;
            }
        }
    }

    fn note_sync(&mut self) -> bool {
        self.owes_sync |= std::mem::take(&mut self.desk.lock().wants_sync);
        self.owes_sync
    }

    /// Reads on from where the last connection stopped, unless the broker has lost what it held then.
    async fn reader(&mut self, stream: &Stream) -> Result<Reader, Trouble> {
        let (made, last) = stream.extent();
        let read = match self.place {
            Some((known, read)) if known == made && read <= last => read,
            earlier => {
                self.is_new_stream = earlier.is_some();
                self.desk.lock().outbox.forget();
                0
            }
        };
        self.place = Some((made, read));
        let config = pull::Config {
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: read + 1 },
            ack_policy: AckPolicy::None,
            inactive_threshold: READER_LIFE,
            memory_storage: true,
            num_replicas: 1,
            ..pull::Config::default()
        };
        Ok(Reader(stream.follow(config).await?, 0))
    }

    /// Reads to the end.
    async fn read(&mut self, stream: &Stream, Reader(consumer, count): &mut Reader) -> Result<(), Trouble> {
        const LOSS: &str = "messages were lost on the way";
        loop {
            let heads = fetch(consumer, BATCH).await?;
            for message in &heads {
                let (info, key) = (message.info()?, stream.key(message));
                *count += 1;
                if info.consumer_sequence != *count {
                    return Err(LOSS.into());
                }
                let known = self.desk.lock().outbox.digest(key);
                let body = match Head::parse(&message.payload) {
                    Ok(head) if Some(head.digest) == known => None,
                    Ok(head) => Some(stream.complete(key, head).await?),
                    Err(flaw) => Some(Err(flaw)),
                };
                match body {
                    Some(Ok(body)) => {
                        self.desk.lock().outbox.hold(key, &body);
                        self.bring(Arrival::ClusterMessage(Envelope { name: stream.name(message), body }))
                            .await;
                    }
                    Some(Err(flaw)) => self.bring(Arrival::skipped(&stream.name(message), flaw)).await,
                    None => {}
                }
                self.place.iter_mut().for_each(|(_, read)| *read = info.stream_sequence);
            }
            if heads.len() < BATCH {
                let is_whole = consumer.info().await?.delivered.consumer_sequence == *count;
                return if is_whole { Ok(()) } else { Err(LOSS.into()) };
            }
        }
    }

    /// Sends as many posts as wait now. Returns whether there were any.
    async fn send(&self, stream: &Stream) -> Result<bool, Trouble> {
        let waiting = self.desk.lock().outbox.len();
        for _ in 0..waiting.div_ceil(WINDOW) {
            let posts = self.desk.lock().outbox.next(WINDOW);
            let sent = posts.iter().map(|post| async {
                stream.put(&post.key, &post.body).await?;
                let outbox = &mut self.desk.lock().outbox;
                outbox.sent(post);
                if self.topic == Topic::ClusterMessage {
                    outbox.hold(&post.key, &post.body);
                }
                Ok::<_, Trouble>(())
            });
            try_join_all(sent).await?;
        }
        Ok(waiting > 0)
    }

    async fn bring(&self, arrival: Arrival) {
        // The receiver outlives this task.
        let _ = self.arrivals.send(arrival).await;
    }
}
