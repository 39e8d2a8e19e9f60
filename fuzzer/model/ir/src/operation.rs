//! Names the operation that a step calls, such as `POST /orders/{id}`.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::http;

/// A method and a path template. Protocols other than HTTP have one method each, such as `GRPC`.
///
/// It compares, hashes and is stored as its name: the two parts with a space between them. Clones share that text.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Operation(Arc<str>);

impl Operation {
    pub fn new(method: &str, path: &str) -> Self {
        Self(format!("{method} {path}").into())
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    pub fn method(&self) -> &str {
        self.parts().0
    }

    /// Returns the path template, such as `/orders/{id}`.
    pub fn path(&self) -> &str {
        self.parts().1
    }

    /// Whether the protocol defines this operation as read-only. Only HTTP does so.
    pub fn is_read(&self) -> bool {
        http::is_read(self.method().as_bytes())
    }

    fn parts(&self) -> (&str, &str) {
        self.0.split_once(' ').unwrap_or((&self.0, ""))
    }
}

impl Deref for Operation {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Operation {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Operation {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl From<String> for Operation {
    fn from(name: String) -> Self {
        Self(name.into())
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
