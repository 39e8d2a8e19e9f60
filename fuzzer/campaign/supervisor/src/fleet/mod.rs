//! The channels of a node in a cluster. `link` connects its launcher to the other nodes, and `mail` passes what
//! arrives on to its clients. The launcher decides what to send through them.

mod link;
mod mail;

use std::io;

use spanfuzz_cluster::Access;

pub use link::{Link, Received, match_builds};
pub use mail::{LauncherMessage, Mailbox, Reply};

/// This node's membership of a cluster.
// RENAME: ClusterNode
pub struct Fleet {
    pub(crate) access: Access,
    pub(crate) mail: mail::Mail,
}

impl Fleet {
    pub fn new(access: Access) -> io::Result<Self> {
        Ok(Self { access, mail: mail::Mail::new()? })
    }
}
