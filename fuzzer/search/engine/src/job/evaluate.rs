//! What happens to a run: its faults are confirmed, and its new coverage is triaged and kept.

use std::rc::Rc;

use spanfuzz_api::{Model, UNLISTED};
use spanfuzz_executor::ObjectSource;
use spanfuzz_ir::{Operation, ProtocolId, Sequence, StatusClass};
use spanfuzz_mutate::Mutant;
use spanfuzz_observation::{Entry, Exchange, Feature, Observation, Origin};
use tracing::{debug, trace};

use super::repair::run_and_repair;
use super::runner::Runner;
use super::{confirm, group};
use crate::backend::Backend;
use crate::components::input::SequenceInput;
use crate::components::observer::RunObserver;
use crate::corpus::to_coverage;
use crate::event::Event;
use crate::learning;
use crate::procedure::anonymise::drop_live_values;
use crate::procedure::stable::Stable;
use crate::procedure::triage::{has_all, triage};
use crate::round::Round;
use crate::task::interface::ExecRequest;

/// The job of one run of a round.
pub async fn run_mutant<B: Backend>(
    runner: Rc<Runner<B>>,
    slot: B::Slot,
    request: ExecRequest,
    round: Rc<Round>,
) {
    let ExecRequest { mut mutant, options, reply, may_repair, .. } = request;
    let _in_flight = runner.priorities.runs_in_flight.start();
    let run = if may_repair {
        run_and_repair(&runner, slot, &mut mutant, options, &round).await
    } else {
        runner.backend.run(slot, &mutant.sequence, options).await
    };
    runner.charge(&round, mutant.mutators, &run);
    runner.context.corpus.borrow_mut().policy().observe(&run);

    // The steps after a rejection were not sent.
    let last_sent = mutant.sequence.steps.iter().rposition(|step| run.exchange(step.id).is_some());
    let mut input = SequenceInput(std::mem::take(&mut mutant.sequence));
    input.0.steps.truncate(last_sent.map_or(0, |last| last + 1));
    let new = check(&runner, &input, &run, false);
    if let Some(claim) = claim_coverage(&runner, &input.0, &run, &new) {
        runner.spawn(keep_if_stable(
            runner.clone(),
            input.0.clone(),
            run.clone(),
            claim,
            round.clone(),
            mutant.clone(),
        ));
    }

    learning::from_mutant(&runner.context, &mutant, &run);
    runner.recent_writes.borrow_mut().record(input.0, &run);
    round.leave(&mut runner.context.corpus.borrow_mut());
    if let Some(reply) = reply {
        // The task that asked may have been dropped.
        let _ = reply.send(run);
    }
}

/// Counts the edges and confirms the faults of a run that no mutator had a part in. It starts no triage.
pub fn check_unmutated<B: Backend>(
    runner: &Rc<Runner<B>>,
    sequence: Sequence,
    run: &Observation,
    is_seed: bool,
) {
    check(runner, &SequenceInput(sequence), run, is_seed);
    let mut corpus = runner.context.corpus.borrow_mut();
    let reached = run.features().filter(|feature| corpus.feedback().reach(feature.edge));
    runner.stats.borrow_mut().reached.extend(reached);
}

/// Offers a sequence to the corpus. Returns whether it was kept.
pub fn offer<B: Backend>(runner: &Runner<B>, stable: &Stable, origin: Origin) -> bool {
    let Stable { sequence, features, last_run } = stable;
    if origin.is_seed {
        runner.controls.borrow_mut().learn(last_run, &runner.faults(last_run), true);
    }
    group::learn(runner, last_run);
    let observer = RunObserver::of_stable(features.clone(), origin, Some(last_run));
    let operation = last_operation(sequence);
    let Some(id) = runner.context.corpus.borrow_mut().offer(sequence.clone(), observer) else {
        debug!(%operation, origin.is_seed, "input dropped: it has no stable coverage that the corpus lacks");
        return false;
    };
    debug!(%operation, origin.is_seed, entry = id.0, steps = sequence.steps.len(), "input kept: it has new coverage");
    let coverage = to_coverage(features, &runner.backend.edges().borrow());
    runner.context.emit(Event::Kept(Entry { sequence: sequence.clone(), coverage, origin }));
    learning::from_responses(&runner.context, &runner.backend, last_run);
    true
}

/// Starts to confirm the run's new faults. Returns all its features if some are new, and otherwise none.
fn check<B: Backend>(
    runner: &Rc<Runner<B>>,
    input: &SequenceInput,
    run: &Observation,
    is_seed: bool,
) -> Vec<Feature> {
    runner.stats.borrow_mut().record_calls(run);
    let mut observers =
        (RunObserver::of_run(run, &runner.context.oracles, &runner.backend.edges().borrow()), ());
    if is_seed {
        // The feedback counts how often each edge has been fuzzed, and priming and exploring are not fuzzing.
        observers.0.features.clear();
    }
    let novelty = runner.context.corpus.borrow_mut().check(input, &observers);
    let RunObserver { features, faults, .. } = observers.0;
    runner.controls.borrow_mut().learn(run, &faults, false);
    confirm::report_notes(runner, &faults, run, is_seed);
    // Only a run with something new can add much to the history, and that keeps it off the path of most runs.
    if is_seed || novelty.has_coverage || novelty.has_fault {
        group::learn(runner, run);
    }
    if !faults.is_empty() {
        group::start(runner, faults, run, is_seed);
    }
    if !novelty.has_coverage {
        trace!(operation = %last_operation(&input.0), "input dropped: it has no new coverage");
        return Vec::new();
    }
    features
}

