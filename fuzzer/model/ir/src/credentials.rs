//! Decides which names and values are credentials.
//!
//! A name is judged by its last word, so `access_token` is a credential while `token_type` and
//! `password_hint` are not.

use crate::name::{mentions, squashed, words};

const SECRET_ENDINGS: [&str; 26] = [
    "accesskey",
    "apikey",
    "appkey",
    "applicationkey",
    "authentication",
    "authkey",
    "authorization",
    "bearer",
    "clientassertion",
    "codeverifier",
    "credential",
    "credentials",
    "csrf",
    "functionskey",
    "jwt",
    "masterkey",
    "passcode",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "secretkey",
    "sessionkey",
    "subscriptionkey",
    "xsrf",
];

/// After one of these words, `token` means a position or a label, not a proof of identity.
const PLAIN_TOKENS: [&str; 11] = [
    "continuation",
    "cursor",
    "delta",
    "idempotency",
    "next",
    "page",
    "pagination",
    "prev",
    "previous",
    "skip",
    "sync",
];

/// Whether a field of a body or a form holds a credential.
pub fn is_secret_field(name: &[u8]) -> bool {
    let whole = squashed(name);
    let whole = whole.trim_end_matches(|last: char| last.is_ascii_digit());
    let whole = ["confirmation", "confirm", "repeat", "again"]
        .iter()
        .find_map(|repeated| whole.strip_suffix(repeated))
        .unwrap_or(whole);
    if let Some(kind) = whole.strip_suffix("token") {
        return !PLAIN_TOKENS.iter().any(|plain| kind.ends_with(plain));
    }
    SECRET_ENDINGS.iter().any(|ending| whole.ends_with(ending))
        || whole.ends_with("pwd")
        || matches!(
            whole,
            "auth" | "pass" | "pw" | "otp" | "totp" | "jsessionid" | "phpsessid" | "samlresponse"
        )
}

/// Whether a field of a configured login request holds a credential. This test is wider than [`is_secret_field`],
/// because most fields of a login are secret, and masking one too many does not affect fuzzing.
pub fn is_secret_login_field(name: &[u8]) -> bool {
    mentions(name, &["pass", "pw", "secret", "key", "token", "otp"]) || is_secret_field(name)
}

/// Whether a field of a login request identifies the user or the client. Services repeat such values in ordinary data.
pub fn is_identity_field(name: &[u8]) -> bool {
    mentions(name, &["user", "name", "mail", "login", "client", "scope"])
}

/// Whether a request or response header holds a credential. Cookies are judged one by one.
pub fn is_secret_header(name: &[u8]) -> bool {
    let words = words(name);
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    match words[..] {
        ["access", "control", ..] | ["sec", ..] => false,
        [.., "idempotency" | "idempotent" | "partition" | "cache" | "routing" | "shard", "key"] => false,
        [.., "key" | "auth" | "session" | "signature" | "token" | "assertion"] | [.., "session", "id"] => {
            !words.iter().any(|word| PLAIN_TOKENS.contains(word))
        }
        _ => is_secret_field(name),
    }
}

/// Whether a query parameter holds a credential. A vague name such as `key` counts only if the value looks random.
pub fn is_secret_parameter(name: &[u8], value: &[u8]) -> bool {
    let vague_names =
        ["key", "code", "sig", "signature", "xamzsignature", "sid", "session", "sessionid", "ticket"];
    is_secret_field(name) || (looks_random(value) && vague_names.contains(&squashed(name).as_str()))
}

/// Whether a cookie's name says that it holds a credential.
pub fn is_secret_cookie(name: &[u8]) -> bool {
    let whole = squashed(name);
    ["sess", "token", "csrf", "xsrf", "jwt", "remember", "login", "loggedin", "identity", "aspnet", "oauth"]
        .iter()
        .any(|part| whole.contains(part))
        || whole.ends_with("sid")
        || words(name).iter().any(|word| matches!(word.as_str(), "auth" | "sso" | "key"))
        || is_secret_field(name)
}

/// Whether a value is long and mixed enough to be a token. A cookie with such a value is a credential
/// whatever its name.
pub fn looks_random(value: &[u8]) -> bool {
    value.len() >= 16
        && value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~+/=%:|".contains(byte))
        && value.iter().any(u8::is_ascii_digit)
        && value.iter().any(u8::is_ascii_alphabetic)
}

/// Whether a value is a credential by its form alone: a JSON Web Token.
pub fn is_secret_value(value: &[u8]) -> bool {
    value.starts_with(b"eyJ")
        && value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.=".contains(byte))
        && matches!(value.iter().filter(|&&byte| byte == b'.').count(), 2 | 4)
}

/// Splits `Bearer abc` into `Bearer ` and `abc`. If there is no known scheme, the first part is empty.
pub fn split_scheme(value: &[u8]) -> (&[u8], &[u8]) {
    let schemes =
        ["Bearer ", "Basic ", "Token ", "JWT ", "Digest ", "ApiKey ", "OAuth ", "DPoP ", "Negotiate "];
    let is_prefix = |scheme: &&&str| {
        value.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme.as_bytes()))
    };
    value.split_at(schemes.iter().find(is_prefix).map_or(0, |scheme| scheme.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_classified(is_secret: fn(&[u8]) -> bool, secret: &str, plain: &str) {
        for name in secret.split(' ') {
            assert!(is_secret(name.as_bytes()), "{name}");
        }
        for name in plain.split(' ') {
            assert!(!is_secret(name.as_bytes()), "{name}");
        }
    }

    #[test]
    fn credentials_are_distinguished_from_similar_names() {
        assert_classified(
            is_secret_field,
            "password user[password] password_confirmation password2 accessToken client_secret api_key pwd",
            "author token_type nextPageToken max_tokens passenger bypass secretary key session_id password_hint",
        );
        assert_classified(
            is_secret_header,
            "Authorization Proxy-Authorization X-API-Key apikey X-Auth-Token X-CSRFToken X-Session-Id",
            "Idempotency-Key X-Request-Id X-Author Access-Control-Allow-Credentials X-Continuation-Token",
        );
        assert_classified(
            is_secret_cookie,
            "JSESSIONID connect.sid _app_session XSRF-TOKEN auth",
            "theme author sidebar",
        );
        assert!(is_secret_parameter(b"key", b"AIzaSyA1234567890abcdef"));
        assert!(!is_secret_parameter(b"key", b"colour"));
    }
}
