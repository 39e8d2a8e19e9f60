//! Extracts the credentials and their lifetime from the response to a login.

use std::time::{Duration, SystemTime};

use cookie::Cookie;
use spanfuzz_ir::codec::html::is_csrf_name;
use spanfuzz_ir::http::Response;
use spanfuzz_ir::name::squashed;
use spanfuzz_ir::{Codec, Descend, Text, TreePath, Value, time};

use super::{Credential, csrf};
use crate::place::{self, Place};
use crate::secrets::{SHORTEST_SECRET_COOKIE, Secrets};
use crate::{Error, Login};

/// The fields that are searched for a token if the user names no place, best first. Case and underscores are ignored.
const TOKEN_FIELDS: [&str; 6] = ["accesstoken", "token", "authtoken", "jwt", "idtoken", "sessiontoken"];

#[derive(Default)]
pub struct Grant {
    pub credentials: Vec<Credential>,
    /// The CSRF token, as a field for the steps that send a form.
    pub form_field: Option<Credential>,
    pub lifetime: Option<Duration>,
}

pub struct Reader {
    /// The token's place, and the text that the user wrote for it.
    token: Option<(Place, String)>,
    cookie: Option<String>,
    /// The place in which steps send the token.
    carrier: Place,
    prefix: String,
    suffix: String,
    lifetime: Option<Duration>,
    /// The advice to give when a response has no token.
    fix: &'static str,
}

impl Reader {
    pub fn new(login: &Login, table: &str) -> Result<Self, Error> {
        let name = login.header.as_deref().unwrap_or("Authorization");
        let carrier =
            login.query.as_deref().map_or(Place::Header(name.into()), |name| Place::Query(name.into()));
        if login.header.is_some() && login.query.is_some() {
            return Err(Error::config(format!("{table}.header"), "`query` is also set\nRemove one of them."));
        }
        if let Some(why) = carrier.why_unwritable() {
            return Err(Error::config(format!("{table}.header"), why));
        }
        let is_bearer = login.query.is_none() && name.eq_ignore_ascii_case("authorization");
        let usual_prefix = if is_bearer { "Bearer " } else { "" };
        let lifetime = login.lifetime.as_deref().map(humantime::parse_duration).transpose();
        let place = |text: &str| {
            let field = || Place::Body(TreePath::dotted(text.trim_start_matches("$.")));
            let place = TreePath::pointer(text).map(Place::Body).or_else(|| Place::parse(text));
            (place.unwrap_or_else(field), text.into())
        };
        Ok(Self {
            token: login.token.as_deref().map(place),
            cookie: login.cookie.clone(),
            carrier,
            prefix: login.prefix.as_deref().unwrap_or(usual_prefix).into(),
            suffix: login.suffix.clone().unwrap_or_default(),
            lifetime: lifetime.map_err(|error| Error::config(format!("{table}.lifetime"), error))?,
            fix: "Say where the credential is with `token` or `cookie` in [auth.login].",
        })
    }

    /// Returns the header in which steps repeat a CSRF cookie, if the user has configured one with `token` and
    /// `header`.
    pub fn csrf_header(&self) -> Option<Text> {
        match (&self.token, &self.carrier) {
            (Some((Place::Cookie(cookie), _)), Place::Header(name)) if is_csrf_name(cookie) => {
                Some(name.clone())
            }
            _ => None,
        }
    }

    pub fn oauth2() -> Self {
        Self {
            token: Some((Place::Body(TreePath::dotted("access_token")), "access_token".into())),
            cookie: None,
            carrier: Place::Header("Authorization".into()),
            prefix: "Bearer ".into(),
            suffix: String::new(),
            lifetime: None,
            fix: "Check that `url` in [auth.oauth2] is the token endpoint.",
        }
    }

    pub fn has_token(&self, response: &Response) -> bool {
        !matches!(self.token, Some((Place::Cookie(_), _)))
            && self.find_token(response, &place::body_of(response)).is_some()
    }

    fn find_token(&self, response: &Response, body: &Value) -> Option<Text> {
        let token = match (&self.token, &self.cookie) {
            (Some((place @ Place::Cookie(_), _)), _) => {
                Value::Text(csrf::cookie_as_token(&place.read(response)?.bytes()))
            }
            (Some((place, _)), _) => place.read(response)?,
            (None, Some(_)) => return None,
            (None, None) => match TOKEN_FIELDS.iter().find_map(|name| find(body, name)) {
                Some(field) => field.clone(),
                None => Value::Text(response.header("authorization")?.clone()),
            },
        };
        if matches!(token, Value::Map(_) | Value::List(_)) {
            return None;
        }
        let token = Text::from(token.bytes().trim_ascii());
        // A line break in the token would end the header that carries it.
        (!token.is_empty() && !token.iter().any(u8::is_ascii_control)).then_some(token)
    }

