//! What a value is used for, going by the names around it. A `1` matches many things by chance, but the `id` in the
//! response to `POST /orders`, an `order_id` and the segment after `/orders/` all mean the same.

use spanfuzz_api::names::{self, Name};
use spanfuzz_ir::Text;
use spanfuzz_ir::http::Request;
use spanfuzz_ir::name::words;

use super::trail::Trail;

pub struct Usage {
    /// The name of its field. If that has no noun, it gets those of the fields around it and of the request's path.
    pub name: Name,
    /// Whether the nouns come from the request's path, so that it belongs to the object that was asked about.
    pub of_subject: bool,
}

impl Usage {
    /// The usage of a node in this request, or in the response to it.
    pub fn of(trail: &Trail, request: &Request) -> Self {
        if let Some(before) = trail.after_segment() {
            let nouns = names::noun(&before.bytes()).into_iter().collect();
            return Self { name: Name { nouns, key: names::key_word("id") }, of_subject: false };
        }
        let mut keys = trail.keys();
        let field = keys.next().cloned().unwrap_or_default();
        let mut name = Name::with_tokens(&field);
        // Only the last noun says what the thing is: `account` in `target_account_id`.
        name.nouns.drain(..name.nouns.len().saturating_sub(1));
        // A `username` may belong to an account as well as to a user.
        let is_one_word = words(&field).len() == 1;
        if name.key.is_none() || (!name.nouns.is_empty() && !is_one_word) {
            return Self { name, of_subject: false };
        }
        let owner = keys.next().map(without_namespace);
        let of_subject = owner.is_none_or(|owner| str::from_utf8(owner).is_ok_and(names::is_wrapper));
        name.nouns.extend(owner.and_then(names::noun));
        if of_subject {
            name.nouns.extend(names::subject(request.path()).and_then(names::noun));
        }
        Self { name, of_subject }
    }
}

fn without_namespace(key: &Text) -> &[u8] {
    key.rsplit(|byte| b":.".contains(byte)).next().unwrap_or_default()
}
