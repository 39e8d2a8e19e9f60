//! Finds out whether the service lets our requests in.
//!
//! - `redirects` tells a redirect to a login page from one that reports a success. The former is turned into a 401
//!   before anything else sees it, so no other code needs to know about login pages.
//! - `denials` notices when operations that used to succeed are denied, which is how an expired session looks.
//!
//! Both only weigh evidence. This file sends their controls, which repeat a read that has succeeded before.

mod denials;
mod redirects;

use std::cell::{Cell, RefCell};
use std::time::Instant;

use ahash::AHashSet;
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Operation, ProtocolId, StatusClass, Step, Value};
use spanfuzz_observation::Exchange;
use spanfuzz_session::{Session, is_second_user};
use tokio::sync::Mutex;
use url::Url;

use self::denials::{Denials, is_denial};
use self::redirects::{Redirect, Redirects, Refusal};
use crate::sender::{BoundStep, Sender};

/// The reads of this many operations are remembered as controls.
const MAX_CONTROLS: usize = 64;
/// A client sends at most this many controls without credentials.
const MAX_ANONYMOUS_CONTROLS: usize = 8;
/// At most this many controls are sent to decide whether a session has expired.
const MAX_SESSION_CONTROLS: usize = 3;

pub struct Access {
    target: Url,
    redirects: RefCell<Redirects>,
    denials: RefCell<Denials>,
    /// The operations that have got a 2xx.
    served: RefCell<AHashSet<Operation>>,
    controls: RefCell<Vec<Control>>,
    /// How many controls have been sent without credentials. Other redirects wait for the lock, and so for the result.
    anonymous_controls: Mutex<usize>,
    is_locked_out: Cell<bool>,
}

/// A read that has succeeded.
#[derive(Clone)]
pub struct Control {
    pub step: Step,
    pub bound: Value,
}

impl Access {
    pub fn new(target: &Url, session: &Session) -> Self {
        Self {
            target: target.clone(),
            redirects: Redirects::new(session.login_pages()).into(),
            denials: RefCell::default(),
            served: RefCell::default(),
            controls: RefCell::default(),
            anonymous_controls: Mutex::default(),
            is_locked_out: Cell::new(false),
        }
    }

    /// Whether the service has stopped accepting the credentials, and no new login has helped.
    pub fn is_locked_out(&self) -> bool {
        self.is_locked_out.get()
    }

    /// Replaces a redirect with a rejection, if the service has not carried out the request.
    pub async fn judge_redirect(
        &self,
        sender: &Sender,
        outgoing: &BoundStep<'_>,
        request: &Request,
        response: &mut Response,
    ) {
        let step = &*outgoing.step;
        let Some(redirect) = Redirect::of(&self.target, step, request, response) else { return };
        if sender.session.has_credentials() && self.redirects.borrow().needs_control(&redirect) {
            self.find_login_page(sender).await;
        }
        let mut redirects = self.redirects.borrow_mut();
        let Some(refusal) = redirects.judge(&redirect, &self.served.borrow()) else {
            if outgoing.is_matched {
                redirects.record_accepted(&redirect);
            }
            return;
        };
        *response = refusal.response(&redirect, response);
        if refusal == Refusal::LoginPage {
            for miscounted in redirects.take_accepted(&redirect, &self.served.borrow()) {
                sender.counters.correct(miscounted);
            }
        }
    }

    /// Repeats reads without credentials, to see where the service sends a visitor.
    async fn find_login_page(&self, sender: &Sender) {
        let mut sent = self.anonymous_controls.lock().await;
        while *sent < MAX_ANONYMOUS_CONTROLS && !self.redirects.borrow().knows_login_page() {
            let Some(control) = self.controls.borrow().get(*sent).cloned() else { return };
            *sent += 1;
            if let Some((request, response)) = sender.send_anonymous_control(&control).await
                && let Some(redirect) = Redirect::of(&self.target, &control.step, &request, &response)
            {
                self.redirects.borrow_mut().record_anonymous(&redirect);
            }
        }
    }

    /// Records a response. Returns whether it is time to call [`Self::check_session`].
    pub fn record(&self, exchange: &Exchange, is_matched: bool, sent_at: Instant) -> bool {
        let Exchange { step, bound, request, response: Ok(response), .. } = exchange else { return false };
        if !is_matched || request.malformed || is_second_user(step) {
            return false;
        }
        let operation = &step.operation;
        if StatusClass::Success.contains(response.status) {
            self.redirects.borrow_mut().record_served(operation);
            if !self.served.borrow().contains(operation) {
                self.served.borrow_mut().insert(operation.clone());
                if step.protocol == ProtocolId::Http && step.is_read() {
                    self.redirects.borrow_mut().record_content(request, response);
                    let mut controls = self.controls.borrow_mut();
                    if controls.len() < MAX_CONTROLS {
                        controls.push(Control { step: step.clone(), bound: bound.clone() });
                    }
                }
            }
        }
        let mut denials = self.denials.borrow_mut();
        if !exchange.succeeded() {
            return denials.record_failure(operation, response.status, sent_at);
        }
        if denials.record_success(operation) {
            self.is_locked_out.set(false);
        }
        false
    }

    /// Decides whether the session has expired. If so, it is renewed; if that has been tried, the client is locked out.
    pub async fn check_session(&self, sender: &Sender) {
        let began = Instant::now();
        let is_accepted = self.send_session_controls(sender).await;
        let mut denials = self.denials.borrow_mut();
        if is_accepted == Some(true) {
            denials.end_streak();
            self.is_locked_out.set(false);
            return;
        }
        // A renewal or a success may have overtaken the controls.
        if !denials.has_streak_since(began) {
            return;
        }
        let is_certain =
            is_accepted == Some(false) || denials.is_conclusive(sender.session.has_credentials());
        let was_renewed = denials.was_renewed();
        if (is_certain || !was_renewed) && sender.session.expire(is_certain) {
            denials.record_renewal(Instant::now());
            if !was_renewed {
                return;
            }
        }
        if is_certain && denials.is_widespread() && !self.is_locked_out.replace(true) {
            sender.notices.push(
                "the service now rejects requests that it accepted before; the session may have expired",
            );
        }
    }

    /// Returns whether the credentials are still accepted, or `None` if no control can tell.
    async fn send_session_controls(&self, sender: &Sender) -> Option<bool> {
        let was_denied = |control: &Control| self.denials.borrow().is_in_streak(&control.step.operation);
        // A read that needs an earlier step may now fail because that step's object or token is gone.
        let mut controls = self.controls.borrow().clone();
        controls.retain(|control| control.step.sources().is_empty());
        controls.sort_by_key(|control| (!was_denied(control), has_variable(&control.step.operation)));

        let mut is_accepted = None;
        for control in controls.iter().take(MAX_SESSION_CONTROLS) {
            let (request, mut response) = sender.send_control(control).await?;
            if let Some(redirect) = Redirect::of(&self.target, &control.step, &request, &response)
                && let Some(refusal) = self.redirects.borrow_mut().judge(&redirect, &self.served.borrow())
            {
                response = refusal.response(&redirect, &response);
            }
            if is_denial(response.status) {
                is_accepted = Some(false);
            } else if StatusClass::Success.contains(response.status) && was_denied(control) {
                // The success of any other read proves nothing, since it may be public.
                return Some(true);
            }
        }
        is_accepted
    }
}

fn has_variable(operation: &Operation) -> bool {
    operation.path().contains('{')
}
