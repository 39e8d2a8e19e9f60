//! Sends sequences through a window, and waits for their traces outside it.

mod care;
mod reset;

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::fmt::Display;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use ahash::{AHashMap, AHashSet};
use spanfuzz_care::{Guard, Reason, Safety};
use spanfuzz_ir::bind::{Run, bind};
use spanfuzz_ir::http::{Request, succeeded};
use spanfuzz_ir::{Protocol, Reference, Sequence, Step, StepId, Value};
use spanfuzz_session::{Context, Session};
use spanfuzz_trace::{Agents, Ask, Care, EdgeId, Fingerprint, OpenTrace, Trace, acknowledged};
use spanfuzz_transport::{Failure, MAX_BODY};
use tokio::time::Instant;

pub use self::care::Deletion;
use self::care::Escort;
pub(crate) use self::reset::Resets;
use crate::keeper::{Keeper, Lease};
use crate::pace::{Pacer, Turn};
use crate::suspects::Suspects;
use crate::{Budget, Client, Counts, Error, Exchange, Exclusions, OUTSIDE, Observation, Setup, Slot, Window};

/// Once references are resolved, only this much of a body is kept.
const KEPT_BODY: usize = 16 << 10;

/// What a task needs of an executor, so that a table of made-up runs can stand in for one.
pub trait Execute {
    fn execute(&self, sequence: &Sequence) -> impl Future<Output = Observation>;

    /// The same, with more in the agents' reports.
    fn execute_asking(&self, sequence: &Sequence, _: Ask) -> impl Future<Output = Observation> {
        self.execute(sequence)
    }

    /// The same, started with nothing else of this client's in flight.
    fn execute_alone(&self, sequence: &Sequence) -> impl Future<Output = Observation> {
        self.execute(sequence)
    }
}

/// How to run a sequence.
#[derive(Clone, Copy)]
pub struct Order {
    pub care: Care,
    pub ask: Ask,
    /// A step after whose refusal the rest are not worth sending.
    pub ends_if_refused: Option<StepId>,
}

impl Order {
    pub const THOROUGH: Self = Self {
        care: Care::Thorough,
        ask: Ask { comparisons: false, payloads: false },
        ends_if_refused: None,
    };
}

pub struct Executor {
    clients: Vec<(Protocol, Client)>,
    agents: Rc<Agents>,
    session: Session,
    exclusions: Exclusions,
    safety: Safety,
    guard: Guard,
    keeper: OnceCell<Option<Keeper>>,
    /// The first target's host and port.
    authority: String,
    /// The reasons to withhold a step that the user has heard of.
    told: RefCell<AHashSet<Reason>>,
    /// How many runs in a row have sent nothing.
    idle_runs: Cell<u32>,
    /// That of the last reset that this client has got over.
    reset_epoch: Cell<u64>,
    budget: &'static Budget,
    window: Window,
    pacer: Pacer,
    payloads: bool,
    blocks: bool,
    nonces: RefCell<fastrand::Rng>,
    outcomes: RefCell<AHashMap<(Arc<str>, u16), EdgeId>>,
    counts: RefCell<Counts>,
    /// The agents' dropped reports that have been counted.
    dropped: Cell<u64>,
    /// Operations for which a refusal has been noted.
    refused: RefCell<AHashSet<Arc<str>>>,
    unreachable: Cell<bool>,
    suspects: RefCell<Suspects>,
    trouble: RefCell<Vec<String>>,
}

