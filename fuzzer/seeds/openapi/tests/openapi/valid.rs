//! The first request of an operation is one that a strict service accepts.

use serde_json::json;
use spanfuzz_ir::files::{self, SampleFile};
use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Codec, Mark, Value};
use spanfuzz_openapi::Description;

use crate::{described, from_text, posting, requests};

fn json_body(request: &Request) -> serde_json::Value {
    serde_json::from_slice(request.body.as_ref().unwrap()).unwrap()
}

/// Returns the last request of each seed. Together they cover the union arms and bodies of every operation.
fn variants(description: &Description, method: &str) -> Vec<Request> {
    let seeds = description.seeds(&[]);
    let last = seeds.iter().map(|seed| Request::from_tree_for_display(&seed.steps.last().unwrap().request));
    last.filter(|request| request.method == *method).collect()
}

fn first(paths: &str) -> Request {
    requests(&described(paths)).remove(0)
}

/// Describes a path that accepts a POST with a body of this media type.
fn sending(path: &str, media: &str, holder: &str) -> String {
    format!("  {path}: {{post: {{requestBody: {{content: {{'{media}': {holder}}}}}}}}}\n")
}

#[test]
fn a_parent_with_a_discriminator_is_sent_as_each_subtype() {
    let schemas = "
components:
  schemas:
    Shape:
      properties: {type: {enum: [round, Square, Cube, plain]}}
      discriminator: {propertyName: type, mapping: {round: Circle, plain: Shape}}
    Circle: {allOf: [{$ref: '#/components/schemas/Shape'}], required: [r], properties: {r: {const: 1}}}
    Square: {allOf: [{$ref: '#/components/schemas/Shape'}], required: [a], properties: {a: {const: 2}}}
    Cube: {allOf: [{$ref: '#/components/schemas/Square'}], required: [h], properties: {h: {const: 3}}}";
    let sent = |name: &str| -> Vec<_> {
        let paths = posting("/shapes", &format!("{{$ref: '#/components/schemas/{name}'}}")) + schemas;
        variants(&described(&paths), "POST").iter().map(json_body).collect()
    };
    let expected = [
        json!({"type": "round", "r": 1}),
        json!({"type": "plain"}),
        json!({"type": "Square", "a": 2}),
        json!({"type": "Cube", "a": 2, "h": 3}),
    ];
    let bodies = sent("Shape");
    assert!(expected.iter().all(|it| bodies.contains(it)), "{bodies:?}");
    assert!(bodies.iter().all(|it| expected.contains(it)), "{bodies:?}");
    assert!(sent("Cube").iter().all(|body| *body == expected[3]));
}

#[test]
fn swagger_subtypes_are_found_by_all_of() {
    let text = "
swagger: '2.0'
paths: {/a: {post: {parameters: [{name: b, in: body, schema: {$ref: '#/definitions/Job'}}]}}}
definitions:
  Job: {discriminator: name, properties: {name: {type: string}}}
  Backup: {x-discriminator-value: backup, allOf: [{$ref: '#/definitions/Job'}, {properties: {n: {const: 1}}}]}";
    let description = from_text(text);
    assert_eq!(json_body(&requests(&description)[0]), json!({"name": "backup", "n": 1}));
    let body = description.each_request()[0].steps[0].request.field("body").unwrap().clone();
    assert!(!body.field("name").unwrap().has_mark(&Mark::Fresh));
}

#[test]
fn xml_has_its_namespaces_and_prefixes() {
    let schema = "{schema: {xml: {name: book, prefix: b, namespace: 'urn:b'}, properties: {
      id: {const: 1, xml: {attribute: true, prefix: m, namespace: 'urn:m'}},
      rev: {const: 2, xml: {attribute: true, prefix: m, namespace: 'urn:m'}},
      title: {const: t, xml: {prefix: b}},
      note: {const: n, xml: {namespace: 'urn:n'}},
      tags: {xml: {wrapped: true, prefix: b}, items: {const: x, xml: {name: tag}}}}}}";
    assert_eq!(
        String::from_utf8(first(&sending("/a", "application/xml", schema)).body.unwrap()).unwrap(),
        "<b:book xmlns:b=\"urn:b\" xmlns:m=\"urn:m\" m:id=\"1\" m:rev=\"2\"><b:title>t</b:title>\
         <note xmlns=\"urn:n\">n</note><b:tags><b:tag>x</b:tag></b:tags></b:book>"
    );
}

