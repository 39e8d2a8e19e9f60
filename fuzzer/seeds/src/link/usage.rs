//! What a value is for, going by the names around it. A `1` matches many things by chance, but the `id` in the
//! answer to `POST /orders`, an `order_id` and the segment after `/orders/` all mean the same.

use spanfuzz_ir::http::Request;
use spanfuzz_ir::name::{is_among, stem, words};

use super::trail::Trail;
use crate::select::looks_variable;

/// The last words of keys that name an object or its state.
const KINDS: &str = "code cursor etag guid handle id key login name no number pk ref reference rev revision sku \
                     slug token username uuid version";

/// Keys that only wrap what a message is about.
const WRAPPERS: &str = "attributes body content data edges embedded entries hits items list node nodes payload \
                        records response result results rows value";

/// Segments that say what to do with the thing before them.
const VERBS: &str = "add all create find list new query save search";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meaning {
    /// One of the kinds. None if the key is a bare noun, such as `order` or `quantity`.
    pub kind: Option<&'static str>,
    /// The stems of the things that it may belong to.
    pub nouns: Vec<String>,
    /// Whether the nouns come from the request's path only, so that it belongs to the thing asked about.
    pub of_subject: bool,
}

impl Meaning {
    /// The meaning of a node in this request, or in the response to it.
    pub fn of(trail: &Trail, request: &Request) -> Self {
        if let Some(before) = trail.after_segment() {
            let nouns = noun(&before.bytes()).into_iter().collect();
            return Self { kind: Some("id"), nouns, of_subject: false };
        }
        let mut keys = trail.keys();
        let mut words = keys.next().map(|key| words(key)).unwrap_or_default();
        let last = words.pop().unwrap_or_default();
        let kind = KINDS.split(' ').find(|kind| *kind == last || Some(*kind) == last.strip_suffix('s'));
        let kind = kind.map(|kind| if matches!(kind, "pk" | "uuid" | "guid") { "id" } else { kind });
        let named = if kind.is_some() { words.pop().filter(|word| word != "x") } else { Some(last) };
        if let Some(named) = named {
            return Self { kind, nouns: vec![stem(&named)], of_subject: false };
        }
        let owner = keys.next();
        let of_subject = owner.is_none_or(|owner| is_among(&**owner, WRAPPERS));
        let subject = of_subject.then(|| subject(request)).flatten();
        let nouns = owner.and_then(|owner| noun(owner)).into_iter().chain(subject.and_then(noun)).collect();
        Self { kind, nouns, of_subject }
    }

    pub fn shares_noun(&self, other: &Self) -> bool {
        self.nouns.iter().any(|noun| other.nouns.contains(noun))
    }
}

/// The segment that says what a request is about: `orders` in `/v1/orders/7` and in `/orders/search`.
pub fn subject(request: &Request) -> Option<&[u8]> {
    let mut segments = request.path().rsplit(|&byte| byte == b'/');
    segments.find(|segment| !segment.is_empty() && !looks_variable(segment) && !is_among(segment, VERBS))
}

pub fn noun(name: &[u8]) -> Option<String> {
    words(name.strip_suffix(b".json").unwrap_or(name)).last().map(|word| stem(word))
}

/// Whether a value is unlikely to turn up twice by chance.
pub fn is_distinctive(value: &[u8]) -> bool {
    let count = |class: fn(&u8) -> bool| value.iter().filter(|byte| class(byte)).count();
    let (digits, capitals) = (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase));
    let is_amount = value.iter().all(|byte| byte.is_ascii_digit() || b".-".contains(byte));
    if is_amount {
        digits == value.len() && digits >= 7 && !value.ends_with(b"000")
    } else {
        let is_mixed =
            digits > 0 || (value.len() >= 12 && capitals >= 4 && capitals < count(u8::is_ascii_alphabetic));
        value.len() >= 8 && is_mixed && !value.contains(&b' ')
    }
}
