//! A URL in a value, such as a `Location` header. A URL that starts with its path has an empty origin.

use super::cut;
use crate::Value;

pub fn decode(bytes: &[u8]) -> Option<Value> {
    let (rest, fragment) = cut(bytes, b'#');
    let (rest, query) = cut(rest, b'?');
    let (origin, path) = rest.split_at(origin_length(rest)?);
    let parts = [("origin", Some(origin)), ("path", Some(path)), ("query", query), ("fragment", fragment)];
    Some(Value::map(parts.into_iter().filter_map(|(name, part)| Some((name, Value::text(part?))))))
}

fn origin_length(bytes: &[u8]) -> Option<usize> {
    if bytes.starts_with(b"/") {
        return Some(0);
    }
    let scheme =
        bytes.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
    let (host, _) = cut(bytes[scheme..].strip_prefix(b"://")?, b'/');
    (scheme > 0).then_some(scheme + "://".len() + host.len())
}

pub fn encode(tree: &Value, out: &mut Vec<u8>) {
    let Value::Map(parts) = tree.bare() else { return tree.write(out) };
    for (name, part) in parts.iter() {
        match &**name {
            b"query" => out.push(b'?'),
            b"fragment" => out.push(b'#'),
            _ => {}
        }
        part.write(out);
    }
}
