//! Loads what a run starts from: recorded sequences, API descriptions, and the schema of a gRPC target.

use std::sync::Arc;

use spanfuzz_executor::{Runtime, Setup, url_replaces_base_path};
use spanfuzz_import::{Import, Options};
use spanfuzz_ir::{ProtocolId, Sequence};
use spanfuzz_openapi::Description;

use crate::failure::Failure;
use crate::settings::Settings;
use crate::sources::{self, Access};
use crate::terminal::{indented, tell};

/// The warning about missing credentials suggests at most this many ways to give them.
const MAX_SUGGESTIONS: usize = 4;

#[derive(Default)]
pub struct Seeds {
    pub sequences: Vec<Sequence>,
    /// These yield sequences only later, when the run explores them.
    pub descriptions: Vec<Arc<Description>>,
}

impl Seeds {
    /// Reads `--seeds`, and applies `--base-path`.
    pub fn read(settings: &Settings, access: &Access) -> Result<Self, Failure> {
        let Import { sequences, mut descriptions, .. } =
            sources::read(&settings.campaign.seeds, access, &Options::default())?;
        set_base_path(&mut descriptions, settings.target.base_path.as_deref())?;
        Ok(Self { sequences, descriptions })
    }

    /// Reads the seeds for a target. If it is a gRPC target and no seed calls it, its schema is fetched by reflection.
    pub fn load(settings: &Settings, setup: &Setup) -> Result<Self, Failure> {
        let access = Access {
            tls: settings.target.trust(&settings.tables.tls),
            credentials: setup.session.clone(),
            target: Some(&setup.target),
        };
        let mut seeds = Self::read(settings, &access)?;
        if !settings.has_credentials() {
            seeds.suggest_credentials();
        }

        let mut steps = seeds.sequences.iter().flat_map(|seed| &seed.steps);
        if let Some(target) = setup.targets().find(|target| target.protocol() == ProtocolId::Grpc)
            && !steps.any(|step| step.protocol == ProtocolId::Grpc)
        {
            let has_other_inputs = !seeds.is_empty()
                || settings.cluster.cluster.is_some()
                || spanfuzz_supervisor::has_corpus(&settings.campaign.out);
            match Runtime::new()?.block_on(spanfuzz_executor::reflect(setup, target)) {
                Ok(reflected) => seeds.sequences.extend(reflected),
                Err(error) if has_other_inputs => tell!("warning: {}", indented(&error.to_string(), 2)),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(seeds)
    }

    pub fn is_empty(&self) -> bool {
        self.sequences.is_empty() && self.descriptions.is_empty()
    }

    /// Returns the operations of the API descriptions.
    pub fn described(&self) -> impl Iterator<Item = &str> {
        self.descriptions.iter().flat_map(|description| description.operations())
    }

    /// Removes a description's base path if requests show that the path of `--url` replaces it. An explicit
    /// `--base-path` turns this off.
    pub fn detect_base_path(&mut self, settings: &Settings, setup: &Setup) -> Result<(), Failure> {
        if settings.target.base_path.is_some() {
            return Ok(());
        }
        // Operation names include the base path, so removing it would keep the user's patterns from matching.
        let has_patterns = !settings.target.exclude.is_empty()
            || !settings.target.include.is_empty()
            || settings.tables.rules.iter().any(|rule| rule.operation.is_some());
        for description in &mut self.descriptions {
            let Some(base_path) = description.base_path().map(String::from) else { continue };
            let reads: Vec<&str> = description.static_get_paths().collect();
            if !Runtime::new()?.block_on(url_replaces_base_path(setup, &base_path, &reads))? {
                continue;
            }
            let found = format!("the API seems to be at {}, without the base path {base_path}", setup.target);
            if has_patterns {
                tell!(
                    "warning: {found}\n  Give --base-path /, and leave {base_path} out of --exclude, --include and rules."
                );
            } else {
                tell!("note: {found}, so that is left out\n  To keep it, give --base-path {base_path}.");
                set_base_path(std::slice::from_mut(description), Some("/"))?;
            }
        }
        Ok(())
    }

    fn suggest_credentials(&self) {
        let required = self.descriptions.iter().flat_map(|description| description.credentials());
        let ways: Vec<String> =
            required.take(MAX_SUGGESTIONS).map(|credential| credential.advice()).collect();
        if !ways.is_empty() {
            tell!(
                "warning: the API description requires credentials, but none are given\n  Give {}.",
                ways.join(", or ")
            );
        }
    }
}

/// Applies `--base-path`, if it is given.
pub fn set_base_path(descriptions: &mut [Arc<Description>], base_path: Option<&str>) -> Result<(), Failure> {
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
