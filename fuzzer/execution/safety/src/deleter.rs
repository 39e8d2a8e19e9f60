//! How an object of ours is deleted: as a seed did it, as a description says, at its `Location`, or by convention.

use serde::{Deserialize, Serialize};
use spanfuzz_api::guess::{Created, as_id};
use spanfuzz_api::shape::{is_unique, typed_like};
use spanfuzz_api::{Kind, Model, OperationInfo, Segment};
use spanfuzz_ir::{Codec, Operation, ProtocolId, Step, StepId, Text, Value};

use crate::Seeded;
use crate::lexicon::source_field;
use crate::seeded::Fact;
use crate::survey::Mention;

/// Common servers refuse a longer request line.
const MAX_PATH: usize = 8 << 10;

/// Something that the campaign has made, as the request that deletes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub operation: Operation,
    pub path: String,
    pub id: String,
    /// Nothing but convention says that the operation exists.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_guess: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Deleter {
    operation: Operation,
    /// The seed's step, which has the headers that the service wants.
    step: Option<Step>,
    /// Where that holds the ID, if not in its path.
    slot: Option<Vec<u32>>,
    /// The operation that made the seed's object.
    maker: Option<Operation>,
    /// The field of its answer that the route takes.
    field: Option<Text>,
}

/// A deleter that fits an operation's objects.
pub struct Way {
    operation: OperationInfo,
    field: Option<Text>,
    is_in_path: bool,
}

impl Deleter {
    pub fn described(operation: &OperationInfo) -> Option<Self> {
        let Segment::Variable { text, .. } = operation.segments.last()? else { return None };
        let field = Some(text.trim_matches(['{', '}']).into());
        let (step, slot, maker) = Default::default();
        operation.deletes.then(|| Self { operation: operation.name.clone(), step, slot, maker, field })
    }

    pub fn recorded(
        step: &Step,
        operation: &OperationInfo,
        ids: &[Mention],
        maker: Option<&Step>,
    ) -> Option<Self> {
        let in_fields = ids.iter().filter(|id| id.key.is_some()).count();
        let last = ids.iter().rfind(|id| id.kind == operation.kind)?;
        // Any other ID in it would be deleted again and again.
        let is_one = last.key.is_none() || in_fields == 1;
        (operation.deletes && is_one && (last.key.is_none() || last.at.is_some())).then(|| Self {
            operation: operation.name.clone(),
            step: Some(step.clone()),
            slot: last.key.and(last.at.clone()),
            maker: maker.filter(|maker| !maker.is_read()).map(|maker| maker.operation.clone()),
            field: last.origin.reference().and_then(source_field).cloned(),
        })
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.operation == other.operation && (other.maker.is_none() || self.maker == other.maker)
    }

    fn way(&self) -> Way {
        let protocol = self.step.as_ref().map_or(ProtocolId::Http, |step| step.protocol);
        let operation = OperationInfo::new(&self.operation, protocol);
        Way { operation, field: self.field.clone(), is_in_path: self.slot.is_none() }
    }
}

impl Seeded {
    pub(crate) fn way_to_delete(&self, maker: &OperationInfo, kind: Kind) -> Option<Way> {
        let shown = self.deleters.iter().find(|deleter| deleter.maker.as_ref() == Some(&maker.name));
        let fits = |way: &Way| {
            let deleter = &way.operation;
            deleter.kind == kind && deleter.is_http == maker.is_http && deleter.shares_scope(maker, kind)
        };
        let shared = |way: &Way| {
            way.operation.path.bytes().zip(maker.path.bytes()).take_while(|(a, b)| a == b).count()
        };
        let shown =
            shown.map(Deleter::way).filter(|way| way.operation.kind == kind || !self.is_collection(kind));
        shown.or_else(|| self.deleters.iter().rev().map(Deleter::way).filter(fits).max_by_key(shared))
    }

    /// Whether a description has the operation and lists deletes. It would then list one for the operation's objects.
    pub(crate) fn describes_deletes_for(&self, operation: &OperationInfo) -> bool {
        self.holds(Fact::Described(operation)) && self.deleters.iter().any(|deleter| deleter.step.is_none())
    }

