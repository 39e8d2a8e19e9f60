//! Finds the tracked objects that an exchange names, to keep their proofs current and to learn how they are read.

use std::cell::RefCell;

use ahash::AHashMap;
use spanfuzz_api::{Field, Model, OperationInfo, Role};
use spanfuzz_ir::{Descend, Operation, Part, StatusClass, StepFlag, Text, Value};
use spanfuzz_observation::Exchange;
use spanfuzz_safety::{Document, Likeness, ObjectLog, Reader, TrackedObject};

use crate::values::now_ms;

/// Many objects may have one ID, each under its own parent. Only this many of the newest are looked at.
pub const MAX_WITH_ONE_ID: usize = 64;
/// A read that has shown no object in this many responses is not searched again.
const MAX_SEARCHES: u32 = 256;
/// This many of the newest objects are looked for in a list.
const MAX_SOUGHT: usize = 32;

/// A tracked object whose ID is in a request.
pub struct Mention<'a> {
    pub number: u64,
    pub object: &'a TrackedObject,
    pub relation: Relation,
    position: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    /// The request is about the object itself.
    Subject,
    /// It is about something that belongs to the object or refers to it.
    Related,
}

pub fn find<'a>(model: &Model, log: &'a ObjectLog, exchange: &Exchange) -> Vec<Mention<'a>> {
    let Some(operation) = info(model, &exchange.step.operation) else { return Vec::new() };
    let path = Part::Path.of(&exchange.bound).map(Value::bytes).unwrap_or_default();
    let mut mentions = Vec::new();
    exchange.bound.walk(|node, place| {
        let part = Part::containing(&exchange.bound, place.path);
        if !place.path.is_empty() && !matches!(part, Some(Part::Path | Part::Query | Part::Body)) {
            return Descend::No;
        }
        let is_single = match node {
            Value::Text(_) | Value::Integer(_) | Value::Number(_) => true,
            Value::Encoded(_) => place.path.len() > 2,
            _ => false,
        };
        if !is_single {
            return Descend::Yes;
        }
        let field = place.key.filter(|_| part != Some(Part::Path));
        for (number, _) in log.with_id(&node.bytes()).take(MAX_WITH_ONE_ID) {
            let object = &log.objects()[&number];
            if let Some(relation) = relation(model, operation, &path, field, object) {
                mentions.push(Mention { number, object, relation, position: place.path.to_vec() });
            }
        }
        Descend::No
    });
    mentions
}

/// `field` is the field that holds the ID, or `None` if it is in the path.
fn relation(
    model: &Model,
    operation: &OperationInfo,
    path: &[u8],
    field: Option<&Text>,
    object: &TrackedObject,
) -> Option<Relation> {
    let is_same_kind = info(model, &object.operation).is_none_or(|delete| delete.kind == operation.kind);
    let is_number = Value::number(object.id.as_bytes()).is_some();
    // A number under a parent names the object only together with that parent.
    let is_global = !is_number || object.operation.matches('{').count() <= 1;
    let relation = if is_same_kind { Relation::Subject } else { Relation::Related };
    if let Some(field) = field {
        return (is_global && (!is_number || Field::new(field).role == Role::Id)).then_some(relation);
    }
    match object.address().and_then(|address| path.strip_prefix(address.as_bytes())) {
        Some([] | [b'/'] | [b':', ..]) => Some(Relation::Subject),
        Some([b'/', ..]) if operation.creates => Some(Relation::Related),
        Some([b'/', rest @ ..]) => {
            Some(if rest.contains(&b'/') { Relation::Related } else { Relation::Subject })
        }
        _ => (is_global && is_same_kind && !object.is_guess).then_some(Relation::Subject),
    }
}

fn info<'m>(model: &'m Model, operation: &str) -> Option<&'m OperationInfo> {
    Some(&model.operations()[model.id_of(operation)?])
}

/// Looks among the campaign's reads for those that show its objects.
#[derive(Default)]
pub struct ReaderSearch {
    /// How many responses of each operation have been searched.
    searches: RefCell<AHashMap<Operation, u32>>,
}

impl ReaderSearch {
    /// Returns the exchange as a reader, with the operation that deletes what it has shown.
    pub fn find(&self, model: &Model, log: &ObjectLog, exchange: &Exchange) -> Option<(Operation, Reader)> {
        let Exchange { step, response: Ok(response), .. } = exchange else { return None };
        if !StatusClass::Success.contains(response.status) || log.objects().is_empty() {
            return None;
        }
        let searches = &mut *self.searches.borrow_mut();
        let searches = searches.entry(step.operation.clone()).or_default();
        if *searches >= MAX_SEARCHES {
            return None;
        }
        let operation = info(model, &step.operation)?;
        let variables = operation.variables().count();
        if variables > 1 || !Reader::is_harmless(operation) {
            *searches = MAX_SEARCHES;
            return None;
        }
        if StepFlag::SecondUser.is_set(&step.request) || StepFlag::Malformed.is_set(&step.request) {
            return None;
        }
        *searches += 1;

        let document = Document::new(response);
        let is_of_kind = |object: &TrackedObject| {
            // `/notes/get` and `/notes/delete` have one parent.
            let parent = |it: &OperationInfo| Some(it.path().rsplit_once('/')?.0.to_owned());
            let is_sibling = |delete: &OperationInfo| {
                delete.is_http
                    && parent(delete).is_some_and(|it| !it.is_empty() && Some(it) == parent(operation))
            };
            info(model, &object.operation)
                .is_some_and(|delete| delete.kind == operation.kind || is_sibling(delete))
        };
        let is_shown = |object: &TrackedObject, contents| {
            object.has_unguessable_key()
                || matches!(object.likeness(&contents, now_ms()), Likeness::Proved | Likeness::Matches(_))
        };
        for Mention { object, position, .. } in find(model, log, exchange) {
            let is_in_path = Part::containing(&step.request, &position) == Some(Part::Path);
            let contents = document.object(&object.id);
            if is_of_kind(object)
                && is_in_path == (variables == 1)
                && step.request.at(&position).is_some()
                && contents.has_key
                && is_shown(object, contents)
            {
                *searches = MAX_SEARCHES;
                return Some((object.operation.clone(), Reader::new(step, Some(position))));
            }
        }
        if variables > 0 || document.items().is_none() {
            return None;
        }
        // A list may start with its oldest items or with its newest.
        let objects = log.objects().values();
        let sought = objects.clone().take(MAX_SOUGHT).chain(objects.rev().take(MAX_SOUGHT));
        let object = sought.filter(|object| is_of_kind(object)).find(|object| {
            document.item(object, operation.kind).is_some_and(|contents| is_shown(object, contents))
        })?;
        *searches = MAX_SEARCHES;
        Some((object.operation.clone(), Reader::new(step, None)))
    }
}
