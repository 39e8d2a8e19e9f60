//! The connection to a fuzzer, in plain text or TLS. One thread reads it while another writes.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::Instant;

use super::tls::{Identity, Session};

pub struct Wire {
    socket: Arc<TcpStream>,
    session: Option<Session>,
}

/// The reading side of a wire.
pub struct Incoming {
    wire: Arc<Wire>,
    bytes: BufReader<DeadlineReader>,
}

impl Wire {
    /// Performs the TLS handshake if there is an identity. Reads fail after the deadline, until [`Incoming::relax`] is
    /// called.
    pub fn open(
        socket: TcpStream,
        identity: Option<&Identity>,
        deadline: Instant,
    ) -> io::Result<(Arc<Self>, Incoming)> {
        socket.set_nodelay(true)?;
        let socket = Arc::new(socket);
        let mut bytes = BufReader::new(DeadlineReader { socket: socket.clone(), deadline: Some(deadline) });
        let session = identity.map(|identity| identity.accept(&mut bytes, &socket)).transpose()?;
        let wire = Arc::new(Self { socket, session });
        Ok((wire.clone(), Incoming { wire, bytes }))
    }

    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        match &self.session {
            Some(session) => session.send(bytes, &self.socket),
            None => self.socket.as_ref().write_all(bytes),
        }
    }

    /// This also interrupts a blocked read or write.
    pub fn close(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

impl Incoming {
    pub fn relax(&mut self) -> io::Result<()> {
        self.bytes.get_mut().deadline = None;
        self.wire.socket.set_read_timeout(None)
    }
}

impl Read for Incoming {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &self.wire.session {
            Some(session) => session.read(&mut self.bytes, buffer),
            None => self.bytes.read(buffer),
        }
    }
}

/// A reader with one overall deadline, which a slow trickle of bytes does not extend.
struct DeadlineReader {
    socket: Arc<TcpStream>,
    deadline: Option<Instant>,
}

impl Read for DeadlineReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(deadline) = self.deadline {
            let left = deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut)?;
            self.socket.set_read_timeout(Some(left))?;
        }
        self.socket.as_ref().read(buffer)
    }
}
