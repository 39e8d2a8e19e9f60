//! Keeps other people's data out of a sequence that is about to be stored, unless the sequence needs it.

use spanfuzz_executor::Execute;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::Observation;
use spanfuzz_redact::Redactor;

/// If some of the values are needed, at most this many are tried one by one.
const MAX_TRIALS: usize = 8;

/// Gives stand-ins to the values that mutators took from responses, as far as the result still `holds`. Returns the new
/// sequence with its run, or `None` if no value was replaced.
pub async fn drop_live_values(
    executor: &impl Execute,
    redactor: &Redactor,
    sequence: &Sequence,
    holds: impl Fn(&Observation) -> bool,
) -> Option<(Sequence, Observation)> {
    let values = redactor.live_values(sequence);
    if values.is_empty() {
        return None;
    }
    let anonymous = redactor.with_stand_ins(sequence, &values);
    let run = executor.execute(&anonymous).await;
    // A run that was cut short does not show that a value is needed.
    if run.cut_short || holds(&run) {
        return Some((anonymous, run));
    }
    if values.len() == 1 {
        return None;
    }
    let mut best: Option<(Sequence, Observation)> = None;
    for value in values.chunks(1).take(MAX_TRIALS) {
        let trial = redactor.with_stand_ins(best.as_ref().map_or(sequence, |best| &best.0), value);
        let run = executor.execute(&trial).await;
        if holds(&run) {
            best = Some((trial, run));
        }
    }
    best
}
