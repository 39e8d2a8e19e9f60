//! Tells shared helpers by their names. `must`, `writeJSON` and `log_error` say how a failure is handled and
//! nothing of what failed, so a fault is never theirs.

use spanfuzz_ir::name::words;

/// Sorted, for the search.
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

/// A name of only these is as likely a handler's.
#[rustfmt::skip]
const VAGUE: &[&str] = &[
    "access", "api", "arg", "argument", "code", "condition", "do", "handle", "header", "http", "message",
    "new", "on", "param", "parameter", "report", "request", "server", "state", "status", "text",
];

/// Whether a function, as a stack or an edge key names it, only reports or raises errors for its callers.
pub fn is_helper(function: &str) -> bool {
    let name = own_name(function);
    let words = words(name.as_bytes());
    let is_about_errors = words.last().is_some_and(|word| word == "err" || word == "error");
    let is_logging = words.len() > 2 && words[0] == "log";
    is_about_errors || is_logging || (is_generic(name) && !words.iter().all(|word| VAGUE.contains(&&**word)))
}

/// The same, for a name that leaves no doubt: `write` may be a helper's or a worker's, but not `logError`.
pub fn is_error_helper(function: &str) -> bool {
    let is_telling =
        |word: &String| ["check", "err", "fail", "log", "must"].iter().any(|it| word.starts_with(it));
    is_helper(function) && words(own_name(function).as_bytes()).iter().any(is_telling)
}

/// Whether a function or a file is named as one that every request passes through.
pub fn is_middleware(name: &str) -> bool {
    const LAYERS: [&str; 6] = ["advice", "interceptor", "interceptors", "layer", "middleware", "middlewares"];
    name.ends_with("doFilter") || words(name.as_bytes()).iter().any(|word| LAYERS.contains(&&**word))
}

pub fn is_generic(name: &str) -> bool {
    words(name.as_bytes()).iter().all(|word| GENERIC.binary_search(&&**word).is_ok())
}

/// The function without its package or type. A closure has the name of the function that it stands in.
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
    fn a_helper_is_known_in_each_language() {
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
