//! Finds the request values that the client copied from earlier responses.
//!
//! A distinctive value is a reference wherever it reappears. A small number or a common word must also have the same
//! meaning in both places. A value that the client sent before any response contained it is never a reference.

use std::collections::{HashMap, HashSet};

use spanfuzz_api::names::{KeyClass, subject};
use spanfuzz_api::shape::{is_distinctive, looks_variable};
use spanfuzz_ir::codec::html::is_csrf_name;
use spanfuzz_ir::name::{mentions, squashed};
use spanfuzz_ir::{Codec, Descend, Hop, MASK, Mark, Part, Reference, StepId, Text, Value};

use super::context::{NodeContext, atom, walk};
use super::mask::{Secrecy, Secrets};
use super::tree;
use super::usage::Usage;
use crate::exchange::Exchange;

/// The maximum number of sources remembered for one value.
const MAX_SOURCES: usize = 48;
/// The maximum number of sources in one response whose hops are verified.
const MAX_CHECKS: i32 = 256;

/// Request headers, each with the response header whose value it echoes.
const ECHOES: [(&str, &str); 5] = [
    ("ifmatch", "etag"),
    ("ifnonematch", "etag"),
    ("ifrange", "etag"),
    ("ifmodifiedsince", "lastmodified"),
    ("ifunmodifiedsince", "lastmodified"),
];

/// A place in a response that a request value may have been copied from.
struct ValueSource {
    step: usize,
    hops: Vec<Hop>,
    /// The nearest key, normalised.
    key: String,
    usage: Usage,
    is_cookie: bool,
    is_listed: bool,
}

/// The values exchanged so far between the service and one user.
#[derive(Default)]
struct History {
    sources: HashMap<Text, Vec<ValueSource>>,
    /// The values that originated with the client, each with the nouns in its field names.
    own: HashMap<Text, HashSet<String>>,
    captures: HashMap<Text, Reference>,
}

/// Marks the references in each tree, and adds the credentials found in responses to `secrets`.
pub fn mark(exchanges: &[Exchange], trees: &mut [Value], secrets: &mut Secrets) {
    let mut last_use = HashMap::new();
    for (position, tree) in trees.iter().enumerate() {
        candidates(tree, |value, _| {
            last_use.insert(value, position);
            Descend::Yes
        });
    }
    let mut histories: HashMap<Option<&Text>, History> = HashMap::new();
    for (position, (exchange, tree)) in exchanges.iter().zip(trees).enumerate() {
        let history = histories.entry(exchange.user.as_ref()).or_default();
        for (path, reference) in history.take_request(exchanges, exchange, tree) {
            tree.mark(&path, Mark::Reference(reference));
        }
        if position + 1 < exchanges.len() {
            let is_wanted = |value: &Text| last_use.get(value).is_some_and(|&last| last > position);
            history.take_response(position, exchange, is_wanted, secrets);
        }
    }
}

/// Visits the values of a request that could be references.
fn candidates<'a>(request: &'a Value, mut visit: impl FnMut(Text, &NodeContext<'a>) -> Descend) {
    walk(request, |node, context| {
        if context.is_in(Part::Method) || context.header().is_some_and(|name| tree::is_boilerplate(name)) {
            return Descend::No;
        }
        // A whole path or `Cookie` header is never one reference. A path that came from `Location` is linked segment
        // by segment, so that it keeps its route.
        let is_container = context.keys().next().is_none() && context.previous_segment().is_none()
            || context.is_whole_header()
                && context.header().is_some_and(|name| name.eq_ignore_ascii_case(b"cookie"));
        if !is_container && let Some(value) = atom(node) { visit(value, context) } else { Descend::Yes }
    });
}

impl History {
    fn take_request(
        &mut self,
        all: &[Exchange],
        exchange: &Exchange,
        tree: &Value,
    ) -> Vec<(Vec<u32>, Reference)> {
        let mut found = Vec::new();
        candidates(tree, |value, context| {
            let usage = Usage::of(context, &exchange.request);
            let provided = || {
                let sources = self.sources.get(&value)?.iter();
                let scored =
                    sources.filter_map(|source| Some((score(&value, context, &usage, source, all)?, source)));
                let (_, source) = scored.max_by_key(|(score, _)| *score)?;
                Some(Reference { step: StepId(source.step as u32), hops: source.hops.clone() })
            };
            let captured =
                if exchange.placeholders.contains(&value) { self.captures.get(&value) } else { None };
            if let Some(reference) = captured.cloned().or_else(provided) {
                found.push((context.path(), reference));
                return Descend::No;
            }
            // A small number that the service rejected may still be assigned as an ID later.
            if value != *MASK && (!exchange.has_failed() || is_distinctive(&value)) {
                self.own.entry(value).or_default().extend(usage.name.nouns);
            }
            Descend::Yes
        });
        found
    }

