//! Keeps credentials out of text that is about to be stored or shown.

use memchr::memmem;
use spanfuzz_ir::codec::infer_body;
use spanfuzz_ir::credentials::{is_secret_field, is_secret_value};
use spanfuzz_ir::{Descend, MASK, Mark, Text, Value};

use crate::Executor;
use crate::executor::KEPT_BODY;
use spanfuzz_observation::{Exchange, Observation};

/// A shorter value would also mask ordinary text.
const SHORTEST: usize = 6;

const BRIEF: usize = 200;

impl Executor {
    /// Masks the credentials that the user gave, and those that the target handed out in this run.
    pub fn redact(&self, text: &str, run: &Observation) -> String {
        let mut text = self.session().redact(text.as_bytes()).unwrap_or_else(|| text.into());
        for secret in handed_out(run).iter().filter(|secret| secret.len() >= SHORTEST) {
            let starts: Vec<usize> = memmem::find_iter(&text, &**secret).collect();
            for start in starts.into_iter().rev() {
                text.splice(start..start + secret.len(), MASK.bytes());
            }
        }
        String::from_utf8_lossy(&text).into_owned()
    }

    /// How an exchange ended, for one line. It is cut after it is redacted, so that no part of a credential is left.
    pub(crate) fn brief_answer(&self, exchange: &Exchange, run: &Observation) -> String {
        self.redact(&exchange.outcome_text(KEPT_BODY), run).chars().take(BRIEF).collect()
    }

    /// Whether the bytes hold a credential that the user gave.
    pub fn holds_credential(&self, bytes: &[u8]) -> bool {
        self.session().redact(bytes).is_some()
    }

    /// The decoded body of an answer, unless it holds a credential that the user gave.
    pub fn answer_tree(&self, response: &spanfuzz_ir::http::Response) -> Option<Value> {
        let mut tree = (!self.holds_credential(&response.body)).then(|| body(response))?;
        tree.clone().walk(|node, place| {
            let secret = is_credential(node, place.key);
            if secret {
                tree.mark(place.path, Mark::Secret);
            }
            if secret { Descend::No } else { Descend::Yes }
        });
        Some(tree)
    }
}

fn handed_out(run: &Observation) -> Vec<Text> {
    let mut secrets = Vec::new();
    let answer = |id| run.exchange(id)?.answer.as_ref().ok();
    for exchange in &run.exchanges {
        exchange.step.request.walk(|node, _| {
            if let Value::Marked(marked) = node
                && let Mark::Reference(reference) = &marked.mark
                && *marked.value.bytes() == *MASK.as_bytes()
            {
                let live = answer(reference.step).and_then(|response| response.follow(&reference.hops));
                secrets.extend(live.map(|value| value.to_text()));
            }
            Descend::Yes
        });
        exchange.answer.iter().map(body).for_each(|tree| {
            tree.walk(|node, place| {
                secrets.extend(is_credential(node, place.key).then(|| node.to_text()));
                Descend::Yes
            });
        });
    }
    secrets
}

fn body(response: &spanfuzz_ir::http::Response) -> Value {
    infer_body(response.header("content-type").map(|kind| &**kind), &response.body)
}

fn is_credential(node: &Value, key: Option<&Text>) -> bool {
    matches!(node, Value::Text(_) | Value::Encoded(_))
        && (key.is_some_and(|key| is_secret_field(key)) || is_secret_value(&node.bytes()))
}
