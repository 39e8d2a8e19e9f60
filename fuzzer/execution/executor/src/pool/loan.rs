//! Lends pooled objects to one run, and takes back those that another run can still use.

use std::rc::Rc;
use std::time::Duration;

use spanfuzz_api::{Model, request};
use spanfuzz_ir::{Sequence, StatusClass, Step, Value};
use spanfuzz_observation::{Exchange, Observation};

use super::plan::{StepPlan, plan_steps};
use super::store::{Pool, PooledObject, Usage};
use crate::options::ObjectSource;
use crate::tracker::Lease;

/// An object is retired after this many runs in a row have failed as if it were gone.
const MAX_MISSES: u32 = 64;
/// A shared object is retired after this many writes to its descendants, since listing them gets slow.
const MAX_WRITES_BELOW: u32 = 1000;
/// A costly object is retired after this many writes to itself.
const MAX_CHANGES: u32 = 32;

pub struct Loan<'a> {
    pool: &'a Pool,
    plans: Vec<StepPlan>,
    uses: Vec<ObjectUse>,
}

/// How a run uses the object of one step.
#[derive(Default)]
struct ObjectUse {
    object: Option<Rc<PooledObject>>,
    is_borrowed: bool,
    /// A hash of the operations that will change the object. If it is set, the run needs exclusive use.
    writers: Option<u64>,
    /// Whether the object cannot be used again after a successful write.
    is_used_up: bool,
    /// Whether it is created under an object that this run changes, so that it cannot be pooled.
    is_private: bool,
}

impl<'a> Loan<'a> {
    /// Chooses the objects for one run. Returns `None` if every step must be sent.
    pub fn new(pool: &'a Pool, sequence: &Sequence, model: &Model, source: ObjectSource) -> Option<Self> {
        if source == ObjectSource::New || pool.capacity == 0 {
            return None;
        }
        let plans = plan_steps(sequence, model, pool, source == ObjectSource::Seed)?;
        let mut loan = Loan { pool, uses: plans.iter().map(|_| ObjectUse::default()).collect(), plans };
        let positions = 0..sequence.steps.len();
        for position in positions.clone() {
            if !loan.plans[position].is_poolable {
                loan.reserve_targets(position, sequence);
            }
        }
        for position in positions.clone() {
            let is_changed = |ancestor: &usize| loan.uses[*ancestor].writers.is_some();
            loan.uses[position].is_private = loan.plans[position].ancestors.iter().any(is_changed);
        }
        // The innermost object goes first, since it decides which parents the run gets.
        for position in positions.rev() {
            if loan.plans[position].is_poolable && !loan.uses[position].is_borrowed && !loan.borrow(position)
            {
                loan.reserve_targets(position, sequence);
            }
        }
        Some(loan)
    }

    /// Asks for exclusive use of the objects that a step will change when it is sent.
    fn reserve_targets(&mut self, position: usize, sequence: &Sequence) {
        let plan = &self.plans[position];
        let Some(write) = &plan.write else { return };
        for &ancestor in &plan.ancestors {
            let object_use = &mut self.uses[ancestor];
            let is_costly = self.pool.is_costly(&sequence.steps[ancestor].operation);
            if !object_use.is_borrowed && (write.targets.contains(&ancestor) || !is_costly) {
                object_use.writers =
                    Some(object_use.writers.unwrap_or_default().wrapping_add(write.operation_hash));
                object_use.is_used_up |= !is_costly || !write.is_repeatable;
            }
        }
    }

    /// Borrows an object for a step. Returns `false` if the pool has none.
    fn borrow(&mut self, position: usize) -> bool {
        let Some(hash) = self.plans[position].hash else { return false };
        let object_use = &self.uses[position];
        let fits = |object: &PooledObject| self.has_same_parents(position, object);
        let found = match object_use.writers {
            _ if object_use.is_private => None,
            Some(writers) => self.pool.take(hash, writers, fits),
            None => self.pool.share(hash, fits),
        };
        let Some(object) = found else { return false };
        self.assign(position, object);
        true
    }

    /// Whether an object lives under the parents that the run has been given so far.
    fn has_same_parents(&self, position: usize, object: &PooledObject) -> bool {
        self.plans[position].parents.iter().zip(&object.parents).all(|(&at, parent)| {
            match &self.uses[at].object {
                Some(chosen) => Rc::ptr_eq(chosen, parent),
                None => self.uses[at].writers.is_none() && self.has_same_parents(at, parent),
            }
        })
    }

    fn assign(&mut self, position: usize, object: Rc<PooledObject>) {
        for (at, parent) in self.plans[position].parents.clone().into_iter().zip(&object.parents) {
            self.assign(at, parent.clone());
        }
        self.pool.touch(&object);
        self.uses[position].object = Some(object);
        self.uses[position].is_borrowed = true;
    }

    /// The exchange that replaces a step. An object that the run has exclusive use of moves to the run's lease.
    pub fn exchange_for(&self, position: usize, step: &Step, lease: Option<&mut Lease>) -> Option<Exchange> {
        let object_use = &self.uses[position];
        let object = object_use.object.as_ref()?;
        if object_use.writers.is_some()
            && let Some(lease) = lease
            && let Some(held) = object.held.take()
        {
            lease.adopt(position, held);
        }
        let mut exchange = object.exchange.clone();
        if exchange.step == object.planned {
            exchange.step = step.clone();
        } else {
            // A finding must contain the step as the guard amended it. Equal steps list their sources in the same order.
            let renamed: Vec<_> = object.planned.sources().into_iter().zip(step.sources()).collect();
            let rename = |id| renamed.iter().find(|(old, _)| *old == id).map_or(id, |(_, new)| *new);
            exchange.step.rename_sources(rename);
            exchange.step.id = step.id;
        }
        Some(exchange)
    }

