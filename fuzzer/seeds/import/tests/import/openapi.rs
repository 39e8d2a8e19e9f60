//! How API description files are recognised, and which other files they may open.

use std::fs;

use spanfuzz_import::{Options, import, import_bytes};
use spanfuzz_ir::stored::Stored;

use crate::traffic::{ALL, read, shown};

#[test]
fn a_description_is_recognised_wherever_its_version_is() {
    let filler = "x".repeat(300_000);
    for text in [
        format!("definitions: {{a: {filler}}}\npaths: {{/a: {{get: {{}}}}}}\nswagger: '2.0'"),
        format!(r#"{{"components":{{"a":"{filler}"}},"openapi":"3.0.0","paths":{{"/a":{{"get":{{}},}}}}}}"#),
        "---\n# curl http://a/b\ninfo:\n  description: |\n    curl http://a/b\n'openapi': 3.1.0\npaths: {/a: {get: }}".into(),
    ] {
        assert_eq!(shown(&read(text)), ["GET /a"]);
    }
}

#[test]
fn references_open_only_files_near_the_description() {
    let root = tempfile::tempdir().unwrap();
    let (far, get) = (["../outer.yaml", "../.hidden/a.yaml", "a.txt", "link.yaml"], "get: {}");
    let paths = far
        .iter()
        .chain(&["paths/a.yaml"])
        .enumerate()
        .map(|(n, file)| format!("  /{n}: {{$ref: {file}}}\n"));
    for (name, text) in [
        ("api/main.yaml", &*format!("openapi: 3.0.0\npaths:\n{}", paths.collect::<String>())),
        ("api/paths/a.yaml", "get: {parameters: [{$ref: '../../shared/b.json#/page'}]}"),
        ("shared/b.json", r##"{"page":{"name":"p","in":"query","schema":{"$ref":"#/n"}},"n":{"const":8}}"##),
        ("outer.yaml", get),
        (".hidden/a.yaml", get),
        ("api/a.txt", get),
    ] {
        fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
        fs::write(root.path().join(name), text).unwrap();
    }
    std::os::unix::fs::symlink("../outer.yaml", root.path().join("api/link.yaml")).unwrap();
    let import = import(&[root.path().join("api/main.yaml")], &ALL).unwrap();
    assert_eq!((shown(&import), import.skipped.len()), (vec!["GET /4?p=8".into()], far.len()));
}

#[test]
fn an_example_of_a_credential_reaches_no_seed() {
    let text = "
openapi: 3.0.0
paths:
  /a:
    post:
      parameters: [{name: X-Api-Key, in: header, example: hunter2}, {name: sid, in: cookie, example: hunter2}]
      requestBody: {content: {application/json: {example: {user: {password: hunter2}}}}}";
    let seeds = import_bytes("", text.as_bytes(), &Options::default()).unwrap().sequences;
    assert!(
        !seeds.is_empty()
            && seeds.iter().all(|seed| !String::from_utf8_lossy(&seed.seal()).contains("hunter2"))
    );
}
