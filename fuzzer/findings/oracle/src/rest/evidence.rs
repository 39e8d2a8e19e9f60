//! What an answer proves. A status proves little: correct services answer 200 with an empty list for an object that
//! is not there, and 204 to a delete that found nothing.

use spanfuzz_ir::name::squashed;
use spanfuzz_ir::{Descend, Text, Value};

use super::call::RestCall;

/// Of one body. Two bodies are compared leaf by leaf.
const MAX_LEAVES: usize = 1024;

/// A plain value in a body.
#[derive(Clone)]
pub struct Leaf {
    /// The nearest key above it, in lower case and with no signs.
    pub key: String,
    pub value: Text,
}

/// A form sends as text what JSON answers as a number.
impl PartialEq for Leaf {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value && self.key == other.key
    }
}

impl Leaf {
    /// Whether it is what a field holds that was never set.
    pub fn is_blank(&self) -> bool {
        matches!(&*self.value, b"" | b"0" | b"false")
    }

    pub fn shown(&self) -> String {
        format!("{} = {:?}", self.key, self.value.to_string())
    }
}

pub fn leaves(tree: &Value) -> Vec<Leaf> {
    let mut leaves = Vec::new();
    tree.walk(|node, place| {
        let is_plain = matches!(node, Value::Text(_) | Value::Bool(_) | Value::Integer(_) | Value::Number(_));
        if let Some(key) = place.key.filter(|_| is_plain && leaves.len() < MAX_LEAVES) {
            leaves.push(Leaf { key: squashed(key), value: node.to_text() });
        }
        if leaves.len() < MAX_LEAVES { Descend::Yes } else { Descend::No }
    });
    leaves
}

/// A value by which an answer shows the object that `writers` have written, and not some other under the same ID.
/// `segment` is where the read names that object.
pub fn disclosed<'a>(read: &'a RestCall, segment: usize, writers: &[&RestCall]) -> Option<&'a Leaf> {
    let written: Vec<&Leaf> = writers.iter().flat_map(|writer| writer.sent()).collect();
    let (mut agreeing, mut keys): (Vec<&Leaf>, Vec<&str>) = Default::default();
    for leaf in read.answered().iter().filter(|leaf| !leaf.is_blank() && leaf.value != *"true") {
        if written.iter().any(|own| own.key == leaf.key) && !read.mentions(&leaf.value) {
            keys.push(&leaf.key);
            agreeing.extend(written.contains(&leaf).then_some(leaf));
        }
    }
    keys.sort_unstable();
    keys.dedup();
    if keys.is_empty() {
        // Nothing that was sent comes back, so all there is to go by is that the object is answered by its name.
        let is_whole = read.route.object() == Some(segment);
        let is_error = read.answered().iter().any(|leaf| leaf.key.starts_with("err") && !leaf.is_blank());
        return read.answered().iter().find(|leaf| is_whole && !is_error && leaf.value == read.path[segment]);
    }
    let agreed = keys.iter().filter(|key| agreeing.iter().any(|leaf| leaf.key == **key)).count();
    agreeing.into_iter().max_by_key(|leaf| leaf.value.len()).filter(|_| 2 * agreed > keys.len())
}

/// A value of the write's that a read has after it, and had not before.
pub fn landed<'a>(write: &'a RestCall, before: &RestCall, after: &RestCall) -> Option<&'a Leaf> {
    // A body that could not be decoded, or only in part, lacks nothing for certain.
    let is_known = (1..MAX_LEAVES).contains(&before.answered().len());
    let is_new = |leaf: &&Leaf| after.answered().contains(leaf) && !before.answered().contains(leaf);
    write.sent().iter().filter(|_| is_known && before.body() != after.body()).find(is_new)
}

/// The maker of an object, and the writes to it that the same user made before `end`.
pub fn writers<'a, 'b>(
    calls: &'a [RestCall<'b>],
    creator: usize,
    object: &[Text],
    end: usize,
) -> Vec<&'a RestCall<'b>> {
    let writes = |call: &&RestCall| {
        call.path.starts_with(object) && call.may_have_written() && call.has_scope_of(&calls[creator])
    };
    calls[creator + 1..end].iter().filter(writes).chain([&calls[creator]]).collect()
}
