//! Guesses from a response which object a write has created, for an operation that has no confirmed binding yet.
//!
//! Only the response's own ID counts, not one in a list or in a nested object.

use spanfuzz_ir::codec::infer_body;
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Codec, Hop, Text, Value};

use crate::shape::{MAX_ID, is_unique};
use crate::{Field, Kind, OperationInfo, Role};

/// A longer answer is not searched.
const MAX_ANSWER: usize = 256 << 10;

/// How many wrappers an object may be in.
const MAX_WRAPPERS: usize = 2;

const CREATED: u16 = 201;

/// An ID, and the way to it in an answer.
pub struct Found {
    pub id: Text,
    pub kind: Kind,
    pub hops: Vec<Hop>,
}

#[derive(Default)]
pub struct Created {
    pub own: Option<Found>,
    /// The object's fields, of which a route may take another than its ID.
    pub fields: Value,
    /// The path that the service gives for it.
    pub location: Option<String>,
}

/// `field` is [`Field::new`], or a cache of it.
pub fn created(
    operation: &OperationInfo,
    response: &Response,
    field: &mut impl FnMut(&Text) -> Field,
) -> Created {
    let mut created = in_body(operation, response, field).unwrap_or_default();
    if let Some((path, found)) = in_location(response) {
        let is_object = match &created.own {
            Some(own) => own.id == found.id,
            None => {
                found.kind == operation.kind || found.id.iter().filter(|it| it.is_ascii_digit()).count() > 1
            }
        };
        if is_object {
            (created.own, created.location) = (Some(found), Some(path));
        }
    }
    created
}

fn in_body(
    operation: &OperationInfo,
    response: &Response,
    field: &mut impl FnMut(&Text) -> Field,
) -> Option<Created> {
    let body = Some(&response.body).filter(|body| (1..=MAX_ANSWER).contains(&body.len()))?;
    let (codec, tree) = match Codec::Json.decode(body) {
        Some(tree) => (Some(Codec::Json), tree),
        None => match infer_body(response.header("content-type").map(|kind| &**kind), body) {
            Value::Encoded(it) if it.tree.children().any(|(key, _)| key.is_some()) => {
                (Some(it.codec.clone()), it.tree.clone())
            }
            _ => (None, Value::Text(body.clone())),
        },
    };
    let mut hops = vec![Hop::Field("body".into())];
    hops.extend(codec.map(Hop::Decode));
    if let Some(id) = as_id(&tree) {
        let is_id = is_unique(&id) || (response.status == CREATED && id.iter().all(u8::is_ascii_digit));
        return is_id
            .then(|| Created { own: Some(Found { id, kind: operation.kind, hops }), ..Created::default() });
    }

    let mut fields = &tree;
    for _ in 0..=MAX_WRAPPERS {
        let (mut others, mut wrapper) = (Vec::new(), None);
        let mut best: Option<(bool, &Text, Text)> = None;
        for (name, value) in fields.children().filter_map(|(name, value)| Some((name?, value))) {
            let key = field(name);
            let is_subject = key.kind.is_none_or(|kind| kind == operation.kind);
            match (key.role, as_id(value)) {
                // `id` is better than `uuid` or `order_id` beside it.
                (Role::Id, Some(id)) if is_subject && !best.as_ref().is_some_and(|best| best.0) => {
                    best = Some((name.eq_ignore_ascii_case(b"id"), name, id));
                }
                (Role::Id, Some(id)) => others.extend(key.kind.map(|kind| (kind, name, id))),
                (_, None) if is_subject && matches!(value, Value::Map(_)) => wrapper = Some((name, value)),
                _ => {}
            }
        }
        // `POST /signup` may answer with a `user_id`.
        let only =
            (response.status == CREATED && wrapper.is_none() && others.len() == 1 && !operation.creates)
                .then(|| others.remove(0));
        if let Some((kind, name, id)) = best.map(|(_, name, id)| (operation.kind, name, id)).or(only) {
            hops.push(Hop::Field(name.clone()));
            return Some(Created {
                own: Some(Found { id, kind, hops }),
                fields: fields.clone(),
                location: None,
            });
        }
        let (name, inner) = wrapper?;
        hops.push(Hop::Field(name.clone()));
        fields = inner;
    }
    None
}

fn in_location(response: &Response) -> Option<(String, Found)> {
    let location = response.header("location").filter(|_| response.status == CREATED)?;
    let path = Codec::Url.decode(location)?.field("path")?.to_text();
    let Value::List(segments) = Codec::Path.decode(&path)? else { return None };
    let [.., collection, id] = &segments[..] else { return None };
    let noun = spanfuzz_ir::name::words(&collection.bytes()).pop()?;
    let field = |name: &str| Hop::Field(name.into());
    let (url, segments) = (Hop::Decode(Codec::Url), Hop::Decode(Codec::Path));
    let hops = vec![field("headers"), field("location"), url, field("path"), segments, Hop::Index(-1)];
    Some((path.to_string(), Found { id: as_id(id)?, kind: Kind::of(&noun), hops }))
}

/// Nothing for a value that could lead a path elsewhere.
pub fn as_id(value: &Value) -> Option<Text> {
    let is_plain =
        matches!(value.bare(), Value::Text(_) | Value::Integer(_) | Value::Number(_) | Value::Encoded(_));
    let is_usable = |id: &Text| {
        id.len() <= MAX_ID
            && id.first().is_some_and(|first| first.is_ascii_alphanumeric() || b"_-".contains(first))
            && id.iter().all(|byte| byte.is_ascii_graphic() && !b"*%?#;,\\".contains(byte))
            && !id.windows(2).any(|pair| pair == b"..")
            && !id.ends_with(b"/")
    };
    is_plain.then(|| value.to_text()).filter(is_usable)
}
