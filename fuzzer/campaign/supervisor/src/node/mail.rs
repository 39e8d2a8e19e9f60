//! Mail from the launcher to its clients: a file in memory that only grows, which each client reads at its own pace.
//!
//! So the launcher never waits for a client, and a client that starts again has missed nothing.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{MemfdFlags, memfd_create};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use spanfuzz_cluster::BrokerAccess;
use spanfuzz_ir::{Text, Value};
use spanfuzz_observation::Entry;

/// This node's membership of a cluster.
pub struct ClusterNode {
    pub(crate) access: BrokerAccess,
    pub(crate) mail: Mail,
}

impl ClusterNode {
    pub fn new(access: BrokerAccess) -> io::Result<Self> {
        let file = || memfd_create("spanfuzz-mail", MemfdFlags::CLOEXEC).map(File::from);
        Ok(Self { access, mail: Mail { messages: file()?, traffic: file()? } })
    }
}

#[derive(Serialize, Deserialize)]
pub enum LauncherMessage {
    Entry(Entry),
    /// An entry whose coverage is of another build, for one client to run again.
    Outdated {
        client: usize,
        entry: Entry,
    },
    Values(Vec<(Text, Value)>),
    /// Another node has reproduced the fault with this ID.
    KnownFault(u64),
    /// A batch of recorded traffic waits for one client.
    Traffic {
        client: usize,
        batch: u64,
    },
}

/// What a client sends back.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    Values(Vec<(Text, Value)>),
    /// The seeds of this batch of traffic have been primed.
    Primed(u64),
}

/// Each recording with its name.
type Recordings = Vec<(String, Vec<u8>)>;

pub struct Mail {
    messages: File,
    /// Traffic never ends, so only its latest batch is kept.
    traffic: File,
}

impl Mail {
    pub fn send(&self, epoch: u32, message: &LauncherMessage) -> io::Result<()> {
        write(&self.messages, self.messages.metadata()?.len(), &(epoch, message))
    }

    /// Reads the message at `offset` with its epoch, and advances the offset.
    pub fn receive(&self, offset: &mut u64) -> Option<(u32, LauncherMessage)> {
        read(&self.messages, offset)
    }

    pub fn put_traffic(&self, batch: u64, recordings: &Recordings) -> io::Result<()> {
        write(&self.traffic, 0, &(batch, recordings))
    }

    /// Returns the batch if it is still the latest.
    pub fn traffic(&self, batch: u64) -> Option<Recordings> {
        // Its number is read first, because a client that starts again asks for every old batch.
        let mut number = [0; 10];
        self.traffic.read_at(&mut number, 4).ok()?;
        if postcard::from_bytes(&number) != Ok(batch) {
            return None;
        }
        Some(read::<(u64, Recordings)>(&self.traffic, &mut 0).unwrap_or_default().1)
    }
}

fn write(file: &File, offset: u64, value: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(value).map_err(io::Error::other)?;
    file.write_all_at(&[&(body.len() as u32).to_le_bytes()[..], &body].concat(), offset)
}

/// Returns nothing until the whole value has been written.
fn read<T: DeserializeOwned>(file: &File, offset: &mut u64) -> Option<T> {
    let mut length = [0; 4];
    file.read_exact_at(&mut length, *offset).ok()?;
    let mut body = vec![0; u32::from_le_bytes(length) as usize];
    file.read_exact_at(&mut body, *offset + 4).ok()?;
    *offset += 4 + body.len() as u64;
    postcard::from_bytes(&body).ok()
}
