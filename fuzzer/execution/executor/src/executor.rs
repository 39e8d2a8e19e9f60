//! Runs one sequence from start to end. The steps are sent within a slot of the window, and the traces are awaited
//! after the slot is free again.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use spanfuzz_agents::{Agents, TraceFlags, TraceWait};
use spanfuzz_api::Model;
use spanfuzz_ir::{Sequence, Step, Value};
use spanfuzz_observation::{Exchange, Observation, Trace};
use spanfuzz_safety::{Guard, ObjectLog, SeedPermissions, TrackedObject};
use spanfuzz_session::Session;
use tokio::time::sleep;

use crate::access::Access;
use crate::cleanup::Cleanup;
use crate::counts::{Counters, Counts};
use crate::error::Error;
use crate::guard::SharedGuard;
use crate::idle::IdleDetector;
use crate::notices::Notices;
use crate::options::ExecOptions;
use crate::pace::{Budget, Pacer, Slot, Window};
use crate::poll::{PendingWork, Poller};
use crate::pool::{self, Pool};
use crate::redact::{self, Redactor};
use crate::reset::Resetter;
use crate::scans::scanned_values;
use crate::sender::{BoundStep, RunInProgress, Sender};
use crate::setup::Setup;
use crate::sockets::Sockets;
use crate::suspects::Suspects;
use crate::sweep::{Sweep, SweepError, Tally};
use crate::targets::Targets;
use crate::tracker::ObjectTracker;
use crate::values::Nonces;

/// A dying process closes its sockets one by one, so its port may stay open this long after it drops a connection.
const PORT_CLOSE_DELAY: Duration = Duration::from_millis(20);

/// What a task needs from an executor. Tests implement it with scripted runs.
pub trait Execute {
    fn execute(&self, sequence: &Sequence) -> impl Future<Output = Observation>;

    /// Like `execute`, and asks the agents for more detail in their reports.
    fn execute_with_flags(&self, sequence: &Sequence, _: TraceFlags) -> impl Future<Output = Observation> {
        self.execute(sequence)
    }

    /// Like `execute`, but starts when no other sequence of this client is in flight.
    fn execute_in_isolation(&self, sequence: &Sequence) -> impl Future<Output = Observation> {
        self.execute(sequence)
    }
}

pub struct Executor {
    budget: &'static Budget,
    guards: SharedGuard,
    sender: Rc<Sender>,
    poller: Poller,
    cleanup: Cleanup,
    resetter: Resetter,
    idle: IdleDetector,
    suspects: RefCell<Suspects>,
    counters: Rc<Counters>,
    notices: Rc<Notices>,
    redactor: Redactor,
    /// Whether edges that have no block of their own are removed from traces.
    blocks_only: bool,
}

impl Executor {
    /// Checks the targets, subscribes to the agents and logs in.
    pub async fn connect(setup: &Setup, budget: &'static Budget) -> Result<Self, Error> {
        let session = Rc::new(Session::new(&setup.session, setup.target.url(), setup.target.tls().clone())?);
        let sockets = Sockets::reserve(setup);
        let targets = Targets::connect(setup).await?;
        let agents = Agents::connect(setup.agents.clone()).await?;
        session.log_in().await?;

        let redactor = redact::for_session(&session, setup);
        let guard = Rc::new(Guard::new(&setup.safety).with_redactor(redactor.clone()));
        let counters = Rc::new(Counters::default());
        let notices = Rc::new(Notices::default());
        let sender = Rc::new(Sender {
            targets,
            sockets,
            budget,
            pacer: Pacer::new(setup.window, budget),
            access: Access::new(setup.target.url(), &session),
            session,
            agents,
            exclusions: setup.exclusions.clone(),
            model: guard.model().clone(),
            counters: counters.clone(),
            notices: notices.clone(),
            payloads: setup.payloads,
            has_seen_authorization: false.into(),
            outcome_edges: RefCell::default(),
        });
        let guards = SharedGuard {
            guard: guard.clone(),
            pool: Pool::new(setup),
            nonces: Nonces::new(),
            redactor: redactor.clone(),
            counters: counters.clone(),
            notices: notices.clone(),
            reported_notices: RefCell::default(),
        };
        Ok(Self {
            budget,
            guards,
            poller: Poller::new(setup.timeout),
            blocks_only: setup.blocks,
            cleanup: Cleanup::new(setup, guard, sender.clone(), redactor.clone()),
            resetter: Resetter::new(setup.safety.reset.clone(), budget),
            idle: IdleDetector::default(),
            suspects: Suspects::new(setup.window).into(),
            sender,
            counters,
            notices,
            redactor,
        })
    }

