//! Decodes Hessian. Declared lengths are never trusted: each value takes at least one byte, so the size of the input
//! bounds the work.

use super::Grammar::{self, Draft, Final};
use super::{CLASS, MAX_NESTING, TYPE, long, string};
use crate::{Mark, Text, Value};

/// The maximum length of a class or field name. A single byte can repeat a name, so a long name could produce a huge
/// tree.
const MAX_NAME: usize = 512;

const MAX_VALUES: usize = 100_000;

pub fn stream(bytes: &[u8], grammar: Grammar) -> Option<Value> {
    let mut reader = Reader {
        bytes,
        grammar,
        definitions: Vec::new(),
        types: Vec::new(),
        nesting: 0,
        values_left: MAX_VALUES,
    };
    let mut values = vec![reader.value()?];
    // Almost any bytes parse as a series of small numbers, so a stream of several values must start with an object.
    while !reader.bytes.is_empty() {
        values[0].field(CLASS)?;
        values.push(reader.value()?);
    }
    if values.len() == 1 { values.pop() } else { Some(Value::map([("@values", Value::list(values))])) }
}

struct Reader<'a> {
    bytes: &'a [u8],
    grammar: Grammar,
    /// Each class that was defined, with the names of its fields.
    definitions: Vec<(Text, Vec<Text>)>,
    types: Vec<Text>,
    nesting: usize,
    /// How many more values may be read.
    values_left: usize,
}

