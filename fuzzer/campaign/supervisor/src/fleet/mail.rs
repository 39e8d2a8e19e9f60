//! From the launcher to its clients: a file in memory that only grows, which each client reads at its own pace.
//!
//! So the launcher never waits for a client, and one that starts again has missed nothing.

use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;

use libafl::executors::ExitKind;
use libafl::state::HasImported;
use libafl::{ExecutionProcessor, HasObjective};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use spanfuzz_import::Options;
use spanfuzz_ir::{Text, Value};
use spanfuzz_observation::Entry;

use crate::note::ClientMessage;
use crate::pipeline::{Parts, Pipeline};
use crate::wiring::{SequenceInput, TraceObserver};
use crate::{Error, Plan};

/// So that a client that catches up still sees to its sequences in flight.
const LETTERS_AT_ONCE: usize = 256;

#[derive(Serialize, Deserialize)]
pub enum LauncherMessage {
    Entry(Entry),
    /// For one client: an entry whose coverage is of another build.
    Rerun(usize, Entry),
    Values(Vec<(Text, Value)>),
    /// A fault that another box has reproduced.
    Known(u64),
    /// For one client: the tray holds visits, with this ticket.
    Visits(usize, u64),
}

/// What a client says to the launcher.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    Values(Vec<(Text, Value)>),
    /// The seeds of the visits with this ticket have been primed.
    Tried(u64),
}

/// Each recording with its name.
type Visits = Vec<(String, Vec<u8>)>;

pub struct Mail {
    letters: File,
    /// Traffic has no end, so only the latest visits are kept.
    tray: File,
}

impl Mail {
    pub fn new() -> io::Result<Self> {
        let file = || {
            // SAFETY: the name ends in a zero.
            match unsafe { libc::memfd_create(c"spanfuzz-mail".as_ptr(), libc::MFD_CLOEXEC) } {
                -1 => Err(io::Error::last_os_error()),
                // SAFETY: the descriptor is new, so nothing else owns it.
                descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
            }
        };
        Ok(Self { letters: file()?, tray: file()? })
    }

    pub fn send(&self, era: u32, letter: &LauncherMessage) -> io::Result<()> {
        write(&self.letters, self.letters.metadata()?.len(), &(era, letter))
    }

    pub fn fill_tray(&self, ticket: u64, visits: &Visits) -> io::Result<()> {
        write(&self.tray, 0, &(ticket, visits))
    }
}

fn write(file: &File, at: u64, value: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(value).map_err(io::Error::other)?;
    file.write_all_at(&[&(body.len() as u32).to_le_bytes()[..], &body].concat(), at)
}

/// Nothing until all of it is there.
fn read<T: DeserializeOwned>(file: &File, at: &mut u64) -> Option<T> {
    let mut length = [0; 4];
    file.read_exact_at(&mut length, *at).ok()?;
    let mut body = vec![0; u32::from_le_bytes(length) as usize];
    file.read_exact_at(&mut body, *at + 4).ok()?;
    *at += 4 + body.len() as u64;
    postcard::from_bytes(&body).ok()
}

/// One client's end, for one era.
pub struct Mailbox<'a> {
    mail: &'a Mail,
    client: usize,
    era: u32,
    read: u64,
    /// The ticket of the visits that are being primed.
    trying: Option<u64>,
}

impl<'a> Mailbox<'a> {
    pub fn open(plan: &'a Plan, client: usize, era: u32) -> Option<Self> {
        Some(Self { mail: &plan.fleet.as_ref()?.mail, client, era, read: 0, trying: None })
    }

    pub fn collect(&mut self, pipeline: &mut Pipeline, parts: &mut Parts) -> Result<(), Error> {
        let values = pipeline.take_values();
        let tried = self.trying.take_if(|_| !pipeline.is_priming()).map(Reply::Tried);
        for reply in (!values.is_empty()).then_some(Reply::Values(values)).into_iter().chain(tried) {
            ClientMessage::Fleet(reply).send(parts.manager)?;
        }
        for _ in 0..LETTERS_AT_ONCE {
            let Some((era, letter)) = read::<(u32, LauncherMessage)>(&self.mail.letters, &mut self.read)
            else {
                break;
            };
            match letter {
                LauncherMessage::Values(values) => pipeline.add_values(&values),
                LauncherMessage::Visits(client, ticket) if client == self.client => {
                    self.try_out(ticket, pipeline, parts)?
                }
                _ if era != self.era => {}
                LauncherMessage::Entry(entry) => import(entry, parts)?,
                LauncherMessage::Rerun(client, entry) if client == self.client => {
                    pipeline.add_reruns([entry])
                }
                LauncherMessage::Known(id) => parts.fuzzer.objective_mut().close(id),
                LauncherMessage::Rerun(..) | LauncherMessage::Visits(..) => {}
            }
        }
        Ok(())
    }

    fn try_out(&mut self, ticket: u64, pipeline: &mut Pipeline, parts: &mut Parts) -> Result<(), Error> {
        // The ticket alone is read first, since a client that starts again comes by every old one.
        let mut start = [0; 10];
        let _ = self.mail.tray.read_at(&mut start, 4)?;
        if postcard::from_bytes(&start) != Ok(ticket) {
            return Ok(());
        }
        let (_, visits) = read::<(u64, Visits)>(&self.mail.tray, &mut 0).unwrap_or_default();
        let import = |visits: &[_]| spanfuzz_import::read(&[], visits, &Options::default());
        // One bad visit must not cost the others.
        let imports = match import(&visits) {
            Ok(all) => vec![Ok(all)],
            Err(_) => visits.chunks(1).map(import).collect(),
        };
        for import in imports {
            let skipped = match import {
                Ok(import) => {
                    pipeline.add_seeds(import.sequences);
                    import.skipped.first().map(|skipped| format!("{}: {}", skipped.place, skipped.why))
                }
                Err(error) => error.to_string().lines().next().map(String::from),
            };
            skipped
                .map_or(Ok(()), |why| ClientMessage::Notice(format!("skipped {why}")).send(parts.manager))?;
        }
        self.trying = Some(ticket);
        Ok(())
    }
}

/// As LibAFL takes in another client's entry: by its coverage, without running it or passing it on.
fn import(Entry { sequence, coverage, origin }: Entry, parts: &mut Parts) -> Result<(), Error> {
    let (input, observers) =
        (SequenceInput(sequence), (TraceObserver::Stable { coverage, origin, measured: None }, ()));
    let (_, kept) = parts.fuzzer.evaluate_execution(
        parts.state,
        parts.manager,
        &input,
        &observers,
        &ExitKind::Ok,
        false,
    )?;
    *parts.state.imported_mut() += usize::from(kept.is_some());
    Ok(())
}
