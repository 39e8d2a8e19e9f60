//! Puts in names that the program knows but no request has used: the other fields of a record type, and the other
//! members of a word's enum set.

use std::ops::Range;
use std::sync::Arc;

use spanfuzz_api::request::find_node;
use spanfuzz_ir::{Text, Value};

use super::container::MAX_CHILDREN;
pub use super::container::with_field;
use super::known::is_name;
use crate::knowledge::{MAX_NODES, Member, size};
use crate::mutator::MutationContext;
use crate::{Knowledge, Site};

/// This text can be recognised in the operand of a comparison.
const SAMPLE_TEXT: &str = "abcd";

/// Nested types in a sample are filled in to this depth.
pub(crate) const SAMPLE_DEPTH: usize = 3;

/// At most this many words of one text are looked up.
const MAX_WORDS: usize = 32;
/// A shorter word would be in some enum set by chance.
const MIN_WORD_LENGTH: usize = 3;

/// A field that a map lacks, and values that may suit it, the likeliest first.
pub struct Absent {
    pub key: Text,
    pub values: Vec<Value>,
}

pub fn absent(node: &Value, site: &Site, knowledge: &Knowledge) -> Vec<Absent> {
    let Value::Map(entries) = node else { return Vec::new() };
    let keys: Vec<&Text> = entries.iter().map(|(key, _)| key).collect();
    let is_snake = keys.iter().any(|key| key.contains(&b'_'));
    let members = knowledge.records.fitting(&keys, site.key.as_ref()).into_iter();
    let missing = members.take(MAX_CHILDREN.saturating_sub(entries.len())).map(|Member { key, kind }| {
        let mut values: Vec<Value> = knowledge.pool.under(key).iter().take(1).cloned().collect();
        let generated = samples(kind, knowledge, SAMPLE_DEPTH);
        values.extend(generated.into_iter().filter(|value| size(value) <= MAX_NODES));
        values.dedup();
        Absent { key: if is_snake { snake_case(key) } else { key.clone() }, values }
    });
    missing.collect()
}

/// Returns a parameter or a header that the code has looked up, unless the request has a value of that name.
pub fn looked_up(name: &str, request: &Value, knowledge: &Knowledge) -> Option<Absent> {
    let has_name =
        |node: &Value| node.entries().iter().any(|(key, _)| key.eq_ignore_ascii_case(name.as_bytes()));
    if !is_name(name.as_bytes()) || find_node(request, has_name).is_some() {
        return None;
    }
    let known = knowledge.pool.under(name.as_bytes()).iter().find(|value| value.children().next().is_none());
    Some(Absent {
        key: name.into(),
        values: known.cloned().into_iter().chain([Value::text(SAMPLE_TEXT)]).collect(),
    })
}

/// Converts a key to snake case, which a decoder may be configured to expect for all fields.
fn snake_case(key: &Text) -> Text {
    let mut snake = Vec::new();
    for (at, &byte) in key.iter().enumerate() {
        if at > 0 && byte.is_ascii_uppercase() && key[at - 1].is_ascii_lowercase() {
            snake.push(b'_');
        }
        snake.push(byte.to_ascii_lowercase());
    }
    snake.into()
}

pub(crate) fn samples(kind: &str, knowledge: &Knowledge, depth: usize) -> Vec<Value> {
    let inner = |kind| samples(kind, knowledge, depth - 1);
    let made = match (kind, kind.split_at_checked(1)) {
        ("text", _) => return vec![Value::text(SAMPLE_TEXT)],
        ("integer" | "real", _) => return vec![Value::Integer(1)],
        ("boolean", _) => return vec![Value::Bool(true), Value::Bool(false)],
        ("time", _) => return vec![Value::text("2030-01-02T03:04:05Z")],
        _ if depth == 0 => return Vec::new(),
        (_, Some(("[", item))) => inner(item).into_iter().map(|item| Value::list([item])).collect(),
        (_, Some(("{", item))) => {
            inner(item).into_iter().map(|item| Value::map([(SAMPLE_TEXT, item)])).collect()
        }
        _ => match (knowledge.dictionary.set_named(kind), knowledge.records.named(kind)) {
            (Some(set), _) => {
                return vec![Value::Text(set[0].clone()), Value::text(set[0].to_ascii_lowercase())];
            }
            (_, Some(fields)) => {
                // Only the scalar fields are filled in. The others are added once this input is in the corpus.
                let filled = fields.iter().filter_map(|Member { key, kind }| {
                    Some((key.clone(), samples(kind, knowledge, 0).into_iter().next()?))
                });
                vec![Value::map(filled.take(MAX_NODES / 2)), Value::Map(Arc::default())]
            }
            _ => vec![Value::text(SAMPLE_TEXT), Value::Integer(1), Value::Map(Arc::default())],
        },
    };
    // The format of a type with a custom decoder is only known from examples.
    let keys = if kind.is_empty() { &[] } else { knowledge.records.keys_of_type(kind) };
    let seen = keys.iter().find_map(|key| knowledge.pool.under(key).first());
    seen.cloned().into_iter().chain(made).collect()
}

/// Adds a random field that the map lacks.
pub fn field(node: &mut Value, site: &Site, context: &mut MutationContext) -> bool {
    let Some(Absent { key, values }) = context.rng.choice(absent(node, site, context.knowledge)) else {
        return false;
    };
    let Some(value) = context.rng.choice(values) else { return false };
    *node = with_field(node, &key, value);
    true
}

/// A word inside a longer text, such as a function in a template or a query, and an enum set that contains it.
pub struct Word<'a> {
    text: &'a Text,
    place: Range<usize>,
    pub set: &'a [Text],
}

