//! Web Fuzzing Commons auth files, in YAML or JSON. A user of one becomes the `[auth]` table that says the same.
//!
//! Such a file may come from elsewhere. It reads nothing from the environment, and a login in it goes to another
//! host than the target only if `hosts` has that one. No error quotes a value that may be secret.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use spanfuzz_ir::Value;
use url::{Position, Url};

use crate::{Auth, Error, Login};

const MAX_SIZE: u64 = 1 << 20;
const MAX_NAMED: usize = 10;

/// The letters by which a misspelt key is known. No key is shorter.
const TELLING: usize = 4;

impl Auth {
    /// The same with its `file` read. What the table says itself wins over the file. `second` is left as it is.
    pub fn resolved(&self, folder: &Path, target: &Url) -> Result<Self, Error> {
        let mut auth = self.clone();
        let Some(path) = auth.file.take().map(|file| folder.join(file)) else {
            let why = "it chooses among the users of a file\nGive that as `file`.";
            return if self.user.is_some() { Err(Error::config("auth.user", why)) } else { Ok(auth) };
        };
        let refuse = |why| Error::config(path.display().to_string(), why);
        let document = read(&path).map_err(refuse)?;
        let user = choose(&document, auth.user.take().as_deref()).map_err(refuse)?;
        auth.take_from(&user, target).map_err(refuse)?;
        Ok(auth)
    }

    fn take_from(&mut self, user: &Part, target: &Url) -> Result<(), String> {
        user.check_keys("name requireMockHandling fixedHeaders loginEndpointAuth createUsers")?;
        if user.get("createUsers").is_some() {
            return Err(
                "spanfuzz does not follow `createUsers`\nMake the user first, and give its login.".into()
            );
        }
        let own: Vec<_> = self.headers.keys().map(|name| name.to_ascii_lowercase()).collect();
        let fixed = user.headers("fixedHeaders")?;
        self.headers.extend(fixed.into_iter().filter(|(name, _)| !own.contains(&name.to_ascii_lowercase())));
        let has_own_login = self.login.is_some() || self.oauth2.is_some() || self.command.is_some();
        let Some(endpoint) = user.get("loginEndpointAuth").filter(|_| !has_own_login) else { return Ok(()) };
        endpoint.check_keys(
            "endpoint externalEndpointURL payloadRaw payloadUserPwd headers verb contentType token expectCookies",
        )?;
        let mut login = Login {
            url: address(&endpoint, target, &self.hosts)?,
            method: endpoint.text("verb")?,
            headers: endpoint.headers("headers")?,
            body: endpoint.text("payloadRaw")?,
            ..Login::default()
        };
        let media_type = endpoint.text("contentType")?;
        if let Some(payload) = endpoint.get("payloadUserPwd").filter(|_| login.body.is_none()) {
            payload.check_keys("username password usernameField passwordField")?;
            let password = (payload.required("passwordField")?, payload.required("password")?);
            let fields =
                [(payload.required("usernameField")?, payload.required("username")?), password.clone()];
            match media_type.as_deref().map(str::to_ascii_lowercase) {
                Some(kind) if kind.contains("x-www-form-urlencoded") => login.form = Some(fields.into()),
                Some(kind) if kind.contains("json") => login.json = Some(fields.into_iter().collect()),
                _ => return Err("`payloadUserPwd` needs a `contentType` of JSON or of a form".into()),
            }
            self.fields.entry(password.0).or_insert(password.1);
        }
        login.headers.extend(media_type.map(|kind| ("Content-Type".into(), kind)));
        let expects_cookies =
            endpoint.text("expectCookies")?.is_some_and(|word| word.eq_ignore_ascii_case("true"));
        login.cookie = expects_cookies.then(|| "*".into());
        if let Some(token) = endpoint.get("token") {
            carry(&token, &mut login)?;
        }
        self.login = Some(login);
        Ok(())
    }
}

fn read(path: &Path) -> Result<Value, String> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes));
    if file.map_err(|error| format!("cannot read it: {error}"))? as u64 > MAX_SIZE {
        return Err(format!("it is over {MAX_SIZE} bytes"));
    }
    let text = spanfuzz_files::decode_text(&bytes).map_err(|error| error.to_string())?;
    spanfuzz_ir::yaml::parse(&text)
        .map_err(|error| error.line.map_or(error.to_string(), |line| format!("line {line}: {error}")))
}

/// The user of that name, or the first.
fn choose<'a>(document: &'a Value, name: Option<&str>) -> Result<Part<'a>, String> {
    let users = match document.field("auth") {
        Some(Value::List(users)) if !users.is_empty() => users,
        _ => return Err("it has no list of users under `auth`\nGive a Web Fuzzing Commons auth file.".into()),
    };
    let name_of = |user: &Value| user.field("name").map(|name| name.to_text().to_string());
    let Some(user) = users.iter().find(|user| name.is_none() || name_of(user).as_deref() == name) else {
        let names: Vec<_> = users.iter().filter_map(name_of).take(MAX_NAMED).collect();
        return Err(format!("it has no user `{}`\nIt has: {}.", name.unwrap_or_default(), names.join(", ")));
    };
    let template = document.field("authTemplate").filter(|template| **template != Value::Null);
    Ok(Part { name: "auth", layers: [user].into_iter().chain(template).collect() })
}

