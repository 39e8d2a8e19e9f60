//! Records one client's objects in its object log, and picks the oldest for deletion when there are too many.
//!
//! An object counts toward the cap from the moment it is created. It can be deleted only when neither the run that
//! created it nor the pool holds it.

mod lease;

use std::cell::{Cell, Ref, RefCell};
use std::collections::VecDeque;

use ahash::AHashMap;
use spanfuzz_api::Model;
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Operation, StatusClass, Step, Text, Value};
use spanfuzz_observation::Exchange;
use spanfuzz_safety::{
    CleanupConfig, Error, ObjectLog, Pin, Prover, Reader, SeedPermissions, TrackedObject, Write,
    created_object,
};
use tracing::debug;

pub use self::lease::{HeldObject, Lease};
use crate::deletion::{Deletion, DeletionHistory, LeftBecause, logged_operation};
use crate::mentions::{self, MAX_WITH_ONE_ID, Mention, Relation};
use crate::redact::Redactor;
use crate::values::{Nonces, now_ms};

/// A delete that is rejected, perhaps because of the object's children, is tried this often during a campaign.
const MAX_REJECTIONS: u8 = 3;
/// At most this many later objects are read as witnesses for one, and they are sought among this many.
const MAX_SUCCESSORS: usize = 3;
const MAX_LOOKAHEAD: usize = 256;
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
    /// The objects that were not found. They leave the log once another of our objects has been reached.
    absent: RefCell<Vec<u64>>,
    prover: RefCell<Prover>,
    /// The first era is random, and each outage begins the next.
    first_era: u64,
    era: Cell<u64>,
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
    step: Step,
    era: u64,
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

impl ObjectTracker {
    pub fn new(
        config: &CleanupConfig,
        target: &str,
        permissions: &SeedPermissions,
        pins: &[Pin],
    ) -> Result<Self, Error> {
        let mut log = ObjectLog::take(&config.out, target, permissions)?;
        log.set_pins(pins);
        let queue = log.objects().keys().map(|&number| QueuedObject { number, rejections: 0 }).collect();
        let first_era = (Nonces::new().next() >> 16) + 1;
        let (queue, log) = (RefCell::new(queue), log.into());
        Ok(Self { cap: config.cap, queue, log, first_era, era: first_era.into(), ..Self::default() })
    }

