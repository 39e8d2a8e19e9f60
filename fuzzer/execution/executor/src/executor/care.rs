//! The executor's care for the system: it passes each step by the guard, and deletes what is past the cap.

use std::borrow::Cow;
use std::rc::Rc;
use std::time::Duration;

use spanfuzz_agents::TraceWait;
use spanfuzz_api::Effect;
use spanfuzz_ir::bind::{Run, bind};
use spanfuzz_ir::http::was_handled;
use spanfuzz_ir::{Codec, Sequence, Step, Value};
use spanfuzz_safety::{Change, Object, Reason, Seeded, Verdict, Visit};

use super::{ExecOptions, Executor};
use crate::keeper::{Lease, ObjectTracker};
use crate::pool::Loan;
use spanfuzz_observation::{Exchange, Observation};

/// One run deletes at most this many objects before it starts, and one more for each of its steps.
const DELETES_AT_ONCE: usize = 8;

/// A renamed object may be reached through this many redirects.
const MAX_REDIRECTS: usize = 3;
/// A run that sends nothing waits this long, so that the engine does not spin.
const IDLE_WAIT: Duration = Duration::from_millis(1);

/// After this many runs in a row that sent nothing, none ever will.
const MAX_IDLE_RUNS: u32 = 5000;

/// How the request to delete an object ended.
pub enum Deletion {
    Done,
    NotFound,
    Refused(String),
    /// It may work later.
    Postponed(String),
}

/// What is kept beside one run of a sequence.
pub(super) struct RunGuard<'a> {
    pub visit: Visit,
    pub lease: Option<Lease>,
    pub loan: Option<Loan<'a>>,
}

impl Executor {
    /// Lets writes go to what these seeds write to.
    pub fn trust(&self, seeds: &[Sequence]) {
        self.guard.trust(seeds);
    }

    /// Lets runs take the objects that a seed creates from the pool.
    pub fn allow_pooling(&self, seed: &Sequence) {
        self.pool.allow(seed, &self.model().borrow());
    }

