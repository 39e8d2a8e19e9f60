//! The `[auth]` and `[[rules]]` tables of `spanfuzz.toml`, as they are written.
//!
//! Any text in them may be a secret, so `Debug` shows none of it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Default)]
pub struct Config {
    pub auth: Auth,
    pub rules: Vec<Rule>,
    /// Lines such as `X-API-Key: abc`, from `--header`.
    pub headers: Vec<String>,
    /// The folder that the paths of scripts and auth files are relative to. A token command also runs there.
    pub folder: PathBuf,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    pub headers: BTreeMap<String, String>,
    pub cookies: BTreeMap<String, String>,
    pub query: BTreeMap<String, String>,
    /// Values for fields that the seeds have masked, such as the password of a recorded login.
    pub fields: BTreeMap<String, String>,
    pub basic: Option<Basic>,
    pub login: Option<Login>,
    pub oauth2: Option<OAuth2>,
    pub command: Option<TokenCommand>,
    /// A Web Fuzzing Commons auth file, and the name of a user in it.
    pub file: Option<PathBuf>,
    pub user: Option<String>,
    /// The hosts, other than the target, that a login from that file may be sent to.
    pub hosts: Vec<String>,
    /// Another user, who should have no access to the objects that this user creates.
    pub second: Option<Box<Auth>>,
}

impl Auth {
    /// Whether the first user has no credentials.
    pub fn is_empty(&self) -> bool {
        [&self.headers, &self.cookies, &self.query, &self.fields].iter().all(|fixed| fixed.is_empty())
            && !(self.has_login() || self.basic.is_some() || self.file.is_some())
    }

    pub(crate) fn has_login(&self) -> bool {
        self.login.is_some() || self.oauth2.is_some() || self.command.is_some()
    }

    /// Returns the settings of the second user. A `user` without a `file` is looked up in the first user's file.
    pub(crate) fn second_user(&self) -> Option<Self> {
        let mut second = *self.second.clone()?;
        if second.user.is_some() && second.file.is_none() {
            second.file.clone_from(&self.file);
            second.hosts.extend_from_slice(&self.hosts);
        }
        Some(second)
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Basic {
    pub user: String,
    pub password: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Login {
    /// A path on the target, or a whole URL.
    pub url: String,
    pub method: Option<String>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    pub json: Option<serde_json::Value>,
    pub form: Option<BTreeMap<String, String>>,
    pub body: Option<String>,
    /// The place of the token in the response.
    pub token: Option<String>,
    /// The cookie that the response must set, or `*` for any.
    pub cookie: Option<String>,
    /// The header or query parameter that carries the token, and the text before and after the token.
    pub header: Option<String>,
    pub query: Option<String>,
    pub prefix: Option<String>,
    pub suffix: Option<String>,
    /// How long a login is valid. This overrides any lifetime in the response.
    pub lifetime: Option<String>,
    /// The page or endpoint that hands out a CSRF token, if that is not `url` itself.
    pub csrf_url: Option<String>,
    /// The header that carries the CSRF token, if it has an unusual name.
    pub csrf_header: Option<String>,
}

/// A shell command that prints a token. The last four keys are those of a [`Login`].
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenCommand {
    pub run: String,
    pub timeout: Option<String>,
    pub token: Option<String>,
    pub header: Option<String>,
    pub prefix: Option<String>,
    pub lifetime: Option<String>,
}

/// The client credentials grant.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth2 {
    pub url: String,
    pub client_id: String,
    pub client_secret: String,
    pub scope: Option<String>,
    /// More fields for the token request, such as `audience`.
    #[serde(default)]
    pub form: BTreeMap<String, String>,
    #[serde(default)]
    pub client_auth: ClientAuth,
}

/// How the client's ID and secret reach the token endpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ClientAuth {
    #[default]
    Basic,
    Body,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// An operation pattern. Without one, the rule applies to every step.
    pub operation: Option<String>,
    pub skip: bool,
    /// The values to set, keyed by their place in the request.
    pub set: serde_json::Map<String, serde_json::Value>,
    /// The places in the response to save, keyed by their name in the context.
    pub save: BTreeMap<String, String>,
    pub before: Option<String>,
    pub before_file: Option<PathBuf>,
    pub after: Option<String>,
    pub after_file: Option<PathBuf>,
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("auth", &self.auth).field("rules", &self.rules).finish_non_exhaustive()
    }
}

impl fmt::Debug for Auth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Auth").field("headers", &self.headers.keys()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rule").field("operation", &self.operation).finish_non_exhaustive()
    }
}
