//! What has been sent, and how it was answered.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spanfuzz_ir::Operation;
use spanfuzz_safety::Reason;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub sequences: u64,
    pub requests: u64,
    pub incomplete_traces: u64,
    pub dropped_reports: u64,
    pub withheld: BTreeMap<Reason, u64>,
    /// The requests whose method and path led to no known operation, by status.
    pub unmatched: BTreeMap<u16, u64>,
    pub operations: BTreeMap<Operation, OperationCounts>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OperationCounts {
    /// Status 0 stands for no answer.
    pub statuses: BTreeMap<u16, u64>,
    /// The first answer that was no success.
    pub refusal: Option<String>,
}
