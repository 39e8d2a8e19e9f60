//! Plans which comparisons are reported, for the library in `preload/` to carry out.
//!
//! Most comparisons in Rust are calls, so each line of the plan gives a function its role:
//!
//! - `own`: the user's function, whose comparisons are reported. A flag per guard follows: 1 if it counts an edge.
//! - `texts` and `integers`: a library's comparison function, whose operands the agent can read at the call.
//! - `through`: a library's comparison of something larger, such as an `Option` or a range. What it
//!   compares is reported as if at the user's call, and not at all when a library calls it.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt::Write;

use crate::ir::{Function, Module};

/// How many calls below the user's a comparison is followed. `[T]::contains` needs four.
const MAX_DEPTH: usize = 5;
const OPERATORS: [&str; 8] = ["eq", "ne", "lt", "le", "gt", "ge", "cmp", "partial_cmp"];
/// The standard library's internal checks and tests of the log level, which never compare input.
const NOT_INPUT: [&str; 5] = ["precondition_check", "panic", "core::fmt", "tracing_core::", "log::Level"];

/// The ways in which a text can be passed, numbered as in the agent's `compare::text`.
const SHAPES: [(&str, u32); 7] = [
    ("&str", 0),
    ("&[u8]", 0),
    ("char", 1),
    ("&&str", 2),
    ("&alloc::string::String", 3),
    ("&alloc::borrow::Cow<str>", 4),
    ("&&[u8]", 2),
];

pub fn plan(module: &Module, own: &[(&Function, Vec<bool>)]) -> String {
    let defined: HashMap<_, _> =
        module.functions.iter().map(|function| (function.symbol, function)).collect();
    let mut seen: HashSet<_> = own.iter().map(|(function, _)| function.symbol).collect();
    let mut queue: VecDeque<_> = own.iter().map(|(function, _)| (*function, 0)).collect();
    let mut plan = String::new();
    for (function, are_edges) in own {
        let flags: String = are_edges.iter().map(|is_edge| if *is_edge { "\t1" } else { "\t0" }).collect();
        let _ = writeln!(plan, "{}\town{flags}", function.symbol);
    }
    while let Some((function, depth)) = queue.pop_front() {
        for callee in function.callees.iter().filter_map(|symbol| defined.get(symbol)) {
            if seen.contains(callee.symbol) {
                continue;
            }
            let name = module.full_name(callee);
            let method = Method::parse(&name);
            if let Some(role) = method.as_ref().and_then(Method::test) {
                let _ = writeln!(plan, "{}\t{role}", callee.symbol);
                seen.insert(callee.symbol);
            } else if (depth > 0 || method.is_some_and(|method| method.compares()))
                && depth < MAX_DEPTH
                && !NOT_INPUT.iter().any(|word| name.contains(word))
            {
                let _ = writeln!(plan, "{}\tthrough", callee.symbol);
                queue.push_back((callee, depth + 1));
                seen.insert(callee.symbol);
            }
        }
    }
    plan
}

/// The parts of a function's name, from either of rustc's mangling schemes.
struct Method<'a> {
    /// The type that has the method, or else its module or trait.
    owner: &'a str,
    of_trait: &'a str,
    name: &'a str,
    generics: &'a str,
}

impl<'a> Method<'a> {
    fn parse(full: &'a str) -> Option<Self> {
        let (path, generics) = split_brackets(full).unwrap_or((full, ""));
        let (path, name) = path.trim_end_matches("::").rsplit_once("::")?;
        let (owner, of_trait) = match split_brackets(path) {
            Some(("", inside)) => inside.rsplit_once(" as ").unwrap_or((inside, "")),
            Some((_, inside)) if inside.starts_with("impl ") => {
                let (of_trait, owner) = inside[5..].split_once(" for ").unwrap_or(("", &inside[5..]));
                (owner, of_trait)
            }
            _ => (path, ""),
        };
        Some(Self { owner, of_trait, name, generics })
    }

