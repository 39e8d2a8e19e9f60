//! Teaches the mutators' knowledge, from entries, responses and agents.

use spanfuzz_api::Model;
use spanfuzz_ir::http::was_handled;
use spanfuzz_ir::{Operation, StatusClass};
use spanfuzz_mutate::Mutant;
use spanfuzz_mutate::declared::{Located, locate};
use spanfuzz_observation::{Exchange, Observation, ProgramInfo};

use crate::backend::Backend;
use crate::context::TaskContext;
use crate::entry::CorpusEntry;

pub fn from_entry(context: &TaskContext, CorpusEntry { sequence, origin, .. }: &CorpusEntry) {
    let (knowledge, rng) = (&mut *context.knowledge.borrow_mut(), &mut *context.rng.borrow_mut());
    if origin.is_seed {
        // The explorer may have taken over a mutant's value, which must not become public by that.
        context.redactor.learn_seed(&context.redactor.sequence(sequence));
    }
    // The values of rejected mutants would crowd out those that the service accepts.
    if origin.is_seed || origin.succeeded {
        for step in &sequence.steps {
            knowledge.pool.learn_request(&step.request, rng);
        }
    }
    let succeeded = |position: usize| {
        if origin.is_seed {
            origin.succeeded && !StatusClass::of(sequence.steps[position].recorded_status).is_error()
        } else {
            origin.succeeded && position + 1 == sequence.steps.len()
        }
    };
    knowledge.grammar.learn(sequence, succeeded, origin.is_seed, rng);
}

/// Tells the redactor that the texts in the services' code are no secrets.
pub fn public_texts(context: &TaskContext, described: &ProgramInfo) {
    let strings = described.constants.iter().flat_map(|(_, it)| it.strings.iter().chain(&it.integers));
    for constant in strings.chain(described.enums.iter().flat_map(|set| &set.members)) {
        context.redactor.learn_constant(constant);
    }
    for name in described.routes.iter().flat_map(|route| &route.query) {
        context.redactor.learn_constant(name.as_bytes());
    }
    for (name, _) in described.records.iter().flat_map(|record| &record.fields) {
        context.redactor.learn_constant(name.as_bytes());
    }
}

/// Learns the parameters of all declared routes, and leaves in `described` only the routes that the model lacks.
pub fn locate_routes(context: &TaskContext, model: &Model, described: &mut ProgramInfo) {
    if described.routes.is_empty() {
        return;
    }
    let operations: Vec<Operation> = model.operations().iter().map(|it| it.name.clone()).collect();
    let Located { known, undocumented } = locate(&described.routes, &operations);
    let parameters = &mut context.knowledge.borrow_mut().requirements.parameters;
    for route in known.iter().chain(&undocumented).filter(|route| !route.query.is_empty()) {
        parameters.insert(route.operation.as_str().into(), route.query.clone());
    }
    described.routes = undocumented;
}

pub fn from_agents(context: &TaskContext, described: ProgramInfo) {
    let knowledge = &mut *context.knowledge.borrow_mut();
    for (service, constants) in described.constants {
        knowledge.dictionary.add_constants(service, constants);
    }
    for set in described.enums {
        knowledge.dictionary.add_set(set);
    }
    for record in described.records {
        knowledge.records.add(record);
    }
}

/// Takes the last run of an entry that was just kept.
pub fn from_responses(context: &TaskContext, backend: &impl Backend, run: &Observation) {
    let (knowledge, edges) = (&mut *context.knowledge.borrow_mut(), backend.edges().borrow());
    for exchange in &run.exchanges {
        if StatusClass::Success.contains(exchange.status())
            && let Some(body) = context.redactor.learn_response(exchange)
        {
            backend.add_foreign_values(&body);
            knowledge.pool.learn_response(&body, &mut context.rng.borrow_mut());
        }
        let ran =
            exchange.trace.spans.iter().flat_map(|span| span.edges.iter().map(|edge| (span.service, edge.0)));
        let files = ran.filter_map(|(service, edge)| Some((service, &*edges.key(edge)?.file)));
        knowledge.dictionary.learn_files_of(&exchange.step.operation, files);
    }
}

/// Remembers a mutant's new value if the service accepted it. A value that makes a later step hang or fail is left
/// out, because it would slow every mutant that takes it over.
pub fn from_mutant(context: &TaskContext, mutant: &Mutant, run: &Observation) {
    if let (Some(target), Some(word)) = (mutant.target, &mutant.value_to_learn)
        && run.exchange(target.step).is_some_and(Exchange::succeeded)
        && run.exchanges.iter().all(|exchange| was_handled(exchange.status()))
    {
        context.knowledge.borrow_mut().grammar.accept(target.field, word, &mut context.rng.borrow_mut());
    }
}
