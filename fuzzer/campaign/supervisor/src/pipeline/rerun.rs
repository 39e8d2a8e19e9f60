//! Runs the entries of an earlier build again, for their coverage in this one and for the faults that they now show.

use std::collections::VecDeque;

use libafl::executors::ExitKind;
use libafl::{Error, ExecuteInputResult, ExecutionProcessor};
use spanfuzz_executor::Execute;
use spanfuzz_mutate::Mutant;
use spanfuzz_observation::{Entry, Feature, Observation, Origin};

use super::books::Ticket;
use super::{Done, PRIMING, Parts, Pipeline};
use crate::note::{BuildMessage, ClientMessage};
use crate::task::{self, Stable};
use crate::wiring::{LiveExecutor, SequenceInput, TraceObserver, portable};

/// An entry that is interrupted this often may be what the service dies of. It stays outdated, for the next run.
const TRIES: u8 = 3;

#[derive(Default)]
pub struct Reruns {
    waiting: VecDeque<Rerun>,
    running: usize,
}

pub struct Rerun {
    old: Entry,
    tries: u8,
    /// Its first run, and what its runs agreed on. Nothing if it was interrupted.
    measured: Option<(Observation, Stable)>,
}

impl Pipeline {
    pub fn add_reruns(&mut self, entries: impl IntoIterator<Item = Entry>) {
        self.reruns.waiting.extend(entries.into_iter().map(|old| Rerun { old, tries: 0, measured: None }));
    }

    pub fn is_rerunning(&self) -> bool {
        self.reruns.running > 0 || !self.reruns.waiting.is_empty()
    }

    pub fn rerun(&mut self, executor: &LiveExecutor) {
        while self.reruns.running < PRIMING
            && let Some(Rerun { old, tries, .. }) = self.reruns.waiting.pop_front()
        {
            self.reruns.running += 1;
            let system = self.metered("rerun");
            let job = async move {
                let measured = measure(&system, &old).await;
                Done::Reran(Box::new(Rerun { old, tries: tries + 1, measured }))
            };
            executor.runtime.block_on(async { self.jobs.spawn_local(job) });
        }
    }

    pub(super) fn finish_rerun(&mut self, rerun: Rerun, parts: &mut Parts) -> Result<(), Error> {
        self.reruns.running -= 1;
        let Rerun { old, measured: Some((first, Stable { sequence, features, last_run })), .. } = rerun
        else {
            self.reruns.waiting.extend((rerun.tries < TRIES).then_some(rerun));
            return Ok(());
        };
        let succeeded = match old.origin.is_seed {
            true => last_run.exchanges.iter().any(|exchange| exchange.succeeded()),
            false => last_run.exchanges.last().is_some_and(|last| last.succeeded()),
        };
        let origin = Origin { succeeded, ..old.origin };
        let coverage = portable(&features, &self.system.agents().edges().borrow());
        let observer = || TraceObserver::Stable { coverage: coverage.clone(), origin, measured: None };
        let input = SequenceInput(sequence.clone());
        // An entry that adds nothing today was still hard to find. A seed has just been primed again.
        if parts.evaluate(&input, observer())?.is_none() && !origin.is_seed && last_run.is_sound() {
            let (kept, observers) = (ExecuteInputResult::Corpus, (observer(), ()));
            parts.fuzzer.process_execution(
                parts.state,
                parts.manager,
                &input,
                &kept,
                &ExitKind::Ok,
                &observers,
            )?;
        }
        self.learn_answers(&last_run);
        let entry = Entry { sequence: sequence.clone(), coverage, origin };
        ClientMessage::Build(BuildMessage::Reran(entry)).send(parts.manager)?;
        self.finish(Ok(Done::Ran(Ticket::default(), Mutant::of(sequence), first, None)), parts)
    }
}

async fn measure(system: &impl Execute, entry: &Entry) -> Option<(Observation, Stable)> {
    let first = Some(system.execute(&entry.sequence).await).filter(|run| !run.cut_short)?;
    let wanted: Vec<Feature> = first.features().collect();
    Some((first.clone(), task::stabilise(system, entry.sequence.clone(), first, &wanted).await?))
}
