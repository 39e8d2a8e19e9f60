//! A fault: a symptom with the hashes that identify it.

use std::time::Duration;

use spanfuzz_ir::{Operation, StepId};
use spanfuzz_observation::text::{one_line, truncate};
use spanfuzz_observation::{
    Absorbed, EdgeTable, Exchange, FaultPosition, Finding, FindingKind, Level, Location, MatchedCode,
    Severity, Span,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::Symptom;
use crate::site::{
    EdgeHistory, RuntimeError, Site, SpanPath, Suspect, VaryingTokens, Wording, first_words, wording,
};

/// A response that takes this long makes its fault expensive to run again.
const LONG_RESPONSE: Duration = Duration::from_secs(1);

/// An error with this many words of its own says more than that something failed.
const TELLING_WORDS: usize = 5;

/// How much of each absorbed message is kept.
const ABSORBED_CHARS: usize = 300;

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
    pub runtime_error: Option<RuntimeError>,
    needs_isolation: bool,
    took_long: bool,
    suspects: Vec<Suspect>,
    /// The error's own text, not yet redacted, and the hash of its wording.
    error_text: String,
    error_wording: u32,
    /// See [`Finding::cause`].
    pub(crate) cause: Option<u64>,
    /// This is set if only its wording identifies it.
    pub(crate) worded: Option<Worded>,
}

/// What the ID of a fault without a location is made of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Worded {
    /// The parts of the ID that come before the wording.
    prefix: String,
    pub wording: Wording,
    /// The positions of the tokens that are left out.
    pub varying: Vec<usize>,
}

impl Worded {
    fn id(&self, varying: &[usize]) -> u64 {
        hash(&[&self.prefix, &self.wording.text(varying)])
    }
}

/// The identities of a fault. Findings and baselines store them, so a change in how they are computed needs a
/// new [`GROUPING`](spanfuzz_observation::GROUPING) and a migration.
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
    /// `scope` is the class of the fault and its service.
    fn new(site: &Site, scope: &str, exchange: &Exchange) -> Self {
        let id = hash(&[scope, &site.place, &site.detail]);
        let family = hash(&[scope, site.family.as_ref().unwrap_or(&site.place)]);
        let Some(anchor) = &site.anchor else { return Self { id, fingerprint: id, spot: None, family } };
        let words = first_words(site.error_text.as_bytes(), &exchange.step.request).concat();
        let spot = FaultPosition { offset: anchor.offset, wording: hash(&[&words]) as u32 };
        Self { id, fingerprint: hash(&[scope, &anchor.name]), spot: Some(spot), family }
    }
}

