//! The shop: a Go gateway, a Java order service and a Rust payment service, behind a login.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Once;

use serde::Deserialize;
use serde_json::Value;
use spanfuzz_execute::{Exchange, Setup};
use spanfuzz_ir::Sequence;
use spanfuzz_seeds::Options;
use spanfuzz_trace::Span;

use crate::harness::{BINARY, Probe, Ran, Running, Service, Workspace, assert_isolated, repository};

const PASSWORD: &str = "a-password-for-tests";
const SERVICES: [&str; 3] = ["gateway", "orders", "payments"];

/// Reaches all three services. A transfer is asked for twice, and the receipt is late work.
const PURCHASE: &str = r#"
# @name order
POST /orders
Content-Type: application/json

{"reference":"{{$guid}}","placed_at":"{{$isoTimestamp}}","items":[{"sku":"POT-300","quantity":1}]}
###
POST /orders/{{order.response.body.$.id}}/pay
Idempotency-Key: {{$guid}}
Content-Type: application/json

{"wallet":"eyJtZXRob2QiOiJ0cmFuc2ZlciIsImhvbGRlciI6IkFkYSIsImN1cnJlbmN5IjoiRVVSIiwiaW5zdGFsbG1lbnRzIjozfQ=="}
"#;

struct Shop([Service; 3]);

impl Shop {
    /// `faults` is `on` or `off`.
    fn start(faults: &str) -> Self {
        static BUILD: Once = Once::new();
        BUILD.call_once(|| {
            run(Command::new(repository("targets/shop/build")).env("SPANFUZZ", BINARY));
        });
        let built = repository("targets/shop/target");
        let start = |name, command: &mut Command| {
            Service::start(name, command.current_dir(&built).env("SHOP_FAULTS", faults))
        };
        let payments = start("payments", &mut Command::new(built.join("payments")));
        let java = "-javaagent:agent.jar -Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -jar orders.jar";
        let orders =
            start("orders", Command::new("java").args(java.split(' ')).env("PAYMENTS_URL", payments.url()));
        let settings =
            [("ORDERS_URL", &*orders.url()), ("PAYMENTS_URL", &payments.url()), ("SHOP_PASSWORD", PASSWORD)];
        let gateway = start("gateway", Command::new(built.join("gateway")).envs(settings));
        Self([gateway, orders, payments])
    }

    fn setup(&self) -> Setup {
        let mut setup = Probe::setup(&self.0.each_ref());
        setup.session.auth = toml::from_str(&login()).unwrap();
        setup
    }

    /// A folder whose `spanfuzz.toml` has the addresses, long deadlines and the login, and no rule.
    fn workspace(&self) -> Workspace {
        let (url, agents) = (self.0[0].url(), self.0.each_ref().map(|service| &service.agent));
        let deadlines = "timeout = '60s'\ntrace-timeout = '60s'\nlinger = '30s'";
        let work = Workspace::new();
        work.write(
            "spanfuzz.toml",
            format!("url = '{url}'\nagent = {agents:?}\n{deadlines}\n[auth]\n{}", login()),
        );
        work
    }

    /// Sends the recorded seeds, which must all succeed with no trouble in any service.
    fn serves_the_seeds(&self) {
        let probe = Probe::with(&self.setup());
        let seeds = import(&std::fs::read_to_string(repository("corpora/shop/visits.jsonl")).unwrap());
        for exchange in seeds.iter().flat_map(|seed| probe.run(seed).exchanges) {
            assert!((200..300).contains(&exchange.status()) && is_calm(&exchange), "{exchange:?}");
            assert!(faults().iter().all(|fault| !fault.shows_in(&exchange, &probe)), "{exchange:?}");
        }
    }
}

#[derive(Deserialize)]
struct Fault {
    name: String,
    service: String,
    status: u16,
    shows: Evidence,
    marker: String,
    requests: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Evidence {
    Panic,
    Log,
    Answer,
}

impl Fault {
    /// Returns the last exchange. Those that lead up to it must succeed.
    fn trigger(&self, probe: &Probe) -> Exchange {
        let mut exchanges = probe.run(&import(&self.requests)[0]).exchanges;
        let last = exchanges.pop().unwrap();
        for exchange in exchanges {
            assert!(
                (200..300).contains(&exchange.status()) && is_calm(&exchange),
                "{}: {exchange:?}",
                self.name
            );
        }
        last
    }

