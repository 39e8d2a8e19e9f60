//! Messages through Mosquitto to the greenhouse of `targets/mqtt`, whose Paho clients speak either version.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use crate::harness::{BINARY, Mock, Ran, Running, Service, Signal, Workspace, repository};

/// Mosquitto on a free port of loopback, which ends with the test.
pub struct Broker {
    child: Child,
    /// `HOST:PORT`.
    pub address: String,
}

impl Broker {
    pub fn start() -> Self {
        Self::with("allow_anonymous true")
    }

    /// Mosquitto cannot pick a port, and another process may take the one that is picked for it.
    fn with(settings: &str) -> Self {
        (0..5).find_map(|_| Self::attempt(settings)).expect("Mosquitto did not start")
    }

    fn attempt(settings: &str) -> Option<Self> {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let work = Workspace::new();
        // Started as root, it would become a user who cannot read the test's files.
        let listener = format!("user root\nset_tcp_nodelay true\nlistener {} 127.0.0.1", address.port());
        work.write("conf", format!("{listener}\n{settings}\n"));
        let installed = "/usr/sbin/mosquitto";
        let program = if Path::new(installed).exists() { installed } else { "mosquitto" };
        let child = Command::new(program).arg("-c").arg(work.path("conf")).stderr(Stdio::piped()).spawn();
        let mut broker =
            Self { child: child.expect("the tests need Mosquitto"), address: address.to_string() };
        let mut log = BufReader::new(broker.child.stderr.take().unwrap()).split(b'\n').map_while(Result::ok);
        log.find(|line| line.ends_with(b" running"))?;
        std::thread::spawn(move || log.count());
        Some(broker)
    }

    pub fn url(&self) -> String {
        format!("mqtt://{}", self.address)
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn greenhouse(broker: &Broker, version: &str) -> Service {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("greenhouse");
        let mut build = Command::new(BINARY);
        build.args("build -- go build -o".split(' ')).arg(&out).current_dir(repository("targets/mqtt"));
        Ran::from(build.output().unwrap()).exits(0);
        out
    });
    Service::start(
        "greenhouse",
        Command::new(&*BUILT).env("BROKER", &broker.address).env("MQTT_VERSION", version),
    )
}

/// Returns the status of each step of the one sequence in `steps.http`.
fn statuses(work: &Workspace, flags: &str) -> Value {
    let traced = work.spanfuzz(&format!("trace steps.http --json {flags}")).exits(0).json();
    traced["sequences"][0]["steps"].as_array().unwrap().iter().map(|step| step["status"].clone()).collect()
}

/// The fault needs a bed that was created over HTTP, and then a mutated message about that bed.
fn finds_and_replays_the_fault(version: &str, query: &str) {
    let (broker, work) = (Broker::start(), Workspace::new());
    let flags = |service: &Service| format!("{} --url {}{query}", service.flags(), broker.url());
    let seeds = repository("targets/mqtt/seeds.http").display().to_string();
    let service = greenhouse(&broker, version);

    let traced = work.spanfuzz(&format!("trace {seeds} --json {}", flags(&service))).exits(0).json();
    let message = &traced["sequences"][0]["steps"][1];
    assert!(message["complete"] == true && message["edges"]["greenhouse"][3].is_string(), "{traced}");

    work.fuzz_for(1, &format!("run --seeds {seeds} --requests 8000 {}", flags(&service)));
    let findings = work.findings();
    assert_eq!(findings.len(), 1, "{findings:#?}");
    assert_eq!(findings[0]["operation"], "PUBLISH /beds/{id}/moisture");
    assert!(findings[0]["message"].as_str().unwrap().contains("index out of range [12]"), "{findings:#?}");

    drop(service);
    let fresh = greenhouse(&broker, version);
    work.spanfuzz(&format!("replay {} {}", work.stored("findings")[0].display(), flags(&fresh))).exits(1);
}

#[test]
fn a_fault_behind_a_call_and_a_message_is_found_in_version_5() {
    finds_and_replays_the_fault("5", "?version=5");
}

#[test]
fn a_fault_behind_a_call_and_a_message_is_found_in_version_3_1_1() {
    finds_and_replays_the_fault("3.1.1", "?version=3.1.1");
}

