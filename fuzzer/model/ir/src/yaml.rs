//! YAML 1.2 as a value tree. Keys are always text, and so are dates and words such as `on`.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Parser, ScalarStyle};

use crate::{Codec, Text, Value};

const MAX_LEVELS: usize = 128;

/// Aliases may make a document this many times as large, or this large.
const MAX_GROWTH: usize = 32;
const ALWAYS_ALLOWED: usize = 4 << 20;

/// A value, with the bytes and the levels that it would have if its aliases were written out.
#[derive(Clone)]
struct Built {
    value: Value,
    size: usize,
    height: usize,
}

struct Open {
    anchor: usize,
    children: Vec<Built>,
}

/// Why a document cannot be used.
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
    let (mut open, mut anchors) = (Vec::<Open>::new(), HashMap::<usize, Built>::new());
    let mut room = text.len().saturating_mul(MAX_GROWTH).max(ALWAYS_ALLOWED);
    // Text that was copied from a web page has non-breaking spaces, after which a colon ends no key.
    let text = text.replace(":\u{a0}", ": ");
    for event in Parser::new_from_str(&text) {
        let (event, span) = event.map_err(|error| Error {
            line: Some(error.marker().line()),
            why: format!("the YAML is malformed: {}", error.info()),
        })?;
        let refuse = |why: String| Error { line: Some(span.start.line()), why };
        let too_deep = || refuse(format!("the YAML is nested more than {MAX_LEVELS} levels deep"));
        let (built, anchor) = match event {
            Event::SequenceStart(..) | Event::MappingStart(..) if open.len() >= MAX_LEVELS => {
                return Err(too_deep());
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push(Open { anchor, children: Vec::new() });
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(Open { anchor, children }) = open.pop() else { continue };
                (close(children, event == Event::MappingEnd), anchor)
            }
            Event::Scalar(text, style, anchor, tag) => {
                let is_plain = style == ScalarStyle::Plain && tag.is_none_or(|tag| tag.suffix != "str");
                let value = if is_plain { plain(&text) } else { Value::text(&*text) };
                (Built { value, size: text.len() + 1, height: 0 }, anchor)
            }
            Event::Alias(anchor) => {
                let built = anchors.get(&anchor).ok_or_else(|| refuse("a YAML alias holds itself".into()))?;
                room = room.checked_sub(built.size).ok_or_else(|| {
                    refuse(format!("its YAML aliases make it over {MAX_GROWTH} times as large"))
                })?;
                (built.clone(), 0)
            }
            _ => continue,
        };
        if built.height > MAX_LEVELS {
            return Err(too_deep());
        }
        if anchor != 0 {
            anchors.insert(anchor, built.clone());
        }
        match open.last_mut() {
            Some(parent) => parent.children.push(built),
            None if built.value == Value::Null => {}
            None => return Ok(built.value),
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

fn close(children: Vec<Built>, is_map: bool) -> Built {
    let size = 1 + children.iter().map(|child| child.size).sum::<usize>();
    let height = 1 + children.iter().map(|child| child.height).max().unwrap_or(0);
    let mut values = children.into_iter().map(|child| child.value);
    if !is_map {
        return Built { value: Value::list(values), size, height };
    }
    let (mut entries, mut merged) = (Vec::<(Text, Value)>::new(), Vec::new());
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
    Built { value: Value::map(entries), size, height }
}
