//! Sends sequences through a window, and waits for their traces outside it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use ahash::{AHashMap, AHashSet};
use spanfuzz_ir::bind::{Run, bind};
use spanfuzz_ir::http::{Request, succeeded};
use spanfuzz_ir::{Reference, Sequence, Step, Value};
use spanfuzz_session::{Context, Session};
use spanfuzz_trace::{Agents, Ask, Care, EdgeId, Fingerprint, Trace, acknowledged};
use spanfuzz_transport::{Client, Failure};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::{Budget, Counts, Error, Exchange, Exclusions, OUTSIDE, Observation, Setup};

/// Once references are resolved, only this much of a body is kept.
const KEPT_BODY: usize = 16 << 10;

/// What a task needs of an executor, so that a table of made-up runs can stand in for one.
pub trait Execute {
    fn execute(&self, sequence: &Sequence) -> impl Future<Output = Observation>;

    /// The same, with more in the agents' reports.
    fn execute_asking(&self, sequence: &Sequence, _: Ask) -> impl Future<Output = Observation> {
        self.execute(sequence)
    }

    /// The same, with nothing else of this client's in flight.
    fn execute_alone(&self, sequence: &Sequence) -> impl Future<Output = Observation> {
        self.execute(sequence)
    }
}

/// A place in the window.
pub struct Slot(OwnedSemaphorePermit);

pub struct Executor {
    client: Client,
    agents: Rc<Agents>,
    session: Session,
    exclusions: Exclusions,
    budget: &'static Budget,
    window: Arc<Semaphore>,
    width: u32,
    payloads: bool,
    nonces: RefCell<fastrand::Rng>,
    outcomes: RefCell<AHashMap<(Arc<str>, u16), EdgeId>>,
    counts: RefCell<Counts>,
    /// Operations for which a refusal has been noted.
    refused: RefCell<AHashSet<Arc<str>>>,
    unreachable: Cell<bool>,
    trouble: RefCell<Vec<String>>,
}

impl Executor {
    /// Checks the target, subscribes to the agents and logs in.
    pub async fn connect(setup: &Setup, budget: &'static Budget) -> Result<Self, Error> {
        let session = Session::new(&setup.session, setup.target.url(), setup.target.tls().clone())?;
        let client = Client::new(setup.target.clone(), setup.timeout);
        client.reach().await?;
        let agents = Agents::dial(setup.agents.clone()).await?;
        session.log_in().await?;
        Ok(Self {
            client,
            agents,
            session,
            exclusions: setup.exclusions.clone(),
            budget,
            window: Arc::new(Semaphore::new(setup.window as usize)),
            width: setup.window,
            payloads: setup.payloads,
            // Not from the campaign's seed: a second run with that seed must not repeat unique values.
            nonces: RefCell::new(fastrand::Rng::with_seed(
                ahash::RandomState::new().hash_one(std::process::id()),
            )),
            outcomes: RefCell::default(),
            counts: RefCell::default(),
            refused: RefCell::default(),
            unreachable: Cell::new(false),
            trouble: RefCell::default(),
        })
    }

    /// The same, for a command that sends a few requests and needs no budget.
    pub async fn unbounded(setup: &Setup) -> Result<Self, Error> {
        static UNLIMITED: LazyLock<Budget> = LazyLock::new(|| Budget::new(None, None));
        Self::connect(setup, &UNLIMITED).await
    }

    pub fn agents(&self) -> &Agents {
        &self.agents
    }

    pub(crate) fn session(&self) -> &Session {
        &self.session
    }

    /// The counts since the last call.
    pub fn take_counts(&self) -> Counts {
        self.counts.take()
    }

    /// What the user should hear of since the last call.
    pub fn take_news(&self) -> Vec<String> {
        [self.agents.take_news(), self.trouble.take()].concat()
    }

    /// Checks that fuzzing can go on. This costs nothing unless a connection has been refused.
    pub async fn reach(&self) -> Result<(), Error> {
        if self.unreachable.get() {
            self.client.reach().await?;
            self.unreachable.set(false);
        }
        self.agents.silence().map_or(Ok(()), |error| Err(error.into()))
    }

    pub async fn slot(&self) -> Slot {
        self.slots(1).await
    }

