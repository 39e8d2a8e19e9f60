//! Tracks what a browser would remember during a login that is protected against cross-site request forgery: the
//! cookies, the CSRF token and the hidden fields of the login form. This module sends no requests.

use cookie::Cookie;
use percent_encoding::percent_decode;
use spanfuzz_ir::codec::html::{self, Source, is_csrf_name};
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::name::{mentions, squashed};
use spanfuzz_ir::{Codec, Descend, StatusClass, Text, TreePath, Value};

use super::Credential;
use crate::place::{self, Place};
use crate::secrets::{SHORTEST_SECRET_COOKIE, Secrets};

#[derive(Default)]
pub struct Browser {
    cookies: Vec<StoredCookie>,
    /// The latest token that came in a body or a header.
    token: Option<Text>,
    /// The names of the token's header and form field, if the service has given them.
    header_name: Option<Text>,
    field_name: Option<Text>,
    /// The hidden inputs of the form that asks for a password, if a page had one.
    login_form: Option<Vec<(Text, Text)>>,
    pub is_logged_in: bool,
}

struct StoredCookie {
    name: Text,
    value: Text,
    /// The whole `Set-Cookie` value, which also gives the lifetime.
    line: Text,
}

impl Browser {
    /// Updates the state from a response. Returns whether the response contained a new token.
    pub fn read(&mut self, response: &Response, secrets: &Secrets) -> bool {
        let old_token = self.token.clone();
        let old_cookie_token = self.cookie_token();
        for (name, value) in &response.headers {
            if name.eq_ignore_ascii_case(b"set-cookie") {
                self.set_cookie(value, secrets);
            } else if is_csrf_name(name) && !value.is_empty() {
                self.token = Some(value.clone());
                self.header_name = Some(name.clone());
            }
        }
        if is_page(response) {
            self.read_page(&html::fields(&response.body));
        } else if StatusClass::Success.contains(response.status) {
            self.read_document(&place::body_of(response));
        }
        let cookie_token = self.cookie_token();
        for token in self.token.iter().chain(cookie_token.as_ref().map(|(_, token)| token)) {
            secrets.add(token);
        }
        self.token != old_token || (cookie_token.is_some() && cookie_token != old_cookie_token)
    }

