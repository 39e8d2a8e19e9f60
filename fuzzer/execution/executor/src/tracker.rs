//! Records one client's objects in its object log, and picks the oldest for deletion when there are too many.
//!
//! An object counts toward the cap from the moment it is created. It can be deleted only when neither the run that
//! created it nor the pool holds it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use ahash::AHashMap;
use spanfuzz_api::Model;
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Operation, Text, Value};
use spanfuzz_observation::Exchange;
use spanfuzz_safety::{
    Change, CleanupConfig, Error, ObjectLog, SeedPermissions, TrackedObject, created_object,
};
use tracing::debug;

use crate::deletion::{Deletion, DeletionHistory, logged_operation};
use crate::redact::Redactor;

/// A delete that is rejected, perhaps because of the object's children, is tried this often during a campaign.
const MAX_REJECTIONS: u8 = 3;
/// The limits on unbound writes: their number for each operation, and the size of all their response bodies.
const MAX_UNBOUND_WRITES: usize = 512;
const MAX_UNBOUND_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct ObjectTracker {
    cap: usize,
    log: RefCell<ObjectLog>,
    /// The objects that may be deleted, the oldest first.
    queue: RefCell<VecDeque<QueuedObject>>,
    /// How many objects are held by a run or by the pool.
    held: Cell<usize>,
    /// The values that runs in flight have taken from reads, each with the number of its uses.
    in_use: RefCell<AHashMap<Text, u32>>,
    histories: RefCell<AHashMap<Operation, DeletionHistory>>,
    unbound: RefCell<AHashMap<Operation, Vec<UnboundWrite>>>,
    unbound_bytes: Cell<usize>,
    /// The revision of the model whose bindings were last applied to the unbound writes.
    applied_revision: Cell<u64>,
    write_error: Cell<Option<Error>>,
}

#[derive(Clone, Copy)]
pub struct QueuedObject {
    /// Its number in the object log.
    number: u64,
    rejections: u8,
}

/// A successful write of an operation that had no binding. A binding that is learned later shows what it created.
struct UnboundWrite {
    bound: Value,
    response: Response,
    logged_as: LoggedAs,
}