    /// Returns the function's role, if it compares two texts or two integers.
    fn test(&self) -> Option<String> {
        let is_operator = self.of_trait.starts_with("core::cmp::") && OPERATORS.contains(&self.name);
        let other = split_brackets(self.of_trait).map_or(self.owner, |(_, other)| other);
        if is_operator
            && other == self.owner
            && let Some((bits, signed)) = integer(self.owner)
        {
            return Some(format!("integers\t{bits}\t{}", u8::from(signed)));
        }
        let kind = match self.name {
            _ if is_operator => 2,
            _ if !self.of_trait.is_empty() => return None,
            "starts_with" | "strip_prefix" => 3,
            "ends_with" | "strip_suffix" => 4,
            "contains" | "find" | "rfind" if self.owner == "str" => 5,
            "eq_ignore_ascii_case" => 6,
            _ => return None,
        };
        let takes_pattern = self.owner == "str" && (3..=5).contains(&kind);
        let right = if takes_pattern { shape(self.generics) } else { self.shape_of_reference(other) };
        Some(format!("texts\t{kind}\t{}\t{}", self.shape_of_reference(self.owner)?, right?))
    }

    fn shape_of_reference(&self, kind: &str) -> Option<u32> {
        let is_generic_slice = ["[A]", "[B]", "[T]", "[U]"].contains(&kind);
        let of_bytes = self.generics.split(", ").all(|each| ["u8", "[u8]"].contains(&each));
        shape(&format!("&{}", if is_generic_slice && of_bytes { "[u8]" } else { kind }))
    }

    /// Sets and maps are left out, because they compare hashes.
    fn compares(&self) -> bool {
        match self.name {
            "contains" | "starts_with" | "ends_with" => !self.owner.contains("Set<") && self.owner != "str",
            name => OPERATORS.contains(&name),
        }
    }
}

fn shape(kind: &str) -> Option<u32> {
    SHAPES.iter().find(|shape| shape.0 == kind).map(|shape| shape.1)
}

fn integer(kind: &str) -> Option<(u32, bool)> {
    let bits = kind.strip_prefix(['i', 'u'])?.replace("size", "64").parse().ok()?;
    (bits <= 64).then_some((bits, kind.starts_with('i')))
}

/// Splits `path<inside>`.
fn split_brackets(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_suffix('>')?;
    let mut depth = 1;
    let (open, _) = text.rmatch_indices(['<', '>']).find(|(_, bracket)| {
        depth += if *bracket == "<" { -1 } else { 1 };
        depth == 0
    })?;
    Some((&text[..open], &text[open + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [(&str, Option<&str>); 12] = [
        ("core::str::traits::<impl core::cmp::PartialEq for str>::eq", Some("texts 2 0 0")),
        ("<alloc::string::String as core::cmp::PartialEq<&str>>::ne", Some("texts 2 3 2")),
        ("core::str::<impl str>::starts_with<&str>", Some("texts 3 0 0")),
        ("<str>::contains::<char>", Some("texts 5 0 1")),
        ("<[u8]>::eq_ignore_ascii_case", Some("texts 6 0 0")),
        ("core::slice::cmp::<impl core::cmp::PartialEq<[U]> for [T]>::eq<u8, u8>", Some("texts 2 0 0")),
        ("core::cmp::impls::<impl core::cmp::PartialOrd for usize>::lt", Some("integers 64 0")),
        ("core::slice::cmp::<impl core::cmp::PartialEq<[U]> for [T]>::eq<u32, u32>", None),
        ("core::slice::<impl [T]>::contains<u8>", None),
        ("core::str::<impl str>::contains<fn(char) -> bool>", None),
        ("<str as shop::Like>::starts_with", None),
        ("<str as core::cmp::PartialEq<http::Method>>::eq", None),
    ];

    fn role(name: &str) -> Option<String> {
        Some(Method::parse(name)?.test()?.replace('\t', " "))
    }

    #[test]
    fn only_tests_with_known_operands_are_read() {
        for (name, expected) in NAMES.iter() {
            assert_eq!(role(name).as_deref(), *expected, "{name}");
        }
    }

    #[test]
    fn a_name_that_is_cut_short_is_no_test() {
        for (name, _) in NAMES {
            for end in 0..name.len() {
                assert_eq!(role(&name[..end]), None, "{}", &name[..end]);
            }
        }
    }
}
