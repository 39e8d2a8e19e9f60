//! Follows `$ref`s, within a file and into others.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use spanfuzz_ir::{Descend, Text, Value};

use super::node::Node;

const MAX_FILES: usize = 4096;

/// The maximum length of a chain of references.
const MAX_CHAIN: usize = 32;

pub type Open<'a> = &'a mut dyn FnMut(&Path) -> Result<Value, String>;

pub struct Files<'a> {
    open: Open<'a>,
    /// Each path is relative to the description's folder.
    files: Vec<(PathBuf, Value)>,
    opened: HashMap<PathBuf, Result<usize, String>>,
    /// A key index for each map that a reference has passed through, by the map's memory address.
    keys: HashMap<usize, HashMap<Text, Value>>,
    /// The schemas of each searched file, by `$id` and `#anchor`.
    named: HashMap<usize, HashMap<String, Value>>,
}

impl<'a> Files<'a> {
    pub fn new(root: Value, open: Open<'a>) -> Self {
        Self {
            open,
            files: vec![(PathBuf::new(), root)],
            opened: HashMap::new(),
            keys: HashMap::new(),
            named: HashMap::new(),
        }
    }

    /// Follows `$ref`s until it reaches a node that is not a reference.
    pub fn follow(&mut self, mut node: Node) -> Result<Node, String> {
        for _ in 0..MAX_CHAIN {
            let Some(reference) = node.text("$ref") else { return Ok(node) };
            node = self.resolve(node.file, &reference.to_string())?;
        }
        Err("its references form a cycle".into())
    }

    pub fn resolve(&mut self, from: usize, reference: &str) -> Result<Node, String> {
        let (address, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let pointer = percent_decode_str(pointer).decode_utf8_lossy();
        let (file, root) = match address {
            "" => (from, self.files[from].1.clone()),
            _ => match self.named(from, address) {
                Some(schema) => (from, schema),
                None => {
                    let file = self.file(from, address).map_err(|why| format!("`{reference}` {why}"))?;
                    (file, self.files[file].1.clone())
                }
            },
        };
        let anchored = if pointer.contains('/') { None } else { self.named(file, &format!("#{pointer}")) };
        let value =
            anchored.or_else(|| keys_of(&pointer).try_fold(root, |value, key| self.child(&value, key)));
        value.map(|value| Node { value, file }).ok_or_else(|| format!("unresolved reference `{reference}`"))
    }

    fn child(&mut self, value: &Value, key: String) -> Option<Value> {
        match value {
            Value::Map(entries) => {
                let keys = self.keys.entry(Arc::as_ptr(entries).addr());
                keys.or_insert_with(|| entries.iter().cloned().collect()).get(&key.into()).cloned()
            }
            Value::List(items) => items.get(key.parse::<usize>().ok()?).cloned(),
            _ => None,
        }
    }

    fn named(&mut self, file: usize, name: &str) -> Option<Value> {
        let named = self.named.entry(file).or_insert_with(|| {
            let mut named = HashMap::new();
            self.files[file].1.walk(|node, _| {
                for (key, prefix) in [("$id", ""), ("$anchor", "#"), ("$dynamicAnchor", "#")] {
                    if let Some(Value::Text(name)) = node.field(key) {
                        named.insert(format!("{prefix}{name}"), node.clone());
                    }
                }
                Descend::Yes
            });
            named
        });
        named.get(name).cloned()
    }

    fn file(&mut self, from: usize, address: &str) -> Result<usize, String> {
        if address.contains(':') || address.starts_with("//") {
            return Err("is a URL, which is never fetched".into());
        }
        let path = beside(&self.files[from].0, &percent_decode_str(address).decode_utf8_lossy())
            .ok_or("is an absolute path, which is never opened")?;
        if let Some(known) = self.opened.get(&path) {
            return known.clone();
        }
        if self.opened.len() >= MAX_FILES {
            return Err(format!("exceeds the limit of {MAX_FILES} files"));
        }
        let opened = (self.open)(&path).map_err(|why| format!("cannot be read: {why}")).map(|root| {
            self.files.push((path.clone(), root));
            self.files.len() - 1
        });
        self.opened.insert(path, opened.clone());
        opened
    }
}

/// Splits a JSON pointer into unescaped keys.
pub fn keys_of(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').filter(|key| !key.is_empty()).map(|key| key.replace("~1", "/").replace("~0", "~"))
}

/// Resolves a path relative to a file. The result has `..` only at its start.
fn beside(file: &Path, relative: &str) -> Option<PathBuf> {
    let mut path = file.parent().map(Path::to_owned).unwrap_or_default();
    for component in Path::new(relative).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if path.file_name().is_some() => _ = path.pop(),
            Component::ParentDir | Component::Normal(_) => path.push(component),
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    Some(path)
}