impl Executor {
    /// Checks the targets, subscribes to the agents and logs in.
    pub async fn connect(setup: &Setup, budget: &'static Budget) -> Result<Self, Error> {
        let session = Session::new(&setup.session, setup.target.url(), setup.target.tls().clone())?;
        let mut clients = Vec::new();
        for target in setup.targets() {
            let client = Client::new(target.clone(), setup.timeout);
            client.reach().await?;
            clients.push((target.protocol(), client));
        }
        let agents = Agents::dial(setup.agents.clone()).await?;
        session.log_in().await?;
        Ok(Self {
            clients,
            agents,
            session,
            exclusions: setup.exclusions.clone(),
            safety: setup.safety.clone(),
            guard: Guard::new(&setup.safety),
            keeper: OnceCell::new(),
            authority: setup.target.authority().into(),
            told: RefCell::default(),
            idle_runs: Cell::new(0),
            reset_epoch: Cell::new(budget.resets.last_finished()),
            budget,
            window: Window::new(setup.window, budget),
            pacer: Pacer::new(budget),
            payloads: setup.payloads,
            blocks: setup.blocks,
            // Not from the campaign's seed: a second run with that seed must not repeat unique values.
            nonces: RefCell::new(fastrand::Rng::with_seed(
                ahash::RandomState::new().hash_one(std::process::id()),
            )),
            outcomes: RefCell::default(),
            counts: RefCell::default(),
            dropped: Cell::new(0),
            refused: RefCell::default(),
            unreachable: Cell::new(false),
            suspects: RefCell::new(Suspects::new(setup.window)),
            trouble: RefCell::default(),
        })
    }

    /// The same, for a command that sends a few requests and needs no budget.
    pub async fn unbounded(setup: &Setup) -> Result<Self, Error> {
        static UNLIMITED: LazyLock<Budget> = LazyLock::new(|| Budget::new(None, None));
        Self::connect(setup, &UNLIMITED).await
    }

    /// The same, at no more than so many requests a second.
    pub async fn limited(setup: &Setup, rate: Option<f64>) -> Result<Self, Error> {
        Self::connect(setup, Box::leak(Box::new(Budget::new(None, rate)))).await
    }

    pub fn agents(&self) -> &Agents {
        &self.agents
    }

    pub(crate) fn session(&self) -> &Session {
        &self.session
    }

    /// The counts since the last call.
    pub fn take_counts(&self) -> Counts {
        let dropped = self.agents.dropped();
        Counts { dropped_reports: dropped - self.dropped.replace(dropped), ..self.counts.take() }
    }

    /// What the user should hear of since the last call.
    pub fn take_news(&self) -> Vec<String> {
        let unsaved = self.keeper.get().and_then(|keeper| keeper.as_ref()?.save());
        [self.agents.take_news(), self.trouble.take(), Vec::from_iter(unsaved)].concat()
    }

    pub fn window(&self) -> &Window {
        &self.window
    }

    /// The sequences that a service which has just died may have died of.
    pub fn take_suspects(&self) -> Vec<(Sequence, Option<Observation>)> {
        self.suspects.borrow_mut().take()
    }

    /// Checks that fuzzing can go on. This costs nothing unless a connection has been refused.
    pub async fn reach(&self) -> Result<(), Error> {
        if self.unreachable.get() {
            self.knock().await?;
        }
        self.agents.silence().map_or(Ok(()), |error| Err(error.into()))
    }

    /// Checks that every target accepts a connection.
    pub async fn knock(&self) -> Result<(), Error> {
        self.unreachable.set(true);
        for (_, client) in &self.clients {
            client.reach().await?;
        }
        self.unreachable.set(false);
        Ok(())
    }

    /// Sends the steps in order, each as soon as the one before is answered. The slot is free again before the
    /// reports are awaited.
    pub async fn run(&self, slot: Slot, sequence: &Sequence, order: Order) -> Observation {
        let Some(sending) = self.between_resets().await else {
            return Observation { cut_short: true, ..Observation::default() };
        };
        let epoch = self.reset_epoch.get();
        self.make_room(order).await;
        let began = self.budget.now();
        let (losses, was_whole) = (self.agents.losses(), self.agents.lost().is_empty());
        let (mut run, traces) = self.send(sequence, order, Some(&mut self.escort())).await;
        drop(sending);
        self.mind_idleness(&run).await;
        drop(slot);
        for (exchange, (trace, answered)) in run.exchanges.iter_mut().zip(traces) {
            if is_delivered(exchange) {
                trace.delivery(answered).await;
            }
            let mut promised = Vec::new();
            if let Ok(response) = &mut exchange.answer {
                promised = acknowledged(response.headers.iter().map(|(name, value)| (&**name, &**value)));
                if response.body.len() > KEPT_BODY {
                    response.body = response.body[..KEPT_BODY].into();
                }
            }
            exchange.trace = trace.close(promised, answered, order.care).await;
            self.sift(&mut exchange.trace);
            self.counts.borrow_mut().incomplete_traces += u64::from(!exchange.trace.is_complete());
        }
        // What fails beside a dead service is not the sequence's doing.
        run.cut_short |= !was_whole || self.agents.losses() != losses || self.is_past_a_reset(epoch);
        self.suspects.borrow_mut().note(sequence, &run);
        run.cut_short |= self.pacer.was_swamped(&run, began).await;
        run
    }

