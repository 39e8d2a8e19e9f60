//! The redactor of one client or command: what it is told about the values of a campaign.
//!
//! [`sequences`] applies that to sequences, and [`runs`] to the requests and responses of a run.

mod runs;
mod sequences;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::fmt::Display;
use std::rc::Rc;

use memchr::memmem;
use spanfuzz_ir::codec::infer_body;
use spanfuzz_ir::credentials::{is_secret_field, is_secret_value};
use spanfuzz_ir::{Descend, Mark, Operation, Sequence, Text, Value};
use spanfuzz_observation::{Exchange, FindingStatus, Observation};

pub use self::runs::RunRedactor;
use crate::known::{KnownValues, Secrets, is_plain};
use crate::observed::Observed;
use crate::text::{TextKind, TextSearch};
use crate::{names, placeholder, shapes, tree};

const EXCERPT_CHARS: usize = 200;

/// The mutators take no longer value from a response.
const MAX_LIVE_LENGTH: usize = 512;

/// Returns the paths of the nodes that a pin applies to, in a request of an operation.
type Locate = dyn Fn(&Operation, &Value) -> Vec<Vec<u32>>;

/// A `--pin NAME=VALUE`.
pub struct PinnedValue {
    pub name: String,
    pub value: Text,
    pub locate: Box<Locate>,
}

/// Clones share what they learn.
#[derive(Clone, Default)]
pub struct Redactor {
    shared: Rc<Shared>,
    hides_live_values: bool,
}

#[derive(Default)]
struct Shared {
    credentials: Rc<Secrets>,
    pins: Vec<PinnedValue>,
    /// These are apart from the credentials, because a response or an object that has a pinned value is ordinary.
    pinned_values: KnownValues,
    observed: RefCell<Observed>,
}

impl Redactor {
    pub fn new(credentials: Rc<Secrets>, pins: Vec<PinnedValue>) -> Self {
        let mut pinned_values = KnownValues::default();
        for PinnedValue { name, value, .. } in &pins {
            pinned_values.add_named(None, name.as_bytes(), value);
            if !is_plain(value) {
                pinned_values.add(value);
            }
        }
        let shared = Shared { credentials, pins, pinned_values, observed: RefCell::default() };
        Self { shared: Rc::new(shared), hides_live_values: false }
    }

    /// Returns the redactor for a finding. Until it has been reproduced, nothing shows that it needs the values which it
    /// took from responses, so they get stand-ins.
    pub fn for_finding(&self, status: FindingStatus) -> Self {
        Self { hides_live_values: status < FindingStatus::ReproducedOnForeignObject, ..self.clone() }
    }

    /// Masks a text that a service has produced in this run.
    pub fn redact(&self, text: &str, run: &Observation) -> String {
        self.for_run(run).text(text)
    }

    /// The status and the start of the body. It is cut after it is masked, so that no part of a secret is left.
    pub fn excerpt(&self, exchange: &Exchange, run: &Observation) -> String {
        self.redact(&exchange.outcome_text(20 * EXCERPT_CHARS), run).chars().take(EXCERPT_CHARS).collect()
    }

    /// Whether the bytes contain a credential that the session has held.
    pub fn contains_credential(&self, bytes: &[u8]) -> bool {
        self.shared.credentials.values().is_in(bytes)
    }

    /// Whether the description of an object, which ends with its ID, cannot be stored.
    pub fn is_secret(&self, object: &impl Display) -> bool {
        let text = object.to_string();
        let id = text.rsplit(['/', ' ']).next().unwrap_or_default().as_bytes();
        self.contains_credential(text.as_bytes())
            || is_secret_value(id)
            || self.shared.observed.borrow().is_operand(id)
    }

    /// Notes a literal of a service's code, which is public.
    pub fn learn_constant(&self, constant: &[u8]) {
        self.shared.observed.borrow_mut().add_constant(constant);
    }

