//! A campaign of many boxes. `launch` decides what to tell the others and what to take of them, and this has the means.
//!
//! - `link` is a launcher's way to tell and hear the news.
//! - `mail` passes them on to the clients.

mod link;
mod mail;

use std::io;

use spanfuzz_cluster::Access;

pub use link::{Heard, Link, agree};
pub use mail::{LauncherMessage, Mailbox, Reply};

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
