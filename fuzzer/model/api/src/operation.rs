//! An operation's route, and what its method and name suggest that it does.

use serde::{Deserialize, Serialize};
use spanfuzz_ir::guess::any_of;
use spanfuzz_ir::name::{is_among, squashed, stem, words};
use spanfuzz_ir::{Codec, Operation, ProtocolId, Text};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::names;

const READ_VERBS: &str = "check count describe fetch find get head list lookup query range read search watch";
const CREATE_VERBS: &str = "add create insert new save";
const CHANGE_VERBS: &str = "change edit modify patch put rename replace set update upsert";
const DELETE_VERBS: &str = "delete deleterange destroy remove";

/// These verbs end or invalidate something, but a later read cannot show that it is gone.
const END_VERBS: &str = "cancel clear deactivate disable drop erase expire flush kill purge quit reset revoke shutdown \
                    terminate truncate wipe";

/// These verbs end something only in a write. A read such as `GET /release` is an ordinary read.
const RELEASE_VERBS: &str = "close release unlock unregister";
/// These are like [`RELEASE_VERBS`], but they may stop the service itself.
const HALT_VERBS: &str = "drain halt reboot restart stop";
/// A path with one of these words may also stop or stall a service, even in a read.
const DISRUPTIVE_WORDS: &str = "crash exit out profile quitquitquit reload shut";

/// These verbs suggest an effect too weakly for the guard to rely on. They are only used to order calls.
const WEAK_CREATE_VERBS: &str = "acquire allocate begin grant issue lock make open place post put register reserve start \
                       store submit upload upsert write";
const WEAK_CHANGE_VERBS: &str = "apply move";
const WEAK_READ_VERBS: &str = "scan show stream";

/// A write with one of these words returns an object that already existed.
const LOOKUP_WORDS: &str = "acquire assign auth authenticate claim dequeue ensure filter login match next or poll pop \
                     resolve signin validate verify";

/// These words in the name of a method or a class say nothing about what it does.
const FILLERS: &str = "all batch bulk by command id json request";

const LOGOUTS: [&str; 4] = ["logout", "logoff", "signout", "signoff"];
/// The last segments of operations that describe the caller. A wrong guess only makes the guard stricter.
const PROFILES: &str =
    "account current currentuser me myself profile self session user userinfo viewer whoami";
const PASSWORDS: &str = "passphrase passwd password pwd";
const LOGINS: &str = "account apikey auth credential credentials current key keys login me profile self session \
                      sessions token tokens user";

/// A kind of object, as the hash of its noun. The singular and the plural give the same kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Kind(pub u64);

