//! Masks the credentials and dropped fields of an exchange, inside any encoding. Their names are kept. Keys and
//! personal numbers get stand-ins.
//!
//! The first pass finds them by name. The second masks them, and also their values wherever the exchange repeats them.

use std::cell::RefCell;

use spanfuzz_import::recording::{Body, Request, Response};
use spanfuzz_ir::credentials::{self, looks_random};
use spanfuzz_ir::http::is_reserved;
use spanfuzz_ir::name::{is_among, mentions};
use spanfuzz_ir::{Codec, MASK, Mark, Text, Value, codec};
use spanfuzz_redact::{FieldKind, KnownValues, StandIns, TextKind, TextSearch};

use crate::capture::{Exchange, Message};

const NAME_FIELDS: &str = "account clientid email identifier login name user username";

/// A value that was masked, or that identifies the user.
pub struct Identifier {
    pub kind: Kind,
    pub value: Text,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The credential in `Authorization`.
    Bearer,
    Cookie,
    Password,
    /// Any other credential.
    Key,
    Dropped,
    /// An account's name. It is not masked.
    Name,
}

pub struct Masked {
    /// `None` if the request's body could not be searched.
    pub request: Option<Request>,
    pub response: Option<Response>,
    pub sent: Vec<Identifier>,
    pub received: Vec<Identifier>,
}

pub struct Masker {
    dropped: Vec<Vec<u8>>,
    stand_ins: RefCell<StandIns>,
}

/// What the keys of a map are the names of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Headers,
    Cookies,
    /// Only the first entry of `Set-Cookie` is a cookie.
    SetCookie,
    Segments,
    Parameters,
    Fields,
}

/// The decoded parts of a message.
struct Parts {
    target: Value,
    headers: Value,
    body: Option<Value>,
}

impl Masker {
    pub fn new(dropped: &[String]) -> Self {
        let names = dropped.iter().flat_map(|names| names.split(','));
        let dropped = names.map(|name| normalised_name(name.as_bytes())).collect();
        Self { dropped, stand_ins: RefCell::default() }
    }

    pub fn mask(&self, exchange: &Exchange) -> Masked {
        let mut request = Parts::new(&exchange.target, &exchange.request);
        let mut response =
            exchange.response.as_ref().map(|(status, message)| (*status, Parts::new("", message)));

        let no_secrets = &KnownValues::default();
        let mut search = Pass {
            masker: self,
            known_secrets: no_secrets,
            identifiers: Vec::new(),
            key: Text::default(),
            fields: Scope::Fields,
        };
        search.message(&request);
        let sent = std::mem::take(&mut search.identifiers);
        // In the response to a login, even a `session` or a `key` is a credential if its value looks like one.
        let is_login = sent.iter().any(|identifier| identifier.kind == Kind::Password);
        let fields = if is_login { Scope::Parameters } else { Scope::Fields };
        search.fields = fields;
        if let Some((_, parts)) = &response {
            search.message(parts);
        }
        let received = std::mem::take(&mut search.identifiers);

        let mut known_secrets = KnownValues::default();
        for secret in sent.iter().chain(&received).filter(|identifier| identifier.kind != Kind::Name) {
            known_secrets.add_if_distinctive(&secret.value);
        }
        let mut pass = Pass { known_secrets: &known_secrets, fields: Scope::Fields, ..search };
        request = pass.message(&request);
        pass.fields = fields;
        response = response.map(|(status, parts)| (status, pass.message(&parts)));

        let request = request.body.as_ref().map(|body| Request {
            method: exchange.method.clone(),
            url: request.target.to_text().to_string(),
            headers: request.header_lines(),
            body: Body::new(&body.bytes()),
        });
        let response = response.map(|(status, parts)| {
            let body = Body::new(&parts.body.as_ref().unwrap_or(&Value::Null).bytes());
            Response { status, headers: parts.header_lines(), body }
        });
        Masked { request, response, sent, received }
    }

    fn is_dropped(&self, key: &[u8]) -> bool {
        !self.dropped.is_empty() && self.dropped.contains(&normalised_name(key))
    }
}

/// Normalises `user[first_name]`, `ns:firstName` and `First-Name` to `firstname`.
fn normalised_name(key: &[u8]) -> Vec<u8> {
    let mut parts = key.rsplit(|byte| b".:[]".contains(byte));
    let last = parts.find(|part| !part.iter().all(u8::is_ascii_digit)).unwrap_or(key);
    let kept = last.iter().filter(|byte| !byte.is_ascii() || byte.is_ascii_alphanumeric());
    kept.map(u8::to_ascii_lowercase).collect()
}

