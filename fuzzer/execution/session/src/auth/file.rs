//! Reads Web Fuzzing Commons auth files, in YAML or JSON. A user in such a file is converted to the equivalent
//! `[auth]` table.
//!
//! The file may come from a third party. It therefore cannot read the environment, and its login is sent to a host
//! other than the target only if `hosts` lists that host. No error quotes a value that may be secret.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use spanfuzz_ir::Value;
use url::{Position, Url};

use crate::{Auth, Error, Login};

const MAX_SIZE: u64 = 1 << 20;
const MAX_LISTED_USERS: usize = 10;

/// A misspelt key is recognised by this many leading letters. No known key is shorter.
const KEY_PREFIX_LENGTH: usize = 4;

impl Auth {
    /// Returns these settings merged with their `file`. The table takes precedence over the file. `second` is left
    /// unchanged.
    pub fn resolved(&self, folder: &Path, target: &Url) -> Result<Self, Error> {
        let mut auth = self.clone();
        let Some(path) = auth.file.take().map(|file| folder.join(file)) else {
            let why = "`user` selects a user from an auth file, but there is none\nSet `file` as well.";
            return if self.user.is_some() { Err(Error::config("auth.user", why)) } else { Ok(auth) };
        };
        let invalid = |why| Error::config(path.display().to_string(), why);
        let document = read(&path).map_err(invalid)?;
        let user = select_user(&document, auth.user.take().as_deref()).map_err(invalid)?;
        auth.merge_user(&user, target).map_err(invalid)?;
        Ok(auth)
    }

    fn merge_user(&mut self, user: &Section, target: &Url) -> Result<(), String> {
        user.check_keys("name requireMockHandling fixedHeaders loginEndpointAuth createUsers")?;
        if user.get("createUsers").is_some() {
            return Err(
                "`createUsers` is not supported\nCreate the user first, and configure its login.".into()
            );
        }
        let own: Vec<_> = self.headers.keys().map(|name| name.to_ascii_lowercase()).collect();
        let fixed = user.headers("fixedHeaders")?;
        self.headers.extend(fixed.into_iter().filter(|(name, _)| !own.contains(&name.to_ascii_lowercase())));
        if self.has_login() {
            return Ok(());
        }
        let Some(endpoint) = user.get("loginEndpointAuth") else { return Ok(()) };
        endpoint.check_keys(
            "endpoint externalEndpointURL payloadRaw payloadUserPwd headers verb contentType token expectCookies",
        )?;
        let mut login = Login {
            url: login_url(&endpoint, target, &self.hosts)?,
            method: endpoint.text("verb")?,
            headers: endpoint.headers("headers")?,
            body: endpoint.text("payloadRaw")?,
            ..Login::default()
        };
        let media_type = endpoint.text("contentType")?;
        if login.body.is_none()
            && let Some(payload) = endpoint.get("payloadUserPwd")
        {
            payload.check_keys("username password usernameField passwordField")?;
            let password_field = payload.required("passwordField")?;
            let password = payload.required("password")?;
            let fields = [
                (payload.required("usernameField")?, payload.required("username")?),
                (password_field.clone(), password.clone()),
            ];
            match media_type.as_deref().map(str::to_ascii_lowercase) {
                Some(kind) if kind.contains("x-www-form-urlencoded") => login.form = Some(fields.into()),
                Some(kind) if kind.contains("json") => login.json = Some(fields.into_iter().collect()),
                _ => return Err("`payloadUserPwd` needs a JSON or form `contentType`".into()),
            }
            self.fields.entry(password_field).or_insert(password);
        }
        if let Some(media_type) = media_type {
            login.headers.insert("Content-Type".into(), media_type);
        }
        let expects_cookies =
            endpoint.text("expectCookies")?.is_some_and(|word| word.eq_ignore_ascii_case("true"));
        login.cookie = expects_cookies.then(|| "*".into());
        if let Some(token) = endpoint.get("token") {
            read_token_settings(&token, &mut login)?;
        }
        self.login = Some(login);
        Ok(())
    }
}

