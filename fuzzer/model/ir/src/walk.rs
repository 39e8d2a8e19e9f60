//! Visits the nodes of a tree, and finds a node by its path: the child numbers that lead to it from the root.

use std::sync::Arc;

use crate::{Mark, Text, Value};

/// The location of a visited node.
pub struct Place<'a, 'p> {
    pub path: &'p [u32],
    /// The nearest map key above the node.
    pub key: Option<&'a Text>,
}

/// Whether a walk continues into a node's children.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Descend {
    Yes,
    No,
}

impl Value {
    /// Visits this node and those below it, parents first. An encoding or a mark has one child.
    pub fn walk<'a>(&'a self, mut visit: impl FnMut(&'a Value, Place<'a, '_>) -> Descend) {
        self.walk_from(&mut Vec::with_capacity(16), None, &mut visit);
    }

    fn walk_from<'a>(
        &'a self,
        path: &mut Vec<u32>,
        key: Option<&'a Text>,
        visit: &mut impl FnMut(&'a Value, Place<'a, '_>) -> Descend,
    ) {
        if visit(self, Place { path, key }) == Descend::No {
            return;
        }
        for (index, (name, child)) in self.children().enumerate() {
            path.push(index as u32);
            child.walk_from(path, name.or(key), visit);
            path.pop();
        }
    }

    /// Returns the children in order, with their keys if this is a map.
    pub fn children(&self) -> impl Iterator<Item = (Option<&Text>, &Value)> {
        (0..).map_while(|index| self.child(index))
    }

    pub(crate) fn child(&self, index: usize) -> Option<(Option<&Text>, &Value)> {
        match self {
            Self::List(items) => items.get(index).map(|item| (None, item)),
            Self::Map(entries) => entries.get(index).map(|(key, value)| (Some(key), value)),
            Self::Encoded(encoded) if index == 0 => Some((None, &encoded.tree)),
            Self::Marked(marked) if index == 0 => Some((None, &marked.value)),
            _ => None,
        }
    }

    fn child_mut(&mut self, index: usize) -> Option<&mut Value> {
        match self {
            Self::List(items) => Arc::make_mut(items).get_mut(index),
            Self::Map(entries) => Arc::make_mut(entries).get_mut(index).map(|entry| &mut entry.1),
            Self::Encoded(encoded) if index == 0 => Some(&mut Arc::make_mut(encoded).tree),
            Self::Marked(marked) if index == 0 => Some(&mut Arc::make_mut(marked).value),
            _ => None,
        }
    }

    pub fn at(&self, path: &[u32]) -> Option<&Value> {
        path.iter().try_fold(self, |node, &index| Some(node.child(index as usize)?.1))
    }

    /// Returns a node for editing. The encodings above it discard their original bytes.
    pub fn edit(&mut self, path: &[u32]) -> Option<&mut Value> {
        path.iter().try_fold(self, |node, &index| {
            if let Self::Encoded(encoded) = node {
                Arc::make_mut(encoded).original = None;
            }
            node.child_mut(index as usize)
        })
    }

    /// Replaces the node at `path`, if there is one.
    pub fn replace_at(&mut self, path: &[u32], value: Value) {
        if let Some(node) = self.edit(path) {
            *node = value;
        }
    }

    /// Marks a node. A mark changes no bytes, so the encodings above the node keep their original bytes.
    pub fn mark(&mut self, path: &[u32], mark: Mark) {
        if let Some(node) = path.iter().try_fold(self, |node, &index| node.child_mut(index as usize)) {
            *node = std::mem::take(node).marked(mark);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Codec, Descend, Mark, Value};

    const BODY: &[u8] = b"{ \"a\": [1, 2.50], \"b\": \"x\" }";

    #[test]
    fn a_mark_keeps_the_original_bytes_and_an_edit_does_not_affect_a_clone() {
        let original = Codec::Json.wrap(BODY).unwrap();
        let mut copy = original.clone();
        copy.mark(&[0, 1], Mark::Fresh);
        assert_eq!(copy.bytes(), BODY);
        *copy.edit(&[0, 0, 0]).unwrap() = Value::Null;
        assert_eq!(*copy.bytes(), *br#"{"a":[null,2.50],"b":"x"}"#);
        assert_eq!(original.bytes(), BODY);
    }

    #[test]
    fn a_walk_gives_each_node_its_path_and_nearest_key() {
        let tree = Codec::Json.wrap(BODY).unwrap();
        let mut keys = String::new();
        tree.walk(|node, place| {
            assert_eq!(tree.at(place.path), Some(node));
            keys += &place.key.map_or("-".into(), |key| key.to_string());
            Descend::Yes
        });
        assert_eq!(keys, "--aaab");
    }
}