impl Parts {
    /// A gzip body is stored decompressed.
    fn new(target: &str, message: &Message) -> Self {
        let header = |name| message.header(name);
        let body = message.body.as_deref().and_then(|body| {
            let infer = |bytes: &[u8]| codec::infer_body(header("content-type"), bytes);
            match header("content-encoding").map(<[u8]>::to_ascii_lowercase).as_deref() {
                None | Some(b"identity") => Some(infer(body)),
                Some(b"gzip" | b"x-gzip") => Some(infer(&Codec::Gzip.decode(body)?.bytes())),
                Some(_) => None,
            }
        });
        let kept =
            message.headers.iter().filter(|(name, _)| !is_reserved(name) && name != "content-encoding");
        let headers = kept.map(|(name, value)| {
            let cookies = if name.ends_with(b"cookie") { Codec::Cookies.infer(value) } else { None };
            (name.clone(), cookies.unwrap_or_else(|| codec::infer(value)))
        });
        let target = Codec::Url.infer(target.as_bytes()).unwrap_or_default();
        Self { target, headers: Value::map(headers), body }
    }

    fn header_lines(&self) -> Vec<(String, String)> {
        let headers = self.headers.entries().iter();
        headers.map(|(name, value)| (name.to_string(), value.to_text().to_string())).collect()
    }
}

/// One pass over an exchange. It returns the masked parts, and collects identifiers.
struct Pass<'a> {
    masker: &'a Masker,
    /// The values that the first pass found.
    known_secrets: &'a KnownValues,
    identifiers: Vec<Identifier>,
    /// The nearest key above the current node.
    key: Text,
    /// The scope for the keys of JSON and similar formats.
    fields: Scope,
}

