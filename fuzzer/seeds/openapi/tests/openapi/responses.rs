//! Validation of responses against the description.

use spanfuzz_ir::http::Response;
use spanfuzz_openapi::ViolationKind;

use crate::described;

const PATHS: &str = "
  /pets/mine: {get: {responses: {default: {}}}}
  /pets/{id}:
    get:
      responses:
        4XX: {}
        200:
          content:
            application/json:
              schema:
                allOf: [{required: [age, secret], properties: {secret: {writeOnly: true}}}]
                additionalProperties: false
                properties:
                  age: {type: number, exclusiveMinimum: 0}
                  kind: {type: string, enum: [cat, 7], nullable: true}
                  toys: {type: array, items: {oneOf: [{type: integer}, {type: [boolean, 'null']}]}}
";

#[test]
fn a_violation_has_a_kind_and_a_place() {
    let description = described(PATHS);
    let check = |request, status, media: &str, body: &str| {
        let response =
            Response { status, headers: vec![("Content-Type".into(), media.into())], body: body.into() };
        description.check(request, &response).map(|violation| (violation.kind, violation.place))
    };
    let json = |body| check("GET /pets/7", 200, "application/json; charset=utf-8", body);
    for (body, broken, place) in [
        ("{", ViolationKind::Syntax, "body"),
        ("{}", ViolationKind::Required, "body.age"),
        (r#"{"age":"1"}"#, ViolationKind::Type, "body.age"),
        (r#"{"age":0}"#, ViolationKind::Bounds, "body.age"),
        (r#"{"age":1,"kind":"dog"}"#, ViolationKind::Enum, "body.kind"),
        (r#"{"age":1,"toys":[1,"a"]}"#, ViolationKind::Union, "body.toys[]"),
        (r#"{"age":1,"owner":1}"#, ViolationKind::Unlisted, "body"),
    ] {
        assert_eq!(json(body), Some((broken, place.into())));
    }
    for body in [r#"{"age":0.5,"kind":null,"toys":[null,2.0]}"#, r#"{"age":1,"kind":"7"}"#] {
        assert_eq!(json(body), None);
    }
    assert_eq!(check("GET /pets/7", 200, "text/html", "a").unwrap().0, ViolationKind::ContentType);
    assert_eq!(check("GET /pets/7", 302, "", "").unwrap().0, ViolationKind::Status);
    for (request, status) in
        [("GET /pets/7", 404), ("GET /pets/mine", 302), ("PUT /pets/7", 302), ("GET /pets/", 302)]
    {
        assert_eq!(check(request, status, "", ""), None, "{request}");
    }
}
