//! Builds the API model that a command starts with: from the seeds, the stored campaign and the user's corrections.

use std::path::Path;

use spanfuzz_api::{Knowledge, Model, OperationInfo};
use spanfuzz_ir::{Descend, Sequence};
use spanfuzz_store::{API_MODEL, Error, read_stored};

use crate::failure::Failure;
use crate::saved::pass_over;
use crate::settings::Settings;

/// What a campaign has learned, if its folder has a model.
pub fn stored(out: &Path) -> Result<Option<Knowledge>, Failure> {
    let path = out.join(API_MODEL);
    if !path.exists() {
        return Ok(None);
    }
    match read_stored(&path) {
        Ok(knowledge) => Ok(Some(knowledge)),
        Err(error @ Error::Later { .. }) => Err(error.into()),
        Err(error) => {
            pass_over(&error);
            Ok(None)
        }
    }
}

impl Settings {
    /// Names the recorded steps after the described operations, and applies `[api]` to them.
    pub fn api_model(&self, seeds: &mut [Sequence], stored: Option<&Knowledge>) -> Result<Model, Failure> {
        let mut model = Model::new(self.descriptions.iter().flat_map(|description| description.operations()));
        for seed in seeds.iter_mut() {
            model.name_steps(seed);
        }
        model.add_operations(seeds.iter().flat_map(|seed| &seed.steps).map(|step| &*step.operation));
        if let Some(stored) = stored {
            model.merge(stored);
        }

        // A campaign that resumes without its seeds cannot tell which fields exist.
        let has_seeds = !seeds.is_empty() || !self.descriptions.is_empty();
        let has_field = |operation: &OperationInfo, name: &str| {
            !has_seeds
                || self.descriptions.iter().any(|description| description.has_field(&operation.name, name))
                || is_recorded(seeds, operation, name)
        };
        model.correct(self.api.clone(), has_field).map_err(|error| {
            let file = self.config.as_deref().unwrap_or(Path::new(crate::config::DEFAULT));
            Failure::input(format!("{}: {error}", file.display()))
        })?;
        for seed in seeds {
            model.apply_corrections(seed);
        }
        Ok(model)
    }
}

fn is_recorded(seeds: &[Sequence], operation: &OperationInfo, name: &str) -> bool {
    let mut is_found = false;
    for step in seeds.iter().flat_map(|seed| &seed.steps).filter(|step| step.operation == operation.name) {
        step.request.walk(|_, place| {
            is_found |= place.path.len() > 1 && place.key.is_some_and(|key| key == name);
            Descend::Yes
        });
    }
    is_found
}
