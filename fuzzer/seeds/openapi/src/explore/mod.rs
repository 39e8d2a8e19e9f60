//! Finds requests that a service accepts, and records in the API model what makes them work.
//!
//! - `graph` is what the description says, and `supply` what has succeeded so far.
//! - A `plan` says how to call one operation, and `build` turns it into a sequence with all that it needs.
//! - `search` tries the `changes` that a `rejection` suggests, with values from `sources`, until one is accepted.
//! - `success` follows an accepted request up: `repeat` sends it again, `publish` offers its values to others,
//!   `confirm` tests its bindings, and `enrich` adds its optional fields.
//! - `schedule` decides which operation goes next.

mod build;
mod changes;
mod confirm;
mod enrich;
mod graph;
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
use spanfuzz_ir::{Sequence, StepId, Value};

use self::build::{Builder, Draft};
use self::graph::{EndpointId, Graph};
use self::plan::Plan;
use self::schedule::Costs;
use self::search::Search;
use self::supply::Supply;
use crate::description::Description;

/// What is explored.
pub trait Service {
    /// What the service records of a run besides its responses, such as its coverage.
    type Record;

    /// Whether its responses are real. If they are not, no experiment is made.
    const IS_LIVE: bool = true;

    /// Runs a sequence. `None` ends the exploration.
    fn run(
        &self,
        sequence: &Sequence,
        options: RunOptions,
    ) -> impl Future<Output = Option<Run<Self::Record>>>;

    /// Takes a sequence that is worth mutating, with the record of a run of it if there is one.
    fn keep(&self, seed: Sequence, record: Option<Self::Record>);

    /// Called when every idea has been tried. Returns whether to try the failing operations again after the pause.
    fn pause(&self, length: Duration) -> impl Future<Output = bool>;
}

#[derive(Clone, Copy, Default)]
pub struct RunOptions {
    /// Whether it is likely to teach something. A run that is not can wait for mutation.
    pub is_urgent: bool,
    /// Whether every object must be created anew, and none reused.
    pub needs_new_objects: bool,
    /// Whether the last step polls a task, and is to be sent until its response has grown.
    pub awaits_change: bool,
}

pub struct Run<R> {
    /// One for each step that was sent as it is written.
    pub replies: Vec<Reply>,
    /// How long the service took for its requests.
    pub took: Duration,
    pub record: R,
}

#[derive(Clone)]
pub struct Reply {
    pub step: StepId,
    /// The request's tree with its live values.
    pub sent: Value,
    /// `None` if no response came.
    pub response: Option<Response>,
    /// Whether the guard has replaced a value of its query or body.
    pub is_amended: bool,
}

/// Explores until every operation has succeeded, or the service ends it.
///
/// Each operation gets a seed: one that succeeds, or else its most promising try. An operation that succeeds as the
/// `traffic` has it is left to the traffic, which then also supplies objects.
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
        further_seeds: Cell::new(0),
        has_ended: Cell::new(false),
    };
    explorer.run_jobs().await;
    for endpoint in 0..explorer.graph.endpoints.len() {
        explorer.keep_best_try(endpoint);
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
    /// How many seeds have been kept besides the first of each operation.
    further_seeds: Cell<usize>,
    has_ended: Cell<bool>,
}

/// One run of a draft.
struct Attempt<R> {
    draft: Draft,
    replies: Vec<Reply>,
    outcome: Outcome,
    /// How many ordinary runs take as long.
    cost: usize,
    record: Option<R>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Accepted,
    Rejected,
    NoResponse,
    Withheld,
    /// A step before the operation failed, so its own response says nothing.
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
    /// `None` if the plan needs too many steps, or needs itself.
    fn draft(&self, endpoint: EndpointId, plan: &Plan) -> Option<Draft> {
        Builder::new(&self.graph, &self.supply.borrow(), self.model.borrow().corrections())
            .once(endpoint, plan)
    }

    /// `None` if the plan cannot be built, or the exploration has ended.
    async fn attempt(
        &self,
        endpoint: EndpointId,
        plan: &Plan,
        options: RunOptions,
    ) -> Option<Attempt<S::Record>> {
        self.send(self.draft(endpoint, plan)?, options).await
    }

    async fn send(&self, draft: Draft, options: RunOptions) -> Option<Attempt<S::Record>> {
        if self.has_ended.get() {
            return None;
        }
        let Some(Run { replies, took, record }) = self.service.run(&draft.sequence, options).await else {
            self.has_ended.set(true);
            return None;
        };
        let cost = self.costs.borrow_mut().relative(took);
        let outcome = outcome(&draft.sequence, &replies);
        Some(Attempt { draft, replies, outcome, cost, record: Some(record) })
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
            // A recording may hold a request that failed even then.
            _ if step.recorded_status >= 400 => Outcome::Accepted,
            None => Outcome::Withheld,
            Some(None) => Outcome::NoResponse,
            // A permanent or temporary redirect says that the object is elsewhere, as after a rename.
            Some(Some(response)) if matches!(response.status, 200..=299 | 302..=304) => Outcome::Accepted,
            Some(Some(_)) => Outcome::Rejected,
        };
    }
    outcome
}
