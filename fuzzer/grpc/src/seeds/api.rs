//! What methods do and what fields mean, going by their names. `CreateOrder` and `OrderAdd` both make an order,
//! whose `id` is what an `order_id` elsewhere wants.

use std::collections::{HashMap, HashSet, VecDeque};

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use spanfuzz_ir::Hop;
use spanfuzz_ir::http::json_hops;
use spanfuzz_ir::name::{is_among, stem, words};

use crate::Method;
use crate::message::Known;

/// In the order in which an object's life uses them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Creates,
    Changes,
    Reads,
    Removes,
}

const VERBS: [(Role, &str); 4] = [
    (
        Role::Creates,
        "acquire add allocate begin create grant insert issue lock make new open place post put register reserve \
         save start store submit upload upsert write",
    ),
    (Role::Changes, "apply change edit modify move patch rename replace set update"),
    (
        Role::Reads,
        "check count describe fetch find get list lookup query range read scan search show stream watch",
    ),
    (Role::Removes, "cancel close delete destroy drop release remove revoke stop unlock unregister"),
];

const PREPOSITIONS: &str = "by for from in of on to with";
const SERVICE_WORDS: &str = "admin api manager rpc server service svc";

/// The last words of fields that name an object, the likeliest first, and of those that name its state.
const NAMES: [&str; 6] = ["id", "name", "key", "slug", "sku", "handle"];
const STATES: [&str; 3] = ["etag", "revision", "version"];

/// The last words of messages that name an object as a whole.
const HANDLES: &str = "handle id key ref reference token";

/// Responses are searched this deep, and for this many fields.
const OFFER_LEVELS: usize = 3;
const MAX_SEARCHED: usize = 256;

pub struct Api<'a> {
    pub calls: Vec<Call<'a>>,
    /// The nouns that some method creates.
    made: HashSet<String>,
    /// The subject of each request type and response type.
    subjects: HashMap<String, String>,
    /// For each noun, the one that is made before it: services declare a parent's methods before its children's.
    parents: HashMap<String, String>,
}

pub struct Call<'a> {
    pub method: &'a Method,
    pub role: Role,
    /// The stems of the words of its name, but for the verb.
    pub nouns: Vec<String>,
    pub subject: String,
    /// What its request and its response hold, the likeliest first.
    pub takes: Vec<Place>,
    pub gives: Vec<Place>,
}

pub struct Place {
    pub meaning: Meaning,
    pub kind: Kind,
    pub hops: Vec<Hop>,
    /// Whether it lies in an inner message and has a name of several words, as `header.order_id` does.
    is_qualified: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meaning {
    pub noun: String,
    /// How it names the object. A field that is called by the noun alone takes any name.
    pub by: Option<&'static str>,
}

impl Meaning {
    pub fn is_state(&self) -> bool {
        self.by.is_some_and(|by| STATES.contains(&by))
    }

    /// The place that suits best, if any does.
    pub fn among<'p>(&self, places: &'p [Place], kind: &Kind) -> Option<&'p Place> {
        let is_text = |kind: &Kind| matches!(kind, Kind::String | Kind::Bytes);
        let fits =
            |place: &&Place| place.meaning.noun == self.noun && (is_text(kind) || !is_text(&place.kind));
        let find = |by| places.iter().filter(fits).find(|place| place.meaning.by == by);
        match self.by {
            Some("id" | "name") => find(self.by).or_else(|| find(None)),
            Some(_) => find(self.by),
            None => NAMES.iter().find_map(|&by| find(Some(by))).or_else(|| find(None)),
        }
    }
}

/// Whether the method at this path only reads, going by its name.
pub fn is_read(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    verb(&words(name)).is_some_and(|(_, role)| role == Role::Reads)
}

fn is_handle(message: &MessageDescriptor) -> bool {
    words(message.name().as_bytes()).last().is_some_and(|word| is_among(word, HANDLES))
}

fn verb(words: &[String]) -> Option<(usize, Role)> {
    let role = |word| VERBS.iter().find(|(_, verbs)| is_among(word, verbs)).map(|(role, _)| *role);
    words.iter().enumerate().find_map(|(at, word)| Some((at, role(word)?)))
}

impl<'a> Call<'a> {
    /// Its subject is a first guess: the noun after the verb, or else the one before it.
    fn new(method: &'a Method) -> Self {
        let words = words(method.descriptor.name().as_bytes());
        // A method that says nothing of itself makes something if it answers with a handle.
        let gives_handle =
            method.descriptor.output().fields().any(|field| field.kind().as_message().is_some_and(is_handle));
        let unsaid = if gives_handle { (0, Role::Creates) } else { (words.len(), Role::Changes) };
        let (at, role) = verb(&words).unwrap_or(unsaid);
        let (before, after) = (&words[..at], words.get(at + 1..).unwrap_or_default());
        let object = after.iter().take_while(|word| !is_among(word, PREPOSITIONS)).last();
        let subject = before.first().filter(|word| *word != "batch").or(object);
        let subject = subject.map_or_else(|| service_noun(method), |word| stem(word));
        let nouns = before.iter().chain(after).filter(|word| !is_among(word, PREPOSITIONS));
        let nouns = nouns.map(|word| stem(word)).collect();
        Self { method, role, nouns, subject, takes: Vec::new(), gives: Vec::new() }
    }

    /// Whether another call may tell this one what a field should hold.
    pub fn may_learn(&self, meaning: &Meaning, other: &Self) -> bool {
        // An order's `display_name` is its own, and names no display.
        let is_own_name = meaning.by == Some("name")
            && other.subject == self.subject
            && meaning.noun != self.subject
            && !other.nouns.contains(&meaning.noun);
        let must_follow = self.role == Role::Creates
            && other.nouns == self.nouns
            && other.takes.iter().any(|place| place.meaning.noun == self.subject);
        !is_own_name && !must_follow
    }

