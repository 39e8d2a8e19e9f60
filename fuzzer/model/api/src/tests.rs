use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Codec, Text, Value};

use crate::{Binding, Corrections, Effect, EffectEntry, FieldEntry, Model, Place, Scalar, Source, Target};

const PROJECT: &str = "GET /projects/{team}/{project}";
const CREATE: &str = "POST /my/projects";
const OPERATIONS: [&str; 8] = [
    CREATE,
    PROJECT,
    "DELETE /projects/{team}/{project}",
    "PATCH /projects/{team}/{project}",
    "GET /projects/{team}/{project}/tickets/{number}",
    "GET /projects/{team}/{project}/tickets/{number}.csv",
    "GET /projects/{team}/{project}/tickets/pinned",
    "GET /projects/search",
];

fn request(method: &str, path: &str) -> Value {
    let segments = Codec::Path.decode(path.as_bytes()).unwrap();
    Value::map([("method", Value::text(method)), ("path", Value::encoded(Codec::Path, segments, None))])
}

fn response(status: u16, body: &str) -> Response {
    Response { status, headers: Vec::new(), body: body.into() }
}

/// A model that knows how a project is created.
fn model_with_binding() -> Model {
    let mut model = Model::new(OPERATIONS);
    let source = |place: &str| Source::Exchange { operation: CREATE.into(), place: place.parse().unwrap() };
    let sources = vec![source("$response.body#/team/handle"), source("$response.body#/name")];
    let binding = Binding::new(Target::Key("/projects/{}/{}".into()), sources);
    model.bind(Binding { creating_status: Some(201), ..binding });
    model
}

#[test]
fn a_place_is_written_as_it_was_read() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let keys = ["id", "0", "17", "a~1b", "~0", "é", "two words"];
        let pointer: String =
            (0..rng.usize(1..4)).map(|_| format!("/{}", rng.choice(keys).unwrap())).collect();
        let part = if rng.bool() { format!("|-{}", rng.u8(1..5)) } else { String::new() };
        let text = match rng.u8(0..4) {
            0 => format!("$response.header.location{part}"),
            1 => format!("$request.{}name", rng.choice(["path.", "query.", "body#/"]).unwrap()),
            _ => format!("$response.body#{pointer}{part}"),
        };
        assert_eq!(text.parse::<Place>().unwrap().to_string(), text);
    }
}

#[test]
fn a_damaged_place_is_rejected_or_read_back_the_same() {
    let mut rng = fastrand::Rng::with_seed(2);
    let pieces = ["$response.", "$request.", "body", "header.", "path.", "#", "/", "|-", "1", "~", "a"];
    for _ in 0..20_000 {
        let text: String = (0..rng.usize(0..7)).map(|_| rng.choice(pieces).unwrap()).collect();
        match text.parse::<Place>() {
            Ok(place) => assert_eq!(place.to_string().parse(), Ok(place), "{text}"),
            Err(error) => assert!(error.to_string().contains(&text)),
        }
    }
}

#[test]
fn a_request_is_routed_by_its_method_and_its_most_fixed_path() {
    let model = Model::new(OPERATIONS);
    let routed = |method, target| model.route(&request(method, target), None).map(|id| OPERATIONS[id]);
    assert_eq!(routed("GET", "/projects/a/b"), Some(PROJECT));
    assert_eq!(routed("GET", "/projects/a/b/tickets/7"), Some(OPERATIONS[4]));
    assert_eq!(routed("GET", "/projects/a/b/tickets/7.csv"), Some(OPERATIONS[5]));
    assert_eq!(routed("GET", "/projects/a/b/tickets/pinned"), Some(OPERATIONS[6]));
    assert_eq!(routed("GET", "/projects/search/b"), Some(PROJECT));
    assert_eq!(routed("PUT", "/projects/a/b"), None);
    assert_eq!(routed("GET", "/projects/a"), None);
}

#[test]
fn a_resource_has_the_variables_that_its_parent_lacks() {
    let model = Model::new(OPERATIONS);
    let key_of = |id: &usize| model.resources()[*id].key.iter().map(|slot| slot.name.to_string()).collect();
    let keys: Vec<Vec<String>> = model.resources_of(4).iter().map(key_of).collect();
    assert_eq!(keys, [vec!["team", "project"], vec!["number"]]);
}

#[test]
fn a_created_object_is_deleted_at_its_composite_key() {
    let model = model_with_binding();
    let deleted_at = |status, body| -> Vec<String> {
        let created = model.created(0, &request("POST", "/my/projects"), &response(status, body));
        created.iter().map(|(object, _)| model.deletion(object).unwrap().path).collect()
    };
    let body = r#"{"id": 81, "name": "a b", "team": {"handle": "blue"}}"#;
    assert_eq!(deleted_at(201, body), ["/projects/blue/a%20b"]);
    assert!(deleted_at(200, body).is_empty(), "another status may be that of an object that existed");
    assert!(deleted_at(201, r#"{"name": "..", "team": {"handle": "blue"}}"#).is_empty());
}

#[test]
fn a_write_renames_an_object_only_if_its_id_stays() {
    let model = model_with_binding();
    let project = |id: u32, name: &str| {
        response(201, &format!(r#"{{"id": {id}, "name": "{name}", "team": {{"handle": "blue"}}}}"#))
    };
    let creation = project(81, "old");
    let (object, binding) = model.created(0, &request("POST", "/my/projects"), &creation).remove(0);
    let write = request("PATCH", "/projects/blue/old");
    let key_after = |response| model.renamed_key(&object, binding, &creation, 3, &write, &response);
    assert_eq!(key_after(project(81, "new")), Some(vec![Text::from("blue"), Text::from("new")]));
    assert_eq!(key_after(project(81, "old")), None);
    assert_eq!(key_after(project(82, "other")), None);
}

#[test]
fn the_user_is_known_from_a_profile_and_from_basic_authentication() {
    let mut model = Model::default();
    model.learn_user_from_profile(&response(200, r#"{"id": 7, "login": "Ada", "team": {"name": "blue"}}"#));
    model.learn_user_from_authorization(b"Basic Ym9iOnNlY3JldA==");
    let user = model.user();
    assert!(user.is_named_by(b"ada", None) && user.is_named_by(b"bob", None));
    assert!(user.is_named_by(b"+07x", Some("user")));
    assert!(!user.is_named_by(b"7", Some("order")));
    assert!(!user.is_named_by(b"blue", None) && !user.is_named_by(b"secret", None));
}

#[test]
fn a_wrong_correction_names_its_entry_and_the_cause() {
    let error = |corrections| {
        Model::new(OPERATIONS).set_corrections(corrections, |_, _| false).unwrap_err().to_string()
    };
    let effect = vec![EffectEntry { operation: "POST /my/project".into(), effect: Effect::Read }];
    let message = error(Corrections { effect, ..Corrections::default() });
    assert!(message.starts_with("[[api.effect]] number 1: unknown operation"), "{message}");
    assert!(message.contains("The nearest is `POST /my/projects`"), "{message}");

    let entry =
        |name: &str| FieldEntry { name: name.into(), operation: None, values: vec![Scalar::Integer(1)] };
    let message = error(Corrections { field: vec![entry("team"), entry("taem")], ..Corrections::default() });
    assert!(message.starts_with("[[api.field]] number 2: unknown field `taem`"), "{message}");
}
