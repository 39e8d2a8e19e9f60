//! Finds the mail addresses and phone numbers in a value, and replaces them by ones that reach nobody.

use std::ops::Range;

use spanfuzz_ir::host::is_reserved;

const RESERVED_DOMAIN: &[u8] = b"example.com";

/// The numbers 555-0100 to 555-0199 are reserved for fiction in every North American area. Test data often uses them
/// too, so we take only the last one.
const RESERVED_LINE: &[u8] = b"5550199";

/// The shortest and the longest phone numbers, in digits.
const PHONE_DIGITS: Range<usize> = 7..16;

/// Returns the text with a reserved domain in each address that `is_allowed` rejects, or `None` if there is none.
pub fn without_addresses(text: &[u8], mut is_allowed: impl FnMut(&[u8]) -> bool) -> Option<Vec<u8>> {
    let (mut result, mut copied) = (Vec::new(), 0);
    for at in memchr::memchr_iter(b'@', text) {
        if let Some(address) = address_around(text, at)
            && !is_allowed(&text[address.clone()].to_ascii_lowercase())
        {
            result.extend_from_slice(&text[copied..=at]);
            result.extend_from_slice(RESERVED_DOMAIN);
            copied = address.end;
        }
    }
    if copied == 0 {
        return None;
    }
    result.extend_from_slice(&text[copied..]);
    Some(result)
}

/// Returns the range of the address whose `@` is at this index, unless its domain is reserved.
fn address_around(text: &[u8], at: usize) -> Option<Range<usize>> {
    let is_in_domain = |byte: &&u8| byte.is_ascii_alphanumeric() || b".-_".contains(byte) || !byte.is_ascii();
    let is_in_name = |byte: &&u8| is_in_domain(byte) || b"+'".contains(byte);
    let start = at - text[..at].iter().rev().take_while(is_in_name).count();
    let length = text[at + 1..].iter().take_while(is_in_domain).count();
    let domain = String::from_utf8_lossy(&text[at + 1..at + 1 + length]).to_ascii_lowercase();
    let domain = domain.trim_end_matches('.');
    let (_, top_level) = domain.rsplit_once('.')?;
    // The rule for hosts covers the user name in a URL. `name@1.2` is a version.
    let word = text[..at].rsplit(|byte| b" \"'<>?&=,".contains(byte)).next().unwrap_or_default();
    let is_in_url = word.windows(3).any(|it| it == b"://");
    let is_address =
        at > 0 && !is_in_url && top_level.starts_with(char::is_alphabetic) && !is_reserved(domain);
    is_address.then_some(start..at + 1 + length)
}

/// Returns the digits of a value that may be a phone number. Without a `+`, only a field for one has it.
pub fn phone_digits(text: &[u8], is_phone_field: bool) -> Option<Vec<u8>> {
    let text = text.trim_ascii();
    let number = text.strip_prefix(b"tel:").unwrap_or(text);
    let is_international = matches!(number, [b'+', b'1'..=b'9', rest @ ..]
        if rest.iter().all(|byte| byte.is_ascii_digit() || b" -.()/".contains(byte)));
    if !is_international && !is_phone_field {
        return None;
    }
    // A service may ignore everything but the digits.
    let digits: Vec<u8> = number.iter().copied().filter(u8::is_ascii_digit).collect();
    let is_ours = matches!(digits.len(), 10 | 11) && digits.ends_with(RESERVED_LINE);
    (PHONE_DIGITS.contains(&digits.len()) && !is_ours).then_some(digits)
}

/// Returns a reserved number that has a `+` if `like` has one.
pub fn reserved_phone(like: &[u8], nonce: u64) -> Vec<u8> {
    let prefix = if like.contains(&b'+') { "+1" } else { "" };
    [format!("{prefix}{}", 200 + nonce % 800).as_bytes(), RESERVED_LINE].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replaced(text: &str) -> Option<String> {
        without_addresses(text.as_bytes(), |address| address == b"qa@corp.io")
            .map(|it| String::from_utf8(it).unwrap())
    }

    #[test]
    fn only_addresses_that_may_reach_a_stranger_change() {
        assert_eq!(replaced("Ada <ada@corp.io>, QA@corp.io").unwrap(), "Ada <ada@example.com>, QA@corp.io");
        for text in
            ["a@example.com.corp", "a@example.comé", "xqa@corp.io", "mailto:a@corp.io", "\"a b\"@corp.io"]
        {
            assert!(replaced(text).unwrap().ends_with("@example.com"), "{text}");
        }
        for text in
            ["a@shop.test", "left-pad@1.3.0", "amqp://ada@queue.corp", "@corp.io", "a@b", "a@example.org."]
        {
            assert_eq!(replaced(text), None, "{text}");
        }
    }

    #[test]
    fn a_replacement_needs_no_second_one() {
        let pieces = ["a", "@", ".", "io", "://", " ", "é", "example.com", "-"];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(..12)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            assert_eq!(replaced(&text).and_then(|once| replaced(&once)), None, "{text}");
            let phone = reserved_phone(text.as_bytes(), rng.u64(..));
            assert_eq!(phone_digits(&phone, true), None);
        }
    }

    #[test]
    fn a_national_number_counts_only_in_a_field_for_one() {
        assert_eq!(phone_digits(b"+44 20 7946-0018", false).unwrap(), b"442079460018");
        assert!(phone_digits(b"020 7946 0018", true).is_some());
        for text in ["020 7946 0018", "+1", "+1e300000000", "2027-01-03"] {
            assert_eq!(phone_digits(text.as_bytes(), false), None, "{text}");
        }
    }
}
