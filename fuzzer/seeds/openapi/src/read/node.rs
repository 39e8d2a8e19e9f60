//! A node in one of a description's files. A value that is missing or of another type reads as empty.

use spanfuzz_ir::{Text, Value};

#[derive(Clone, Default)]
pub struct Node {
    pub value: Value,
    /// The file that its references are relative to.
    pub file: usize,
}

impl Node {
    fn child(&self, value: &Value) -> Self {
        Self { value: value.clone(), file: self.file }
    }

    pub fn get(&self, key: &str) -> Self {
        self.child(self.value.field(key).unwrap_or(&Value::Null))
    }

    /// Returns the child, unless it is missing or null.
    pub fn find(&self, key: &str) -> Option<Self> {
        let child = self.get(key);
        (child.value != Value::Null).then_some(child)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Text, Self)> {
        self.value.entries().iter().map(|(key, value)| (key, self.child(value)))
    }

    /// Returns the items of a list. Any other non-null value is treated as a list of one item.
    pub fn items(&self) -> impl Iterator<Item = Self> {
        let items = match &self.value {
            Value::List(items) => &items[..],
            Value::Null => &[],
            other => std::slice::from_ref(other),
        };
        items.iter().map(|item| self.child(item))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub fn as_text(&self) -> Option<Text> {
        let is_scalar = !matches!(self.value, Value::Null | Value::List(_) | Value::Map(_));
        is_scalar.then(|| self.value.to_text())
    }

    pub fn text(&self, key: &str) -> Option<Text> {
        self.get(key).as_text()
    }

    pub fn string(&self, key: &str) -> String {
        self.text(key).unwrap_or_default().to_string()
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        match &*self.string(key).to_ascii_lowercase() {
            "true" | "yes" => Some(true),
            "false" | "no" => Some(false),
            _ => None,
        }
    }

    pub fn is(&self, key: &str) -> bool {
        self.flag(key) == Some(true)
    }
}
