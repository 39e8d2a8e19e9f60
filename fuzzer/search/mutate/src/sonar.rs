//! Works out, from what the services compared, the values that would make a comparison come out otherwise.
//!
//! Text is found in an operand as it is. A number or a length is nudged by one, and the operand that moves with it
//! gives a line to solve. That tells it from the many small numbers that only look like it, and sees through a
//! constant, a factor or another field.

use ahash::{AHashMap, AHashSet};
use memchr::memmem;
use spanfuzz_ir::{Text, Value};
use spanfuzz_observation::{Comparison, Test};

use crate::knowledge::names_a_host;
use crate::value::known::{is_name, measuring};

/// A number this large is no counter or index, so it needs no nudge to be recognised.
const DISTINCT: i128 = 17;

/// An operand that moves further for a nudge of one is a hash or a clock.
const STEEPEST: i128 = 100_000_000;

/// A text is matched in length only up to this, for the sake of what is compared next.
const LONGEST_WORD: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guess {
    /// Of the comparison.
    pub site: u64,
    pub value: Value,
    /// It has only the right length. A run of it will show what it is then compared with.
    pub is_partial: bool,
}

/// The node's number, or its length.
fn measure(node: &Value) -> Option<i128> {
    match node {
        &Value::Integer(integer) => Some(integer.into()),
        Value::Text(text) | Value::Bytes(text) => integer(text).or(Some(text.len() as i128)),
        Value::List(items) => Some(items.len() as i128),
        _ => None,
    }
}

fn remeasured(node: &Value, size: i128) -> Option<Value> {
    match node {
        Value::Text(text) if integer(text).is_some() => Some(Value::text(size.to_string().as_bytes())),
        _ => measuring(node, size),
    }
}

/// The node with its number or its length one greater.
pub fn nudged(node: &Value) -> Option<Value> {
    remeasured(node, measure(node)? + 1)
}

/// From the comparisons of a run with the node as it is, and of one with it nudged.
pub fn solve(node: &Value, plain: &[Comparison], after_nudge: &[Comparison]) -> Vec<Guess> {
    let Some(size) = measure(node) else { return Vec::new() };
    let (before, after) = (only_in(plain, after_nudge), only_in(after_nudge, plain));
    let mut by_site = AHashMap::<u64, Vec<(i128, i128)>>::new();
    before.iter().rev().for_each(|&(site, left, right)| by_site.entry(site).or_default().push((left, right)));

    let mut sizes = Vec::new();
    for (site, left, right) in after {
        match by_site.get_mut(&site).and_then(Vec::pop) {
            Some((old_left, old_right)) => {
                let (distance, slope) = (old_left - old_right, (left - right) - (old_left - old_right));
                sizes.extend((1..=STEEPEST).contains(&slope.abs()).then(|| (site, size - distance / slope)));
            }
            // The nudged value came further than the plain one, as through the cases of a switch.
            None if left == size + 1 => sizes.push((site, right)),
            None if right == size + 1 => sizes.push((site, left)),
            None => {}
        }
    }
    // The nudge may have been refused before it came so far.
    let unmoved = before.iter().filter(|(site, ..)| size.abs() >= DISTINCT && !by_site[site].is_empty());
    sizes.extend(unmoved.filter(|(_, left, _)| *left == size).map(|&(site, _, right)| (site, right)));

    let around = |(site, size): (u64, i128)| {
        [size, size + 1, size - 1].into_iter().filter_map(move |near| {
            let value = remeasured(node, near)?;
            let is_partial =
                near == size && matches!(&value, Value::Text(text) if text.len() <= LONGEST_WORD);
            Some(Guess { site, value, is_partial })
        })
    };
    distinct(node, sizes.into_iter().flat_map(around))
}

/// The site and the operands of each comparison of integers that the other run lacks.
fn only_in(run: &[Comparison], other: &[Comparison]) -> Vec<(u64, i128, i128)> {
    let of_integers = |comparison: &&Comparison| comparison.test == Test::Integers;
    let other: AHashSet<_> = other.iter().filter(of_integers).collect();
    let own = run.iter().filter(of_integers).filter(|comparison| !other.contains(comparison));
    own.filter_map(|it| Some((it.site, integer(&it.left)?, integer(&it.right)?))).collect()
}

/// From the comparisons in which the node itself can be seen.
pub fn substitute(node: &Value, comparisons: &[Comparison]) -> Vec<Guess> {
    let text = if matches!(node, Value::Map(_) | Value::List(_)) { Text::default() } else { node.to_text() };
    let guesses = comparisons.iter().flat_map(|&Comparison { site, test, ref left, ref right }| {
        let values = match (node, test) {
            _ if left == right => Vec::new(),
            (Value::Map(entries), Test::Strings | Test::CaseBlind) => with_field(entries, left, right),
            (Value::Map(_) | Value::List(_) | Value::Null | Value::Marked(_), _) => Vec::new(),
            (Value::Integer(_) | Value::Number(_), Test::Reals) => reals(&text, left, right),
            (_, Test::Reals) => Vec::new(),
            (Value::Text(_), Test::Integers) => in_digits(&text, left, right).into_iter().collect(),
            (_, Test::Integers) => Vec::new(),
            (_, Test::Strings | Test::CaseBlind) => {
                [replaced(&text, left, right), replaced(&text, right, left)]
                    .into_iter()
                    .flatten()
                    .map(|new| like(node, &new))
                    .collect()
            }
            (_, Test::Prefix | Test::Suffix | Test::Contains) => {
                let joined = if test == Test::Prefix {
                    [&right[..], left].concat()
                } else {
                    [&left[..], right].concat()
                };
                [right, &joined]
                    .into_iter()
                    .filter_map(|new| replaced(&text, left, new))
                    .map(|new| like(node, &new))
                    .collect()
            }
        };
        values.into_iter().map(move |value| Guess { site, value, is_partial: false })
    });
    distinct(node, guesses)
}

