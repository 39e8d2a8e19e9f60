//! Writes expressions in the small languages that APIs accept in one field: filters, selectors and sort orders.
//!
//! A description declares such a field as a string, and random changes to a sample word never turn it into an
//! expression. The operands are keys and values that the campaign has sent, so that a filter can match something.

use spanfuzz_ir::{Text, Value};

use super::known::is_name;
use super::text::change;
use crate::Site;
use crate::mutator::MutationContext;

/// Most such languages have these operators. Others come from the program's own constants.
const OPERATORS: [&str; 10] = ["=", "=", "=", "!=", "==", ":", ">", "<=", "~", " eq "];
const SEPARATORS: [&str; 5] = [",", ",", " ", " and ", ";"];
const BRACKETS: [(&str, &str); 4] = [("(", ")"), ("{", "}"), ("[", "]"), ("\"", "\"")];

pub fn phrase(node: &mut Value, site: &Site, context: &mut MutationContext) -> bool {
    change(node, |bytes| {
        let is_operator = |byte: &u8| b"=!<>~:".contains(byte);
        let start = bytes.iter().position(is_operator);
        match (context.rng.u8(..8), start) {
            (0..3, Some(start)) => {
                let end = start + bytes[start..].iter().take_while(|byte| is_operator(byte)).count();
                bytes.splice(start..end, operator(site, context).iter().copied());
            }
            (3 | 4, Some(_)) => {
                bytes.extend([context.pick(&SEPARATORS).as_bytes(), &clause(site, context)].concat());
            }
            (5, _) => {
                let (open, close) = context.pick(&BRACKETS);
                *bytes = [open.as_bytes(), bytes, close.as_bytes()].concat();
            }
            _ => *bytes = clause(site, context),
        }
    })
}

fn clause(site: &Site, context: &mut MutationContext) -> Vec<u8> {
    let mut drawn = std::iter::from_fn(|| context.knowledge.pool.draw(context.rng)).take(8);
    let (key, value) = drawn
        .find(|(key, value)| is_name(key) && value.children().next().is_none())
        .map_or(("a".into(), "b".into()), |(key, value)| (key.clone(), value.to_text()));
    let value = if context.one_in(6) { Text::default() } else { value };
    let quote = context.pick(&["", "\"", "\"", "'"]).as_bytes();
    [&key, &*operator(site, context), quote, &value, quote].concat()
}

fn operator(site: &Site, context: &mut MutationContext) -> Text {
    let own = context.knowledge.dictionary.operator(&site.operation, context.rng);
    match own {
        Some(own) if context.rng.bool() => own.clone(),
        _ => context.pick(&OPERATORS).into(),
    }
}
