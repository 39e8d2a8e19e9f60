//! Shell variables for the values that differ between runs: references, fresh values, times and secrets.

use std::ops::RangeInclusive;

use spanfuzz_ir::bind::{Run, bind};
use spanfuzz_ir::{Codec, Hop, MASK, Mark, Marked, Reference, StepId, Text, Value, time};
use spanfuzz_observation::text::json;

use super::piece::{Piece, literal, word};

/// 2033-11-22T13:44:00Z, a Tuesday. All of its fields differ, so each can be recognised in any format.
const SAMPLE_TIME_MS: i64 = 2_016_279_840_000;
const DAY_MS: i64 = 86_400_000;

#[derive(Default)]
pub struct Variables {
    /// The steps that the script has sent so far.
    pub sent: Vec<SentStep>,
    /// Whether the current step may be a write. It is then never sent with the recorded value of a reference.
    pub may_write: bool,
    /// The assignments and warnings that must precede the current step.
    pub lines: Vec<String>,
    /// The environment variables that the script reads secrets from.
    pub secrets: Vec<String>,
    /// The variables so far. Equal values share a variable, so that they stay equal.
    assigned: Vec<Assignment>,
}

pub struct SentStep {
    pub id: StepId,
    /// Whether it succeeded when the fault was found.
    pub succeeded: bool,
}

struct Assignment {
    name: String,
    recorded: Text,
    expression: String,
}

impl Variables {
    /// Returns the variable for a marked value under this key, if the script can compute the value.
    pub fn of(&mut self, marked: &Marked, key: Option<&Text>) -> Option<Piece> {
        let recorded = &marked.value;
        let (prefix, source) = match &marked.mark {
            Mark::Reference(reference) => ("taken", self.reference(reference, recorded)?),
            Mark::Fresh => ("fresh", fresh(recorded)),
            &Mark::Time { offset_ms } => ("time", timestamp(recorded, offset_ms)?),
            Mark::Secret => ("secret", self.secret(key?, recorded)?),
            Mark::Hint(_) | Mark::Rare | Mark::Pinned | Mark::Segments => return None,
        };
        let (recorded, expression) = (recorded.to_text(), word(&source));
        if let Some(same) =
            self.assigned.iter().find(|old| old.recorded == recorded && old.expression == expression)
        {
            return Some(Piece::Variable(same.name.clone()));
        }
        let name = format!("{prefix}{}", self.assigned.len() + 1);
        let otherwise = if matches!(marked.mark, Mark::Reference(_)) { " || unresolved" } else { "" };
        self.lines.push(format!("{name}={expression}{otherwise}"));
        self.assigned.push(Assignment { name: name.clone(), recorded, expression });
        Some(Piece::Variable(name))
    }

    /// Handles a value that the script cannot refresh, because of its encoding.
    pub fn cannot_refresh(&mut self, has_reference: bool) {
        self.lines.push(if has_reference { "cannot_resolve" } else { "as_recorded" }.into());
    }

    fn reference(&mut self, reference: &Reference, recorded: &Value) -> Option<Vec<Piece>> {
        // A configured login replaces a credential that no response has.
        let is_credential = *recorded.bytes() == *MASK.as_bytes();
        let position = self.sent.iter().position(|sent| sent.id == reference.step);
        let had_value = position.is_some_and(|position| self.sent[position].succeeded);
        if self.may_write && !had_value && !is_credential {
            self.lines.push("unresolved".into());
            return None;
        }
        let step = position? + 1;
        let Some(filter) = jq_filter(&reference.hops) else {
            self.cannot_refresh(!is_credential);
            return None;
        };
        let mut take = format!("take {step} {}", literal(filter));
        if is_credential || !had_value {
            take += &format!(" || put {}", literal(recorded.bytes()));
        }
        Some(vec![Piece::Printed(take)])
    }

    fn secret(&mut self, key: &Text, recorded: &Value) -> Option<Vec<Piece>> {
        if *recorded.bytes() != *MASK.as_bytes() {
            return None;
        }
        let name = key.to_string().to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name = format!("SECRET_{name}");
        let source = Piece::Printed(format!("put \"${{{name}-{MASK}}}\""));
        if !self.secrets.contains(&name) {
            self.secrets.push(name);
        }
        Some(vec![source])
    }
}

