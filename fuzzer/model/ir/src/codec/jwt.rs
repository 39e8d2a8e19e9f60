//! JSON Web Tokens. An edited token keeps its old signature, since only the service has the key.

use super::cut;
use super::radix::{from_base64, to_base64};
use crate::Value;

pub fn decode(bytes: &[u8]) -> Option<Value> {
    let (header, rest) = cut(bytes, b'.');
    let (claims, signature) = cut(rest?, b'.');
    let signature = signature?;
    if !signature.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_=*".contains(byte)) {
        return None;
    }
    Some(Value::map([
        ("header", Value::text(from_base64(header).filter(|header| header.starts_with(b"{"))?)),
        ("claims", Value::text(from_base64(claims)?)),
        ("signature", Value::text(signature)),
    ]))
}

pub fn encode(tree: &Value, out: &mut Vec<u8>) {
    let parts @ Value::Map(_) = tree.bare() else { return tree.write(out) };
    for (index, (name, part)) in parts.children().enumerate() {
        if index > 0 {
            out.push(b'.');
        }
        match name {
            Some(name) if name == "signature" => part.write(out),
            _ => to_base64(&part.bytes(), true, false, out),
        }
    }
}