impl Kind {
    pub fn of(word: &str) -> Self {
        Self(xxh3_64(stem(word).as_bytes()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Effect {
    Read,
    Create,
    Change,
    Delete,
}

impl Effect {
    /// Returns the word that `spanfuzz.toml` and `spanfuzz api` use for the effect.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// What an API description says about the successful responses of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeclaredResult {
    /// One of them is a 201.
    Created,
    /// A list, or a page of one.
    List,
    Object,
    /// They are all 202 or 204.
    Nothing,
    Unknown,
}

/// The first verb among the words of a call's name, and its most likely effect. Where a wrong guess can do harm, use
/// [`OperationInfo::effect`], which interprets the same name more cautiously.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verb {
    pub position: usize,
    pub effect: Effect,
}

impl Verb {
    pub fn among(words: &[String]) -> Option<Self> {
        const LISTS: [(Effect, &[&str]); 4] = [
            (Effect::Create, &[CREATE_VERBS, WEAK_CREATE_VERBS]),
            (Effect::Change, &[CHANGE_VERBS, WEAK_CHANGE_VERBS]),
            (Effect::Read, &[READ_VERBS, WEAK_READ_VERBS]),
            (Effect::Delete, &[DELETE_VERBS, END_VERBS, RELEASE_VERBS, HALT_VERBS]),
        ];
        for (position, word) in words.iter().enumerate() {
            for (effect, lists) in LISTS {
                if lists.iter().any(|list| is_among(word, list)) {
                    return Some(Self { position, effect });
                }
            }
        }
        None
    }

    /// Returns the verb in a path's last segment, such as `Get` in `/shop.Orders/GetOrder`.
    pub fn of_path(path: &[u8]) -> Option<Self> {
        Self::among(&words(path.rsplit(|&byte| byte == b'/').next()?))
    }
}

#[derive(Clone, Debug)]
pub enum Segment {
    Fixed(Text),
    /// The text may also have fixed parts, as in `{name}.json`.
    Variable {
        text: String,
        kind: Kind,
    },
}

impl Segment {
    /// Returns the segment's first variable, with the fixed text around it.
    pub fn variable(&self) -> Option<Variable<'_>> {
        let Self::Variable { text, .. } = self else { return None };
        let (prefix, rest) = text.split_once('{')?;
        let (name, rest) = rest.split_once('}')?;
        let (suffix, is_alone) = rest.split_once('{').map_or((rest, true), |(suffix, _)| (suffix, false));
        Some(Variable { prefix, name, suffix, is_alone })
    }

    pub(crate) fn is_variable_named(&self, name: &[u8]) -> bool {
        self.variable().is_some_and(|variable| variable.name.as_bytes() == name)
    }
}

/// The first variable of a path segment.
pub struct Variable<'a> {
    pub prefix: &'a str,
    pub name: &'a str,
    /// The fixed text up to the segment's end, or up to its next variable.
    pub suffix: &'a str,
    /// Whether the segment has no other variable.
    pub is_alone: bool,
}

impl Variable<'_> {
    /// Returns the variable's value in a segment of a request, or `None` if the segment has another form.
    pub fn value_in<'s>(&self, segment: &'s [u8]) -> Option<&'s [u8]> {
        let rest = segment.strip_prefix(self.prefix.as_bytes())?;
        let value = if self.is_alone || self.suffix.is_empty() {
            rest.strip_suffix(self.suffix.as_bytes())?
        } else {
            &rest[..memchr::memmem::find(rest, self.suffix.as_bytes())?]
        };
        // A router resolves `.` and `..` before it looks for a route.
        if matches!(value, b"" | b"." | b"..") { None } else { Some(value) }
    }
}

/// An operation, with its parsed route and what its name suggests.
#[derive(Clone, Debug)]
pub struct OperationInfo {
    pub name: Operation,
    pub protocol: ProtocolId,
    pub hash: u64,
    pub segments: Vec<Segment>,
    pub effect: Effect,
    /// The kind of object that it acts on: orders, for `POST /orders`, `DELETE /orders/{id}` and `CreateOrder`.
    pub kind: Kind,
    /// The nouns of the path. They distinguish two collections that have the same name.
    scope: Vec<Kind>,
    pub is_http: bool,
    /// Whether its name says that it adds to a collection.
    pub creates: bool,
    /// Whether its name says that the object is gone afterwards.
    pub deletes: bool,
    /// Whether its name says that it returns an object that already existed.
    pub returns_existing: bool,
    /// Whether it may end the campaign's login, unless it is done to an object that the sequence created.
    pub ends_login: bool,
    /// Whether the ID of the object that it creates may be a credential.
    pub issues_credential: bool,
    /// Whether its path addresses the caller, as `/user` and `/accounts/me` do.
    pub is_profile: bool,
    /// Whether the user has configured its effect.
    pub has_stated_effect: bool,
    /// Whether it stands for only those requests of a route that have one verb in their body.
    pub has_verb: bool,
}