fn address(endpoint: &Part, target: &Url, hosts: &[String]) -> Result<String, String> {
    // A user's own address wins over the template's, under whichever key.
    let given = endpoint.layers.iter().find_map(|layer| {
        let own = Part { layers: vec![layer], ..*endpoint };
        ["endpoint", "externalEndpointURL"].iter().find_map(|key| own.text(key).transpose())
    });
    let text =
        given.ok_or("`loginEndpointAuth` has no `endpoint` or `externalEndpointURL`")??.trim().to_owned();
    if text.starts_with('/') {
        return Ok(text);
    }
    let url = Url::parse(&text).ok().filter(Url::has_host);
    let url = url.ok_or("the login's address is neither a path such as /login nor a whole URL")?;
    let host = &url[Position::BeforeHost..Position::AfterPort];
    // Read with the login's scheme, so that a port which is that scheme's own may be given or not.
    let allows = |given: &String| {
        let whole = if given.contains("://") { given.clone() } else { format!("{}://{given}", url.scheme()) };
        Url::parse(&whole).is_ok_and(|given| given.origin() == url.origin())
    };
    if url.origin() == target.origin() || hosts.iter().any(allows) {
        return Ok(url.into());
    }
    Err(format!(
        "its login is at {host}, which is not the target\nTo send it there, add hosts = [\"{host}\"] beside `file`."
    ))
}

/// Where the token is found, and how steps carry it. The last three keys are those of the first drafts.
fn carry(token: &Part, login: &mut Login) -> Result<(), String> {
    token.check_keys(
        "extractFrom extractSelector sendIn sendName sendTemplate extractFromField httpHeaderName headerPrefix",
    )?;
    let either = |key, older| token.text(older)?.map_or_else(|| token.required(key), Ok);
    let (selector, name) =
        (either("extractSelector", "extractFromField")?, either("sendName", "httpHeaderName")?);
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
    let (prefix, suffix) = template.split_once("{token}").ok_or("`sendTemplate` has no {token} in it")?;
    (login.prefix, login.suffix) = (Some(prefix.into()), Some(suffix.into()));
    Ok(())
}

/// A part of a user, over the same part of the template.
struct Part<'a> {
    name: &'static str,
    /// Never empty.
    layers: Vec<&'a Value>,
}

impl Part<'_> {
    fn get(&self, name: &'static str) -> Option<Self> {
        let values = self.layers.iter().filter_map(|layer| layer.field(name));
        let layers: Vec<_> = values.filter(|value| **value != Value::Null).collect();
        (!layers.is_empty()).then_some(Self { name, layers })
    }

    /// As a setting in which `${` is plain text.
    fn text(&self, key: &'static str) -> Result<Option<String>, String> {
        match self.get(key).map(|part| part.layers[0]) {
            Some(Value::List(_) | Value::Map(_)) => Err(format!("`{key}` must be text\nPut it in quotes.")),
            value => Ok(value.map(|value| value.to_text().to_string().replace("${", "$${"))),
        }
    }

    fn required(&self, key: &'static str) -> Result<String, String> {
        self.text(key)?.ok_or_else(|| format!("`{}` lacks `{key}`", self.name))
    }

    fn headers(&self, name: &'static str) -> Result<BTreeMap<String, String>, String> {
        let Some(part) = self.get(name) else { return Ok(BTreeMap::new()) };
        let Value::List(headers) = part.layers[0] else { return Err(format!("`{name}` must be a list")) };
        let mut all = BTreeMap::<String, String>::new();
        for header in headers.iter().map(|header| Part { name, layers: vec![header] }) {
            let (name, value) = (header.required("name")?, header.required("value")?);
            let separator = if name.eq_ignore_ascii_case("cookie") { "; " } else { ", " };
            let joined = all.entry(name.trim().into()).or_default();
            joined.extend([if joined.is_empty() { "" } else { separator }, value.trim()]);
        }
        Ok(all)
    }

    /// The format allows keys of one's own. But a misspelt one would make a run with no login, so a key is refused
    /// if it starts as one does that is missing.
    fn check_keys(&self, known: &'static str) -> Result<(), String> {
        let missing = || known.split(' ').filter(|known| self.get(known).is_none());
        for layer in &self.layers {
            let Value::Map(entries) = layer else { return Err(format!("`{}` must hold keys", self.name)) };
            for (key, _) in entries.iter().filter(|(key, _)| known.split(' ').all(|known| key != known)) {
                let is_like = |meant: &&str| {
                    key.get(..TELLING)
                        .is_some_and(|start| start.eq_ignore_ascii_case(&meant.as_bytes()[..TELLING]))
                };
                if let Some(meant) = missing().find(is_like) {
                    // A slip in the syntax can make a key of a value.
                    let word: String =
                        key.to_string().chars().take_while(char::is_ascii_alphabetic).collect();
                    return Err(format!("`{word}` is no key of `{}`\nIs it `{meant}`?", self.name));
                }
            }
        }
        Ok(())
    }
}
