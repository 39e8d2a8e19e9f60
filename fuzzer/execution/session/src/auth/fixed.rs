//! Reads the credentials that never change, and notes what is secret in them.

use spanfuzz_ir::{Codec, Value};

use super::Credential;
use crate::place::Place;
use crate::secrets::Secrets;
use crate::template::Template;
use crate::{Config, Error};

/// Headers whose values are in half of all messages. To mask them would hide nothing.
const PUBLIC_HEADERS: [&str; 5] =
    ["accept", "accept-language", "cache-control", "content-type", "user-agent"];

pub fn credentials(config: &Config, secrets: &Secrets) -> Result<Vec<Credential>, Error> {
    let (auth, mut fixed) = (&config.auth, Vec::new());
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
            Error::config("--header", "it has no colon\nWrite it as --header 'Name: value'.")
        })?;
        fixed.extend(header(name.trim(), value.trim(), "--header", secrets)?);
    }
    Ok(fixed)
}

/// A header as credentials. `Cookie` gives one for each cookie, so that a step keeps its others.
fn header(name: &str, value: &str, setting: &str, secrets: &Secrets) -> Result<Vec<Credential>, Error> {
    let place = Place::Header(name.into());
    if let Some(why) =
        place.refusal().or(value.contains(['\r', '\n']).then_some("its value has a line break"))
    {
        return Err(Error::config(setting, why));
    }
    if name.eq_ignore_ascii_case("cookie") {
        let cookies = value.split(';').filter_map(|pair| pair.trim().split_once('='));
        let cookies = cookies.inspect(|(_, value)| secrets.add(value.as_bytes()));
        return Ok(cookies.map(|(name, value)| (Place::Cookie(name.into()), Value::text(value))).collect());
    }
    if !PUBLIC_HEADERS.iter().any(|public| name.eq_ignore_ascii_case(public)) {
        secrets.add_header(value.as_bytes());
    }
    Ok(vec![(place, Value::text(value))])
}

pub fn basic_header(user: &str, password: &str) -> String {
    let pair = Value::text(format!("{user}:{password}"));
    format!("Basic {}", Value::encoded(Codec::Base64 { url_safe: false, padded: true }, pair, None).to_text())
}

/// A setting's text. What it takes from the environment is secret.
pub fn expand(text: &str, setting: &str, secrets: &Secrets) -> Result<String, Error> {
    let template = Template::new(text, setting)?;
    template.environment().for_each(|value| secrets.add_header(value.as_bytes()));
    template.constant(setting)
}

/// A setting's text, all of which is secret.
pub fn secret(text: &str, setting: &str, secrets: &Secrets) -> Result<String, Error> {
    expand(text, setting, secrets).inspect(|value| secrets.add(value.as_bytes()))
}
