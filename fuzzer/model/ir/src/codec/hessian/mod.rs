//! Hessian 2, the serialisation of Java objects in SOFA Bolt and Dubbo.
//!
//! What JSON has no word for is a map with a key that starts with `@`. An object is its fields after `@class`,
//! and a typed map its entries after `@type`. A typed list is `@type` and `@items`. `@date`, `@binary`, `@long`
//! and `@double` each hold one value, and `@ref` the number of an earlier object, list or map. `@pairs` lists the
//! entries of a map whose keys are not plain text, and `@values` those of a stream that has several.
//!
//! A deserialiser makes an object of whatever class it is told, and some classes do harm when they are made. So
//! the codec holds the names that its seed had, out of any mutator's reach, and writes no other.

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

/// Objects, lists and maps inside each other.
const MAX_NESTING: usize = 40;

/// A long is an integer with this hint, so that it keeps the name of its field.
static LONG: LazyLock<Arc<Hint>> =
    LazyLock::new(|| Arc::new(Hint { least: Some(i64::MIN), greatest: Some(i64::MAX), ..Hint::default() }));

/// Two grammars go by the name of Hessian 2, and neither reads the other's objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Grammar {
    /// Of the libraries numbered 3, which Bolt comes with.
    Draft,
    /// Of those numbered 4.
    Final,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dialect {
    pub grammar: Grammar,
    /// The names of the classes that may be written.
    pub classes: BTreeSet<Text>,
}

impl Dialect {
    /// The dialect that these bytes are in. Those that fit both grammars are taken to be in `likely`.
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

    /// The tree in these bytes, if they are whole, in this grammar, and name none but this dialect's classes.
    pub fn admit(&self, bytes: &[u8]) -> Option<Value> {
        read::stream(bytes, self.grammar).filter(|tree| classes(tree).is_subset(&self.classes))
    }
}

fn read_either(bytes: &[u8], likely: Grammar) -> Option<(Grammar, Value)> {
    let other = if likely == Grammar::Draft { Grammar::Final } else { Grammar::Draft };
    [likely, other].into_iter().find_map(|grammar| Some((grammar, read::stream(bytes, grammar)?)))
}

/// The grammar that a content type names, as in `x-application/hessian; version=4`.
pub(super) fn declared_grammar(content_type: &[u8]) -> Grammar {
    if content_type.trim_ascii_end().ends_with(b"version=4") { Grammar::Final } else { Grammar::Draft }
}

/// Reads a body that stands for an object of this class: Hessian, or JSON that is to be sent as Hessian.
pub fn infer_object(class: &[u8], content_type: Option<&[u8]>, bytes: &[u8]) -> Value {
    let grammar = declared_grammar(content_type.unwrap_or_default());
    let written = json::decode(bytes).filter(|_| matches!(bytes.trim_ascii(), [b'{' | b'[' | b'"', _, ..]));
    let converted = written.map(|tree| from_json(class, tree, grammar));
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

/// The same values as JSON, for a person.
pub fn to_json(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    json::encode(&read_either(bytes, Grammar::Draft)?.1, &mut text);
    Some(text)
}

/// The class of a decoded object, or of the first in a stream.
pub fn class_of(tree: &Value) -> Option<Text> {
    let first = tree.field("@values").and_then(|values| values.at(&[0])).unwrap_or(tree);
    first.field(CLASS).or(first.field(TYPE)).map(Value::to_text)
}

fn classes(tree: &Value) -> BTreeSet<Text> {
    let mut names = BTreeSet::new();
    tree.walk(|node, _| {
        if let Value::Map(entries) = node {
            let named = entries.iter().filter(|(key, _)| key == CLASS || key == TYPE);
            names.extend(named.map(|(_, name)| name.to_text()).chain(reflected(node)));
        }
        Descend::Yes
    });
    names
}

/// The class that an object of `java.lang.Class` stands for. It is loaded as well.
fn reflected(object: &Value) -> Option<Text> {
    let is_class = |(key, name): (Option<&Text>, &Value)| {
        key.is_some_and(|key| key == CLASS || key == TYPE) && *name.bytes() == *b"java.lang.Class"
    };
    object.children().any(is_class).then(|| object.field("name").map(Value::to_text).unwrap_or_default())
}

fn long(number: i64) -> Value {
    Value::Integer(number).marked(Mark::Hint(LONG.clone()))
}
