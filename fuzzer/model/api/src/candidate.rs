//! The values of an exchange that a later request may need.

use std::collections::VecDeque;

use spanfuzz_ir::codec::infer_body;
use spanfuzz_ir::http::{Response, header_hops};
use spanfuzz_ir::name::squashed;
use spanfuzz_ir::{Codec, Hop, Text, Value, time};

use crate::names::{self, Name};
use crate::place::part_hops;
use crate::shape::{MAX_ID, is_unique};
use crate::{Place, RequestPart};

/// At most this many values are taken from a response, the outermost first.
const MAX_VALUES: usize = 128;
const MAX_NODES: usize = 1024;
/// A longer response is not searched.
const MAX_RESPONSE: usize = 4 << 20;
/// This many segments at the end of a `Location` may be parts of a key.
const LOCATION_SEGMENTS: usize = 3;

#[derive(Clone, Debug)]
pub struct Candidate {
    pub place: Place,
    /// The value that was seen there.
    pub value: Value,
    /// The name of its field, as it is spelled. `name` is the parsed form.
    pub field: Text,
    pub name: Name,
    /// The nouns of the enclosing fields, the innermost first. Wrappers such as `data` are left out.
    pub containers: Vec<String>,
    /// Whether it is in an item of a list, and so depends on what else the list holds.
    pub is_listed: bool,
    /// Whether it is cut out of a longer value.
    pub is_part: bool,
}

impl Candidate {
    fn new(place: Place, field: Text, value: Value) -> Self {
        let name = Name::new(&field);
        Self { place, value, field, name, containers: Vec::new(), is_listed: false, is_part: false }
    }

    /// Returns the candidate for a value that the request chose.
    pub fn sent(part: RequestPart, field: &Text, value: Value) -> Self {
        Self::new(Place::Request(part, field.clone()), field.clone(), value)
    }

    /// Returns the candidate at a place that a link or the user has specified.
    pub fn at(hops: Vec<Hop>, response: &Response) -> Option<Self> {
        let value = response.follow(&hops)?;
        let key = |hop: &Hop| if let Hop::Field(key) = hop { Some(key.clone()) } else { None };
        let field = hops.iter().rev().find_map(key);
        let is_listed = is_listed(&hops);
        Some(Self { is_listed, ..Self::new(Place::Response(hops), field.unwrap_or_default(), value) })
    }

    /// Returns whether the value is itself an item of a list, and not a field of an item.
    pub fn is_list_item(&self) -> bool {
        matches!(&self.place, Place::Response(hops) if matches!(hops.last(), Some(Hop::Index(0..))))
    }

    pub fn is_number(&self) -> bool {
        Value::number(&self.value.bytes()).is_some()
    }

    /// Returns whether the value belongs to the object that the exchange acts on, and not to one that it only mentions.
    /// `subject` has the nouns of the exchange, and of the resource that the value is a key of.
    pub fn is_of_subject(&self, subject: &[String]) -> bool {
        !self.is_listed
            && self.containers.iter().all(|noun| subject.contains(noun))
            && (self.name.key.is_none() || self.name.nouns.iter().all(|noun| subject.contains(noun)))
    }

    /// Returns whether the value contains one of its request's fresh values.
    pub fn holds_any(&self, fresh: &[Text]) -> bool {
        let own = self.value.bytes().to_ascii_lowercase();
        fresh.iter().any(|value| memchr::memmem::find(&own, &value.to_ascii_lowercase()).is_some())
    }
}

/// Returns whether the hops lead into an item of a list in a response's body. A negative index selects a part of a
/// text, so it does not count.
pub fn is_listed(hops: &[Hop]) -> bool {
    hops.first() == Some(&Hop::Field("body".into())) && hops.iter().any(|hop| matches!(hop, Hop::Index(0..)))
}

/// Returns a response's body as a tree, with the hops that lead to it.
fn body(response: &Response) -> Option<(Value, Vec<Hop>)> {
    if response.body.is_empty() || response.body.len() > MAX_RESPONSE {
        return None;
    }
    let root = Hop::Field("body".into());
    if let Some(tree) = Codec::Json.decode(&response.body) {
        return Some((tree, vec![root, Hop::Decode(Codec::Json)]));
    }
    match infer_body(response.header("content-type").map(|media| &**media), &response.body) {
        Value::Encoded(encoded) if matches!(encoded.tree, Value::Map(_)) => {
            Some((encoded.codec.decode(&response.body)?, vec![root, Hop::Decode(encoded.codec.clone())]))
        }
        _ if response.body.iter().all(u8::is_ascii_graphic) => {
            Some((Value::Text(response.body.clone()), vec![root]))
        }
        _ => None,
    }
}

/// A node of a response that is still to be searched.
struct Pending<'a> {
    node: &'a Value,
    hops: Vec<Hop>,
    field: Option<&'a Text>,
    containers: Vec<String>,
}

