//! Sends the login request, which is either the user's own request or an OAuth2 token request.
//!
//! A login that needs a CSRF token also fetches the page that provides it, which must be on the same origin. A
//! login that responds with a redirect may have failed, so the redirect is followed on that origin.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use spanfuzz_ir::codec::html::asks_for_password;
use spanfuzz_ir::credentials::is_secret_login_field;
use spanfuzz_ir::http::{self, Request, Response};
use spanfuzz_ir::name::mentions;
use spanfuzz_ir::{StatusClass, Text, Value};
use url::{Position, Url};

use super::builder::LoginBuilder;
use super::csrf::{self, Browser};
use super::grant::{Grant, Reader};
use super::page::LoginPage;
use crate::place::Place;
use crate::secrets::Secrets;
use crate::template::Template;
use crate::{Auth, Error, Login, WebClient};

const TIMEOUT: Duration = Duration::from_secs(15);

/// The rest of a longer response is not read.
const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// The maximum number of redirects that are followed when fetching a CSRF token, and after a login.
const MAX_REDIRECTS: usize = 3;

pub struct Endpoint {
    client: WebClient,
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
    /// The page on which the login form was found.
    form_page: RefCell<Option<Url>>,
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
        let table = if auth.login.is_some() { "auth.login" } else { "auth.oauth2" };
        let mut builder = LoginBuilder::new(table, secrets);
        let (url, message, reader) = match (&auth.login, &auth.oauth2) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => {
                let why = "both `login` and `oauth2` are set\nRemove one of them.";
                return Err(Error::config("[auth]", why));
            }
            (Some(login), None) => (&login.url, builder.login(login)?, Reader::new(login, table)?),
            (None, Some(oauth2)) => (&oauth2.url, builder.oauth2(oauth2)?, Reader::oauth2()),
        };
        let secret_fields = builder.secret_fields;
        let client = WebClient::new(tls, TIMEOUT, user_agent)
            .map_err(|why| Error::config(format!("[{table}]"), why))?;
        let url = resolve(url, target, &format!("{table}.url"), secrets)?;
        let csrf = match &auth.login {
            Some(login) => Some(Csrf::new(login, &url, target, &message, &reader, secrets)?),
            None => None,
        };
        Ok(Some(Self { client, url, message, csrf, reader, table, secrets: secrets.clone(), secret_fields }))
    }

    /// Returns the pages that a visitor may be redirected to. An OAuth2 token endpoint is none.
    pub fn pages(&self) -> Vec<LoginPage> {
        let Some(csrf) = &self.csrf else { return Vec::new() };
        // The token may come from any page, so `csrf_url` counts only if it has the form.
        [self.url.clone()].into_iter().chain(csrf.form_page.borrow().clone()).map(LoginPage::new).collect()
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
        let had_form = browser.has_login_form();
        // Many services replace the token when the user logs in.
        let has_new_token = browser.read(&response, &self.secrets);
        let has_failed = match redirect_target(&self.url, &response) {
            Some(next) => !self.reader.has_token(&response) && self.ends_at_login(next, &mut browser).await,
            None => had_form && asks_for_password(&response),
        };
        if has_failed {
            return Err(Error::Rejected {
                url: display_url(&self.url),
                table: self.table.into(),
                status: response.status,
                response: "it returned the login page again".into(),
            });
        }
        browser.is_logged_in = true;
        if !has_new_token && (is_protected || csrf.page.is_some()) {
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
        if self.csrf.is_some() && is_about_csrf && !asks_for_password(response) {
            Err(Error::Csrf { url, table, status, response: excerpt })
        } else {
            Err(Error::Rejected { url, table, status, response: excerpt })
        }
    }

    /// Follows a login's redirect as a browser would. A form rejects a password by leading back to itself.
    async fn ends_at_login(&self, mut url: Url, browser: &mut Browser) -> bool {
        let pages = self.pages();
        let is_login = |url: &Url| pages.iter().any(|page| !page.is_root() && page.matches(url));
        for _ in 0..=MAX_REDIRECTS {
            let Ok(response) = self.get(&url, browser).await else { break };
            browser.read_cookies(&response, &self.secrets);
            match redirect_target(&url, &response) {
                Some(next) if next != url => url = next,
                // A user may be asked to change the password, but a visitor would not get that page.
                None if !is_login(&url) && asks_for_password(&response) => {
                    return !browser.has_cookies()
                        || self.get(&url, &Browser::default()).await.is_ok_and(|it| asks_for_password(&it));
                }
                _ => break,
            }
        }
        is_login(&url)
    }

    async fn get(&self, url: &Url, browser: &Browser) -> Result<Response, Error> {
        let mut request = Request { method: "GET".into(), body: None, ..self.message.clone() };
        request.headers.retain(|(name, _)| !name.eq_ignore_ascii_case(b"content-type"));
        browser.add_cookies(&mut request);
        self.send(url, &request).await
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
            let Ok(response) = self.get(&url, browser).await else { return };
            if !browser.is_logged_in && asks_for_password(&response) {
                let mut page = url.clone();
                // The query of a redirect differs from one visit to the next.
                if csrf.page.as_ref().unwrap_or(&self.url) != &url {
                    page.set_query(None);
                }
                csrf.form_page.replace(Some(page));
            }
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
        let unreachable = |why| Error::Unreachable { url: display_url(url), table: self.table.into(), why };
        let mut response = self.client.send(url, request, MAX_RESPONSE_BYTES).await.map_err(unreachable)?;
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
        Ok(Self {
            page,
            form_page: RefCell::default(),
            header: header.or_else(|| reader.csrf_header()),
            is_fetched_first,
        })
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
