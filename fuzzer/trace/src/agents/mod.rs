//! All the agents of a system, as one subscriber sees them.
//!
//! A task per link files reports under the traces that are open, and redials when its agent restarts.
//! Reports for any other trace are dropped, so memory is bounded by what is in flight.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use ahash::AHashMap;
use tokio::sync::{Notify, watch};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::frame::{self, Frame, Malformed, Report};
use crate::link::Link;
use crate::{Ask, Cause, Described, EdgeId, EdgeTable, Error, ServiceId, Span, Tag, Topics, Trace};

mod open;

pub use open::{Care, OpenTrace};

const REDIAL: Duration = Duration::from_millis(100);

/// All who ask for a Sync within this time share one.
const SYNC_BATCH: Duration = Duration::from_millis(1);

#[derive(Clone, Default)]
pub struct Settings {
    /// Each is `host:port`. A name with several addresses stands for that many replicas.
    pub addresses: Vec<String>,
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
    links: Vec<LinkState>,
    sync_wanted: Notify,
    sync_sent: watch::Sender<u64>,
    sync_answered: Notify,
    news: RefCell<Vec<String>>,
    described: RefCell<Described>,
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

impl Agents {
    /// Subscribes to every agent, or says which one cannot be used.
    pub async fn dial(settings: Settings) -> Result<Rc<Self>, Error> {
        // Not from the campaign's seed: two fuzzers with one seed must not share a prefix.
        let mut serials = fastrand::Rng::with_seed(ahash::RandomState::new().hash_one(std::process::id()));
        let prefix = serials.u64(1..);

        let (mut links, mut states) = (Vec::new(), Vec::<LinkState>::new());
        for name in &settings.addresses {
            let blame = |cause| Error { address: name.clone(), cause };
            for address in resolve(name).await.map_err(blame)? {
                if states.iter().all(|state| state.peer.borrow().address != address) {
                    let (link, peer) = Link::open(address, prefix, &settings).await.map_err(blame)?;
                    links.push(link);
                    states.push(LinkState {
                        peer: RefCell::new(peer),
                        synced: Cell::new(Some(0)),
                        outbox: RefCell::default(),
                        given_up: Cell::new(false),
                    });
                }
            }
        }
        let agents = Rc::new(Self {
            settings,
            prefix,
            serials: RefCell::new(serials),
            edges: Rc::default(),
            open: RefCell::default(),
            links: states,
            sync_wanted: Notify::new(),
            sync_sent: watch::Sender::new(0),
            sync_answered: Notify::new(),
            news: RefCell::default(),
            described: RefCell::default(),
            losses: Cell::new(0),
            last_lost: RefCell::default(),
        });
        for (number, link) in links.into_iter().enumerate() {
            spawn_local(agents.clone().keep_link(number, link));
        }
        spawn_local(agents.clone().send_syncs());
        Ok(agents)
    }

    pub fn edges(&self) -> &Rc<RefCell<EdgeTable>> {
        &self.edges
    }

    pub fn peers(&self) -> Vec<Peer> {
        self.links.iter().map(|link| link.peer.borrow().clone()).collect()
    }

    /// By service, the known builds of the replicas whose links are up. A rolling update shows two for a while.
    pub fn builds(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut builds = BTreeMap::<_, BTreeSet<_>>::new();
        for link in self.links.iter().filter(|link| link.synced.get().is_some()) {
            let Peer { service, build, .. } = &*link.peer.borrow();
            if !build.is_empty() {
                builds.entry(service.clone()).or_default().insert(build.clone());
            }
        }
        builds
    }

    /// The reports that agents had to drop, on all links so far.
    pub fn dropped(&self) -> u64 {
        self.links.iter().map(|link| link.peer.borrow().dropped).sum()
    }

    /// If every link is down, the error that says so.
    pub fn silence(&self) -> Option<Error> {
        let first =
            self.links.first().filter(|_| self.links.iter().all(|link| link.synced.get().is_none()))?;
        Some(Error { address: first.peer.borrow().address.to_string(), cause: Cause::Closed })
    }

    /// Links lost and regained since the last call, as lines for the user.
    pub fn take_news(&self) -> Vec<String> {
        self.news.take()
    }

    /// Starts to collect the reports for one request.
    pub fn open_trace(&self, ask: Ask) -> OpenTrace<'_> {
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
        self.links.iter().for_each(|link| link.given_up.set(link.synced.get().is_none()));
    }

    /// The services whose links are down.
    pub fn lost(&self) -> Vec<String> {
        let down = self.links.iter().filter(|link| link.synced.get().is_none() && !link.given_up.get());
        down.map(|link| link.peer.borrow().service.clone()).collect()
    }

    /// Sends a frame on every link, and returns when each has dealt with it, or at the deadline.
    async fn tell(&self, frame: &[u8]) {
        for link in self.links.iter().filter(|link| link.synced.get().is_some()) {
            link.outbox.borrow_mut().extend(frame);
        }
        let _ = timeout(self.settings.deadline, self.sync()).await;
    }

