//! Sends one step: it applies the exclusions, credentials and rules, waits for the step's turn, and records the exchange.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ahash::AHashMap;
use spanfuzz_agents::{Agents, TraceFlags, TraceWait};
use spanfuzz_api::{Model, UNLISTED};
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Operation, Provocation, StatusClass, Step, StepFlag, Value};
use spanfuzz_observation::{BLACK_BOX_SERVICE, EdgeId, Exchange, Failure, Fingerprint, Observation, Trace};
use spanfuzz_session::{Context, Session};
use spanfuzz_transport::MAX_BODY;
use tokio::time::Instant;

use crate::access::{Access, Control};
use crate::counts::Counters;
use crate::exclude::Exclusions;
use crate::notices::Notices;
use crate::options::ExecOptions;
use crate::pace::{Budget, Pacer, Turn};
use crate::sockets::Sockets;
use crate::targets::{Client, Targets};
use crate::traces::PendingTrace;

/// A run whose steps are being sent.
pub struct RunInProgress<'a> {
    pub run: Observation,
    /// One entry for each exchange. It is `None` for an exchange that was borrowed from the pool.
    pub traces: Vec<Option<PendingTrace<'a>>>,
    pub options: ExecOptions,
    context: Context,
}

impl RunInProgress<'_> {
    pub fn new(steps: usize, options: ExecOptions) -> Self {
        let run = Observation { exchanges: Vec::with_capacity(steps), ..Observation::default() };
        Self { run, traces: Vec::with_capacity(steps), options, context: Context::default() }
    }
}

/// A step that is ready to be sent.
pub struct BoundStep<'s> {
    pub step: Cow<'s, Step>,
    /// The step's tree with its live values.
    pub bound: Value,
    /// Whether its method and path match a known operation.
    pub is_matched: bool,
}

pub struct Sender {
    pub targets: Targets,
    pub sockets: Sockets,
    pub budget: &'static Budget,
    pub pacer: Pacer,
    pub session: Rc<Session>,
    pub access: Access,
    pub agents: Rc<Agents>,
    pub exclusions: Exclusions,
    pub model: Rc<RefCell<Model>>,
    pub counters: Rc<Counters>,
    pub notices: Rc<Notices>,
    /// Whether every request asks the agents to report payloads.
    pub payloads: bool,
    pub has_seen_authorization: Cell<bool>,
    /// The edge that stands for each operation and status. Requests that match no operation share theirs.
    pub outcome_edges: RefCell<AHashMap<(Option<Operation>, u16), EdgeId>>,
}

