//! `finding.json`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingStep {
    pub protocol: String,
    pub operation: String,
    /// The request, with credentials masked.
    pub wire: String,
    /// 0 if no answer came.
    pub status: u16,
}

impl Finding {
    /// The first line of the evidence, cut to fit beside other things.
    pub fn headline(&self) -> String {
        self.message.lines().next().unwrap_or_default().chars().take(100).collect()
    }
}
