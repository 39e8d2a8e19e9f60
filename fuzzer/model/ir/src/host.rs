//! Recognises reserved host names. They belong to no real service, so it is safe to send them to a target.

/// These are reserved by RFC 2606. They count only as a suffix, because a single word may name a host on the local
/// network.
const TOP_LEVELS: [&str; 3] = ["test", "example", "invalid"];
const DOMAINS: [&str; 3] = ["example.com", "example.net", "example.org"];

/// Whether a name, in lower case and without a port, is reserved for tests and examples.
pub fn is_reserved(host: &str) -> bool {
    DOMAINS.contains(&host) || TOP_LEVELS.iter().chain(&DOMAINS).any(|domain| is_under(host, domain))
}

/// Whether a name is a subdomain of `domain` for every parser. `victim\0.test` is not, because a parser may stop at
/// the NUL.
pub fn is_under(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'))
        && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn similar_names_are_not_reserved() {
        for host in ["shop.test", "a.b.invalid", "example.com", "api.example.org"] {
            assert!(is_reserved(host), "{host}");
        }
        for host in ["test", "latest", "myexample.com", "example.com.corp", "corp\0.test", "corp#.test"] {
            assert!(!is_reserved(host), "{host}");
        }
    }
}
