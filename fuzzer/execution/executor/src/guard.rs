//! Takes each step of a run past the safety guard, and tells the tracker and the pool what the step has created.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;

use ahash::AHashSet;
use spanfuzz_api::Effect;
use spanfuzz_ir::bind::bind;
use spanfuzz_ir::http::was_handled;
use spanfuzz_ir::{Operation, Sequence, Step, Value};
use spanfuzz_observation::{Exchange, Observation};
use spanfuzz_safety::{Change, Guard, Reason, RunOwnership, Verdict};

use crate::counts::Counters;
use crate::notices::Notices;
use crate::options::ObjectSource;
use crate::pool::{Loan, Pool};
use crate::redact::Redactor;
use crate::sender::BoundStep;
use crate::tracker::Lease;
use crate::values::{LiveValues, Nonces};

/// What the [`RunGuard`]s of one client share.
pub struct SharedGuard {
    pub guard: Rc<Guard>,
    pub pool: Pool,
    pub nonces: Nonces,
    pub redactor: Redactor,
    pub counters: Rc<Counters>,
    pub notices: Rc<Notices>,
    /// The notices about withheld steps that the user has seen.
    pub reported_notices: RefCell<AHashSet<&'static str>>,
}

/// Guards one run of a sequence.
pub struct RunGuard<'a> {
    shared: &'a SharedGuard,
    /// The nonce of the run's fresh values.
    nonce: u64,
    ownership: RunOwnership,
    lease: Option<Lease>,
    loan: Option<Loan<'a>>,
}

impl SharedGuard {
    pub fn start_run(&self, sequence: &Sequence, source: ObjectSource, lease: Option<Lease>) -> RunGuard<'_> {
        let loan = Loan::new(&self.pool, sequence, &self.guard.model().borrow(), source);
        let ownership = RunOwnership::new(self.nonces.next());
        RunGuard { shared: self, nonce: self.nonces.next(), ownership, lease, loan }
    }

    /// The operation that a step's method and path match. After a mutation, that may not be the step's own.
    fn route(&self, step: &Step, bound: &Value) -> Option<Operation> {
        // Where all steps have one method, the path is a procedure or a topic, and there are no routes to match.
        if step.protocol.method().is_some() {
            return Some(step.operation.clone());
        }
        let model = &mut *self.guard.model().borrow_mut();
        let own = model.register(step);
        model.route(bound, Some(own)).map(|id| model.operations()[id].name.clone())
    }

    fn report_withheld(&self, operation: &Operation, reason: Reason) {
        self.counters.count_withheld(operation, reason);
        if let Some(notice) = reason.notice()
            && self.reported_notices.borrow_mut().insert(notice)
        {
            self.notices.push(notice);
        }
    }
}

impl RunGuard<'_> {
    /// Returns the exchange that replaces a step whose object the pool has lent. The run then owns that object.
    pub fn borrow_from_pool(&mut self, position: usize, step: &Step) -> Option<Exchange> {
        let lent = self.loan.as_ref()?.exchange_for(position, step, self.lease.as_mut())?;
        let guard = &self.shared.guard;
        guard.accept(&mut self.ownership, &lent.step, &lent.bound);
        guard.learn(
            &mut self.ownership,
            &lent.step,
            &lent.bound,
            &lent.request,
            lent.response.as_ref().ok()?,
        );
        Some(lent)
    }

    /// Binds a step to its live values, and has the guard judge it. Returns `None` if it is withheld.
    pub fn admit<'s>(&mut self, planned: &'s Step, run: &Observation) -> Option<BoundStep<'s>> {
        let SharedGuard { guard, redactor, .. } = self.shared;
        let values =
            LiveValues { run, nonce: self.nonce, lease: self.lease.as_ref(), loan: self.loan.as_ref() };
        let mut bound = bind(&planned.request, &values);
        let operation = self.shared.route(planned, &bound);
        let mut is_matched = operation.is_some();
        let mut step = match operation {
            Some(other) if other != planned.operation => {
                Cow::Owned(Step { operation: other, ..planned.clone() })
            }
            _ => Cow::Borrowed(planned),
        };
        match guard.admit(&mut self.ownership, &step, &bound) {
            Verdict::Send => {}
            Verdict::Amend(amended) => {
                bound = bind(&amended.request, &LiveValues { lease: None, ..values });
                guard.accept(&mut self.ownership, &amended, &bound);
                // The guard may have replaced the value that kept the path from matching.
                is_matched = is_matched || self.shared.route(&amended, &bound).is_some();
                step = Cow::Owned(amended);
            }
            Verdict::Withhold(reason) => {
                self.shared.report_withheld(&step.operation, reason);
                return None;
            }
        }
        if let Some(lease) = &mut self.lease {
            lease.expect(guard.predict(&step, &bound).filter(|object| !redactor.is_secret(object)));
        }
        Some(BoundStep { step, bound, is_matched })
    }

    /// Notes that the step which was last admitted has not created an object without our knowledge.
    pub fn clear_expected(&mut self) {
        if let Some(lease) = &mut self.lease {
            lease.clear_expected();
        }
    }

    /// Learns what the step that was last admitted has created, renamed or deleted.
    pub fn learn(&mut self, position: usize, exchange: &Exchange) {
        let SharedGuard { guard, pool, redactor, .. } = self.shared;
        if was_handled(exchange.status()) {
            self.clear_expected();
        }
        let Exchange { step, bound, request, response: Ok(response), .. } = exchange else { return };
        let mut change = guard.learn(&mut self.ownership, step, bound, request, response);
        let Some(lease) = &mut self.lease else { return };
        if !exchange.succeeded() || (step.is_read() && change.is_none()) {
            return;
        }

        let model = guard.model().borrow();
        let effect = model.id_of(&step.operation).map(|id| model.operations()[id].effect);
        let may_create = effect == Some(Effect::Create) || *request.method == *b"PUT";
        let is_unbound = may_create && !matches!(change, Some(Change::Created(_)));
        if let Some(Change::Created(object) | Change::ProbablyCreated(object)) = &change
            && redactor.is_secret(object)
        {
            change = Some(Change::CreatedUndeletable);
        }
        lease.record(position, exchange, change, is_unbound);
        pool.record_cost(exchange);
    }

    /// Hands the run's objects to the pool, and releases the others for deletion.
    pub fn finish(mut self, sequence: &Sequence, run: &Observation) {
        if let Some(loan) = self.loan.take() {
            loan.finish(sequence, run, self.lease.as_mut());
        }
    }
}
