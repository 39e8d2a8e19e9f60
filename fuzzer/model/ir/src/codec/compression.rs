//! Decodes the `Content-Encoding` of a response.

use std::io::Read;

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};

use crate::http::Response;

/// The maximum number of encodings that are applied on top of each other.
const MAX_LAYERS: usize = 2;

impl Response {
    /// Decompresses a gzip or deflate body, truncates the result to `limit` bytes, and updates the headers to match. A
    /// response that has any other encoding, or that does not decompress, is left unchanged.
    pub fn decompress(&mut self, limit: usize) {
        let Some(header) = self.header("content-encoding") else { return };
        let header = header.to_string().to_ascii_lowercase();
        let codings: Vec<&str> = header.rsplit(',').map(str::trim).filter(|it| *it != "identity").collect();
        if codings.len() > MAX_LAYERS {
            return;
        }
        let mut body = self.body.clone();
        for coding in codings {
            let inflated = match coding {
                "gzip" | "x-gzip" => inflate(MultiGzDecoder::new(&*body), limit),
                // The standard asks for a zlib header, but some servers send the bare stream.
                "deflate" => inflate(ZlibDecoder::new(&*body), limit)
                    .or_else(|| inflate(DeflateDecoder::new(&*body), limit)),
                _ => None,
            };
            let Some(inflated) = inflated else { return };
            body = inflated.into();
        }
        self.headers.retain(|(name, _)| !name.eq_ignore_ascii_case(b"content-encoding"));
        for (name, value) in &mut self.headers {
            if name.eq_ignore_ascii_case(b"content-length") {
                *value = body.len().to_string().into();
            }
        }
        self.body = body;
    }
}

/// A truncated stream still yields its beginning, as a truncated plain body would.
fn inflate(decoder: impl Read, limit: usize) -> Option<Vec<u8>> {
    let mut inflated = Vec::new();
    match decoder.take(limit as u64).read_to_end(&mut inflated) {
        Err(_) if inflated.is_empty() => None,
        _ => Some(inflated),
    }
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::bufread::{DeflateEncoder, GzEncoder, ZlibEncoder};

    use super::*;

    fn all(mut encoder: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        encoder.read_to_end(&mut bytes).unwrap();
        bytes
    }

    fn decompressed(coding: &str, body: &[u8]) -> Response {
        let headers = vec![("Content-Encoding".into(), coding.into())];
        let mut response = Response { status: 200, headers, body: body.into() };
        response.decompress(1000);
        response
    }

    #[test]
    fn gzip_and_both_kinds_of_deflate_are_decompressed_up_to_the_limit() {
        for plain in [b"{\"id\":7}".to_vec(), vec![b'a'; 100_000]] {
            let level = Compression::fast();
            let zlib = all(ZlibEncoder::new(&plain[..], level));
            for (coding, body) in [
                ("GZIP", all(GzEncoder::new(&plain[..], level))),
                ("deflate", all(DeflateEncoder::new(&plain[..], level))),
                ("deflate, gzip", all(GzEncoder::new(&zlib[..], level))),
                ("deflate", zlib),
            ] {
                let response = decompressed(coding, &body);
                assert_eq!((&*response.body, response.headers.len()), (&plain[..plain.len().min(1000)], 0));
            }
        }
    }

    #[test]
    fn a_body_that_cannot_be_decompressed_is_kept() {
        for coding in ["gzip", "br", "gzip, gzip, gzip"] {
            let response = decompressed(coding, b"this is plain text");
            assert_eq!((&*response.body, response.headers.len()), (&b"this is plain text"[..], 1));
        }
    }
}
