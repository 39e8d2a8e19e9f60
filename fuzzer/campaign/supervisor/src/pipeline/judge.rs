//! What happens to a finished job: it passes through LibAFL's evaluation, and may start the next task.

use libafl::corpus::{Corpus, CorpusId};
use libafl::executors::ExitKind;
use libafl::state::{HasCorpus, HasExecutions};
use libafl::{Error, ExecutionProcessor, HasFeedback, HasScheduler};
use spanfuzz_executor::Objects;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Exchange, Feature, Observation, Origin};

use super::books::{Metered, Ticket};
use super::{Done, Parts, Pipeline};
use crate::note::await_broker;
use crate::task::{self, Primed, Stable};
use crate::wiring::{SequenceInput, State, TraceObserver, portable};

/// The share of the time that may go to the triage of runs that are new only in their hit counts. On a live service
/// those mostly follow the length of some list, which other sequences change.
const RECOUNTING: f64 = 0.04;

/// About how many runs a triage takes.
const TRIAGE_RUNS: f64 = 4.0;

impl Parts<'_> {
    /// Passes a sequence through LibAFL's evaluation. If that keeps it, other clients hear of it.
    pub(super) fn evaluate(
        &mut self,
        input: &SequenceInput,
        observer: TraceObserver,
    ) -> Result<Option<CorpusId>, Error> {
        let share = matches!(observer, TraceObserver::Stable { .. });
        if share {
            await_broker(self.manager);
        }
        let verdict = self.fuzzer.evaluate_execution(
            self.state,
            self.manager,
            input,
            &(observer, ()),
            &ExitKind::Ok,
            share,
        );
        Ok(verdict?.1)
    }
}

impl Pipeline {
    pub(super) fn finish(
        &mut self,
        done: Result<Done, tokio::task::JoinError>,
        parts: &mut Parts,
    ) -> Result<(), Error> {
        match done.map_err(|error| Error::unknown(error.to_string()))? {
            Done::Ran(ticket, mut mutant, run, reply) => {
                self.books.borrow_mut().charge(&ticket, &run);
                for exchange in
                    run.exchanges.iter().filter(|exchange| exchange.succeeded() && !exchange.is_borrowed)
                {
                    self.thrift.note(&exchange.step.operation, exchange.took);
                }
                self.allowance += run.cost * RECOUNTING;
                parts.fuzzer.scheduler().observe(parts.state, || run.path())?;
                // What comes after a refusal was not sent.
                let sent = mutant.sequence.steps.iter().rposition(|step| run.exchange(step.id).is_some());
                mutant.sequence.steps.truncate(sent.map_or(0, |last| last + 1));
                mutant.sequence = self.judge(&ticket, mutant.sequence, &run, false, parts)?;
                self.learn_acceptance(mutant, &run);
                reply.into_iter().zip([run]).for_each(|(reply, run)| _ = reply.send(run));
                self.pay(ticket, parts);
            }
            Done::Triaged(ticket, claimed, stable) => {
                if let Some(stable) = &stable {
                    let new_edges = parts.fuzzer.feedback_mut().count_new_edges(&stable.features);
                    self.books.borrow_mut().credit(&ticket, new_edges);
                    let succeeded = stable.last_run.exchanges.last().is_some_and(was_accepted);
                    self.offer(stable, Origin { is_seed: false, succeeded }, parts)?;
                }
                parts.fuzzer.feedback_mut().release(&claimed, stable.is_some());
                self.pay(ticket, parts);
            }
            Done::Primed(primed) => self.finish_priming(primed, parts)?,
            Done::Explored => self.take_explored(parts)?,
            Done::Measured(stable, exploration) => self.finish_measuring(stable, &exploration, parts)?,
            Done::Reran(rerun) => self.finish_rerun(*rerun, parts)?,
            Done::Stored(case, sequence) => self.confirm_after_writes(case, &sequence),
            Done::Confirmed(case, reproduced) => self.settle(case, reproduced, parts)?,
            Done::Reduced(case, reduced) => self.close(&case, reduced, parts)?,
            Done::Checked(id, is_stale) => self.stale.extend(is_stale.then_some(id)),
        }
        Ok(())
    }

    /// Evaluates a single run, starts the tasks that it calls for, and hands the sequence back.
    fn judge(
        &mut self,
        ticket: &Ticket,
        sequence: Sequence,
        run: &Observation,
        is_seed: bool,
        parts: &mut Parts,
    ) -> Result<Sequence, Error> {
        *parts.state.executions_mut() += 1;
        // A seed's coverage has had its triage.
        let features = if is_seed { Vec::new() } else { TraceObserver::features(run) };
        let faults = super::docket::faults(&self.system, &self.oracles, run);
        let input = SequenceInput(sequence);
        parts.evaluate(&input, TraceObserver::Run { features, faults })?;
        let SequenceInput(sequence) = input;

        self.open_cases(&sequence, run, is_seed, parts)?;
        let claimed = parts.fuzzer.feedback_mut().take_claimed();
        if !claimed.is_empty() {
            self.start_triage(ticket, &sequence, run, claimed, parts);
        }
        Ok(sequence)
    }