fn patching(media: &str, schema: &str) -> Description {
    described(&format!(
        "  /a/{{id}}:
    get: {{responses: {{200: {{content: {{application/json: {{schema: {{$ref: '#/A'}}}}}}}}}}}}
    patch: {{requestBody: {{content: {{'{media}': {{schema: {schema}}}}}}}}}
A:
  properties:
    id: {{type: string}}
    owner: {{type: string, readOnly: true}}
    a/b: {{type: integer, minimum: 7}}
    email: {{type: string}}"
    ))
}

#[test]
fn a_json_patch_changes_fields_of_the_resource() {
    for (media, schema) in [
        ("application/json-patch+json", "{}"),
        ("application/json-patch+json", "{properties: {operations: {type: array}}}"),
        ("application/json", "{items: {properties: {op: {enum: [remove, replace]}, path: {type: string}}}}"),
    ] {
        let bodies: Vec<_> = variants(&patching(media, schema), "PATCH").iter().map(json_body).collect();
        let email = bodies[0][0]["value"].as_str().unwrap();
        assert_eq!(bodies[0], json!([{"op": "replace", "path": "/email", "value": email}]));
        assert!(email.ends_with("@example.test"), "{email}");
        assert!(bodies.contains(&json!([{"op": "replace", "path": "/a~1b", "value": 7}])), "{bodies:?}");
        assert!(bodies.iter().all(|body| body[0]["path"] != "/owner"));
    }
}

#[test]
fn a_merge_patch_has_fields_of_the_resource() {
    let body = |media, schema| json_body(&requests(&patching(media, schema))[1]);
    assert_eq!(
        body("application/merge-patch+json", "{type: object}"),
        json!({"email": "ada@example.test", "a/b": 7})
    );
    assert_eq!(body("application/json-patch+json", "{properties: {own: {const: 1}}}"), json!({"own": 1}));
}

fn uploaded(request: &Request) -> (String, String, Vec<u8>) {
    let form = Codec::Multipart { boundary: "".into() }.decode(request.body.as_ref().unwrap()).unwrap();
    let entry = |key| form.at(&[0]).unwrap().field(key).unwrap().to_text();
    (entry("filename").to_string(), entry("Content-Type").to_string(), entry("content").to_vec())
}

#[test]
fn an_upload_is_a_real_file_of_the_described_kind() {
    let binary = "{schema: {required: [f], properties: {f: {type: string, format: binary}}}";
    for (path, holder, file) in [
        (
            "/a",
            format!("{binary}, encoding: {{f: {{contentType: 'image/heic, image/jpeg'}}}}}}"),
            &files::JPEG,
        ),
        ("/a", "{schema: {properties: {f: {contentMediaType: application/pdf}}}}".into(), &files::PDF),
        ("/a", "{schema: {properties: {f: {format: binary, description: A ZIP file}}}}".into(), &files::ZIP),
        ("/a", "{schema: {properties: {f: {format: binary, example: list.csv}}}}".into(), &files::CSV),
        ("/a", "{schema: {properties: {photos: {items: {format: binary}}}}}".into(), &files::PNG),
        ("/avatar", format!("{binary}}}"), &files::PNG),
        ("/a", "{}".into(), &files::TEXT),
    ] {
        let request = first(&sending(path, "multipart/form-data", &holder));
        assert_eq!(uploaded(&request), (file.file_name(), file.media_type().into(), file.bytes.into()));
    }
    let any = variants(&described(&sending("/a", "multipart/form-data", &format!("{binary}}}"))), "POST");
    assert!(any.iter().any(|request| uploaded(request).2 == files::PDF.bytes));

    for file in files::ALL.into_iter().filter(|file| ![&files::JSON, &files::TEXT].contains(file)) {
        assert_eq!(first(&sending("/a", file.media_type(), "{}")).body.unwrap(), file.bytes);
        assert_eq!(SampleFile::for_file_name(&file.file_name()), Some(file));
    }
}

#[test]
fn a_base64_field_contains_base64() {
    for (path, name, schema, file) in [
        ("/a", "f", "{format: byte}", &files::TEXT),
        ("/a", "f", "{description: must be Base64-encoded, example: 'not so!'}", &files::TEXT),
        ("/a", "f", "{contentEncoding: base64, contentMediaType: image/gif}", &files::GIF),
        ("/a", "f", "{description: The picture in base64}", &files::PNG),
        ("/a", "logoBase64", "{type: string}", &files::PNG),
        ("/avatar", "data", "{format: byte}", &files::PNG),
        ("/avatar", "checksum", "{format: byte}", &files::TEXT),
    ] {
        let body = json_body(&first(&posting(path, &format!("{{properties: {{{name}: {schema}}}}}"))));
        let base64 = Codec::Base64 { url_safe: false, padded: true };
        let decoded = base64.decode(body[name].as_str().unwrap().as_bytes()).unwrap();
        assert_eq!(decoded.bytes(), file.bytes, "{name}: {schema}");
    }
    let uri = json_body(&first(&posting("/a", "{properties: {f: {description: An image as a data URI}}}")));
    assert!(uri["f"].as_str().unwrap().starts_with("data:image/png;base64,iVBOR"));
}

