//! Keeps a few slow operations from taking a campaign's time.
//!
//! A list gets slower with every object that cannot be deleted. The bandit hardly sees that, since the slow read is
//! spliced into the mutants of every entry. So the slower such a read is, the less often its mutants are sent.

use std::time::Duration;

use ahash::AHashMap;
use spanfuzz_ir::{Operation, Sequence};

/// An operation may take this many times as long as a typical request before it is sent less.
const TOLERATED_RATIO: f64 = 3.0;

/// Even the slowest operation is still sent sometimes, so that a recovery is noticed.
const MIN_CHANCE: f64 = 0.02;

/// The running means cover about this many requests.
const OPERATION_SAMPLES: f64 = 32.0;
const OVERALL_SAMPLES: f64 = 512.0;

/// Holds the means of the logarithms of response times, so that one hang counts for little.
#[derive(Default)]
pub struct SlowOperationFilter {
    operations: AHashMap<Operation, Mean>,
    typical: Mean,
}

#[derive(Default)]
struct Mean {
    value: f64,
    count: f64,
}

impl SlowOperationFilter {
    /// Takes the time of a request that succeeded. A rejection is quick, whatever the operation.
    pub fn record(&mut self, operation: &Operation, took: Duration) {
        let time = took.as_secs_f64().max(1e-6).ln();
        self.typical.add(time, OVERALL_SAMPLES);
        self.operations.entry(operation.clone()).or_default().add(time, OPERATION_SAMPLES);
    }

    /// The chance with which a mutant should be sent.
    pub fn chance(&self, mutant: &Sequence) -> f64 {
        let times = mutant.steps.iter().filter_map(|step| self.operations.get(&step.operation));
        let slowest = times.map(|time| time.value).fold(self.typical.value, f64::max);
        (TOLERATED_RATIO * (self.typical.value - slowest).exp()).clamp(MIN_CHANCE, 1.0)
    }
}

impl Mean {
    fn add(&mut self, sample: f64, samples: f64) {
        self.count = samples.min(self.count + 1.0);
        self.value += (sample - self.value) / self.count;
    }
}

#[cfg(test)]
mod tests {
    use spanfuzz_ir::{ProtocolId, Step, StepId, Value};

    use super::*;

    fn chance(filter: &SlowOperationFilter, operations: &[&str]) -> f64 {
        let step = |operation: &&str| Step {
            id: StepId(0),
            protocol: ProtocolId::Http,
            operation: (*operation).into(),
            request: Value::Null,
            recorded_status: 0,
        };
        filter.chance(&Sequence { steps: operations.iter().map(step).collect() })
    }

    #[test]
    fn a_slow_operation_is_sent_less_until_it_is_quick_again() {
        let mut filter = SlowOperationFilter::default();
        let mut run = |list_ms| {
            for _ in 0..200 {
                for _ in 0..50 {
                    filter.record(&"add".into(), Duration::from_millis(10));
                }
                filter.record(&"list".into(), Duration::from_millis(list_ms));
            }
            [&["add"][..], &["unseen"], &["add", "list"]].map(|it| (chance(&filter, it) * 100.0).round())
        };
        assert_eq!(run(20), [100.0, 100.0, 100.0]);
        assert_eq!(run(300), [100.0, 100.0, 11.0]);
        assert_eq!(run(60_000), [100.0, 100.0, 2.0]);
        assert_eq!(run(10), [100.0, 100.0, 100.0]);
    }
}
