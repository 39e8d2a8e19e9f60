//! Finds path segments that look like ordinary words but name an object created by an earlier request.
//!
//! After `POST /user/repos {"name":"demo"}`, whose response has an `owner.login` of `alice`, both words in
//! `/repos/alice/demo/issues` are variables. A word must also be in a position where a key is expected, because a
//! client may give an object the same name as a route.

use std::collections::HashMap;

use spanfuzz_api::{Effect, OperationInfo, Place, candidate, names, request};
use spanfuzz_ir::{Descend, Hop, Mark, Operation, Part, ProtocolId, Reference, StepId, Text, Value};

use super::context::walk;
use super::usage::Usage;
use crate::exchange::Exchange;

/// Marks a variable segment until its operation is named, which removes the mark.
pub const VARIABLE_SEGMENT: Mark = Mark::Pinned;

/// Only this many of the latest creates are remembered.
const MAX_CREATES: usize = 64;

/// An accepted request that created an object.
struct Create {
    position: usize,
    /// The noun of its collection.
    noun: Option<String>,
    /// Whether that noun is plural in the path.
    is_plural: bool,
    /// The identifying values that the client chose.
    chosen: Vec<Text>,
    /// The other identifying values of its response, with the hops to each.
    returned: Vec<(Text, Vec<Hop>)>,
}

/// Marks the variables in each tree's path, and adds the creates that they come from to `needs`.
pub fn mark(exchanges: &[Exchange], trees: &mut [Value], needs: &mut [Vec<usize>]) {
    let mut creates: Vec<Create> = Vec::new();
    // For each path prefix, this holds the first request that used it and did not get a 404.
    let mut first_use: HashMap<Vec<Text>, usize> = HashMap::new();
    for (position, (exchange, tree)) in exchanges.iter().zip(trees).enumerate() {
        if exchange.grpc.is_some() || exchange.protocol.is_some_and(|it| it != ProtocolId::Http) {
            continue;
        }
        let path = request::segments(tree);
        for create in creates.iter().rev() {
            // A route that worked before the object existed does not name it.
            let is_new = |index: usize| first_use.get(&path[..=index]).is_none_or(|&at| at > create.position);
            if create.mark_uses(tree, &path, is_new) {
                needs[position].push(create.position);
            }
        }
        if exchange.response.status != 404 {
            for end in 1..=path.len() {
                first_use.entry(path[..end].to_vec()).or_insert(position);
            }
        }
        if position + 1 < exchanges.len() {
            creates.extend(Create::new(position, exchange, tree));
            creates.drain(..creates.len().saturating_sub(MAX_CREATES));
        }
    }
}

impl Create {
    fn new(position: usize, exchange: &Exchange, tree: &Value) -> Option<Self> {
        let (request, response) = (&exchange.request, &exchange.response);
        // Request-only files have no status, so a missing response counts as success.
        if request.method != *"POST" || exchange.has_failed() {
            return None;
        }
        let operation =
            OperationInfo::parse(&Operation::new("POST", &String::from_utf8_lossy(request.path())));
        if operation.effect != Effect::Create || operation.returns_existing {
            return None;
        }
        let subject = names::subject(request.path());
        let noun = subject.and_then(names::noun);

        let mut chosen = Vec::new();
        walk(tree, |node, context| {
            if !(context.is_in(Part::Body) || context.is_in(Part::Query))
                || matches!(node, Value::Marked(_))
                || context.is_listed()
            {
                return Descend::No;
            }
            if let Value::Text(value) = node {
                let usage = Usage::of(context, request);
                let is_own =
                    usage.of_subject || noun.as_ref().is_some_and(|it| usage.name.nouns.contains(it));
                if usage.name.identifies() && is_own && is_word(value) {
                    chosen.push(value.clone());
                }
            }
            Descend::Yes
        });

        let mut returned = Vec::new();
        for found in candidate::in_response(response) {
            let value = found.value.to_text();
            if let Place::Response(hops) = found.place
                && found.name.identifies()
                && !found.is_listed
                && !found.is_part
                && matches!(found.value, Value::Text(_))
                && is_word(&value)
                && !chosen.contains(&value)
            {
                returned.push((value, hops));
            }
        }
        let is_plural = subject.is_some_and(|subject| subject.ends_with(b"s"));
        Some(Self { position, noun, is_plural, chosen, returned })
    }

    /// Marks the segments that contain this create's values. Returns whether the path names the created object.
    fn mark_uses(&self, tree: &mut Value, path: &[Text], is_new: impl Fn(usize) -> bool) -> bool {
        let hops_to = |value: &Text| self.returned.iter().find(|it| it.0 == *value).map(|it| &it.1);
        let mut is_used = false;
        for (index, segment) in path.iter().enumerate().skip(1) {
            let before = &path[index - 1];
            let follows_plural =
                before.ends_with(b"s") && !self.chosen.contains(before) && hops_to(before).is_none();
            if self.chosen.contains(segment) && !is_used && is_new(index) {
                // `POST /register` does not say what it creates, so any collection may hold it.
                let follows_collection = (self.noun.is_some() && names::noun(before) == self.noun)
                    || (follows_plural && !self.is_plural);
                let owner = if follows_collection { None } else { hops_to(before) };
                // The owner becomes a reference only when the created object follows it. On its own, as in
                // `/users/alice`, it names an object that the sequence did not create, and the guard must not treat
                // that object as ours.
                if let Some(hops) = owner {
                    let reference = Reference { step: StepId(self.position as u32), hops: hops.clone() };
                    mark_segment(tree, index - 1, Mark::Reference(reference));
                }
                if follows_collection || owner.is_some() {
                    mark_segment(tree, index, VARIABLE_SEGMENT);
                    is_used = true;
                }
            } else if follows_plural && hops_to(segment).is_some() && is_new(index) {
                mark_segment(tree, index, VARIABLE_SEGMENT);
            }
        }
        is_used
    }
}

/// Returns whether the value could be a path segment other than a collection verb such as `search`.
fn is_word(value: &Text) -> bool {
    value.as_str().is_some_and(|word| !word.is_empty() && !names::is_collection_verb(word))
}

/// Marks a segment, unless it already has a more specific mark.
fn mark_segment(tree: &mut Value, index: usize, mark: Mark) {
    let Some(way) = request::tree_path_of_segment(tree, index) else { return };
    let Some(segment) = request::segment(tree, index) else { return };
    if !matches!(segment, Value::Marked(_)) {
        tree.mark(&way, mark);
    } else if segment.has_mark(&VARIABLE_SEGMENT) && mark != VARIABLE_SEGMENT {
        let marked = segment.bare().clone().marked(mark);
        if let Some(node) = tree.edit(&way) {
            *node = marked;
        }
    }
}