/// Returns the value generated for a query parameter with this description, followed by the values in its hint.
fn offered(description: &str, schema: &str) -> String {
    let parameter = format!("{{name: p, in: query, description: {}, schema: {schema}}}", json!(description));
    let seeds = described(&format!("  /a: {{get: {{parameters: [{parameter}]}}}}")).each_request();
    let value = seeds[0].steps[0].request.field("query").unwrap().field("p").unwrap();
    let mut values = vec![value.to_text().to_string()];
    if let Value::Marked(marked) = value
        && let Mark::Hint(hint) = &marked.mark
    {
        values
            .extend(hint.choices.iter().filter(|it| *it != value.bare()).map(|it| it.to_text().to_string()));
    }
    values.join(" ")
}

#[test]
fn values_are_taken_from_prose() {
    for (description, expected) in [
        ("One of red, green or blue.", "red green blue"),
        ("Must be one of the following: RED | GREEN", "RED GREEN"),
        ("Supported values are \"a\", \"b\",\nand \"c\". Default is \"b\"", "a b c"),
        ("The owner's choice, either `asc` (ascending) or `desc` (descending)", "asc desc"),
        ("Order (newest, oldest)", "newest oldest"),
        ("Allowed values: [low, high]", "low high"),
        ("Mode:\n* `fast` - no checks\n* slow: all checks\n* It may change later", "fast slow"),
        ("<ul><li><code>x</code></li><li><code>y</code></li></ul>", "x y"),
        ("`own` to list yours, `all` to list everything", "own all"),
        ("The interval, e.g. 10m30s", "10m30s"),
        ("A schedule (e.g., \"0 0 * * *\")", "0 0 * * *"),
        ("Example: en-GB", "en-GB"),
        ("The encoding, either text or base64", "text base64"),
        ("A mirror, such as https://mirror.acme.com/a", "https://example.test/a"),
        ("Must not be 'root' or 'admin'", "p1 root admin"),
        ("It can be used or ignored by clients, e.g. when paging", "p1"),
        ("If it is missing, the default branch", "p1"),
        ("Format: /src/{a, b, c}", "p1"),
        ("A form like `<user>:<branch>`", "p1"),
    ] {
        assert_eq!(offered(description, "{type: string}"), expected, "{description}");
    }
    assert_eq!(offered("One of 5, 10, all or 20", "{type: integer, minimum: 10}"), "10 20");
    assert_eq!(offered("Options are: new and/or seen", "{type: array, items: {type: string}}"), "new seen");
    assert_eq!(offered("One of x or y", "{enum: [z]}"), "z");
}

#[test]
fn no_prose_panics() {
    let pieces = ["`", "'", "“", "”", "é", "(", ")", ",", ":", ".", "\n- ", "|", " ", "e.g.", "one of ", "x"];
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..1000 {
        let text: String = (0..rng.usize(..16)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        offered(&text, "{type: string}");
    }
}

#[test]
fn accept_names_a_described_response() {
    for (responses, expected) in [
        ("200: {content: {text/xml: {}, application/vnd.a.v2+json: {}}}", Some("application/vnd.a.v2+json")),
        ("200: {content: {text/csv: {}}}, 400: {content: {application/json: {}}}", Some("text/csv")),
        ("200: {content: {application/json: {schema: {format: binary}}}}", None),
        ("200: {content: {'*/*': {}}}", None),
    ] {
        let parameters = "parameters: [{name: Accept, in: header, required: true}]";
        let request = first(&format!("  /a: {{get: {{{parameters}, responses: {{{responses}}}}}}}"));
        assert_eq!(request.header("accept").and_then(|it| it.as_str()), expected);
    }
}

#[test]
fn the_base_path_can_be_replaced() {
    let mut description = described("  /a/{id}: {get: {}}\nservers: [{url: 'https://a.test/{tenant}/v1'}]");
    for (base, path) in [("x/y/", "/x/y/a"), ("/", "/a"), ("/z", "/z/a")] {
        description.set_base_path(base);
        assert_eq!(description.operations().collect::<Vec<_>>(), [format!("GET {path}/{{id}}")]);
        assert_eq!(requests(&description)[0].target, format!("{path}/id1").as_bytes());
    }
}
