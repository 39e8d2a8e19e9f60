//! Keeps one client's objects in its ledger, and deletes the oldest past the cap.
//!
//! An object joins the queue only when the run that made it has ended.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use ahash::AHashMap;
use spanfuzz_care::{Change, Keeping, Ledger, Object, Seeded};
use spanfuzz_ir::Text;

use crate::Deletion;

/// An operation that has failed this often, and never deleted anything, is not tried again.
const TRIES: u32 = 16;

pub(crate) struct Keeper {
    cap: usize,
    ledger: RefCell<Ledger>,
    /// Numbers in the ledger, the oldest first.
    queue: RefCell<VecDeque<u64>>,
    /// The values that runs in flight have taken from answers.
    in_use: RefCell<AHashMap<Text, u32>>,
    records: RefCell<AHashMap<Arc<str>, Record>>,
    trouble: RefCell<Option<String>>,
}

/// How an operation has fared at deleting.
#[derive(Clone, Copy, Default)]
pub struct Record {
    has_deleted: bool,
    failures: u32,
}

/// The objects that one run keeps from being deleted.
pub(crate) struct Lease<'a> {
    keeper: &'a Keeper,
    made: Vec<u64>,
    used: RefCell<Vec<Text>>,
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

impl Keeper {
    pub fn new(keeping: &Keeping, target: &str, seeded: &Seeded) -> Result<Self, spanfuzz_care::Error> {
        let ledger = Ledger::take(&keeping.out, target, seeded)?;
        let queue = RefCell::new(ledger.objects().keys().copied().collect());
        let (in_use, records, trouble) = Default::default();
        Ok(Self { cap: keeping.cap, ledger: ledger.into(), queue, in_use, records, trouble })
    }

    pub fn lease(&self) -> Lease<'_> {
        Lease { keeper: self, made: Vec::new(), used: RefCell::default() }
    }

    /// Takes the oldest object that nothing uses out of the queue, if there are too many.
    pub fn surplus(&self) -> Option<(u64, Object)> {
        let (mut queue, ledger, in_use) =
            (self.queue.borrow_mut(), self.ledger.borrow(), self.in_use.borrow());
        for _ in self.cap..queue.len() {
            let number = queue.pop_front()?;
            match ledger.objects().get(&number).filter(|object| !self.record(object).is_hopeless()) {
                Some(object) if in_use.contains_key(&Text::from(&*object.id)) => queue.push_back(number),
                Some(object) => return Some((number, object.clone())),
                None => {}
            }
        }
        None
    }

    /// An object that was refused stays in the ledger for `cleanup`.
    pub fn settle(&self, number: u64, object: &Object, deletion: &Deletion) {
        if self.records.borrow_mut().entry(object.operation.clone()).or_default().note(object, deletion) {
            self.ledger.borrow_mut().strike(number);
        } else if matches!(deletion, Deletion::Postponed(_)) {
            self.queue.borrow_mut().push_back(number);
        }
    }

    /// After a reset, such an ID may be given to another's object.
    pub fn forget_numbered(&self) {
        let ledger = &mut *self.ledger.borrow_mut();
        let numbered = ledger.objects().iter().filter(|(_, object)| object.is_numbered());
        numbered.map(|(&number, _)| number).collect::<Vec<_>>().into_iter().for_each(|it| ledger.strike(it));
        self.queue.borrow_mut().retain(|number| ledger.objects().contains_key(number));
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

    fn check(&self, written: Result<(), spanfuzz_care::Error>) {
        if let Err(error) = written {
            self.trouble.replace(Some(format!("{error}; `spanfuzz cleanup` will miss some objects")));
        }
    }
}

impl Lease<'_> {
    pub fn hold(&self, value: Text) {
        *self.keeper.in_use.borrow_mut().entry(value.clone()).or_default() += 1;
        self.used.borrow_mut().push(value);
    }

    /// `operation` is the one that brought the change about.
    pub fn note(&mut self, operation: &Arc<str>, change: Change) {
        let (keeper, ledger) = (self.keeper, &mut *self.keeper.ledger.borrow_mut());
        match change {
            Change::Made(object) if !(object.is_guess && keeper.record(&object).is_hopeless()) => {
                match ledger.add(object) {
                    Some(number) => self.made.push(number),
                    None => ledger.count_lasting(operation.clone()),
                }
                keeper.check(ledger.flush());
            }
            Change::Made(_) | Change::MadeLasting => ledger.count_lasting(operation.clone()),
            Change::Deleted(id) => {
                let is_it = |number| ledger.objects().get(number).is_some_and(|object| id == *object.id);
                if let Some(at) = self.made.iter().rposition(is_it) {
                    ledger.strike(self.made.remove(at));
                }
            }
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // Children go before their parents.
        self.keeper.queue.borrow_mut().extend(self.made.iter().rev());
        let mut in_use = self.keeper.in_use.borrow_mut();
        for value in self.used.take() {
            if let Some(count) = in_use.remove(&value).filter(|&count| count > 1) {
                in_use.insert(value, count - 1);
            }
        }
    }
}