    /// Notes the routes, names and values of a seed, which are public.
    pub fn learn_seed(&self, seed: &Sequence) {
        let observed = &mut *self.shared.observed.borrow_mut();
        for step in &seed.steps {
            observed.add_seed_value(step.operation.as_bytes());
            tree::walk(&step.request, |_, node, place| {
                if tree::is_leaf(node) {
                    observed.add_seed_value(&node.bytes());
                    observed.add_constant(place.key.map_or(&[], |key| key));
                }
                Descend::Yes
            });
        }
    }

    /// Whether a value is a constant of a service's code, or is in the seeds.
    pub fn is_public(&self, value: &[u8]) -> bool {
        self.shared.observed.borrow().is_public(value)
    }

    /// Notes a text that a service compared an input with. Returns whether a mutant may use it.
    pub fn learn_operand(&self, operand: &[u8]) -> bool {
        self.shared.observed.borrow_mut().add_operand(operand)
    }

    /// Notes a value from somebody's response. Returns whether a mutant may use it.
    pub fn learn_live_value(&self, key: &[u8], value: &Value) -> bool {
        let bytes = value.bytes();
        if self.contains_credential(&bytes) || is_credential(key, &bytes) {
            return false;
        }
        // Any other value is a small number, or a hostile text that an earlier mutant has stored.
        let is_ordinary = |byte: &u8| {
            byte.is_ascii_alphanumeric() || !byte.is_ascii() || b" ,.-_+@:/#()'!?\n".contains(byte)
        };
        let may_be_private = match value {
            Value::Text(text) => text.len() >= placeholder::MIN_LENGTH && text.iter().all(is_ordinary),
            _ => false,
        };
        !(may_be_private || is_personal(key, &bytes))
            || (bytes.len() <= MAX_LIVE_LENGTH && self.shared.observed.borrow_mut().add_live(&bytes))
    }

    /// Decodes a response for the mutators, with the values that they must not use marked as secret.
    pub fn learn_response(&self, exchange: &Exchange) -> Option<Value> {
        let response = exchange.response.as_ref().ok()?;
        if self.contains_credential(&response.body) {
            return None;
        }
        let sent = exchange.request.body.as_deref().unwrap_or_default();
        let mut body = infer_body(response.header("content-type").map(|kind| &**kind), &response.body);
        body.clone().walk(|node, place| {
            let key = place.key.map_or(&[][..], |key| key);
            let is_usable = match node {
                Value::Encoded(_) if place.key.is_some() => !is_credential(key, &node.bytes()),
                _ if !tree::is_leaf(node) => true,
                // The value is our own.
                _ if memmem::find(sent, &node.bytes()).is_some() => !is_credential(key, &node.bytes()),
                _ => self.learn_live_value(key, node),
            };
            if is_usable {
                return Descend::Yes;
            }
            body.mark(place.path, Mark::Secret);
            Descend::No
        });
        Some(body)
    }

    /// Whether a value from a response may be sent to other nodes: a public value, or a single word such as a status.
    pub fn may_share(&self, key: &[u8], value: &Value) -> bool {
        let bytes = value.bytes();
        let is_capitalised = matches!(*bytes, [b'A'..=b'Z', b'a'..=b'z', ..]);
        let is_word = bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte))
            && bytes.iter().filter(|byte| byte.is_ascii_digit()).count() < 7
            && !is_capitalised;
        let observed = self.shared.observed.borrow();
        !is_personal(key, &bytes)
            && self.shared.pinned_values.find(&[key, b"=", &bytes].concat()).is_empty()
            && (observed.is_public(&bytes) || (is_word && observed.find_operands(&bytes).is_empty()))
    }
}

fn is_credential(key: &[u8], value: &[u8]) -> bool {
    is_secret_field(key)
        || shapes::find(value).iter().any(|shape| shape.is_key)
        || !TextSearch::new(TextKind::Traffic, &[]).find_by_notation(value).is_empty()
}

fn is_personal(key: &[u8], value: &[u8]) -> bool {
    names::is_sensitive(key, value)
        || !shapes::find(value).is_empty()
        || shapes::mail_addresses(value).next().is_some()
}
