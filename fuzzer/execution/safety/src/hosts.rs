//! Finds the hosts that a value could make a service connect to, reading it as the most lenient URL parser would.

use std::net::{Ipv4Addr, Ipv6Addr};

use spanfuzz_ir::Codec;
use spanfuzz_ir::host::{is_reserved, is_under};

/// Browsers read `http:host` and `http:\host` as URLs too.
const LENIENT_SCHEMES: [&[u8]; 5] = [b"http", b"https", b"ftp", b"ws", b"wss"];

/// How many layers of encoding are removed from a text.
const MAX_LAYERS: usize = 3;

/// A longer text in Base64 is not decoded.
const MAX_DECODED: usize = 8 << 10;

/// Adds the hosts that are neither loopback nor reserved to `found`, in lower case and without their ports.
pub fn find(text: &[u8], found: &mut Vec<String>) {
    // The namespace that every SVG image declares is only a name.
    let text = text.strip_prefix(br#"<svg xmlns="http://www.w3.org/2000/svg""#).unwrap_or(text);
    if text.len() >= 5 {
        search(text, MAX_LAYERS, found);
    }
}

/// Like [`find`], for a field such as `host` whose value needs no scheme.
pub fn find_bare(text: &[u8], found: &mut Vec<String>) {
    let name = text.split(|byte| b":/".contains(byte)).next().unwrap_or_default();
    if name.contains(&b'.') && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(byte)) {
        add_host(name, found);
    }
}

fn search(text: &[u8], layers: usize, found: &mut Vec<String>) {
    if let [b'/' | b'\\', b'/' | b'\\', rest @ ..] = text
        && rest.split(|&byte| byte == b'/').next().is_some_and(|name| name.contains(&b'.'))
    {
        search_authority(rest, found);
    }
    let mut is_escaped = false;
    for index in memchr::memchr2_iter(b':', b'%', text) {
        let (before, after) = (&text[..index], &text[index + 1..]);
        if text[index] == b'%' {
            is_escaped |= matches!(after, [b'3', b'a' | b'A', ..] | [b'2', b'5' | b'f' | b'F', ..]);
            continue;
        }
        let ends_in =
            |scheme: &&[u8]| before[index.saturating_sub(scheme.len())..].eq_ignore_ascii_case(scheme);
        if LENIENT_SCHEMES.iter().any(ends_in) {
            let slashes = after.iter().take_while(|byte| b"/\\\t\r\n".contains(byte)).count();
            search_authority(&after[slashes..], found);
        } else if let Some(rest) = after.strip_prefix(b"//").or_else(|| after.strip_prefix(br"\/\/")) {
            search_authority(rest, found);
        }
    }
    if layers == 0 || !(is_escaped || may_be_url_in_base64(text)) {
        return;
    }
    let codec = if is_escaped { Codec::Percent } else { Codec::Base64 { url_safe: false, padded: false } };
    if let Some(inner) = codec.decode(text) {
        search(&inner.bytes(), layers - 1, found);
    }
}

/// Whether the text contains one of the three ways in which Base64 encodes `://`.
fn may_be_url_in_base64(text: &[u8]) -> bool {
    (12..=MAX_DECODED).contains(&text.len())
        && memchr::memchr2_iter(b'v', b'L', text).any(|index| {
            matches!(text[..=index], [.., b'i', b'8', b'v'] | [.., b'o', b'v', b'L'] | [.., b'6', b'L'])
        })
}

fn search_authority(rest: &[u8], found: &mut Vec<String>) {
    let authority =
        rest[..rest.len().min(MAX_DECODED)].split(|byte| b"/?#".contains(byte)).next().unwrap_or_default();
    // Parsers differ in whether `a\@b` and `a @b` lead to a or to b.
    let first = authority.split(|byte| b"\\\"'<> ".contains(byte)).next().unwrap_or_default();
    let readings: &[&[u8]] = if authority.contains(&b'@') { &[first, authority] } else { &[first] };
    for part in readings {
        let host = part.rsplit(|&byte| byte == b'@').next().unwrap_or_default();
        let end = if host.starts_with(b"[") { b']' } else { b':' };
        let host = host.strip_prefix(b"[").unwrap_or(host);
        add_host(host.split(|&byte| byte == end).next().unwrap_or_default(), found);
    }
}

fn add_host(host: &[u8], found: &mut Vec<String>) {
    let host = String::from_utf8_lossy(host.trim_ascii()).to_ascii_lowercase();
    let host = host.trim_end_matches('.');
    if !is_harmless(host) && found.last().is_none_or(|last| last != host) {
        found.push(host.into());
    }
}

fn is_harmless(host: &str) -> bool {
    host.is_empty()
        || is_reserved(host)
        || host == "localhost"
        || is_under(host, "localhost")
        || host.parse::<Ipv4Addr>().is_ok_and(|it| it.is_loopback() || it.is_documentation())
        || host.parse::<Ipv6Addr>().is_ok_and(|it| it.is_loopback() || it.segments()[..2] == [0x2001, 0xdb8])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(text: &[u8]) -> Vec<String> {
        let mut found = Vec::new();
        find(text, &mut found);
        found
    }

    #[test]
    fn every_spelling_of_a_host_is_found() {
        for url in [
            "see HTTP://Intranet.corp:80/a",
            "http:intranet.corp",
            r"https:\\intranet.corp\a",
            "//intranet.corp/a",
            "amqp://ada:word@intranet.corp",
            r"http://example.test\@intranet.corp/",
            r"http://intranet.corp\@example.test/",
            r#"{"to":"redis:\/\/intranet.corp"}"#,
            "to=http%253A%252F%252Fintranet.corp",
            "aHR0cDovL2ludHJhbmV0LmNvcnAv",
        ] {
            assert_eq!(hosts(url.as_bytes()), ["intranet.corp"], "{url}");
        }
        assert_eq!(hosts(b"http://[fd00::1]:80/ http://example.com.corp"), ["fd00::1", "example.com.corp"]);
    }

    #[test]
    fn loopback_and_reserved_names_are_harmless() {
        for text in
            ["http://127.0.0.9:1", "ws://[::1]/", "https://a.example.org", "file:///etc/x", "10:30", "a//b"]
        {
            assert_eq!(hosts(text.as_bytes()), [""; 0], "{text}");
        }
    }

    #[test]
    fn random_text_never_gives_an_empty_host() {
        let pieces = ["http", ":", "/", "\\", "@", "[", "]", "%", "%3A", "%25", ".", "6L", "é", "a"];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(..12)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            assert!(hosts(text.as_bytes()).iter().all(|host| !host.is_empty()));
        }
    }
}
