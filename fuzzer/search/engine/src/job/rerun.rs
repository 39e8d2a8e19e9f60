//! Runs the entries of an earlier build again, for their coverage and their faults in this build.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use spanfuzz_executor::ObjectSource;
use spanfuzz_observation::{Entry, Exchange, Observation, Origin};

use super::evaluate::{check_unmutated, offer};
use super::runner::Runner;
use crate::backend::Backend;
use crate::components::observer::RunObserver;
use crate::corpus::to_coverage;
use crate::event::Event;
use crate::learning;
use crate::priority::CONCURRENT_SEEDS;
use crate::procedure::stable::{Stable, measure};

/// An entry that is interrupted this often may be what kills the service. It stays outdated until the next run.
const MAX_ATTEMPTS: u8 = 3;

#[derive(Default)]
pub struct RerunQueue {
    waiting: RefCell<VecDeque<Outdated>>,
    running: Cell<usize>,
}

struct Outdated {
    entry: Entry,
    attempts: u8,
}

impl RerunQueue {
    pub fn add(&self, entry: Entry) {
        self.waiting.borrow_mut().push_back(Outdated { entry, attempts: 0 });
    }

    pub fn is_busy(&self) -> bool {
        self.running.get() > 0 || !self.waiting.borrow().is_empty()
    }

    pub fn start_jobs<B: Backend>(self: &Rc<Self>, runner: &Rc<Runner<B>>) {
        while self.running.get() < CONCURRENT_SEEDS
            && let Some(outdated) = self.waiting.borrow_mut().pop_front()
        {
            self.running.update(|count| count + 1);
            runner.spawn(self.clone().rerun(runner.clone(), outdated));
        }
    }

    async fn rerun<B: Backend>(self: Rc<Self>, runner: Rc<Runner<B>>, mut outdated: Outdated) {
        outdated.attempts += 1;
        match measure(&runner.executor("rerun", ObjectSource::New), &outdated.entry.sequence).await {
            Some((first_run, stable)) => keep(&runner, stable, &first_run, outdated.entry.origin.is_seed),
            None if outdated.attempts < MAX_ATTEMPTS => self.waiting.borrow_mut().push_back(outdated),
            None => {}
        }
        self.running.update(|count| count - 1);
    }
}

fn keep<B: Backend>(runner: &Rc<Runner<B>>, stable: Stable, first_run: &Observation, is_seed: bool) {
    let exchanges = &stable.last_run.exchanges;
    let succeeded = if is_seed {
        exchanges.iter().any(Exchange::succeeded)
    } else {
        exchanges.last().is_some_and(Exchange::succeeded)
    };
    let origin = Origin { is_seed, succeeded };
    check_unmutated(runner, stable.sequence.clone(), first_run, false);
    if !offer(runner, &stable, origin) {
        learning::from_responses(&runner.context, &runner.backend, &stable.last_run);
        // A mutant that adds nothing in this build was still hard to find. A seed has just been primed again.
        if !is_seed && stable.last_run.is_usable() {
            let observer = RunObserver::of_stable(stable.features.clone(), origin, None);
            runner.context.corpus.borrow_mut().insert(stable.sequence.clone(), observer);
        }
    }
    let coverage = to_coverage(&stable.features, &runner.backend.edges().borrow());
    runner.context.emit(Event::Remeasured(Entry { sequence: stable.sequence, coverage, origin }));
}
