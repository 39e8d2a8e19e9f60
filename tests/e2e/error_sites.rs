//! What the agents report about an error.

use std::process::Command;

use crate::harness::{BINARY, Ran, Service, Workspace, repository};

#[test]
fn a_panic_after_our_own_timeout_is_a_finding_of_its_sequence() {
    let work = Workspace::new();
    let mut build = Command::new(BINARY);
    build.args(["build", "--", "go", "build", "-o"]).arg(work.path("service"));
    Ran::from(build.current_dir(repository("targets/specimen/abandoned")).output().unwrap()).exits(0);
    let service = Service::start("abandoned", &mut Command::new(work.path("service")));

    work.seeds("ok.har", &["GET /ok"]);
    work.seeds("report.har", &["GET /report"]);
    let flags = format!("{} --timeout 1s", service.flags());
    work.spanfuzz(&format!("run {flags} --seeds ok.har --seeds report.har --requests 30")).exits(1);

    let findings = work.findings();
    let panic = findings.iter().find(|finding| finding["kind"] == "panic");
    let panic = panic.unwrap_or_else(|| panic!("{findings:?}"));
    assert_eq!(panic["operation"], "GET /report");
    assert!(panic["message"].as_str().unwrap().contains("nil pointer dereference"), "{panic}");
    assert!(findings.iter().any(|finding| finding["kind"] == "hang"), "{findings:?}");
}