#[derive(Clone, Copy)]
enum LoggedAs {
    Nothing,
    Object(u64),
    Undeletable,
}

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
    pub fn new(config: &CleanupConfig, target: &str, permissions: &SeedPermissions) -> Result<Self, Error> {
        let log = ObjectLog::take(&config.out, target, permissions)?;
        let queue = log.objects().keys().map(|&number| QueuedObject { number, rejections: 0 }).collect();
        Ok(Self { cap: config.cap, queue: RefCell::new(queue), log: log.into(), ..Self::default() })
    }

    pub fn lease(self: &Rc<Self>) -> Lease {
        Lease { tracker: self.clone(), created: Vec::new(), used_values: RefCell::default(), expected: None }
    }

    /// If there are more objects than the cap, takes the oldest one that no run uses out of the queue.
    pub fn take_surplus(&self) -> Option<(QueuedObject, TrackedObject)> {
        let mut queue = self.queue.borrow_mut();
        let log = self.log.borrow();
        for _ in self.cap..queue.len() + self.held.get() {
            let queued = queue.pop_front()?;
            let Some(object) = log.objects().get(&queued.number) else { continue };
            if self.is_given_up(object) {
                debug!(
                    operation = logged_operation(object),
                    "left an object: its delete has never succeeded"
                );
            } else if self.in_use.borrow().contains_key(&Text::from(&*object.id)) {
                queue.push_back(queued);
            } else {
                return Some((queued, object.clone()));
            }
        }
        None
    }

    /// An object whose delete keeps being rejected stays in the log for `spanfuzz cleanup`.
    pub fn record_deletion(&self, mut queued: QueuedObject, object: &TrackedObject, deletion: &Deletion) {
        if self.histories.borrow_mut().entry(object.operation.clone()).or_default().record(object, deletion) {
            self.log.borrow_mut().remove(queued.number);
            return;
        }
        queued.rejections += u8::from(!matches!(deletion, Deletion::Postponed(_)));
        if queued.rejections < MAX_REJECTIONS {
            self.queue.borrow_mut().push_back(queued);
        } else {
            debug!(operation = logged_operation(object), "left an object: its delete keeps being rejected");
        }
    }

    /// Logs the objects of earlier writes whose bindings have been learned since, in place of what was guessed.
    pub fn apply_bindings(&self, model: &Model, redactor: &Redactor) {
        if self.applied_revision.replace(model.revision()) == model.revision() {
            return;
        }
        let log = &mut *self.log.borrow_mut();
        for (operation, writes) in
            self.unbound.borrow_mut().iter_mut().filter(|(name, _)| model.is_creator(name))
        {
            let Some(id) = model.id_of(operation) else { continue };
            writes.retain(|write| {
                let Some(object) = created_object(model, id, &write.bound, &write.response) else {
                    return true;
                };
                self.unbound_bytes.update(|bytes| bytes - write.response.body.len());
                if redactor.is_secret(&object) {
                    return false;
                }
                match write.logged_as {
                    LoggedAs::Object(number) => match log.objects().get(&number) {
                        Some(guess) if guess.path != object.path => log.remove(number),
                        // The guess was right, or the object has been deleted.
                        _ => return false,
                    },
                    LoggedAs::Undeletable => log.uncount_undeletable(operation),
                    LoggedAs::Nothing => {}
                }
                if let Some(number) = log.add(object) {
                    self.enqueue(number);
                }
                false
            });
        }
        self.flush(log);
    }

    /// Forgets the objects whose IDs may be given to somebody else's objects after a reset.
    pub fn forget_numbered(&self) {
        let log = &mut *self.log.borrow_mut();
        let numbered = log.objects().iter().filter(|(_, object)| object.is_numbered());
        for number in numbered.map(|(&number, _)| number).collect::<Vec<_>>() {
            log.remove(number);
        }
        self.queue.borrow_mut().retain(|queued| log.objects().contains_key(&queued.number));
        self.unbound.take();
        self.unbound_bytes.set(0);
        self.flush(log);
    }

    /// Writes all pending changes to the log. It also fails if a write since the last call has failed.
    pub fn save(&self) -> Result<(), Error> {
        let earlier = self.write_error.take();
        self.log.borrow_mut().save()?;
        earlier.map_or(Ok(()), Err)
    }

    fn flush(&self, log: &mut ObjectLog) {
        if let Err(error) = log.flush() {
            self.write_error.set(Some(error));
        }
    }

    fn enqueue(&self, number: u64) {
        self.queue.borrow_mut().push_back(QueuedObject { number, rejections: 0 });
    }

    fn is_given_up(&self, object: &TrackedObject) -> bool {
        self.histories.borrow().get(&object.operation).is_some_and(|history| history.is_given_up())
    }

    fn count_undeletable(&self, operation: &Operation, reason: &str) -> LoggedAs {
        debug!(%operation, reason, "left an object untracked");
        self.log.borrow_mut().count_undeletable(operation.clone());
        LoggedAs::Undeletable
    }

    fn keep_unbound(&self, exchange: &Exchange, logged_as: LoggedAs) {
        let Ok(response) = &exchange.response else { return };
        let unbound = &mut *self.unbound.borrow_mut();
        let writes = unbound.entry(exchange.step.operation.clone()).or_default();
        let bytes = self.unbound_bytes.get() + response.body.len();
        if writes.len() < MAX_UNBOUND_WRITES && bytes <= MAX_UNBOUND_BYTES {
            self.unbound_bytes.set(bytes);
            writes.push(UnboundWrite {
                bound: exchange.bound.clone(),
                response: response.clone(),
                logged_as,
            });
        }
    }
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
        if let Some(unconfirmed) = std::mem::replace(&mut self.expected, object) {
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
            Some(Change::ProbablyCreated(object)) if object.is_guess && self.tracker.is_given_up(&object) => {
                self.tracker.count_undeletable(operation, "the guessed delete has never succeeded")
            }
            Some(Change::Created(object) | Change::ProbablyCreated(object)) => {
                self.add(position, operation, object)
            }
            Some(Change::CreatedUndeletable) => {
                self.tracker.count_undeletable(operation, "no delete is known, or its key is a credential")
            }
            Some(Change::DeletedId(id)) => {
                self.remove(|object| id == *object.id);
                return;
            }
            Some(Change::Deleted(deleted)) => {
                self.remove(|object| object.path == deleted.path);
                return;
            }
            Some(Change::Renamed { from, to }) => {
                let created_at = self.remove(|object| object.path == from.path);
                self.add(created_at.unwrap_or(position), operation, to);
                return;
            }
        };
        if is_unbound {
            self.tracker.keep_unbound(exchange, logged_as);
        }
    }

    fn add(&mut self, position: usize, operation: &Operation, object: TrackedObject) -> LoggedAs {
        let tracker = &self.tracker;
        let added = tracker.log.borrow_mut().add(object);
        let Some(number) = added else {
            return tracker.count_undeletable(operation, "the object log is full");
        };
        tracker.flush(&mut tracker.log.borrow_mut());
        tracker.held.update(|held| held + 1);
        self.created.push((position, HeldObject { tracker: tracker.clone(), number }));
        LoggedAs::Object(number)
    }

    /// Removes the run's newest matching object from the log. Returns the position of the step that created it.
    fn remove(&mut self, matches: impl Fn(&TrackedObject) -> bool) -> Option<usize> {
        let mut log = self.tracker.log.borrow_mut();
        let index = self
            .created
            .iter()
            .rposition(|(_, held)| log.objects().get(&held.number).is_some_and(&matches))?;
        log.remove(self.created[index].1.number);
        drop(log);
        Some(self.created.remove(index).0)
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
