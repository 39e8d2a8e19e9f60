//! Finds out whether the path of the target's URL goes in front of a description's base path, or replaces it.

use spanfuzz_http::Client;
use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Operation, ProtocolId, Step};
use spanfuzz_session::{Context, Session};

use crate::error::Error;
use crate::setup::Setup;
use crate::standalone;

/// How many operations are tried, each at both of its possible paths.
const MAX_PROBES: usize = 3;

/// Whether the API is directly under the URL's path, without `base_path`. `paths` are the paths of GET operations
/// that have no variables. No request is sent unless the URL and the description have different paths.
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
    let client = Client::new(setup.target.clone(), setup.timeout);
    // The status is `None` if a rule skips the request or it fails. The campaign reports such failures later.
    let status = async |step: &Step| {
        let mut request = Request::from_tree(&step.request);
        setup.target.rebase(&mut request.target);
        session.before(&mut Context::default(), step, &mut request).await.ok()?;
        Some(client.send(&request, b"").await.ok()?.status)
    };
    let is_allowed = |step: &Step| {
        !setup.never_sends(&step.operation)
            && setup.exclusions.allows(&step.operation, &Request::from_tree(&step.request))
    };

    let probes = paths.iter().map(|path| [get(&format!("{base_path}{path}")), get(path)]);
    let mut is_found = false;
    for [with_base, without_base] in probes.filter(|steps| steps.iter().all(is_allowed)).take(MAX_PROBES) {
        if status(&with_base).await != Some(404) {
            return Ok(false);
        }
        is_found = is_found || matches!(status(&without_base).await, Some(200..=299 | 400..=403 | 406 | 422));
    }
    Ok(is_found)
}

fn get(path: &str) -> Step {
    standalone::step(ProtocolId::Http, Operation::new("GET", path), path)
}
