//! What a run finds, and which requests it sends.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::harness::{Mock, Ran, Service, Workspace, repository};

fn messages(work: &Workspace) -> String {
    work.findings().iter().map(|finding| finding["message"].to_string()).collect()
}

#[test]
fn the_demo_needs_only_the_binary_and_its_findings_replay_on_a_fresh_service() {
    let work = Workspace::new();
    let mut demo = work.command("demo --requests 10000 --time 10m --out spanfuzz-out");
    Ran::from(demo.env_clear().output().unwrap()).exits(1).says("found panic in library");
    assert!(work.summary()["edges"]["library"].as_u64() > work.summary()["seed_edges"]["library"].as_u64());

    let fresh = Service::demo();
    let finding = work.findings().into_iter().find(|finding| finding["operation"] == "GET /books").unwrap();
    assert_eq!(finding["reproduced"], true);
    let folder = format!("spanfuzz-out/findings/{}", finding["id"].as_str().unwrap());
    work.spanfuzz(&format!("replay {folder} --url {}", fresh.url())).exits(1).says("divide by zero");
    work.spanfuzz(&format!("show {folder}")).exits(0).says("GET /books?");
    let fixed = Mock::start(|_| (200, String::new()));
    work.spanfuzz(&format!("replay {folder} --url {}", fixed.url())).exits(0).says("no longer fails");
}

#[test]
fn coverage_leads_through_five_tables_where_a_black_box_run_gets_nowhere() {
    let service = Service::demo();
    let run = format!("run --seeds {}", repository("corpora/demo/tables.har").display());

    let guided = Workspace::new();
    let is_found = || guided.summary()["findings"].as_u64() > Some(0);
    guided.fuzz_until(&format!("{run} {} --requests 50000", service.flags()), is_found).exits(1);
    assert!(messages(&guided).contains("rare"), "{}", messages(&guided));

    // The black-box run gets at least as many requests as the guided one used.
    let budget = guided.summary()["requests"].as_u64().unwrap().max(10_000);
    let blind = Workspace::new();
    blind.spanfuzz(&format!("{run} --url {} --requests {budget}", service.url())).exits(0);
    assert_eq!(blind.summary()["requests"], budget);
}

