//! Holds the pooled objects, and evicts them when there are too many.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use ahash::{AHashMap, AHashSet};
use spanfuzz_api::request::FreshValue;
use spanfuzz_ir::{Operation, Step};
use spanfuzz_observation::Exchange;

use crate::setup::Setup;
use crate::tracker::HeldObject;

/// The pool holds at most this many objects, and at most half of `--max-objects`.
const MAX_OBJECTS: usize = 256;
/// An operation whose fastest create took this long is costly. Its objects are reused even after they have changed.
/// For a cheap one, a new object costs little more than the request that uses it, and keeps runs independent.
const COSTLY: Duration = Duration::from_millis(2);
const MAX_REUSABLE_STEPS: usize = 1 << 16;

#[derive(Default)]
pub struct Pool {
    pub(super) capacity: usize,
    /// The objects by the hash of the step that created them, the oldest first.
    objects: RefCell<AHashMap<u64, Vec<Rc<PooledObject>>>>,
    /// The hashes of the seeds' creates. A mutated create is always sent, so that its coverage is measured.
    reusable: RefCell<AHashSet<u64>>,
    fastest: RefCell<AHashMap<Operation, Duration>>,
    /// Counts the uses of objects, to find the least recently used one.
    clock: Cell<u64>,
}

/// One object, with the exchange that created it.
pub struct PooledObject {
    pub hash: u64,
    pub exchange: Exchange,
    /// The step as its sequence had it, before the guard amended it.
    pub planned: Step,
    pub fresh: Vec<FreshValue>,
    /// This is dropped before `parents`, so that the object is deleted before them.
    pub held: Cell<Option<HeldObject>>,
    pub parents: Vec<Rc<PooledObject>>,
    pub usage: Usage,
}

#[derive(Default)]
pub struct Usage {
    /// A hash of the operations that have changed the object, or 0 while it is unchanged.
    pub changed_by: Cell<u64>,
    /// How many successful writes have gone to the object or to its descendants.
    pub writes: Cell<u32>,
    /// How many runs in a row have failed as if the object were gone.
    pub misses: Cell<u32>,
    last_used: Cell<u64>,
    is_retired: Cell<bool>,
}

impl PooledObject {
    /// Keeps the object and its descendants from being lent again.
    pub fn retire(&self) {
        self.usage.is_retired.set(true);
    }

    fn is_usable(&self) -> bool {
        !self.usage.is_retired.get() && self.parents.iter().all(|parent| parent.is_usable())
    }
}

impl Pool {
    pub fn new(setup: &Setup) -> Self {
        match &setup.safety.cleanup {
            Some(cleanup) if setup.pools => {
                Self { capacity: MAX_OBJECTS.min(cleanup.cap / 2), ..Self::default() }
            }
            _ => Self::default(),
        }
    }

    /// Forgets every object. This is for when the service may have lost its data.
    pub fn clear(&self) {
        for object in self.objects.take().into_values().flatten() {
            object.retire();
        }
    }

    /// Records how long a successful create took.
    pub fn record_cost(&self, exchange: &Exchange) {
        let fastest = &mut *self.fastest.borrow_mut();
        let known = fastest.entry(exchange.step.operation.clone()).or_insert(exchange.took);
        *known = exchange.took.min(*known);
    }

    pub(super) fn is_costly(&self, operation: &str) -> bool {
        self.fastest.borrow().get(operation).is_some_and(|fastest| *fastest >= COSTLY)
    }

    /// Whether a create with this hash may be pooled. The hash of a seed's create is allowed from now on.
    pub(super) fn is_reusable(&self, hash: u64, is_seed: bool) -> bool {
        let reusable = &mut *self.reusable.borrow_mut();
        if is_seed && reusable.len() < MAX_REUSABLE_STEPS {
            reusable.insert(hash);
        }
        reusable.contains(&hash)
    }

    /// Finds an unchanged object. It stays in the pool, so other runs may use it at the same time.
    pub(super) fn share(&self, hash: u64, fits: impl Fn(&PooledObject) -> bool) -> Option<Rc<PooledObject>> {
        let objects = self.objects.borrow();
        let mut candidates = objects.get(&hash)?.iter();
        candidates
            .find(|object| object.usage.changed_by.get() == 0 && object.is_usable() && fits(object))
            .cloned()
    }

    /// Removes an object that no run and no other object uses. It is unchanged, or changed only by `writers`.
    pub(super) fn take(
        &self,
        hash: u64,
        writers: u64,
        fits: impl Fn(&PooledObject) -> bool,
    ) -> Option<Rc<PooledObject>> {
        let mut objects = self.objects.borrow_mut();
        let candidates = objects.get_mut(&hash)?;
        let find = |changed_by| {
            candidates.iter().rposition(|object| {
                Rc::strong_count(object) == 1
                    && object.usage.changed_by.get() == changed_by
                    && object.is_usable()
                    && fits(object)
            })
        };
        let index = find(writers).or_else(|| find(0))?;
        Some(candidates.remove(index))
    }

    pub(super) fn touch(&self, object: &PooledObject) {
        self.clock.update(|clock| clock + 1);
        object.usage.last_used.set(self.clock.get());
    }

    pub(super) fn put(&self, object: Rc<PooledObject>) {
        self.touch(&object);
        self.objects.borrow_mut().entry(object.hash).or_default().push(object);
        if self.objects.borrow().values().map(Vec::len).sum::<usize>() > self.capacity {
            self.evict();
        }
    }

    /// Drops the retired objects. If there are none, it drops the least recently used one.
    fn evict(&self) {
        let objects = &mut *self.objects.borrow_mut();
        let all = || objects.values().flatten();
        if all().all(|object| object.is_usable())
            && let Some(oldest) = all().min_by_key(|it| (Rc::strong_count(it) > 1, it.usage.last_used.get()))
        {
            oldest.retire();
        }
        objects.retain(|_, same_step| {
            same_step.retain(|object| object.is_usable());
            !same_step.is_empty()
        });
    }
}
