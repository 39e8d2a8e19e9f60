//! JSON. Unlike the usual parsers, this one keeps number spellings, duplicate keys and invalid UTF-8.

use std::sync::Arc;

use crate::{Text, Value};

/// A document nested more deeply is left as text.
const MAX_NESTING: usize = 64;

pub fn decode(bytes: &[u8]) -> Option<Value> {
    let mut parser = Parser { rest: bytes };
    let value = parser.value(0)?;
    parser.rest.trim_ascii_start().is_empty().then_some(value)
}

struct Parser<'a> {
    rest: &'a [u8],
}

impl Parser<'_> {
    fn value(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_NESTING {
            None
        } else if self.eat(b'"') {
            self.string().map(Value::Text)
        } else if self.eat(b'[') {
            self.items(b']', |parser| parser.value(depth + 1)).map(Value::List)
        } else if self.eat(b'{') {
            self.items(b'}', |parser| parser.entry(depth + 1)).map(Value::Map)
        } else {
            let length =
                self.rest.iter().take_while(|b| b.is_ascii_alphanumeric() || b"+-.".contains(b)).count();
            match self.rest.split_off(..length)? {
                b"null" => Some(Value::Null),
                b"true" => Some(Value::Bool(true)),
                b"false" => Some(Value::Bool(false)),
                word => Value::number(word),
            }
        }
    }

    fn items<T>(&mut self, close: u8, item: impl Fn(&mut Self) -> Option<T>) -> Option<Arc<Vec<T>>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(b',') {
                return None;
            }
            items.push(item(self)?);
        }
        Some(Arc::new(items))
    }

    fn entry(&mut self, depth: usize) -> Option<(Text, Value)> {
        if !self.eat(b'"') {
            return None;
        }
        let key = self.string()?;
        if self.eat(b':') { Some((key, self.value(depth)?)) } else { None }
    }

    fn string(&mut self) -> Option<Text> {
        let mut text = Vec::new();
        loop {
            let end = self.rest.iter().position(|&byte| byte == b'"' || byte == b'\\')?;
            let plain = self.rest.split_off(..end)?;
            let closed = *self.rest.split_off_first()? == b'"';
            if closed && text.is_empty() {
                return Some(plain.into());
            }
            text.extend_from_slice(plain);
            if closed {
                return Some(text.into());
            }
            text.extend_from_slice(self.escape()?.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }

    fn escape(&mut self) -> Option<char> {
        Some(match *self.rest.split_off_first()? {
            b'b' => '\x08',
            b'f' => '\x0c',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            same @ (b'"' | b'\\' | b'/') => char::from(same),
            b'u' => {
                let first = code_unit(self.rest.split_off(..4)?)?;
                let second = self.rest.strip_prefix(b"\\u").and_then(|rest| code_unit(rest.get(..4)?));
                let decoded = char::decode_utf16([first].into_iter().chain(second)).next()?;
                let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
                if character.len_utf16() == 2 {
                    self.rest.split_off(..6)?;
                }
                character
            }
            _ => return None,
        })
    }

    fn eat(&mut self, expected: u8) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.first() == Some(&expected) && self.rest.split_off_first().is_some()
    }
}

fn code_unit(digits: &[u8]) -> Option<u16> {
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}

pub fn encode(value: &Value, out: &mut Vec<u8>) {
    match value.bare() {
        Value::Null => out.extend_from_slice(b"null"),
        scalar @ (Value::Bool(_) | Value::Integer(_) | Value::Number(_)) => scalar.write(out),
        container @ (Value::List(_) | Value::Map(_)) => {
            let [open, close] = if matches!(container, Value::List(_)) { *b"[]" } else { *b"{}" };
            out.push(open);
            for (index, (key, child)) in container.children().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                if let Some(key) = key {
                    quote(key, out);
                    out.push(b':');
                }
                encode(child, out);
            }
            out.push(close);
        }
        text => quote(&text.bytes(), out),
    }
}

fn quote(mut text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    while let Some(at) = text.iter().position(|&byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        out.extend_from_slice(&text[..at]);
        match text[at] {
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            same @ (b'"' | b'\\') => out.extend_from_slice(&[b'\\', same]),
            control => out.extend_from_slice(format!("\\u{control:04x}").as_bytes()),
        }
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
    out.push(b'"');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn number_spellings_duplicate_keys_and_invalid_utf_8_are_kept() {
        let document = b"{\"a\":1.50,\"a\":123456789012345678901234567890,\"\xff\":[-0,\"\\u0001\"]}";
        assert_eq!(*decode(document).unwrap().bytes(), *document);
        assert_eq!(decode(br#""\ud83d\ude00\ud83d\u0041""#), Some(Value::text("\u{1f600}\u{fffd}A")));
        assert_eq!(decode(&b"[".repeat(100_000)), None);
    }

    #[test]
    fn it_agrees_with_serde_json_on_random_documents() {
        let tokens = [
            "[",
            "]",
            "{",
            "}",
            ",",
            ":",
            "\"k\":",
            "\"a\\n\\u00e9\"",
            "\"",
            "1",
            "-",
            "0.5",
            "null",
            "true",
            " ",
        ];
        let mut rng = fastrand::Rng::with_seed(2);
        let mut valid = 0;
        for _ in 0..100_000 {
            let text: String = (0..rng.usize(1..7)).map(|_| tokens[rng.usize(..tokens.len())]).collect();
            let theirs = serde_json::from_str::<serde_json::Value>(&text).ok();
            let ours = decode(text.as_bytes()).map(|tree| {
                let mut again = Vec::new();
                encode(&tree, &mut again);
                serde_json::from_slice::<serde_json::Value>(&again).unwrap()
            });
            assert_eq!(ours, theirs, "{text}");
            valid += usize::from(ours.is_some());
        }
        assert!(valid > 1000);
    }
}
