//! Judges each step just before it is sent, and learns from its response what the run owns.
//!
//! A step that names somebody else's object is amended if possible: it gets the ID of an object that its run has
//! created, or an unused ID. The amended step refers to the step that created the object, so it can be replayed.
//!
//! `review` holds the rules, and `ownership` what one run has created. Ownership is learned from confirmed bindings in
//! `creation`, and from names in `guess`.

mod creation;
mod evidence;
mod guess;
mod ownership;
mod review;
mod user;

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use spanfuzz_api::{Binding, Effect, Model, request};
use spanfuzz_ir::http::{Request, Response, succeeded};
use spanfuzz_ir::{Operation, Sequence, StatusClass, Step, StepFlag, Value};
use tracing::debug;

use self::creation::SuccessfulRequest;
pub use self::creation::created_object;
use self::guess::Guesser;
use self::ownership::PendingWrite;
pub use self::ownership::RunOwnership;
use self::review::{Review, Violation};
use crate::name_cache::NameCache;
use crate::object::{Change, TrackedObject};
use crate::permissions::{PinnedFields, SeedPermissions};
use crate::reason::Reason;
use crate::scan::Scan;
use crate::settings::Safety;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Send,
    /// Send this step instead.
    Amend(Step),
    Withhold(Reason),
}

/// In all its methods, `bound` is the step's tree with its live values.
pub struct Guard {
    safety: Safety,
    model: Rc<RefCell<Model>>,
    permissions: RefCell<Option<Arc<SeedPermissions>>>,
    names: RefCell<NameCache>,
    pinned: RefCell<PinnedFields>,
    guesser: RefCell<Guesser>,
    /// For each operation, how the key of the object that it creates follows from its request, if it does.
    predictions: RefCell<AHashMap<Operation, Option<Binding>>>,
    /// The profile operations whose response has been searched for the logged-in user.
    read_profiles: RefCell<AHashSet<Operation>>,
}

impl Guard {
    pub fn new(safety: &Safety) -> Self {
        Self {
            safety: safety.clone(),
            model: Rc::new(RefCell::new((*safety.model).clone())),
            permissions: safety.permissions.clone().into(),
            names: NameCache::new(&safety.pins, &safety.model).into(),
            pinned: safety.permissions.as_ref().map(|it| it.pinned.clone()).unwrap_or_default().into(),
            guesser: RefCell::default(),
            predictions: RefCell::default(),
            read_profiles: RefCell::default(),
        }
    }

    /// Extends the permissions by seeds that have arrived during the campaign.
    pub fn add_seeds(&self, seeds: &[Sequence]) {
        if let Some(permissions) = &mut *self.permissions.borrow_mut() {
            Arc::make_mut(permissions).learn(seeds, &mut self.names.borrow_mut());
            self.guesser.borrow_mut().forget_routes();
        }
    }

    /// The API model, which grows during the campaign.
    pub fn model(&self) -> &Rc<RefCell<Model>> {
        &self.model
    }

    pub fn permissions(&self) -> Option<Arc<SeedPermissions>> {
        self.permissions.borrow().clone()
    }

    pub fn admit(&self, run: &mut RunOwnership, step: &Step, bound: &Value) -> Verdict {
        let names = &mut *self.names.borrow_mut();
        let permissions = self.permissions.borrow();
        let permissions = permissions.as_deref();
        let operation = names.operation(step);
        let mut scan = Scan::new(step, bound, &operation, names, permissions.map(|it| &it.id_fields));
        self.guesser.borrow().demote_fresh_numbers(&mut scan.mentions);
        let id = self.model.borrow_mut().register(step);
        let model = self.model.borrow();
        evidence::apply(&model, run, id, bound, &mut scan.mentions);
        run.pending = None;

        let mut review = Review {
            safety: &self.safety,
            permissions,
            run,
            operation: &operation,
            scan: &scan,
            edits: Vec::new(),
        };
        let checked = review.check(step, &mut self.pinned.borrow_mut());
        if let Err(Violation { reason, detail }) = checked.and_then(|()| review.check_user(&model, id, bound))
        {
            debug!(operation = %step.operation, reason = reason.name(), detail, "withheld a step");
            return Verdict::Withhold(reason);
        }
        let edits = review.edits;
        if edits.is_empty() {
            run.pending = PendingWrite::new(&operation, &scan);
            return Verdict::Send;
        }
        let mut amended = step.clone();
        for edit in edits {
            debug!(operation = %step.operation, detail = edit.detail, "amended a step");
            if let Some(node) = amended.request.edit(&edit.position) {
                *node = edit.value;
            }
        }
        Verdict::Amend(amended)
    }

