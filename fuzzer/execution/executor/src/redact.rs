//! Keeps credentials out of text that is about to be stored or shown.

use std::rc::Rc;

use memchr::memmem;
use spanfuzz_ir::codec::infer_body;
use spanfuzz_ir::credentials::{is_secret_field, is_secret_value};
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Descend, MASK, Mark, Text, Value};
use spanfuzz_observation::{Exchange, Observation};
use spanfuzz_safety::TrackedObject;
use spanfuzz_session::Session;

/// Once the references to a response are resolved, only this much of its body is kept.
pub const MAX_KEPT_BODY: usize = 16 << 10;
/// Masking a shorter value would also mask ordinary text.
const MIN_SECRET_LENGTH: usize = 6;
const EXCERPT_CHARS: usize = 200;

/// The session knows the credentials that the user gave. The others are found in a run's responses.
#[derive(Clone)]
pub struct Redactor(pub Rc<Session>);

impl Redactor {
    pub fn redact(&self, text: &str, run: &Observation) -> String {
        let mut text = self.0.redact(text.as_bytes()).unwrap_or_else(|| text.into());
        for secret in issued_credentials(run).iter().filter(|secret| secret.len() >= MIN_SECRET_LENGTH) {
            let starts: Vec<usize> = memmem::find_iter(&text, &**secret).collect();
            for start in starts.into_iter().rev() {
                text.splice(start..start + secret.len(), MASK.bytes());
            }
        }
        String::from_utf8_lossy(&text).into_owned()
    }

    /// The status and the start of the body. It is cut after redaction, so that no part of a credential is left.
    pub fn excerpt(&self, exchange: &Exchange, run: &Observation) -> String {
        self.redact(&exchange.outcome_text(MAX_KEPT_BODY), run).chars().take(EXCERPT_CHARS).collect()
    }

    pub fn contains_credential(&self, bytes: &[u8]) -> bool {
        self.0.redact(bytes).is_some()
    }

    /// Whether writing an object to the object log would store a credential.
    pub fn is_secret(&self, object: &TrackedObject) -> bool {
        self.contains_credential(object.path.as_bytes())
            || self.contains_credential(object.id.as_bytes())
            || is_secret_value(object.id.as_bytes())
    }

    pub fn response_tree(&self, response: &Response) -> Option<Value> {
        if self.contains_credential(&response.body) {
            return None;
        }
        let mut tree = body_tree(response);
        tree.clone().walk(|node, place| {
            if !is_credential(node, place.key) {
                return Descend::Yes;
            }
            tree.mark(place.path, Mark::Secret);
            Descend::No
        });
        Some(tree)
    }
}

/// The credentials that the target has issued in this run.
fn issued_credentials(run: &Observation) -> Vec<Text> {
    let mut secrets = Vec::new();
    for exchange in &run.exchanges {
        exchange.step.request.walk(|node, _| {
            if let Value::Marked(marked) = node
                && let Mark::Reference(reference) = &marked.mark
                && *marked.value.bytes() == *MASK.as_bytes()
                && let Some(Exchange { response: Ok(source), .. }) = run.exchange(reference.step)
                && let Some(live) = source.follow(&reference.hops)
            {
                secrets.push(live.to_text());
            }
            Descend::Yes
        });
        let Ok(response) = &exchange.response else { continue };
        body_tree(response).walk(|node, place| {
            if is_credential(node, place.key) {
                secrets.push(node.to_text());
            }
            Descend::Yes
        });
    }
    secrets
}

fn body_tree(response: &Response) -> Value {
    infer_body(response.header("content-type").map(|kind| &**kind), &response.body)
}

fn is_credential(node: &Value, key: Option<&Text>) -> bool {
    matches!(node, Value::Text(_) | Value::Encoded(_))
        && (key.is_some_and(|key| is_secret_field(key)) || is_secret_value(&node.bytes()))
}
