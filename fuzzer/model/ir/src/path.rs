//! Paths that users write to name a place in a value tree, such as `items.0.id` or `.items[*].id`.
//!
//! These paths pass through encodings without naming them. A stored [`Reference`](crate::Reference) names each codec
//! instead, so that a response is decoded only as far as the reference needs.

use std::fmt;
use std::sync::Arc;

use crate::Value;
use crate::codec::infer;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TreePath(pub Vec<PathStep>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PathStep {
    /// A key of a map. In a list, a number is a position.
    Field(String),
    Index(usize),
    Every,
}

impl TreePath {
    pub fn from_keys(keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(keys.into_iter().map(|key| PathStep::Field(key.into())).collect())
    }

    /// Parses keys that are separated by dots, such as `items.0.id`. Brackets are part of a key.
    pub fn dotted(text: &str) -> Self {
        Self::from_keys(text.split('.'))
    }

    /// Parses a JSON pointer (RFC 6901), such as `/items/0/id`.
    pub fn pointer(text: &str) -> Option<Self> {
        let keys = text.strip_prefix('/')?.split('/');
        Some(Self::from_keys(keys.map(|key| key.replace("~1", "/").replace("~0", "~"))))
    }

    /// Parses any `.field`, `["any key"]`, `[2]` and `[*]` at the start of an expression. Also returns the rest.
    pub fn read(mut text: &str) -> (Self, &str) {
        let mut steps = Vec::new();
        while let Some((step, rest)) = PathStep::read(text) {
            steps.push(step);
            text = rest;
        }
        (Self(steps), text)
    }

    /// Whether a character may appear in a `.field` without quotes.
    pub fn is_name_character(character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    /// Returns the node at this path in a tree that is already decoded. Keys must match exactly.
    pub fn get<'a>(&self, tree: &'a Value) -> Option<&'a Value> {
        let (indexes, missing) = self.locate(tree);
        if missing.is_empty() { tree.at(&indexes) } else { None }
    }

    /// Sets the node at this path, adding any map keys that are missing. Returns whether that was possible.
    pub fn set(&self, tree: &mut Value, value: &Value) -> bool {
        let (mut indexes, missing) = self.locate(tree);
        let mut added = value.clone();
        for step in missing.iter().rev() {
            let PathStep::Field(key) = step else { return false };
            added = Value::map([(key.as_str(), added)]);
        }
        if !missing.is_empty() && !matches!(enter_encodings(tree, &mut indexes), Some(Value::Map(_))) {
            return false;
        }
        match tree.edit(&indexes) {
            Some(Value::Map(entries)) if !missing.is_empty() => {
                Arc::make_mut(entries).extend_from_slice(added.entries());
            }
            Some(node) => *node = added,
            None => return false,
        }
        true
    }

    /// Follows the path as far as it exists. Returns the child numbers up to there, and the remaining steps.
    fn locate(&self, tree: &Value) -> (Vec<u32>, &[PathStep]) {
        let mut indexes = Vec::new();
        for (done, step) in self.0.iter().enumerate() {
            match enter_encodings(tree, &mut indexes).and_then(|node| step.child_index(node)) {
                Some(index) => indexes.push(index as u32),
                None => return (indexes, &self.0[done..]),
            }
        }
        (indexes, &[])
    }

    /// Returns every value at this path, except nulls. Unlike [`TreePath::get`], this decodes text that the path leads
    /// into, and accepts a key in another case, because databases differ in the case of column names.
    pub fn values(&self, tree: &Value) -> Vec<Value> {
        let mut found = Vec::new();
        collect(&self.0, tree, &mut found);
        found
    }
}

impl PathStep {
    fn read(text: &str) -> Option<(Self, &str)> {
        if let Some(text) = text.strip_prefix('.') {
            let rest = text.trim_start_matches(TreePath::is_name_character);
            let name = &text[..text.len() - rest.len()];
            return (!name.is_empty()).then(|| (Self::Field(name.into()), rest));
        }
        let (inside, rest) = text.strip_prefix('[')?.split_once(']')?;
        let quoted =
            ['"', '\''].into_iter().find_map(|quote| inside.strip_prefix(quote)?.strip_suffix(quote));
        let step = match quoted {
            Some(name) => Self::Field(name.into()),
            None if inside == "*" => Self::Every,
            None => Self::Index(inside.parse().ok()?),
        };
        Some((step, rest))
    }

