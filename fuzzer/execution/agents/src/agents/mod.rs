//! The links from one client of the fuzzer to all the agents.
//!
//! One task for each link adds reports to the open traces, and reconnects when its agent restarts. Reports for any
//! other trace are dropped, so memory use is bounded by the requests in flight.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use ahash::{AHashMap, AHashSet};
use spanfuzz_observation::{DescribeRequest, EdgeTable, ProgramInfo, Trace};
use tokio::sync::{Notify, watch};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout};

use crate::ack::UsedAcks;
use crate::{Cause, Error, Tag, TraceFlags, frame};

mod health;
mod open;
mod receive;
mod replicas;

use health::HealthInbox;
pub use health::{Health, ServiceGap};
pub use open::{OpenTrace, TraceWait};
use replicas::Host;

/// All callers that need a Sync within this time share one.
const SYNC_BATCH: Duration = Duration::from_millis(1);

/// The limit on notices that wait to be taken. Any more are dropped.
const MAX_NOTICES: usize = 256;

#[derive(Clone, Default)]
pub struct Settings {
    /// Each is `host:port` or `tls://host:port`. Every address that a host name resolves to, now or later, is a
    /// replica.
    pub addresses: Vec<String>,
    /// A PEM file with the authorities to trust for `tls://`, instead of the system's.
    pub ca: Option<PathBuf>,
    pub token: String,
    /// How long after the response a trace may take to complete.
    pub deadline: Duration,
    /// How long work that continues after the response is still attributed to the request.
    pub linger: Duration,
}

/// What an agent has reported about itself.
#[derive(Clone, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    pub service: String,
    pub language: String,
    /// An opaque ID that is the same in every process of one build. It is empty if unknown.
    pub build: String,
    pub edges: u64,
    /// The number of reports that it had to drop.
    pub dropped: u64,
    /// The number of classes or files that it could not instrument.
    pub skipped: u64,
}

#[derive(Default)]
pub struct Agents {
    settings: Settings,
    prefix: u64,
    serials: RefCell<fastrand::Rng>,
    edges: Rc<RefCell<EdgeTable>>,
    open: RefCell<AHashMap<u64, PendingTrace>>,
    hosts: Vec<Host>,
    /// The addresses that a task is connecting to or receiving from.
    claimed: RefCell<AHashSet<SocketAddr>>,
    /// The links to those addresses that have responded at least once.
    links: RefCell<Vec<Rc<LinkState>>>,
    sync_wanted: Notify,
    sync_sent: watch::Sender<u64>,
    sync_acknowledged: Notify,
    notices: RefCell<Vec<String>>,
    described: RefCell<ProgramInfo>,
    health: RefCell<HealthInbox>,
    dropped: Cell<u64>,
    losses: Cell<u64>,
    deaths: Cell<u64>,
    last_dead: RefCell<String>,
    used_acks: RefCell<UsedAcks>,
    has_seen_cache: Cell<bool>,
}

#[derive(Default)]
struct PendingTrace {
    trace: Trace,
    waker: Option<Waker>,
}

impl PendingTrace {
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

struct LinkState {
    peer: RefCell<Peer>,
    /// The serial of the last Sync that was acknowledged, or `None` while the link is down.
    synced: Cell<Option<u64>>,
    /// Frames to send before the next Sync.
    outbox: RefCell<Vec<u8>>,
    /// Whether the link has been down for so long that the campaign continues without it.
    given_up: Cell<bool>,
    /// When the link was last lost.
    lost_at: Cell<Option<Instant>>,
}

impl LinkState {
    fn new(peer: Peer, synced: u64) -> Self {
        Self {
            peer: peer.into(),
            synced: Some(synced).into(),
            outbox: RefCell::default(),
            given_up: false.into(),
            lost_at: None.into(),
        }
    }

    fn is_up(&self) -> bool {
        self.synced.get().is_some()
    }
}

impl Agents {
    /// Subscribes to every agent. The error names the first one that cannot be used.
    pub async fn connect(settings: Settings) -> Result<Rc<Self>, Error> {
        // This does not use the campaign's random seed, because two fuzzers with the same seed must not share a prefix.
        let mut serials = fastrand::Rng::with_seed(ahash::RandomState::new().hash_one(std::process::id()));
        let prefix = serials.u64(1..);
        let hosts = Host::all(&settings).await?;
        let agents = Rc::new(Self { hosts, settings, prefix, serials: serials.into(), ..Self::default() });
        agents.connect_all().await?;
        spawn_local(agents.clone().send_syncs());
        Ok(agents)
    }

    pub fn edges(&self) -> &Rc<RefCell<EdgeTable>> {
        &self.edges
    }

