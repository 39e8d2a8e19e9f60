//! Puts back what was masked in a finding's steps, and says what to give if that cannot be done.

use spanfuzz_executor::{Execute, TraceFlags};
use spanfuzz_ir::Sequence;
use spanfuzz_ir::name::squashed;
use spanfuzz_observation::{Finding, Observation};
use spanfuzz_redact::placeholder;

use super::{Replayer, is_same};

/// One operand may guard the comparison with the next, so each may take a run.
const MAX_RUNS: usize = 4;

impl Replayer<'_> {
    /// Without its pin, a step would go to the wrong place, so nothing may be sent.
    pub(super) fn check_pins(&self, finding: &Finding) -> Result<(), String> {
        for name in &finding.masked.pins {
            let mut given = self.setup.safety.pins.iter().filter(|pin| pin.value().is_some());
            if !given.any(|pin| squashed(pin.name.as_bytes()) == squashed(name.as_bytes())) {
                return Err(format!(
                    "the value of a pin is not stored\nGive --pin {name}=VALUE, as the run did."
                ));
            }
        }
        Ok(())
    }

    /// Replaces placeholders with what the agents report that they are compared with. Returns the run that showed the
    /// fault, if one did so without them.
    pub(super) async fn restore_operands(
        &self,
        finding: &Finding,
        sequence: &mut Sequence,
    ) -> Option<Observation> {
        let flags = TraceFlags { comparisons: true, payloads: false };
        for _ in 0..MAX_RUNS {
            if !placeholder::is_in(sequence) || self.setup.agents.addresses.is_empty() {
                break;
            }
            let run = self.executor.execute_with_flags(sequence, flags).await;
            let restored = self.executor.redactor().restore_operands(sequence, &run);
            let faults = self.oracles.all_faults(&run, &self.executor.agents().edges().borrow());
            if run.cut_short || faults.iter().any(|fault| is_same(fault, finding)) {
                return Some(run);
            }
            *sequence = restored?;
        }
        None
    }

    /// Steps that were sent with a placeholder say nothing about a fault that they did not show.
    pub(super) fn check_placeholders(&self, finding: &Finding, sequence: &Sequence) -> Result<(), String> {
        if !placeholder::is_in(sequence) {
            return Ok(());
        }
        Err(if !finding.masked.has_operands {
            "a step had one of the run's credentials or pins as a value\nGive the same ones as the run had."
        } else if self.setup.agents.addresses.is_empty() {
            "a step needs a value that the service compares with, which is not stored\nGive --agent, so that it can be read again."
        } else {
            "a step needs a value that is not stored, and no agent reported a comparison with it\nFuzz again to see whether the fault is still there."
        }
        .into())
    }
}
