//! Finds the values that a client took from earlier answers.
//!
//! A distinctive value is a reference wherever it comes back. A small number or a word must also mean the same
//! thing in both places. A value that the client sent before any answer held it is the client's own.

use std::collections::{HashMap, HashSet};

use spanfuzz_api::names::{KeyClass, subject};
use spanfuzz_api::shape::{is_distinctive, looks_variable};
use spanfuzz_ir::codec::html::is_csrf_name;
use spanfuzz_ir::name::squashed;
use spanfuzz_ir::{Codec, Descend, Hop, MASK, Mark, Reference, StepId, Text, Value};

use super::mask::{Secrecy, Secrets};
use super::trail::{Trail, atom, walk};
use super::tree;
use super::usage::Usage;
use crate::exchange::Exchange;

/// Of the places that offer one value, this many of the latest are remembered.
const MAX_OFFERS: usize = 48;
/// Of one response, this many places are followed to see that their hops lead there.
const MAX_CHECKS: i32 = 256;

/// Headers that send back what another one gave.
const ECHOES: [(&str, &str); 5] = [
    ("ifmatch", "etag"),
    ("ifnonematch", "etag"),
    ("ifrange", "etag"),
    ("ifmodifiedsince", "lastmodified"),
    ("ifunmodifiedsince", "lastmodified"),
];

/// A place in a response that holds a value.
struct Offer {
    step: usize,
    hops: Vec<Hop>,
    /// The nearest key, squashed.
    key: String,
    usage: Usage,
    is_cookie: bool,
    is_listed: bool,
}

/// What has passed between the service and one user.
#[derive(Default)]
struct History {
    offers: HashMap<Text, Vec<Offer>>,
    /// The client's own values, with the nouns that they went by.
    own: HashMap<Text, HashSet<String>>,
    promises: HashMap<Text, Reference>,
}

