//! Reduces an earlier step's response to the values that later steps take from it. The rest may be other people's data.

use std::sync::Arc;

use spanfuzz_ir::http::{Response, json_hops};
use spanfuzz_ir::{Descend, Hop, MASK, Mark, StepId, Value};
use spanfuzz_observation::Exchange;

/// An item keeps its place in its list, but not by more nulls than this.
const MAX_INDEX: usize = 1000;

/// Values from a JSON body keep their places, so that an importer can link the steps of `requests.har` again. Any
/// others follow on lines of their own.
pub fn used_values(step: StepId, response: &Response, later: &[Exchange]) -> String {
    let (mut json, mut lines) = (Value::Null, Vec::new());
    for exchange in later {
        exchange.step.request.walk(|node, _| {
            if let Some(Mark::Reference(reference)) = node.outer_mark()
                && reference.step == step
                && let Some(live) = response.follow(&reference.hops)
            {
                let value = if node.to_text() == *MASK { Value::text(MASK) } else { live };
                match reference.hops.strip_prefix(&*json_hops()) {
                    Some(hops) => insert(&mut json, hops, value),
                    None => lines.push(format!("{}: {}", path(&reference.hops), value.to_text())),
                }
            }
            Descend::Yes
        });
    }
    lines.sort();
    lines.dedup();
    if json != Value::Null {
        lines.insert(0, json.to_text().to_string());
    }
    lines.join("\n")
}

fn insert(tree: &mut Value, hops: &[Hop], value: Value) {
    let Some((hop, rest)) = hops.split_first() else {
        *tree = value;
        return;
    };
    match (hop, &mut *tree) {
        (Hop::Field(key), Value::Map(entries)) => {
            let entries = Arc::make_mut(entries);
            let at = entries.iter().position(|(name, _)| name == key).unwrap_or(entries.len());
            if at == entries.len() {
                entries.push((key.clone(), Value::Null));
            }
            insert(&mut entries[at].1, rest, value);
        }
        (&Hop::Index(index), Value::List(items)) => {
            let items = Arc::make_mut(items);
            let before = if index < 0 { -(index + 1) } else { index }.unsigned_abs() as usize;
            let before = before.min(MAX_INDEX);
            items.resize(items.len().max(before + 1), Value::Null);
            let at = if index < 0 { items.len() - 1 - before } else { before };
            insert(&mut items[at], rest, value);
        }
        (Hop::Field(_), _) => {
            *tree = Value::Map(Arc::default());
            insert(tree, hops, value);
        }
        (Hop::Index(_), _) => {
            *tree = Value::List(Arc::default());
            insert(tree, hops, value);
        }
        (Hop::Decode(codec), _) => {
            let mut inner =
                if let Value::Encoded(encoded) = tree { encoded.tree.clone() } else { Value::Null };
            insert(&mut inner, rest, value);
            *tree = Value::encoded(codec.clone(), inner, None);
        }
    }
}

fn path(hops: &[Hop]) -> String {
    let name = |hop: &Hop| match hop {
        Hop::Field(name) => Some(name.to_string()),
        Hop::Index(index) => Some(index.to_string()),
        Hop::Decode(_) => None,
    };
    hops.iter().filter_map(name).collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_keeps_its_place_and_nothing_else_is_kept() {
        let mut tree = Value::Null;
        for (index, key) in [(1, "id"), (1, "etag"), (0, "id")] {
            let hops = [Hop::Field("items".into()), Hop::Index(index), Hop::Field(key.into())];
            insert(&mut tree, &hops, Value::Integer(index.into()));
            assert_eq!(tree.follow(&hops), Some(Value::Integer(index.into())));
        }
        insert(&mut tree, &[Hop::Field("last".into()), Hop::Index(-2)], Value::text("a"));
        assert_eq!(tree.to_text(), *r#"{"items":[{"id":0},{"id":1,"etag":1}],"last":["a",null]}"#);
    }
}
