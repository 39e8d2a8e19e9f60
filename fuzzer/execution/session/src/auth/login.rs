//! Sends the login request, which is either the user's own request or an OAuth2 token request.
//!
//! The credentials are sent only to the configured URL: no proxy is used, and redirects are not followed. A login that
//! needs a CSRF token also fetches the page that provides it, which must be on the same origin.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::error::Error as _;
use std::rc::Rc;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Method, redirect};
use spanfuzz_ir::credentials::{is_identity_field, is_secret_login_field};
use spanfuzz_ir::http::{self, Request, Response};
use spanfuzz_ir::name::mentions;
use spanfuzz_ir::{Codec, Descend, StatusClass, Text, Value, codec};
use url::{Position, Url};

use super::csrf::{self, Browser};
use super::fixed::{basic_header, expand};
use super::grant::{Grant, Reader};
use crate::place::Place;
use crate::secrets::Secrets;
use crate::template::Template;
use crate::{Auth, ClientAuth, Error, Login, OAuth2};

const TIMEOUT: Duration = Duration::from_secs(15);

/// The rest of a longer response is not read.
const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// The maximum number of redirects that are followed when fetching a CSRF token.
const MAX_REDIRECTS: usize = 3;

pub struct Endpoint {
    client: reqwest::Client,
    url: Url,
    message: Request,
    /// This is `None` for OAuth2, which has no CSRF tokens.
    csrf: Option<Csrf>,
    reader: Reader,
    table: &'static str,
    secrets: Rc<Secrets>,
    /// The secret fields of the request, such as its password.
    pub secret_fields: BTreeMap<Text, Value>,
}

struct Csrf {
    /// The configured page that gives the token. The default is the login's own URL.
    page: Option<Url>,
    header: Option<Text>,
    /// Whether the page is fetched before the login, and not only after a rejection.
    is_fetched_first: Cell<bool>,
}