    fn take_response(
        &mut self,
        step: usize,
        exchange: &Exchange,
        is_wanted: impl Fn(&Text) -> bool,
        secrets: &mut Secrets,
    ) {
        for (placeholder, hops) in &exchange.captures {
            self.captures
                .insert(placeholder.clone(), Reference { step: StepId(step as u32), hops: hops.clone() });
        }
        let response = &exchange.response;
        let mut checks_left = MAX_CHECKS;
        walk(&tree::response(response), |node, context| {
            let Some(value) = atom(node) else { return Descend::Yes };
            // A recording may have masked a token in the requests but not in the page that issued it.
            let is_page_token = context.codec() == Some(&Codec::Html)
                && context.keys().next().is_some_and(|key| is_csrf_name(key));
            let indexed_as = if is_page_token && !is_wanted(&value) { MASK.into() } else { value.clone() };
            if !is_wanted(&indexed_as) {
                return Descend::Yes;
            }
            if Secrecy::of(&value, context) == Secrecy::Named {
                secrets.add(&value);
            }
            let is_route = context.previous_segment().is_some()
                && !looks_variable(&value)
                && !(response.status == 201 && context.is_last_segment());
            let usage = Usage::of(context, &exchange.request);
            let is_echo = self.own.get(&value).is_some_and(|nouns| {
                !value.iter().all(u8::is_ascii_digit)
                    || is_distinctive(&value)
                    || usage.name.nouns.iter().any(|noun| nouns.contains(noun))
            });
            let is_cookie = context.cookie().is_some();
            let is_rejection = exchange.has_failed() && !is_cookie && !is_distinctive(&value);
            if context.is_set_cookie_metadata() || is_route || is_echo || is_rejection {
                return Descend::Yes;
            }
            let hops = context.hops();
            // Hops cannot distinguish the entries of a repeated key, as in XML or protobuf, so verify them.
            if !context.is_in(Part::Body) || context.codec() != Some(&Codec::Json) {
                checks_left -= 1;
                if checks_left < 0 || response.follow(&hops).is_none_or(|live| live.to_text() != value) {
                    return Descend::Yes;
                }
            }
            let key = context.squashed_key();
            let sources = self.sources.entry(indexed_as).or_default();
            if sources.len() == MAX_SOURCES {
                // Keep the first source, which is often the response that created the object.
                sources.remove(1);
            }
            sources.push(ValueSource { step, hops, key, usage, is_cookie, is_listed: context.is_listed() });
            Descend::Yes
        });
    }
}

/// How well a source explains a request value. Higher is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    quality: u8,
    /// Breaks ties in favour of the earliest or the latest source.
    rank: isize,
}

/// Scores a source for a request value. Returns `None` if the match is probably a coincidence.
fn score(
    value: &Text,
    context: &NodeContext,
    wanted: &Usage,
    source: &ValueSource,
    all: &[Exchange],
) -> Option<Score> {
    let origin = &all[source.step];
    let key = context.squashed_key();
    let latest = |quality| Score { quality, rank: source.step as isize };
    let earliest = |quality| Score { quality, rank: -(source.step as isize) };
    let same_cookie = source.is_cookie && context.cookie().is_some() && key == source.key;
    if same_cookie || ECHOES.contains(&(&key, &source.key)) {
        return Some(latest(u8::MAX));
    }
    let is_plain_credential = || !is_distinctive(value) && Secrecy::of(value, context) == Secrecy::Named;
    if value == MASK || is_plain_credential() {
        return credential_affinity(&key, context, source, origin).map(latest);
    }
    let provided = &source.usage;
    let same_noun = wanted.name.shares_noun(&provided.name);
    let quality = u8::from(same_noun) * 4 + u8::from(!origin.is_read()) * 2 + u8::from(!source.is_listed);
    if is_distinctive(value) {
        return Some(earliest(quality));
    }
    let kind = provided.name.word()?;
    if provided.name.class() == Some(KeyClass::State) {
        let is_own = wanted.of_subject && provided.of_subject && !origin.is_read();
        let agrees = wanted.name.word() == Some(kind) && (same_noun || is_own || kind == "cursor");
        return (agrees || key == "ifmatch" || (kind == "cursor" && key == "after")).then_some(latest(0));
    }
    let in_path = context.previous_segment().is_some();
    let same_kind =
        wanted.name.word().is_none_or(|wanted| wanted == kind || in_path) && (kind != "name" || in_path);
    // A request such as `POST /register` creates an object that its path does not name.
    let unnamed_creation = origin.request.method == *"POST"
        && provided.of_subject
        && !source.is_listed
        && subject(origin.request.path())
            .is_some_and(|subject| !subject.ends_with(b"s") && origin.response.status == 201);
    let is_uncommon = value.len() >= 4 && looks_variable(value) && !value.ends_with(b"00");
    let both_ids = kind == "id" && wanted.name.word() == Some("id");
    let agrees = (same_kind && same_noun)
        || (both_ids && unnamed_creation)
        || (is_uncommon && kind != "name" && wanted.name.word().is_some() && same_kind);
    agrees.then_some(earliest(quality))
}

/// Scores a source for a credential by names alone, because all credentials in a recording have the same mask.
fn credential_affinity(
    key: &str,
    context: &NodeContext,
    source: &ValueSource,
    origin: &Exchange,
) -> Option<u8> {
    let (wanted, provided) = (key.trim_start_matches('x'), source.key.trim_start_matches('x'));
    let ends_with = |name: &str, endings: &str| endings.split(' ').any(|ending| name.ends_with(ending));
    let is_token = |name| ends_with(name, "token jwt key session sessionid authorization");
    let is_csrf = |name: &str| name.contains("srf") || is_csrf_name(name.as_bytes());
    if wanted == provided {
        return (is_token(wanted) || is_csrf(wanted)).then_some(2);
    }
    // A token that does not come from a login, such as an invitation token, has some other purpose.
    let login_words = ["login", "signin", "signup", "register", "auth", "token", "session", "refresh"];
    let is_login = mentions(squashed(origin.request.path()).as_bytes(), &login_words)
        || origin.request.header("authorization").is_none();
    let is_auth_token =
        is_token(provided) && !ends_with(provided, "refreshtoken csrftoken xsrftoken") && !source.is_cookie;
    let wants_auth_token = context.header().is_some() && context.cookie().is_none() && is_token(wanted);
    if is_csrf(wanted) {
        return is_csrf(provided).then_some(1);
    }
    (is_login && is_auth_token && wants_auth_token && !wanted.ends_with("key"))
        .then_some(u8::from(provided != "idtoken"))
}
