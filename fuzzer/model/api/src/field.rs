//! What a field is for, going by its name.

use spanfuzz_ir::name::{is_among, words};
use xxhash_rust::xxh3::xxh3_64;

use crate::Kind;
use crate::names::{KeyClass, is_envelope, key_word};

const HOSTS: &str = "callback domain endpoint host hostname uri url webhook";
/// An ID of one of these names a message, not an object.
const MESSAGES: &str = "correlation idempotency request span trace";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    Id,
    /// It names an object where nothing else does.
    Handle,
    Host,
    Password,
    /// Only a request to change a password has it.
    OtherPassword,
    /// It asks the service to take the request for one of another method.
    Method,
    /// It only wraps what a message is about.
    Wrapper,
    /// It looks like an ID, but identifies the message itself.
    Label,
}

/// A field's name, reduced to what is cheap to compare.
#[derive(Clone, Copy)]
pub struct Field {
    pub role: Role,
    /// The noun in it: `order`, for `order_id` and `order`.
    pub kind: Option<Kind>,
    pub hash: u64,
}

impl Field {
    pub fn new(name: &[u8]) -> Self {
        let class = |word: &str| key_word(word).map(|key| key.class);
        let mut words = words(name);
        let whole = words.concat();
        // Many parsers take `iD` for `id`.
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
            "id" | "key" | "token" if is_among(before, MESSAGES) => Role::Label,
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