impl Endpoint {
    pub fn new(
        auth: &Auth,
        target: &Url,
        tls: &rustls::ClientConfig,
        user_agent: &str,
        secrets: &Rc<Secrets>,
    ) -> Result<Option<Self>, Error> {
        let builder = |table| LoginBuilder {
            table,
            secrets,
            secret_fields: BTreeMap::new(),
            message: Request::default(),
        };
        let (url, message, reader, builder) = match (&auth.login, &auth.oauth2) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => {
                return Err(Error::config(
                    "[auth]",
                    "both `login` and `oauth2` are set\nRemove one of them.",
                ));
            }
            (Some(login), None) => {
                let mut builder = builder("auth.login");
                (&login.url, builder.login(login)?, Reader::new(login, "auth.login")?, builder)
            }
            (None, Some(oauth2)) => {
                let mut builder = builder("auth.oauth2");
                (&oauth2.url, builder.oauth2(oauth2)?, Reader::oauth2(), builder)
            }
        };
        let LoginBuilder { table, secret_fields, .. } = builder;
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls.clone())
            .no_proxy()
            .redirect(redirect::Policy::none())
            .timeout(TIMEOUT)
            .user_agent(user_agent)
            // Logins are rare, and a connection that has idled may be dead.
            .pool_max_idle_per_host(0)
            .build()
            .map_err(|error| Error::config(format!("[{table}]"), error))?;
        let url = resolve(url, target, &format!("{table}.url"), secrets)?;
        let csrf = match &auth.login {
            Some(login) => Some(Csrf::new(login, &url, target, &message, &reader, secrets)?),
            None => None,
        };
        Ok(Some(Self { client, url, message, csrf, reader, table, secrets: secrets.clone(), secret_fields }))
    }

    pub async fn call(&self) -> Result<Grant, Error> {
        let Some(csrf) = &self.csrf else {
            let response = self.send(&self.url, &self.message).await?;
            self.check(&response)?;
            return self.reader.read(&response, &display_url(&self.url), &self.secrets);
        };
        let mut browser = Browser::default();
        let was_fetched = csrf.is_fetched_first.get();
        if was_fetched {
            self.fetch_token(csrf, &mut browser).await;
            if csrf.page.is_none() && !browser.has_token() && !browser.has_login_form() {
                browser = Browser::default();
            }
        }
        let mut is_protected = browser.has_token();
        let mut response = self.submit(csrf, &browser).await?;
        if !is_protected && csrf::may_need_token(&response) {
            browser.read(&response, &self.secrets);
            if !was_fetched && !browser.has_token() {
                self.fetch_token(csrf, &mut browser).await;
                csrf.is_fetched_first.set(browser.has_token());
            }
            if browser.has_token() {
                is_protected = true;
                response = self.submit(csrf, &browser).await?;
            }
        }
        self.check(&response)?;
        if browser.has_login_form() && self.returns_to_form(csrf, &response) {
            return Err(Error::Rejected {
                url: display_url(&self.url),
                table: self.table.into(),
                status: response.status,
                response: "it returned the login page again".into(),
            });
        }
        // Many services replace the token when the user logs in.
        if !browser.read(&response, &self.secrets) && (is_protected || csrf.page.is_some()) {
            self.fetch_token(csrf, &mut browser).await;
        }
        let mut grant =
            self.reader.read(&browser.with_all_cookies(&response), &display_url(&self.url), &self.secrets)?;
        // The configured credentials are written last, so that they take precedence.
        grant.credentials.splice(..0, browser.token_headers(csrf.header.as_ref()));
        grant.form_field = browser.token_field();
        Ok(grant)
    }

    fn check(&self, response: &Response) -> Result<(), Error> {
        if http::succeeded(response.status) {
            return Ok(());
        }
        let url = display_url(&self.url);
        let table = self.table.into();
        let status = response.status;
        let excerpt = self.secrets.excerpt(&response.body);
        let is_about_csrf =
            status == 419 || (status != 401 && mentions(excerpt.as_bytes(), &["csrf", "xsrf"]));
        if self.csrf.is_some() && is_about_csrf && !csrf::is_login_page(response) {
            Err(Error::Csrf { url, table, status, response: excerpt })
        } else {
            Err(Error::Rejected { url, table, status, response: excerpt })
        }
    }

    /// Whether the response shows the login form again or redirects to it, which is how a form rejects a password.
    fn returns_to_form(&self, csrf: &Csrf, response: &Response) -> bool {
        match redirect_target(&self.url, response) {
            // The root may be the login page for a visitor and the home page for a user.
            Some(next) => next.path() != "/" && next.path() == csrf.page.as_ref().unwrap_or(&self.url).path(),
            None => csrf::is_login_page(response),
        }
    }

    async fn submit(&self, csrf: &Csrf, browser: &Browser) -> Result<Response, Error> {
        let mut request = self.message.clone();
        browser.add_cookies(&mut request);
        for (place, token) in browser.token_headers(csrf.header.as_ref()) {
            place.write(&mut request, &token);
        }
        if csrf::is_form(&request) {
            browser.fill_form(&mut request);
        }
        // Over TLS, some services also check where a form was sent from.
        if browser.has_token() && request.header("referer").is_none() {
            request.set_header("referer".into(), display_url(csrf.page.as_ref().unwrap_or(&self.url)).into());
        }
        self.send(&self.url, &request).await
    }

    /// Fetches the page that gives the token. A failure is left for the login itself to report.
    async fn fetch_token(&self, csrf: &Csrf, browser: &mut Browser) {
        let mut url = csrf.page.clone().unwrap_or_else(|| self.url.clone());
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request { method: "GET".into(), body: None, ..self.message.clone() };
            request.headers.retain(|(name, _)| !name.eq_ignore_ascii_case(b"content-type"));
            browser.add_cookies(&mut request);
            let Ok(response) = self.send(&url, &request).await else { return };
            if browser.read(&response, &self.secrets) {
                return;
            }
            match redirect_target(&url, &response) {
                Some(next) if next != url => url = next,
                None if csrf.page.is_some() => return browser.read_bare_token(&response, &self.secrets),
                _ => return,
            }
        }
    }

    async fn send(&self, url: &Url, request: &Request) -> Result<Response, Error> {
        self.exchange(url, request).await.map_err(|error| {
            let error = error.without_url();
            let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
            let why = cause.unwrap_or(&error).to_string();
            Error::Unreachable { url: display_url(url), table: self.table.into(), why }
        })
    }

    async fn exchange(&self, url: &Url, request: &Request) -> reqwest::Result<Response> {
        let method = Method::from_bytes(&request.method).expect("the method was checked with the settings");
        let mut builder = self.client.request(method, url.clone());
        for (name, value) in &request.headers {
            builder = builder.header(&**name, &**value);
        }
        if let Some(body) = &request.body {
            builder = builder.body(body.clone());
        }
        let mut incoming = builder.send().await?;
        let mut body = Vec::new();
        while body.len() < MAX_RESPONSE_BYTES
            && let Some(chunk) = incoming.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        let headers =
            incoming.headers().iter().map(|(name, value)| (name.as_str().into(), value.as_bytes().into()));
        let mut response =
            Response { status: incoming.status().as_u16(), headers: headers.collect(), body: body.into() };
        response.decompress(MAX_RESPONSE_BYTES);
        Ok(response)
    }
}

