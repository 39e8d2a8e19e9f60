//! Places in a message, such as `header.ETag` or `body.items.0.id`: reading one, and writing to one.

use std::sync::Arc;

use spanfuzz_ir::http::{self, Request, Response};
use spanfuzz_ir::{Codec, Text, Value, codec};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Status,
    Header(Text),
    Cookie(Text),
    Query(Text),
    /// Keys and list positions. They lead through encodings.
    Body(Vec<String>),
}

impl Place {
    pub fn parse(text: &str) -> Option<Self> {
        Some(match text.split_once('.') {
            None if text == "status" => Self::Status,
            None if text == "body" => Self::Body(Vec::new()),
            None | Some((_, "")) => return None,
            Some(("header" | "headers", name)) => Self::Header(name.into()),
            Some(("cookie" | "cookies", name)) => Self::Cookie(name.into()),
            Some(("query", name)) => Self::Query(name.into()),
            Some(("body", keys)) => Self::Body(keys.split('.').map(String::from).collect()),
            Some(_) => return None,
        })
    }

    pub fn read(&self, response: &Response) -> Option<Value> {
        match self {
            Self::Status => Some(Value::Integer(response.status.into())),
            Self::Header(name) => response.header(name.as_str()?).cloned().map(Value::Text),
            Self::Cookie(name) => {
                let cookie = set_cookies(response).filter(|cookie| cookie.name == *name).last()?;
                Some(Value::Text(cookie.value))
            }
            Self::Query(_) => None,
            Self::Body(keys) if keys.is_empty() => Some(Value::Text(response.body.clone())),
            Self::Body(keys) => {
                let body = body_of(response);
                match locate(&body, keys) {
                    Some(path) => body.at(&path).cloned(),
                    None => Codec::Html.decode(&response.body)?.field(keys.join(".")).cloned(),
                }
            }
        }
    }

    /// Changes nothing else. A body that mutation has left with no such place stays as it is.
    pub fn write(&self, request: &mut Request, value: &Value) {
        match self {
            Self::Status => {}
            Self::Header(name) => request.set_header(name.clone(), value.to_text()),
            Self::Cookie(name) => {
                let cookies =
                    request.headers.iter().filter(|(header, _)| header.eq_ignore_ascii_case(b"cookie"));
                let pairs =
                    cookies.flat_map(|(_, line)| line.split(|&byte| byte == b';')).map(<[u8]>::trim_ascii);
                let line = with_pair(pairs, &[name, &b"="[..], &value.bytes()].concat(), b"; ");
                request.set_header("Cookie".into(), line.into());
            }
            Self::Query(name) => {
                let mut pair = Vec::new();
                Codec::Form.encode(&Value::map([(name.clone(), value.clone())]), &mut pair);
                let query = with_pair(request.query().split(|&byte| byte == b'&'), &pair, b"&");
                request.target = [request.path(), b"?", &query].concat();
            }
            Self::Body(keys) if keys.is_empty() => request.body = Some(value.bytes().into_owned()),
            Self::Body(keys) => edit_body(request, |body| insert(body, keys, value).is_some()),
        }
    }

    /// Why a request cannot be given a value here, if it cannot.
    pub fn refusal(&self) -> Option<&'static str> {
        match self {
            Self::Status => Some("a request has no status"),
            Self::Header(name) if http::is_reserved(name) => Some("spanfuzz writes this header itself"),
            Self::Header(name) if name.is_empty() || !name.iter().copied().all(http::is_token) => {
                Some("this is not a header's name")
            }
            _ => None,
        }
    }
}

pub struct SetCookie {
    pub name: Text,
    pub value: Text,
    pub attributes: Vec<(Text, Value)>,
}

pub fn set_cookies(response: &Response) -> impl Iterator<Item = SetCookie> {
    let lines = response.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case(b"set-cookie"));
    lines.filter_map(|(_, line)| set_cookie(line))
}

pub fn set_cookie(line: &[u8]) -> Option<SetCookie> {
    let Value::Map(pairs) = Codec::Cookies.decode(line)? else { return None };
    let ((name, value), attributes) = pairs.split_first()?;
    Some(SetCookie { name: name.clone(), value: value.to_text(), attributes: attributes.to_vec() })
}

pub fn body_of(response: &Response) -> Value {
    codec::infer_body(response.header("content-type").map(|kind| &**kind), &response.body)
}

/// Lets `edit` work on the body's tree, and writes the tree back if `edit` says that it changed.
pub fn edit_body(request: &mut Request, edit: impl FnOnce(&mut Value) -> bool) {
    let Some(bytes) = &request.body else { return };
    let mut body = codec::infer_body(request.header("content-type").map(|kind| &**kind), bytes);
    if edit(&mut body) {
        request.body = Some(body.bytes().into_owned());
    }
}

/// The pairs, with this one in place of any that has its name.
fn with_pair<'a>(pairs: impl Iterator<Item = &'a [u8]>, pair: &'a [u8], separator: &[u8]) -> Vec<u8> {
    let name = |pair: &'a [u8]| pair.split(|&byte| byte == b'=').next();
    let others = pairs.filter(|other| !other.is_empty() && name(other) != name(pair));
    others.chain([pair]).collect::<Vec<_>>().join(separator)
}

/// The path to the node that the keys name.
fn locate(tree: &Value, keys: &[String]) -> Option<Vec<u32>> {
    let mut path = Vec::new();
    for key in keys {
        let index = match open(tree, &mut path)? {
            Value::Map(entries) => entries.iter().position(|(name, _)| name == key.as_str())?,
            Value::List(items) => key.parse().ok().filter(|&index| index < items.len())?,
            _ => return None,
        };
        path.push(index as u32);
    }
    Some(path)
}

/// Extends the path through any encodings at its end.
fn open<'a>(tree: &'a Value, path: &mut Vec<u32>) -> Option<&'a Value> {
    while let Value::Encoded(_) = tree.at(path)? {
        path.push(0);
    }
    tree.at(path)
}

/// Sets a value, and adds the keys that maps lack on the way to it.
fn insert(tree: &mut Value, keys: &[String], value: &Value) -> Option<()> {
    let (known, mut path) =
        (0..=keys.len()).rev().find_map(|known| Some((known, locate(tree, &keys[..known])?)))?;
    let Some((key, deeper)) = keys[known..].split_first() else {
        *tree.edit(&path)? = value.clone();
        return Some(());
    };
    open(tree, &mut path)?;
    let Value::Map(entries) = tree.edit(&path)? else { return None };
    let value = deeper.iter().rfold(value.clone(), |inner, key| Value::map([(key.as_str(), inner)]));
    Arc::make_mut(entries).push((key.as_str().into(), value));
    Some(())
}
