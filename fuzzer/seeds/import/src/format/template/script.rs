//! Finds the variables that a script sets, without running it. It handles the few forms that nearly all scripts use:
//! a literal or a part of the response, either directly or through local variables and destructuring.

use std::collections::HashMap;

use spanfuzz_ir::http::{header_hops, json_hops};
use spanfuzz_ir::{Codec, Hop, Part};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Assigned {
    Text(String),
    Response(Vec<Hop>),
    /// An unsupported expression.
    Unknown,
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

/// Expressions for the response body, as parsed JSON and as text. Longer expressions come before their prefixes.
const JSON_BODIES: [&str; 4] =
    ["pm.response.json()", "response.parsedBody", "response.body.json", "response.body"];
const TEXT_BODIES: [&str; 3] = ["pm.response.text()", "pm.response.stream.toString()", "responseBody"];

const HEADERS: [&str; 3] =
    ["pm.response.headers.get(", "postman.getResponseHeader(", "response.headers.valueOf("];

/// Calls that do not change how their argument appears in a request.
const CONVERSIONS: [&str; 4] = ["String(", "Number(", "parseInt(", "JSON.stringify("];

const MAX_HOPS: usize = 32;
const MAX_STATEMENT: usize = 1000;

type Locals = HashMap<String, Assigned>;

pub fn assignments(script: &str) -> Vec<(String, Assigned)> {
    let (mut locals, mut found) = (Locals::new(), Vec::new());
    for statement in statements(script).iter().filter(|text| text.len() < MAX_STATEMENT) {
        if let Some((_, arguments)) = SETTERS.iter().find_map(|setter| statement.split_once(setter)) {
            if let Some((name, rest)) = literal(arguments)
                && let Some(value) = rest.trim_start().strip_prefix(',')
            {
                found.push((name.into(), evaluate(argument(value), &locals).unwrap_or(Assigned::Unknown)));
            }
            continue;
        }
        // A statement may follow the opening of a callback on its line.
        let statement = statement.rsplit_once("=> {").map_or(&**statement, |(_, inside)| inside);
        let Some((left, right)) = statement.split_once('=').filter(|(_, right)| !right.starts_with('='))
        else {
            continue;
        };
        let value = evaluate(right, &locals).unwrap_or(Assigned::Unknown);
        let declared = ["const", "let ", "var "].iter().find_map(|keyword| left.rsplit_once(keyword));
        match declared.map(|(_, pattern)| pattern.trim()) {
            Some(pattern) if pattern.starts_with(['{', '[']) => destructure(pattern, value, &mut locals),
            _ => {
                let name = left.split_whitespace().last().unwrap_or_default();
                if let Some(name) = name.strip_prefix("exports.") {
                    found.push((name.into(), value.clone()));
                }
                // An unknown value does not overwrite a known one, because the assignment may be conditional.
                if value != Assigned::Unknown {
                    locals.insert(name.into(), value);
                }
            }
        }
    }
    found
}

/// Splits a script into statements, joining any that are wrapped over several lines.
fn statements(script: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for line in script.lines().map(str::trim).filter(|line| !line.starts_with("//")) {
        let line = line.split(" // ").next().unwrap_or_default();
        let continues = |last: &str| {
            if last.len() >= MAX_STATEMENT {
                return false;
            }
            let is_open_pattern =
                ["const {", "let {", "var {"].iter().any(|it| last.starts_with(it)) && !last.contains('=');
            is_open_pattern || last.ends_with([',', '(', '=']) || line.starts_with(['.', ')'])
        };
        match lines.last_mut() {
            Some(last) if continues(last) => last.push_str(line),
            _ => lines.push(line.into()),
        }
    }
    lines.iter().flat_map(|line| line.split(';')).map(|statement| statement.trim().into()).collect()
}

/// Binds the names in a pattern such as `{ id, owner: { name: login }, tags: [first] }`.
fn destructure(pattern: &str, value: Assigned, locals: &mut Locals) {
    let Assigned::Response(hops) = &value else { return };
    let pattern = pattern.trim();
    let object = pattern.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    let Some(inside) = object.or_else(|| pattern.strip_prefix('[')?.strip_suffix(']')) else {
        locals.insert(pattern.into(), value);
        return;
    };
    if hops.len() >= MAX_HOPS {
        return;
    }
    let mut depth = 0;
    let items = inside.split(|character| {
        depth += i32::from(matches!(character, '{' | '[')) - i32::from(matches!(character, '}' | ']'));
        character == ',' && depth == 0
    });
    for (index, item) in items.enumerate() {
        let (hop, target) = if object.is_some() {
            let (key, target) = item.split_once(':').unwrap_or((item, item));
            (Hop::Field(key.trim().trim_matches(['"', '\'']).into()), target)
        } else {
            (Hop::Index(index as i32), item)
        };
        destructure(target, Assigned::Response([&hops[..], &[hop]].concat()), locals);
    }
}

/// Returns the text up to the parenthesis that closes the call.
fn argument(text: &str) -> &str {
    let mut depth = 0;
    let closes = |character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        depth < 0
    };
    text.split(closes).next().unwrap_or(text)
}

/// Splits off a leading string literal. Returns its contents and the remaining text.
fn literal(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start();
    text.strip_prefix(['"', '\'', '`'])?.split_once(&text[..1])
}

