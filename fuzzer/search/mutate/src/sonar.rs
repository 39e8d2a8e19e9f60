//! Uses the comparisons that the services report to compute values that would change their outcome.
//!
//! Text is searched for in the operands directly. A number or a length is incremented by one, and the operand that
//! changes with it gives a linear equation to solve. This distinguishes the input from unrelated small numbers, and
//! works when the service adds a constant or another field to it, or multiplies it.

use ahash::{AHashMap, AHashSet};
use memchr::memmem;
use spanfuzz_ir::codec::radix::{from_base64, from_hex, to_base64, to_hex};
use spanfuzz_ir::{Text, Value};
use spanfuzz_observation::ComparisonKind::{
    CaseInsensitive, Contains, Integers, Prefix, Reals, Strings, Suffix,
};
use spanfuzz_observation::{Comparison, ComparisonKind};

use crate::knowledge::names_host;
use crate::value::container::with_field;
use crate::value::known::{is_name, with_size};

/// A number this large is unlikely to be a counter or an index, so it can be recognised without an increment.
const MIN_DISTINCTIVE: i128 = 17;

/// An operand that changes by more than this for an increment of one is a hash or a clock.
const MAX_SLOPE: i128 = 100_000_000;

/// A text of the right length is only followed up to this length, in order to see what its content is compared with.
const MAX_PARTIAL_LENGTH: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guess {
    /// The place in the code where the comparison is made.
    pub site: u64,
    pub value: Value,
    /// Only the length is right so far. A run with this value will show what its content is compared with.
    pub is_partial: bool,
}

/// Returns the node's numeric value, or else its length.
fn size_of_node(node: &Value) -> Option<i128> {
    match node {
        &Value::Integer(integer) => Some(integer.into()),
        Value::Text(text) | Value::Bytes(text) => integer(text).or(Some(text.len() as i128)),
        Value::List(items) => Some(items.len() as i128),
        _ => None,
    }
}

fn resized(node: &Value, size: i128) -> Option<Value> {
    match node {
        Value::Text(text) if integer(text).is_some() => Some(Value::text(size.to_string().as_bytes())),
        _ => with_size(node, size),
    }
}

/// Returns the node with its value or its length increased by one.
pub fn incremented(node: &Value) -> Option<Value> {
    resized(node, size_of_node(node)? + 1)
}

/// Solves for the node's value or length, from the comparisons of two runs: one with the node as it is, and one with it
/// incremented.
pub fn solve(node: &Value, original: &[Comparison], after_increment: &[Comparison]) -> Vec<Guess> {
    let Some(size) = size_of_node(node) else { return Vec::new() };
    let (before, after) = (only_in(original, after_increment), only_in(after_increment, original));
    // For each site, these are the differences between the operands in the original run, the last first.
    let mut distances = AHashMap::<u64, Vec<i128>>::new();
    for old in before.iter().rev() {
        distances.entry(old.site).or_default().push(old.left - old.right);
    }

    let mut sizes = Vec::new();
    for Operands { site, left, right } in after {
        match distances.get_mut(&site).and_then(Vec::pop) {
            Some(distance) => {
                let slope = (left - right) - distance;
                if (1..=MAX_SLOPE).contains(&slope.abs()) {
                    sizes.push((site, size - distance / slope));
                }
            }
            // The incremented value reached a comparison that the original did not, such as a later case of a switch.
            None if left == size + 1 => sizes.push((site, right)),
            None if right == size + 1 => sizes.push((site, left)),
            None => {}
        }
    }
    // The incremented value may have been rejected before it reached these comparisons.
    for old in before {
        if old.left == size && size.abs() >= MIN_DISTINCTIVE && !distances[&old.site].is_empty() {
            sizes.push((old.site, old.right));
        }
    }

    let around = |(site, size): (u64, i128)| {
        [size, size + 1, size - 1].into_iter().filter_map(move |near| {
            let value = resized(node, near)?;
            let is_partial =
                near == size && matches!(&value, Value::Text(text) if text.len() <= MAX_PARTIAL_LENGTH);
            Some(Guess { site, value, is_partial })
        })
    };
    distinct(node, sizes.into_iter().flat_map(around))
}

