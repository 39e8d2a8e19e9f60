//! Collects what the guard may allow, from the seeds or from a stored campaign.

use std::path::Path;

use spanfuzz_api::Model;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::Entry;
use spanfuzz_safety::{ObjectLog, Pin, SeedPermissions, Trust};
use spanfuzz_store::read_stored;

use crate::seeds::Seeds;
use crate::terminal::tell;

/// `operations` are those that are known to exist.
pub fn of_seeds<'a>(
    seeds: &Seeds,
    operations: impl Iterator<Item = &'a str>,
    pins: &[Pin],
    model: &Model,
) -> SeedPermissions {
    let mut permissions = SeedPermissions::new(&seeds.sequences, operations, pins, model);
    for (operation, declared) in seeds.descriptions.iter().flat_map(|it| it.declared_results()) {
        permissions.add_declared(operation, declared);
    }
    for operation in seeds.descriptions.iter().flat_map(|it| it.operations_with_data()) {
        permissions.add_declared_data(operation);
    }
    permissions
}

/// Returns the permissions that a campaign has stored. If they lack the seeds' writes, those are taken from its corpus.
pub fn stored(out: &Path, pins: &[Pin], model: &Model) -> Option<SeedPermissions> {
    let mut permissions = match ObjectLog::stored_permissions(out) {
        Ok(permissions) => permissions?,
        Err(error) => {
            tell!("warning: {error}; give --seeds again");
            return None;
        }
    };
    if !permissions.knows_writes() {
        let files = out.join("corpus").read_dir().into_iter().flatten().flatten();
        let entries = files.filter_map(|file| read_stored::<Entry>(&file.path()).ok());
        let seeds: Vec<Sequence> =
            entries.filter(|entry| entry.origin.is_seed).map(|entry| entry.sequence).collect();
        permissions.add_sequences(&seeds, Trust::Recorded, pins, model);
    }
    Some(permissions)
}
