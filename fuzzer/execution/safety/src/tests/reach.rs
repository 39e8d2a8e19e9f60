//! Writes that name no foreign ID, but could still reach other people's data.

use spanfuzz_api::DeclaredResult;

use super::*;

impl Campaign {
    fn described(operations: &[(&str, DeclaredResult)], with_data: &[&str]) -> Self {
        let safety = Safety::default();
        let mut permissions = SeedPermissions::new(&[], operations.iter().map(|it| it.0), &[], &safety.model);
        for operation in with_data {
            permissions.add_declared_data(operation);
        }
        for (operation, declared) in operations {
            permissions.add_declared(operation, *declared);
        }
        Self(Guard::new(&Safety { permissions: Some(permissions.into()), ..safety }))
    }

    fn sees(&self, body: &str) {
        self.0.add_foreign_values(&Codec::Json.decode(body.as_bytes()).unwrap());
    }

    #[track_caller]
    fn sends(&self, lines: &[&str]) {
        for line in lines {
            assert_eq!(self.last(&[line]), line.split(" -> ").next().unwrap());
        }
    }

    #[track_caller]
    fn withholds(&self, lines: &[&str]) {
        for line in lines {
            assert_eq!(self.last(&[line]), FOREIGN, "{line}");
        }
    }

    #[track_caller]
    fn never_sends(&self, text: &str, line: &str) {
        let sent = self.last(&[line]);
        assert!(!sent.contains(text), "{sent}");
    }
}

