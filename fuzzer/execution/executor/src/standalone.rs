//! Builds requests that belong to no sequence, such as a health check or the download of an API description.

use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Operation, Part, ProtocolId, Step, StepId, Value};
use spanfuzz_session::{Config, Context, Error, Session};
use spanfuzz_transport::Target;
use url::{Position, Url};

/// A step with only a method and a target, which is a path with an optional query.
pub fn step(protocol: ProtocolId, operation: Operation, target: &str) -> Step {
    let parts = [(Part::Method, operation.method()), (Part::Path, target)];
    let request = Value::map(parts.map(|(part, text)| (part.name(), Value::text(text))));
    Step { id: StepId(0), protocol, operation, request, recorded_status: 0 }
}

pub fn get(url: &Url) -> Step {
    step(
        ProtocolId::Http,
        Operation::new("GET", url.path()),
        &url[Position::BeforePath..Position::AfterQuery],
    )
}

/// A session that adds the user's credentials, but does not run the user's rules.
pub fn session(config: &Config, origin: &Target) -> Result<Session, Error> {
    Session::new(&Config { rules: Vec::new(), ..config.clone() }, origin.url(), origin.tls().clone())
}

pub async fn with_credentials(session: &Session, step: &Step) -> Result<Request, Error> {
    let mut request = Request::from_tree(&step.request);
    session.before(&mut Context::default(), step, &mut request).await?;
    Ok(request)
}
