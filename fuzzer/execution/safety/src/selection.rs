//! Learns which fields of a seed's write choose its target, and checks that a mutant has kept them.
//!
//! A write that names no object of the run may do only what the seed did. Its selectors must be those of one seed,
//! and its other fields are free. If no selector can be told apart, any field may be one.

use spanfuzz_api::candidate::is_listed;
use spanfuzz_api::request::find_node;
use spanfuzz_api::{Effect, OperationInfo, Role};
use spanfuzz_ir::{Mark, Part, StepFlag, StepId, Value};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::input::Input;
use crate::name_cache::KeyInfo;
use crate::permissions::{Fact, SeedPermissions};
use crate::routes;
use crate::scan::Origin;
use crate::value::{is_text, matches_nothing};

/// The inputs of one write.
pub struct Selection<'a> {
    pub operation: &'a OperationInfo,
    pub request: &'a Value,
    pub inputs: &'a [Input<'a>],
    /// Whether a step has created an object, or has read one of the run's own.
    pub is_own_step: &'a dyn Fn(StepId) -> bool,
}

impl Selection<'_> {
    /// Returns the facts that say which fields of this seed are selectors.
    pub fn selector_facts(&self, permissions: &SeedPermissions) -> Vec<Fact<'_>> {
        let operation = self.operation;
        let is_key = |input: &Input| {
            let Some(key) = input.key else { return true };
            let is_named = key.field.role == Role::Id || (key.field.role == Role::Handle && input.depth == 1);
            let is_query =
                input.part == Part::Query && !permissions.contains(Fact::Everywhere(hash_of(input)));
            is_named
                || is_query
                || matches!(input.origin, Origin::Unresolved(_))
                || permissions.contains(Fact::KeyName(routes::key_scope(operation), key.field.hash))
        };
        let narrows = |input: &Input| {
            input.is_in_filter
                || (input.is_list_item && !is_text(&input.value))
                || input.part == Part::Query
                || permissions.contains(Fact::ReadBy(hash_of(input)))
        };
        // The body of a write to `/notes/{id}` is the new content of that note.
        let has_content =
            operation.ends_in_variable() && operation.effect != Effect::Delete && !operation.has_verb;
        let mut facts = Vec::new();
        let mut has_key = has_content;
        for input in self.fields() {
            let is_content = has_content && input.part == Part::Body;
            let is_key = is_key(input) && !is_content;
            has_key |= is_key && input.part != Part::Path;
            if is_key || operation.effect == Effect::Delete || (narrows(input) && !is_content) {
                facts.push(Fact::Selector(operation, input.place));
            }
        }
        if !has_key || operation.effect == Effect::Delete {
            facts.push(Fact::UnknownSelectors(operation));
        }
        facts
    }

    /// Returns the hash of the selectors and their values. If the selectors are unknown, the names of all other
    /// fields count too.
    pub fn hash(&self, permissions: &SeedPermissions) -> u64 {
        let is_unknown = permissions.contains(Fact::UnknownSelectors(self.operation));
        let mut sum = self.head_hash();
        for input in self.fields() {
            // A field that no seed has may widen a query or a filter.
            let is_added_filter = (input.part == Part::Query || input.is_in_filter)
                && !permissions.contains(Fact::SeedField(self.operation, input.place));
            if is_added_filter || permissions.contains(Fact::Selector(self.operation, input.place)) {
                sum = sum.wrapping_add(self.value_hash(input));
            } else if is_unknown {
                sum = sum.wrapping_add(input.spelling());
            }
        }
        sum
    }

    /// Whether the write can reach only what one of the seeds has written to.
    pub fn is_as_in_seeds(&self, permissions: &SeedPermissions) -> bool {
        let operation = self.operation;
        if !permissions.contains(Fact::Selection(operation, self.hash(permissions))) {
            return false;
        }
        let is_safe = |input: &Input| {
            // A number may be the end of a range, unless the write sets the fields of an object.
            let was_text = permissions.contains(Fact::TextField(operation, input.place));
            let is_compared = was_text || matches!(operation.method(), "PUT" | "PATCH");
            permissions.contains(Fact::Selector(operation, input.place))
                || permissions.contains(Fact::SeedValue(operation, input.exact_hash()))
                || (is_compared && matches_nothing(&input.value))
                || (was_text && is_nonzero_number(&input.value))
        };
        !permissions.contains(Fact::UnknownSelectors(operation)) || self.fields().all(is_safe)
    }

    /// Versions and request IDs choose nothing, and pinned fields cannot change.
    fn fields(&self) -> impl Iterator<Item = &Input<'_>> {
        let may_select =
            |key: KeyInfo| !key.is_state && key.field.role != Role::MessageId && key.pin.is_none();
        self.inputs
            .iter()
            .filter(move |input| input.part != Part::Headers && input.key.is_none_or(may_select))
    }

    /// A header may choose a tenant, and another `Content-Type` may make a service ignore the selectors in the body.
    fn head_hash(&self) -> u64 {
        let mut sum = u64::from(StepFlag::Malformed.is_set(self.request));
        for (name, value) in Part::Headers.of(self.request).map(Value::bare).map_or(&[][..], Value::entries) {
            let is_fixed = |node: &Value| matches!(node.outer_mark(), Some(Mark::Pinned | Mark::Secret));
            if find_node(value, is_fixed).is_none() {
                sum = sum.wrapping_add(xxh3_64_with_seed(&value.bytes(), xxh3_64(name)));
            }
        }
        sum
    }

    fn value_hash(&self, input: &Input) -> u64 {
        match input.origin {
            Origin::Resolved(reference, _) | Origin::Unresolved(reference)
                if (self.is_own_step)(reference.step) && !is_listed(&reference.hops) =>
            {
                !input.spelling()
            }
            Origin::Resolved(..) => input.hash_with(&input.value),
            // A fresh number may be in use, so it counts only if the seed has one too.
            Origin::Fresh if !is_text(&input.recorded) => !input.exact_hash(),
            Origin::Literal | Origin::Fresh | Origin::Unresolved(_) => input.exact_hash(),
        }
    }
}

/// Returns the hash of a field's name and value, which is the same in any operation.
pub fn hash_of(input: &Input) -> u64 {
    xxh3_64_with_seed(&input.recorded.bytes(), input.key.map_or(0, |key| key.field.hash))
}

fn is_nonzero_number(value: &Value) -> bool {
    matches!(value, Value::Integer(number) if *number != 0)
}