/// The new features of a run, which no other run may triage meanwhile.
struct Claim {
    all: Vec<Feature>,
    /// The features that triage must preserve: those of new edges, or else all.
    wanted: Vec<Feature>,
}

/// Claims the run's new features, unless the run is not worth a triage.
fn claim_coverage<B: Backend>(
    runner: &Runner<B>,
    sequence: &Sequence,
    run: &Observation,
    features: &[Feature],
) -> Option<Claim> {
    if features.is_empty() {
        return None;
    }
    let mut corpus = runner.context.corpus.borrow_mut();
    let feedback = corpus.feedback();
    let all = feedback.claim(features);
    runner.stats.borrow_mut().reached.extend(all.iter().filter(|feature| feedback.reach(feature.edge)));
    let on_new_edges: Vec<Feature> =
        all.iter().copied().filter(|feature| feedback.is_new_edge(feature.edge)).collect();

    // A mutated ID that hits another sequence's object would make an entry that works only on this instance.
    let is_rejected =
        |exchange: &Exchange| !exchange.succeeded() && !StatusClass::ServerError.contains(exchange.status());
    let hits_foreign_object = || {
        !run.exchanges.iter().any(is_rejected)
            && runner.context.knowledge.borrow().grammar.uses_foreign_object(sequence)
    };
    let reason = if run.exchanges.iter().any(|exchange| exchange.request.malformed) {
        "it is malformed, so all its mutants would be rejected"
    } else if run.exchanges.iter().any(|exchange| has_left_route(&runner.backend.model().borrow(), exchange))
    {
        "its path matches no route, so all its mutants would be rejected"
    } else if !all.is_empty() && all.iter().all(|feature| is_traced_rejection(run, feature)) {
        "only its status is new, and it was rejected by code that is known"
    } else if on_new_edges.is_empty() && !runner.priorities.may_triage_hit_counts(run.cost) {
        "only its hit counts are new, and the time for those is used up"
    } else if hits_foreign_object() && feedback.may_postpone(&all) {
        "it uses an object that it did not create"
    } else {
        let wanted = if on_new_edges.is_empty() { all.clone() } else { on_new_edges };
        return Some(Claim { all, wanted });
    };
    trace!(operation = %last_operation(sequence), "input dropped: {reason}");
    feedback.release(&all, false);
    None
}

/// Whether the feature is a 4xx status of a request on which an agent has reported.
fn is_traced_rejection(run: &Observation, feature: &Feature) -> bool {
    run.exchanges.iter().any(|it| {
        it.status_edge == feature.edge && matches!(it.status(), 400..500) && !it.trace.spans.is_empty()
    })
}

/// Whether the path fits no operation, and the router has rejected or redirected it.
fn has_left_route(model: &Model, exchange: &Exchange) -> bool {
    exchange.step.protocol == ProtocolId::Http
        && matches!(exchange.status(), 301 | 307 | 308 | 404 | 405)
        && exchange.step.operation.name() != UNLISTED
        && model.id_of(&exchange.step.operation).is_some()
        && model.route(&exchange.bound, None).is_none()
}

/// The job of a triage.
async fn keep_if_stable<B: Backend>(
    runner: Rc<Runner<B>>,
    sequence: Sequence,
    run: Observation,
    claim: Claim,
    round: Rc<Round>,
    Mutant { mutators, target, .. }: Mutant,
) {
    let corpus = &runner.context.corpus;
    debug!(task = round.task.name, operation = %last_operation(&sequence), features = claim.wanted.len(), "triage started");
    let executor = runner.executor("triage", ObjectSource::Pooled);
    let holds = |run: &Observation| has_all(run, &claim.wanted);
    let anonymous = drop_live_values(&executor, &runner.context.redactor, &sequence, holds).await;
    let (sequence, run) = anonymous.unwrap_or((sequence, run));
    let stable = triage(&executor, sequence, run, &claim.wanted).await;
    if let Some(stable) = &stable {
        let new_edges = corpus.borrow_mut().feedback().count_new_edges(&stable.features);
        runner.stats.borrow_mut().record_new_edges(&round, mutators, new_edges);
        if let Some(target) = target
            && new_edges > 0
        {
            runner.context.knowledge.borrow_mut().field_weights.reward(target.field);
        }
        let succeeded = stable.last_run.exchanges.last().is_some_and(was_accepted);
        offer(&runner, stable, Origin { is_seed: false, succeeded });
    }
    corpus.borrow_mut().feedback().release(&claim.all, stable.is_some());
    round.leave(&mut corpus.borrow_mut());
}

/// A redirect that the recording did not have comes from a router that tidies a broken path.
fn was_accepted(exchange: &Exchange) -> bool {
    exchange.succeeded()
        && (StatusClass::Success.contains(exchange.status()) || exchange.step.recorded_status >= 300)
}

pub fn last_operation(sequence: &Sequence) -> Operation {
    sequence.steps.last().map(|step| step.operation.clone()).unwrap_or_default()
}
