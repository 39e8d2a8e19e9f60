//! Logs what one run does to its objects, and keeps them from being deleted while the run or the pool holds them.

use std::cell::RefCell;
use std::rc::Rc;

use spanfuzz_ir::{Operation, Text};
use spanfuzz_observation::Exchange;
use spanfuzz_safety::{Change, TrackedObject};

use super::{LoggedAs, ObjectTracker, add_in_place_of_same, as_write};
use crate::values::now_ms;

/// Keeps an object from being deleted until it is dropped.
pub struct HeldObject {
    tracker: Rc<ObjectTracker>,
    number: u64,
}

/// The objects that one run keeps from being deleted.
pub struct Lease {
    tracker: Rc<ObjectTracker>,
    /// The run's objects, each with the position of the step that created it.
    created: Vec<(usize, HeldObject)>,
    used_values: RefCell<Vec<Text>>,
    /// The object that the request in flight is creating.
    expected: Option<TrackedObject>,
}

impl ObjectTracker {
    pub fn lease(self: &Rc<Self>) -> Lease {
        Lease { tracker: self.clone(), created: Vec::new(), used_values: RefCell::default(), expected: None }
    }
}

/// Whether two operations differ only in the names of their variables.
fn is_same_route(one: &str, other: &str) -> bool {
    one.split(['{', '}']).step_by(2).eq(other.split(['{', '}']).step_by(2))
}

impl Drop for HeldObject {
    fn drop(&mut self) {
        self.tracker.held.update(|held| held - 1);
        if self.tracker.log.borrow().objects().contains_key(&self.number) {
            self.tracker.enqueue(self.number);
        }
    }
}

impl Lease {
    /// Keeps the object with this ID from being deleted until the run ends.
    pub fn mark_in_use(&self, value: Text) {
        *self.tracker.in_use.borrow_mut().entry(value.clone()).or_default() += 1;
        self.used_values.borrow_mut().push(value);
    }

    /// Names the object that the next request creates. It is logged unless [`Lease::clear_expected`] follows, because
    /// a request that timed out, got a 5xx or was still in flight at the end may have created it anyway.
    pub fn expect(&mut self, object: Option<TrackedObject>) {
        if let Some(mut unconfirmed) = std::mem::replace(&mut self.expected, object) {
            *unconfirmed.proof = self.tracker.prover.borrow_mut().of_fresh_key(self.tracker.era.get());
            let operation = unconfirmed.operation.clone();
            self.add(usize::MAX, &operation, unconfirmed);
        }
    }

    pub fn clear_expected(&mut self) {
        self.expected = None;
    }

    /// Logs what the step at this position did. `is_unbound` is set if it may have created an object that no
    /// binding shows yet.
    pub fn record(&mut self, position: usize, exchange: &Exchange, change: Option<Change>, is_unbound: bool) {
        let operation = &exchange.step.operation;
        let logged_as = match change {
            None => LoggedAs::Nothing,
            Some(Change::ProbablyCreated(object))
                if object.is_guess && self.tracker.has_no_route(&object) =>
            {
                self.tracker.count_undeletable(operation, "the guessed delete has never succeeded")
            }
            Some(Change::Created(mut object) | Change::ProbablyCreated(mut object)) => {
                let ObjectTracker { prover, era, .. } = &*self.tracker;
                *object.proof =
                    prover.borrow_mut().prove(&object.id, as_write(exchange), era.get(), now_ms());
                self.add(position, operation, object)
            }
            Some(Change::CreatedUndeletable) => {
                self.tracker.count_undeletable(operation, "no delete is known, or its key is a credential")
            }
            Some(Change::DeletedId(id)) => {
                // Objects of different kinds may have one ID, as a repository and its topic may have one name.
                self.remove(|object| id == *object.id && is_same_route(&object.operation, operation));
                return;
            }
            Some(Change::Deleted(deleted)) => {
                self.remove(|object| object.path == deleted.path);
                return;
            }
            Some(Change::Renamed { from, to }) => {
                self.rename(position, exchange, &from, to);
                return;
            }
        };
        if is_unbound {
            self.tracker.keep_unbound(exchange, logged_as);
        }
    }

    fn add(&mut self, position: usize, operation: &Operation, object: TrackedObject) -> LoggedAs {
        let tracker = &self.tracker;
        let added = add_in_place_of_same(&mut tracker.log.borrow_mut(), object);
        let Some(number) = added else {
            return tracker.count_undeletable(operation, "the object log is full");
        };
        tracker.flush(&mut tracker.log.borrow_mut());
        tracker.held.update(|held| held + 1);
        self.created.push((position, HeldObject { tracker: tracker.clone(), number }));
        LoggedAs::Object(number)
    }

    /// Removes the run's newest matching object from the log, unless its delete is known to succeed without effect.
    fn remove(&mut self, matches: impl Fn(&TrackedObject) -> bool) {
        let mut log = self.tracker.log.borrow_mut();
        let histories = self.tracker.histories.borrow();
        let is_gone = |object: &TrackedObject| {
            matches(object) && !histories.get(&object.operation).is_some_and(|history| history.was_ignored)
        };
        let mut numbers = self.created.iter().map(|(_, held)| held.number);
        let Some(index) = numbers.rposition(|number| log.objects().get(&number).is_some_and(is_gone)) else {
            return;
        };
        log.remove(self.created[index].1.number);
        drop(log);
        self.created.remove(index);
    }

    /// Moves an object to its new key, with its proof and with the objects under it.
    fn rename(&mut self, position: usize, exchange: &Exchange, from: &TrackedObject, mut to: TrackedObject) {
        let tracker = self.tracker.clone();
        let mut log = tracker.log.borrow_mut();
        let old = log.with_id(from.id.as_bytes()).find(|(_, object)| object.path == from.path);
        let Some((number, proof)) = old.map(|(number, object)| (number, object.proof.clone())) else {
            drop(log);
            *to.proof =
                tracker.prover.borrow_mut().prove(&to.id, as_write(exchange), tracker.era.get(), now_ms());
            self.add(position, &exchange.step.operation, to);
            return;
        };
        let mut children = Vec::new();
        for (&child_number, child) in log.objects().range(number + 1..) {
            if let Some(rest) = child.path.strip_prefix(&from.path).filter(|rest| rest.starts_with('/')) {
                children.push((
                    child_number,
                    TrackedObject { path: format!("{}{rest}", to.path), ..child.clone() },
                ));
            }
        }
        to.proof = proof;
        to.proof.rename(&to.id, as_write(exchange));
        for (number, object) in children.into_iter().chain([(number, to)]) {
            log.replace(number, object);
        }
        tracker.flush(&mut log);
    }

    /// Gives up the object that the step at this position created, so that the pool can hold it.
    pub fn release(&mut self, position: usize) -> Option<HeldObject> {
        let index = self.created.iter().position(|(created_at, _)| *created_at == position)?;
        Some(self.created.remove(index).1)
    }

    /// Takes over a pooled object, as if the step at this position had created it.
    pub fn adopt(&mut self, position: usize, held: HeldObject) {
        self.created.push((position, held));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.expect(None);
        // Children join the queue before their parents.
        while self.created.pop().is_some() {}
        let mut in_use = self.tracker.in_use.borrow_mut();
        for value in self.used_values.take() {
            if let Some(count @ 2..) = in_use.remove(&value) {
                in_use.insert(value, count - 1);
            }
        }
    }
}
