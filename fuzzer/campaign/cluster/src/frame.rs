//! The framing of every message: a magic number, a format version, a checksum, the body's length, then the body.
//!
//! A frame that exceeds the broker's message size is split into a head and further parts.

use xxhash_rust::xxh3::xxh3_64;

const MAGIC: &[u8; 8] = b"SPFZ-MSG";
const VERSION: u8 = 1;
const HEADER_SIZE: usize = MAGIC.len() + 1 + 8 + 4;

pub const MAX_BODY: usize = 32 << 20;

/// The reason why a frame cannot be read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("it is not a spanfuzz message")]
    Foreign,
    #[error("it has format {0}, and this spanfuzz reads format {VERSION}")]
    Version(u8),
    #[error("it is larger than the limit of {} MiB", MAX_BODY >> 20)]
    TooLarge,
    #[error("it is cut short or damaged")]
    Damaged,
}

/// The start of a frame, to which any further parts are appended.
#[derive(Debug)]
pub struct Head {
    pub(crate) digest: u64,
    length: usize,
    body: Vec<u8>,
}

/// Frames a body, and returns the head and the further parts. None is larger than `max_size`.
pub fn split(body: &[u8], max_size: usize) -> (Vec<u8>, impl Iterator<Item = &[u8]>) {
    let (start, rest) = body.split_at(body.len().min(max_size.saturating_sub(HEADER_SIZE)));
    let digest = xxh3_64(body).to_be_bytes();
    let length = (body.len() as u32).to_be_bytes();
    ([&MAGIC[..], &[VERSION], &digest, &length, start].concat(), rest.chunks(max_size.max(1)))
}

impl Head {
    pub fn parse(message: &[u8]) -> Result<Self, FrameError> {
        let rest = message.strip_prefix(MAGIC).ok_or(FrameError::Foreign)?;
        let (&version, rest) = rest.split_first().ok_or(FrameError::Damaged)?;
        if version != VERSION {
            return Err(FrameError::Version(version));
        }
        let (digest, rest) = rest.split_first_chunk().ok_or(FrameError::Damaged)?;
        let (length, start) = rest.split_first_chunk().ok_or(FrameError::Damaged)?;
        match u32::from_be_bytes(*length) as usize {
            length if length > MAX_BODY => Err(FrameError::TooLarge),
            length => Ok(Self { digest: u64::from_be_bytes(*digest), length, body: start.into() }),
        }
    }

    pub(crate) fn is_incomplete(&self) -> bool {
        self.body.len() < self.length
    }

    pub(crate) fn add(&mut self, part: &[u8]) {
        self.body.extend_from_slice(part);
    }

    pub fn into_body(self) -> Result<Vec<u8>, FrameError> {
        let is_intact = self.body.len() == self.length && xxh3_64(&self.body) == self.digest;
        if is_intact { Ok(self.body) } else { Err(FrameError::Damaged) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(head: &[u8], parts: &[&[u8]]) -> Result<Vec<u8>, FrameError> {
        let mut head = Head::parse(head)?;
        for part in parts {
            head.add(part);
        }
        head.into_body()
    }

    #[test]
    fn a_frame_is_read_intact_or_not_at_all() {
        let mut rng = fastrand::Rng::with_seed(11);
        for _ in 0..500 {
            let body: Vec<u8> = (0..rng.usize(..400)).map(|_| rng.u8(..)).collect();
            let max_size = rng.usize(HEADER_SIZE..200);
            let (mut head, parts) = split(&body, max_size);
            let parts: Vec<_> = parts.collect();
            assert!(head.len() <= max_size && parts.iter().all(|part| part.len() <= max_size));
            assert_eq!(open(&head, &parts).as_ref(), Ok(&body));

            assert!(parts.is_empty() || open(&head, &parts[1..]).is_err());
            assert!(open(&head[..rng.usize(..head.len())], &parts).is_err());
            let at = rng.usize(..head.len());
            head[at] ^= rng.u8(1..);
            assert!(open(&head, &parts).is_err());
        }
    }

    #[test]
    fn a_later_format_and_an_oversized_body_are_rejected() {
        assert_eq!(open(b"SPFZ-MSG\x02", &[]), Err(FrameError::Version(2)));
        assert_eq!(open(b"SPFZ-MSG\x01checksum\xff\xff\xff\xff", &[]), Err(FrameError::TooLarge));
    }
}
