//! Deletes one of the campaign's objects: it proves that the object is ours, deletes it, and checks that it is gone.
//!
//! A run does this to stay under the cap, and `sweep` does it for `spanfuzz cleanup`.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use spanfuzz_ir::{Operation, StatusClass, Step};
use spanfuzz_observation::Exchange;
use spanfuzz_safety::{CleanupConfig, Guard, Likeness, Pin, SeedPermissions, TrackedObject};
use tracing::debug;

use crate::deletion::{Deletion, LeftBecause, logged_operation, with_segments};
use crate::inspect::{Inspector, MAX_REDIRECTS, Reading, is_transient, is_web_page};
use crate::mentions::ReaderSearch;
use crate::redact::Redactor;
use crate::sender::Sender;
use crate::setup::Setup;
use crate::tracker::ObjectTracker;
use crate::values::now_ms;
use crate::witnesses::Witnesses;

/// Before it starts, a run deletes at most this many objects, plus one for each of its steps.
const MAX_DELETES_PER_RUN: usize = 8;

pub struct Cleanup {
    config: Option<CleanupConfig>,
    /// The first target's host, port and base path.
    pub target: String,
    read_only: bool,
    pub disposable: bool,
    guard: Rc<Guard>,
    pub sender: Rc<Sender>,
    redactor: Redactor,
    pins: Vec<Pin>,
    pub inspector: Inspector,
    reader_search: ReaderSearch,
    pub witnesses: RefCell<Witnesses>,
    /// The operations that have accepted a delete, so that their route exists.
    has_deleted: RefCell<AHashSet<Operation>>,
    /// The first delete of each operation that got a 5xx, until it is taken.
    failed: RefCell<AHashMap<Operation, Option<Step>>>,
    tracker: OnceCell<Option<Rc<ObjectTracker>>>,
}

impl Cleanup {
    pub fn new(setup: &Setup, guard: Rc<Guard>, sender: Rc<Sender>, redactor: Redactor) -> Self {
        Self {
            config: setup.safety.cleanup.clone(),
            target: setup.object_location(),
            read_only: setup.safety.read_only,
            disposable: setup.safety.disposable,
            guard,
            inspector: Inspector::new(sender.clone(), redactor.clone()),
            sender,
            redactor,
            pins: setup.safety.pins.clone(),
            reader_search: ReaderSearch::default(),
            witnesses: RefCell::default(),
            has_deleted: RefCell::default(),
            failed: RefCell::default(),
            tracker: OnceCell::new(),
        }
    }

    /// The first run opens the tracker, so that a check of the set-up does not write to the out folder.
    pub fn tracker(&self) -> Option<&Rc<ObjectTracker>> {
        let open = || {
            let config = self.config.as_ref()?;
            let permissions = self.guard.permissions()?.masked(|step| self.redactor.masked_step(step));
            let opened = ObjectTracker::new(config, &self.target, &permissions, &self.pins);
            match &opened {
                Ok(tracker) => self.inspector.add_readers(tracker.log().readers()),
                Err(error) => {
                    self.sender.notices.push(format!("{error}; the objects of this run are not tracked"))
                }
            }
            opened.ok().map(Rc::new)
        };
        self.tracker.get_or_init(open).as_ref()
    }

    pub fn permissions(&self) -> Option<Arc<SeedPermissions>> {
        self.guard.permissions()
    }

    /// Brings the object log up to date, if it is open, and reports a failure to write it.
    pub fn save(&self) {
        let Some(Some(tracker)) = self.tracker.get() else { return };
        tracker.apply_bindings(&self.guard.model().borrow(), &self.redactor);
        if let Err(error) = tracker.save() {
            self.sender.notices.push(format!("{error}; `spanfuzz cleanup` will miss some objects"));
        }
    }

    /// Returns the deletes that may have met a fault since the last call, at most one for each operation.
    pub fn take_failed_deletes(&self) -> Vec<Step> {
        self.failed.borrow_mut().values_mut().filter_map(Option::take).map(with_segments).collect()
    }

    /// Learns from an exchange of the campaign how it has changed our objects, or how they can be read.
    pub fn observe(&self, exchange: &Exchange) {
        let Some(tracker) = self.tracker() else { return };
        let model = self.guard.model().borrow();
        if !exchange.step.is_read() {
            tracker.record_write(&model, exchange);
        }
        let found = self.reader_search.find(&model, &tracker.log(), exchange);
        let Some((delete, reader)) = found else { return };
        if !self.inspector.has_reader(&delete, reader.is_list()) {
            let can_store =
                reader.storable_text().is_some_and(|text| !self.redactor.contains_credential(&text));
            self.inspector.add_readers(&[(delete.clone(), reader.clone())]);
            tracker.record_reader(
                delete,
                can_store.then(|| reader.masked(|step| self.redactor.masked_step(step))),
            );
        }
    }