    /// Connects with no budget, for a command that sends a few requests.
    pub async fn unbounded(setup: &Setup) -> Result<Self, Error> {
        Self::limited(setup, None).await
    }

    /// Connects with no budget but a limit on the requests per second.
    pub async fn limited(setup: &Setup, rate: Option<f64>) -> Result<Self, Error> {
        Self::connect(setup, Box::leak(Box::new(Budget::new(None, rate)))).await
    }

    /// Sends the steps in order, each as soon as the one before it has a response, and collects their traces.
    pub async fn run(&self, slot: Slot, sequence: &Sequence, options: ExecOptions) -> Observation {
        let Some(permit) = self.resetter.permit().await else {
            return Observation { cut_short: true, ..Observation::default() };
        };
        let epoch = self.resetter.epoch();
        if !options.is_isolated && self.cleanup.make_room(sequence.steps.len()).await {
            self.guards.pool.clear();
        }
        let began = self.budget.now();
        let losses = self.agents().losses();
        let had_lost_agent = !self.agents().lost().is_empty();

        let RunInProgress { mut run, traces, .. } = self.send_steps(sequence, options).await;
        drop(permit);
        self.idle.record(&run, self.budget, &self.notices).await;
        drop(slot);

        for (exchange, pending) in run.exchanges.iter_mut().zip(traces) {
            let Some(pending) = pending else { continue };
            pending.collect(exchange, options.trace_wait).await;
            self.filter_trace(&mut exchange.trace);
            self.counters.count_trace(&exchange.trace);
            for span in exchange.trace.spans.iter().filter(|span| !span.comparisons.is_empty()) {
                let sent = [&*exchange.request.target, exchange.request.body.as_deref().unwrap_or_default()];
                self.guards.guard.add_scanned_values(&scanned_values(&span.comparisons, &sent));
            }
        }

        // A failure while a service is dead or being reset says nothing about the sequence.
        run.cut_short |=
            had_lost_agent || self.agents().losses() != losses || self.resetter.has_begun_since(epoch);
        if options.trace_wait == TraceWait::Thorough && run.exchanges.iter().any(Exchange::was_dropped) {
            // Without an agent, only the port shows whether the service died or just dropped this request.
            sleep(PORT_CLOSE_DELAY).await;
            run.cut_short |= self.sender.targets.probe().await.is_err();
        }
        if run.cut_short {
            self.guards.pool.clear();
            if let Some(tracker) =
                self.cleanup.tracker().filter(|_| self.budget.left() > 0 && !self.budget.is_stopped())
            {
                tracker.begin_era();
            }
        }
        self.suspects.borrow_mut().record(sequence, &run);
        run.cut_short |= self.sender.pacer.failed_while_unhealthy(&run, began).await;
        run
    }

    /// Removes from a trace what the fuzzer must not learn from.
    fn filter_trace(&self, trace: &mut Trace) {
        for span in &mut trace.spans {
            if self.blocks_only {
                let edges = self.agents().edges().borrow();
                span.retain_edges(|edge| !edges.is_implicit(edge));
            }
            let is_secret = |operand: &[u8]| self.redactor.contains_credential(operand);
            span.comparisons.retain(|it| !is_secret(&it.left) && !is_secret(&it.right));
        }
    }

