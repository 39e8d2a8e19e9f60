//! Guesses what a successful write has created or deleted, from the names in its request and its response.

use ahash::{AHashMap, AHashSet};
use spanfuzz_api::guess::{self, Created, as_id};
use spanfuzz_api::shape::{is_unique, starts_as_number};
use spanfuzz_api::{Effect, OperationInfo};
use spanfuzz_ir::{Reference, Value};

use super::creation::SuccessfulRequest;
use super::ownership::{IdBasis, IdSource, OwnedId, PendingWrite, RunOwnership};
use crate::deleter::DeleteRoute;
use crate::name_cache::NameCache;
use crate::object::{Change, TrackedObject};
use crate::permissions::{Fact, SeedPermissions};
use crate::scan::{Mention, Origin};

/// The keys of its maps are the hashes of operations and of kinds.
#[derive(Default)]
pub struct Guesser {
    /// The operations that have returned 201. When one of them returns 200, the object existed before.
    returns_201: AHashSet<u64>,
    /// Whether the objects of a kind have numeric IDs, going by the first that was created.
    has_numeric_ids: AHashMap<u64, bool>,
    /// How to delete the objects of a kind that an operation creates.
    routes: AHashMap<(u64, u64), Option<DeleteRoute>>,
}

impl Guesser {
    pub fn forget_routes(&mut self) {
        self.routes.clear();
    }

    /// Where IDs are numbers, a lenient service reads the fresh value `9-637123` as 9, so it counts as a literal.
    pub fn demote_fresh_numbers(&self, mentions: &mut [Mention]) {
        for mention in mentions {
            if mention.origin == Origin::Fresh
                && starts_as_number(&mention.id)
                && !mention.id.iter().all(u8::is_ascii_digit)
                && self.has_numeric_ids.get(&mention.kind.0) == Some(&true)
            {
                mention.origin = Origin::Literal;
            }
        }
    }

    pub fn learn(
        &mut self,
        run: &mut RunOwnership,
        exchange: &SuccessfulRequest,
        write: &PendingWrite,
        names: &mut NameCache,
        permissions: Option<&SeedPermissions>,
    ) -> Option<Change> {
        let SuccessfulRequest { model, step, request, response, .. } = *exchange;
        let operation = &write.operation;
        if operation.effect == Effect::Delete {
            return learn_deletion(run, write);
        }
        let is_201 = response.status == 201;
        if is_201 {
            self.returns_201.insert(operation.hash);
        } else if operation.returns_existing || self.returns_201.contains(&operation.hash) {
            return None;
        }

        // Find the ID of the new object, in the response or else in the request.
        let adds = operation.effect == Effect::Create || is_201;
        let mut created = if adds {
            guess::created(operation, response, &mut |name| names.key(name).field)
        } else {
            Created::default()
        };
        let chosen = write.chosen_name.as_ref().filter(|name| name.is_fresh || is_201);
        let (id, kind, source) = if let Some(found) = created.own.take() {
            // A write to an existing object echoes the ID that it was given.
            // The route of a call with a verb says nothing about kinds.
            let is_same_kind = |kind| kind == found.kind || operation.has_verb;
            let is_echo =
                write.ids.iter().any(|(kind, id)| *id == found.id && (is_same_kind(*kind) || is_unique(id)));
            if is_echo && chosen.is_none_or(|name| name.text != found.id) {
                return None;
            }
            (found.id, found.kind, IdSource::Response(Reference { step: step.id, hops: found.hops }))
        } else if let Some(name) = chosen
            && let Some(id) = as_id(&Value::Text(name.text.clone()))
            && let Some(node) = step.request.at(&name.position)
        {
            (id, operation.kind, IdSource::Request(node.clone()))
        } else {
            if adds {
                run.creators.push((step.id, operation.clone()));
            }
            return (operation.creates || is_201).then_some(Change::CreatedUndeletable);
        };

        // The ID is new to the run, unless a binding has just found it in this same step.
        let is_same = |own: &OwnedId| own.id == id && own.kind == kind && !run.deleted.contains(&own.step);
        if run.ids.iter().any(|own| is_same(own) && !(own.basis == IdBasis::Binding && own.step == step.id)) {
            return None;
        }
        let is_untracked_binding = run.primary_object_of(step.id).is_none() && run.ids.iter().any(is_same);
        let basis = if model.is_creator(&step.operation) && !is_untracked_binding {
            IdBasis::GuessForFields
        } else {
            IdBasis::Guess
        };
        self.has_numeric_ids.entry(kind.0).or_insert(id.iter().all(u8::is_ascii_digit));

        // Find the request that deletes the object.
        let parents = write.path_ids().to_vec();
        let is_put = operation.method() == "PUT" && parents.last().is_some_and(|(_, last)| *last == id);
        let is_object = operation.creates || is_201 || is_put;
        let find_route = || permissions.and_then(|it| it.deleters.route(operation, kind, &it.id_fields));
        let route = self.routes.entry((operation.hash, kind.0)).or_insert_with(find_route);
        let mut object = route.as_ref().and_then(|route| route.object(&id, &created, &parents));
        let is_post =
            is_object && operation.method() == "POST" && (is_201 || matches!(source, IdSource::Response(_)));
        if operation.issues_credential {
            // The key of a session or a token may be a credential, which must not be stored.
            object = None;
        } else if object.is_none()
            && operation.is_http
            && (is_put || is_post)
            && (created.location.is_some() || !would_describe_delete(permissions, operation))
        {
            object = TrackedObject::guessed(operation, request.path(), &id, created.location.as_deref());
        }

        let is_surely_new = is_object || parents.is_empty();
        run.creators.push((step.id, operation.clone()));
        run.ids.push(OwnedId {
            id,
            kind,
            creator: operation.clone(),
            parents,
            source,
            is_surely_new,
            basis,
            step: step.id,
        });
        object.map(Change::ProbablyCreated).or(is_object.then_some(Change::CreatedUndeletable))
    }
}

fn learn_deletion(
    run: &mut RunOwnership,
    PendingWrite { operation, ids, .. }: &PendingWrite,
) -> Option<Change> {
    if !operation.deletes {
        return None;
    }
    let (_, id) = ids.iter().rfind(|(kind, _)| *kind == operation.kind)?;
    let own = run
        .ids
        .iter()
        .rfind(|own| own.id == *id && own.kind == operation.kind && own.basis == IdBasis::Guess)?;
    run.deleted.push(own.step);
    Some(Change::DeletedId(id.clone()))
}

/// Whether a description has the operation and lists deletes. It would then list one for the operation's objects.
fn would_describe_delete(permissions: Option<&SeedPermissions>, operation: &OperationInfo) -> bool {
    permissions.is_some_and(|it| it.contains(Fact::Described(operation)) && it.deleters.has_described())
}
