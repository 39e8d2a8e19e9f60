//! Takes the secrets out of a sequence before it is stored, and puts them back before it is sent.
//!
//! A pin, or a credential in the place where the session writes it, becomes a mask. A credential anywhere else, and
//! an operand, become a [placeholder](crate::placeholder).

use spanfuzz_ir::{Descend, MASK, Mark, Operation, Sequence, Step, Text, Value};
use spanfuzz_observation::{Comparison, MaskedValues, Observation};

use super::Redactor;
use crate::known::{KnownValues, is_plain};
use crate::spans::{self, Span};
use crate::{placeholder, stand_in, tree};

impl Redactor {
    /// Returns the form in which a sequence may be stored or sent to another process.
    pub fn sequence(&self, sequence: &Sequence) -> Sequence {
        Sequence { steps: sequence.steps.iter().map(|step| self.masked_step(step)).collect() }
    }

    pub fn masked_step(&self, step: &Step) -> Step {
        let mut masked = step.clone();
        self.mask_request(&step.operation, &mut masked.request);
        masked
    }

    /// Returns what a replay of the stored form of a sequence must be given.
    pub fn masked_values(&self, sequence: &Sequence) -> MaskedValues {
        let mut masked = MaskedValues::default();
        for pin in &self.shared.pins {
            let has_pin = sequence.steps.iter().any(|step| {
                let has_value =
                    |path: &Vec<u32>| step.request.at(path).is_some_and(|it| it.to_text() == pin.value);
                (pin.locate)(&step.operation, &step.request).iter().any(has_value)
            });
            if has_pin {
                masked.pins.push(pin.name.clone());
            }
        }
        let observed = self.shared.observed.borrow();
        for leaf in sequence.steps.iter().flat_map(|step| tree::leaves(&step.request)) {
            masked.has_operands |= !observed.find_operands(&leaf).is_empty();
        }
        masked
    }

    pub(super) fn mask_request(&self, operation: &Operation, request: &mut Value) {
        for pin in &self.shared.pins {
            for path in (pin.locate)(operation, request) {
                if let Some(node) = request.at(&path).filter(|node| node.to_text() == pin.value) {
                    request.replace_at(&path, masked_like(node));
                }
            }
        }
        let credentials = self.shared.credentials.values();
        tree::walk(&request.clone(), |part, node, place| {
            let is_value = !matches!(node.bare(), Value::List(_) | Value::Map(_)) && place.path.len() > 1;
            match place.key {
                _ if matches!(node.outer_mark(), Some(Mark::Reference(_))) => Descend::No,
                Some(key) if is_value && credentials.is_written_at(part, key, &node.bytes()) => {
                    request.replace_at(place.path, Value::text(MASK).marked(Mark::Secret));
                    Descend::No
                }
                _ => Descend::Yes,
            }
        });

        let known = [&*credentials, &self.shared.pinned_values];
        let observed = self.shared.observed.borrow();
        tree::rewrite(request, |leaf| {
            let found = [find_known(&known, leaf), observed.find_operands(leaf)].concat();
            spans::replace(leaf, found, placeholder::of)
        });
        flatten_split_secrets(request, &known);
        if self.hides_live_values {
            tree::rewrite(request, |leaf| {
                spans::replace(leaf, observed.find_live(leaf), stand_in::of_anything)
            });
        }
    }

    /// Puts the pins and credentials that this process has been given back into a stored sequence.
    pub fn restore(&self, sequence: &Sequence) -> Sequence {
        Sequence { steps: sequence.steps.iter().map(|step| self.restored_step(step)).collect() }
    }

    pub fn restored_step(&self, step: &Step) -> Step {
        let (mut step, credentials) = (step.clone(), self.shared.credentials.values());
        fill(&mut step.request, |wanted| {
            let mut known = credentials.all().chain(self.shared.pinned_values.all());
            known.find(|value| value.len() == wanted.len() && placeholder::of(value) == wanted).map(Vec::from)
        });
        for pin in &self.shared.pins {
            for path in (pin.locate)(&step.operation, &step.request) {
                let is_masked = |node: &&Value| node.has_mark(&Mark::Secret) && node.to_text() == *MASK;
                if let Some(node) = step.request.at(&path).filter(is_masked) {
                    let value = tree::like(node, &pin.value).marked(Mark::Pinned);
                    step.request.replace_at(&path, value);
                }
            }
        }
        step
    }