    /// Returns the number of the one child that this step selects.
    fn child_index(&self, node: &Value) -> Option<usize> {
        let index = match (self, node) {
            (Self::Field(key), Value::List(_)) => key.parse().ok()?,
            (Self::Field(key), _) => node.entries().iter().position(|(name, _)| name == key.as_str())?,
            (Self::Index(index), _) => *index,
            (Self::Every, _) => return None,
        };
        node.child(index).is_some().then_some(index)
    }
}

/// Extends `indexes` through any encodings at its end, and returns the node that it then leads to.
fn enter_encodings<'a>(tree: &'a Value, indexes: &mut Vec<u32>) -> Option<&'a Value> {
    while let Value::Encoded(_) = tree.at(indexes)? {
        indexes.push(0);
    }
    tree.at(indexes)
}

fn collect(steps: &[PathStep], node: &Value, found: &mut Vec<Value>) {
    let Some((step, rest)) = steps.split_first() else {
        if *node != Value::Null {
            found.push(node.clone());
        }
        return;
    };
    match node {
        Value::Encoded(encoded) => collect(steps, &encoded.tree, found),
        Value::Text(bytes) | Value::Bytes(bytes) => {
            if let Some(tree @ (Value::List(_) | Value::Map(_))) =
                enter_encodings(&infer(bytes), &mut Vec::new())
            {
                collect(steps, tree, found);
            }
        }
        _ if *step == PathStep::Every => {
            for (_, child) in node.children() {
                collect(rest, child, found);
            }
        }
        _ => {
            let index = step.child_index(node).or_else(|| {
                let PathStep::Field(name) = step else { return None };
                node.entries().iter().position(|(key, _)| key.eq_ignore_ascii_case(name.as_bytes()))
            });
            if let Some((_, child)) = index.and_then(|index| node.child(index)) {
                collect(rest, child, found);
            }
        }
    }
}

/// Writes the form that [`TreePath::read`] parses.
impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for step in &self.0 {
            match step {
                PathStep::Field(name) if !name.is_empty() && name.chars().all(Self::is_name_character) => {
                    write!(f, ".{name}")?;
                }
                PathStep::Field(name) => write!(f, "['{name}']")?,
                PathStep::Index(index) => write!(f, "[{index}]")?,
                PathStep::Every => write!(f, "[*]")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Codec;

    #[test]
    fn a_path_leads_through_lists_and_encodings() {
        let json = br#"{"a-b":[{"N":1},{"n":null},{"n":3}],"token":"eyJhbW91bnQiOjQyLCJ1bml0IjoiY2VudCJ9"}"#;
        let tree = Codec::Json.decode(json).unwrap();
        for (text, expected) in [
            ("['a-b'][*].n", &[1, 3][..]),
            ("['a-b'][2].n", &[3]),
            (".token.amount", &[42]),
            (".token.x.y", &[]),
        ] {
            let (path, rest) = TreePath::read(text);
            assert_eq!((path.to_string(), rest), (text.into(), ""));
            assert_eq!(path.values(&tree), expected.iter().map(|&n| Value::Integer(n)).collect::<Vec<_>>());
        }
    }

    #[test]
    fn every_spelling_names_the_same_node() {
        let tree = infer(br#"{"a/b":[{"id":7}]}"#);
        let pointer = TreePath::pointer("/a~1b/0/id").unwrap();
        for path in [TreePath::dotted("a/b.0.id"), pointer, TreePath::read("['a/b'][0].id").0] {
            assert_eq!(path.get(&tree), Some(&Value::Integer(7)));
            assert_eq!(path.values(&tree), [Value::Integer(7)]);
        }
    }

    #[test]
    fn setting_adds_missing_keys_only_to_maps() {
        let mut tree = infer(br#"{"a":[{"id":7}]}"#);
        for (path, is_set) in [("a.0.id", true), ("ID.x", true), ("a.1", false), ("a.0.id.x", false)] {
            assert_eq!(TreePath::dotted(path).set(&mut tree, &Value::Integer(1)), is_set, "{path}");
        }
        assert_eq!(*tree.bytes(), *br#"{"a":[{"id":1}],"ID":{"x":1}}"#);
    }
}
