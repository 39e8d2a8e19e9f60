//! Which requests become seeds, and in which sequences.

use serde_json::json;
use spanfuzz_import::{Import, MAX_SEEDS, MAX_STEPS, Options, import_bytes};

use crate::traffic::{har, read, shown};

fn selected(file: impl AsRef<[u8]>) -> Import {
    import_bytes("test", file.as_ref(), &Options::default()).unwrap()
}

fn operations(import: &Import) -> Vec<Vec<&str>> {
    import.sequences.iter().map(|one| one.steps.iter().map(|step| &*step.operation).collect()).collect()
}

fn line(user: impl ToString, minute: u8, url: &str) -> String {
    let time = format!("2024-05-06T07:{minute:02}:00Z");
    json!({"spanfuzz": 1, "time": time, "user": user.to_string(), "request": {"method": "GET", "url": url}})
        .to_string()
        + "\n"
}

#[test]
fn a_scenario_is_one_user_without_a_long_pause() {
    let recording =
        [line("a", 0, "/1st"), line("b", 0, "/2nd"), line("a", 4, "/3rd"), line("a", 10, "/4th")].concat();
    let mut scenarios =
        operations(&selected(&recording)).iter().map(|one| one.join(", ")).collect::<Vec<_>>();
    scenarios.sort();
    assert_eq!(scenarios, ["GET /1st, GET /3rd", "GET /2nd", "GET /4th"]);
    assert_eq!(operations(&read(&recording)), [["GET /1st", "GET /2nd", "GET /3rd", "GET /4th"]]);
}

#[test]
fn noise_is_dropped_unless_all_is_kept() {
    let json = "200|Content-Type: application/json";
    let capture = har(&[
        ("GET https://www.shop.test/app.js?v=2", "200"),
        ("GET https://www.shop.test/avatar", "200|Content-Type: image/png"),
        ("OPTIONS https://api.shop.test/cart|Access-Control-Request-Method: PUT", "204"),
        ("GET https://api.shop.test/cart", json),
        ("POST https://www.google-analytics.com/collect", "204"),
        ("POST https://chat.example/ping|Origin: https://www.shop.test", json),
        ("GET https://api.shop.test/cart", json),
        ("PUT https://api.shop.test/cart", json),
        ("GET https://api.shop.test/cart", json),
    ]);
    let import = selected(&capture);
    assert_eq!(shown(&import), ["GET /cart", "PUT /cart", "GET /cart"]);
    assert!(import.warnings[0].ends_with("chat.example") && import.warnings[1].contains("static assets (2)"));
    assert_eq!(shown(&read(&capture)).len(), 9);
}

#[test]
fn paths_are_templated_by_shape_and_by_number_of_values() {
    let names = ('a'..='z').map(|name| line("a", 0, &format!("/users/{name}")));
    let paths =
        ["/v2/oauth2/ord_8f3k/3f2504e0-4f89-41d3-9a0c-0305e82c3301/", "/orders/7/pay", "/orders/open"];
    let import = read(paths.map(|path| line("a", 0, path)).into_iter().chain(names).collect::<String>());
    let expected =
        ["GET /v2/oauth2/{id}/{id}/", "GET /orders/{id}/pay", "GET /orders/open", "GET /users/{id}"];
    assert_eq!(operations(&import)[0][..4], expected);
}

#[test]
fn scenarios_that_differ_only_in_values_are_kept_a_few_times() {
    let recording: String = (0..50).map(|user| line(user, 0, &format!("/books/{}", user / 10))).collect();
    assert_eq!(shown(&selected(recording)), ["GET /books/0", "GET /books/1", "GET /books/2"]);
}

#[test]
fn at_the_limit_a_new_operation_evicts_a_less_varied_seed() {
    let dull = (0..MAX_SEEDS + 50).map(|user| line(user, 0, &format!("/search?filter{user}=1")));
    let import = selected(dull.chain([line("last", 0, "/rare")]).collect::<String>());
    assert_eq!(import.sequences.len(), MAX_SEEDS);
    assert_eq!(shown(&import).last().unwrap(), "GET /rare");
    assert!(import.warnings[0].contains("most varied"));
}

#[test]
fn each_piece_of_a_long_scenario_starts_with_the_login_that_it_needs() {
    let requests: Vec<String> =
        (0..70).map(|n| format!("GET /a?p{n}|Authorization: Bearer abc-12345")).collect();
    let later = requests.iter().map(|request| (request.as_str(), "200"));
    let exchanges: Vec<_> =
        [("POST /login", r#"200 < {"token":"abc-12345"}"#)].into_iter().chain(later).collect();
    let import = selected(har(&exchanges));
    let pieces = operations(&import);
    assert_eq!(pieces.iter().map(Vec::len).collect::<Vec<_>>(), [MAX_STEPS, MAX_STEPS, 9]);
    assert!(pieces.iter().all(|piece| piece[0] == "POST /login"));
    assert_eq!(shown(&read(har(&exchanges))).len(), 71);
}