impl Pass<'_> {
    fn message(&mut self, parts: &Parts) -> Parts {
        let fields = self.fields;
        let mut masked = |part: &Value, scope| self.node(part, scope, None).unwrap_or_else(|| part.clone());
        Parts {
            target: masked(&parts.target, Scope::Fields),
            headers: masked(&parts.headers, Scope::Headers),
            body: parts.body.as_ref().map(|body| masked(body, fields)),
        }
    }

    /// Returns the replacement for a node, or `None` if it stays as it is. `secret` is set if an enclosing key
    /// names a secret.
    fn node(&mut self, node: &Value, scope: Scope, secret: Option<Kind>) -> Option<Value> {
        match node {
            Value::Marked(marked) if marked.mark != Mark::Pinned => self.node(&marked.value, scope, secret),
            Value::Null | Value::Bool(_) | Value::Marked(_) => None,
            Value::List(_) | Value::Map(_) => self.container(node, scope, secret),
            _ => self.scalar(node, scope, secret),
        }
    }

    fn container(&mut self, node: &Value, scope: Scope, secret: Option<Kind>) -> Option<Value> {
        let values = self.children(node, scope, secret);
        // A key can be a token too, and an XML comment is stored as a key.
        let keys: Vec<Option<Text>> = node.children().map(|(key, _)| self.mask_text(key?)).collect();
        if values.iter().all(Option::is_none) && keys.iter().all(Option::is_none) {
            return None;
        }
        let entries = node.children().zip(keys.into_iter().zip(values)).map(|(old, (key, value))| {
            (key.or(old.0.cloned()).unwrap_or_default(), value.unwrap_or_else(|| old.1.clone()))
        });
        Some(if let Value::Map(_) = node {
            Value::map(entries)
        } else {
            Value::list(entries.map(|entry| entry.1))
        })
    }

    /// Masks a node that its parent sees as one value, whether it is plain or encoded.
    fn scalar(&mut self, node: &Value, scope: Scope, secret: Option<Kind>) -> Option<Value> {
        let bytes = node.bytes();
        if bytes.is_empty() {
            return None;
        }
        if let Some(kind) = secret.or_else(|| credentials::is_secret_value(&bytes).then_some(Kind::Key)) {
            return Some(self.hide(&bytes, kind));
        }
        let mut stand_ins = self.masker.stand_ins.borrow_mut();
        stand_ins.learn(&self.key, &bytes);
        let stand_in = stand_ins.of(&self.key, node);
        drop(stand_ins);
        match node {
            _ if self.known_secrets.has(&bytes) => Some(Value::text(MASK)),
            _ if stand_in.is_some() => stand_in,
            Value::Encoded(encoded) => {
                let scope = match encoded.codec {
                    Codec::Cookies if matches!(scope, Scope::Cookies | Scope::SetCookie) => scope,
                    Codec::Path => Scope::Segments,
                    Codec::Form | Codec::Pairs { .. } | Codec::Cookies => Scope::Parameters,
                    _ => self.fields,
                };
                let masked = self.node(&encoded.tree, scope, None);
                let masked = masked.map(|tree| Value::encoded(encoded.codec.clone(), tree, None));
                // A delimiter may be part of a secret, which is then only visible in the unsplit text.
                let is_split = matches!(encoded.codec, Codec::Delimited { separator } if separator != b'\n');
                if is_split && let Some(text) = self.mask_text(&masked.as_ref().unwrap_or(node).bytes()) {
                    return Some(Value::Text(text));
                }
                masked
            }
            // This gzip data was past the limits of inference, so it cannot be searched.
            Value::Bytes(_) if bytes.starts_with(b"\x1f\x8b") => Some(Value::text(MASK)),
            Value::Text(_) | Value::Bytes(_) => self.mask_text(&bytes).map(Value::Text),
            _ => None,
        }
    }

    /// Returns the replacement for each child, if it has one.
    fn children(&mut self, parent: &Value, scope: Scope, secret: Option<Kind>) -> Vec<Option<Value>> {
        // In `{"name": "password", "value": "abc"}`, the real key is the value of `name`.
        let label =
            parent.field("value").and(parent.field("name").or(parent.field("key"))).map(Value::to_text);
        let (mut previous, inherited) = (&Value::Null, self.key.clone());
        let masked = parent.children().enumerate().map(|(index, (key, child))| {
            let key = if key.is_some_and(|key| key == "value") { label.as_ref().or(key) } else { key };
            let kind = match (key, scope) {
                (Some(key), Scope::SetCookie) => {
                    let kind = self.classify(key, child, Scope::Cookies);
                    if index == 0 { kind } else { None }
                }
                (Some(key), _) => self.classify(key, child, scope),
                (None, Scope::Segments) => {
                    let name = std::mem::replace(&mut previous, child).bytes();
                    FieldKind::Segment.is_credential(&name, &child.bytes()).then_some(Kind::Key)
                }
                (None, _) => None,
            };
            let inner = match (scope, key.map(|key| &**key)) {
                (Scope::Headers, Some(b"cookie")) => Scope::Cookies,
                (Scope::Headers, Some(b"set-cookie")) => Scope::SetCookie,
                _ => self.fields,
            };
            let secret = kind.or(secret);
            let outer_key = std::mem::replace(&mut self.key, key.unwrap_or(&inherited).clone());
            let masked = self.node(child, inner, secret);
            self.key = outer_key;
            masked
        });
        masked.collect()
    }

    fn classify(&mut self, key: &[u8], value: &Value, scope: Scope) -> Option<Kind> {
        let name = normalised_name(key);
        let bytes =
            if matches!(value, Value::List(_) | Value::Map(_)) { Text::default() } else { value.to_text() };
        if scope != Scope::Headers && !bytes.is_empty() && is_among(&name, NAME_FIELDS) {
            self.identifiers.push(Identifier { kind: Kind::Name, value: bytes.to_ascii_lowercase().into() });
        }
        let is_password = mentions(&name, &["pass", "pw", "secret"]);
        let (field, kind) = match scope {
            Scope::Headers if key.eq_ignore_ascii_case(b"authorization") => (FieldKind::Header, Kind::Bearer),
            Scope::Headers => (FieldKind::Header, Kind::Key),
            Scope::Cookies => (FieldKind::Cookie, Kind::Cookie),
            _ if is_password => (FieldKind::Body, Kind::Password),
            Scope::Parameters => (FieldKind::Parameter, Kind::Key),
            Scope::SetCookie | Scope::Segments | Scope::Fields => (FieldKind::Body, Kind::Key),
        };
        let is_secret = (field.is_credential(key, &bytes) && !StandIns::is_private_key(&bytes))
            || (field == FieldKind::Cookie && looks_random(&bytes));
        if is_secret {
            return Some(kind);
        }
        self.masker.is_dropped(key).then_some(Kind::Dropped)
    }

    fn hide(&mut self, bytes: &[u8], kind: Kind) -> Value {
        let (scheme, value) = credentials::split_scheme(bytes);
        self.identifiers.push(Identifier { kind, value: value.into() });
        Value::text([scheme, MASK.as_bytes()].concat())
    }

    /// Masks secrets in text that is not in a known encoding.
    fn mask_text(&self, bytes: &[u8]) -> Option<Text> {
        let is_dropped = |name: &[u8]| self.masker.is_dropped(name);
        TextSearch::new(TextKind::Traffic, &[self.known_secrets])
            .dropping(&is_dropped)
            .mask(bytes)
            .map(Text::from)
    }
}