    /// Deletes the oldest objects over the cap, before a run of this many steps. Returns `true` if one of them turned
    /// out to be somebody else's, so that the service may have lost its data.
    pub async fn make_room(&self, steps: usize) -> bool {
        let Some(tracker) = self.tracker() else { return false };
        tracker.apply_bindings(&self.guard.model().borrow(), &self.redactor);
        let mut has_met_foreign = false;
        for _ in 0..MAX_DELETES_PER_RUN + steps {
            let Some((queued, object)) = tracker.take_surplus() else { break };
            let Some(permissions) = self.guard.permissions() else { break };
            // Boxing these futures keeps the future of every run small.
            let deletion = if self.disposable {
                Box::pin(self.send_delete(&object, &permissions)).await
            } else {
                Box::pin(self.delete(&object, &permissions, false)).await
            };
            has_met_foreign |=
                matches!(deletion, Deletion::Left(LeftBecause::Foreign)) && tracker.is_current(&object);
            if tracker.record_deletion(queued, &object, &deletion)
                && let Deletion::Left(LeftBecause::Unreadable(_)) = deletion
            {
                self.sender.notices.push(format!(
                    "--max-objects does not hold for `{}`: its objects cannot be read, so nothing proves that they \
                     are the campaign's. Add a read of one to the seeds, or give --disposable.",
                    logged_operation(&object)
                ));
            }
        }
        has_met_foreign
    }

    /// Reads an object and compares it with its proof. If it has moved, its path and key are corrected.
    pub async fn examine(
        &self,
        object: &mut TrackedObject,
        permissions: &SeedPermissions,
    ) -> (Reading, Likeness) {
        let reading = self.inspector.read(object, &permissions.deletion(object)).await;
        let likeness = match &reading {
            Reading::Found(_) if object.has_unguessable_key() => Likeness::Proved,
            Reading::Found(contents) => object.likeness(contents, now_ms()),
            _ => {
                self.witnesses.borrow_mut().record_unread(object);
                return (reading, Likeness::Inconclusive);
            }
        };
        self.witnesses.borrow_mut().record(object, likeness);
        (reading, likeness)
    }

