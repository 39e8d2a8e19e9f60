//! Keeps a few slow operations from taking a campaign's time.
//!
//! A list gets slower with every object that cannot be deleted. The bandit hardly sees that, since the slow read is
//! spliced into the mutants of every entry. So a mutant that holds one is sent only as much less often as it is slower.

use std::time::Duration;

use ahash::AHashMap;
use spanfuzz_ir::{Operation, Sequence};

/// An operation may take this many times as long as a typical request before it is sent less.
const TOLERATED: f64 = 3.0;

/// However slow it is, so that it is still fuzzed, and is seen to be quick again.
const LEAST_CHANCE: f64 = 0.02;

/// The means are over about this many requests: of one operation, and of all.
const OWN_MEMORY: f64 = 32.0;
const MEMORY: f64 = 512.0;

/// Its means are of the logarithms of seconds, so that one hang counts for little.
#[derive(Default)]
pub struct Thrift {
    operations: AHashMap<Operation, Mean>,
    typical: Mean,
}

#[derive(Default)]
struct Mean {
    value: f64,
    count: f64,
}

impl Thrift {
    /// For a request that succeeded. A refusal is quick, whatever the operation.
    pub fn note(&mut self, operation: &Operation, took: Duration) {
        let time = took.as_secs_f64().max(1e-6).ln();
        self.typical.add(time, MEMORY);
        self.operations.entry(operation.clone()).or_default().add(time, OWN_MEMORY);
    }

    /// The chance with which a mutant should be sent.
    pub fn chance(&self, mutant: &Sequence) -> f64 {
        let times = mutant.steps.iter().filter_map(|step| self.operations.get(&step.operation));
        let slowest = times.map(|time| time.value).fold(self.typical.value, f64::max);
        (TOLERATED * (self.typical.value - slowest).exp()).clamp(LEAST_CHANCE, 1.0)
    }
}

impl Mean {
    fn add(&mut self, sample: f64, memory: f64) {
        self.count = memory.min(self.count + 1.0);
        self.value += (sample - self.value) / self.count;
    }
}

#[cfg(test)]
mod tests {
    use spanfuzz_ir::{ProtocolId, Step, StepId, Value};

    use super::*;

    fn chance(thrift: &Thrift, operations: &[&str]) -> f64 {
        let step = |operation: &&str| Step {
            id: StepId(0),
            protocol: ProtocolId::Http,
            operation: (*operation).into(),
            request: Value::Null,
            recorded_status: 0,
        };
        thrift.chance(&Sequence { steps: operations.iter().map(step).collect() })
    }

    #[test]
    fn a_slow_operation_is_sent_less_until_it_is_quick_again() {
        let mut thrift = Thrift::default();
        let mut run = |list_ms| {
            for _ in 0..200 {
                (0..50).for_each(|_| thrift.note(&"add".into(), Duration::from_millis(10)));
                thrift.note(&"list".into(), Duration::from_millis(list_ms));
            }
            [&["add"][..], &["unseen"], &["add", "list"]].map(|it| (chance(&thrift, it) * 100.0).round())
        };
        assert_eq!(run(20), [100.0, 100.0, 100.0]);
        assert_eq!(run(300), [100.0, 100.0, 11.0]);
        assert_eq!(run(60_000), [100.0, 100.0, 2.0]);
        assert_eq!(run(10), [100.0, 100.0, 100.0]);
    }
}
