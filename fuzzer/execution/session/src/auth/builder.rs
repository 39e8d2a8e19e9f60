//! Builds the login request from its settings, and registers the secrets in it.

use std::collections::BTreeMap;

use reqwest::Method;
use reqwest::header::{HeaderName, HeaderValue};
use spanfuzz_ir::credentials::{is_identity_field, is_secret_login_field};
use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Codec, Descend, Text, Value, codec};

use super::fixed::{basic_header, expand};
use crate::secrets::Secrets;
use crate::template::Template;
use crate::{ClientAuth, Error, Login, OAuth2};

pub struct LoginBuilder<'a> {
    table: &'static str,
    secrets: &'a Secrets,
    pub secret_fields: BTreeMap<Text, Value>,
    message: Request,
}

impl<'a> LoginBuilder<'a> {
    pub fn new(table: &'static str, secrets: &'a Secrets) -> Self {
        Self { table, secrets, secret_fields: BTreeMap::new(), message: Request::default() }
    }

    pub fn login(&mut self, login: &Login) -> Result<Request, Error> {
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

    pub fn oauth2(&mut self, oauth2: &OAuth2) -> Result<Request, Error> {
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
