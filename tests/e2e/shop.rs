//! The shop: a Go gateway, a Java order service, a Rust payment service and a Go shipping service, behind a login.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Once;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use spanfuzz_executor::Setup;
use spanfuzz_import::Options;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Exchange, Observation, Span};
use spanfuzz_oracle::{Config, Oracles};
use spanfuzz_protocols::Protocols;
use spanfuzz_transport::Tls;

use crate::harness::{BINARY, Probe, Ran, Running, Service, Signal, Workspace, assert_isolated, repository};
use crate::mqtt::Broker;

const PASSWORD: &str = "a-password-for-tests";
/// The services that a payment passes through.
const SERVICES: [&str; 3] = ["gateway", "orders", "payments"];

/// A purchase that reaches all four services. The transfer is requested twice, and the receipt is written after the
/// response.
const PURCHASE: &str = r#"
POST /parcels/quote
Content-Type: application/json

{"to":{"name":"Ada","country":"DE"},"grams":800}
###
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

struct Shop {
    /// The gateway is first.
    services: [Service; 4],
    broker: Broker,
}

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
        let broker = Broker::start();
        let shipping =
            start("shipping", Command::new(built.join("shipping")).env("BROKER_URL", broker.url()));
        let settings = [
            ("ORDERS_URL", &*orders.url()),
            ("PAYMENTS_URL", &payments.url()),
            ("SHIPPING_ADDRESS", &shipping.address),
            ("SHOP_PASSWORD", PASSWORD),
        ];
        let gateway = start("gateway", Command::new(built.join("gateway")).envs(settings));
        Self { services: [gateway, orders, payments, shipping], broker }
    }

    fn url(&self) -> String {
        self.services[0].url()
    }

    fn setup(&self) -> Setup {
        let mut setup = Probe::setup(&self.services.each_ref());
        setup.other_targets = vec![Protocols::default().target(&self.broker.url(), &Tls::default()).unwrap()];
        setup.session.auth = toml::from_str(&login()).unwrap();
        setup
    }

    /// Returns a probe that gets the payloads which the shop's rules need.
    fn probe(&self) -> Probe {
        Probe::with(&Setup { payloads: true, ..self.setup() })
    }

    /// Returns a folder whose `spanfuzz.toml` has the addresses, long deadlines and the login, and no rule.
    fn workspace(&self) -> Workspace {
        let (url, agents) = (self.url(), self.services.each_ref().map(|service| &service.agent));
        let deadlines = "timeout = '60s'\ntrace-timeout = '60s'\nlinger = '30s'";
        let work = Workspace::new();
        work.write(
            "spanfuzz.toml",
            format!("url = '{url}'\nagent = {agents:?}\n{deadlines}\n[auth]\n{}", login()),
        );
        work
    }
}

#[derive(Deserialize)]
struct Fault {
    name: String,
    service: String,
    status: u16,
    shows: Evidence,
    marker: String,
    answer: Option<String>,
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
    /// Sends the fault's requests. All but the last must succeed.
    fn trigger(&self, probe: &Probe) -> Observation {
        let run = probe.run(&import(&self.requests)[0]);
        for exchange in run.exchanges.iter().rev().skip(1) {
            assert!(succeeds_without_errors(exchange), "{}: {exchange:?}", self.name);
        }
        run
    }

    fn shows_in(&self, exchange: &Exchange, probe: &Probe) -> bool {
        let marked = |text: &str| text.contains(self.answer.as_ref().unwrap_or(&self.marker));
        exchange.trace.spans.iter().filter(|span| probe.service(span) == self.service).any(|span| match self
            .shows
        {
            Evidence::Panic => span.panics.iter().any(|panic| marked(&panic.message)),
            Evidence::Log => span.logs.iter().any(|log| marked(&log.message)),
            Evidence::Answer => {
                exchange.response.as_ref().is_ok_and(|answer| marked(&answer.body.to_string()))
            }
        })
    }
}

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

fn tables<T: DeserializeOwned>(path: &str, key: &str) -> Vec<T> {
    read(path).parse::<toml::Table>().unwrap().remove(key).unwrap().try_into().unwrap()
}

fn faults() -> Vec<Fault> {
    tables("targets/shop/faults.toml", "fault")
}

/// Returns the faults that the oracles find in a run, under the shop's own rules.
fn verdicts(run: &Observation, probe: &Probe) -> Vec<spanfuzz_oracle::Fault> {
    let path = "targets/shop/spanfuzz.toml";
    let (error_codes, consistency) = (tables(path, "error-codes"), tables(path, "consistency"));
    let oracles = Oracles::new(&Config { error_codes, consistency, ..Config::default() }).unwrap();
    oracles.faults(run, &probe.executor.agents().edges().borrow())
}

fn succeeds_without_errors(exchange: &Exchange) -> bool {
    exchange.succeeded() && has_no_errors(exchange)
}

fn has_no_errors(exchange: &Exchange) -> bool {
    let is_clean = |span: &Span| span.status < 500 && span.logs.is_empty() && span.panics.is_empty();
    exchange.trace.is_complete()
        && !exchange.trace.spans.is_empty()
        && exchange.trace.spans.iter().all(is_clean)
}

