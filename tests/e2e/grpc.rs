//! gRPC, against the grpc-go server in `targets/specimen/grpc`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::{Value, json};
use spanfuzz_grpc::Client;
use spanfuzz_ir::StepId;
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_proto::Method;
use spanfuzz_protocols::Protocols;
use spanfuzz_transport::Tls;

use crate::harness::{BINARY, Mock, PATIENCE, Ran, Running, Service, Signal, Workspace, repository};

fn schema() -> PathBuf {
    repository("targets/specimen/grpc/library.proto")
}

/// Returns the stripped executable, which is built once.
fn program() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("specimen-grpc");
        let mut build = Command::new(BINARY);
        build.args(["build", "--", "go", "build", "-ldflags=-s -w", "-o"]).arg(&out);
        Ran::from(build.current_dir(repository("targets/specimen/grpc")).output().unwrap()).exits(0);
        out
    })
}

fn start(reflection: &str) -> Service {
    Service::start("library", Command::new(program()).env("REFLECTION", reflection))
}

/// Makes calls as the fuzzer would, with bodies that the test writes.
struct Caller {
    runtime: tokio::runtime::Runtime,
    client: Client,
    methods: Vec<Method>,
}

impl Caller {
    fn new(address: &str) -> Self {
        let target = Protocols::default().target(&format!("grpc://{address}"), &Tls::default()).unwrap();
        let methods = spanfuzz_import::methods(&[schema()]).unwrap();
        Self {
            runtime: tokio::runtime::Runtime::new().unwrap(),
            client: Client::new(target, PATIENCE),
            methods,
        }
    }

    fn send(&self, name: &str, headers: &[(&str, &str)], body: &[u8]) -> Response {
        let method = self.methods.iter().find(|method| method.path().ends_with(&format!("/{name}"))).unwrap();
        let tree = spanfuzz_proto::step(method, StepId(0), &Default::default(), Default::default()).request;
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let request = Request { headers, body: Some(body.into()), ..Request::from_tree(&tree) };
        self.runtime.block_on(self.client.call(&request, &tree, &[])).unwrap()
    }

    fn call(&self, name: &str, body: Value) -> Value {
        serde_json::from_slice(&self.send(name, &[], body.to_string().as_bytes()).body).unwrap()
    }
}

fn outcome(response: &Response) -> (u16, Option<&str>) {
    (response.status, response.provocation().map(|why| why.name()))
}

#[test]
fn the_service_reads_every_type_as_it_was_meant() {
    let service = start("");
    let message = json!({
        "truth": true, "small": -7, "zigzag": -3, "large": u64::MAX, "fixed": -2, "ratio": 0.25, "weight": "NaN",
        "text": "é", "data": "AP8=", "numbers": [1, -1], "books": [{ "binding": "SCROLL" }, { "binding": 5 }],
        "by_number": { "-4": { "url": "u" } }, "labels": { "k": "" }, "maybe": 0, "inner": { "wrapped": 4 },
        "any": { "@type": "type.googleapis.com/specimen.v1.Book", "title": "t" }, "duration": "1.500s",
        "mask": "a.b,c", "free": { "n": null, "l": [1.5, true, { "s": "t" }] }, "time": "2030-01-15T10:00:00.250Z",
    });
    let headers = [("Tenant", "a"), ("grpc-encoding", "gzip"), ("grpc-timeout", "1H")];
    let response = Caller::new(&service.address).send("Echo", &headers, message.to_string().as_bytes());
    let echo: Value = serde_json::from_slice(&response.body).unwrap();
    assert_eq!((&echo["message"], &echo["metadata"]["tenant"]), (&message, &json!("a")));

    let mut as_go_spells_it = message;
    as_go_spells_it["zigzag"] = json!("-3");
    as_go_spells_it["large"] = json!(u64::MAX.to_string());
    assert_eq!(serde_json::from_str::<Value>(echo["json"].as_str().unwrap()).unwrap(), as_go_spells_it);
}