impl Csrf {
    fn new(
        login: &Login,
        url: &Url,
        target: &Url,
        message: &Request,
        reader: &Reader,
        secrets: &Secrets,
    ) -> Result<Self, Error> {
        let setting = "auth.login.csrf_url";
        let page = login.csrf_url.as_ref().map(|text| resolve(text, target, setting, secrets)).transpose()?;
        if page.as_ref().is_some_and(|page| page.origin() != url.origin()) {
            return Err(Error::config(
                setting,
                "the page is not on the origin of `url`\nUse a page of the same service.",
            ));
        }
        let header = login.csrf_header.as_deref().map(Text::from);
        if let Some(why) = header.clone().and_then(|name| Place::Header(name).why_unwritable()) {
            return Err(Error::config("auth.login.csrf_header", why));
        }
        // A form without its token is often rejected with a redirect, which looks the same as a success.
        let is_fetched_first = Cell::new(page.is_some() || csrf::is_form(message));
        Ok(Self { page, header: header.or_else(|| reader.csrf_header()), is_fetched_first })
    }
}

/// Returns the target of a redirect, if it is on the same origin.
fn redirect_target(url: &Url, response: &Response) -> Option<Url> {
    if !StatusClass::Redirect.contains(response.status) {
        return None;
    }
    url.join(response.header("location")?.as_str()?).ok().filter(|next| next.origin() == url.origin())
}

/// Formats a URL without its user information and query, which may contain secrets.
fn display_url(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
}

/// Resolves a configured URL. A path is placed under the target's base path, like the path of a step.
fn resolve(text: &str, target: &Url, setting: &str, secrets: &Secrets) -> Result<Url, Error> {
    let text = Template::new(text, setting)?.constant(setting)?;
    let base = target.path().trim_end_matches('/');
    let origin = &target[..Position::BeforePath];
    let url = match text.strip_prefix(base) {
        Some(rest) if rest.starts_with('/') => Url::parse(&format!("{origin}{text}")),
        _ if text.starts_with('/') => Url::parse(&format!("{origin}{base}{text}")),
        _ => Url::parse(&text),
    };
    let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Error::config(
            setting,
            "invalid URL: expected a path such as /login, or a URL that starts with http:// or https://",
        )
    })?;
    for (name, value) in url.query_pairs() {
        if is_secret_login_field(name.as_bytes()) {
            secrets.add(value.as_bytes());
        }
    }
    Ok(url)
}

/// Builds the login request from its settings, and registers the secrets in it.
struct LoginBuilder<'a> {
    table: &'static str,
    secrets: &'a Secrets,
    secret_fields: BTreeMap<Text, Value>,
    message: Request,
}

