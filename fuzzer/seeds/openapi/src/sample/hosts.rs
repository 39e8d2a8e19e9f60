//! Replaces real hosts in generated values. Examples often name real hosts, and a service may connect to them.

use std::net::{Ipv4Addr, Ipv6Addr};

use spanfuzz_ir::host;
use spanfuzz_ir::name::is_among;

const HOST: &str = "example.test";

/// Reserved for documentation by RFC 5737 and RFC 3849.
const IPV4: &str = "192.0.2.1";
const IPV6: &str = "2001:db8::1";

/// Without other evidence, a dotted word counts as a host only if it has one of these endings.
const ENDINGS: &str = "ai app au biz br ca cloud cn co com corp de dev edu eu fr gov info internal io jp lan \
                       local me net nl org ru svc tv uk us xyz";

/// Replaces every host in the text with a reserved one. `is_host` is set if the field is meant to contain a host.
pub fn with_reserved_hosts(text: &str, is_host: bool) -> String {
    if text.contains(|c: char| c.is_ascii_hexdigit()) && text.parse::<Ipv6Addr>().is_ok() {
        return IPV6.into();
    }
    let (mut safe, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(first) = rest.chars().next() {
        let is_authority = safe == "//" || safe.ends_with("://") || safe.ends_with("%2F%2F");
        let ends = |c: char| {
            if is_authority {
                c.is_whitespace() || "/?#\"'<>\\%".contains(c)
            } else {
                !c.is_alphanumeric() && c != '.' && c != '-'
            }
        };
        let (word, after) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
        if word.is_empty() {
            let escape = rest.get(..3).filter(|it| it.starts_with('%') && it.is_ascii());
            let (gap, after) = rest.split_at(escape.map_or(first.len_utf8(), str::len));
            safe += gap;
            rest = after;
            continue;
        }
        let name = word.trim_end_matches('.').to_ascii_lowercase();
        let ending = name.rsplit_once('.').map(|(_, ending)| ending);
        let is_named = is_authority
            || name == "localhost"
            || (is_host && safe.is_empty())
            || ending.is_some_and(|ending| safe.ends_with('@') || is_among(ending, ENDINGS));
        safe += match name.parse::<Ipv4Addr>() {
            Ok(_) => IPV4,
            Err(_) if is_named && !is_reserved(&name) => HOST,
            Err(_) => word,
        };
        rest = after;
    }
    safe
}

fn is_reserved(authority: &str) -> bool {
    let name = authority.split_once(':').map_or(authority, |(name, _)| name);
    !authority.contains('@') && host::is_reserved(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_host_becomes_a_reserved_one() {
        for (given, safe) in [
            ("https://hooks.acme.io:8443/a.png?b=c", "https://example.test/a.png?b=c"),
            ("amqp://ada:pw@broker/", "amqp://example.test/"),
            ("http://example.com@intranet/", "http://example.test/"),
            ("http://[::1]/", "http://example.test/"),
            ("a?to=https%3A%2F%2Fintranet%2Fb", "a?to=https%3A%2F%2Fexample.test%2Fb"),
            ("Ada <ada@acme.museum>", "Ada <ada@example.test>"),
            ("see api.acme.com or 10.0.0.8:80", "see example.test or 192.0.2.1:80"),
            ("fe80::1", IPV6),
        ] {
            assert_eq!(with_reserved_hosts(given, false), safe);
        }
        assert_eq!(with_reserved_hosts("db-1:5432", true), "example.test:5432");
        for plain in ["ada@example.com", "http://example.test:8080", "photo.png", "1.2.3", "10:30", "5% é"] {
            assert_eq!(with_reserved_hosts(plain, false), plain);
        }
    }
}
