//! One finding for each fault: behind shared code, and whatever else an error's text contains.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::harness::{BINARY, Mock, Ran, Service, Workspace};

/// Every fault answers in the same words. The comment on its line is its name.
const SERVICE: &str = r#"package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
)

var errGone = errors.New("gone")

func lime(err error) {
	if err != nil {
		slog.Error("a request failed")
	}
}

func plum(w http.ResponseWriter, err error) {
	lime(err)
	switch {
	case errors.Is(err, errGone):
		http.Error(w, "", http.StatusNotFound)
	default:
		http.Error(w, "Internal Server Error", http.StatusInternalServerError)
	}
}

func fig(w http.ResponseWriter, err error) { plum(w, err) }

func check(r *http.Request, name string) error {
	if r.URL.Query().Get(name) == "broken" {
		return errors.New(name)
	}
	return nil
}

func shelves(w http.ResponseWriter, r *http.Request) {
	if err := check(r, "row"); err != nil {
		fig(w, err) // row
		return
	}
	if err := check(r, "bay"); err != nil {
		fig(w, err) // bay
	}
}

func books(r *http.Request) error {
	if r.URL.Query().Get("title") == "broken" { // title
		return errors.New("title")
	}
	if r.URL.Query().Get("year") == "broken" { // year
		return errors.New("year")
	}
	return nil
}

func loans(*http.Request) error { return nil }

func elk(handle func(*http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := handle(r); err != nil {
			fig(w, err)
		}
	}
}

func sweep(r *http.Request) {
	if r.Method == http.MethodGet {
		slog.Debug("swept")
	}
}

func owl(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer sweep(r)
		if r.URL.Query().Get("tenant") == "broken" {
			fig(w, errors.New("tenant")) // tenant
			return
		}
		next.ServeHTTP(w, r)
	})
}

func main() {
	http.HandleFunc("GET /shelves", shelves)
	http.Handle("GET /books", elk(books))
	http.Handle("GET /loans", elk(loans))
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	fmt.Println("listening on", listener.Addr())
	_ = http.Serve(listener, owl(http.DefaultServeMux))
}
"#;

fn build_service(work: &Workspace) -> Service {
    work.write("go.mod", "module example.test/shelves\n\ngo 1.24\n");
    work.write("main.go", SERVICE);
    let mut build = Command::new(BINARY);
    build.args("build -- go build -o built .".split(' ')).current_dir(work.path(""));
    Ran::from(build.output().unwrap()).exits(0);
    Service::start("shelves", &mut Command::new(work.path("built")))
}

/// Returns the findings by the comment on their lines.
fn by_name(findings: &[Value]) -> BTreeMap<&'static str, &Value> {
    let name = |finding: &Value| {
        let line = SERVICE.lines().nth(finding["location"]["line"].as_u64().unwrap() as usize - 1).unwrap();
        line.rsplit_once("// ").unwrap_or_else(|| panic!("located at `{line}`: {finding}")).1
    };
    findings.iter().map(|finding| (name(finding), finding)).collect()
}

#[test]
fn each_fault_behind_shared_code_is_one_finding_on_its_own_line_in_any_order() {
    let work = Workspace::new();
    let service = build_service(&work);
    let failing = ["shelves?row", "shelves?bay", "books?title", "books?year", "books?tenant", "loans?tenant"];
    let mut requests = ["GET /shelves", "GET /books", "GET /loans"].map(String::from).to_vec();
    requests.extend(failing.map(|target| format!("GET /{target}=broken")));

    let [forwards, backwards] = [(); 2].map(|()| {
        let _ = std::fs::remove_dir_all(work.path("spanfuzz-out"));
        for (number, request) in requests.iter().enumerate() {
            work.seeds(&format!("seeds/{number}.har"), &[request]);
        }
        requests.reverse();
        let flags = format!("--seeds seeds --requests 1500 --trace-timeout 60s {}", service.flags());
        work.spanfuzz(&format!("run {flags}")).exits(1).says("5 findings").says("also in GET /");
        work.findings()
    });
    let (findings, again) = (by_name(&forwards), by_name(&backwards));
    assert_eq!(Vec::from_iter(findings.keys().copied()), ["bay", "row", "tenant", "title", "year"]);
    for (name, finding) in &findings {
        assert_eq!((&finding["id"], &finding["location"]["guess"]), (&again[name]["id"], &json!(false)));
    }
    let folder = format!("spanfuzz-out/findings/{}", again["tenant"]["id"].as_str().unwrap());
    work.spanfuzz(&format!("show {folder}")).exits(0).says("\n  GET /books\n  GET /loans\n");
}

