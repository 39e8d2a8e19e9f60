//! Gzip, with a limit on the decompressed size.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::MAX_BYTES;

pub const MAGIC: &[u8] = b"\x1f\x8b\x08";

pub fn inflate(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut inflated = Vec::new();
    MultiGzDecoder::new(bytes).take(MAX_BYTES as u64 + 1).read_to_end(&mut inflated).ok()?;
    (inflated.len() <= MAX_BYTES).then_some(inflated)
}

pub fn deflate(bytes: &[u8], out: &mut Vec<u8>) {
    let mut encoder = GzEncoder::new(out, Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.try_finish()).expect("writing to a vector cannot fail");
}
