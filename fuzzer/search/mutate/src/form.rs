//! The forms that parsers and validators require: values that fit one, and changes that keep to it.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use spanfuzz_ir::regex::Regex;
use spanfuzz_ir::{Text, Value};
use spanfuzz_observation::{Requirement, RequirementKind};

use crate::Site;
use crate::knowledge::names_host;
use crate::mutator::MutationContext;
use crate::sonar::{replaced, typed_like};
use crate::value::known::with_size;

/// The pieces of the time that every example of the agent protocol shows, the longest first, and what may replace each.
const TIME_PIECES: [(&str, &str); 12] = [
    ("November", "January February March June October December"),
    ("Sunday", "Monday Tuesday Friday"),
    ("2032", "0001 1899 1970 2000 2024 2038 2100 9999"),
    ("Nov", "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Dec"),
    ("PM", "AM"),
    ("32", "00 24 68 69 99"),
    ("11", "01 02 02 04 06 10 12"),
    ("28", "01 13 15 29 29 30 31"),
    ("22", "00 01 12 23"),
    ("10", "01 12"),
    ("44", "00 30 59"),
    ("55", "00 59"),
];

/// These stand in for a sample that names a host. They are reserved for examples, or are loopback.
const RESERVED_ADDRESSES: [&str; 5] =
    ["name@example.com", "https://example.test/a", "http://example.test/a", "example.test", "127.0.0.1"];

/// A longer word in a pattern may be a secret that the service has quoted, so such a pattern is not used.
const MAX_LITERAL: usize = 19;

const VARIED_SAMPLES: usize = 3;

#[derive(Clone)]
pub enum Form {
    Pattern(Arc<Regex>),
    Example(Text),
    Range { least: Option<f64>, most: Option<f64> },
}

impl Form {
    /// Returns the form, if the requirement may be about this node.
    pub fn of(requirement: &Requirement, node: &Value) -> Option<Self> {
        let Requirement { kind, value, expected } = requirement;
        let is_about_text = || {
            is_scalar(node)
                && replaced(&node.bytes(), value, b"").is_some()
                && value.len() <= node.bytes().len()
        };
        match kind {
            RequirementKind::Pattern => {
                let has_long_word =
                    expected.split(|c: char| !c.is_alphanumeric()).any(|word| word.len() > MAX_LITERAL);
                (is_about_text() && !has_long_word)
                    .then(|| Self::Pattern(Regex::new(expected.clone()).into()))
            }
            RequirementKind::Example => is_about_text().then(|| Self::Example(expected.as_str().into())),
            RequirementKind::Range => {
                let (least, most) = expected.split_once("..")?;
                let size = str::from_utf8(value).ok()?.parse().ok()?;
                sizes(node)
                    .contains(&Some(size))
                    .then(|| Self::Range { least: least.parse().ok(), most: most.parse().ok() })
            }
            RequirementKind::Parameter | RequirementKind::Header => None,
        }
    }

    /// Returns values that are likely to fit, the plainest first. `rejected` is the part of the node that did not.
    pub fn fitting(&self, node: &Value, rejected: &[u8], rng: &mut Rng) -> Vec<Value> {
        let texts = match self {
            Self::Pattern(regex) => {
                let plain = regex.sample(1..=usize::MAX, rng.u64(..));
                let varied = (0..VARIED_SAMPLES).filter_map(|_| regex.varied_sample(rng));
                plain.into_iter().chain(varied).filter_map(|text| without_host(text, regex)).collect()
            }
            Self::Example(example) => vec![example.to_string()],
            Self::Range { least, most } => {
                let is_too_large =
                    most.is_some_and(|most| sizes(node).iter().flatten().all(|size| *size > most));
                let bound = if is_too_large { *most } else { least.or(*most) };
                // A validator may not say whether a bound is exclusive.
                let inward = if is_too_large || least.is_none() { -1.0 } else { 1.0 };
                return bound
                    .into_iter()
                    .flat_map(|bound| [bound, bound + inward])
                    .filter_map(|size| sized(node, size))
                    .collect();
            }
        };
        let usable = texts.into_iter().filter(|text| is_usable(text));
        usable
            .filter_map(|text| Some(typed_like(node, &replaced(&node.bytes(), rejected, text.as_bytes())?)))
            .collect()
    }

