//! Fetches a seed file, such as a service's own API description, from a URL that the user gave.

use std::time::Duration;

use spanfuzz_ir::http::{Request, Response, USER_AGENT};
use spanfuzz_ir::{ProtocolId, Step, StepId, Value};
use spanfuzz_session::{Config, Context, Session};
use spanfuzz_transport::Target;
use url::{Position, Url};

use crate::Error;

const MAX_BYTES: usize = 32 << 20;
const MAX_REDIRECTS: usize = 5;

/// A service may take long to write its description the first time.
const PATIENCE: Duration = Duration::from_secs(30);

/// `origin` is where `address` points, and the only place that is asked. `credentials` must be meant for it.
pub async fn fetch(address: &str, origin: &Target, credentials: &Config) -> Result<Vec<u8>, Error> {
    // A query may hold a key.
    let shown = address.split('?').next().unwrap_or_default();
    let failure = |why: String, unreachable| Error::Fetch { url: shown.into(), why, unreachable };
    let refuse = |why: &str| failure(why.into(), false);
    let too_large = || refuse(&format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20));
    let broken = |error: reqwest::Error| {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        failure(causes.skip(1).last().map_or("no answer".into(), ToString::to_string), true)
    };
    let session = Session::new(
        &Config { rules: Vec::new(), ..credentials.clone() },
        origin.url(),
        origin.tls().clone(),
    )?;
    session.log_in().await?;
    let client = reqwest::Client::builder().tls_backend_preconfigured((**origin.tls()).clone());
    let client = client.no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE);
    let client = client.user_agent(USER_AGENT).build().map_err(broken)?;

    let mut next = origin.url().join(address);
    for _ in 0..=MAX_REDIRECTS {
        let mut url = next.map_err(|error| refuse(&error.to_string()))?;
        if url.origin() != origin.url().origin() {
            return Err(refuse(
                "it redirects to another origin\nIf you trust that one, give its URL instead.",
            ));
        }
        let Request { target, headers, .. } = authorised(&session, &url).await?;
        url.set_query(String::from_utf8_lossy(&target).split_once('?').map(|(_, query)| query));
        let request =
            headers.iter().fold(client.get(url.clone()), |it, (name, value)| it.header(&**name, &**value));
        let mut answer = request.send().await.map_err(broken)?;
        match (answer.status().as_u16(), answer.headers().get("location")) {
            (300..=399, Some(location)) => next = url.join(&String::from_utf8_lossy(location.as_bytes())),
            (200, _) => {
                let mut body = Vec::new();
                while let Some(chunk) = answer.chunk().await.map_err(broken)? {
                    body.extend_from_slice(&chunk);
                    if body.len() > MAX_BYTES {
                        return Err(too_large());
                    }
                }
                let encoding = answer.headers().get("content-encoding");
                let headers = encoding.map(|it| ("content-encoding".into(), it.as_bytes().into()));
                let mut response =
                    Response { status: 200, headers: Vec::from_iter(headers), body: body.into() };
                response.decompress(MAX_BYTES + 1);
                return if response.body.len() > MAX_BYTES {
                    Err(too_large())
                } else {
                    Ok(response.body.to_vec())
                };
            }
            (status @ (401 | 403), _) => {
                let fix =
                    "Give a credential with --header. In a run, it is sent only to the origin of --url.";
                return Err(refuse(&format!("the answer is {status}\n{fix}")));
            }
            (status, _) => return Err(refuse(&format!("the answer is {status}"))),
        }
    }
    Err(refuse(&format!("it redirects more than {MAX_REDIRECTS} times")))
}

async fn authorised(session: &Session, url: &Url) -> Result<Request, Error> {
    let target = Value::text(&url[Position::BeforePath..Position::AfterQuery]);
    let tree = Value::map([("method", Value::text("GET")), ("path", target)]);
    let (mut request, operation) = (Request::from_tree(&tree), format!("GET {}", url.path()).into());
    let step =
        Step { id: StepId(0), protocol: ProtocolId::Http, operation, request: tree, recorded_status: 0 };
    session.before(&mut Context::default(), &step, &mut request).await?;
    Ok(request)
}
