//! A client's end of the launcher's mail: what other nodes of the cluster have found.

use spanfuzz_engine::{Engine, LiveBackend};
use spanfuzz_import::Options;

use super::process::ClientProcess;
use crate::error::Error;
use crate::message::ClientMessage;
use crate::node::mail::{LauncherMessage, Mail, Reply};

/// A client that catches up reads this many messages at once, so that it still attends to its sequences in flight.
const MAX_MESSAGES: usize = 256;

pub struct Mailbox<'a> {
    process: &'a ClientProcess<'a>,
    mail: &'a Mail,
    epoch: u32,
    offset: u64,
    /// The batch of recorded traffic that is being primed.
    priming_batch: Option<u64>,
}

impl<'a> Mailbox<'a> {
    pub fn open(process: &'a ClientProcess<'a>, epoch: u32) -> Option<Self> {
        let mail = &process.campaign.cluster.as_ref()?.mail;
        Some(Self { process, mail, epoch, offset: 0, priming_batch: None })
    }

    /// Sends what the other nodes should know, and gives the engine what they have sent. Returns how many of their
    /// entries it kept.
    pub fn exchange(&mut self, engine: &Engine<LiveBackend>) -> Result<usize, Error> {
        let values = engine.export_values();
        if !values.is_empty() {
            self.process.send(ClientMessage::Cluster(Reply::Values(values)))?;
        }
        if let Some(batch) = self.priming_batch.take_if(|_| !engine.is_priming()) {
            self.process.send(ClientMessage::Cluster(Reply::Primed(batch)))?;
        }
        let own = self.process.id.index;
        let mut imported = 0;
        for _ in 0..MAX_MESSAGES {
            let Some((epoch, message)) = self.mail.receive(&mut self.offset) else { break };
            match message {
                LauncherMessage::Values(values) => engine.import_values(&values),
                LauncherMessage::Traffic { client, batch } if client == own => {
                    self.prime_traffic(batch, engine)
                }
                _ if epoch != self.epoch => {}
                LauncherMessage::Entry(entry) => imported += usize::from(engine.import(entry)),
                LauncherMessage::Outdated { client, entry } if client == own => engine.add_outdated(entry),
                LauncherMessage::KnownFault(id) => engine.ignore_fault(id),
                LauncherMessage::Outdated { .. } | LauncherMessage::Traffic { .. } => {}
            }
        }
        Ok(imported)
    }

    fn prime_traffic(&mut self, batch: u64, engine: &Engine<LiveBackend>) {
        let Some(recordings) = self.mail.traffic(batch) else { return };
        let import = |recordings: &[_]| spanfuzz_import::read(&[], recordings, &Options::default());
        // If one recording is invalid, the others are imported one by one.
        let imports = match import(&recordings) {
            Ok(all) => vec![Ok(all)],
            Err(_) => recordings.chunks(1).map(import).collect(),
        };
        for import in imports {
            let problem = match import {
                Ok(import) => {
                    engine.add_late_seeds(import.sequences);
                    import.skipped.first().map(|skipped| format!("{}: {}", skipped.place, skipped.why))
                }
                Err(error) => error.to_string().lines().next().map(String::from),
            };
            if let Some(problem) = problem {
                self.process.notify(format!("skipped {problem}"));
            }
        }
        self.priming_batch = Some(batch);
    }
}