    /// The value that a borrowed object was created with, in place of a fresh one.
    pub fn reused(&self, recorded: &Value) -> Option<Value> {
        let recorded = recorded.bytes();
        let mut fresh = self.uses.iter().filter_map(|it| it.object.as_ref()).flat_map(|object| &object.fresh);
        fresh.find(|value| *value.recorded == *recorded).map(|value| value.sent.clone())
    }

    /// Adds the objects that the run has created to the pool, and returns or retires those that it borrowed.
    pub fn finish(mut self, sequence: &Sequence, run: &Observation, mut lease: Option<&mut Lease>) {
        for position in 0..self.uses.len() {
            if !self.uses[position].is_borrowed {
                self.uses[position].object = self.created(position, sequence, run);
            }
            let object_use = &self.uses[position];
            let Some(object) = &object_use.object else { continue };
            if self.got_redirected_write(position, sequence, run) {
                object.retire();
            }
            let outcome = || self.outcome_of_dependents(position, sequence, run);
            if object_use.is_borrowed && object_use.writers.is_none() {
                outcome().apply_to_shared(object);
                continue;
            }
            object.held.set(lease.as_mut().and_then(|lease| lease.release(position)));
            if object_use.writers.is_none() || outcome().apply_to_exclusive(&object.usage, object_use) {
                self.pool.put(object.clone());
            }
        }
        // Children are released before their parents.
        while self.uses.pop().is_some() {}
    }

    fn created(&self, position: usize, sequence: &Sequence, run: &Observation) -> Option<Rc<PooledObject>> {
        let plan = &self.plans[position];
        let step = &sequence.steps[position];
        let exchange = run.exchange(step.id)?;
        // The guard may have made the step refer to an object that other sequences do not have.
        let has_same_sources = exchange.step.sources().iter().all(|source| step.sources().contains(source));
        let is_as_planned = StatusClass::Success.contains(exchange.status())
            && exchange.step.operation == step.operation
            && has_same_sources;
        if !plan.is_poolable || self.uses[position].is_private || !is_as_planned {
            return None;
        }
        let parents =
            plan.parents.iter().map(|&parent| self.uses[parent].object.clone()).collect::<Option<_>>()?;
        Some(Rc::new(PooledObject {
            hash: plan.hash?,
            exchange: Exchange { is_borrowed: true, took: Duration::ZERO, ..exchange.clone() },
            planned: step.clone(),
            fresh: request::fresh_values(&exchange.step, &exchange.bound),
            held: None.into(),
            parents,
            usage: Usage::default(),
        }))
    }

    /// Whether the guard has redirected a successful write from somebody else's object to this step's object.
    fn got_redirected_write(&self, position: usize, sequence: &Sequence, run: &Observation) -> bool {
        let supplying = &sequence.steps[position..=position];
        self.plans.iter().zip(&sequence.steps).skip(position + 1).any(|(plan, planned)| {
            let uses_it = |step: &Step| !request::suppliers(&step.request, supplying).is_empty();
            plan.write.as_ref().is_some_and(|write| !write.adds_child)
                && run
                    .exchange(planned.id)
                    .is_some_and(|it| it.succeeded() && uses_it(&it.step) && !uses_it(planned))
        })
    }

    /// Sums up the responses to the steps that were sent to an object or to its descendants.
    fn outcome_of_dependents(&self, position: usize, sequence: &Sequence, run: &Observation) -> Outcome {
        let mut outcome = Outcome::default();
        for (plan, step) in self.plans.iter().zip(&sequence.steps) {
            let Some(exchange) = run.exchange(step.id).filter(|it| !it.is_borrowed) else { continue };
            if !plan.ancestors.contains(&position) {
                continue;
            }
            let status = exchange.status();
            outcome.has_succeeded |= StatusClass::Success.contains(status);
            outcome.seems_gone |= matches!(status, 0 | 300..400 | 404 | 410 | 500..);
            outcome.has_conflicted |= matches!(status, 409 | 423);
            // A write that ended in a server error or a timeout may still have had an effect.
            outcome.may_have_changed |= plan.write.is_some() && !StatusClass::Rejection.contains(status);
        }
        outcome
    }
}

/// What the responses of one run show about an object.
#[derive(Default)]
struct Outcome {
    has_succeeded: bool,
    seems_gone: bool,
    has_conflicted: bool,
    may_have_changed: bool,
}

impl Outcome {
    fn apply_to_shared(&self, object: &PooledObject) {
        self.count(&object.usage);
        if object.usage.misses.get() >= MAX_MISSES || object.usage.writes.get() >= MAX_WRITES_BELOW {
            object.retire();
        }
    }

    /// Updates an object that the run had exclusive use of. Returns `true` if it can go back to the pool.
    fn apply_to_exclusive(&self, usage: &Usage, object_use: &ObjectUse) -> bool {
        self.count(usage);
        let was_changed = usage.changed_by.get() != 0;
        if self.may_have_changed {
            usage.changed_by.set(object_use.writers.unwrap_or_default());
        }
        let is_unusable = (self.may_have_changed && object_use.is_used_up)
            || self.has_conflicted
            || (self.seems_gone && (was_changed || self.may_have_changed));
        let is_at_limit =
            usage.misses.get() >= MAX_MISSES || (was_changed && usage.writes.get() >= MAX_CHANGES);
        !is_unusable && !is_at_limit
    }

    fn count(&self, usage: &Usage) {
        usage.writes.update(|writes| writes + u32::from(self.may_have_changed));
        if self.has_succeeded {
            usage.misses.set(0);
        } else if self.seems_gone {
            usage.misses.update(|misses| misses + 1);
        }
    }
}
