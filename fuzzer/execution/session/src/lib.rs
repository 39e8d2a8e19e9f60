//! Does the work around each step: adds credentials, runs the user's rules, and remembers the secrets in both.
//!
//! A session belongs to one thread, and is shared by all the sequences in flight there.

mod auth;
mod config;
mod error;
mod place;
mod rules;
mod secrets;
mod template;
mod web;

use std::rc::Rc;
use std::sync::Arc;

use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Step, StepFlag};
use url::Url;

use crate::auth::Credentials;
pub use crate::auth::LoginPage;
pub use crate::config::{Auth, Basic, ClientAuth, Config, Login, OAuth2, Rule, TokenCommand};
pub use crate::error::Error;
use crate::rules::Rules;
use crate::secrets::Secrets;
pub use crate::template::expand;
pub use crate::web::WebClient;

pub struct Session {
    credentials: Credentials,
    second: Option<Credentials>,
    rules: Rules,
    secrets: Rc<Secrets>,
}

/// The state that one run of a sequence keeps from step to step.
#[derive(Default)]
pub struct Context {
    /// The values that rules have saved.
    saved: rhai::Map,
    /// The number of the login whose credentials the latest step carried.
    login: Option<u64>,
    /// An error or a skip from the latest step's `after` script. It keeps the next step from being sent.
    pending_error: Option<Error>,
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
                    "`second` cannot be nested\nConfigure two users at most.",
                ));
            }
            Some(auth) => {
                // Any `--header` may be one of the first user's credentials, so the second user gets none of them.
                let config = Config { auth, folder: config.folder.clone(), ..Config::default() };
                Some(Credentials::new(&config, target, &tls, &secrets).map_err(Error::for_second_user)?)
            }
        };
        if second.is_some() && credentials.is_empty() {
            return Err(Error::config(
                "[auth.second]",
                "there is no first user\nAdd a login or fixed credentials to [auth].",
            ));
        }
        Ok(Self { credentials, second, rules: Rules::new(config, &secrets)?, secrets })
    }

    /// Logs in now, if a login is configured, so that wrong credentials are found before the first step.
    pub async fn log_in(&self) -> Result<(), Error> {
        self.credentials.log_in().await?;
        let Some(second) = &self.second else { return Ok(()) };
        second.log_in().await.map_err(Error::for_second_user)
    }

    /// Whether any credentials are added to the first user's steps.
    pub fn has_credentials(&self) -> bool {
        !self.credentials.is_empty()
    }

    /// Returns the pages of the configured login, including the one on which its form was found.
    pub fn login_pages(&self) -> Vec<LoginPage> {
        self.credentials.login_pages()
    }

    /// Makes the first user's next step log in again. Returns `false` if there is no login, or if the expiry is not
    /// certain and the login is too new.
    pub fn expire(&self, is_certain: bool) -> bool {
        self.credentials.expire(is_certain)
    }

    /// Prepares a request for sending. `step` is the stored step, with its references unresolved. After an error the
    /// request must not be sent; see [`Error::is_skip`].
    pub async fn before(
        &self,
        context: &mut Context,
        step: &Step,
        request: &mut Request,
    ) -> Result<(), Error> {
        if let Some(error) = context.pending_error.take() {
            return Err(error);
        }
        let added = self.credentials_for(step).ok_or(Error::NoSecondUser)?.add(step, request).await;
        context.login = if is_second_user(step) { added.map_err(Error::for_second_user)? } else { added? };
        self.rules.before(&mut context.saved, step, request)
    }

    pub fn after(&self, context: &mut Context, step: &Step, request: &Request, response: &Response) {
        if let Some(login) = context.login.take()
            && let Some(credentials) = self.credentials_for(step)
        {
            credentials.observe(login, step, response.status);
        }
        context.pending_error = self.rules.after(&mut context.saved, step, request, response).err();
    }

    /// Every secret that the session has held, including expired ones.
    pub fn secrets(&self) -> &Rc<Secrets> {
        &self.secrets
    }

    fn credentials_for(&self, step: &Step) -> Option<&Credentials> {
        if is_second_user(step) { self.second.as_ref() } else { Some(&self.credentials) }
    }
}

/// Whether a step is sent with the second user's credentials.
pub fn is_second_user(step: &Step) -> bool {
    StepFlag::SecondUser.is_set(&step.request)
}
