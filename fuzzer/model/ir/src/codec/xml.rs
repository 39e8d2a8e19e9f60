//! XML, as a map by element name.
//!
//! An element that contains only text becomes that text, and `<a/>` becomes null. Any other element becomes a map of
//! `@attribute`, `#text` and its child elements. A declaration or a comment becomes a key that holds its whole markup.
//! Declared entities are never expanded, so a document that uses one is not decoded.

use memchr::memmem;

use crate::{Text, Value};

/// A document nested more deeply is left as text.
const MAX_NESTING: usize = 64;

const TEXT: &str = "#text";

type Entries = Vec<(Text, Value)>;

pub fn decode(bytes: &[u8]) -> Option<Value> {
    let mut parser = Parser { rest: bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).trim_ascii() };
    let mut entries = Vec::new();
    parser.content(&mut entries, 0)?;
    let has_element = entries.iter().any(|(key, _)| !key.starts_with(b"<") && key != TEXT);
    (parser.rest.is_empty() && has_element).then(|| Value::map(entries))
}

struct Parser<'a> {
    rest: &'a [u8],
}

impl<'a> Parser<'a> {
    /// Reads up to a closing tag or the end.
    fn content(&mut self, entries: &mut Entries, depth: usize) -> Option<()> {
        loop {
            let text = self.text()?;
            let is_indentation = text.trim_ascii().is_empty() && text.contains(&b'\n');
            if !text.is_empty() && !is_indentation {
                entries.push((TEXT.into(), Value::scalar(&text)));
            }
            let close: &[u8] = match self.rest {
                [] | [b'<', b'/', ..] => return Some(()),
                [b'<', b'!', b'-', b'-', ..] => b"-->",
                [b'<', b'?', ..] => b"?>",
                [b'<', b'!', rest @ ..] if super::cut(rest, b'>').0.contains(&b'[') => b"]>",
                [b'<', b'!', ..] => b">",
                _ => {
                    entries.push(self.element(depth + 1)?);
                    continue;
                }
            };
            let markup = self.rest.split_off(..memmem::find(self.rest, close)? + close.len())?;
            entries.push((markup.into(), Value::Null));
        }
    }

    fn text(&mut self) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        loop {
            unescape(self.take_while(|byte| byte != b'<'), &mut text)?;
            if !self.eat(b"<![CDATA[") {
                return Some(text);
            }
            text.extend_from_slice(self.until(b"]]>")?);
        }
    }

    fn element(&mut self, depth: usize) -> Option<(Text, Value)> {
        if depth > MAX_NESTING {
            return None;
        }
        self.expect(b"<")?;
        let name = self.name()?;
        let mut entries = Entries::new();
        while let Some(attribute) = self.skip_space().name() {
            self.skip_space().expect(b"=")?;
            let quote @ (b"\"" | b"'") = self.skip_space().rest.split_off(..1)? else { return None };
            let mut value = Vec::new();
            unescape(self.until(quote)?, &mut value)?;
            entries.push(([b"@", attribute].concat().into(), Value::scalar(&value)));
        }
        let is_empty = self.eat(b"/>");
        if !is_empty {
            self.expect(b">")?;
            self.content(&mut entries, depth)?;
            self.expect(b"</")?;
            self.expect(name)?;
            self.skip_space().expect(b">")?;
        }
        let value = match &entries[..] {
            [] if is_empty => Value::Null,
            [] => Value::text(""),
            [(key, text)] if key == TEXT => text.clone(),
            _ => Value::map(entries),
        };
        Some((name.into(), value))
    }

    fn name(&mut self) -> Option<&'a [u8]> {
        let name =
            self.take_while(|byte| byte.is_ascii_alphanumeric() || b":_-.".contains(&byte) || byte > 127);
        (!name.is_empty()).then_some(name)
    }

    fn skip_space(&mut self) -> &mut Self {
        self.rest = self.rest.trim_ascii_start();
        self
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = self.rest.iter().take_while(|&&byte| wanted(byte)).count();
        self.rest.split_off(..length).unwrap_or_default()
    }

    /// Returns the bytes before `end`, and consumes `end` as well.
    fn until(&mut self, end: &[u8]) -> Option<&'a [u8]> {
        self.rest.split_off(..memmem::find(self.rest, end)? + end.len())?.strip_suffix(end)
    }

    fn eat(&mut self, expected: &[u8]) -> bool {
        self.expect(expected).is_some()
    }

    fn expect(&mut self, expected: &[u8]) -> Option<()> {
        self.rest = self.rest.strip_prefix(expected)?;
        Some(())
    }
}

fn unescape(bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let mut pieces = bytes.split(|&byte| byte == b'&');
    out.extend_from_slice(pieces.next()?);
    for piece in pieces {
        let (entity, rest) = super::cut(piece, b';');
        let code =
            |digits, radix| char::from_u32(u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()?);
        let character = match entity {
            b"lt" => '<',
            b"gt" => '>',
            b"amp" => '&',
            b"quot" => '"',
            b"apos" => '\'',
            [b'#', b'x', digits @ ..] => code(digits, 16)?,
            [b'#', digits @ ..] => code(digits, 10)?,
            _ => return None,
        };
        out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        out.extend_from_slice(rest?);
    }
    Some(())
}

pub fn encode(tree: &Value, out: &mut Vec<u8>) {
    let Value::Map(entries) = tree.bare() else { return escape(&tree.bytes(), b"<>&\r", out) };
    for (key, value) in entries.iter() {
        match &**key {
            [b'@', ..] => {}
            [b'<', ..] => out.extend_from_slice(key),
            _ if key == TEXT => encode(value, out),
            name => encode_element(name, value.bare(), out),
        }
    }
}

fn encode_element(name: &[u8], value: &Value, out: &mut Vec<u8>) {
    if let Value::List(repeats) = value {
        for repeat in repeats.iter() {
            encode_element(name, repeat.bare(), out);
        }
        return;
    }
    out.push(b'<');
    out.extend_from_slice(name);
    for (key, attribute) in value.children() {
        if let Some(key) = key.and_then(|key| key.strip_prefix(b"@")) {
            out.extend([b" ", key, b"=\""].into_iter().flatten());
            escape(&attribute.bytes(), b"<>&\"\r\n\t", out);
            out.push(b'"');
        }
    }
    if *value == Value::Null {
        return out.extend_from_slice(b"/>");
    }
    out.push(b'>');
    encode(value, out);
    out.extend([b"</", name, b">"].into_iter().flatten());
}

fn escape(bytes: &[u8], special: &[u8], out: &mut Vec<u8>) {
    for &byte in bytes {
        match byte {
            _ if !special.contains(&byte) => out.push(byte),
            b'<' => out.extend_from_slice(b"&lt;"),
            b'>' => out.extend_from_slice(b"&gt;"),
            b'&' => out.extend_from_slice(b"&amp;"),
            b'"' => out.extend_from_slice(b"&quot;"),
            _ => out.extend_from_slice(format!("&#{byte};").as_bytes()),
        }
    }
}
