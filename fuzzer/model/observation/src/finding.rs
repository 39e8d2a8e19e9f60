//! A finding, as `finding.json` stores it.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spanfuzz_ir::{Sequence, Step};

use crate::text::{one_line, truncate};
use crate::{Absorbed, FindingKind, Severity};

/// The name that is shown for a callee without an agent.
pub const NO_AGENT: &str = "(no agent)";

/// The last line of the message of a finding that needs the writes of earlier requests.
pub const NEEDS_EARLIER_WRITES: &str = "It is caused by data that earlier requests stored. The steps include the writes from when it was first seen.";

/// The most findings that a campaign keeps of one family. Without a limit, an error text that contains a random word
/// would be a new finding every time.
pub const FAMILY_SIZE: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub format: u32,
    /// The name of its folder. A fault has the same ID in every campaign.
    pub id: String,
    /// Shared by findings that differ only in their wording.
    pub family: String,
    pub kind: FindingKind,
    pub service: String,
    pub operation: String,
    /// The status that the failing service returned, or 0.
    pub status: u16,
    /// The evidence: the response body, log line or panic.
    pub message: String,
    pub steps: Vec<FindingStep>,
    /// Whether it occurred again when its steps were resent.
    pub reproduced: bool,
    #[serde(default)]
    pub severity: Severity,
    /// Whether an unmutated seed already causes it.
    #[serde(default)]
    pub in_seeds: bool,
    /// When it was first seen, in seconds of the campaign.
    #[serde(default)]
    pub found_after: f64,
    /// Where in the service it failed, if an agent could tell.
    pub location: Option<Location>,
    /// The call tree of the failing step, each span before its callees.
    #[serde(default)]
    pub calls: Vec<FindingCall>,
    /// Whether its steps no longer fail on a later build of the system.
    #[serde(default)]
    pub fixed: bool,
    /// The ID without line numbers, which survives edits. Similar faults in one function share it.
    #[serde(default)]
    pub fingerprint: String,
    /// Distinguishes the faults that share a fingerprint.
    pub spot: Option<FaultPosition>,
    /// The reason in its baseline entry, which may be empty, if the last run's baseline lists it.
    pub known: Option<String>,
    /// The limit that a hang or a slow response exceeded. A replay applies it again.
    pub time_limit_ms: Option<u64>,
    #[serde(default)]
    pub masked: MaskedValues,
    /// The value that an `[[error-codes]]` rule matched.
    pub error_code: Option<MatchedCode>,
    /// Whether the guard lets its steps through only with `--disposable`. Release 0.1.0 did not record this.
    pub needs_disposable: Option<bool>,
    /// The version of the rules that computed its ID. See [`GROUPING`](crate::GROUPING).
    #[serde(default)]
    pub grouping: u32,
    /// The positions of the tokens in its error that differ between repeats, and are left out of its ID.
    #[serde(default)]
    pub varying: Vec<usize>,
    #[serde(default)]
    pub absorbed: Absorbed,
    /// A hash of evidence that suggests a common cause, but does not prove one. It may be empty.
    #[serde(default)]
    pub cause: String,
    /// The IDs of the other open findings that may have the same cause.
    #[serde(default)]
    pub related: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MatchedCode {
    /// The rule's path, such as `$.error.code`.
    pub path: String,
    pub value: String,
}

/// What was taken out of a finding's steps, and is needed to replay them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MaskedValues {
    /// The names of the pins whose values the steps have.
    pub pins: Vec<String>,
    /// Whether the steps have a value from a comparison that is not a constant of the code.
    pub has_operands: bool,
}

impl MaskedValues {
    /// Returns a sentence for each thing that a replay needs.
    pub fn advice(&self) -> Vec<String> {
        let pin = |name: &String| {
            one_line(&format!("The value of --pin {name} is masked. Give it again to replay."))
        };
        let mut advice: Vec<String> = self.pins.iter().map(pin).collect();
        if self.has_operands {
            advice.push(
                "A value in the steps came from a comparison in the service and may be a secret, so it is masked. \
                 `spanfuzz replay` with --agent reads it from the service again. replay.sh and requests.har send the \
                 mask, and fail only if the fault does not need the value."
                    .into(),
            );
        }
        advice
    }
}

/// How far a fault has been confirmed. A report with a later status replaces one with an earlier status.
///
/// Messages between nodes store the variants by position, so their order must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FindingStatus {
    /// It was seen once, and confirmation has not finished.
    Seen,
    NotReproduced,
    /// It was reproduced, but on an object that its own sequence did not create.
    ReproducedOnForeignObject,
    Reproduced,
}

