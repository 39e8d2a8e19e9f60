use spanfuzz_ir::bind::{Run, bind};
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Descend, Hint};
use spanfuzz_protobuf::message::Validity;
use spanfuzz_protobuf::{Methods, Schema};

use super::*;

const LIBRARY: &str = include_str!("../../../../../targets/specimen/grpc/library.proto");

fn methods(source: &str) -> Methods {
    let mut schema = Schema::default();
    schema.add_source(source, false).unwrap();
    schema.methods()
}

#[test]
fn a_damaged_schema_gives_seeds_or_an_error() {
    let echo = methods(LIBRARY).usable.into_iter().find(|method| method.path().ends_with("/Echo")).unwrap();
    let intact = echo.schema().to_vec();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut usable = 0;
    for _ in 0..120 {
        let mut bytes = intact.clone();
        bytes[rng.usize(..intact.len())] =
            if rng.bool() { rng.u8(..20) } else { intact[rng.usize(..intact.len())] };
        let mut schema = Schema::default();
        let _ = schema.add_set(&bytes);
        // The schema of a stored step is opened directly, without going through `Schema`.
        for method in schema.methods().usable.into_iter().chain(Method::open(bytes.into())) {
            let step = &seeds(std::slice::from_ref(&method))[0].steps[0];
            method.request_json(&method.frames(&step.request.field("body").unwrap().bytes(), false).0);
            usable += 1;
        }
    }
    assert!(usable > 10, "{usable}");
}

