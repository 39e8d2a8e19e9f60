//! The values of requests and replies, and typed access to their fields.

use crate::Reply;

#[derive(Clone, PartialEq)]
pub enum Json {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    pub(crate) fn object<const N: usize>(fields: [(&str, Json); N]) -> Self {
        Self::Object(fields.map(|(name, value)| (name.to_owned(), value)).into())
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Json> {
        let Self::Object(fields) = self else { return None };
        fields.iter().find(|field| field.0 == name).map(|field| &field.1)
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(crate) fn text(&self, name: &str) -> Result<&str, Reply> {
        let text = self.field(name).and_then(Self::as_text).filter(|text| text.len() <= 200);
        text.ok_or_else(|| must_be(name, "text of at most 200 bytes"))
    }

    pub(crate) fn integer(&self, name: &str) -> Result<i64, Reply> {
        match self.field(name) {
            Some(Self::Integer(number)) => Ok(*number),
            _ => Err(must_be(name, "an integer")),
        }
    }

    /// A number in a query or a form.
    pub(crate) fn count_or(&self, name: &str, default: usize) -> Result<usize, Reply> {
        let Some(text) = self.field(name).and_then(Self::as_text) else { return Ok(default) };
        text.parse().map_err(|_| must_be(name, "a whole number"))
    }

    pub(crate) fn list(&self, name: &str) -> Result<&[Json], Reply> {
        match self.field(name) {
            Some(Self::List(items)) if items.len() <= 10 => Ok(items),
            _ => Err(must_be(name, "a list of at most 10 items")),
        }
    }
}

fn must_be(name: &str, kind: &str) -> Reply {
    Reply::error(400, &format!("{name} must be {kind}"))
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}
