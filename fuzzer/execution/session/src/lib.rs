//! What happens around each step: credentials go in, rules run, and secrets are kept out of what is stored.
//!
//! A session belongs to one thread, and is shared by all the sequences in flight there.

mod auth;
mod config;
mod error;
mod place;
mod rules;
mod secrets;
mod template;

use std::rc::Rc;
use std::sync::Arc;

use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Step, StepFlag};
use url::Url;

use crate::auth::Credentials;
pub use crate::config::{Auth, Basic, ClientAuth, Config, Login, OAuth2, Rule, TokenCommand};
pub use crate::error::Error;
use crate::rules::Rules;
use crate::secrets::Secrets;

pub struct Session {
    credentials: Credentials,
    second: Option<Credentials>,
    rules: Rules,
    secrets: Rc<Secrets>,
}

/// What one run of a sequence remembers from step to step.
#[derive(Default)]
pub struct Context {
    /// What rules have saved.
    saved: rhai::Map,
    /// The number of the login whose credentials the latest step carried.
    login: Option<u64>,
    /// What a rule had to say after a step. It keeps the next one from being sent.
    objection: Option<Error>,
}

impl Session {
    /// Checks the configuration, reads the environment and compiles the scripts. It sends nothing.
    pub fn new(config: &Config, target: &Url, tls: Arc<rustls::ClientConfig>) -> Result<Self, Error> {
        let secrets = Rc::new(Secrets::default());
        let credentials = Credentials::new(config, target, &tls, &secrets)?;
        let second = match config.auth.second_user() {
            None => None,
            Some(Auth { second: Some(_), .. }) => {
                return Err(Error::config(
                    "[auth.second]",
                    "it has a `second` of its own\nGive two users at most.",
                ));
            }
            Some(auth) => {
                // Any `--header` may be a credential of the first user's, so the second gets none.
                let config = Config { auth, folder: config.folder.clone(), ..Config::default() };
                Some(Credentials::new(&config, target, &tls, &secrets).map_err(Error::of_second_user)?)
            }
        };
        if second.is_some() && credentials.is_empty() {
            return Err(Error::config(
                "[auth.second]",
                "there is no first user\nGive a login or fixed credentials in [auth].",
            ));
        }
        Ok(Self { credentials, second, rules: Rules::new(config, &secrets)?, secrets })
    }

    /// Logs in now, if a login is configured, so that wrong credentials are found before the first step.
    pub async fn log_in(&self) -> Result<(), Error> {
        self.credentials.log_in().await?;
        let Some(second) = &self.second else { return Ok(()) };
        second.log_in().await.map_err(Error::of_second_user)
    }

    /// Readies a request to be sent. `step` is the step as it is stored, with its references unresolved.
    /// After an error the request must not be sent; see [`Error::is_skip`].
    pub async fn before(
        &self,
        context: &mut Context,
        step: &Step,
        request: &mut Request,
    ) -> Result<(), Error> {
        if let Some(objection) = context.objection.take() {
            return Err(objection);
        }
        let added = self.sender(step).ok_or(Error::NoSecondUser)?.add(step, request).await;
        context.login = if is_second_users(step) { added.map_err(Error::of_second_user)? } else { added? };
        self.rules.before(&mut context.saved, step, request)
    }

    pub fn after(&self, context: &mut Context, step: &Step, request: &Request, response: &Response) {
        if let Some((login, sender)) = context.login.take().zip(self.sender(step)) {
            sender.observe(login, step, response.status);
        }
        context.objection = self.rules.after(&mut context.saved, step, request, response).err();
    }

    /// The text with every secret masked, past ones too. `None` if it holds none.
    pub fn redact(&self, text: &[u8]) -> Option<Vec<u8>> {
        self.secrets.redact(text)
    }

    fn sender(&self, step: &Step) -> Option<&Credentials> {
        if is_second_users(step) { self.second.as_ref() } else { Some(&self.credentials) }
    }
}

pub fn is_second_users(step: &Step) -> bool {
    StepFlag::SecondUser.is_set(&step.request)
}
