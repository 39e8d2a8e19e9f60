//! The Rust agent in an optimised build of `instrumentation/rust/testdata/service`, heard over its link.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use spanfuzz_trace::EdgeKey;
use spanfuzz_trace::frame::{self, Frame, Report};

const PREFIX: u64 = 7;
const WAYS: [&str; 8] = ["here", "task", "set", "blocking", "thread", "select", "body", "late"];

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

struct Service {
    process: Child,
    address: String,
    link: TcpStream,
    keys: HashMap<u32, EdgeKey>,
}

impl Service {
    fn start() -> Self {
        Self::of("service")
    }

    fn of(program: &str) -> Self {
        let mut command = Command::new(PROGRAMS.join(program));
        command.env("SPANFUZZ_LISTEN", "127.0.0.1:0").stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut link = TcpStream::connect(last_word(process.stderr.as_mut().unwrap())).unwrap();
        let address = last_word(process.stdout.as_mut().unwrap());
        link.write_all(&[frame::PREAMBLE, &frame::subscribe(PREFIX, "", 60_000)].concat()).unwrap();
        link.read_exact(&mut [0; frame::PREAMBLE.len()]).unwrap();
        let mut service = Self { process, address, link, keys: HashMap::new() };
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
    fn send(&mut self, path: &str) -> Vec<Report> {
        assert!(get(&self.address, path, PREFIX).contains("spanfuzz-ack"));
        let mut reports = Vec::<Report>::new();
        let is_owed = |reports: &[Report]| {
            let last_of = |span| reports.iter().rfind(|report| report.span == span).unwrap();
            !reports.iter().any(|report| report.call == 1)
                || reports.iter().any(|each| last_of(each.span).more)
        };
        while is_owed(&reports) {
            match self.next_frame() {
                Frame::Keys(keys) => self.keys.extend(keys),
                Frame::Report(report) => reports.push(report),
                other => panic!("unexpected {other:?}"),
            }
        }
        reports
    }

    /// Hits by key.
    fn edges(&mut self, path: &str) -> BTreeMap<String, u8> {
        let mut edges = BTreeMap::new();
        for (index, hits) in self.send(path).into_iter().flat_map(|report| report.edges) {
            let EdgeKey { file, function, line, column, ordinal } = &self.keys[&index];
            assert_eq!(file, "src/main.rs");
            *edges.entry(format!("{function} {line}:{column}#{ordinal}")).or_default() += hits;
        }
        edges
    }

    fn work_edges(&mut self, path: &str) -> Vec<String> {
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

fn get(address: &str, path: &str, prefix: u64) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    let baggage = format!("spanfuzz={prefix:016x}{0:016x}-{0:016x}-00", 1);
    let request =
        format!("GET {path} HTTP/1.1\r\nhost: {address}\r\nbaggage: {baggage}\r\nconnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    std::io::read_to_string(stream).unwrap()
}

#[test]
fn work_counts_for_its_request_wherever_it_runs() {
    let mut service = Service::start();
    let expected = [1, 2].map(|n| service.work_edges(&format!("/here/{n}")));
    assert_ne!(expected[0], expected[1]);
    for way in WAYS {
        assert_eq!([1, 2].map(|n| service.work_edges(&format!("/{way}/{n}"))), expected, "{way}");
    }
    assert_eq!(service.work_edges("/detached/1"), [""; 0]);
}

#[test]
fn futures_that_never_wait_and_look_alike_functions_have_edges_of_their_own() {
    let mut service = Service::start();
    let distinct: BTreeSet<_> = (0..8).map(|n| service.edges(&format!("/shape/{n}"))).collect();
    assert_eq!(distinct.len(), 8, "{distinct:#?}");
}

#[test]
fn beside_opentelemetry_each_span_hangs_under_its_own_call() {
    let reports = Service::of("traced").send("/front");
    let front = reports.iter().find(|report| report.call == 1).unwrap();
    assert_eq!((front.status, front.calls.len()), (200, 2), "{reports:?}");
    assert_ne!(front.calls[0].id, front.calls[1].id);
    for call in &front.calls {
        let behind: Vec<_> = reports.iter().filter(|report| report.call == call.id).collect();
        assert!(matches!(behind[..], [report] if report.span == call.ack && !report.edges.is_empty()));
    }
}

#[test]
fn edges_and_hits_are_the_same_in_another_process_under_load() {
    let (mut alone, mut loaded) = (Service::start(), Service::start());
    let address = loaded.address.clone();
    std::thread::scope(|scope| {
        for way in WAYS {
            let address = &address;
            let unheard = move || !get(address, &format!("/{way}/2"), PREFIX + 1).contains("spanfuzz-ack");
            scope.spawn(move || assert!((0..100).all(|_| unheard())));
        }
        for path in WAYS.map(|way| format!("/{way}/1")) {
            let expected = alone.edges(&path);
            (0..8).for_each(|_| assert_eq!(loaded.edges(&path), expected, "{path}"));
        }
    });
}

#[test]
fn a_call_is_reported_once_and_its_connection_does_not_hold_the_span() {
    for path in ["/call/0", "/layer/0"] {
        let mut service = Service::start();
        let reports = service.send(path);
        let calls: Vec<_> = reports.iter().flat_map(|report| &report.calls).collect();
        let [call] = calls[..] else { panic!("{path}: {calls:?}") };
        assert_eq!((&call.operation, call.status), (&format!("GET {}/here/1", service.address), 200));
        assert!(reports.iter().any(|report| (report.call, report.span) == (call.id, call.ack)));
    }
}

#[test]
fn errors_are_reported_from_both_logging_crates() {
    let reports = Service::start().send("/log/3");
    let logs: Vec<_> = reports[0].logs.iter().map(|log| (log.message.as_str(), log.file.as_str())).collect();
    assert_eq!(logs, [("from log 3", "src/main.rs"), ("from tracing n=3", "src/main.rs")]);
}

#[test]
fn a_panic_in_a_task_is_reported_with_its_stack() {
    let reports = Service::start().send("/panic/1");
    let [panic] = &reports[0].panics[..] else { panic!("{reports:?}") };
    assert_eq!(panic.message, "in a task");
    assert!(panic.stack.contains("service::handle"), "{}", panic.stack);
}
