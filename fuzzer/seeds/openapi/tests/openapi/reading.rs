//! How each version of the format is turned into requests, and how invalid descriptions are handled.

use spanfuzz_ir::http::Request;
use spanfuzz_ir::yaml::parse;
use spanfuzz_ir::{Descend, Value};
use spanfuzz_openapi::{ReadContext, read};

use crate::{described, from_text, posting, requests};

const SWAGGER: &str = "
swagger: '2.0'
host: api.acme.com
basePath: /v2/
securityDefinitions: {key: {type: apiKey, in: query, name: k}, user: {type: basic}}
security: [{key: [], user: []}]
x-ids: &ids {in: query, type: array, items: {type: integer}, default: [1, 2]}
paths:
  /a/{id}.{format}:
    parameters: [{name: format, in: path, type: string, enum: [csv]}]
    post:
      parameters:
        - {<<: *ids, name: p, collectionFormat: pipes}
        - {<<: *ids, name: m, collectionFormat: multi}
        - {name: scan, in: formData, type: file}
    put: {security: [], parameters: [{name: n, in: formData, type: integer, minimum: 4}]}
";

fn target(request: &Request) -> String {
    String::from_utf8_lossy(&request.target).into()
}

#[test]
fn swagger_gives_base_paths_forms_uploads_and_masked_credentials() {
    let description = from_text(SWAGGER);
    let [post, put] = &requests(&description)[..] else { panic!() };
    assert_eq!(target(post), "/v2/a/id1.csv?p=1%7C2&m=1&m=2&k=***");
    assert_eq!(post.header("authorization"), Some(&"Basic ***".into()));
    assert!(post.wire().contains("name=\"scan\"; filename=") && !post.wire().contains("acme"));
    assert_eq!((put.body.as_deref(), put.header("authorization")), (Some(&b"n=4"[..]), None));
    assert_eq!(
        Request::from_tree(&description.each_request()[0].steps[0].request).header("authorization"),
        None
    );
}

#[test]
fn every_style_is_written_as_the_specification_says() {
    for (place, style, explode, list, object) in [
        ("path", "simple", false, "/a,b", "/R,1,G,2"),
        ("path", "simple", true, "/a,b", "/R=1,G=2"),
        ("path", "label", false, "/.a,b", "/.R,1,G,2"),
        ("path", "label", true, "/.a.b", "/.R=1.G=2"),
        ("path", "matrix", false, "/;c=a,b", "/;c=R,1,G,2"),
        ("path", "matrix", true, "/;c=a;c=b", "/;R=1;G=2"),
        ("query", "form", false, "/?c=a%2Cb", "/?c=R%2C1%2CG%2C2"),
        ("query", "form", true, "/?c=a&c=b", "/?R=1&G=2"),
        ("query", "spaceDelimited", false, "/?c=a%20b", "/?c=R%201%20G%202"),
        ("query", "deepObject", true, "/?c%5B%5D=a&c%5B%5D=b", "/?c%5BR%5D=1&c%5BG%5D=2"),
    ] {
        for (example, expected) in [("[a, b]", list), ("{R: 1, G: 2}", object)] {
            let path = if place == "path" { "/{c}" } else { "/" };
            let parameter =
                format!("{{name: c, in: {place}, style: {style}, explode: {explode}, example: {example}}}");
            let description = described(&format!("  '{path}': {{get: {{parameters: [{parameter}]}}}}"));
            assert_eq!(target(&requests(&description)[0]), expected);
        }
    }
}

#[test]
fn only_the_path_of_a_server_is_used() {
    for (url, path) in [
        ("https://{region}.acme.com:8443/{base}/", "/v3/a"),
        ("//acme.com", "/a"),
        ("localhost:8080/api", "/api/a"),
        ("./api/v1", "/api/v1/a"),
        ("{{host}}/api", "/api/a"),
    ] {
        let servers = format!("servers: [{{url: '{url}', variables: {{base: {{default: v3}}}}}}]");
        assert_eq!(target(&requests(&described(&format!("  /a: {{get: {{}}}}\n{servers}")))[0]), path);
    }
}

#[test]
fn what_cannot_be_used_is_listed_and_the_rest_is_kept() {
    let description = described(
        "
  /a: {get: {parameters: [{in: query}, {$ref: '#/none'}, {name: n, in: query, schema: {$ref: '#/loop'}}]}}
  /b: {$ref: 'https://acme.test/b.yaml'}
  /c: {get: 7, put: {$ref: '#/loop'}}
loop: {$ref: '#/loop'}",
    );
    assert_eq!(description.operations().collect::<Vec<_>>(), ["GET /a"]);
    let skipped = format!("{:?}", description.skipped);
    for why in
        ["needs a `name`", "unresolved reference `#/none`", "never fetched", "not a map", "form a cycle"]
    {
        assert!(skipped.contains(why), "{skipped}");
    }
}

#[test]
fn a_non_breaking_space_may_follow_a_key() {
    assert_eq!(parse("a:\u{a0}1").unwrap(), parse("a: 1").unwrap());
}

#[test]
fn nothing_expands_without_a_limit() {
    let doubled = (1..40).map(|n| format!("a{n}: &a{n} [*a{}, *a{}]\n", n - 1, n - 1)).collect::<String>();
    assert!(parse(&format!("a0: &a0 x\n{doubled}")).unwrap_err().why.contains("times as large"));
    assert!(parse(&"- ".repeat(100_000)).unwrap_err().why.contains("levels deep"));

    let link = |n| {
        format!(
            "s{n}: {{required: [a, b], properties: {{a: {{$ref: '#/s{0}'}}, b: {{$ref: '#/s{0}'}}}}}}\n",
            n + 1
        )
    };
    let huge =
        "{type: array, minItems: 1e12, items: {type: array, minItems: 1e12, items: {minLength: 1e12}}}";
    let paths = posting("/chain", "{$ref: '#/s0'}")
        + &posting("/huge", huge)
        + &(0..5000).map(link).collect::<String>();
    assert!(requests(&described(&paths)).iter().all(|request| request.wire().len() < 1 << 20));
}

#[test]
fn no_damage_to_a_description_panics() {
    let openapi =
        format!("openapi: 3.1.0\npaths:\n{}{}", crate::exploring::LIBRARY, crate::values::bookings());
    let junk = parse("[null, -1, 1e400, 0.5, '', '#/paths', '{', é, true, [], {}, [[]], {$ref: '#'}, array]")
        .unwrap();
    let (mut rng, mut read_any) = (fastrand::Rng::with_seed(1), 0);
    for text in [SWAGGER, &openapi] {
        let (sound, mut paths) = (parse(text).unwrap(), Vec::new());
        sound.walk(|_, place| {
            paths.push(place.path.to_vec());
            Descend::Yes
        });
        for _ in 0..60 {
            let mut document: Value = sound.clone();
            for _ in 0..8 {
                let other =
                    [junk.at(&[rng.u32(..14)]), sound.at(rng.choice(&paths).unwrap())][rng.usize(..2)];
                if let Some(node) = document.edit(rng.choice(&paths).unwrap()) {
                    node.clone_from(other.unwrap());
                }
            }
            let context = ReadContext { open: &mut |_| Ok(sound.clone()), is_credential: |_, _| false };
            if let Ok(description) = read(document, context) {
                assert!(description.seeds(&[]).len() >= description.operations().count());
                read_any += 1;
            }
        }
    }
    assert!(read_any > 60);
}
