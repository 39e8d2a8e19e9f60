//! Keeps one client's objects in its ledger, and deletes the oldest past the cap.
//!
//! An object counts toward the cap from the moment it is created. It can be deleted only once nothing holds it: neither
//! the run that created it nor the pool.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use ahash::AHashMap;
use spanfuzz_api::Model;
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Operation, Text, Value};
use spanfuzz_safety::{Change, CleanupConfig, Object, ObjectLog, Seeded, created_object};

use crate::Deletion;
use spanfuzz_observation::Exchange;

/// An operation that has failed this often, and never deleted anything, is not tried again.
const TRIES: u32 = 16;
/// A delete that is refused, perhaps because of the object's children, is tried this often during a run.
const REFUSALS: u8 = 3;
/// This many accepted writes of one operation, and this many bytes of all, are kept until their binding is known.
const MAX_UNBOUND: usize = 512;
const MAX_UNBOUND_BYTES: usize = 16 << 20;

pub(crate) struct ObjectTracker {
    cap: usize,
    ledger: RefCell<ObjectLog>,
    /// The objects that may be deleted, the oldest first.
    queue: RefCell<VecDeque<Queued>>,
    /// How many objects are held by a run or by the pool.
    held: Cell<usize>,
    /// The values that runs in flight have taken from answers.
    in_use: RefCell<AHashMap<Text, u32>>,
    records: RefCell<AHashMap<Operation, Record>>,
    unbound: RefCell<AHashMap<Operation, Vec<UnboundWrite>>>,
    unbound_bytes: Cell<usize>,
    trouble: RefCell<Option<String>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Queued {
    /// Its number in the ledger.
    number: u64,
    refusals: u8,
}

/// An accepted write of an operation that had no binding. One that is learned later shows what it created.
struct UnboundWrite {
    bound: Value,
    response: Response,
    entered_as: Entry,
}

/// What a write was entered in the ledger as.
#[derive(Clone, Copy)]
enum Entry {
    Nothing,
    Object(u64),
    Lasting,
}

/// How an operation has fared at deleting.
#[derive(Clone, Copy, Default)]
pub struct Record {
    has_deleted: bool,
    failures: u32,
}

/// An object that is not deleted while this lives.
pub(crate) struct Held {
    keeper: Rc<ObjectTracker>,
    number: u64,
}

/// The objects that one run keeps from being deleted.
pub(crate) struct Lease {
    keeper: Rc<ObjectTracker>,
    /// Each with the position of the step that created it.
    made: Vec<(usize, Held)>,
    used: RefCell<Vec<Text>>,
    /// The object that the request in flight is creating.
    expected: Option<Object>,
}

impl Record {
    /// Returns whether the object is gone. "Not found" from a route that may not exist proves nothing.
    pub fn note(&mut self, object: &Object, deletion: &Deletion) -> bool {
        let is_gone = match deletion {
            Deletion::Done => true,
            Deletion::NotFound => self.has_deleted || !object.is_guess,
            Deletion::Refused(_) | Deletion::Postponed(_) => false,
        };
        self.has_deleted |= matches!(deletion, Deletion::Done);
        self.failures = self.failures.saturating_add((!is_gone).into());
        is_gone
    }

    fn is_hopeless(self) -> bool {
        !self.has_deleted && self.failures >= TRIES
    }
}

impl ObjectTracker {
    pub fn new(
        keeping: &CleanupConfig,
        target: &str,
        seeded: &Seeded,
    ) -> Result<Self, spanfuzz_safety::Error> {
        let ledger = ObjectLog::take(&keeping.out, target, seeded)?;
        let queue =
            RefCell::new(ledger.objects().keys().map(|&number| Queued { number, refusals: 0 }).collect());
        let (held, in_use, records, unbound, unbound_bytes, trouble) = Default::default();
        let ledger = ledger.into();
        Ok(Self { cap: keeping.cap, ledger, queue, held, in_use, records, unbound, unbound_bytes, trouble })
    }

    pub fn lease(self: &Rc<Self>) -> Lease {
        Lease { keeper: self.clone(), made: Vec::new(), used: RefCell::default(), expected: None }
    }

