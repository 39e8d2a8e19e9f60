//! Infers what methods do and what fields mean from their names. `CreateOrder` and `OrderAdd` both create an order,
//! and an `order_id` elsewhere refers to its `id`.

use std::collections::{HashMap, HashSet, VecDeque};

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use spanfuzz_api::names::{self, KeyClass, KeyWord, Name, key_word};
use spanfuzz_api::{Effect, Verb};
use spanfuzz_ir::Hop;
use spanfuzz_ir::http::json_hops;
use spanfuzz_ir::name::{is_among, stem, words};
use spanfuzz_protobuf::Method;
use spanfuzz_protobuf::message::WellKnown;

const PREPOSITIONS: &str = "by for from in of on to with";
const SERVICE_WORDS: &str = "admin api manager rpc server service svc";

/// Messages are searched for identifiers to this depth, and for at most this many fields.
const SEARCH_LEVELS: usize = 3;
const MAX_SEARCHED: usize = 256;

pub struct Api<'a> {
    pub calls: Vec<Call<'a>>,
    /// The nouns that some method creates.
    created: HashSet<String>,
    /// The subject of each request and response type.
    subjects: HashMap<String, String>,
    /// The parent of each noun, taken to be the noun that is created before it. Services declare a parent's methods
    /// before its children's.
    parents: HashMap<String, String>,
}

pub struct Call<'a> {
    pub method: &'a Method,
    pub effect: Effect,
    /// The stems of the words in the method's name, except for the verb.
    pub nouns: Vec<String>,
    pub subject: String,
    /// The identifiers in its request and in its response, most likely first.
    pub inputs: Vec<Place>,
    pub outputs: Vec<Place>,
}

pub struct Place {
    pub referent: Referent,
    pub kind: Kind,
    pub hops: Vec<Hop>,
    /// Whether the field is in a nested message and has a name of several words, such as `header.order_id`.
    is_qualified: bool,
}

/// The kind of object that a field refers to, inferred from its name and from the schema around it.
#[derive(Clone, Debug)]
pub struct Referent {
    pub noun: String,
    /// Which identifier of the object it holds. A field that is named only by the noun may hold any.
    pub by: Option<KeyWord>,
}

impl Referent {
    pub fn is_state(&self) -> bool {
        self.by.is_some_and(|key| key.class == KeyClass::State)
    }

    pub fn word(&self) -> Option<&'static str> {
        self.by.map(|key| key.word)
    }

    /// Returns the place that matches this referent best, if any matches.
    pub fn best_match<'p>(&self, places: &'p [Place], kind: &Kind) -> Option<&'p Place> {
        let is_text = |kind: &Kind| matches!(kind, Kind::String | Kind::Bytes);
        let fits =
            |place: &&Place| place.referent.noun == self.noun && (is_text(kind) || !is_text(&place.kind));
        let find = |word| places.iter().filter(fits).find(|place| place.referent.word() == word);
        match self.word() {
            Some("id" | "name") => find(self.word()).or_else(|| find(None)),
            Some(_) => find(self.word()),
            None => {
                let likeliest = |place: &&Place| match place.referent.by {
                    Some(key) if key.class == KeyClass::Id => 0,
                    Some(key) => 1 + key.rank,
                    None => usize::MAX,
                };
                places.iter().filter(fits).filter(|place| !place.referent.is_state()).min_by_key(likeliest)
            }
        }
    }
}

fn is_handle(message: &MessageDescriptor) -> bool {
    names::is_handle_type(message.name().as_bytes())
}

impl<'a> Call<'a> {
    /// The subject is a first guess: the noun before the verb, or else the one after it.
    fn new(method: &'a Method) -> Self {
        let words = words(method.descriptor().name().as_bytes());
        // A method with no known verb is taken to create something if it returns a handle.
        let output = method.descriptor().output();
        let returns_handle = output.fields().any(|field| field.kind().as_message().is_some_and(is_handle));
        let default = if returns_handle { (0, Effect::Create) } else { (words.len(), Effect::Change) };
        let (at, effect) = Verb::among(&words).map_or(default, |verb| (verb.position, verb.effect));
        let (before, after) = (&words[..at], words.get(at + 1..).unwrap_or_default());
        let object = after.iter().take_while(|word| !is_among(word, PREPOSITIONS)).last();
        let subject = before.first().filter(|word| *word != "batch").or(object);
        let subject = subject.map_or_else(|| service_noun(method), |word| stem(word));
        let nouns = before.iter().chain(after).filter(|word| !is_among(word, PREPOSITIONS));
        let nouns = nouns.map(|word| stem(word)).collect();
        Self { method, effect, nouns, subject, inputs: Vec::new(), outputs: Vec::new() }
    }

    /// Returns true if this call may take the value of a field from the other call's response.
    pub fn may_take_from(&self, referent: &Referent, other: &Self) -> bool {
        // An order's `display_name` is its own name, and does not refer to a display.
        let is_own_name = referent.word() == Some("name")
            && other.subject == self.subject
            && referent.noun != self.subject
            && !other.nouns.contains(&referent.noun);
        let must_follow = self.effect == Effect::Create
            && other.nouns == self.nouns
            && other.inputs.iter().any(|place| place.referent.noun == self.subject);
        !is_own_name && !must_follow
    }

    /// Returns the call's position in an object's life cycle, which starts with a create and ends with a delete.
    pub fn stage(&self) -> u8 {
        match self.effect {
            Effect::Create => 0,
            Effect::Change => 1,
            Effect::Read => 2,
            Effect::Delete => 3,
        }
    }