    pub fn read(&self, response: &Response, url: &str, secrets: &Secrets) -> Result<Grant, Error> {
        let body = place::body_of(response);
        let cookies: Vec<Cookie> =
            place::set_cookies(response).filter(|cookie| !cookie.value().is_empty()).collect();
        let token = self.find_token(response, &body);
        let accepts_any_cookie = self.cookie.as_deref() == Some("*");
        let is_named = |cookie: &Cookie| self.cookie.as_deref() == Some(cookie.name());

        let wanted = match (&self.token, &self.cookie) {
            (Some((_, text)), _) if token.is_none() => Some(format!("`{text}`")),
            (_, Some(name)) if !accepts_any_cookie && !cookies.iter().any(is_named) => {
                Some(format!("cookie `{name}`"))
            }
            _ => (token.is_none() && cookies.is_empty()).then(|| "token or cookie".into()),
        };
        if let Some(wanted) = wanted {
            let found = secrets.excerpt(describe_names(response, &body, &cookies).as_bytes());
            return Err(Error::NoToken { url: url.into(), wanted, found, fix: self.fix.into() });
        }

        // Expiry times use the service's clock, but its `Date` header is truncated to the second.
        let now_ms = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64);
        let date = response.header("date").and_then(|date| time::parse(&Value::Text(date.clone())));
        let now_ms = date.map_or(now_ms, |date| now_ms.clamp(date, date + 999));
        let mut lifetimes = vec![
            find(&body, "expiresin").and_then(seconds),
            find(&body, "expiresat").and_then(|end| until(end, now_ms)),
        ];
        let mut credentials = Vec::new();
        if let Some(token) = &token {
            secrets.add_header(token);
            let bare = token.strip_prefix(self.prefix.as_bytes()).unwrap_or(token);
            let carried = [self.prefix.as_bytes(), bare, self.suffix.as_bytes()].concat();
            self.carrier.hold_secret(&carried, secrets);
            credentials.push((self.carrier.clone(), Value::text(carried)));
            lifetimes.push(jwt_lifetime(bare, now_ms));
        }
        for cookie in &cookies {
            if is_named(cookie) || cookie.value().len() >= SHORTEST_SECRET_COOKIE {
                secrets.add(cookie.value().as_bytes());
            }
            Place::Cookie(cookie.name().into()).hold_secret(cookie.value().as_bytes(), secrets);
            if is_named(cookie) || (accepts_any_cookie || self.cookie.is_none()) && token.is_none() {
                lifetimes.extend([
                    cookie_lifetime(cookie, now_ms),
                    jwt_lifetime(cookie.value().as_bytes(), now_ms),
                ]);
            }
            credentials.push((Place::Cookie(cookie.name().into()), Value::text(cookie.value())));
        }
        Ok(Grant {
            credentials,
            form_field: None,
            lifetime: self.lifetime.or(lifetimes.into_iter().flatten().min()),
        })
    }
}

/// Returns the first scalar under this key, at any depth.
fn find<'a>(body: &'a Value, wanted: &str) -> Option<&'a Value> {
    let mut found = None;
    body.walk(|node, place| {
        if place.key.is_some_and(|key| squashed(key) == wanted)
            && !matches!(node, Value::Map(_) | Value::List(_))
        {
            found = found.or(Some(node));
        }
        Descend::Yes
    });
    found
}

/// Lists the field, header and cookie names in a response, without any of their values.
fn describe_names(response: &Response, body: &Value, cookies: &[Cookie]) -> String {
    let mut names = vec![format!("status {}", response.status)];
    let headers = response.headers.iter().map(|(name, _)| name.to_string().to_ascii_lowercase());
    let relevant = headers.filter(|name| ["token", "auth", "session"].iter().any(|word| name.contains(word)));
    names.extend(relevant.map(|name| format!("`header.{name}`")));
    body.walk(|node, _| {
        names.extend(node.children().filter_map(|(key, _)| key).map(|key| format!("`{key}`")));
        if matches!(node, Value::Encoded(_)) && !std::ptr::eq(node, body) {
            Descend::No
        } else {
            Descend::Yes
        }
    });
    names.extend(cookies.iter().map(|cookie| format!("cookie `{}`", cookie.name())));
    names.join(", ")
}

fn seconds(value: &Value) -> Option<Duration> {
    Duration::try_from_secs_f64(value.to_text().as_str()?.parse().ok()?)
        .ok()
        .filter(|length| !length.is_zero())
}

fn until(end: &Value, now_ms: i64) -> Option<Duration> {
    u64::try_from(time::parse(end)? - now_ms).ok().map(Duration::from_millis)
}

fn jwt_lifetime(token: &[u8], now_ms: i64) -> Option<Duration> {
    until(Codec::Jwt.infer(token)?.field("claims")?.field("exp")?, now_ms)
}

fn cookie_lifetime(cookie: &Cookie, now_ms: i64) -> Option<Duration> {
    if let Some(age) = cookie.max_age().filter(|age| age.is_positive()) {
        return Some(age.unsigned_abs());
    }
    let end_ms = cookie.expires_datetime()?.unix_timestamp() * 1000;
    u64::try_from(end_ms - now_ms).ok().map(Duration::from_millis)
}