    /// Takes the oldest object that nothing uses out of the queue, if there are too many.
    pub fn surplus(&self) -> Option<(Queued, Object)> {
        let (mut queue, ledger, in_use) =
            (self.queue.borrow_mut(), self.ledger.borrow(), self.in_use.borrow());
        for _ in self.cap..queue.len() + self.held.get() {
            let queued = queue.pop_front()?;
            match ledger.objects().get(&queued.number).filter(|object| !self.record(object).is_hopeless()) {
                Some(object) if in_use.contains_key(&Text::from(&*object.id)) => queue.push_back(queued),
                Some(object) => return Some((queued, object.clone())),
                None => {}
            }
        }
        None
    }

    /// An object that keeps being refused stays in the ledger for `cleanup`.
    pub fn settle(&self, queued: Queued, object: &Object, deletion: &Deletion) {
        if self.records.borrow_mut().entry(object.operation.clone()).or_default().note(object, deletion) {
            return self.ledger.borrow_mut().strike(queued.number);
        }
        let refusals = queued.refusals + u8::from(!matches!(deletion, Deletion::Postponed(_)));
        if refusals < REFUSALS {
            self.queue.borrow_mut().push_back(Queued { refusals, ..queued });
        }
    }

    /// Enters the objects of earlier writes whose bindings have been learned since, in place of what was guessed.
    pub fn apply_bindings(&self, model: &Model, is_secret: impl Fn(&Object) -> bool) {
        let ledger = &mut *self.ledger.borrow_mut();
        for (operation, writes) in
            self.unbound.borrow_mut().iter_mut().filter(|(name, _)| model.is_creator(name))
        {
            let Some(id) = model.id_of(operation) else { continue };
            writes.retain(|write| {
                let Some(object) = created_object(model, id, &write.bound, &write.response) else {
                    return true;
                };
                self.unbound_bytes.update(|bytes| bytes - write.response.body.len());
                match write.entered_as {
                    _ if is_secret(&object) => return false,
                    // It has been deleted, or the guess was right.
                    Entry::Object(number)
                        if ledger.objects().get(&number).is_none_or(|it| it.path == object.path) =>
                    {
                        return false;
                    }
                    Entry::Object(number) => ledger.strike(number),
                    Entry::Lasting => ledger.uncount_lasting(operation),
                    Entry::Nothing => {}
                }
                self.queue
                    .borrow_mut()
                    .extend(ledger.add(object).map(|number| Queued { number, refusals: 0 }));
                false
            });
        }
        self.check(ledger.flush());
    }

    /// After a reset, such an ID may be given to another's object.
    pub fn forget_numbered(&self) {
        let ledger = &mut *self.ledger.borrow_mut();
        let numbered = ledger.objects().iter().filter(|(_, object)| object.is_numbered());
        for number in numbered.map(|(&number, _)| number).collect::<Vec<_>>() {
            ledger.strike(number);
        }
        self.queue.borrow_mut().retain(|queued| ledger.objects().contains_key(&queued.number));
        self.unbound.take();
        self.unbound_bytes.set(0);
        self.check(ledger.flush());
    }

    /// Writes what could wait. Returns what has gone wrong since the last call.
    pub fn save(&self) -> Option<String> {
        self.check(self.ledger.borrow_mut().save());
        self.trouble.take()
    }

    fn record(&self, object: &Object) -> Record {
        self.records.borrow().get(&object.operation).copied().unwrap_or_default()
    }

    fn check(&self, written: Result<(), spanfuzz_safety::Error>) {
        if let Err(error) = written {
            self.trouble.replace(Some(format!("{error}; `spanfuzz cleanup` will miss some objects")));
        }
    }

