//! Puts the user's credentials into requests.

mod builder;
mod command;
mod csrf;
mod file;
mod fixed;
mod grant;
mod login;
mod page;
mod renewal;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use memchr::memmem;
use spanfuzz_ir::http::{Request, USER_AGENT};
use spanfuzz_ir::{Codec, Descend, MASK, Mark, Part, Step, Text, Value};
use tokio::sync::Mutex;
use url::Url;

use self::command::Program;
use self::grant::Grant;
use self::login::Endpoint;
pub use self::page::LoginPage;
use self::renewal::Renewal;
use crate::place::{self, Place};
use crate::secrets::Secrets;
use crate::{Config, Error, is_second_user};

type Credential = (Place, Value);

pub struct Credentials {
    fixed: Vec<Credential>,
    /// The values for masked fields, keyed by field name.
    fields: BTreeMap<Text, Value>,
    login: Option<SharedLogin>,
}

/// The one login that all sequences use.
struct SharedLogin {
    source: Source,
    grant: RefCell<Grant>,
    renewal: RefCell<Renewal>,
    /// This lock is held while a login is in progress.
    lock: Mutex<()>,
}

enum Source {
    Endpoint(Box<Endpoint>),
    Program(Box<Program>),
}

impl Credentials {
    pub fn new(
        config: &Config,
        target: &Url,
        tls: &rustls::ClientConfig,
        secrets: &Rc<Secrets>,
    ) -> Result<Self, Error> {
        let config = &Config { auth: config.auth.resolved(&config.folder, target)?, ..config.clone() };
        let fixed = fixed::credentials(config, secrets)?;
        // A service may tie a session to the user agent, so the login uses the same one as the steps.
        let mut request = Request::default();
        for (place, value) in &fixed {
            place.write(&mut request, value);
        }
        let user_agent = request.header("user-agent").map_or(USER_AGENT.into(), Text::to_string);
        let endpoint = Endpoint::new(&config.auth, target, tls, &user_agent, secrets)?;
        let mut fields = endpoint.as_ref().map(|endpoint| endpoint.secret_fields.clone()).unwrap_or_default();
        for (name, text) in &config.auth.fields {
            let value = fixed::secret(text, &format!("auth.fields.{name}"), secrets)?;
            fields.insert(name.as_str().into(), Value::text(value));
        }
        for (name, value) in &fields {
            for part in [Part::Query, Part::Body] {
                secrets.add_position(part, name, &value.bytes());
            }
        }
        let source = match (endpoint, &config.auth.command) {
            (Some(_), Some(_)) => {
                return Err(Error::config(
                    "[auth]",
                    "both `command` and another login are set\nRemove one of them.",
                ));
            }
            (None, Some(command)) => {
                Some(Source::Program(Program::new(command, &config.folder, secrets)?.into()))
            }
            (endpoint, None) => endpoint.map(|endpoint| Source::Endpoint(endpoint.into())),
        };
        let login = source.map(|source| SharedLogin {
            source,
            grant: RefCell::default(),
            renewal: RefCell::default(),
            lock: Mutex::default(),
        });
        Ok(Self { fixed, fields, login })
    }

    /// Whether there are no credentials to add to every step.
    pub fn is_empty(&self) -> bool {
        self.fixed.is_empty() && self.login.is_none()
    }

    pub fn login_pages(&self) -> Vec<LoginPage> {
        match self.login.as_ref().map(|login| &login.source) {
            Some(Source::Endpoint(endpoint)) => endpoint.pages(),
            Some(Source::Program(_)) | None => Vec::new(),
        }
    }

    pub fn expire(&self, is_certain: bool) -> bool {
        self.login.as_ref().is_some_and(|login| login.renewal.borrow_mut().expire(is_certain, Instant::now()))
    }

    pub async fn log_in(&self) -> Result<(), Error> {
        let Some(login) = &self.login else { return Ok(()) };
        let _guard = login.lock.lock().await;
        login.renew().await
    }

    /// Adds the credentials to a request. Returns the number of the login that they came from, if any.
    pub async fn add(&self, step: &Step, request: &mut Request) -> Result<Option<u64>, Error> {
        if !self.fields.is_empty() {
            self.fill_masks(request);
        }
        write_credentials(&self.fixed, step, request);
        let Some(login) = &self.login else { return Ok(None) };
        if login.renewal.borrow().is_due(Instant::now()) {
            // The future is boxed, so that the future of every step does not need room for a login.
            Box::pin(login.renew_if_due()).await?;
        }
        let grant = login.grant.borrow();
        if !write_credentials(&grant.credentials, step, request) {
            return Ok(None);
        }
        if let Some((place, token)) = &grant.form_field
            && csrf::is_form(request)
        {
            place.write(request, token);
        }
        Ok(Some(login.renewal.borrow().logins()))
    }

