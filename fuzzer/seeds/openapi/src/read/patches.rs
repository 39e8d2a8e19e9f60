//! Gives PATCH bodies the fields of the resource that they change.
//!
//! Descriptions give a JSON Patch a generic schema, in which `path` is any string, and often give a merge patch no
//! schema at all. Such a schema is replaced by one that is built from the resource's own.

use std::collections::HashMap;
use std::sync::Arc;

use spanfuzz_ir::guess::any_of;
use spanfuzz_ir::name::words;
use spanfuzz_ir::{Operation, Text, Value};

use crate::description::{Body, DescribedOperation, essence, is_json};
use crate::schema::{Kind, Schema, SchemaId, Schemas};

const JSON_PATCH: &str = "application/json-patch+json";
const OPS: [&str; 6] = ["replace", "add", "remove", "test", "copy", "move"];

/// This many fields get a patch of their own. The paths of the others are left to the mutators.
const PATCHED_FIELDS: usize = 5;
const MAX_FIELDS: usize = 32;
const MAX_DEPTH: usize = 3;

/// A field whose name ends with one of these words is usually set by the service, even if it is not `readOnly`.
const SERVER_SET: &str = "at created etag href id kind links modified self updated uid uuid version";

/// A field of a resource, at any depth.
struct Target {
    pointer: String,
    name: Text,
    schema: Vec<SchemaId>,
    /// Fields that are more likely to be accepted have a lower rank.
    rank: [bool; 4],
}

pub fn complete(operations: &mut [DescribedOperation], schemas: &mut Schemas) {
    let by_name: HashMap<Operation, usize> = operations.iter().map(|it| it.name.clone()).zip(0..).collect();
    for at in 0..operations.len() {
        if operations[at].method() != "PATCH" {
            continue;
        }
        let resource = resource(&operations[at], |name| Some(&operations[*by_name.get(name)?]), schemas);
        let bodies = std::mem::take(&mut operations[at].bodies);
        operations[at].bodies =
            bodies.into_iter().flat_map(|body| completed(body, resource, schemas)).collect();
    }
}

/// Finds the schema of the resource that a PATCH changes. Request bodies are preferred, because their fields are
/// known to be writable.
fn resource<'a>(
    patch: &'a DescribedOperation,
    find: impl Fn(&str) -> Option<&'a DescribedOperation>,
    schemas: &Schemas,
) -> Option<SchemaId> {
    let path = patch.name.path();
    let collection =
        path.trim_end_matches('/').rsplit_once('/').filter(|(_, last)| last.starts_with(['{', ':']));
    let create = collection
        .and_then(|(parent, _)| find(&format!("POST {parent}")).or_else(|| find(&format!("POST {parent}/"))));
    let mut candidates = Vec::new();
    for writer in [Some(patch), find(&format!("PUT {path}")), create].into_iter().flatten() {
        let bodies = writer.bodies.iter().filter(|body| is_json(&body.media));
        candidates.extend(bodies.map(|body| body.schema));
    }
    for reader in [find(&format!("GET {path}")), Some(patch), create].into_iter().flatten() {
        for &(_, id) in reader.successes().flat_map(|response| &response.content) {
            // The resource may be inside an envelope.
            let envelope = schemas.merged(&[id], Some(0));
            if envelope.property(&"id".into()).is_none() {
                candidates.extend(envelope.property(&"data".into()).and_then(<[SchemaId]>::first));
            }
            candidates.push(id);
        }
    }
    candidates.into_iter().find(|id| {
        let schema = schemas.merged(&[*id], Some(0));
        !schema.properties.is_empty() && !is_patch_object(&schema)
    })
}

/// Returns whether a schema is one JSON Patch operation, or a framework's wrapper for a list of them.
fn is_patch_object(schema: &Schema) -> bool {
    let has = |name: &str| schema.property(&name.into()).is_some();
    (has("op") && has("path")) || (has("operations") && schema.properties.len() <= 2)
}

/// Returns the bodies to send instead of the described one.
fn completed(body: Body, resource: Option<SchemaId>, schemas: &mut Schemas) -> Vec<Body> {
    let schema = schemas.merged(&[body.schema], Some(0)).into_owned();
    let item = schemas.merged(&schema.items, Some(0)).into_owned();
    let is_free = schema.properties.is_empty() && schema.other_properties.is_none();
    let has_example = body.example.is_some() || !schema.examples.is_empty() || !item.examples.is_empty();
    // Some frameworks list the JSON Patch media type for every body, so the media type alone is not enough.
    let is_json_patch = (essence(&body.media) == JSON_PATCH && (is_free || is_patch_object(&schema)))
        || (is_json(&body.media) && is_patch_object(&item));
    if is_json_patch {
        let field = |name: &str| schemas.merged(item.property(&name.into()).unwrap_or_default(), Some(0));
        let (ops, path) = (field("op").members.clone(), field("path").into_owned());
        let built = Body { schema: json_patch(resource, &ops, schemas), example: None, ..body.clone() };
        return if !path.members.is_empty() || (has_example && resource.is_none()) {
            vec![body, built]
        } else if has_example || !path.examples.is_empty() {
            vec![built, body]
        } else {
            vec![built]
        };
    }
    let is_object = schema.kinds.is_empty() || schema.kind() == Kind::Object;
    match resource {
        Some(resource) if is_json(&body.media) && is_free && is_object && schema.items.is_empty() => {
            vec![Body { schema: merge_patch(resource, schemas), ..body }]
        }
        _ => vec![body],
    }
}

