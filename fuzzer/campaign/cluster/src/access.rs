//! Where the broker is, and who we are to it. Credentials leave this file only on their way to the broker.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt, fs};

use async_nats::jetstream::context::GetStreamErrorKind;
use async_nats::{Client, ConnectErrorKind, ConnectOptions};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::Error;
use crate::stream::Topic;

const MAX_NAME: usize = 64;
const CONNECTING: Duration = Duration::from_secs(5);

const CREDENTIALS: &str = "Give --cluster-credentials, or set SPANFUZZ_CLUSTER_TOKEN, or SPANFUZZ_CLUSTER_USER and \
                           SPANFUZZ_CLUSTER_PASSWORD.";
const JETSTREAM: &str = "Start nats-server with -js, and enable JetStream for the account.";
const TRUST: &str =
    "Give --cluster-ca the authority that signed its certificate, and use a name that it holds.";

/// The settings, as the user gave them.
#[derive(Clone, Default)]
pub struct Given {
    pub cluster: Option<String>,
    pub campaign: Option<String>,
    pub ca: Option<PathBuf>,
    pub credentials: Option<PathBuf>,
}

/// A campaign on a broker. It is shown as the broker's addresses.
#[derive(Clone)]
pub struct Access {
    /// Without user and password.
    servers: Vec<String>,
    campaign: String,
    ca: Option<PathBuf>,
    credentials: Option<PathBuf>,
    login: Option<Login>,
}

#[derive(Clone, PartialEq)]
enum Login {
    Token(String),
    Password { user: String, password: String },
}

impl Given {
    /// Nothing, for a box that works alone.
    pub fn check(self) -> Result<Option<Access>, Error> {
        let wrong = |text: &str| Err(Error::Setting(text.into()));
        let (urls, campaign) = match (self.cluster, self.campaign) {
            (None, None) => return Ok(None),
            (None, Some(_)) => return wrong("--campaign needs a broker\nGive --cluster nats://HOST:4222."),
            (Some(_), None) => return wrong("--cluster needs --campaign\nGive every box the same name."),
            (Some(urls), Some(campaign)) => (urls, campaign),
        };
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        if !(1..=MAX_NAME).contains(&campaign.len()) || !campaign.chars().all(is_plain) {
            return wrong(&format!("--campaign must be 1 to {MAX_NAME} letters, digits, `-` and `_`"));
        }
        // The text is not repeated, since a password may be what is wrong with it.
        let Some(servers) = urls.split(',').map(server).collect::<Option<Vec<_>>>() else {
            return wrong(
                "--cluster is no address of a NATS server\n\
                 Give nats://HOST:PORT or tls://HOST:PORT. In a password, write `/?#,%` percent-encoded.",
            );
        };
        for path in self.ca.iter().chain(&self.credentials) {
            read(path)?;
        }
        let (servers, logins): (_, Vec<_>) = servers.into_iter().unzip();
        let login = logins.into_iter().flatten().next().or_else(login_of_environment);
        Ok(Some(Access { servers, campaign, ca: self.ca, credentials: self.credentials, login }))
    }
}

fn server(text: &str) -> Option<(String, Option<Login>)> {
    let scheme = if text.contains("://") { "" } else { "nats://" };
    let url = Url::parse(&format!("{scheme}{}", text.trim())).ok()?;
    let is_bare = ["", "/"].contains(&url.path()) && url.query().or(url.fragment()).is_none();
    let host = url.host_str().filter(|_| is_bare && ["nats", "tls"].contains(&url.scheme()))?;
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = match (url.username(), url.password()) {
        ("", None) => None,
        (token, None) => Some(Login::Token(decoded(token))),
        (user, Some(password)) => Some(Login::Password { user: decoded(user), password: decoded(password) }),
    };
    Some((format!("{}://{host}:{}", url.scheme(), url.port().unwrap_or(4222)), login))
}

fn login_of_environment() -> Option<Login> {
    let get = |name| env::var(format!("SPANFUZZ_CLUSTER_{name}")).ok().filter(|value| !value.is_empty());
    let password =
        get("USER").map(|user| Login::Password { user, password: get("PASSWORD").unwrap_or_default() });
    password.or(get("TOKEN").map(Login::Token))
}

