//! Guesses from a response which object a write has created, for an operation that has no confirmed binding yet.
//!
//! Only the response's own ID counts, not one in a list or in a nested object.

use spanfuzz_ir::codec::infer_body;
use spanfuzz_ir::http::{Response, header_hops};
use spanfuzz_ir::{Codec, Hop, Text, Value};

use crate::place::part_hops;
use crate::shape::{MAX_ID, is_unique};
use crate::{Field, Kind, OperationInfo, Role};

/// A longer response is not searched.
const MAX_RESPONSE: usize = 256 << 10;

/// An object may be nested in at most this many wrappers.
const MAX_WRAPPERS: usize = 2;

const CREATED: u16 = 201;

/// An ID, and the hops that lead to it in a response.
pub struct FoundId {
    pub id: Text,
    pub kind: Kind,
    pub hops: Vec<Hop>,
}

#[derive(Default)]
pub struct Created {
    /// The ID of the created object.
    pub own: Option<FoundId>,
    /// The object's fields. A route may address the object by one of them instead of its ID.
    pub fields: Value,
    /// The path in the response's `Location` header.
    pub location: Option<String>,
}

/// Guesses what a write has created. `field` is [`Field::new`], or a function that caches it.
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
            created.own = Some(found);
            created.location = Some(path);
        }
    }
    created
}

struct IdField<'a> {
    name: &'a Text,
    id: Text,
    kind: Kind,
}

fn in_body(
    operation: &OperationInfo,
    response: &Response,
    field: &mut impl FnMut(&Text) -> Field,
) -> Option<Created> {
    let body = &response.body;
    if body.is_empty() || body.len() > MAX_RESPONSE {
        return None;
    }
    let (codec, tree) = match Codec::Json.decode(body) {
        Some(tree) => (Some(Codec::Json), tree),
        None => match infer_body(response.header("content-type").map(|kind| &**kind), body) {
            Value::Encoded(encoded) if encoded.tree.children().any(|(key, _)| key.is_some()) => {
                (Some(encoded.codec.clone()), encoded.tree.clone())
            }
            _ => (None, Value::Text(body.clone())),
        },
    };
    let mut hops = vec![Hop::Field("body".into())];
    hops.extend(codec.map(Hop::Decode));
    if let Some(id) = as_id(&tree) {
        let is_id = is_unique(&id) || (response.status == CREATED && id.iter().all(u8::is_ascii_digit));
        let own = Some(FoundId { id, kind: operation.kind, hops });
        return is_id.then(|| Created { own, ..Created::default() });
    }

    let mut fields = &tree;
    // The `id` of a JSON-RPC response is that of its request.
    if tree.field("jsonrpc").is_some() {
        fields = tree.field("result")?;
        hops.push(Hop::Field("result".into()));
    }
    for _ in 0..=MAX_WRAPPERS {
        let mut best: Option<IdField> = None;
        let mut others = Vec::new();
        let mut wrapper = None;
        for (name, value) in fields.children().filter_map(|(name, value)| Some((name?, value))) {
            let key = field(name);
            let is_subject = key.kind.is_none_or(|kind| kind == operation.kind);
            let has_plain_id = best.as_ref().is_some_and(|best| best.name.eq_ignore_ascii_case(b"id"));
            match (key.role, as_id(value)) {
                // `id` is preferred to a `uuid` or an `order_id` beside it.
                (Role::Id, Some(id)) if is_subject && !has_plain_id => {
                    best = Some(IdField { name, id, kind: operation.kind });
                }
                (Role::Id, Some(id)) => others.extend(key.kind.map(|kind| IdField { name, id, kind })),
                (_, None) if is_subject && matches!(value, Value::Map(_)) => wrapper = Some((name, value)),
                _ => {}
            }
        }
        // `POST /signup` may respond with a `user_id`.
        if response.status == CREATED && wrapper.is_none() && others.len() == 1 && !operation.creates {
            best = best.or(others.pop());
        }
        if let Some(IdField { name, id, kind }) = best {
            hops.push(Hop::Field(name.clone()));
            let own = Some(FoundId { id, kind, hops });
            return Some(Created { own, fields: fields.clone(), location: None });
        }
        let (name, inner) = wrapper?;
        hops.push(Hop::Field(name.clone()));
        fields = inner;
    }
    None
}

fn in_location(response: &Response) -> Option<(String, FoundId)> {
    if response.status != CREATED {
        return None;
    }
    let path = Codec::Url.decode(response.header("location")?)?.field("path")?.to_text();
    let Value::List(segments) = Codec::Path.decode(&path)? else { return None };
    let [.., collection, id] = &segments[..] else { return None };
    let noun = spanfuzz_ir::name::words(&collection.bytes()).pop()?;
    let hops = [header_hops("location"), part_hops(true, 1)].concat();
    Some((path.to_string(), FoundId { id: as_id(id)?, kind: Kind::of(&noun), hops }))
}

/// Returns a value as an ID, or `None` if it could make a path address something else.
pub fn as_id(value: &Value) -> Option<Text> {
    if !matches!(value.bare(), Value::Text(_) | Value::Integer(_) | Value::Number(_) | Value::Encoded(_)) {
        return None;
    }
    let id = value.to_text();
    let is_usable = id.len() <= MAX_ID
        && id.first().is_some_and(|first| first.is_ascii_alphanumeric() || b"_-".contains(first))
        && id.iter().all(|byte| byte.is_ascii_graphic() && !b"*%?#;,\\".contains(byte))
        && !id.windows(2).any(|pair| pair == b"..")
        && !id.ends_with(b"/");
    is_usable.then_some(id)
}
