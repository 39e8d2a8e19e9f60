//! The account of one round. Each of its runs holds a share in it, and the last to finish pays the reward.

use std::cell::Cell;
use std::rc::Rc;

use libafl::corpus::CorpusId;
use spanfuzz_ir::Operation;
use spanfuzz_schedule::{Draw, Work};

use crate::corpus::Corpus;
use crate::policy::interface::{RoundResult, TaskState};

pub struct Round {
    pub task: TaskState,
    pub task_draw: Draw,
    pub entry: CorpusId,
    /// Cleared if the task works on other entries than the drawn one.
    pub entry_draw: Cell<Option<Draw>>,
    /// The entry's last operation, which names it in the statistics.
    pub operation: Operation,
    pub work: Cell<Work>,
    pub runs: Cell<u32>,
}

impl Round {
    pub fn record(&self, change: impl FnOnce(&mut Work)) {
        let mut work = self.work.get();
        change(&mut work);
        self.work.set(work);
    }

    /// Gives up a share. If it is the last, and the round has done anything, the policy gets its result.
    pub fn leave(self: Rc<Self>, corpus: &mut Corpus) {
        let Some(round) = Rc::into_inner(self) else { return };
        let work = round.work.get();
        let has_run = work.execution > 0.0;
        if has_run || work.saved > 0.0 {
            let result = RoundResult {
                task: round.task_draw,
                task_kind: round.task.kind,
                entry: if has_run { round.entry_draw.get() } else { None },
                work,
                runs: round.runs.get(),
                rarest_edge_runs: corpus.rarest_edge_runs(round.entry),
            };
            corpus.policy().reward(&result);
        }
    }
}
