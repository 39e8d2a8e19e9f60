//! Reads the string constants of a Java class. `protoc` stores a descriptor in them, with one character for each byte.

const UTF8: u8 = 1;
const STRING: u8 = 8;

/// Returns the bytes of all string constants, joined in order, or `None` if this is not a class file.
pub fn strings(class: &[u8]) -> Option<Vec<u8>> {
    let mut rest = class.strip_prefix(b"\xca\xfe\xba\xbe")?.get(4..)?;
    let count = number(&mut rest)?;
    let mut texts = vec![&[][..]];
    let mut strings = Vec::new();
    while texts.len() < count {
        let tag = *rest.split_off_first()?;
        let length = match tag {
            UTF8 => number(&mut rest)?,
            7 | STRING | 16 | 19 | 20 => 2,
            15 => 3,
            3 | 4 | 9..=12 | 17 | 18 => 4,
            5 | 6 => 8,
            _ => return None,
        };
        let mut content = rest.split_off(..length)?;
        texts.push(if tag == UTF8 { content } else { &[] });
        match tag {
            STRING => strings.push(number(&mut content)?),
            // A long or a double counts as two constants.
            5 | 6 => texts.push(&[]),
            _ => {}
        }
    }
    // Many constants may refer to one long text, which is used only once.
    let constants = strings.iter().filter_map(|&at| texts.get_mut(at).map(std::mem::take));
    Some(constants.flat_map(characters).collect())
}

fn number(rest: &mut &[u8]) -> Option<usize> {
    Some(u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?).into())
}

/// Returns the low byte of each character in Java's modified UTF-8.
fn characters(mut text: &[u8]) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || match *text.split_off_first()? {
        first @ 0xc0..0xe0 => Some(first << 6 | text.split_off_first()? & 0x3f),
        other => Some(other),
    })
}
