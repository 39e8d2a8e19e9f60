//! The health URL, and what clients can learn of its verdicts.
//!
//! It is asked with no proxy and no redirect. Only the target's own origin gets credentials.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use spanfuzz_ir::http::Request;
use spanfuzz_ir::{ProtocolId, Step, StepId, Value};
use spanfuzz_observation::Failure;
use spanfuzz_session::{Config, Context, Session};
use spanfuzz_transport::{Client, Target, Tls};
use url::{Position, Url};

use crate::Setup;
use crate::budget::Time;

/// A check that takes longer has failed.
pub const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Health {
    url: Url,
    origin: Target,
    credentials: Config,
}

impl Health {
    /// `address` is a URL, or a path on the target. `tls` is for another origin, so it should hold no certificate.
    pub fn new(address: &str, setup: &Setup, tls: &Tls) -> Result<Self, String> {
        let refuse = |why: &str| {
            format!(
                "--health {why}\nGive a path such as /healthz, or a URL such as http://127.0.0.1:9000/ready."
            )
        };
        let target = setup.target.url();
        let is_path = address.starts_with('/');
        if is_path && setup.target.protocol() != ProtocolId::Http {
            return Err(refuse("is a path, but no --url starts with http:// or https://"));
        }
        // Not joined, which would take `//host` for another host.
        let whole = format!("{}{address}", if is_path { &target[..Position::BeforePath] } else { "" });
        let url = Url::parse(&whole).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| refuse("is neither a path nor an HTTP URL"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(refuse("may hold no user name or password"));
        }
        if url.origin() == target.origin() {
            let credentials = Config { rules: Vec::new(), ..setup.session.clone() };
            return Ok(Self { url, origin: setup.target.clone(), credentials });
        }
        let origin = Target::new(&url[..Position::BeforePath], tls).map_err(|error| error.to_string())?;
        Ok(Self { url, origin, credentials: Config::default() })
    }
}

pub struct Probe {
    client: Client,
    session: Result<Session, spanfuzz_session::Error>,
    step: Step,
    /// Without the query, which may hold a key.
    shown: String,
}

impl Probe {
    pub fn new(Health { url, origin, credentials }: Health) -> Self {
        let target = Value::text(&url[Position::BeforePath..Position::AfterQuery]);
        let request = Value::map([("method", Value::text("GET")), ("path", target)]);
        let operation = format!("GET {}", url.path()).into();
        Self {
            session: Session::new(&credentials, origin.url(), origin.tls().clone()),
            client: Client::new(origin, PATIENCE),
            step: Step { id: StepId(0), protocol: ProtocolId::Http, operation, request, recorded_status: 0 },
            shown: url[..Position::AfterPath].into(),
        }
    }

    /// What is wrong, if anything is.
    pub async fn check(&self) -> Option<String> {
        let why = match self.status().await {
            Ok(200..=299) => return None,
            Ok(status @ 300..=399) => format!("answers {status}, and redirects are not followed"),
            Ok(status) => format!("answers {status}"),
            Err(why) => why.into(),
        };
        Some(format!("{} {why}", self.shown))
    }

    async fn status(&self) -> Result<u16, &'static str> {
        const NO_LOGIN: &str = "cannot be asked, since the login fails";
        let session = self.session.as_ref().map_err(|_| NO_LOGIN)?;
        let (mut request, mut context) = (Request::from_tree(&self.step.request), Context::default());
        session.before(&mut context, &self.step, &mut request).await.map_err(|_| NO_LOGIN)?;
        let response = self.client.send(&request, b"").await.map_err(|failure| match failure {
            Failure::Unreachable(_) => "cannot be reached",
            Failure::TimedOut => "does not answer in time",
            Failure::Dropped | Failure::Garbled(_) => "gives no whole answer",
        })?;
        session.after(&mut context, &self.step, &request, &response);
        Ok(response.status)
    }
}

/// When the service was last unwell. All clients share it.
#[derive(Default)]
pub struct HealthState {
    has_probe: bool,
    is_wanted: AtomicBool,
    /// When the last finished check began.
    checked: Time,
    unwell_until: Time,
}

impl HealthState {
    pub fn new(has_probe: bool) -> Self {
        Self { has_probe, ..Self::default() }
    }

    /// Whether all is known up to a time. If not, a check is asked for.
    pub fn knows(&self, time: Duration) -> bool {
        let knows = !self.has_probe || self.checked.get() >= time;
        self.is_wanted.fetch_or(!knows, Relaxed);
        knows
    }

    pub fn was_unwell_since(&self, time: Duration) -> bool {
        self.unwell_until.get() > time
    }

    pub(super) fn take_wish(&self) -> bool {
        self.is_wanted.swap(false, Relaxed)
    }

    pub(super) fn note_check(&self, began: Duration) {
        self.checked.raise(began);
    }

    pub(super) fn note_state(&self, is_well: bool, now: Duration) {
        if is_well { self.unwell_until.lower(now) } else { self.unwell_until.raise(Duration::MAX) }
    }
}
