//! Decides whether a redirect means that the request was not carried out. This module sends nothing.
//!
//! A form that has been saved redirects, and so does a request that has no session. No path name tells them apart,
//! so a page counts as the login page on this evidence:
//!
//! - The user's login is configured with it.
//! - A read that succeeds with credentials is sent there without them.
//! - The redirect passes on the request's own path, for the visitor to return to.
//! - Operations that have never been served are all sent there.

use ahash::{AHashMap, AHashSet};
use percent_encoding::percent_decode;
use spanfuzz_ir::codec::html;
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Operation, ProtocolId, StatusClass, Step};
use spanfuzz_session::{LoginPage, is_second_user};
use url::{Position, Url};

use super::has_variable;
use crate::counts::Miscounted;

/// Each new object may redirect to a page of its own, so pages without evidence are forgotten at this number.
const MAX_PAGES: usize = 1024;
/// If this many operations that were never served share a page, it does not matter how many others are public.
const MANY_OPERATIONS: usize = 3;

pub struct Redirect<'a> {
    step: &'a Step,
    request: &'a Request,
    status: u16,
    from: Url,
    to: Url,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    LoginPage,
    /// The same path at another origin, as when a server sends all plain HTTP to HTTPS.
    OtherOrigin,
}

pub struct Redirects {
    configured: Vec<LoginPage>,
    pages: AHashMap<String, Page>,
    /// The paths that have served something other than a login form.
    content: AHashSet<String>,
    /// The page that each read without variables was sent to, if it has not been served since.
    turned_away: AHashMap<Operation, String>,
    knows_login_page: bool,
}

#[derive(Default)]
struct Page {
    /// Whether a control without credentials was sent here.
    receives_visitors: bool,
    /// Whether it is above that control's path, so that it is probably a home page too.
    is_parent: bool,
    /// The operations that have redirected here.
    sources: AHashSet<Operation>,
    /// Those that were not expected to redirect, and whether a recording shows that.
    unexpected: AHashMap<Operation, bool>,
    /// How many redirects to it have counted as successes, by operation and status.
    accepted: AHashMap<(Operation, u16), u64>,
}

impl<'a> Redirect<'a> {
    pub fn of(target: &Url, step: &'a Step, request: &'a Request, response: &Response) -> Option<Self> {
        if step.protocol != ProtocolId::Http || !StatusClass::Redirect.contains(response.status) {
            return None;
        }
        let mut from = target.clone();
        from.set_path(&String::from_utf8_lossy(request.path()));
        let to = from.join(&String::from_utf8_lossy(response.header("location")?)).ok()?;
        Some(Self { step, request, status: response.status, from, to })
    }

    /// Identifies the destination. Its query varies with the request, and a servlet may append a session ID.
    fn page(&self) -> String {
        let host = if self.to.host() == self.from.host() { None } else { self.to.host_str() };
        format!("{}{}", host.unwrap_or_default(), trimmed(self.to.path()))
    }

    /// Whether it leads to another form of the same path, or to a page above or below it.
    fn stays_nearby(&self) -> bool {
        let (from, to) = (trimmed(self.from.path()), self.page());
        from.is_empty()
            || to.ends_with(from)
            || is_under(&to, from)
            || (!to.is_empty() && is_under(from, &to))
    }

    fn changes_only_the_origin(&self) -> bool {
        // A 302 or a 303 may also follow a write, or send a download to another host.
        let is_same_request =
            !matches!(self.status, 302 | 303) || (self.step.is_read() && self.to.host() == self.from.host());
        is_same_request
            && self.to.origin() != self.from.origin()
            && self.to.path() == self.from.path()
            && !StatusClass::Redirect.contains(self.step.recorded_status)
    }

    /// Whether the destination is told the request's path, and not because the request itself contains it.
    fn has_return_address(&self) -> bool {
        let path = trimmed(self.from.path());
        let is_own = |address: &str| {
            address.starts_with(['/', 'h'])
                && self.from.join(address).is_ok_and(|url| trimmed(url.path()) == path)
        };
        let mentions_path = |bytes| percent_decode(bytes).decode_utf8_lossy().contains(path);
        !self.stays_nearby()
            && self.to.query_pairs().any(|(_, value)| is_own(&value))
            && !mentions_path(self.request.query())
            && !self.request.body.as_deref().is_some_and(mentions_path)
    }
}

