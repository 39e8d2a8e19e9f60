//! An object that the campaign has created, and what a request can do to one.

use std::fmt;

use serde::{Deserialize, Serialize};
use spanfuzz_api::shape::is_unique;
use spanfuzz_api::{Model, OperationInfo};
use spanfuzz_ir::{Codec, Operation, Text, Value};

/// Common servers reject a longer request line.
const MAX_PATH: usize = 8 << 10;

/// An object that the campaign has created, described by the request that deletes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrackedObject {
    pub operation: Operation,
    pub path: String,
    pub id: String,
    /// Whether only REST convention suggests that the operation exists.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_guess: bool,
}

/// What a successful request has done to the objects of its run.
#[derive(Debug, PartialEq)]
pub enum Change {
    /// A confirmed binding shows that it created this object.
    Created(TrackedObject),
    /// The names in the response suggest that it created this object.
    ProbablyCreated(TrackedObject),
    /// It created something that we have no way to delete.
    CreatedUndeletable,
    Deleted(TrackedObject),
    /// It deleted the object with this ID, going by names.
    DeletedId(Text),
    Renamed {
        from: TrackedObject,
        to: TrackedObject,
    },
}

impl TrackedObject {
    pub(crate) fn new(operation: Operation, path: String, id: &Text, is_guess: bool) -> Option<Self> {
        (path.len() <= MAX_PATH).then(|| Self { operation, path, id: id.to_string(), is_guess })
    }

    /// Returns `None` if the model does not know how to delete the object.
    pub(crate) fn from_model(model: &Model, object: &spanfuzz_api::Object) -> Option<Self> {
        let deletion = model.deletion(object)?;
        Self::new(deletion.operation, deletion.path, object.key.last()?, false)
    }

    /// By REST convention, an object is at its `Location`, or else under the path that created it.
    pub(crate) fn guessed(
        creator: &OperationInfo,
        path: &[u8],
        id: &Text,
        location: Option<&str>,
    ) -> Option<Self> {
        let path = String::from_utf8_lossy(path);
        let (template, path) = match location {
            _ if creator.method() == "PUT" => (creator.path().to_owned(), path.into()),
            Some(location) if !location.starts_with(&*path) => {
                let parent = location.rsplit_once('/')?.0.split('/');
                // A segment of two characters, such as `v1`, is a version and not an ID.
                let template =
                    parent.map(|it| if it.contains(char::is_numeric) && it.len() != 2 { "{id}" } else { it });
                (template.collect::<Vec<_>>().join("/") + "/{id}", location.into())
            }
            _ => {
                let tail = Value::encoded(Codec::Path, Value::Text(id.clone()), None).to_text().to_string();
                (
                    creator.path().trim_end_matches('/').to_owned() + "/{id}",
                    path.trim_end_matches('/').to_owned() + &tail,
                )
            }
        };
        Self::new(Operation::new("DELETE", &template), path, id, true)
    }

    /// Whether its ID may be given to somebody else's object once the service is wiped.
    pub fn is_numbered(&self) -> bool {
        !is_unique(self.id.as_bytes())
    }
}

impl fmt::Display for TrackedObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.operation.method(), self.path)?;
        if self.path.contains(&self.id) { Ok(()) } else { write!(f, " for {}", self.id) }
    }
}
