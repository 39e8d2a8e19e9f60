//! Decides which request of a run created the object that a later path refers to.
//!
//! This needs only the two exchanges and no [`Model`](crate::Model), so it gives the same result for a replayed finding.

use spanfuzz_ir::http::Response;
use spanfuzz_ir::name::{stem, words};
use spanfuzz_ir::{Descend, Hop, Part, Step, Text, Value};

use crate::{names, request};

/// An HTTP request that succeeded.
pub struct Accepted<'a> {
    pub step: &'a Step,
    pub method: &'a str,
    /// The request's tree and the segments of its path, as they were sent.
    pub bound: &'a Value,
    pub path: &'a [Text],
    pub response: &'a Response,
}

impl Accepted<'_> {
    /// Returns whether this request created the object at `path`, which is a prefix of the path that was sent for
    /// `later`.
    pub fn created(&self, later: &Step, path: &[Text]) -> bool {
        let Some((key, collection)) = path.split_last() else { return false };
        if self.method != "POST" {
            return self.method == "PUT" && self.path == path;
        }
        let segment = request::segment(&later.request, collection.len());
        let Some(reference) = segment.and_then(request::reference) else {
            // A small number may be in the body for any reason.
            let is_key = |name: &Text, node: &Value| matches!(node, Value::Text(_)) || names::is_id(name);
            return self.path == collection && self.holds(Part::Body, key, is_key);
        };
        if reference.step != self.step.id {
            return false;
        }
        // A response also mentions objects that already existed, such as the products in a new order.
        let nouns = |name: &[u8]| words(name).iter().map(|word| stem(word)).collect::<Vec<_>>();
        let kind = collection.last().and_then(|segment| nouns(segment).pop()).unwrap_or_default();
        let is_named = |hop: &Hop| matches!(hop, Hop::Field(name) if nouns(name).contains(&kind));
        let is_of_kind = self.path.iter().rev().take(2).any(|segment| nouns(segment).contains(&kind))
            || (reference.hops.iter().any(is_named) && !self.mentions(key));
        is_of_kind && self.response.follow(&reference.hops).is_some_and(|value| value.to_text() == *key)
    }

    fn mentions(&self, value: &Text) -> bool {
        self.path.contains(value)
            || [Part::Body, Part::Query].into_iter().any(|part| self.holds(part, value, |_, _| true))
    }

    /// Returns whether a part of the request has the value in a field for which `fits` is true.
    fn holds(&self, part: Part, value: &Text, fits: impl Fn(&Text, &Value) -> bool) -> bool {
        let Some(tree) = part.of(self.bound) else { return false };
        let mut found = false;
        tree.walk(|node, place| {
            if matches!(node, Value::Text(_) | Value::Integer(_) | Value::Number(_) | Value::Bool(_)) {
                found |= *node.bytes() == **value && place.key.is_some_and(|name| fits(name, node));
            }
            if found { Descend::No } else { Descend::Yes }
        });
        found
    }
}
