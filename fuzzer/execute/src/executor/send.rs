//! Sends the steps of one sequence, each with the live values of those before it.

use std::borrow::Cow;
use std::fmt::Display;
use std::time::SystemTime;

use spanfuzz_ir::bind::{Run, bind};
use spanfuzz_ir::http::{Request, succeeded};
use spanfuzz_ir::{Reference, Sequence, Step, Value};
use spanfuzz_session::Context;
use spanfuzz_trace::{Ask, EdgeId, Fingerprint, OpenTrace, Trace};
use spanfuzz_transport::{Failure, MAX_BODY};
use tokio::time::Instant;

use super::care::Escort;
use super::{Executor, Order};
use crate::keeper::Lease;
use crate::pace::Turn;
use crate::{Client, Exchange, OUTSIDE, Observation};

impl Executor {
    /// Returns each exchange's open trace too, with the time of its answer. Only our own deletes have no escort.
    pub(super) async fn send(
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
                traces.last().zip(run.exchanges.last().filter(|last| last.is_delivered()))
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
            operation.refusal = Some(self.brief_answer(exchange, run));
        }
    }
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
