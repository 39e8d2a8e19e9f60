//! A fault, and how it gets its ID.

use std::time::Duration;

use spanfuzz_ir::{Operation, StepId};
use spanfuzz_observation::{EdgeTable, Exchange, Level, ServiceId, Severity, Span};
use xxhash_rust::xxh3::xxh3_64;

use crate::site::{Site, SpanPath, first_words};

/// The kinds of fault, as `finding.json` and `[[silence]]` name them.
pub mod kind {
    pub const DEATH: &str = "death";
    pub const PANIC: &str = "panic";
    pub const FATAL_LOG: &str = "fatal-log";
    pub const HANG: &str = "hang";
    pub const DROPPED: &str = "dropped";
    pub const INCONSISTENCY: &str = "inconsistency";
    pub const SERVER_ERROR: &str = "server-error";
    pub const FAILED_CALL: &str = "failed-call";
    pub const ERROR_CODE: &str = "error-code";
    pub const ERROR_LOG: &str = "error-log";
    pub const SLOW: &str = "slow";
    pub const USE_AFTER_DELETE: &str = "use-after-delete";
    pub const REFUSED_WRITE: &str = "refused-write";
    pub const WRONG_PARENT: &str = "wrong-parent";
    pub const SECOND_USER: &str = "second-user";
    pub const SCHEMA: &str = "schema";

    pub const ALL: [&str; 16] = [
        DEATH,
        PANIC,
        FATAL_LOG,
        HANG,
        DROPPED,
        INCONSISTENCY,
        SERVER_ERROR,
        FAILED_CALL,
        ERROR_CODE,
        ERROR_LOG,
        SLOW,
        USE_AFTER_DELETE,
        REFUSED_WRITE,
        WRONG_PARENT,
        SECOND_USER,
        SCHEMA,
    ];

    /// Whether a request fails outright. One cause shows as one or another of these, by which agents watch it.
    pub fn is_failure(kind: &str) -> bool {
        [DEATH, PANIC, FATAL_LOG, HANG, DROPPED, SERVER_ERROR, FAILED_CALL].contains(&kind)
    }
}

/// An answer that takes this long makes its fault costly to run again.
const LENGTHY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The same for every run that shows this fault, in any process.
    pub id: u64,
    /// The ID without its lines, so it stays when they move. Like faults in one function share it.
    pub fingerprint: u64,
    /// Tells those apart: its lines below the function's start, and a hash of its first words.
    pub spot: Option<(u64, u32)>,
    /// Shared by faults that may be one cause in several guises. A campaign keeps only a few of a family.
    pub family: u64,
    pub kind: &'static str,
    pub severity: Severity,
    /// The file and line where it failed, if an agent could tell.
    pub location: Option<(String, u64)>,
    pub service: Option<String>,
    pub operation: Operation,
    /// The last step that it needs.
    pub step: StepId,
    /// What the failing service answered, or 0.
    pub status: u16,
    /// The evidence, not yet redacted.
    pub message: String,
    lengthy: bool,
}

impl Fault {
    /// Whether a full window can cause it by itself, as with a gateway's time-out or a limit on concurrency.
    pub fn may_be_overload(&self) -> bool {
        match self.kind {
            kind::HANG | kind::SLOW | kind::DROPPED => true,
            // Between two steps, another sequence may have changed the object, or have been given its ID.
            kind::USE_AFTER_DELETE | kind::REFUSED_WRITE | kind::WRONG_PARENT | kind::SECOND_USER => true,
            kind::FAILED_CALL if self.status == 0 => true,
            _ => (502..=504).contains(&self.status),
        }
    }

    /// Whether every run that shows it costs seconds.
    pub fn is_slow(&self) -> bool {
        matches!(self.kind, kind::HANG | kind::SLOW) || (self.status == 504 && self.lengthy)
    }

    /// The fault of a service that died of this exchange. The service is not named where it has no agent.
    pub fn death(service: Option<&str>, last: &Exchange, edges: &EdgeTable) -> Self {
        let suspects = last
            .trace
            .spans
            .iter()
            .filter(|span| service.is_none_or(|name| **edges.name(span.service) == *name));
        let said = suspects.into_iter().find_map(|span| Some((span.service, last_words(span, edges)?)));
        let (witness, (site, message)) = match said {
            Some((service, words)) => (Some(service), words),
            None => {
                (None, (Site::of_operation(last), format!("its last answer: {}", last.outcome_text(200))))
            }
        };
        let symptom = Symptom {
            kind: kind::DEATH,
            severity: Severity::Critical,
            service: witness,
            status: 0,
            site,
            message: format!("the service died; {message}"),
        };
        let name = service.map(String::from).or(witness.map(|service| edges.name(service).to_string()));
        symptom.in_service(name, last)
    }
}

fn last_words(span: &Span, edges: &EdgeTable) -> Option<(Site, String)> {
    let path = SpanPath::new(span, edges);
    if let Some(panic) = span.panics.last() {
        return Some((
            Site::of_panic(panic, &path),
            format!("{}\n{}", panic.message, panic.stack.trim_end()),
        ));
    }
    let log = span.logs.iter().rfind(|log| log.level == Level::Fatal)?;
    Some((Site::of_log(log, &path)?, log.message.clone()))
}

/// What an oracle saw.
#[derive(Clone)]
pub(crate) struct Symptom {
    pub kind: &'static str,
    pub severity: Severity,
    /// Nothing where no agent saw it.
    pub service: Option<ServiceId>,
    pub status: u16,
    pub site: Site,
    pub message: String,
}

impl Symptom {
    pub fn into_fault(self, exchange: &Exchange, edges: &EdgeTable) -> Fault {
        let service = self.service.map(|service| edges.name(service).to_string());
        self.in_service(service, exchange)
    }

    fn in_service(self, service: Option<String>, exchange: &Exchange) -> Fault {
        let Self { kind, severity, status, site, message, .. } = self;
        // A note must not stand in for a later finding at the same place. An answer is slow or hangs by degrees.
        let class = match kind {
            _ if severity == Severity::Note && site.in_service => "note",
            kind::SLOW => kind::HANG,
            _ => kind,
        };
        let owner = service.as_deref().filter(|_| site.in_service).unwrap_or_default();
        let family = family(class, owner, site.family.as_ref().unwrap_or(&site.place));
        let id = xxh3_64([class, owner, &site.place, &site.detail].join("\n").as_bytes());
        let home = site.home.as_ref();
        let fingerprint = home.map_or(id, |home| xxh3_64([class, owner, &home.name].join("\n").as_bytes()));
        let spot = home.map(|home| {
            let first = first_words(site.said.as_bytes(), &exchange.step.request).concat();
            (home.offset, xxh3_64(first.as_bytes()) as u32)
        });
        Fault {
            id,
            fingerprint,
            spot,
            family,
            kind,
            severity,
            location: site.location,
            service,
            operation: exchange.step.operation.clone(),
            step: exchange.step.id,
            status,
            message,
            lengthy: exchange.took >= LENGTHY,
        }
    }
}

pub(crate) fn family(kind: &str, service: &str, place: &str) -> u64 {
    xxh3_64([kind, service, place].join("\n").as_bytes())
}