#[test]
fn a_filter_keeps_its_values_and_the_body_is_free() {
    let campaign = Campaign::seeded(&[r#"PATCH /vorgaenge?besitzer=ich {"stand":"zu"}"#]);
    campaign.sends(&[
        r#"PATCH /vorgaenge?besitzer=ich {"stand":"offen"}"#,
        r#"PATCH /vorgaenge?besitzer=ich {"stand":null,"rang":7}"#,
    ]);
    for query in [
        "",
        "?besitzer=",
        "?besitzer=du",
        "?besitzer=ich&besitzer=du",
        "?besitzer=ich&oder=1",
        "?besitzer%00=ich",
    ] {
        campaign.withholds(&[&format!(r#"PATCH /vorgaenge{query} {{"stand":"zu"}}"#)]);
    }
}

#[test]
fn a_key_in_the_body_is_known_from_the_delete_that_takes_it() {
    let seed =
        [r#"PUT /preise {"artikel":"mein","land":"de","cent":5}"#, "DELETE /preise?artikel=mein&land=de"];
    let campaign = Campaign::seeded(&seed);
    campaign.sends(&[r#"PUT /preise {"artikel":"mein","land":"de","cent":700}"#]);
    campaign.withholds(&[
        r#"PUT /preise {"artikel":"stuhl","land":"de","cent":5}"#,
        r#"PUT /preise {"land":"de","cent":5}"#,
    ]);
}

#[test]
fn where_the_key_is_unknown_only_values_that_match_nothing_are_sent() {
    let campaign = Campaign::seeded(&[r#"PUT /preise {"artikel":"mein","cent":5}"#]);
    campaign.sends(&[r#"PUT /preise {"artikel":"<b>","cent":-1}"#, r#"PUT /preise {"artikel":7,"cent":5}"#]);
    for body in [
        r#"{"artikel":"stuhl","cent":5}"#,
        r#"{"artikel":"mein","cent":6}"#,
        r#"{"artikel":{"$ne":-1},"cent":5}"#,
    ] {
        campaign.withholds(&[&format!("PUT /preise {body}")]);
    }
}

#[test]
fn ranges_and_lists_of_an_action_on_a_collection_stay_as_they_are() {
    let (range, list) =
        (r#"POST /notes/archivieren {"von":70,"bis":71}"#, r#"POST /notes/markieren {"nummern":[70]}"#);
    let campaign = Campaign::seeded(&[range, list]);
    campaign.sends(&[range, list]);
    campaign.withholds(&[
        r#"POST /notes/archivieren {"von":-1,"bis":71}"#,
        r#"POST /notes/archivieren {"bis":71}"#,
        r#"POST /notes/archivieren {"von":"70","bis":71}"#,
        r#"POST /notes/archivieren {"von":"<","bis":71}"#,
        r#"POST /notes/markieren {"nummern":[70,69]}"#,
        r#"POST /notes/markieren {"nummern":[]}"#,
    ]);
}

#[test]
fn what_the_seeds_allow_for_one_verb_they_do_not_allow_for_another() {
    let rpc = |method: &str, params: &str| {
        format!(r#"POST /rpc {{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#)
    };
    let create =
        rpc("notiz.anlegen", r#"{"titel":"a"}"#) + r#" -> 200 {"jsonrpc":"2.0","id":1,"result":{"id":42}}"#;
    let (read, delete) =
        (rpc("notiz.lesen", r#"{"id":7}"#), rpc("notiz.entfernen", r#"{"id":"$1.result.id.9"}"#));
    let campaign = Campaign::seeded(&[&read, &create, &delete]);
    assert_eq!(campaign.last(&[&read, &create, &delete]), rpc("notiz.entfernen", r#"{"id":42}"#));
    campaign.sends(&[&read, &rpc("notiz.anlegen", r#"{"titel":null}"#)]);
    campaign.withholds(&[&rpc("notiz.entfernen", r#"{"id":7}"#), &rpc("notiz.leeren", "{}")]);

    let seed = [r#"POST /tun {"was":"zeigen","welche":"a"}"#, r#"POST /tun {"was":"leeren","fach":"mein"}"#];
    Campaign::seeded(&seed).withholds(&[
        r#"POST /tun {"was":"leeren","welche":"a"}"#,
        r#"POST /tun {"was":"leeren","fach":"dein"}"#,
    ]);
}

#[test]
fn a_graphql_query_is_a_read() {
    let line = |document: &str| format!(r#"POST /graphql {{"query":"{document}","variables":{{"id":7}}}}"#);
    let campaign =
        Campaign::seeded(&[&line("query { note { id } }"), r#"POST /graphql {"query":"mutation { tidy }"}"#]);
    campaign.sends(&[&line("query { other { id } }")]);
    campaign.withholds(&[&line("mutation { tidy }"), &line("query { a { b } } mutation { tidy }")]);
}

#[test]
fn a_description_allows_creates_and_calls_but_nothing_that_may_change_shared_state() {
    use DeclaredResult::*;
    let campaign = Campaign::described(
        &[
            ("POST /notizen", Created),
            ("POST /notizen/einspielen", Unknown),
            ("GET /kunden", List),
            ("POST /kunden", Unknown),
            ("POST /rechnen", Object),
            ("GET /vorgaben", Object),
            ("PUT /vorgaben", Unknown),
            ("POST /vorgaben", Unknown),
            ("POST /neustart", Nothing),
            ("POST /leeren", Unknown),
        ],
        &["POST /rechnen", "POST /neustart"],
    );
    campaign.sends(&[
        r#"POST /notizen {"titel":"a","fertig":true}"#,
        r#"POST /kunden {"ort":"a"}"#,
        r#"POST /rechnen {"a":1}"#,
    ]);
    campaign.withholds(&[
        r#"POST /notizen/einspielen {"titel":["a"]}"#,
        r#"PUT /vorgaben {"land":"de"}"#,
        r#"POST /vorgaben {"land":"de"}"#,
        r#"POST /neustart {"grund":"a"}"#,
        "POST /leeren",
        r#"POST /leeren {"ignored":"a"}"#,
    ]);
}

#[test]
fn a_switch_that_no_seed_sets_is_left_out() {
    let campaign = Campaign::seeded(&[CREATE, "DELETE /notes/$0.id.1?hart=true"]);
    for (query, sent) in [
        ("?alle=true", ""),
        ("?bereich=alles", ""),
        ("?alle=false", "?alle=false"),
        ("?hart=true", "?hart=true"),
    ] {
        let last = campaign.last(&[CREATE, &format!("DELETE /notes/$0.id.1{query}")]);
        assert_eq!(last.trim_end_matches('?'), format!("DELETE /notes/42{sent}"));
    }
    assert_eq!(
        campaign.last(&[r#"POST /notes {"replace_all":1,"text":"a","force":true}"#]),
        r#"POST /notes {"text":"a"}"#
    );
    campaign.never_sends("ersetzen", r#"POST /notes?ersetzen=true {"text":"a"}"#);
}

#[test]
fn a_create_takes_no_value_from_a_list_until_it_is_seen_to_make_new_objects() {
    let create = |value: &str, id: u32| format!(r#"POST /topics {{"wort":"{value}"}} -> 200 {{"id":{id}}}"#);
    for returns_existing in [false, true] {
        let campaign = Campaign::seeded(&[&create("mein", 50)]);
        campaign.sees(r#"[{"id":1,"wort":"dringend"}]"#);
        campaign.never_sends("ringend", r#"POST /topics {"wort":" Dringend"} -> 400"#);
        for id in 50..53 {
            campaign.sends(&[&create("mein", if returns_existing { 50 } else { id })]);
        }
        for word in ["dringend", "geraten"] {
            assert_eq!(campaign.last(&[&create(word, 60)]).contains(word), !returns_existing, "{word}");
        }
    }
}

#[test]
fn an_older_object_that_a_create_returns_is_not_ours() {
    let campaign = Campaign::seeded(&[r#"POST /topics {"wort":"mein"}"#]);
    assert_eq!(campaign.run(&[r#"POST /topics {"wort":"mein"} -> 200 {"id":50}"#]).1, ["DELETE /topics/50"]);
    let guessed = [r#"POST /topics {"wort":"test"} -> 200 {"id":2}"#, "DELETE /topics/$0.id.50"];
    assert_eq!(campaign.run(&guessed), (FOREIGN.into(), Vec::new()));
}

#[test]
fn our_own_object_is_not_handed_to_a_name_from_a_list() {
    let campaign = Campaign::seeded(&[CREATE]);
    campaign.sees(r#"[{"login":"grace","state":"open"}]"#);
    let sent = campaign.last(&[CREATE, r#"POST /notes/$0.id.1/transfer {"to":"grace","state":"open"}"#]);
    assert!(sent.contains("open") && !sent.contains("grace"), "{sent}");
}

#[test]
fn a_reference_in_a_new_object_allows_no_write_to_what_it_refers_to() {
    let campaign =
        Campaign::seeded(&[r#"POST /orders {"note_id":5} -> 201"#, "POST /users/7/notes {} -> 201"]);
    campaign.sends(&[r#"POST /orders {"note_id":5}"#, "POST /users/7/notes {}"]);
    campaign.withholds(&["PATCH /notes/5", "POST /notes/5/close", "PATCH /users/7", "POST /users/7/suspend"]);
}

#[test]
fn mail_and_messages_go_only_to_the_recipients_of_the_seeds() {
    let seed = r#"POST /invite {"to":"qa@corp.io","handy":"+4915112345678"}"#;
    let campaign = Campaign::new(
        &["GET /users?mail=grace@corp.io", seed],
        Safety { disposable: true, ..Safety::default() },
    );
    campaign.sends(&[seed, r#"POST /invite {"to":"a@shop.test","handy":"x"}"#]);
    campaign.never_sends("corp.io", r#"POST /invite {"to":"grace@corp.io"}"#);
    campaign.never_sends("corp.io", r#"POST /invite {"cc":["Grace <grace@corp.io>"]}"#);
    campaign.never_sends("2345679", r#"POST /invite {"handy":"015112345679"}"#);
    campaign.never_sends("2345679", r#"POST /invite {"an":"+4915112345679"}"#);
}

#[test]
fn a_write_never_falls_back_to_a_recorded_value() {
    for disposable in [false, true] {
        for write in ["DELETE /notes/$0.id.57", r#"POST /moves {"von":"$0.id.57"}"#] {
            let campaign = Campaign::new(&[CREATE, write], Safety { disposable, ..Safety::default() });
            assert_eq!(campaign.last(&["POST /notes {} -> 507", write]), FOREIGN, "{write}");
        }
    }
}

#[test]
fn a_name_from_a_search_goes_into_no_call_unless_it_is_a_constant() {
    let redactor = spanfuzz_redact::Redactor::default();
    let campaign = Campaign::seeded(&[r#"POST /abschluss {"vorgang":"mein"}"#]);
    let campaign = Campaign(campaign.0.with_redactor(redactor.clone()));
    campaign.0.add_scanned_values(&[b"fremd", b"eilig"]);
    redactor.learn_constant(b"eilig");
    campaign.never_sends("fremd", r#"POST /abschluss {"vorgang":"fremd"}"#);
    campaign.sends(&[r#"POST /abschluss {"vorgang":"eilig"}"#]);
}

#[test]
fn a_request_from_a_description_takes_a_listed_name_only_from_a_catalogue() {
    let create = "POST /projekte";
    let operations = [create, "POST /gruppen", "GET /gruppen", "GET /lizenzen", "GET /meldungen"];
    let campaign = Campaign::described(&operations.map(|it| (it, DeclaredResult::Created)), &[]);
    for (list, hops, is_sent) in [
        (r#"GET /lizenzen -> 200 ["theirs"]"#, "0", true),
        (r#"GET /gruppen -> 200 ["theirs"]"#, "0", false),
        (r#"GET /meldungen -> 200 [{"inhaber":"theirs"}]"#, "0.inhaber", false),
        (r#"GET /meldungen -> 200 [{"projekt":{"inhaber":"theirs"}}]"#, "0.projekt.inhaber", false),
    ] {
        let line = format!(r#"{create} {{"unter":"$1.{hops}.example"}} -> 201"#);
        let sent = campaign.last(&["POST /gruppen {} -> 201", list, &line]);
        assert!(sent.starts_with(create), "{sent}");
        assert_eq!(sent.contains(r#""theirs""#), is_sent, "{list}: {sent}");
    }
}
