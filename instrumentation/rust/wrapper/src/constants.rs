//! Reads the literals, enum sets and records of a source file, and leaves out those that clearly are not input.
//!
//! They are stored in the section `.spanfuzz.constants`, as lines of tab-separated fields. A line is
//! `constants`, a file, its space-separated integers, and its strings; `enum`, a name, and its members;
//! `record`, a name, its fields, and one type for each field; or `route`, a group, an operation, the type of its body,
//! and its query parameters.

mod enums;
mod records;
mod routes;
mod tokens;

use std::collections::HashSet;

use enums::Members;
use tokens::Token::{self, Group, Integer, Mark, Text, Word};

const MAX_LENGTH: usize = 64;
const MAX_CONSTANTS: usize = 1024;
const MAX_MEMBERS: usize = 256;

/// Macros and methods whose arguments are meant for a human reader or for the compiler.
const SILENT: &str = "trace debug info warn error log event span trace_span debug_span info_span warn_span \
    error_span print println eprint eprintln panic unreachable unimplemented todo anyhow bail expect \
    expect_err context with_context cfg env option_env include_str include_bytes";
/// Macros in which a plain string argument is a format string.
const FORMATTING: &str = "format format_args write writeln assert debug_assert ensure";

#[derive(Default)]
struct Found {
    strings: Members,
    integers: Members,
    sets: Vec<(String, Members)>,
    records: Vec<(String, Vec<records::Field>)>,
}

/// Returns the section's lines for one file.
pub fn describe(file: &str, source: &str) -> Vec<u8> {
    let mut found = Found::default();
    let tokens = tokens::read(source);
    found.scan(&tokens, "");
    let strings = usable(found.strings, MAX_CONSTANTS - found.integers.len().min(MAX_CONSTANTS / 4));
    let integers = usable(found.integers, MAX_CONSTANTS - strings.len()).join(&b' ');
    let mut lines = Vec::new();
    if !(strings.is_empty() && integers.is_empty()) {
        lines.push([vec!["constants".into(), file.into(), integers], strings].concat());
    }
    for (name, members) in found.sets {
        let members = usable(members, MAX_MEMBERS + 1);
        if (2..=MAX_MEMBERS).contains(&members.len()) {
            lines.push([vec!["enum".into(), name.into()], members].concat());
        }
    }
    for routes::Route { function, operation, handler } in routes::find(&tokens) {
        let [query, body] = ["Query", "Json"].map(|extractor| routes::extracted(&tokens, handler, extractor));
        let fields =
            found.records.iter().filter(|record| Some(&*record.0) == query).flat_map(|record| &record.1);
        let names = usable(fields.map(|field| field.0.clone()).collect(), MAX_MEMBERS);
        let head =
            ["route", &format!("{file}:{function}"), &operation, body.unwrap_or_default()].map(Vec::from);
        lines.push([head.into(), names].concat());
    }
    for (name, fields) in found.records {
        let fields = fields.into_iter().filter(|field| fits(&field.0)).take(MAX_MEMBERS);
        let (names, types): (Members, Members) = fields.map(|(name, shape)| (name, shape.into())).unzip();
        if !names.is_empty() {
            lines.push([vec!["record".into(), name.into()], names, types].concat());
        }
    }
    lines.iter().flat_map(|fields| fields.join(&b'\t').into_iter().chain(*b"\n")).collect()
}

/// Removes duplicates, long texts, and texts that read like a sentence.
fn usable(mut texts: Members, limit: usize) -> Members {
    let mut seen = HashSet::new();
    texts.retain(|text| {
        !text.is_empty()
            && fits(text)
            && text.iter().filter(|byte| **byte == b' ').count() < 3
            && seen.insert(text.clone())
    });
    texts.truncate(limit);
    texts
}

fn fits(text: &[u8]) -> bool {
    text.len() <= MAX_LENGTH && !text.iter().any(|byte| b"\t\n".contains(byte))
}

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|each| each == name)
}

