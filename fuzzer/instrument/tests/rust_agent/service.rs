//! Builds the fixture, starts its programs, and plays the fuzzer on their links.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use spanfuzz_trace::EdgeKey;
use spanfuzz_trace::frame::{self, Frame, Report};

pub const PREFIX: u64 = 7;

static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("rust-service");
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/../../instrumentation/rust/testdata/service");
    let arguments = ["build", "--release", "--locked", "--target-dir", target.to_str().unwrap()];
    let cargo =
        spanfuzz_instrument::rust::command(Path::new("cargo"), &arguments.map(OsString::from), |_| None);
    let mut cargo = cargo.unwrap();
    let [first, second] = [(); 2].map(|()| cargo.current_dir(fixture).output().unwrap());
    assert!(first.status.success(), "{}", String::from_utf8_lossy(&first.stderr));
    assert!(
        !String::from_utf8_lossy(&second.stderr).contains("Compiling"),
        "grafted crates never stay fresh"
    );
    target.join("release")
});

pub struct Service {
    process: Child,
    pub address: String,
    link: TcpStream,
    pub keys: HashMap<u32, EdgeKey>,
    pub implicit: Vec<u32>,
}

impl Service {
    pub fn start() -> Self {
        Self::of("service")
    }

    pub fn of(program: &str) -> Self {
        let mut command = Command::new(PROGRAMS.join(program));
        command.env("SPANFUZZ_LISTEN", "127.0.0.1:0").stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut link = TcpStream::connect(last_word(process.stderr.as_mut().unwrap())).unwrap();
        let address = last_word(process.stdout.as_mut().unwrap());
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

    /// The reports of one request, late ones too, in order of arrival.
    pub fn send(&mut self, path: &str) -> Vec<Report> {
        self.ask(path, 0)
    }

    pub fn ask(&mut self, path: &str, flags: u8) -> Vec<Report> {
        assert!(request(&self.address, path, PREFIX, flags).contains("spanfuzz-ack"));
        self.reports()
    }

    pub fn reports(&mut self) -> Vec<Report> {
        let mut reports = Vec::<Report>::new();
        let is_owed = |reports: &[Report]| {
            let last_of = |span| reports.iter().rfind(|report| report.span == span).unwrap();
            !reports.iter().any(|report| report.call == 1)
                || reports.iter().any(|each| last_of(each.span).more)
        };
        while is_owed(&reports) {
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

    /// Hits by key.
    pub fn edges(&mut self, path: &str) -> BTreeMap<String, u8> {
        let mut edges = BTreeMap::new();
        for (index, hits) in self.send(path).into_iter().flat_map(|report| report.edges) {
            let EdgeKey { file, function, line, column, ordinal } = &self.keys[&index];
            assert_eq!(file, "src/main.rs");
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

fn last_word(output: impl Read) -> String {
    let line = BufReader::new(output).lines().next().unwrap().unwrap();
    assert!(line.contains("listen"), "{line}");
    line.rsplit(' ').next().unwrap().into()
}

pub fn get(address: &str, path: &str, prefix: u64) -> String {
    request(address, path, prefix, 0)
}

fn request(address: &str, path: &str, prefix: u64, flags: u8) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    let baggage = format!("spanfuzz={prefix:016x}{0:016x}-{0:016x}-{flags:02x}", 1);
    let request =
        format!("GET {path} HTTP/1.1\r\nhost: {address}\r\nbaggage: {baggage}\r\nconnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    std::io::read_to_string(stream).unwrap()
}
