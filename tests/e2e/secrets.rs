//! No secret and no personal data in what a campaign stores or prints. All of them here are made up.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::harness::{Mock, MockAgent, Ran, Seen, Workspace};

const NOTE: &str = r#"POST /notes {"title":"mine"} -> {}"#;

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[track_caller]
fn assert_nowhere(work: &Workspace, outputs: &[&Ran], secrets: &[&str]) {
    let mut texts: Vec<(PathBuf, String)> = Vec::new();
    for file in files(&work.path("")) {
        if !file.ends_with("seeds.har") && !file.ends_with("spanfuzz.toml") {
            texts.push((file.clone(), String::from_utf8_lossy(&fs::read(file).unwrap()).into()));
        }
    }
    texts.extend(outputs.iter().map(|ran| ("the terminal".into(), format!("{}{}", ran.stdout, ran.stderr))));
    for (place, text) in texts {
        for secret in secrets {
            assert!(!text.contains(secret), "{secret} is in {}: {text:.3000}", place.display());
        }
    }
}

fn body(seen: &Seen) -> Value {
    serde_json::from_str(&seen.body).unwrap_or_default()
}

/// Responds as a service whose one fault is a title that is not a text.
fn notes(seen: &Seen, error: &str) -> (u16, String) {
    if body(seen)["title"].is_string() { (200, "{}".into()) } else { (500, error.into()) }
}

fn workspace(seeds: &[&str]) -> Workspace {
    let work = Workspace::new();
    work.seeds("seeds.har", seeds);
    work
}

fn run_line(mock: &Mock) -> String {
    format!("run --url {} --seeds seeds.har --seed 1 --requests 600", mock.url())
}

fn first_finding(work: &Workspace) -> String {
    work.stored("findings")[0].display().to_string()
}

#[test]
fn an_error_page_keeps_its_traceback_and_loses_its_secrets_wherever_it_is_cut() {
    let start = "TypeError: title is no text at postgres://app:hush-db-1@db/app\n  File \"notes.py\", line 12\n\
                 SECRET_KEY=hush-key-2\nowner: hush@customer.invented\n";
    let page = [start, &"sent hush-configured-3 to amqp://mq:hush-mq-4@mq ".repeat(400)].concat();
    let (mock, work) = (Mock::start(move |seen| notes(seen, &page)), workspace(&[NOTE]));
    work.write("spanfuzz.toml", "[auth.headers]\nX-Door = 'hush-configured-3'");

    let ran = work.fuzz_for(1, &format!("{} --verbose", run_line(&mock)));
    let finding = first_finding(&work);
    let shown = work.spanfuzz(&format!("show {finding}")).says("File \"notes.py\", line 12");
    let replayed = work.spanfuzz(&format!("replay {finding} --url {}", mock.url())).exits(1);
    work.spanfuzz("baseline create").exits(0);
    assert_nowhere(&work, &[&ran, &shown, &replayed], &["hush"]);
}

