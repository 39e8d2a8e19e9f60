//! Reads and writes places in a message, such as `header.ETag` or `body.items.0.id`.

use cookie::Cookie;
use spanfuzz_ir::http::{self, Request, Response};
use spanfuzz_ir::{Codec, Part, PathStep, Text, TreePath, Value, codec};

use crate::secrets::Secrets;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Status,
    Header(Text),
    Cookie(Text),
    Query(Text),
    /// An empty path is the whole body.
    Body(TreePath),
}

impl Place {
    pub fn parse(text: &str) -> Option<Self> {
        Some(match text.split_once('.') {
            None if text == "status" => Self::Status,
            None if text == "body" => Self::Body(TreePath::default()),
            None | Some((_, "")) => return None,
            Some(("header" | "headers", name)) => Self::Header(name.into()),
            Some(("cookie" | "cookies", name)) => Self::Cookie(name.into()),
            Some(("query", name)) => Self::Query(name.into()),
            Some(("body", keys)) => Self::Body(TreePath::dotted(keys)),
            Some(_) => return None,
        })
    }

    pub fn read(&self, response: &Response) -> Option<Value> {
        match self {
            Self::Status => Some(Value::Integer(response.status.into())),
            Self::Header(name) => response.header(name.as_str()?).cloned().map(Value::Text),
            Self::Cookie(name) => {
                let cookie = set_cookies(response).filter(|cookie| *name == *cookie.name()).last()?;
                Some(Value::text(cookie.value()))
            }
            Self::Query(_) => None,
            Self::Body(path) if path.0.is_empty() => Some(Value::Text(response.body.clone())),
            Self::Body(path) => path.get(&body_of(response)).cloned().or_else(|| html_field(response, path)),
        }
    }

    /// Writes a value, and changes nothing else. If mutation has removed the place from the body, the body is left
    /// unchanged.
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
            Self::Body(path) if path.0.is_empty() => request.body = Some(value.bytes().into_owned()),
            Self::Body(path) => edit_body(request, |body| path.set(body, value)),
        }
    }

    /// Notes that a secret is written here, so that it is masked here whatever its length.
    pub fn hold_secret(&self, value: &[u8], secrets: &Secrets) {
        match self {
            Self::Status => {}
            Self::Header(name) | Self::Cookie(name) => secrets.add_position(Part::Headers, name, value),
            Self::Query(name) => secrets.add_position(Part::Query, name, value),
            Self::Body(path) => {
                if let Some(PathStep::Field(name)) = path.0.last() {
                    secrets.add_position(Part::Body, name.as_bytes(), value);
                }
            }
        }
    }

    /// Returns the reason why this place cannot be set in a request, if there is one.
    pub fn why_unwritable(&self) -> Option<&'static str> {
        match self {
            Self::Status => Some("a request has no status"),
            Self::Header(name) if http::is_reserved(name) => Some("spanfuzz writes this header itself"),
            Self::Header(name) if name.is_empty() || !name.iter().copied().all(http::is_token) => {
                Some("the header name is invalid")
            }
            _ => None,
        }
    }
}

/// Returns the cookies that a response sets.
pub fn set_cookies(response: &Response) -> impl Iterator<Item = Cookie<'_>> {
    let lines = response.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case(b"set-cookie"));
    lines.filter_map(|(_, line)| Cookie::parse(line.as_str()?).ok())
}

/// Looks up a field of an HTML page. The name of such a field may contain dots.
fn html_field(response: &Response, path: &TreePath) -> Option<Value> {
    let mut keys = Vec::new();
    for step in &path.0 {
        let PathStep::Field(key) = step else { return None };
        keys.push(key.as_str());
    }
    Codec::Html.decode(&response.body)?.field(keys.join(".")).cloned()
}

pub fn body_of(response: &Response) -> Value {
    codec::infer_body(response.header("content-type").map(|kind| &**kind), &response.body)
}

/// Calls `edit` on the decoded body, and encodes the body again if `edit` returns true.
pub fn edit_body(request: &mut Request, edit: impl FnOnce(&mut Value) -> bool) {
    let Some(bytes) = &request.body else { return };
    let mut body = codec::infer_body(request.header("content-type").map(|kind| &**kind), bytes);
    if edit(&mut body) {
        request.body = Some(body.bytes().into_owned());
    }
}

/// Joins the pairs, with `pair` replacing any that have the same name.
fn with_pair<'a>(pairs: impl Iterator<Item = &'a [u8]>, pair: &'a [u8], separator: &[u8]) -> Vec<u8> {
    let name = |pair: &'a [u8]| pair.split(|&byte| byte == b'=').next();
    let others = pairs.filter(|other| !other.is_empty() && name(other) != name(pair));
    others.chain([pair]).collect::<Vec<_>>().join(separator)
}
