//! Generates valid numbers, strings and times, with the most likely to be accepted first.

use spanfuzz_ir::bind::{Run, bind};
use spanfuzz_ir::guess::{self, HIGH, LOW, any_of};
use spanfuzz_ir::name::{is_among, words};
use spanfuzz_ir::time::{DAY_MS, HOUR_MS};
use spanfuzz_ir::{Mark, Reference, Value, time};

use super::hosts::with_reserved_hosts;
use crate::conform::check_alone;
use crate::schema::{Kind, Schema, number};

/// The maximum length of a generated string, whatever its `minLength`.
const MAX_TEXT: usize = 4096;
/// A longer example is not used.
const MAX_EXAMPLE: usize = 16 << 10;
const MAX_MEMBERS: usize = 32;

/// Times are generated relative to this instant in 2040, and shifted to the present when they are sent.
const WRITTEN_MS: i64 = 2_210_234_400_000;

const PAST: &str = "created issued modified occurred updated";

/// Sample values, looked up by format or else by the field's whole name.
const FORMATS: [(&str, &str); 20] = [
    ("datetime timestamp", "2030-01-15T10:00:00Z"),
    ("date", "2030-01-15"),
    ("uuid uuid4 guid", "3f2504e0-4f89-41d3-9a0c-0305e82c3301"),
    ("email idnemail", "ada@example.test"),
    ("uri url iri urireference irireference uritemplate callback webhook", "http://example.test/a"),
    ("hostname idnhostname domain host", "example.test"),
    ("ipv4", "192.0.2.1"),
    ("ipv6", "2001:db8::1"),
    ("cidr", "192.0.2.0/24"),
    ("mac", "00:00:5e:00:53:01"),
    ("duration", "PT30S"),
    ("password", "Sample-Passw0rd"),
    ("jsonpointer", "/a"),
    ("regex", "a.*"),
    ("int32 int64 uint32 uint64 integer", "1"),
    ("decimal double float number", "1.5"),
    ("timezone tz", "UTC"),
    ("color colour hexcolor", "#336699"),
    ("contenttype mediatype mimetype", "text/plain"),
    ("byte base64", "c2FtcGxl"),
];

/// Shorter samples for a small `maxLength`, since a truncated sample would no longer match its format.
const SHORTER: [(&str, &str); 3] = [
    ("ada@example.test", "a@a.test"),
    ("http://example.test/a", "http://a.test"),
    ("example.test", "a.test"),
];

/// Strings to try for a field after a rejection has named it.
pub const SHAPES: [&str; 9] = [
    "sample",
    "1",
    "Sample-Text-12345!",
    "ada@example.test",
    "https://example.test/a",
    "3f2504e0-4f89-41d3-9a0c-0305e82c3301",
    "name=value",
    "30s",
    "2040-01-15T10:00:00Z",
];

pub struct Scalar<'a> {
    pub schema: &'a Schema,
    pub words: Vec<String>,
    /// A time range in a body is usually in the future, and one in a query is usually in the past.
    pub in_body: bool,
}

