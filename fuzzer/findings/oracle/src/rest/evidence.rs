//! What a response proves. Its status proves little: correct services return 200 with an empty list for a missing
//! object, and 204 for a delete that found nothing.

use spanfuzz_ir::Text;

use super::call::RestCall;
use super::leaf::{Leaf, MAX_LEAVES};

/// Returns a value which shows that `read` returned the object that `writers` wrote, and not another object with the
/// same ID. `segment` is the position of that ID in the path of the read.
pub fn leaked_value<'a>(read: &'a RestCall, segment: usize, writers: &[&RestCall]) -> Option<&'a Leaf> {
    let written: Vec<&Leaf> = writers.iter().flat_map(|writer| writer.sent()).collect();
    let mut matching: Vec<&Leaf> = Vec::new();
    let mut keys: Vec<&str> = Vec::new();
    for leaf in read.received().iter().filter(|leaf| !leaf.is_blank() && leaf.value != *"true") {
        if written.iter().any(|own| own.key == leaf.key) && !read.mentions(&leaf.value) {
            keys.push(&leaf.key);
            if written.contains(&leaf) {
                matching.push(leaf);
            }
        }
    }
    keys.sort_unstable();
    keys.dedup();
    if keys.is_empty() {
        // None of the written fields is returned, so the only possible evidence is the object's own ID in the
        // response.
        let is_whole = read.route.object() == Some(segment);
        let is_error = read.received().iter().any(|leaf| leaf.key.starts_with("err") && !leaf.is_blank());
        return read.received().iter().find(|leaf| is_whole && !is_error && leaf.value == read.path[segment]);
    }
    let matched = keys.iter().filter(|key| matching.iter().any(|leaf| leaf.key == **key)).count();
    if 2 * matched <= keys.len() {
        return None;
    }
    matching.into_iter().max_by_key(|leaf| leaf.value.len())
}

/// Returns a value that `write` sent, that `after` contains and that `before` did not.
pub fn applied_value<'a>(write: &'a RestCall, before: &RestCall, after: &RestCall) -> Option<&'a Leaf> {
    // If the earlier body was not decoded completely, it may have contained the value.
    if !(1..MAX_LEAVES).contains(&before.received().len()) || before.body() == after.body() {
        return None;
    }
    let is_new = |leaf: &&Leaf| after.received().contains(leaf) && !before.received().contains(leaf);
    write.sent().iter().find(is_new)
}

/// Returns the call that created an object, and the same user's writes to it before the position `end`.
pub fn writers<'a, 'b>(
    calls: &'a [RestCall<'b>],
    creator: usize,
    object: &[Text],
    end: usize,
) -> Vec<&'a RestCall<'b>> {
    let writes = |call: &&RestCall| {
        call.path.starts_with(object) && call.may_have_written() && call.has_same_scope(&calls[creator])
    };
    calls[creator + 1..end].iter().filter(writes).chain([&calls[creator]]).collect()
}
