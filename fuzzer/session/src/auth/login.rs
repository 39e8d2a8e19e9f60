//! The request that logs in: the user's own, or an OAuth2 token request.
//!
//! It goes to the configured URL alone. No proxy is used, and a redirect is an answer like any other.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::rc::Rc;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, redirect};
use spanfuzz_ir::http::{self, Response};
use spanfuzz_ir::name::mentions;
use spanfuzz_ir::{Codec, Descend, Text, Value, codec};
use url::{Position, Url};

use super::fixed::{basic_header, expand};
use super::grant::{Grant, Reader};
use crate::secrets::Secrets;
use crate::template::Template;
use crate::{Auth, ClientAuth, Error, Login, OAuth2};

const TIMEOUT: Duration = Duration::from_secs(15);

/// The rest of a longer answer is not read.
const MAX_ANSWER: usize = 1 << 20;

/// A field with one of these in its name is secret even if it is written in the file.
const SECRET_WORDS: [&str; 6] = ["pass", "pw", "secret", "key", "token", "otp"];

/// A field with one of these is not, even if it comes from the environment: services repeat it in plain data.
const IDENTITY_WORDS: [&str; 6] = ["user", "name", "mail", "login", "client", "scope"];

pub struct Endpoint {
    client: reqwest::Client,
    url: Url,
    message: Message,
    reader: Reader,
    table: &'static str,
    secrets: Rc<Secrets>,
    /// The secret fields of the request, such as its password.
    pub secret_fields: BTreeMap<Text, Value>,
}

struct Message {
    method: Method,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Endpoint {
    pub fn new(
        auth: &Auth,
        target: &Url,
        tls: &rustls::ClientConfig,
        secrets: &Rc<Secrets>,
    ) -> Result<Option<Self>, Error> {
        let draft =
            |table| Draft { table, secrets, secret_fields: BTreeMap::new(), headers: HeaderMap::new() };
        let (url, message, reader, draft) = match (&auth.login, &auth.oauth2) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => {
                return Err(Error::config("[auth]", "it has both `login` and `oauth2`\nKeep one."));
            }
            (Some(login), None) => {
                let mut draft = draft("auth.login");
                (&login.url, draft.login(login)?, Reader::new(login, "auth.login")?, draft)
            }
            (None, Some(oauth2)) => {
                let mut draft = draft("auth.oauth2");
                (&oauth2.url, draft.oauth2(oauth2)?, Reader::oauth2(), draft)
            }
        };
        let Draft { table, secret_fields, .. } = draft;
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls.clone())
            .no_proxy()
            .redirect(redirect::Policy::none())
            .timeout(TIMEOUT)
            .user_agent("spanfuzz")
            // Logins are rare, and a connection that has idled may be dead.
            .pool_max_idle_per_host(0)
            .build()
            .map_err(|error| Error::config(format!("[{table}]"), error))?;
        let url = resolve(url, target, &format!("{table}.url"), secrets)?;
        Ok(Some(Self { client, url, message, reader, table, secrets: secrets.clone(), secret_fields }))
    }

    pub async fn call(&self) -> Result<Grant, Error> {
        let url = format!("{}://{}", self.url.scheme(), &self.url[Position::BeforeHost..Position::AfterPath]);
        let response = self.send().await.map_err(|error| {
            let error = error.without_url();
            let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
            Error::Unreachable {
                url: url.clone(),
                table: self.table.into(),
                why: cause.unwrap_or(&error).to_string(),
            }
        })?;
        if !http::succeeded(response.status) {
            let answer = self.secrets.excerpt(&response.body);
            return Err(Error::Refused { url, table: self.table.into(), status: response.status, answer });
        }
        self.reader.read(&response, &url, &self.secrets)
    }

    async fn send(&self) -> reqwest::Result<Response> {
        let Message { method, headers, body } = &self.message;
        let request = self.client.request(method.clone(), self.url.clone()).headers(headers.clone());
        let mut answer = request.body(body.clone()).send().await?;
        let mut body = Vec::new();
        while body.len() < MAX_ANSWER
            && let Some(chunk) = answer.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        let headers =
            answer.headers().iter().map(|(name, value)| (name.as_str().into(), value.as_bytes().into()));
        Ok(Response { status: answer.status().as_u16(), headers: headers.collect(), body: body.into() })
    }
}