    pub fn service(&self) -> String {
        self.method.descriptor.parent_service().full_name().to_owned()
    }
}

fn service_noun(method: &Method) -> String {
    let words = words(method.descriptor.parent_service().name().as_bytes());
    let is_telling = |word: &&String| !is_among(word, SERVICE_WORDS) && !word.ends_with(char::is_numeric);
    words.iter().rfind(is_telling).or(words.first()).map(|word| stem(word)).unwrap_or_default()
}

impl<'a> Api<'a> {
    pub fn new(methods: &'a [Method]) -> Self {
        let mut calls: Vec<Call> = methods.iter().map(Call::new).collect();
        let creators = calls.iter().filter(|call| call.role == Role::Creates);
        let mut made = HashSet::new();
        let in_order: Vec<String> =
            creators.map(|call| call.subject.clone()).filter(|noun| made.insert(noun.clone())).collect();
        let parents = in_order.iter().skip(1).cloned().zip(in_order.iter().cloned()).collect();
        let mut subjects = HashMap::new();
        for call in &mut calls {
            if !made.contains(&call.subject) {
                let known = call.nouns.iter().find(|noun| made.contains(*noun));
                call.subject = known.cloned().unwrap_or_else(|| service_noun(call.method));
            }
            for message in [call.method.descriptor.input(), call.method.descriptor.output()] {
                subjects.entry(message.full_name().to_owned()).or_insert_with(|| call.subject.clone());
            }
        }
        let mut api = Self { calls: Vec::new(), made, subjects, parents };
        for call in &mut calls {
            let descriptor = &call.method.descriptor;
            call.takes = api.places(call, descriptor.input(), Vec::new());
            let body = json_hops().into_iter();
            let first = descriptor.is_server_streaming().then_some(Hop::Index(0));
            call.gives = api.places(call, descriptor.output(), body.chain(first).collect());
        }
        api.calls = calls;
        api
    }

    fn places(&self, call: &Call, root: MessageDescriptor, hops: Vec<Hop>) -> Vec<Place> {
        let (mut places, mut searched) = (Vec::new(), 0);
        let mut queue = VecDeque::from([(root, hops, 1)]);
        while let Some((message, hops, level)) = queue.pop_front().filter(|_| searched < MAX_SEARCHED) {
            for field in message.fields().filter(|field| !field.is_map()) {
                searched += 1;
                let own = [Hop::Field(field.name().into())]
                    .into_iter()
                    .chain(field.is_list().then_some(Hop::Index(0)));
                let hops: Vec<Hop> = hops.iter().cloned().chain(own).collect();
                match (self.meaning(&field, call), field.kind()) {
                    (Some(meaning), kind) => {
                        let is_qualified = level > 1 && words(field.name().as_bytes()).len() > 1;
                        places.push(Place { meaning, kind, hops, is_qualified });
                    }
                    (None, Kind::Message(inner)) if level < OFFER_LEVELS && Known::of(&inner).is_none() => {
                        queue.push_back((inner, hops, level + 1));
                    }
                    _ => {}
                }
            }
        }
        // An object's own `id` is surer than an `order_id` elsewhere, which may be any order's.
        places.sort_by_key(|place| place.is_qualified);
        places
    }

    /// What a field of a call's request or response names, if anything.
    pub fn meaning(&self, field: &FieldDescriptor, call: &Call) -> Option<Meaning> {
        match field.kind() {
            Kind::Bool | Kind::Double | Kind::Float | Kind::Enum(_) => return None,
            Kind::Message(message) => {
                return is_handle(&message)
                    .then(|| Meaning { noun: message.full_name().into(), by: Some("handle") });
            }
            _ => {}
        }
        let mut words = words(field.name().as_bytes());
        let last = words.pop()?;
        let by = match last.strip_suffix('s').unwrap_or(&last) {
            "uuid" | "guid" | "uid" => Some("id"),
            "username" => return Some(Meaning { noun: "user".into(), by: Some("name") }),
            "parent" if words.is_empty() => {
                return Some(Meaning { noun: self.parents.get(&call.subject)?.clone(), by: None });
            }
            word => NAMES.iter().find(|name| **name == word).copied(),
        };
        match (by, words.pop()) {
            (Some(_), Some(noun)) => Some(Meaning { noun: stem(&noun), by }),
            (Some(_), None) => Some(Meaning { noun: self.owner(field.parent_message(), call), by }),
            (None, Some(_)) => None,
            (None, None) => match STATES.iter().find(|state| **state == last) {
                Some(state) => Some(Meaning { noun: call.subject.clone(), by: Some(state) }),
                None => self.made.get(&stem(&last)).map(|noun| Meaning { noun: noun.clone(), by: None }),
            },
        }
    }

    /// What a message is about.
    fn owner(&self, message: &MessageDescriptor, call: &Call) -> String {
        let nouns: Vec<String> = words(message.name().as_bytes()).iter().map(|word| stem(word)).collect();
        let descriptor = &call.method.descriptor;
        let is_root = [descriptor.input(), descriptor.output()].contains(message);
        let named = nouns.iter().rfind(|noun| self.made.contains(*noun));
        let owner = match named {
            // A `Book`, whichever method gives it.
            Some(_) if nouns.len() == 1 => named,
            _ if is_root => Some(&call.subject),
            _ => self.subjects.get(message.full_name()).or(named).or(nouns.last()),
        };
        owner.cloned().unwrap_or_default()
    }
}