    fn keep_unbound(&self, exchange: &Exchange, entered_as: Entry) {
        let Ok(response) = &exchange.answer else { return };
        let unbound = &mut *self.unbound.borrow_mut();
        let writes = unbound.entry(exchange.step.operation.clone()).or_default();
        if writes.len() < MAX_UNBOUND && self.unbound_bytes.get() + response.body.len() <= MAX_UNBOUND_BYTES {
            self.unbound_bytes.update(|bytes| bytes + response.body.len());
            writes.push(UnboundWrite {
                bound: exchange.bound.clone(),
                response: response.clone(),
                entered_as,
            });
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.keeper.held.update(|held| held - 1);
        if self.keeper.ledger.borrow().objects().contains_key(&self.number) {
            self.keeper.queue.borrow_mut().push_back(Queued { number: self.number, refusals: 0 });
        }
    }
}

impl Lease {
    pub fn hold(&self, value: Text) {
        *self.keeper.in_use.borrow_mut().entry(value.clone()).or_default() += 1;
        self.used.borrow_mut().push(value);
    }

    /// Names the object that the next request creates. Unless a clear response comes, it is entered in the ledger: a
    /// request that timed out, failed or was in flight at the end may have created it all the same.
    pub fn expect(&mut self, object: Option<Object>) {
        if let Some(unanswered) = std::mem::replace(&mut self.expected, object) {
            let operation = unanswered.operation.clone();
            self.add(usize::MAX, &operation, unanswered);
        }
    }

    pub fn forget_expected(&mut self) {
        self.expected = None;
    }

    /// Enters what the step at this position did. `is_unbound` is set if it may have created an object that no
    /// binding shows yet.
    pub fn note(&mut self, position: usize, exchange: &Exchange, change: Option<Change>, is_unbound: bool) {
        let operation = &exchange.step.operation;
        let entry = match change {
            None => Entry::Nothing,
            Some(Change::Created(object)) => self.add(position, operation, object),
            Some(Change::Made(object)) if !(object.is_guess && self.keeper.record(&object).is_hopeless()) => {
                self.add(position, operation, object)
            }
            Some(Change::Made(_) | Change::MadeLasting) => {
                self.keeper.ledger.borrow_mut().count_lasting(operation.clone());
                Entry::Lasting
            }
            Some(Change::Deleted(id)) => {
                self.strike(|object| id == *object.id);
                return;
            }
            Some(Change::DeletedAt(deleted)) => {
                self.strike(|object| object.path == deleted.path);
                return;
            }
            Some(Change::Moved { from, to }) => {
                let created_at = self.strike(|object| object.path == from.path);
                self.add(created_at.unwrap_or(position), operation, to);
                return;
            }
        };
        if is_unbound {
            self.keeper.keep_unbound(exchange, entry);
        }
    }

    fn add(&mut self, position: usize, operation: &Operation, object: Object) -> Entry {
        let ledger = &mut *self.keeper.ledger.borrow_mut();
        let Some(number) = ledger.add(object) else {
            ledger.count_lasting(operation.clone());
            return Entry::Lasting;
        };
        self.keeper.check(ledger.flush());
        self.keeper.held.update(|held| held + 1);
        self.made.push((position, Held { keeper: self.keeper.clone(), number }));
        Entry::Object(number)
    }

    /// Takes the newest matching object of the run out of the ledger. Returns the position of its step.
    fn strike(&mut self, is_it: impl Fn(&Object) -> bool) -> Option<usize> {
        let mut ledger = self.keeper.ledger.borrow_mut();
        let at =
            self.made.iter().rposition(|(_, held)| ledger.objects().get(&held.number).is_some_and(&is_it))?;
        ledger.strike(self.made[at].1.number);
        drop(ledger);
        Some(self.made.remove(at).0)
    }

    /// Hands over the object that the step at this position created.
    pub fn release(&mut self, position: usize) -> Option<Held> {
        let at = self.made.iter().position(|(created_at, _)| *created_at == position)?;
        Some(self.made.remove(at).1)
    }

    /// Takes over an object that stands for the step at this position.
    pub fn adopt(&mut self, position: usize, held: Held) {
        self.made.push((position, held));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.expect(None);
        // Children join the queue before their parents.
        while self.made.pop().is_some() {}
        let mut in_use = self.keeper.in_use.borrow_mut();
        for value in self.used.take() {
            if let Some(count) = in_use.remove(&value).filter(|&count| count > 1) {
                in_use.insert(value, count - 1);
            }
        }
    }
}
