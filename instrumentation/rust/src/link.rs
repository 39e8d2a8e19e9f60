//! Listens for fuzzers, and keeps track of who has subscribed to which prefix.
//!
//! Each link has threads of its own, apart from the service's runtime, so no fuzzer can stall the service.

mod expected;
mod peer;
mod subscriber;
#[cfg_attr(not(feature = "tls-no-provider"), path = "link/no_tls.rs")]
mod tls;
mod wire;

use std::cell::LazyCell;
use std::collections::HashSet;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

pub use subscriber::Subscriber;
pub use tls::Identity;
use wire::{Incoming, Wire};

use crate::frames::{Command, Frames, MAX_MESSAGE, PREAMBLE, Refusal, cut, read_array};
use crate::health::Health;
use crate::keys::Table;
use crate::span::MAX_LINGER;
use crate::tag::Tag;
use crate::{lock, total};

const MAX_LINKS: usize = 256;
const HANDSHAKE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Settings {
    pub service: String,
    pub build: String,
    pub token: Option<String>,
    /// The TLS certificate and key. Without them, connections are in plain text.
    pub identity: Option<Identity>,
}

pub struct Links {
    settings: Settings,
    table: Table,
    open: AtomicUsize,
    subscribers: Mutex<Vec<(u64, Arc<Subscriber>)>>,
}

impl Links {
    /// Serves fuzzers for the rest of the process's life, or returns the reason why it cannot.
    pub fn listen(
        address: &str,
        settings: Settings,
        table: Table,
    ) -> Result<(&'static Self, SocketAddr), String> {
        let not_an_address = |error| format!("SPANFUZZ_LISTEN={address} is not like 127.0.0.1:7701: {error}");
        let candidates: Vec<_> = address.to_socket_addrs().map_err(not_an_address)?.collect();
        if settings.token.is_none() && !candidates.iter().all(|candidate| candidate.ip().is_loopback()) {
            return Err(format!("{address} is not on loopback, so SPANFUZZ_TOKEN must be set"));
        }
        let cannot_listen = |error| format!("cannot listen on {address}: {error}");
        let listener = TcpListener::bind(&candidates[..]).map_err(cannot_listen)?;
        let bound = listener.local_addr().map_err(cannot_listen)?;
        let [service, build] = [settings.service, settings.build].map(|text| cut(text, MAX_MESSAGE));
        let settings = Settings { service, build, ..settings };
        let links = Self { settings, table, open: 0.into(), subscribers: Mutex::default() };
        let links: &Self = Box::leak(Box::new(links));
        spawn(move || links.accept(&listener)).map_err(cannot_listen)?;
        Ok((links, bound))
    }

    pub fn subscriber(&self, prefix: u64) -> Option<Arc<Subscriber>> {
        lock(&self.subscribers).iter().find(|entry| entry.0 == prefix).map(|entry| entry.1.clone())
    }

    /// Returns the tag that a fuzzer has announced for this message.
    pub fn take_expected(&self, topic: &[u8], payload: &[u8]) -> Option<Tag> {
        let digest = LazyCell::new(|| expected::digest(topic, payload));
        let now = Instant::now();
        lock(&self.subscribers)
            .iter()
            .find_map(|(_, subscriber)| lock(&subscriber.expected).take(|| *digest, now))
    }

    fn accept(&'static self, listener: &TcpListener) {
        for stream in listener.incoming() {
            let Ok(mut stream) = stream else {
                // The process is most likely out of file descriptors, so retrying at once would not help.
                thread::sleep(Duration::from_millis(100));
                continue;
            };
            if self.open.load(Relaxed) >= MAX_LINKS {
                // These few bytes fit in a new socket's buffer, but a TLS handshake could block this thread.
                if self.settings.identity.is_none() {
                    let _ =
                        stream.write_all(&[&PREAMBLE[..], &refusal(Refusal::TooManySubscribers)].concat());
                }
                continue;
            }
            self.open.fetch_add(1, Relaxed);
            let served = spawn(move || {
                let _ = self.serve(stream);
                self.open.fetch_sub(1, Relaxed);
            });
            if served.is_err() {
                self.open.fetch_sub(1, Relaxed);
            }
        }
    }

