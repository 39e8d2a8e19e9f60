//! What `replay`, `trace`, `doctor` and `rules` have in common: they send a few sequences under the guard of a run,
//! and then delete what those created.

use std::path::PathBuf;

use spanfuzz_api::Model;
use spanfuzz_executor::{Executor, Setup};
use spanfuzz_import::Options;
use spanfuzz_ir::Sequence;
use spanfuzz_safety::{CleanupConfig, SeedPermissions};
use tempfile::TempDir;

use crate::failure::Failure;
use crate::seeds::Seeds;
use crate::settings::Settings;
use crate::sources::{self, Access};
use crate::terminal::tell;
use crate::{model, permissions, plan};

pub struct Visit {
    pub setup: Setup,
    /// Holds the log of created objects, so that no campaign's folder is touched.
    _log_folder: TempDir,
}

impl Visit {
    pub fn new(
        settings: &Settings,
        mut setup: Setup,
        model: Model,
        permissions: SeedPermissions,
    ) -> Result<Self, Failure> {
        let log_folder = tempfile::Builder::new().prefix("spanfuzz-objects-").tempdir().map_err(|error| {
            Failure::input(format!("cannot create a temporary folder: {error}\nCheck TMPDIR."))
        })?;
        setup.safety = plan::guarded(settings, &setup, model, permissions);
        setup.safety.cleanup =
            Some(CleanupConfig { out: log_folder.path().into(), cap: settings.safety.max_objects });
        setup.pools = false;
        Ok(Self { setup, _log_folder: log_folder })
    }

    /// Takes the permissions from the seeds, as a run does.
    pub fn of_seeds(settings: &Settings, setup: Setup, model: Model, seeds: &Seeds) -> Result<Self, Failure> {
        let permissions = permissions::of_seeds(seeds, seeds.described(), &setup.safety.pins, &model);
        Self::new(settings, setup, model, permissions)
    }

    /// Imports every request of these files in its recorded order, including duplicates. The requests that are
    /// generated from an API description come last, and allow nothing.
    pub fn of_files(
        settings: &Settings,
        setup: Setup,
        files: &[PathBuf],
    ) -> Result<(Self, Vec<Sequence>), Failure> {
        let import = sources::read(files, &Access::default(), &Options { keep_all: true })?;
        let seeds = Seeds { sequences: import.sequences, descriptions: import.descriptions };
        let model = model::partial(settings, seeds.described(), &seeds.sequences, None)?;
        let visit = Self::of_seeds(settings, setup, model, &seeds)?;
        let mut sequences = seeds.sequences;
        sequences.extend(seeds.descriptions.iter().flat_map(|description| description.each_request()));
        Ok((visit, sequences))
    }

    /// Deletes the objects that the executor has created, and names those that remain.
    pub async fn finish(&self, executor: Executor) {
        for line in executor.delete_created().await {
            tell!("left: {line}");
        }
    }
}
