//! A subscriber in the test's own process, for a closer look at traces than the command gives.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use spanfuzz_agents::TraceFlags;
use spanfuzz_executor::{Execute, Executor, Runtime, Setup};
use spanfuzz_import::Options;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{EdgeId, Exchange, Observation, Span, Trace};
use spanfuzz_protocols::Protocols;
use spanfuzz_transport::Tls;

use super::command::har;
use super::{PATIENCE, Service};

pub struct Probe {
    pub executor: Executor,
    pub runtime: Runtime,
}

impl Probe {
    /// Sends requests to the first service, and subscribes to the agents of all of them.
    pub fn new(services: &[&Service]) -> Self {
        Self::with(&Self::setup(services))
    }

    /// Returns a setup whose deadlines are so long that a loaded machine cannot miss them.
    pub fn setup(services: &[&Service]) -> Setup {
        let addresses = services.iter().map(|service| service.agent.clone()).collect();
        let linger = Duration::from_secs(30);
        Setup {
            agents: spanfuzz_agents::Settings { addresses, deadline: PATIENCE, linger, ..Default::default() },
            pools: false,
            safety: spanfuzz_safety::Safety { disposable: true, ..Default::default() },
            window: 128,
            timeout: PATIENCE,
            ..Setup::new(Protocols::default().target(&services[0].url(), &Tls::default()).unwrap())
        }
    }

    pub fn with(setup: &Setup) -> Self {
        let runtime = Runtime::new().unwrap();
        Self { executor: runtime.block_on(Executor::unbounded(setup)).unwrap(), runtime }
    }

    pub fn run(&self, sequence: &Sequence) -> Observation {
        self.runtime.block_on(self.executor.execute(sequence))
    }

    /// Sends one `GET`, whose trace must be complete.
    #[track_caller]
    pub fn get(&self, target: &str) -> Exchange {
        self.get_asking(target, TraceFlags::default())
    }

    #[track_caller]
    pub fn get_asking(&self, target: &str, ask: TraceFlags) -> Exchange {
        let exchange =
            self.runtime.block_on(self.executor.execute_with_flags(&get(target), ask)).exchanges.remove(0);
        assert!(exchange.trace.is_complete(), "{exchange:?}");
        exchange
    }

    pub fn service(&self, span: &Span) -> String {
        self.executor.agents().edges().borrow().name(span.service).to_string()
    }

    /// Returns each edge of a trace as `SERVICE KEY`.
    pub fn keys(&self, trace: &Trace) -> BTreeSet<String> {
        self.keys_of(trace.spans.iter().flat_map(|span| span.edges.iter().map(|edge| &edge.0)))
    }

    pub fn keys_of<'a>(&self, edges: impl IntoIterator<Item = &'a EdgeId>) -> BTreeSet<String> {
        let table = self.executor.agents().edges().borrow();
        let line = |&edge| format!("{} {}", table.name(table.identity(edge).0), table.key(edge).unwrap());
        edges.into_iter().map(line).collect()
    }
}

/// Returns a sequence that consists of one `GET`.
pub fn get(target: &str) -> Sequence {
    let har = har(&[&format!("GET {target}")]);
    spanfuzz_import::import_bytes("test", har.as_bytes(), &Options { keep_all: true })
        .unwrap()
        .sequences
        .remove(0)
}

/// Sends an untagged `GET`, and returns whatever arrives as text. `headers` consists of whole lines.
pub fn plain_get(address: &str, target: &str, headers: &str) -> String {
    let mut socket = TcpStream::connect(address).unwrap();
    let request = format!("GET {target} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n{headers}\r\n");
    socket.write_all(request.as_bytes()).unwrap();
    let mut response = Vec::new();
    let _ = socket.read_to_end(&mut response);
    String::from_utf8_lossy(&response).into_owned()
}