fn login() -> String {
    format!("login = {{ url = '/login', json = {{ user = 'ada', password = '{PASSWORD}' }} }}")
}

fn import(text: &str) -> Vec<Sequence> {
    spanfuzz_import::import_bytes("shop", text.as_bytes(), &Options { keep_all: true }).unwrap().sequences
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
    let (probe, faults) = (shop.probe(), faults());
    for seed in
        ["visits.jsonl", "depots.http"].iter().flat_map(|name| import(&read(&format!("corpora/shop/{name}"))))
    {
        let run = probe.run(&seed);
        assert!(run.exchanges.iter().all(succeeds_without_errors), "{:?}", run.exchanges);
        assert_eq!(verdicts(&run, &probe), []);
    }

    assert!(faults.len() >= 21);
    let mut ids = BTreeSet::new();
    for fault in &faults {
        let run = fault.trigger(&probe);
        let last = run.exchanges.last().unwrap();
        assert!(last.status() == fault.status && fault.shows_in(last, &probe), "{}: {last:?}", fault.name);

        let verdicts = verdicts(&run, &probe);
        let [verdict] = &verdicts[..] else { panic!("{} is not one finding: {verdicts:?}", fault.name) };
        let marked = faults.iter().filter(|any| verdict.message.contains(&any.marker)).map(|any| &any.name);
        assert_eq!(marked.collect::<Vec<_>>(), [&fault.name], "{verdict:?}");

        let id = verdict.signature.id;
        assert!(ids.insert(id), "{} has the ID of another fault", fault.name);
        let again = self::verdicts(&fault.trigger(&probe), &probe);
        assert_eq!(Vec::from_iter(again.iter().map(|it| it.signature.id)), [id], "{}", fault.name);
    }
}

#[test]
fn the_switch_turns_every_fault_off() {
    let shop = Shop::start("off");
    let probe = shop.probe();
    for fault in faults() {
        let run = fault.trigger(&probe);
        let last = run.exchanges.last().unwrap();
        assert!(has_no_errors(last) && !fault.shows_in(last, &probe), "{}: {last:?}", fault.name);
        assert_eq!(verdicts(&run, &probe), [], "{}", fault.name);
    }
}

#[test]
fn a_purchase_is_traced_through_four_services_whatever_else_they_do() {
    let shop = Shop::start("off");
    let work = shop.workspace();
    work.write("purchase.http", PURCHASE);
    work.spanfuzz("doctor --seeds purchase.http --disposable")
        .exits(0)
        .says("ok    the tag arrives at payments");

    let listing = work.spanfuzz("trace purchase.http --json").exits(0).json();
    let payment = &listing["sequences"][0]["steps"][2];
    assert_eq!((&payment["status"], &payment["complete"]), (&200.into(), &true.into()));
    assert!(SERVICES.iter().all(|service| payment["edges"][service][0].is_string()), "{payment}");
    work.spanfuzz("trace purchase.http")
        .exits(0)
        .says("\n  gateway: 200, ")
        .says("\n      orders: 200, ")
        .says("\n          payments: 202, ")
        .says("\n          payments: 200, ")
        .says("Receipts.java: ")
        .says("/shop.Shipping/Quote -> 200\n      shipping: 200, ");

    // With the switch off, the faults' requests are a varied crowd.
    let crowd: Vec<_> = faults().iter().flat_map(|fault| import(&fault.requests)).collect();
    let untagged = || drop(visit(&shop.url()));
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
    let (recorder, address) = Running::recorder(&work, &format!("--url {} --out visits.jsonl", shop.url()));
    let tokens = visit(&format!("http://{address}"));
    recorder.end(Signal::TERM).exits(0);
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

#[test]
fn a_score_counts_each_fault_from_its_earliest_finding_and_lists_the_rest() {
    let work = Workspace::new();
    work.write("out/summary.json", "{}");
    for (id, message, seconds) in [("a", "x / by zero", 9.5), ("b", "/ by zero", 2.5), ("c", "\x1b[2J", 1.0)]
    {
        let finding = json!({
            "kind": "panic", "service": "orders", "operation": "GET /", "message": message,
            "reproduced": id != "c", "found_after": seconds,
        });
        work.write(&format!("out/findings/{id}/finding.json"), finding.to_string());
    }
    let score = |folder: &str, flags: &[&str]| {
        let mut command = Command::new(repository("targets/shop/score.py"));
        Ran::from(command.arg(work.path(folder)).args(flags).output().unwrap())
    };

    let campaign = &score("out", &["--json"]).exits(0).json()["campaigns"][0];
    let found: Vec<_> =
        campaign["faults"].as_array().unwrap().iter().filter(|one| one["found"] == true).collect();
    assert_eq!(
        found,
        [&json!({"name": "coupon-after-cancel", "found": true, "seconds": 2.5, "findings": 2})]
    );
    let totals = json!({
        "faults": faults().len(), "found": 1, "findings": 3, "unmatched": 1, "reproduced": 2, "findings_per_fault": 3.0,
    });
    assert_eq!(campaign["totals"], totals);
    score("out", &[]).exits(0).says("matches no fault").says(r"GET /: \x1b[2J");
    score("absent", &[]).exits(2).says("has no summary.json");
}
