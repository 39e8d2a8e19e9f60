//! Replaces the base path of API descriptions, as `--base-path` says or as the service shows.

use std::sync::Arc;

use spanfuzz_executor::{Runtime, Setup, url_replaces_base_path};
use spanfuzz_openapi::Description;

use crate::failure::Failure;
use crate::settings::Settings;
use crate::terminal::tell;

/// Applies `--base-path`, if it is given.
pub fn set(descriptions: &mut [Arc<Description>], base_path: Option<&str>) -> Result<(), Failure> {
    let Some(base_path) = base_path else { return Ok(()) };
    if base_path.contains(|c: char| c.is_control() || " ?#{}".contains(c)) || base_path.contains("://") {
        return Err(Failure::input(format!(
            "invalid value {base_path:?} for --base-path: expected a path\nGive one such as /api/v2, or / for none."
        )));
    }
    for description in descriptions {
        Arc::get_mut(description)
            .expect("descriptions are not shared while they load")
            .set_base_path(base_path);
    }
    Ok(())
}

impl Settings {
    /// Without `--base-path`, drops a base path for which the path of `--url` turns out to stand.
    pub fn detect_base_path(&mut self, setup: &Setup) -> Result<(), Failure> {
        if self.base_path.is_some() {
            return Ok(());
        }
        for at in 0..self.descriptions.len() {
            let description = &self.descriptions[at];
            let Some(base_path) = description.base_path().map(String::from) else { continue };
            let reads: Vec<&str> = description.fixed_reads().collect();
            if !Runtime::new()?.block_on(url_replaces_base_path(setup, &base_path, &reads))? {
                continue;
            }
            // Operations are named with their base path, so an exclusion that has it would stop matching.
            let has_patterns = !self.exclude.is_empty()
                || !self.include.is_empty()
                || self.rules.iter().any(|rule| rule.operation.is_some());
            let found = format!("the API seems to be at {}, without the base path {base_path}", setup.target);
            if has_patterns {
                tell!(
                    "warning: {found}\n  Give --base-path /, and leave {base_path} out of --exclude, --include and rules."
                );
            } else {
                tell!("note: {found}, so that is left out\n  To keep it, give --base-path {base_path}.");
                set(&mut self.descriptions[at..=at], Some("/"))?;
            }
        }
        Ok(())
    }
}