    pub fn log(&self) -> Ref<'_, ObjectLog> {
        self.log.borrow()
    }

    pub fn swap_log(&self, other: ObjectLog) -> ObjectLog {
        self.log.replace(other)
    }

    /// Notes that the service may have restarted, and so may have lost the objects that exist so far.
    pub fn begin_era(&self) {
        self.era.update(|era| era + 1);
    }

    /// Whether this tracker has logged the object since the last outage.
    pub fn is_current(&self, object: &TrackedObject) -> bool {
        object.proof.era == self.era.get()
    }

    pub fn has_created(&self, object: &TrackedObject) -> bool {
        (self.first_era..=self.era.get()).contains(&object.proof.era)
    }

    /// The next objects of the same kind and era, apart from those that a seed has created unchanged.
    pub fn successors(&self, object: &TrackedObject) -> Vec<TrackedObject> {
        let log = self.log.borrow();
        let Some((number, _)) = log.with_id(object.id.as_bytes()).find(|(_, it)| it.proof == object.proof)
        else {
            return Vec::new();
        };
        let later = log.objects().range(number + 1..).take(MAX_LOOKAHEAD).map(|(_, it)| it);
        let is_peer = |it: &&TrackedObject| {
            it.operation == object.operation && it.proof.era == object.proof.era && !it.proof.is_recorded
        };
        later.filter(is_peer).take(MAX_SUCCESSORS).cloned().collect()
    }

    /// Adds a write to the proofs of the objects that it names. One that failed on the server may have had an effect.
    pub fn record_write(&self, model: &Model, exchange: &Exchange) {
        if StatusClass::Rejection.contains(exchange.status()) {
            return;
        }
        let log = &mut *self.log.borrow_mut();
        let mut changed = Vec::new();
        for Mention { number, object, relation, .. } in mentions::find(model, log, exchange) {
            if !self.has_created(object) || object.operation == exchange.step.operation {
                continue;
            }
            let mut object = object.clone();
            match relation {
                Relation::Subject => object.proof.add_write(&object.id, as_write(exchange)),
                Relation::Related => object.proof.touch(),
            }
            changed.push((number, object));
        }
        // If a request names an object twice, its first mention counts.
        for (number, object) in changed.into_iter().rev() {
            log.replace(number, object);
        }
    }

    /// Notes that an operation's objects can now be read. The reader is `None` if it must not be stored.
    pub fn record_reader(&self, delete: Operation, reader: Option<Reader>) {
        self.histories.borrow_mut().entry(delete.clone()).or_default().failures = 0;
        if let Some(reader) = reader {
            self.log.borrow_mut().add_reader(delete, reader);
        }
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

    /// An object that could not be deleted stays in the log for `spanfuzz cleanup`. Returns `true` if this result
    /// makes the tracker give up on its operation.
    pub fn record_deletion(
        &self,
        mut queued: QueuedObject,
        object: &TrackedObject,
        deletion: &Deletion,
    ) -> bool {
        let histories = &mut *self.histories.borrow_mut();
        let history = histories.entry(object.operation.clone()).or_default();
        let was_given_up = history.is_given_up();
        let log = &mut *self.log.borrow_mut();
        if deletion.has_reached_object() {
            for number in self.absent.take() {
                log.remove(number);
            }
        }
        match deletion {
            Deletion::Done | Deletion::Marked | Deletion::Unverified => {
                history.has_deleted = true;
                log.remove(queued.number);
            }
            Deletion::NotFound => self.absent.borrow_mut().push(queued.number),
            Deletion::Left(LeftBecause::Foreign) => {}
            Deletion::Left(LeftBecause::Postponed(_)) => self.queue.borrow_mut().push_back(queued),
            Deletion::Left(why) => {
                history.was_ignored |= matches!(why, LeftBecause::Ignored);
                // An older object may have gone in a wipe, which says nothing about the operation.
                let is_failure = match why {
                    LeftBecause::Rejected(_) => true,
                    _ => self.is_current(object) && matches!(why, LeftBecause::Unreadable(_)),
                };
                history.lacks_read = matches!(why, LeftBecause::Unreadable(_));
                history.failures = history.failures.saturating_add(is_failure.into());
                queued.rejections += 1;
                if queued.rejections < MAX_REJECTIONS {
                    self.queue.borrow_mut().push_back(queued);
                } else {
                    debug!(
                        operation = logged_operation(object),
                        "left an object: its delete keeps being rejected"
                    );
                }
            }
        }
        history.is_given_up() && !was_given_up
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
                let Some(mut object) = created_object(model, id, &write.bound, &write.response) else {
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
                let create = Write::new(&write.step, &write.bound, Some(&write.response));
                *object.proof = self.prover.borrow_mut().prove(&object.id, create, write.era, now_ms());
                if let Some(number) = add_in_place_of_same(log, object) {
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
        let numbered = log.objects().iter().filter(|(_, object)| !object.has_unguessable_key());
        for number in numbered.map(|(&number, _)| number).collect::<Vec<_>>() {
            log.remove(number);
        }
        self.queue.borrow_mut().retain(|queued| log.objects().contains_key(&queued.number));
        self.begin_era();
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

    fn has_no_route(&self, object: &TrackedObject) -> bool {
        self.histories.borrow().get(&object.operation).is_some_and(|it| it.is_given_up() && !it.lacks_read)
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
                step: exchange.step.clone(),
                era: self.era.get(),
                bound: exchange.bound.clone(),
                response: response.clone(),
                logged_as,
            });
        }
    }
}

fn as_write(exchange: &Exchange) -> Write<'_> {
    Write::new(&exchange.step, &exchange.bound, exchange.response.as_ref().ok())
}

/// If the service has given out a key again, the object that had it before is gone.
fn add_in_place_of_same(log: &mut ObjectLog, object: TrackedObject) -> Option<u64> {
    let same = log.with_id(object.id.as_bytes()).take(MAX_WITH_ONE_ID).find(|(_, old)| old.is_same(&object));
    if let Some(number) = same.map(|(number, _)| number) {
        log.remove(number);
    }
    log.add(object)
}
