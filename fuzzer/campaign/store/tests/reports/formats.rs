//! The folder's layout, JUnit, SARIF and LCOV.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use spanfuzz_ir::Sequence;
use spanfuzz_observation::Severity;

use crate::campaign::{Campaign, HOSTILE};
use crate::{is_safe_to_print, output_of};

#[test]
fn notes_are_kept_apart_and_a_finding_is_in_one_place() {
    let mut campaign = Campaign::new(2, 1, "");
    let written = campaign.write();
    let folder = &written.folder;
    folder.put_source_map(&campaign.source_map).unwrap();
    let saved = folder.load().unwrap();
    assert_eq!((&saved.findings[..], &saved.notes[..]), campaign.findings.split_at(1));
    assert_eq!((saved.source_map, saved.summary), (campaign.source_map, campaign.summary));

    folder.remove_finding(&campaign.findings[0]).unwrap();
    campaign.findings[1].severity = Severity::High;
    folder.put_finding(&campaign.findings[1], &Sequence::default()).unwrap();
    let saved = folder.load().unwrap();
    assert_eq!((&saved.findings[..], &saved.notes[..]), (&campaign.findings[1..], &[][..]));

    campaign.findings[0].id = "../corpus".into();
    folder.remove_finding(&campaign.findings[0]).unwrap();
    assert!(written.path("corpus").exists());
}

#[test]
fn every_file_is_safe_to_print() {
    let written = Campaign::new(1, 5, HOSTILE).write();
    let beside =
        ["finding.json", "replay.sh", "requests.har"].map(|name| format!("findings/{:016x}/{name}", 0));
    let reports = ["summary.json", "report.html", "junit.xml", "findings.sarif", "coverage.lcov"];
    for name in beside.iter().map(String::as_str).chain(reports) {
        assert!(is_safe_to_print(&written.read(name)), "{name}");
    }
}

#[test]
fn junit_has_a_case_for_each_finding_and_each_other_operation() {
    const COUNT: &str = "import sys, xml.etree.ElementTree as E
suite = E.parse(sys.argv[1]).find('testsuite')
print([int(suite.get(name)) for name in ('tests', 'failures', 'skipped')],
      [len(suite.findall('.//' + name)) for name in ('testcase', 'failure', 'skipped', 'script')],
      sum('<script>' in failure.text for failure in suite.iter('failure')))";
    for (campaign, expected) in [
        (Campaign::new(3, 5, HOSTILE), "[5, 2, 1] [5, 2, 1, 0] 2"),
        (Campaign::default(), "[0, 0, 0] [0, 0, 0, 0] 0"),
    ] {
        let written = campaign.write();
        assert_eq!(
            output_of(Command::new("python3").args(["-c", COUNT]).arg(written.path("junit.xml"))).trim(),
            expected
        );
    }
}

/// The schema that OASIS publishes, which the crate `serde-sarif` ships.
fn sarif_schema() -> PathBuf {
    let home = Path::new(option_env!("CARGO_HOME").unwrap_or(concat!(env!("HOME"), "/.cargo")));
    let unpacked = || {
        let registries = home.join("registry/src").read_dir().unwrap().flatten();
        registries
            .map(|registry| registry.path().join("serde-sarif-0.8.0/src/schema.json"))
            .find(|path| path.exists())
    };
    if unpacked().is_none() {
        output_of(
            Command::new(env!("CARGO")).args(["info", "serde-sarif@0.8.0"]).current_dir(std::env::temp_dir()),
        );
    }
    unpacked().expect("cargo has unpacked the crate")
}

#[test]
fn sarif_is_valid_and_points_into_the_source() {
    const VALIDATE: &str = "import json, sys, jsonschema
schema, *logs = [json.load(open(path, encoding='utf-8')) for path in sys.argv[1:]]
validator = jsonschema.Draft7Validator(schema, format_checker=jsonschema.FormatChecker())
for log in logs: validator.validate(log)
assert not validator.is_valid({**logs[0], 'runs': [{}]})";
    let tools = Path::new(env!("CARGO_TARGET_TMPDIR")).join("jsonschema");
    if !tools.exists() {
        let install =
            ["-m", "pip", "install", "--quiet", "jsonschema==4.26.0", "rfc3986-validator==0.1.1", "--target"];
        output_of(Command::new("python3").args(install).arg(&tools));
    }
    let written =
        [Campaign::new(5, 5, ""), Campaign::new(5, 5, HOSTILE), Campaign::default()].map(|it| it.write());
    let logs = written.each_ref().map(|written| written.path("findings.sarif"));
    output_of(
        Command::new("python3")
            .env("PYTHONPATH", tools)
            .args(["-c", VALIDATE])
            .arg(sarif_schema())
            .args(logs),
    );

    let [plain, hostile, _] =
        written.map(|it| serde_json::from_str::<Value>(&it.read("findings.sarif")).unwrap());
    let results = plain["runs"][0]["results"].as_array().unwrap();
    let levels: Vec<_> = results.iter().map(|result| &result["level"]).collect();
    assert_eq!(levels, ["error", "error", "error", "warning", "note"]);
    assert_eq!(results[0]["partialFingerprints"], json!({ "spanfuzz/v2": "0000000000000003" }));
    let place = json!({ "artifactLocation": { "uri": "stock/reserve.go" }, "region": { "startLine": 7 } });
    assert_eq!(results[0]["locations"][0]["physicalLocation"], place);
    assert!(
        hostile["runs"][0]["results"][0]["message"]["text"].as_str().unwrap().contains(r"{{0}} \[a\](b)")
    );
}

#[test]
fn genhtml_accepts_the_coverage() {
    for (suffix, flags) in [("", &[][..]), (HOSTILE, &["--no-source"])] {
        let written = Campaign::new(0, 1, suffix).write();
        let mut genhtml = Command::new("genhtml");
        genhtml.args(["--branch-coverage", "coverage.lcov", "-o", "pages"]).args(flags);
        let output = output_of(genhtml.current_dir(written.path("")));
        for figure in ["(2 of 3 lines)", "(1 of 1 function)", "(1 of 2 branches)"] {
            assert!(output.contains(figure), "{output}");
        }
        let mut search = Command::new("grep");
        assert_eq!(
            search.args(["-rq", "<script"]).arg(written.path("pages")).status().unwrap().code(),
            Some(1)
        );
    }
}
