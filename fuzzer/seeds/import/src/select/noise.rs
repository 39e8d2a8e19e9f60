//! Detects the requests in a capture that are not API calls: static assets, preflights, trackers and third-party
//! sites.

use std::collections::BTreeMap;

use crate::exchange::{Exchange, Url};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Noise {
    Asset,
    Preflight,
    Tracker,
    Repeat,
}

const ASSET_ENDINGS: &str = "avif bmp css eot gif ico jpeg jpg js map mjs mp3 mp4 ogg otf png svg ttf wasm webm \
                             webmanifest webp woff woff2";

const TRACKERS: &str = "amplitude.com clarity.ms doubleclick.net facebook.net google-analytics.com \
                        googlesyndication.com googletagmanager.com gstatic.com hotjar.com mixpanel.com \
                        nr-data.net segment.io ingest.sentry.io analytics.google.com";

impl Noise {
    /// Classifies an exchange without looking at any other. Returns `None` if it is not noise.
    pub fn of(exchange: &Exchange) -> Option<Self> {
        let request = &exchange.request;
        // Logs record few request headers, so an OPTIONS request with a referrer also counts as a preflight.
        let from_page = ["access-control-request-method", "origin", "referer"];
        let under = |host: &str, tracker| {
            host.strip_suffix(tracker).is_some_and(|rest: &str| rest.is_empty() || rest.ends_with('.'))
        };
        if request.method == *"OPTIONS" && from_page.iter().any(|name| request.header(name).is_some()) {
            Some(Self::Preflight)
        } else if exchange.is_read() && is_asset(exchange) {
            Some(Self::Asset)
        } else {
            let host = exchange.host.as_deref()?;
            TRACKERS.split(' ').any(|tracker| under(host, tracker)).then_some(Self::Tracker)
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Asset => "static assets",
            Self::Preflight => "preflights",
            Self::Tracker => "calls to trackers",
            Self::Repeat => "repeated requests",
        }
    }
}

fn is_asset(exchange: &Exchange) -> bool {
    let path = String::from_utf8_lossy(exchange.request.path());
    let content_type =
        exchange.response.header("content-type").and_then(|text| text.as_str()).unwrap_or_default();
    let ending = path.rsplit_once('.').map_or("", |(_, ending)| ending);
    if ASSET_ENDINGS.split(' ').any(|asset| asset.eq_ignore_ascii_case(ending)) {
        // A path such as `/packages/chart.js` is an API resource if it returns JSON.
        return !content_type.starts_with("application/json") || ending == "map";
    }
    let is_media = ["image/", "font/", "audio/", "video/"].iter().any(|kind| content_type.starts_with(kind));
    content_type.starts_with("text/css")
        || content_type.contains("javascript")
        || (is_media && !path.contains("/api/"))
        || path == "/robots.txt"
}

/// Counts the requests to each site in one file, to distinguish the service from third parties.
#[derive(Default)]
pub struct Sites(BTreeMap<String, Calls>);

#[derive(Default)]
struct Calls {
    score: usize,
    /// Whether the site serves pages, or was called from one of its own pages.
    has_page: bool,
}

/// A file with more sites than this is not a capture of one application.
const MAX_SITES: usize = 10_000;

impl Sites {
    /// Counts the exchange and returns its site, or `None` if the site is unknown.
    pub fn count(&mut self, exchange: &Exchange) -> Option<String> {
        if self.0.len() >= MAX_SITES {
            return None;
        }
        let site = site_of(exchange.host.as_deref()?)?;
        let calls = self.0.entry(site.clone()).or_default();
        let content_type =
            exchange.response.header("content-type").map(ToString::to_string).unwrap_or_default();
        calls.score += if content_type.contains("json") { 3 } else { 1 };
        let page = ["origin", "referer"].iter().find_map(|name| exchange.request.header(name)?.as_str());
        let page = page.and_then(|page| site_of(Url::split(page).ok()?.host));
        calls.has_page |= page.map_or(content_type.contains("html"), |page| page == site);
        Some(site)
    }

    /// Returns all sites except local addresses, the busiest site, and the busiest site that serves pages.
    pub fn third_parties(self) -> Vec<String> {
        let busiest = |among: fn(&Calls) -> bool| {
            let sites = self.0.iter().filter(|(_, calls)| among(calls));
            sites.max_by_key(|(_, calls)| calls.score).map(|(site, _)| site)
        };
        let own = [busiest(|_| true), busiest(|calls| calls.has_page)];
        self.0.keys().filter(|site| *site != LOCAL && !own.contains(&Some(site))).cloned().collect()
    }
}

const LOCAL: &str = "localhost";

/// Returns the site of a host, such as `shop.co.uk` for `api.shop.co.uk:8443`. IP addresses and single-label names
/// all count as one local site.
fn site_of(host: &str) -> Option<String> {
    let name = host.split(':').next().filter(|name| !name.is_empty())?.to_ascii_lowercase();
    let labels: Vec<&str> = name.split('.').collect();
    let count = match labels[..] {
        [_] | [.., "localhost" | "local" | "internal"] => return Some(LOCAL.into()),
        [.., last] if last.parse::<u8>().is_ok() => return Some(LOCAL.into()),
        [.., _, "co" | "com" | "org" | "net" | "ac" | "gov" | "edu", country] if country.len() == 2 => 3,
        _ => 2,
    };
    Some(labels[labels.len() - count..].join("."))
}
