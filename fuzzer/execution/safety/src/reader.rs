//! The requests that may show an object: those that REST convention suggests, and those that have shown one before.

use serde::{Deserialize, Serialize};
use spanfuzz_api::shape::typed_like;
use spanfuzz_api::{Effect, Field, OperationInfo, Role, Verb, is_removal};
use spanfuzz_ir::credentials::is_secret_field;
use spanfuzz_ir::{Codec, Descend, Mark, Operation, Part, ProtocolId, Step, Value};

use crate::object::TrackedObject;

/// A request of the campaign whose response held one of its objects. A call other than HTTP needs its own schema or
/// classes, so it cannot be derived from the delete.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reader {
    /// The step has no headers. It is sent with those of the delete.
    step: Step,
    /// Where the step has the object's ID. A list has none.
    id_position: Option<Vec<u32>>,
}

/// The ways to read an object, in the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// The delete, with GET as its method.
    SameTarget,
    LearnedRead,
    /// A GET of the collection's path plus the ID.
    Address,
    Collection,
    LearnedList,
}

impl Reader {
    /// Whether an operation only reads, so that it may be sent with an ID that has yet to be proved ours.
    pub fn is_harmless(operation: &OperationInfo) -> bool {
        let is_named_read = operation.effect == Effect::Create
            && Verb::of_path(operation.path().as_bytes()) == Some(Verb { position: 0, effect: Effect::Read })
            && !operation.creates;
        operation.effect == Effect::Read || is_named_read
    }

    pub fn new(step: &Step, id_position: Option<Vec<u32>>) -> Self {
        let mut step = step.clone();
        if let Some(headers) = Part::Headers.edit(&mut step.request) {
            *headers = Value::map::<&str>([]);
        }
        Self { step, id_position }
    }

    /// Returns a copy to store, whose request has passed through `mask`.
    pub fn masked(self, mask: impl Fn(&Step) -> Step) -> Self {
        Self { step: mask(&self.step), ..self }
    }

    pub fn is_list(&self) -> bool {
        self.id_position.is_none()
    }

    /// The request's texts, to check them for credentials before it is stored. It is `None` if one is known to be there.
    pub fn storable_text(&self) -> Option<Vec<u8>> {
        let (mut text, mut has_secret) = (Vec::new(), false);
        for part in
            [Part::Path, Part::Query, Part::Body].iter().filter_map(|part| part.of(&self.step.request))
        {
            part.write(&mut text);
            part.walk(|node, place| {
                has_secret |= place.key.is_some_and(|key| {
                    is_secret_field(key) || matches!(node.outer_mark(), Some(Mark::Secret | Mark::Pinned))
                });
                Descend::Yes
            });
        }
        (!has_secret).then_some(text)
    }

    fn step_for(&self, object: &TrackedObject, delete: &Step) -> Step {
        let mut step = self.step.clone();
        if let Some(node) = self.id_position.as_ref().and_then(|position| step.request.edit(position)) {
            *node = typed_like(node, object.id.as_bytes());
        }
        if let Some(headers) = Part::Headers.edit(&mut step.request) {
            *headers = read_headers(delete);
        }
        step
    }
}

impl Lookup {
    pub const ALL: [Self; 5] =
        [Self::SameTarget, Self::LearnedRead, Self::Address, Self::Collection, Self::LearnedList];

    pub fn is_list(self) -> bool {
        matches!(self, Self::Collection | Self::LearnedList)
    }

    /// The request, if there is one of this sort. `delete` is the step that deletes the object.
    pub fn step(self, object: &TrackedObject, delete: &Step, readers: &[Reader]) -> Option<Step> {
        if let Self::LearnedRead | Self::LearnedList = self {
            return Some(readers.iter().find(|it| it.is_list() == self.is_list())?.step_for(object, delete));
        }
        if delete.protocol != ProtocolId::Http {
            return None;
        }
        // A careless service acts on a path such as `/notes/delete` whatever the method.
        let is_plain_delete = object.operation.method() == "DELETE"
            && !object.operation.path().split('/').any(|segment| is_removal(segment.as_bytes()));
        let query = Part::Query.of(&delete.request);
        let is_id_in_target = object.address().is_some()
            || query.is_some_and(|query| query.bytes().ends_with(format!("={}", object.id).as_bytes()));
        let has_same_target = is_plain_delete && is_id_in_target;
        if self == Self::SameTarget {
            return has_same_target.then(|| get(object.operation.path(), &object.path, query, delete));
        }

        let (mut template, mut path) = (String::new(), String::new());
        let address = object.address().and_then(|address| Some(&address[..address.rfind('/')?]));
        let segments = address.unwrap_or(&object.path).split('/').zip(object.operation.path().split('/'));
        for (segment, name) in segments.filter(|(_, name)| !name.is_empty() && !is_removal(name.as_bytes())) {
            template += &format!("/{name}");
            path += &format!("/{segment}");
        }
        // A name such as `/deleteNote` leaves no collection.
        if Verb::of_path(template.as_bytes()).is_some_and(|verb| verb.effect == Effect::Delete) {
            return None;
        }
        if self == Self::Address {
            template += "/{id}";
            path += &Value::encoded(Codec::Path, Value::text(&*object.id), None).to_text().to_string();
            if has_same_target && object.address().is_some() {
                return None;
            }
        }
        Some(get(&template, &path, None, delete))
    }
}

fn get(template: &str, path: &str, query: Option<&Value>, delete: &Step) -> Step {
    let request = Value::map([
        (Part::Method.name(), Value::text("GET")),
        (Part::Path.name(), Value::text(path)),
        (Part::Query.name(), query.cloned().unwrap_or_default()),
        (Part::Headers.name(), read_headers(delete)),
    ]);
    Step { operation: Operation::new("GET", template), request, recorded_status: 0, ..delete.clone() }
}

/// The delete's headers, which may choose a tenant or a version, without those that only suit a delete.
fn read_headers(delete: &Step) -> Value {
    let headers = Part::Headers.of(&delete.request).map_or(&[][..], |headers| headers.bare().entries());
    let suits_read =
        |name: &[u8]| Field::new(name).role != Role::Method && !name.to_ascii_lowercase().starts_with(b"if-");
    Value::map(headers.iter().filter(|(name, _)| suits_read(name)).cloned())
}

#[cfg(test)]
mod tests {
    use spanfuzz_ir::http::Request;

    use super::*;
    use crate::SeedPermissions;

    fn targets(operation: &str, path: &str) -> Vec<String> {
        let object = TrackedObject::new(operation.into(), path.into(), &"5".into(), false).unwrap();
        let delete = SeedPermissions::default().deletion(&object);
        let steps = Lookup::ALL.iter().filter_map(|lookup| lookup.step(&object, &delete, &[]));
        steps.map(|step| String::from_utf8(Request::from_tree(&step.request).target).unwrap()).collect()
    }

    #[test]
    fn no_read_goes_to_a_path_that_deletes() {
        assert_eq!(targets("DELETE /a/{a}/notes/{id}", "/a/5/notes/5"), ["/a/5/notes/5", "/a/5/notes"]);
        assert_eq!(targets("POST /notes/{id}/delete", "/notes/5/delete"), ["/notes/5", "/notes"]);
        assert_eq!(targets("DELETE /notes/remove/{id}", "/notes/remove/5"), ["/notes/5", "/notes"]);
        assert_eq!(targets("POST /notes/delete", "/notes/delete"), ["/notes/5", "/notes"]);
        assert_eq!(targets("POST /deleteNote", "/deleteNote"), [""; 0]);
    }
}