    /// Returns when every report that an agent had queued before the call has been filed.
    async fn sync(&self) {
        let wanted = *self.sync_sent.borrow() + 1;
        while self.links.iter().any(|link| link.synced.get().is_some_and(|synced| synced < wanted)) {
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

    async fn keep_link(self: Rc<Self>, number: usize, mut link: Link) {
        let state = &self.links[number];
        let address = state.peer.borrow().address;
        loop {
            let Err(cause) = self.listen(state, &mut link).await;
            state.synced.set(None);
            state.given_up.set(false);
            self.losses.update(|losses| losses + 1);
            self.last_lost.replace(state.peer.borrow().service.clone());
            self.open
                .borrow_mut()
                .values_mut()
                .filter_map(|waiting| waiting.waker.take())
                .for_each(Waker::wake);
            self.sync_answered.notify_waiters();
            self.news.borrow_mut().push(format!("lost the agent at {address} and will redial: {cause}"));
            link = loop {
                sleep(REDIAL).await;
                if let Ok((link, peer)) = Link::open(address, self.prefix, &self.settings).await {
                    state.peer.replace(peer);
                    break link;
                }
            };
            state.synced.set(Some(*self.sync_sent.borrow()));
            self.news.borrow_mut().push(format!("the agent at {address} is back"));
        }
    }

    async fn listen(&self, state: &LinkState, link: &mut Link) -> Result<std::convert::Infallible, Cause> {
        let service = self.edges.borrow_mut().service(&state.peer.borrow().service);
        let mut ids = Vec::new();
        let mut syncs = self.sync_sent.subscribe();
        // A Sync may have been sent before this task first ran.
        syncs.mark_changed();
        loop {
            tokio::select! {
                frame = link.receive() => {
                    self.file(frame?, state, service, &mut ids)?;
                    while let Some(frame) = link.buffered()? {
                        self.file(frame, state, service, &mut ids)?;
                    }
                }
                _ = syncs.changed() => {
                    let serial = *syncs.borrow_and_update();
                    link.send(&[state.outbox.take(), frame::sync(serial)].concat()).await?;
                }
            }
        }
    }

    /// `ids` maps this link's edge indices to ours.
    fn file(
        &self,
        frame: Frame,
        state: &LinkState,
        service: ServiceId,
        ids: &mut Vec<Option<EdgeId>>,
    ) -> Result<(), Malformed> {
        match frame {
            Frame::Keys { keys, implicit } => {
                let mut table = self.edges.borrow_mut();
                for (index, key) in keys {
                    ids.resize(ids.len().max(index as usize + 1), None);
                    ids[index as usize].get_or_insert_with(|| table.define(service, key));
                }
                implicit
                    .into_iter()
                    .flat_map(|index| ours(index, ids))
                    .for_each(|edge| table.set_implicit(edge));
            }
            Frame::Constants(files) => {
                extend(
                    &mut self.described.borrow_mut().constants,
                    files.into_iter().map(|file| (service, file)),
                );
            }
            Frame::Enums(sets) => extend(&mut self.described.borrow_mut().enums, sets),
            Frame::Total(indices) => {
                let total = &mut self.described.borrow_mut().total;
                total.extend(indices.into_iter().flat_map(|index| ours(index, ids)));
                total.sort_unstable();
                total.dedup();
            }
            Frame::Report(report) => {
                if let Some(waiting) = self.open.borrow_mut().get_mut(&report.serial) {
                    waiting.trace.join(span(report, service, ids)?);
                    waiting.waker.take().into_iter().for_each(Waker::wake);
                }
            }
            Frame::Synced { serial, dropped, edges, skipped } => {
                let mut peer = state.peer.borrow_mut();
                (peer.dropped, peer.edges, peer.skipped) = (dropped, edges, skipped);
                state.synced.set(Some(serial));
                self.sync_answered.notify_waiters();
            }
            Frame::Hello { .. } | Frame::Refusal { .. } | Frame::Unknown => {}
        }
        Ok(())
    }
}

fn extend<T>(waiting: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    waiting.extend(items.into_iter().take(Described::MAX_ITEMS.saturating_sub(waiting.len())));
}

fn ours(index: u32, ids: &[Option<EdgeId>]) -> Result<EdgeId, Malformed> {
    ids.get(index as usize).copied().flatten().ok_or(Malformed::NoKey(index))
}

fn span(report: Report, service: ServiceId, ids: &[Option<EdgeId>]) -> Result<Span, Malformed> {
    let Report {
        span: id,
        call,
        status,
        more: working,
        edges,
        calls,
        logs,
        panics,
        comparisons,
        payloads,
        ..
    } = report;
    let edges =
        edges.into_iter().map(|(index, hits)| Ok((ours(index, ids)?, hits))).collect::<Result<_, _>>()?;
    Ok(Span {
        service,
        id,
        call,
        status,
        edges,
        late_edges: 0,
        calls,
        logs,
        panics,
        comparisons,
        payloads,
        working,
    })
}

/// The addresses of one family only: a name that has both usually means one process, not two replicas.
async fn resolve(name: &str) -> Result<Vec<SocketAddr>, Cause> {
    let found = tokio::net::lookup_host(name).await;
    let mut addresses: Vec<_> = found
        .map_err(|error| if error.kind() == ErrorKind::InvalidInput { Cause::Address } else { error.into() })?
        .collect();
    if addresses.iter().any(SocketAddr::is_ipv4) {
        addresses.retain(SocketAddr::is_ipv4);
    }
    Ok(addresses)
}
