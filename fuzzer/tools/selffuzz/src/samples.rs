//! Reads the files in the checkout from which the seeds are built.

use std::fs;
use std::path::Path;

use spanfuzz_import::{Options, import_bytes};
use spanfuzz_ir::Sequence;

/// Returns the contents of a file, or of all files under a folder in the order of their names.
pub fn files(path: impl AsRef<Path>) -> Vec<Vec<u8>> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..").join(path);
    let Ok(folder) = fs::read_dir(&path) else {
        return vec![fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))];
    };
    let mut paths: Vec<_> = folder.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths.into_iter().flat_map(files).collect()
}

/// Returns files of every format that can be imported.
pub fn traffic() -> Vec<Vec<u8>> {
    let places = [
        "corpora/demo",
        "corpora/shop",
        "corpora/wiremock",
        "fuzzer/tools/selffuzz/seeds",
        "targets/bolt/seeds.http",
        "targets/mqtt/seeds.http",
        "targets/specimen/grpc/library.proto",
        "tests/cases",
    ];
    places.into_iter().flat_map(files).collect()
}

/// Returns some of the sequences that are imported from [`traffic`].
pub fn sequences() -> Vec<Sequence> {
    let imports = traffic().into_iter().flat_map(|file| import_bytes("sample", &file, &Options::default()));
    imports.flat_map(|import| import.sequences.into_iter().take(3)).collect()
}