/// Returns the first part of all of a symptom's hashes.
fn scope(symptom: &Symptom, service: Option<&str>) -> String {
    let in_service = symptom.site.in_service;
    let class = if symptom.severity == Severity::Note && in_service {
        // A note must not hide a later finding at the same place.
        "note"
    } else if symptom.kind == FindingKind::Slow {
        // A slow response and a hang differ only in degree.
        FindingKind::Hang.name()
    } else {
        symptom.kind.name()
    };
    format!("{class}\n{}", if in_service { service.unwrap_or_default() } else { "" })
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
    pub(crate) fn new(
        mut symptom: Symptom,
        service: Option<String>,
        exchange: &Exchange,
        varying: &VaryingTokens,
    ) -> Self {
        let scope = scope(&symptom, service.as_deref());
        let site = &mut symptom.site;
        let worded = site.wording.take().map(|wording| {
            let varying = varying.of(&wording);
            site.detail = wording.text(&varying);
            Worded { prefix: format!("{scope}\n{}", site.place), wording, varying }
        });
        let signature = FaultSignature::new(site, &scope, exchange);

        let mut error_text = std::mem::take(&mut site.error_text);
        if error_text.is_empty() {
            error_text = symptom.message.lines().next().unwrap_or_default().into();
        }
        let words = match worded {
            Some(_) => site.detail.clone(),
            None if symptom.severity == Severity::Note => String::new(),
            None => wording(error_text.as_bytes(), &exchange.step.request),
        };
        if worded.is_some() && words.split(' ').count() >= TELLING_WORDS {
            site.cause.clone_from(&words);
        }
        let cause = (!site.cause.is_empty()).then(|| hash(&[&site.cause]));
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
            runtime_error: symptom.site.runtime_error,
            suspects: symptom.site.suspects,
            error_text,
            error_wording: hash(&[&words]) as u32,
            cause,
            worded,
        }
    }

    /// Returns the fault for a service that died during this exchange. A service without an agent has no name.
    pub fn death(service: Option<&str>, last: &Exchange, edges: &EdgeTable) -> Self {
        let fault = |service: Option<&str>, site, cause: String| {
            let message = format!("the service died; {cause}");
            let symptom = Symptom::at(site, FindingKind::Death, Severity::Critical, last, message);
            Self::new(
                Symptom { status: 0, ..symptom },
                service.map(String::from),
                last,
                &VaryingTokens::default(),
            )
        };
        for span in &last.trace.spans {
            let name = &**edges.name(span.service);
            if service.is_none_or(|service| service == name)
                && let Some((site, cause)) = fatal_error(last, span, edges)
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

    /// Moves the location to the place that the other runs point at, if they do.
    pub fn locate(&mut self, history: &EdgeHistory) {
        if let Some(location) = history.locate(&self.suspects) {
            self.location = Some(location);
        }
    }

    /// Returns whether its ID rests on the words of its error, some of which may differ in a repeat.
    pub fn is_identified_by_wording(&self) -> bool {
        self.worded.is_some()
    }

    /// Returns the hash of its error's words, which tells the messages of one fault apart.
    pub fn error_wording(&self) -> u32 {
        self.error_wording
    }

    /// Returns its operation and its error. `redact` must remove every secret from a text.
    pub fn absorbed(&self, redact: impl Fn(&str) -> String) -> Absorbed {
        let text = redact(&self.error_text).split_whitespace().collect::<Vec<_>>().join(" ");
        let message = (format!("{:08x}", self.error_wording), one_line(&truncate(&text, ABSORBED_CHARS)));
        Absorbed { operations: [self.operation.to_string()].into(), messages: [message].into() }
    }

    /// Returns whether this is the fault of a stored finding. It also is if its lines have moved, or if the finding
    /// describes it under the ID of an earlier release or of a run without agents.
    pub fn is(&self, finding: &Finding) -> bool {
        let FaultSignature { id, fingerprint, spot, .. } = self.signature;
        let id_as_stored = self.worded.as_ref().map_or(id, |worded| worded.id(&finding.varying));
        if hex(id) == finding.id || hex(id_as_stored) == finding.id {
            return true;
        }
        if *self.operation != finding.operation || (self.severity == Severity::Note) != finding.is_note() {
            return false;
        }
        if let Some(RuntimeError { name, has_stack: false }) = &self.runtime_error {
            return finding.kind == self.kind && finding.message.contains(name);
        }
        if let Some((now, then)) = spot.zip(finding.spot)
            && hex(fingerprint) == finding.fingerprint
        {
            return now.offset == then.offset || now.wording == then.wording;
        }
        let described = Finding {
            kind: self.kind.clone(),
            operation: finding.operation.clone(),
            message: self.message.clone(),
            location: self.location.clone(),
            spot,
            ..Finding::default()
        };
        let had_no_agent = finding.calls.is_empty() && finding.spot.is_none() && spot.is_some();
        finding.as_former().is_some_and(|former| former.describes(&described))
            || (had_no_agent && self.kind == finding.kind && described.headline() == finding.headline())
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
fn fatal_error(exchange: &Exchange, span: &Span, edges: &EdgeTable) -> Option<(Site, String)> {
    let path = SpanPath::new(span, edges);
    if let Some(panic) = span.panics.last() {
        return Some((Site::of_panic(panic, &path), panic.to_string()));
    }
    let log = span.logs.iter().rfind(|log| log.level == Level::Fatal)?;
    Some((Site::of_log(exchange, log, &path)?, log.message.clone()))
}
