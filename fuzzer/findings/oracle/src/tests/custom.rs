//! An oracle that uses only the public API.

use spanfuzz_observation::{Finding, Severity};

use super::*;
use crate::{Activation, Oracle, Run, Symptom};

struct LeakedKey(Activation);

impl Oracle for LeakedKey {
    fn name(&self) -> &'static str {
        "leaked-key"
    }

    fn examine(&self, run: &Run) -> Vec<Symptom> {
        let leaks = run.exchanges.iter().filter(|exchange| exchange.outcome_text(100).contains("KEY"));
        leaks.map(|exchange| Symptom::new(self.name(), Severity::High, exchange, "it has hunter2")).collect()
    }

    fn activation(&self) -> Activation {
        self.0
    }
}

fn fixture(activation: Activation) -> Fixture {
    let mut fixture = Fixture::default();
    fixture.oracles.register(LeakedKey(activation));
    fixture
}

fn leak() -> Exchange {
    exchange("GET /keys", "200 KEY", [])
}

#[test]
fn a_custom_fault_becomes_a_redacted_finding_that_only_its_oracle_can_replay() {
    let fixture = fixture(Activation::Always);
    let run = run([exchange("GET /a", "200", []), leak(), leak()]);
    let [fault] = &fixture.oracles.faults(&run, &fixture.edges)[..] else { panic!() };
    let secrets = spanfuzz_redact::Secrets::default();
    secrets.add(b"hunter2");
    let redactor = Redactor::new(secrets.into(), Vec::new());
    let finding = fault.to_finding(&run, &fixture.edges, "target", &redactor);
    let Finding { kind, severity, service, message, steps, .. } = &finding;
    assert_eq!((kind.name(), *severity, steps.len()), ("leaked-key", Severity::High, 2));
    assert_eq!([service, message], ["target", "it has ***"]);
    assert!(fault.is(&finding) && fixture.oracles.check_replayable(&finding).is_ok());
    assert!(Oracles::default().check_replayable(&finding).unwrap_err().contains("`leaked-key`"));
}

#[test]
fn a_custom_kind_can_be_silenced_once_it_is_registered() {
    let config =
        Config { silence: vec![toml::from_str("kind = 'leaked-key'").unwrap()], ..Config::default() };
    assert!(Oracles::new(&config).is_err());
    let mut fixture = fixture(Activation::Always);
    fixture.oracles.configure(&config).unwrap();
    assert_eq!(fixture.faults([leak()]), []);
    assert_eq!(fixture.oracles.all_faults(&run([leak()]), &fixture.edges).len(), 1);
}

#[test]
fn a_custom_checker_runs_only_when_it_is_named() {
    let mut fixture = fixture(Activation::OnRequest);
    assert_eq!(fixture.faults([leak()]), []);
    assert!(fixture.oracles.enable_checks(&["leak".into()], false).unwrap_err().contains("leaked-key"));
    assert!(
        fixture.oracles.enable_checks(&["second-user".into()], false).unwrap_err().contains("[auth.second]")
    );
    fixture.oracles.enable_checks(&["wrong-parent, leaked-key".into()], false).unwrap();
    assert_eq!(fixture.kinds(leak()), ["leaked-key -"]);
    assert!(!fixture.oracles.is_enabled(&"second-user".into()));
}

#[test]
fn a_finding_keeps_its_time_limit() {
    let fixture = Fixture::with("");
    let run = run([Exchange { took: Duration::from_millis(1200), ..exchange("GET /a", "200", []) }]);
    let finding = fixture.oracles.faults(&run, &fixture.edges)[0].to_finding(
        &run,
        &fixture.edges,
        "",
        &Default::default(),
    );
    assert_eq!(finding.time_limit(), Some(Duration::from_secs(1)));
}