#[test]
fn streams_are_lists_and_one_that_stays_open_is_not_a_fault() {
    let service = start("");
    let caller = Caller::new(&service.address);
    let numbers = |values: &[i32]| values.iter().map(|value| json!({ "value": value })).collect::<Value>();
    assert_eq!(caller.call("Sum", numbers(&[2, 3])), json!({ "value": 5 }));
    assert_eq!(caller.call("Count", json!({ "value": 3 })), numbers(&[1, 2, 3]));
    assert_eq!(caller.call("Double", numbers(&[2, 3])), numbers(&[4, 6]));

    let shelf = json!({ "shelf_id": caller.call("CreateShelf", json!({ "theme": "maps" }))["id"] });
    let watch = caller.send("WatchShelf", &[], shelf.to_string().as_bytes());
    assert_eq!(outcome(&watch), (200, Some("cancelled")));
    assert!(watch.body.to_string().contains("maps"));
    assert_eq!(
        caller.call("GetShelf", json!({})),
        json!({ "code": "NOT_FOUND", "message": "no such shelf: é" })
    );
}

#[test]
fn an_error_that_the_call_itself_causes_is_a_rejection() {
    let service = start("");
    let caller = Caller::new(&service.address);
    let bodies: [&[u8]; 8] = [
        b"{\"text\":\"\xff\"}",
        br#"{"small":1e30}"#,
        br#"{"inner":9}"#,
        b"9",
        b"true",
        b"false",
        b"[]",
        b"{",
    ];
    for body in bodies {
        let response = caller.send("Echo", &[], body);
        assert_eq!(outcome(&response), (400, Some("malformed")), "{} {}", body.escape_ascii(), response.body);
    }
    // Frames that claim more than the limit. As a 429, they would make a campaign wait.
    for length in ["5000000", "-1"] {
        assert_eq!(outcome(&caller.send("Echo", &[], length.as_bytes())), (413, None), "{length}");
    }
    for header in [("grpc-timeout", "soon"), ("trace-bin", "?")] {
        assert_eq!(outcome(&caller.send("Echo", &[header], b"{}")), (400, Some("malformed")), "{header:?}");
    }
    for timeout in ["1n", "5m"] {
        assert_eq!(
            outcome(&caller.send("Dawdle", &[("grpc-timeout", timeout)], b"{}")),
            (408, Some("deadline"))
        );
    }
    // Go lets a wrong wire type through, so what fails then is the service.
    let shelf = caller.call("CreateShelf", json!({}))["id"].clone();
    let scroll = json!({ "shelf_id": shelf, "book": { "title": true, "binding": "SCROLL" } });
    assert_eq!(outcome(&caller.send("AddBook", &[], scroll.to_string().as_bytes())), (500, None));
}

/// Fuzzes one of the two services, by reflection, and returns how many of its methods succeeded.
fn fuzz_without(other: &str, code: i32, work: &Workspace) -> usize {
    let service = start("v1");
    let flags = format!("--url grpc://{} --agent {} --exclude *{other}/*", service.address, service.agent);
    let run = format!("run {flags} --requests 5000 --timeout 60s");
    work.spanfuzz(&run).exits(code);
    let summary = work.summary();
    assert!(summary["edges"]["library"].as_u64() > Some(10), "{summary}");
    summary["operations"]
        .as_object()
        .unwrap()
        .values()
        .filter(|counts| counts["statuses"]["200"].is_u64())
        .count()
}

#[test]
fn no_mutant_of_a_correct_service_is_a_finding() {
    // `Dawdle` takes no input, so it could only trigger something, and is withheld.
    assert_eq!(fuzz_without("Library", 0, &Workspace::new()), 4);
}

#[test]
fn reflection_alone_leads_to_the_one_fault_which_replays_with_no_schema() {
    let work = Workspace::new();
    assert_eq!(fuzz_without("Mirror", 1, &work), 6);
    let findings = work.findings();
    assert!(findings.iter().all(|finding| finding["message"].to_string().contains("spine")), "{findings:?}");
    assert_eq!(findings[0]["operation"], "GRPC /specimen.v1.Library/AddBook");

    let fresh = start("");
    let finding = work.stored("findings")[0].display().to_string();
    work.spanfuzz(&format!("replay {finding} --url grpc://{}", fresh.address)).exits(1);
}