/// Marks the references in each tree, and tells `secrets` of the credentials that answers hand out.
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
fn candidates<'a>(request: &'a Value, mut visit: impl FnMut(Text, &Trail<'a>) -> Descend) {
    walk(request, |node, trail| {
        if trail.is_in("method") || trail.header().is_some_and(|name| tree::is_boilerplate(name)) {
            return Descend::No;
        }
        // A whole path that came from a `Location` is linked by its segments, so that it keeps its route.
        let is_frame = trail.keys().next().is_none() && trail.after_segment().is_none()
            || trail.is_whole_header()
                && trail.header().is_some_and(|name| name.eq_ignore_ascii_case(b"cookie"));
        atom(node).filter(|_| !is_frame).map_or(Descend::Yes, |value| visit(value, trail))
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
        candidates(tree, |value, trail| {
            let usage = Usage::of(trail, &exchange.request);
            let offered = || {
                let offers = self.offers.get(&value)?.iter();
                let scored =
                    offers.filter_map(|offer| Some((score(&value, trail, &usage, offer, all)?, offer)));
                let (_, offer) = scored.max_by_key(|(score, _)| *score)?;
                Some(Reference { step: StepId(offer.step as u32), hops: offer.hops.clone() })
            };
            let promised = self.promises.get(&value).filter(|_| exchange.stand_ins.contains(&value));
            if let Some(reference) = promised.cloned().or_else(offered) {
                found.push((trail.path(), reference));
                return Descend::No;
            }
            // A number that the service refused may yet be handed out.
            if value != *MASK && (exchange.response.status < 400 || is_distinctive(&value)) {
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
        for (stand_in, hops) in &exchange.promises {
            self.promises
                .insert(stand_in.clone(), Reference { step: StepId(step as u32), hops: hops.clone() });
        }
        let response = &exchange.response;
        let mut checks_left = MAX_CHECKS;
        walk(&tree::response(response), |node, trail| {
            let Some(value) = atom(node) else { return Descend::Yes };
            // A recording may have masked a token in the requests, and not in the page that gave it.
            let is_page_token = trail.codec() == Some(&Codec::Html)
                && trail.keys().next().is_some_and(|key| is_csrf_name(key));
            let offered_as = if is_page_token && !is_wanted(&value) { MASK.into() } else { value.clone() };
            if !is_wanted(&offered_as) {
                return Descend::Yes;
            }
            if Secrecy::of(&value, trail) == Secrecy::Named {
                secrets.add(&value);
            }
            let is_route = trail.after_segment().is_some()
                && !looks_variable(&value)
                && !(response.status == 201 && trail.is_last_segment());
            let usage = Usage::of(trail, &exchange.request);
            let is_echo = self.own.get(&value).is_some_and(|nouns| {
                !value.iter().all(u8::is_ascii_digit)
                    || is_distinctive(&value)
                    || usage.name.nouns.iter().any(|noun| nouns.contains(noun))
            });
            let is_cookie = trail.cookie().is_some();
            let is_refusal = response.status >= 400 && !is_cookie && !is_distinctive(&value);
            if trail.is_beside_cookie() || is_route || is_echo || is_refusal {
                return Descend::Yes;
            }
            let hops = trail.hops();
            // Hops cannot tell apart the entries of a repeated key, as in XML or protobuf.
            if !trail.is_in("body") || trail.codec() != Some(&Codec::Json) {
                checks_left -= 1;
                if checks_left < 0 || response.follow(&hops).is_none_or(|live| live.to_text() != value) {
                    return Descend::Yes;
                }
            }
            let key = trail.keys().next().map(|key| squashed(key)).unwrap_or_default();
            let offers = self.offers.entry(offered_as).or_default();
            if offers.len() == MAX_OFFERS {
                // The first stays, since it is often where the object was made.
                offers.remove(1);
            }
            offers.push(Offer { step, hops, key, usage, is_cookie, is_listed: trail.is_listed() });
            Descend::Yes
        });
    }
}

/// How well an offer explains a value in a request, if it does at all: its quality, and then its rank among
/// offers of that quality. More is better.
fn score(
    value: &Text,
    trail: &Trail,
    wanted: &Usage,
    offer: &Offer,
    all: &[Exchange],
) -> Option<(u8, isize)> {
    let source = &all[offer.step];
    let key = trail.keys().next().map(|key| squashed(key)).unwrap_or_default();
    let (latest, earliest) = (offer.step as isize, -(offer.step as isize));
    let same_cookie = offer.is_cookie && trail.cookie().is_some() && key == offer.key;
    if same_cookie || ECHOES.contains(&(&key, &offer.key)) {
        return Some((u8::MAX, latest));
    }
    let is_plain_credential = || !is_distinctive(value) && Secrecy::of(value, trail) == Secrecy::Named;
    if value == MASK || is_plain_credential() {
        return credential_affinity(&key, trail, offer, source).map(|affinity| (affinity, latest));
    }
    let offered = &offer.usage;
    let same_noun = wanted.name.shares_noun(&offered.name);
    let quality = u8::from(same_noun) * 4 + u8::from(!source.is_read()) * 2 + u8::from(!offer.is_listed);
    if is_distinctive(value) {
        return Some((quality, earliest));
    }
    let kind = offered.name.word()?;
    if offered.name.class() == Some(KeyClass::State) {
        let is_own = wanted.of_subject && offered.of_subject && !source.is_read();
        let agrees = wanted.name.word() == Some(kind) && (same_noun || is_own || kind == "cursor");
        return (agrees || key == "ifmatch" || (kind == "cursor" && key == "after")).then_some((0, latest));
    }
    let in_path = trail.after_segment().is_some();
    let same_kind =
        wanted.name.word().is_none_or(|wanted| wanted == kind || in_path) && (kind != "name" || in_path);
    // `POST /register` makes a user, and does not say so.
    let unnamed_creation = source.request.method == *"POST"
        && offered.of_subject
        && !offer.is_listed
        && subject(source.request.path())
            .is_some_and(|subject| !subject.ends_with(b"s") && source.response.status == 201);
    let is_uncommon = value.len() >= 4 && looks_variable(value) && !value.ends_with(b"00");
    let both_ids = kind == "id" && wanted.name.word() == Some("id");
    let agrees = (same_kind && same_noun)
        || (both_ids && unnamed_creation)
        || (is_uncommon && kind != "name" && wanted.name.word().is_some() && same_kind);
    agrees.then_some((quality, earliest))
}

/// Whether an offer is the credential that a place asks for, going by names alone. That is all there is to go by
/// in a recording, where every credential is the same mask.
fn credential_affinity(key: &str, trail: &Trail, offer: &Offer, source: &Exchange) -> Option<u8> {
    let (wanted, offered) = (key.trim_start_matches('x'), offer.key.trim_start_matches('x'));
    let ends_with = |name: &str, endings: &str| endings.split(' ').any(|ending| name.ends_with(ending));
    let is_token = |name| ends_with(name, "token jwt key session sessionid authorization");
    let is_csrf = |name: &str| name.contains("srf") || is_csrf_name(name.as_bytes());
    if wanted == offered {
        return (is_token(wanted) || is_csrf(wanted)).then_some(2);
    }
    // A token in the answer to anything but a login, such as an invitation's, is for something else.
    let path = squashed(source.request.path());
    let is_login = ["login", "signin", "signup", "register", "auth", "token", "session", "refresh"]
        .iter()
        .any(|word| path.contains(word))
        || source.request.header("authorization").is_none();
    let is_proof =
        is_token(offered) && !ends_with(offered, "refreshtoken csrftoken xsrftoken") && !offer.is_cookie;
    let wants_proof = trail.header().is_some() && trail.cookie().is_none() && is_token(wanted);
    if is_csrf(wanted) {
        return is_csrf(offered).then_some(1);
    }
    (is_login && is_proof && wants_proof && !wanted.ends_with("key"))
        .then_some(u8::from(offered != "idtoken"))
}