/// Builds a schema from the resource's writable fields. The best field is required, so a minimal patch is not empty.
fn merge_patch(resource: SchemaId, schemas: &mut Schemas) -> SchemaId {
    let mut patch = Schema { kinds: vec![Kind::Object], ..Schema::default() };
    for Target { pointer, name, schema, rank: [is_server_set, ..] } in targets(resource, schemas) {
        if pointer.matches('/').count() == 1 && (!is_server_set || patch.properties.is_empty()) {
            patch.properties.push((name, schema));
        }
    }
    patch.required.extend(patch.properties.first().map(|(name, _)| name.clone()));
    schemas.add(patch)
}

/// Builds the schema of a one-operation JSON Patch. The operation is a union with an arm for each field.
fn json_patch(resource: Option<SchemaId>, described_ops: &[Value], schemas: &mut Schemas) -> SchemaId {
    let mut targets = resource.map(|resource| targets(resource, schemas)).unwrap_or_default();
    if targets.is_empty() {
        targets.push(Target {
            pointer: "/name".into(),
            name: "name".into(),
            schema: Vec::new(),
            rank: [false; 4],
        });
    }
    // Keep the description's spelling, but put the operations that take a value first.
    let mut ops = if described_ops.is_empty() { OPS.map(Value::text).into() } else { described_ops.to_vec() };
    ops.sort_by_key(|op| {
        OPS.iter().position(|known| op.bytes().eq_ignore_ascii_case(known.as_bytes())).unwrap_or(OPS.len())
    });
    let pointers: Vec<Value> = targets.iter().map(|target| Value::text(&*target.pointer)).collect();
    let mut changes: Vec<(&Value, &Target)> =
        targets.iter().take(PATCHED_FIELDS).map(|it| (&ops[0], it)).collect();
    if let Some(op) = ops.get(1) {
        changes.push((op, &targets[0]));
    }

    let mut arms = Vec::new();
    for (op, target) in changes {
        let mut constant = |value: Value, others: &[Value]| {
            let (members, alternatives) = (Arc::new(vec![value]), others.to_vec());
            schemas.add(Schema { members, alternatives, ..Schema::default() })
        };
        let (op, path) = (constant(op.clone(), &ops), constant(Value::text(&*target.pointer), &pointers));
        let value = Schema {
            all_of: target.schema.clone(),
            field_name: Some(target.name.clone()),
            ..Schema::default()
        };
        let fields = [("op", op), ("path", path), ("value", schemas.add(value))];
        arms.push(schemas.add(Schema {
            required: fields.iter().map(|(name, _)| Text::from(*name)).collect(),
            properties: fields.iter().map(|(name, id)| (Text::from(*name), vec![*id])).collect(),
            ..Schema::default()
        }));
    }
    let item = schemas.add(Schema { unions: vec![arms.into()], ..Schema::default() });
    schemas.add(Schema { kinds: vec![Kind::Array], items: vec![item], ..Schema::default() })
}

/// Returns the writable fields of a resource, most likely to be accepted first.
fn targets(resource: SchemaId, schemas: &Schemas) -> Vec<Target> {
    let mut targets = Vec::new();
    add_fields(&[resource], "", schemas, &mut targets);
    let mut next = 0;
    while next < targets.len() && targets.len() < MAX_FIELDS {
        let (pointer, schema) = (targets[next].pointer.clone(), targets[next].schema.clone());
        if pointer.matches('/').count() < MAX_DEPTH {
            add_fields(&schema, &pointer, schemas, &mut targets);
        }
        next += 1;
    }
    targets.sort_by_key(|target| target.rank);
    targets.truncate(MAX_FIELDS);
    targets
}

fn add_fields(object: &[SchemaId], pointer: &str, schemas: &Schemas, targets: &mut Vec<Target>) {
    let object = schemas.merged(object, Some(0));
    for (name, ids) in &object.properties {
        let field = schemas.merged(ids, Some(0));
        if field.read_only {
            continue;
        }
        let is_tag = object.discriminator.as_ref().is_some_and(|it| it.property == *name);
        let is_server_set = is_tag || any_of(words(name).pop().as_slice(), SERVER_SET);
        let is_free_text = field.kind() == Kind::String && field.members.is_empty() && !field.write_only;
        targets.push(Target {
            pointer: format!("{pointer}/{}", name.to_string().replace('~', "~0").replace('/', "~1")),
            name: name.clone(),
            schema: ids.clone(),
            rank: [is_server_set, !pointer.is_empty(), !is_free_text, !object.required.contains(name)],
        });
    }
}