/// The text as it would be if the operand that came from it were `wanted`.
fn replaced(text: &[u8], operand: &[u8], wanted: &[u8]) -> Option<Vec<u8>> {
    // Programs trim their input and fold its case.
    let new = if text.trim_ascii().eq_ignore_ascii_case(operand) {
        wanted.to_vec()
    } else if operand.len() >= 3 && operand.len() < text.len() {
        let at = memmem::find(text, operand)?;
        [&text[..at], wanted, &text[at + operand.len()..]].concat()
    } else {
        // Or they join it to something else.
        let at = memmem::find(operand, text).filter(|_| text.len() >= 2)?;
        wanted.strip_prefix(&operand[..at])?.strip_suffix(&operand[at + text.len()..])?.to_vec()
    };
    (!names_a_host(wanted)).then_some(new)
}

/// A number that stands in a text, as in `v12`.
fn in_digits(text: &[u8], left: &[u8], right: &[u8]) -> Option<Value> {
    let at = memmem::find(text, left).filter(|_| integer(left).is_some_and(|number| number >= DISTINCT))?;
    let (before, after) = (&text[..at], &text[at + left.len()..]);
    let is_whole = !before.last().into_iter().chain(after.first()).any(u8::is_ascii_digit);
    is_whole.then(|| Value::text([before, right, after].concat()))
}

fn reals(text: &[u8], left: &[u8], right: &[u8]) -> Vec<Value> {
    let real = |bytes| str::from_utf8(bytes).ok()?.parse::<f64>().ok();
    let wanted = real(right).filter(|_| real(text) == real(left));
    let near = wanted.into_iter().flat_map(|wanted| [wanted, wanted + 0.5, wanted - 0.5]);
    near.filter_map(|real| Value::number(real.to_string().as_bytes())).collect()
}

/// A key that is compared with a name shows that the name is a field too.
fn with_field(entries: &[(Text, Value)], key: &[u8], name: &[u8]) -> Vec<Value> {
    let has = |wanted: &[u8]| entries.iter().any(|(key, _)| key.eq_ignore_ascii_case(wanted));
    let values = (has(key) && !has(name) && is_name(name))
        .then(|| [Value::Integer(1), Value::text("a"), Value::Bool(true)]);
    values
        .into_iter()
        .flatten()
        .map(|value| Value::map(entries.iter().cloned().chain([(name.into(), value)])))
        .collect()
}

/// A query's `7` is read as a number here, and as text by the service.
fn like(node: &Value, bytes: &[u8]) -> Value {
    match node {
        Value::Integer(_) | Value::Number(_) | Value::Bool(_) => Value::scalar(bytes),
        _ => Value::text(bytes),
    }
}

/// Only of 64 bits, signed or not, so that no sum of a few overflows.
fn integer(bytes: &[u8]) -> Option<i128> {
    str::from_utf8(bytes).ok()?.parse().ok().filter(|number: &i128| number.unsigned_abs() <= u64::MAX.into())
}

fn distinct(node: &Value, guesses: impl Iterator<Item = Guess>) -> Vec<Guess> {
    /// Of one node. A loop over its characters would give a guess for each.
    const MOST: usize = 96;
    let mut seen = AHashSet::from([node.clone()]);
    guesses.filter(|guess| seen.insert(guess.value.clone())).take(MOST).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compared(site: u64, test: Test, left: impl ToString, right: impl ToString) -> Comparison {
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
            let run = |x| {
                [compared(1, Test::Integers, 2, 9), compared(2, Test::Integers, operands(x).0, operands(x).1)]
            };
            let guesses = texts(solve(&Value::Integer(2), &run(2), &run(3)));
            assert_eq!((guesses.len(), &*guesses[0]), (3, solution));
        }
    }

    #[test]
    fn a_length_is_matched_first_and_then_the_text() {
        let (node, run) = (Value::text("abc"), |length| [compared(1, Test::Integers, length, 6)]);
        let guess = solve(&node, &run(3), &run(4)).remove(0);
        assert!(guess.is_partial);
        let next = [compared(2, Test::Strings, guess.value.to_text(), "sesame")];
        assert_eq!(texts(substitute(&guess.value, &next)), ["sesame"]);
    }

    #[test]
    fn text_is_found_whole_in_part_folded_and_joined() {
        for (text, test, left, right, wanted) in [
            (" Basic", Test::CaseBlind, "basic", "gold", &["gold"][..]),
            ("x=one;y", Test::Strings, "one", "two", &["x=two;y"]),
            ("ab", Test::Strings, "plan/ab", "plan/cd", &["cd"]),
            ("name", Test::Prefix, "name", "pre-", &["pre-", "pre-name"]),
            ("name", Test::Suffix, "name", ".txt", &[".txt", "name.txt"]),
            ("v20.1", Test::Integers, "20", "31", &["v31.1"]),
            ("other", Test::Strings, "one", "two", &[]),
            ("here", Test::Strings, "here", "http://192.0.2.1/", &[]),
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
        let guesses =
            substitute(&Value::map([("a", Value::Null)]), &[compared(1, Test::Strings, "a", "depth")]);
        assert_eq!(texts(guesses)[0], r#"{"a":null,"depth":1}"#);
    }

    #[test]
    fn no_operand_upsets_it() {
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
        let tests = [Test::Integers, Test::Strings, Test::Prefix, Test::Contains, Test::Reals];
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
