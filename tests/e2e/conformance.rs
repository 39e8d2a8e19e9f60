//! What every agent must report. See `instrumentation/protocol/conformance.md`.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use spanfuzz_agents::{Tag, TraceFlags};
use spanfuzz_observation::{
    ComparisonKind, Constants, DescribeRequest, EdgeId, Exchange, Level, ProgramInfo, ROOT_CALL,
};

use crate::harness::{
    CLOSED, Language, Probe, Service, Workspace, assert_isolated, eventually, for_every_agent, get, plain_get,
};

for_every_agent!(
    edges_follow_the_request,
    a_request_is_isolated,
    a_worker_is_isolated,
    a_fault_behind_tables_in_a_worker_is_found,
    doctor_names_lost_work_and_nothing_else,
    calls_are_tagged_and_announced,
    logs_and_panics_are_reported,
    the_error_site_is_reported,
    comparisons_come_when_asked,
    payloads_come_when_asked,
    constants_and_enums_are_described,
    records_are_described,
    all_keys_are_described,
    the_total_counts_untagged_requests,
    a_restarted_agent_is_redialled_and_keeps_its_keys,
);

/// Returns the keys that are in one function, however its language spells the name.
fn only(function: &str, keys: BTreeSet<String>) -> BTreeSet<String> {
    let is_inside = |key: &String| key.to_lowercase().replace('_', "").contains(&function.replace('_', ""));
    keys.into_iter().filter(is_inside).collect()
}

fn within(probe: &Probe, exchange: &Exchange, function: &str) -> BTreeSet<String> {
    only(function, probe.keys(&exchange.trace))
}

fn edges_follow_the_request(language: Language) {
    let service = language.start();
    let probe = Probe::new(&[&service]);
    assert_eq!(probe.executor.agents().peers()[0].language, language.name());

    let branch = |route: &str, n| within(&probe, &probe.get(&format!("/{route}?n={n}")), "branch_work");
    assert_eq!((0..4).map(|n| branch("branch", n)).collect::<BTreeSet<_>>().len(), 4);
    for n in 0..4 {
        assert_eq!(branch("spawn", n), branch("branch", n), "in a task, for {n}");
        assert_eq!(branch("queue", n), branch("branch", n), "in a worker, for {n}");
    }

    let most_hits =
        |n| probe.get(&format!("/loop?n={n}")).trace.spans[0].edges.iter().map(|edge| edge.1).max();
    assert!(matches!(most_hits(40), Some(40 | 41)) && most_hits(1000) == Some(255));

    let status = probe.get("/status?n=418");
    assert!(matches!(&status.trace.spans[..], [span] if span.status == 418 && span.call == ROOT_CALL));
    assert_eq!(status.trace.acknowledged, [status.trace.spans[0].id]);
    assert!(!within(&probe, &probe.get("/late"), "late_work").is_empty());

    // A task that never ends holds its trace only for the linger time, and is attributed to no other request.
    let mut setup = Probe::setup(&[&service]);
    setup.agents.linger = Duration::from_millis(100);
    assert!(Probe::with(&setup).get("/forever").trace.spans.iter().all(|span| !span.working));
    for _ in 0..50 {
        assert!(within(&probe, &probe.get("/spawn?n=1"), "forever_work").is_empty());
    }
}

fn a_request_is_isolated(language: Language) {
    let service = language.start();
    let others = ["/spawn?n=0", "/branch?n=2", "/spawn?n=3", "/loop?n=9", "/late", "/status?n=404"].map(get);
    let untagged = || assert!(plain_get(&service.address, "/spawn?n=2", "").contains(" 200"));
    for subject in ["/branch?n=1", "/spawn?n=1"] {
        assert_isolated(&Probe::setup(&[&service]), &get(subject), &others, untagged, true);
    }
}

fn a_worker_is_isolated(language: Language) {
    let service = language.start();
    let others = ["/queue?n=0", "/queue?n=2", "/queue?n=3"].map(get);
    let untagged = || assert!(plain_get(&service.address, "/queue?n=2", "").contains(" 200"));
    let edges = assert_isolated(&Probe::setup(&[&service]), &get("/queue?n=1"), &others, untagged, true);
    assert!(!only("branch_work", edges).is_empty());
}

/// One blind try in two million would pass.
fn a_fault_behind_tables_in_a_worker_is_found(language: Language) {
    let (service, work) = (language.start(), Workspace::new());
    work.seeds("seeds.har", &["GET /tables?s=aaaaaaa"]);
    let run = format!("run {} --seeds seeds.har --requests 30000 --include /tables", service.flags());
    work.spanfuzz(&run).exits(1).says("GET /tables");
}

