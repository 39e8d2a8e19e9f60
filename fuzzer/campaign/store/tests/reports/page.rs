//! `report.html` in Chromium.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use spanfuzz_observation::text::sanitize;

use crate::campaign::{Campaign, HOSTILE, Written};
use crate::output_of;

/// A container has little shared memory, and on a busy machine a renderer may take over the usual 15 s to start.
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage --ipc-connection-timeout=300 \
    --allow-file-access-from-files --dump-dom";

/// Returns what `probe.html` sees in each report.
fn browse(reports: &[Written]) -> Vec<Value> {
    let profile = tempfile::tempdir().unwrap();
    let pages: String =
        reports.iter().map(|it| format!("page={}&", it.path("report.html").display())).collect();
    let mut chromium = Command::new("chromium");
    chromium.args(FLAGS.split(' ')).arg(format!("--user-data-dir={}", profile.path().display()));
    // Its sandbox refuses to run as root.
    if profile.path().metadata().unwrap().uid() == 0 {
        chromium.arg("--no-sandbox");
    }
    let dom = output_of(
        chromium.arg(format!("file://{}/tests/reports/probe.html?{pages}", env!("CARGO_MANIFEST_DIR"))),
    );
    let seen = dom.split_once("id=\"seen\">").unwrap().1.split_once('<').unwrap().0;
    serde_json::from_slice(&percent_decode_str(seen).collect::<Vec<_>>()).unwrap()
}

#[test]
fn a_browser_shows_any_campaign_and_runs_nothing() {
    let campaigns = [
        Campaign::new(5, 5, ""),
        Campaign::new(5, 5, HOSTILE),
        Campaign::new(500, 1000, ""),
        Campaign::default(),
    ];
    let reports = campaigns.map(|campaign| campaign.write());
    let seen = browse(&reports);
    for page in &seen {
        assert_eq!(
            [&page["overflow"], &page["title"], &page["active"]],
            [&json!([0, 0]), &json!("spanfuzz report"), &json!(0)]
        );
    }
    let [plain, hostile, large, empty] = &seen[..] else { panic!("{seen:?}") };

    assert_eq!(plain["severities"], json!(["critical", "high", "medium", "low", "note"]));
    assert_eq!(
        plain["headings"].as_array().unwrap()[..4],
        ["4 findings", "Already caused by the seeds 1", "Notes 1", "Never succeeded 1"]
    );
    assert_eq!(plain["line"], "7\titems[at].held++ // <b>");
    assert_eq!(
        plain["counts"],
        json!({ ".operations td:first-child": 5, "polyline": 4, ".map rect": 6, ".map .call": 7 })
    );

    assert!(hostile["evidence"].as_str().unwrap().contains(&sanitize(HOSTILE)));
    assert_eq!([&hostile["counts"], &hostile["headings"]], [&plain["counts"], &plain["headings"]]);

    assert_eq!(large["severities"].as_array().unwrap().len(), 500);
    assert_eq!(large["counts"][".operations td:first-child"], 1000);
    assert_eq!(empty["headings"], json!(["No findings"]));

    // Keep the pages for manual inspection.
    if let Some(kept) = std::env::var_os("SPANFUZZ_KEEP_REPORTS") {
        for (report, name) in reports.iter().zip(["plain.html", "hostile.html", "large.html", "empty.html"]) {
            std::fs::copy(report.path("report.html"), std::path::Path::new(&kept).join(name)).unwrap();
        }
    }
}
