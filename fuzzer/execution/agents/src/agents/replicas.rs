//! Keeps a link to every address of every host, as addresses come and go.
//!
//! One task resolves each host name, and one task maintains the link to each address. A replica that is no longer
//! in DNS stays connected while it drains, and its exit is not a loss if its service has another replica. A replica
//! that exits while it is in DNS is a loss, even if it is removed a moment later, because a crash looks the same.
//!
//! A lost link is dialled again at once. A process that still runs accepts that, so only a refusal counts as a death.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};

use super::{Agents, LinkState, Settings};
use crate::address::Address;
use crate::link::{Link, TIMEOUT};
use crate::tls::Trust;
use crate::{Cause, Error, Peer};

const RESOLVE_INTERVAL: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// The delay after a rejection, or for an address that has never responded.
const SLOW_RETRY_DELAY: Duration = Duration::from_secs(1);

/// A link that has nothing else to do gets a Sync this often.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(1);

/// One `--agent`, with the addresses that it last resolved to.
pub(super) struct Host {
    address: Address,
    trust: Option<Trust>,
    replicas: RefCell<Vec<SocketAddr>>,
}

impl Host {
    pub(super) async fn all(settings: &Settings) -> Result<Vec<Self>, Error> {
        let mut hosts = Vec::new();
        let mut trust = None;
        for text in &settings.addresses {
            let error = |cause| Error { address: text.clone(), cause };
            let address = Address::parse(text).map_err(error)?;
            if address.is_tls && trust.is_none() {
                trust = Some(Trust::load(settings.ca.as_deref()).map_err(error)?);
            }
            let replicas = address.resolve().await.map_err(error)?.into();
            let trust = if address.is_tls { trust.clone() } else { None };
            hosts.push(Self { address, trust, replicas });
        }
        Ok(hosts)
    }

    fn error(&self, cause: Cause) -> Error {
        Error { address: self.address.text.clone(), cause }
    }
}

impl Agents {
    /// Connects to every address. An unreachable address is retried later if its host has a reachable one, since
    /// DNS lags behind the replicas.
    pub(super) async fn connect_all(self: &Rc<Self>) -> Result<(), Error> {
        let mut opened = Vec::new();
        for host in &self.hosts {
            let fresh = self.claim(host);
            let mut links = join_all(fresh.iter().map(|&replica| self.open_link(host, replica))).await;
            let has_one = links.iter().any(Result::is_ok);
            let is_fatal = |cause: &Cause| !(has_one && cause.is_transient());
            if let Some(Err(cause)) = links.extract_if(.., |link| link.as_ref().is_err_and(is_fatal)).next() {
                return Err(host.error(cause));
            }
            opened.extend(fresh.into_iter().zip(links));
        }
        for (replica, link) in opened {
            let linked = link.map(|(link, peer)| (link, self.register(peer)));
            if let Err(cause) = &linked {
                self.notify(format!("cannot connect to the agent at {replica} yet: {cause}"));
            }
            spawn_local(self.clone().maintain(replica, linked.ok()));
        }
        for number in (0..self.hosts.len()).filter(|&number| self.hosts[number].address.is_name()) {
            spawn_local(self.clone().watch_dns(number));
        }
        Ok(())
    }

    /// Resolves a host repeatedly. If that fails, the host keeps its addresses, since the name server may be at fault.
    async fn watch_dns(self: Rc<Self>, number: usize) {
        let host = &self.hosts[number];
        loop {
            sleep(RESOLVE_INTERVAL).await;
            if let Ok(replicas) = host.address.resolve().await {
                host.replicas.replace(replicas);
            }
            for replica in self.claim(host) {
                spawn_local(self.clone().maintain(replica, None));
            }
        }
    }

    /// Claims the host's addresses that no task has yet. Two links to one agent would keep replacing each other.
    fn claim(&self, host: &Host) -> Vec<SocketAddr> {
        let mut claimed = self.claimed.borrow_mut();
        host.replicas.borrow().iter().copied().filter(|&replica| claimed.insert(replica)).collect()
    }

    fn host_of(&self, replica: SocketAddr) -> Option<&Host> {
        self.hosts.iter().find(|host| host.replicas.borrow().contains(&replica))
    }

    async fn open_link(&self, host: &Host, replica: SocketAddr) -> Result<(Link, Peer), Cause> {
        let tls = host.trust.as_ref().map(|trust| (trust, host.address.host.as_str()));
        Link::open(replica, tls, self.prefix, &self.settings).await
    }

    fn register(&self, peer: Peer) -> Rc<LinkState> {
        let state = Rc::new(LinkState::new(peer, *self.sync_sent.borrow()));
        self.links.borrow_mut().push(state.clone());
        state
    }

