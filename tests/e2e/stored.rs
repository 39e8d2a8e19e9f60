//! What an earlier release stored still opens whole. `tests/stored/<format>/` is never rewritten: a new format
//! gets a new folder.

use std::process::Command;

use spanfuzz_ir::stored::Stored;
use spanfuzz_ir::{Descend, Sequence, Value};

use crate::harness::{Service, Workspace, repository};

#[test]
fn a_seed_of_format_1_keeps_its_marks_and_codecs() {
    let seed = repository("tests/stored/1/seed");
    let shown = Workspace::new().spanfuzz(&format!("show {}", seed.display())).exits(0).stdout;
    assert_eq!(shown, std::fs::read_to_string(seed.with_extension("txt")).unwrap());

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
    let (service, work) = (Service::demo(), Workspace::new());
    let mut copy = Command::new("cp");
    assert!(
        copy.arg("-R")
            .arg(repository("tests/stored/1/out"))
            .arg(work.path("spanfuzz-out"))
            .status()
            .unwrap()
            .success()
    );
    let finding = work.stored("findings").remove(0);
    work.spanfuzz(&format!("replay {} {}", finding.display(), service.flags())).exits(1).says("book is gone");

    let ran = work.spanfuzz(&format!("run {} --requests 0", service.flags())).exits(1);
    assert!(!ran.stderr.contains("note:"), "{}", ran.stderr);
    let summary = work.summary();
    let figures =
        [&summary["requests"], &summary["edges"]["library"], &summary["last_run"]["clients"][0]["corpus"]];
    assert_eq!(figures, [150, 130, 1]);
}