fn read(path: &Path) -> Result<Value, String> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes));
    if file.map_err(|error| format!("cannot read the file: {error}"))? as u64 > MAX_SIZE {
        return Err(format!("the file is larger than {MAX_SIZE} bytes"));
    }
    let text = spanfuzz_files::decode_text(&bytes).map_err(|error| error.to_string())?;
    spanfuzz_ir::yaml::parse(&text)
        .map_err(|error| error.line.map_or(error.to_string(), |line| format!("line {line}: {error}")))
}

/// Returns the user with this name, or the first user if no name is given.
fn select_user<'a>(document: &'a Value, name: Option<&str>) -> Result<Section<'a>, String> {
    let users = match document.field("auth") {
        Some(Value::List(users)) if !users.is_empty() => users,
        _ => {
            return Err(
                "invalid auth file: expected a list of users under `auth`, as in Web Fuzzing Commons".into(),
            );
        }
    };
    let name_of = |user: &Value| user.field("name").map(|name| name.to_text().to_string());
    let Some(user) = users.iter().find(|user| name.is_none() || name_of(user).as_deref() == name) else {
        let names: Vec<_> = users.iter().filter_map(name_of).take(MAX_LISTED_USERS).collect();
        return Err(format!(
            "unknown user `{}`\nThe file has these users: {}.",
            name.unwrap_or_default(),
            names.join(", ")
        ));
    };
    let template = document.field("authTemplate").filter(|template| **template != Value::Null);
    Ok(Section { name: "auth", layers: [user].into_iter().chain(template).collect() })
}

fn login_url(endpoint: &Section, target: &Url, hosts: &[String]) -> Result<String, String> {
    // A user's own address takes precedence over the template's, whichever key each of them uses.
    let given = endpoint.layers.iter().find_map(|layer| {
        let own = Section { layers: vec![layer], ..*endpoint };
        ["endpoint", "externalEndpointURL"].iter().find_map(|key| own.text(key).transpose())
    });
    let text =
        given.ok_or("`loginEndpointAuth` has no `endpoint` or `externalEndpointURL`")??.trim().to_owned();
    if text.starts_with('/') {
        return Ok(text);
    }
    let url = Url::parse(&text).ok().filter(Url::has_host);
    let url = url.ok_or("invalid login address: expected a path such as /login, or a full URL")?;
    let host = &url[Position::BeforeHost..Position::AfterPort];
    // A host is parsed with the login's scheme, so that the scheme's default port is optional.
    let allows = |given: &String| {
        let whole = if given.contains("://") { given.clone() } else { format!("{}://{given}", url.scheme()) };
        Url::parse(&whole).is_ok_and(|given| given.origin() == url.origin())
    };
    if url.origin() == target.origin() || hosts.iter().any(allows) {
        return Ok(url.into());
    }
    Err(format!(
        "the login is at {host}, which is not the target\nTo send it there, add hosts = [\"{host}\"] beside `file`."
    ))
}

