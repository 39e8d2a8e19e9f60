//! The broker's address and our credentials for it. The credentials leave this module only to go to the broker.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};

use async_nats::jetstream::context::GetStreamErrorKind;
use async_nats::{Client, ConnectErrorKind, ConnectOptions};
use percent_encoding::percent_decode_str;
use tokio::runtime::Builder;
use url::Url;

use crate::error::Error;
use crate::stream::Topic;

const MAX_NAME: usize = 64;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

const CREDENTIALS_FIX: &str = "Give --cluster-credentials, or set SPANFUZZ_CLUSTER_TOKEN, or SPANFUZZ_CLUSTER_USER and \
                           SPANFUZZ_CLUSTER_PASSWORD.";
const JETSTREAM_FIX: &str = "Start nats-server with -js, and enable JetStream for the account.";
const CERTIFICATE_FIX: &str =
    "Give --cluster-ca the CA that signed its certificate, and use a host name from that certificate.";

/// The cluster settings as the user gave them, before they are checked.
#[derive(Clone, Default)]
pub struct BrokerSettings {
    pub cluster: Option<String>,
    pub campaign: Option<String>,
    pub ca: Option<PathBuf>,
    pub credentials: Option<PathBuf>,
}

/// Everything needed to join a campaign on a broker. It displays as the broker's addresses.
#[derive(Clone)]
pub struct BrokerAccess {
    /// The URLs, with any user and password removed.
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

impl BrokerSettings {
    /// Returns `None` if no cluster is configured.
    pub fn check(self) -> Result<Option<BrokerAccess>, Error> {
        let invalid = |text: &str| Err(Error::Setting(text.into()));
        let (urls, campaign) = match (self.cluster, self.campaign) {
            (None, None) => return Ok(None),
            (None, Some(_)) => return invalid("--campaign needs a broker\nGive --cluster nats://HOST:4222."),
            (Some(_), None) => return invalid("--cluster needs --campaign\nGive every node the same name."),
            (Some(urls), Some(campaign)) => (urls, campaign),
        };
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        if !(1..=MAX_NAME).contains(&campaign.len()) || !campaign.chars().all(is_plain) {
            return invalid(&format!(
                "invalid --campaign: expected 1 to {MAX_NAME} letters, digits, `-` and `_`"
            ));
        }
        // The message leaves out the value, because it may contain a password.
        let Some(servers) = urls.split(',').map(parse_server).collect::<Option<Vec<_>>>() else {
            return invalid(
                "invalid --cluster: expected nats://HOST:PORT or tls://HOST:PORT\n\
                 In a password, percent-encode the characters `/?#,%`.",
            );
        };
        for path in self.ca.iter().chain(&self.credentials) {
            read(path)?;
        }
        let (servers, logins): (_, Vec<_>) = servers.into_iter().unzip();
        let login = logins.into_iter().flatten().next().or_else(login_from_environment);
        Ok(Some(BrokerAccess { servers, campaign, ca: self.ca, credentials: self.credentials, login }))
    }
}

fn parse_server(text: &str) -> Option<(String, Option<Login>)> {
    let scheme = if text.contains("://") { "" } else { "nats://" };
    let url = Url::parse(&format!("{scheme}{}", text.trim())).ok()?;
    let is_bare = ["", "/"].contains(&url.path()) && url.query().or(url.fragment()).is_none();
    if !is_bare || !["nats", "tls"].contains(&url.scheme()) {
        return None;
    }
    let host = url.host_str()?;
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = match (url.username(), url.password()) {
        ("", None) => None,
        (token, None) => Some(Login::Token(decoded(token))),
        (user, Some(password)) => Some(Login::Password { user: decoded(user), password: decoded(password) }),
    };
    Some((format!("{}://{host}:{}", url.scheme(), url.port().unwrap_or(4222)), login))
}

fn login_from_environment() -> Option<Login> {
    let get = |name| env::var(format!("SPANFUZZ_CLUSTER_{name}")).ok().filter(|value| !value.is_empty());
    let password =
        get("USER").map(|user| Login::Password { user, password: get("PASSWORD").unwrap_or_default() });
    password.or(get("TOKEN").map(Login::Token))
}

fn read(path: &Path) -> Result<String, Error> {
    spanfuzz_files::read_text(path)
        .map_err(|error| Error::Setting(format!("cannot read {}: {error}", path.display())))
}

impl BrokerAccess {
    pub fn campaign(&self) -> &str {
        &self.campaign
    }

    /// Checks that the broker is usable, and returns whether it has the campaign. No thread outlives the call.
    pub fn probe(&self) -> Result<bool, Error> {
        let runtime = Builder::new_current_thread().enable_all().build();
        runtime.map_err(|error| self.unreachable(error))?.block_on(async {
            let client = self.connect().await?;
            if !client.server_info().jetstream {
                return Err(self.unusable("it has no JetStream", JETSTREAM_FIX));
            }
            Topic::Messages.exists(&client, &self.campaign).await.map_err(|error| match error.kind() {
                GetStreamErrorKind::JetStream(cause) => self.unusable(cause, JETSTREAM_FIX),
                _ => self.unreachable(error),
            })
        })
    }

    /// The certificate and credential files are read on each call, so they can be renewed during a run.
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
        // Credentials go only to the servers that the user named, never to those that a server advertises.
        let options = options.name("spanfuzz").ignore_discovered_servers().max_reconnects(1);
        options.connection_timeout(CONNECT_TIMEOUT).connect(&self.servers).await.map_err(|error| {
            let why = error.to_string();
            match error.kind() {
                ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                    self.unusable("it rejected the credentials", CREDENTIALS_FIX)
                }
                ConnectErrorKind::Tls | ConnectErrorKind::Configuration => {
                    self.unusable(why, CERTIFICATE_FIX)
                }
                _ if why.contains("certificate") => self.unusable(why, CERTIFICATE_FIX),
                _ => self.unreachable(why),
            }
        })
    }

    pub fn unreachable(&self, why: impl ToString) -> Error {
        Error::Unreachable { broker: self.to_string(), why: why.to_string() }
    }

    fn unusable(&self, why: impl ToString, fix: &'static str) -> Error {
        Error::Unusable { broker: self.to_string(), why: why.to_string(), fix }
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

impl fmt::Display for BrokerAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.servers.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(cluster: &str, campaign: &str) -> Result<BrokerAccess, Error> {
        let settings = BrokerSettings {
            cluster: Some(cluster.into()),
            campaign: Some(campaign.into()),
            ..BrokerSettings::default()
        };
        settings.check().map(Option::unwrap)
    }

    #[test]
    fn credentials_are_taken_out_of_the_address() {
        let access = check("tls://ada:s%2Fcret@one.test, two.test:5222", "nightly").unwrap();
        assert_eq!(access.to_string(), "tls://one.test:4222,nats://two.test:5222");
        assert!(access.login == Some(Login::Password { user: "ada".into(), password: "s/cret".into() }));
        assert!(check("nats://t0ken@[::1]:1", "a").unwrap().login == Some(Login::Token("t0ken".into())));
    }

    #[test]
    fn an_invalid_setting_is_rejected_without_echoing_its_password() {
        for url in ["http://ada:hunter2@a.test", "nats://ada:1/hunter2@a.test", "nats://ada:hunter2@", ""] {
            assert!(!check(url, "a").err().unwrap().to_string().contains("hunter2"));
        }
        for name in ["", "a.b", "a b", "*", ">", &"a".repeat(MAX_NAME + 1)] {
            assert!(check("a.test", name).is_err(), "{name}");
        }
    }
}
