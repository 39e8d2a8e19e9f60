//! Keeps a link to every address of every name, as the addresses come and go.
//!
//! One task looks each name up, and one task keeps each address. A replica that has left its name is still heard
//! while it drains, and its end is no loss as long as its service has another. One that ends while it is listed is a
//! loss, even if it leaves the name a moment later, because that is also how a crash looks.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::{Agents, LinkState, Settings};
use crate::address::Address;
use crate::link::{Link, PATIENCE};
use crate::tls::Trust;
use crate::{Cause, Error, Peer};

const LOOK_UP: Duration = Duration::from_secs(2);
const REDIAL: Duration = Duration::from_millis(100);

/// The pause after a refusal, or for an address that has never answered.
const SLOW_REDIAL: Duration = Duration::from_secs(1);

/// One `--agent`, with the addresses that it was last seen to have.
pub(super) struct Name {
    address: Address,
    trust: Option<Trust>,
    replicas: RefCell<Vec<SocketAddr>>,
}

impl Name {
    pub(super) async fn all(settings: &Settings) -> Result<Vec<Self>, Error> {
        let (mut names, mut trust) = (Vec::new(), None);
        for text in &settings.addresses {
            let blame = |cause| Error { address: text.clone(), cause };
            let address = Address::parse(text).map_err(blame)?;
            if address.is_tls && trust.is_none() {
                trust = Some(Trust::load(settings.ca.as_deref()).map_err(blame)?);
            }
            let replicas = address.resolve().await.map_err(blame)?.into();
            names.push(Self { trust: trust.clone().filter(|_| address.is_tls), address, replicas });
        }
        Ok(names)
    }

    fn blame(&self, cause: Cause) -> Error {
        Error { address: self.address.text.clone(), cause }
    }
}

impl Agents {
    /// Links to every address. One that is not there is left for later if its name has another that is, since a
    /// name lags behind its replicas.
    pub(super) async fn link_all(self: &Rc<Self>) -> Result<(), Error> {
        let mut opened = Vec::new();
        for name in &self.names {
            let fresh = self.claim(name);
            let mut links = join_all(fresh.iter().map(|&replica| self.open_link(name, replica))).await;
            let has_one = links.iter().any(Result::is_ok);
            let is_fatal = |cause: &Cause| !(has_one && cause.is_absence());
            if let Some(Err(cause)) = links.extract_if(.., |link| link.as_ref().is_err_and(is_fatal)).next() {
                return Err(name.blame(cause));
            }
            opened.extend(fresh.into_iter().zip(links));
        }
        for (replica, link) in opened {
            let linked = link.map(|(link, peer)| (link, self.enrol(peer)));
            if let Err(cause) = &linked {
                self.note(format!("no agent answers at {replica} yet: {cause}"));
            }
            spawn_local(self.clone().keep(replica, linked.ok()));
        }
        for number in (0..self.names.len()).filter(|&number| self.names[number].address.is_name()) {
            spawn_local(self.clone().follow(number));
        }
        Ok(())
    }

    /// A name that fails to resolve keeps its addresses: the fault may be the name server's.
    async fn follow(self: Rc<Self>, number: usize) {
        let name = &self.names[number];
        loop {
            sleep(LOOK_UP).await;
            if let Ok(replicas) = name.address.resolve().await {
                name.replicas.replace(replicas);
            }
            for replica in self.claim(name) {
                spawn_local(self.clone().keep(replica, None));
            }
        }
    }

    /// The name's addresses that no task keeps yet. Two links to one agent would replace each other for ever.
    fn claim(&self, name: &Name) -> Vec<SocketAddr> {
        let mut kept = self.kept.borrow_mut();
        name.replicas.borrow().iter().copied().filter(|&replica| kept.insert(replica)).collect()
    }

    fn name_of(&self, replica: SocketAddr) -> Option<&Name> {
        self.names.iter().find(|name| name.replicas.borrow().contains(&replica))
    }