#[test]
fn subscribers_of_both_versions_report_without_being_named() {
    let (broker, work) = (Broker::start(), Workspace::new());
    work.write("steps.http", "PUBLISH mqtt://broker/beds/1/moisture\n\n{}");
    for version in ["5", "3.1.1"] {
        let service = greenhouse(&broker, version);
        let line = format!("trace steps.http --json --url {} --agent {}", broker.url(), service.agent);
        let traced = work.spanfuzz(&line).exits(0).json();
        assert!(traced["sequences"][0]["steps"][0]["edges"]["greenhouse"][0].is_string(), "{traced}");
    }
}

#[test]
fn the_brokers_reply_to_a_message_is_its_status() {
    let (broker, work) = (Broker::start(), Workspace::new());
    let _subscriber = greenhouse(&broker, "5");
    // Mosquitto closes the connection on a control character.
    let topics =
        ["beds/%01/moisture", "beds/1/moisture?qos=0", "beds/2/moisture?qos=2", "beds/+/moisture", "shed"];
    work.write(
        "steps.http",
        topics.map(|topic| format!("PUBLISH mqtt://broker/{topic}\n\n7\n###\n")).concat(),
    );
    let url = format!("--url {}", broker.url());
    assert_eq!(statuses(&work, &url), serde_json::json!([400, 200, 200, 400, 404]));
    assert_eq!(
        statuses(&work, &format!("{url}?version=3.1.1")),
        serde_json::json!([400, 200, 200, 400, 200])
    );

    work.spanfuzz(&format!("trace steps.http {url}?version=4")).exits(2).says("version=5 or version=3.1.1");
    let web = Mock::start(|_| (200, String::new()));
    let line = format!("run --seeds steps.http --timeout 1s --url {}", web.url().replace("http", "mqtt"));
    work.spanfuzz(&line).exits(3).says("does not speak MQTT");
}

#[test]
fn messages_are_recorded_and_sent_again_with_a_login_that_is_never_stored() {
    let work = Workspace::new();
    let run = |program: &str, line: &str| {
        Ran::from(Command::new(program).args(line.split(' ')).current_dir(work.path("")).output().unwrap())
            .exits(0);
    };
    run("mosquitto_passwd", "-c -b passwords ada hunter2-broker");
    let broker = Broker::with(&format!("password_file {}", work.path("passwords").display()));

    let (recorder, address) = Running::recorder(&work, &format!("--url {} --out steps.http", broker.url()));
    let publish = format!("-L mqtt://ada:hunter2-broker@{address}/beds/7/moisture");
    run("mosquitto_pub", &format!(r#"{publish} -V 311 -q 1 -m {{"percent":41,"token":"0f3a9c1e77b2"}}"#));
    run("mosquitto_pub", &format!("{publish}/raw -V 5 -q 2 -m 41 -D publish user-property probeId 3"));
    recorder.end(Signal::TERM).exits(0).says("wrote 2 ");

    let listing = work.spanfuzz("import steps.http --json").exits(0).json();
    let steps = &listing["sequences"][0]["steps"];
    assert_eq!([&steps[0]["protocol"], &steps[0]["operation"]], ["mqtt", "PUBLISH /beds/{id}/moisture"]);
    let wire = steps[1]["wire"].as_str().unwrap();
    assert!(
        wire.contains("/raw?qos=2") && wire.contains("probeId: 3") && wire.contains("Basic ***"),
        "{wire}"
    );

    let url = format!("--url {}", broker.url());
    assert_eq!(statuses(&work, &url)[0], 403);
    work.write("spanfuzz.toml", "[auth]\nbasic = { user = 'ada', password = 'hunter2-broker' }");
    work.spanfuzz(&format!("run --seeds steps.http --requests 300 {url}")).exits(0);
    assert!(work.summary()["operations"]["PUBLISH /beds/{id}/moisture"]["statuses"]["404"].is_u64());
    let mut search = Command::new("grep");
    search
        .args(["-rE", "hunter2|YWRhOmh1bnRlcj|0f3a9c", "steps.http", "spanfuzz-out"])
        .current_dir(work.path(""));
    Ran::from(search.output().unwrap()).exits(1);
}
