//! Grafted into regex: the agent sees each text that does not match.

mod require;

/// A search that starts later is for a further match, and the last of those always fails.
pub(crate) fn missed(regex: &crate::Regex, text: &str, start: usize) {
    if start == 0 {
        require::require(require::PATTERN, &text, &regex.as_str());
    }
}
