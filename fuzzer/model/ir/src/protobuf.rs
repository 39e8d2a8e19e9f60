//! Reads and writes the Protocol Buffers wire format: numbered fields, without a schema.

use std::ops::RangeInclusive;

use prost::encoding::{MAX_TAG, MIN_TAG, decode_key};
pub use prost::encoding::{WireType, decode_varint, encode_key, encode_varint};

pub const FIELD_NUMBERS: RangeInclusive<u32> = MIN_TAG..=MAX_TAG;

pub struct Field<'a> {
    pub number: u32,
    pub wire_type: WireType,
    /// The bytes after the key, without a length prefix or an end-of-group key.
    pub content: &'a [u8],
    /// The whole field, including its key.
    pub raw: &'a [u8],
}

impl Field<'_> {
    /// Returns the bits of a varint or fixed-width field.
    pub fn bits(&self) -> u64 {
        bits(self.wire_type, self.content)
    }
}

/// Returns the fields of a message, or `None` if the message is malformed.
pub fn fields(mut bytes: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        fields.push(next_field(&mut bytes)?);
    }
    Some(fields)
}

/// Takes one field from the front of `bytes`.
pub fn next_field<'a>(bytes: &mut &'a [u8]) -> Option<Field<'a>> {
    let start = *bytes;
    let (number, wire_type) = decode_key(bytes).ok()?;
    let content = if wire_type == WireType::StartGroup { group(bytes)? } else { content(wire_type, bytes)? };
    Some(Field { number, wire_type, content, raw: &start[..start.len() - bytes.len()] })
}

/// Takes one value that has no key before it, as in a packed field.
pub fn content<'a>(wire_type: WireType, bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = match wire_type {
        WireType::Varint => bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1,
        WireType::SixtyFourBit => 8,
        WireType::ThirtyTwoBit => 4,
        WireType::LengthDelimited => usize::try_from(decode_varint(bytes).ok()?).ok()?,
        WireType::StartGroup | WireType::EndGroup => return None,
    };
    bytes.split_off(..length)
}

/// Takes the rest of a group whose start key has been read.
fn group<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let start = *bytes;
    let mut depth = 1_usize;
    loop {
        let length = start.len() - bytes.len();
        match decode_key(bytes).ok()?.1 {
            WireType::StartGroup => depth += 1,
            WireType::EndGroup if depth == 1 => return Some(&start[..length]),
            WireType::EndGroup => depth -= 1,
            other => _ = content(other, bytes)?,
        }
    }
}

/// Returns the bits of a varint or of a fixed-width number.
pub fn bits(wire_type: WireType, content: &[u8]) -> u64 {
    let (width, mask) = if wire_type == WireType::Varint { (7, 0x7f) } else { (8, 0xff) };
    content.iter().rev().fold(0, |bits, byte| bits << width | u64::from(byte & mask))
}

/// Appends a length-delimited field.
pub fn write_sized(number: u32, content: &[u8], out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(content.len() as u64, out);
    out.extend_from_slice(content);
}
