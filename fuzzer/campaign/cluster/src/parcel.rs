//! The envelope of every message: a magic, a format version, a checksum, the body's length, then the body.
//!
//! What does not fit into one message of the broker's follows in parts. The head alone says that a parcel exists.

use xxhash_rust::xxh3::xxh3_64;

const MAGIC: &[u8; 8] = b"SPFZ-MSG";
const VERSION: u8 = 1;
const ENVELOPE: usize = MAGIC.len() + 1 + 8 + 4;

pub const MAX_BODY: usize = 32 << 20;

/// Why a message is skipped.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("it is not a spanfuzz message")]
    Foreign,
    #[error("it has format {0}, and this spanfuzz reads format {VERSION}")]
    Version(u8),
    #[error("it is larger than the limit of {} MiB", MAX_BODY >> 20)]
    Large,
    #[error("it is cut short or damaged")]
    Damaged,
}

/// A parcel that is being put together.
#[derive(Debug)]
pub struct Head {
    pub(crate) digest: u64,
    length: usize,
    body: Vec<u8>,
}

/// The head and the parts of a body, none larger than `room`.
pub fn cut(body: &[u8], room: usize) -> (Vec<u8>, impl Iterator<Item = &[u8]>) {
    let (start, rest) = body.split_at(body.len().min(room.saturating_sub(ENVELOPE)));
    let (digest, length) = (xxh3_64(body).to_be_bytes(), (body.len() as u32).to_be_bytes());
    ([&MAGIC[..], &[VERSION], &digest, &length, start].concat(), rest.chunks(room.max(1)))
}

impl Head {
    pub fn parse(message: &[u8]) -> Result<Self, Flaw> {
        let rest = message.strip_prefix(MAGIC).ok_or(Flaw::Foreign)?;
        let (&version, rest) = rest.split_first().ok_or(Flaw::Damaged)?;
        if version != VERSION {
            return Err(Flaw::Version(version));
        }
        let (digest, rest) = rest.split_first_chunk().ok_or(Flaw::Damaged)?;
        let (length, start) = rest.split_first_chunk().ok_or(Flaw::Damaged)?;
        match u32::from_be_bytes(*length) as usize {
            length if length > MAX_BODY => Err(Flaw::Large),
            length => Ok(Self { digest: u64::from_be_bytes(*digest), length, body: start.into() }),
        }
    }

    pub(crate) fn wants_more(&self) -> bool {
        self.body.len() < self.length
    }

    pub(crate) fn add(&mut self, part: &[u8]) {
        self.body.extend_from_slice(part);
    }

    pub fn into_body(self) -> Result<Vec<u8>, Flaw> {
        let is_whole = self.body.len() == self.length && xxh3_64(&self.body) == self.digest;
        if is_whole { Ok(self.body) } else { Err(Flaw::Damaged) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(head: &[u8], parts: &[&[u8]]) -> Result<Vec<u8>, Flaw> {
        let mut head = Head::parse(head)?;
        parts.iter().for_each(|part| head.add(part));
        head.into_body()
    }

    #[test]
    fn a_parcel_opens_whole_or_not_at_all() {
        let mut rng = fastrand::Rng::with_seed(11);
        for _ in 0..500 {
            let body: Vec<u8> = (0..rng.usize(..400)).map(|_| rng.u8(..)).collect();
            let room = rng.usize(ENVELOPE..200);
            let (mut head, parts) = cut(&body, room);
            let parts: Vec<_> = parts.collect();
            assert!(head.len() <= room && parts.iter().all(|part| part.len() <= room));
            assert_eq!(open(&head, &parts).as_ref(), Ok(&body));

            assert!(parts.is_empty() || open(&head, &parts[1..]).is_err());
            assert!(open(&head[..rng.usize(..head.len())], &parts).is_err());
            let at = rng.usize(..head.len());
            head[at] ^= rng.u8(1..);
            assert!(open(&head, &parts).is_err());
        }
    }

    #[test]
    fn a_later_format_and_an_endless_body_are_refused() {
        assert_eq!(open(b"SPFZ-MSG\x02", &[]), Err(Flaw::Version(2)));
        assert_eq!(open(b"SPFZ-MSG\x01checksum\xff\xff\xff\xff", &[]), Err(Flaw::Large));
    }
}