    /// Takes the place of [`Guard::admit`] for a step that has been judged before, such as an amended one.
    pub fn accept(&self, run: &mut RunOwnership, step: &Step, bound: &Value) {
        let names = &mut *self.names.borrow_mut();
        let permissions = self.permissions.borrow();
        let operation = names.operation(step);
        let scan = Scan::new(step, bound, &operation, names, permissions.as_ref().map(|it| &it.id_fields));
        run.pending = PendingWrite::new(&operation, &scan);
    }

    /// The object that a step is about to create, if its key is known without the response.
    pub fn predict(&self, step: &Step, bound: &Value) -> Option<TrackedObject> {
        let predictions = self.predictions.borrow();
        let binding = predictions.get(&step.operation)?.as_ref()?;
        let model = self.model.borrow();
        TrackedObject::from_model(
            &model,
            &model.predict(binding, model.id_of(&step.operation)?, step, bound)?,
        )
    }

    /// Learns from the response to the step that was last admitted.
    pub fn learn(
        &self,
        run: &mut RunOwnership,
        step: &Step,
        bound: &Value,
        request: &Request,
        response: &Response,
    ) -> Option<Change> {
        let pending = run.pending.take();
        if !succeeded(response.status) {
            return None;
        }
        let id = self.model.borrow_mut().register(step);
        // Each profile is read once. The second user's profile does not describe the campaign's own login.
        if StatusClass::Success.contains(response.status)
            && step.is_read()
            && self.model.borrow().operations()[id].is_profile
            && !StepFlag::SecondUser.is_set(&step.request)
            && self.read_profiles.borrow_mut().insert(step.operation.clone())
        {
            self.model.borrow_mut().learn_user_from_profile(response);
        }
        if pending.is_some() {
            let texts = request::fresh_values(step, bound).into_iter().map(|fresh| fresh.sent.to_text());
            run.fresh.extend(
                texts.filter(|text| Value::number(text).is_none()).map(|text| text.to_ascii_lowercase()),
            );
        }

        let model = self.model.borrow();
        let exchange = SuccessfulRequest { model: &model, id, step, bound, request, response };
        let confirmed = exchange.learn(run, pending.as_ref());
        if let Some(primary) = run.primary_object_of(step.id)
            && let Entry::Vacant(entry) = self.predictions.borrow_mut().entry(step.operation.clone())
        {
            entry.insert(model.binding_from_request(id, bound, primary));
        }
        let guessed = pending.and_then(|pending| {
            let permissions = self.permissions.borrow();
            self.guesser.borrow_mut().learn(
                run,
                &exchange,
                &pending,
                &mut self.names.borrow_mut(),
                permissions.as_deref(),
            )
        });
        confirmed.or(guessed)
    }

    /// In a dry run, assumes that the step which was last admitted has succeeded.
    pub fn assume_success(&self, run: &mut RunOwnership, step: &Step) {
        if let Some(PendingWrite { operation, .. }) = run.pending.take()
            && operation.effect != Effect::Delete
            && !operation.returns_existing
        {
            run.creators.push((step.id, operation));
        }
    }
}
