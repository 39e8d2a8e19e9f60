//! Talks to the broker. No call here waits for the network, so an outage delays nobody.
//!
//! It has no thread of its own, since the launcher forks.

use std::fmt::Display;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::sync::mpsc::{self, Receiver};
use tokio::time::sleep;

use crate::Access;
use crate::outbox::{Outbox, Post};
use crate::rounds::Rounds;
use crate::stream::Topic;

/// When this many arrivals have not been taken, reading waits.
const MAX_ARRIVALS: usize = 128;

/// What the courier brings.
pub enum Arrival {
    /// Something that another box, or an earlier run, has posted.
    ClusterMessage(Envelope),
    /// The stream has been read to its end, and may lack what this box has. It should be posted again.
    Wanted {
        is_new_stream: bool,
    },
    /// Users' visits, for this box alone. More come after [`NatsClient::set_turn`].
    Traffic(Vec<Envelope>),
    /// All that was posted before [`NatsClient::sync`] is stored, and all that others had stored by then has arrived.
    Synced,
    /// The broker was not reached, even by a connection made after [`NatsClient::sync`].
    Failed,
    Notice(String),
}

impl Arrival {
    pub fn skipped(name: &str, why: impl Display) -> Self {
        Self::Notice(format!("skipped {name}: {why}"))
    }
}

pub struct Envelope {
    /// Where it is on the broker.
    pub name: String,
    pub body: Vec<u8>,
}

/// Where a box stands with the recorded traffic.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Turn {
    /// It wants none, and gives back what it has.
    #[default]
    Resting,
    Ready,
    /// It has visits, which no other box gets while this one lives.
    Trying,
    /// It is done with them.
    Tried,
}

/// What the courier and its owner both see.
#[derive(Default)]
pub(crate) struct Desk {
    pub outbox: Outbox,
    pub turn: Turn,
    pub wants_sync: bool,
}

#[derive(Clone, Default)]
pub(crate) struct SharedDesk(Arc<Mutex<Desk>>);

impl SharedDesk {
    pub fn lock(&self) -> MutexGuard<'_, Desk> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct NatsClient {
    desk: SharedDesk,
    arrivals: Receiver<Arrival>,
    /// Gone only while the courier is dropped.
    runtime: Option<Runtime>,
}

impl NatsClient {
    /// Reads the campaign's news from the start, and posts to them.
    pub fn for_box(access: &Access) -> io::Result<Self> {
        Self::new(access, Topic::ClusterMessage)
    }

    /// Posts to the campaign's traffic, and reads nothing.
    pub fn for_recorder(access: &Access) -> io::Result<Self> {
        Self::new(access, Topic::Traffic)
    }

    fn new(access: &Access, topic: Topic) -> io::Result<Self> {
        let (sender, arrivals) = mpsc::channel(MAX_ARRIVALS);
        let (desk, runtime) = (SharedDesk::default(), crate::runtime()?);
        runtime.spawn(Rounds::new(access.clone(), topic, desk.clone(), sender).run());
        Ok(Self { desk, arrivals, runtime: Some(runtime) })
    }

    /// Lends the courier this thread for a while. It does nothing at any other time.
    pub fn work(&self, time: Duration) {
        if let Some(runtime) = &self.runtime {
            runtime.block_on(async { sleep(time).await });
        }
    }

    /// Returns whether there was room for it.
    pub fn post(&self, post: Post) -> bool {
        self.desk.lock().outbox.add(post)
    }

    /// How many posts the broker has yet to store.
    pub fn waiting(&self) -> usize {
        self.desk.lock().outbox.len()
    }

    pub fn take(&mut self) -> Option<Arrival> {
        self.arrivals.try_recv().ok()
    }

    /// Asks for one [`Arrival::Synced`] or [`Arrival::Failed`].
    pub fn sync(&self) {
        self.desk.lock().wants_sync = true;
    }

    pub fn turn(&self) -> Turn {
        self.desk.lock().turn
    }

    pub fn set_turn(&self, turn: Turn) {
        self.desk.lock().turn = turn;
    }
}

impl Drop for NatsClient {
    /// A name may be being looked up, which nothing can cut short.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
