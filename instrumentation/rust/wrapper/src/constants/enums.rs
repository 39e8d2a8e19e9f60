//! Finds closed sets of words: the variants of an enum, the patterns of a match, the items of a list.

use std::collections::BTreeMap;

use super::tokens::Token::{self, Group, Mark, Text, Word};

pub type Members = Vec<Vec<u8>>;

/// Returns the variants as serde or strum would read them. Error enums and untagged enums give none.
pub fn variants(attributes: &[&[Token]], body: &[Token]) -> Members {
    if has_word(attributes, "Error") || has_word(attributes, "untagged") {
        return Members::new();
    }
    let style = setting(attributes, &["rename_all", "serialize_all"]).unwrap_or_default();
    let variant = |tokens: &[Token]| {
        let at = tokens.iter().position(|token| matches!(token, Word(_)))?;
        let attributes: Vec<_> = tokens[..at].iter().filter_map(inside).collect();
        let is_unnamed =
            ["skip", "skip_deserializing", "other"].iter().any(|word| has_word(&attributes, word));
        let (Word(name), false) = (&tokens[at], is_unnamed) else { return None };
        Some(setting(&attributes, &["rename"]).map_or_else(|| restyle(name, style).into(), Vec::from))
    };
    items(body).filter_map(variant).collect()
}

/// Returns the strings that the arms of a match test for, with one set for each position in a tuple or slice.
pub fn arms(body: &[Token]) -> Vec<Members> {
    let mut sets = BTreeMap::new();
    for arrow in (0..body.len()).filter(|at| body[*at..].starts_with(&[Mark('='), Mark('>')])) {
        let arm = body[..arrow].rsplit(|token| matches!(token, Mark(',') | Group('{', _))).next();
        gather(arm.unwrap_or_default(), &[], &mut sets);
    }
    sets.into_values().collect()
}

/// Does the same as [`arms`] for the arguments of `matches!`.
pub fn alternatives(arguments: &[Token]) -> Vec<Members> {
    let mut sets = BTreeMap::new();
    gather(items(arguments).nth(1).unwrap_or_default(), &[], &mut sets);
    sets.into_values().collect()
}

fn gather(pattern: &[Token], place: &[usize], sets: &mut BTreeMap<Vec<usize>, Members>) {
    for token in pattern.iter().take_while(|token| **token != Word("if")) {
        if let Text(text) = token {
            sets.entry(place.into()).or_default().push(text.clone());
        }
        for (at, item) in inside(token).into_iter().flat_map(items).enumerate() {
            gather(item, &[place, &[at]].concat(), sets);
        }
    }
}

/// Returns the words of a list, or the keys of a list of pairs, if it holds nothing else.
pub fn list(body: &[Token]) -> Members {
    let word = |item: &[Token]| match item {
        [Text(text), ..] => Some(text.clone()),
        [Group('(', pair)] => {
            if let [Text(key), ..] = &pair[..] {
                Some(key.clone())
            } else {
                None
            }
        }
        _ => None,
    };
    items(body).map(word).collect::<Option<_>>().unwrap_or_default()
}

/// Returns the value of `name = "…"` or of `name(deserialize = "…")`, at any depth of the attributes.
pub fn setting<'a>(attributes: &[&'a [Token]], names: &[&str]) -> Option<&'a [u8]> {
    let mut starts = attributes.iter().flat_map(|tokens| (0..tokens.len()).map(|at| &tokens[at..]));
    starts.find_map(|tokens| match tokens {
        [Word(name), Mark('='), Text(value), ..] if names.contains(name) => Some(&value[..]),
        [Word(name), Group(_, sides), ..] if names.contains(name) => setting(&[sides], &["deserialize"]),
        [Group(_, inner), ..] => setting(&[inner], names),
        _ => None,
    })
}

pub fn has_word(attributes: &[&[Token]], word: &str) -> bool {
    let is_it = |token| token == &Word(word) || inside(token).is_some_and(|inner| has_word(&[inner], word));
    attributes.iter().copied().flatten().any(is_it)
}

pub fn restyle(variant: &str, style: &[u8]) -> String {
    let words = |gap: &str| -> String {
        let gap_before = |at, letter: char| if at > 0 && letter.is_uppercase() { gap } else { "" };
        variant.char_indices().map(|(at, letter)| format!("{}{letter}", gap_before(at, letter))).collect()
    };
    match style {
        b"lowercase" => variant.to_ascii_lowercase(),
        b"UPPERCASE" => variant.to_ascii_uppercase(),
        b"snake_case" => words("_").to_ascii_lowercase(),
        b"kebab-case" => words("-").to_ascii_lowercase(),
        b"SCREAMING_SNAKE_CASE" => words("_").to_ascii_uppercase(),
        b"SCREAMING-KEBAB-CASE" => words("-").to_ascii_uppercase(),
        b"camelCase" => {
            variant.char_indices().map(|(at, c)| if at == 0 { c.to_ascii_lowercase() } else { c }).collect()
        }
        _ => variant.into(),
    }
}

fn items<'a, 'b>(tokens: &'a [Token<'b>]) -> impl Iterator<Item = &'a [Token<'b>]> {
    tokens.split(|token| *token == Mark(',')).filter(|item| !item.is_empty())
}

pub fn inside<'a, 'b>(token: &'a Token<'b>) -> Option<&'a [Token<'b>]> {
    if let Group(_, tokens) = token { Some(tokens) } else { None }
}
