//! Takes credentials and dropped fields out of an exchange, inside any encoding. Their names stay.
//!
//! A first pass finds them by name. A second masks them, and their values wherever else the exchange repeats them.

use spanfuzz_import::loose;
use spanfuzz_import::recording::{Body, Request, Response};
use spanfuzz_ir::credentials::{self, looks_random};
use spanfuzz_ir::http::is_reserved;
use spanfuzz_ir::{Codec, MASK, Mark, Text, Value, codec};

use crate::capture::{Exchange, Message};

/// A shorter value would also be found in unrelated text.
const SHORTEST_SOUGHT: usize = 6;

/// So many values of one exchange are sought in its other text.
const MAX_SOUGHT: usize = 64;

const NAME_FIELDS: [&str; 8] =
    ["account", "clientid", "email", "identifier", "login", "name", "user", "username"];

/// A value that was masked, or that says whose exchange this is.
pub struct Clue {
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
    /// `None` if its body could not be searched.
    pub request: Option<Request>,
    pub response: Option<Response>,
    pub sent: Vec<Clue>,
    pub answered: Vec<Clue>,
}

pub struct Masker {
    dropped: Vec<Vec<u8>>,
}

/// What a key is the name of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Among {
    Headers,
    Cookies,
    /// Only the first entry of `Set-Cookie` is a cookie.
    SetCookie,
    Segments,
    Parameters,
    Fields,
}

/// A message's parts, decoded.
struct Parts {
    target: Value,
    headers: Value,
    body: Option<Value>,
}

impl Masker {
    pub fn new(dropped: &[String]) -> Self {
        Self {
            dropped: dropped
                .iter()
                .flat_map(|names| names.split(','))
                .map(|name| own_name(name.as_bytes()))
                .collect(),
        }
    }

    pub fn mask(&self, exchange: &Exchange) -> Masked {
        let mut request = Parts::new(&exchange.target, &exchange.request);
        let mut response =
            exchange.response.as_ref().map(|(status, message)| (*status, Parts::new("", message)));

        let mut search = Pass { masker: self, sought: &[], clues: Vec::new(), fields: Among::Fields };
        search.message(&request);
        let sent = std::mem::take(&mut search.clues);
        // In the answer to a login, even a `session` or a `key` is a credential if its value looks like one.
        let fields = if sent.iter().any(|clue| clue.kind == Kind::Password) {
            Among::Parameters
        } else {
            Among::Fields
        };
        search.fields = fields;
        response.iter().for_each(|(_, parts)| drop(search.message(parts)));
        let answered = search.clues;

        let secrets = sent.iter().chain(&answered).filter(|clue| is_sought(clue));
        let sought: Vec<Text> = secrets.map(|clue| clue.value.clone()).take(MAX_SOUGHT).collect();
        let mut pass = Pass { masker: self, sought: &sought, clues: Vec::new(), fields: Among::Fields };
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
        Masked { request, response, sent, answered }
    }

    fn is_dropped(&self, key: &[u8]) -> bool {
        !self.dropped.is_empty() && self.dropped.contains(&own_name(key))
    }
}

/// A plain word is not sought: with the password `password`, that would mask half the exchange.
fn is_sought(Clue { kind, value }: &Clue) -> bool {
    let is_word = value.len() < 12 && value.iter().all(u8::is_ascii_lowercase);
    *kind != Kind::Name && value.len() >= SHORTEST_SOUGHT && !is_word
}

/// `user[first_name]`, `ns:firstName` and `First-Name` are all `firstname`.
fn own_name(key: &[u8]) -> Vec<u8> {
    let mut parts = key.rsplit(|byte| b".:[]".contains(byte));
    let last = parts.find(|part| !part.iter().all(u8::is_ascii_digit)).unwrap_or(key);
    last.iter()
        .filter(|byte| !byte.is_ascii() || byte.is_ascii_alphanumeric())
        .map(u8::to_ascii_lowercase)
        .collect()
}

impl Parts {
    /// A gzip body is stored inflated.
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
            let cookies = name.ends_with(b"cookie").then(|| Codec::Cookies.infer(value));
            (name.clone(), cookies.flatten().unwrap_or_else(|| codec::infer(value)))
        });
        Self {
            target: Codec::Url.infer(target.as_bytes()).unwrap_or_default(),
            headers: Value::map(headers),
            body,
        }
    }

    fn header_lines(&self) -> Vec<(String, String)> {
        self.headers
            .children()
            .filter_map(|(name, value)| Some((name?.to_string(), value.to_text().to_string())))
            .collect()
    }
}

/// One walk over an exchange, which gives masked parts and gathers clues.
struct Pass<'a> {
    masker: &'a Masker,
    /// The values that the first pass found.
    sought: &'a [Text],
    clues: Vec<Clue>,
    /// How the keys of JSON and its like are judged.
    fields: Among,
}

