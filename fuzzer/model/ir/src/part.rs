//! The named parts of a request's tree, and the flags that a step carries beside them.

use crate::Value;

/// A part that every protocol's requests have. Only the body may be absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Method,
    Path,
    Query,
    Headers,
    Body,
}

impl Part {
    pub const ALL: [Self; 5] = [Self::Method, Self::Path, Self::Query, Self::Headers, Self::Body];

    /// Its key in a request's tree.
    pub fn name(self) -> &'static str {
        match self {
            Self::Method => "method",
            Self::Path => "path",
            Self::Query => "query",
            Self::Headers => "headers",
            Self::Body => "body",
        }
    }

    /// Its value in a request's tree.
    pub fn of(self, request: &Value) -> Option<&Value> {
        request.field(self.name())
    }
}

/// Changes how a step is sent. A flag is stored as an extra key of the request's tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepFlag {
    /// The head of the request is sent as it is, even if it is not valid HTTP.
    Malformed,
    /// The request is sent with the credentials of the second user, or not at all.
    SecondUser,
}

impl StepFlag {
    pub fn key(self) -> &'static str {
        match self {
            Self::Malformed => "malformed",
            Self::SecondUser => "second-user",
        }
    }

    pub fn is_set(self, request: &Value) -> bool {
        request.field(self.key()).is_some()
    }
}