/// Identifies a fault within its function. An edit changes the offset, and another input may change the wording, but
/// both rarely change at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FaultPosition {
    /// The number of lines from the start of the function.
    pub offset: u64,
    /// A hash of the first words of its error.
    pub wording: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u64,
    /// Whether the evidence leaves room for another place.
    #[serde(default, rename = "guess")]
    pub is_guess: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FindingCall {
    /// The depth is 0 for the span that the fuzzer's own request opened.
    pub depth: usize,
    /// This is empty if the callee has no agent.
    pub service: String,
    pub operation: String,
    /// The status, or 0 if there was no response.
    pub status: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FindingStep {
    pub protocol: String,
    pub operation: String,
    /// The request, with credentials masked.
    pub wire: String,
    /// The status, or 0 if there was no response.
    pub status: u16,
    /// The start of the response's body, or why there was no response. Of an earlier step's body, only the values that
    /// later steps use are kept.
    #[serde(default, rename = "answer")]
    pub response: String,
}

impl Finding {
    pub fn time_limit(&self) -> Option<Duration> {
        self.time_limit_ms.map(Duration::from_millis)
    }

    pub fn is_note(&self) -> bool {
        self.severity == Severity::Note
    }

    /// Returns whether the system still has this fault, whether or not the baseline lists it.
    pub fn is_open(&self) -> bool {
        !self.is_note() && !self.fixed
    }

    /// Returns `fixed` or `known`, if that is why the finding does not fail a run.
    pub fn status_label(&self) -> Option<&'static str> {
        if self.fixed { Some("fixed") } else { self.known.as_ref().map(|_| "known") }
    }

    /// Returns its folder, relative to the out folder. The ID may come from a file, so it is reduced to one safe
    /// name.
    pub fn folder(&self) -> String {
        let name = self.id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        format!("{}/{name:_<1}", self.parent_folder())
    }

    pub fn parent_folder(&self) -> &'static str {
        if self.is_note() { "notes" } else { "findings" }
    }

    /// Returns the first line of the message, shortened and safe to print.
    pub fn headline(&self) -> String {
        one_line(&truncate(self.message.lines().next().unwrap_or_default(), 100))
    }

    /// Returns one line that says what failed and where, and is safe to print.
    pub fn title(&self) -> String {
        let unconfirmed = if self.reproduced { "" } else { " (not reproduced)" };
        let label = self.status_label().map(|label| format!(" ({label})")).unwrap_or_default();
        one_line(&format!("{} in {}, {}{unconfirmed}{label}", self.kind, self.service, self.operation))
    }

    /// Sorts findings for reading: new ones first, worst first, then those that the seeds cause, known ones, fixed
    /// ones and notes. Within each of those parts, a finding is followed by its related ones.
    pub fn ranked<'a>(findings: impl IntoIterator<Item = &'a Self>) -> Vec<&'a Self> {
        let mut ranked: Vec<_> = findings.into_iter().collect();
        let part = |it: &Self| (it.is_note(), it.fixed, it.known.is_some(), it.in_seeds);
        ranked.sort_by_key(|it| {
            (part(it), Reverse(it.severity), !it.reproduced, &it.service, &it.operation, &it.id)
        });
        for at in 0..ranked.len() {
            let first = ranked[at];
            if !first.related.is_empty() {
                ranked[at + 1..].sort_by_key(|it| part(it) != part(first) || !first.related.contains(&it.id));
            }
        }
        ranked
    }

    /// Pairs each step that was sent with the step of the sequence that it came from. The sequence may have more
    /// steps: those after the failing one, and those that a rule skipped.
    pub fn with_steps_of<'a>(
        &'a self,
        sequence: &'a Sequence,
    ) -> impl Iterator<Item = (&'a FindingStep, Option<&'a Step>)> {
        let mut rest = &sequence.steps[..];
        self.steps.iter().map(move |sent| {
            let at = rest.iter().position(|step| *step.operation == sent.operation);
            (sent, at.and_then(|at| rest.split_off(..=at)?.last()))
        })
    }
}

impl FindingCall {
    pub fn callee(&self) -> &str {
        if self.service.is_empty() { NO_AGENT } else { &self.service }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = if self.is_guess { " (a guess)" } else { "" };
        write!(f, "{}:{}{label}", one_line(&self.file), self.line)
    }
}
