//! The techniques that get past what blind mutation cannot, and the switches for comparing them.

use serde_json::Value;
use spanfuzz_ir::http::Request;
use spanfuzz_observation::Entry;
use spanfuzz_store::read_stored;

use crate::harness::{Language, Mock, Service, Workspace};

fn entries(work: &Workspace, folder: &str) -> Vec<Entry> {
    work.stored(folder).iter().map(|path| read_stored(path).unwrap()).collect()
}

/// Returns all the requests of the entries in a folder, as text.
fn requests_as_text(work: &Workspace, folder: &str) -> String {
    let steps = entries(work, folder).into_iter().flat_map(|entry| entry.sequence.steps);
    steps.map(|step| Request::from_tree_for_display(&step.request).wire()).collect()
}

/// The dictionary is off, so the values can come only from the comparisons that the agent reports.
fn sonar_solves_every_comparison(language: Language) {
    let (service, [with, without]) = (language.start(), [(); 2].map(|()| Workspace::new()));
    let numbers = ["n=48879&", "n=76777&", "n=1111&", "n=2222&", "n=3333&"];
    let texts = ["lighthouse", "north", "south", "westward", "pre-", ".suffix", "needle", "caseblind"];
    let all = [&numbers[..], &texts].concat();
    let found = |work: &Workspace| {
        let corpus = requests_as_text(work, "corpus").to_lowercase();
        all.iter().copied().filter(|magic| corpus.contains(magic)).collect::<Vec<_>>()
    };
    for work in [&with, &without] {
        work.seeds("seeds.har", &["GET /compare?n=5&s=hello"]);
    }
    let run = format!("run {} --seeds seeds.har --requests 5000 --include /compare", service.flags());
    with.spanfuzz(&format!("{run} --without dictionary"));
    without.spanfuzz(&format!("{run} --without sonar"));
    assert_eq!((found(&with), found(&without)), (all.clone(), Vec::new()));
}

#[test]
fn sonar_solves_every_comparison_in_go() {
    sonar_solves_every_comparison(Language::Go);
}

#[test]
fn sonar_solves_every_comparison_in_java() {
    sonar_solves_every_comparison(Language::Java);
}

#[test]
fn sonar_solves_every_comparison_in_rust() {
    sonar_solves_every_comparison(Language::Rust);
}

#[test]
fn a_field_that_no_seed_has_is_sent_with_the_value_that_it_is_compared_with() {
    for language in [Language::Go, Language::Java, Language::Rust] {
        let (service, work) = (language.start(), Workspace::new());
        work.seeds("seeds.har", &["GET /decode?from=here&to=there"]);
        let run = format!("run {} --seeds seeds.har --requests 4000 --include /decode", service.flags());
        work.spanfuzz(&run);
        let corpus = requests_as_text(&work, "corpus");
        assert!(corpus.contains("handling=fragile"), "{corpus}");
    }
}

#[test]
fn every_scheduler_gains_coverage_and_accounts_for_every_request() {
    let service = Service::demo();
    for name in ["exp3", "cloudfuzz", "exp3-seed", "gofuzz", "queue", "random", "ucb", "weighted"] {
        let work = Workspace::new();
        work.spanfuzz(&format!("{} --requests 1200 --scheduler {name}", service.demo_run()));
        let summary = work.summary();
        let sum = |field: &str| {
            summary["tasks"]
                .as_object()
                .unwrap()
                .values()
                .map(|task| task[field].as_u64().unwrap())
                .sum::<u64>()
        };
        assert_eq!(summary["last_run"]["scheduler"], name);
        assert!(summary["edges"]["library"].as_u64() > summary["seed_edges"]["library"].as_u64(), "{name}");
        assert!(
            sum("requests") == summary["requests"]
                && sum("new_edges") > 0
                && sum("accepted") < sum("requests"),
            "{summary}"
        );
    }
}

