//! What happens to a finished job: it passes through LibAFL's evaluation, and may start the next task.

use std::rc::Rc;

use libafl::corpus::{Corpus, CorpusId};
use libafl::executors::ExitKind;
use libafl::state::{HasCorpus, HasExecutions};
use libafl::{Error, ExecutionProcessor, HasFeedback, HasMetadata, HasObjective, HasScheduler};
use spanfuzz_execute::{Executor, Observation};
use spanfuzz_ir::Sequence;
use spanfuzz_ir::http::succeeded;
use spanfuzz_oracle::Fault;
use spanfuzz_report::Origin;

use super::finding::describe;
use super::{Done, Parts, Pipeline, Ticket};
use crate::note::{Note, await_broker};
use crate::task::{self, Primed, Stable};
use crate::wiring::{SequenceInput, State, TraceObserver, portable};

impl Parts<'_> {
    /// Passes a sequence through LibAFL's evaluation. If that keeps it, other clients hear of it.
    fn evaluate(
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
            Done::Ran(ticket, input, run) => {
                ticket.iter().for_each(|round| round.seconds.update(|seconds| seconds + run.cost));
                let observer = TraceObserver::join(&run, &self.system.agents().edges().borrow());
                self.judge(&ticket, input, run, observer, parts)?;
                pay(ticket, parts);
            }
            Done::Triaged(ticket, claimed, stable) => {
                if let Some(stable) = &stable {
                    let new_edges = parts.fuzzer.feedback_mut().count_new_edges(&stable.features);
                    ticket.iter().for_each(|round| round.new_edges.update(|edges| edges + new_edges));
                    let last = stable.last_run.exchanges.last();
                    let succeeded = last.is_some_and(|last| succeeded(last.status()));
                    self.offer(stable, Origin { is_seed: false, succeeded }, parts)?;
                }
                parts.fuzzer.feedback_mut().release(&claimed, stable.is_some());
                pay(ticket, parts);
            }
            Done::Primed(primed) => self.finish_priming(primed, parts)?,
            Done::Confirmed(fault, if_not_again, reproduced) => {
                self.settle(&fault, if_not_again, reproduced, parts)?
            }
            Done::Checked(id, stale) => self.stale.extend(stale.then_some(id)),
        }
        Ok(())
    }

    /// Evaluates a single run, and starts the tasks that it calls for.
    fn judge(
        &mut self,
        ticket: &Ticket,
        input: SequenceInput,
        run: Observation,
        observer: TraceObserver,
        parts: &mut Parts,
    ) -> Result<(), Error> {
        *parts.state.executions_mut() += 1;
        parts.evaluate(&input, observer)?;
        let SequenceInput(sequence) = input;

        for fault in parts.fuzzer.objective_mut().take_suspects() {
            let sight = |settled| {
                let finding = Box::new(describe(&self.system, &self.target, &fault, &run, false));
                Note::Finding { finding, sequence: sequence.clone(), settled }
            };
            let if_not_again = if fault.may_be_overload() {
                let advice =
                    "that do not come to a request sent alone; a lower --in-flight would waste fewer";
                Note::Notice(format!("there are {} answers {advice}", fault.status))
            } else {
                sight(false).send(parts.manager)?;
                sight(true)
            };
            let (system, sequence) = (self.system.clone(), sequence.clone());
            self.jobs.spawn_local(async move {
                let shows = |run: &Observation| again(&system, &fault, run).is_some();
                let reproduced = task::confirm(&*system, sequence, &fault, shows).await;
                Done::Confirmed(fault, if_not_again, reproduced)
            });
        }
        let claimed = parts.fuzzer.feedback_mut().take_claimed();
        if !claimed.is_empty() {
            let (system, ticket) = (self.system.clone(), ticket.clone());
            self.jobs.spawn_local(async move {
                let stable = task::triage(&*system, sequence, run, &claimed).await;
                Done::Triaged(ticket, claimed, stable)
            });
        }
        Ok(())
    }

    /// Offers a sequence to the corpus. If it is kept, the mutators learn from its answers.
    fn offer(&mut self, stable: &Stable, origin: Origin, parts: &mut Parts) -> Result<(), Error> {
        let coverage = portable(&stable.features, &self.system.agents().edges().borrow());
        let input = SequenceInput(stable.sequence.clone());
        if parts.evaluate(&input, TraceObserver::Stable { coverage, origin })?.is_some() {
            let answers = stable.last_run.exchanges.iter().flat_map(|exchange| &exchange.answer);
            for body in answers
                .filter(|answer| answer.status < 300)
                .filter_map(|answer| self.system.answer_tree(answer))
            {
                self.havoc.learn_answer(parts.state, &body);
            }
        }
        Ok(())
    }

    fn finish_priming(&mut self, primed: Result<Primed, Sequence>, parts: &mut Parts) -> Result<(), Error> {
        self.priming -= 1;
        match primed {
            Ok(Primed { stable, first: (seed, run), succeeded }) => {
                if succeeded {
                    self.offer(&stable, Origin { is_seed: true, succeeded }, parts)?;
                } else {
                    self.failed_seeds.push(stable);
                }
                // The first run counts for its reach and its faults. Its coverage has had its triage.
                parts.fuzzer.feedback_mut().reach(run.features());
                let faults = spanfuzz_oracle::faults(&run, &self.system.agents().edges().borrow());
                let observer = TraceObserver::Run { features: Vec::new(), faults };
                self.judge(&None, SequenceInput(seed), run, observer, parts)?;
            }
            Err(interrupted) => self.seeds.push_front(interrupted),
        }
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

    fn settle(
        &mut self,
        fault: &Fault,
        if_not_again: Note,
        reproduced: Option<(Sequence, Observation)>,
        parts: &mut Parts,
    ) -> Result<(), Error> {
        let Some((sequence, run)) = reproduced else {
            parts.fuzzer.objective_mut().reopen(fault.id);
            return if_not_again.send(parts.manager);
        };
        let fault = again(&self.system, fault, &run).unwrap_or_else(|| fault.clone());
        let finding = Box::new(describe(&self.system, &self.target, &fault, &run, true));
        parts.evaluate(&SequenceInput(sequence.clone()), TraceObserver::Reproduced)?;
        Note::Finding { finding, sequence, settled: true }.send(parts.manager)
    }
}

/// The same fault, as another run shows it.
fn again(system: &Executor, fault: &Fault, run: &Observation) -> Option<Fault> {
    spanfuzz_oracle::faults(run, &system.agents().edges().borrow())
        .into_iter()
        .find(|other| other.id == fault.id)
}

fn has_operation(state: &State, operation: &str) -> bool {
    let mut entries = state.corpus().ids().filter_map(|id| state.corpus().cloned_input_for_id(id).ok());
    entries.any(|entry| entry.0.steps.iter().any(|step| *step.operation == *operation))
}

pub(super) fn pay(ticket: Ticket, parts: &mut Parts) {
    if let Some(round) = ticket.and_then(Rc::into_inner).filter(|round| round.seconds.get() > 0.0)
        && let Ok(entry) = parts.state.corpus().get(round.seed)
        && let Ok(runs) = entry.borrow().metadata().map(|entry| parts.fuzzer.feedback().rarity(entry))
    {
        parts.fuzzer.scheduler_mut().reward(round.draw, round.new_edges.get(), round.seconds.get(), runs);
    }
}