    pub fn observe(&self, number: u64, step: &Step, status: u16) {
        if let Some(login) = &self.login {
            login.renewal.borrow_mut().observe(number, &step.operation, status, Instant::now());
        }
    }

    fn fill_masks(&self, request: &mut Request) {
        let fill = |tree: &mut Value| {
            let mut is_changed = false;
            tree.clone().walk(|node, place| {
                if matches!(node, Value::Text(text) if text == MASK)
                    && let Some(value) = place.key.and_then(|key| self.fields.get(key))
                    && let Some(mask) = tree.edit(place.path)
                {
                    mask.clone_from(value);
                    is_changed = true;
                }
                Descend::Yes
            });
            is_changed
        };
        if request.body.as_deref().is_some_and(has_mask) {
            place::edit_body(request, fill);
        }
        if has_mask(&request.target)
            && let Some(mut query) = Codec::Form.infer(request.query())
            && fill(&mut query)
        {
            request.target = [request.path(), b"?", &query.bytes()].concat();
        }
    }
}

impl SharedLogin {
    /// One step renews the login. The other steps wait for it only if the old credentials have expired.
    async fn renew_if_due(&self) -> Result<(), Error> {
        let _guard = match self.lock.try_lock() {
            Ok(guard) => guard,
            Err(_) if self.renewal.borrow().is_usable(Instant::now()) => return Ok(()),
            Err(_) => self.lock.lock().await,
        };
        if !self.renewal.borrow().is_due(Instant::now()) {
            return Ok(());
        }
        let result = self.renew().await;
        if self.renewal.borrow().should_give_up() { result } else { Ok(()) }
    }

    async fn renew(&self) -> Result<(), Error> {
        let started = Instant::now();
        let grant = match &self.source {
            Source::Endpoint(endpoint) => endpoint.call().await,
            Source::Program(program) => program.call().await,
        };
        let grant = grant.inspect_err(|_| self.renewal.borrow_mut().failed(Instant::now()))?;
        self.renewal.borrow_mut().granted(started, grant.lifetime);
        self.grant.replace(grant);
        Ok(())
    }
}

/// Writes each credential that the step did not get from its own sequence. Returns whether all of them were written.
fn write_credentials(credentials: &[Credential], step: &Step, request: &mut Request) -> bool {
    let mut all = true;
    for (place, value) in credentials {
        // A login within the sequence belongs to the first user.
        if !is_second_user(step) && comes_from_sequence(place, step, request) {
            all = false;
        } else {
            place.write(request, value);
        }
    }
    all
}

/// Whether the value at this place comes from a reference that was resolved.
fn comes_from_sequence(place: &Place, step: &Step, request: &Request) -> bool {
    let stored_header = |name: &[u8]| {
        let mut headers = Part::Headers.of(&step.request)?.bare().children();
        headers.find(|(key, _)| key.is_some_and(|key| key.eq_ignore_ascii_case(name))).map(|(_, value)| value)
    };
    let sent = || match place {
        Place::Header(name) => request.header(name.as_str()?).cloned(),
        Place::Cookie(name) => {
            Codec::Cookies.decode(request.header("cookie")?)?.field(&**name).map(Value::to_text)
        }
        Place::Query(name) => Codec::Form.decode(request.query())?.field(&**name).map(Value::to_text),
        Place::Status | Place::Body(_) => None,
    };
    let stored = match place {
        Place::Header(name) => stored_header(name),
        Place::Cookie(name) => stored_header(b"cookie").and_then(|cookies| cookies.field(&**name)),
        Place::Query(name) => Part::Query.of(&step.request).and_then(|query| query.field(&**name)),
        Place::Status | Place::Body(_) => None,
    };
    stored.is_some_and(has_reference) && sent().is_some_and(|value| !has_mask(&value))
}

fn has_reference(value: &Value) -> bool {
    matches!(value, Value::Marked(marked) if matches!(marked.mark, Mark::Reference(_)))
        || value.children().any(|(_, child)| has_reference(child))
}

fn has_mask(bytes: &[u8]) -> bool {
    memmem::find(bytes, MASK.as_bytes()).is_some() || memmem::find(bytes, b"%2A%2A%2A").is_some()
}
