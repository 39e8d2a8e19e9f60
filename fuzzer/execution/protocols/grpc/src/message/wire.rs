//! The wire format: numbered fields, with no schema.

use prost_reflect::Kind;
use prost_reflect::prost::encoding::decode_varint;
pub use prost_reflect::prost::encoding::{WireType, encode_key, encode_varint};

const LAST_NUMBER: u64 = (1 << 29) - 1;

pub struct Field<'a> {
    pub number: u32,
    pub wire_type: WireType,
    /// What follows the key, without a length or a group's end.
    pub content: &'a [u8],
    /// The whole field.
    pub raw: &'a [u8],
}

/// The fields of a message, if it is whole.
pub fn fields(mut bytes: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        fields.push(next_field(&mut bytes)?);
    }
    Some(fields)
}

pub fn next_field<'a>(bytes: &mut &'a [u8]) -> Option<Field<'a>> {
    let start = *bytes;
    let (number, wire_type) = key(bytes)?;
    let content = match wire_type {
        WireType::StartGroup => group(bytes)?,
        _ => content(wire_type, bytes)?,
    };
    Some(Field { number, wire_type, content, raw: &start[..start.len() - bytes.len()] })
}

fn key(bytes: &mut &[u8]) -> Option<(u32, WireType)> {
    let key = decode_varint(bytes).ok()?;
    let number = Some(key >> 3).filter(|number| (1..=LAST_NUMBER).contains(number))?;
    Some((number as u32, WireType::try_from(key & 7).ok()?))
}

/// Takes one value that has no key before it.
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

fn group<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (start, mut open) = (*bytes, 1_usize);
    loop {
        let length = start.len() - bytes.len();
        match key(bytes)?.1 {
            WireType::StartGroup => open += 1,
            WireType::EndGroup if open == 1 => return Some(&start[..length]),
            WireType::EndGroup => open -= 1,
            other => drop(content(other, bytes)?),
        }
    }
}

/// The bits of a varint or of a fixed-width number.
pub fn bits(wire_type: WireType, content: &[u8]) -> u64 {
    let (width, mask) = if wire_type == WireType::Varint { (7, 0x7f) } else { (8, 0xff) };
    content.iter().rev().fold(0, |bits, byte| bits << width | u64::from(byte & mask))
}

/// The wire type of one value of a kind.
pub fn type_of(kind: &Kind) -> WireType {
    match kind {
        Kind::Double | Kind::Fixed64 | Kind::Sfixed64 => WireType::SixtyFourBit,
        Kind::Float | Kind::Fixed32 | Kind::Sfixed32 => WireType::ThirtyTwoBit,
        Kind::String | Kind::Bytes | Kind::Message(_) => WireType::LengthDelimited,
        _ => WireType::Varint,
    }
}

pub fn write_sized(number: u32, content: &[u8], out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(content.len() as u64, out);
    out.extend_from_slice(content);
}
