//! The format of stored files: magic bytes, a format version, a checksum, and then the value in postcard.

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

/// A type that is kept in a file of its own.
pub trait Stored: Serialize + DeserializeOwned {
    /// The first bytes of the file, which identify its type.
    const MAGIC: [u8; 8];
    const VERSION: u8;

    fn seal(&self) -> Vec<u8> {
        let body = postcard::to_stdvec(self).expect("stored types are plain data");
        [&Self::MAGIC[..], &[Self::VERSION], &xxh3_64(&body).to_be_bytes(), &body].concat()
    }

    fn open(file: &[u8]) -> Result<Self, Error> {
        let rest = file.strip_prefix(&Self::MAGIC).ok_or(Error::Foreign)?;
        let (&version, rest) = rest.split_first().ok_or(Error::Damaged)?;
        if version != Self::VERSION {
            return Err(Error::Version { found: version, known: Self::VERSION });
        }
        match rest.split_first_chunk() {
            Some((sum, body)) if *sum == xxh3_64(body).to_be_bytes() => {
                postcard::from_bytes(body).map_err(|_| Error::Damaged)
            }
            _ => Err(Error::Damaged),
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not a spanfuzz file of this kind")]
    Foreign,
    #[error("it has format {found}, and this spanfuzz reads format {known}")]
    Version { found: u8, known: u8 },
    #[error("it is cut short or damaged")]
    Damaged,
}

impl Stored for crate::Sequence {
    const MAGIC: [u8; 8] = *b"SPFZ-SEQ";
    const VERSION: u8 = 1;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{MAX_DEPTH, ProtocolId, Sequence, Step, StepId, Value};

    fn sequence_with(request: Value) -> Sequence {
        let step = Step {
            id: StepId(3),
            protocol: ProtocolId::Http,
            operation: "GET /".into(),
            request,
            recorded_status: 200,
        };
        Sequence { steps: vec![step] }
    }

    #[test]
    fn a_truncated_or_corrupt_file_does_not_open() {
        let sequence =
            sequence_with(Value::map([("a", Value::list([Value::Integer(-1), Value::text("x")]))]));
        let file = sequence.seal();
        assert_eq!(Sequence::open(&file), Ok(sequence));
        for at in 0..file.len() {
            assert!(Sequence::open(&file[..at]).is_err());
            let mut flipped = file.clone();
            flipped[at] ^= 2;
            assert!(Sequence::open(&flipped).is_err());
        }
    }

    #[test]
    fn a_newer_format_and_an_overly_deep_tree_are_rejected() {
        assert_eq!(Sequence::open(b"SPFZ-SEQ\x09"), Err(Error::Version { found: 9, known: 1 }));
        let nested =
            |depth| sequence_with((0..depth).fold(Value::Null, |inner, _| Value::list([inner]))).seal();
        assert!(Sequence::open(&nested(MAX_DEPTH)).is_ok());
        assert_eq!(Sequence::open(&nested(MAX_DEPTH + 1)), Err(Error::Damaged));
    }
}
