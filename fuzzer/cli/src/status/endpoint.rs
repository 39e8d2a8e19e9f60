//! Serves the latest page of metrics over HTTP. Nothing that a peer does can hold up the campaign.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

const MAX_PEERS: usize = 16;
const MAX_REQUEST: usize = 16 << 10;

/// For a peer to send its request and take the answer.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Endpoint {
    pub address: SocketAddr,
    /// Until the first page.
    listener: Option<TcpListener>,
    page: Arc<Mutex<String>>,
}

impl Endpoint {
    /// Starts no thread.
    pub fn bind(address: &str) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        Ok(Self { address: listener.local_addr()?, listener: Some(listener), page: Arc::default() })
    }

    /// The first call starts the thread that serves, so it must come after the clients are forked.
    pub fn publish(&mut self, page: String) {
        *self.page.lock().unwrap_or_else(PoisonError::into_inner) = page;
        if let Some(listener) = self.listener.take() {
            let page = self.page.clone();
            thread::spawn(move || serve(&listener, &page));
        }
    }
}

fn serve(listener: &TcpListener, page: &Arc<Mutex<String>>) {
    let peers = Arc::new(());
    for stream in listener.incoming() {
        match stream {
            Ok(stream) if Arc::strong_count(&peers) <= MAX_PEERS => {
                let (page, place) = (page.clone(), peers.clone());
                let _ = thread::Builder::new().spawn(move || (answer(stream, &page), place));
            }
            Ok(_) => {}
            // Such as for want of files, which may last.
            Err(_) => thread::sleep(Duration::from_millis(100)),
        }
    }
}

fn answer(mut stream: TcpStream, page: &Mutex<String>) -> io::Result<()> {
    let deadline = Instant::now() + PATIENCE;
    // A time-out of zero is refused, which ends a peer that drips.
    let left = || Some(deadline.saturating_duration_since(Instant::now()));
    let (mut request, mut chunk) = (Vec::new(), [0; 1024]);
    while !request.windows(4).any(|end| end == b"\r\n\r\n") {
        stream.set_read_timeout(left())?;
        match stream.read(&mut chunk)? {
            length if length > 0 && request.len() < MAX_REQUEST => request.extend(&chunk[..length]),
            _ => return Ok(()),
        }
    }
    let mut words = request.split(|byte| b" ?".contains(byte));
    let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let (status, body) = match (method, path) {
        (b"GET" | b"HEAD", b"/metrics") => {
            ("200 OK", page.lock().unwrap_or_else(PoisonError::into_inner).clone())
        }
        _ => ("404 Not Found", "There is only GET /metrics.\n".into()),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n{}",
        body.len(),
        if method == b"HEAD" { "" } else { &body }
    );
    for part in response.as_bytes().chunks(16 << 10) {
        stream.set_write_timeout(left())?;
        stream.write_all(part)?;
    }
    // A client that was forked meanwhile has the socket too, so closing ours would not end it.
    stream.shutdown(Shutdown::Write)
}