    async fn slots(&self, count: u32) -> Slot {
        Slot(self.window.clone().acquire_many_owned(count).await.expect("the window is never closed"))
    }

    /// Sends the steps in order, each as soon as the one before is answered. The slot is free again before the
    /// reports are awaited.
    pub async fn run(&self, slot: Slot, sequence: &Sequence, care: Care, ask: Ask) -> Observation {
        let ask = Ask { payloads: ask.payloads || self.payloads, ..ask };
        let mut run =
            Observation { exchanges: Vec::with_capacity(sequence.steps.len()), ..Observation::default() };
        let mut traces = Vec::with_capacity(sequence.steps.len());
        let (nonce, mut context) = (self.nonces.borrow_mut().u64(..), Context::default());
        for step in &sequence.steps {
            let Some(request) = self.prepare(step, &Answers { run: &run, nonce }, &mut context).await else {
                continue;
            };
            if !self.budget.spend().await {
                run.cut_short = true;
                break;
            }
            let (trace, sent) = (self.agents.open_trace(ask), Instant::now());
            let answer = self.client.send(&request, &trace.tag().header_lines()).await;
            if matches!(answer, Err(Failure::Unreachable(_))) {
                self.budget.refund();
                self.unreachable.set(true);
                run.cut_short = true;
                break;
            }
            let answered = Instant::now();
            // Sequences in flight share the clock.
            let others = self.width as usize - self.window.available_permits() - slot.0.num_permits();
            run.cost += (answered - sent).as_secs_f64() / (others + 1) as f64;
            if let Ok(response) = &answer {
                self.session.after(&mut context, step, &request, response);
            }
            let outcome = self.outcome(step, answer.as_ref().map_or(0, |response| response.status));
            run.exchanges.push(Exchange {
                step: step.clone(),
                request,
                answer,
                took: answered - sent,
                outcome,
                trace: Trace::default(),
            });
            traces.push((trace, answered));
            self.count_last(&run);
        }
        drop(slot);

        for (exchange, (trace, answered)) in run.exchanges.iter_mut().zip(traces) {
            let mut promised = Vec::new();
            if let Ok(response) = &mut exchange.answer {
                promised = acknowledged(response.headers.iter().map(|(name, value)| (&**name, &**value)));
                if response.body.len() > KEPT_BODY {
                    response.body = response.body[..KEPT_BODY].into();
                }
            }
            exchange.trace = trace.close(promised, answered, care).await;
            self.counts.borrow_mut().incomplete_traces += u64::from(!exchange.trace.is_complete());
        }
        run
    }

    /// The request to send, or nothing if the step is to be left out.
    async fn prepare(&self, step: &Step, answers: &Answers<'_>, context: &mut Context) -> Option<Request> {
        let mut request = Request::from_tree(&bind(&step.request, answers));
        if self.exclusions.covers_operation(&step.operation) || self.exclusions.covers_request(&request) {
            return None;
        }
        self.client.target().rebase(&mut request.target);
        if let Err(error) = self.session.before(context, step, &mut request).await {
            let mut trouble = self.trouble.borrow_mut();
            if trouble.is_empty() && !error.is_skip() {
                trouble.push(format!("{} was not sent: {error}", step.operation));
            }
            return None;
        }
        (!self.exclusions.covers_request(&request)).then_some(request)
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
        counts.requests += 1;
        let name = &exchange.step.operation;
        let operation = counts.operations.entry(name.clone()).or_default();
        *operation.statuses.entry(exchange.status()).or_default() += 1;
        if !succeeded(exchange.status()) && self.refused.borrow_mut().insert(name.clone()) {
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
        self.run(self.slot().await, sequence, Care::Thorough, ask).await
    }

    async fn execute_alone(&self, sequence: &Sequence) -> Observation {
        self.run(self.slots(self.width).await, sequence, Care::Thorough, Ask::default()).await
    }
}

struct Answers<'a> {
    run: &'a Observation,
    nonce: u64,
}

impl Run for Answers<'_> {
    fn look_up(&self, reference: &Reference) -> Option<Value> {
        let source = self.run.exchanges.iter().find(|exchange| exchange.step.id == reference.step)?;
        source.answer.as_ref().ok()?.follow(&reference.hops)
    }

    fn nonce(&self) -> u64 {
        self.nonce
    }

    fn now_ms(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
    }
}
