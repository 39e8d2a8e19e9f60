//! Infers the meaning of a value from the names around it. The value `1` matches many things by chance, but the `id`
//! in the response to `POST /orders`, an `order_id` field and the segment after `/orders/` all mean the same thing.

use spanfuzz_api::names::{self, Name};
use spanfuzz_ir::Text;
use spanfuzz_ir::http::Request;
use spanfuzz_ir::name::words;

use super::context::NodeContext;

pub struct Usage {
    /// The field's name. If it has no noun, it takes the nouns of the enclosing field and the request's path.
    pub name: Name,
    /// Whether the nouns come from the request's path, which means that the value belongs to the requested object.
    pub of_subject: bool,
}

impl Usage {
    /// Infers the usage of a node in this request or in its response.
    pub fn of(context: &NodeContext, request: &Request) -> Self {
        if let Some(before) = context.previous_segment() {
            let nouns = names::noun(&before.bytes()).into_iter().collect();
            return Self { name: Name { nouns, key: names::key_word("id") }, of_subject: false };
        }
        let mut keys = context.keys();
        let field = keys.next().cloned().unwrap_or_default();
        let mut name = Name::with_tokens(&field);
        // Only the last noun gives the type of object, such as `account` in `target_account_id`.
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
