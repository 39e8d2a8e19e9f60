//! Learns from an accepted request, by the confirmed bindings, which objects it created, renamed or deleted.

use spanfuzz_api::{
    Binding, Model, Object as ApiObject, OperationId, Place, Segment, Source as ApiSource, request,
};
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Reference, Step, Value};

use super::visit::{Basis, Creation, Home, Owned, Pending, Source};
use super::{Change, Visit};
use crate::Object;

/// A request that the service has accepted.
pub struct Accepted<'a> {
    pub model: &'a Model,
    pub id: OperationId,
    pub step: &'a Step,
    pub bound: &'a Value,
    pub response: &'a Response,
}

/// The object that an exchange has created, as the request that deletes it, if the model knows both.
pub fn created_object(model: &Model, id: OperationId, bound: &Value, response: &Response) -> Option<Object> {
    let created = model.created(id, bound, response);
    home_of(model, id, &created).map(|(_, object)| object)
}

/// Several resources may address one object: `/users/{name}` and `/teams/{id}/members/{name}`. Only a delete of the one
/// that best matches the create removes the object. Returns its position, and the object.
fn home_of(model: &Model, id: OperationId, created: &[(ApiObject, &Binding)]) -> Option<(usize, Object)> {
    // The key of a session or a token may be a credential, which must not be written down.
    if model.operations()[id].grants {
        return None;
    }
    let related = created.iter().enumerate().filter(|(_, (_, binding))| binding.affinity > 0);
    let deletable =
        related.filter_map(|(position, (object, _))| Some((position, Object::bound(model, object)?)));
    deletable.max_by_key(|(position, _)| created[*position].1.affinity)
}

impl Accepted<'_> {
    /// `pending` is set for a write that kept to its route.
    pub fn learn(&self, visit: &mut Visit, pending: Option<&Pending>) -> Option<Change> {
        let is_creator = self.model.is_creator(&self.step.operation);
        if visit.created.is_empty() && !is_creator {
            return None;
        }
        let in_path = self.model.objects_in_path(self.id, self.bound);
        let is_on_own = in_path.iter().any(|object| visit.has_created(object));
        if is_on_own {
            visit.steps_on_own.push(self.step.id);
        }
        match pending {
            Some(pending) if is_creator => self.note_created(visit, Some(pending)),
            Some(_) => self.note_write(visit, in_path.last()?),
            // A read shows a new object only if it polls a task that the run has started.
            None if is_on_own && self.step.is_read() => self.note_created(visit, None),
            None => None,
        }
    }

    fn note_created(&self, visit: &mut Visit, pending: Option<&Pending>) -> Option<Change> {
        let mut created = self.model.created(self.id, self.bound, self.response);
        // Another run may have deleted an object that this one shares, so the service's word decides.
        let is_new = |object: &ApiObject| self.response.status == 201 || !visit.has_standing(object);
        created.retain(|(object, binding)| is_new(object) && self.chose_new_key(binding));
        let home = home_of(self.model, self.id, &created);
        for (position, (object, binding)) in created.into_iter().enumerate() {
            visit.owned.extend(self.stand_in(&object, binding, pending));
            let is_home = home.as_ref().is_some_and(|(home, _)| *home == position);
            let home = is_home.then(|| Home { binding: binding.clone(), response: self.response.clone() });
            visit.created.push(Creation { object, step: self.step.id, home });
            visit.steps_on_own.push(self.step.id);
        }
        home.map(|(_, object)| Change::Created(object))
    }

    /// A request that chooses the key may also overwrite an object that was there. It did not if the key was made
    /// anew, or if the service says that it has created something.
    fn chose_new_key(&self, binding: &Binding) -> bool {
        let Some(ApiSource::Exchange { place: Place::Request(part, name), .. }) = binding.sources.last()
        else {
            return true;
        };
        let node = request::node(&self.step.request, &self.model.operations()[self.id], *part, name);
        self.response.status == 201 || node.is_some_and(request::holds_fresh_value)
    }

    /// The object as a value that can take the place of another object's key.
    fn stand_in(&self, object: &ApiObject, binding: &Binding, pending: Option<&Pending>) -> Option<Owned> {
        let (resource, maker) = (&self.model.resources()[object.resource], &self.model.operations()[self.id]);
        let ([id], [ApiSource::Exchange { place, .. }]) = (&object.key[..], &binding.sources[..]) else {
            return None;
        };
        let segment =
            &self.model.operations()[*resource.operations.first()?].segments[resource.key[0].segment];
        let Segment::Variable { kind, .. } = segment else { return None };
        let source = match place {
            Place::Response(hops) => Source::Answer(Reference { step: self.step.id, hops: hops.clone() }),
            Place::Request(part, name) => {
                Source::Request(request::node(&self.step.request, maker, *part, name)?.clone())
            }
        };
        Some(Owned {
            id: id.clone(),
            kind: *kind,
            maker: maker.clone(),
            parents: pending.map(|pending| pending.ids[..pending.in_path].to_vec()).unwrap_or_default(),
            source,
            is_surely_new: true,
            basis: Basis::Binding,
            step: self.step.id,
        })
    }

    /// A write to an object of the run's own may have deleted or renamed it.
    fn note_write(&self, visit: &mut Visit, target: &ApiObject) -> Option<Change> {
        let is_target = |own: &&Creation| own.object.matches(target);
        let step = visit.created.iter().rfind(is_target)?.step;
        // The write may address the object through another resource than its home, by the same key.
        let is_home =
            |own: &&mut Creation| own.step == step && own.home.is_some() && own.object.key == target.key;
        let own = visit.created.iter_mut().find(is_home)?;
        let from = Object::bound(self.model, &own.object)?;
        if from.operation == self.step.operation {
            let is_deleted = self.response.status < 300;
            visit.deleted.extend(is_deleted.then_some(step));
            return is_deleted.then_some(Change::DeletedAt(from));
        }

        let Home { binding, response } = own.home.as_ref()?;
        own.object.key = self.model.key_after_write(
            &own.object,
            (binding, response),
            self.id,
            (self.bound, self.response),
        )?;
        Some(Change::Moved { from, to: Object::bound(self.model, &own.object)? })
    }
}
