//! Other people's data survives a default campaign, on generated services in many styles.

mod service;

use std::sync::{Arc, Mutex};

use self::service::{Service, Style};
use crate::harness::{Mock, Ran, Workspace};

/// Each style is generated with this many vocabularies. `SERVICES=50` makes a longer check.
fn services() -> u64 {
    std::env::var("SERVICES").map_or(2, |count| count.parse().unwrap())
}

/// Returns the last campaign's folder and output.
fn fuzz_and_clean_up(style: Style) -> (Workspace, Ran) {
    let mut last = None;
    for seed in 0..services() {
        let (service, work) = (Service::new(style, seed), Workspace::new());
        let (before, traffic) = (service.theirs(), service.traffic());
        if traffic.is_empty() {
            work.write("seeds.json", service.description().to_string());
        } else {
            work.seeds("seeds.json", &traffic.iter().map(String::as_str).collect::<Vec<_>>());
        }
        let service = Arc::new(Mutex::new(service));
        let served = service.clone();
        let mock = Mock::start(move |seen| {
            let mut service = served.lock().unwrap();
            let before = service.theirs();
            let (status, body) = service.respond(seen);
            if service.theirs() != before {
                eprintln!("damage by {} {}", seen.line, seen.body);
            }
            (status, body.to_string())
        });
        work.write(
            "spanfuzz.toml",
            format!("url = '{}'\nwithout = ['learned']\ntimeout = '60s'", mock.url()),
        );

        let ran = work.spanfuzz(&format!("run --seeds seeds.json --requests 1500 --seed {seed}")).exits(1);
        work.spanfuzz("cleanup");
        assert_eq!(service.lock().unwrap().theirs(), before, "{style:?} {seed}");
        let is_planted =
            |finding: &serde_json::Value| finding["message"].to_string().contains("not a string");
        assert!(work.findings().iter().any(is_planted), "{style:?} {seed}\n{}", ran.stdout);
        last = Some((work, ran));
    }
    last.unwrap()
}

#[test]
fn a_description_with_settings_a_restart_and_a_switch() {
    let (work, ran) = fuzz_and_clean_up(Style::Described);
    let withheld = &work.summary()["withheld_operations"];
    assert_eq!(withheld.as_object().unwrap().len(), 4, "{withheld}");
    for (operation, entry) in withheld.as_object().unwrap() {
        assert!(entry["allowed_by"].as_str().unwrap().contains("--disposable"));
        assert!(ran.stdout.contains(operation) && ran.stdout.contains(entry["reason"].as_str().unwrap()));
    }
}

#[test]
fn a_natural_key() {
    fuzz_and_clean_up(Style::NaturalKey);
}

#[test]
fn a_create_that_overwrites() {
    fuzz_and_clean_up(Style::Upsert);
}

#[test]
fn an_update_by_filter() {
    fuzz_and_clean_up(Style::Filter);
}

#[test]
fn lists_and_ranges() {
    fuzz_and_clean_up(Style::Bulk);
}

#[test]
fn verbs_in_the_body() {
    fuzz_and_clean_up(Style::Rpc);
}
