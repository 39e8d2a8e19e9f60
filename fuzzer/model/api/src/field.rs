//! Guesses the purpose of a field from its name.

use spanfuzz_ir::name::{is_among, words};
use xxhash_rust::xxh3::xxh3_64;

use crate::Kind;
use crate::names::{KeyClass, is_envelope, key_word};

const HOSTS: &str = "callback domain endpoint host hostname uri url webhook";
/// An ID with one of these nouns identifies a message, not an object.
const MESSAGES: &str = "correlation idempotency request span trace";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    Id,
    /// A name that identifies an object if the object has no ID.
    Handle,
    Host,
    Password,
    /// The old or the new password in a request that changes a password.
    OtherPassword,
    /// It overrides the request's HTTP method.
    Method,
    /// It only wraps the object that a message describes.
    Wrapper,
    /// It looks like an ID, but identifies the message itself.
    MessageId,
}

/// A field's name, in a form that is cheap to compare.
#[derive(Clone, Copy)]
pub struct Field {
    pub role: Role,
    /// The noun in the name: `order`, for both `order_id` and `order`.
    pub kind: Option<Kind>,
    pub hash: u64,
}

impl Field {
    pub fn new(name: &[u8]) -> Self {
        let class = |word: &str| key_word(word).map(|key| key.class);
        let mut words = words(name);
        let whole = words.concat();
        // Many parsers accept `iD` as `id`.
        if class(&whole) == Some(KeyClass::Id) {
            words = vec![whole.clone()];
        }
        let last = words.pop().unwrap_or_default();
        let before = words.last().map_or("", String::as_str);
        let role = match &*last {
            "method" if name == b"_method" || whole == "xhttpmethod" => Role::Method,
            "override" if before == "method" => Role::Method,
            "password" | "passwd" if is_among(before, "current new old") => Role::OtherPassword,
            "password" | "passwd" => Role::Password,
            "id" | "key" | "token" if is_among(before, MESSAGES) => Role::MessageId,
            last if class(last) == Some(KeyClass::Id) => Role::Id,
            last if class(last) == Some(KeyClass::Name) => Role::Handle,
            last if is_among(last, HOSTS) => Role::Host,
            _ if is_envelope(&whole) => Role::Wrapper,
            _ => Role::Plain,
        };
        let noun = if matches!(role, Role::Id | Role::Handle) { before } else { &last };
        let kind = (!noun.is_empty() && role != Role::Wrapper).then(|| Kind::of(noun));
        Self { role, kind, hash: xxh3_64(whole.as_bytes()) }
    }
}