impl Refusal {
    /// Returns the rejection that stands for the redirect. It keeps the headers.
    pub fn response(self, redirect: &Redirect, original: &Response) -> Response {
        let Redirect { status, to, .. } = redirect;
        let origin = format!("{}://{}", to.scheme(), &to[Position::BeforeHost..Position::AfterPort]);
        let (status, body) = match self {
            Self::LoginPage => {
                let page = redirect.page();
                let page = if page.is_empty() { "/" } else { &page };
                (401, format!("the service redirects to its login page ({status} to {page})"))
            }
            Self::OtherOrigin => {
                (421, format!("the service redirects to another origin ({status} to {origin})"))
            }
        };
        Response { status, headers: original.headers.clone(), body: body.into() }
    }
}

impl Redirects {
    pub fn new(configured: Vec<LoginPage>) -> Self {
        Self {
            configured,
            pages: AHashMap::new(),
            content: AHashSet::new(),
            turned_away: AHashMap::new(),
            knows_login_page: false,
        }
    }

    /// Whether a control has found the login page.
    pub fn knows_login_page(&self) -> bool {
        self.knows_login_page
    }

    /// Whether it takes a control without credentials to judge this redirect.
    pub fn needs_control(&self, redirect: &Redirect) -> bool {
        !self.knows_login_page
            && matches!(redirect.status, 302 | 303 | 307)
            && redirect.page() != trimmed(redirect.from.path())
            && !self.is_configured(redirect)
    }

    /// Records where a read that succeeds with credentials is sent without them.
    pub fn record_anonymous(&mut self, redirect: &Redirect) {
        let (name, from) = (redirect.page(), trimmed(redirect.from.path()));
        if name != from {
            let is_parent = is_under(from, &name);
            let page = self.pages.entry(name).or_default();
            page.receives_visitors = true;
            page.is_parent = is_parent;
            self.knows_login_page = true;
        }
    }

    pub fn record_served(&mut self, operation: &Operation) {
        if !self.turned_away.is_empty() && self.turned_away.contains_key(operation) {
            self.turned_away.clear();
        }
    }

    pub fn record_content(&mut self, request: &Request, response: &Response) {
        if !html::asks_for_password(response) {
            self.content.insert(trimmed(&String::from_utf8_lossy(request.path())).into());
        }
    }

    /// `served` holds the operations that have got a 2xx.
    pub fn judge(&mut self, redirect: &Redirect, served: &AHashSet<Operation>) -> Option<Refusal> {
        if redirect.changes_only_the_origin() {
            return Some(Refusal::OtherOrigin);
        }
        if redirect.has_return_address()
            || self.configured.iter().any(|page| page.has_query() && page.matches(&redirect.to))
        {
            return Some(Refusal::LoginPage);
        }
        self.record_evidence(redirect);

        let name = redirect.page();
        let page = self.pages.get(&name)?;
        let has_content = self.content.contains(&name);
        let is_known = self.is_configured(redirect) || page.receives_visitors;
        let is_login = if is_known {
            // A page may show a login to visitors and be the home page of users. A redirect to such a page is a
            // refusal only while reads are sent there too.
            let is_shared = has_content || name.is_empty() || page.is_parent;
            !is_shared
                || self.turned_away.iter().any(|(read, to)| *to == name && served.contains(read))
                || (served.len() <= 1 && page.stops_unserved(served))
        } else {
            !has_content && !self.knows_login_page && page.stops_unserved(served)
        };
        is_login.then_some(Refusal::LoginPage)
    }

    fn record_evidence(&mut self, redirect: &Redirect) {
        let step = redirect.step;
        self.page(redirect).sources.insert(step.operation.clone());
        let recorded = StatusClass::of(step.recorded_status);
        let was_served = recorded == StatusClass::Success;
        let is_unexpected = was_served || (step.is_read() && recorded != StatusClass::Redirect);
        // A login page sends a user who is logged in to the home page.
        let is_from_login = self.configured.iter().any(|page| page.matches(&redirect.from));
        if !is_unexpected || is_from_login || is_second_user(step) {
            return;
        }
        if step.is_read() && !has_variable(&step.operation) {
            self.turned_away.insert(step.operation.clone(), redirect.page());
        }
        if !redirect.stays_nearby() {
            self.page(redirect).unexpected.insert(step.operation.clone(), was_served);
        }
    }

