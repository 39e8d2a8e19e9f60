//! Hessian 2, the serialisation of Java objects in SOFA Bolt and Dubbo.
//!
//! Anything that JSON cannot express becomes a map with a key that starts with `@`. An object has `@class` followed by
//! its fields, and a typed map has `@type` followed by its entries. A typed list has `@type` and `@items`. `@date`,
//! `@binary`, `@long` and `@double` each hold one value, and `@ref` holds the number of an earlier object, list or
//! map. `@pairs` lists the entries of a map whose keys are not plain text, and `@values` lists the values of a stream
//! that has several.
//!
//! A deserialiser instantiates whatever class the message names, and instantiating some classes is harmful. The codec
//! therefore stores the class names of its seed, where no mutator can change them, and writes no others.

mod read;
mod string;
#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::{Codec, json};
use crate::{Descend, Hint, Mark, Text, Value};

pub const MEDIA_TYPE: &str = "x-application/hessian";

const CLASS: &str = "@class";
const TYPE: &str = "@type";

/// The maximum nesting of objects, lists and maps.
const MAX_NESTING: usize = 40;

/// A long is decoded as an integer with this hint instead of as `@long`, so that its nearest key is still its field
/// name.
static LONG: LazyLock<Arc<Hint>> =
    LazyLock::new(|| Arc::new(Hint { least: Some(i64::MIN), greatest: Some(i64::MAX), ..Hint::default() }));

/// Two incompatible grammars are both called Hessian 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Grammar {
    /// The grammar of version 3 of the Java library, which Bolt ships with.
    Draft,
    /// The grammar of version 4 of the Java library.
    Final,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dialect {
    pub grammar: Grammar,
    /// The names of the classes that may be written.
    pub classes: BTreeSet<Text>,
}

impl Dialect {
    /// Detects the dialect of these bytes. If they fit both grammars, `likely` is chosen.
    pub fn of(bytes: &[u8], likely: Grammar) -> Option<Self> {
        let (grammar, tree) = read_either(bytes, likely)?;
        Some(Self { grammar, classes: classes(&tree) })
    }

    pub(super) fn decode(&self, bytes: &[u8]) -> Option<Value> {
        read_either(bytes, self.grammar).map(|(_, tree)| tree)
    }

    pub(super) fn encode(&self, tree: &Value, out: &mut Vec<u8>) {
        write::stream(tree, self, out);
    }

    /// Decodes the bytes, but only if they are complete, use this grammar, and name only this dialect's classes.
    pub fn decode_strictly(&self, bytes: &[u8]) -> Option<Value> {
        read::stream(bytes, self.grammar).filter(|tree| classes(tree).is_subset(&self.classes))
    }
}

fn read_either(bytes: &[u8], likely: Grammar) -> Option<(Grammar, Value)> {
    let other = if likely == Grammar::Draft { Grammar::Final } else { Grammar::Draft };
    [likely, other].into_iter().find_map(|grammar| Some((grammar, read::stream(bytes, grammar)?)))
}

/// Returns the grammar that a content type names, as in `x-application/hessian; version=4`.
pub(super) fn declared_grammar(content_type: &[u8]) -> Grammar {
    if content_type.trim_ascii_end().ends_with(b"version=4") { Grammar::Final } else { Grammar::Draft }
}

/// Decodes a body that represents an object of this class. The body is Hessian, or JSON that is to be sent as Hessian.
pub fn infer_object(class: &[u8], content_type: Option<&[u8]>, bytes: &[u8]) -> Value {
    let grammar = declared_grammar(content_type.unwrap_or_default());
    let converted = match bytes.trim_ascii() {
        [b'{' | b'[' | b'"', _, ..] => json::decode(bytes).map(|tree| from_json(class, tree, grammar)),
        _ => None,
    };
    let bytes = converted.as_deref().unwrap_or(bytes);
    let inferred = Dialect::of(bytes, grammar).and_then(|mut dialect| {
        dialect.classes.insert(class.into());
        Codec::Hessian(Arc::new(dialect)).infer(bytes)
    });
    inferred.unwrap_or_else(|| Value::Bytes(bytes.into()))
}

fn from_json(class: &[u8], mut tree: Value, grammar: Grammar) -> Vec<u8> {
    if let Value::Map(fields) = &mut tree
        && !class.starts_with(b"java.util.")
        && !fields.iter().any(|(key, _)| key.starts_with(b"@"))
    {
        Arc::make_mut(fields).insert(0, (CLASS.into(), Value::text(class)));
    }
    let mut bytes = Vec::new();
    Dialect { grammar, classes: classes(&tree) }.encode(&tree, &mut bytes);
    bytes
}

/// Converts Hessian to JSON for display.
pub fn to_json(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    json::encode(&read_either(bytes, Grammar::Draft)?.1, &mut text);
    Some(text)
}

/// Returns the class of a decoded object, or of the first object in a stream.
pub fn class_of(tree: &Value) -> Option<Text> {
    let first = tree.field("@values").and_then(|values| values.at(&[0])).unwrap_or(tree);
    first.field(CLASS).or(first.field(TYPE)).map(Value::to_text)
}

fn classes(tree: &Value) -> BTreeSet<Text> {
    let mut names = BTreeSet::new();
    tree.walk(|node, _| {
        if let Value::Map(entries) = node {
            let named = entries.iter().filter(|(key, _)| key == CLASS || key == TYPE);
            names.extend(named.map(|(_, name)| name.to_text()).chain(reflected_class(node)));
        }
        Descend::Yes
    });
    names
}

/// Returns the class that a `java.lang.Class` object represents, since a deserialiser loads that class too.
fn reflected_class(object: &Value) -> Option<Text> {
    let is_class = |(key, name): (Option<&Text>, &Value)| {
        key.is_some_and(|key| key == CLASS || key == TYPE) && *name.bytes() == *b"java.lang.Class"
    };
    object.children().any(is_class).then(|| object.field("name").map(Value::to_text).unwrap_or_default())
}

fn long(number: i64) -> Value {
    Value::Integer(number).marked(Mark::Hint(LONG.clone()))
}