#[test]
fn references_and_unique_values_carry_mutants_past_the_first_step() {
    let users = Mutex::new(HashSet::new());
    let service = Mock::start(move |seen| {
        let mut users = users.lock().unwrap();
        let body: Value = serde_json::from_str(&seen.body).unwrap_or_default();
        let id = seen.line.strip_prefix("PUT /users/usr-").and_then(|id| id.parse::<usize>().ok());
        match (&*seen.line, id) {
            ("POST /users", _) if !body["name"].is_string() => (400, String::new()),
            ("POST /users", _) if !users.insert(body["name"].to_string()) => (409, String::new()),
            ("POST /users", _) => (201, json!({ "id": format!("usr-{}", 5000 + users.len()) }).to_string()),
            (_, Some(5001..)) if body["age"].as_i64().is_some_and(|age| age < 0) => {
                (500, "a negative age".into())
            }
            (_, Some(5001..)) => (200, String::new()),
            _ => (404, String::new()),
        }
    });
    let work = Workspace::new();
    work.seeds(
        "users.har",
        &[r#"POST /users {"name":"ada"} -> {"id":"usr-1234"}"#, r#"PUT /users/usr-1234 {"age":36}"#],
    );
    work.fuzz_for(1, &format!("run --url {} --seeds users.har --requests 4000", service.url()));

    let [finding] = &work.findings()[..] else { panic!("{:?}", work.findings()) };
    assert_eq!(
        (&finding["kind"], &finding["operation"]),
        (&"server-error".into(), &"PUT /users/{id}".into())
    );
    assert_eq!(finding["message"], "500 a negative age");
    let creates = &work.summary()["operations"]["POST /users"]["statuses"];
    assert!(creates["201"].as_u64().unwrap() > creates["409"].as_u64().unwrap(), "{creates}");
}

#[test]
fn two_faults_of_one_operation_are_two_findings_and_one_that_does_not_reproduce_is_marked() {
    let failed = AtomicBool::new(false);
    let service = Mock::start(move |seen| {
        match serde_json::from_str::<Value>(&seen.body).unwrap_or_default()["n"].as_i64() {
            Some(0) => (500, "division by nothing".into()),
            Some(n @ ..0) => (500, format!("\x1b[2J<script> no row {n}")),
            Some(1) if !failed.swap(true, Relaxed) => (500, "only this once".into()),
            _ => (200, String::new()),
        }
    });
    let work = Workspace::new();
    work.seeds("n.har", &[r#"POST /rows {"n":2}"#]);
    let ran = work.spanfuzz(&format!("run --url {} --seeds n.har --requests 4000", service.url())).exits(1);
    assert!(!ran.says("\\u{1b}[2J<script>").stdout.contains('\x1b'));
    let findings = work.findings();
    assert_eq!(findings.len(), 3, "{findings:?}");
    assert!(
        findings.iter().all(|finding| finding["reproduced"] == (finding["message"] != "500 only this once"))
    );
}

#[test]
fn a_503_is_a_finding_only_if_it_reproduces_in_isolation() {
    let requests = AtomicUsize::new(0);
    let service = Mock::start(move |seen| match requests.fetch_add(1, Relaxed) {
        _ if seen.body == r#"{"n":0}"# => (503, "no shard".into()),
        100..110 => (503, "too busy".into()),
        _ => (200, String::new()),
    });
    let work = Workspace::new();
    work.seeds("n.har", &[r#"POST /rows {"n":2}"#]);
    work.spanfuzz(&format!("run --url {} --seeds n.har --requests 4000", service.url()))
        .exits(1)
        .says("--in-flight");
    assert_eq!(messages(&work), r#""503 no shard""#);
}

#[test]
fn every_request_is_tagged_counted_and_not_excluded() {
    let service = Mock::start(|_| (200, String::new()));
    let work = Workspace::new();
    work.seeds("seeds.har", &["GET /admin/status?verbose=1", "POST /admin/quit", "GET /admin/quiz"]);
    work.write(
        "spanfuzz.toml",
        format!("url = '{}'\nseeds = 'seeds.har'\nexclude = ['/admin/quit']", service.url()),
    );
    work.spanfuzz("run --requests 3000 --cores 3").exits(0);

    let seen = service.seen();
    assert_eq!((seen.len(), &work.summary()["requests"]), (3000, &3000.into()));
    assert!(
        seen.iter().all(|seen| seen
            .line
            .split('?')
            .next()
            .is_some_and(|line| !line.ends_with("/admin/quit")))
    );
    assert!(seen.iter().all(|seen| seen.header("host") == service.address && seen.header("traceparent").ends_with("-00")));
    assert_eq!(seen.iter().map(|seen| seen.header("baggage")).collect::<HashSet<_>>().len(), 3000);
}

#[test]
fn no_credential_reaches_a_file_or_the_terminal() {
    const GIVEN: &str = "given-4f9a1c77e2";
    const ISSUED: &str = "issued-8b3e6d20aa41";
    let service = Mock::start(|seen| match &*seen.line {
        _ if seen.header("x-api-key") != GIVEN => (401, String::new()),
        "POST /sessions" => (200, json!({ "access_token": ISSUED }).to_string()),
        _ => (500, format!("choked on {} and {}", seen.header("x-api-key"), seen.body)),
    });
    let work = Workspace::new();
    let recorded = "recorded-5d1f0b93c6e7";
    let lines = [
        format!(r#"POST /sessions {{}} -> {{"access_token":"{recorded}"}}"#),
        format!(r#"POST /use {{"token":"{recorded}"}}"#),
    ];
    work.seeds("seeds.har", &[&lines[0], &lines[1]]);
    work.write("spanfuzz.toml", "[auth.headers]\nX-API-Key = '${API_KEY}'");
    let mut run = work.command(&format!("run --url {} --seeds seeds.har --requests 2000", service.url()));
    let ran = Ran::from(run.env("API_KEY", GIVEN).output().unwrap()).exits(1);
    assert!(service.seen().iter().any(|seen| seen.body.contains(ISSUED)));

    let mut files = [work.stored(""), work.stored("corpus")].concat();
    files.extend(
        work.stored("findings")
            .iter()
            .flat_map(|folder| [folder.join("finding.json"), folder.join("sequence")]),
    );
    let stored = files.iter().filter(|path| path.is_file()).map(|path| std::fs::read(path).unwrap());
    for bytes in stored.chain([ran.stdout.into(), ran.stderr.into()]) {
        let text = String::from_utf8_lossy(&bytes);
        assert!([GIVEN, ISSUED, recorded].iter().all(|secret| !text.contains(secret)), "{text}");
    }
}

#[test]
#[allow(deprecated, reason = "these builders take the one provider that is compiled in")]
fn https_works_with_a_private_authority_and_a_client_certificate() {
    let [server, client] =
        ["127.0.0.1", "fuzzer.test"].map(|name| rcgen::generate_simple_self_signed([name.into()]).unwrap());
    let mut clients = rustls::RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    let tls = rustls::ServerConfig::builder()
        .with_client_cert_verifier(
            rustls::server::WebPkiClientVerifier::builder(Arc::new(clients)).build().unwrap(),
        )
        .with_single_cert(
            vec![server.cert.der().clone()],
            server.signing_key.serialize_der().try_into().unwrap(),
        );
    let service = Mock::with_tls(Some(tls.unwrap()), |_| (200, String::new()));

    let work = Workspace::new();
    work.seeds("seeds.har", &["GET /a?n=1"]);
    work.write("tls/ca.pem", server.cert.pem());
    work.write("tls/client.pem", [client.cert.pem(), client.signing_key.serialize_pem()].concat());
    work.write("tls/spanfuzz.toml", "[tls]\ncert = 'client.pem'");
    let run = format!(
        "run --url https://{} --seeds seeds.har --requests 100 --config tls/spanfuzz.toml",
        service.address
    );
    work.spanfuzz(&run).exits(3).says("TLS handshake").says("--ca");
    work.spanfuzz(&format!("{run} --ca tls/ca.pem")).exits(0);
    work.spanfuzz(&format!("{run} --insecure")).exits(0);
    assert_eq!(service.seen().len(), 200);
}