    fn shows_in(&self, exchange: &Exchange, probe: &Probe) -> bool {
        let marked = |text: &str| text.contains(&self.marker);
        exchange.trace.spans.iter().filter(|span| probe.service(span) == self.service).any(|span| match self
            .shows
        {
            Evidence::Panic => span.panics.iter().any(|panic| marked(&panic.message)),
            Evidence::Log => span.logs.iter().any(|log| marked(&log.message)),
            Evidence::Answer => exchange.answer.as_ref().is_ok_and(|answer| marked(&answer.body.to_string())),
        })
    }
}

fn faults() -> Vec<Fault> {
    let text = std::fs::read_to_string(repository("targets/shop/faults.toml")).unwrap();
    text.parse::<toml::Table>().unwrap().remove("fault").unwrap().try_into().unwrap()
}

fn is_calm(exchange: &Exchange) -> bool {
    let calm = |span: &Span| span.status < 500 && span.logs.is_empty() && span.panics.is_empty();
    exchange.trace.is_complete() && !exchange.trace.spans.is_empty() && exchange.trace.spans.iter().all(calm)
}

fn login() -> String {
    format!("login = {{ url = '/login', json = {{ user = 'ada', password = '{PASSWORD}' }} }}")
}

fn import(text: &str) -> Vec<Sequence> {
    spanfuzz_seeds::import_bytes("shop", text.as_bytes(), &Options { keep_all: true }).unwrap().sequences
}

fn run(command: &mut Command) -> String {
    Ran::from(command.output().unwrap()).exits(0).stdout
}

/// Returns the tokens that the customers were given.
fn visit(url: &str) -> String {
    run(Command::new(repository("targets/shop/visit.py")).arg(url).env("SHOP_PASSWORD", PASSWORD))
}

#[test]
fn each_fault_shows_as_listed_and_no_seed_triggers_one() {
    let shop = Shop::start("on");
    shop.serves_the_seeds();
    let probe = Probe::with(&shop.setup());
    let faults = faults();
    assert!(faults.len() >= 15);
    for fault in faults {
        let last = fault.trigger(&probe);
        assert!(last.status() == fault.status && fault.shows_in(&last, &probe), "{}: {last:?}", fault.name);
    }
}

#[test]
fn the_switch_turns_every_fault_off() {
    let shop = Shop::start("off");
    let probe = Probe::with(&shop.setup());
    for fault in faults() {
        let last = fault.trigger(&probe);
        assert!(is_calm(&last) && !fault.shows_in(&last, &probe), "{}: {last:?}", fault.name);
    }
}

#[test]
fn a_purchase_has_one_trace_through_three_services_whatever_else_they_do() {
    let shop = Shop::start("off");
    let work = shop.workspace();
    work.write("purchase.http", PURCHASE);
    work.spanfuzz("doctor --seeds purchase.http").exits(0).says("ok    the tag arrives at payments");

    let listing = work.spanfuzz("trace purchase.http --json").exits(0).json();
    let payment = &listing["sequences"][0]["steps"][1];
    assert_eq!((&payment["status"], &payment["complete"]), (&200.into(), &true.into()));
    assert!(SERVICES.iter().all(|service| payment["edges"][service][0].is_string()), "{payment}");
    work.spanfuzz("trace purchase.http")
        .exits(0)
        .says("\n  gateway: 200, ")
        .says("\n      orders: 200, ")
        .says("\n          payments: 202, ")
        .says("\n          payments: 200, ")
        .says("Receipts.java: ");

    // With the switch off, the faults' requests are a varied crowd.
    let crowd: Vec<_> = faults().iter().flat_map(|fault| import(&fault.requests)).collect();
    let untagged = || drop(visit(&shop.0[0].url()));
    let [one, two] = [false, true].map(|second_fuzzer| {
        assert_isolated(&shop.setup(), &import(PURCHASE)[0], &crowd, untagged, second_fuzzer)
    });
    assert_eq!(one, two);
    let services: BTreeSet<_> = one.iter().filter_map(|edge| edge.split(' ').next()).collect();
    assert_eq!(services, SERVICES.into());
}

/// Records the customers' visits to a shop of their own. Returns the recording, and the tokens that passed.
fn record_visits() -> (String, String) {
    let (shop, work) = (Shop::start("on"), Workspace::new());
    let (recorder, address) =
        Running::recorder(&work, &format!("--url {} --out visits.jsonl", shop.0[0].url()));
    let tokens = visit(&format!("http://{address}"));
    recorder.end(libc::SIGTERM).exits(0);
    (std::fs::read_to_string(work.path("visits.jsonl")).unwrap(), tokens)
}

#[test]
fn a_recording_holds_no_secret_and_replays_on_a_fresh_database() {
    let (recording, tokens) = record_visits();
    assert_eq!(tokens.lines().count(), 6, "three logins and three renewals");
    for secret in tokens.lines().chain([PASSWORD]) {
        assert!(!recording.contains(secret), "{secret}");
    }

    let shop = Shop::start("on");
    let work = shop.workspace();
    work.write("visits.jsonl", &recording);
    let listing = work.spanfuzz("trace visits.jsonl --json").exits(0).json();
    let sequences = listing["sequences"].as_array().unwrap();
    let steps: Vec<&Value> =
        sequences.iter().flat_map(|sequence| sequence["steps"].as_array().unwrap()).collect();
    assert_eq!(steps.len(), recording.lines().count());
    let failed: Vec<_> = steps
        .iter()
        .filter(|step| !(200..300).contains(&step["status"].as_u64().unwrap()))
        .map(|step| format!("{} {}", step["operation"], step["status"]))
        .collect();
    assert!(failed.len() * 20 <= steps.len(), "of {} steps, these failed: {failed:?}", steps.len());
}
