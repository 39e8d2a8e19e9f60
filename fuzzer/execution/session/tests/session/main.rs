//! Tests a session as the executor uses it. Cargo sets `CARGO_PKG_NAME`, so the tests use that variable as a secret.

mod auth;
mod command;
mod csrf;
mod file;
mod login;
mod rules;

use std::sync::Arc;

use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Codec, ProtocolId, Step, StepId, Value, codec};
use spanfuzz_session::{Auth, Config, Context, Error, Rule, Session};

#[derive(serde::Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct File {
    auth: Auth,
    rules: Vec<Rule>,
    headers: Vec<String>,
    folder: std::path::PathBuf,
}

fn config(text: &str) -> Config {
    let File { auth, rules, headers, folder } = toml::from_str(text).unwrap();
    Config { auth, rules, headers, folder }
}

fn open(text: &str, target: &str) -> Result<Session, Error> {
    #[allow(deprecated, reason = "ring is the only provider that is compiled in")]
    let tls = rustls::ClientConfig::builder().with_root_certificates(rustls::RootCertStore::empty());
    Session::new(&config(text), &target.parse().unwrap(), Arc::new(tls.with_no_client_auth()))
}

/// Opens a session whose target is never contacted.
fn offline(text: &str) -> Session {
    open(text, "http://service.invalid").unwrap()
}

fn config_error(text: &str) -> String {
    open(text, "http://service.invalid").err().expect("the configuration is invalid").to_string()
}

/// Builds a step whose operation is its method and path.
fn step(line: &str, headers: &[(&str, &str)], body: &str) -> Step {
    let (operation, query) = line.split_once('?').unwrap_or((line, ""));
    let (method, path) = operation.split_once(' ').unwrap();
    let parts = [
        ("method", Value::text(method)),
        ("path", Value::text(path)),
        ("query", Codec::Form.infer(query.as_bytes()).unwrap()),
        ("headers", Value::map(headers.iter().map(|(name, value)| (*name, codec::infer(value.as_bytes()))))),
    ];
    let body = (!body.is_empty()).then(|| ("body", Value::text(body)));
    let request = Value::map(parts.into_iter().chain(body));
    Step {
        id: StepId(1),
        protocol: ProtocolId::Http,
        operation: operation.into(),
        request,
        recorded_status: 200,
    }
}

/// Formats the request as it would be sent, with `|` for each line end and without the sender's own headers.
async fn sent(session: &Session, context: &mut Context, step: &Step) -> Result<String, Error> {
    let mut request = Request::from_tree(&step.request);
    session.before(context, step, &mut request).await?;
    let wire = request.wire().replace(" HTTP/1.1", "");
    let lines =
        wire.lines().filter(|line| !["Host:", "Content-Length:"].iter().any(|own| line.starts_with(own)));
    Ok(lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("|"))
}

fn respond(session: &Session, context: &mut Context, step: &Step, status: u16, body: &str) {
    let headers = vec![("ETag".into(), "\"v1\"".into()), ("Set-Cookie".into(), "cart=c9; Path=/".into())];
    session.after(
        context,
        step,
        &Request::from_tree(&step.request),
        &Response { status, headers, body: body.into() },
    );
}

fn redacted(session: &Session, text: &str) -> String {
    String::from_utf8(session.secrets().values().mask(text.as_bytes()).unwrap_or(text.into())).unwrap()
}
