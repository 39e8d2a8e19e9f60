//! Turns a step's stored request into the request that one particular run sends.

use crate::{Descend, Mark, Reference, Value, fresh, time};

/// The state of one run of a sequence.
pub trait Run {
    /// Returns the value that a reference names, if its step has run and the response contains that value.
    fn look_up(&self, reference: &Reference) -> Option<Value>;

    /// Returns a number that is unique to this run.
    fn nonce(&self) -> u64;

    /// Returns the value to use in place of a fresh one, if this run reuses an object that an earlier run created with
    /// it.
    fn reused(&self, _recorded: &Value) -> Option<Value> {
        None
    }

    /// Returns the current time in milliseconds since 1970.
    fn now_ms(&self) -> i64;
}

/// Resolves references, generates fresh values and moves timestamps. A node that cannot be resolved keeps its recorded
/// value.
pub fn bind(request: &Value, run: &impl Run) -> Value {
    let mut bound = request.clone();
    request.walk(|node, place| {
        let Value::Marked(marked) = node else { return Descend::Yes };
        let value = match &marked.mark {
            Mark::Reference(reference) => run.look_up(reference).map(|found| retype(found, &marked.value)),
            Mark::Fresh => {
                Some(run.reused(&marked.value).unwrap_or_else(|| fresh::generate(&marked.value, run.nonce())))
            }
            &Mark::Time { offset_ms } => time::moved(&marked.value, run.now_ms(), offset_ms),
            Mark::Pinned | Mark::Rare | Mark::Secret | Mark::Hint(_) | Mark::Segments => None,
        };
        let Some(value) = value else { return Descend::Yes };
        bound.replace_at(place.path, value);
        Descend::No
    });
    bound
}

/// Converts a value to the recorded type, because a service may return an ID as a number and expect it as text, or the
/// other way round.
fn retype(found: Value, recorded: &Value) -> Value {
    match (recorded.bare(), &found) {
        (Value::Text(_), Value::Integer(_) | Value::Number(_)) => Value::Text(found.to_text()),
        (Value::Integer(_) | Value::Number(_), Value::Text(text)) => Value::number(text).unwrap_or(found),
        _ => found,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Codec, Hop, StepId};

    struct FakeRun(&'static str);

    impl Run for FakeRun {
        fn look_up(&self, reference: &Reference) -> Option<Value> {
            Value::text(self.0).follow(&reference.hops)
        }

        fn nonce(&self) -> u64 {
            7
        }

        fn now_ms(&self) -> i64 {
            1_800_000_000_000
        }
    }

    #[test]
    fn a_reference_takes_the_live_value_in_the_recorded_type_or_falls_back() {
        let mut request = Codec::Json.wrap(br#"{ "order": "17" }"#).unwrap();
        let hops = vec![Hop::Decode(Codec::Json), Hop::Field("ids".into()), Hop::Index(-1)];
        request.mark(&[0, 0], Mark::Reference(Reference { step: StepId(0), hops }));

        assert_eq!(*bind(&request, &FakeRun(r#"{"ids":[5,99]}"#)).bytes(), *br#"{"order":"99"}"#);
        for response in [r#"{"ids":[]}"#, "not json", "{}"] {
            assert_eq!(bind(&request, &FakeRun(response)), request);
        }
    }

    #[test]
    fn a_timestamp_keeps_its_distance_from_the_present() {
        let deadline = Value::Integer(1_600_000_060).marked(Mark::Time { offset_ms: 60_000 });
        assert_eq!(bind(&deadline, &FakeRun("")), Value::Integer(1_800_000_060));
    }

    #[test]
    fn equal_fresh_values_stay_equal() {
        let name = Value::text("ada").marked(Mark::Fresh);
        let bound = bind(&Value::list([name.clone(), name]), &FakeRun(""));
        assert_eq!(bound.at(&[0]), bound.at(&[1]));
        assert_ne!(bound.at(&[0]), Some(&Value::text("ada")));
    }
}