    async fn send_steps(&self, sequence: &Sequence, options: ExecOptions) -> RunInProgress<'_> {
        let lease = self.cleanup.tracker().map(ObjectTracker::lease);
        let mut guard = self.guards.start_run(sequence, options.objects, lease);
        let mut progress = RunInProgress::new(sequence.steps.len(), options);
        let mut work = None;
        for (position, step) in sequence.steps.iter().enumerate() {
            if let Some(exchange) = guard.borrow_from_pool(position, step) {
                progress.run.exchanges.push(exchange);
                progress.traces.push(None);
                continue;
            }
            if let Some(previous) = progress.run.exchanges.last()
                && let Some(Some(trace)) = progress.traces.last()
            {
                trace.await_delivery(previous).await;
            }
            if self.sender.exclusions.excludes_operation(&step.operation) {
                continue;
            }
            let Some(outgoing) = guard.admit(step, &progress.run) else { continue };
            let later = &sequence.steps[position + 1..];
            if !self.send_and_poll(&outgoing, later, &mut work, &mut progress).await {
                guard.clear_expected();
                if progress.run.cut_short {
                    break;
                }
            } else if let Some(exchange) = progress.run.exchanges.last() {
                self.cleanup.observe(exchange);
                guard.learn(position, exchange);
                let is_rejected = !exchange.succeeded() && exchange.status() < 500;
                if is_rejected && options.stop_if_rejected == Some(step.id) {
                    break;
                }
            }
        }
        guard.finish(sequence, &progress.run);
        progress
    }

    /// Sends a step, and repeats it while the `work` that it depends on is not done. Returns `false` if the run has
    /// no exchange for the step.
    async fn send_and_poll<'a>(
        &'a self,
        outgoing: &BoundStep<'_>,
        later: &[Step],
        work: &mut Option<PendingWork>,
        progress: &mut RunInProgress<'a>,
    ) -> bool {
        while self.sender.send(outgoing, progress).await {
            self.counters.count_response(&progress.run, outgoing.is_matched, &self.redactor);
            let Some(exchange) = progress.run.exchanges.last() else { break };
            if let Some(work) = work
                && let Some(delay) =
                    self.poller.next_delay(work, exchange, later, progress.options.awaits_change)
                && !self.budget.is_stopped()
            {
                progress.run.exchanges.pop();
                progress.traces.pop();
                progress.run.polls += 1;
                sleep(delay).await;
            } else {
                *work = PendingWork::started_by(exchange).or(work.take());
                return true;
            }
        }
        false
    }

    /// Runs the reset command if it is due, or waits for another client that runs it. Returns `true` if there has
    /// been a reset since the last call, in which case a service that went down was not killed by a request.
    pub async fn handle_reset(&self) -> bool {
        let was_reset = self.resetter.handle(&self.sender.targets, self.agents(), &self.notices).await;
        if was_reset {
            self.guards.pool.clear();
            if let Some(tracker) = self.cleanup.tracker() {
                tracker.forget_numbered();
            }
            self.take_suspects();
        }
        was_reset
    }

    /// Checks that the targets and agents can be reached. It connects only if a connection has failed before.
    pub async fn check_reachable(&self) -> Result<(), Error> {
        if self.sender.targets.needs_probe.get() {
            self.sender.targets.probe().await?;
        }
        self.agents().all_links_down().map_or(Ok(()), |error| Err(error.into()))
    }

    /// Checks that every target accepts a connection.
    pub async fn probe_targets(&self) -> Result<(), Error> {
        Ok(self.sender.targets.probe().await?)
    }

    /// Deletes the objects in a campaign's logs. The requests are counted, but no oracle sees their responses.
    pub async fn sweep(
        &self,
        logs: &mut [ObjectLog],
        permissions: &SeedPermissions,
    ) -> Result<Tally, SweepError> {
        Sweep::new(&self.cleanup, permissions, logs, self.cleanup.disposable).run(|_| true).await
    }

    /// Deletes what this executor has created, for a command that has sent a few requests just before. Like the
    /// sequence that created an object, it needs no proof. Returns a line for each object that is left.
    pub async fn delete_created(&self) -> Vec<String> {
        let (Some(tracker), Some(permissions)) = (self.cleanup.tracker(), self.cleanup.permissions()) else {
            return Vec::new();
        };
        self.guards.pool.clear();
        self.cleanup.save();
        let mut logs = [tracker.swap_log(ObjectLog::default())];
        let sweep = Sweep::new(&self.cleanup, &permissions, &mut logs, true);
        let is_safe = |it: &TrackedObject| tracker.is_current(it) || it.has_unguessable_key();
        let swept = sweep.run(|object| tracker.has_created(object) && is_safe(object)).await;
        let [log] = logs;
        let earlier = log.objects().values().filter(|it| tracker.has_created(it) && !is_safe(it));
        let mut left = swept.map_or_else(|error| vec![error.to_string()], |tally| tally.remaining);
        left.extend(
            earlier.map(|object| format!("{object}: the service has been down since it was created")),
        );
        tracker.swap_log(log);
        left
    }

    /// Allows writes to the objects that these seeds write to.
    pub fn add_seeds(&self, seeds: &[Sequence]) {
        self.guards.guard.add_seeds(seeds);
    }

    /// Keeps the values in a response out of the writes in which they could name other people's objects.
    pub fn add_foreign_values(&self, tree: &Value) {
        self.guards.guard.add_foreign_values(tree);
    }

    /// Lets runs borrow the objects that a seed creates from the pool.
    pub fn allow_pooling(&self, seed: &Sequence) {
        pool::allow_seed(&self.guards.pool, seed, &self.model().borrow());
    }

    pub fn agents(&self) -> &Agents {
        &self.sender.agents
    }

    /// The API model, which grows during the campaign.
    pub fn model(&self) -> &Rc<RefCell<Model>> {
        self.guards.guard.model()
    }

    pub fn window(&self) -> &Window {
        &self.sender.pacer.window
    }

    /// The counts since the last call.
    pub fn take_counts(&self) -> Counts {
        Counts {
            is_locked_out: self.sender.access.is_locked_out(),
            ..self.counters.take(self.agents().dropped())
        }
    }

    /// Returns the deletes of surplus objects that have failed on the server, each as a sequence.
    pub fn take_failed_deletes(&self) -> Vec<Sequence> {
        self.cleanup.take_failed_deletes().into_iter().map(|step| Sequence { steps: vec![step] }).collect()
    }

    /// Saves the object log, and returns the messages for the user since the last call.
    pub fn take_notices(&self) -> Vec<String> {
        self.cleanup.save();
        [self.agents().take_notices(), self.notices.take()].concat()
    }

    /// The sequences that may have killed a service, the likeliest first. Those that were disturbed have their run.
    pub fn take_suspects(&self) -> Vec<(Sequence, Option<Observation>)> {
        self.suspects.borrow_mut().take()
    }

    /// Masks a text that a service has produced in this run.
    pub fn redact(&self, text: &str, run: &Observation) -> String {
        self.redactor.redact(text, run)
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }
}

/// These take a sequence as it was stored, and put its pins and credentials back.
impl Execute for Executor {
    async fn execute(&self, sequence: &Sequence) -> Observation {
        self.execute_with_flags(sequence, TraceFlags::default()).await
    }

    async fn execute_with_flags(&self, sequence: &Sequence, flags: TraceFlags) -> Observation {
        let options = ExecOptions { trace_flags: flags, ..ExecOptions::THOROUGH };
        self.run(self.window().slot().await, &self.redactor.restore(sequence), options).await
    }

    async fn execute_in_isolation(&self, sequence: &Sequence) -> Observation {
        let sequence = &self.redactor.restore(sequence);
        let work = async |slot| self.run(slot, sequence, ExecOptions::ISOLATED).await;
        self.window().in_isolation(sequence.steps.len(), work).await
    }
}