impl LoginBuilder<'_> {
    fn login(&mut self, login: &Login) -> Result<Request, Error> {
        let body = match (&login.json, &login.form, &login.body) {
            (None, None, None) => Vec::new(),
            (Some(json), None, None) => {
                self.header("content-type", "application/json")?;
                self.json("json", json)?.to_string().into()
            }
            (None, Some(form), None) => self.form(form)?,
            (None, None, Some(body)) => expand(body, "auth.login.body", self.secrets)?.into(),
            _ => {
                return Err(Error::config(
                    "[auth.login]",
                    "more than one of `json`, `form` and `body` is set\nKeep only one of them.",
                ));
            }
        };
        for (name, text) in &login.headers {
            let value = self.field(name, text)?;
            self.header(name, &value)?;
        }
        if login.body.is_some() {
            self.register_secret_fields(&body);
        }
        let method = login.method.as_deref().unwrap_or("POST").to_ascii_uppercase();
        method.parse::<Method>().map_err(|error| Error::config("auth.login.method", error))?;
        Ok(Request { method: method.into(), body: Some(body), ..self.message.clone() })
    }

    /// Registers the secret fields of a body that is given as text, since it may still be JSON or a form.
    fn register_secret_fields(&mut self, body: &[u8]) {
        let media_type = self.message.header("content-type").cloned();
        codec::infer_body(media_type.as_deref(), body).walk(|node, place| {
            match place.key.filter(|key| is_secret_login_field(key)) {
                Some(key) if !matches!(node, Value::Map(_) | Value::List(_)) => {
                    self.secrets.add(&node.bytes());
                    self.secret_fields.insert(key.clone(), Value::Text(node.to_text()));
                    Descend::No
                }
                _ => Descend::Yes,
            }
        });
    }

    fn oauth2(&mut self, oauth2: &OAuth2) -> Result<Request, Error> {
        let mut form = BTreeMap::from([("grant_type".into(), "client_credentials".into())]);
        if let Some(scope) = &oauth2.scope {
            form.insert("scope".into(), scope.clone());
        }
        form.extend(oauth2.form.clone());
        let client = [("client_id", &oauth2.client_id), ("client_secret", &oauth2.client_secret)];
        match oauth2.client_auth {
            ClientAuth::Body => form.extend(client.map(|(name, text)| (name.into(), text.clone()))),
            ClientAuth::Basic => {
                // RFC 6749 requires both parts to be form-encoded first.
                let [id, secret] = client.map(|(name, text)| {
                    let value = Value::text(self.field(name, text)?);
                    Ok(Value::encoded(Codec::Percent, value, None).to_text().to_string())
                });
                self.header("authorization", &basic_header(&id?, &secret?))?;
            }
        }
        self.header("accept", "application/json")?;
        let body = self.form(&form)?;
        Ok(Request { method: "POST".into(), body: Some(body), ..self.message.clone() })
    }

    fn json(&mut self, name: &str, json: &serde_json::Value) -> Result<serde_json::Value, Error> {
        use serde_json::Value::{Array, Object, String};
        Ok(match json {
            String(text) => String(self.field(name, text)?),
            Array(items) => Array(items.iter().map(|item| self.json(name, item)).collect::<Result<_, _>>()?),
            Object(entries) => {
                let entries = entries.iter().map(|(name, value)| Ok((name.clone(), self.json(name, value)?)));
                Object(entries.collect::<Result<_, Error>>()?)
            }
            other => other.clone(),
        })
    }

    fn form(&mut self, form: &BTreeMap<String, String>) -> Result<Vec<u8>, Error> {
        self.header("content-type", "application/x-www-form-urlencoded")?;
        let fields =
            form.iter().map(|(name, text)| Ok((name.as_str(), Value::text(self.field(name, text)?))));
        let mut body = Vec::new();
        Codec::Form.encode(&Value::map(fields.collect::<Result<Vec<_>, Error>>()?), &mut body);
        Ok(body)
    }

    fn field(&mut self, name: &str, text: &str) -> Result<String, Error> {
        let setting = format!("`{name}` in [{}]", self.table);
        let template = Template::new(text, &setting)?;
        let value = template.constant(&setting)?;
        if is_secret_login_field(name.as_bytes())
            || template.environment().next().is_some() && !is_identity_field(name.as_bytes())
        {
            for secret in template.environment().chain([&*value]) {
                self.secrets.add(secret.as_bytes());
            }
            self.secret_fields.insert(name.into(), Value::text(&*value));
        }
        Ok(value)
    }

    fn header(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let (Ok(header), Ok(_)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
            return Err(Error::config(
                format!("{}.headers.{name}", self.table),
                "invalid header name or value",
            ));
        };
        if header == "authorization" {
            self.secrets.add_header(value.as_bytes());
        }
        self.message.set_header(header.as_str().into(), value.into());
        Ok(())
    }
}
