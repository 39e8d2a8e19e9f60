//! An operation's route, and what its method and name suggest that it does.

use serde::{Deserialize, Serialize};
use spanfuzz_ir::guess::any_of;
use spanfuzz_ir::name::{is_among, squashed, stem, words};
use spanfuzz_ir::{Codec, Operation, ProtocolId, Text};
use xxhash_rust::xxh3::xxh3_64;

use crate::names;

const READS: &str = "check count describe fetch find get head list lookup query range read search watch";
const ADDS: &str = "add create insert new save";
const CHANGES: &str = "change edit modify patch put rename replace set update upsert";
const DELETES: &str = "delete deleterange destroy remove";

/// These do away with something, but leave no way to tell that it is gone.
const ENDS: &str = "cancel clear deactivate disable drop erase expire flush kill purge quit reset revoke shutdown \
                    terminate truncate wipe";

/// A write of this name ends something too. A read of this name is an ordinary one, as `GET /release` is.
const STOPS: &str = "close release unlock unregister";
/// Like [`STOPS`], but what ends may be the service itself.
const HALTS: &str = "drain halt reboot restart stop";
/// Further words of paths that may stop or stall a service, even in a read.
const DISRUPTS: &str = "crash exit out profile quitquitquit reload shut";

/// Verbs that suggest an effect too weakly for the guard to rely on. They only put calls in order.
const MAY_ADD: &str = "acquire allocate begin grant issue lock make open place post put register reserve start \
                       store submit upload upsert write";
const MAY_CHANGE: &str = "apply move";
const MAY_READ: &str = "scan show stream";

/// A write of this name answers with something that was there before.
const FINDS: &str = "acquire assign auth authenticate claim dequeue ensure filter login match next or poll pop \
                     resolve signin validate verify";

/// Words of a method's or a class's name that say nothing of it.
const FILLERS: &str = "all batch bulk by command id json request";

const LOGOUTS: [&str; 4] = ["logout", "logoff", "signout", "signoff"];
/// The last segments of operations that describe the caller. A wrong guess only makes the guard stricter.
const PROFILES: &str =
    "account current currentuser me myself profile self session user userinfo viewer whoami";
const PASSWORDS: &str = "passphrase passwd password pwd";
const LOGINS: &str = "account apikey auth credential credentials current key keys login me profile self session \
                      sessions token tokens user";

/// A noun, the same for its plural.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Kind(pub u64);

impl Kind {
    pub fn of(word: &str) -> Self {
        Self(xxh3_64(stem(word).as_bytes()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    #[serde(rename = "read")]
    Read,
    #[serde(rename = "create")]
    Add,
    #[serde(rename = "change")]
    Change,
    #[serde(rename = "delete")]
    Remove,
}

impl Effect {
    /// The word for it in `spanfuzz.toml` and in `spanfuzz api`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Add => "create",
            Self::Change => "change",
            Self::Remove => "delete",
        }
    }
}

/// The first verb among the words of a call's name, and its likeliest effect. [`OperationInfo::effect`] is the cautious
/// reading of the same name, and the one to use where a wrong guess can do harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verb {
    pub position: usize,
    pub effect: Effect,
}

impl Verb {
    pub fn among(words: &[String]) -> Option<Self> {
        const LISTS: [(Effect, &[&str]); 4] = [
            (Effect::Add, &[ADDS, MAY_ADD]),
            (Effect::Change, &[CHANGES, MAY_CHANGE]),
            (Effect::Read, &[READS, MAY_READ]),
            (Effect::Remove, &[DELETES, ENDS, STOPS, HALTS]),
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

    /// The verb of a path's last segment, such as that of `/shop.Orders/GetOrder`.
    pub fn of_path(path: &[u8]) -> Option<Self> {
        Self::among(&words(path.rsplit(|&byte| byte == b'/').next()?))
    }
}

#[derive(Clone, Debug)]
pub enum Segment {
    Fixed(Text),
    /// Its text may have fixed parts too, as in `{name}.json`.
    Variable {
        text: String,
        kind: Kind,
    },
}

impl Segment {
    /// The name of its first variable, with the fixed text before and after that variable.
    pub fn variable(&self) -> Option<Variable<'_>> {
        let Self::Variable { text, .. } = self else { return None };
        let (prefix, rest) = text.split_once('{')?;
        let (name, rest) = rest.split_once('}')?;
        let (suffix, is_alone) = rest.split_once('{').map_or((rest, true), |(suffix, _)| (suffix, false));
        Some(Variable { prefix, name, suffix, is_alone })
    }
}

/// The first variable of a path segment.
pub struct Variable<'a> {
    pub prefix: &'a str,
    pub name: &'a str,
    /// The fixed text up to the segment's end, or up to its next variable.
    pub suffix: &'a str,
    pub is_alone: bool,
}

