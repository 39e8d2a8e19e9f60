//! Bindings: where the value of a resource's key, or of a request's field, comes from.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use spanfuzz_ir::{Operation, Text};
use strum::IntoStaticStr;

use crate::{Place, RequestPart};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub target: Target,
    /// There is one source for each slot of a key, and exactly one for a field.
    pub sources: Vec<Source>,
    pub evidence: Evidence,
    /// Whether the slashes in a value separate segments of the path, and so are not escaped.
    pub spans_segments: bool,
    /// If the source operation creates the object, this is the status with which it then responds.
    pub creating_status: Option<u16>,
    /// How well the resource matches the source operation. If several resources address one created object, the object
    /// is deleted through the best match.
    pub affinity: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Target {
    /// The key of the resource with this shape.
    Key(Arc<str>),
    Field {
        operation: Operation,
        part: RequestPart,
        name: Text,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Source {
    /// A value in the request or in the response of an earlier operation.
    Exchange {
        operation: Operation,
        place: Place,
    },
    Constant(Text),
}

/// The evidence for a binding, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Evidence {
    /// Only names, schemas or a recording suggest it.
    Guessed,
    /// The service accepts its value, but has not been seen to reject an unused one.
    Accepted,
    /// The service accepts its value and rejects an unused value of the same shape.
    Confirmed,
}

impl Evidence {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Binding {
    /// Returns a binding that no experiment has tested yet.
    pub fn new(target: Target, sources: Vec<Source>) -> Self {
        Self {
            target,
            sources,
            evidence: Evidence::Guessed,
            spans_segments: false,
            creating_status: None,
            affinity: 0,
        }
    }

    /// Returns the operation that supplies the value of the last slot.
    pub fn operation(&self) -> Option<&Operation> {
        match self.sources.last()? {
            Source::Exchange { operation, .. } => Some(operation),
            Source::Constant(_) => None,
        }
    }
}
