//! Finds requests that a service accepts, and records the bindings that make them work in the API model.
//!
//! - `graph` holds what the description says, and `supply` holds the calls that have succeeded so far.
//! - A `plan` says how to call one operation, and `build` turns it into a sequence with its dependencies.
//! - `search` tries the `changes` that a `rejection` suggests, until one is accepted. Their values come from
//!   `sources`, which ranks the known outputs for a slot, and from `keys`, which combines outputs into keys.
//! - `adopt` takes over the fields of a request that a mutator got accepted first.
//! - `success` handles an accepted request: `repeat` sends it again, `publish` makes its values available to other
//!   operations, `confirm` tests its bindings, and `enrich` adds its optional fields.
//! - `schedule` decides which operation goes next, and `log` writes the debug events.

mod adopt;
mod build;
mod changes;
mod confirm;
mod enrich;
mod graph;
mod keys;
mod log;
mod plan;
mod publish;
mod rejection;
mod repeat;
mod schedule;
mod search;
mod sources;
mod success;
mod supply;
mod traffic;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

use spanfuzz_api::Model;
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Sequence, StatusClass, StepId, Value};

use self::build::{Builder, Draft};
use self::graph::{EndpointId, Graph};
use self::plan::Plan;
use self::schedule::Costs;
use self::search::Search;
use self::supply::Supply;
use crate::description::Description;

/// The service under exploration.
pub trait Service {
    /// The data recorded for a run in addition to its responses, such as coverage.
    type Record;

    /// Whether the responses are real. Bindings are only tested against a live service.
    const IS_LIVE: bool = true;

    /// Runs a sequence. Returning `None` ends the exploration.
    fn run(
        &self,
        sequence: &Sequence,
        options: RunOptions,
    ) -> impl Future<Output = Option<Run<Self::Record>>>;

    /// Receives a sequence that is worth mutating, with the record of its run if there is one.
    fn keep(&self, seed: Sequence, record: Option<Self::Record>);

    /// Returns a request of the operation that the service has accepted from somebody else, such as a mutator.
    fn accepted_request(&self, _operation: &str) -> Option<Value> {
        None
    }

    /// Called when there is nothing left to try. Returns whether to retry the failing operations after the pause.
    fn pause(&self, length: Duration) -> impl Future<Output = bool>;
}

#[derive(Clone, Copy, Default)]
pub struct RunOptions {
    /// Whether the run is likely to reveal something new. Other runs have a lower priority than mutation.
    pub is_urgent: bool,
    /// Whether every object must be newly created instead of reused.
    pub needs_new_objects: bool,
    /// Whether the last step polls a task, and should be resent until its response grows.
    pub awaits_change: bool,
}

const URGENT: RunOptions = RunOptions { is_urgent: true, needs_new_objects: false, awaits_change: false };

pub struct Run<R> {
    /// There is one reply for each step that was sent as written.
    pub replies: Vec<Reply>,
    /// The total response time of the requests.
    pub took: Duration,
    pub record: R,
}

#[derive(Clone)]
pub struct Reply {
    pub step: StepId,
    /// The request's tree with its live values.
    pub sent: Value,
    /// This is `None` if there was no response.
    pub response: Option<Response>,
    /// Whether the safety guard replaced a value in the query or the body.
    pub is_amended: bool,
}

/// Explores until every operation has succeeded or the service ends the exploration.
///
/// Each operation gets a seed: a successful sequence, or else its most promising attempt. An operation that succeeds
/// as recorded in `traffic` gets no new seed, and its recording supplies objects to other operations.
pub async fn explore(
    description: &Description,
    traffic: &[Sequence],
    model: &RefCell<Model>,
    service: &impl Service,
) {
    model.borrow_mut().add_operations(description.operations());
    let graph = Graph::new(description, &model.borrow());
    let explorer = Explorer {
        recorded: traffic::recorded(&graph, traffic),
        supply: RefCell::new(Supply::new(&graph)),
        searches: graph.endpoints.iter().map(|_| RefCell::default()).collect(),
        graph,
        model,
        service,
        costs: RefCell::default(),
        rng: RefCell::new(fastrand::Rng::with_seed(1)),
        extra_seeds: Cell::new(0),
        has_ended: Cell::new(false),
    };
    explorer.run_jobs().await;
    for endpoint in 0..explorer.graph.endpoints.len() {
        explorer.keep_best_try(endpoint);
        explorer.log_blocked(endpoint, "gave up because exploration ended");
    }
}

