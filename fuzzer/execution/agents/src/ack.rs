//! The header by which an agent acknowledges a tagged request.

/// Returns the IDs of the spans that a response's headers announce. A proxy may have joined several in one header.
pub fn acknowledged<'a>(headers: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Vec<u64> {
    let values =
        headers.filter(|(name, _)| name.eq_ignore_ascii_case(b"spanfuzz-ack")).map(|(_, value)| value);
    let items = values.flat_map(|value| value.split(|&byte| byte == b','));
    items.filter_map(|item| u64::from_str_radix(str::from_utf8(item).ok()?.trim(), 16).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn acknowledgements_may_repeat_and_be_joined() {
        let headers =
            [("Spanfuzz-Ack", "0a, 0b"), ("etag", "0c"), ("spanfuzz-ack", "what"), ("spanfuzz-ack", "0d")];
        let headers = headers.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        assert_eq!(acknowledged(headers), [10, 11, 13]);
    }
}