    async fn maintain(self: Rc<Self>, replica: SocketAddr, mut linked: Option<(Link, Rc<LinkState>)>) {
        if linked.is_none()
            && let Some((link, peer)) = self.reconnect(replica, None).await
        {
            self.notify(format!("a replica of {} has joined at {replica}", peer.service.escape_debug()));
            linked = Some((link, self.register(peer)));
        }
        if let Some((link, state)) = linked {
            self.receive_until_gone(replica, link, &state).await;
            self.links.borrow_mut().retain(|other| !Rc::ptr_eq(other, &state));
            let service = &state.peer.borrow().service;
            self.notify(format!("the replica of {} at {replica} has left", service.escape_debug()));
        }
        self.claimed.borrow_mut().remove(&replica);
    }

    async fn receive_until_gone(&self, replica: SocketAddr, mut link: Link, state: &LinkState) {
        loop {
            let opened = Instant::now();
            let cause = tokio::select! {
                Err(cause) = self.listen(state, link) => cause,
                () = self.falls_silent(state) => Cause::Timeout,
            };
            state.synced.set(None);
            state.outbox.take();
            self.sync_acknowledged.notify_waiters();
            if self.has_left(replica, state) {
                return;
            }
            self.count_loss(state);
            self.notify(format!("lost the agent at {replica} and will reconnect: {cause}"));
            // A link that breaks as soon as it is open must not be dialled in a tight loop.
            if opened.elapsed() < RETRY_DELAY {
                sleep(RETRY_DELAY).await;
            }
            let Some((restored, peer)) = self.reconnect(replica, Some(state)).await else { return };
            link = restored;
            state.peer.replace(peer);
            state.synced.set(Some(*self.sync_sent.borrow()));
            self.notify(format!("the agent at {replica} is back"));
        }
    }

    /// Returns when the agent has left a Sync unanswered for [`TIMEOUT`]. Neither a machine that has disappeared nor a
    /// proxy that has stopped forwarding closes its connections.
    async fn falls_silent(&self, state: &LinkState) {
        loop {
            let asked = *self.sync_sent.borrow() + 1;
            // Counting intervals, and not reading the clock, keeps a pause of our own process from looking like silence.
            let mut waited = Duration::ZERO;
            sleep(KEEPALIVE_INTERVAL).await;
            while state.synced.get() < Some(asked) {
                if waited >= TIMEOUT {
                    return;
                }
                self.sync_wanted.notify_one();
                sleep(KEEPALIVE_INTERVAL).await;
                waited += KEEPALIVE_INTERVAL;
            }
        }
    }

    /// Returns true if the replica is no longer in DNS, and its service still has another.
    fn has_left(&self, replica: SocketAddr, state: &LinkState) -> bool {
        let service = &state.peer.borrow().service;
        let is_sibling = |other: &Rc<LinkState>| other.is_up() && other.peer.borrow().service == *service;
        self.host_of(replica).is_none() && self.links.borrow().iter().any(is_sibling)
    }

    fn count_loss(&self, state: &LinkState) {
        state.given_up.set(false);
        self.losses.update(|losses| losses + 1);
        state.lost_at.set(Some(Instant::now()));
        for pending in self.open.borrow_mut().values_mut() {
            pending.wake();
        }
    }

    /// Retries until there is a link, or none is needed. An address that is no longer in DNS is not tried, since it
    /// may have been reassigned.
    async fn reconnect(&self, replica: SocketAddr, lost: Option<&LinkState>) -> Option<(Link, Peer)> {
        let (mut has_reported, mut has_died, mut is_retry) = (false, false, false);
        loop {
            if std::mem::replace(&mut is_retry, true) && lost.is_some() {
                sleep(RETRY_DELAY).await;
            }
            let Some(host) = self.host_of(replica) else {
                if lost.is_none_or(|state| self.has_left(replica, state)) {
                    return None;
                }
                continue;
            };
            let opened = self.open_link(host, replica).await;
            if let Some(state) = lost
                && !has_died
                && opened.as_ref().is_err_and(Cause::is_refusal)
            {
                has_died = true;
                self.deaths.update(|deaths| deaths + 1);
                self.last_dead.replace(state.peer.borrow().service.clone());
            }
            match opened {
                Ok(linked) => return Some(linked),
                Err(cause) if !cause.is_transient() && !has_reported => {
                    has_reported = true;
                    self.notify(format!("cannot connect to {replica}: {}", host.error(cause)));
                }
                Err(cause) if cause.is_transient() && lost.is_some() => {}
                Err(_) => sleep(SLOW_RETRY_DELAY).await,
            }
        }
    }
}