/// Reads where the token is found and how steps send it. The last three keys are from early drafts of the format.
fn read_token_settings(token: &Section, login: &mut Login) -> Result<(), String> {
    token.check_keys(
        "extractFrom extractSelector sendIn sendName sendTemplate extractFromField httpHeaderName headerPrefix",
    )?;
    let either = |key, older| token.text(older)?.map_or_else(|| token.required(key), Ok);
    let selector = either("extractSelector", "extractFromField")?;
    let name = either("sendName", "httpHeaderName")?;
    login.token = Some(match token.text("extractFrom")?.map(|word| word.to_ascii_lowercase()).as_deref() {
        Some("header") => format!("header.{selector}"),
        None | Some("body") if selector.is_empty() => "body".into(),
        None | Some("body") => format!("/{}", selector.strip_prefix('/').unwrap_or(&selector)),
        Some(_) => return Err("`extractFrom` must be `body` or `header`".into()),
    });
    match token.text("sendIn")?.map(|word| word.to_ascii_lowercase()).as_deref() {
        None | Some("header") => login.header = Some(name),
        Some("query") => login.query = Some(name),
        Some(_) => return Err("`sendIn` must be `header` or `query`".into()),
    }
    let older = format!("{}{{token}}", token.text("headerPrefix")?.unwrap_or_default());
    let template = token.text("sendTemplate")?.unwrap_or(older);
    let (prefix, suffix) = template.split_once("{token}").ok_or("`sendTemplate` must contain {token}")?;
    login.prefix = Some(prefix.into());
    login.suffix = Some(suffix.into());
    Ok(())
}

/// A section of a user's settings, layered over the same section of the template.
struct Section<'a> {
    name: &'static str,
    /// There is always at least one layer.
    layers: Vec<&'a Value>,
}

impl Section<'_> {
    fn get(&self, name: &'static str) -> Option<Self> {
        let values = self.layers.iter().filter_map(|layer| layer.field(name));
        let layers: Vec<_> = values.filter(|value| **value != Value::Null).collect();
        (!layers.is_empty()).then_some(Self { name, layers })
    }

    /// Returns a value as a template in which `${` is literal text.
    fn text(&self, key: &'static str) -> Result<Option<String>, String> {
        match self.get(key).map(|section| section.layers[0]) {
            Some(Value::List(_) | Value::Map(_)) => Err(format!("`{key}` must be text\nPut it in quotes.")),
            value => Ok(value.map(|value| value.to_text().to_string().replace("${", "$${"))),
        }
    }

    fn required(&self, key: &'static str) -> Result<String, String> {
        self.text(key)?.ok_or_else(|| format!("`{}` is missing `{key}`", self.name))
    }

    fn headers(&self, name: &'static str) -> Result<BTreeMap<String, String>, String> {
        let Some(section) = self.get(name) else { return Ok(BTreeMap::new()) };
        let Value::List(headers) = section.layers[0] else { return Err(format!("`{name}` must be a list")) };
        let mut all = BTreeMap::<String, String>::new();
        for header in headers.iter().map(|header| Section { name, layers: vec![header] }) {
            let (name, value) = (header.required("name")?, header.required("value")?);
            let separator = if name.eq_ignore_ascii_case("cookie") { "; " } else { ", " };
            let joined = all.entry(name.trim().into()).or_default();
            joined.extend([if joined.is_empty() { "" } else { separator }, value.trim()]);
        }
        Ok(all)
    }

    /// The format allows custom keys, but a misspelt key would silently start a run without a login. An unknown key is
    /// therefore rejected if it starts like a known key that is missing.
    fn check_keys(&self, known: &'static str) -> Result<(), String> {
        let missing = || known.split(' ').filter(|known| self.get(known).is_none());
        for layer in &self.layers {
            let Value::Map(entries) = layer else { return Err(format!("`{}` must be a map", self.name)) };
            for (key, _) in entries.iter().filter(|(key, _)| known.split(' ').all(|known| key != known)) {
                let is_like = |intended: &&str| {
                    key.get(..KEY_PREFIX_LENGTH).is_some_and(|start| {
                        start.eq_ignore_ascii_case(&intended.as_bytes()[..KEY_PREFIX_LENGTH])
                    })
                };
                if let Some(intended) = missing().find(is_like) {
                    // A syntax error can turn a secret value into a key, so only the first word is shown.
                    let word: String =
                        key.to_string().chars().take_while(char::is_ascii_alphabetic).collect();
                    return Err(format!(
                        "unknown key `{word}` in `{}`\nDid you mean `{intended}`?",
                        self.name
                    ));
                }
            }
        }
        Ok(())
    }
}