fn doctor_names_lost_work_and_nothing_else(language: Language) {
    let (service, work) = (language.start(), Workspace::new());
    work.seeds("followed.har", &["GET /queue?n=1", "GET /spawn?n=1", "GET /late"]);
    work.seeds("lost.har", &["GET /stray", "GET /spawn?n=1"]);
    let lost = |seeds: &str| {
        let ran = work.spanfuzz(&format!("doctor {} --seeds {seeds}", service.flags())).exits(0);
        let output = [ran.stdout, ran.stderr].concat().to_lowercase();
        output.lines().filter(|line| line.contains("coverage is lost")).map(String::from).collect::<Vec<_>>()
    };
    assert_eq!(lost("followed.har"), [""; 0]);
    let notes = lost("lost.har");
    assert!(matches!(&notes[..], [note] if note.contains("stray")), "{notes:?}");
}

fn calls_are_tagged_and_announced(language: Language) {
    let service = language.start();
    let (probe, url) = (Probe::new(&[&service]), service.url());

    let trace = probe.get(&format!("/call?n=3&url={url}/status%3Fn=202")).trace;
    let root = trace.callees(ROOT_CALL).next().unwrap();
    assert_eq!((trace.spans.len(), root.calls.len()), (4, 3));
    for call in &root.calls {
        assert_eq!((call.status, &call.operation), (202, &format!("GET {}/status", service.address)));
        assert_eq!(trace.callees(call.id).map(|span| span.id).collect::<Vec<_>>(), [call.ack]);
    }
    let refused = probe.get(&format!("/call?url=http://{CLOSED}/")).trace;
    assert!(
        refused.spans[0].calls.iter().any(|call| (call.status, call.ack) == (0, 0) && !call.error.is_empty())
    );

    // A tag with no subscriber is passed on unchanged, and not acknowledged.
    let foreign =
        String::from_utf8(Tag { prefix: 7, serial: 9, flags: Default::default() }.header_lines()).unwrap();
    let echo = plain_get(&service.address, &format!("/call?url={url}/headers"), &foreign).to_lowercase();
    assert!(foreign.lines().all(|line| echo.contains(line)) && !echo.contains("spanfuzz-ack"), "{echo}");
    for headers in ["", "baggage: spanfuzz=nonsense\r\n"] {
        let echo = plain_get(&service.address, &format!("/call?url={url}/headers"), headers).to_lowercase();
        assert!(echo.contains(" 200") && !echo.contains("spanfuzz"), "{echo}");
    }
}

fn logs_and_panics_are_reported(language: Language) {
    let service = language.start();
    let probe = Probe::new(&[&service]);
    let logs = probe.get("/log").trace.spans.remove(0).logs;
    assert!(matches!(&logs[..], [log] if log.level == Level::Error && log.line > 0), "{logs:?}");
    assert!(logs[0].message.contains("specimen error") && !logs[0].file.is_empty());

    let panics = probe.get("/panic").trace.spans.remove(0).panics;
    assert!(matches!(&panics[..], [panic] if panic.message.contains("specimen panic")), "{panics:?}");
    assert!(panics[0].stack.to_lowercase().replace('_', "").contains("panicwork"), "{}", panics[0].stack);
    assert!(probe.get("/ok").trace.spans[0].panics.is_empty());
}

fn the_error_site_is_reported(language: Language) {
    let service = language.start();
    let probe = Probe::new(&[&service]);
    let span = probe.get("/fail").trace.spans.remove(0);
    let site = span.error_site.unwrap();
    let stack = site.stack.to_lowercase().replace('_', "");
    assert!(site.status == 500 && stack.contains("failwork"), "{}", site.stack);
    let innermost = stack.lines().next().unwrap();
    let setters = ["writeheader", "sendresponseheaders", "intoresponse"];
    assert!(
        setters.iter().any(|it| innermost.contains(it)) && !innermost.contains("spanfuzz"),
        "{innermost}"
    );

    let (before, after) = span.edges.split_at(site.edges_before);
    let has = |edges: &[(EdgeId, u8)], function| {
        !only(function, probe.keys_of(edges.iter().map(|edge| &edge.0))).is_empty()
    };
    assert!(has(before, "fail_work") && !has(before, "after_work") && has(after, "after_work"));

    let status =
        |n| probe.get(&format!("/status?n={n}")).trace.spans.remove(0).error_site.map(|site| site.status);
    assert_eq!([200, 404, 503].map(status), [None, None, Some(503)]);
}

fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap_or_default()
}

