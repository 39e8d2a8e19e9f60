//! What an earlier release stored still opens completely. `tests/stored/<format>/` is never rewritten: a new format
//! gets a new folder.

use std::process::Command;

use spanfuzz_ir::stored::Stored;
use spanfuzz_ir::{Descend, Sequence, Value};
use spanfuzz_store::Saved;

use crate::harness::{Mock, Service, Workspace, repository};

/// Copies the campaign of format 1, with these further files in its folder.
fn campaign_with(files: &[&str]) -> Workspace {
    let (work, mut copy) = (Workspace::new(), Command::new("cp"));
    copy.arg("-R").arg(repository("tests/stored/1/out")).arg(work.path("spanfuzz-out"));
    assert!(copy.status().unwrap().success());
    for file in files {
        work.write(&format!("spanfuzz-out/{file}"), fixture(file));
    }
    work
}

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(repository("tests/stored/1").join(name)).unwrap()
}

/// Returns the same file, with its format version changed to 2.
fn of_a_later_format(mut file: Vec<u8>) -> Vec<u8> {
    if file.starts_with(b"SPFZ-") {
        file[8] = 2;
        return file;
    }
    let text = String::from_utf8(file).unwrap();
    text.replace("\"format\": 1", "\"format\": 2").replace("\"spanfuzz\":1", "\"spanfuzz\":2").into()
}

#[test]
fn a_seed_of_format_1_keeps_its_marks_and_codecs() {
    let seed = repository("tests/stored/1/seed");
    let shown = Workspace::new().spanfuzz(&format!("show {}", seed.display())).exits(0).stdout;
    // The wording of the comments is not part of the format, and the fixture is never edited.
    let expected = std::fs::read_to_string(seed.with_extension("txt"))
        .unwrap()
        .replace("from the answer to", "from the response to")
        .replace("is made anew on each run", "is replaced by a unique value in each run")
        .replace("moves with the clock", "is kept relative to the current time");
    assert_eq!(shown, expected);

    // A codec is stored by its position, so a wrong one would open without complaint.
    let mut encoded = 0;
    for step in Sequence::open(&std::fs::read(seed).unwrap()).unwrap().steps {
        step.request.walk(|node, _| {
            if let Value::Encoded(node) = node {
                let again = Value::encoded(node.codec.clone(), node.tree.clone(), None);
                let original = node.original.clone().unwrap_or(again.to_text());
                assert_eq!(
                    node.codec.decode(&again.bytes()),
                    node.codec.decode(&original),
                    "{:?}",
                    node.codec
                );
                encoded += 1;
            }
            Descend::Yes
        });
    }
    assert!(encoded > 15, "{encoded}");
}

#[test]
fn a_campaign_of_format_1_resumes_and_its_finding_replays() {
    let (service, work) = (Service::demo(), campaign_with(&[]));
    let finding = work.stored("findings").remove(0);
    work.spanfuzz(&format!("replay {} {}", finding.display(), service.flags())).exits(1).says("book is gone");

    // The finding was not reproduced, so it fails only a run that sees it again.
    let ran = work.spanfuzz(&format!("run {} --requests 0", service.flags())).exits(0);
    ran.says("(not reproduced) (known)").has_no_notes();
    let summary = work.summary();
    let figures =
        [&summary["requests"], &summary["edges"]["library"], &summary["last_run"]["clients"][0]["corpus"]];
    assert_eq!(figures, [150, 130, 1]);
    work.spanfuzz(&format!("run {} --requests 300", service.flags())).exits(1).says("book is gone");
}

#[test]
fn a_source_map_and_a_record_of_builds_of_format_1_are_read() {
    let work = campaign_with(&["sources", "builds.json"]);
    work.spanfuzz("report").exits(0);
    let coverage = std::fs::read_to_string(work.path("spanfuzz-out/coverage.lcov")).unwrap();
    assert!(coverage.contains("TN:cellar\n") && coverage.contains("FN:45,share\n"), "{coverage}");

    let Saved { builds, findings, .. } = Saved::read(&work.path("spanfuzz-out")).unwrap();
    assert!(builds.current["library"].contains("an-earlier-build"));
    assert!(builds.untried.contains(&findings[0].id) && builds.moved[&findings[0].id].starts_with("5c0"));
}

#[test]
fn an_api_model_of_format_1_is_read() {
    let shown = campaign_with(&["api"]).spanfuzz("api").exits(0);
    shown.says("confirmed: owner = $response.body#/owner/login").says("blocked: rejected with 400");
}

#[test]
fn a_recording_of_format_1_imports() {
    let work = Workspace::new();
    work.write("recording.jsonl", fixture("recording.jsonl"));
    let import = work.spanfuzz("import recording.jsonl --json --keep-all").exits(0);
    assert_eq!(import.json()["skipped"], serde_json::json!([]));
    import.says("GET /size?n=5").says("POST /size");
}

#[test]
fn a_file_of_a_later_format_is_rejected_and_left_as_it_is() {
    let (service, work) =
        (Mock::start(|_| (200, String::new())), campaign_with(&["sources", "builds.json", "api"]));
    let finding = work.stored("findings").remove(0);
    let named = ["campaign", "sources", "summary.json", "builds.json", "api"]
        .map(|name| work.path("spanfuzz-out").join(name));
    let others = [work.stored("corpus").remove(0), finding.join("sequence"), finding.join("finding.json")];
    for path in named.iter().chain(&others) {
        let file = std::fs::read(path).unwrap();
        std::fs::write(path, of_a_later_format(file.clone())).unwrap();
        let name = path.file_name().unwrap().display();
        work.spanfuzz(&format!("run --url {} --requests 1", service.url()))
            .exits(2)
            .says(&format!("{name} was written by a later spanfuzz"));
        assert_eq!(std::fs::read(path).unwrap(), of_a_later_format(file.clone()));
        std::fs::write(path, file).unwrap();
    }
    for name in ["seed", "recording.jsonl"] {
        work.write(name, of_a_later_format(fixture(name)));
        work.spanfuzz(&format!("import {name}"))
            .exits(2)
            .says("has format 2, and this spanfuzz reads format 1");
    }
    assert!(service.seen().is_empty());
}
