//! Builds the API model that a command starts with, from the seeds, the stored campaign and the user's corrections.

use std::path::Path;

use spanfuzz_api::{Knowledge, Model, OperationInfo, User};
use spanfuzz_ir::{Descend, Sequence, Text};
use spanfuzz_session::Auth;
use spanfuzz_store::{API_MODEL, Error, read_stored};

use crate::failure::Failure;
use crate::saved::report_unusable;
use crate::seeds::Seeds;
use crate::settings::Settings;

/// Returns what the campaign in this folder has learned about the API, if it has stored anything.
pub fn stored(out: &Path) -> Result<Option<Knowledge>, Failure> {
    let path = out.join(API_MODEL);
    if !path.exists() {
        return Ok(None);
    }
    match read_stored(&path) {
        Ok(knowledge) => Ok(Some(knowledge)),
        Err(error @ Error::NewerFormat { .. }) => Err(error.into()),
        Err(error) => {
            report_unusable(&error);
            Ok(None)
        }
    }
}

/// Builds the model. It also names the seeds' steps after the described operations, and applies `[api]` to them.
pub fn build(settings: &Settings, seeds: &mut Seeds, stored: Option<&Knowledge>) -> Result<Model, Failure> {
    let mut model = Model::new(seeds.descriptions.iter().flat_map(|description| description.operations()));
    for seed in &mut seeds.sequences {
        model.name_steps(seed);
    }
    model.add_operations(seeds.sequences.iter().flat_map(|seed| &seed.steps).map(|step| &*step.operation));
    if let Some(stored) = stored {
        model.merge(stored);
    }

    // A campaign that resumes without its seeds cannot tell which fields exist, so it accepts any.
    let has_field = |operation: &OperationInfo, name: &str| {
        seeds.is_empty()
            || seeds.descriptions.iter().any(|description| description.has_field(&operation.name, name))
            || has_recorded_field(&seeds.sequences, operation, name)
    };
    model
        .set_corrections(settings.tables.api.clone(), has_field)
        .map_err(|error| Failure::input(format!("{}: {error}", settings.config_path().display())))?;
    for seed in &mut seeds.sequences {
        model.apply_corrections(seed);
    }
    Ok(model)
}

/// Builds the model for a command that sees only a part of the API. It leaves out the entries of `[api]` that are about
/// other operations, and changes no request.
pub fn partial<'a>(
    settings: &Settings,
    operations: impl IntoIterator<Item = &'a str>,
    sequences: &[Sequence],
    stored: Option<&Knowledge>,
) -> Result<Model, Failure> {
    let mut model = Model::new(operations);
    model.add_operations(sequences.iter().flat_map(|seed| &seed.steps).map(|step| &*step.operation));
    if let Some(stored) = stored {
        model.merge(stored);
    }
    let mut corrections = settings.tables.api.clone();
    let is_known = |operation: &str| model.id_of(operation).is_some();
    corrections.field.clear();
    corrections.effect.retain(|entry| is_known(&entry.operation));
    corrections.binding.retain(|entry| is_known(&entry.operation) && is_known(&entry.from));
    model
        .set_corrections(corrections, |_, _| true)
        .map_err(|error| Failure::input(format!("{}: {error}", settings.config_path().display())))?;
    Ok(model)
}

/// Returns the model that the seeds suggest before any request is sent.
pub fn guess(settings: &Settings, mut seeds: Seeds) -> Result<Model, Failure> {
    let mut model = build(settings, &mut seeds, None)?;
    for seed in &seeds.sequences {
        for hypothesis in model.hypotheses(seed) {
            model.bind(hypothesis.binding);
        }
    }
    for description in &seeds.descriptions {
        description.seeds_with_model(&seeds.sequences, &mut model);
    }
    Ok(model)
}

/// Returns the fields of `[auth.login]` that name the user, with their values.
pub fn login_names(auth: &Auth) -> Vec<(Text, Text)> {
    let Some(login) = &auth.login else { return Vec::new() };
    let in_json = login.json.iter().filter_map(|json| json.as_object()).flatten();
    let in_json = in_json.filter_map(|(name, value)| Some((name, value.as_str()?)));
    let in_form = login.form.iter().flatten().map(|(name, value)| (name, value.as_str()));
    let mut names = Vec::new();
    for (name, value) in in_json.chain(in_form) {
        // A value from the environment may be a secret, and is not known here.
        if User::is_login_field(name) && !value.contains("${") {
            names.push((name.as_str().into(), value.into()));
        }
    }
    names
}

fn has_recorded_field(seeds: &[Sequence], operation: &OperationInfo, name: &str) -> bool {
    let mut is_found = false;
    for step in seeds.iter().flat_map(|seed| &seed.steps).filter(|step| step.operation == operation.name) {
        step.request.walk(|_, place| {
            is_found |= place.path.len() > 1 && place.key.is_some_and(|key| key == name);
            Descend::Yes
        });
    }
    is_found
}
