//! gRPC frames. Each has a compression flag, a length, and a message.

use spanfuzz_ir::{Codec, Text, Value};

const COMPRESSED: u8 = 1;

pub fn write_head(flag: u8, length: u32, out: &mut Vec<u8>) {
    out.push(flag);
    out.extend(length.to_be_bytes());
}

pub fn write(message: &[u8], gzip: bool, out: &mut Vec<u8>) {
    let deflated = gzip.then(|| Value::encoded(Codec::Gzip, Value::Bytes(message.into()), None).to_text());
    let content = deflated.as_deref().unwrap_or(message);
    write_head(gzip.into(), content.len() as u32, out);
    out.extend_from_slice(content);
}

/// Returns the messages of a stream, and stops at the first that is truncated or cannot be decompressed.
pub fn messages(mut stream: &[u8]) -> impl Iterator<Item = Text> {
    std::iter::from_fn(move || {
        let ([flag, length @ ..], mut rest) = stream.split_first_chunk::<5>()?;
        let content = rest.split_off(..u32::from_be_bytes(*length) as usize)?;
        stream = rest;
        Some(if *flag == COMPRESSED { Codec::Gzip.decode(content)?.to_text() } else { content.into() })
    })
}