fn comparisons_come_when_asked(language: Language) {
    let service = language.start();
    let probe = Probe::new(&[&service]);
    let compare = |query: &str| {
        let ask = TraceFlags { comparisons: true, ..TraceFlags::default() };
        probe.get_asking(&format!("/compare?{query}"), ask).trace.spans.remove(0).comparisons
    };
    let path = |query: &str| within(&probe, &probe.get(&format!("/compare?{query}")), "compare_work");
    let plain = path("n=5&s=z");

    // A compiler may move a constant to the other side, so only the difference is certain.
    let seen = compare("n=54321&s=z");
    for wanted in [48879, 76777, 1111, 2222, 3333] {
        let solves = seen.iter().filter(|one| one.test == ComparisonKind::Integers).any(|one| {
            let [left, right] = [&one.left, &one.right].map(|number| text(number).parse::<i128>().unwrap());
            right - left == wanted - 54321
        });
        assert!(solves, "nothing leads to {wanted} in {seen:?}");
        assert_ne!(path(&format!("n={wanted}&s=z")), plain, "{wanted}");
    }
    assert_eq!(seen.iter().collect::<HashSet<_>>().len(), seen.len(), "{seen:?}");

    // The input is as long as the word, since a program may compare the lengths first.
    let equal = ["lighthouse", "north", "south", "westward"].map(|word| (ComparisonKind::Strings, word));
    let patterns = [
        (ComparisonKind::Prefix, "pre-"),
        (ComparisonKind::Suffix, ".suffix"),
        (ComparisonKind::Contains, "needle"),
    ];
    for (test, word) in
        equal.into_iter().chain(patterns).chain([(ComparisonKind::CaseInsensitive, "CaseBlind")])
    {
        let input = &"qzjxkvqzjx"[..word.len()];
        let seen = compare(&format!("n=5&s={input}"));
        let solves = seen.iter().any(|one| {
            [test, ComparisonKind::Strings].contains(&one.test)
                && text(&one.left) == input
                && text(&one.right).eq_ignore_ascii_case(word)
        });
        assert!(solves, "nothing leads from {input} to {word} in {seen:?}");
        assert_ne!(path(&format!("n=5&s={word}")), plain, "{word}");
    }

    assert!(probe.get("/compare?n=54321&s=z").trace.spans[0].comparisons.is_empty());
    let in_task =
        probe.get_asking("/spawn?n=54321", TraceFlags { comparisons: true, ..TraceFlags::default() });
    let seen = &in_task.trace.spans[0].comparisons;
    assert!(seen.iter().any(|one| one.left == b"54321" && one.right == b"2"), "{seen:?}");
}

