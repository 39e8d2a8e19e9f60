//! Messages as trees, in the shape of Protocol Buffers' JSON mapping, with fields named as in the schema.
//!
//! A field that the schema lacks is keyed by its number. Any tree can be encoded: what does not fit its field
//! becomes a malformation on the wire, and the encoder says how bad a one.

mod decode;
mod encode;
mod known;
#[cfg(test)]
mod tests;

use prost_reflect::Kind;
use spanfuzz_ir::protobuf::WireType;
use spanfuzz_ir::{Codec, Text, Value};

pub use self::decode::decode;
pub use self::encode::Encoder;
pub use self::known::Known;

/// How bytes stand in JSON.
pub const BASE64: Codec = Codec::Base64 { url_safe: false, padded: true };

/// What a service's library will make of a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    #[default]
    Sound,
    /// Some libraries refuse it, and others let it through: a wrong wire type, or text that is not UTF-8.
    Doubtful,
    /// None can read it.
    Broken,
}

/// Returns the wire type of a single value of this kind.
fn wire_type(kind: &Kind) -> WireType {
    match kind {
        Kind::Double | Kind::Fixed64 | Kind::Sfixed64 => WireType::SixtyFourBit,
        Kind::Float | Kind::Fixed32 | Kind::Sfixed32 => WireType::ThirtyTwoBit,
        Kind::String | Kind::Bytes | Kind::Message(_) => WireType::LengthDelimited,
        _ => WireType::Varint,
    }
}

fn to_base64(bytes: &[u8]) -> Value {
    let mut text = Vec::new();
    BASE64.encode(&Value::Bytes(bytes.into()), &mut text);
    Value::text(text)
}

/// The bytes that a text stands for. Text that is not base64 stands for itself.
fn from_base64(text: &Text) -> Text {
    BASE64.decode(text).map_or_else(|| text.clone(), |content| content.to_text())
}
