//! Sends sequences through a window, and waits for their traces outside it.

mod care;
mod poll;
mod reset;
mod send;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use ahash::{AHashMap, AHashSet};
use spanfuzz_agents::{Agents, TraceFlags, TraceWait, acknowledged};
use spanfuzz_api::Model;
use spanfuzz_ir::{Operation, ProtocolId, Sequence, StepId};
use spanfuzz_observation::{EdgeId, Exchange, Observation, Trace};
use spanfuzz_safety::{Guard, Reason, Safety};
use spanfuzz_session::Session;

pub use self::care::Deletion;
use self::poll::Polls;
pub(crate) use self::reset::Resets;
use crate::keeper::ObjectTracker;
use crate::pace::Pacer;
use crate::pool::{Objects, Pool};
use crate::suspects::Suspects;
use crate::{Budget, Client, Counts, Error, Exclusions, Setup, Slot, Window};

/// Once references are resolved, only this much of a body is kept.
pub(crate) const KEPT_BODY: usize = 16 << 10;

/// A process closes its sockets one by one as it ends, so its port may go this long after a connection.
const DYING: Duration = Duration::from_millis(20);

/// What a task needs of an executor, so that a table of made-up runs can stand in for one.
pub trait Execute {
    fn execute(&self, sequence: &Sequence) -> impl Future<Output = Observation>;

    /// The same, with more in the agents' reports.
    fn execute_asking(&self, sequence: &Sequence, _: TraceFlags) -> impl Future<Output = Observation> {
        self.execute(sequence)
    }

    /// The same, started with nothing else of this client's in flight.
    fn execute_alone(&self, sequence: &Sequence) -> impl Future<Output = Observation> {
        self.execute(sequence)
    }
}

/// How to run a sequence.
#[derive(Clone, Copy)]
pub struct ExecOptions {
    pub care: TraceWait,
    pub ask: TraceFlags,
    /// A step after whose refusal the rest are not worth sending.
    pub ends_if_refused: Option<StepId>,
    pub objects: Objects,
    /// Whether nothing else may be sent for it, not even the deletes that keep the objects under their cap.
    pub is_isolated: bool,
    /// Whether its last step polls a task, and is sent until the response has more values than at first.
    pub awaits_change: bool,
}

impl ExecOptions {
    pub const THOROUGH: Self = Self {
        care: TraceWait::Thorough,
        ask: TraceFlags { comparisons: false, payloads: false },
        ends_if_refused: None,
        objects: Objects::New,
        is_isolated: false,
        awaits_change: false,
    };
    pub const ISOLATED: Self = Self { is_isolated: true, ..Self::THOROUGH };
}

/// The operation of a request, if it has one, and the status of its response.
type Outcome = (Option<Operation>, u16);

pub struct Executor {
    clients: Vec<(ProtocolId, Client)>,
    agents: Rc<Agents>,
    session: Session,
    exclusions: Exclusions,
    safety: Safety,
    guard: Guard,
    pool: Pool,
    keeper: OnceCell<Option<Rc<ObjectTracker>>>,
    /// The revision of the model by which the ledger was last corrected.
    applied_revision: Cell<u64>,
    polls: Polls,
    has_seen_authorization: Cell<bool>,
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
    outcomes: RefCell<AHashMap<Outcome, EdgeId>>,
    counts: RefCell<Counts>,
    /// The agents' dropped reports that have been counted.
    dropped: Cell<u64>,
    /// Operations for which a refusal has been noted.
    refused: RefCell<AHashSet<Operation>>,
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
            pool: Pool::new(
                setup.safety.keeping.as_ref().filter(|_| setup.pools).map_or(0, |keeping| keeping.cap),
            ),
            keeper: OnceCell::new(),
            applied_revision: Cell::new(0),
            polls: Polls::new(setup.timeout),
            has_seen_authorization: Cell::new(false),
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

    /// The API model, which grows during the run.
    pub fn model(&self) -> &Rc<RefCell<Model>> {
        self.guard.model()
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
        self.apply_bindings();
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
    pub async fn run(&self, slot: Slot, sequence: &Sequence, order: ExecOptions) -> Observation {
        let Some(sending) = self.between_resets().await else {
            return Observation { cut_short: true, ..Observation::default() };
        };
        let epoch = self.reset_epoch.get();
        self.make_room(sequence, order).await;
        let began = self.budget.now();
        let (losses, was_whole) = (self.agents.losses(), self.agents.lost().is_empty());
        let mut escort = self.escort(sequence, order);
        let send::Sending { mut run, traces, .. } = self.send(sequence, order, Some(&mut escort)).await;
        self.end_escort(escort, sequence, &run);
        drop(sending);
        self.mind_idleness(&run).await;
        drop(slot);
        for (exchange, trace) in run.exchanges.iter_mut().zip(traces) {
            let Some((trace, answered)) = trace else { continue };
            if exchange.is_delivered() {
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
        if order.care == TraceWait::Thorough && run.exchanges.iter().any(Exchange::was_dropped) {
            // With no agent to lose, only its port tells a dying service from one that drops this request.
            tokio::time::sleep(DYING).await;
            run.cut_short |= self.knock().await.is_err();
        }
        if run.cut_short {
            self.pool.clear();
        }
        self.suspects.borrow_mut().note(sequence, &run);
        run.cut_short |= self.pacer.was_swamped(&run, began).await;
        run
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
}

impl Execute for Executor {
    async fn execute(&self, sequence: &Sequence) -> Observation {
        self.execute_asking(sequence, TraceFlags::default()).await
    }

    async fn execute_asking(&self, sequence: &Sequence, ask: TraceFlags) -> Observation {
        self.run(self.window.slot().await, sequence, ExecOptions { ask, ..ExecOptions::THOROUGH }).await
    }

    async fn execute_alone(&self, sequence: &Sequence) -> Observation {
        self.window.alone(async |slot| self.run(slot, sequence, ExecOptions::ISOLATED).await).await
    }
}
