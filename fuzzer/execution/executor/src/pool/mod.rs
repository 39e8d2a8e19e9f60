//! The object pool: it keeps objects that sequences have created, so that a costly parent is created once.
//!
//! A sequence always holds the steps that create its objects, so it also runs on an empty instance. The pool only lets
//! a run skip such a step: if an earlier run sent the same step, its exchange stands in for a new one. `needs` works out
//! which steps of a sequence qualify, and `loan` lends their objects to one run.
//!
//! Objects are shared between runs that leave them as they are. A run that writes to an object gets it alone.

mod loan;
mod needs;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use ahash::{AHashMap, AHashSet};
use spanfuzz_api::request::FreshValue;
use spanfuzz_ir::{Operation, Step};

pub(crate) use self::loan::Loan;
use crate::keeper::Held;
use spanfuzz_observation::Exchange;

/// The pool holds at most this many objects, and at most half of `--max-objects`.
const MAX_OBJECTS: usize = 256;
/// An operation whose fastest create took this long is costly. Its objects are reused even after they have changed.
/// For a cheap one, a new object costs little more than the request that uses it, and keeps runs independent.
const COSTLY: Duration = Duration::from_millis(2);
const MAX_REUSABLE_STEPS: usize = 1 << 16;

/// Where a run gets the objects that its steps create.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Objects {
    /// Every step is sent.
    New,
    /// A create that a seed has in the same form may be taken from the pool.
    Pooled,
    /// The same for a sequence that no mutator has changed. Its creates count as those of a seed from now on.
    Seed,
}

pub(crate) struct Pool {
    capacity: usize,
    /// By the hash of their step, the oldest first.
    objects: RefCell<AHashMap<u64, Vec<Rc<Pooled>>>>,
    /// The hashes of the seeds' creates. A mutated create is always sent, so that its coverage is measured.
    reusable: RefCell<AHashSet<u64>>,
    fastest: RefCell<AHashMap<Operation, Duration>>,
    clock: Cell<u64>,
}

/// One object, with the exchange that created it.
struct Pooled {
    hash: u64,
    exchange: Exchange,
    /// The step as its sequence had it, before the guard amended it.
    planned: Step,
    fresh: Vec<FreshValue>,
    /// It is dropped before its parents, so that it is deleted before them.
    held: Cell<Option<Held>>,
    parents: Vec<Rc<Pooled>>,
    /// Identifies the operations that have changed it, or is 0 while it is as it was created.
    changed_by: Cell<u64>,
    /// How many accepted writes it has had, to itself or below it.
    writes: Cell<u32>,
    /// How many runs in a row have failed as if it were gone.
    misses: Cell<u32>,
    last_used: Cell<u64>,
    is_retired: Cell<bool>,
}

impl Pooled {
    fn is_usable(&self) -> bool {
        !self.is_retired.get() && self.parents.iter().all(|parent| parent.is_usable())
    }
}

impl Pool {
    /// `cap` is how many objects the client may leave standing.
    pub fn new(cap: usize) -> Self {
        let (objects, reusable, fastest, clock) = Default::default();
        Self { capacity: MAX_OBJECTS.min(cap / 2), objects, reusable, fastest, clock }
    }

    /// Forgets every object, for when the service may have lost its data.
    pub fn clear(&self) {
        for object in self.objects.take().into_values().flatten() {
            object.is_retired.set(true);
        }
    }

    /// Notes how long an accepted create took.
    pub fn note_cost(&self, exchange: &Exchange) {
        let fastest = &mut *self.fastest.borrow_mut();
        let known = fastest.entry(exchange.step.operation.clone()).or_insert(exchange.took);
        *known = exchange.took.min(*known);
    }

    fn is_costly(&self, operation: &str) -> bool {
        self.fastest.borrow().get(operation).is_some_and(|fastest| *fastest >= COSTLY)
    }

    /// Whether a create with this hash may be pooled. That of a seed may from now on.
    fn is_reusable(&self, hash: u64, is_seed: bool) -> bool {
        let reusable = &mut *self.reusable.borrow_mut();
        if is_seed && reusable.len() < MAX_REUSABLE_STEPS {
            reusable.insert(hash);
        }
        reusable.contains(&hash)
    }

    /// An unchanged object that other runs may use at the same time.
    fn share(&self, hash: u64, suits: impl Fn(&Pooled) -> bool) -> Option<Rc<Pooled>> {
        let objects = self.objects.borrow();
        let is_free =
            |object: &&Rc<Pooled>| object.changed_by.get() == 0 && object.is_usable() && suits(object);
        objects.get(&hash)?.iter().find(is_free).cloned()
    }

    /// Takes out an object that no run and no other object uses. It is unchanged, or changed by the same operations.
    fn take(&self, hash: u64, purpose: u64, suits: impl Fn(&Pooled) -> bool) -> Option<Rc<Pooled>> {
        let mut objects = self.objects.borrow_mut();
        let alike = objects.get_mut(&hash)?;
        let find = |changed_by| {
            alike.iter().rposition(|object| {
                Rc::strong_count(object) == 1
                    && object.changed_by.get() == changed_by
                    && object.is_usable()
                    && suits(object)
            })
        };
        let position = find(purpose).or_else(|| find(0))?;
        Some(alike.remove(position))
    }

    fn touch(&self, object: &Pooled) {
        self.clock.update(|clock| clock + 1);
        object.last_used.set(self.clock.get());
    }

    fn put(&self, object: Rc<Pooled>) {
        self.touch(&object);
        self.objects.borrow_mut().entry(object.hash).or_default().push(object);
        if self.objects.borrow().values().map(Vec::len).sum::<usize>() > self.capacity {
            self.evict();
        }
    }

    /// Drops the retired objects, or else the one that has been unused for longest.
    fn evict(&self) {
        let objects = &mut *self.objects.borrow_mut();
        if objects.values().flatten().all(|object| object.is_usable()) {
            let oldest =
                objects.values().flatten().min_by_key(|it| (Rc::strong_count(it) > 1, it.last_used.get()));
            oldest.inspect(|oldest| oldest.is_retired.set(true));
        }
        objects.retain(|_, alike| {
            alike.retain(|object| object.is_usable());
            !alike.is_empty()
        });
    }
}
