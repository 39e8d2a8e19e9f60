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

use spanfuzz_ir::Step;
use spanfuzz_ir::http::{Request, Response};
use url::Url;

use crate::auth::Credentials;
pub use crate::config::{Auth, Basic, ClientAuth, Config, Login, OAuth2, Rule};
pub use crate::error::Error;
use crate::rules::Rules;
pub use crate::rules::operation_glob;
use crate::secrets::Secrets;

pub struct Session {
    credentials: Credentials,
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
        Ok(Self { credentials, rules: Rules::new(config, &secrets)?, secrets })
    }

    /// Logs in now, if a login is configured, so that wrong credentials are found before the first step.
    pub async fn log_in(&self) -> Result<(), Error> {
        self.credentials.log_in().await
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
        context.login = self.credentials.add(step, request).await?;
        self.rules.before(&mut context.saved, step, request)
    }

    pub fn after(&self, context: &mut Context, step: &Step, request: &Request, response: &Response) {
        if let Some(login) = context.login.take() {
            self.credentials.observe(login, step, response.status);
        }
        context.objection = self.rules.after(&mut context.saved, step, request, response).err();
    }

    /// The text with every secret masked, past ones too. `None` if it holds none.
    pub fn redact(&self, text: &[u8]) -> Option<Vec<u8>> {
        self.secrets.redact(text)
    }
}
