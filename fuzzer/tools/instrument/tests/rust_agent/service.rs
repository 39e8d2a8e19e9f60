//! Builds the fixture, starts its programs, and connects to their agents as the fuzzer would.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use spanfuzz_agents::frame::{self, Frame, Report};
use spanfuzz_agents::{Tag, TraceFlags};
use spanfuzz_observation::EdgeKey;

pub const PREFIX: u64 = 7;
/// This is less than the linger time, so a span that is held for too long fails its test.
const PATIENCE: Duration = Duration::from_secs(40);

static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| build("service", "release"));

/// Builds a package with instrumentation, and returns the folder of its programs.
pub fn build(package: &str, profile: &str) -> PathBuf {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("rust-service");
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../instrumentation/rust/testdata/service");
    let arguments =
        ["build", "-p", package, "--profile", profile, "--locked", "--target-dir", target.to_str().unwrap()];
    let cargo =
        spanfuzz_instrument::rust::command(Path::new("cargo"), &arguments.map(OsString::from), |_| None);
    let mut cargo = cargo.unwrap();
    let [first, second] = [(); 2].map(|()| cargo.current_dir(fixture).output().unwrap());
    let printed = String::from_utf8_lossy(&first.stderr);
    assert!(first.status.success() && !printed.contains("warning: spanfuzz"), "{printed}");
    assert!(
        !String::from_utf8_lossy(&second.stderr).contains("Compiling"),
        "the second build compiled something again"
    );
    target.join(profile)
}

pub fn program(name: &str) -> Command {
    Command::new(PROGRAMS.join(name))
}

pub struct Service {
    pub process: Child,
    pub address: String,
    link: TcpStream,
    pub keys: HashMap<u32, EdgeKey>,
    pub implicit: Vec<u32>,
}

impl Service {
    pub fn start() -> Self {
        Self::of("service")
    }

    pub fn of(name: &str) -> Self {
        Self::run(&mut program(name))
    }

    pub fn run(command: &mut Command) -> Self {
        command.env("SPANFUZZ_LISTEN", "127.0.0.1:0").stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut link = TcpStream::connect(last_word(process.stderr.as_mut().unwrap())).unwrap();
        let address = last_word(process.stdout.as_mut().unwrap());
        link.set_read_timeout(Some(PATIENCE)).unwrap();
        link.write_all(&[frame::PREAMBLE, &frame::subscribe(PREFIX, "", 60_000)].concat()).unwrap();
        link.read_exact(&mut [0; frame::PREAMBLE.len()]).unwrap();
        let mut service = Self { process, address, link, keys: HashMap::new(), implicit: Vec::new() };
        assert!(matches!(service.next_frame(), Frame::Hello { .. }));
        service
    }

    fn next_frame(&mut self) -> Frame {
        let mut bytes = vec![0; 4];
        self.link.read_exact(&mut bytes).unwrap();
        let length = u32::from_be_bytes(bytes[..].try_into().unwrap());
        (&self.link).take(length.into()).read_to_end(&mut bytes).unwrap();
        frame::decode(&bytes).unwrap().unwrap().0
    }

    /// Sends a request and returns its reports, including late ones, in order of arrival.
    pub fn send(&mut self, path: &str) -> Vec<Report> {
        self.send_with_flags(path, 0)
    }

    pub fn send_with_flags(&mut self, path: &str, flags: u8) -> Vec<Report> {
        self.post(path, "", flags)
    }

    pub fn post(&mut self, path: &str, body: &str, flags: u8) -> Vec<Report> {
        assert!(request(&self.address, path, body, PREFIX, flags).contains("spanfuzz-ack"));
        self.reports(1)
    }

    /// Announces a message, as serial 1.
    pub fn expect(&mut self, topic: &str, payload: &str, ask: TraceFlags) {
        let expect = frame::expect(
            topic.as_bytes(),
            payload.as_bytes(),
            Tag { prefix: PREFIX, serial: 1, flags: ask },
        );
        self.link.write_all(&[expect, frame::sync(1)].concat()).unwrap();
        assert!(matches!(self.next_frame(), Frame::Synced { .. }));
    }

    /// Reads until the root span has reported, at least this many reports have arrived, and none is outstanding.
    pub fn reports(&mut self, at_least: usize) -> Vec<Report> {
        let mut reports = Vec::<Report>::new();
        let is_incomplete = |reports: &[Report]| {
            let last_of = |span| reports.iter().rfind(|report| report.span == span).unwrap();
            let mut acks = reports.iter().flat_map(|report| &report.calls).map(|call| call.ack);
            reports.len() < at_least
                || !reports.iter().any(|report| report.call == 1)
                || acks.any(|ack| ack != 0 && !reports.iter().any(|report| report.span == ack))
                || reports.iter().any(|each| last_of(each.span).more)
        };
        while is_incomplete(&reports) {
            match self.next_frame() {
                Frame::Keys { keys, implicit } => {
                    self.keys.extend(keys);
                    self.implicit.extend(implicit);
                }
                Frame::Report(report) => reports.push(report),
                other => panic!("unexpected {other:?}"),
            }
        }
        reports
    }

    /// Sends a request, and returns the hit count of each edge.
    pub fn edges(&mut self, path: &str) -> BTreeMap<String, u8> {
        let mut edges = BTreeMap::new();
        for (index, hits) in self.send(path).into_iter().flat_map(|report| report.edges) {
            let EdgeKey { file, function, line, column, ordinal } = &self.keys[&index];
            assert!(file.starts_with("src/"), "{file}");
            *edges.entry(format!("{function} {line}:{column}#{ordinal}")).or_default() += hits;
        }
        edges
    }

    pub fn work_edges(&mut self, path: &str) -> Vec<String> {
        self.edges(path).into_keys().filter(|key| key.starts_with("service::work ")).collect()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn last_word(output: impl Read) -> String {
    let line = BufReader::new(output).lines().next().unwrap().unwrap();
    assert!(line.contains("listen"), "{line}");
    line.rsplit(' ').next().unwrap().into()
}

pub fn get(address: &str, path: &str, prefix: u64) -> String {
    request(address, path, "", prefix, 0)
}

fn request(address: &str, path: &str, body: &str, prefix: u64, flags: u8) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    let baggage = format!("spanfuzz={prefix:016x}{0:016x}-{0:016x}-{flags:02x}", 1);
    let method = if body.is_empty() { "GET" } else { "POST" };
    let length = body.len();
    let request = format!(
        "{method} {path} HTTP/1.1\r\nhost: {address}\r\nbaggage: {baggage}\r\nconnection: close\r\n\
         content-type: text/plain\r\ncontent-length: {length}\r\n\r\n{body}"
    );
    stream.write_all(request.as_bytes()).unwrap();
    std::io::read_to_string(stream).unwrap()
}
