//! Reads which variables a script sets, without running it. It understands the few forms that nearly all
//! scripts use: a literal, or a path into the response, directly or through local names.

use std::collections::HashMap;

use spanfuzz_ir::http::{header_hops, json_hops};
use spanfuzz_ir::{Codec, Hop};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Assigned {
    Text(String),
    Response(Vec<Hop>),
}

const SETTERS: [&str; 7] = [
    "environment.set(",
    "Variables.set(",
    "variables.set(",
    "globals.set(",
    "global.set(",
    "setEnvironmentVariable(",
    "setGlobalVariable(",
];

const BODIES: [&str; 7] = [
    "pm.response.json()",
    "JSON.parse(responseBody)",
    "JSON.parse(pm.response.text())",
    "JSON.parse(response.body)",
    "response.parsedBody",
    "response.body.json",
    "response.body",
];

const HEADERS: [&str; 3] =
    ["pm.response.headers.get(", "postman.getResponseHeader(", "response.headers.valueOf("];

const MAX_HOPS: usize = 32;

pub fn assignments(script: &str) -> Vec<(String, Assigned)> {
    let (mut locals, mut found) = (HashMap::new(), Vec::new());
    let lines = script.lines().filter(|line| !line.trim_start().starts_with("//"));
    for statement in lines.flat_map(|line| line.split(';')).map(str::trim).filter(|text| text.len() < 1000) {
        if let Some((_, arguments)) = SETTERS.iter().find_map(|setter| statement.split_once(setter)) {
            let assignment = || {
                let (name, rest) = literal(arguments)?;
                Some((name.into(), evaluate(argument(rest.trim_start().strip_prefix(',')?), &locals)?))
            };
            found.extend(assignment());
        } else if let Some((left, right)) = statement.split_once('=')
            && let Some(name) = left.split_whitespace().last()
            && let Some(value) = evaluate(right, &locals)
        {
            found.extend(name.strip_prefix("exports.").map(|name| (name.into(), value.clone())));
            locals.insert(name, value);
        }
    }
    found
}

/// The text up to the bracket that closes the call.
fn argument(text: &str) -> &str {
    let mut depth = 0;
    let closes = |character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        depth < 0
    };
    text.split(closes).next().unwrap_or(text)
}

/// A leading string, and what follows it.
fn literal(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start();
    text.strip_prefix(['"', '\'', '`'])?.split_once(&text[..1])
}

fn evaluate(expression: &str, locals: &HashMap<&str, Assigned>) -> Option<Assigned> {
    let expression = expression.trim().trim_end_matches(".toString()");
    if let Some((text, "")) = literal(expression).filter(|(text, _)| !text.contains("${")) {
        return Some(Assigned::Text(text.into()));
    }
    if expression.parse::<f64>().is_ok() || matches!(expression, "true" | "false") {
        return Some(Assigned::Text(expression.into()));
    }
    if let Some(call) = expression.strip_prefix("pm.variables.replaceIn(") {
        return Some(Assigned::Text(literal(call)?.0.into()));
    }
    if let Some(call) = HEADERS.iter().find_map(|getter| expression.strip_prefix(getter)) {
        let (name, rest) = literal(call)?;
        let last_segment = [Hop::Decode(Codec::Delimited { separator: b'/' }), Hop::Index(-1)];
        return match rest.replace('"', "'").as_str() {
            ")" => Some(Assigned::Response(header_hops(name))),
            ").split('/').pop()" => {
                Some(Assigned::Response([header_hops(name), last_segment.into()].concat()))
            }
            _ => None,
        };
    }
    if let Some(path) = BODIES.iter().find_map(|root| expression.strip_prefix(root)) {
        return body(path).map(Assigned::Response);
    }
    let (root, path) = expression.split_at(expression.find(['.', '[', '?']).unwrap_or(expression.len()));
    match locals.get(root) {
        Some(Assigned::Response(hops)) => follow(hops.clone(), path).map(Assigned::Response),
        Some(text) => path.is_empty().then(|| text.clone()),
        None => {
            let made = [
                ("uuid", "guid"),
                ("UUID", "guid"),
                ("toISOString", "isoTimestamp"),
                ("Date.now", "timestampMs"),
            ];
            let (_, variable) =
                made.iter().find(|(call, _)| expression.contains(call) && expression.ends_with(')'))?;
            Some(Assigned::Text(format!("{{{{${variable}}}}}")))
        }
    }
}

/// The hops to `.items[0]["id"]` in a response's body.
pub fn body(path: &str) -> Option<Vec<Hop>> {
    follow(json_hops(), path)
}

fn follow(mut hops: Vec<Hop>, path: &str) -> Option<Vec<Hop>> {
    for part in path.split(['.', '[', ']', '?']).filter(|part| !part.is_empty()) {
        let is_field =
            part.chars().all(|character| character.is_alphanumeric() || "_-$@".contains(character));
        hops.push(match (part.parse(), literal(part)) {
            (Ok(index), _) => Hop::Index(index),
            (_, Some((key, ""))) => Hop::Field(key.into()),
            _ if is_field => Hop::Field(part.into()),
            _ => return None,
        });
    }
    (hops.len() <= MAX_HOPS).then_some(hops)
}
