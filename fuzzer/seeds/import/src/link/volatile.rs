//! Marks the values that must not be sent again as they were: idempotency keys, IDs that the client made up,
//! and timestamps.

use std::collections::HashMap;

use spanfuzz_api::fresh;
use spanfuzz_api::names::{KeyClass, noun, subject};
use spanfuzz_api::shape::{is_distinctive, is_uuid};
use spanfuzz_ir::name::{is_among, squashed, words};
use spanfuzz_ir::{Descend, Mark, Text, Value, time};

use super::trail::{Trail, atom, walk};
use super::tree::is_boilerplate;
use super::usage::Usage;
use crate::exchange::Exchange;

const DAY_MS: u64 = time::DAY_MS as u64;

/// A time further from its request than this is a fact, such as a birthday, and stays.
const NEAR_MS: u64 = 400 * DAY_MS;

/// The last words of keys whose numbers are times.
const TIME_WORDS: &str = "after at before date deadline end exp expires expiry from iat ms since start t \
                          time timestamp to ts until";
const ONE_TIME_ENDINGS: &str = "clientmutationid clientorderid clientrequesttoken correlationid \
                                deduplicationid dedupkey nonce postmantoken";

/// Marks each tree. Gives, for each, the earlier steps that made up the values that it uses.
pub fn mark(exchanges: &[Exchange], trees: &mut [Value]) -> Vec<Vec<usize>> {
    // Each distinctive value that has been sent, and the step that made it up, if one did.
    let mut sent: HashMap<Text, Option<usize>> = HashMap::new();
    let mut all_needs = Vec::new();
    for (position, (exchange, tree)) in exchanges.iter().zip(trees).enumerate() {
        let (mut marks, mut splits, mut needs) = (Vec::new(), Vec::new(), Vec::new());
        walk(tree, |node, trail| {
            if matches!(node, Value::Marked(_)) || trail.header().is_some_and(|name| is_boilerplate(name)) {
                return Descend::No;
            }
            let Some(value) = atom(node) else { return Descend::Yes };
            let is_declared = exchange.fresh.iter().any(|fresh| {
                *fresh == value
                    || (!matches!(node, Value::Encoded(_)) && memchr::memmem::find(&value, fresh).is_some())
            });
            let mut is_fresh = is_declared || is_one_time(trail);
            if is_declared || is_distinctive(&value) {
                let made_up = || (is_fresh || is_made_up(&value, trail, exchange)).then_some(position);
                let maker = *sent.entry(value.clone()).or_insert_with(made_up);
                needs.extend(maker.filter(|&maker| maker != position));
                is_fresh |= maker.is_some();
            }
            let moved = exchange.time.and_then(|now| offset(node, trail, now));
            let mark = moved.map(|offset_ms| Mark::Time { offset_ms });
            let Some(mark) = is_fresh.then_some(Mark::Fresh).or(mark) else {
                // A longer text may hold a value that was made up earlier, as `ID.json` does.
                if matches!(node, Value::Text(_)) {
                    let mut made_up = Vec::new();
                    for piece in fresh::pieces(&value).filter(|piece| is_distinctive(piece)) {
                        if let Some(&Some(maker)) =
                            sent.get(&Text::from(piece)).filter(|it| **it != Some(position))
                        {
                            made_up.push(Value::scalar(piece));
                            needs.push(maker);
                        }
                    }
                    if let Some(split) = fresh::split(&value, &made_up, None) {
                        splits.push((trail.path(), split));
                    }
                }
                return Descend::Yes;
            };
            marks.push((trail.path(), mark));
            Descend::No
        });
        marks.into_iter().for_each(|(path, mark)| tree.mark(&path, mark));
        for (path, split) in splits {
            if let Some(node) = tree.edit(&path) {
                *node = split;
            }
        }
        all_needs.push(needs);
    }
    all_needs
}

fn is_one_time(trail: &Trail) -> bool {
    let key = trail.keys().next().map(|key| squashed(key)).unwrap_or_default();
    key.contains("idempoten")
        || ONE_TIME_ENDINGS.split(' ').any(|ending| key.ends_with(ending))
        || (key.ends_with("requestid") && trail.is_whole_header())
}

/// Whether a value, sent for the first time, is the ID of the very thing that the request makes.
/// The ID of anything else, such as a `product_id` in an order, names what must exist already.
fn is_made_up(value: &[u8], trail: &Trail, exchange: &Exchange) -> bool {
    let (request, status) = (&exchange.request, exchange.response.status);
    if request.method == *"PUT" {
        return status == 201 && trail.is_in("path") && trail.is_last_segment();
    }
    if request.method != *"POST" || !trail.is_in("body") || trail.is_listed() {
        return false;
    }
    let name = Usage::of(trail, request).name;
    let subject = subject(request.path()).filter(|subject| request.path().ends_with(subject));
    let creates =
        status == 201 || (is_uuid(value) && status < 300 && subject.is_some_and(|name| name.ends_with(b"s")));
    let names_subject = subject.and_then(noun).is_some_and(|subject| name.nouns.contains(&subject));
    creates && name.class() == Some(KeyClass::Id) && (names_subject || name.nouns == ["request"])
}

/// How far a timestamp is from the time of its request.
fn offset(node: &Value, trail: &Trail, now: i64) -> Option<i64> {
    let offset = time::parse(node)?.checked_sub(now)?;
    // A bare number might as well be an ID, so it needs a telling name or must be very near.
    let is_number = Value::number(&node.bytes()).is_some();
    let last_word = || words(trail.keys().next()?).pop();
    let near = if !is_number || last_word().is_some_and(|word| is_among(word, TIME_WORDS)) {
        NEAR_MS
    } else {
        DAY_MS
    };
    (offset.unsigned_abs() <= near).then_some(offset)
}
