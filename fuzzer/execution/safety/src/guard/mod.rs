//! Judges each step just before it is sent, and learns from its response what the run owns.
//!
//! A step that names somebody else's object is amended if possible: it gets the ID of an object that its run has
//! created, or an unused ID. The amended step refers to the step that created the object, so it can be replayed.
//!
//! The rules are in `review` (IDs, hosts, pins and the login), `reach` (what else a write may affect) and `outgoing`
//! (references and recipients). `ownership` holds what one run has created, as learned from confirmed bindings in
//! `creation` and from names in `guess`. `history` holds what all runs of a client have shown.

mod creation;
mod draft;
mod evidence;
mod foreign;
mod guess;
mod history;
mod keys;
mod outgoing;
mod ownership;
mod reach;
mod repeats;
mod review;
mod user;

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use spanfuzz_api::{Binding, Effect, Model, OperationInfo, request};
use spanfuzz_ir::http::{Request, Response, succeeded};
use spanfuzz_ir::{Operation, Sequence, StatusClass, Step, StepFlag, Value};
use spanfuzz_redact::Redactor;
use tracing::debug;

use self::creation::SuccessfulRequest;
pub use self::creation::created_object;
use self::draft::Draft;
use self::guess::Guesser;
use self::history::History;
use self::outgoing::Recipients;
use self::ownership::PendingWrite;
pub use self::ownership::RunOwnership;
use self::reach::Reach;
use self::review::{Addressed, Review, Violation};
use crate::input::{Input, inputs};
use crate::name_cache::NameCache;
use crate::object::{Change, TrackedObject};
use crate::permissions::{PinnedFields, SeedPermissions, Trust};
use crate::reason::Reason;
use crate::routes::{self, WriteKind};
use crate::scan::Scan;
use crate::settings::Safety;
use crate::verb;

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
    history: RefCell<History>,
    /// The keys are the hashes of operations.
    write_kinds: RefCell<AHashMap<u64, WriteKind>>,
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
            history: RefCell::default(),
            write_kinds: RefCell::default(),
            predictions: RefCell::default(),
            read_profiles: RefCell::default(),
        }
    }

    /// The redactor knows the constants of the services' code, which are nobody's data.
    pub fn with_redactor(mut self, redactor: Redactor) -> Self {
        self.history.get_mut().foreign.redactor = redactor;
        self
    }

    /// Extends the permissions by seeds that have arrived during the campaign.
    pub fn add_seeds(&self, seeds: &[Sequence]) {
        if let Some(permissions) = &mut *self.permissions.borrow_mut() {
            Arc::make_mut(permissions).learn(seeds, Trust::NotGenerated, &mut self.names.borrow_mut());
            self.guesser.borrow_mut().forget_routes();
            self.write_kinds.borrow_mut().clear();
        }
    }

    /// The API model, which grows during the campaign.
    pub fn model(&self) -> &Rc<RefCell<Model>> {
        &self.model
    }

    pub fn permissions(&self) -> Option<Arc<SeedPermissions>> {
        self.permissions.borrow().clone()
    }

    /// Notes the values in a response's body, or in another node's, before mutators take them.
    pub fn add_foreign_values(&self, tree: &Value) {
        if !self.safety.disposable {
            self.history.borrow_mut().foreign.add(tree, &mut self.names.borrow_mut());
        }
    }

    /// Notes the texts that a service has searched through, before mutators take them.
    pub fn add_scanned_values(&self, values: &[&[u8]]) {
        if !self.safety.disposable {
            self.history.borrow_mut().foreign.add_scanned(values);
        }
    }

    pub fn admit(&self, run: &mut RunOwnership, step: &Step, bound: &Value) -> Verdict {
        run.pending = None;
        match self.judge(run, step, bound) {
            Ok(None) => Verdict::Send,
            Ok(Some(amended)) => Verdict::Amend(amended),
            Err(Violation { reason, detail }) => {
                debug!(operation = %step.operation, reason = reason.name(), detail, "withheld a step");
                Verdict::Withhold(reason)
            }
        }
    }

    /// Returns the step to send in its place, if it needs changes. Each set of rules sees the changes of those before.
    fn judge(&self, run: &mut RunOwnership, step: &Step, bound: &Value) -> Result<Option<Step>, Violation> {
        let names = &mut *self.names.borrow_mut();
        let permissions = self.permissions.borrow();
        let permissions = permissions.as_deref();
        let (operation, planned) = operation_and_inputs(step, bound, names, permissions);
        let mut scan = Scan::new(step, bound, &operation, names, permissions.map(|it| &it.id_fields));
        self.guesser.borrow().demote_fresh_numbers(&mut scan.mentions);
        let id = self.model.borrow_mut().register(step);
        let model = self.model.borrow();
        evidence::apply(&model, run, id, bound, &mut scan.mentions);
        let kind = self.write_kind(&operation, &model, permissions);

        let mut review = Review {
            safety: &self.safety,
            permissions,
            run,
            operation: &operation,
            scan: &scan,
            kind,
            is_recorded: step.recorded_status != 0,
            edits: Vec::new(),
            addressed: Addressed::default(),
        };
        review.check(&mut self.pinned.borrow_mut())?;
        review.check_user(&model, id, bound)?;
        let Review { mut edits, addressed, .. } = review;
        if permissions.is_some() && !self.safety.disposable && operation.effect != Effect::Read {
            edits.extend(keys::without_repeats(&model, id, &step.request, &scan));
        }
        let mut draft = Draft { step: Cow::Borrowed(step), bound: Cow::Borrowed(bound) };
        draft.apply(edits);

        if operation.effect == Effect::Read {
            run.reads.push((step.id, operation.kind));
        } else {
            if !run.is_dry_run {
                draft.check(&planned, &operation, names, |inputs| {
                    outgoing::require_resolved(step, &operation, inputs).map(|()| Vec::new())
                })?;
            }
            if let Some(permissions) = permissions {
                let (history, user, operation) = (self.history.borrow(), model.user(), &*operation);
                if !self.safety.disposable {
                    draft.check(&planned, operation, names, |inputs| {
                        let (foreign, repeats) = (&history.foreign, history.repeats.get(&operation.hash));
                        let addressed = &addressed;
                        let edits = Vec::new();
                        let mut reach = Reach {
                            permissions,
                            foreign,
                            repeats,
                            model: &model,
                            run,
                            operation,
                            request: &step.request,
                            kind,
                            addressed,
                            inputs,
                            edits,
                        };
                        reach.check().map(|()| reach.edits)
                    })?;
                }
                let recipients =
                    Recipients { permissions, pins: &self.safety.pins, user, operation, nonce: run.nonce };
                draft.check(&planned, operation, names, |inputs| recipients.edits(inputs))?;
            }
        }
        if let Cow::Owned(amended) = draft.step {
            return Ok(Some(amended));
        }
        run.pending = self.pending_write(&operation, kind, &scan, &planned, permissions);
        Ok(None)
    }

    /// Takes the place of [`Guard::admit`] for a step that has been judged before, such as an amended one.
    pub fn accept(&self, run: &mut RunOwnership, step: &Step, bound: &Value) {
        let names = &mut *self.names.borrow_mut();
        let permissions = self.permissions.borrow();
        let permissions = permissions.as_deref();
        let (operation, inputs) = operation_and_inputs(step, bound, names, permissions);
        let scan = Scan::new(step, bound, &operation, names, permissions.map(|it| &it.id_fields));
        let kind = self.write_kind(&operation, &self.model.borrow(), permissions);
        run.pending = self.pending_write(&operation, kind, &scan, &inputs, permissions);
    }

    fn write_kind(
        &self,
        operation: &OperationInfo,
        model: &Model,
        permissions: Option<&SeedPermissions>,
    ) -> WriteKind {
        let Some(permissions) = permissions else { return WriteKind::Action };
        if operation.effect == Effect::Read || self.safety.disposable {
            return WriteKind::Action;
        }
        let find = || routes::write_kind(operation, permissions);
        // A mutant may bring any verb, so those operations are not cached.
        if operation.has_verb {
            return find();
        }
        match *self.write_kinds.borrow_mut().entry(operation.hash).or_insert_with(find) {
            WriteKind::Call if model.is_creator(&operation.name) => WriteKind::Create,
            kind => kind,
        }
    }

    fn pending_write(
        &self,
        operation: &Arc<OperationInfo>,
        kind: WriteKind,
        scan: &Scan,
        inputs: &[Input],
        permissions: Option<&SeedPermissions>,
    ) -> Option<PendingWrite> {
        let mut pending = PendingWrite::new(operation, scan)?;
        if let Some(permissions) = permissions
            && !self.safety.disposable
        {
            self.history.borrow_mut().on_sending(&mut pending, kind, inputs, permissions);
        }
        Some(pending)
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
        let is_new = pending.as_ref().is_none_or(|pending| {
            self.history.borrow_mut().on_response(pending, response, &mut self.names.borrow_mut())
        });
        if !succeeded(response.status) || !is_new {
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
            run.writes.push(step.id);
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
        if run.pending.is_some() {
            run.writes.push(step.id);
        }
        if let Some(PendingWrite { operation, .. }) = run.pending.take()
            && operation.effect != Effect::Delete
            && !operation.returns_existing
        {
            run.creators.push((step.id, operation));
        }
    }
}

/// Returns a step's operation, with any verb in its body, and the inputs of a write.
fn operation_and_inputs<'a>(
    step: &'a Step,
    bound: &Value,
    names: &mut NameCache,
    permissions: Option<&SeedPermissions>,
) -> (Arc<OperationInfo>, Vec<Input<'a>>) {
    let operation = names.operation(step);
    if operation.effect == Effect::Read {
        return (operation, Vec::new());
    }
    let inputs = inputs(step, bound, &operation, names);
    let with_verb = permissions.and_then(|permissions| verb::operation_of(&operation, &inputs, permissions));
    (with_verb.map_or(operation, Arc::new), inputs)
}
