//! All the agents of a system, as one subscriber sees them.
//!
//! A task per link files reports under the traces that are open, and redials when its agent restarts.
//! Reports for any other trace are dropped, so memory is bounded by what is in flight.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use ahash::{AHashMap, AHashSet};
use tokio::sync::{Notify, watch};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::{Cause, Error, Tag, TraceFlags, frame};
use spanfuzz_observation::{Described, EdgeTable, Topics, Trace};

mod filing;
mod open;
mod replicas;

pub use open::{OpenTrace, TraceWait};
use replicas::Name;

/// All who ask for a Sync within this time share one.
const SYNC_BATCH: Duration = Duration::from_millis(1);

/// Further lines are left out until these have been taken.
const MAX_NEWS: usize = 256;

#[derive(Clone, Default)]
pub struct Settings {
    /// Each is `host:port` or `tls://host:port`. A name stands for a replica at each address that it has or gains.
    pub addresses: Vec<String>,
    /// The authorities to trust at `tls://`, in PEM, in place of the system's.
    pub ca: Option<PathBuf>,
    pub token: String,
    /// How long after its response a trace may take to be complete.
    pub deadline: Duration,
    /// How long work that outlives a response still counts for it.
    pub linger: Duration,
}

/// What an agent has said of itself.
#[derive(Clone, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    pub service: String,
    pub language: String,
    /// The same in every process of one build, and meant only to be compared. Empty if it is not known.
    pub build: String,
    pub edges: u64,
    /// Reports that it had to drop.
    pub dropped: u64,
    /// Classes or files that it could not instrument.
    pub skipped: u64,
}

pub struct Agents {
    settings: Settings,
    prefix: u64,
    serials: RefCell<fastrand::Rng>,
    edges: Rc<RefCell<EdgeTable>>,
    open: RefCell<AHashMap<u64, Waiting>>,
    names: Vec<Name>,
    /// The addresses that a task dials or listens to.
    kept: RefCell<AHashSet<SocketAddr>>,
    /// Of those, the ones that have answered.
    links: RefCell<Vec<Rc<LinkState>>>,
    sync_wanted: Notify,
    sync_sent: watch::Sender<u64>,
    sync_answered: Notify,
    news: RefCell<Vec<String>>,
    described: RefCell<Described>,
    dropped: Cell<u64>,
    losses: Cell<u64>,
    last_lost: RefCell<String>,
}

#[derive(Default)]
struct Waiting {
    trace: Trace,
    waker: Option<Waker>,
}

struct LinkState {
    peer: RefCell<Peer>,
    /// The last Sync that was answered. Nothing while the link is down.
    synced: Cell<Option<u64>>,
    /// Frames that go out ahead of the next Sync.
    outbox: RefCell<Vec<u8>>,
    /// It has been down for so long that the campaign goes on without it.
    given_up: Cell<bool>,
}

impl LinkState {
    fn new(peer: Peer, synced: u64) -> Self {
        Self {
            peer: peer.into(),
            synced: Some(synced).into(),
            outbox: RefCell::default(),
            given_up: false.into(),
        }
    }

    fn is_up(&self) -> bool {
        self.synced.get().is_some()
    }
}

impl Agents {
    /// Subscribes to every agent, or says which one cannot be used.
    pub async fn dial(settings: Settings) -> Result<Rc<Self>, Error> {
        // Not from the campaign's seed: two fuzzers with one seed must not share a prefix.
        let mut serials = fastrand::Rng::with_seed(ahash::RandomState::new().hash_one(std::process::id()));
        let prefix = serials.u64(1..);

        let agents = Rc::new(Self {
            names: Name::all(&settings).await?,
            settings,
            prefix,
            serials: RefCell::new(serials),
            edges: Rc::default(),
            open: RefCell::default(),
            kept: RefCell::default(),
            links: RefCell::default(),
            sync_wanted: Notify::new(),
            sync_sent: watch::Sender::new(0),
            sync_answered: Notify::new(),
            news: RefCell::default(),
            described: RefCell::default(),
            dropped: Cell::new(0),
            losses: Cell::new(0),
            last_lost: RefCell::default(),
        });
        agents.link_all().await?;
        spawn_local(agents.clone().send_syncs());
        Ok(agents)
    }

