//! Writes captured exchanges as lines of a file, on its own thread. The file only ever holds complete lines.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread::{self, JoinHandle};

use spanfuzz_import::recording::{self, Line, VERSION};
use spanfuzz_ir::{Value, time};

use crate::capture::{Backlog, Exchange, Inbox};
use crate::mask::Masker;
use crate::publisher::Publisher;
use crate::relay::grpc;
use crate::users::Users;
use crate::{Config, Error};

/// Counts what happened to the exchanges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub recorded: u64,
    /// Exchanges of users outside the sample.
    pub unsampled: u64,
    /// Exchanges whose request body was too long, truncated, compressed with something other than gzip, or a gRPC
    /// message that is not in the schema.
    pub unreadable: u64,
    /// Exchanges that arrived faster than they could be written.
    pub lost: u64,
    /// The number of visits, not exchanges, that did not reach the sink.
    pub unpublished: u64,
}

pub struct Journal {
    pub inbox: Inbox,
    thread: JoinHandle<Result<Summary, Error>>,
}

impl Journal {
    pub fn open(config: Config, warn: impl Fn(&str) + Send + 'static) -> Result<Self, Error> {
        let writer = Writer {
            file: config.out.as_ref().map(|path| Ok((open(path)?, path.clone()))).transpose()?,
            publisher: config.sink.map(Publisher::new),
            masker: Masker::new(&config.drop),
            users: Users::new(config.sample),
            summary: Summary::default(),
        };
        let (sender, receiver) = mpsc::channel();
        let backlog = Arc::new(Backlog::default());
        let inbox = Inbox { sender, backlog: backlog.clone() };
        let thread = thread::spawn(move || writer.run(&receiver, &backlog, &warn));
        Ok(Self { inbox, thread })
    }

    /// Waits until everything that was offered has been written.
    pub fn close(self) -> Result<Summary, Error> {
        // If the thread has already ended, its result has the reason.
        let _ = self.inbox.sender.send(None);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Opens a recording for appending. A new file is readable only by its owner.
fn open(path: &Path) -> Result<File, Error> {
    let failed = |source| Error::Write { path: path.into(), source };
    let mut file =
        OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path).map_err(failed)?;
    let length = file.metadata().map_err(failed)?.len();
    if length > 0 {
        let mut first = Vec::new();
        let mut last = [0];
        (&file).take(64).read_to_end(&mut first).map_err(failed)?;
        file.read_exact_at(&mut last, length - 1).map_err(failed)?;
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
    file: Option<(File, PathBuf)>,
    publisher: Option<Publisher>,
    masker: Masker,
    users: Users,
    summary: Summary,
}

impl Writer {
    fn run(
        mut self,
        receiver: &Receiver<Option<Exchange>>,
        backlog: &Backlog,
        warn: &impl Fn(&str),
    ) -> Result<Summary, Error> {
        let mut written = Ok(());
        while let Some(exchange) = self.next(receiver, warn) {
            backlog.bytes.fetch_sub(exchange.size(), Relaxed);
            if let Err(error) = self.record(exchange) {
                warn(&format!("{error}\nTraffic is still forwarded, but no longer written to the file."));
                self.file = None;
                written = Err(error);
            }
        }
        let unpublished = self.publisher.map_or(0, |publisher| publisher.close(warn));
        written.map(|()| Summary { lost: backlog.lost.load(Relaxed), unpublished, ..self.summary })
    }

    /// Returns the next exchange. While there is none, the publisher uses this thread.
    fn next(&mut self, receiver: &Receiver<Option<Exchange>>, warn: &impl Fn(&str)) -> Option<Exchange> {
        let Some(publisher) = &mut self.publisher else { return receiver.recv().ok()? };
        loop {
            let next = receiver.try_recv();
            publisher.work(next.is_err(), warn);
            if !matches!(next, Err(TryRecvError::Empty)) {
                return next.ok()?;
            }
        }
    }

    fn record(&mut self, mut exchange: Exchange) -> Result<(), Error> {
        let method = exchange.grpc.take();
        if let Some(method) = &method {
            grpc::translate(&mut exchange, method);
        }
        let masked = self.masker.mask(&exchange);
        let user = self.users.identify(&exchange, &masked.sent, &masked.received);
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
                self.write_line(user, &line)?;
                self.summary.recorded += 1;
            }
        }
        Ok(())
    }

    fn write_line(&mut self, user: u64, line: &Line) -> Result<(), Error> {
        let mut bytes = serde_json::to_vec(line).expect("a line is plain data");
        bytes.push(b'\n');
        if let Some(publisher) = &mut self.publisher {
            publisher.add(user, &bytes);
        }
        let Some((file, path)) = &mut self.file else { return Ok(()) };
        append(file, &bytes).map_err(|source| Error::Write { path: path.clone(), source })
    }
}

fn append(file: &mut File, line: &[u8]) -> io::Result<()> {
    let length = file.metadata()?.len();
    // A full disk may accept only part of the line.
    file.write_all(line).inspect_err(|_| drop(file.set_len(length)))
}