impl Sender {
    /// Sends one request. Returns `true` if its exchange was added to the run, and `false` if it was not sent.
    pub async fn send<'a>(&'a self, outgoing: &BoundStep<'_>, progress: &mut RunInProgress<'a>) -> bool {
        let BoundStep { step, bound, is_matched } = outgoing;
        let RunInProgress { run, traces, options, context } = progress;
        let Some((client, request)) = self.prepare(step, bound, context).await else { return false };
        let _socket = self.sockets.acquire(&self.notices).await;
        match self.pacer.turn(&step.operation, options.trace_wait).await {
            Some(Turn::Go) => {}
            Some(Turn::Skip) => return false,
            None => {
                run.cut_short = true;
                return false;
            }
        }

        let in_flight = self.pacer.window.start_request();
        let mut flags = options.trace_flags;
        flags.payloads |= self.payloads;
        let trace = self.agents.open_trace(flags);
        let sent_at = Instant::now();
        let mut result = client.send(&request, bound, &trace).await;
        if matches!(result, Err(Failure::Unreachable(_))) {
            self.pacer.refund();
            match client.wrong_protocol() {
                Some(error) => self.give_up(error.to_string()),
                None => self.targets.needs_probe.set(true),
            }
            run.cut_short = true;
            return false;
        }
        let responded_at = Instant::now();
        let took = responded_at - sent_at;
        run.cost += self.pacer.window.share_of(took);
        if let Ok(response) = &mut result {
            if StatusClass::Redirect.contains(response.status) {
                // Boxing the rare futures keeps every other request's future small.
                Box::pin(self.access.judge_redirect(self, outgoing, &request, response)).await;
            }
            self.session.after(context, step, &request, response);
        }

        let status = result.as_ref().map_or(0, |response| response.status);
        run.exchanges.push(Exchange {
            step: Step::clone(step),
            bound: bound.clone(),
            request,
            was_truncated: result.as_ref().is_ok_and(was_truncated),
            response: result,
            took,
            is_borrowed: false,
            status_edge: self.outcome_edge(&step.operation, *is_matched, status),
            trace: Trace::default(),
        });
        traces.push(Some(PendingTrace { trace, responded_at }));
        self.counters.count_request();
        self.pacer.record(run, in_flight);
        if run.exchanges.last().is_some_and(|sent| self.access.record(sent, *is_matched, sent_at.into_std()))
        {
            Box::pin(self.access.check_session(self)).await;
        }
        true
    }

    /// Ends the run. A campaign fails with the error, and any other command shows it as a notice.
    fn give_up(&self, error: String) {
        if !self.budget.is_governed && !self.budget.is_stopped() {
            self.notices.push(error.clone());
        }
        self.counters.report_wrong_protocol(error);
        self.budget.stop();
    }

    /// Repeats a read with the current credentials. The request is counted, but no oracle sees its response.
    pub async fn send_control(&self, control: &Control) -> Option<(Request, Response)> {
        let (_, request) = self.prepare(&control.step, &control.bound, &mut Context::default()).await?;
        self.send_outside_run(control, request).await
    }

    /// Like `send_control`, without the credentials. The user's rules are skipped, since they may add some.
    pub async fn send_anonymous_control(&self, control: &Control) -> Option<(Request, Response)> {
        let mut request = Request::from_tree(&control.bound);
        self.targets.client(control.step.protocol)?.rebase(&mut request);
        if self.exclusions.excludes_request(&request) {
            return None;
        }
        self.send_outside_run(control, request).await
    }

    async fn send_outside_run(&self, control: &Control, request: Request) -> Option<(Request, Response)> {
        let Control { step, bound } = control;
        let client = self.targets.client(step.protocol)?;
        let Turn::Go = self.pacer.turn(&step.operation, TraceWait::Quick).await? else { return None };
        let result = client.send(&request, bound, &self.agents.open_trace(TraceFlags::default())).await;
        if matches!(result, Err(Failure::Unreachable(_))) {
            self.pacer.refund();
        } else {
            self.counters.count_request();
        }
        Some((request, result.ok()?))
    }

    /// Builds the request and picks its client. Returns `None` if the step is to be skipped.
    async fn prepare(&self, step: &Step, bound: &Value, context: &mut Context) -> Option<(&Client, Request)> {
        let operation = &step.operation;
        let mut request = Request::from_tree(bound);
        if !self.exclusions.allows(operation, &request) {
            return None;
        }
        let Some(client) = self.targets.client(step.protocol) else {
            let scheme = step.protocol.name();
            self.notices
                .push_if_empty(format_args!("{operation} was not sent: no --url starts with {scheme}://"));
            return None;
        };
        client.rebase(&mut request);
        if let Err(error) = self.session.before(context, step, &mut request).await {
            if !error.is_skip() {
                self.notices.push_if_empty(format_args!("{operation} was not sent: {error}"));
            }
            return None;
        }
        if !self.has_seen_authorization.get()
            && let Some(header) = request.header("authorization")
            && !StepFlag::SecondUser.is_set(bound)
        {
            self.has_seen_authorization.set(true);
            self.model.borrow_mut().learn_user_from_authorization(header);
        }
        // The base path or a rule may have changed the path.
        (!self.exclusions.excludes_request(&request)).then_some((client, request))
    }

    fn outcome_edge(&self, operation: &Operation, is_matched: bool, status: u16) -> EdgeId {
        let key = (is_matched.then(|| operation.clone()), status);
        *self.outcome_edges.borrow_mut().entry(key).or_insert_with(|| {
            let mut edges = self.agents.edges().borrow_mut();
            let service = edges.service(BLACK_BOX_SERVICE);
            let name = if is_matched { operation } else { UNLISTED };
            edges.intern(service, Fingerprint::of(BLACK_BOX_SERVICE, &format!("{status} {name}")))
        })
    }
}

fn was_truncated(response: &Response) -> bool {
    response.body.len() >= MAX_BODY || response.provocation() == Some(Provocation::Cancelled)
}
