//! Reads the operands that a stored entry lacks back from the services, so that the entry can be fuzzed again.

use std::rc::Rc;

use spanfuzz_executor::ExecOptions;
use spanfuzz_ir::Sequence;
use spanfuzz_redact::placeholder;
use tracing::debug;

use super::runner::Runner;
use crate::backend::Backend;
use crate::components::observer::RunObserver;
use crate::task::comparisons::WITH_COMPARISONS;

/// One operand may guard the comparison with the next, so each may take a run.
const MAX_RUNS: usize = 4;

/// An entry that stays incomplete is left out, so that its coverage can be found again.
pub async fn restore_operands<B: Backend>(
    runner: Rc<Runner<B>>,
    mut sequence: Sequence,
    observer: RunObserver,
) {
    let options = ExecOptions { trace_flags: WITH_COMPARISONS, ..ExecOptions::THOROUGH };
    for _ in 0..MAX_RUNS {
        let run = runner.run("restore", &sequence, options).await;
        let Some(restored) = runner.context.redactor.restore_operands(&sequence, &run) else { break };
        sequence = restored;
        if !placeholder::is_in(&sequence) {
            runner.context.corpus.borrow_mut().offer(sequence, observer);
            return;
        }
    }
    debug!("entry left out: its masked values could not be restored");
}