    /// Why the settings keep an object from being deleted, if they do.
    pub fn obstacle(&self, object: &TrackedObject, permissions: &SeedPermissions) -> Option<&'static str> {
        if object.lacks_pin() {
            Some("the value of a pin is not stored; give the same --pin as the run had")
        } else if !permissions.can_delete(object) {
            Some("the seed that deletes it is no longer known")
        } else if self.read_only || self.sender.exclusions.forbids_operation(&object.operation) {
            Some("--include, --exclude or --read-only forbids it")
        } else {
            None
        }
    }

    /// With `accepts_unproven`, an object is left only if it is seen to differ from ours.
    pub async fn delete(
        &self,
        object: &TrackedObject,
        permissions: &SeedPermissions,
        accepts_unproven: bool,
    ) -> Deletion {
        let left = |reason: &str, because| {
            debug!(operation = logged_operation(object), reason, "did not delete an object");
            Deletion::Left(because)
        };
        if let Some(reason) = self.obstacle(object, permissions) {
            return left(reason, LeftBecause::Rejected(reason.into()));
        }
        let (logged_key, mut object) = (&object.id, object.clone());
        let examined = self.examine(&mut object, permissions).await;
        let needs_proof = !accepts_unproven && !object.has_unguessable_key();
        let before = match examined {
            (Reading::Found(_), Likeness::Differs) => return left("it differs", LeftBecause::Foreign),
            // The objects created around it can vouch for its old key, but not for where a redirect leads.
            (Reading::Found(_), Likeness::Matches(_) | Likeness::Inconclusive)
                if needs_proof && object.id != *logged_key =>
            {
                return left("it has moved", LeftBecause::Moved(object.path));
            }
            (Reading::Found(_), likeness)
                if needs_proof && !self.is_ours(&object, likeness, permissions).await =>
            {
                return left("it has no proof", LeftBecause::Unproven);
            }
            (Reading::Found(contents), _) => contents,
            (Reading::Absent, _) => return Deletion::NotFound,
            (Reading::Postponed(why), _) => return left("its read failed", LeftBecause::Postponed(why)),
            (Reading::Unreadable(why) | Reading::Refused(why), _) if needs_proof => {
                return left("it cannot be read", LeftBecause::Unreadable(why));
            }
            (Reading::NotListed, _) if needs_proof => {
                return left("it is not listed", LeftBecause::Unreadable("its list does not show it".into()));
            }
            // A login that has expired may answer a delete with a success too.
            (Reading::Refused(why), _) if !accepts_unproven => {
                return match self.delete_unread(&object, permissions).await {
                    Deletion::Unverified => left(
                        "its read failed",
                        LeftBecause::Rejected(format!("the delete is not confirmed: {why}")),
                    ),
                    other => other,
                };
            }
            (Reading::Unreadable(_) | Reading::Refused(_) | Reading::NotListed, _) => {
                return self.delete_unread(&object, permissions).await;
            }
        };

        let sent = self.send_delete(&object, permissions).await;
        if let Deletion::Left(_) = sent {
            return sent;
        }
        let delete = permissions.deletion(&object);
        match (self.inspector.read(&mut object, &delete).await, sent) {
            (Reading::Found(_), Deletion::NotFound) => left(
                "its delete has no route",
                LeftBecause::Rejected("it exists, but its delete is not found".into()),
            ),
            (_, Deletion::NotFound) => Deletion::NotFound,
            (Reading::Absent | Reading::NotListed, _) => Deletion::Done,
            (Reading::Found(after), _) if after.has_changed_since(&before) => Deletion::Marked,
            (Reading::Found(_), _) => left("its delete had no effect", LeftBecause::Ignored),
            (Reading::Postponed(why), _) => left("its read failed", LeftBecause::Postponed(why)),
            (Reading::Unreadable(_) | Reading::Refused(_), _) => {
                self.confirm_by_repeating(&object, permissions).await
            }
        }
    }

    async fn is_ours(
        &self,
        object: &TrackedObject,
        likeness: Likeness,
        permissions: &SeedPermissions,
    ) -> bool {
        let tracker = self.tracker.get().and_then(Option::as_ref);
        // A run has read only older objects, and the service may have been wiped since.
        if let Some(tracker) = tracker
            && !self.witnesses.borrow().is_witness(object)
        {
            for mut successor in tracker.successors(object) {
                if let (_, Likeness::Differs) = self.examine(&mut successor, permissions).await {
                    return false;
                }
                if self.witnesses.borrow().is_witness(&successor) {
                    break;
                }
            }
        }
        let is_current = tracker.is_some_and(|tracker| tracker.is_current(object));
        self.witnesses.borrow().vouch_for(object, likeness, is_current)
    }

    async fn delete_unread(&self, object: &TrackedObject, permissions: &SeedPermissions) -> Deletion {
        match self.send_delete(object, permissions).await {
            Deletion::Unverified => self.confirm_by_repeating(object, permissions).await,
            other => other,
        }
    }

    /// Where no read can tell, a second delete that finds nothing shows that the first one worked.
    async fn confirm_by_repeating(&self, object: &TrackedObject, permissions: &SeedPermissions) -> Deletion {
        // Any other key may already belong to a new object.
        if object.has_unguessable_key()
            && let Deletion::NotFound = self.send_delete(object, permissions).await
        {
            return Deletion::Done;
        }
        Deletion::Unverified
    }

    /// Sends the delete alone, so its best result is [`Deletion::Unverified`].
    async fn send_delete(&self, object: &TrackedObject, permissions: &SeedPermissions) -> Deletion {
        let operation = logged_operation(object);
        let not_deleted = |reason: &str| {
            debug!(operation, reason, "did not delete an object");
            String::from(reason)
        };
        if let Some(reason) = self.obstacle(object, permissions) {
            return Deletion::Left(LeftBecause::Rejected(not_deleted(reason)));
        }
        let mut object = object.clone();
        for _ in 0..=MAX_REDIRECTS {
            let run = self.inspector.send(&permissions.deletion(&object)).await;
            let Some(exchange) = run.exchanges.first() else {
                let reason = if run.cut_short {
                    "the target is down"
                } else {
                    "--include, --exclude or a rule left it out"
                };
                return Deletion::Left(LeftBecause::Postponed(not_deleted(reason)));
            };
            if let Some(path) = self.inspector.redirected_path(&object, exchange) {
                let key = object.id.clone();
                object.move_to(path);
                if object.id != key && !object.has_unguessable_key() && !self.disposable {
                    debug!(operation, reason = "it has moved", "did not delete an object");
                    return Deletion::Left(LeftBecause::Moved(object.path));
                }
                continue;
            }
            let status = exchange.status();
            if StatusClass::ServerError.contains(status) && !is_transient(status) {
                let failed = &mut *self.failed.borrow_mut();
                failed.entry(object.operation.clone()).or_insert_with(|| Some(permissions.deletion(&object)));
            }
            let excerpt = || self.redactor.excerpt(exchange, &run);
            // A web application answers a form with a page, but so does a login that has expired.
            let is_page =
                object.operation.method() == "DELETE" && exchange.response.as_ref().is_ok_and(is_web_page);
            let is_known_route = !object.is_guess || self.has_deleted.borrow().contains(&object.operation);
            let (deletion, outcome) = match status {
                200..=299 | 303 if !is_page => {
                    self.has_deleted.borrow_mut().insert(object.operation.clone());
                    (Deletion::Unverified, "deleted an object")
                }
                404 | 410 if is_known_route => (Deletion::NotFound, "did not find an object to delete"),
                404 | 410 => {
                    let why = "not found, and the service may have no such operation".into();
                    (Deletion::Left(LeftBecause::Rejected(why)), "did not find an object to delete")
                }
                _ if is_transient(status) => {
                    (Deletion::Left(LeftBecause::Postponed(excerpt())), "postponed a delete")
                }
                _ => (Deletion::Left(LeftBecause::Rejected(excerpt())), "a delete was rejected"),
            };
            debug!(operation, status, "{outcome}");
            return deletion;
        }
        Deletion::Left(LeftBecause::Rejected(not_deleted("too many redirects")))
    }
}
