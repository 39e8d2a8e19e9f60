//! Lends pooled objects to one run, and takes back those that are still fit for another.

use std::cell::Cell;
use std::rc::Rc;

use spanfuzz_api::{Model, request};
use spanfuzz_ir::{Sequence, Step, Value};

use super::needs::{self, Need};
use super::{Objects, Pool, Pooled};
use crate::keeper::Lease;
use spanfuzz_observation::{Exchange, Observation};

/// An object is retired after this many runs in a row have failed as if it were gone.
const MAX_MISSES: u32 = 64;
/// A shared object is retired after this many writes below it, since its lists grow slow.
const MAX_WRITES_BELOW: u32 = 1000;
/// A costly object is retired after this many writes to itself.
const MAX_CHANGES: u32 = 32;

pub(crate) struct Loan<'a> {
    pool: &'a Pool,
    needs: Vec<Need>,
    uses: Vec<Use>,
}

/// How a run uses the object of one step.
#[derive(Default)]
struct Use {
    object: Option<Rc<Pooled>>,
    is_borrowed: bool,
    /// Set if the run needs the object alone. It identifies the operations that will change it.
    purpose: Option<u64>,
    /// Whether a write leaves it unfit for the same write.
    is_used_up: bool,
    /// Whether it is created under an object that this run changes, so that it cannot be pooled.
    is_private: bool,
}

impl Pool {
    /// Chooses the objects for one run. `None` if every step must be sent.
    pub(crate) fn lend(&self, sequence: &Sequence, model: &Model, objects: Objects) -> Option<Loan<'_>> {
        if objects == Objects::New || self.capacity == 0 {
            return None;
        }
        let needs = needs::of(sequence, model, self, objects == Objects::Seed)?;
        let mut loan = Loan { pool: self, uses: needs.iter().map(|_| Use::default()).collect(), needs };
        let positions = 0..sequence.steps.len();
        for position in positions.clone() {
            if !loan.needs[position].is_poolable {
                loan.plan_to_send(position, sequence);
            }
        }
        for position in positions.clone() {
            let is_changed = |ancestor: &usize| loan.uses[*ancestor].purpose.is_some();
            loan.uses[position].is_private = loan.needs[position].ancestors.iter().any(is_changed);
        }
        // The innermost object goes first, since it decides which parents the run gets.
        for position in positions.rev() {
            if loan.needs[position].is_poolable && !loan.uses[position].is_borrowed && !loan.borrow(position)
            {
                loan.plan_to_send(position, sequence);
            }
        }
        Some(loan)
    }

    /// Lets the creates of a seed be pooled.
    pub(crate) fn allow(&self, seed: &Sequence, model: &Model) {
        needs::of(seed, model, self, true);
    }
}

