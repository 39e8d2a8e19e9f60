//! Uses the model's confirmed bindings to learn which objects a successful request has created, renamed or deleted.

use spanfuzz_api::{Binding, Model, Object as ApiObject, OperationId, Place, Segment, Source, request};
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Reference, StatusClass, Step, Value};

use super::ownership::{
    CreatedObject, IdBasis, IdSource, OwnedId, PendingWrite, PrimaryBinding, RunOwnership,
};
use crate::object::{Change, TrackedObject};

/// A request that got a 2xx or 3xx response.
pub struct SuccessfulRequest<'a> {
    pub model: &'a Model,
    pub id: OperationId,
    pub step: &'a Step,
    pub bound: &'a Value,
    pub request: &'a Request,
    pub response: &'a Response,
}

/// The object that an exchange has created, if the model knows its key and how to delete it.
pub fn created_object(
    model: &Model,
    id: OperationId,
    bound: &Value,
    response: &Response,
) -> Option<TrackedObject> {
    let created = model.created(id, bound, response);
    primary_object(model, id, &created).map(|(_, object)| object)
}

/// Several resources may address one object: `/users/{name}` and `/teams/{id}/members/{name}`. Only a delete through
/// the one that best matches the create removes the object. Returns its position in `created`, and the object.
fn primary_object(
    model: &Model,
    id: OperationId,
    created: &[(ApiObject, &Binding)],
) -> Option<(usize, TrackedObject)> {
    // The key of a session or a token may be a credential, which must not be stored.
    if model.operations()[id].issues_credential {
        return None;
    }
    let related = created.iter().enumerate().filter(|(_, (_, binding))| binding.affinity > 0);
    let deletable = related
        .filter_map(|(position, (object, _))| Some((position, TrackedObject::from_model(model, object)?)));
    deletable.max_by_key(|(position, _)| created[*position].1.affinity)
}

impl SuccessfulRequest<'_> {
    /// `pending` is set for a write whose method and path still belong to its operation.
    pub fn learn(&self, run: &mut RunOwnership, pending: Option<&PendingWrite>) -> Option<Change> {
        let is_creator = self.model.is_creator(&self.step.operation);
        if run.created.is_empty() && !is_creator {
            return None;
        }
        let in_path = self.model.objects_in_path(self.id, self.bound);
        let is_on_own = in_path.iter().any(|object| run.has_created(object));
        if is_on_own {
            run.steps_on_own.push(self.step.id);
        }
        match pending {
            Some(pending) if is_creator => self.learn_created(run, Some(pending)),
            Some(_) => self.learn_write(run, in_path.last()?),
            // A read shows a new object only if it polls a task that the run has started.
            None if is_on_own && self.step.is_read() => self.learn_created(run, None),
            None => None,
        }
    }

    fn learn_created(&self, run: &mut RunOwnership, pending: Option<&PendingWrite>) -> Option<Change> {
        let mut created = self.model.created(self.id, self.bound, self.response);
        // Another run may have deleted an object that this one shares, so a 201 always counts as a new object.
        let is_new = |object: &ApiObject| self.response.status == 201 || !run.still_has(object);
        created.retain(|(object, binding)| is_new(object) && self.chose_new_key(binding));
        let primary = primary_object(self.model, self.id, &created);
        for (position, (object, binding)) in created.into_iter().enumerate() {
            run.ids.extend(self.owned_id(&object, binding, pending));
            let is_primary = primary.as_ref().is_some_and(|(primary, _)| *primary == position);
            let primary = is_primary
                .then(|| PrimaryBinding { binding: binding.clone(), response: self.response.clone() });
            run.created.push(CreatedObject { object, step: self.step.id, primary });
            run.steps_on_own.push(self.step.id);
        }
        primary.map(|(_, object)| Change::Created(object))
    }

    /// A request that chooses the key may overwrite an existing object. It has not done so if the key is a fresh
    /// value, or if the service returned 201.
    fn chose_new_key(&self, binding: &Binding) -> bool {
        let Some(Source::Exchange { place: Place::Request(part, name), .. }) = binding.sources.last() else {
            return true;
        };
        let node = request::node(&self.step.request, &self.model.operations()[self.id], *part, name);
        self.response.status == 201 || node.is_some_and(request::holds_fresh_value)
    }

    /// The object's ID, for use in place of a foreign one. An object whose key has several slots has none.
    fn owned_id(
        &self,
        object: &ApiObject,
        binding: &Binding,
        pending: Option<&PendingWrite>,
    ) -> Option<OwnedId> {
        let resource = &self.model.resources()[object.resource];
        let creator = &self.model.operations()[self.id];
        let ([id], [Source::Exchange { place, .. }]) = (&object.key[..], &binding.sources[..]) else {
            return None;
        };
        let segment =
            &self.model.operations()[*resource.operations.first()?].segments[resource.key[0].segment];
        let Segment::Variable { kind, .. } = segment else { return None };
        let source = match place {
            Place::Response(hops) => IdSource::Response(Reference { step: self.step.id, hops: hops.clone() }),
            Place::Request(part, name) => {
                IdSource::Request(request::node(&self.step.request, creator, *part, name)?.clone())
            }
        };
        Some(OwnedId {
            id: id.clone(),
            kind: *kind,
            creator: creator.clone(),
            parents: pending.map(|pending| pending.path_ids().to_vec()).unwrap_or_default(),
            source,
            is_surely_new: true,
            basis: IdBasis::Binding,
            step: self.step.id,
        })
    }

    /// A write to one of the run's own objects may have deleted or renamed it.
    fn learn_write(&self, run: &mut RunOwnership, target: &ApiObject) -> Option<Change> {
        let step = run.created.iter().rfind(|own| own.object.matches(target))?.step;
        // The write may address the object through a resource other than its primary one, by the same key.
        let is_primary = |own: &&mut CreatedObject| {
            own.step == step && own.primary.is_some() && own.object.key == target.key
        };
        let own = run.created.iter_mut().find(is_primary)?;
        let from = TrackedObject::from_model(self.model, &own.object)?;
        if from.operation == self.step.operation {
            if !StatusClass::Success.contains(self.response.status) {
                return None;
            }
            run.deleted.push(step);
            return Some(Change::Deleted(from));
        }

        let PrimaryBinding { binding, response } = own.primary.as_ref()?;
        own.object.key =
            self.model.renamed_key(&own.object, binding, response, self.id, self.bound, self.response)?;
        Some(Change::Renamed { from, to: TrackedObject::from_model(self.model, &own.object)? })
    }
}