#[test]
fn a_request_id_of_any_alphabet_is_not_part_of_a_finding() {
    let serial = AtomicU64::new(1);
    let mock = Mock::start(move |seen| {
        let mut random = fastrand::Rng::with_seed(serial.fetch_add(1, Relaxed));
        // Most of the second kind do not look like words, and some do.
        let id: String = if seen.line.starts_with("GET /a?n") {
            (0..12).map(|_| random.lowercase()).collect()
        } else {
            "req_".chars().chain((0..12).map(|_| random.alphanumeric())).collect()
        };
        let error = match &*seen.line {
            "GET /a?n=1" | "GET /b?n=1" => "the shelf has fallen over",
            "GET /a?m=2&k=3" => "the ladder has fallen over",
            _ => return (200, String::new()),
        };
        (500, json!({ "error": error, "ticket": id }).to_string())
    });
    let work = Workspace::new();
    for (number, request) in ["GET /a?n=1", "GET /a?m=2&k=3", "GET /b?n=1"].into_iter().enumerate() {
        work.seeds(&format!("seeds/{number}.har"), &[request]);
    }
    let run = format!("run --url {} --seeds seeds --requests 600", mock.url());
    work.spanfuzz(&run).exits(1).says("3 findings").says("related to");
    let findings = work.findings();
    assert!(findings.iter().all(|finding| finding["reproduced"] == true), "{findings:?}");
    let related = findings.iter().find(|finding| finding["operation"] == "GET /b").unwrap();
    let folder = format!("spanfuzz-out/findings/{}", related["id"].as_str().unwrap());
    work.spanfuzz(&format!("show {folder}")).exits(0).says("related findings").says("GET /a");
    work.spanfuzz(&format!("replay {folder} --url {}", mock.url())).exits(1).says("still fails");

    work.spanfuzz("baseline create").exits(0);
    work.spanfuzz(&format!("{run} --out next --baseline spanfuzz-baseline.toml")).exits(0).says("3 known");
}

#[test]
fn a_known_500_that_needs_a_mutation_does_not_excuse_a_seed_that_starts_to_fail() {
    let is_broken = Arc::new(AtomicBool::new(false));
    let broken = is_broken.clone();
    let mock = Mock::start(move |seen| match &*seen.line {
        "GET /shelves?at=1" if !broken.load(Relaxed) => (200, String::new()),
        line if line.starts_with("GET /shelves?") => (500, "Internal Server Error".into()),
        _ => (200, String::new()),
    });
    let work = Workspace::new();
    work.seeds("seeds/one.har", &["GET /shelves?at=1"]);
    work.seeds("seeds/two.har", &["GET /books"]);
    let run = format!("run --url {} --seeds seeds --seed 1 --requests 500", mock.url());
    work.spanfuzz(&run).exits(1);
    work.spanfuzz("baseline create").exits(0);
    let gated = format!("{run} --baseline spanfuzz-baseline.toml");
    work.spanfuzz(&gated).exits(0).says("PASSED");

    is_broken.store(true, Relaxed);
    for out in ["spanfuzz-out", "fresh"] {
        work.spanfuzz(&format!("{gated} --out {out}")).exits(1).says("FAILED: 1 new finding");
    }
}

#[test]
fn a_finding_and_a_baseline_entry_of_the_first_release_pass_to_the_fault_that_they_describe() {
    let mock = Mock::start(|seen| match &*seen.line {
        "GET /a?n=1" | "GET /b?n=1" => (500, "the shelf fell".into()),
        _ => (200, String::new()),
    });
    let work = Workspace::new();
    work.seeds("a.har", &["GET /a?n=1"]);
    work.seeds("b.har", &["GET /b?n=1"]);
    work.seeds("c.har", &["GET /c"]);
    let run = format!("run --url {} --requests 200 --seeds c.har a.har", mock.url());
    work.spanfuzz(&run).exits(1);

    // Make it what that release stored, when one ID stood for the faults of both operations.
    let (folder, old_id) = (work.stored("findings").remove(0), "00000000000000aa");
    let mut finding = work.findings().remove(0);
    let new_id = finding["id"].take();
    (finding["id"], finding["fingerprint"], finding["family"]) =
        (old_id.into(), old_id.into(), old_id.into());
    for field in ["grouping", "absorbed", "varying", "cause", "related"] {
        finding.as_object_mut().unwrap().remove(field);
    }
    std::fs::write(folder.join("finding.json"), finding.to_string()).unwrap();
    std::fs::rename(&folder, folder.with_file_name(old_id)).unwrap();
    let entry = "kind = 'server-error'\noperation = 'GET /a'\nmessage = '500 the shelf fell'";
    work.write("spanfuzz-baseline.toml", format!("format = 1\n[[known]]\nid = '{old_id}'\n{entry}\n"));
    work.spanfuzz(&format!("replay spanfuzz-out --url {}", mock.url())).exits(1).says("1 still failing");

    let ran = work.spanfuzz(&format!("{run} b.har --baseline spanfuzz-baseline.toml"));
    ran.exits(1).says("FAILED: 1 new finding, 1 known");
    let known: Vec<_> = work.findings().into_iter().filter(|it| it["known"].is_string()).collect();
    assert_eq!((known.len(), &known[0]["id"]), (1, &new_id));
    work.spanfuzz("baseline update").exits(0).says("1 added, 1 moved");
}