impl OperationInfo {
    pub fn new(name: &Operation, protocol: ProtocolId) -> Self {
        let (method, path) = (name.method(), route_of(name));
        let (mut segments, mut scope) = (Vec::new(), Vec::new());
        // The words of the last fixed segment, which say what the operation does.
        let mut last = Vec::new();
        let mut kind = Kind::of("");
        for (_, segment) in Codec::Path.decode(path.as_bytes()).unwrap_or_default().children() {
            let text = segment.to_text().to_string();
            if let Some((_, suffix)) = text.rsplit_once('}') {
                if let Some(verb) = suffix.strip_prefix(':') {
                    last = words(verb.as_bytes());
                }
                segments.push(Segment::Variable { text, kind });
                continue;
            }
            let own = match text.rsplit_once('.') {
                Some((_package, class)) if protocol == ProtocolId::Bolt => class,
                _ => &text,
            };
            if !own.is_empty() {
                last = words(own.as_bytes());
            }
            if let Some(noun) = words(own.as_bytes()).iter().rfind(|word| is_noun(word)) {
                kind = Kind::of(noun);
                scope.push(kind);
            }
            segments.push(Segment::Fixed(segment.to_text()));
        }

        let is_http = protocol == ProtocolId::Http;
        let effect = effect(method, protocol, &last);
        let is_plural = last.last().is_some_and(|word| word.ends_with('s'));
        let ends_login = is_logout(last.concat().as_bytes())
            || (effect != Effect::Read && any_of(&last, PASSWORDS))
            || (effect == Effect::Delete && (any_of(&last, LOGINS) || last == ["revoke"]));
        Self {
            name: name.clone(),
            protocol,
            hash: xxh3_64(name.as_bytes()),
            effect,
            kind,
            scope: if is_http { scope } else { Vec::new() },
            is_http,
            creates: effect == Effect::Create && (any_of(&last, CREATE_VERBS) || (is_http && is_plural)),
            deletes: effect == Effect::Delete && (method == "DELETE" || any_of(&last, DELETE_VERBS)),
            returns_existing: any_of(&last, READ_VERBS) || any_of(&last, LOOKUP_WORDS),
            ends_login,
            issues_credential: any_of(&last, "grant grants login session sessions ticket token tokens"),
            is_profile: is_http && !path.contains('{') && is_among(last.concat(), PROFILES),
            has_stated_effect: false,
            has_verb: false,
            segments,
        }
    }

    /// Returns the operation of the requests that have one verb in their body. `name` is the part of the verb that
    /// says what it does. A name never makes it a read.
    pub fn with_verb(&self, verb_hash: u64, name: &[u8], known_effect: Option<Effect>) -> Self {
        let words = words(name);
        let nouns: Vec<String> = words.iter().filter(|word| is_noun(word)).map(|word| stem(word)).collect();
        let effect = known_effect.unwrap_or_else(|| effect("POST", ProtocolId::Http, &words));
        Self {
            hash: xxh3_64_with_seed(&verb_hash.to_le_bytes(), self.hash),
            effect,
            kind: if nouns.is_empty() { self.kind } else { Kind(xxh3_64(nouns.concat().as_bytes())) },
            scope: Vec::new(),
            is_http: false,
            creates: effect == Effect::Create && any_of(&words, CREATE_VERBS),
            deletes: effect == Effect::Delete && any_of(&words, DELETE_VERBS),
            returns_existing: any_of(&words, READ_VERBS) || any_of(&words, LOOKUP_WORDS),
            has_verb: true,
            ..self.clone()
        }
    }

    /// Parses an operation's name, and infers the protocol from its method.
    pub fn parse(name: &str) -> Self {
        let operation = Operation::from(name);
        Self::new(&operation, ProtocolId::from_method(operation.method()).unwrap_or(ProtocolId::Http))
    }

    pub fn method(&self) -> &str {
        self.name.method()
    }

    /// Returns the path template, without a query or a fragment.
    pub fn path(&self) -> &str {
        route_of(&self.name)
    }