struct Operands {
    site: u64,
    left: i128,
    right: i128,
}

/// Returns the comparisons of integers that `run` has and `other` lacks.
fn only_in(run: &[Comparison], other: &[Comparison]) -> Vec<Operands> {
    let of_integers = |comparison: &&Comparison| comparison.test == Integers;
    let other: AHashSet<_> = other.iter().filter(of_integers).collect();
    let own = run.iter().filter(of_integers).filter(|comparison| !other.contains(comparison));
    let parse = |Comparison { site, left, right, .. }: &Comparison| {
        Some(Operands { site: *site, left: integer(left)?, right: integer(right)? })
    };
    own.filter_map(parse).collect()
}

/// Makes guesses from the comparisons in whose operands the node's own value appears.
pub fn substitute(node: &Value, comparisons: &[Comparison]) -> Vec<Guess> {
    let text = if matches!(node, Value::Map(_) | Value::List(_)) { Text::default() } else { node.to_text() };
    let replace = |operand: &[u8], wanted: &[u8]| {
        let new = replaced(&text, operand, wanted).or_else(|| encoded_like(&text, operand, wanted));
        new.filter(|_| !names_host(wanted)).map(|new| typed_like(node, &new)).into_iter()
    };
    let guesses = comparisons.iter().flat_map(|&Comparison { site, test, ref left, ref right }| {
        let values = match (node, test) {
            _ if left == right => Vec::new(),
            (Value::Map(_), Strings | CaseInsensitive) => with_compared_field(node, left, right),
            (Value::Map(_) | Value::List(_) | Value::Null | Value::Marked(_), _) => Vec::new(),
            (Value::Integer(_) | Value::Number(_), Reals) => reals(&text, left, right),
            (_, Reals) => Vec::new(),
            (Value::Text(_), Integers) => {
                let in_hex = |own, wanted| hexadecimal_like(&text, own, wanted);
                replaced_number(&text, left, right)
                    .or_else(|| in_hex(left, right).or(in_hex(right, left)))
                    .into_iter()
                    .collect()
            }
            (_, Integers) => Vec::new(),
            (_, Strings | CaseInsensitive) => replace(left, right).chain(replace(right, left)).collect(),
            (_, Prefix) => replace(left, right).chain(replace(left, &[&right[..], left].concat())).collect(),
            (_, Suffix | Contains) => {
                replace(left, right).chain(replace(left, &[&left[..], right].concat())).collect()
            }
        };
        values.into_iter().map(move |value| Guess { site, value, is_partial: false })
    });
    distinct(node, guesses)
}

/// Returns the texts that the node is compared with, and that [`substitute`] leaves out because they name a host.
pub fn compared_hosts<'a>(node: &Value, comparisons: &'a [Comparison]) -> Vec<&'a [u8]> {
    let Value::Text(text) = node else { return Vec::new() };
    let of_node =
        comparisons.iter().filter(|it| !it.is_of_numbers() && !it.is_in_library() && it.left != it.right);
    let wanted = of_node.filter(|it| names_host(&it.right) && replaced(text, &it.left, &it.right).is_some());
    wanted.map(|it| &it.right[..]).collect()
}

/// If the operand is the node's whole value, perhaps decoded, returns the node that would make it `wanted`.
pub(crate) fn with_operand(
    node: &Value,
    test: ComparisonKind,
    operand: &[u8],
    wanted: &[u8],
) -> Option<Value> {
    if !matches!(node, Value::Text(_) | Value::Integer(_) | Value::Number(_)) || names_host(wanted) {
        return None;
    }
    let text = node.to_text();
    match test {
        Strings | CaseInsensitive | Integers if !text.is_empty() && text.eq_ignore_ascii_case(operand) => {
            Some(typed_like(node, wanted))
        }
        Strings => encoded_like(&text, operand, wanted).map(Value::text),
        Integers => hexadecimal_like(&text, operand, wanted),
        Reals => reals(&text, operand, wanted).into_iter().next(),
        CaseInsensitive | Prefix | Suffix | Contains => None,
    }
}