    pub fn peers(&self) -> Vec<Peer> {
        self.links.borrow().iter().map(|link| link.peer.borrow().clone()).collect()
    }

    /// Returns the known builds of each service's connected replicas. During a rolling update there are two.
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

    /// Returns the total number of reports that agents had to drop.
    pub fn dropped(&self) -> u64 {
        self.dropped.get()
    }

    /// Returns an error if every link is down.
    pub fn all_links_down(&self) -> Option<Error> {
        let links = self.links.borrow();
        if links.iter().any(|link| link.is_up()) {
            return None;
        }
        let address = links.first()?.peer.borrow().address;
        Some(Error { address: address.to_string(), cause: Cause::Closed })
    }

    /// Takes the notices for the user about lost, restored and new links, and about dropped reports.
    pub fn take_notices(&self) -> Vec<String> {
        self.notices.take()
    }

    /// Starts to collect the reports for one request.
    pub fn open_trace(&self, flags: TraceFlags) -> OpenTrace<'_> {
        let serial = self.serials.borrow_mut().u64(..);
        self.open.borrow_mut().insert(serial, PendingTrace::default());
        OpenTrace { agents: self, tag: Tag { prefix: self.prefix, serial, flags }, losses: self.losses() }
    }

    /// Returns what the agents have not yet described about these topics. A slow agent's part is returned by a
    /// later call.
    pub async fn describe(&self, topics: DescribeRequest) -> ProgramInfo {
        self.broadcast(&frame::describe(topics)).await;
        self.described.take()
    }

    /// Returns how many times a link has been lost.
    pub fn losses(&self) -> u64 {
        self.losses.get()
    }

    /// Returns how many of the lost links led to a process that had ended. The others were only cut, or fell silent.
    pub fn deaths(&self) -> u64 {
        self.deaths.get()
    }

    /// Returns the service whose process ended most recently.
    pub fn last_dead(&self) -> String {
        self.last_dead.borrow().clone()
    }

    /// Returns the services whose links have been down for at least this long, even if they were given up.
    pub fn down_for(&self, time: Duration) -> Vec<String> {
        let links = self.links.borrow();
        let is_down = |link: &&Rc<LinkState>| {
            !link.is_up() && link.lost_at.get().is_some_and(|lost_at| lost_at.elapsed() >= time)
        };
        links.iter().filter(is_down).map(|link| link.peer.borrow().service.clone()).collect()
    }

    /// Excludes the links that are down from [`Agents::lost`], until they are restored and lost again.
    pub fn give_up(&self) {
        for link in self.links.borrow().iter() {
            link.given_up.set(!link.is_up());
        }
    }

    /// Returns the services whose links are down.
    pub fn lost(&self) -> Vec<String> {
        let links = self.links.borrow();
        let down = links.iter().filter(|link| !link.is_up() && !link.given_up.get());
        down.map(|link| link.peer.borrow().service.clone()).collect()
    }

    /// Sends a frame on every link, and waits until every agent has processed it or the deadline has passed.
    async fn broadcast(&self, frame: &[u8]) {
        for link in self.links.borrow().iter().filter(|link| link.is_up()) {
            link.outbox.borrow_mut().extend(frame);
        }
        let _ = timeout(self.settings.deadline, self.sync()).await;
    }

    /// Waits until every report that an agent had queued before this call has been received.
    async fn sync(&self) {
        let wanted = *self.sync_sent.borrow() + 1;
        while self.links.borrow().iter().any(|link| link.synced.get().is_some_and(|synced| synced < wanted)) {
            if *self.sync_sent.borrow() < wanted {
                self.sync_wanted.notify_one();
            }
            self.sync_acknowledged.notified().await;
        }
    }

    async fn send_syncs(self: Rc<Self>) {
        loop {
            self.sync_wanted.notified().await;
            sleep(SYNC_BATCH).await;
            self.sync_sent.send_modify(|serial| *serial += 1);
        }
    }

    /// Returns the acknowledgements of a response that no earlier response has carried.
    fn new_acks(&self, mut acks: Vec<u64>) -> Vec<u64> {
        let count = acks.len();
        acks.retain(|&ack| self.used_acks.borrow_mut().insert(ack));
        if acks.len() < count && !self.has_seen_cache.replace(true) {
            self.notify(
                "a response came from a cache, so its request did not reach the service\n\
                 Such requests test nothing. Turn the cache off, or give the service's own --url."
                    .into(),
            );
        }
        acks
    }

    fn notify(&self, line: String) {
        let mut notices = self.notices.borrow_mut();
        if notices.len() < MAX_NOTICES {
            notices.push(line);
        }
    }
}