    pub fn service(&self) -> String {
        self.method.descriptor().parent_service().full_name().to_owned()
    }
}

fn service_noun(method: &Method) -> String {
    let words = words(method.descriptor().parent_service().name().as_bytes());
    let is_meaningful = |word: &&String| !is_among(word, SERVICE_WORDS) && !word.ends_with(char::is_numeric);
    words.iter().rfind(is_meaningful).or(words.first()).map(|word| stem(word)).unwrap_or_default()
}

impl<'a> Api<'a> {
    pub fn new(methods: &'a [Method]) -> Self {
        let mut calls: Vec<Call> = methods.iter().map(Call::new).collect();
        let creators = calls.iter().filter(|call| call.effect == Effect::Create);
        let mut created = HashSet::new();
        let in_order: Vec<String> =
            creators.map(|call| call.subject.clone()).filter(|noun| created.insert(noun.clone())).collect();
        let parents = in_order.iter().skip(1).cloned().zip(in_order.iter().cloned()).collect();
        let mut subjects = HashMap::new();
        for call in &mut calls {
            if !created.contains(&call.subject) {
                let known = call.nouns.iter().find(|noun| created.contains(*noun));
                call.subject = known.cloned().unwrap_or_else(|| service_noun(call.method));
            }
            for message in [call.method.descriptor().input(), call.method.descriptor().output()] {
                subjects.entry(message.full_name().to_owned()).or_insert_with(|| call.subject.clone());
            }
        }
        let mut api = Self { calls: Vec::new(), created, subjects, parents };
        for call in &mut calls {
            let descriptor = call.method.descriptor();
            call.inputs = api.places(call, descriptor.input(), Vec::new());
            let mut hops = json_hops();
            if descriptor.is_server_streaming() {
                hops.push(Hop::Index(0));
            }
            call.outputs = api.places(call, descriptor.output(), hops);
        }
        api.calls = calls;
        api
    }

    fn places(&self, call: &Call, root: MessageDescriptor, hops: Vec<Hop>) -> Vec<Place> {
        let mut places = Vec::new();
        let mut searched = 0;
        let mut queue = VecDeque::from([(root, hops, 1)]);
        while searched < MAX_SEARCHED
            && let Some((message, hops, level)) = queue.pop_front()
        {
            for field in message.fields().filter(|field| !field.is_map()) {
                searched += 1;
                let mut hops = hops.clone();
                hops.push(Hop::Field(field.name().into()));
                if field.is_list() {
                    hops.push(Hop::Index(0));
                }
                match (self.referent(&field, call), field.kind()) {
                    (Some(referent), kind) => {
                        let is_qualified = level > 1 && words(field.name().as_bytes()).len() > 1;
                        places.push(Place { referent, kind, hops, is_qualified });
                    }
                    (None, Kind::Message(inner))
                        if level < SEARCH_LEVELS && WellKnown::of(&inner).is_none() =>
                    {
                        queue.push_back((inner, hops, level + 1));
                    }
                    _ => {}
                }
            }
        }
        // An object's own `id` is more reliable than an `order_id` elsewhere, which may refer to any order.
        places.sort_by_key(|place| place.is_qualified);
        places
    }

    /// Returns the object that a field of a call's request or response refers to, if any.
    pub fn referent(&self, field: &FieldDescriptor, call: &Call) -> Option<Referent> {
        match field.kind() {
            Kind::Bool | Kind::Double | Kind::Float | Kind::Enum(_) => return None,
            Kind::Message(message) => {
                return is_handle(&message)
                    .then(|| Referent { noun: message.full_name().into(), by: key_word("handle") });
            }
            _ => {}
        }
        let mut words = words(field.name().as_bytes());
        let last = words.pop()?;
        if last == "parent" && words.is_empty() {
            return Some(Referent { noun: self.parents.get(&call.subject)?.clone(), by: None });
        }
        // A generated word would be invalid where the value has a fixed format.
        let by = key_word(&last).filter(|key| !key.has_format());
        match by.map(|key| key.class) {
            Some(KeyClass::Id | KeyClass::Name) if last.starts_with("username") => {
                Some(Referent { noun: "user".into(), by: key_word("name") })
            }
            Some(KeyClass::Id | KeyClass::Name) => {
                let noun = Name::new(field.name().as_bytes()).nouns.pop();
                Some(Referent { noun: noun.unwrap_or_else(|| self.owner(field.parent_message(), call)), by })
            }
            _ if !words.is_empty() => None,
            Some(KeyClass::State) => Some(Referent { noun: call.subject.clone(), by }),
            Some(KeyClass::Code) | None => {
                self.created.get(&stem(&last)).map(|noun| Referent { noun: noun.clone(), by: None })
            }
        }
    }

    /// Returns the noun for the object that a message describes.
    fn owner(&self, message: &MessageDescriptor, call: &Call) -> String {
        let nouns: Vec<String> = words(message.name().as_bytes()).iter().map(|word| stem(word)).collect();
        let descriptor = call.method.descriptor();
        let is_root = [descriptor.input(), descriptor.output()].contains(message);
        let named = nouns.iter().rfind(|noun| self.created.contains(*noun));
        let owner = match named {
            // A message named `Book` is a book, whichever method returns it.
            Some(_) if nouns.len() == 1 => named,
            _ if is_root => Some(&call.subject),
            _ => self.subjects.get(message.full_name()).or(named).or(nouns.last()),
        };
        owner.cloned().unwrap_or_default()
    }
}
