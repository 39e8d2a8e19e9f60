//! The agents' sources, embedded in the binary and unpacked on first use.
//!
//! A bundle's folder is named after its content and is renamed into place. So two versions of spanfuzz, or two
//! concurrent builds, never see each other's half-written files.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::Error;

/// The files of one agent.
pub(crate) struct Bundle {
    /// The language, and a digest of the files.
    pub name: &'static str,
    files: &'static [(&'static str, &'static [u8])],
}

include!(concat!(env!("OUT_DIR"), "/bundles.rs"));

impl Bundle {
    /// Writes the files to the cache unless they are already there, and returns their folder.
    pub fn unpack(&self) -> Result<PathBuf, Error> {
        let cache = cache()?;
        let folder = cache.join(self.name);
        if !folder.is_dir() {
            self.write(&cache, &folder).map_err(|source| Error::Cache { path: cache, source })?;
        }
        Ok(folder)
    }

    fn write(&self, cache: &Path, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(cache)?;
        let draft = tempfile::tempdir_in(cache)?;
        for (name, content) in self.files {
            let path = draft.path().join(name);
            fs::create_dir_all(path.parent().unwrap_or(draft.path()))?;
            fs::write(path, content)?;
        }
        // The rename fails if another process has unpacked the same bundle in the meantime.
        fs::rename(draft.path(), folder).or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })
    }
}

fn cache() -> Result<PathBuf, Error> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let path = variable("SPANFUZZ_CACHE")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("spanfuzz")))
        .or_else(|| Some(variable("HOME")?.join(".cache/spanfuzz")))
        .ok_or(Error::NoCache)?;
    std::path::absolute(&path).map_err(|source| Error::Cache { path, source })
}
