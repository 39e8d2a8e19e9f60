//! One round: a task is drawn for the drawn seed, its runs are launched, and the last to finish pays the reward.

use std::rc::Rc;
use std::time::Duration;

use libafl::corpus::{Corpus, CorpusId};
use libafl::state::{HasCorpus, HasCurrentTestcase};
use libafl::{Error, HasFeedback, HasMetadata, HasScheduler};
use spanfuzz_executor::{ExecOptions, Slot};
use spanfuzz_learn::Learner;
use spanfuzz_mutate::Mutant;
use spanfuzz_schedule::Work;
use tokio::time::{Instant, sleep};

use super::books::{Round, Ticket};
use super::studies::{Wish, quick};
use super::{Done, Parts, Pipeline, TURN};
use crate::task::Task;
use crate::wiring::{Appetite, Outcome, Provenance, ROUND, SequenceInput};
use crate::{Mutation, Part, Policy};

/// Bounds the runs that have left the window and wait for late reports.
const MAX_JOBS: usize = 16_384;

/// Near the end of a budget, this many requests are held back for each job, to triage or confirm what it finds.
const RESERVE: usize = 8;

/// And this many for each fault that is being looked into. Its runs go one by one, so a full window would outrun them.
const CASE_RESERVE: usize = 512;

/// While no mutant may be launched, that is checked again this often.
const RECHECK: Duration = Duration::from_millis(5);

impl Pipeline {
    pub(super) async fn play(&mut self, parts: &mut Parts<'_>) -> Result<(), Error> {
        self.take_explored(parts)?;
        self.catch_up(parts.state)?;
        self.replace_minimised(parts)?;
        let (round, seed) = (Rc::new(self.draw(parts)?), parts.state.current_input_cloned()?);
        let study = self.studies.iter().position(|studies| studies.task == round.task);
        let mut left = ROUND;
        match study {
            Some(study) => self.start_studies(study, round.seed, parts).await?,
            None => (self.mutator.task, left) = (round.task, parts.fuzzer.scheduler().energy(parts.state)?),
        }

        let (system, mut turn) = (self.system.clone(), std::pin::pin!(sleep(TURN)));
        while left > 0 {
            let reserve = self.jobs.len() * RESERVE + self.docket.open() * CASE_RESERVE;
            let has_room = self.jobs.len() < MAX_JOBS && self.budget.left() > reserve as u64;
            let has_room = has_room && self.books.borrow().share.may_mutate();
            tokio::select! {
                biased;
                Some(done) = self.jobs.join_next() => self.finish(done, parts)?,
                slot = system.window().slot(), if has_room => {
                    let has_more = match study {
                        Some(study) => self.grant_wish(study, slot, &round),
                        None => self.launch_mutant(&seed, slot, &round, parts)?,
                    };
                    left = if has_more { left - 1 } else { 0 };
                }
                () = &mut turn => break,
                () = sleep(RECHECK), if !has_room => {}
            }
        }
        self.pay(Ticket { round: Some(round), ..Ticket::default() }, parts);
        Ok(())
    }

    fn draw(&mut self, parts: &mut Parts) -> Result<Round, Error> {
        let seed =
            parts.state.corpus().current().ok_or_else(|| Error::illegal_state("no seed is current"))?;
        self.mutator.learner.iter_mut().for_each(Learner::catch_up);
        let learner = self.mutator.learner.as_ref();
        let has_plan = learner.is_some_and(|learner| learner.has_plan(seed.0));
        // A seed with no plan is then passed over.
        let is_learned_alone =
            self.strategy.mutation == Mutation::Learned && learner.is_some_and(Learner::has_any_plan);
        // The pilot goes first: it finds the shallow faults, and tells the other tasks which fields matter.
        let is_piloting =
            self.studies.iter().any(|studies| studies.task == Task::Pilot && studies.is_urgent());
        let appetite = |task| match self.studies.iter().find(|studies| studies.task == task) {
            Some(studies) if !studies.is_awake() => Appetite::Asleep,
            Some(studies) if studies.is_urgent() && is_piloting == (task == Task::Pilot) => Appetite::Urgent,
            Some(_) => Appetite::Awake,
            None if Task::STUDIES.contains(&task) || !self.strategy.runs(task) => Appetite::Asleep,
            None if task == Task::Sweep && self.mutator.has_swept(seed) => Appetite::Asleep,
            None if task == Task::Roam && self.mutator.routes.is_done() => Appetite::Asleep,
            None if task == Task::Havoc && is_learned_alone => Appetite::Asleep,
            None if task == Task::Learned && !has_plan && !is_learned_alone => Appetite::Asleep,
            None => Appetite::Awake,
        };
        let bandits = parts.fuzzer.scheduler_mut();
        let drawn = bandits.draw_task(appetite, &mut self.lab.rng.borrow_mut());
        let (task, task_draw) = drawn.ok_or_else(|| Error::illegal_state("every task sleeps"))?;
        let entry = parts.state.current_testcase()?;
        let name =
            entry.input().as_ref().and_then(|input| input.0.steps.last()).map(|step| step.operation.clone());
        let (work, runs) = Default::default();
        Ok(Round {
            task,
            task_draw,
            seed,
            seed_draw: bandits.take_draw().into(),
            name: name.unwrap_or_default(),
            work,
            runs,
        })
    }