impl Variable<'_> {
    /// The variable's value in a segment of a request, or `None` if the segment has another form.
    pub fn value_in<'s>(&self, segment: &'s [u8]) -> Option<&'s [u8]> {
        let rest = segment.strip_prefix(self.prefix.as_bytes())?;
        let value = match self.is_alone {
            true => rest.strip_suffix(self.suffix.as_bytes())?,
            false if self.suffix.is_empty() => rest,
            false => &rest[..memchr::memmem::find(rest, self.suffix.as_bytes())?],
        };
        // A router resolves `.` and `..` before it looks for a route.
        if matches!(value, b"" | b"." | b"..") { None } else { Some(value) }
    }
}

#[derive(Clone, Debug)]
pub struct OperationInfo {
    /// Its method and path template: `POST /orders/{id}/pay`.
    pub name: Operation,
    pub protocol: ProtocolId,
    pub hash: u64,
    pub method: String,
    pub path: String,
    pub segments: Vec<Segment>,
    pub effect: Effect,
    /// What it is about: orders, for `POST /orders`, `DELETE /orders/{id}` and `CreateOrder`.
    pub kind: Kind,
    /// The nouns of its path, which tell two collections of one name apart.
    scope: Vec<Kind>,
    pub is_http: bool,
    /// Whether its name says that it adds to a collection.
    pub creates: bool,
    /// Whether its name says that the object is gone afterwards.
    pub deletes: bool,
    /// Whether its name says that it responds with an object that was there before.
    pub finds: bool,
    /// Whether it may end the campaign's login, unless it is done to an object that the sequence created.
    pub ends_login: bool,
    /// Whether the ID of what it makes may be a credential.
    pub grants: bool,
    /// Whether its path addresses the caller, as `/user` and `/accounts/me` do.
    pub is_profile: bool,
}

impl OperationInfo {
    pub fn new(name: &Operation, protocol: ProtocolId) -> Self {
        let (method, path) = name.split_once(' ').unwrap_or((name, "/"));
        let path = path.split(['?', '#']).next().unwrap_or_default();
        let (mut segments, mut scope, mut last) = (Vec::new(), Vec::new(), Vec::new());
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
            let own = text.rsplit('.').next().filter(|_| protocol == ProtocolId::Bolt).unwrap_or(&text);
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
            || (effect == Effect::Remove && (any_of(&last, LOGINS) || last == ["revoke"]));
        Self {
            name: name.clone(),
            protocol,
            hash: xxh3_64(name.as_bytes()),
            method: method.into(),
            path: path.into(),
            effect,
            kind,
            scope: if is_http { scope } else { Vec::new() },
            is_http,
            creates: effect == Effect::Add && (any_of(&last, ADDS) || (is_http && is_plural)),
            deletes: effect == Effect::Remove && (method == "DELETE" || any_of(&last, DELETES)),
            finds: any_of(&last, READS) || any_of(&last, FINDS),
            ends_login,
            grants: any_of(&last, "grant grants login session sessions ticket token tokens"),
            is_profile: is_http && !path.contains('{') && is_among(last.concat(), PROFILES),
            segments,
        }
    }

    /// For a name whose protocol is not known otherwise.
    pub fn parse(name: &str) -> Self {
        let protocol = match name.split(' ').next() {
            Some("GRPC") => ProtocolId::Grpc,
            Some("BOLT") => ProtocolId::Bolt,
            Some("PUBLISH") => ProtocolId::Mqtt,
            _ => ProtocolId::Http,
        };
        Self::new(&name.into(), protocol)
    }

