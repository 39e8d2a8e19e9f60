//! Runs from an API description.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::harness::{Mock, Seen, Workspace};

const TOKEN: &str = "5c1e77b20f3a9c1e";

const DESCRIPTION: &str = "
openapi: 3.0.3
servers: [{url: 'https://api.example.test/v1'}]
security: [{bearer: []}]
components: {securitySchemes: {bearer: {type: http, scheme: bearer}}}
paths:
  /crates/{crateId}/seal: {post: {}}
  /crates/{crateId}: {get: {}}
  /crates:
    post:
      requestBody:
        content:
          application/json:
            schema:
              required: [wood, slats]
              properties: {wood: {type: string}, slats: {type: integer, maximum: 7341}}
";

/// A service whose IDs cannot be guessed. It reveals its valid values only in rejections, and fails on the greatest
/// valid number.
fn depot() -> Mock {
    let crates = Mutex::new(Vec::<String>::new());
    Mock::start(move |seen: &Seen| {
        let (mut crates, body) =
            (crates.lock().unwrap(), serde_json::from_str(&seen.body).unwrap_or(Value::Null));
        let is_known = |id: &str| crates.iter().any(|known| known == id);
        match seen.line.split('?').next().unwrap().split('/').collect::<Vec<_>>()[..] {
            _ if seen.header("authorization") != format!("Bearer {TOKEN}") => (401, String::new()),
            ["GET ", "openapi.yaml"] => (200, DESCRIPTION.into()),
            ["POST ", "v1", "crates"] if body["wood"] != "larch" => {
                (422, json!({ "error": "wood must be one of: larch, elm" }).to_string())
            }
            ["POST ", "v1", "crates"] if body["slats"] == 7341 => (500, "too heavy".into()),
            ["POST ", "v1", "crates"] => {
                crates.push(format!("c{:x}", fastrand::u64(..)));
                (201, json!({ "id": crates.last() }).to_string())
            }
            ["GET ", "v1", "crates", id] | ["POST ", "v1", "crates", id, "seal"] if is_known(id) => {
                (200, "{}".into())
            }
            _ => (404, String::new()),
        }
    })
}

#[test]
fn a_run_from_the_services_own_url_reaches_every_operation_and_a_bound() {
    let (service, work) = (depot(), Workspace::new());
    let url = service.url();
    let config =
        format!("url = '{url}'\nseeds = '{url}/openapi.yaml'\nheader = 'Authorization: Bearer {TOKEN}'");
    std::fs::create_dir(work.path("fuzz")).unwrap();
    work.write("fuzz/depot.toml", config);
    work.fuzz_for(1, "run --config fuzz/depot.toml --requests 4000 --cores 2");
    for (operation, status) in [
        ("POST /v1/crates", "201"),
        ("GET /v1/crates/{crateId}", "200"),
        ("POST /v1/crates/{crateId}/seal", "200"),
    ] {
        assert!(work.summary()["operations"][operation]["statuses"][status].is_u64(), "{operation}");
    }
    assert!(work.findings().iter().any(|finding| finding["message"].to_string().contains("too heavy")));
}

#[test]
fn a_run_without_credentials_says_which_to_give() {
    let (service, work) = (depot(), Workspace::new());
    work.write("api.yaml", DESCRIPTION);
    let line = format!("run --url {} --seeds api.yaml --requests 60", service.url());
    work.spanfuzz(&line).exits(2).says("--header 'Authorization: Bearer …'");
    assert_eq!(work.summary()["operations"].as_object().unwrap().len(), 3);
    assert!(service.seen().iter().all(|seen| seen.header("authorization").is_empty()));
}

#[test]
fn credentials_go_only_to_the_origin_of_the_target() {
    let (service, portal, work) = (depot(), Mock::start(|_| (200, DESCRIPTION.into())), Workspace::new());
    work.write("spanfuzz.toml", format!("header = 'Authorization: Bearer {TOKEN}'"));
    work.spanfuzz(&format!("run --url {} --seeds {}/api?v=1 --requests 40", service.url(), portal.url()))
        .completes();
    let [seen] = &portal.seen()[..] else { panic!("{:?}", portal.seen()) };
    assert_eq!((&*seen.line, seen.header("authorization")), ("GET /api?v=1", ""));

    let line = format!("import {}/openapi.yaml", service.url());
    work.spanfuzz(&line).exits(2).says("the server returned 401");
    let mut import = work.command(&line);
    assert!(
        import.args(["-H", &format!("Authorization: Bearer {TOKEN}")]).output().unwrap().status.success()
    );
}

#[test]
fn neither_a_redirect_nor_a_reference_leads_to_another_origin() {
    let (other, work) = (Mock::start(|_| (200, DESCRIPTION.into())), Workspace::new());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, locations) = (listener.local_addr().unwrap(), ["/moved".to_owned(), other.url()]);
    let redirects = std::thread::spawn(move || {
        for (socket, location) in locations.iter().map(|location| (listener.accept(), location)) {
            let mut socket = socket.unwrap().0;
            assert!(socket.read(&mut [0; 4096]).unwrap() > 0);
            write!(socket, "HTTP/1.1 302 \r\nLocation: {location}\r\nConnection: close\r\n\r\n").unwrap();
        }
    });
    work.spanfuzz(&format!("import http://{address}/api")).exits(2).says("redirects to another origin");
    redirects.join().unwrap();

    work.write("api.yaml", format!("{DESCRIPTION}  /far: {{$ref: '{}/far.yaml'}}", other.url()));
    work.spanfuzz("import api.yaml").exits(0).says("is never fetched");
    assert!(other.seen().is_empty());
}

#[test]
fn the_base_path_is_replaced_by_a_flag_or_by_the_path_of_the_url() {
    for (served, flags, is_reached) in [
        ("/x/v1/a", "/x", true),
        ("/x/a", "/x", true),
        ("/x/v1/a", "/x/v1", true),
        ("/x/a", " --base-path x/", true),
        ("/x/a", "/x --base-path /v1", false),
        ("/x/a", "/x --exclude DELETE*/v1/*", false),
    ] {
        let is_served = move |seen: &Seen| seen.line == format!("GET {served}");
        let service = Mock::start(move |seen| (if is_served(seen) { 200 } else { 404 }, "{}".into()));
        let work = Workspace::new();
        work.write("api.yaml", "openapi: 3.0.3\nservers: [{url: /v1}]\npaths: {/a: {get: {}}}");
        work.spanfuzz(&format!("run --seeds api.yaml --requests 20 --url {}{flags}", service.url()));
        let summary = work.summary();
        let mut operations = summary["operations"].as_object().unwrap().values();
        assert_eq!(operations.any(|it| !it["statuses"]["200"].is_null()), is_reached, "{flags}");
    }
}
