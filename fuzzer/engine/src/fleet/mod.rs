//! A campaign of many boxes. `launch` decides what to tell the others and what to take of them, and this has the means.
//!
//! - `news` is what boxes say, and `link` a launcher's way to say and hear it.
//! - `mail` passes it on to the clients.
//! - `tally` adds up what all boxes have done.

mod link;
mod mail;
mod news;
mod tally;
mod union;

use std::io;

use spanfuzz_cluster::Access;

pub use link::{Heard, Link, agree};
pub use mail::{Letter, Mailbox, Reply};
pub use news::{News, Word, digest};
pub use tally::{Tallies, Tally};
pub use union::{join_reach, join_sources};

/// This box's place among the others.
pub struct Fleet {
    pub(crate) access: Access,
    pub(crate) mail: mail::Mail,
}

impl Fleet {
    pub fn new(access: Access) -> io::Result<Self> {
        Ok(Self { access, mail: mail::Mail::new()? })
    }
}
