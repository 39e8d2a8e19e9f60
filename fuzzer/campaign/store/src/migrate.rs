//! Upgrades what earlier releases stored. No other code needs to know how those releases wrote a finding.

use spanfuzz_observation::{Finding, FindingKind, MatchedCode};

/// Fills in the fields that the release which stored the finding did not have.
pub(crate) fn finding(finding: &mut Finding) {
    if finding.time_limit_ms.is_none() {
        finding.time_limit_ms = time_limit_in_message(finding);
    }
    if finding.kind == FindingKind::ErrorCode && finding.error_code.is_none() {
        finding.error_code = error_code_in_message(finding);
    }
    if finding.fingerprint.is_empty() {
        finding.fingerprint = finding.id.clone();
    }
    if finding.grouping == 0 {
        mark_former_grouping(finding);
    }
}

/// Release 0.1.0 chose sites by the names of functions. The new ID cannot be computed from what it stored, so the
/// finding keeps its ID until a campaign sees its fault again. Only a stack gave it a location that is certain.
fn mark_former_grouping(finding: &mut Finding) {
    finding.grouping = 1;
    finding.absorbed.operations.insert(finding.operation.clone());
    if let Some(location) = &mut finding.location {
        location.is_guess = !matches!(finding.kind, FindingKind::Panic | FindingKind::Death);
    }
}

/// Release 0.1.0 recorded the time limit only at the start of the message.
fn time_limit_in_message(finding: &Finding) -> Option<u64> {
    let prefixes = [(FindingKind::Slow, "the answer took over "), (FindingKind::Hang, "no answer came in ")];
    let (_, prefix) = prefixes.iter().find(|(kind, _)| *kind == finding.kind)?;
    finding.message.strip_prefix(prefix)?.split_once(" ms")?.0.parse().ok()
}

/// Release 0.1.0 recorded an error code only in the message, whose first line was `PATH is CODE`.
fn error_code_in_message(finding: &Finding) -> Option<MatchedCode> {
    let (path, value) = finding.message.lines().next()?.split_once(" is ")?;
    Some(MatchedCode { path: path.into(), value: value.into() })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    /// Opens the stored sample finding after changing some of its fields.
    fn open(changes: Value) -> super::Finding {
        let sample = include_str!("../../../../tests/stored/1/out/findings/1d4e895249097c89/finding.json");
        let mut document: Value = serde_json::from_str(sample).unwrap();
        document.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("finding.json"), document.to_string()).unwrap();
        crate::read_finding(folder.path()).unwrap()
    }

    fn time_limit(changes: Value) -> Option<u64> {
        open(changes).time_limit_ms
    }

    #[test]
    fn an_old_finding_gets_its_time_limit_from_its_message() {
        let (slow, hang) =
            ("the answer took over 250 ms: 731 ms", "no answer came in 5000 ms\nlock held 9 ms");
        assert_eq!(time_limit(json!({"kind": "slow", "message": slow})), Some(250));
        assert_eq!(time_limit(json!({"kind": "hang", "message": hang})), Some(5000));
        // A node that runs this release stores the field as null when an older node sent it the finding.
        assert_eq!(time_limit(json!({"kind": "hang", "message": hang, "time_limit_ms": null})), Some(5000));
    }

    #[test]
    fn an_old_finding_gets_its_error_code_from_its_message() {
        let code =
            open(json!({"kind": "error-code", "message": "$.code is 17\nGET /a -> 200"})).error_code.unwrap();
        assert_eq!([code.path, code.value], ["$.code", "17"]);
    }

    #[test]
    fn a_finding_without_a_fingerprint_gets_its_id() {
        assert_eq!(open(json!({})).fingerprint, "1d4e895249097c89");
        assert_eq!(open(json!({"fingerprint": "1"})).fingerprint, "1");
    }

    #[test]
    fn an_old_finding_is_marked_and_its_location_is_a_guess_unless_it_comes_from_a_stack() {
        let location = json!({"file": "cleanup.go", "line": 7});
        let old = open(json!({"location": location}));
        assert!(old.as_former().is_some() && old.absorbed.operations.contains("POST /loans/{id}/return"));
        assert!(old.location.unwrap().is_guess);
        assert!(!open(json!({"location": location, "kind": "panic"})).location.unwrap().is_guess);
        let new = open(json!({"location": location, "grouping": 2}));
        assert!(new.as_former().is_none() && !new.location.unwrap().is_guess);
    }

    #[test]
    fn other_findings_keep_their_time_limit() {
        let message = "no answer came in 5000 ms";
        assert_eq!(time_limit(json!({"kind": "error-log", "message": message})), None);
        assert_eq!(time_limit(json!({"kind": "hang", "message": "GET back/a -> timeout"})), None);
        assert_eq!(time_limit(json!({"kind": "hang", "message": message, "time_limit_ms": 70})), Some(70));
    }
}
