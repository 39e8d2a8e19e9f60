//! The executor's care for the system: it passes each step by the guard, and deletes what is past the cap.

use std::borrow::Cow;
use std::time::Duration;

use spanfuzz_care::{Change, Object, Reason, Seeded, Verdict, Visit};
use spanfuzz_ir::bind::{Run, bind};
use spanfuzz_ir::{Sequence, Step, Value};
use spanfuzz_trace::Care;

use super::{Executor, Order};
use crate::keeper::{Keeper, Lease};
use crate::{Exchange, Observation};

/// One run deletes at most this many objects before it starts.
const DELETES_AT_ONCE: usize = 8;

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
pub(super) struct Escort<'a> {
    visit: Visit,
    pub lease: Option<Lease<'a>>,
}

impl Executor {
    /// Lets writes go to what these seeds write to.
    pub fn trust(&self, seeds: &[Sequence]) {
        self.guard.trust(seeds);
    }

    pub(super) fn escort(&self) -> Escort<'_> {
        Escort {
            visit: Visit::new(self.nonces.borrow_mut().u64(..)),
            lease: self.keeper().map(Keeper::lease),
        }
    }

    /// The ledger is opened by the first run, so that a check of the set-up leaves the out folder alone.
    pub(crate) fn keeper(&self) -> Option<&Keeper> {
        let open = || {
            let (keeping, seeded) = (self.safety.keeping.as_ref()?, self.guard.seeded()?);
            let tell = |error| format!("{error}; the objects of this run are not kept track of");
            let keeper = Keeper::new(keeping, &self.authority, &seeded);
            keeper.map_err(|error| self.trouble.borrow_mut().push(tell(error))).ok()
        };
        self.keeper.get_or_init(open).as_ref()
    }

    /// The step to send with its live values, or nothing if it is withheld.
    pub(super) fn admit<'s>(
        &self,
        escort: &mut Escort,
        step: &'s Step,
        bound: Value,
        run: &impl Run,
    ) -> Option<(Cow<'s, Step>, Value)> {
        match self.guard.admit(&mut escort.visit, step, &bound) {
            Verdict::Send => Some((Cow::Borrowed(step), bound)),
            Verdict::Amend(step) => {
                let bound = bind(&step.request, run);
                self.guard.accept(&mut escort.visit, &step, &bound);
                Some((Cow::Owned(step), bound))
            }
            Verdict::Withhold(reason) => {
                self.count_withheld(step, reason);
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

    pub(super) fn learn(&self, escort: &mut Escort, Exchange { step, request, answer, .. }: &Exchange) {
        let learn = |response| self.guard.learn(&mut escort.visit, step, request, response);
        if let Some((change, lease)) = answer.as_ref().ok().and_then(learn).zip(escort.lease.as_mut()) {
            let is_secret = matches!(&change, Change::Made(object) if self.holds_credential(object.path.as_bytes())
                || self.holds_credential(object.id.as_bytes())
                || spanfuzz_seeds::credentials::is_secret_value(object.id.as_bytes()));
            lease.note(&step.operation, if is_secret { Change::MadeLasting } else { change });
        }
    }

    /// A thorough run may be meant to go alone, so only the others do this.
    pub(super) async fn make_room(&self, order: Order) {
        let Some(keeper) = self.keeper().filter(|_| order.care == Care::Quick) else { return };
        for _ in 0..DELETES_AT_ONCE {
            let Some(((number, object), seeded)) = keeper.surplus().zip(self.guard.seeded()) else { return };
            keeper.settle(number, &object, &Box::pin(self.delete(&object, &seeded)).await);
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
        let sequence = Sequence { steps: vec![seeded.deletion(object)] };
        let (run, _) = self.send(&sequence, Order { care: Care::Quick, ..Order::THOROUGH }, None).await;
        let Some(exchange) = run.exchanges.first() else {
            let why = if run.cut_short {
                "the target is down"
            } else {
                "--include, --exclude or a rule left it out"
            };
            return Deletion::Postponed(why.into());
        };
        let answer = || self.brief_answer(exchange, &run);
        match exchange.status() {
            200..300 | 303 => Deletion::Done,
            404 | 410 => Deletion::NotFound,
            0 | 401 | 408 | 429 | 502..=504 => Deletion::Postponed(answer()),
            _ => Deletion::Refused(answer()),
        }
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
