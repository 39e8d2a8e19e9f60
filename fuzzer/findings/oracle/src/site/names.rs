//! Recognises shared helpers by their names. `must`, `writeJSON` and `log_error` say how a failure is handled but not
//! what failed, so they are never the site of a fault.

use spanfuzz_ir::name::words;

/// Words that say nothing about a service's domain. The list is sorted for binary search.
#[rustfmt::skip]
const GENERIC: &[&str] = &[
    "abort", "access", "and", "answer", "api", "arg", "argument", "assert", "bad", "bail", "check", "code",
    "condition", "die", "do", "encode", "ensure", "err", "error", "errorf", "exception", "expect", "fail",
    "failed", "failf", "failure", "fatal", "fatalf", "fault", "handle", "header", "http", "if", "internal",
    "into", "json", "log", "logf", "logger", "logging", "message", "middleware", "must", "new", "nil",
    "non", "not", "null", "on", "or", "panic", "param", "parameter", "problem", "raise", "recover",
    "recovering", "recovery", "refuse", "reject", "render", "reply", "report", "request", "require",
    "respond", "response", "result", "rethrow", "send", "server", "state", "status", "system", "text",
    "that", "throw", "true", "unchecked", "unknown", "unless", "unwrap", "with", "write",
];

/// A name that has only these words is just as likely to be a handler.
#[rustfmt::skip]
const AMBIGUOUS: &[&str] = &[
    "access", "api", "arg", "argument", "code", "condition", "do", "handle", "header", "http", "message",
    "new", "on", "param", "parameter", "report", "request", "server", "state", "status", "text",
];

/// Returns whether a function, named as in a stack or an edge key, only reports or raises errors for its callers.
pub fn is_helper(function: &str) -> bool {
    let name = own_name(function);
    let words = words(name.as_bytes());
    let is_about_errors = words.last().is_some_and(|word| word == "err" || word == "error");
    let is_logging = words.len() > 2 && words[0] == "log";
    is_about_errors
        || is_logging
        || (is_generic(name) && !words.iter().all(|word| AMBIGUOUS.contains(&&**word)))
}

/// A stricter [`is_helper`], for unambiguous names. `write` may be a helper or do real work, but `logError` is a
/// helper.
pub fn is_error_helper(function: &str) -> bool {
    let is_error_word =
        |word: &String| ["check", "err", "fail", "log", "must"].iter().any(|it| word.starts_with(it));
    is_helper(function) && words(own_name(function).as_bytes()).iter().any(is_error_word)
}

/// Returns whether the name of a function or a file suggests that every request passes through it.
pub fn is_middleware(name: &str) -> bool {
    const LAYERS: [&str; 6] = ["advice", "interceptor", "interceptors", "layer", "middleware", "middlewares"];
    name.ends_with("doFilter") || words(name.as_bytes()).iter().any(|word| LAYERS.contains(&&**word))
}

pub fn is_generic(name: &str) -> bool {
    words(name.as_bytes()).iter().all(|word| GENERIC.binary_search(&&**word).is_ok())
}

/// Returns the function's name without its package or type. A closure gets the name of its enclosing function.
fn own_name(function: &str) -> &str {
    let parts =
        function.rsplit(['.', ':', '$']).map(|part| part.split(['(', '<', '[']).next().unwrap_or_default());
    let is_name = |part: &&str| {
        let rest = part.strip_prefix("func").unwrap_or(part);
        part.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && !rest.bytes().all(|byte| byte.is_ascii_digit())
    };
    parts.into_iter().find(is_name).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_helper_is_recognised_in_each_language() {
        assert!(GENERIC.is_sorted());
        for name in [
            "main.must",
            "(*API).writeJSONError",
            "logging.func1.2",
            "app.Checks.checkNotNull",
            "<app::Trouble as axum::response::IntoResponse>::into_response",
            "app::storage_error::{{closure}}",
        ] {
            assert!(is_helper(name), "{name}");
        }
        for name in [
            "main.func1",
            "checkQuantity",
            "app.Errors.list",
            "handleStatus",
            "Handler.handle",
            "writeFile",
            "",
        ] {
            assert!(!is_helper(name), "{name}");
        }
    }
}
