//! Reads the files and URLs that seeds come from, and tells the user what was left out.

use std::path::{Path, PathBuf};

use spanfuzz_executor::Runtime;
use spanfuzz_import::{Import, Options};
use spanfuzz_session::Config;
use spanfuzz_transport::{Target, Tls};

use crate::failure::Failure;
use crate::terminal::tell;

/// A log may have hundreds of lines that hold no request. `--json` lists them.
const SKIPPED_SHOWN: usize = 10;

/// What a URL is fetched with.
#[derive(Default)]
pub struct Access<'a> {
    pub tls: Tls,
    pub credentials: Config,
    /// If there is one, the credentials are for its origin only.
    pub target: Option<&'a Target>,
}

pub fn as_url(source: &Path) -> Option<&str> {
    source.to_str().filter(|text| text.starts_with("http://") || text.starts_with("https://"))
}

/// API descriptions are read, and give no seeds yet.
pub fn read(sources: &[PathBuf], access: &Access, options: &Options) -> Result<Import, Failure> {
    let paths: Vec<PathBuf> = sources.iter().filter(|source| as_url(source).is_none()).cloned().collect();
    let urls = sources.iter().filter_map(|source| as_url(source));
    let fetched = urls.map(|url| access.fetch(url)).collect::<Result<Vec<_>, _>>()?;
    let import = spanfuzz_import::read(&paths, &fetched, options)?;
    for skipped in import.skipped.iter().take(SKIPPED_SHOWN) {
        tell!("skipped {}: {}", skipped.place, skipped.why);
    }
    if let Some(more @ 1..) = import.skipped.len().checked_sub(SKIPPED_SHOWN) {
        tell!("skipped {more} more, which `spanfuzz import --json` lists");
    }
    import.warnings.iter().for_each(|warning| tell!("warning: {warning}"));
    Ok(import)
}

impl Access<'_> {
    /// The URL without its query, and what it holds.
    fn fetch(&self, url: &str) -> Result<(String, Vec<u8>), Failure> {
        let name = url.split(['?', '#']).next().unwrap_or_default();
        let (origin, nobody) = (Target::new(name, &self.tls)?, Config::default());
        let (origin, credentials) = match self.target {
            Some(target) if target.url().origin() == origin.url().origin() => (target, &self.credentials),
            Some(_) => (&origin, &nobody),
            None => (&origin, &self.credentials),
        };
        Ok((name.into(), Runtime::new()?.block_on(spanfuzz_executor::fetch(url, origin, credentials))?))
    }
}