    pub(crate) fn path_variables(&self) -> impl Iterator<Item = Variable<'_>> {
        self.segments.iter().filter_map(Segment::variable)
    }

    /// Returns whether the path has a variable of this name.
    pub fn has_variable(&self, name: &str) -> bool {
        self.path().contains(&format!("{{{name}}}"))
    }

    /// Replaces the effect that the name suggests with the one that the user has configured.
    pub(crate) fn set_effect(&mut self, effect: Effect) {
        self.effect = effect;
        self.creates = effect == Effect::Create;
        self.deletes = effect == Effect::Delete;
        self.returns_existing = false;
        self.has_stated_effect = true;
    }

    /// Returns whether the path ends in a variable, so that it addresses one object as a whole.
    pub fn ends_in_variable(&self) -> bool {
        let is_empty = |segment: &&Segment| matches!(segment, Segment::Fixed(text) if text.is_empty());
        matches!(self.segments.iter().rfind(|segment| !is_empty(segment)), Some(Segment::Variable { .. }))
    }

    /// Returns the stem of the last noun in the path.
    pub fn noun(&self) -> Option<String> {
        last_noun(&self.segments)
    }

    /// Returns the kind of each variable in the path.
    pub fn variables(&self) -> impl Iterator<Item = Kind> {
        self.segments.iter().filter_map(|segment| match segment {
            Segment::Variable { kind, .. } => Some(*kind),
            Segment::Fixed(_) => None,
        })
    }

    /// Returns whether both operations may refer to the same collection of this kind. `/cards` and `/boards/{id}/cards`
    /// may, but `/shop/items` and `/depot/items` do not.
    pub fn shares_scope(&self, other: &Self, kind: Kind) -> bool {
        let [own, other] = [&self.scope, &other.scope]
            .map(|scope| &scope[..scope.iter().rposition(|&noun| noun == kind).unwrap_or_default()]);
        let is_within = |short: &[Kind], long: &[Kind]| short.iter().all(|noun| long.contains(noun));
        is_within(own, other) || is_within(other, own)
    }
}

fn route_of(operation: &Operation) -> &str {
    let path = if operation.method() == operation.name() { "/" } else { operation.path() };
    path.split(['?', '#']).next().unwrap_or_default()
}

pub(crate) fn last_noun(segments: &[Segment]) -> Option<String> {
    segments.iter().rev().find_map(|segment| match segment {
        Segment::Fixed(text) => names::noun(text),
        Segment::Variable { .. } => names::noun(segment.variable()?.prefix.as_bytes()),
    })
}

fn effect(method: &str, protocol: ProtocolId, last: &[String]) -> Effect {
    let removes = |words| any_of(words, DELETE_VERBS) || any_of(words, END_VERBS);
    let stops = last.first().is_some_and(|word| is_among(word, RELEASE_VERBS) || is_among(word, HALT_VERBS));
    match method {
        "GET" | "HEAD" | "OPTIONS" if removes(&last[..last.len().min(1)]) => Effect::Delete,
        "GET" | "HEAD" | "OPTIONS" => Effect::Read,
        "DELETE" => Effect::Delete,
        _ if removes(last) || stops => Effect::Delete,
        "PUT" | "PATCH" => Effect::Change,
        _ if any_of(last, CHANGE_VERBS) => Effect::Change,
        _ if protocol.is_rpc() && is_read_call(last) => Effect::Read,
        _ => Effect::Create,
    }
}

/// `GetBook`, `BatchGetBooks` and `PriceQuery` are reads. `GetOrCreate` and `MarkRead` are not.
fn is_read_call(words: &[String]) -> bool {
    let words: Vec<String> = words.iter().filter(|word| !is_among(word, FILLERS)).cloned().collect();
    let is_query =
        words.first().is_some_and(|word| is_among(word, READ_VERBS)) || words.ends_with(&["query".into()]);
    is_query && !any_of(&words, CREATE_VERBS) && !any_of(&words, "and in or out")
}

fn is_noun(word: &str) -> bool {
    ![CREATE_VERBS, CHANGE_VERBS, DELETE_VERBS, END_VERBS, FILLERS].iter().any(|list| is_among(word, list))
}

pub fn is_logout(segment: &[u8]) -> bool {
    if segment.len() < "logout".len() {
        return false;
    }
    let name = squashed(segment);
    LOGOUTS.iter().any(|logout| name.starts_with(logout) || name.ends_with(logout))
}

/// Returns whether a path segment may make a careless service delete something on a GET.
pub fn is_removal(segment: &[u8]) -> bool {
    matches!(segment.len(), 4..=12)
        && [DELETE_VERBS, END_VERBS].iter().any(|list| is_among(squashed(segment), list))
}

/// Returns whether a GET of an undocumented path might stop the service, delete data or end the campaign's login.
pub fn is_unsafe_to_read(path: &[u8]) -> bool {
    let words = words(path);
    [DELETE_VERBS, END_VERBS, HALT_VERBS, DISRUPTIVE_WORDS].iter().any(|list| any_of(&words, list))
        || words.iter().any(|word| LOGOUTS.contains(&word.as_str()))
}
