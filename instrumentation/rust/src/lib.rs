//! The Rust agent of spanfuzz. It attributes a service's work to the tagged requests that caused it.
//!
//! `spanfuzz build -- cargo build` links it into each program, and it starts before `main`. In any other build, or
//! without `SPANFUZZ_LISTEN`, everything here passes requests through and records nothing.
//!
//! The wrapper compiles it with `--cfg standalone` for a service that does not depend on it. It then uses only the
//! standard library.

mod build;
mod compare;
mod constants;
mod edges;
mod elf;
mod error_site;
mod frames;
mod grpc;
#[path = "../wrapper/grafts/headers.rs"]
mod headers;
mod health;
mod hooks;
mod keys;
mod linger;
mod link;
mod payloads;
mod scope;
mod settings;
mod span;
mod tag;
mod total;
#[cfg(not(standalone))]
mod tower;

use std::env;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

pub use hooks::mqtt::{Delivery, Mqtt};
pub use hooks::tasks::{detach, follow};
use link::{Identity, Links, Settings};
pub use payloads::request_body;
use settings::Environment;
#[cfg(not(standalone))]
pub use tower::{Client, ClientFuture, ClientLayer, Server, ServerBody, ServerFuture, ServerLayer, layer};

/// A TLS provider that the service installs is not there before `main`. The agent then starts when it is first used.
#[cfg(all(spanfuzz, any(feature = "tls", not(feature = "tls-no-provider"))))]
#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = {
    extern "C" fn start() {
        links();
    }
    start
};

static LINKS: OnceLock<Option<&'static Links>> = OnceLock::new();

/// Returns a handle that opens a span for each tagged MQTT message.
///
/// ```
/// let agent = spanfuzz_agent::mqtt();
/// let (topic, payload) = ("parcels/7", b"sent");
/// assert_eq!(agent.delivery(topic, payload, []).run(|| payload.len()), 4);
/// ```
pub fn mqtt() -> Mqtt {
    Mqtt(links())
}

/// Returns false once it is known that the agent is off.
fn may_be_on() -> bool {
    !matches!(LINKS.get(), Some(None))
}

fn links() -> Option<&'static Links> {
    *LINKS.get_or_init(|| {
        let environment = Environment::take()?;
        let started = start(&environment.get("LISTEN")?, &environment);
        started.inspect_err(|reason| announce(&format!("agent is off: {reason}"))).ok()
    })
}

fn start(address: &str, environment: &Environment) -> Result<&'static Links, String> {
    let program = || Some(env::current_exe().ok()?.file_name()?.to_string_lossy().into_owned());
    let service = environment.get("SERVICE").or_else(program).unwrap_or_else(|| "rust".into());
    let table = edges::activate()?;
    let edges = table.keys.len();
    let build = environment.get("BUILD").or_else(|| build::name().ok()).unwrap_or_default();
    let identity = match (environment.get("TLS_CERT"), environment.get("TLS_KEY")) {
        (None, None) => None,
        (Some(cert_file), Some(key_file)) => Some(Identity::load(&cert_file, &key_file)?),
        _ => return Err("TLS needs both SPANFUZZ_TLS_CERT and SPANFUZZ_TLS_KEY".into()),
    };
    let scheme = if identity.is_some() { "tls://" } else { "" };
    let settings = Settings { service: service.clone(), build, token: environment.get("TOKEN"), identity };
    let (links, address) = Links::listen(address, settings, table)?;
    if environment.get("TOTAL").is_some_and(|value| value == "1") {
        total::start(edges);
    }
    announce(&format!("agent of {service} listens on {scheme}{address}"));
    Ok(links)
}

/// This uses a single write, so that the line is not split. `eprintln!` would also panic on a closed pipe.
fn announce(text: &str) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("spanfuzz: {text}\n").as_bytes());
}

/// Ignores poisoning, because the agent must never panic inside the service.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
