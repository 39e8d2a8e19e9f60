//! What a field is for, going by its key.

use spanfuzz_ir::name::{is_among, words};
use xxhash_rust::xxh3::xxh3_64;

use crate::Pin;
use crate::operation::Kind;

const IDS: &str = "guid guids id identifier ids pk uid uids uuid uuids";
const HANDLES: &str = "email handle key keys login name names path slug username";
const HOSTS: &str = "callback domain endpoint host hostname uri url webhook";
const WRAPPERS: &str = "attributes body content created data item node payload record response result value";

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
    /// It looks like an ID, and is none.
    Label,
}

#[derive(Clone, Copy)]
pub struct Key {
    pub role: Role,
    /// The noun in it: `order`, for `order_id` and `order`.
    pub kind: Option<Kind>,
    pub hash: u64,
    /// Which pin is for it.
    pub pin: Option<usize>,
}

impl Key {
    pub fn new(name: &[u8], pins: &[Pin]) -> Self {
        let mut words = words(name);
        let whole = words.concat();
        // Many parsers take `iD` for `id`.
        let last =
            if is_among(&whole, IDS) { words.drain(..).collect() } else { words.pop().unwrap_or_default() };
        let before = words.last().map_or("", String::as_str);
        let role = match &*last {
            "method" if name == b"_method" || whole == "xhttpmethod" => Role::Method,
            "override" if before == "method" => Role::Method,
            "password" | "passwd" if is_among(before, "current new old") => Role::OtherPassword,
            "password" | "passwd" => Role::Password,
            "id" | "key" | "token" if is_among(before, MESSAGES) => Role::Label,
            last if is_among(last, IDS) => Role::Id,
            last if is_among(last, HANDLES) => Role::Handle,
            last if is_among(last, HOSTS) => Role::Host,
            _ if is_among(&whole, WRAPPERS) => Role::Wrapper,
            _ => Role::Plain,
        };
        let noun = if matches!(role, Role::Id | Role::Handle) { before } else { &last };
        Self {
            role,
            kind: (!noun.is_empty() && role != Role::Wrapper).then(|| Kind::of(noun)),
            hash: xxh3_64(whole.as_bytes()),
            pin: pins.iter().position(|pin| pin.is_for(&whole)),
        }
    }
}
