//! A place in one of a description's files. What is missing, or of another type, reads as empty.

use spanfuzz_ir::{Text, Value};

#[derive(Clone, Default)]
pub struct Node {
    pub value: Value,
    /// The file that its references are relative to.
    pub file: usize,
}

pub fn entries(value: &Value) -> &[(Text, Value)] {
    if let Value::Map(entries) = value { entries } else { &[] }
}

impl Node {
    fn child(&self, value: &Value) -> Self {
        Self { value: value.clone(), file: self.file }
    }

    pub fn get(&self, key: &str) -> Self {
        self.child(self.value.field(key).unwrap_or(&Value::Null))
    }

    /// The child, unless it is missing or null.
    pub fn find(&self, key: &str) -> Option<Self> {
        Some(self.get(key)).filter(|child| child.value != Value::Null)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Text, Self)> {
        entries(&self.value).iter().map(|(key, value)| (key, self.child(value)))
    }

    /// A value that stands where a list belongs is its only item.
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
