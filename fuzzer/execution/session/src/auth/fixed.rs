//! Reads the credentials that never change, and registers their secrets.

use cookie::Cookie;
use spanfuzz_ir::{Codec, Value};

use super::Credential;
use crate::place::Place;
use crate::secrets::Secrets;
use crate::template::Template;
use crate::{Config, Error};

/// These headers are not masked, because their values are not secret and appear in many messages.
const PUBLIC_HEADERS: [&str; 5] =
    ["accept", "accept-language", "cache-control", "content-type", "user-agent"];

pub fn credentials(config: &Config, secrets: &Secrets) -> Result<Vec<Credential>, Error> {
    let auth = &config.auth;
    let mut fixed = Vec::new();
    for (name, text) in &auth.headers {
        let setting = format!("auth.headers.{name}");
        fixed.extend(header(name, &expand(text, &setting, secrets)?, &setting, secrets)?);
    }
    for (name, text) in &auth.cookies {
        let value = secret(text, &format!("auth.cookies.{name}"), secrets)?;
        fixed.push((Place::Cookie(name.as_str().into()), Value::text(value)));
    }
    for (name, text) in &auth.query {
        let value = secret(text, &format!("auth.query.{name}"), secrets)?;
        fixed.push((Place::Query(name.as_str().into()), Value::text(value)));
    }
    if let Some(basic) = &auth.basic {
        let user = Template::new(&basic.user, "auth.basic.user")?.constant("auth.basic.user")?;
        let password = secret(&basic.password, "auth.basic.password", secrets)?;
        fixed.extend(header("Authorization", &basic_header(&user, &password), "auth.basic", secrets)?);
    }
    for line in &config.headers {
        let (name, value) = line.split_once(':').ok_or_else(|| {
            Error::config("--header", "invalid header: expected a colon\nWrite it as --header 'Name: value'.")
        })?;
        fixed.extend(header(name.trim(), &expand(value.trim(), "--header", secrets)?, "--header", secrets)?);
    }
    for (place, value) in &fixed {
        if !matches!(place, Place::Header(name) if is_public(name)) {
            place.hold_secret(&value.bytes(), secrets);
        }
    }
    Ok(fixed)
}

/// Converts a header to credentials. `Cookie` yields one for each cookie, so that a step keeps its other cookies.
fn header(name: &str, value: &str, setting: &str, secrets: &Secrets) -> Result<Vec<Credential>, Error> {
    let place = Place::Header(name.into());
    if let Some(why) = place.why_unwritable() {
        return Err(Error::config(setting, why));
    }
    if value.contains(['\r', '\n']) {
        return Err(Error::config(setting, "the value contains a line break"));
    }
    if name.eq_ignore_ascii_case("cookie") {
        let mut cookies = Vec::new();
        for cookie in Cookie::split_parse(value).flatten() {
            secrets.add(cookie.value().as_bytes());
            cookies.push((Place::Cookie(cookie.name().into()), Value::text(cookie.value())));
        }
        return Ok(cookies);
    }
    if !is_public(name.as_bytes()) {
        secrets.add_header(value.as_bytes());
    }
    Ok(vec![(place, Value::text(value))])
}

fn is_public(header: &[u8]) -> bool {
    PUBLIC_HEADERS.iter().any(|public| header.eq_ignore_ascii_case(public.as_bytes()))
}

pub fn basic_header(user: &str, password: &str) -> String {
    let pair = Value::text(format!("{user}:{password}"));
    format!("Basic {}", Value::encoded(Codec::Base64 { url_safe: false, padded: true }, pair, None).to_text())
}

/// Expands a setting, and registers the values that it takes from the environment as secrets.
pub fn expand(text: &str, setting: &str, secrets: &Secrets) -> Result<String, Error> {
    let template = Template::new(text, setting)?;
    for value in template.environment() {
        secrets.add_header(value.as_bytes());
    }
    template.constant(setting)
}

/// Expands a setting, and registers its whole value as a secret.
pub fn secret(text: &str, setting: &str, secrets: &Secrets) -> Result<String, Error> {
    let value = expand(text, setting, secrets)?;
    secrets.add(value.as_bytes());
    Ok(value)
}
