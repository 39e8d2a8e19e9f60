//! Learns from the answer to a write what it has made or deleted.

use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Reference, Step, Text, Value};

use super::visit::{Owned, Pending, Source};
use super::{Guard, Visit};
use crate::Object;
use crate::made::{self, Answer, as_id};
use crate::operation::Effect;
use crate::shape::is_unique;

const CREATED: u16 = 201;

#[derive(Debug, PartialEq)]
pub enum Change {
    Made(Object),
    /// Something that we have no way to delete.
    MadeLasting,
    /// The object of this ID, which the run had made.
    Deleted(Text),
}

impl Guard {
    /// For the step that was last admitted.
    pub fn learn(
        &self,
        visit: &mut Visit,
        step: &Step,
        request: &Request,
        response: &Response,
    ) -> Option<Change> {
        let pending = visit.pending.take().filter(|_| (200..400).contains(&response.status))?;
        let operation = &pending.operation;
        if operation.effect == Effect::Remove {
            let (_, id) = pending.ids.iter().rfind(|(kind, _)| *kind == operation.kind)?;
            let is_own = visit.owned.iter().any(|own| own.id == *id && own.kind == operation.kind);
            return (is_own && operation.deletes).then(|| Change::Deleted(id.clone()));
        }
        let is_announced = response.status == CREATED;
        let announcers = &mut *self.announcers.borrow_mut();
        if is_announced {
            announcers.insert(operation.hash);
        } else if operation.finds || announcers.contains(&operation.hash) {
            return None;
        }

        let adds = operation.effect == Effect::Add || is_announced;
        let mut answer = Answer::default();
        if adds {
            answer = made::read(operation, response, &mut self.lexicon.borrow_mut());
        }
        let is_chosen =
            |id: &Text| pending.name.as_ref().is_some_and(|name| name.0 == *id && (name.2 || is_announced));
        let (id, kind, source) = match answer.own.take() {
            // A write to an object answers with the ID that it was given.
            Some(own) if is_echo(&pending, &own) && !is_chosen(&own.id) => return None,
            Some(own) => (own.id, own.kind, Source::Answer(Reference { step: step.id, hops: own.hops })),
            None => {
                let name = pending.name.as_ref().filter(|name| is_chosen(&name.0));
                let name = name
                    .and_then(|(id, at, _)| Some((as_id(&Value::Text(id.clone()))?, step.request.at(at)?)));
                let Some((id, node)) = name else {
                    visit.makers.extend(adds.then(|| (step.id, operation.clone())));
                    return (operation.creates || is_announced).then_some(Change::MadeLasting);
                };
                (id, operation.kind, Source::Request(node.clone()))
            }
        };
        if visit.owned.iter().any(|own| own.id == id && own.kind == kind) {
            return None;
        }
        self.numbered.borrow_mut().entry(kind.0).or_insert(id.iter().all(u8::is_ascii_digit));

        let parents = pending.ids[..pending.in_path].to_vec();
        let is_put = operation.method == "PUT" && parents.last().is_some_and(|last| last.1 == id);
        let is_object = operation.creates || is_announced || is_put;
        let known = self.way_to_delete(operation, kind).and_then(|way| way.object(&id, &answer, &parents));
        let is_given = is_announced || matches!(source, Source::Answer(_));
        let may_guess =
            operation.is_http && (is_put || (is_object && is_given && operation.method == "POST"));
        let is_surely_new = is_object || parents.is_empty();
        let guess = || Object::guessed(operation, request.path(), &id, answer.location.as_deref());
        let object = known.or_else(|| may_guess.then(guess).flatten()).filter(|_| !operation.grants);
        visit.makers.push((step.id, operation.clone()));
        visit.owned.push(Owned { id, kind, maker: operation.clone(), parents, source, is_surely_new });
        object.map(Change::Made).or(is_object.then_some(Change::MadeLasting))
    }

    /// In a rehearsal, takes the step that was last admitted to have succeeded.
    pub fn assume_success(&self, visit: &mut Visit, step: &Step) {
        let adds = |pending: &Pending| pending.operation.effect != Effect::Remove && !pending.operation.finds;
        visit.makers.extend(visit.pending.take().filter(adds).map(|pending| (step.id, pending.operation)));
    }
}

fn is_echo(pending: &Pending, own: &made::Found) -> bool {
    pending.ids.iter().any(|(kind, id)| *id == own.id && (*kind == own.kind || is_unique(id)))
}