    fn varied(&self, node: &Value, rng: &mut Rng) -> Option<Value> {
        let text = match self {
            Self::Pattern(regex) => {
                let other = regex.varied_sample(rng)?;
                let old = node.to_text();
                // The rest of the old value may be what has led to the entry's coverage.
                let crossed =
                    old.as_str().and_then(|old| crossed(old, &other, rng)).filter(|text| regex.allows(text));
                without_host(crossed.unwrap_or(other), regex)?
            }
            Self::Example(example) => varied_time(example.as_str()?, node.to_text().as_str()?, rng)?,
            Self::Range { least, most } => {
                let bound = rng.choice([*least, *most])??;
                return sized(node, bound + f64::from(rng.i8(-1..=1)));
            }
        };
        is_usable(&text).then(|| typed_like(node, text.as_bytes()))
    }

    /// Returns the places of the numbers in a time of this form, which need have nothing between them.
    pub(crate) fn numbers(&self, text: &[u8]) -> Option<Vec<Range<usize>>> {
        let Self::Example(example) = self else { return None };
        let places = time_pieces(example.as_str()?).into_iter().map(|(place, _)| place);
        let is_number = |place: &Range<usize>| text[place.clone()].iter().all(u8::is_ascii_digit);
        (example.len() == text.len())
            .then(|| places.filter(is_number).collect())
            .filter(|numbers: &Vec<_>| numbers.len() > 1)
    }
}

/// Puts in another value of a form that the field is known to need.
pub fn within_form(node: &mut Value, site: &Site, context: &mut MutationContext) -> bool {
    let Some(form) = context.rng.choice(context.knowledge.requirements.forms(site.field)) else {
        return false;
    };
    let Some(value) =
        form.varied(node, context.rng).filter(|_| is_scalar(node) || matches!(node, Value::List(_)))
    else {
        return false;
    };
    std::mem::replace(node, value) != *node
}

fn is_scalar(node: &Value) -> bool {
    matches!(node, Value::Text(_) | Value::Integer(_) | Value::Number(_) | Value::Bool(_))
}

/// The node's value as a number, and its length.
fn sizes(node: &Value) -> [Option<f64>; 2] {
    let text = node.to_text();
    let length = match node {
        Value::List(items) => Some(items.len()),
        Value::Text(_) => text.as_str().map(|text| text.chars().count()),
        _ => None,
    };
    [text.as_str().and_then(|text| text.parse().ok()), length.map(|length| length as f64)]
}

fn sized(node: &Value, size: f64) -> Option<Value> {
    if matches!(node, Value::Integer(_) | Value::Number(_)) {
        Value::number(size.to_string().as_bytes())
    } else {
        with_size(node, size as i128)
    }
}

fn is_usable(text: &str) -> bool {
    RESERVED_ADDRESSES.contains(&text) || !names_host(text.as_bytes())
}

/// A random address could be somebody's.
fn without_host(text: String, regex: &Regex) -> Option<String> {
    if names_host(text.as_bytes()) || text.split_once('@').is_some_and(|(_, domain)| domain.contains('.')) {
        return RESERVED_ADDRESSES.into_iter().find(|address| regex.allows(address)).map(String::from);
    }
    Some(text)
}

/// Replaces a stretch of the old text with the same stretch of another.
fn crossed(old: &str, other: &str, rng: &mut Rng) -> Option<String> {
    let start = rng.choice(0..old.len().min(other.len()))?;
    let end = rng.usize(start + 1..=start + 8);
    Some(
        [old.get(..start)?, other.get(start..end.min(other.len()))?, old.get(end..).unwrap_or_default()]
            .concat(),
    )
}

/// Returns the place of each piece of the reference time in an example, with what may replace it.
fn time_pieces(example: &str) -> Vec<(Range<usize>, &'static str)> {
    let (mut pieces, mut at) = (Vec::new(), 0);
    while at < example.len() {
        match TIME_PIECES.iter().find(|(piece, _)| example.as_bytes()[at..].starts_with(piece.as_bytes())) {
            Some((piece, others)) => {
                pieces.push((at..at + piece.len(), *others));
                at += piece.len();
            }
            None => at += 1,
        }
    }
    pieces
}

/// Changes some pieces of the current value, or of the example if their lengths differ.
///
/// The year changes only by itself, and sometimes returns to the example's. That is a leap year, so an entry that is kept for
/// its month can still take every day.
fn varied_time(example: &str, current: &str, rng: &mut Rng) -> Option<String> {
    let mut time =
        if current.len() == example.len() && current.is_ascii() { current } else { example }.to_owned();
    let varies_year = rng.u8(..4) == 0;
    for (place, others) in time_pieces(example).into_iter().rev() {
        let piece = &example[place.clone()];
        let is_year = matches!(piece, "2032" | "32");
        let is_varied = if varies_year { is_year } else { !is_year && rng.bool() };
        if is_varied {
            time.replace_range(place, rng.choice(others.split(' ').collect::<Vec<_>>())?);
        } else if is_year && rng.bool() {
            time.replace_range(place, piece);
        }
    }
    Some(time)
}

