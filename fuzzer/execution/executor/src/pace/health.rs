//! Checks the health URL, and shares the results with the clients.
//!
//! The check uses no proxy and follows no redirect. Credentials are sent only to the target's own origin.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use spanfuzz_http::Client;
use spanfuzz_ir::http::Request;
use spanfuzz_ir::{ProtocolId, StatusClass, Step};
use spanfuzz_observation::Failure;
use spanfuzz_session::{Config, Context, Session};
use spanfuzz_transport::{Target, Tls};
use url::{Position, Url};

use super::time::AtomicDuration;
use crate::setup::Setup;
use crate::standalone;

pub const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct HealthUrl {
    url: Url,
    origin: Target,
    credentials: Config,
}

impl HealthUrl {
    /// `address` is a URL, or a path on the target. `tls` is used for another origin, so it should have no client
    /// certificate.
    pub fn new(address: &str, setup: &Setup, tls: &Tls) -> Result<Self, String> {
        let invalid = |why: &str| {
            Err(format!(
                "--health {why}\nGive a path such as /healthz, or a URL such as http://127.0.0.1:9000/ready."
            ))
        };
        let target = setup.target.url();
        let is_path = address.starts_with('/');
        if is_path && setup.target.protocol() != ProtocolId::Http {
            return invalid("is a path, but no --url starts with http:// or https://");
        }
        // `Url::join` would read a path such as `//host` as another host.
        let origin = if is_path { &target[..Position::BeforePath] } else { "" };
        let url = match Url::parse(&format!("{origin}{address}")) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => url,
            _ => return invalid("is neither a path nor an HTTP URL"),
        };
        if !url.username().is_empty() || url.password().is_some() {
            return invalid("may contain no user name or password");
        }
        if url.origin() == target.origin() {
            return Ok(Self { url, origin: setup.target.clone(), credentials: setup.session.clone() });
        }
        let origin =
            setup.protocols.target(&url[..Position::BeforePath], tls).map_err(|error| error.to_string())?;
        Ok(Self { url, origin, credentials: Config::default() })
    }
}

pub struct HealthProbe {
    client: Client,
    session: Option<Session>,
    step: Step,
    /// The URL for messages. It lacks the query, which may contain an API key.
    shown_url: String,
}

impl HealthProbe {
    pub fn new(HealthUrl { url, origin, credentials }: HealthUrl) -> Self {
        Self {
            session: standalone::session(&credentials, &origin).ok(),
            client: Client::new(origin, CHECK_TIMEOUT),
            step: standalone::get(&url),
            shown_url: url[..Position::AfterPath].into(),
        }
    }

    pub async fn check(&self) -> Result<(), String> {
        let url = &self.shown_url;
        let status = self.status().await.map_err(|why| format!("{url} {why}"))?;
        if StatusClass::Success.contains(status) {
            return Ok(());
        }
        let hint =
            if StatusClass::Redirect.contains(status) { ", and redirects are not followed" } else { "" };
        Err(format!("{url} returns {status}{hint}"))
    }

    async fn status(&self) -> Result<u16, &'static str> {
        const LOGIN_FAILS: &str = "cannot be checked, since the login fails";
        let session = self.session.as_ref().ok_or(LOGIN_FAILS)?;
        let mut request = Request::from_tree(&self.step.request);
        let mut context = Context::default();
        session.before(&mut context, &self.step, &mut request).await.map_err(|_| LOGIN_FAILS)?;
        let response = self.client.send(&request, b"").await.map_err(|failure| match failure {
            Failure::Unreachable(_) => "cannot be reached",
            Failure::TimedOut => "does not respond in time",
            Failure::Dropped | Failure::Garbled(_) => "returns an incomplete response",
        })?;
        session.after(&mut context, &self.step, &request, &response);
        Ok(response.status)
    }
}

/// When the service was last unhealthy. All clients share this.
#[derive(Default)]
pub struct HealthState {
    has_probe: bool,
    is_check_requested: AtomicBool,
    /// When the last finished check began.
    last_check: AtomicDuration,
    unhealthy_until: AtomicDuration,
}

impl HealthState {
    pub fn new(has_probe: bool) -> Self {
        Self { has_probe, ..Self::default() }
    }

    /// Whether the service's health is known up to a time. If it is not, this asks the governor for a check.
    pub fn is_known_until(&self, time: Duration) -> bool {
        let is_known = !self.has_probe || self.last_check.get() >= time;
        self.is_check_requested.fetch_or(!is_known, Relaxed);
        is_known
    }

    pub fn was_unhealthy_since(&self, time: Duration) -> bool {
        self.unhealthy_until.get() > time
    }

    pub fn take_check_request(&self) -> bool {
        self.is_check_requested.swap(false, Relaxed)
    }

    pub fn record_check(&self, began: Duration) {
        self.last_check.raise_to(began);
    }

    pub fn set_healthy(&self, is_healthy: bool, now: Duration) {
        if is_healthy {
            self.unhealthy_until.lower_to(now)
        } else {
            self.unhealthy_until.raise_to(Duration::MAX)
        }
    }
}
