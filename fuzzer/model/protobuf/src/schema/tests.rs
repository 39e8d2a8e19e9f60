use super::*;

pub const LIBRARY: &str = include_str!("../../../../../targets/specimen/grpc/library.proto");

pub fn methods(source: &str) -> Methods {
    let mut schema = Schema::default();
    schema.add_source(source, false).unwrap();
    schema.methods()
}

pub fn method(source: &str, name: &str) -> Method {
    methods(source).usable.into_iter().find(|method| method.descriptor.name() == name).unwrap()
}

#[test]
fn a_method_carries_only_its_own_types() {
    let method = method(LIBRARY, "AddBook");
    let pool = method.descriptor.parent_pool();
    let names: Vec<String> = pool.all_messages().map(|message| message.name().into()).collect();
    assert_eq!(
        (method.path(), names),
        ("/specimen.v1.Library/AddBook".into(), vec!["AddBookRequest".into(), "Book".into()])
    );
    assert!(Schema::is_descriptor_set(method.schema()) && method.schema().len() < 400);
}

#[test]
fn only_fields_with_missing_types_are_left_out() {
    let source = r#"edition = "2023"; package a.b; import "google/api/annotations.proto";
        message Outer { message In { Kind kind = 1 [(validate.rules).enum = {in: [1]}]; money.Amount price = 2;
                                     map<string, money.Amount> prices = 3; oneof o { money.Amount only = 4; } }
                        enum Kind { option allow_alias = true; A = 0; B = 0; } }
        service S { rpc M(b.Outer.In) returns (Lost) { option (google.api.http) = { get: "/{name}" }; } }"#;
    let Methods { usable, missing, skipped } = methods(source);
    assert_eq!((Vec::from_iter(missing), skipped), (vec!["Lost".into(), "money.Amount".into()], vec![]));
    let fields: Vec<String> =
        usable[0].descriptor.input().fields().map(|field| field.name().into()).collect();
    assert_eq!(fields, ["kind", "prices"]);
}

#[test]
fn a_huge_schema_keeps_only_its_first_levels() {
    let chain: String =
        (0..2000).map(|at| format!("message M{at} {{ optional M{} next = 1; }}", at + 1)).collect();
    let method =
        method(&format!("{chain} message M2000 {{}} service S {{ rpc Call(M0) returns (M1000); }}"), "Call");
    assert!(method.schema().len() < 16 << 10);
}

#[test]
fn a_huge_message_is_truncated_and_a_huge_name_is_rejected() {
    let fields: String = (1..1200).map(|at| format!("optional A a{at} = {at};")).collect();
    let method = method(&format!("message A {{ {fields} }} service S {{ rpc M(A) returns (A); }}"), "M");
    assert_eq!(method.descriptor.input().fields().len(), 1000);

    let add = |source: String| Schema::default().add_source(&source, false).map_err(|error| error.why);
    let half = "n".repeat(511);
    assert!(add(format!("package {half}; message {half} {{}}")).is_ok());
    for inside in [format!("message {half} {{ message B {{}} }}"), format!("service {half}xy {{}}")] {
        assert!(add(format!("package {half}; {inside}")).unwrap_err().contains("limit of 1024"));
    }
}

#[test]
fn a_syntax_error_has_a_line_and_deep_nesting_a_limit() {
    let error = |source: &str| Schema::default().add_source(source, false).unwrap_err();
    assert_eq!(error("syntax = 'proto3';\n\nmessage A { int32 = 1; }").line, 3);
    assert!(
        error(&"message A { // }\n option a = '\\'}'; /* } */".repeat(10_000)).why.contains("limit of 64")
    );
}