#[cfg(test)]
mod tests {
    use RequirementKind::{Example, Pattern, Range};

    use super::*;

    fn form(kind: RequirementKind, value: &str, expected: &str, node: &Value) -> Option<Form> {
        Form::of(&Requirement { kind, value: value.into(), expected: expected.into() }, node)
    }

    #[test]
    fn a_requirement_gives_a_fitting_value_only_for_the_node_that_it_is_about() {
        let text = Value::text;
        for (kind, value, expected, node, wanted) in [
            (Pattern, "abc", "^x{3}$", text("abc"), Some("xxx")),
            (Pattern, "abc", "^x{3}$", text("1:abc"), Some("1:xxx")),
            (Pattern, "abc", "^x{3}$", text("other"), None),
            (Pattern, "abc", r"^\w+@\w+\.[a-z]+$", text("abc"), Some("name@example.com")),
            (Pattern, "abc", r"^https://billing\.internal/$", text("abc"), None),
            (Pattern, "abc", "^9f86d081884c7d659a2feaa0$", text("abc"), None),
            (Example, "abc", "28.11.2032", text("abc"), Some("28.11.2032")),
            (Example, "abc", "http://192.0.2.1/", text("abc"), None),
            (Range, "3", "5..9", text("abc"), Some("abcab")),
            (Range, "70", "5..9", Value::Integer(70), Some("9")),
            (Range, "1.0", "2.5..", Value::Integer(1), Some("2.5")),
            (Range, "4", "5..9", text("abc"), None),
        ] {
            let values = form(kind, value, expected, &node)
                .map(|it| it.fitting(&node, value.as_bytes(), &mut Rng::with_seed(1)));
            let first = values.unwrap_or_default().first().map(|value| value.to_text().to_string());
            assert_eq!(first.as_deref(), wanted, "{expected}");
        }
    }

    #[test]
    fn a_time_is_varied_within_its_layout() {
        let (node, rng) = (Value::text("x"), &mut Rng::with_seed(1));
        let layout = form(Example, "x", "20321128|22h", &node).unwrap();
        let times: Vec<_> =
            (0..400).map(|_| layout.varied(&node, rng).unwrap().to_text().to_string()).collect();
        let valid = Regex::new(r"^\d{4}(0[1-9]|1[0-2])([012]\d|3[01])\|([01]\d|2[0-3])h$".into());
        assert!(
            times.iter().all(|time| valid.allows(time)) && times.iter().any(|time| &time[4..8] == "0229")
        );
        assert_eq!(layout.numbers(times[0].as_bytes()), Some(vec![0..4, 4..6, 6..8, 9..11]));
    }

    #[test]
    fn arbitrary_requirements_give_no_panic() {
        let pieces = ["", "..", "1", "-", "é", "2032", "Nov", "(", "a+", "1e308", "NaN", "@", "."];
        let rng = &mut Rng::with_seed(2);
        let mut fitted = 0;
        for _ in 0..3000 {
            let mut word = || (0..rng.usize(..4)).map(|_| rng.choice(pieces).unwrap()).collect::<String>();
            let (value, expected) = (word(), word());
            let node = Value::scalar(value.as_bytes());
            if let Some(form) = form(rng.choice([Pattern, Example, Range]).unwrap(), &value, &expected, &node)
            {
                fitted += form.fitting(&node, value.as_bytes(), rng).len();
                form.varied(&node, rng);
                form.numbers(value.as_bytes());
            }
        }
        assert!(fitted > 1000);
    }

    #[test]
    fn a_new_month_or_day_never_comes_with_a_new_year_but_may_bring_back_the_leap_year() {
        let rng = &mut Rng::with_seed(1);
        let mut variations = |current| -> Vec<String> {
            (0..500).map(|_| varied_time("28.11.2032", current, rng).unwrap()).collect()
        };
        assert!(variations("28.11.2032").iter().all(|it| it.starts_with("28.11.") || it.ends_with(".2032")));
        let from_common_year = variations("13.02.1970");
        for wanted in ["29.02.2032", "29.02.1970", "13.02.9999"] {
            assert!(from_common_year.iter().any(|it| it == wanted), "{wanted}");
        }
    }
}
