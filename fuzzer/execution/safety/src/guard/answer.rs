//! Learns from the answer to a write what it has made or deleted.

use std::collections::hash_map::Entry;

use spanfuzz_api::guess::{self, Created, as_id};
use spanfuzz_api::shape::is_unique;
use spanfuzz_api::{Effect, request};
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Reference, Step, StepFlag, Text, Value};

use super::creation::Accepted;
use super::visit::{Basis, Owned, Pending, Source};
use super::{Guard, Visit};
use crate::Object;

const CREATED: u16 = 201;

#[derive(Debug, PartialEq)]
pub enum Change {
    /// An object that a confirmed binding shows.
    Created(Object),
    /// An object that the names in the response suggest.
    Made(Object),
    /// Something that we have no way to delete.
    MadeLasting,
    /// The object of this ID, which the run had made.
    Deleted(Text),
    /// The object that this request deletes, which the run had made.
    DeletedAt(Object),
    /// An object that the run had made has another key now.
    Moved { from: Object, to: Object },
}

impl Guard {
    /// For the step that was last admitted. `bound` is its tree with the live values.
    pub fn learn(
        &self,
        visit: &mut Visit,
        step: &Step,
        bound: &Value,
        request: &Request,
        response: &Response,
    ) -> Option<Change> {
        let pending = visit.pending.take();
        if !(200..400).contains(&response.status) {
            return None;
        }
        let id = self.model.borrow_mut().register(step);
        if response.status < 300 && step.is_read() && self.model.borrow().operations()[id].is_profile {
            self.learn_user(step, response);
        }
        if pending.is_some() {
            let texts = request::fresh_values(step, bound).into_iter().map(|fresh| fresh.sent.to_text());
            visit.fresh.extend(
                texts.filter(|text| Value::number(text).is_none()).map(|text| text.to_ascii_lowercase()),
            );
        }

        let model = self.model.borrow();
        let exchange = Accepted { model: &model, id, step, bound, response };
        let known = exchange.learn(visit, pending.as_ref());
        if let Some(home) = visit.created.iter().find(|own| own.step == step.id && own.home.is_some())
            && let Entry::Vacant(entry) = self.predictions.borrow_mut().entry(step.operation.clone())
        {
            entry.insert(model.binding_from_request(id, bound, &home.object));
        }
        let basis = if model.is_creator(&step.operation) { Basis::GuessBesideBinding } else { Basis::Guess };
        let guessed = pending.and_then(|it| self.guess_change(visit, step, &it, (request, response), basis));
        known.or(guessed)
    }

    /// The object that a step is about to create, if its key can be told without the response.
    pub fn predict(&self, step: &Step, bound: &Value) -> Option<Object> {
        let (predictions, model) = (self.predictions.borrow(), self.model.borrow());
        let binding = predictions.get(&step.operation)?.as_ref()?;
        Object::bound(&model, &model.predict(binding, model.id_of(&step.operation)?, step, bound)?)
    }

    /// Reads each profile once. A second user's is not the campaign's own.
    fn learn_user(&self, step: &Step, response: &Response) {
        if !StepFlag::SecondUser.is_set(&step.request)
            && self.profiles.borrow_mut().insert(step.operation.clone())
        {
            self.model.borrow_mut().learn_user_from_profile(response);
        }
    }

    /// What the names in an exchange suggest that it did.
    fn guess_change(
        &self,
        visit: &mut Visit,
        step: &Step,
        pending: &Pending,
        (request, response): (&Request, &Response),
        basis: Basis,
    ) -> Option<Change> {
        let operation = &pending.operation;
        if operation.effect == Effect::Remove {
            let (_, id) = pending.ids.iter().rfind(|(kind, _)| *kind == operation.kind)?;
            let is_it =
                |own: &&Owned| own.id == *id && own.kind == operation.kind && own.basis == Basis::Guess;
            let own = visit.owned.iter().rfind(is_it).filter(|_| operation.deletes)?;
            visit.deleted.push(own.step);
            return Some(Change::Deleted(id.clone()));
        }
        let is_announced = response.status == CREATED;
        let announcers = &mut *self.announcers.borrow_mut();
        if is_announced {
            announcers.insert(operation.hash);
        } else if operation.finds || announcers.contains(&operation.hash) {
            return None;
        }

        let adds = operation.effect == Effect::Add || is_announced;
        let mut answer = Created::default();
        if adds {
            answer = guess::created(operation, response, &mut |name| self.lexicon.borrow_mut().field(name));
        }
        let is_chosen =
            |id: &Text| pending.name.as_ref().is_some_and(|name| name.0 == *id && (name.2 || is_announced));
        let (id, kind, source) = match answer.own.take() {
            // A write to an object answers with the ID that it was given.
            Some(own) if is_echo(pending, &own) && !is_chosen(&own.id) => return None,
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
        let is_known = |own: &Owned| own.id == id && own.kind == kind && !visit.deleted.contains(&own.step);
        let is_of_this_step = |own: &Owned| own.basis == Basis::Binding && own.step == step.id;
        if visit.owned.iter().any(|own| is_known(own) && !is_of_this_step(own)) {
            return None;
        }
        let is_bound = visit.created.iter().any(|own| own.home.is_some() && own.step == step.id);
        let basis = if !is_bound && visit.owned.iter().any(is_known) { Basis::Guess } else { basis };
        self.numbered.borrow_mut().entry(kind.0).or_insert(id.iter().all(u8::is_ascii_digit));

        let parents = pending.ids[..pending.in_path].to_vec();
        let is_put = operation.method == "PUT" && parents.last().is_some_and(|last| last.1 == id);
        let is_object = operation.creates || is_announced || is_put;
        let known = self.way_to_delete(operation, kind).and_then(|way| way.object(&id, &answer, &parents));
        let is_given = is_announced || matches!(source, Source::Answer(_));
        let may_guess =
            operation.is_http && (is_put || (is_object && is_given && operation.method == "POST"));
        let is_listed_in_full =
            self.seeded.borrow().as_ref().is_some_and(|seeded| seeded.describes_deletes_for(operation));
        let may_guess = may_guess && (answer.location.is_some() || !is_listed_in_full);
        let is_surely_new = is_object || parents.is_empty();
        let guess = || Object::guessed(operation, request.path(), &id, answer.location.as_deref());
        let object = known.or_else(|| may_guess.then(guess).flatten()).filter(|_| !operation.grants);
        visit.makers.push((step.id, operation.clone()));
        visit.owned.push(Owned {
            id,
            kind,
            maker: operation.clone(),
            parents,
            source,
            is_surely_new,
            basis,
            step: step.id,
        });
        object.map(Change::Made).or(is_object.then_some(Change::MadeLasting))
    }

    /// In a rehearsal, takes the step that was last admitted to have succeeded.
    pub fn assume_success(&self, visit: &mut Visit, step: &Step) {
        let adds = |pending: &Pending| pending.operation.effect != Effect::Remove && !pending.operation.finds;
        visit.makers.extend(visit.pending.take().filter(adds).map(|pending| (step.id, pending.operation)));
    }
}

fn is_echo(pending: &Pending, own: &guess::Found) -> bool {
    pending.ids.iter().any(|(kind, id)| *id == own.id && (*kind == own.kind || is_unique(id)))
}
