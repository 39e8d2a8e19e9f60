//! The named parts of a request's tree, and the flags that a step carries beside them.

use std::sync::Arc;

use crate::{Mark, Value};

/// A part that every protocol's requests have. Only the body may be absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Part {
    Method,
    Path,
    Query,
    Headers,
    Body,
}

impl Part {
    pub const ALL: [Self; 5] = [Self::Method, Self::Path, Self::Query, Self::Headers, Self::Body];

    /// The key of this part in a request's tree.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn from_name(name: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|part| part.name().as_bytes() == name)
    }

    /// Returns the part that contains the node at `path`. The root, a flag, and a key that only one protocol has
    /// are in no part.
    pub fn containing(request: &Value, path: &[u32]) -> Option<Self> {
        Self::from_name(&request.entries().get(*path.first()? as usize)?.0)
    }

    /// Returns the value of this part in a request.
    pub fn of(self, request: &Value) -> Option<&Value> {
        request.field(self.name())
    }

    /// Returns the child number of this part in a request, which starts the path of every node in the part.
    pub fn index(self, request: &Value) -> Option<u32> {
        request.entries().iter().position(|(key, _)| key == self.name()).map(|index| index as u32)
    }

    /// Returns the value of this part for editing.
    pub fn edit(self, request: &mut Value) -> Option<&mut Value> {
        request.edit(&[self.index(request)?])
    }
}

/// Changes how a step is sent. A flag is stored as an extra key of the request's tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum StepFlag {
    /// The head of the request is sent as it is, even if it is not valid HTTP.
    Malformed,
    /// The request is sent with the credentials of the second user, or not at all.
    SecondUser,
    /// The request was generated from an API description, so its values do not come from the user.
    Generated,
}

impl StepFlag {
    pub fn key(self) -> &'static str {
        self.into()
    }

    pub fn is_set(self, request: &Value) -> bool {
        request.field(self.key()).is_some()
    }

    /// Sets this flag on a request. The flag is pinned, so that no mutator changes it.
    pub fn set(self, request: &mut Value) {
        // Only the key is read. The value is part of a sequence's hash, so it must stay as it is stored.
        let value = match self {
            Self::Malformed => Value::Null,
            Self::SecondUser | Self::Generated => Value::Bool(true),
        };
        if !self.is_set(request)
            && let Value::Map(parts) = request
        {
            Arc::make_mut(parts).push((self.key().into(), value.marked(Mark::Pinned)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_keys_do_not_change() {
        assert_eq!(Part::ALL.map(Part::name), ["method", "path", "query", "headers", "body"]);
        assert_eq!([StepFlag::Malformed.key(), StepFlag::SecondUser.key()], ["malformed", "second-user"]);
    }

    #[test]
    fn parts_are_found_by_name_wherever_they_are_and_a_flag_is_set_once() {
        let mut request = Value::map([("body", Value::list([Value::Null])), ("path", Value::text("/"))]);
        StepFlag::Malformed.set(&mut request);
        StepFlag::Malformed.set(&mut request);
        assert!(StepFlag::Malformed.is_set(&request) && !StepFlag::SecondUser.is_set(&request));
        assert_eq!(request.entries().len(), 3);
        assert_eq!((Part::Path.index(&request), Part::Query.index(&request)), (Some(1), None));
        assert_eq!(Part::containing(&request, &[0, 0]), Some(Part::Body));
        assert_eq!(Part::containing(&request, &[2]), None);
    }
}
