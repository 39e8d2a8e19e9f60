//! The frames that an agent sends. They are first decoded alone, and then sent over a connection to form a trace.

use spanfuzz_agents::frame::{self, Frame, PREAMBLE};
use spanfuzz_agents::{Agents, Settings, TraceFlags, TraceWait};
use spanfuzz_observation::Trace;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{LocalSet, yield_now};
use tokio::time::Instant;

use crate::samples;

/// The greeting of a service with no name, no language and no edges.
const HELLO: &[u8] = b"\0\0\0\x04\x81\0\0\0";

/// The position of the trace's serial in a report, after the length and the type.
const SERIAL: std::ops::Range<usize> = 5..13;

thread_local! {
    static RUNTIME: Runtime = Builder::new_current_thread().enable_all().build().expect("a runtime");
}

/// Returns each golden frame, preceded by the edge keys that the reports need.
pub fn seeds() -> Vec<Vec<u8>> {
    let golden = |name: &str| -> Vec<Vec<u8>> {
        samples::files(format!("instrumentation/protocol/golden/{name}"))
            .iter()
            .map(|file| unhex(file))
            .collect()
    };
    let keys = golden("keys.hex").concat();
    let mut seeds: Vec<_> = golden("").into_iter().map(|frame| [&keys[..], &frame].concat()).collect();
    seeds.push([keys, golden("report-full.hex").concat(), golden("report-late.hex").concat()].concat());
    seeds
}

fn unhex(file: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(file);
    let words = text.lines().flat_map(|line| line.split_whitespace().take_while(|word| *word != "#"));
    words.flat_map(|word| u8::from_str_radix(word, 16)).collect()
}

pub fn feed(input: &[u8]) -> bool {
    let mut reports = Vec::new();
    let mut start = 0;
    while let Ok(Some((frame, length))) = frame::decode(&input[start..]) {
        assert_eq!(frame::decode(&input[start..start + length - 1]), Ok(None), "a partial frame is not read");
        if matches!(frame, Frame::Report(_)) {
            reports.push(start);
        }
        start += length;
    }
    if start > 0 {
        let trace = RUNTIME.with(|runtime| LocalSet::new().block_on(runtime, join(input, &reports)));
        assert!(trace.spans.len() <= reports.len(), "every span comes from a report");
        trace.is_complete();
    }
    start > 0 && start == input.len()
}

/// Acts as an agent that sends the input and disconnects. The reports at these offsets are rewritten for one trace.
async fn join(input: &[u8], reports: &[usize]) -> Trace {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
    let addresses = vec![listener.local_addr().expect("an address").to_string()];
    let settings = Settings { addresses, ..Settings::default() };
    let greet = async {
        let (mut socket, _) = listener.accept().await.expect("a link");
        socket.write_all(&[PREAMBLE, HELLO].concat()).await.expect("an open link");
        socket
    };
    let (agents, mut socket) = tokio::join!(Agents::connect(settings), greet);
    let agents = agents.expect("the greeting is well-formed");
    let open = agents.open_trace(TraceFlags::default());
    let mut bytes = input.to_vec();
    for &start in reports {
        bytes[start..][SERIAL].copy_from_slice(&open.tag().serial.to_be_bytes());
    }
    let _ = socket.write_all(&bytes).await;
    let _ = socket.shutdown().await;
    while agents.losses() == 0 {
        yield_now().await;
    }
    // Otherwise the closed connections would use up the ports.
    let _ = socket.set_zero_linger();
    open.close(Vec::new(), Instant::now(), TraceWait::Thorough).await
}