impl Scalar<'_> {
    /// Returns the values that the description gives: examples, the default, then enum members.
    pub fn stated(&self, example: Option<&Value>) -> Vec<Value> {
        let is_usable = |it: &&Value| {
            !matches!(it, Value::Null | Value::List(_) | Value::Map(_)) && it.bytes().len() <= MAX_EXAMPLE
        };
        let given = example.into_iter().chain(&self.schema.examples);
        // Description generators write the type's name when there is no example.
        let given = given.filter(is_usable).filter(|it| !matches!(&*it.bytes(), b"string" | b""));
        let members = self.schema.members.iter().take(MAX_MEMBERS).filter(is_usable);
        let mut values: Vec<Value> = given.map(|it| self.typed(it)).filter(|it| self.allows(it)).collect();
        for member in members.map(|member| self.typed(member)) {
            if !values.contains(&member) {
                values.push(member);
            }
        }
        values.into_iter().map(|value| self.safe(value)).collect()
    }

    /// Returns the values found in prose that the schema allows.
    pub fn suggested(&self, texts: &[String]) -> Vec<Value> {
        let values = texts.iter().map(|text| self.typed(&Value::text(&**text)));
        let is_time = matches!(&*self.format(), "date" | "datetime");
        let values = values.filter(|value| self.allows(value) && (!is_time || time::parse(value).is_some()));
        values.map(|value| self.safe(value)).collect()
    }

    /// Returns whether the string has a format that we have a sample for, which is more reliable than prose.
    pub fn has_known_format(&self) -> bool {
        self.schema.kind() == Kind::String && FORMATS.iter().any(|(names, _)| is_among(self.format(), names))
    }

    /// Generates at least one value from the type, the format and the name.
    pub fn generated(&self) -> Vec<Value> {
        let (kind, wanted) = (self.schema.kind(), guess::integer(&self.words) as f64);
        let wanted = if any_of(&self.words, HIGH) { wanted.max(10.0) } else { wanted };
        match kind {
            Kind::Null => vec![Value::Null],
            Kind::Boolean => vec![Value::Bool(false), Value::Bool(true)],
            Kind::Integer | Kind::Number => [wanted, 100.0, 0.0, 10_000.0].map(|it| self.number(it)).into(),
            _ if is_among(self.words.concat(), "contenttype format mediatype mimetype") => {
                let others = ["application/json", "json"].map(Value::text).into_iter();
                [self.text()].into_iter().chain(others.filter(|other| self.allows(other))).collect()
            }
            Kind::String | Kind::Array | Kind::Object => vec![self.text()],
        }
    }

    /// Returns the strings in [`SHAPES`] that the schema allows.
    pub fn shapes(&self) -> impl Iterator<Item = Value> {
        SHAPES.into_iter().map(Value::text).filter(|shape| self.allows(shape))
    }

    pub fn allows(&self, value: &Value) -> bool {
        let matches = |text: &str| self.schema.pattern.as_ref().is_none_or(|pattern| pattern.allows(text));
        check_alone(value, self.schema).is_ok()
            && (Kind::of(value) != Kind::String || matches(&String::from_utf8_lossy(&value.bytes())))
    }

    /// Derives a distinct valid item for this index of a list, if possible.
    pub fn another(&self, item: &Value, index: usize) -> Option<Value> {
        let other = match item {
            Value::Marked(marked) => {
                return match &marked.mark {
                    Mark::Hint(hint) if !hint.choices.is_empty() => {
                        Some(hint.choices[index % hint.choices.len()].clone())
                    }
                    Mark::Hint(_) | Mark::Fresh => {
                        Some(self.another(&marked.value, index)?.marked(marked.mark.clone()))
                    }
                    _ => None,
                };
            }
            Value::Integer(integer) => {
                let step = self.schema.multiple_of.map_or(1, |step| step.ceil() as i64);
                Value::Integer(integer.checked_add(step.checked_mul(index as i64)?)?)
            }
            // A string with a dot may be a host name, which must stay a reserved one.
            Value::Text(text) if !text.contains(&b'.') => {
                Value::text(format!("{}{}", text.as_str()?.strip_suffix('1')?, index + 1))
            }
            _ => return None,
        };
        self.allows(&other).then_some(other)
    }

    /// Converts a value to the schema's type. Authors write `example: 12345` for a string and `default: "10"` for a
    /// number.
    fn typed(&self, value: &Value) -> Value {
        match (self.schema.kind(), value) {
            _ if self.schema.kinds.is_empty() || self.schema.kinds.contains(&Kind::of(value)) => {
                value.clone()
            }
            (Kind::String, Value::Bool(_) | Value::Integer(_) | Value::Number(_)) => {
                Value::Text(value.to_text())
            }
            (Kind::Boolean | Kind::Integer | Kind::Number, Value::Text(text)) => Value::scalar(text),
            _ => value.clone(),
        }
    }

    fn safe(&self, value: Value) -> Value {
        let names_host = |word: &str| ["host", "hostname", "domain", "fqdn"].contains(&word);
        let is_host = names_host(&self.format()) || self.words.last().is_some_and(|word| names_host(word));
        let Value::Text(text) = &value else { return value };
        Value::text(with_reserved_hosts(&text.to_string(), is_host && self.schema.members.is_empty()))
    }

    pub fn format(&self) -> String {
        self.schema.format.as_ref().map(|format| words(format).concat()).unwrap_or_default()
    }

    /// Returns the valid number nearest to `wanted`, keeping the two ends of a range apart.
    fn number(&self, wanted: f64) -> Value {
        let Schema { minimum, maximum, multiple_of, .. } = *self.schema;
        let is_narrow = minimum.zip(maximum).is_some_and(|(low, high)| high.value - low.value <= 1.0);
        let is_fine = is_narrow && self.schema.kind() == Kind::Number;
        let span = minimum.zip(maximum).map_or(1.0, |(low, high)| (high.value - low.value) / 4.0);
        let step = multiple_of.unwrap_or(if is_fine && span > 0.0 { span } else { 1.0 });
        let inward = |exclusive: bool| if exclusive { 1e-6 } else { -1e-9 };
        let least = minimum.map_or(f64::MIN, |it| (it.value / step + inward(it.exclusive)).ceil());
        let most = maximum.map_or(f64::MAX, |it| (it.value / step - inward(it.exclusive)).floor());
        let (low, high) = (any_of(&self.words, LOW), any_of(&self.words, HIGH));
        let steps = (wanted / step).ceil().min(most - f64::from(low)).max(least + f64::from(high)).min(most);
        let spelled = format!("{:.9}", steps * step + 0.0);
        Value::number(spelled.trim_end_matches('0').trim_end_matches('.').as_bytes())
            .unwrap_or(Value::Integer(1))
    }

    fn text(&self) -> Value {
        let (format, name) = (self.format(), self.words.concat());
        let known = |key: &String| FORMATS.iter().find(|(names, _)| is_among(key, names));
        let text = match (&*format, known(&format).or(known(&name))) {
            ("time", _) => "10:00:00Z".into(),
            (_, Some((_, text))) => (*text).into(),
            _ if self.words.is_empty() => "sample".into(),
            _ => guess::text(&self.words),
        };
        let shortest = self.schema.shortest.unwrap_or(0).min(MAX_TEXT);
        let longest = self.schema.longest.unwrap_or(MAX_TEXT);
        let shorter = SHORTER.iter().find(|(usual, _)| *usual == text && text.len() > longest);
        let text = shorter.map_or(&*text, |(_, shorter)| shorter);
        let length = text.len().max(shortest).min(longest);
        let fitted: String = text.chars().chain(('a'..='z').cycle()).take(length).collect();
        let unmatched = self.schema.pattern.as_ref().filter(|pattern| !pattern.allows(&fitted));
        let drawn =
            unmatched.and_then(|pattern| pattern.sample(shortest.max(1)..=longest, name.len() as u64));
        self.safe(Value::text(drawn.unwrap_or(fitted)))
    }

    /// If the field is a time, returns times in the value's format that are consistent with related fields and are
    /// shifted on each run. An example is left unchanged unless it is one end of a range.
    pub fn times(&self, value: &Value, has_example: bool) -> Vec<Value> {
        let is_unix =
            self.words.last().is_some_and(|word| word == "at") || any_of(&self.words, "epoch timestamp");
        let unix = Value::Integer(WRITTEN_MS / 1000);
        let value = if !has_example && is_unix && number(value).is_some() { &unix } else { value };
        let offsets: &[i64] = if !self.schema.members.is_empty() {
            &[]
        } else if any_of(&self.words, "birth birthday birthdate born dob") && !has_example {
            &[-11_000 * DAY_MS]
        } else if any_of(&self.words, HIGH) {
            &[3 * DAY_MS, 40 * DAY_MS, 2 * HOUR_MS]
        } else if any_of(&self.words, LOW) {
            if self.in_body { &[HOUR_MS, -HOUR_MS, 2 * DAY_MS] } else { &[-DAY_MS, HOUR_MS] }
        } else if has_example {
            &[]
        } else if any_of(&self.words, PAST) {
            &[-DAY_MS, 0]
        } else {
            &[HOUR_MS, -DAY_MS, 0]
        };
        let timed = offsets.iter().filter_map(|&offset_ms| {
            let written = time::moved(value, WRITTEN_MS, offset_ms).filter(|written| self.allows(written))?;
            Some(written.marked(Mark::Time { offset_ms }))
        });
        timed.collect()
    }

    /// Returns whether the value stays valid, and cannot become a host name, when it is regenerated on each run.
    pub fn can_be_fresh(&self, value: &Value) -> bool {
        let bytes = value.bytes();
        matches!(value, Value::Text(_) | Value::Integer(_))
            && self.schema.members.is_empty()
            && (bytes.contains(&b'@') || !bytes.contains(&b'.'))
            && !bytes.contains(&b':')
            && time::parse(value).is_none()
            && (0..3).all(|nonce| self.allows(&renewed(value, nonce)))
    }
}

/// Returns what a fresh value becomes in the run with this nonce.
pub fn renewed(value: &Value, nonce: u64) -> Value {
    bind(&value.clone().marked(Mark::Fresh), &DryRun(nonce))
}

struct DryRun(u64);

impl Run for DryRun {
    fn look_up(&self, _: &Reference) -> Option<Value> {
        None
    }

    fn nonce(&self) -> u64 {
        self.0
    }

    fn now_ms(&self) -> i64 {
        WRITTEN_MS
    }
}