    fn start_triage(
        &mut self,
        ticket: &Ticket,
        sequence: &Sequence,
        run: &Observation,
        claimed: Vec<Feature>,
        parts: &mut Parts,
    ) {
        // Every mutant of a malformed request would be refused for the same flaw.
        if run.exchanges.iter().any(|exchange| exchange.request.malformed) {
            return parts.fuzzer.feedback_mut().release(&claimed, false);
        }
        let mut wanted = parts.fuzzer.feedback_mut().on_new_edges(&claimed);
        if wanted.is_empty() {
            if self.allowance < run.cost * TRIAGE_RUNS {
                return parts.fuzzer.feedback_mut().release(&claimed, false);
            }
            self.allowance -= run.cost * TRIAGE_RUNS;
            wanted.clone_from(&claimed);
        }
        // A mutated ID that hits another sequence's object would make an entry that holds only on this instance.
        // It is taken only for want of a better.
        let found_something =
            run.exchanges.iter().all(|exchange| exchange.succeeded() || exchange.status() >= 500);
        if found_something
            && self.lab.knowledge.borrow().grammar.borrows(sequence)
            && parts.fuzzer.feedback_mut().postpone(&claimed)
        {
            return;
        }
        let system = Metered { objects: Objects::Pooled, ..self.metered("triage") };
        let (ticket, sequence, run) = (ticket.clone(), sequence.clone(), run.clone());
        self.jobs.spawn_local(async move {
            let stable = task::triage(&system, sequence, run, &wanted).await;
            Done::Triaged(ticket, claimed, stable)
        });
    }

    /// Offers a sequence to the corpus. If it is kept, the mutators learn from its answers.
    pub(super) fn offer(&mut self, stable: &Stable, origin: Origin, parts: &mut Parts) -> Result<(), Error> {
        let coverage = portable(&stable.features, &self.system.agents().edges().borrow());
        let (input, run) = (SequenceInput(stable.sequence.clone()), &stable.last_run);
        let measured = Some((run.path(), run.exchanges.iter().map(|exchange| exchange.took).sum()));
        if parts.evaluate(&input, TraceObserver::Stable { coverage, origin, measured })?.is_some() {
            self.learn_answers(run);
        }
        Ok(())
    }

    fn finish_priming(&mut self, primed: Result<Primed, Sequence>, parts: &mut Parts) -> Result<(), Error> {
        match primed {
            Ok(Primed { stable, first: (seed, run), succeeded }) => {
                if succeeded {
                    self.offer(&stable, Origin { is_seed: true, succeeded }, parts)?;
                } else {
                    self.failed_seeds.push(stable);
                }
                // The first run counts for its reach and its faults.
                self.judge_seed_run(seed, &run, parts)?;
            }
            Err(interrupted) => self.seeds.push_front(interrupted),
        }
        self.end_priming(parts)
    }

    /// Counts the reach and the faults of a run that no mutator has had a part in. It starts no triage.
    pub(super) fn judge_seed_run(
        &mut self,
        seed: Sequence,
        run: &Observation,
        parts: &mut Parts,
    ) -> Result<(), Error> {
        parts.fuzzer.feedback_mut().reach(run.features());
        self.books.borrow_mut().count_calls(run);
        self.judge(&Ticket::default(), seed, run, true, parts).map(drop)
    }

    fn end_priming(&mut self, parts: &mut Parts) -> Result<(), Error> {
        self.priming -= 1;
        // A seed that only fails is of use if it is the only way to an operation: a mutation may mend it.
        while !self.is_priming()
            && let Some(failed) = self.failed_seeds.pop()
        {
            if failed.sequence.steps.iter().any(|step| !has_operation(parts.state, &step.operation)) {
                self.offer(&failed, Origin { is_seed: true, succeeded: false }, parts)?;
            }
        }
        Ok(())
    }
}

/// A redirect that the recording did not have is a router that tidies a broken path.
fn was_accepted(exchange: &Exchange) -> bool {
    exchange.succeeded() && (exchange.status() < 300 || exchange.step.recorded_status >= 300)
}

fn has_operation(state: &State, operation: &str) -> bool {
    let mut entries = state.corpus().ids().filter_map(|id| state.corpus().cloned_input_for_id(id).ok());
    entries.any(|entry| entry.0.steps.iter().any(|step| *step.operation == *operation))
}
