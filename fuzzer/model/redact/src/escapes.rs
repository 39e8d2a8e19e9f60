//! Undoes the escapes of JSON, HTML and URLs in any mixture, and remembers where each byte came from.

use crate::spans::Span;

const ENTITIES: [(&str, char); 6] =
    [("&quot;", '"'), ("&apos;", '\''), ("&amp;", '&'), ("&lt;", '<'), ("&gt;", '>'), ("&nbsp;", ' ')];

/// No escape is longer than `&#x10FFFF;`.
const MAX_ESCAPE: usize = 10;

pub struct Unescaped {
    pub text: Vec<u8>,
    /// The offset in the original of each byte, and of the end.
    origins: Vec<usize>,
}

impl Unescaped {
    /// Undoes one layer of escapes. Returns `None` if there are none.
    pub fn new(original: &[u8]) -> Option<Self> {
        memchr::memchr3(b'\\', b'&', b'%', original)?;
        let (mut text, mut origins, mut at) = (Vec::new(), Vec::new(), 0);
        while at < original.len() {
            let length = unescape(&original[at..], &mut text).unwrap_or_else(|| {
                text.push(original[at]);
                1
            });
            origins.resize(text.len(), at);
            at += length;
        }
        origins.push(at);
        (text.len() < original.len()).then_some(Self { text, origins })
    }

    pub fn in_original(&self, span: Span) -> Span {
        self.origins[span.start]..self.origins[span.end]
    }
}

/// If the text starts with an escape, appends its meaning and returns its length.
fn unescape(text: &[u8], out: &mut Vec<u8>) -> Option<usize> {
    let number = |digits: &[u8], radix| u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
    let (character, length) = match text {
        [b'%', rest @ ..] => {
            out.push(number(rest.get(..2)?, 16)? as u8);
            return Some(3);
        }
        [b'\\', b'u', rest @ ..] => (char::from_u32(number(rest.get(..4)?, 16)?)?, 6),
        [b'\\', b'n', ..] => ('\n', 2),
        [b'\\', b'r', ..] => ('\r', 2),
        [b'\\', b't', ..] => ('\t', 2),
        [b'\\', quoted @ (b'\\' | b'/' | b'"' | b'\''), ..] => (char::from(*quoted), 2),
        [b'&', b'#', ..] => {
            let end = text.iter().take(MAX_ESCAPE).position(|&byte| byte == b';')?;
            let code = match &text[2..end] {
                [b'x' | b'X', digits @ ..] => number(digits, 16),
                digits => number(digits, 10),
            };
            (char::from_u32(code?)?, end + 1)
        }
        [b'&', ..] => {
            let (entity, character) =
                ENTITIES.iter().find(|(entity, _)| text.starts_with(entity.as_bytes()))?;
            (*character, entity.len())
        }
        _ => return None,
    };
    out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    Some(length)
}
