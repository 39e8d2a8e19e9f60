//! Reads the paths that a service's code names and no seed has. That is safe only on a disposable system.

use libafl::corpus::CorpusId;
use spanfuzz_ir::Sequence;
use spanfuzz_mutate::Routes;
use spanfuzz_observation::ProgramInfo;

use super::interface::{Action, Created, ExecRequest, Task, TaskSetup};
use crate::entry::CorpusEntry;
use crate::policy::interface::Readiness;

struct Roam(Routes);

/// Havoc may then follow paths in every client, but one client is enough to go through the list.
pub fn create(setup: &TaskSetup) -> Created {
    setup.context.knowledge.borrow_mut().may_roam = setup.is_disposable;
    if !setup.is_disposable || !setup.client.is_first() {
        return Ok(None);
    }
    Ok(Some(Box::new(Roam(Routes::default()))))
}

impl Task for Roam {
    fn next(&mut self, _: CorpusId, sequence: &Sequence) -> Action {
        self.0.next(sequence).map(ExecRequest::new).map_or(Action::EndRound, Action::Run)
    }

    fn readiness(&self, _: CorpusId) -> Readiness {
        if self.0.is_done() { Readiness::Idle } else { Readiness::Ready }
    }

    fn add_entry(&mut self, entry: &CorpusEntry) {
        if entry.origin.is_seed {
            self.0.learn_prefixes(&entry.sequence);
        }
    }

    fn learn_from_agents(&mut self, described: &ProgramInfo) {
        for (_, constants) in &described.constants {
            self.0.add(constants.strings.iter().map(Vec::as_slice));
        }
    }
}
