//! Sends a first request to each route that a service's code declares, and that no seed or description has.
//!
//! A route is sent again whenever a seed turns up that has values for more of its variables.

use std::collections::BTreeMap;
use std::rc::Rc;

use libafl::corpus::CorpusId;
use spanfuzz_ir::Sequence;
use spanfuzz_mutate::Mutant;
use spanfuzz_mutate::declared::{first_request, shared_variables};
use spanfuzz_observation::{ProgramInfo, Route};

use super::interface::{Action, Created, ExecRequest, Task, TaskSetup};
use crate::context::TaskContext;
use crate::entry::CorpusEntry;
use crate::event::Event;
use crate::policy::interface::Readiness;

const MAX_ROUTES: usize = 2048;

struct Routes {
    context: Rc<TaskContext>,
    /// Each route, with the most variables that an example has had for it.
    routes: Vec<(Route, Option<usize>)>,
    /// One for each operation that has succeeded in a seed. That step is its last.
    examples: Vec<Sequence>,
    /// The example to use next for a route, both by their numbers.
    waiting: BTreeMap<usize, usize>,
}

/// One client is enough to go through the list.
pub fn create(setup: &TaskSetup) -> Created {
    if !setup.client.is_first() {
        return Ok(None);
    }
    let context = setup.context.clone();
    Ok(Some(Box::new(Routes { context, routes: Vec::new(), examples: Vec::new(), waiting: BTreeMap::new() })))
}

impl Routes {
    fn offer(&mut self, route: usize, example: usize) {
        let (declared, best) = &mut self.routes[route];
        let shared = shared_variables(declared, &self.examples[example]);
        if shared > *best {
            *best = shared;
            self.waiting.insert(route, example);
        }
    }
}

impl Task for Routes {
    fn next(&mut self, _: CorpusId, _: &Sequence) -> Action {
        let Some((route, example)) = self.waiting.pop_first() else { return Action::EndRound };
        let route = &self.routes[route].0;
        let Some(sequence) = first_request(route, &self.examples[example], &self.context.knowledge.borrow())
        else {
            return Action::Skip;
        };
        self.context.emit(Event::Undocumented(route.operation.clone()));
        Action::Run(ExecRequest::new(Mutant::of(sequence)))
    }

    fn readiness(&self, _: CorpusId) -> Readiness {
        if self.waiting.is_empty() { Readiness::Idle } else { Readiness::Ready }
    }

    fn add_entry(&mut self, CorpusEntry { sequence, origin, .. }: &CorpusEntry) {
        if !origin.is_seed || !origin.succeeded {
            return;
        }
        for (position, step) in sequence.steps.iter().enumerate() {
            if self
                .examples
                .iter()
                .filter_map(|it| it.steps.last())
                .all(|last| last.operation != step.operation)
            {
                self.examples.push(sequence.slice(position));
                for route in 0..self.routes.len() {
                    self.offer(route, self.examples.len() - 1);
                }
            }
        }
    }

    fn learn_from_agents(&mut self, described: &ProgramInfo) {
        for route in described.routes.iter().take(MAX_ROUTES - self.routes.len()) {
            self.routes.push((route.clone(), None));
            for example in 0..self.examples.len() {
                self.offer(self.routes.len() - 1, example);
            }
        }
    }
}
