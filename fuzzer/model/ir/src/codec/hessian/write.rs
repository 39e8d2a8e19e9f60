//! Encodes Hessian. The result is well formed for any tree that a mutator can produce.

use super::Grammar::{Draft, Final};
use super::{CLASS, Dialect, LONG, TYPE, reflected_class, string};
use crate::{Mark, Text, Value};

/// Longer strings and binaries are written in chunks of this length.
const CHUNK: usize = 0x8000;

pub fn stream(tree: &Value, dialect: &Dialect, out: &mut Vec<u8>) {
    let mut writer = Writer { dialect, out, definitions: Vec::new(), containers: 0 };
    // `field` would also look into an encoding, which is a string in Hessian.
    match (tree.bare(), tree.field("@values").map(Value::bare)) {
        (Value::Map(_), Some(Value::List(values))) if !values.is_empty() => {
            for value in values.iter() {
                writer.value(value);
            }
        }
        _ => writer.value(tree),
    }
}

struct Writer<'a> {
    dialect: &'a Dialect,
    out: &'a mut Vec<u8>,
    /// A class is defined again for each set of fields, since a mutation may have changed the fields of one object.
    definitions: Vec<(Text, Vec<Text>)>,
    /// The number of objects, lists and maps that have been started. A reference can name any of these.
    containers: usize,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value) {
        match value {
            Value::Null => self.out.push(b'N'),
            &Value::Bool(truth) => self.out.push(if truth { b'T' } else { b'F' }),
            &Value::Integer(number) => self.integer(number),
            Value::Number(_) => self.fixed(b'D', parse::<f64>(value).unwrap_or(f64::NAN).to_be_bytes()),
            Value::Text(_) | Value::Encoded(_) => self.string(&value.bytes()),
            Value::Bytes(bytes) => self.binary(bytes),
            Value::List(items) => self.list(None, items),
            Value::Map(entries) => self.labelled(value).unwrap_or_else(|| self.container(value, entries)),
            Value::Marked(marked) => match (&marked.mark, marked.value.bare()) {
                (Mark::Hint(hint), &Value::Integer(number)) if *hint == *LONG => {
                    self.fixed(b'L', number.to_be_bytes());
                }
                _ => self.value(&marked.value),
            },
        }
    }

    /// Writes a map that represents a single value, such as `@date`. Returns `None` for any other map.
    fn labelled(&mut self, map: &Value) -> Option<()> {
        map.children().find_map(|(key, inner)| {
            let number = || parse::<i64>(inner).unwrap_or_default().to_be_bytes();
            match &**key? {
                b"@binary" => self.binary(&inner.bytes()),
                b"@date" => self.fixed(self.either(b'd', 0x4a), number()),
                b"@long" => self.fixed(b'L', number()),
                b"@double" => self.fixed(b'D', parse::<f64>(inner).unwrap_or(f64::NAN).to_be_bytes()),
                b"@ref" => self.reference(parse(inner)),
                _ => return None,
            }
            Some(())
        })
    }

    /// Writes an object, a typed list or a map. A class or type that the seed did not have is left out.
    fn container(&mut self, map: &Value, entries: &[(Text, Value)]) {
        let is_known = |name: &Text| self.dialect.classes.contains(name);
        let name = |key| map.field(key).map(Value::to_text).filter(is_known);
        let (class, name) = (name(CLASS), name(TYPE));
        if reflected_class(map).is_some_and(|name| !is_known(&name)) {
            return self.out.push(b'N');
        }
        let plain = entries.iter().filter(|(key, _)| !key.starts_with(b"@"));
        if let Some(class) = class {
            return self.object(class, plain.collect());
        }
        if let Some(items) = map.field("@items") {
            return self.list(name.as_ref(), items.as_items());
        }
        self.containers += 1;
        self.out.push(if name.is_some() { b'M' } else { self.either(b'M', b'H') });
        let pairs = map.field("@pairs").map(Value::as_items).unwrap_or_default().iter().map(Value::as_items);
        // The draft grammar would read a first key of `true` as a type, unless an empty type comes before it.
        if name.is_some() || (self.dialect.grammar == Draft && pairs.len() > 0) {
            self.type_name(&name.unwrap_or_default());
        }
        for pair in pairs {
            self.value(pair.first().unwrap_or(&Value::Null));
            self.value(pair.get(1).unwrap_or(&Value::Null));
        }
        for (key, value) in plain {
            self.string(key);
            self.value(value);
        }
        self.out.push(self.either(b'z', b'Z'));
    }

    fn object(&mut self, class: Text, fields: Vec<&(Text, Value)>) {
        self.containers += 1;
        let definition = (class, fields.iter().map(|(key, _)| key.clone()).collect());
        let index = self.definitions.iter().position(|known| *known == definition).unwrap_or_else(|| {
            self.define(&definition.0, &definition.1);
            self.definitions.push(definition);
            self.definitions.len() - 1
        });
        self.out.push(self.either(b'o', b'O'));
        self.integer(index as i64);
        for (_, value) in fields {
            self.value(value);
        }
    }

    fn define(&mut self, class: &[u8], fields: &[Text]) {
        self.out.push(self.either(b'O', b'C'));
        if self.dialect.grammar == Draft {
            let units = string::to_units(class);
            self.integer(units.len() as i64);
            string::write_units(&units, self.out);
        } else {
            self.string(class);
        }
        self.integer(fields.len() as i64);
        for field in fields {
            self.string(field);
        }
    }

    fn list(&mut self, name: Option<&Text>, items: &[Value]) {
        self.containers += 1;
        self.out.push(if name.is_some() { b'V' } else { self.either(b'V', b'X') });
        if let Some(name) = name {
            self.type_name(name);
        }
        match self.dialect.grammar {
            Draft => self.fixed(b'l', (items.len() as u32).to_be_bytes()),
            Final => self.integer(items.len() as i64),
        }
        for item in items {
            self.value(item);
        }
        if self.dialect.grammar == Draft {
            self.out.push(b'z');
        }
    }

    fn type_name(&mut self, name: &[u8]) {
        match self.dialect.grammar {
            Draft => self.piece(b't', &string::to_units(name)),
            Final => self.string(name),
        }
    }

    /// A reference to a container that has not been started is written as null.
    fn reference(&mut self, number: Option<usize>) {
        match (number.filter(|&number| number < self.containers), self.dialect.grammar) {
            (None, _) => self.out.push(b'N'),
            (Some(number), Draft) => self.fixed(b'R', (number as u32).to_be_bytes()),
            (Some(number), Final) => {
                self.out.push(0x51);
                self.integer(number as i64);
            }
        }
    }

    fn integer(&mut self, number: i64) {
        match i32::try_from(number) {
            Ok(small @ -0x10..0x30) => self.out.push((0x90 + small) as u8),
            Ok(int) => self.fixed(b'I', int.to_be_bytes()),
            Err(_) => self.fixed(b'L', number.to_be_bytes()),
        }
    }

    fn string(&mut self, text: &[u8]) {
        let units = string::to_units(text);
        if units.len() < 0x20 {
            self.out.push(units.len() as u8);
            return string::write_units(&units, self.out);
        }
        let last = (units.len() - 1) / CHUNK;
        for (index, chunk) in units.chunks(CHUNK).enumerate() {
            self.piece(if index == last { b'S' } else { self.either(b's', b'R') }, chunk);
        }
    }

    fn piece(&mut self, code: u8, units: &[u16]) {
        self.fixed(code, (units.len() as u16).to_be_bytes());
        string::write_units(units, self.out);
    }

    fn binary(&mut self, bytes: &[u8]) {
        let (whole, rest) = bytes.as_chunks::<CHUNK>();
        let continuation = self.either(b'b', b'A');
        for (code, chunk) in whole.iter().map(|chunk| (continuation, &chunk[..])).chain([(b'B', rest)]) {
            self.fixed(code, (chunk.len() as u16).to_be_bytes());
            self.out.extend(chunk);
        }
    }

    fn fixed<const N: usize>(&mut self, code: u8, bytes: [u8; N]) {
        self.out.push(code);
        self.out.extend(bytes);
    }

    fn either(&self, in_draft: u8, in_final: u8) -> u8 {
        if self.dialect.grammar == Draft { in_draft } else { in_final }
    }
}

fn parse<T: std::str::FromStr>(value: &Value) -> Option<T> {
    str::from_utf8(&value.bytes()).ok()?.parse().ok()
}