#[test]
fn the_switches_narrow_coverage_and_mutation() {
    let service = Language::Go.start();
    let run = |flags: &str| {
        let work = Workspace::new();
        work.seeds("seeds.har", &["GET /compare?n=5&s=hello"]);
        work.spanfuzz(&format!("run {} --seeds seeds.har --requests 600 {flags}", service.flags()));
        work.summary()
    };
    let (bytes, tree) = (
        run("--mutation bytes --coverage block"),
        run("--mutation tree --without sonar,pilot --cost mutation"),
    );
    let names = |table: &Value| table.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert!(bytes["seed_edges"]["go"].as_u64() < tree["seed_edges"]["go"].as_u64());
    assert_eq!(names(&bytes["mutators"]), ["bytes"]);
    assert!(
        names(&tree["mutators"]).len() > 5
            && tree["mutators"]["bytes"].is_null()
            && tree["tasks"]["sonar"].is_null()
    );
}

#[test]
fn a_minimised_seed_replaces_its_original() {
    let (service, work) = (Mock::start(|_| (200, String::new())), Workspace::new());
    work.seeds("seeds.har", &[&format!(r#"POST /notes {{"text":"{}"}}"#, "a note. ".repeat(200))]);
    let run = format!("run --url {} --seeds seeds.har --requests 4000", service.url());
    work.spanfuzz(&run).exits(0);
    let [small, large] = ["corpus", "retired"].map(|folder| {
        let seed = entries(&work, folder).into_iter().find(|entry| entry.origin.is_seed).unwrap();
        Request::from_tree_for_display(&seed.sequence.steps[0].request).body.unwrap().len()
    });
    assert_eq!((small, large), (75, 1611));
}

#[test]
fn cmin_keeps_all_coverage_in_fewer_entries_and_loses_none() {
    let (service, work) = (Service::demo(), Workspace::new());
    work.spanfuzz("cmin").exits(2).says("holds no corpus");
    work.spanfuzz(&format!("{} --requests 6000", service.demo_run())).completes();
    let features = |entries: &[Entry]| {
        let edges = entries.iter().flat_map(|entry| entry.coverage.values().flatten());
        let bits = edges.flat_map(|&(edge, buckets)| (0..8).map(move |bit| (edge, buckets & 1 << bit)));
        bits.filter(|feature| feature.1 != 0).collect::<std::collections::BTreeSet<_>>()
    };
    let (before, retired) = (entries(&work, "corpus"), work.stored("retired").len());
    work.spanfuzz("cmin").exits(0).says("have all the coverage");
    let after = entries(&work, "corpus");
    assert!(after.len() < before.len() && features(&after) == features(&before));
    assert_eq!(after.len() + work.stored("retired").len(), before.len() + retired);
}

#[test]
fn malformed_requests_are_sent_raw_and_are_not_findings() {
    let (service, work) = (Language::Go.start(), Workspace::new());
    work.seeds("seeds.har", &["GET /ok?a=b"]);
    // The service's constants would lead to its other routes, which have faults.
    let run = format!("run {} --seeds seeds.har --requests 30000 --without sonar", service.flags());
    let is_rejected = || work.summary()["operations"]["GET /ok"]["statuses"]["400"].is_u64();
    work.fuzz_until(&run, is_rejected).exits(0);
    let summary = work.summary();
    let malformed = &summary["mutators"]["malform"];
    assert!(malformed["accepted"].as_u64() < malformed["requests"].as_u64());
}

#[test]
fn a_credential_that_the_service_holds_as_a_constant_reaches_no_file() {
    let (service, work) = (Language::Go.start(), Workspace::new());
    work.seeds("seeds.har", &["GET /compare?n=5&s=hello"]);
    let run = format!("run {} --seeds seeds.har --requests 6000 -H X-Api-Key:lighthouse", service.flags());
    work.spanfuzz(&run);
    let corpus = requests_as_text(&work, "corpus");
    assert!(corpus.contains("westward") && !corpus.contains("lighthouse"), "{corpus}");
}

#[test]
fn routes_that_no_seed_has_are_read_only_on_a_disposable_system() {
    let service = Language::Go.start();
    let unlisted = |flags: &str| {
        let work = Workspace::new();
        work.seeds("seeds.har", &["GET /ok?a=b"]);
        let only = "--include /ok --include /compare";
        work.spanfuzz(&format!("run {} --seeds seeds.har --requests 1500 {only} {flags}", service.flags()));
        work.summary()["operations"]["GET /{unlisted}"].clone()
    };
    assert!(unlisted("").is_null());
    assert!(unlisted("--disposable")["statuses"]["200"].is_u64());
}
