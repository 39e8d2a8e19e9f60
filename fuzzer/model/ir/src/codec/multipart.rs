//! Multipart bodies, as a map by part name.
//!
//! A plain form field becomes its content. Any other part becomes a map of its `filename`, its headers and its
//! `content`.

use memchr::memmem;

use super::{cut, leaf};
use crate::{Text, Value};

const DISPOSITION: &[u8] = b"Content-Disposition";

/// The boundary is read from the body, so that a body can be decoded without its header.
pub fn boundary(bytes: &[u8]) -> Option<&[u8]> {
    let line = bytes.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"--"))?;
    let boundary = line.trim_ascii_end();
    (1..=200).contains(&boundary.len()).then_some(boundary)
}

pub fn decode(bytes: &[u8]) -> Option<Value> {
    let delimiter = [b"\n--", boundary(bytes)?].concat();
    let mut rest = &bytes[memmem::find(bytes, &delimiter[1..])? + delimiter.len() - 1..];
    let mut parts = Vec::new();
    while !rest.starts_with(b"--") {
        // Hand-written bodies often have bare line feeds. In such a body, a carriage return is part of the content.
        let (line_end, part) = cut(rest, b'\n');
        let part = part?;
        let end = memmem::find_iter(part, &delimiter).find(|at| {
            matches!(part[at + delimiter.len()..], [b'\r' | b'\n' | b' ', ..] | [b'-', b'-', ..])
        })?;
        let has_crlf = line_end.ends_with(b"\r") && part[..end].ends_with(b"\r");
        parts.push(decode_part(&part[..end - usize::from(has_crlf)])?);
        rest = &part[end + delimiter.len()..];
    }
    Some(Value::map(parts))
}

fn decode_part(mut rest: &[u8]) -> Option<(Text, Value)> {
    let mut name = Text::default();
    let mut entries = Vec::<(&[u8], Value)>::new();
    loop {
        let (line, after) = cut(rest, b'\n');
        rest = after.unwrap_or_default();
        if line.trim_ascii().is_empty() {
            break;
        }
        let (header, value) = cut(line, b':');
        let value = value?.trim_ascii();
        if header.eq_ignore_ascii_case(DISPOSITION) {
            let filename = parameter(value, b"filename");
            name = parameter(value, b"name").unwrap_or_default().into();
            if !name.is_empty() && disposition(&name, filename) == value {
                if let Some(filename) = filename {
                    entries.push((b"filename", Value::text(filename)));
                }
                continue;
            }
        }
        entries.push((header, Value::text(value)));
    }
    if entries.is_empty() {
        return Some((name, leaf(rest)));
    }
    entries.push((b"content", leaf(rest)));
    Some((name, Value::map(entries)))
}

fn parameter<'a>(header: &'a [u8], wanted: &[u8]) -> Option<&'a [u8]> {
    let mut parameters = header.split(|&byte| byte == b';').map(|piece| cut(piece.trim_ascii(), b'='));
    let value = parameters.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?.1?;
    Some(value.strip_prefix(b"\"").and_then(|value| value.strip_suffix(b"\"")).unwrap_or(value))
}

fn disposition(name: &[u8], filename: Option<&[u8]>) -> Vec<u8> {
    let filename = filename.map(|filename| [b"; filename=\"", filename, b"\""].concat());
    [b"form-data; name=\"", name, b"\"", &filename.unwrap_or_default()].concat()
}

pub fn encode(tree: &Value, boundary: &[u8], out: &mut Vec<u8>) {
    let Value::Map(parts) = tree.bare() else { return tree.write(out) };
    for (name, part) in parts.iter() {
        write_line(&[b"--", boundary], out);
        let (entries, content) = match (part.bare(), part.field("content")) {
            (Value::Map(entries), Some(content)) => (entries.as_slice(), content),
            _ => (&[][..], part),
        };
        if !name.is_empty() && !entries.iter().any(|(header, _)| header.eq_ignore_ascii_case(DISPOSITION)) {
            let filename = entries.iter().find(|(key, _)| key == "filename").map(|(_, value)| value.bytes());
            write_line(&[DISPOSITION, b": ", &disposition(name, filename.as_deref())], out);
        }
        for (header, value) in entries.iter().filter(|(key, _)| key != "filename" && key != "content") {
            write_line(&[header, b": ", &value.bytes()], out);
        }
        write_line(&[b"\r\n", &content.bytes()], out);
    }
    write_line(&[b"--", boundary, b"--"], out);
}

fn write_line(pieces: &[&[u8]], out: &mut Vec<u8>) {
    for piece in pieces {
        out.extend_from_slice(piece);
    }
    out.extend_from_slice(b"\r\n");
}