    /// Replaces what the name suggests by what the user has stated.
    pub(crate) fn set_effect(&mut self, effect: Effect) {
        self.effect = effect;
        self.creates = effect == Effect::Add;
        self.deletes = effect == Effect::Remove;
        self.finds = false;
    }

    /// Whether its path ends in a variable, so that it addresses one object as a whole.
    pub fn ends_in_variable(&self) -> bool {
        let is_empty = |segment: &&Segment| matches!(segment, Segment::Fixed(text) if text.is_empty());
        matches!(self.segments.iter().rfind(|segment| !is_empty(segment)), Some(Segment::Variable { .. }))
    }

    /// The stem of the last noun in its path.
    pub fn noun(&self) -> Option<String> {
        self.segments.iter().rev().find_map(|segment| match segment {
            Segment::Fixed(text) => names::noun(text),
            Segment::Variable { .. } => names::noun(segment.variable()?.prefix.as_bytes()),
        })
    }

    /// The kinds of its path's variables.
    pub fn variables(&self) -> impl Iterator<Item = Kind> {
        self.segments.iter().filter_map(|segment| match segment {
            Segment::Variable { kind, .. } => Some(*kind),
            Segment::Fixed(_) => None,
        })
    }

    /// Whether both may mean one collection of this kind: `/cards` and `/boards/{id}/cards` may, but not
    /// `/shop/items` and `/depot/items`.
    pub fn shares_scope(&self, other: &Self, kind: Kind) -> bool {
        let [own, other] = [&self.scope, &other.scope]
            .map(|scope| &scope[..scope.iter().rposition(|&it| it == kind).unwrap_or_default()]);
        let is_within = |short: &[Kind], long: &[Kind]| short.iter().all(|noun| long.contains(noun));
        is_within(own, other) || is_within(other, own)
    }
}

fn effect(method: &str, protocol: ProtocolId, last: &[String]) -> Effect {
    let removes = |words| any_of(words, DELETES) || any_of(words, ENDS);
    let stops = last.first().is_some_and(|word| is_among(word, STOPS) || is_among(word, HALTS));
    match method {
        "GET" | "HEAD" | "OPTIONS" if removes(&last[..last.len().min(1)]) => Effect::Remove,
        "GET" | "HEAD" | "OPTIONS" => Effect::Read,
        "DELETE" => Effect::Remove,
        _ if removes(last) || stops => Effect::Remove,
        "PUT" | "PATCH" => Effect::Change,
        _ if any_of(last, CHANGES) => Effect::Change,
        _ if matches!(protocol, ProtocolId::Grpc | ProtocolId::Bolt) && is_read_call(last) => Effect::Read,
        _ => Effect::Add,
    }
}

/// `GetBook`, `BatchGetBooks` and `PriceQuery` are reads. `GetOrCreate` and `MarkRead` are not.
fn is_read_call(words: &[String]) -> bool {
    let words: Vec<String> = words.iter().filter(|word| !is_among(word, FILLERS)).cloned().collect();
    let is_query =
        words.first().is_some_and(|word| is_among(word, READS)) || words.ends_with(&["query".into()]);
    is_query && !any_of(&words, ADDS) && !any_of(&words, "and in or out")
}

fn is_noun(word: &str) -> bool {
    ![ADDS, CHANGES, DELETES, ENDS, FILLERS].iter().any(|list| is_among(word, list))
}

pub fn is_logout(segment: &[u8]) -> bool {
    segment.len() >= 6 && {
        let name = squashed(segment);
        LOGOUTS.iter().any(|logout| name.starts_with(logout) || name.ends_with(logout))
    }
}

/// Whether a segment may make a careless service delete on a GET.
pub fn is_removal(segment: &[u8]) -> bool {
    matches!(segment.len(), 4..=12) && [DELETES, ENDS].iter().any(|list| is_among(squashed(segment), list))
}

/// Whether a GET of a path that nobody has described might cost the campaign its target, its data or its login.
pub fn is_unsafe_to_read(path: &[u8]) -> bool {
    let words = words(path);
    [DELETES, ENDS, HALTS, DISRUPTS].iter().any(|list| any_of(&words, list))
        || words.iter().any(|word| LOGOUTS.contains(&word.as_str()))
}