fn evaluate(expression: &str, locals: &Locals) -> Option<Assigned> {
    let expression = expression.trim().trim_start_matches("await ").trim_end_matches(".toString()");
    if let Some((text, "")) = literal(expression) {
        return match text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
            Some(inner) => evaluate(inner, locals),
            None if text.contains("${") => None,
            None => Some(Assigned::Text(text.into())),
        };
    }
    if expression.parse::<f64>().is_ok() || matches!(expression, "true" | "false") {
        return Some(Assigned::Text(expression.into()));
    }
    if let Some(call) = expression.strip_prefix("pm.variables.replaceIn(") {
        return Some(Assigned::Text(literal(call)?.0.into()));
    }
    // Ignore a fallback for a missing value.
    if let Some((first, _)) = expression.split_once(" || ").or(expression.split_once(" ?? ")) {
        return evaluate(first, locals);
    }
    if let Some(call) = CONVERSIONS.iter().find_map(|name| expression.strip_prefix(name))
        && argument(call).len() + 1 == call.len()
    {
        return evaluate(argument(call).trim_end_matches(", 10"), locals);
    }
    if let Some((hops, rest)) = response_part(expression, locals) {
        return follow_calls(hops, rest).map(Assigned::Response);
    }
    if let Some(known) = locals.get(expression) {
        return Some(known.clone());
    }
    let made =
        [("uuid", "guid"), ("UUID", "guid"), ("toISOString", "isoTimestamp"), ("Date.now", "timestampMs")];
    let (_, variable) =
        made.iter().find(|(call, _)| expression.contains(call) && expression.ends_with(')'))?;
    Some(Assigned::Text(format!("{{{{${variable}}}}}")))
}

/// If the expression starts with a part of the response, returns the hops to it and the rest of the expression.
fn response_part<'a>(expression: &'a str, locals: &Locals) -> Option<(Vec<Hop>, &'a str)> {
    if let Some(call) = expression.strip_prefix("JSON.parse(") {
        let text = argument(call);
        let Assigned::Response(mut hops) = evaluate(text, locals)? else { return None };
        // Some clients have parsed the body already.
        if hops != json_hops() {
            hops.push(Hop::Decode(Codec::Json));
        }
        return Some((hops, call.get(text.len() + 1..)?));
    }
    if let Some(call) = HEADERS.iter().find_map(|getter| expression.strip_prefix(getter)) {
        let (name, rest) = literal(call)?;
        return Some((header_hops(name), rest.trim_start().strip_prefix(')')?));
    }
    if let Some(call) = expression.strip_prefix("pm.cookies.get(") {
        let (name, rest) = literal(call)?;
        let cookie = [Hop::Decode(Codec::Cookies), Hop::Field(name.into())];
        let hops = [&header_hops("set-cookie")[..], &cookie].concat();
        return Some((hops, rest.trim_start().strip_prefix(')')?));
    }
    if let Some(rest) = JSON_BODIES.iter().find_map(|root| expression.strip_prefix(root)) {
        return Some((json_hops(), rest));
    }
    if let Some(rest) = TEXT_BODIES.iter().find_map(|root| expression.strip_prefix(root)) {
        return Some((vec![Hop::Field(Part::Body.name().into())], rest));
    }
    let (root, rest) = expression.split_at(expression.find(['.', '[', '?']).unwrap_or(expression.len()));
    match locals.get(root)? {
        Assigned::Response(hops) => Some((hops.clone(), rest)),
        Assigned::Text(_) | Assigned::Unknown => None,
    }
}

/// Appends the hops for a chain of fields, indices, and calls that select part of a string or list.
fn follow_calls(mut hops: Vec<Hop>, chain: &str) -> Option<Vec<Hop>> {
    let Some((before, call)) = chain.split_once('(') else { return follow(hops, chain) };
    let (path, method) = before.rsplit_once('.')?;
    let given = argument(call);
    let mut rest = call.get(given.len() + 1..)?;
    hops = follow(hops, path)?;
    let split_at = |text: &str| match literal(text)?.0.as_bytes() {
        &[separator] => Some(Hop::Decode(Codec::Delimited { separator })),
        _ => None,
    };
    match method {
        "toString" | "trim" => {}
        "split" => hops.push(split_at(given)?),
        "pop" => hops.push(Hop::Index(-1)),
        "shift" => hops.push(Hop::Index(0)),
        "at" => hops.push(Hop::Index(given.trim().parse().ok()?)),
        "slice" if given.trim() == "-1" => {
            rest = rest.strip_prefix("[0]").or(rest.strip_prefix(".pop()"))?;
            hops.push(Hop::Index(-1));
        }
        "slice" | "substr" | "substring" => {
            let given = given.replace(' ', "");
            let (_, separator) = given.strip_suffix(")+1")?.split_once(".lastIndexOf(")?;
            hops.extend([split_at(separator)?, Hop::Index(-1)]);
        }
        _ => return None,
    }
    follow_calls(hops, rest)
}

/// Returns the hops for a path such as `.items[0]["id"]` in a response body.
pub fn body(path: &str) -> Option<Vec<Hop>> {
    follow(json_hops(), path)
}

fn follow(mut hops: Vec<Hop>, path: &str) -> Option<Vec<Hop>> {
    // `parts[parts.length - 1]` counts from the end.
    if let Some((before, after)) = path.split_once(".length")
        && let Some((offset, rest)) = after.split_once(']')
    {
        hops = follow(hops, before.rsplit_once('[')?.0)?;
        hops.push(Hop::Index(offset.replace(' ', "").parse().ok().filter(|offset| *offset < 0)?));
        return follow(hops, rest);
    }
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