/// A run in which every step gets this JSON as its response.
struct FixedResponse(&'static str);

impl Run for FixedResponse {
    fn look_up(&self, reference: &Reference) -> Option<Value> {
        Response { body: self.0.into(), ..Response::default() }.follow(&reference.hops)
    }

    fn nonce(&self) -> u64 {
        1
    }

    fn now_ms(&self) -> i64 {
        1_800_000_000_000
    }
}

/// Returns the first seed that ends with a call of this method.
fn seed(source: &str, method: &str) -> Sequence {
    let ends_in_it = |seed: &Sequence| seed.steps.last().unwrap().operation.ends_with(&format!("/{method}"));
    seeds(&methods(source).usable).into_iter().find(ends_in_it).unwrap()
}

/// Returns the method and the body of each step, as they would be sent.
fn sent(seed: &Sequence, response: &'static str) -> Vec<(String, Value)> {
    let requests =
        seed.steps.iter().map(|step| Request::from_tree(&bind(&step.request, &FixedResponse(response))));
    let name = |request: &Request| String::from_utf8_lossy(request.path()).rsplit('/').next().unwrap().into();
    requests
        .map(|request| (name(&request), spanfuzz_ir::Codec::Json.decode(&request.body.unwrap()).unwrap()))
        .collect()
}

fn names(sent: &[(String, Value)]) -> Vec<&str> {
    sent.iter().map(|(name, _)| &**name).collect()
}

fn text(body: &Value, path: &str) -> String {
    path.split('.').fold(body, |node, key| node.field(key).unwrap()).to_text().to_string()
}

#[test]
fn an_id_comes_from_the_call_that_creates_it() {
    let sent = sent(&seed(LIBRARY, "AddBook"), r#"{"id":"s-17"}"#);
    assert_eq!((names(&sent), text(&sent[1].1, "shelf_id")), (vec!["CreateShelf", "AddBook"], "s-17".into()));
}

#[test]
fn a_create_has_no_prerequisite_and_its_end_time_follows_its_start_time() {
    let source = "syntax = 'proto3';
        service Agenda { rpc CreateEvent(Event) returns (Event); rpc GetEvent(Which) returns (Event);
            rpc ListEvents(None) returns (List); }
        message Which { string event_id = 1; } message None {} message List { repeated Event events = 1; }
        message Event { string id = 1; string display_name = 2;
            google.protobuf.Timestamp start_time = 3; google.protobuf.Timestamp end_time = 4; }";
    let sent = sent(&seed(source, "CreateEvent"), "{}");
    assert_eq!(names(&sent), ["CreateEvent"]);
    assert!(text(&sent[0].1, "start_time") < text(&sent[0].1, "end_time"));
}

#[test]
fn a_resource_has_its_parent_its_name_and_a_mask() {
    let source = "syntax = 'proto3';
        service Docs { rpc CreateFolder(Folder) returns (Folder); rpc CreatePage(NewPage) returns (Page);
                       rpc UpdatePage(Update) returns (Page); }
        message Folder { string name = 1; } message Page { string name = 1; string title = 2; }
        message NewPage { string parent = 1; Page page = 2; string page_token = 3; }
        message Update { Page page = 1; google.protobuf.FieldMask update_mask = 2; }";
    let seed = seed(source, "UpdatePage");
    assert_eq!(
        seed.steps.iter().map(Step::sources).collect::<Vec<_>>(),
        [vec![], vec![StepId(0)], vec![StepId(1)]]
    );
    let sent = sent(&seed, r#"{"name":"folders/1"}"#);
    assert_eq!([text(&sent[1].1, "parent"), text(&sent[2].1, "page.name")], ["folders/1"; 2]);
    assert_eq!((text(&sent[2].1, "update_mask"), sent[1].1.field("page_token")), ("title".into(), None));
}

#[test]
fn a_name_that_the_client_chooses_is_new_in_each_run_and_the_same_in_each_call() {
    let source = "syntax = 'proto3';
        service Staff { rpc TeamAdd(Named) returns (None); rpc MemberAdd(Named) returns (None);
                        rpc TeamGrantMember(Pair) returns (None); rpc TeamRevokeMember(Pair) returns (None); }
        message Named { string name = 1; } message Pair { string team = 1; bytes member = 2; } message None {}";
    let sent = sent(&seed(source, "TeamRevokeMember"), "{}");
    assert_eq!(names(&sent), ["TeamAdd", "MemberAdd", "TeamGrantMember", "TeamRevokeMember"]);
    let (team, member) = (text(&sent[0].1, "name"), text(&sent[1].1, "name"));
    assert!(team != member && team != "teamname1");
    assert_eq!(text(&sent[3].1, "team"), team);
    assert_eq!(BASE64.decode(text(&sent[3].1, "member").as_bytes()), Some(Value::text(member)));
}

#[test]
fn there_are_seeds_for_each_oneof_arm_and_for_existing_objects() {
    let source = "syntax = 'proto3';
        service Nodes { rpc AddNode(None) returns (Node); rpc ListNodes(None) returns (List);
                        rpc Drain(Drain) returns (None); }
        message None {} message Node { uint64 id = 1; }
        message List { Head head = 1; repeated Node nodes = 2; } message Head { uint64 node_id = 1; }
        message Drain { uint64 node_id = 1; oneof when { bool now = 2; string later = 3; } }";
    let seeds = seeds(&methods(source).usable);
    let sent: Vec<_> = seeds.iter().map(|seed| sent(seed, r#"{"id":5,"nodes":[{"id":7}]}"#)).collect();
    let has = |calls: [&str; 2], body: &str| {
        sent.iter().any(|sent| names(sent) == calls && sent[1].1.to_text() == *body)
    };
    assert!(has(["AddNode", "Drain"], r#"{"node_id":5,"later":"later1"}"#));
    assert!(has(["ListNodes", "Drain"], r#"{"node_id":7,"now":false}"#));
}

#[test]
fn hints_suggest_the_other_oneof_arm_and_its_enum_members() {
    let mut hints: Vec<Hint> = Vec::new();
    let mut trees = vec![seed(LIBRARY, "AddBook").steps[1].request.clone()];
    while let Some(tree) = trees.pop() {
        tree.walk(|node, _| {
            if let Value::Marked(marked) = node
                && let Mark::Hint(hint) = &marked.mark
            {
                hints.push(Hint::clone(hint));
                trees.extend(hint.absent.iter().map(|(_, value)| value.clone()));
            }
            Descend::Yes
        });
    }
    assert!(hints.iter().flat_map(|hint| &hint.absent).any(|(name, _)| name == "binding"));
    assert!(hints.iter().any(|hint| hint.choices.contains(&Value::text("SCROLL"))));
}

#[test]
fn every_seed_is_valid_and_small_even_for_a_recursive_type() {
    let fields: String = (1..40).map(|number| format!("Node f{number} = {number};")).collect();
    let recursive =
        format!("syntax = 'proto3'; message Node {{ {fields} }} service S {{ rpc M(Node) returns (Node); }}");
    for source in [LIBRARY, &recursive] {
        for step in seeds(&methods(source).usable).iter().flat_map(|seed| &seed.steps) {
            let method = Method::open(step.request.field(crate::SCHEMA).unwrap().to_text()).unwrap();
            assert_eq!(method.frames(&step.request.field("body").unwrap().bytes(), false).1, Validity::Valid);
            let stored = spanfuzz_ir::stored::Stored::seal(&Sequence { steps: vec![step.clone()] });
            assert!(stored.len() < 12 << 10, "{}: {}", step.operation, stored.len());
        }
    }
}
