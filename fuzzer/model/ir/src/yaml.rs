//! Parses YAML 1.2 into a value tree. Keys, dates and words such as `on` are always text.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle};

use crate::{Codec, Text, Value};

const MAX_LEVELS: usize = 128;

/// Aliases may expand a document by this factor, or up to `ALWAYS_ALLOWED` bytes if that is more.
const MAX_GROWTH: usize = 32;
const ALWAYS_ALLOWED: usize = 4 << 20;

/// A value, with the size and height that it would have if its aliases were expanded.
#[derive(Clone)]
struct Node {
    value: Value,
    size: usize,
    height: usize,
}

struct OpenCollection {
    anchor: usize,
    children: Vec<Node>,
}

/// The reason why a document cannot be parsed.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
pub struct Error {
    pub line: Option<usize>,
    pub why: String,
}

/// Parses JSON, or the first document of a YAML text.
pub fn parse(text: &str) -> Result<Value, Error> {
    Codec::Json.decode(text.as_bytes()).map_or_else(|| parse_yaml(text), Ok)
}

fn parse_yaml(text: &str) -> Result<Value, Error> {
    let mut open = Vec::<OpenCollection>::new();
    let mut anchors = HashMap::<usize, Node>::new();
    let mut bytes_left = text.len().saturating_mul(MAX_GROWTH).max(ALWAYS_ALLOWED);
    // Text that was copied from a web page may have a non-breaking space after a colon, which YAML does not accept as
    // the end of a key.
    let text = text.replace(":\u{a0}", ": ");
    for event in Parser::new_from_str(&text) {
        let (event, span) = event.map_err(|error| Error {
            line: Some(error.marker().line()),
            why: format!("the YAML is malformed: {}", error.info()),
        })?;
        let invalid = |why: String| Error { line: Some(span.start.line()), why };
        let too_deep = || invalid(format!("the YAML is nested more than {MAX_LEVELS} levels deep"));
        let (node, anchor) = match event {
            Event::SequenceStart(..) | Event::MappingStart(..) if open.len() >= MAX_LEVELS => {
                return Err(too_deep());
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push(OpenCollection { anchor, children: Vec::new() });
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(OpenCollection { anchor, children }) = open.pop() else { continue };
                (finish_collection(children, event == Event::MappingEnd), anchor)
            }
            Event::Scalar(text, style, anchor, tag) => {
                let is_plain = style == ScalarStyle::Plain && tag.is_none_or(|tag| tag.suffix != "str");
                let value = if is_plain { plain(&text) } else { Value::text(&*text) };
                (Node { value, size: text.len() + 1, height: 0 }, anchor)
            }
            Event::Alias(anchor) => {
                let node =
                    anchors.get(&anchor).ok_or_else(|| invalid("a YAML alias refers to itself".into()))?;
                bytes_left = bytes_left.checked_sub(node.size).ok_or_else(|| {
                    invalid(format!("its YAML aliases make it over {MAX_GROWTH} times as large"))
                })?;
                (node.clone(), 0)
            }
            _ => continue,
        };
        if node.height > MAX_LEVELS {
            return Err(too_deep());
        }
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        match open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if node.value == Value::Null => {}
            None => return Ok(node.value),
        }
    }
    Ok(Value::Null)
}

fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "True" | "TRUE" => Value::Bool(true),
        "False" | "FALSE" => Value::Bool(false),
        _ => Value::scalar(text.as_bytes()),
    }
}

fn finish_collection(children: Vec<Node>, is_map: bool) -> Node {
    let size = 1 + children.iter().map(|child| child.size).sum::<usize>();
    let height = 1 + children.iter().map(|child| child.height).max().unwrap_or(0);
    let mut values = children.into_iter().map(|child| child.value);
    if !is_map {
        return Node { value: Value::list(values), size, height };
    }
    let mut entries = Vec::<(Text, Value)>::new();
    let mut merged = Vec::new();
    while let Some((key, value)) = values.next().zip(values.next()) {
        match value {
            Value::List(maps) if *key.bytes() == *b"<<" => merged.extend(maps.iter().cloned()),
            Value::Map(_) if *key.bytes() == *b"<<" => merged.push(value),
            _ => entries.push((key.to_text(), value)),
        }
    }
    if !merged.is_empty() {
        let mut known: HashSet<Text> = entries.iter().map(|(key, _)| key.clone()).collect();
        let inherited = merged.iter().flat_map(Value::entries);
        entries.extend(inherited.filter(|(key, _)| known.insert(key.clone())).cloned());
    }
    Node { value: Value::map(entries), size, height }
}