/// Returns the candidates in a response: its scalars at any depth, the last part of those that contain slashes, its
/// `Location` and its `ETag`. Only the first item of a list is searched.
pub fn in_response(response: &Response) -> Vec<Candidate> {
    let mut found = in_location(response);
    found.extend(Candidate::at(header_hops("etag"), response));
    let Some((tree, hops)) = body(response) else { return found };

    let mut queue = VecDeque::from([Pending { node: &tree, hops, field: None, containers: Vec::new() }]);
    for _ in 0..MAX_NODES {
        let Some(Pending { node, hops, field, mut containers }) = queue.pop_front() else { break };
        let hops_with = |hop: Hop| [&hops[..], &[hop]].concat();
        let own_name = field.filter(|field| !names::is_wrapper(&squashed(field)));
        match node {
            Value::List(items) => {
                if let Some(node) = items.first() {
                    queue.push_back(Pending { node, hops: hops_with(Hop::Index(0)), field, containers });
                }
            }
            Value::Map(entries) => {
                containers.splice(..0, own_name.and_then(|field| names::noun(field)));
                for (key, node) in entries.iter().take(MAX_NODES) {
                    let (hops, containers) = (hops_with(Hop::Field(key.clone())), containers.clone());
                    queue.push_back(Pending { node, hops, field: Some(key), containers });
                }
            }
            _ if found.len() < MAX_VALUES && may_be_key(node) => {
                // A value with no name of its own, such as the `data` of an envelope, is treated as an ID.
                let field = own_name.cloned().unwrap_or_else(|| "id".into());
                let whole = Candidate::new(Place::Response(hops.clone()), field, node.clone());
                let whole = Candidate { containers, is_listed: is_listed(&hops), ..whole };
                found.extend(with_last_part(whole, &hops));
            }
            _ => {}
        }
    }
    found
}

fn may_be_key(node: &Value) -> bool {
    match node {
        Value::Integer(_) => true,
        Value::Text(text) => (1..=MAX_ID).contains(&text.len()) && !text.contains(&b'\n') && !is_date(node),
        _ => false,
    }
}

fn is_date(node: &Value) -> bool {
    Value::number(&node.bytes()).is_none() && time::parse(node).is_some()
}

/// A value such as `shelves/4f2a` gives two candidates: the whole and its last part. A URL gives only its last part.
fn with_last_part(whole: Candidate, hops: &[Hop]) -> Vec<Candidate> {
    let text = whole.value.to_text();
    let mut parts = text.rsplit(|&byte| byte == b'/');
    let (Some(last), Some(collection)) = (parts.next(), parts.next()) else { return vec![whole] };

    let is_url = memchr::memmem::find(&text, b"://").is_some();
    let mut found = Vec::new();
    // Most URLs in a response end in a fixed word, or repeat a value that it has anyway.
    if !last.is_empty()
        && !last.contains(&b'?')
        && (!is_url || whole.containers.is_empty() || is_unique(last))
    {
        found.push(Candidate {
            place: Place::Response([hops, &part_hops(false, 1)].concat()),
            value: Value::scalar(last),
            name: Name { nouns: names::noun(collection).into_iter().collect(), key: names::key_word("id") },
            is_part: true,
            ..whole.clone()
        });
    }
    if !is_url {
        found.insert(0, whole);
    }
    found
}

fn in_location(response: &Response) -> Vec<Candidate> {
    let path = response.header("location").and_then(|location| Codec::Url.decode(location));
    let segments = path.and_then(|url| Codec::Path.decode(&url.field("path")?.bytes())).unwrap_or_default();
    let segments: Vec<&Value> = segments.children().map(|(_, segment)| segment).collect();

    let mut found = Vec::new();
    for (from_end, pair) in (1..).zip(segments.windows(2).rev().take(LOCATION_SEGMENTS)) {
        if !pair[1].bytes().is_empty() {
            let place = Place::Response([header_hops("location"), part_hops(true, from_end)].concat());
            let mut candidate = Candidate::new(place, "id".into(), pair[1].clone());
            candidate.name.nouns.extend(names::noun(&pair[0].bytes()));
            candidate.is_part = from_end > 1;
            found.push(candidate);
        }
    }
    found
}

/// Compares the identifying fields of two responses. Returns whether they describe the same object, or `None` if they
/// have no such field in common.
pub fn describe_same_object(one: &[Candidate], other: &[Candidate]) -> Option<bool> {
    let is_own_key = |it: &&Candidate| {
        it.name.identifies()
            && it.name.nouns.is_empty()
            && it.containers.is_empty()
            && !it.is_listed
            && !it.is_part
    };
    let mut is_same = None;
    for own in one.iter().filter(is_own_key) {
        if let Some(counterpart) =
            other.iter().filter(is_own_key).find(|counterpart| counterpart.place == own.place)
        {
            is_same = Some(is_same != Some(false) && counterpart.value.bytes() == own.value.bytes());
        }
    }
    is_same
}
