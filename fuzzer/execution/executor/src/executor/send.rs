//! Sends the steps of one sequence, each with the live values of those before it.

use std::borrow::Cow;
use std::fmt::Display;
use std::time::SystemTime;

use spanfuzz_agents::{OpenTrace, TraceFlags};
use spanfuzz_api::UNLISTED;
use spanfuzz_ir::bind::{Run, bind};
use spanfuzz_ir::http::{Request, succeeded};
use spanfuzz_ir::{Operation, ProtocolId, Reference, Sequence, Step, StepFlag, Value};
use spanfuzz_observation::{EdgeId, Exchange, Failure, Fingerprint, OUTSIDE, Observation, Trace};
use spanfuzz_session::Context;
use spanfuzz_transport::MAX_BODY;
use tokio::time::{Instant, sleep};

use super::care::RunGuard;
use super::poll::Accepted;
use super::{ExecOptions, Executor};
use crate::Client;
use crate::keeper::Lease;
use crate::pace::Turn;
use crate::pool::Loan;

/// One run while its steps are being sent.
pub(super) struct Sending<'a> {
    pub run: Observation,
    /// For each exchange that was not borrowed, its open trace and the time of its response.
    pub traces: Vec<Option<(OpenTrace<'a>, Instant)>>,
    order: ExecOptions,
    nonce: u64,
    context: Context,
    /// The last work that the service has accepted for later.
    accepted: Option<Accepted>,
}

/// A step that is ready to go out.
struct Outgoing<'s> {
    step: Cow<'s, Step>,
    bound: Value,
    /// Whether its method and path lead to a known operation.
    is_matched: bool,
}