    /// Updates only the cookies from a response.
    pub fn read_cookies(&mut self, response: &Response, secrets: &Secrets) {
        for (_, line) in response.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case(b"set-cookie"))
        {
            self.set_cookie(line, secrets);
        }
    }

    fn set_cookie(&mut self, line: &Text, secrets: &Secrets) {
        let Some(Ok(cookie)) = line.as_str().map(Cookie::parse) else { return };
        let (name, value) = cookie.name_value();
        self.cookies.retain(|known| known.name != *name);
        if value.is_empty() || cookie.max_age().is_some_and(|age| age.is_zero()) {
            return;
        }
        if value.len() >= SHORTEST_SECRET_COOKIE {
            secrets.add(value.as_bytes());
        }
        self.cookies.push(StoredCookie { name: name.into(), value: value.into(), line: line.clone() });
    }

    fn read_page(&mut self, fields: &[html::Field]) {
        let login_form = fields.iter().find_map(|field| match field.source {
            Source::PasswordInput { form } => Some(Source::HiddenInput { form }),
            Source::HiddenInput { .. } | Source::Meta | Source::Embedded => None,
        });
        if let Some(source) = login_form {
            let hidden = fields.iter().filter(|field| field.source == source);
            self.login_form = Some(hidden.map(|field| (field.name.clone(), field.value.clone())).collect());
        }
        for field in fields.iter().filter(|field| !field.value.is_empty()) {
            if is_csrf_name(&field.name) {
                self.token = Some(field.value.clone());
                if matches!(field.source, Source::HiddenInput { .. }) {
                    self.field_name = Some(field.name.clone());
                }
            } else if mentions(&field.name, &["srf"]) {
                self.read_name(&field.name, field.value.clone());
            }
        }
    }

    /// Reads JSON such as `{"csrfToken": "…"}` or `{"token": "…", "headerName": "X-CSRF-TOKEN"}`.
    fn read_document(&mut self, body: &Value) {
        if let (Some(token), Some(header)) = (body.field("token"), body.field("headerName")) {
            self.token = Some(token.to_text());
            self.header_name = Some(header.to_text());
            self.field_name = body.field("parameterName").map(Value::to_text);
        }
        body.walk(|node, place| match place.key {
            Some(key) if is_csrf_name(key) && matches!(node, Value::Text(_) | Value::Encoded(_)) => {
                self.token = Some(node.to_text());
                self.field_name = Some(key.clone());
                Descend::No
            }
            _ => Descend::Yes,
        });
    }

    /// Reads a tag such as `<meta name="csrf-param" content="token">`.
    fn read_name(&mut self, key: &[u8], name: Text) {
        if mentions(key, &["header"]) {
            self.header_name = Some(name);
        } else if mentions(key, &["param"]) {
            self.field_name = Some(name);
        }
    }

    /// Uses the whole response, or its `token` field, as the token. This is for a configured `csrf_url`, whose
    /// response need not label the value as a CSRF token.
    pub fn read_bare_token(&mut self, response: &Response, secrets: &Secrets) {
        let body = place::body_of(response);
        let token = Text::from(body.field("token").unwrap_or(&body).bytes().trim_ascii());
        let is_token = (8..=1024).contains(&token.len())
            && token.iter().all(|byte| byte.is_ascii_graphic() && !b"<{[\"".contains(byte));
        if is_token && response.status == 200 {
            secrets.add(&token);
            self.token = Some(token);
        }
    }

    /// Returns the header in which browser scripts usually repeat the CSRF cookie, and the cookie's value.
    fn cookie_token(&self) -> Option<(Text, Text)> {
        let cookie = self.cookies.iter().rev().find(|cookie| is_csrf_name(&cookie.name))?;
        let header = match &*squashed(&cookie.name) {
            name if name.contains("xsrf") => "X-XSRF-TOKEN",
            _ if cookie.name == *"csrftoken" => "X-CSRFToken",
            _ => "X-CSRF-Token",
        };
        Some((header.into(), cookie_as_token(&cookie.value)))
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some() || self.cookie_token().is_some()
    }

    pub fn has_cookies(&self) -> bool {
        !self.cookies.is_empty()
    }

    pub fn has_login_form(&self) -> bool {
        self.login_form.is_some()
    }

    /// Returns the headers that carry the token. `configured` replaces their usual names.
    pub fn token_headers(&self, configured: Option<&Text>) -> Vec<Credential> {
        let named = configured.or(self.header_name.as_ref());
        let mut headers: Vec<(Text, Text)> = self.cookie_token().into_iter().collect();
        if let Some(token) = &self.token {
            // If a page has a token, the cookie may hold only the secret that the token is derived from.
            let name = named.cloned().unwrap_or("X-CSRF-Token".into());
            headers.retain(|(other, _)| !other.eq_ignore_ascii_case(&name));
            headers.push((name, token.clone()));
        } else if let (Some(name), [(usual, _)]) = (named, &mut headers[..]) {
            usual.clone_from(name);
        }
        let headers = headers.into_iter().filter(|(_, token)| !token.iter().any(u8::is_ascii_control));
        let headers = headers.map(|(name, token)| (Place::Header(name), Value::Text(token)));
        headers.filter(|(place, _)| place.why_unwritable().is_none()).collect()
    }

    /// Returns the field that carries the token in a form.
    pub fn token_field(&self) -> Option<Credential> {
        Some((form_field(self.field_name.as_ref()?), Value::Text(self.token.clone()?)))
    }

    pub fn add_cookies(&self, request: &mut Request) {
        for cookie in &self.cookies {
            Place::Cookie(cookie.name.clone()).write(request, &Value::Text(cookie.value.clone()));
        }
    }

    /// Adds the hidden fields and the token to a login form. A field that the user gave is kept.
    pub fn fill_form(&self, request: &mut Request) {
        let mut fields = self.login_form.clone().unwrap_or_default();
        fields.extend(self.field_name.clone().zip(self.token.clone()));
        for (name, value) in fields {
            let form = Codec::Form.decode(request.body.as_deref().unwrap_or_default());
            if form.is_some_and(|form| form.field(&*name).is_none()) {
                form_field(&name).write(request, &Value::Text(value));
            }
        }
    }

    /// Returns the response as if it had set every cookie that is now held. A login often keeps the session cookie
    /// that its page set.
    pub fn with_all_cookies(&self, response: &Response) -> Response {
        let mut response = response.clone();
        response.headers.retain(|(name, _)| !name.eq_ignore_ascii_case(b"set-cookie"));
        response.headers.extend(self.cookies.iter().map(|cookie| ("set-cookie".into(), cookie.line.clone())));
        response
    }
}

fn form_field(name: &Text) -> Place {
    Place::Body(TreePath::from_keys([name.to_string()]))
}

/// Converts a cookie's value for use in a header by removing quotes and percent escapes, as JavaScript HTTP libraries
/// do.
pub fn cookie_as_token(value: &[u8]) -> Text {
    let value = value.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")).unwrap_or(value);
    percent_decode(value).collect::<Vec<u8>>().into()
}

pub fn is_form(request: &Request) -> bool {
    request
        .header("content-type")
        .is_some_and(|it| mentions(it, &["x-www-form-urlencoded", "multipart/form-data"]))
}

/// Whether a login may have been rejected because it lacked a token. A plain 401 is not retried, since each wrong
/// password may count toward a lockout.
pub fn may_need_token(response: &Response) -> bool {
    matches!(response.status, 400 | 403 | 412 | 419 | 422)
        || (StatusClass::of(response.status).is_error() && mentions(&response.body, &["csrf", "xsrf"]))
}

fn is_page(response: &Response) -> bool {
    html::is_page(response.header("content-type").map(|it| &**it), &response.body)
}