impl Reader<'_> {
    fn value(&mut self) -> Option<Value> {
        self.values_left = self.values_left.checked_sub(1)?;
        while self.skip(if self.grammar == Draft { b'O' } else { b'C' }) {
            self.define()?;
        }
        let code = self.byte()?;
        Some(match (self.grammar, code) {
            (_, b'N') => Value::Null,
            (_, b'T' | b'F') => Value::Bool(code == b'T'),
            (_, 0x80..0xd8 | b'I') => Value::Integer(self.int_after(code)?),
            (_, 0xd8..0xf0) => long(i64::from(code) - 0xe0),
            (_, 0xf0..) => long(self.compact(code, 0xf8, 1)?),
            (_, 0x38..=0x3f) => long(self.compact(code, 0x3c, 2)?),
            (Draft, 0x77) | (Final, 0x59) => long(self.signed(4)?),
            (_, b'L') => long(self.signed(8)?),
            (Draft, 0x67) | (Final, 0x5b) => double(0.0),
            (Draft, 0x68) | (Final, 0x5c) => double(1.0),
            (Draft, 0x69) | (Final, 0x5d) => double(self.signed(1)? as f64),
            (Draft, 0x6a) | (Final, 0x5e) => double(self.signed(2)? as f64),
            (Draft, 0x6b) => double(f32::from_bits(self.signed(4)? as u32).into()),
            (Final, 0x5f) => double(self.signed(4)? as f64 * 0.001),
            (_, b'D') => double(f64::from_bits(self.signed(8)? as u64)),
            (Draft, b'd') | (Final, 0x4a) => labelled("@date", self.signed(8)?),
            (Final, 0x4b) => labelled("@date", self.signed(4)? * 60_000),
            (Draft, 0x4a) => labelled("@ref", self.byte()?.into()),
            (Draft, 0x4b) => labelled("@ref", self.unsigned(2)? as i64),
            (Draft, b'R') => labelled("@ref", self.signed(4)?),
            (Final, 0x51) => labelled("@ref", self.count()? as i64),
            (_, ..0x20 | b'S') | (Draft, b's') | (Final, 0x30..0x34 | b'R') => {
                Value::Text(self.string_after(code)?)
            }
            (_, 0x20..0x30 | b'B') | (Draft, b'b') | (Final, 0x34..0x38 | b'A') => {
                Value::map([("@binary", Value::Bytes(self.binary_after(code)?))])
            }
            _ if self.nesting == MAX_NESTING => return None,
            _ => {
                self.nesting += 1;
                let container = if self.grammar == Draft {
                    self.draft_container(code)
                } else {
                    self.final_container(code)
                };
                self.nesting -= 1;
                container?
            }
        })
    }

    /// Reads an object, a list or a map in the draft grammar.
    fn draft_container(&mut self, code: u8) -> Option<Value> {
        match code {
            b'o' => self.count().and_then(|definition| self.object(definition)),
            b'M' => self.draft_type().and_then(|name| self.map(name)),
            b'V' => {
                let name = self.draft_type()?;
                // A deserialiser allocates memory for this length, so it must be correct.
                let length = if self.skip(b'n') {
                    Some(self.unsigned(1)?)
                } else if self.skip(b'l') {
                    Some(self.unsigned(4)?)
                } else {
                    None
                };
                let items =
                    self.until_end().filter(|items| length.is_none_or(|length| length == items.len()));
                Some(list(name, items?))
            }
            b'v' => {
                let (name, length) = (self.earlier_type()?, self.count()?);
                Some(list(Some(name), self.values(length)?))
            }
            _ => None,
        }
    }

    /// Reads an object, a list or a map in the final grammar.
    fn final_container(&mut self, code: u8) -> Option<Value> {
        let is_typed = matches!(code, b'M' | b'U' | b'V' | 0x70..0x78);
        let name = if is_typed { Some(self.final_type()?) } else { None };
        match code {
            b'O' => self.count().and_then(|definition| self.object(definition)),
            0x60..0x70 => self.object(usize::from(code - 0x60)),
            b'M' | b'H' => self.map(name),
            b'U' | b'W' => Some(list(name, self.until_end()?)),
            b'V' | b'X' => Some(list(name, self.count().and_then(|length| self.values(length))?)),
            0x70..0x80 => Some(list(name, self.values(usize::from(code & 7))?)),
            _ => None,
        }
    }

    fn define(&mut self) -> Option<()> {
        let class = match self.grammar {
            Draft => self.count().and_then(|length| self.bare_name(length))?,
            Final => self.name()?,
        };
        let fields = (0..self.count()?).map(|_| self.name().filter(|name| !name.starts_with(b"@")));
        let fields = fields.collect::<Option<_>>()?;
        self.definitions.push((class, fields));
        Some(())
    }

    fn object(&mut self, definition: usize) -> Option<Value> {
        let (class, fields) = self.definitions.get(definition)?.clone();
        let values = self.values(fields.len())?;
        Some(Value::map([(CLASS.into(), pinned(class))].into_iter().chain(fields.into_iter().zip(values))))
    }

    fn map(&mut self, name: Option<Text>) -> Option<Value> {
        let flat = self.until_end()?;
        let (pairs, []) = flat.as_chunks::<2>() else { return None };
        let named = pairs.iter().map(|[key, value]| match key {
            Value::Text(key) if !key.starts_with(b"@") => Some((key.clone(), value.clone())),
            _ => None,
        });
        let entries = named.collect::<Option<Vec<_>>>().unwrap_or_else(|| {
            vec![("@pairs".into(), Value::list(pairs.iter().map(|pair| Value::list(pair.clone()))))]
        });
        Some(Value::map(name.map(|name| (TYPE.into(), pinned(name))).into_iter().chain(entries)))
    }

    fn values(&mut self, count: usize) -> Option<Vec<Value>> {
        (0..count).map(|_| self.value()).collect()
    }

    fn until_end(&mut self) -> Option<Vec<Value>> {
        let mut values = Vec::new();
        while !self.skip(if self.grammar == Draft { b'z' } else { b'Z' }) {
            values.push(self.value()?);
        }
        Some(values)
    }

    /// Returns `Some(None)` for a list or a map that has no type.
    fn draft_type(&mut self) -> Option<Option<Text>> {
        if self.skip(b't') {
            let name = self.unsigned(2).and_then(|length| self.bare_name(length))?;
            self.types.push(name.clone());
            Some((!name.is_empty()).then_some(name))
        } else if self.skip(b'u') || self.skip(b'T') {
            self.earlier_type().map(Some)
        } else {
            Some(None)
        }
    }

    fn final_type(&mut self) -> Option<Text> {
        if let 0x80.. | b'I' = self.bytes.first()? {
            return self.earlier_type();
        }
        let name = self.name()?;
        self.types.push(name.clone());
        Some(name)
    }

    fn earlier_type(&mut self) -> Option<Text> {
        let index = self.count()?;
        self.types.get(index).cloned()
    }

    fn name(&mut self) -> Option<Text> {
        self.byte().and_then(|code| self.string_after(code)).filter(|name| name.len() <= MAX_NAME)
    }

    fn bare_name(&mut self, length: usize) -> Option<Text> {
        let mut units = Vec::new();
        string::read_units(&mut self.bytes, length, &mut units)?;
        (length <= MAX_NAME).then(|| string::from_units(units).into())
    }

    fn string_after(&mut self, mut code: u8) -> Option<Text> {
        let mut units = Vec::new();
        loop {
            let (length, is_last) = match (self.grammar, code) {
                (_, ..0x20) => (code.into(), true),
                (Final, 0x30..0x34) => (self.compact(code, 0x30, 1)? as usize, true),
                (_, b'S') | (Draft, b's') | (Final, b'R') => (self.unsigned(2)?, code == b'S'),
                _ => return None,
            };
            string::read_units(&mut self.bytes, length, &mut units)?;
            if is_last {
                return Some(string::from_units(units).into());
            }
            code = self.byte()?;
        }
    }

    fn binary_after(&mut self, mut code: u8) -> Option<Text> {
        let mut data = Vec::new();
        loop {
            let (length, is_last) = match (self.grammar, code) {
                (_, 0x20..0x30) => (usize::from(code - 0x20), true),
                (Final, 0x34..0x38) => (self.compact(code, 0x34, 1)? as usize, true),
                (_, b'B') | (Draft, b'b') | (Final, b'A') => (self.unsigned(2)?, code == b'B'),
                _ => return None,
            };
            data.extend(self.bytes.split_off(..length)?);
            if is_last {
                return Some(data.into());
            }
            code = self.byte()?;
        }
    }

    fn int_after(&mut self, code: u8) -> Option<i64> {
        match code {
            0x80..0xc0 => Some(i64::from(code) - 0x90),
            0xc0..0xd0 => self.compact(code, 0xc8, 1),
            0xd0..0xd8 => self.compact(code, 0xd4, 2),
            b'I' => self.signed(4),
            _ => None,
        }
    }

    fn count(&mut self) -> Option<usize> {
        self.byte().and_then(|code| self.int_after(code))?.try_into().ok()
    }

    /// Reads a number whose high bits are the difference between its code and `zero`.
    fn compact(&mut self, code: u8, zero: i64, width: usize) -> Option<i64> {
        Some(((i64::from(code) - zero) << (8 * width)) + self.unsigned(width)? as i64)
    }

    fn unsigned(&mut self, width: usize) -> Option<usize> {
        Some(self.bytes.split_off(..width)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn signed(&mut self, width: usize) -> Option<i64> {
        let (&first, rest) = self.bytes.split_off(..width)?.split_first()?;
        Some(rest.iter().fold((first as i8).into(), |number, &byte| number << 8 | i64::from(byte)))
    }

    fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    fn skip(&mut self, code: u8) -> bool {
        self.bytes.first() == Some(&code) && self.byte().is_some()
    }
}

fn pinned(name: Text) -> Value {
    Value::Text(name).marked(Mark::Pinned)
}

fn labelled(label: &str, number: i64) -> Value {
    Value::map([(label, Value::Integer(number))])
}

fn list(name: Option<Text>, items: Vec<Value>) -> Value {
    match name {
        Some(name) => Value::map([(TYPE, pinned(name)), ("@items", Value::list(items))]),
        None => Value::list(items),
    }
}

/// Formats the number with a point or an exponent, so that it stays a double. JSON cannot express a number that is not
/// finite.
fn double(number: f64) -> Value {
    let spelling = format!("{number:?}").into();
    if number.is_finite() {
        Value::Number(spelling)
    } else {
        Value::map([("@double", Value::Text(spelling))])
    }
}
