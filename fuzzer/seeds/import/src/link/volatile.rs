//! Marks the values that must change on every run: idempotency keys, client-generated IDs and timestamps.

use std::collections::HashMap;

use spanfuzz_api::fresh;
use spanfuzz_api::names::{KeyClass, noun, subject};
use spanfuzz_api::shape::{is_distinctive, is_uuid};
use spanfuzz_ir::name::{is_among, words};
use spanfuzz_ir::{Descend, Mark, Part, StatusClass, Text, Value, time};

use super::context::{NodeContext, atom, walk};
use super::tree::is_boilerplate;
use super::usage::Usage;
use crate::exchange::Exchange;

const DAY_MS: u64 = time::DAY_MS as u64;

/// A timestamp further than this from its request, such as a birthday, is left unchanged.
const NEAR_MS: u64 = 400 * DAY_MS;

/// A number is treated as a timestamp if its key ends with one of these words.
const TIME_WORDS: &str = "after at before date deadline end exp expires expiry from iat ms since start t \
                          time timestamp to ts until";
const ONE_TIME_ENDINGS: &str = "clientmutationid clientorderid clientrequesttoken correlationid \
                                deduplicationid dedupkey nonce postmantoken";

/// Marks each tree. Returns, for each step, the earlier steps that generated the values that it uses.
pub fn mark(exchanges: &[Exchange], trees: &mut [Value]) -> Vec<Vec<usize>> {
    // This maps each distinctive value sent so far to the step that generated it, if any.
    let mut sent: HashMap<Text, Option<usize>> = HashMap::new();
    let mut all_needs = Vec::new();
    for (position, (exchange, tree)) in exchanges.iter().zip(trees).enumerate() {
        let (mut marks, mut splits, mut needs) = (Vec::new(), Vec::new(), Vec::new());
        walk(tree, |node, context| {
            if matches!(node, Value::Marked(_)) || context.header().is_some_and(|name| is_boilerplate(name)) {
                return Descend::No;
            }
            let Some(value) = atom(node) else { return Descend::Yes };
            let is_declared = exchange.fresh.iter().any(|fresh| {
                *fresh == value
                    || (!matches!(node, Value::Encoded(_)) && memchr::memmem::find(&value, fresh).is_some())
            });
            let mut is_fresh = is_declared || is_one_time(context);
            if is_declared || is_distinctive(&value) {
                let generated =
                    || (is_fresh || is_client_generated(&value, context, exchange)).then_some(position);
                let generator = *sent.entry(value.clone()).or_insert_with(generated);
                if let Some(generator) = generator
                    && generator != position
                {
                    needs.push(generator);
                }
                is_fresh |= generator.is_some();
            }
            if is_fresh {
                marks.push((context.path(), Mark::Fresh));
                return Descend::No;
            }
            if let Some(offset_ms) = exchange.time.and_then(|now| offset(node, context, now)) {
                marks.push((context.path(), Mark::Time { offset_ms }));
                return Descend::No;
            }
            // A longer string, such as `ID.json`, may contain a value that an earlier step generated.
            if matches!(node, Value::Text(_)) {
                let mut generated = Vec::new();
                for piece in fresh::pieces(&value).filter(|piece| is_distinctive(piece)) {
                    if let Some(&Some(generator)) = sent.get(&Text::from(piece))
                        && generator != position
                    {
                        generated.push(Value::scalar(piece));
                        needs.push(generator);
                    }
                }
                if let Some(split) = fresh::split(&value, &generated, None) {
                    splits.push((context.path(), split));
                }
            }
            Descend::Yes
        });
        for (path, mark) in marks {
            tree.mark(&path, mark);
        }
        for (path, split) in splits {
            if let Some(node) = tree.edit(&path) {
                *node = split;
            }
        }
        all_needs.push(needs);
    }
    all_needs
}

fn is_one_time(context: &NodeContext) -> bool {
    let key = context.squashed_key();
    key.contains("idempoten")
        || ONE_TIME_ENDINGS.split(' ').any(|ending| key.ends_with(ending))
        || (key.ends_with("requestid") && context.is_whole_header())
}

/// Returns whether a value that is sent for the first time is the ID of the object that the request creates. Any
/// other ID, such as the `product_id` in an order, must refer to an existing object.
fn is_client_generated(value: &[u8], context: &NodeContext, exchange: &Exchange) -> bool {
    let (request, status) = (&exchange.request, exchange.response.status);
    if request.method == *"PUT" {
        return status == 201 && context.is_in(Part::Path) && context.is_last_segment();
    }
    if request.method != *"POST" || !context.is_in(Part::Body) || context.is_listed() {
        return false;
    }
    let name = Usage::of(context, request).name;
    let subject = subject(request.path()).filter(|subject| request.path().ends_with(subject));
    let may_have_succeeded = !StatusClass::of(status).is_error() && !StatusClass::Redirect.contains(status);
    let creates = status == 201
        || (is_uuid(value) && may_have_succeeded && subject.is_some_and(|name| name.ends_with(b"s")));
    let names_subject = subject.and_then(noun).is_some_and(|subject| name.nouns.contains(&subject));
    creates && name.class() == Some(KeyClass::Id) && (names_subject || name.nouns == ["request"])
}

/// If the node is a timestamp close to `now`, returns its offset in milliseconds.
fn offset(node: &Value, context: &NodeContext, now: i64) -> Option<i64> {
    let offset = time::parse(node)?.checked_sub(now)?;
    // A plain number could also be an ID, so it needs a time-related name or must be very close.
    let is_number = Value::number(&node.bytes()).is_some();
    let last_word = || words(context.keys().next()?).pop();
    let is_time = !is_number || last_word().is_some_and(|word| is_among(word, TIME_WORDS));
    let near = if is_time { NEAR_MS } else { DAY_MS };
    (offset.unsigned_abs() <= near).then_some(offset)
}
