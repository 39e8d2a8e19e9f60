//! Sends the requests that are not fuzzed, such as a login or the download of an API description.
//!
//! They carry credentials, so they go only to the URL that is given: no proxy is used, and no redirect is followed.

use std::error::Error;
use std::time::Duration;

use reqwest::{Method, redirect};
use spanfuzz_ir::http::{Request, Response};
use url::Url;

/// Its errors never contain the URL, whose query may be secret.
pub struct WebClient(reqwest::Client);

impl WebClient {
    pub fn new(tls: &rustls::ClientConfig, timeout: Duration, user_agent: &str) -> Result<Self, String> {
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls.clone())
            .no_proxy()
            .redirect(redirect::Policy::none())
            .timeout(timeout)
            .user_agent(user_agent)
            // These requests are rare, and a connection that has idled may be dead.
            .pool_max_idle_per_host(0);
        builder.build().map(Self).map_err(root_cause)
    }

    /// Sends the method, headers and body of `request` to `url`. It stops reading once the body has `limit` bytes,
    /// and does not decompress it.
    pub async fn send(&self, url: &Url, request: &Request, limit: usize) -> Result<Response, String> {
        let method = Method::from_bytes(&request.method).map_err(|error| error.to_string())?;
        let mut builder = self.0.request(method, url.clone());
        for (name, value) in &request.headers {
            builder = builder.header(&**name, &**value);
        }
        if let Some(body) = &request.body {
            builder = builder.body(body.clone());
        }
        let mut incoming = builder.send().await.map_err(root_cause)?;
        let mut body = Vec::new();
        while body.len() < limit
            && let Some(chunk) = incoming.chunk().await.map_err(root_cause)?
        {
            body.extend_from_slice(&chunk);
        }
        let headers =
            incoming.headers().iter().map(|(name, value)| (name.as_str().into(), value.as_bytes().into()));
        Ok(Response { status: incoming.status().as_u16(), headers: headers.collect(), body: body.into() })
    }
}

fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    std::iter::successors(error.source(), |&cause| cause.source()).last().unwrap_or(&error).to_string()
}
