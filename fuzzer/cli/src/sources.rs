//! Reads the files and URLs that seeds come from, and tells the user what was skipped.

use std::path::{Path, PathBuf};

use spanfuzz_executor::Runtime;
use spanfuzz_import::{Import, Options};
use spanfuzz_protocols::Protocols;
use spanfuzz_session::Config;
use spanfuzz_transport::{Target, Tls};

use crate::failure::Failure;
use crate::secrets;
use crate::terminal::tell;

/// A log may have hundreds of lines that hold no request, so only this many skipped entries are printed.
const MAX_SKIPPED_SHOWN: usize = 10;

/// The TLS settings and credentials with which a URL is fetched.
#[derive(Default)]
pub struct Access<'a> {
    pub tls: Tls,
    pub credentials: Config,
    /// If there is a target, the credentials are sent only to its origin.
    pub target: Option<&'a Target>,
}

pub fn as_url(source: &Path) -> Option<&str> {
    source.to_str().filter(|text| text.starts_with("http://") || text.starts_with("https://"))
}

/// Imports files and URLs. API descriptions are parsed, but no sequences are generated from them yet.
pub fn read(sources: &[PathBuf], access: &Access, options: &Options) -> Result<Import, Failure> {
    let mut paths = Vec::new();
    let mut fetched = Vec::new();
    for source in sources {
        match as_url(source) {
            Some(url) => {
                // The query may hold a secret, so it is not part of the name that messages show.
                let name = url.split(['?', '#']).next().unwrap_or_default();
                fetched.push((name.to_owned(), access.fetch(url, name)?));
            }
            None => paths.push(source.clone()),
        }
    }
    let import = spanfuzz_import::read(&paths, &fetched, options)?;
    for skipped in import.skipped.iter().take(MAX_SKIPPED_SHOWN) {
        tell!("skipped {}: {}", skipped.place, skipped.why);
    }
    if import.skipped.len() > MAX_SKIPPED_SHOWN {
        let more = import.skipped.len() - MAX_SKIPPED_SHOWN;
        tell!("skipped {more} more, which `spanfuzz import --json` lists");
    }
    for warning in &import.warnings {
        tell!("warning: {warning}");
    }
    Ok(import)
}

impl Access<'_> {
    fn fetch(&self, url: &str, url_without_query: &str) -> Result<Vec<u8>, Failure> {
        let source = Protocols::default().target(url_without_query, &self.tls)?;
        let (origin, credentials) = match self.target {
            Some(target) if target.url().origin() == source.url().origin() => (target, &self.credentials),
            Some(_) => (&source, &Config::default()),
            None => (&source, &self.credentials),
        };
        secrets::hide_credentials(credentials, origin);
        Ok(Runtime::new()?.block_on(spanfuzz_executor::fetch(url, origin, credentials))?)
    }
}
