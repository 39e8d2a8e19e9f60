//! Reads the verb that an RPC-style request has in its body: JSON-RPC, GraphQL or `{"action": …}`.
//!
//! The guard treats each verb as an operation of its own, so what the seeds allow for one allows nothing for another.

use spanfuzz_api::{Effect, OperationInfo};
use spanfuzz_ir::{Part, Text};

use crate::input::Input;
use crate::permissions::{Fact, SeedPermissions};
use crate::value::is_text;

/// Whether a field is in a place where a verb may be.
pub fn may_be_verb(input: &Input) -> bool {
    input.depth == 1 && input.part != Part::Path && is_text(&input.value)
}

/// Whether a field's name or its value suggests that it is the verb.
pub fn looks_like_verb(input: &Input) -> bool {
    may_be_verb(input)
        && (input.key.is_some_and(|key| key.is_verb) || graphql(&input.value.bytes()).is_some())
}

/// Returns the operation that a request's verb makes of `operation`, or `None` if the seeds show no verb for it.
pub fn operation_of(
    operation: &OperationInfo,
    inputs: &[Input],
    permissions: &SeedPermissions,
) -> Option<OperationInfo> {
    let is_verb =
        |input: &&Input| input.depth == 1 && permissions.contains(Fact::VerbField(operation, input.place));
    if !permissions.contains(Fact::HasVerb(operation)) {
        return None;
    }
    let (mut verbs, mut hash) = (Vec::<Text>::new(), 0_u64);
    for input in inputs.iter().filter(is_verb) {
        verbs.push(input.value.to_text());
        hash = hash.wrapping_add(input.hash_with(&input.value));
    }
    let whole = verbs.iter().map(|verb| &**verb).collect::<Vec<_>>().join(&b'\n');
    Some(match verbs.iter().find_map(|verb| graphql(verb)) {
        Some(GraphQl::Query) if memchr::memmem::find(&whole, b"mutation").is_none() => {
            operation.with_verb(hash, b"", Some(Effect::Read))
        }
        Some(GraphQl::Mutation { field }) => operation.with_verb(hash, field, None),
        Some(GraphQl::Query) | None => operation.with_verb(hash, &whole, None),
    })
}

enum GraphQl<'a> {
    /// By GraphQL's specification, a query changes nothing.
    Query,
    Mutation {
        field: &'a [u8],
    },
}

fn graphql(text: &[u8]) -> Option<GraphQl<'_>> {
    let text = text.trim_ascii();
    let (head, selection) = text.split_at(memchr::memchr(b'{', text)?);
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let field = selection[1..].trim_ascii_start().split(|byte| !is_in_name(byte)).next()?;
    if field.is_empty() || !text.ends_with(b"}") {
        return None;
    }
    match head.split(|byte| !is_in_name(byte)).next()? {
        b"mutation" => Some(GraphQl::Mutation { field }),
        b"query" | b"fragment" => Some(GraphQl::Query),
        // `{name}` alone is more likely a template.
        b"" if head.is_empty() && selection[1..].contains(&b'{') => Some(GraphQl::Query),
        _ => None,
    }
}