impl Pass<'_> {
    fn message(&mut self, parts: &Parts) -> Parts {
        let fields = self.fields;
        let mut masked = |part: &Value, among| self.node(part, among, None).unwrap_or_else(|| part.clone());
        Parts {
            target: masked(&parts.target, Among::Fields),
            headers: masked(&parts.headers, Among::Headers),
            body: parts.body.as_ref().map(|body| masked(body, fields)),
        }
    }

    /// What must stand in place of a node, if anything. `secret` is the verdict on a name above it.
    fn node(&mut self, node: &Value, among: Among, secret: Option<Kind>) -> Option<Value> {
        match node {
            Value::Marked(marked) if marked.mark != Mark::Pinned => self.node(&marked.value, among, secret),
            Value::Null | Value::Bool(_) | Value::Marked(_) => None,
            Value::List(_) | Value::Map(_) => self.container(node, among, secret),
            _ => self.atom(node, among, secret),
        }
    }

    fn container(&mut self, node: &Value, among: Among, secret: Option<Kind>) -> Option<Value> {
        let values = self.children(node, among, secret);
        // A key can be a token too, and an XML comment is kept as a key.
        let keys: Vec<Option<Text>> = node.children().map(|(key, _)| self.loose(key?)).collect();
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

    /// A node that is one value to its parent, be it plain or encoded.
    fn atom(&mut self, node: &Value, among: Among, secret: Option<Kind>) -> Option<Value> {
        let bytes = Some(node.bytes()).filter(|bytes| !bytes.is_empty())?;
        if let Some(kind) = secret.or_else(|| credentials::is_secret_value(&bytes).then_some(Kind::Key)) {
            return Some(self.hide(&bytes, kind));
        }
        match node {
            _ if self.sought.iter().any(|sought| **sought == *bytes) => Some(Value::text(MASK)),
            Value::Encoded(encoded) => {
                let among = match encoded.codec {
                    Codec::Cookies if matches!(among, Among::Cookies | Among::SetCookie) => among,
                    Codec::Path => Among::Segments,
                    Codec::Form | Codec::Pairs { .. } | Codec::Cookies => Among::Parameters,
                    _ => self.fields,
                };
                let masked = self.node(&encoded.tree, among, None);
                let masked = masked.map(|tree| Value::encoded(encoded.codec.clone(), tree, None));
                // A delimiter may be part of a secret, which is then whole only at this level.
                let is_split = matches!(encoded.codec, Codec::Delimited { separator } if separator != b'\n');
                let whole = is_split.then(|| self.loose(&masked.as_ref().unwrap_or(node).bytes()));
                whole.flatten().map(Value::Text).or(masked)
            }
            // Gzip that lies past the limits of inference. Nothing can be seen in it.
            Value::Bytes(_) if bytes.starts_with(b"\x1f\x8b") => Some(Value::text(MASK)),
            Value::Text(_) | Value::Bytes(_) => self.loose(&bytes).map(Value::Text),
            _ => None,
        }
    }

    /// What must stand in place of each child.
    fn children(&mut self, parent: &Value, among: Among, secret: Option<Kind>) -> Vec<Option<Value>> {
        // In `{"name": "password", "value": "abc"}`, the key that counts is a value.
        let label = parent.field("name").or(parent.field("key")).filter(|_| parent.field("value").is_some());
        let label = label.map(Value::to_text);
        let mut previous = &Value::Null;
        let masked = parent.children().enumerate().map(|(index, (key, child))| {
            let key = label.as_ref().filter(|_| key.is_some_and(|key| key == "value")).or(key);
            let verdict = match (key, among) {
                (Some(key), Among::SetCookie) => {
                    self.judge(key, child, Among::Cookies).filter(|_| index == 0)
                }
                (Some(key), _) => self.judge(key, child, among),
                (None, Among::Segments) => {
                    let name = std::mem::replace(&mut previous, child).bytes();
                    let is_secret = looks_random(&child.bytes()) && credentials::is_secret_field(&name);
                    is_secret.then_some(Kind::Key)
                }
                (None, _) => None,
            };
            let inner = match (among, key.map(|key| &**key)) {
                (Among::Headers, Some(b"cookie")) => Among::Cookies,
                (Among::Headers, Some(b"set-cookie")) => Among::SetCookie,
                _ => self.fields,
            };
            self.node(child, inner, verdict.or(secret))
        });
        masked.collect()
    }

    fn judge(&mut self, key: &[u8], value: &Value, among: Among) -> Option<Kind> {
        let name = own_name(key);
        let bytes =
            if matches!(value, Value::List(_) | Value::Map(_)) { Text::default() } else { value.to_text() };
        if among != Among::Headers
            && !bytes.is_empty()
            && NAME_FIELDS.iter().any(|field| field.as_bytes() == name)
        {
            self.clues.push(Clue { kind: Kind::Name, value: bytes.to_ascii_lowercase().into() });
        }
        let is_password = ["pass", "pw", "secret"]
            .iter()
            .any(|word| memchr::memmem::find(&name, word.as_bytes()).is_some());
        let (is_secret, kind) = match among {
            Among::Headers if key.eq_ignore_ascii_case(b"authorization") => (true, Kind::Bearer),
            Among::Headers => (credentials::is_secret_header(key), Kind::Key),
            Among::Cookies => (credentials::is_secret_cookie(key) || looks_random(&bytes), Kind::Cookie),
            _ if is_password => (credentials::is_secret_field(key), Kind::Password),
            Among::Parameters => (credentials::is_secret_parameter(key, &bytes), Kind::Key),
            _ => (credentials::is_secret_field(key), Kind::Key),
        };
        is_secret.then_some(kind).or_else(|| self.masker.is_dropped(key).then_some(Kind::Dropped))
    }

    fn hide(&mut self, bytes: &[u8], kind: Kind) -> Value {
        let (scheme, value) = credentials::split_scheme(bytes);
        self.clues.push(Clue { kind, value: value.into() });
        Value::text([scheme, MASK.as_bytes()].concat())
    }

    fn loose(&self, bytes: &[u8]) -> Option<Text> {
        let is_secret = |name: &[u8]| credentials::is_secret_field(name) || self.masker.is_dropped(name);
        loose::mask(bytes, self.sought, is_secret).map(Text::from)
    }
}
