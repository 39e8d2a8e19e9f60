//! gRPC through tonic, and MQTT through rumqttc and a real Mosquitto.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use spanfuzz_agents::TraceFlags;
use spanfuzz_agents::frame::Report;
use spanfuzz_observation::Call;

use crate::on_request::PAYLOADS;
use crate::service::{Service, get, program};

fn only_call(reports: &[Report]) -> &Call {
    let calls: Vec<_> = reports.iter().flat_map(|report| &report.calls).collect();
    let [call] = calls[..] else { panic!("{reports:?}") };
    call
}

fn first_report(reports: &[Report], call: u64) -> &Report {
    reports.iter().find(|report| report.call == call).unwrap()
}

#[test]
fn both_ends_of_a_grpc_call_report_its_status_whether_from_headers_or_trailers() {
    let mut service = Service::of("grpc");
    let cases = [("One", "a", 200), ("One", "5", 404), ("Many", "a,b", 200), ("Many", "a,b,13", 500)];
    for (method, words, status) in cases {
        let reports = service.send(&format!("/{method}/{words}"));
        let call = only_call(&reports);
        assert_eq!((&*call.protocol, &call.operation), ("grpc", &format!("/test.Words/{method}")));
        let served = first_report(&reports, call.id);
        assert_eq!((call.status, served.status, served.span), (status, status, call.ack), "{words}");

        let is_handler = |index| service.keys[index].function.contains("grpc::answer");
        let hits = served.edges.iter().filter(|edge| is_handler(&edge.0)).map(|edge| edge.1).max();
        assert_eq!(hits, Some(words.split(',').count() as u8), "{words}");
        let made_in_handler = served.error_site.as_ref().map(|site| site.stack.contains("grpc::answer"));
        assert_eq!(made_in_handler, (status == 500).then_some(true), "{:?}", served.error_site);
    }

    let reports = service.send("/Closed/a");
    let call = only_call(&reports);
    assert!(call.status == 0 && call.error.contains("connect"), "{call:?}");
}

#[test]
fn a_grpc_payload_is_the_first_message_without_its_frame() {
    let reports = Service::of("grpc").send_with_flags("/Many/one,two", PAYLOADS);
    let payload = &first_report(&reports, only_call(&reports).id).payloads[0];
    assert_eq!((&*payload.protocol, &*payload.operation), ("grpc", "/test.Words/Many"));
    for body in [&payload.request, &payload.response] {
        assert_eq!((&*body.media_type, &*body.bytes), ("application/x-protobuf", &b"one"[..]));
    }
}

struct Broker(Child);

impl Broker {
    fn start(socket: &Path) -> Self {
        let settings = socket.with_extension("conf");
        // If root starts Mosquitto, it otherwise switches to a user who cannot write to the folder.
        fs::write(&settings, format!("user root\nallow_anonymous true\nlistener 0 {}\n", socket.display()))
            .unwrap();
        let start = |name| Command::new(name).arg("-c").arg(&settings).stderr(Stdio::piped()).spawn();
        let started = start("mosquitto").or_else(|_| start("/usr/sbin/mosquitto"));
        let mut broker = Self(started.expect("this test needs mosquitto"));
        let mut log = BufReader::new(broker.0.stderr.as_mut().unwrap()).lines();
        assert!(log.any(|line| line.unwrap().ends_with("running")));
        broker
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn an_announced_message_opens_a_span_whose_own_message_carries_the_tag_on() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("broker");
    let _broker = Broker::start(&socket);
    let mut service = Service::run(program("mqtt").env("BROKER", &socket));
    service.expect("old", "parcel", TraceFlags { comparisons: true, payloads: true });
    for word in ["/other", "/parcel"] {
        get(&service.address, word, 0);
    }

    let reports = service.reports(2);
    let call = only_call(&reports);
    assert_eq!((&*call.protocol, &*call.operation, call.ack), ("mqtt", "PUBLISH new", 0));
    let [old, new] = [1, call.id].map(|call| first_report(&reports, call));
    for (report, function, operation) in [(old, "pass_on", "PUBLISH old"), (new, "consume", "PUBLISH new")] {
        assert_eq!((report.serial, report.status), (1, 200));
        assert!(report.edges.iter().any(|edge| service.keys[&edge.0].function.contains(function)));
        assert_eq!(
            (&*report.payloads[0].operation, &*report.payloads[0].request.bytes),
            (operation, &b"parcel"[..])
        );
    }
    assert!(new.comparisons.iter().any(|one| one.left == b"parcel" && one.right == b"urgent"), "{new:?}");
}