    /// The step that deletes an object.
    pub fn deletion(&self, object: &Object) -> Step {
        let known = self.deleters.iter().find(|it| it.operation == object.operation && it.step.is_some());
        let mut step = known.and_then(|known| known.step.clone()).unwrap_or_else(|| {
            let method = object.operation.split(' ').next().unwrap_or_default();
            let request = Value::map([("method", Value::text(method)), ("path", Value::Null)]);
            let operation = object.operation.clone();
            Step { id: StepId(0), protocol: ProtocolId::Http, operation, request, recorded_status: 0 }
        });
        if let Some(node) = known.and_then(|known| step.request.edit(known.slot.as_ref()?)) {
            *node = typed_like(node, object.id.as_bytes());
        }
        let path = step.request.children().position(|(name, _)| name.is_some_and(|name| name == "path"));
        if let Some(node) = path.and_then(|index| step.request.edit(&[index as u32])) {
            *node = Value::text(&*object.path);
        }
        step
    }

    /// Whether [`Seeded::deletion`] would name the object. Without its seed, a request with a body cannot be made.
    pub fn can_delete(&self, object: &Object) -> bool {
        let has_slot = |it: &Deleter| it.operation == object.operation && it.slot.is_some();
        let segments = Codec::Path.decode(object.path.as_bytes()).unwrap_or_default();
        segments.children().any(|(_, segment)| segment.to_text().to_string().contains(&object.id))
            || (object.id.contains('/') && object.path.contains(&object.id))
            || self.deleters.iter().any(has_slot)
    }
}

impl Way {
    /// `parents` are the IDs in the path of the request that made it.
    pub fn object(&self, id: &Text, answer: &Created, parents: &[(Kind, Text)]) -> Option<Object> {
        // One ID cannot fill a key of several slots.
        if self.is_in_path
            && self.operation.variables().filter(|kind| *kind == self.operation.kind).count() > 1
        {
            return None;
        }
        let taken = self.field.as_ref().and_then(|field| as_id(answer.fields.field(&**field)?));
        let id = taken.as_ref().unwrap_or(id);
        let segments = self.operation.segments.iter().map(|segment| match segment {
            Segment::Fixed(text) => Some(Value::Text(text.clone())),
            Segment::Variable { text, .. } if !text.starts_with('{') || !text.ends_with('}') => None,
            Segment::Variable { kind, .. } if self.is_in_path && *kind == self.operation.kind => {
                Some(Value::Text(id.clone()))
            }
            Segment::Variable { kind, .. } => {
                parents.iter().find(|parent| parent.0 == *kind).map(|parent| Value::Text(parent.1.clone()))
            }
        });
        let path = Value::encoded(Codec::Path, Value::list(segments.collect::<Option<Vec<_>>>()?), None);
        Object::new(self.operation.name.clone(), path.to_text().to_string(), id, false)
    }
}

impl Object {
    fn new(operation: Operation, path: String, id: &Text, is_guess: bool) -> Option<Self> {
        (path.len() <= MAX_PATH).then(|| Self { operation, path, id: id.to_string(), is_guess })
    }

    /// An object that the model knows how to delete.
    pub(crate) fn bound(model: &Model, object: &spanfuzz_api::Object) -> Option<Self> {
        let deletion = model.deletion(object)?;
        Self::new(deletion.operation, deletion.path, object.key.last()?, false)
    }

    /// An object that REST would have at its `Location`, or else under the path that made it.
    pub(crate) fn guessed(
        maker: &OperationInfo,
        path: &[u8],
        id: &Text,
        location: Option<&str>,
    ) -> Option<Self> {
        let last = Value::encoded(Codec::Path, Value::Text(id.clone()), None).to_text().to_string();
        let own = String::from_utf8_lossy(path);
        let (template, path) = match location {
            _ if maker.method == "PUT" => (maker.path.clone(), own.into()),
            Some(location) if !location.starts_with(&*own) => {
                let collection = location.rsplit_once('/')?.0.split('/');
                let fixed = collection
                    .map(|it| if it.contains(char::is_numeric) && it.len() != 2 { "{id}" } else { it });
                (fixed.collect::<Vec<_>>().join("/") + "/{id}", location.into())
            }
            _ => (
                maker.path.trim_end_matches('/').to_owned() + "/{id}",
                own.trim_end_matches('/').to_owned() + &last,
            ),
        };
        Self::new(format!("DELETE {template}").into(), path, id, true)
    }

    /// Whether its ID may be given to another's object once the service is wiped.
    pub fn is_numbered(&self) -> bool {
        !is_unique(self.id.as_bytes())
    }
}

impl std::fmt::Display for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.operation.split(' ').next().unwrap_or_default(), self.path)?;
        if self.path.contains(&self.id) { Ok(()) } else { write!(f, " for {}", self.id) }
    }
}
