//! An object that the campaign has created, and what a request can do to one.

use std::fmt;

use serde::{Deserialize, Serialize};
use spanfuzz_api::{Model, OperationInfo};
use spanfuzz_ir::{Codec, Operation, Text, Value};

use crate::contents::Contents;
use crate::proof::{Likeness, Proof};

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
    /// The tracker adds this when it logs the object.
    #[serde(default, skip_serializing_if = "Proof::is_missing")]
    pub proof: Box<Proof>,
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
        (path.len() <= MAX_PATH).then(|| Self {
            operation,
            path,
            id: id.to_string(),
            is_guess,
            proof: Box::default(),
        })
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

    /// Follows a redirect to this path, which may have another key.
    pub fn move_to(&mut self, path: String) {
        let segments = |path: &str| -> Vec<String> {
            let decoded = Codec::Path.decode(path.as_bytes()).unwrap_or_default();
            decoded.children().map(|(_, segment)| segment.to_text().to_string()).collect()
        };
        let mut pairs = segments(&self.path).into_iter().zip(segments(&path));
        if let Some((_, key)) = pairs.rfind(|(old, _)| *old == self.id)
            && key != self.id
        {
            self.proof.redirect(&key);
            self.id = key;
        }
        self.path = path;
    }

    /// Whether its key alone proves that it is ours. Any other key may be given to somebody else's object.
    pub fn has_unguessable_key(&self) -> bool {
        self.proof.is_key_unguessable(&self.id)
    }

    /// Compares what a read has shown at its key with what is remembered of it.
    pub fn likeness(&self, contents: &Contents, now_ms: i64) -> Likeness {
        self.proof.compare(&self.id, contents, now_ms)
    }

    /// Its own path: that of the delete up to the last variable. It is `None` if the key is not in the path.
    pub fn address(&self) -> Option<&str> {
        let template = self.operation.path();
        let fixed_segments = template[template.rfind('}')?..].matches('/').count();
        let address = self.path.rsplitn(fixed_segments + 1, '/').last()?;
        let segments = Codec::Path.decode(address.as_bytes())?;
        let has_key = address.contains(&self.id)
            || segments.children().any(|(_, segment)| segment.to_text().to_string().contains(&self.id));
        has_key.then_some(address)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.id == other.id && self.path == other.path && self.operation == other.operation
    }
}

impl fmt::Display for TrackedObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.operation.method(), self.path)?;
        if self.path.contains(&self.id) { Ok(()) } else { write!(f, " for {}", self.id) }
    }
}