impl Found {
    /// `constant` names the constant that the tokens are part of, if any.
    fn scan<'a>(&mut self, mut rest: &'a [Token<'a>], mut constant: &'a str) {
        let mut attributes = Vec::new();
        while let [first, after @ ..] = rest {
            let here = std::mem::replace(&mut rest, after);
            match here {
                [Mark('#'), Group('[', attribute), after @ ..]
                | [Mark('#'), Mark('!'), Group('[', attribute), after @ ..] => {
                    rest = if is_for_tests(attribute) { split_item(after).1 } else { after };
                    let names = ["rename", "alias"].map(|name| enums::setting(&[attribute], &[name]));
                    self.strings.extend(names.into_iter().flatten().map(Vec::from));
                    attributes.push(&attribute[..]);
                }
                [Word(name), Mark('!'), Group(..), after @ ..]
                | [Mark('.'), Word(name), Group('(', _), after @ ..]
                    if is_among(SILENT, name) =>
                {
                    rest = after
                }
                [Word(name), Mark('!'), Group(_, arguments), after @ ..] if is_among(FORMATTING, name) => {
                    let arguments = arguments.split(|token| *token == Mark(','));
                    for each in arguments.filter(|each| !matches!(each, [Text(_)])) {
                        self.scan(each, "");
                    }
                    rest = after;
                }
                [Word("matches"), Mark('!'), Group(_, arguments), ..] => {
                    self.add(enums::alternatives(arguments))
                }
                [Word("enum"), Word(name), ..] => {
                    self.sets.push(((*name).into(), enums::variants(&attributes, split_item(here).0)));
                }
                [Word("struct"), Word(name), ..] => {
                    self.records.push(((*name).into(), records::fields(&attributes, split_item(here).0)));
                }
                [Word("const" | "static"), Word(name), Mark(':'), ..] => constant = name,
                [Mark(before), Mark('-'), Integer(value), after @ ..] if *before != '?' => {
                    self.integers.push(format!("-{value}").into());
                    rest = after;
                }
                [Mark('-'), Integer(value), ..] => self.integers.push(format!("-{value}").into()),
                _ => {}
            }
            match first {
                Text(text) => self.strings.push(text.clone()),
                Integer(value) => self.integers.push(value.to_string().into()),
                Group(bracket, inner) => {
                    match bracket {
                        '[' => self.sets.push((constant.into(), enums::list(inner))),
                        '{' => self.add(enums::arms(inner)),
                        _ => {}
                    }
                    self.scan(inner, constant);
                }
                _ => {}
            }
            if ends_item(first) {
                (attributes, constant) = (Vec::new(), "");
            }
        }
    }

    fn add(&mut self, sets: Vec<Members>) {
        self.sets.extend(sets.into_iter().map(|members| (String::new(), members)));
    }
}

fn is_for_tests(attribute: &[Token]) -> bool {
    match attribute {
        [Word("cfg"), Group(_, condition)] => condition[..] == [Word("test")],
        _ => attribute.last() == Some(&Word("test")),
    }
}

fn ends_item(token: &Token) -> bool {
    matches!(token, Mark(';') | Group('{', _))
}

/// Returns the body of the item at the start of `tokens`, and the tokens that follow the item.
fn split_item<'a>(tokens: &'a [Token<'a>]) -> (&'a [Token<'a>], &'a [Token<'a>]) {
    match tokens.iter().position(ends_item).map(|end| &tokens[end..]) {
        Some([Group(_, body), after @ ..]) => (body, after),
        Some([_, after @ ..]) => (&[], after),
        _ => (&[], &[]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = r#"
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Speed { NextDay, #[serde(rename = "now")] Instant { fee: u8 }, #[serde(other)] Unknown }
        #[derive(thiserror::Error)]
        enum Failure { #[error("lost")] Lost, Late }
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub struct Order<'a> {
            pub(crate) gift_note: Option<Cow<'a, str>>,
            #[serde(rename = "n")] count: u8,
            lines: std::collections::HashMap<String, Vec<Speed>>,
            #[serde(skip)] seen: bool,
            #[serde(flatten)] rest: Base,
        }
        struct State { open: bool }
        const SIZES: &[&str] = &["S", "XL"];
        fn route(method: &str, path: &str, cold: i32) {
            tracing::info!(target: "shop", "routing {}", 99);
            assert!(cold > -40, "frozen");
            lookup(0x10).expect("missing");
            match (method, path) {
                ("GET", "a" | "b") if path != "c" => {}
                ("PUT", _) => reply("there is no such thing"),
            }
            matches!(path, "yes" | "no");
        }
        #[cfg(test)]
        mod tests { const ONLY: &str = "tested"; }
    "#;

    #[test]
    fn finds_inputs_and_leaves_out_the_rest() {
        let text = String::from_utf8(describe("a.rs", SOURCE)).unwrap().replace('\t', "|");
        let expected = [
            "constants|a.rs|-40 16|now|n|S|XL|GET|a|b|c|PUT|yes|no",
            "enum|Speed|next-day|now",
            "enum|SIZES|S|XL",
            "enum||GET|PUT",
            "enum||a|b",
            "enum||yes|no",
            "record|Order|giftNote|n|lines||text|integer|{[Speed|Base",
        ];
        assert_eq!(text.lines().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn damaged_source_gives_well_formed_lines() {
        let mut random = fastrand::Rng::with_seed(10);
        assert_eq!(describe("a.rs", &"[".repeat(100_000)), []);
        for _ in 0..1000 {
            let mut source = SOURCE.to_owned();
            source.insert(random.usize(..SOURCE.len()), random.choice(*b"\"'\\#{(]/*r\n").unwrap().into());
            for line in describe("a.rs", &source).split_inclusive(|byte| *byte == b'\n') {
                let starts = [&b"constants\ta.rs\t"[..], b"enum\t", b"record\t"];
                assert!(starts.iter().any(|start| line.starts_with(start)), "{source}");
            }
        }
    }
}