impl Executor {
    /// Only our own deletes have no escort.
    pub(super) async fn send(
        &self,
        sequence: &Sequence,
        order: ExecOptions,
        mut escort: Option<&mut RunGuard<'_>>,
    ) -> Sending<'_> {
        let count = sequence.steps.len();
        let mut sending = Sending {
            run: Observation { exchanges: Vec::with_capacity(count), ..Observation::default() },
            traces: Vec::with_capacity(count),
            order: ExecOptions {
                ask: TraceFlags { payloads: order.ask.payloads || self.payloads, ..order.ask },
                ..order
            },
            nonce: self.nonces.borrow_mut().u64(..),
            context: Context::default(),
            accepted: None,
        };
        for (position, step) in sequence.steps.iter().enumerate() {
            if let Some(exchange) = escort.as_mut().and_then(|escort| self.borrow(escort, position, step)) {
                sending.run.exchanges.push(exchange);
                sending.traces.push(None);
                continue;
            }
            // A message is answered by its broker, before its subscriber has done what the next step may need.
            if sending.run.exchanges.last().is_some_and(Exchange::is_delivered)
                && let Some(Some((trace, answered))) = sending.traces.last()
            {
                trace.delivery(*answered).await;
            }

            let Some(outgoing) = self.outgoing(step, &sending, escort.as_deref_mut()) else { continue };
            if let Some(escort) = &mut escort {
                self.expect_object(escort, &outgoing.step, &outgoing.bound);
            }
            let later = &sequence.steps[position + 1..];
            let was_sent = self.send_until_done(&outgoing, later, &mut sending, escort.is_some()).await;
            if let Some(lease) =
                escort.as_mut().and_then(|escort| escort.lease.as_mut()).filter(|_| !was_sent)
            {
                lease.forget_expected();
            }
            if sending.run.cut_short {
                break;
            }
            let Some(exchange) = sending.run.exchanges.last().filter(|_| was_sent) else { continue };
            if let Some(escort) = &mut escort {
                self.learn(escort, position, exchange);
            }
            if order.ends_if_refused == Some(step.id)
                && !succeeded(exchange.status())
                && exchange.status() < 500
            {
                break;
            }
        }
        sending
    }

    /// The step with its live values, under the operation that it leads to. `None` if it is excluded or withheld.
    fn outgoing<'s>(
        &self,
        step: &'s Step,
        sending: &Sending,
        escort: Option<&mut RunGuard>,
    ) -> Option<Outgoing<'s>> {
        if self.exclusions.covers_operation(&step.operation) {
            return None;
        }
        let (run, nonce) = (&sending.run, sending.nonce);
        let Some(RunGuard { visit, lease, loan }) = escort else {
            let bound = bind(&step.request, &Answers { run, nonce, lease: None, loan: None });
            return Some(Outgoing { step: Cow::Borrowed(step), bound, is_matched: true });
        };
        let answers = Answers { run, nonce, lease: lease.as_ref(), loan: loan.as_ref() };
        let bound = bind(&step.request, &answers);
        let operation = self.final_operation(step, &bound);
        let step = match &operation {
            Some(other) if *other != step.operation => {
                Cow::Owned(Step { operation: other.clone(), ..step.clone() })
            }
            _ => Cow::Borrowed(step),
        };
        let planned = matches!(step, Cow::Borrowed(_));
        let (step, bound) = self.admit(visit, step, bound, &Answers { lease: None, ..answers })?;
        // The guard may have replaced a value that led nowhere.
        let is_amended = planned && matches!(step, Cow::Owned(_));
        let is_matched = operation.is_some() || (is_amended && self.final_operation(&step, &bound).is_some());
        Some(Outgoing { step, bound, is_matched })
    }

    /// The operation that a step's method and path lead to, which a mutation may have made another than its own.
    fn final_operation(&self, step: &Step, bound: &Value) -> Option<Operation> {
        if step.protocol != ProtocolId::Http {
            return Some(step.operation.clone());
        }
        let model = &mut *self.model().borrow_mut();
        let own = model.register(step);
        model.route(bound, Some(own)).map(|id| model.operations()[id].name.clone())
    }

    /// Sends a step, and sends it again while the work that it depends on is not done. Returns whether the run has an
    /// exchange for it.
    async fn send_until_done<'a>(
        &'a self,
        outgoing: &Outgoing<'_>,
        later: &[Step],
        sending: &mut Sending<'a>,
        is_counted: bool,
    ) -> bool {
        loop {
            if !self.transmit(outgoing, sending).await {
                return false;
            }
            if is_counted {
                self.count_last(&sending.run, outgoing.is_matched);
            }
            let Some(exchange) = sending.run.exchanges.last() else { return false };
            let awaits_change = sending.order.awaits_change;
            let pause = sending
                .accepted
                .as_mut()
                .and_then(|work| self.polls.pause(work, exchange, later, awaits_change));
            let Some(pause) = pause.filter(|_| !self.budget.is_stopped()) else {
                sending.accepted = Accepted::by(exchange).or(sending.accepted.take());
                return true;
            };
            sending.run.exchanges.pop();
            sending.traces.pop();
            sending.run.polls += 1;
            sleep(pause).await;
        }
    }

    /// Sends one request, and adds its exchange to the run. Returns whether it did.
    async fn transmit<'a>(&'a self, outgoing: &Outgoing<'_>, sending: &mut Sending<'a>) -> bool {
        let Outgoing { step, bound, is_matched } = outgoing;
        let Sending { run, traces, order, context, .. } = sending;
        let Some((client, request)) = self.prepare(step, bound, context).await else { return false };
        match self.pacer.turn(&step.operation, order.care).await {
            Turn::Go => {}
            Turn::LeaveOut => return false,
            Turn::GiveUp => {
                run.cut_short = true;
                return false;
            }
        }

        let flight = self.window.flight();
        let (trace, sent) = (self.agents.open_trace(order.ask), Instant::now());
        let answer = client.send(&request, bound, &trace).await;
        if matches!(answer, Err(Failure::Unreachable(_))) {
            self.budget.refund();
            self.unreachable.set(true);
            run.cut_short = true;
            return false;
        }
        let answered = Instant::now();
        run.cost += self.window.share_of(answered - sent);
        if let Ok(response) = &answer {
            self.session.after(context, step, &request, response);
        }

        let status = answer.as_ref().map_or(0, |response| response.status);
        run.exchanges.push(Exchange {
            step: Step::clone(step),
            bound: bound.clone(),
            request,
            was_hung_up_on: answer.as_ref().is_ok_and(|response| response.body.len() >= MAX_BODY),
            answer,
            took: answered - sent,
            is_borrowed: false,
            outcome: self.outcome(&step.operation, *is_matched, status),
            trace: Trace::default(),
        });
        traces.push(Some((trace, answered)));
        self.counts.borrow_mut().requests += 1;
        self.pacer.note(run, flight);
        true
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
        if !self.has_seen_authorization.get()
            && let Some(header) =
                request.header("authorization").filter(|_| !StepFlag::SecondUser.is_set(bound))
        {
            self.has_seen_authorization.set(true);
            self.model().borrow_mut().learn_user_from_authorization(header);
        }
        (!self.exclusions.covers_request(&request)).then_some((client, request))
    }

    fn complain(&self, step: &Step, why: impl Display) {
        let mut trouble = self.trouble.borrow_mut();
        if trouble.is_empty() {
            trouble.push(format!("{} was not sent: {why}", step.operation));
        }
    }

    /// All requests that lead to no known operation share their outcomes.
    fn outcome(&self, operation: &Operation, is_matched: bool, status: u16) -> EdgeId {
        let key = (is_matched.then(|| operation.clone()), status);
        *self.outcomes.borrow_mut().entry(key).or_insert_with(|| {
            let mut edges = self.agents.edges().borrow_mut();
            let (outside, name) = (edges.service(OUTSIDE), if is_matched { operation } else { UNLISTED });
            edges.intern(outside, Fingerprint::of(OUTSIDE, &format!("{status} {name}")))
        })
    }

    fn count_last(&self, run: &Observation, is_matched: bool) {
        let Some(exchange) = run.exchanges.last() else { return };
        let mut counts = self.counts.borrow_mut();
        counts.sequences += u64::from(run.requests() == 1);
        // A path that only the service's code names is reported as one operation, if it turns out to exist.
        let is_discovered = exchange.succeeded() && *exchange.step.operation == *UNLISTED;
        if !is_matched && !is_discovered {
            *counts.unmatched.entry(exchange.status()).or_default() += 1;
            return;
        }
        let name = &exchange.step.operation;
        let operation = counts.operations.entry(name.clone()).or_default();
        *operation.statuses.entry(exchange.status()).or_default() += 1;
        if !exchange.succeeded() && self.refused.borrow_mut().insert(name.clone()) {
            operation.refusal = Some(self.brief_answer(exchange, run));
        }
    }
}

#[derive(Clone, Copy)]
struct Answers<'a> {
    run: &'a Observation,
    nonce: u64,
    lease: Option<&'a Lease>,
    loan: Option<&'a Loan<'a>>,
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

    fn reused(&self, recorded: &Value) -> Option<Value> {
        self.loan?.reused(recorded)
    }

    fn now_ms(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
    }
}