    /// Notes that a redirect has counted as a success.
    pub fn record_accepted(&mut self, redirect: &Redirect) {
        let key = (redirect.step.operation.clone(), redirect.status);
        *self.page(redirect).accepted.entry(key).or_default() += 1;
    }

    /// Takes the redirects that counted as successes before their page was known to be the login page.
    pub fn take_accepted(&mut self, redirect: &Redirect, served: &AHashSet<Operation>) -> Vec<Miscounted> {
        // If the page has not stopped requests from the start, the earlier redirects may have been true successes.
        let page = self.pages.get_mut(&redirect.page()).filter(|page| page.stops_unserved(served));
        let accepted = page.into_iter().flat_map(|page| page.accepted.drain());
        accepted.map(|((operation, status), requests)| Miscounted { operation, status, requests }).collect()
    }

    fn is_configured(&self, redirect: &Redirect) -> bool {
        self.configured.iter().any(|page| page.matches(&redirect.to))
    }

    fn page(&mut self, redirect: &Redirect) -> &mut Page {
        if self.pages.len() >= MAX_PAGES {
            self.pages.retain(|_, page| page.receives_visitors || page.unexpected.len() > 1);
        }
        if self.pages.len() >= MAX_PAGES {
            self.pages.retain(|_, page| page.receives_visitors);
        }
        self.pages.entry(redirect.page()).or_default()
    }
}

impl Page {
    /// Whether the operations that were never served and end up here are too many, or too unlike, for another cause.
    fn stops_unserved(&self, served: &AHashSet<Operation>) -> bool {
        let mut stopped = 0;
        let mut is_telling = false;
        for (operation, &was_served_in_recording) in &self.unexpected {
            if served.contains(operation) {
                continue;
            }
            stopped += 1;
            // An operation with variables may redirect because its object is missing.
            is_telling |= !has_variable(operation) && (was_served_in_recording || self.sources.len() > 1);
        }
        stopped >= MANY_OPERATIONS || (stopped >= served.len() && (stopped > 1 || is_telling))
    }
}

fn trimmed(path: &str) -> &str {
    path.split(';').next().unwrap_or_default().trim_end_matches('/')
}