/// A path lies under the target's own path, as the paths of steps do.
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
            "it is not a URL\nGive a path such as /login, or a URL with http:// or https://.",
        )
    })?;
    let parameters = url.query_pairs().filter(|(name, _)| mentions(name.as_bytes(), &SECRET_WORDS));
    parameters.for_each(|(_, value)| secrets.add(value.as_bytes()));
    Ok(url)
}

/// A message that is being made from its settings.
struct Draft<'a> {
    table: &'static str,
    secrets: &'a Secrets,
    secret_fields: BTreeMap<Text, Value>,
    headers: HeaderMap,
}

impl Draft<'_> {
    fn login(&mut self, login: &Login) -> Result<Message, Error> {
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
                    "it has more than one of `json`, `form` and `body`\nKeep one.",
                ));
            }
        };
        for (name, text) in &login.headers {
            let value = self.field(name, text)?;
            self.header(name, &value)?;
        }
        if login.body.is_some() {
            self.mask_fields(&body);
        }
        let method = login.method.as_deref().unwrap_or("POST").to_ascii_uppercase();
        let method = method.parse().map_err(|error| Error::config("auth.login.method", error))?;
        Ok(Message { method, headers: self.headers.clone(), body })
    }

    /// A body that is given as text may be JSON or a form all the same.
    fn mask_fields(&mut self, body: &[u8]) {
        let media_type = self.headers.get("content-type").map(HeaderValue::as_bytes);
        codec::infer_body(media_type, body).walk(|node, place| {
            match place.key.filter(|key| mentions(key.to_string().as_bytes(), &SECRET_WORDS)) {
                Some(key) if !matches!(node, Value::Map(_) | Value::List(_)) => {
                    self.secrets.add(&node.bytes());
                    self.secret_fields.insert(key.clone(), Value::Text(node.to_text()));
                    Descend::No
                }
                _ => Descend::Yes,
            }
        });
    }

    fn oauth2(&mut self, oauth2: &OAuth2) -> Result<Message, Error> {
        let mut form = BTreeMap::from([("grant_type".into(), "client_credentials".into())]);
        form.extend(oauth2.scope.clone().map(|scope| ("scope".into(), scope)));
        form.extend(oauth2.form.clone());
        let client = [("client_id", &oauth2.client_id), ("client_secret", &oauth2.client_secret)];
        match oauth2.client_auth {
            ClientAuth::Body => form.extend(client.map(|(name, text)| (name.into(), text.clone()))),
            ClientAuth::Basic => {
                // RFC 6749 has both parts form-encoded first.
                let [id, secret] = client.map(|(name, text)| {
                    let value = Value::text(self.field(name, text)?);
                    Ok(Value::encoded(Codec::Percent, value, None).to_text().to_string())
                });
                self.header("authorization", &basic_header(&id?, &secret?))?;
            }
        }
        self.header("accept", "application/json")?;
        let body = self.form(&form)?;
        Ok(Message { method: Method::POST, headers: self.headers.clone(), body })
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
        if mentions(name.as_bytes(), &SECRET_WORDS)
            || template.environment().next().is_some() && !mentions(name.as_bytes(), &IDENTITY_WORDS)
        {
            template.environment().chain([&*value]).for_each(|secret| self.secrets.add(secret.as_bytes()));
            self.secret_fields.insert(name.into(), Value::text(&*value));
        }
        Ok(value)
    }

    fn header(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let (Ok(header), Ok(bytes)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
            return Err(Error::config(
                format!("{}.headers.{name}", self.table),
                "this cannot be sent as a header",
            ));
        };
        if header == "authorization" {
            self.secrets.add_header(value.as_bytes());
        }
        self.headers.insert(header, bytes);
        Ok(())
    }
}
