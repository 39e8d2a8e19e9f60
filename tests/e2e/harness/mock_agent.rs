//! An agent for a mock whose handler makes one comparison. It reports no constants, so every operand is a secret.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::mem::take;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use super::Seen;

/// The links, each with the prefix of the tags that it has subscribed to.
type Links = Arc<Mutex<Vec<(u64, TcpStream)>>>;

/// The items of the next Health frame, by kind and name, each with its count.
type Gaps = Arc<Mutex<BTreeMap<(u8, &'static str), u8>>>;

#[derive(Clone)]
pub struct MockAgent {
    pub address: String,
    links: Links,
    gaps: Gaps,
}

impl MockAgent {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let agent = Self {
            address: listener.local_addr().unwrap().to_string(),
            links: Links::default(),
            gaps: Gaps::default(),
        };
        let served = agent.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let agent = served.clone();
                std::thread::spawn(move || serve(socket, &agent));
            }
        });
        agent
    }

    /// Adds to the count of an item of the Health frame. The count starts again with each frame.
    pub fn add_gap(&self, kind: u8, name: &'static str) {
        let mut gaps = self.gaps.lock().unwrap();
        let count = gaps.entry((kind, name)).or_default();
        *count = 127.min(*count + 1);
    }

    /// Reports a request that compared two texts, and returns the header line that acknowledges it.
    pub fn report(&self, seen: &Seen, status: u16, left: &str, right: &str) -> &'static str {
        let Some((_, tag)) = seen.header("baggage").split_once("spanfuzz=") else { return "" };
        let [prefix, serial, call] =
            [0, 16, 33].map(|at| u64::from_str_radix(&tag[at..at + 16], 16).unwrap());
        let span = serial | 1;
        let mut body = [serial, call, span].map(u64::to_be_bytes).concat();
        body.extend([0, status as u8 | 0x80, (status >> 7) as u8]);
        body.extend([1, 3, 1, u8::from(left == right), 1]);
        if left.len() < 64 {
            body.push(5);
            body.extend(counted(
                &[vec![1, 1, 2], counted(left.as_bytes()), counted(right.as_bytes())].concat(),
            ));
        }
        for (_, link) in self.links.lock().unwrap().iter().filter(|link| link.0 == prefix) {
            send(link, 0x84, &body);
        }
        format!("spanfuzz-ack: {span:016x}\r\n").leak()
    }
}

fn serve(mut socket: TcpStream, MockAgent { links, gaps, .. }: &MockAgent) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    socket.write_all(b"SPANFUZZ 1\n").ok()?;
    let mut reader = BufReader::new(socket.try_clone().ok()?);
    reader.skip_until(b'\n').ok()?;
    loop {
        let mut length = [0; 4];
        reader.read_exact(&mut length).ok()?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        reader.read_exact(&mut frame).ok()?;
        let mut links = links.lock().unwrap();
        match frame.split_first()? {
            (1, subscribe) => {
                links.push((u64::from_be_bytes(*subscribe.first_chunk()?), socket.try_clone().ok()?));
                send(&socket, 0x81, &[counted(b"reports"), counted(b"go"), vec![2], counted(b"1")].concat());
                let key = |index: u8| {
                    [vec![index], counted(b"main.go"), counted(b"handle"), vec![index + 1, 0, 0]].concat()
                };
                send(&socket, 0x83, &[vec![2], key(0), key(1)].concat());
            }
            (2, serial) => send(&socket, 0x85, &[serial, &[0, 2, 0]].concat()),
            (3, [8]) => {
                let mut gaps = gaps.lock().unwrap();
                let mut body = vec![gaps.len() as u8];
                for ((kind, name), count) in gaps.iter_mut() {
                    body.extend(
                        [vec![*kind], counted(name.as_bytes()), vec![take(count)], counted(b"Fix it.")]
                            .concat(),
                    );
                }
                send(&socket, 0x8a, &body);
            }
            _ => {}
        }
    }
}

/// Prefixes fewer than 128 bytes with their length.
fn counted(bytes: &[u8]) -> Vec<u8> {
    [&[bytes.len() as u8], bytes].concat()
}

fn send(mut link: &TcpStream, kind: u8, body: &[u8]) {
    let _ = link.write_all(&[&(body.len() as u32 + 1).to_be_bytes()[..], &[kind], body].concat());
}