    fn serve(&'static self, stream: TcpStream) -> io::Result<()> {
        let Settings { token: secret, identity, .. } = &self.settings;
        let (peer, own) = (stream.peer_addr()?, stream.local_addr()?);
        let (wire, mut incoming) = Wire::open(stream, identity.as_ref(), Instant::now() + HANDSHAKE)?;
        wire.send(PREAMBLE)?;
        if read_array(&mut incoming)? != *PREAMBLE {
            return Ok(());
        }
        let Command::Subscribe { prefix, token, linger_ms } = Command::read(&mut incoming)? else {
            return Ok(());
        };
        let access = match secret {
            Some(secret) if is_same_secret(secret.as_bytes(), &token) => Ok(()),
            Some(_) => Err(Refusal::WrongToken),
            None => peer::check(peer, own),
        };
        if let Err(reason) = access {
            return wire.send(&refusal(reason));
        }
        incoming.relax()?;

        let linger = Duration::from_millis(linger_ms).min(MAX_LINGER);
        let subscriber = Arc::new(Subscriber::new(wire, &self.settings, &self.table, linger));
        self.subscribe(prefix, &subscriber);
        let writer = subscriber.clone();
        let ended = spawn(move || writer.write_until_closed())
            .and_then(|()| serve_commands(incoming, prefix, &subscriber));
        lock(&self.subscribers).retain(|entry| !Arc::ptr_eq(&entry.1, &subscriber));
        subscriber.close();
        ended
    }

    fn subscribe(&self, prefix: u64, subscriber: &Arc<Subscriber>) {
        let mut subscribers = lock(&self.subscribers);
        for (_, replaced) in subscribers.extract_if(.., |entry| entry.0 == prefix) {
            replaced.close();
        }
        subscribers.push((prefix, subscriber.clone()));
    }
}

fn serve_commands(mut commands: Incoming, prefix: u64, subscriber: &Subscriber) -> io::Result<()> {
    let mut has_sent_constants = false;
    let mut told = Health::default();
    let mut sent_total = HashSet::new();
    loop {
        match Command::read(&mut commands)? {
            Command::Sync { serial } => subscriber.sync(serial),
            Command::Describe { constants, keys, total, health } => {
                if health {
                    subscriber.describe_health(&mut told);
                }
                if constants && !std::mem::replace(&mut has_sent_constants, true) {
                    subscriber.describe_constants();
                }
                if keys {
                    subscriber.describe_keys();
                }
                if total {
                    subscriber.describe_total(&Vec::from_iter(
                        total::indices().filter(|index| sent_total.insert(*index)),
                    ));
                }
            }
            Command::Expect { digest, serial, flags } => {
                lock(&subscriber.expected).add(
                    digest,
                    Tag { prefix, serial, call: 1, flags },
                    Instant::now(),
                );
            }
            Command::Subscribe { .. } | Command::Unknown => {}
        }
    }
}

fn refusal(reason: Refusal) -> Vec<u8> {
    let mut frames = Frames::default();
    frames.refusal(reason);
    frames.0
}

/// Compares in a time that depends only on the secret's length.
fn is_same_secret(secret: &[u8], offered: &[u8]) -> bool {
    let differences = secret.iter().enumerate().map(|(at, byte)| byte ^ offered.get(at).unwrap_or(&0));
    let lengths = u8::from(secret.len() != offered.len());
    differences.fold(lengths, |sum, difference| std::hint::black_box(sum | difference)) == 0
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("spanfuzz-link".into()).stack_size(256 << 10).spawn(work).map(drop)
}

#[cfg(test)]
mod tests;
