//! Ranges of a text that are to be hidden.

use std::ops::Range;

use spanfuzz_ir::MASK;

pub type Span = Range<usize>;

/// Replaces each span with what `new` returns for its bytes. Spans that overlap or touch count as one. Returns `None`
/// if nothing changes.
pub fn replace(text: &[u8], spans: Vec<Span>, mut new: impl FnMut(&[u8]) -> Vec<u8>) -> Option<Vec<u8>> {
    if spans.is_empty() {
        return None;
    }
    let (mut result, mut done) = (Vec::new(), 0);
    for span in merged(spans) {
        result.extend_from_slice(&text[done..span.start]);
        done = span.end;
        result.extend(new(&text[span]));
    }
    result.extend_from_slice(&text[done..]);
    (result != text).then_some(result)
}

pub fn mask(text: &[u8], spans: Vec<Span>) -> Option<Vec<u8>> {
    replace(text, spans, |_| MASK.into())
}

pub fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.retain(|span| !span.is_empty());
    spans.sort_by_key(|span| span.start);
    let mut merged: Vec<Span> = Vec::new();
    for span in spans {
        match merged.last_mut() {
            Some(last) if span.start <= last.end => last.end = last.end.max(span.end),
            _ => merged.push(span),
        }
    }
    merged
}

/// Returns the longest runs of bytes that pass a test.
pub fn runs(text: &[u8], belongs: impl Fn(u8) -> bool) -> impl Iterator<Item = Span> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + text[at..].iter().position(|&byte| belongs(byte))?;
        at = start + count_while(&text[start..], &belongs);
        Some(start..at)
    })
}

pub fn count_while(text: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    text.iter().take_while(|&&byte| belongs(byte)).count()
}

/// Whether a span is not part of a longer word or number.
pub fn is_whole_word(text: &[u8], span: &Span) -> bool {
    !text[..span.start].last().into_iter().chain(text.get(span.end)).any(u8::is_ascii_alphanumeric)
}
