//! A fault: a symptom with the hashes that identify it.

use std::time::Duration;

use spanfuzz_ir::{Operation, StepId};
use spanfuzz_observation::{
    EdgeTable, Exchange, FaultPosition, Finding, FindingKind, Level, Location, MatchedCode, Severity, Span,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::Symptom;
use crate::site::{Site, SpanPath, first_words};

/// A response that takes this long makes its fault expensive to run again.
const LONG_RESPONSE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub signature: FaultSignature,
    pub kind: FindingKind,
    pub severity: Severity,
    /// Where it failed, if an agent could tell.
    pub location: Option<Location>,
    pub service: Option<String>,
    pub operation: Operation,
    /// The last step that is needed to show it.
    pub step: StepId,
    /// The status that the failing service returned, or 0.
    pub status: u16,
    /// The evidence, not yet redacted.
    pub message: String,
    /// The limit that a hang or a slow response exceeded.
    pub time_limit: Option<Duration>,
    /// The value that an `[[error-codes]]` rule matched, not yet redacted.
    pub error_code: Option<MatchedCode>,
    needs_isolation: bool,
    took_long: bool,
}

/// The identities of a fault. Findings and baselines store them, so the way they are computed must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultSignature {
    /// The exact identity. It is the same in every run and process, but changes when the failing line moves.
    pub id: u64,
    /// The ID without line numbers, which survives edits. Similar faults in one function share it.
    pub fingerprint: u64,
    /// Distinguishes the faults that share a fingerprint.
    pub spot: Option<FaultPosition>,
    /// Shared by faults that may be variants of one bug. A campaign keeps only a few findings of each family.
    pub family: u64,
}

impl FaultSignature {
    fn new(symptom: &Symptom, service: Option<&str>, exchange: &Exchange) -> Self {
        let site = &symptom.site;
        let class = if symptom.severity == Severity::Note && site.in_service {
            // A note must not hide a later finding at the same place.
            "note"
        } else if symptom.kind == FindingKind::Slow {
            // A slow response and a hang differ only in degree.
            FindingKind::Hang.name()
        } else {
            symptom.kind.name()
        };
        let service = if site.in_service { service.unwrap_or_default() } else { "" };
        let id = hash(&[class, service, &site.place, &site.detail]);
        let family = hash(&[class, service, site.family.as_ref().unwrap_or(&site.place)]);
        let Some(anchor) = &site.anchor else { return Self { id, fingerprint: id, spot: None, family } };
        let words = first_words(site.error_text.as_bytes(), &exchange.step.request).concat();
        let spot = FaultPosition { offset: anchor.offset, wording: hash(&[&words]) as u32 };
        Self { id, fingerprint: hash(&[class, service, &anchor.name]), spot: Some(spot), family }
    }
}

fn hash(parts: &[&str]) -> u64 {
    xxh3_64(parts.join("\n").as_bytes())
}

/// Formats a hash as a finding stores it.
pub(crate) fn hex(hash: u64) -> String {
    format!("{hash:016x}")
}

/// Fails unless one of the user's rules, given by their names, reported the finding.
pub(crate) fn require_rule<'a>(
    mut rules: impl Iterator<Item = &'a str>,
    finding: &Finding,
) -> Result<(), String> {
    if rules.any(|rule| hex(hash(&[finding.kind.name(), "", rule])) == finding.family) {
        return Ok(());
    }
    Err("the rule that found it is not given\nGive the campaign's spanfuzz.toml with --config.".into())
}

impl Fault {
    /// `exchange` is the one of the symptom's step.
    pub(crate) fn new(symptom: Symptom, service: Option<String>, exchange: &Exchange) -> Self {
        let signature = FaultSignature::new(&symptom, service.as_deref(), exchange);
        Self {
            signature,
            kind: symptom.kind,
            severity: symptom.severity,
            location: symptom.site.location,
            service,
            operation: symptom.operation,
            step: symptom.step,
            status: symptom.status,
            message: symptom.message,
            time_limit: symptom.time_limit,
            error_code: symptom.error_code,
            needs_isolation: symptom.needs_isolation,
            took_long: exchange.took >= LONG_RESPONSE,
        }
    }

    /// Returns the fault for a service that died during this exchange. A service without an agent has no name.
    pub fn death(service: Option<&str>, last: &Exchange, edges: &EdgeTable) -> Self {
        let fault = |service: Option<&str>, site, cause: String| {
            let message = format!("the service died; {cause}");
            let symptom = Symptom::at(site, FindingKind::Death, Severity::Critical, last, message);
            Self::new(Symptom { status: 0, ..symptom }, service.map(String::from), last)
        };
        for span in &last.trace.spans {
            let name = &**edges.name(span.service);
            if service.is_none_or(|service| service == name)
                && let Some((site, cause)) = fatal_error(span, edges)
            {
                return fault(Some(name), site, cause);
            }
        }
        fault(service, Site::of_operation(last), format!("its last answer: {}", last.outcome_text(200)))
    }

    /// Returns whether load alone could cause it, as with a gateway timeout or a limit on concurrency.
    pub fn may_be_overload(&self) -> bool {
        self.needs_isolation || matches!(self.status, 502..=504)
    }

    /// Returns whether every run that shows it takes seconds.
    pub fn is_slow(&self) -> bool {
        matches!(self.kind, FindingKind::Hang | FindingKind::Slow) || (self.status == 504 && self.took_long)
    }

    /// Returns whether this is exactly the fault of a stored finding.
    pub fn is(&self, finding: &Finding) -> bool {
        hex(self.signature.id) == finding.id
    }

    /// Returns whether this is probably the fault of a stored finding under another ID. An ID changes when the
    /// failing line moves, or when other services have agents.
    pub fn resembles(&self, finding: &Finding) -> bool {
        if *self.operation != finding.operation || self.severity == Severity::Note {
            return false;
        }
        if matches!(self.kind, FindingKind::ErrorCode | FindingKind::Inconsistency) {
            hex(self.signature.family) == finding.family
        } else if self.kind == FindingKind::ErrorLog {
            let file = |location: &Option<Location>| location.clone().map(|location| location.file);
            finding.kind == FindingKind::ErrorLog
                && file(&self.location) == file(&finding.location)
                && self.message.split(' ').take(2).eq(finding.message.split(' ').take(2))
        } else {
            self.kind.is_failure() && finding.kind.is_failure()
        }
    }
}

/// Returns the site and the text of the span's last panic or fatal log.
fn fatal_error(span: &Span, edges: &EdgeTable) -> Option<(Site, String)> {
    let path = SpanPath::new(span, edges);
    if let Some(panic) = span.panics.last() {
        return Some((Site::of_panic(panic, &path), panic.to_string()));
    }
    let log = span.logs.iter().rfind(|log| log.level == Level::Fatal)?;
    Some((Site::of_log(log, &path)?, log.message.clone()))
}
