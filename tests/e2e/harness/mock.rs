//! A service with no agent, whose responses a test writes, and which remembers the requests that it received.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rustls::{ServerConfig, ServerConnection, StreamOwned};

/// A request that a mock has received.
#[derive(Clone, Debug)]
pub struct Seen {
    /// The method and the target, such as `GET /a?b`.
    pub line: String,
    /// The names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Seen {
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|header| header.0 == name).map_or("", |header| &header.1)
    }
}

type Handler = dyn Fn(&Seen) -> (u16, &'static str, String) + Send + Sync;

pub struct Mock {
    pub address: String,
    shared: Arc<Shared>,
}

struct Shared {
    handler: Box<Handler>,
    seen: Mutex<Vec<Seen>>,
    closed: AtomicBool,
}

impl Mock {
    pub fn start(handler: impl Fn(&Seen) -> (u16, String) + Send + Sync + 'static) -> Self {
        Self::with_tls(None, handler)
    }

    pub fn with_tls(
        tls: Option<ServerConfig>,
        handler: impl Fn(&Seen) -> (u16, String) + Send + Sync + 'static,
    ) -> Self {
        let plain = move |seen: &Seen| {
            let (status, body) = handler(seen);
            (status, "", body)
        };
        Self::listen(tls, Box::new(plain))
    }

    /// Starts a mock whose handler also returns whole header lines.
    pub fn with_headers(
        handler: impl Fn(&Seen) -> (u16, &'static str, String) + Send + Sync + 'static,
    ) -> Self {
        Self::listen(None, Box::new(handler))
    }

    fn listen(tls: Option<ServerConfig>, handler: Box<Handler>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::new(Shared { handler, seen: Mutex::default(), closed: false.into() });
        let mock = Self { address: listener.local_addr().unwrap().to_string(), shared: shared.clone() };
        let tls = tls.map(Arc::new);
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !shared.closed.load(Relaxed)) {
                let (shared, tls) = (shared.clone(), tls.clone());
                std::thread::spawn(move || match tls {
                    Some(tls) => shared.serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket)),
                    None => shared.serve(socket),
                });
            }
        });
        mock
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.shared.seen.lock().unwrap().clone()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.shared.closed.store(true, Relaxed);
        let _ = TcpStream::connect(&self.address);
    }
}

impl Shared {
    fn serve(&self, stream: impl Read + Write) -> Option<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let seen = read(&mut stream)?;
            if self.closed.load(Relaxed) {
                return None;
            }
            let (status, headers, body) = (self.handler)(&seen);
            self.seen.lock().unwrap().push(seen);
            let head = format!(
                "HTTP/1.1 {status} \r\n{headers}Content-Type: application/json\r\nContent-Length: {}",
                body.len()
            );
            stream.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok()?;
        }
    }
}

fn read(stream: &mut impl BufRead) -> Option<Seen> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        stream.read_until(b'\n', &mut head).ok().filter(|&length| length > 0)?;
    }
    // Parsing is as lenient as possible, so that malformed requests are seen too.
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let head = text(&head);
    let mut lines = head.split("\r\n");
    let line = lines.next()?.strip_suffix(" HTTP/1.1")?.into();
    let headers = lines
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.to_lowercase(), value.into()));
    let mut seen = Seen { line, headers: headers.collect(), body: String::new() };
    let mut body = vec![0; seen.header("content-length").parse().unwrap_or(0)];
    stream.read_exact(&mut body).ok()?;
    seen.body = text(&body);
    Some(seen)
}
