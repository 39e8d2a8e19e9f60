use super::*;
use crate::propose;

const AGREES: &str = r#"
    [[consistency]]
    name = "agrees"
    each.hold = { service = "bank", operation = "PUT /holds/{booking}" }
    with.booking = "SELECT * FROM bookings *"
    join = "booking.response.id == hold.path.booking"
    check = "hold.request.amount == booking.response.price"
"#;

/// The first service reads two bookings, and asks the bank to hold an amount for the first one.
fn booking(fixture: &mut Fixture, id: u32, price: u32, amount: u32) -> Exchange {
    let rows = format!(r#"[{{"ID":{id},"PRICE":{price},"NIGHTS":1}},{{"ID":1,"PRICE":5,"NIGHTS":1}}]"#);
    let front =
        fixture.span("front", 1, 200, "").sends(0, "SELECT *\n FROM bookings WHERE guest = ?", "[3]", &rows);
    let request = format!(r#"{{"amount":"{amount}","attempt":1}}"#);
    let front = front.sends(2, &format!("PUT bank:80/holds/{id}?now=1"), &request, r#"{"balance":90}"#);
    exchange("POST /pay", r#"200 {"balance":90}"#, [front, fixture.span("bank", 2, 200, "")])
}

#[test]
fn a_call_is_compared_with_the_row_that_it_joins() {
    let mut fixture = Fixture::with(AGREES);
    let (good, bad) = (booking(&mut fixture, 7, 120, 120), booking(&mut fixture, 8, 120, 99));
    assert_eq!(fixture.faults([good.clone()]), []);
    let [fault] = &fixture.faults([good, bad.clone(), bad])[..] else { panic!() };
    assert_eq!(
        (fault.kind.name(), fault.step, fault.service.as_deref()),
        ("inconsistency", StepId(1), Some("bank"))
    );
    assert_eq!(
        fault.message,
        "agrees: hold.request.amount is 99 and booking.response.price is 120\n\
         expected hold.request.amount == booking.response.price\n\
         hold: PUT /holds/8 (step 2, in bank)\n\
         booking: SELECT * FROM bookings WHERE guest = ? (step 2, in front)"
    );
    let finding = fault.to_finding(&Observation::default(), &fixture.edges, "", &Default::default());
    assert!(fixture.oracles.check_replayable(&finding).is_ok());
    assert!(Oracles::default().check_replayable(&finding).is_err());
}

#[test]
fn a_sum_takes_the_successful_records_that_join_and_each_once() {
    let mut fixture = Fixture::with(
        r#"[[consistency]]
        name = "within-means"
        each.draw = "POST /pots/{id}/draws"
        with.pot = "POST /pots"
        all.draws = "POST /pots/{id}/draws"
        join = ["pot.response.id == draw.path.id", "draws.path.id == draw.path.id"]
        when = "pot.request.kind != 'credit'"
        check = "sum(draws.request.amount) <= pot.request.amount""#,
    );
    let front = fixture.span("front", 1, 200, "");
    let pot =
        |kind| exchange(&format!(r#"POST /pots {{"amount":10,"kind":"{kind}"}}"#), r#"201 {"id":4}"#, []);
    let draw = |id, status| {
        let passed_on = front.clone().sends(2, &format!("POST back/pots/{id}/draws"), r#"{"amount":6}"#, "");
        exchange(
            &format!(r#"POST /pots/{id}/draws {{"amount":6}}"#),
            status,
            (status == "200").then_some(passed_on),
        )
    };
    assert_eq!(fixture.faults([pot("cash"), draw(4, "200"), draw(5, "200"), draw(4, "409")]), []);
    assert_eq!(fixture.faults([pot("credit"), draw(4, "200"), draw(4, "200")]), []);
    let faults = fixture.faults([pot("cash"), draw(4, "200"), draw(4, "200")]);
    assert!(
        faults[0]
            .message
            .starts_with("within-means: draws.request.amount is 6, 6 and pot.request.amount is 10")
    );
}

#[test]
fn a_rule_does_not_apply_if_a_field_is_missing() {
    let rule = "[[consistency]]\nname = 'adds-up'\neach.cart = '/cart'\n\
                check = 'cart.response.total == sum(cart.response.items[*].price * cart.response.items[*].count)'";
    let fixture = Fixture::with(rule);
    let is_broken = |body| !fixture.faults([exchange("GET /cart", &format!("200 {body}"), [])]).is_empty();
    assert!(
        is_broken(r#"{"total":7,"items":[{"price":2,"count":3}]}"#) && is_broken(r#"{"total":7,"items":[]}"#)
    );
    for body in [
        r#"{"total":6,"items":[{"price":2,"count":3}]}"#,
        r#"{"total":7}"#,
        r#"{"total":7,"items":[{"pri"#,
        "",
    ] {
        assert!(!is_broken(body), "{body}");
    }
}

#[test]
fn an_error_code_is_one_fault_where_it_starts_and_where_it_is_passed_on() {
    let mut fixture = Fixture::with("[[error-codes]]\npath = '$.error.code'\nexcept = ['OK']");
    let body = r#"{"error":{"code":"NO_RATE"}}"#;
    let front = fixture.span("front", 1, 200, "").sends(2, "GET back/rates", "", body).logs(3, "no rate");
    let spans = [front, fixture.span("back", 2, 200, "")];
    let [fault] = &fixture.faults([exchange("GET /a", &format!("200 {body}"), spans)])[..] else { panic!() };
    assert_eq!((fault.kind.name(), fault.service.as_deref()), ("error-code", Some("back")));
    let code = fault.error_code.as_ref().unwrap();
    assert_eq!([&code.path, &code.value], ["$.error.code", "NO_RATE"]);
    assert_eq!(
        fault.signature.id,
        fixture.faults([exchange("GET /b", &format!("200 {body}"), [])])[0].signature.id
    );
    for response in
        [&format!("404 {body}"), r#"200 {"error":{"code":"ok"}}"#, r#"200 {"error":{"code":0}}"#, "200 error"]
    {
        assert_eq!(fixture.faults([exchange("GET /a", response, [])]), [], "{response}");
    }

    let listed = Fixture::with("[[error-codes]]\npath = 'code'\nvalues = [500, 'E_*']");
    let ids = |request, code| {
        listed
            .faults([exchange(request, &format!(r#"400 {{"code":{code}}}"#), [])])
            .first()
            .map(|it| it.signature.id)
    };
    assert!(ids("GET /a", "400").is_none() && ids("GET /a", "\"E_DISK\"").is_some());
    assert_ne!(ids("GET /a", "500"), ids("GET /b", "500"));
}

#[test]
fn a_fault_is_silenced_only_by_a_rule_that_matches_in_every_field() {
    let faults = |rule: &str| {
        let mut fixture = Fixture::with(rule);
        let span = fixture.span("app", 1, 200, "get:1").logs(3, "the {cache} is cold");
        fixture.faults([exchange("GET /a/b", "200", [span])])
    };
    let id = format!("id = '{:016x}'", faults("")[0].signature.id);
    for (keys, is_silenced) in [
        (&*id, true),
        ("kind = 'error-log'\nservice = 'a*'\noperation = '/a/{id}'", true),
        ("message = '{cache} * cold'\nlocation = 'app/main.go:3'", true),
        ("location = 'main.go'", true),
        ("location = 'in.go'", false),
        ("location = 'main.go:4'", false),
        ("kind = 'panic'\nservice = 'app'", false),
    ] {
        assert_eq!(faults(&format!("[[silence]]\n{keys}")).is_empty(), is_silenced, "{keys}");
    }
}

#[test]
fn an_invalid_rule_is_rejected_with_its_location() {
    for (rules, expected) in [
        ("[[silence]]", "in [[silence]] number 1: it would silence everything"),
        ("[[silence]]\nkind = 'crash'", "unknown kind of finding `crash`"),
        ("[[silence]]\noperation = '/a/['", "invalid pattern `/a/[`"),
        ("[[silence]]\nid = 'abc'", "16 hexadecimal digits"),
        ("[[error-codes]]\npath = '$.a..b'", "invalid path `$.a..b`"),
        (&AGREES.replace("booking.response.price", "booking.price"), "rule `agrees`: expected .request"),
        (&AGREES.replace("with.", "each."), "`each` must name one record"),
        (&AGREES.repeat(2), "another rule has this name"),
    ] {
        let error = oracles(rules).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn proposed_rules_hold_for_the_seeds_and_find_a_violation() {
    let mut fixture = Fixture::default();
    let seeds = [(7, 120), (8, 95), (9, 95)].map(|(id, price)| booking(&mut fixture, id, price, price));
    let proposals = propose(&seeds.clone().map(|seed| run([seed])), &fixture.edges);
    let rules: String = proposals.iter().map(|proposal| &*proposal.toml).collect();
    assert_eq!(proposals.len(), 2, "{rules}");
    assert!(
        rules.contains("hold.request.amount == booking.response.PRICE") && rules.contains("balance >= 0"),
        "{rules}"
    );

    fixture.oracles = oracles(&rules).unwrap();
    assert_eq!(fixture.faults(seeds.clone()), []);
    let bad = booking(&mut fixture, 10, 120, 99);
    assert_eq!(fixture.kinds(bad), ["inconsistency bank"]);
    assert_eq!(propose(&[run([seeds[0].clone()])], &fixture.edges).len(), 1, "one sample shows no equality");
}
