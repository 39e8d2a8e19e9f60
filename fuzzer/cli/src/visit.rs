//! What `replay`, `trace`, `doctor` and `rules` have in common: they send a few sequences under the guard of a run,
//! and then delete what those created.

use std::path::PathBuf;
use std::sync::Arc;

use spanfuzz_api::Model;
use spanfuzz_executor::{Executor, Setup};
use spanfuzz_import::Options;
use spanfuzz_ir::Sequence;
use spanfuzz_safety::{CleanupConfig, ObjectLog, SeedPermissions};
use tempfile::TempDir;

use crate::failure::Failure;
use crate::seeds::Seeds;
use crate::settings::Settings;
use crate::sources::{self, Access};
use crate::terminal::{indented, tell};
use crate::{model, plan, sweep};

pub struct Visit {
    pub setup: Setup,
    /// Holds the log of created objects, so that no campaign's folder is touched.
    log_folder: TempDir,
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
        Ok(Self { setup, log_folder })
    }

    /// Takes the permissions from the seeds, as a run does.
    pub fn of_seeds(settings: &Settings, setup: Setup, model: Model, seeds: &Seeds) -> Result<Self, Failure> {
        let permissions =
            SeedPermissions::new(&seeds.sequences, seeds.described(), &setup.safety.pins, &model);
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
        match self.delete_created(executor).await {
            Ok(remaining) => remaining.iter().for_each(|line| tell!("left: {line}")),
            Err(error) => {
                tell!("warning: some created objects may remain: {}", indented(&error.to_string(), 2))
            }
        }
    }

    async fn delete_created(&self, executor: Executor) -> Result<Vec<String>, Failure> {
        let mut setup = self.setup.clone();
        setup.agents.addresses.clear();
        setup.safety.cleanup = None;
        setup.safety.model = Arc::new(executor.model().borrow().clone());
        // This saves the log, and unlocks it.
        executor.take_notices();
        drop(executor);
        let out = self.log_folder.path();
        let mut logs = ObjectLog::all(out).map_err(Failure::input)?;
        if logs.iter().all(|log| log.objects().is_empty()) {
            return Ok(Vec::new());
        }
        let permissions = setup.safety.permissions.as_deref().cloned().unwrap_or_default();
        Ok(sweep::delete_all(&setup, None, &mut logs, permissions).await?.remaining)
    }
}