impl Word<'_> {
    /// Returns the text with the word replaced by each other member of the set.
    pub fn siblings(&self) -> impl Iterator<Item = Value> {
        let Self { text, place, set } = self;
        let others = set.iter().filter(|member| member[..] != text[place.clone()]);
        others.map(|member| Value::text([&text[..place.start], member, &text[place.end..]].concat()))
    }
}

pub fn words<'a>(node: &'a Value, knowledge: &'a Knowledge) -> Vec<Word<'a>> {
    let Value::Text(text) = node else { return Vec::new() };
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let mut end = 0;
    let runs = text.chunk_by(|left, right| is_letter(left) == is_letter(right)).map(|run| {
        end += run.len();
        end - run.len()..end
    });
    let places = runs.filter(|run| {
        (MIN_WORD_LENGTH..text.len()).contains(&run.len()) && text[run.start].is_ascii_alphabetic()
    });
    let words = places.take(MAX_WORDS).flat_map(|place| {
        let word = &text[place.clone()];
        let sets =
            knowledge.dictionary.sets_with(word).filter(|set| set.iter().any(|member| member[..] == *word));
        sets.map(move |set| Word { text, place: place.clone(), set })
    });
    words.collect()
}

/// Replaces a random word in the text with another member of its enum set.
pub fn sibling(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    let Some(word) = context.rng.choice(words(node, context.knowledge)) else { return false };
    let Some(other) = word.siblings().nth(context.rng.usize(..word.set.len() - 1)) else { return false };
    *node = other;
    true
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use spanfuzz_ir::Codec;
    use spanfuzz_observation::{EnumSet, RecordType};

    use super::*;

    /// Each record is a name, and fields such as `key:type`.
    fn knowledge_of(records: &[&str]) -> Knowledge {
        let mut knowledge = Knowledge::default();
        for record in records {
            let mut words = record.split(' ');
            let name = words.next().unwrap().into();
            let fields =
                words.filter_map(|word| word.split_once(':')).map(|(key, kind)| (key.into(), kind.into()));
            knowledge.records.add(RecordType { name, fields: fields.collect() });
        }
        let members = ["sum", "mean", "last_of"].map(Vec::from).into();
        knowledge.dictionary.add_set(EnumSet { name: "Fold".into(), members });
        knowledge
    }

    fn json(text: &str) -> Value {
        Codec::Json.decode(text.as_bytes()).unwrap()
    }

    /// Returns each absent field with its first value.
    fn additions(knowledge: &Knowledge, above: &str, map: &str) -> Value {
        let site = Site { key: Some(above.into()), ..Site::default() };
        Value::map(absent(&json(map), &site, knowledge).into_iter().map(|it| (it.key, it.values[0].clone())))
    }

    #[test]
    fn a_map_gains_the_fields_of_its_record_with_values_of_their_types() {
        let knowledge = knowledge_of(&[
            "Order id:text note:text sizes:[integer by:a.Fold giftWrap:Wrap :Base",
            "Base rush:boolean",
            "Wrap cost:real inner:Wrap",
            "User id:text mail:text",
        ]);
        let all = r#"{"sizes":[1],"by":"sum","giftWrap":{"cost":1},"rush":true}"#;
        assert_eq!(additions(&knowledge, "body", r#"{"id":"7","Note":""}"#), json(all));
        let snake = additions(&knowledge, "body", r#"{"id":"7","note":"","own_key":1}"#);
        assert!(snake.field("gift_wrap").is_some());
        // One common key does not identify the record, but the key of the map itself does.
        assert_eq!(additions(&knowledge, "body", r#"{"id":"7"}"#), json("{}"));
        assert_eq!(additions(&knowledge, "gift_wrap", "{}"), json(r#"{"cost":1,"inner":{"cost":1}}"#));
    }

    #[test]
    fn a_type_that_is_not_described_is_copied_from_another_field_that_has_it() {
        let mut knowledge = knowledge_of(&["Query a:text tags:{Test kinds:{Test"]);
        let seen = r#"{"a":"x","tags":{"t":{"is":1}}}"#;
        knowledge.pool.learn_request(&Value::map([("body", json(seen))]), &mut Rng::with_seed(1));
        assert_eq!(additions(&knowledge, "body", seen), json(r#"{"kinds":{"t":{"is":1}}}"#));
    }

    #[test]
    fn a_word_inside_a_text_is_replaced_by_the_other_members_of_its_set() {
        let knowledge = knowledge_of(&[]);
        let others = |text: &str| -> Vec<Value> {
            words(&Value::text(text), &knowledge).iter().flat_map(Word::siblings).collect()
        };
        assert_eq!(others("1+last_of(x)"), ["1+sum(x)", "1+mean(x)"].map(Value::text));
        assert!(["sum", "summer(x)", "Sum(x)", ""].iter().all(|text| others(text).is_empty()));
    }

    #[test]
    fn arbitrary_record_types_give_small_valid_fields() {
        let (mut rng, pieces) = (Rng::with_seed(5), ["a", "b", "c", "", "[", "{", "text", "é", "Fold"]);
        let mut added = 0;
        for _ in 0..500 {
            let mut word = || (0..rng.usize(..3)).map(|_| rng.choice(pieces).unwrap()).collect::<String>();
            let mut record =
                || format!("{} a:{} b:{} :{} {}:{}", word(), word(), word(), word(), word(), word());
            let records = [(); 6].map(|()| record());
            let knowledge = knowledge_of(&records.each_ref().map(String::as_str));
            for Absent { key, values } in absent(&json(r#"{"a":1,"b":2}"#), &Site::default(), &knowledge) {
                assert!(key.is_ascii() && key != *"a" && values.iter().all(|value| size(value) <= MAX_NODES));
                added += 1;
            }
        }
        assert!(added > 100);
    }
}