/// Returns what `text` must be for the operand that was derived from it to equal `wanted`.
pub(crate) fn replaced(text: &[u8], operand: &[u8], wanted: &[u8]) -> Option<Vec<u8>> {
    // Programs trim their input and fold its case.
    if text.trim_ascii().eq_ignore_ascii_case(operand) {
        Some(wanted.to_vec())
    } else if operand.len() >= 3 && operand.len() < text.len() {
        let at = memmem::find(text, operand)?;
        Some([&text[..at], wanted, &text[at + operand.len()..]].concat())
    } else if text.len() >= 2 {
        // The program may also have concatenated the input with something else.
        let at = memmem::find(operand, text)?;
        Some(wanted.strip_prefix(&operand[..at])?.strip_suffix(&operand[at + text.len()..])?.to_vec())
    } else {
        None
    }
}

/// If `text` is the operand in hex or base64, encodes `wanted` in the same way.
fn encoded_like(text: &[u8], operand: &[u8], wanted: &[u8]) -> Option<Vec<u8>> {
    let mut new = Vec::new();
    if operand.is_empty() || text.len() <= operand.len() || text.len() > 2 * operand.len() + 2 {
        return None;
    } else if from_hex(text).is_some_and(|bytes| bytes == operand) {
        to_hex(wanted, text.iter().any(u8::is_ascii_uppercase), &mut new);
    } else if from_base64(text)? == operand {
        let is_url_safe = text.iter().any(|byte| b"-_".contains(byte));
        to_base64(wanted, is_url_safe, text.len().is_multiple_of(4), &mut new);
    } else {
        return None;
    }
    Some(new)
}

/// If `text` is the operand as a hexadecimal number, writes `wanted` in the same way.
fn hexadecimal_like(text: &[u8], operand: &[u8], wanted: &[u8]) -> Option<Value> {
    let number = i128::from_str_radix(str::from_utf8(text).ok()?, 16).ok()?;
    let wanted = u64::try_from(integer(wanted)?).ok()?;
    (integer(operand)? == number)
        .then(|| Value::text(format!("{wanted:0width$x}", width = text.len()).as_bytes()))
}

/// Replaces a number inside a text, such as the 12 in `v12`.
fn replaced_number(text: &[u8], left: &[u8], right: &[u8]) -> Option<Value> {
    if integer(left)? < MIN_DISTINCTIVE {
        return None;
    }
    let at = memmem::find(text, left)?;
    let (before, after) = (&text[..at], &text[at + left.len()..]);
    let is_whole = !before.last().into_iter().chain(after.first()).any(u8::is_ascii_digit);
    is_whole.then(|| Value::text([before, right, after].concat()))
}

fn reals(text: &[u8], left: &[u8], right: &[u8]) -> Vec<Value> {
    let real = |bytes| str::from_utf8(bytes).ok()?.parse::<f64>().ok();
    if real(text) != real(left) {
        return Vec::new();
    }
    let Some(wanted) = real(right) else { return Vec::new() };
    let near = [wanted, wanted + 0.5, wanted - 0.5];
    near.iter().filter_map(|real| Value::number(real.to_string().as_bytes())).collect()
}

/// If a key of a map is compared with a name, that name is a field too.
fn with_compared_field(map: &Value, key: &[u8], name: &[u8]) -> Vec<Value> {
    let has = |wanted: &[u8]| map.entries().iter().any(|(key, _)| key.eq_ignore_ascii_case(wanted));
    if !has(key) || has(name) || !is_name(name) {
        return Vec::new();
    }
    let values = [Value::Integer(1), Value::text("a"), Value::Bool(true)];
    values.map(|value| with_field(map, &name.into(), value)).into()
}

/// Keeps the node's type where possible. We parse the `7` in a query as a number, but the service compares it as text.
pub(crate) fn typed_like(node: &Value, bytes: &[u8]) -> Value {
    match node {
        Value::Integer(_) | Value::Number(_) | Value::Bool(_) => Value::scalar(bytes),
        _ => Value::text(bytes),
    }
}

/// Parses a signed or unsigned integer of at most 64 bits, so that the sum of a few cannot overflow.
pub(crate) fn integer(bytes: &[u8]) -> Option<i128> {
    str::from_utf8(bytes).ok()?.parse().ok().filter(|number: &i128| number.unsigned_abs() <= u64::MAX.into())
}

