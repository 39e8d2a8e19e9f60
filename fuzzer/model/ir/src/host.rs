//! Host names that lead nowhere, so that a service may safely be given one.

/// Reserved by RFC 2606. Without a name before it, a bare word may be a host on the local network.
const TOP_LEVELS: [&str; 3] = ["test", "example", "invalid"];
const DOMAINS: [&str; 3] = ["example.com", "example.net", "example.org"];

/// Whether a name, in lower case and without a port, is reserved for tests and examples.
pub fn is_reserved(host: &str) -> bool {
    DOMAINS.contains(&host) || TOP_LEVELS.iter().chain(&DOMAINS).any(|domain| is_under(host, domain))
}

/// Whether a name lies below a domain, however it is parsed: `victim\0.test` may be cut short, so it does not.
pub fn is_under(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'))
        && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_only_resembles_a_reserved_one_is_not() {
        for host in ["shop.test", "a.b.invalid", "example.com", "api.example.org"] {
            assert!(is_reserved(host), "{host}");
        }
        for host in ["test", "latest", "myexample.com", "example.com.corp", "corp\0.test", "corp#.test"] {
            assert!(!is_reserved(host), "{host}");
        }
    }
}
