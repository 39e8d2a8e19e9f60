//! `.proto` files, with their imports.

use std::fs;
use std::path::PathBuf;

use spanfuzz_import::{Import, Options, import};
use spanfuzz_ir::http::Request;
use tempfile::TempDir;

const SERVICE: &str = r#"/* Licensed as at
   http://licences.example.test/2.0 */
syntax = "proto3";
package shop.v1;
import "google/api/annotations.proto";
import "shop/types/order.proto";
service Orders { rpc PlaceOrder(types.Order) returns (types.Order) { option (google.api.http).post = "/o"; } }"#;

const TYPES: &str = "syntax = 'proto3'; package shop.types; message Order { string note = 1; }
                     service Imported { rpc Unused(Order) returns (Order); }";

fn tree(files: &[(&str, &str)]) -> (TempDir, Vec<PathBuf>) {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<PathBuf> = files.iter().map(|(name, _)| folder.path().join(name)).collect();
    for (path, (_, text)) in paths.iter().zip(files) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    (folder, paths)
}

fn first_call(import: &Import) -> String {
    let step = &import.sequences[0].steps[0];
    format!(
        "{} {}",
        step.operation,
        String::from_utf8(Request::from_tree_for_display(&step.request).body.unwrap()).unwrap()
    )
}

#[test]
fn an_import_is_found_above_or_beside_its_importer_or_among_the_named_files() {
    let types = TYPES.lines().next().unwrap();
    for (place, text, named) in [
        ("shop/types/order.proto", TYPES, 1),
        ("types/order.proto", TYPES, 1),
        ("shop/v1/order.proto", TYPES, 1),
        ("elsewhere/x.proto", types, 2),
    ] {
        let (_folder, paths) = tree(&[("shop/v1/api.proto", SERVICE), (place, text)]);
        let import = import(&paths[..named], &Options::default()).unwrap();
        assert_eq!(first_call(&import), r#"GRPC /shop.v1.Orders/PlaceOrder {"note":"note1"}"#, "{place}");
        let mut steps = import.sequences.iter().flat_map(|sequence| &sequence.steps);
        assert!(steps.all(|step| step.operation.ends_with("/PlaceOrder")) && import.warnings.is_empty());
    }
}

#[test]
fn a_missing_import_is_a_warning_and_a_broken_one_an_error() {
    let (_folder, paths) = tree(&[("api.proto", SERVICE)]);
    let alone = import(&paths, &Options::default()).unwrap();
    assert_eq!(first_call(&alone), "GRPC /shop.v1.Orders/PlaceOrder {}");
    assert!(
        alone.warnings[0].ends_with("types.Order") && alone.warnings[1].contains("shop/types/order.proto")
    );

    let (_folder, paths) = tree(&[("api.proto", SERVICE), ("order.proto", "\nmessage {")]);
    let error = import(&paths[..1], &Options::default()).unwrap_err().to_string();
    assert!(
        error.contains("api.proto, in its import ") && error.contains("order.proto, line 2: "),
        "{error}"
    );
}

#[test]
fn an_import_with_too_many_folders_is_not_searched_for() {
    for (folders, body) in [(31, r#"{"note":"note1"}"#), (32, "{}")] {
        let service = SERVICE.replace("shop/types/", &"a/".repeat(folders));
        let (_folder, paths) = tree(&[("api.proto", &service), ("order.proto", TYPES)]);
        assert!(first_call(&import(&paths[..1], &Options::default()).unwrap()).ends_with(body));
    }
}
