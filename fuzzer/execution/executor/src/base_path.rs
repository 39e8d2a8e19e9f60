//! Finds out whether the path of the target's URL goes in front of a description's base path, or replaces it.

use spanfuzz_ir::http::Request;
use spanfuzz_ir::{ProtocolId, Step, StepId, Value};
use spanfuzz_session::{Context, Session};
use spanfuzz_transport::Client;

use crate::{Error, Setup};

/// How many operations are tried, each at both of its possible paths.
const MAX_PROBES: usize = 3;

/// Whether the API is directly under the URL's path, without `base_path`. `paths` are those of GET operations with
/// no variables. Nothing is sent unless the URL and the description have different paths.
pub async fn url_replaces_base_path(setup: &Setup, base_path: &str, paths: &[&str]) -> Result<bool, Error> {
    let url_path = setup.target.url().path().trim_end_matches('/');
    let is_prefix = format!("{base_path}/").starts_with(&format!("{url_path}/"));
    if setup.target.protocol() != ProtocolId::Http || base_path.is_empty() || is_prefix {
        return Ok(false);
    }
    if url_path.ends_with(base_path) {
        return Ok(true);
    }
    let session = Session::new(&setup.session, setup.target.url(), setup.target.tls().clone())?;
    let prober = Prober { setup, session, client: Client::new(setup.target.clone(), setup.timeout) };
    let is_allowed = |path: &str| {
        let (step, request) = get(path);
        !setup.never_sends(&step.operation) && setup.exclusions.allow(&step.operation, &request)
    };
    let allowed = paths.iter().filter(|path| is_allowed(path) && is_allowed(&format!("{base_path}{path}")));
    let mut is_found = false;
    for path in allowed.take(MAX_PROBES) {
        if prober.status(&format!("{base_path}{path}")).await != Some(404) {
            return Ok(false);
        }
        is_found = is_found || matches!(prober.status(path).await, Some(200..=299 | 400..=403 | 406 | 422));
    }
    Ok(is_found)
}

struct Prober<'a> {
    setup: &'a Setup,
    session: Session,
    client: Client,
}

impl Prober<'_> {
    /// `None` if a rule skips the request or it fails. The run that follows reports such failures.
    async fn status(&self, path: &str) -> Option<u16> {
        let (step, mut request) = get(path);
        self.setup.target.rebase(&mut request.target);
        self.session.before(&mut Context::default(), &step, &mut request).await.ok()?;
        Some(self.client.send(&request, b"").await.ok()?.status)
    }
}

fn get(path: &str) -> (Step, Request) {
    let tree = Value::map([("method", Value::text("GET")), ("path", Value::text(path))]);
    let (request, operation) = (Request::from_tree(&tree), format!("GET {path}").into());
    (
        Step { id: StepId(0), protocol: ProtocolId::Http, operation, request: tree, recorded_status: 0 },
        request,
    )
}