fn payloads_come_when_asked(language: Language) {
    let service = language.start();
    let probe = Probe::new(&[&service]);
    let relay = format!("/relay?url={}/echo%3Fnow=1", service.url());
    assert!(probe.get(&relay).trace.spans.iter().all(|span| span.payloads.is_empty()));

    let trace = probe.get_asking(&relay, TraceFlags { payloads: true, ..TraceFlags::default() }).trace;
    let call = trace.callees(ROOT_CALL).next().unwrap().calls[0].id;
    let payloads = trace.spans.iter().flat_map(|span| &span.payloads);
    let sides: Vec<_> = payloads.filter(|payload| payload.call == call).collect();
    assert!(matches!(sides.len(), 1 | 2), "{trace:?}");
    for side in sides {
        let host = if side.served { "" } else { &service.address };
        assert_eq!((&*side.protocol, &side.operation), ("http", &format!("POST {host}/echo?now=1")));
        for body in [&side.request, &side.response] {
            assert!(body.media_type.starts_with("application/json"), "{side:?}");
            assert_eq!(text(&body.bytes), r#"{"amount":42}"#);
        }
    }
}

fn describe(probe: &Probe, topics: DescribeRequest) -> ProgramInfo {
    probe.runtime.block_on(probe.executor.agents().describe(topics))
}

fn constants_and_enums_are_described(language: Language) {
    let service = language.start();
    let probe = Probe::new(&[&service]);
    // A process that loads code lazily has loaded this route after one request.
    probe.get("/compare?n=1111&s=north");
    let words = DescribeRequest { words: true, ..DescribeRequest::default() };
    let ProgramInfo { constants, enums, .. } = describe(&probe, words);

    let files = || constants.iter().map(|entry| &entry.1);
    let strings: Vec<_> = files().flat_map(|file| &file.strings).map(|word| text(word)).collect();
    let integers: Vec<_> = files().flat_map(|file| &file.integers).map(|word| text(word)).collect();
    for word in ["lighthouse", "westward", "pre-", ".suffix", "needle", "CaseBlind"] {
        assert!(strings.contains(&word), "no {word} in {strings:?}");
    }
    assert!(integers.contains(&"48879") && integers.contains(&"2222"), "{integers:?}");
    assert!(strings.iter().all(|word| word.len() <= 64));

    let sets: Vec<BTreeSet<_>> =
        enums.iter().map(|set| set.members.iter().map(|word| text(word).to_lowercase()).collect()).collect();
    for members in [["hearts", "spades", "clubs"], ["north", "south", "westward"]] {
        assert!(sets.contains(&members.map(String::from).into()), "no {members:?} in {sets:?}");
    }

    let again = describe(&probe, words);
    let is_repeated = |file: &Constants| file.strings.iter().any(|word| word == b"lighthouse");
    assert!(!again.constants.iter().any(|entry| is_repeated(&entry.1)));
}

fn records_are_described(language: Language) {
    let service = language.start();
    let probe = Probe::new(&[&service]);
    probe.get("/decode");
    let ProgramInfo { records, .. } =
        describe(&probe, DescribeRequest { words: true, ..DescribeRequest::default() });
    let parcel = records.iter().find(|record| record.name.to_lowercase().ends_with("parcel")).unwrap();
    assert_eq!(parcel.fields, ["from", "to", "handling"].map(|name| (name.to_owned(), "text".to_owned())));
}

fn all_keys_are_described(language: Language) {
    let service = language.start();
    let probe = Probe::new(&[&service]);
    let first = within(&probe, &probe.get("/branch?n=0"), "branch_work");
    describe(&probe, DescribeRequest { keys: true, ..DescribeRequest::default() });
    let table = probe.executor.agents().edges();
    let edges: Vec<_> = table.borrow().ids().filter(|&edge| table.borrow().key(edge).is_some()).collect();
    let all = only("branch_work", probe.keys_of(&edges));
    assert!(all.len() > first.len());
    for n in 0..4 {
        let path = within(&probe, &probe.get(&format!("/branch?n={n}")), "branch_work");
        assert!(path.is_subset(&all), "{path:?} is not within {all:?}");
    }

    let blocks: Vec<EdgeId> = edges.into_iter().filter(|&edge| !table.borrow().is_implicit(edge)).collect();
    assert!(only("branch_work", probe.keys_of(&blocks)).len() >= 4);
}

fn the_total_counts_untagged_requests(language: Language) {
    let total = |probe: &Probe| {
        probe.keys_of(&describe(probe, DescribeRequest { total: true, ..DescribeRequest::default() }).total)
    };
    let service = Service::start("counted", language.command().env("SPANFUZZ_TOTAL", "1"));
    let echo = plain_get(&service.address, &format!("/call?url={}/headers", service.url()), "");
    assert!(echo.contains(" 200") && !echo.to_lowercase().contains("spanfuzz"), "{echo}");
    plain_get(&service.address, "/spawn?n=2", "");

    // The work came before any subscriber, and may be counted just after its response.
    let probe = Probe::new(&[&service]);
    let mut counted = BTreeSet::new();
    let mut wait_for = |function: &str| {
        eventually("the total grew", || {
            counted.extend(total(&probe));
            !only(function, counted.clone()).is_empty()
        });
        counted.clone()
    };
    assert!(only("loop_work", wait_for("branch_work")).is_empty());
    probe.get("/loop?n=3");
    let counted = only("branch_work", wait_for("loop_work"));
    assert_eq!(counted, within(&probe, &probe.get("/branch?n=2"), "branch_work"));

    let uncounted = language.start();
    let probe = Probe::new(&[&uncounted]);
    probe.get("/branch?n=2");
    assert!(total(&probe).is_empty());
}

fn a_restarted_agent_is_redialled_and_keeps_its_keys(language: Language) {
    // An address of its own, so that no other test takes the ports while the service is down.
    let host = format!("127.0.7.{}:0", language as u8 + 1);
    let start = |listen: &str, agent: &str| {
        Service::start(
            language.name(),
            language.command().env("LISTEN", listen).env("SPANFUZZ_LISTEN", agent),
        )
    };
    let first = start(&host, &host);
    let probe = Probe::new(&[&first]);
    probe.get("/loop?n=3");
    let before = within(&probe, &probe.get("/branch?n=2"), "branch_work");
    let (listen, agent) = (first.address.clone(), first.agent.clone());
    drop(first);

    let _second = start(&listen, &agent);
    eventually("the agent was redialled", || {
        let run = probe.run(&get("/ok"));
        run.exchanges.first().is_some_and(|exchange| !exchange.trace.spans.is_empty())
    });
    assert_eq!(within(&probe, &probe.get("/branch?n=2"), "branch_work"), before);
}