struct Explorer<'a, S> {
    graph: Graph<'a>,
    model: &'a RefCell<Model>,
    service: &'a S,
    recorded: HashMap<EndpointId, Sequence>,
    supply: RefCell<Supply>,
    searches: Vec<RefCell<Search>>,
    costs: RefCell<Costs>,
    rng: RefCell<fastrand::Rng>,
    /// The number of seeds kept in addition to the first of each operation.
    extra_seeds: Cell<usize>,
    has_ended: Cell<bool>,
}

/// One run of a draft.
struct Attempt<R> {
    draft: Draft,
    replies: Vec<Reply>,
    outcome: Outcome,
    /// Its duration, as a multiple of an ordinary run.
    cost: usize,
    record: Option<R>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Accepted,
    Rejected,
    NoResponse,
    Withheld,
    /// An earlier step failed, so the operation's own response is meaningless.
    SetupFailed,
}

impl<R> Attempt<R> {
    fn is_accepted(&self) -> bool {
        self.outcome == Outcome::Accepted
    }

    /// The reply to the operation's own step.
    fn reply(&self) -> Option<&Reply> {
        let last = self.draft.sequence.steps.last()?.id;
        self.replies.iter().find(|reply| reply.step == last)
    }

    fn response(&self) -> Option<&Response> {
        self.reply()?.response.as_ref()
    }

    fn status(&self) -> u16 {
        self.response().map_or(0, |response| response.status)
    }
}

impl<S: Service> Explorer<'_, S> {
    /// Builds a plan. Returns `None` if it needs too many steps or depends on itself.
    fn draft(&self, endpoint: EndpointId, plan: &Plan) -> Option<Draft> {
        Builder::new(&self.graph, &self.supply.borrow(), self.model.borrow().corrections())
            .once(endpoint, plan)
    }

    /// Builds and runs a plan. Returns `None` if it cannot be built or the exploration has ended.
    async fn attempt(
        &self,
        endpoint: EndpointId,
        plan: &Plan,
        options: RunOptions,
    ) -> Option<Attempt<S::Record>> {
        self.send(endpoint, plan, self.draft(endpoint, plan)?, options).await
    }

    /// Like [`Self::attempt`], but also returns `None` if the request is not accepted.
    async fn accepted(
        &self,
        endpoint: EndpointId,
        plan: &Plan,
        options: RunOptions,
    ) -> Option<Attempt<S::Record>> {
        self.attempt(endpoint, plan, options).await.filter(Attempt::is_accepted)
    }

    async fn send(
        &self,
        endpoint: EndpointId,
        plan: &Plan,
        draft: Draft,
        options: RunOptions,
    ) -> Option<Attempt<S::Record>> {
        if self.has_ended.get() {
            return None;
        }
        let Some(Run { replies, took, record }) = self.service.run(&draft.sequence, options).await else {
            self.has_ended.set(true);
            return None;
        };
        let cost = self.costs.borrow_mut().relative(took);
        let outcome = outcome(&draft.sequence, &replies);
        let attempt = Attempt { draft, replies, outcome, cost, record: Some(record) };
        self.log_attempt(endpoint, plan, &attempt);
        Some(attempt)
    }

    fn keep(&self, attempt: &mut Attempt<S::Record>) {
        self.service.keep(attempt.draft.sequence.clone(), attempt.record.take());
    }
}

fn outcome(sequence: &Sequence, replies: &[Reply]) -> Outcome {
    let mut outcome = Outcome::Accepted;
    for step in &sequence.steps {
        if outcome != Outcome::Accepted {
            return Outcome::SetupFailed;
        }
        outcome = match replies.iter().find(|reply| reply.step == step.id).map(|reply| &reply.response) {
            // A recording may contain a request that already failed when it was recorded.
            _ if StatusClass::of(step.recorded_status).is_error() => Outcome::Accepted,
            None => Outcome::Withheld,
            Some(None) => Outcome::NoResponse,
            Some(Some(response)) if StatusClass::Success.contains(response.status) => Outcome::Accepted,
            // Other redirects mean that the object has moved, as after a rename.
            Some(Some(response)) if matches!(response.status, 302..=304) => Outcome::Accepted,
            Some(Some(_)) => Outcome::Rejected,
        };
    }
    outcome
}