impl Loan<'_> {
    /// Reserves the objects that a step will change.
    fn plan_to_send(&mut self, position: usize, sequence: &Sequence) {
        let need = &self.needs[position];
        let Some(write) = &need.write else { return };
        for &ancestor in &need.ancestors {
            let (is_target, own) = (write.targets.contains(&ancestor), &mut self.uses[ancestor]);
            let is_costly = self.pool.is_costly(&sequence.steps[ancestor].operation);
            if !own.is_borrowed && (is_target || !is_costly) {
                own.purpose = Some(own.purpose.unwrap_or_default().wrapping_add(write.operation_hash));
                own.is_used_up |= !is_costly || !write.is_repeatable;
            }
        }
    }

    /// Returns whether the pool has an object for a step.
    fn borrow(&mut self, position: usize) -> bool {
        let (Some(hash), own) = (self.needs[position].hash, &self.uses[position]) else { return false };
        let suits = |object: &Pooled| self.has_same_parents(position, object);
        let found = match own.purpose {
            _ if own.is_private => None,
            Some(purpose) => self.pool.take(hash, purpose, suits),
            None => self.pool.share(hash, suits),
        };
        found.map(|object| self.assign(position, object)).is_some()
    }

    /// Whether an object lives under the parents that the run has been given so far.
    fn has_same_parents(&self, position: usize, object: &Pooled) -> bool {
        self.needs[position].parents.iter().zip(&object.parents).all(|(&at, parent)| {
            match &self.uses[at].object {
                Some(chosen) => Rc::ptr_eq(chosen, parent),
                None => self.uses[at].purpose.is_none() && self.has_same_parents(at, parent),
            }
        })
    }

    fn assign(&mut self, position: usize, object: Rc<Pooled>) {
        for (at, parent) in self.needs[position].parents.clone().into_iter().zip(&object.parents) {
            self.assign(at, parent.clone());
        }
        self.pool.touch(&object);
        (self.uses[position].object, self.uses[position].is_borrowed) = (Some(object), true);
    }

    /// The exchange that stands in for a step. An object that the run has alone moves to its lease.
    pub fn borrowed(&self, position: usize, step: &Step, lease: Option<&mut Lease>) -> Option<Exchange> {
        let own = &self.uses[position];
        let object = own.object.as_ref()?;
        if own.purpose.is_some()
            && let Some(lease) = lease
            && let Some(held) = object.held.take()
        {
            lease.adopt(position, held);
        }
        let mut exchange = object.exchange.clone();
        if exchange.step == object.planned {
            exchange.step = step.clone();
        } else {
            // A finding must hold the step as the guard let it through. Equal steps have their references in one order.
            let renamed: Vec<_> = object.planned.sources().into_iter().zip(step.sources()).collect();
            exchange
                .step
                .rename_sources(|old| renamed.iter().find(|pair| pair.0 == old).map_or(old, |pair| pair.1));
            exchange.step.id = step.id;
        }
        Some(exchange)
    }

    /// The value that a borrowed object was created with, in place of a fresh one.
    pub fn reused(&self, recorded: &Value) -> Option<Value> {
        let recorded = recorded.bytes();
        let mut fresh =
            self.uses.iter().filter_map(|own| own.object.as_ref()).flat_map(|object| &object.fresh);
        fresh.find(|value| *value.recorded == *recorded).map(|value| value.sent.clone())
    }

    /// Adds the objects that the run has created to the pool, and returns or retires those that it borrowed.
    pub fn settle(mut self, sequence: &Sequence, run: &Observation, mut lease: Option<&mut Lease>) {
        for position in 0..self.uses.len() {
            if !self.uses[position].is_borrowed {
                self.uses[position].object = self.created(position, sequence, run);
            }
            let own = &self.uses[position];
            let Some(object) = &own.object else { continue };
            if self.was_written_unplanned(position, sequence, run) {
                object.is_retired.set(true);
            }
            if own.is_borrowed && own.purpose.is_none() {
                self.judge_shared(object, self.dependents(position, sequence, run));
                continue;
            }
            object.held.set(lease.as_mut().and_then(|lease| lease.release(position)));
            if own.purpose.is_none()
                || self.is_fit_again(own, object, self.dependents(position, sequence, run))
            {
                self.pool.put(object.clone());
            }
        }
        // Children are released before their parents.
        while self.uses.pop().is_some() {}
    }

    fn created(&self, position: usize, sequence: &Sequence, run: &Observation) -> Option<Rc<Pooled>> {
        let (need, step) = (&self.needs[position], &sequence.steps[position]);
        let exchange = run.exchange(step.id)?;
        // The guard may have made the step refer to an object that other sequences do not have.
        let has_same_sources = exchange.step.sources().iter().all(|source| step.sources().contains(source));
        let is_as_planned = (200..300).contains(&exchange.status())
            && exchange.step.operation == step.operation
            && has_same_sources;
        if !need.is_poolable || self.uses[position].is_private || !is_as_planned {
            return None;
        }
        let parents =
            need.parents.iter().map(|&parent| self.uses[parent].object.clone()).collect::<Option<_>>()?;
        let (held, changed_by, writes, misses, last_used, is_retired) = Default::default();
        Some(Rc::new(Pooled {
            hash: need.hash?,
            exchange: Exchange { is_borrowed: true, took: std::time::Duration::ZERO, ..exchange.clone() },
            planned: step.clone(),
            fresh: request::fresh_values(&exchange.step, &exchange.bound),
            held,
            parents,
            changed_by,
            writes,
            misses,
            last_used,
            is_retired,
        }))
    }

    /// Whether the guard has turned an accepted write to this step's object, in place of one that is not the run's.
    fn was_written_unplanned(&self, position: usize, sequence: &Sequence, run: &Observation) -> bool {
        let supplying = &sequence.steps[position..=position];
        self.needs.iter().zip(&sequence.steps).skip(position + 1).any(|(need, planned)| {
            let uses_it = |step: &Step| !request::suppliers(&step.request, supplying).is_empty();
            need.write.as_ref().is_some_and(|write| !write.adds_child)
                && run
                    .exchange(planned.id)
                    .is_some_and(|it| it.succeeded() && uses_it(&it.step) && !uses_it(planned))
        })
    }

    /// How the steps that were sent to an object, or below it, have fared.
    fn dependents(&self, position: usize, sequence: &Sequence, run: &Observation) -> Outcome {
        let mut outcome = Outcome::default();
        for (need, step) in self.needs.iter().zip(&sequence.steps) {
            let Some(exchange) = run.exchange(step.id).filter(|it| !it.is_borrowed) else { continue };
            if !need.ancestors.contains(&position) {
                continue;
            }
            let status = exchange.status();
            outcome.has_succeeded |= (200..300).contains(&status);
            outcome.seems_gone |= matches!(status, 0 | 300..400 | 404 | 410 | 500..);
            outcome.has_conflicted |= matches!(status, 409 | 423);
            // After a server error or a timeout, nobody knows what was written.
            outcome.may_have_changed |= need.write.is_some() && !(400..500).contains(&status);
        }
        outcome
    }

    fn judge_shared(&self, object: &Pooled, outcome: Outcome) {
        count_miss(&object.misses, outcome);
        object.writes.update(|writes| writes + u32::from(outcome.may_have_changed));
        if object.misses.get() >= MAX_MISSES || object.writes.get() >= MAX_WRITES_BELOW {
            object.is_retired.set(true);
        }
    }

    /// Whether an object that the run had alone can go back to the pool.
    fn is_fit_again(&self, own: &Use, object: &Pooled, outcome: Outcome) -> bool {
        count_miss(&object.misses, outcome);
        let was_changed = object.changed_by.get() != 0;
        if outcome.may_have_changed {
            object.changed_by.set(own.purpose.unwrap_or_default());
            object.writes.update(|writes| writes + 1);
        }
        let is_spoiled = (outcome.may_have_changed && own.is_used_up)
            || outcome.has_conflicted
            || (outcome.seems_gone && (was_changed || outcome.may_have_changed));
        let is_worn =
            object.misses.get() >= MAX_MISSES || (was_changed && object.writes.get() >= MAX_CHANGES);
        !is_spoiled && !is_worn
    }
}

#[derive(Clone, Copy, Default)]
struct Outcome {
    has_succeeded: bool,
    seems_gone: bool,
    has_conflicted: bool,
    may_have_changed: bool,
}

fn count_miss(misses: &Cell<u32>, outcome: Outcome) {
    if outcome.has_succeeded {
        misses.set(0);
    } else if outcome.seems_gone {
        misses.update(|misses| misses + 1);
    }
}
