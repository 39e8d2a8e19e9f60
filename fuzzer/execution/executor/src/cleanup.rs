//! Deletes the objects that a campaign has created: during a run to stay under the cap, and for `spanfuzz cleanup`.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use spanfuzz_agents::TraceWait;
use spanfuzz_ir::bind::bind;
use spanfuzz_ir::{Codec, Part, Step, Value, is_transient_rejection};
use spanfuzz_observation::{Exchange, Observation};
use spanfuzz_safety::{CleanupConfig, Guard, SeedPermissions, TrackedObject};
use tracing::debug;

use crate::deletion::{Deletion, logged_operation};
use crate::options::ExecOptions;
use crate::redact::Redactor;
use crate::sender::{BoundStep, RunInProgress, Sender};
use crate::setup::Setup;
use crate::tracker::ObjectTracker;
use crate::values::{LiveValues, Nonces};

/// Before it starts, a run deletes at most this many objects, plus one for each of its steps.
const MAX_DELETES_PER_RUN: usize = 8;
/// A renamed object may be reached through this many redirects.
const MAX_REDIRECTS: usize = 3;

pub struct Cleanup {
    config: Option<CleanupConfig>,
    /// The first target's host and port.
    authority: String,
    read_only: bool,
    guard: Rc<Guard>,
    sender: Rc<Sender>,
    redactor: Redactor,
    nonces: Nonces,
    tracker: OnceCell<Option<Rc<ObjectTracker>>>,
}

impl Cleanup {
    pub fn new(setup: &Setup, guard: Rc<Guard>, sender: Rc<Sender>, redactor: Redactor) -> Self {
        Self {
            config: setup.safety.cleanup.clone(),
            authority: setup.target.authority().into(),
            read_only: setup.safety.read_only,
            guard,
            sender,
            redactor,
            nonces: Nonces::new(),
            tracker: OnceCell::new(),
        }
    }

    /// The first run opens the tracker, so that a check of the set-up does not write to the out folder.
    pub fn tracker(&self) -> Option<&Rc<ObjectTracker>> {
        let open = || {
            let opened =
                ObjectTracker::new(self.config.as_ref()?, &self.authority, &*self.guard.permissions()?);
            if let Err(error) = &opened {
                self.sender.notices.push(format!("{error}; the objects of this run are not tracked"));
            }
            opened.ok().map(Rc::new)
        };
        self.tracker.get_or_init(open).as_ref()
    }

    /// Brings the object log up to date, if it is open, and reports a failure to write it.
    pub fn save(&self) {
        let Some(Some(tracker)) = self.tracker.get() else { return };
        tracker.apply_bindings(&self.guard.model().borrow(), &self.redactor);
        if let Err(error) = tracker.save() {
            self.sender.notices.push(format!("{error}; `spanfuzz cleanup` will miss some objects"));
        }
    }

    /// Deletes the oldest objects over the cap, before a run of this many steps.
    pub async fn make_room(&self, steps: usize) {
        let Some(tracker) = self.tracker() else { return };
        tracker.apply_bindings(&self.guard.model().borrow(), &self.redactor);
        for _ in 0..MAX_DELETES_PER_RUN + steps {
            let Some((queued, object)) = tracker.take_surplus() else { return };
            let Some(permissions) = self.guard.permissions() else { return };
            // Boxing this future keeps the future of every run small.
            let deletion = Box::pin(self.delete(&object, &permissions)).await;
            tracker.record_deletion(queued, &object, &deletion);
        }
    }

    pub async fn delete(&self, object: &TrackedObject, permissions: &SeedPermissions) -> Deletion {
        let operation = logged_operation(object);
        let not_deleted = |reason: &str| {
            debug!(operation, reason, "did not delete an object");
            String::from(reason)
        };
        if !permissions.can_delete(object) {
            return Deletion::Rejected(not_deleted("the seed that deletes it is no longer known"));
        }
        if self.read_only || self.sender.exclusions.excludes_operation(&object.operation) {
            return Deletion::Rejected(not_deleted("--exclude or --read-only forbids it"));
        }
        let mut object = object.clone();
        for _ in 0..=MAX_REDIRECTS {
            let run = self.send(permissions.deletion(&object)).await;
            if run.cut_short {
                return Deletion::Postponed(not_deleted("the target is down"));
            }
            let Some(exchange) = run.exchanges.first() else {
                return Deletion::Postponed(not_deleted("--include, --exclude or a rule left it out"));
            };
            let status = exchange.status();
            let (deletion, outcome) = match status {
                200..=299 | 303 => (Deletion::Done, "deleted an object"),
                301 | 302 | 307 | 308 if let Some(path) = self.redirected_path(&object, exchange) => {
                    object.path = path;
                    continue;
                }
                404 | 410 => (Deletion::NotFound, "did not find an object to delete"),
                _ if matches!(status, 0 | 502..=504) || is_transient_rejection(status) => {
                    (Deletion::Postponed(self.redactor.excerpt(exchange, &run)), "postponed a delete")
                }
                _ => (Deletion::Rejected(self.redactor.excerpt(exchange, &run)), "a delete was rejected"),
            };
            debug!(operation, status, "{outcome}");
            return deletion;
        }
        Deletion::Rejected(not_deleted("too many redirects"))
    }

    /// Our own deletes do not pass the guard, and their traces are not awaited.
    async fn send(&self, step: Step) -> Observation {
        let mut progress =
            RunInProgress::new(1, ExecOptions { trace_wait: TraceWait::Quick, ..ExecOptions::THOROUGH });
        let values = LiveValues { run: &progress.run, nonce: self.nonces.next(), lease: None, loan: None };
        let bound = bind(&step.request, &values);
        self.sender.send(&BoundStep { step: Cow::Owned(step), bound, is_matched: true }, &mut progress).await;
        progress.run
    }

    /// The path that a redirect gives for a renamed object, if that is a path of the same operation.
    fn redirected_path(&self, object: &TrackedObject, exchange: &Exchange) -> Option<String> {
        let location = Codec::Url.decode(exchange.response.as_ref().ok()?.header("location")?)?;
        let full_path = location.field("path")?.to_text().to_string();
        // The target's URL may have a path of its own, which comes before the operation's.
        let start = full_path.rmatch_indices('/').nth(object.path.matches('/').count().checked_sub(1)?)?.0;
        let path = &full_path[start..];
        let method = Value::Text(exchange.request.method.clone());
        let request = Value::map([(Part::Method.name(), method), (Part::Path.name(), Value::text(path))]);
        let model = self.guard.model().borrow();
        let own = model.id_of(&object.operation)?;
        (model.route(&request, Some(own)) == Some(own)).then(|| path.into())
    }
}