    /// Replaces placeholders with what the services compared them with, in a run of the sequence that reported its
    /// comparisons. Returns `None` if the run shows none of them.
    pub fn restore_operands(&self, sequence: &Sequence, run: &Observation) -> Option<Sequence> {
        let spans = run.exchanges.iter().flat_map(|exchange| &exchange.trace.spans);
        let comparisons: Vec<&Comparison> = spans.flat_map(|span| &span.comparisons).collect();
        let operand = |wanted: &[u8]| {
            let candidates = comparisons.iter().flat_map(|Comparison { left, right, .. }| {
                [compared_with(wanted, left, right), compared_with(wanted, right, left)]
            });
            // Another deployment has another secret, so a value that does not match the checksum is still used.
            let likeness = |value: &&[u8]| (placeholder::of(value) == wanted, value.len() == wanted.len());
            let best = candidates.flatten().max_by_key(likeness)?;
            self.learn_operand(best).then(|| best.to_vec())
        };
        let mut restored = sequence.clone();
        for step in &mut restored.steps {
            fill(&mut step.request, operand);
        }
        (restored != *sequence).then_some(restored)
    }

    /// Returns the different values of a sequence that have something from a response in them.
    pub fn live_values(&self, sequence: &Sequence) -> Vec<Text> {
        let observed = self.shared.observed.borrow();
        let mut values: Vec<Text> =
            sequence.steps.iter().flat_map(|step| tree::leaves(&step.request)).collect();
        values.retain(|value| !observed.find_live(value).is_empty());
        values.sort();
        values.dedup();
        values
    }

    /// Gives stand-ins to some of the values that [`live_values`](Self::live_values) has returned.
    pub fn with_stand_ins(&self, sequence: &Sequence, values: &[Text]) -> Sequence {
        let observed = self.shared.observed.borrow();
        tree::rewritten(sequence, |leaf| {
            values.iter().find(|value| ***value == *leaf)?;
            spans::replace(leaf, observed.find_live(leaf), stand_in::of_anything)
        })
    }
}

/// The mask keeps the value's type, so that the value can be put back as it was.
fn masked_like(node: &Value) -> Value {
    let is_text = !matches!(node.bare(), Value::Integer(_) | Value::Number(_) | Value::Bool(_));
    if is_text { Value::text(MASK) } else { Value::Number(MASK.into()) }.marked(Mark::Secret)
}

fn find_known(known: &[&KnownValues], text: &[u8]) -> Vec<Span> {
    let found = known.iter().flat_map(|values| values.find_long(text));
    found.filter(|span| !is_plain(&text[span.clone()])).collect()
}

/// A secret that looks like base64 or has a delimiter was decoded into parts, and only their parent shows it.
fn flatten_split_secrets(request: &mut Value, known: &[&KnownValues]) {
    let mut encodings = Vec::new();
    tree::walk(request, |_, node, place| {
        if matches!(node, Value::Encoded(_)) {
            encodings.push(place.path.to_vec());
        }
        Descend::Yes
    });
    for path in encodings.iter().rev() {
        let text = request.at(path).map(Value::to_text).unwrap_or_default();
        if let Some(masked) = spans::replace(&text, find_known(known, &text), placeholder::of) {
            request.replace_at(path, Value::text(masked));
        }
    }
}

/// Replaces each placeholder for which `secret` returns a value.
fn fill(request: &mut Value, secret: impl Fn(&[u8]) -> Option<Vec<u8>>) {
    tree::rewrite(request, |leaf| {
        spans::replace(leaf, placeholder::find(leaf), |wanted| {
            secret(wanted).unwrap_or_else(|| wanted.into())
        })
    });
}

/// If one operand has a placeholder, returns the part of the other operand that stands in its place.
fn compared_with<'a>(wanted: &[u8], own: &[u8], other: &'a [u8]) -> Option<&'a [u8]> {
    let span =
        placeholder::find(own).into_iter().find(|span| own[span.clone()].eq_ignore_ascii_case(wanted))?;
    let inner = other.strip_prefix(&own[..span.start]).and_then(|rest| rest.strip_suffix(&own[span.end..]));
    let value = inner.unwrap_or(other);
    (value.len() >= placeholder::MIN_LENGTH && placeholder::find(value).is_empty()).then_some(value)
}
