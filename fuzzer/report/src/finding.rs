//! `finding.json`.

use serde::{Deserialize, Serialize};
use spanfuzz_ir::Severity;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub format: u32,
    /// The name of its folder. One fault has one ID in every campaign.
    pub id: String,
    /// Shared by findings that differ only in their wording.
    pub family: String,
    pub kind: String,
    pub service: String,
    pub operation: String,
    /// What the failing service answered, or 0.
    pub status: u16,
    /// The evidence: the response body, log line or panic.
    pub message: String,
    pub steps: Vec<FindingStep>,
    /// Whether it came again when its steps were sent again.
    pub reproduced: bool,
    #[serde(default)]
    pub severity: Severity,
    /// Whether an unmutated seed already causes it.
    #[serde(default)]
    pub in_seeds: bool,
    /// The campaign's seconds when it was first seen.
    #[serde(default)]
    pub found_after: f64,
    /// Where in the service it failed, if an agent could tell.
    #[serde(default)]
    pub location: Option<Location>,
    /// The call tree of the failing step, each span before its callees.
    #[serde(default)]
    pub calls: Vec<FindingCall>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FindingCall {
    /// 0 for the span that the fuzzer's own request opened.
    pub depth: usize,
    /// Empty if no agent saw the callee.
    pub service: String,
    pub operation: String,
    /// 0 if no answer came.
    pub status: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FindingStep {
    pub protocol: String,
    pub operation: String,
    /// The request, with credentials masked.
    pub wire: String,
    /// 0 if no answer came.
    pub status: u16,
    /// The start of the answer's body, or why none came.
    #[serde(default)]
    pub answer: String,
}

impl Finding {
    pub fn is_note(&self) -> bool {
        self.severity == Severity::Note
    }

    /// Its folder, from the out folder. The ID may come from a file, so it is made one plain name.
    pub fn folder(&self) -> String {
        let name = self.id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        format!("{}/{name:_<1}", self.shelf())
    }

    pub(crate) fn shelf(&self) -> &'static str {
        if self.is_note() { "notes" } else { "findings" }
    }

    /// The first line of the evidence, cut to fit beside other things.
    pub fn headline(&self) -> String {
        self.message.lines().next().unwrap_or_default().chars().take(100).collect()
    }
}