#[test]
fn short_credentials_and_pins_are_masked_by_position_and_a_finding_replays_with_them() {
    let mock = Mock::start(|seen| {
        let is_ours = seen.line.starts_with("POST /tenants/Tq/notes?") && seen.line.contains("k=Kq");
        if !is_ours || seen.header("x-door") != "Dq" || body(seen)["shard"] != 90817 {
            return (401, "{}".into());
        }
        notes(seen, r#"{"error":"title is no text","k":"Kq","shard":90817}"#)
    });
    let work = workspace(&[r#"POST /tenants/4711/notes?k=Kq {"title":"mine","shard":1} -> {}"#]);
    work.write("spanfuzz.toml", "pin = ['tenant=${TENANT}', 'shard=90817']\n[auth]\nquery.k = 'Kq'");
    let spanfuzz = |line: &str| -> Ran {
        let mut command = work.command(line);
        command.args(["--header", "X-Door: ${DOOR}"]).envs([("DOOR", "Dq"), ("TENANT", "Tq")]);
        command.output().unwrap().into()
    };

    let planned = spanfuzz(&format!("{} --dry-run", run_line(&mock))).exits(0).says("/tenants/***/notes");
    let ran = spanfuzz(&run_line(&mock)).exits(1);
    let finding = first_finding(&work);
    let replayed = spanfuzz(&format!("replay {finding} --url {}", mock.url())).exits(1);
    let shown = work.spanfuzz(&format!("show {finding}")).says("--pin tenant is masked");
    let stored = ["/Tq", "\x02Tq", "=Kq", "\"Kq", "\x02Kq", ": Dq", "90817"];
    assert_nowhere(&work, &[&planned, &ran, &replayed, &shown], &stored);

    let mut script = Command::new("sh");
    script.arg(format!("{finding}/replay.sh")).args([&mock.url(), "--disposable", "-H", "X-Door: Dq"]);
    script.envs([("SECRET_PATH", "Tq"), ("SPANFUZZ_QUERY", "k=Kq"), ("SECRET_SHARD", "90817")]);
    Ran::from(script.output().unwrap()).exits(1);

    work.write("spanfuzz.toml", "[auth]\nquery.k = 'Kq'");
    spanfuzz(&format!("replay {finding} --url {}", mock.url())).exits(2).says("--pin tenant");
}

#[test]
fn the_object_log_has_no_pin_and_cleanup_needs_it_again() {
    let kept = Mutex::new((48_213, BTreeMap::new()));
    let mock = Mock::start(move |seen| {
        let (last, notes) = &mut *kept.lock().unwrap();
        let id =
            |method: &str| seen.line.strip_prefix(&format!("{method} /tenants/hush/notes/"))?.parse().ok();
        let found = if seen.line == "POST /tenants/hush/notes" {
            *last += 1;
            notes.insert(*last, json!({ "id": *last, "title": body(seen)["title"] }).to_string());
            return (201, notes[last].clone());
        } else if let Some(id) = id("DELETE") {
            notes.remove(&id)
        } else {
            id("GET").and_then(|id: u32| notes.get(&id).cloned())
        };
        found.map_or((404, "{}".into()), |note| (200, note))
    });
    let create = r#"POST /tenants/4711/notes {"title":"mine"} -> {"id":70707}"#;
    let work = workspace(&[create, "DELETE /tenants/4711/notes/70707 -> {}"]);
    let ran = work.spanfuzz(&format!("{} --pin tenant=hush --disposable", run_line(&mock))).exits(0);
    assert_nowhere(&work, &[&ran], &["hush"]);

    let cleanup = format!("cleanup --url {} --disposable", mock.url());
    let requests = mock.seen().len();
    work.spanfuzz(&cleanup).exits(1).says("give the same --pin");
    assert_eq!(mock.seen().len(), requests);
    work.spanfuzz(&format!("{cleanup} --pin tenant=hush")).exits(0);
    assert!(mock.seen()[requests..].iter().any(|seen| seen.line.starts_with("DELETE /tenants/hush/notes/")));
}

#[test]
fn other_people_s_data_is_stored_only_where_a_later_step_uses_it() {
    let customers = json!([{ "id": 48213, "name": "Grace Hushley", "email": "hushley@customer.invented" }]);
    let mock = Mock::start(move |seen| match seen.line.split_once('?') {
        None if seen.line == "GET /customers" => (200, customers.to_string()),
        // Each length is a new status, so mutants with a live value are kept although they do not need it.
        Some(("GET /customers/48213/orders", query)) => {
            match query.split('&').find(|it| it.starts_with("name=")) {
                Some(name) if name.len() > 20 => (500, "name is too long".into()),
                name => (400 + u16::from(name.is_some_and(|name| name.len() > 12)) * 22, "[]".into()),
            }
        }
        _ => (404, "{}".into()),
    });
    let work = workspace(&[
        r#"GET /customers -> [{"id":70707}]"#,
        "GET /customers/70707/orders?name=ada&email=a -> []",
    ]);

    let ran = work.fuzz_for(1, &run_line(&mock));
    assert!(mock.seen().iter().any(|seen| seen.line.contains("ushley")), "no mutant took a live value");
    assert_eq!(work.findings()[0]["steps"][0]["answer"], r#"[{"id":48213}]"#);
    assert_nowhere(&work, &[&ran], &["ushley", "customer.invented"]);
}

#[test]
fn a_compared_secret_is_in_no_file_and_is_read_from_the_agent_again_for_a_replay() {
    let service = |key: &'static str| {
        let agent = MockAgent::start();
        let address = agent.address.clone();
        let mock = Mock::with_headers(move |seen| {
            let access = body(seen)["access"].as_str().unwrap_or_default().to_owned();
            let status = if access == key { 500 } else { 200 };
            (status, agent.report(seen, status, &access, key), "{}".into())
        });
        (mock, address)
    };
    let ((mock, agent), work) =
        (service("hush-admin-key-6d21"), workspace(&[r#"POST /reports {"access":"guest"} -> {}"#]));

    let ran = work.fuzz_for(1, &format!("{} --agent {agent}", run_line(&mock)));
    let finding = first_finding(&work);
    let shown = work.spanfuzz(&format!("show {finding}")).says("came from a comparison");
    let (other, other_agent) = service("hush-other-deployment");
    let replay = format!("replay {finding} --url {}", other.url());
    let replayed = work.spanfuzz(&format!("{replay} --agent {other_agent}")).exits(1);
    work.spanfuzz(&replay).exits(2).says("Give --agent");
    let script =
        Command::new("sh").arg(format!("{finding}/replay.sh")).args([&other.url(), "--disposable"]).output();
    Ran::from(script.unwrap()).exits(2);

    let resumed = work.spanfuzz(&format!("{} --agent {other_agent}", run_line(&other))).exits(1);
    assert_nowhere(&work, &[&ran, &shown, &replayed, &resumed], &["hush", "admin-key"]);
}

#[test]
fn seeds_get_stand_ins_that_stay_equal() {
    let key = "-----BEGIN PRIVATE KEY-----\nHushKeyBody0123\n-----END PRIVATE KEY-----";
    let payment =
        json!({ "konto": "DE89370400440532013000", "karte": 4_539_578_763_621_486_u64, "private_key": key });
    let work = workspace(&[
        &format!("POST /payments {payment} -> {{}}"),
        "GET /payments?q=DE89370400440532013000 -> []",
    ]);
    let mock = Mock::start(|_| (200, "{}".into()));

    let listed = work.spanfuzz("import seeds.har --keep-all --json --out seeds").exits(0);
    let traced = work.spanfuzz(&format!("trace seeds --url {} --disposable", mock.url())).exits(0);
    assert_nowhere(&work, &[&listed, &traced], &["370400440532013000", "4539578763621486", "HushKey"]);
    let seen = mock.seen();
    let sent = body(&seen[0]);
    let iban = sent["konto"].as_str().unwrap();
    assert!(iban.starts_with("DE") && iban.len() == 22 && seen[1].line.ends_with(iban), "{seen:?}");
    assert!(sent["karte"].is_u64() && sent["private_key"].as_str().unwrap().len() == key.len(), "{sent}");
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn stored_traffic_is_private_to_its_owner_and_other_folders_are_left_alone() {
    let (mock, work) = (Mock::start(|seen| notes(seen, "title is no text")), workspace(&[NOTE]));
    let assert_private = |folder: &str| {
        for file in &files(&work.path(folder)) {
            assert_eq!([mode(file) & 0o077, mode(file.parent().unwrap())], [0, 0o700], "{}", file.display());
        }
    };
    work.spanfuzz("import seeds.har --out seeds").exits(0);
    assert_private("seeds");
    work.fuzz_for(1, &run_line(&mock));
    assert_private("spanfuzz-out");

    let opened = Command::new("chmod").args(["-R", "go+rX"]).arg(work.path("spanfuzz-out")).status();
    assert!(opened.unwrap().success());
    work.spanfuzz("report").exits(0);
    assert_private("spanfuzz-out");

    work.write("shared/theirs.txt", "");
    fs::set_permissions(work.path("shared"), Permissions::from_mode(0o755)).unwrap();
    work.spanfuzz(&format!("{} --out shared", run_line(&mock))).exits(1);
    assert_eq!([mode(&work.path("shared")), mode(&work.path("shared/summary.json"))], [0o755, 0o600]);
    assert_private("shared/corpus");
}

/// Root may write to a folder of any mode, so the obstacle here is a file where a folder must be.
#[test]
fn an_out_folder_that_cannot_be_written_is_refused_before_the_login() {
    let (mock, work) = (Mock::start(|_| (200, r#"{"token":"made-up-1"}"#.into())), workspace(&[NOTE]));
    work.write("spanfuzz.toml", "[auth.login]\nurl = '/login'");
    work.write("spanfuzz-out/objects", "");
    work.spanfuzz(&run_line(&mock)).exits(2).says("cannot write spanfuzz-out/objects");
    work.spanfuzz(&format!("{} --out seeds.har/out", run_line(&mock)))
        .exits(2)
        .says("cannot write seeds.har/out");
    assert!(mock.seen().is_empty());
}