fn is_under(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::standalone;

    const LOGIN: Option<Refusal> = Some(Refusal::LoginPage);

    struct Site {
        redirects: Redirects,
        served: AHashSet<Operation>,
    }

    /// `line` is `METHOD TARGET [RECORDED STATUS]`. The segment `7` is a variable.
    fn with_redirect<T>(line: &str, status: u16, location: &str, action: impl FnOnce(&Redirect) -> T) -> T {
        let words: Vec<&str> = line.split(' ').collect();
        let path = words[1].split('?').next().unwrap().replace('7', "{id}");
        let mut step = standalone::step(ProtocolId::Http, Operation::new(words[0], &path), words[1]);
        step.recorded_status = words.get(2).map_or(0, |status| status.parse().unwrap());
        let request = Request::from_tree(&step.request);
        let response =
            Response { status, headers: vec![("Location".into(), location.into())], body: "".into() };
        action(&Redirect::of(&"http://app.test".parse().unwrap(), &step, &request, &response).unwrap())
    }

    impl Site {
        fn new(login: Option<&str>, served: &[&str]) -> Self {
            let page = login.map(|path| LoginPage::new(format!("http://app.test{path}").parse().unwrap()));
            let mut site = Self { redirects: Redirects::new(Vec::from_iter(page)), served: AHashSet::new() };
            for path in served {
                site.serve(path);
            }
            site
        }

        fn serve(&mut self, path: &str) {
            let operation = Operation::new("GET", path);
            self.redirects.record_served(&operation);
            self.redirects
                .record_content(&Request { target: path.into(), ..Request::default() }, &Response::default());
            self.served.insert(operation);
        }

        fn judge_status(&mut self, line: &str, status: u16, location: &str) -> Option<Refusal> {
            with_redirect(line, status, location, |redirect| {
                let refusal = self.redirects.judge(redirect, &self.served);
                if refusal.is_none() {
                    self.redirects.record_accepted(redirect);
                }
                refusal
            })
        }

        fn judge(&mut self, line: &str, location: &str) -> Option<Refusal> {
            self.judge_status(line, 302, location)
        }

        fn sends_visitors_to(&mut self, location: &str) {
            with_redirect("GET /a", 302, location, |redirect| self.redirects.record_anonymous(redirect));
        }
    }

    #[test]
    fn the_configured_page_is_recognised_in_any_form() {
        let mut site = Site::new(Some("/entrar"), &["/a"]);
        for location in ["/entrar", "entrar/?x=1", "https://public.test/entrar;jsessionid=4"] {
            assert_eq!(site.judge("POST /b 302", location), LOGIN, "{location}");
        }
        assert_eq!(site.judge("POST /b", "/login"), None);

        let mut script = Site::new(Some("/index.php?do=in"), &["/index.php"]);
        assert_eq!(script.judge("POST /index.php?do=save", "?do=list"), None);
        assert_eq!(script.judge("POST /index.php?do=save", "?lang=de&do=in"), LOGIN);
    }

    #[test]
    fn a_return_address_shows_a_login_unless_the_request_supplied_it() {
        let mut site = Site::new(None, &["/a", "/b"]);
        assert_eq!(site.judge("POST /notes", "/tor?weiter=%2Fnotes"), LOGIN);
        assert_eq!(site.judge("GET /notes?p=2", "https://id.test/?r=http://app.test/notes%3Fp=2"), LOGIN);
        assert_eq!(site.judge("POST /find?q=/find", "/results?q=/find"), None);
    }

    #[test]
    fn the_page_that_visitors_get_refuses_writes_too() {
        let mut site = Site::new(None, &["/a"]);
        site.sends_visitors_to("https://id.test/authorize?state=1");
        assert_eq!(site.judge("POST /b 302", "https://id.test/authorize?state=2"), LOGIN);
        assert_eq!(site.judge("POST /b 302", "/authorize"), None);
    }

    #[test]
    fn a_home_page_with_a_login_refuses_only_while_reads_are_sent_there() {
        let mut site = Site::new(None, &["/a", "/b"]);
        site.sends_visitors_to("/");
        assert_eq!((site.judge("GET /c/7", "/"), site.judge("POST /c", "/")), (None, None));
        assert_eq!((site.judge("GET /a", "/"), site.judge("POST /c", "/")), (LOGIN, LOGIN));
        site.serve("/a");
        assert_eq!(site.judge("POST /c", "/"), None);
    }

    #[test]
    fn one_page_for_operations_that_are_never_served_is_a_login_and_the_counts_are_corrected() {
        let mut site = Site::new(None, &["/health"]);
        assert_eq!((site.judge("POST /a", "/tor"), site.judge("GET /a", "/tor")), (None, LOGIN));
        let miscounted =
            with_redirect("GET /a", 302, "/tor", |it| site.redirects.take_accepted(it, &site.served));
        assert_eq!(miscounted, [Miscounted { operation: "POST /a".into(), status: 302, requests: 1 }]);
        assert_eq!((site.judge("GET /a", "/tor"), site.judge("POST /a", "/tor")), (LOGIN, LOGIN));
        assert_eq!(Site::new(None, &[]).judge("POST /a 201", "/tor"), LOGIN);
    }

    #[test]
    fn ordinary_redirects_stay_successes() {
        let mut site = Site::new(Some("/in"), &[]);
        for (line, location) in [
            ("POST /notes", "/start"),
            ("POST /tags 302", "/start"),
            ("GET /notes/7 200", "/start"),
            ("GET /old 302", "/start"),
            ("GET /", "/start"),
            ("GET /in 200", "/start"),
            ("GET /tags 200", "/tags/"),
            ("GET /tags 200", "/en/tags"),
            ("POST /notes", "https://app.test/notes"),
            ("GET /files/7", "https://cdn.test/files/7"),
        ] {
            assert_eq!(site.judge(line, location), None, "{line}");
        }
        site.serve("/start");
        for line in ["GET /a", "GET /b", "GET /c"] {
            assert_eq!(site.judge(line, "/start"), None);
        }
    }

    #[test]
    fn a_redirect_to_https_is_no_success() {
        let mut site = Site::new(None, &[]);
        for (line, status) in [("GET /a", 302), ("POST /a", 301), ("POST /a", 308)] {
            assert_eq!(site.judge_status(line, status, "https://app.test/a"), Some(Refusal::OtherOrigin));
        }
    }
}