    pub(super) fn escort(&self, sequence: &Sequence, order: ExecOptions) -> RunGuard<'_> {
        RunGuard {
            visit: Visit::new(self.nonces.borrow_mut().u64(..)),
            lease: self.keeper().map(ObjectTracker::lease),
            loan: self.pool.lend(sequence, &self.model().borrow(), order.objects),
        }
    }

    pub(super) fn end_escort(&self, mut escort: RunGuard, sequence: &Sequence, run: &Observation) {
        if let Some(loan) = escort.loan.take() {
            loan.settle(sequence, run, escort.lease.as_mut());
        }
    }

    /// The exchange that stands in for a step, if the pool has lent its object. The guard learns from it that the
    /// object is the run's own.
    pub(super) fn borrow(&self, escort: &mut RunGuard, position: usize, step: &Step) -> Option<Exchange> {
        let lent = escort.loan.as_ref()?.borrowed(position, step, escort.lease.as_mut())?;
        self.guard.accept(&mut escort.visit, &lent.step, &lent.bound);
        self.guard.learn(
            &mut escort.visit,
            &lent.step,
            &lent.bound,
            &lent.request,
            lent.answer.as_ref().ok()?,
        );
        Some(lent)
    }

    /// The ledger is opened by the first run, so that a check of the set-up leaves the out folder alone.
    pub(crate) fn keeper(&self) -> Option<&Rc<ObjectTracker>> {
        let open = || {
            let (keeping, seeded) = (self.safety.keeping.as_ref()?, self.guard.seeded()?);
            let tell = |error| format!("{error}; the objects of this run are not kept track of");
            let keeper = ObjectTracker::new(keeping, &self.authority, &seeded);
            keeper.map(Rc::new).map_err(|error| self.trouble.borrow_mut().push(tell(error))).ok()
        };
        self.keeper.get_or_init(open).as_ref()
    }

    /// The step to send with its live values, or nothing if it is withheld.
    pub(super) fn admit<'s>(
        &self,
        visit: &mut Visit,
        step: Cow<'s, Step>,
        bound: Value,
        run: &impl Run,
    ) -> Option<(Cow<'s, Step>, Value)> {
        match self.guard.admit(visit, &step, &bound) {
            Verdict::Send => Some((step, bound)),
            Verdict::Amend(step) => {
                let bound = bind(&step.request, run);
                self.guard.accept(visit, &step, &bound);
                Some((Cow::Owned(step), bound))
            }
            Verdict::Withhold(reason) => {
                self.count_withheld(&step, reason);
                None
            }
        }
    }

    fn count_withheld(&self, step: &Step, reason: Reason) {
        let mut counts = self.counts.borrow_mut();
        *counts.withheld.entry(reason).or_default() += 1;
        // So that an operation which is never sent is among those that never succeeded.
        if reason == Reason::Foreign {
            let operation = counts.operations.entry(step.operation.clone()).or_default();
            operation.refusal.get_or_insert_with(|| format!("withheld, since {}", reason.why()));
        }
        if self.told.borrow_mut().insert(reason) {
            self.trouble.borrow_mut().extend(reason.news().map(String::from));
        }
    }

    /// Notes the object that a step will have created if its response never says so.
    pub(super) fn expect_object(&self, escort: &mut RunGuard, step: &Step, bound: &Value) {
        if let Some(lease) = &mut escort.lease {
            lease.expect(self.guard.predict(step, bound).filter(|object| !self.is_secret(object)));
        }
    }

    pub(super) fn learn(&self, escort: &mut RunGuard, position: usize, exchange: &Exchange) {
        if let Some(lease) = escort.lease.as_mut().filter(|_| was_handled(exchange.status())) {
            lease.forget_expected();
        }
        let Exchange { step, bound, request, answer: Ok(response), .. } = exchange else { return };
        let change = self.guard.learn(&mut escort.visit, step, bound, request, response);
        let Some(lease) = escort.lease.as_mut().filter(|_| exchange.succeeded()) else { return };
        if step.is_read() && change.is_none() {
            return;
        }

        let model = self.model().borrow();
        let effect = model.id_of(&step.operation).map(|id| model.operations()[id].effect);
        let is_bound = matches!(change, Some(Change::Created(_)));
        let is_unbound = !is_bound && (effect == Some(Effect::Add) || *request.method == *b"PUT");
        let change = match change {
            Some(Change::Created(object) | Change::Made(object)) if self.is_secret(&object) => {
                Some(Change::MadeLasting)
            }
            other => other,
        };
        lease.note(position, exchange, change, is_unbound);
        self.pool.note_cost(exchange);
    }

    /// Whether writing an object to the ledger would store a credential.
    fn is_secret(&self, object: &Object) -> bool {
        self.holds_credential(object.path.as_bytes())
            || self.holds_credential(object.id.as_bytes())
            || spanfuzz_ir::credentials::is_secret_value(object.id.as_bytes())
    }

    /// Corrects the ledger by the bindings that have been learned since the last call.
    pub(super) fn apply_bindings(&self) {
        let model = self.model().borrow();
        if let Some(Some(keeper)) = self.keeper.get()
            && self.applied_revision.replace(model.revision()) != model.revision()
        {
            keeper.apply_bindings(&model, |object| self.is_secret(object));
        }
    }

    pub(super) async fn make_room(&self, sequence: &Sequence, order: ExecOptions) {
        let Some(keeper) = self.keeper().filter(|_| !order.is_isolated) else { return };
        self.apply_bindings();
        for _ in 0..DELETES_AT_ONCE + sequence.steps.len() {
            let Some(((queued, object), seeded)) = keeper.surplus().zip(self.guard.seeded()) else { return };
            keeper.settle(queued, &object, &Box::pin(self.delete(&object, &seeded)).await);
        }
    }

    /// It counts as a request, but its answer is not judged.
    pub async fn delete(&self, object: &Object, seeded: &Seeded) -> Deletion {
        if !seeded.can_delete(object) {
            return Deletion::Refused("the seed that deletes it is not known any more".into());
        }
        if self.safety.read_only || self.exclusions.covers_operation(&object.operation) {
            return Deletion::Refused("--exclude or --read-only forbids it".into());
        }
        let mut object = object.clone();
        for _ in 0..=MAX_REDIRECTS {
            let sequence = Sequence { steps: vec![seeded.deletion(&object)] };
            let run = self
                .send(&sequence, ExecOptions { care: TraceWait::Quick, ..ExecOptions::THOROUGH }, None)
                .await
                .run;
            let Some(exchange) = run.exchanges.first() else {
                let why = if run.cut_short {
                    "the target is down"
                } else {
                    "--include, --exclude or a rule left it out"
                };
                return Deletion::Postponed(why.into());
            };
            let answer = || self.brief_answer(exchange, &run);
            return match exchange.status() {
                200..=299 | 303 => Deletion::Done,
                301 | 302 | 307 | 308 if let Some(path) = self.moved_to(&object, exchange) => {
                    object.path = path;
                    continue;
                }
                404 | 410 => Deletion::NotFound,
                0 | 401 | 408 | 429 | 502..=504 => Deletion::Postponed(answer()),
                _ => Deletion::Refused(answer()),
            };
        }
        Deletion::Refused("it is redirected again and again".into())
    }

    /// The path that a redirect gives for a renamed object, if it is a path of the same operation.
    fn moved_to(&self, object: &Object, exchange: &Exchange) -> Option<String> {
        let location = Codec::Url.decode(exchange.answer.as_ref().ok()?.header("location")?)?;
        let whole = location.field("path")?.to_text().to_string();
        // The target's URL may have a path of its own, which comes before the operation's.
        let start = whole.rmatch_indices('/').nth(object.path.matches('/').count().checked_sub(1)?)?.0;
        let path = &whole[start..];
        let request = Value::map([
            ("method", Value::Text(exchange.request.method.clone())),
            ("path", Value::text(path)),
        ]);
        let model = self.model().borrow();
        let own = model.id_of(&object.operation)?;
        (model.route(&request, Some(own)) == Some(own)).then(|| path.into())
    }

    /// A run that sends nothing spends nothing, so a budget of requests would never end.
    pub(super) async fn mind_idleness(&self, run: &Observation) {
        if !run.exchanges.is_empty() {
            return self.idle_runs.set(0);
        }
        if !run.cut_short {
            tokio::time::sleep(IDLE_WAIT).await;
            // A service that asks for a break will take requests again.
            let idle = self.idle_runs.get().saturating_add((!self.budget.holds.has_refusals()).into());
            if self.idle_runs.replace(idle) < idle && idle == MAX_IDLE_RUNS {
                self.trouble
                    .borrow_mut()
                    .push("every request is withheld or excluded, so the run ends".into());
                self.budget.stop();
            }
        }
    }
}
