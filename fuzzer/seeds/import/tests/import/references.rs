//! Which values a later request takes from a live response, and which it must not.

use crate::traffic::{har, read, sent, sequence, shown};

#[test]
fn small_ids_follow_their_own_kind_of_object() {
    let sequence = sequence(&[
        ("POST /users", r#"201 < {"id":1,"credit":2}"#),
        (r#"POST /orders < {"user_id":1,"quantity":1}"#, r#"201 < {"id":1,"user_id":1,"items":[{"id":2}]}"#),
        ("GET /orders/1/items/2?userId=1&page=1", "200"),
        ("GET /products/1", "200"),
    ]);
    let responses = [r#"201 < {"id":70}"#, r#"201 < {"id":80,"user_id":5,"items":[{"id":90}]}"#];
    assert_eq!(
        sent(&sequence, &responses)[1..],
        [
            r#"POST /orders < {"user_id":70,"quantity":1}"#,
            "GET /orders/80/items/90?userId=70&page=1",
            "GET /products/1"
        ]
    );
    assert_eq!(&*sequence.steps[2].operation, "GET /orders/{id}/items/{id}");
}

#[test]
fn locations_tags_and_cookies_are_sources() {
    let sequence = sequence(&[
        (
            "POST /notes",
            r#"201|Location: https://a.test/v1/notes/shopping|ETag: "1"|Set-Cookie: a=x; Path=/|Set-Cookie: b=1"#,
        ),
        (r#"PUT /v1/notes/shopping|If-Match: "1"|Cookie: b=1; c=1"#, "204"),
    ]);
    let response = r#"201|Location: /notes/todo|ETag: "9"|Set-Cookie: b=2; Secure"#;
    assert_eq!(sent(&sequence, &[response])[1], r#"PUT /v1/notes/todo|If-Match: "9"|Cookie: b=2; c=1"#);
    assert_eq!(&*sequence.steps[1].operation, "PUT /v1/notes/{id}");
}

#[test]
fn a_header_may_repeat_the_decoded_value_of_a_cookie() {
    let sequence = sequence(&[
        ("GET /form", "200|Set-Cookie: XSRF-TOKEN=aB3dE5fG7hI9%3D%3D; Path=/"),
        ("POST /notes|X-XSRF-Token: aB3dE5fG7hI9==", "201"),
    ]);
    let response = "200|Set-Cookie: XSRF-TOKEN=live%3D; Path=/";
    assert_eq!(sent(&sequence, &[response])[1], "POST /notes|X-XSRF-Token: live=");
}

#[test]
fn references_reach_into_encodings_on_both_sides() {
    // The base64 is of {"cart":"c-8f3k2a9"}.
    let sequence = sequence(&[
        ("POST /carts", r#"200 < {"next":"/pay?state=eyJjYXJ0IjoiYy04ZjNrMmE5In0="}"#),
        (r#"POST /pay < {"ext":"channel^main#basket^c-8f3k2a9"}"#, "200"),
    ]);
    let response = r#"200 < {"next":"/pay?state=eyJjYXJ0IjoibmV3In0="}"#;
    assert_eq!(sent(&sequence, &[response])[1], r#"POST /pay < {"ext":"channel^main#basket^new"}"#);
}

#[test]
fn what_the_client_sent_first_is_not_taken_from_its_echo() {
    let sequence = sequence(&[
        (
            r#"POST /carts < {"sku":"SKU-12345","product_id":3}"#,
            r#"200 < {"sku":"SKU-12345","product_id":3}"#,
        ),
        ("GET /products/3?sku=SKU-12345", "200"),
    ]);
    assert_eq!(sequence.steps[1].sources(), []);
}

#[test]
fn an_unmutated_step_is_the_recorded_request() {
    let request = r#"POST /a/%7e//b/?q=a+b&&x=%2c|X-N: 007|Cookie: a=b;c=d < { "n": 1.50, "n": "\u0041" }"#;
    assert_eq!(shown(&read(har(&[(request, "200")]))), [request]);
}

#[test]
fn one_time_keys_and_generated_ids_are_new_on_each_run() {
    let (own, product) = ("3f2504e0-4f89-41d3-9a0c-0305e82c3301", "9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d");
    let create = format!(r#"POST /orders|Idempotency-Key: k1 < {{"product_id":"{product}","id":"{own}"}}"#);
    let sent = sent(&sequence(&[(&create, "201"), (&format!("GET /orders/{own}"), "200")]), &[]);
    let new = sent[1].strip_prefix("GET /orders/").unwrap();
    assert!(new != own && sent[0].ends_with(&format!(r#""{product}","id":"{new}"}}"#)), "{sent:?}");
    assert!(!sent[0].contains("k1 "), "{sent:?}");
}

#[test]
fn near_times_move_to_the_present_and_far_ones_stay() {
    let request =
        r#"POST /a?ts=1714979289 < {"ends":"2024-05-06T08:08:09Z","born":"1990-01-02","isbn":1700000000}"#;
    assert_eq!(
        sent(&sequence(&[(request, "200")]), &[]),
        [r#"POST /a?ts=1893456000 < {"ends":"2030-01-01T01:00:00Z","born":"1990-01-02","isbn":1700000000}"#]
    );
}

#[test]
fn a_token_in_a_page_is_taken_from_the_live_page() {
    let form = "POST /a|Content-Type: application/x-www-form-urlencoded < _csrf=TOKEN";
    for (page, request) in [
        ("<form><input value=\"TOKEN\" type=hidden name=_csrf><br></form>", form),
        (
            "<html><input type='hidden' name='a' value='1'/><input type='hidden' name='_csrf' value='TOKEN'/></html>",
            form,
        ),
        ("<meta name=\"csrf-token\" content=\"TOKEN\">", "POST /a|X-CSRF-Token: TOKEN"),
        ("<script>window.csrfToken = 'TOKEN'</script>", "POST /a|X-CSRF-Token: TOKEN"),
    ] {
        let page = format!("200|Content-Type: text/html < {page}");
        let token = "q8Zr2Lk0Vb7Nw4Xy";
        for recorded in [token, "***"] {
            let exchanges =
                [("GET /new", &*page.replace("TOKEN", token)), (&*request.replace("TOKEN", recorded), "201")];
            let sent = sent(&sequence(&exchanges), &[&page.replace("TOKEN", "live")]);
            assert_eq!(sent[1], request.replace("TOKEN", "live"));
        }
    }
}

#[test]
fn a_chosen_name_and_its_owner_are_variables_but_route_words_are_not() {
    let sequence = sequence(&[
        (
            r#"POST /user/repos < {"name":"demo","kind":"issues"}"#,
            r#"201 < {"name":"demo","owner":{"login":"alice"}}"#,
        ),
        (r#"POST /labels < {"name":"issues"}"#, r#"201 < {"name":"issues"}"#),
        ("GET /repos/alice/demo/issues", "200"),
        ("GET /labels/issues", "200"),
        ("DELETE /users/alice", "204"),
        ("GET /help/demo", "200"),
    ]);
    let names: Vec<&str> = sequence.steps[2..].iter().map(|step| &*step.operation).collect();
    assert_eq!(
        names,
        ["GET /repos/{id}/{id}/issues", "GET /labels/{id}", "DELETE /users/{id}", "GET /help/demo"]
    );
    let sent = sent(&sequence, &[r#"201 < {"owner":{"login":"bob"}}"#]);
    assert_eq!([&sent[2], &sent[4]], ["GET /repos/bob/demo/issues", "DELETE /users/alice"]);
}

#[test]
fn a_client_generated_id_is_also_new_inside_a_longer_string() {
    let id = "3f2504e0-4f89-41d3-9a0c-0305e82c3301";
    let (create, read) = (format!("PUT /notes/{id}"), format!("GET /export/{id}.pdf"));
    let sent = sent(&sequence(&[(&create, "201"), (&read, "200")]), &[]);
    let new = sent[0].strip_prefix("PUT /notes/").unwrap();
    assert!(new != id && sent[1] == format!("GET /export/{new}.pdf"), "{sent:?}");
}