fn distinct(node: &Value, guesses: impl Iterator<Item = Guess>) -> Vec<Guess> {
    /// One node gets at most this many guesses. A loop over its characters would otherwise give one for each.
    const MAX_GUESSES: usize = 96;
    let mut seen = AHashSet::from([node.clone()]);
    guesses.filter(|guess| seen.insert(guess.value.clone())).take(MAX_GUESSES).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compared(site: u64, test: ComparisonKind, left: impl ToString, right: impl ToString) -> Comparison {
        Comparison { site, test, left: left.to_string().into(), right: right.to_string().into() }
    }

    fn texts(guesses: Vec<Guess>) -> Vec<String> {
        guesses.iter().map(|guess| guess.value.to_text().to_string()).collect()
    }

    #[test]
    fn a_number_is_solved_through_a_shift_a_factor_and_another_field() {
        type Operands = fn(i64) -> (i64, i64);
        let programs: [(Operands, &str); 4] = [
            (|x| (x, 4242), "4242"),
            (|x| (x + 1000, 7777), "6777"),
            (|x| (250_000, x * 100), "2500"),
            (|x| (90 - x, 31), "59"),
        ];
        for (operands, solution) in programs {
            // A loop counter that happens to equal the input says nothing.
            let run = |x| [compared(1, Integers, 2, 9), compared(2, Integers, operands(x).0, operands(x).1)];
            let guesses = texts(solve(&Value::Integer(2), &run(2), &run(3)));
            assert_eq!((guesses.len(), &*guesses[0]), (3, solution));
        }
    }

    #[test]
    fn a_length_is_matched_first_and_then_the_text() {
        let (node, run) = (Value::text("abc"), |length| [compared(1, Integers, length, 6)]);
        let guess = solve(&node, &run(3), &run(4)).remove(0);
        assert!(guess.is_partial);
        let next = [compared(2, Strings, guess.value.to_text(), "sesame")];
        assert_eq!(texts(substitute(&guess.value, &next)), ["sesame"]);
    }

    #[test]
    fn text_is_found_whole_in_part_folded_and_joined() {
        for (text, test, left, right, wanted) in [
            (" Basic", CaseInsensitive, "basic", "gold", &["gold"][..]),
            ("x=one;y", Strings, "one", "two", &["x=two;y"]),
            ("ab", Strings, "plan/ab", "plan/cd", &["cd"]),
            ("name", Prefix, "name", "pre-", &["pre-", "pre-name"]),
            ("name", Suffix, "name", ".txt", &[".txt", "name.txt"]),
            ("v20.1", Integers, "20", "31", &["v31.1"]),
            ("other", Strings, "one", "two", &[]),
            ("here", Strings, "here", "http://192.0.2.1/", &[]),
        ] {
            assert_eq!(
                texts(substitute(&Value::text(text), &[compared(1, test, left, right)])),
                wanted,
                "{text}"
            );
        }
    }

    #[test]
    fn a_key_that_is_compared_reveals_a_field() {
        let guesses = substitute(&Value::map([("a", Value::Null)]), &[compared(1, Strings, "a", "depth")]);
        assert_eq!(texts(guesses)[0], r#"{"a":null,"depth":1}"#);
    }

    #[test]
    fn arbitrary_operands_give_bounded_guesses() {
        let words = [
            "",
            "0",
            "-1",
            "17",
            "18",
            "abc",
            "18446744073709551615",
            "-18446744073709551615",
            "1e999",
            "NaN",
        ];
        let tests = [Integers, Strings, Prefix, Contains, Reals];
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..5000 {
            let mut word = || rng.choice(words).unwrap();
            let node = Value::scalar(word().as_bytes());
            let [one, other] = [(); 2].map(|()| tests.map(|test| compared(1, test, word(), word())));
            let guesses = [solve(&node, &one, &other), substitute(&node, &one)].concat();
            assert!(guesses.iter().all(|guess| guess.value != node && guess.value.bytes().len() <= 70_000));
        }
    }
}