    async fn open_link(&self, name: &Name, replica: SocketAddr) -> Result<(Link, Peer), Cause> {
        let tls = name.trust.as_ref().map(|trust| (trust, name.address.host.as_str()));
        Link::open(replica, tls, self.prefix, &self.settings).await
    }

    fn enrol(&self, peer: Peer) -> Rc<LinkState> {
        let state = Rc::new(LinkState::new(peer, *self.sync_sent.borrow()));
        self.links.borrow_mut().push(state.clone());
        state
    }

    async fn keep(self: Rc<Self>, replica: SocketAddr, mut linked: Option<(Link, Rc<LinkState>)>) {
        if linked.is_none()
            && let Some((link, peer)) = self.redial(replica, None).await
        {
            self.note(format!("a replica of {} has joined at {replica}", peer.service.escape_debug()));
            linked = Some((link, self.enrol(peer)));
        }
        if let Some((link, state)) = linked {
            self.hear_until_gone(replica, link, &state).await;
            self.links.borrow_mut().retain(|other| !Rc::ptr_eq(other, &state));
            let service = &state.peer.borrow().service;
            self.note(format!("the replica of {} at {replica} has left", service.escape_debug()));
        }
        self.kept.borrow_mut().remove(&replica);
    }

    async fn hear_until_gone(&self, replica: SocketAddr, mut link: Link, state: &LinkState) {
        loop {
            let cause = tokio::select! {
                Err(cause) = self.listen(state, link) => cause,
                () = self.vanishing(replica, state) => Cause::Silent,
            };
            state.synced.set(None);
            state.outbox.take();
            self.sync_answered.notify_waiters();
            if self.has_left(replica, state) {
                return;
            }
            self.count_loss(state);
            self.note(format!("lost the agent at {replica} and will redial: {cause}"));
            let Some((again, peer)) = self.redial(replica, Some(state)).await else { return };
            link = again;
            state.peer.replace(peer);
            state.synced.set(Some(*self.sync_sent.borrow()));
            self.note(format!("the agent at {replica} is back"));
        }
    }

    /// Returns when a replica that is in no name leaves a Sync unanswered. A machine that is gone closes no link.
    async fn vanishing(&self, replica: SocketAddr, state: &LinkState) {
        loop {
            let asked = *self.sync_sent.borrow();
            sleep(PATIENCE).await;
            if state.synced.get() < Some(asked) && self.name_of(replica).is_none() {
                return;
            }
        }
    }

    /// It is in no name, and its service lives on in another replica.
    fn has_left(&self, replica: SocketAddr, state: &LinkState) -> bool {
        let service = &state.peer.borrow().service;
        self.name_of(replica).is_none()
            && self
                .links
                .borrow()
                .iter()
                .any(|other| other.is_up() && other.peer.borrow().service == *service)
    }

    fn count_loss(&self, state: &LinkState) {
        state.given_up.set(false);
        self.losses.update(|losses| losses + 1);
        self.last_lost.replace(state.peer.borrow().service.clone());
        self.open.borrow_mut().values_mut().filter_map(|waiting| waiting.waker.take()).for_each(Waker::wake);
    }

    /// Dials until there is a link, or no more need of one. An address that is in no name is not dialled, since it
    /// may be somebody else's by now.
    async fn redial(&self, replica: SocketAddr, lost: Option<&LinkState>) -> Option<(Link, Peer)> {
        let mut has_complained = false;
        loop {
            if lost.is_some() {
                sleep(REDIAL).await;
            }
            let Some(name) = self.name_of(replica) else {
                lost.filter(|state| !self.has_left(replica, state))?;
                continue;
            };
            match self.open_link(name, replica).await {
                Ok(linked) => return Some(linked),
                Err(cause) if !cause.is_absence() && !has_complained => {
                    has_complained = true;
                    self.note(format!("cannot link to {replica}: {}", name.blame(cause)));
                }
                Err(cause) if cause.is_absence() && lost.is_some() => {}
                Err(_) => sleep(SLOW_REDIAL).await,
            }
        }
    }
}