#[test]
fn cleanup_deletes_by_the_schemas_own_method() {
    let (service, work) = (start("v1"), Workspace::new());
    let url = format!("--url grpc://{} --timeout 60s", service.address);
    work.spanfuzz(&format!("run {url} --include *Library/*Shelf --exclude */WatchShelf --requests 400"))
        .exits(0);
    let listed = work.spanfuzz(&format!("cleanup {url} --dry-run")).exits(0).stdout;
    let caller = Caller::new(&service.address);
    let remaining = || {
        let ids = listed.lines().filter_map(|line| Some(line.split_once("/DeleteShelf for ")?.1));
        ids.filter(|id| caller.call("GetShelf", json!({ "shelf_id": id }))["id"] == *id).count()
    };
    assert!(remaining() > 0, "{listed}");
    work.spanfuzz(&format!("cleanup {url}")).exits(0);
    assert_eq!(remaining(), 0);
}

#[test]
fn a_server_that_gives_no_schema_is_an_error_that_names_the_fix() {
    let (service, http, work) = (start(""), Mock::start(|_| (200, String::new())), Workspace::new());
    let url = format!("--url grpc://{}", service.address);
    work.spanfuzz(&format!("run {url}")).exits(2).says("no reflection service").says("proto extract");
    work.spanfuzz(&format!("record --listen 127.0.0.1:0 --out calls {url}")).exits(2).says("--schema");
    let ran = work.spanfuzz(&format!("run --url {}", http.url().replace("http", "grpc")));
    assert!(matches!(ran.code, Some(2 | 3)) && ran.stderr.contains("gRPC"), "{}", ran.stderr);
}

#[test]
fn a_stripped_executable_gives_a_schema_that_calls_it() {
    let (service, work) = (start("v1"), Workspace::new());
    let extract = format!("proto extract {} --out api.protoset", program().display());
    work.spanfuzz(&extract).exits(0).says("grpc.reflection.v1.ServerReflection");
    let trace = work.spanfuzz(&format!(
        "trace api.protoset --json --url grpc://{} --agent {}",
        service.address, service.agent
    ));
    let statuses = trace.exits(0).json()["sequences"].to_string();
    assert!(statuses.contains(r#""status":200"#) && statuses.contains(r#""status":405"#), "{statuses}");

    work.write("text", "a.proto");
    work.spanfuzz("proto extract text --out none").exits(2).says("text holds no protobuf descriptors");
    work.spanfuzz("proto extract text --out text").exits(2).says("the program itself");
}

#[test]
fn calls_are_recorded_through_tls_without_their_credentials_and_with_their_references() {
    let work = Workspace::new();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    work.write("tls.pem", [identity.cert.pem(), identity.signing_key.serialize_pem()].concat());
    let mut command = Command::new(program());
    let service =
        Service::start("library", command.env("REFLECTION", "v1alpha").env("TLS", work.path("tls.pem")));
    let url = format!("--url grpcs://{}", service.address);
    let (recorder, address) = Running::recorder(&work, &format!("{url} --ca tls.pem --out calls.jsonl"));

    let caller = Caller::new(&address);
    let session = caller.call("LogIn", json!({ "username": "ada", "password": "hunter2hunter2" }));
    let token = session["token"].as_str().unwrap();
    let call = |name, body: Value| {
        caller.send(name, &[("authorization", &format!("Bearer {token}"))], body.to_string().as_bytes())
    };
    let shelf: Value = serde_json::from_slice(&call("CreateShelf", json!({ "theme": "maps" })).body).unwrap();
    let shelf = json!({ "shelf_id": shelf["id"] });
    assert_eq!(call("Double", json!([{ "value": 4 }])).body, *r#"[{"value":8}]"#);
    call("WatchShelf", shelf.clone());
    let statuses = ["DeleteShelf", "GetShelf"].map(|name| call(name, shelf.clone()).status);
    assert_eq!(statuses, [200, 404]);
    drop(caller);
    recorder.end(Signal::TERM).exits(0).says("wrote 6 requests");
    let recording = std::fs::read_to_string(work.path("calls.jsonl")).unwrap();
    assert!(!recording.contains("hunter2") && !recording.contains(token), "{recording}");

    // The recorded shelf is gone, so only a reference finds one.
    work.write("spanfuzz.toml", "[tls]\nca = 'tls.pem'");
    let trace =
        work.spanfuzz(&format!("trace calls.jsonl --json {url} --agent {}", service.agent)).exits(0).json();
    let steps = trace["sequences"][0]["steps"].as_array().unwrap();
    let mut statuses: Vec<u64> = steps.iter().filter_map(|step| step["status"].as_u64()).collect();
    statuses.sort_unstable();
    assert!(statuses.starts_with(&[200; 4]) && statuses.ends_with(&[404]), "{trace}");
}
