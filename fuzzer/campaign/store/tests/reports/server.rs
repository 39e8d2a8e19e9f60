//! A server that returns a fixed list of responses, and records the requests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use spanfuzz_ir::http::{Request, Response};

pub struct Server {
    pub url: String,
    seen: Receiver<Request>,
}

impl Server {
    /// A response with status 0 drops the connection. The port closes after the last response.
    pub fn start(responses: Vec<Response>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (keep, seen) = channel();
        std::thread::spawn(move || {
            for Response { status, headers, body } in responses {
                let mut socket = listener.accept().unwrap().0;
                let _ = keep.send(read(&socket));
                let headers: String =
                    headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
                let head = format!("HTTP/1.1 {status} \r\n{headers}Content-Length: {}\r\n\r\n", body.len());
                if status != 0 {
                    socket.write_all(&[head.as_bytes(), &body].concat()).unwrap();
                }
            }
        });
        Self { url, seen }
    }

    pub fn seen(&self) -> Vec<Request> {
        self.seen.try_iter().collect()
    }
}

fn read(socket: &TcpStream) -> Request {
    let (mut socket, mut head) = (BufReader::new(socket), Vec::new());
    while !head.ends_with(b"\r\n\r\n") {
        assert_ne!(socket.read_until(b'\n', &mut head).unwrap(), 0);
    }
    let mut request = parse(&head);
    if let Some(body) = &mut request.body {
        socket.read_exact(body).unwrap();
    }
    request
}

/// Parses a head, without the headers that every client adds. The body is filled with zeroes.
pub fn parse(head: &[u8]) -> Request {
    let mut slots = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut slots);
    parsed.parse(head).unwrap();
    let headers = parsed.headers.iter().map(|header| (header.name.into(), header.value.into())).collect();
    let mut request = Request {
        method: parsed.method.unwrap().into(),
        target: parsed.path.unwrap().into(),
        headers,
        ..Request::default()
    };
    request.body =
        request.header("content-length").map(|length| vec![0; length.to_string().parse().unwrap()]);
    request.headers.retain(|(name, _)| name != "Host" && name != "Content-Length" && name != "User-Agent");
    request
}
