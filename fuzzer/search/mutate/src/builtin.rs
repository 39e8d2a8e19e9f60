//! Registers the built-in mutators, through the same interface that other crates use.

use crate::mutator::{Kind, MutatorRegistry, sequence_mutator, value_mutator};
use crate::value::{container, known, number, phrase, retype, shape, text, unseen};
use crate::{form, malform, roam, steps};

impl Default for MutatorRegistry {
    fn default() -> Self {
        let mut registry = Self::empty();
        registry.register(value_mutator("bytes", 3, Kind::Bytes, text::bytes));
        registry.register(value_mutator("flip", 6, Kind::Value, number::flip));
        registry.register(value_mutator("small-number", 5, Kind::Value, number::small));
        registry.register(value_mutator("number-step", 4, Kind::Value, number::step));
        registry.register(value_mutator("number-boundary", 4, Kind::Value, number::boundary));
        registry.register(value_mutator("special-text", 4, Kind::Value, text::boundary));
        registry.register(value_mutator("token", 4, Kind::Value, text::token));
        registry.register(value_mutator("stretch", 1, Kind::Value, text::stretch));
        registry.register(value_mutator("shape", 8, Kind::Value, shape::shape));
        registry.register(value_mutator("shape", 1, Kind::Time, shape::shift_time));
        registry.register(value_mutator("phrase", 3, Kind::Value, phrase::phrase));
        registry.register(value_mutator("remove", 3, Kind::Value, container::remove));
        registry.register(value_mutator("insert", 3, Kind::Value, container::insert));
        registry.register(value_mutator("repeat", 2, Kind::Value, container::repeat));
        registry.register(value_mutator("reorder", 1, Kind::Value, container::reorder));
        registry.register(value_mutator("retype", 2, Kind::Value, retype::retype));
        registry.register(value_mutator("any-value", 1, Kind::Value, known::any));
        registry.register(value_mutator("value-by-key", 3, Kind::KnownValue, known::by_key));
        registry.register(value_mutator("enum", 6, Kind::KnownValue, known::member));
        registry.register(value_mutator("dictionary", 3, Kind::KnownValue, known::word));
        registry.register(value_mutator("hint", 8, Kind::KnownValue, known::hinted));
        registry.register(value_mutator("form", 12, Kind::Value, form::within_form));
        registry.register(value_mutator("field", 4, Kind::KnownValue, unseen::field));
        registry.register(value_mutator("sibling", 3, Kind::KnownValue, unseen::sibling));
        registry.register(sequence_mutator("malform", 1, malform::malform));
        registry.register(sequence_mutator("skip-step", 3, steps::skip));
        registry.register(sequence_mutator("duplicate-step", 4, steps::duplicate));
        registry.register(sequence_mutator("swap-steps", 3, steps::swap));
        registry.register(sequence_mutator("move-step", 2, steps::shift));
        registry.register(sequence_mutator("insert-step", 6, steps::insert));
        registry.register(sequence_mutator("splice", 6, steps::splice));
        registry.register(sequence_mutator("follow-path", 12, roam::follow_path));
        registry
    }
}
