//! Recognises the URL of a configured login in a redirect.

use url::Url;

/// The URL that a login is sent to, or the page that has its form.
#[derive(Clone, Debug)]
pub struct LoginPage(Url);

impl LoginPage {
    pub fn new(url: Url) -> Self {
        Self(url)
    }

    /// Whether its query selects it, as on a site that has one script for all pages.
    pub fn has_query(&self) -> bool {
        self.0.query_pairs().next().is_some()
    }

    /// The root may be the login page for a visitor and the home page for a user.
    pub fn is_root(&self) -> bool {
        self.0.path() == "/" && !self.has_query()
    }

    /// The origin is ignored, because a service behind a proxy redirects to its public name. So are further query
    /// parameters, and the session ID that a servlet may append to the path.
    pub fn matches(&self, url: &Url) -> bool {
        let [own, other] =
            [&self.0, url].map(|url| url.path().split(';').next().unwrap_or_default().trim_end_matches('/'));
        own == other && self.0.query_pairs().all(|pair| url.query_pairs().any(|other| other == pair))
    }
}