fn read(path: &Path) -> Result<String, Error> {
    fs::read_to_string(path)
        .map_err(|error| Error::Setting(format!("cannot read {}: {error}", path.display())))
}

impl Access {
    pub fn campaign(&self) -> &str {
        &self.campaign
    }

    /// Sees that the broker can be used, and returns whether it has the campaign. No thread outlives the call.
    pub fn probe(&self) -> Result<bool, Error> {
        crate::runtime().map_err(|error| self.unreachable(error))?.block_on(async {
            let client = self.connect().await?;
            if !client.server_info().jetstream {
                return Err(self.refused("it has no JetStream", JETSTREAM));
            }
            Topic::ClusterMessage.exists(&client, self).await.map_err(|error| match error.kind() {
                GetStreamErrorKind::JetStream(refusal) => self.refused(refusal, JETSTREAM),
                _ => self.unreachable(error),
            })
        })
    }

    /// Files are read anew each time, so that they can be renewed during a run.
    pub async fn connect(&self) -> Result<Client, Error> {
        let mut options = match self.login.clone() {
            None => ConnectOptions::new(),
            Some(Login::Token(token)) => ConnectOptions::with_token(token),
            Some(Login::Password { user, password }) => {
                ConnectOptions::with_user_and_password(user, password)
            }
        };
        if let Some(path) = &self.ca {
            options = options.add_root_certificates(path.clone()).require_tls(true);
        }
        if let Some(path) = &self.credentials {
            options = with_credentials(options, path)?;
        }
        // Credentials go only to the servers that the user named, and not to those that a server names.
        let options = options.name("spanfuzz").ignore_discovered_servers().max_reconnects(1);
        options.connection_timeout(CONNECTING).connect(&self.servers).await.map_err(|error| {
            let why = error.to_string();
            match error.kind() {
                ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                    self.refused("it refuses the credentials", CREDENTIALS)
                }
                ConnectErrorKind::Tls | ConnectErrorKind::Configuration => self.refused(why, TRUST),
                _ if why.contains("certificate") => self.refused(why, TRUST),
                _ => self.unreachable(why),
            }
        })
    }

    pub fn unreachable(&self, why: impl ToString) -> Error {
        Error::Unreachable { broker: self.to_string(), why: why.to_string() }
    }

    pub(crate) fn refused(&self, why: impl ToString, fix: &'static str) -> Error {
        Error::Refused { broker: self.to_string(), why: why.to_string(), fix }
    }
}

fn with_credentials(options: ConnectOptions, path: &Path) -> Result<ConnectOptions, Error> {
    let text = read(path)?;
    if text.contains("BEGIN CERTIFICATE") {
        return Ok(options.add_client_certificate(path.into(), path.into()).require_tls(true));
    }
    if let Some(seed) = text.split_whitespace().next().filter(|word| word.starts_with("SU")) {
        return Ok(options.nkey(seed.into()));
    }
    options.credentials(&text).map_err(|_| {
        Error::Setting(format!(
            "{} holds no NATS credentials\nGive a .creds file, an NKey seed, or a certificate with its key as PEM.",
            path.display()
        ))
    })
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.servers.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(cluster: &str, campaign: &str) -> Result<Access, Error> {
        let given =
            Given { cluster: Some(cluster.into()), campaign: Some(campaign.into()), ..Given::default() };
        given.check().map(Option::unwrap)
    }

    #[test]
    fn credentials_are_taken_out_of_the_address() {
        let access = check("tls://ada:s%2Fcret@one.test, two.test:5222", "nightly").unwrap();
        assert_eq!(access.to_string(), "tls://one.test:4222,nats://two.test:5222");
        assert!(access.login == Some(Login::Password { user: "ada".into(), password: "s/cret".into() }));
        assert!(check("nats://t0ken@[::1]:1", "a").unwrap().login == Some(Login::Token("t0ken".into())));
    }

    #[test]
    fn what_is_wrong_is_refused_without_being_repeated() {
        for url in ["http://ada:hunter2@a.test", "nats://ada:1/hunter2@a.test", "nats://ada:hunter2@", ""] {
            assert!(!check(url, "a").err().unwrap().to_string().contains("hunter2"));
        }
        for name in ["", "a.b", "a b", "*", ">", &"a".repeat(MAX_NAME + 1)] {
            assert!(check("a.test", name).is_err(), "{name}");
        }
    }
}
