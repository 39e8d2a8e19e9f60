//! Sample files give their expected results.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use spanfuzz_import::{Error, import};

use crate::traffic::ALL;

pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..").join(path)
}

/// Returns the `wire` field of each step that `import --json --keep-all` prints.
fn wires(path: PathBuf) -> Result<Vec<String>, Error> {
    let mut printed = Vec::new();
    import(&[path], &ALL)?.write_json(&mut printed).unwrap();
    let listing: Value = serde_json::from_slice(&printed).unwrap();
    let steps =
        listing["sequences"].as_array().unwrap().iter().flat_map(|one| one["steps"].as_array().unwrap());
    Ok(steps.map(|step| step["wire"].as_str().unwrap().into()).collect())
}

#[test]
fn our_cases_give_their_expected_requests() {
    let expected: Value =
        serde_json::from_slice(&fs::read(in_checkout("tests/cases/expected.json")).unwrap()).unwrap();
    for (name, expected) in expected.as_object().unwrap() {
        let result = wires(in_checkout("tests/cases").join(name));
        if let Some(word) = expected["error_names"].as_str() {
            assert!(result.unwrap_err().to_string().contains(word), "{name}");
            continue;
        }
        let wires = result.unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(expected["requests"], wires.len(), "{name}");
        for (list, is_held) in [("contains", true), ("absent", false)] {
            for text in expected[list].as_array().unwrap().iter().map(|text| text.as_str().unwrap()) {
                assert_eq!(
                    wires.iter().any(|wire| wire.contains(text)),
                    is_held,
                    "{name}: {text} in {wires:?}"
                );
            }
        }
    }
}

/// These files have their own licences, so they are kept outside the repository.
#[test]
fn public_files_give_their_number_of_requests() {
    let folder = in_checkout("../shared/inputs/public");
    let Ok(manifest) = fs::read_to_string(folder.join("manifest.tsv")) else {
        return eprintln!("not checked: there are no public sample files in {}", folder.display());
    };
    for row in manifest.lines().skip(1) {
        let [name, format, count, ..] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        match (format, wires(folder.join(name)).map_err(|error| error.to_string())) {
            ("proto", result) => {
                let calls: HashSet<_> =
                    result.unwrap().iter().map(|wire| wire.lines().next().map(String::from)).collect();
                assert_eq!(Ok(calls.len()), count.parse(), "{name}");
            }
            (_, result) => assert_eq!(result.map(|wires| wires.len()), Ok(count.parse().unwrap()), "{name}"),
        }
    }
}