    pub fn edges(&self) -> &Rc<RefCell<EdgeTable>> {
        &self.edges
    }

    pub fn peers(&self) -> Vec<Peer> {
        self.links.borrow().iter().map(|link| link.peer.borrow().clone()).collect()
    }

    /// By service, the known builds of the replicas whose links are up. A rolling update shows two for a while.
    pub fn builds(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut builds = BTreeMap::<_, BTreeSet<_>>::new();
        for link in self.links.borrow().iter().filter(|link| link.is_up()) {
            let Peer { service, build, .. } = &*link.peer.borrow();
            if !build.is_empty() {
                builds.entry(service.clone()).or_default().insert(build.clone());
            }
        }
        builds
    }

    /// The reports that agents had to drop, on all links so far.
    pub fn dropped(&self) -> u64 {
        self.dropped.get()
    }

    /// If every link is down, the error that says so.
    pub fn silence(&self) -> Option<Error> {
        let links = self.links.borrow();
        let address = links.first().filter(|_| links.iter().all(|link| !link.is_up()))?.peer.borrow().address;
        Some(Error { address: address.to_string(), cause: Cause::Closed })
    }

    /// Links lost, regained and joined, and reports dropped, since the last call, as lines for the user.
    pub fn take_news(&self) -> Vec<String> {
        self.news.take()
    }

    /// Starts to collect the reports for one request.
    pub fn open_trace(&self, ask: TraceFlags) -> OpenTrace<'_> {
        let serial = self.serials.borrow_mut().u64(..);
        self.open.borrow_mut().insert(serial, Waiting::default());
        OpenTrace { agents: self, tag: Tag { prefix: self.prefix, serial, ask }, losses: self.losses() }
    }

    /// What the agents have not yet told of these topics. A slow agent's part comes with a later call.
    pub async fn describe(&self, topics: Topics) -> Described {
        self.tell(&frame::describe(topics)).await;
        self.described.take()
    }

    /// How often a link has been lost.
    pub fn losses(&self) -> u64 {
        self.losses.get()
    }

    /// The service whose link was lost last.
    pub fn last_lost(&self) -> String {
        self.last_lost.borrow().clone()
    }

    /// From now on, the links that are down are not [`Agents::lost`], until they are lost again.
    pub fn give_up(&self) {
        self.links.borrow().iter().for_each(|link| link.given_up.set(!link.is_up()));
    }

    /// The services whose links are down.
    pub fn lost(&self) -> Vec<String> {
        let links = self.links.borrow();
        let down = links.iter().filter(|link| !link.is_up() && !link.given_up.get());
        down.map(|link| link.peer.borrow().service.clone()).collect()
    }

    /// Sends a frame on every link, and returns when each has dealt with it, or at the deadline.
    async fn tell(&self, frame: &[u8]) {
        for link in self.links.borrow().iter().filter(|link| link.is_up()) {
            link.outbox.borrow_mut().extend(frame);
        }
        let _ = timeout(self.settings.deadline, self.sync()).await;
    }

    /// Returns when every report that an agent had queued before the call has been filed.
    async fn sync(&self) {
        let wanted = *self.sync_sent.borrow() + 1;
        while self.links.borrow().iter().any(|link| link.synced.get().is_some_and(|synced| synced < wanted)) {
            if *self.sync_sent.borrow() < wanted {
                self.sync_wanted.notify_one();
            }
            self.sync_answered.notified().await;
        }
    }

    async fn send_syncs(self: Rc<Self>) {
        loop {
            self.sync_wanted.notified().await;
            sleep(SYNC_BATCH).await;
            self.sync_sent.send_modify(|serial| *serial += 1);
        }
    }

    fn note(&self, line: String) {
        let mut news = self.news.borrow_mut();
        if news.len() < MAX_NEWS {
            news.push(line);
        }
    }
}
