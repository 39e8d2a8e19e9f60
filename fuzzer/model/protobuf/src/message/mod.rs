//! Converts between protobuf messages and value trees. A tree follows the protobuf JSON mapping, with fields named
//! as in the schema.
//!
//! A field that is not in the schema is keyed by its number. Any tree can be encoded: a value that does not fit its
//! field becomes malformed wire data, and the encoder reports the resulting [`Validity`].

mod decode;
mod encode;
#[cfg(test)]
mod tests;
mod well_known;

use prost_reflect::Kind;
use spanfuzz_ir::protobuf::WireType;
use spanfuzz_ir::{Codec, Text, Value};

pub use self::decode::decode;
pub use self::encode::Encoder;
pub use self::well_known::WellKnown;

/// The encoding of `bytes` fields in JSON.
pub const BASE64: Codec = Codec::Base64 { url_safe: false, padded: true };

/// Whether the service's gRPC library will be able to parse a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Validity {
    #[default]
    Valid,
    /// Some libraries reject it and others accept it. Examples are a wrong wire type, and text that is not UTF-8.
    Doubtful,
    /// No library can parse it.
    Invalid,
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

/// Decodes base64. Text that is not base64 is returned unchanged.
fn from_base64(text: &Text) -> Text {
    BASE64.decode(text).map_or_else(|| text.clone(), |content| content.to_text())
}
