//! Turns captured exchanges into the lines of a file, on a thread of its own. The file only ever holds whole lines.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use spanfuzz_ir::{Value, time};
use spanfuzz_seeds::recording::{self, Line, VERSION};

use crate::capture::Exchange;
use crate::mask::Masker;
use crate::users::Users;
use crate::{Error, Options, grpc};

/// When this many bytes wait to be written, further exchanges are lost rather than delayed.
const MAX_WAITING: usize = 64 << 20;

/// What became of the exchanges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub recorded: u64,
    /// Those of users outside the sample.
    pub unsampled: u64,
    /// Those whose request body was too long, cut short, compressed with something other than gzip, or a gRPC
    /// message that the schema does not describe.
    pub unreadable: u64,
    /// Those that came faster than they could be written.
    pub lost: u64,
}

#[derive(Clone)]
pub struct Inbox {
    /// `None` closes the journal.
    sender: mpsc::Sender<Option<Exchange>>,
    backlog: Arc<Backlog>,
}

#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    lost: AtomicU64,
}

impl Inbox {
    pub fn offer(&self, exchange: Exchange) {
        let (size, Backlog { bytes, lost }) = (exchange.size(), &*self.backlog);
        let has_room =
            bytes.fetch_update(Relaxed, Relaxed, |waiting| (waiting < MAX_WAITING).then_some(waiting + size));
        if has_room.is_err() || self.sender.send(Some(exchange)).is_err() {
            lost.fetch_add(1, Relaxed);
        }
    }
}

pub struct Journal {
    inbox: Inbox,
    thread: JoinHandle<Result<Summary, Error>>,
}

impl Journal {
    pub fn open(options: &Options, warn: impl Fn(&Error) + Send + 'static) -> Result<Self, Error> {
        let mut writer = Writer {
            file: open(&options.out)?,
            path: options.out.clone(),
            masker: Masker::new(&options.drop),
            users: Users::new(options.sample),
            summary: Summary::default(),
        };
        let (sender, receiver) = mpsc::channel::<Option<Exchange>>();
        let backlog = Arc::new(Backlog::default());
        let inbox = Inbox { sender, backlog: backlog.clone() };
        let thread = thread::spawn(move || {
            while let Ok(Some(exchange)) = receiver.recv() {
                backlog.bytes.fetch_sub(exchange.size(), Relaxed);
                writer.take(exchange).inspect_err(&warn)?;
            }
            Ok(Summary { lost: backlog.lost.load(Relaxed), ..writer.summary })
        });
        Ok(Self { inbox, thread })
    }

    pub fn inbox(&self) -> Inbox {
        self.inbox.clone()
    }

    /// Waits until all that was offered is written.
    pub fn close(self) -> Result<Summary, Error> {
        // If the thread has ended, its result says why.
        let _ = self.inbox.sender.send(None);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Opens a recording to add to it. A new one is for its owner's eyes only.
fn open(path: &Path) -> Result<File, Error> {
    let failed = |source| Error::Write { path: path.into(), source };
    let mut file =
        OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path).map_err(failed)?;
    let length = file.metadata().map_err(failed)?.len();
    if length > 0 {
        let (mut first, mut last) = (Vec::new(), [0]);
        (&file)
            .take(64)
            .read_to_end(&mut first)
            .and_then(|_| file.read_exact_at(&mut last, length - 1))
            .map_err(failed)?;
        if !first.starts_with(br#"{"spanfuzz":"#) {
            return Err(Error::Occupied(path.into()));
        }
        if last != *b"\n" {
            file.write_all(b"\n").map_err(failed)?;
        }
    }
    Ok(file)
}

struct Writer {
    file: File,
    path: PathBuf,
    masker: Masker,
    users: Users,
    summary: Summary,
}

impl Writer {
    fn take(&mut self, mut exchange: Exchange) -> Result<(), Error> {
        let method = exchange.grpc.take().inspect(|method| grpc::translate(&mut exchange, method));
        let masked = self.masker.mask(&exchange);
        let user = self.users.identify(&exchange, &masked.sent, &masked.answered);
        match masked.request {
            _ if !self.users.is_sampled(user) => self.summary.unsampled += 1,
            None => self.summary.unreadable += 1,
            Some(request) => {
                let time = time::moved(&Value::text("1970-01-01T00:00:00.000Z"), exchange.time_ms, 0);
                let line = Line {
                    spanfuzz: VERSION,
                    time: time.unwrap_or_default().to_text().to_string(),
                    user: Some(format!("{user:016x}")),
                    request,
                    response: masked.response,
                    schema: method.map(|method| recording::Schema::new(method.schema())),
                };
                self.append(&line).map_err(|source| Error::Write { path: self.path.clone(), source })?;
                self.summary.recorded += 1;
            }
        }
        Ok(())
    }

    fn append(&mut self, line: &Line) -> io::Result<()> {
        let mut bytes = serde_json::to_vec(line)?;
        bytes.push(b'\n');
        let whole = self.file.metadata()?.len();
        // A full disk may take half a line.
        self.file.write_all(&bytes).inspect_err(|_| drop(self.file.set_len(whole)))
    }
}
