//! Turns a sampled value into the tree of an XML document, with the names and namespaces that its schema gives.

use std::borrow::Cow;

use spanfuzz_ir::{Mark, Text, Value};

use crate::schema::{Schema, SchemaId, Schemas, Xml};

/// The maximum number of union arms that are compared with a value.
const MAX_ARMS: usize = 8;

pub fn document(value: &Value, id: SchemaId, schemas: &Schemas) -> Value {
    let name = schemas.merged(&[id], Some(0)).name.clone().unwrap_or("root".into());
    let root = Xml { name: Some(name), wrapped: true, ..Xml::default() };
    Value::map(nodes(value, &[id], &root, schemas))
}

/// Converts a value into elements or an attribute. `defaults` supplies the settings that its schema lacks.
fn nodes(value: &Value, ids: &[SchemaId], defaults: &Xml, schemas: &Schemas) -> Vec<(Text, Value)> {
    let schema = arm_of(value, ids, schemas);
    let own = schema.xml.as_deref().cloned().unwrap_or_default();
    let namespaced = if own.namespace.is_some() || own.prefix.is_some() { &own } else { defaults };
    let xml = Xml {
        name: own.name.clone().or(defaults.name.clone()),
        prefix: namespaced.prefix.clone(),
        namespace: namespaced.namespace.clone(),
        ..Xml::default()
    };
    let name = xml.name.clone().unwrap_or_default();
    let (name, declares) = match &xml.prefix {
        Some(prefix) => (format!("{prefix}:{name}"), format!("@xmlns:{prefix}")),
        None => (name.to_string(), "@xmlns".into()),
    };
    let mut content: Vec<(Text, Value)> = Vec::new();
    if let Some(namespace) = &xml.namespace {
        content.push((declares.into(), Value::Text(namespace.clone()).marked(Mark::Pinned)));
    }
    match value.bare() {
        Value::List(items) => {
            let items = items.iter().flat_map(|item| nodes(item, &schema.items, &xml, schemas));
            if !own.wrapped && !defaults.wrapped {
                return items.collect();
            }
            content.extend(items);
        }
        Value::Map(fields) => {
            for (key, field) in fields.iter() {
                let named = Xml { name: Some(key.clone()), ..Xml::default() };
                for node in nodes(field, schema.property(key).unwrap_or_default(), &named, schemas) {
                    // Several attributes may declare the same prefix, but an element may have it only once.
                    if !node.0.starts_with(b"@") || content.iter().all(|(known, _)| *known != node.0) {
                        content.push(node);
                    }
                }
            }
        }
        _ if own.attribute => {
            // An attribute without a prefix is in no namespace, and must not change that of its element.
            if xml.prefix.is_none() {
                content.clear();
            }
            content.push((format!("@{name}").into(), value.clone()));
            return content;
        }
        _ if content.is_empty() => return vec![(name.into(), value.clone())],
        _ => content.push(("#text".into(), value.clone())),
    }
    vec![(name.into(), Value::map(content))]
}

/// Returns the union arm or subtype that describes the most fields of the value.
fn arm_of<'a>(value: &Value, ids: &[SchemaId], schemas: &'a Schemas) -> Cow<'a, Schema> {
    let unknown_fields = |schema: &Schema| {
        value.bare().entries().iter().filter(|(key, _)| schema.property(key).is_none()).count()
    };
    let mut best = schemas.merged(ids, Some(0));
    let arms = best.unions.iter().map(|arms| arms.len()).max().unwrap_or(1);
    for arm in 1..arms.min(MAX_ARMS) {
        let other = schemas.merged(ids, Some(arm));
        if unknown_fields(&other) < unknown_fields(&best) {
            best = other;
        }
    }
    best
}