    /// Returns each exchange's open trace too, with the time of its answer. Only our own deletes have no escort.
    async fn send(
        &self,
        sequence: &Sequence,
        order: Order,
        mut escort: Option<&mut Escort<'_>>,
    ) -> (Observation, Vec<(OpenTrace<'_>, Instant)>) {
        let ask = Ask { payloads: order.ask.payloads || self.payloads, ..order.ask };
        let mut run =
            Observation { exchanges: Vec::with_capacity(sequence.steps.len()), ..Observation::default() };
        let mut traces = Vec::<(OpenTrace, Instant)>::with_capacity(sequence.steps.len());
        let (nonce, mut context) = (self.nonces.borrow_mut().u64(..), Context::default());
        for step in &sequence.steps {
            // A message is answered by its broker, before its subscriber has done what the next step may need.
            if let Some(((trace, answered), _)) =
                traces.last().zip(run.exchanges.last().filter(|last| is_delivered(last)))
            {
                trace.delivery(*answered).await;
            }
            let lease = escort.as_ref().and_then(|escort| escort.lease.as_ref());
            let bound = bind(&step.request, &Answers { run: &run, nonce, lease });
            let admitted = match &mut escort {
                _ if self.exclusions.covers_operation(&step.operation) => None,
                Some(escort) => self.admit(escort, step, bound, &Answers { run: &run, nonce, lease: None }),
                None => Some((Cow::Borrowed(step), bound)),
            };
            let Some((step, bound)) = admitted else { continue };
            let step = &*step;
            let Some((client, request)) = self.prepare(step, &bound, &mut context).await else { continue };
            match self.pacer.turn(&step.operation, order.care).await {
                Turn::Go => {}
                Turn::LeaveOut => continue,
                Turn::GiveUp => {
                    run.cut_short = true;
                    break;
                }
            }
            let flight = self.window.flight();
            let (trace, sent) = (self.agents.open_trace(ask), Instant::now());
            let answer = client.send(&request, &bound, &trace).await;
            if matches!(answer, Err(Failure::Unreachable(_))) {
                self.budget.refund();
                self.unreachable.set(true);
                run.cut_short = true;
                break;
            }
            let answered = Instant::now();
            run.cost += self.window.share_of(answered - sent);
            if let Ok(response) = &answer {
                self.session.after(&mut context, step, &request, response);
            }
            let status = answer.as_ref().map_or(0, |response| response.status);
            let was_hung_up_on = answer.as_ref().is_ok_and(|response| response.body.len() >= MAX_BODY);
            let (outcome, took) = (self.outcome(step, status), answered - sent);
            run.exchanges.push(Exchange {
                step: step.clone(),
                bound,
                request,
                answer,
                took,
                was_hung_up_on,
                outcome,
                trace: Trace::default(),
            });
            traces.push((trace, answered));
            self.counts.borrow_mut().requests += 1;
            if let Some((escort, exchange)) = escort.as_mut().zip(run.exchanges.last()) {
                self.learn(escort, exchange);
                self.count_last(&run);
            }
            self.pacer.note(&run, flight);
            if order.ends_if_refused == Some(step.id) && !succeeded(status) && status < 500 {
                break;
            }
        }
        (run, traces)
    }

    /// The request to send, or nothing if the step is to be left out.
    async fn prepare(&self, step: &Step, bound: &Value, context: &mut Context) -> Option<(&Client, Request)> {
        let mut request = Request::from_tree(bound);
        if !self.exclusions.allow(&step.operation, &request) {
            return None;
        }
        let Some((_, client)) = self.clients.iter().find(|(protocol, _)| *protocol == step.protocol) else {
            self.complain(step, format_args!("no --url starts with {}://", step.protocol.name()));
            return None;
        };
        client.rebase(&mut request);
        if let Err(error) = self.session.before(context, step, &mut request).await {
            if !error.is_skip() {
                self.complain(step, error);
            }
            return None;
        }
        (!self.exclusions.covers_request(&request)).then_some((client, request))
    }

    fn complain(&self, step: &Step, why: impl Display) {
        let mut trouble = self.trouble.borrow_mut();
        if trouble.is_empty() {
            trouble.push(format!("{} was not sent: {why}", step.operation));
        }
    }

    /// Takes out of a trace what is not to be learned from.
    fn sift(&self, trace: &mut Trace) {
        for span in &mut trace.spans {
            if self.blocks {
                let edges = self.agents.edges().borrow();
                span.edges.retain(|&(edge, _)| !edges.is_implicit(edge));
            }
            span.comparisons
                .retain(|it| !self.holds_credential(&it.left) && !self.holds_credential(&it.right));
        }
    }

    fn outcome(&self, step: &Step, status: u16) -> EdgeId {
        *self.outcomes.borrow_mut().entry((step.operation.clone(), status)).or_insert_with(|| {
            let mut edges = self.agents.edges().borrow_mut();
            let outside = edges.service(OUTSIDE);
            edges.intern(outside, Fingerprint::of(OUTSIDE, &format!("{status} {}", step.operation)))
        })
    }

    fn count_last(&self, run: &Observation) {
        let Some(exchange) = run.exchanges.last() else { return };
        let mut counts = self.counts.borrow_mut();
        counts.sequences += u64::from(run.exchanges.len() == 1);
        let name = &exchange.step.operation;
        let operation = counts.operations.entry(name.clone()).or_default();
        *operation.statuses.entry(exchange.status()).or_default() += 1;
        if !exchange.succeeded() && self.refused.borrow_mut().insert(name.clone()) {
            // Cut after it is redacted, so that no part of a credential is left.
            let answer = self.redact(&exchange.outcome_text(KEPT_BODY), run);
            operation.refusal = Some(answer.chars().take(200).collect());
        }
    }
}

impl Execute for Executor {
    async fn execute(&self, sequence: &Sequence) -> Observation {
        self.execute_asking(sequence, Ask::default()).await
    }

    async fn execute_asking(&self, sequence: &Sequence, ask: Ask) -> Observation {
        self.run(self.window.slot().await, sequence, Order { ask, ..Order::THOROUGH }).await
    }

    async fn execute_alone(&self, sequence: &Sequence) -> Observation {
        self.window.alone(async |slot| self.run(slot, sequence, Order::THOROUGH).await).await
    }
}

/// Whether it is a message that its broker took.
fn is_delivered(exchange: &Exchange) -> bool {
    exchange.step.protocol == Protocol::Mqtt && exchange.succeeded()
}

struct Answers<'a> {
    run: &'a Observation,
    nonce: u64,
    lease: Option<&'a Lease<'a>>,
}

impl Run for Answers<'_> {
    fn look_up(&self, reference: &Reference) -> Option<Value> {
        let source = self.run.exchange(reference.step)?;
        let value = source.answer.as_ref().ok()?.follow(&reference.hops)?;
        if let Some(lease) = self.lease.filter(|_| source.step.is_read()) {
            lease.hold(value.to_text());
        }
        Some(value)
    }

    fn nonce(&self) -> u64 {
        self.nonce
    }

    fn now_ms(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
    }
}