    async fn start_studies(&mut self, study: usize, drawn: CorpusId, parts: &Parts<'_>) -> Result<(), Error> {
        while let Some(id) = self.studies[study].next_entry(drawn) {
            if let Some(subject) = super::learn::subject(parts.state, id) {
                self.studies[study].start(id, subject, self.lab.clone(), self.strategy.uses(Part::Splicing));
                // Lets it say what it wants run.
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    /// Returns whether there was one.
    fn grant_wish(&mut self, study: usize, slot: Slot, round: &Rc<Round>) -> bool {
        let Some(Wish { entry, mutant, order, reply }) = self.studies[study].take_wish() else {
            return false;
        };
        if entry != round.seed {
            round.seed_draw.set(None);
        }
        if !mutant.aim.is_some_and(|(_, field)| self.lab.knowledge.borrow().heat.is_shunned(field)) {
            self.launch(slot, round, mutant, order, Some(reply));
        }
        true
    }

    /// Returns whether there may be more.
    fn launch_mutant(
        &mut self,
        seed: &SequenceInput,
        slot: Slot,
        round: &Rc<Round>,
        parts: &mut Parts,
    ) -> Result<bool, Error> {
        let start = Instant::now();
        let mutant = self.mutator.make(parts.state, seed)?;
        round.work.update(|work| Work { handling: work.handling + start.elapsed().as_secs_f64(), ..work });
        let Some(mutant) = mutant else {
            return Ok(!matches!(round.task, Task::Sweep | Task::Learned | Task::Roam));
        };
        // A sweep or a route that is passed over would not come again.
        let may_pass =
            self.strategy.policy == Policy::Exp3 && !matches!(round.task, Task::Sweep | Task::Roam);
        if !may_pass || self.lab.rng.borrow_mut().f64() < self.thrift.chance(&mutant.sequence) {
            let order = quick(&mutant);
            self.launch(slot, round, mutant, order, None);
        }
        Ok(true)
    }

    fn launch(
        &mut self,
        slot: Slot,
        round: &Rc<Round>,
        mutant: Mutant,
        order: ExecOptions,
        reply: Option<super::Reply>,
    ) {
        let (system, ticket) =
            (self.system.clone(), Ticket { round: Some(round.clone()), mutators: mutant.mutators });
        self.jobs.spawn_local(async move {
            let run = system.run(slot, &mutant.sequence, order).await;
            Done::Ran(ticket, mutant, run, reply)
        });
    }

    /// Gives up a share in a round.
    pub(super) fn pay(&mut self, ticket: Ticket, parts: &mut Parts) {
        let Some(round) =
            ticket.round.and_then(Rc::into_inner).filter(|round| round.work.get().execution > 0.0)
        else {
            return;
        };
        let entry = parts.state.corpus().get(round.seed).ok().map(|entry| entry.borrow());
        let rarity = entry
            .and_then(|entry| Some(parts.fuzzer.feedback().rarity(entry.metadata::<Provenance>().ok()?)));
        let saved = if round.task == Task::Smash { std::mem::take(&mut self.saved) } else { 0.0 };
        let outcome = Outcome {
            work: Work { saved, ..round.work.get() },
            runs: round.runs.get(),
            rarity: rarity.unwrap_or(u32::MAX),
        };
        parts.fuzzer.scheduler_mut().reward(round.task_draw, round.seed_draw.get(), outcome);
    }
}