/// Translates the hops into a jq filter that uses the functions in `runtime.sh`.
fn jq_filter(hops: &[Hop]) -> Option<String> {
    let string = |bytes: &[u8]| Some(json(&str::from_utf8(bytes).ok()?).trim_end().to_owned());
    let filter = |hop: &Hop| {
        Some(match hop {
            Hop::Field(key) => format!("field({})", string(key)?),
            Hop::Index(index) => format!(".[{index}]"),
            Hop::Decode(codec) => match *codec {
                Codec::Json => "json".into(),
                Codec::Form => "form".into(),
                Codec::Path => "segments".into(),
                Codec::Percent => "unescape".into(),
                Codec::Url => "url".into(),
                Codec::Xml => "xml".into(),
                Codec::Html => "html".into(),
                Codec::Base64 { .. } => "unbase64".into(),
                Codec::Hex { .. } => "unhex".into(),
                Codec::Jwt => "jwt".into(),
                Codec::Cookies => "cookies".into(),
                Codec::Tokens => "split(\" \")".into(),
                Codec::Delimited { separator } => format!("split({})", string(&[separator])?),
                Codec::Pairs { separator, assign } => {
                    format!("pairs({}; {})", string(&[separator])?, string(&[assign])?)
                }
                _ => return None,
            },
        })
    };
    Some(hops.iter().map(filter).collect::<Option<Vec<_>>>()?.join(" | "))
}

struct Nonce(u64);

impl Run for Nonce {
    fn look_up(&self, _: &Reference) -> Option<Value> {
        None
    }

    fn nonce(&self) -> u64 {
        self.0
    }

    fn now_ms(&self) -> i64 {
        0
    }
}

/// Learns the shape of a fresh value from samples, so that the script varies exactly what the fuzzer varies.
fn fresh(recorded: &Value) -> Vec<Piece> {
    let marked = recorded.clone().marked(Mark::Fresh);
    let samples: Vec<Value> = (0..32).map(|nonce| bind(&marked, &Nonce(nonce))).collect();
    let random = |class: &RangeInclusive<u8>, length: usize| {
        Piece::Printed(format!("random {}-{} {length}", char::from(*class.start()), char::from(*class.end())))
    };
    let is_integer = matches!(samples[0], Value::Integer(_));
    let samples: Vec<Text> = samples.iter().map(Value::to_text).collect();
    let length = samples.iter().map(|sample| sample.len()).max().unwrap_or_default();
    if is_integer {
        return vec![Piece::Bytes(b"1".into()), random(&(b'0'..=b'9'), length - 1)];
    }
    let classes: Vec<RangeInclusive<u8>> = (0..length)
        .map(|at| {
            let column = || samples.iter().filter_map(move |sample| sample.get(at).copied());
            let (low, high) = (column().min().unwrap_or_default(), column().max().unwrap_or_default());
            let classes = [low..=low, b'0'..=b'9', b'a'..=b'f', b'a'..=b'z', b'A'..=b'F', b'A'..=b'Z'];
            classes
                .into_iter()
                .find(|class| class.contains(&low) && class.contains(&high))
                .unwrap_or(low..=low)
        })
        .collect();
    let runs = classes.chunk_by(|one, next| one == next || (one.len() == 1 && next.len() == 1));
    runs.map(|run| match run[0].len() {
        1 => Piece::Bytes(run.iter().map(|class| *class.start()).collect()),
        _ => random(&run[0], run.len()),
    })
    .collect()
}

/// Learns the format of a timestamp by writing a known instant in that format.
fn timestamp(recorded: &Value, offset_ms: i64) -> Option<Vec<Piece>> {
    let sample = time::moved(recorded, SAMPLE_TIME_MS, 0)?.to_text().to_string();
    let (format, offset_ms) =
        if let Some(fraction) = sample.strip_prefix(&(SAMPLE_TIME_MS / 1000).to_string()) {
            (format!("%s{fraction}"), offset_ms)
        } else if sample.ends_with("GMT") {
            (format!("%a, %d{gap}%b{gap}%Y %H:%M:%S GMT", gap = sample.get(7..8)?), offset_ms)
        } else if let Some((to_the_minute, rest)) = sample.split_at_checked(16) {
            let zone_ms = time::parse(&Value::text(to_the_minute))? - SAMPLE_TIME_MS;
            let rest = rest.strip_prefix(":00").map_or(rest.into(), |rest| format!(":%S{rest}"));
            (format!("%Y-%m-%d{}%H:%M{rest}", sample.get(10..11)?), offset_ms.checked_add(zone_ms)?)
        } else {
            // A date moves by whole days.
            let moved = time::parse(&time::moved(recorded, SAMPLE_TIME_MS, offset_ms)?)?;
            ("%Y-%m-%d".into(), moved - SAMPLE_TIME_MS / DAY_MS * DAY_MS)
        };
    Some(vec![Piece::Printed(format!("moment {} {}", offset_ms / 1000, literal(format)))])
}
