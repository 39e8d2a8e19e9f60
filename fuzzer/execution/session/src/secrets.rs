//! What the session counts as secret, beside the values that the user names.

pub use spanfuzz_redact::Secrets;

/// A shorter cookie is assumed to be a preference and not a secret, unless the user names it.
pub const SHORTEST_SECRET_COOKIE: usize = 12;
