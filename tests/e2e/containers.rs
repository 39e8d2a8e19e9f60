//! The agent link between machines: TLS, and names whose addresses change. See `docs/containers.md`.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use futures_util::future::join_all;
use spanfuzz_executor::{Execute, Setup};
use spanfuzz_observation::DescribeRequest;

use crate::harness::{
    BINARY, Language, Probe, Ran, Service, Workspace, eventually, for_every_agent, get, plain_get, repository,
};

/// Returns a workspace whose folder `tls` has the certificates that the deployment script creates.
fn with_certificates(names: &[&str]) -> Workspace {
    let work = Workspace::new();
    succeed(Command::new(repository("deploy/certificates")).arg(work.path("tls")).args(names));
    work
}

fn succeed(command: &mut Command) -> Ran {
    Ran::from(command.output().unwrap()).exits(0)
}

fn openssl(work: &Workspace, line: &str) {
    succeed(Command::new("openssl").args(line.split(' ')).current_dir(work.path("")));
}

/// The Rust specimen is built without the feature `tls`, so the demo stands in for it.
fn program(language: Language) -> Command {
    let mut demo = Command::new(BINARY);
    demo.arg("demo-service");
    if matches!(language, Language::Rust) { demo } else { language.command() }
}

fn start_with_tls(mut program: Command, work: &Workspace, cert: &str, key: &str) -> Service {
    program.env("SPANFUZZ_TLS_CERT", cert).env("SPANFUZZ_TLS_KEY", key).current_dir(work.path(""));
    Service::start("secured", &mut program)
}

fn trusting(service: &Service, work: &Workspace, ca: &str) -> Setup {
    let mut setup = Probe::setup(&[service]);
    setup.agents.ca = Some(work.path(ca));
    setup
}

/// Runs the probe's tasks until something holds.
#[track_caller]
fn wait(probe: &Probe, what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || {
        probe.runtime.block_on(async { tokio::time::sleep(Duration::from_millis(20)).await });
        holds()
    });
}

fn the_link_works_in_tls(language: Language) {
    let work = with_certificates(&["127.0.0.1"]);
    let mut guarded = program(language);
    guarded.env("SPANFUZZ_TOKEN", "sesame");
    let service = start_with_tls(guarded, &work, "tls/tls.crt", "tls/tls.key");
    assert!(service.agent.starts_with("tls://127.0.0.1:"), "{}", service.agent);

    let doctor = |flags: &str| work.spanfuzz(&format!("doctor --url {} {flags}", service.url())).exits(3);
    let (agent, bare) = (&service.agent, &service.agent["tls://".len()..]);
    doctor(&format!("--agent {bare}")).says("it requires TLS").says(&format!("--agent {agent}"));
    doctor(&format!("--agent {agent} --agent-ca tls/ca.crt")).says("wrong token");

    let mut setup = trusting(&service, &work, "tls/ca.crt");
    setup.agents.token = "sesame".into();
    let probe = Probe::with(&setup);
    let (agents, request) = (probe.executor.agents(), get("/books"));
    // The reports need far more than one TLS record.
    let runs = probe.runtime.block_on(join_all((0..1000).map(|_| probe.executor.execute(&request))));
    let traces = runs.iter().map(|run| &run.exchanges[0].trace);
    assert_eq!(traces.filter(|trace| trace.is_complete() && trace.spans.len() == 1).count(), 1000);
    let described =
        probe.runtime.block_on(agents.describe(DescribeRequest { words: true, keys: true, total: false }));
    assert!(!described.constants.is_empty());
    assert!(agents.edges().borrow().ids().count() as u64 >= agents.peers()[0].edges);
    assert_eq!((agents.losses(), agents.dropped()), (0, 0));
}

/// Each certificate is self-signed in the way that `openssl req -x509` does it.
fn keys_come_in_their_older_forms_too(language: Language) {
    let work = Workspace::new();
    for make_key in ["genrsa -traditional -out key.pem 2048", "ecparam -genkey -name prime256v1 -out key.pem"]
    {
        openssl(&work, make_key);
        openssl(
            &work,
            "req -x509 -key key.pem -subj /CN=a -addext subjectAltName=IP:127.0.0.1 -out cert.pem",
        );
        let service = start_with_tls(program(language), &work, "cert.pem", "key.pem");
        assert_eq!(Probe::with(&trusting(&service, &work, "cert.pem")).get("/books").trace.spans.len(), 1);
    }
}

fn a_bad_file_turns_the_agent_off_and_not_the_service(language: Language) {
    let work = with_certificates(&["127.0.0.1"]);
    openssl(&work, "ecparam -genkey -name prime256v1 -out other.key");
    work.write("torn.crt", "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n");
    for (cert, key, message) in [
        ("tls/tls.crt", "", "needs both"),
        ("tls/tls.crt", "missing.key", "missing.key"),
        ("tls/tls.crt", "other.key", "other.key"),
        ("torn.crt", "tls/tls.key", "torn.crt"),
    ] {
        let service = start_with_tls(program(language), &work, cert, key);
        assert!(service.agent.starts_with("is off") && service.agent.contains(message), "{}", service.agent);
        assert!(plain_get(&service.address, "/books", "").starts_with("HTTP/1.1 "));
    }
}

for_every_agent!(
    the_link_works_in_tls,
    keys_come_in_their_older_forms_too,
    a_bad_file_turns_the_agent_off_and_not_the_service
);

#[test]
fn a_rust_agent_without_the_feature_does_not_fall_back_to_plain_text() {
    let service =
        start_with_tls(Language::Rust.command(), &with_certificates(&["a"]), "tls/tls.crt", "tls/tls.key");
    assert!(service.agent.starts_with("is off") && service.agent.contains("`tls`"), "{}", service.agent);
}

#[test]
fn the_fuzzer_says_why_it_does_not_trust_a_link() {
    let (work, other) = (with_certificates(&["agents.test"]), with_certificates(&["127.0.0.1"]));
    let rust = || program(Language::Rust);
    openssl(&work, "req -x509 -key tls/tls.key -subj /CN=a -addext subjectAltName=DNS:a.test -out self.crt");
    let (signed, self_signed) = (
        start_with_tls(rust(), &work, "tls/tls.crt", "tls/tls.key"),
        start_with_tls(rust(), &work, "self.crt", "tls/tls.key"),
    );
    let (open, foreign) = (Service::demo(), other.path("tls/ca.crt"));
    for (agent, ca, message) in [
        (&signed.agent, "tls/ca.crt", "agents.test"),
        (&signed.agent, foreign.to_str().unwrap(), "not from a trusted authority"),
        (&signed.agent, "missing.crt", "missing.crt"),
        (&signed.agent, "tls/tls.key", "holds no PEM certificate"),
        (&self_signed.agent, "self.crt", "a.test"),
        (&self_signed.agent, "tls/ca.crt", "not from a trusted authority"),
        (&format!("tls://{}", open.agent), "tls/ca.crt", "SPANFUZZ_TLS_CERT"),
    ] {
        work.spanfuzz(&format!("doctor --url {} --agent {agent} --agent-ca {ca}", open.url()))
            .exits(3)
            .says(message);
    }
}

/// Simulates pods with network namespaces, and their DNS name with `/etc/hosts`.
struct Pods {
    work: Workspace,
}

impl Pods {
    const MARK: &str = "SPANFUZZ_TEST_HAS_PODS";

    /// Runs the calling test again in isolated namespaces, and returns `None`. In that second run, it returns the pods.
    fn for_this_test() -> Option<Self> {
        if std::env::var_os(Self::MARK).is_none() {
            let mut again = Command::new("unshare");
            again.args(["--map-root-user", "--mount", "--net"]).arg(std::env::current_exe().unwrap());
            again.args(["--exact", std::thread::current().name().unwrap()]).env(Self::MARK, "1");
            // Without this, a name may get only the first of its lines in /etc/hosts.
            again.env("RESOLV_MULTI", "on");
            succeed(&mut again).says("1 passed");
            return None;
        }
        let pods = Self { work: with_certificates(&["agents"]) };
        pods.work.write("hosts", "");
        pods.shell("ip link set lo up; mount --bind hosts /etc/hosts; mount -t tmpfs none /run; cp -r tls /run/spanfuzz");
        Some(pods)
    }

    fn shell(&self, script: &str) {
        succeed(Command::new("sh").args(["-ec", script]).current_dir(self.work.path("")));
    }

    fn address(pod: u8) -> String {
        format!("10.77.{pod}.2")
    }

    /// Starts a pod with the demo service, set up as in the recipes.
    fn start(&self, pod: u8, build: &str) -> Service {
        self.shell(&format!(
            "ip netns add pod{pod}; ip link add pod{pod} up type veth peer name eth0 netns pod{pod}
             ip address add 10.77.{pod}.1/24 dev pod{pod}
             ip -n pod{pod} address add 10.77.{pod}.2/24 dev eth0; ip -n pod{pod} link set eth0 up"
        ));
        let mut command = Command::new("ip");
        command.args(["netns", "exec", &format!("pod{pod}"), BINARY, "demo-service"]).envs([
            ("LISTEN", format!("{}:8080", Self::address(pod)).as_str()),
            ("SPANFUZZ_LISTEN", "0.0.0.0:7701"),
            ("SPANFUZZ_TOKEN", "sesame"),
            ("SPANFUZZ_BUILD", build),
        ]);
        start_with_tls(command, &self.work, "/run/spanfuzz/tls.crt", "/run/spanfuzz/tls.key")
    }

    /// Sets the addresses of the name, in one write of a fixed length, so that no look-up sees a partial list.
    fn list(&self, pods: &[u8]) {
        let lines: String =
            pods.iter().map(|&pod| format!("{} agents orders\n", Self::address(pod))).collect();
        let mut hosts = std::fs::File::options().write(true).open(self.work.path("hosts")).unwrap();
        std::io::Write::write_all(&mut hosts, format!("{lines:\n<256}").as_bytes()).unwrap();
    }

    /// Returns a probe that sends requests to this service, and subscribes to every agent behind the name.
    fn probe(&self, service: &Service) -> Probe {
        let mut setup = trusting(service, &self.work, "tls/ca.crt");
        setup.agents.addresses = vec!["tls://agents:7701".into()];
        setup.agents.token = "sesame".into();
        Probe::with(&setup)
    }
}

#[test]
fn replicas_join_and_leave_a_name_and_only_a_crash_is_a_loss() {
    let Some(pods) = Pods::for_this_test() else { return };
    let [first, second, third] =
        [(1, "old"), (2, "old"), (3, "new")].map(|(pod, build)| pods.start(pod, build));
    // Pod 4 is listed before it is there.
    pods.list(&[1, 2, 4]);
    let probe = pods.probe(&third);
    let agents = probe.executor.agents();
    let linked = || BTreeSet::from_iter(agents.peers().iter().map(|peer| peer.address.ip().to_string()));
    let is_linked = |pods: &[u8]| linked() == pods.iter().copied().map(Pods::address).collect();
    assert!(is_linked(&[1, 2]) && probe.get("/books").trace.spans.is_empty());

    // One look-up shows both changes, so when pod 3 has joined, pod 1 is known to be leaving.
    pods.list(&[2, 3, 4]);
    wait(&probe, "pod 3 joined, while pod 1 drains", || is_linked(&[1, 2, 3]));
    assert_eq!(probe.get("/books").trace.spans.len(), 1);
    assert_eq!(Vec::from_iter(&agents.builds()["secured"]), ["new", "old"]);
    drop(first);
    let _fourth = pods.start(4, "new");
    wait(&probe, "pod 4 took the place of pod 1", || is_linked(&[2, 3, 4]));
    assert_eq!(agents.losses(), 0);

    drop(second);
    wait(&probe, "the crash was noticed", || agents.lost() == ["secured"]);
    pods.list(&[3, 4]);
    wait(&probe, "pod 2 was no longer waited for", || agents.lost().is_empty());
    assert_eq!(Vec::from_iter(&agents.builds()["secured"]), ["new"]);

    // A machine that is gone closes no connection, and `describe` waits for every agent.
    pods.list(&[3]);
    pods.shell("ip -n pod4 link set eth0 down");
    probe.runtime.block_on(agents.describe(DescribeRequest::default()));
    assert!(is_linked(&[3]) && agents.losses() == 1);
    let news = agents.take_notices().join("\n");
    assert!(news.contains("joined at 10.77.3.2:7701") && news.contains("10.77.1.2:7701 has left"), "{news}");
}

#[test]
fn the_last_replica_is_lost_until_another_takes_its_place() {
    let Some(pods) = Pods::for_this_test() else { return };
    let [first, second] = [1, 2].map(|pod| pods.start(pod, ""));
    pods.list(&[1]);
    let probe = pods.probe(&second);
    let agents = probe.executor.agents();
    pods.list(&[]);
    drop(first);
    wait(&probe, "the service was lost", || agents.all_links_down().is_some());
    pods.list(&[2]);
    wait(&probe, "the new pod took over", || agents.lost().is_empty());
    assert_eq!((agents.peers().len(), probe.get("/books").trace.spans.len()), (1, 1));
}

#[test]
fn the_commands_of_the_recipes_run() {
    let Some(pods) = Pods::for_this_test() else { return };
    let _replicas = [1, 2].map(|pod| pods.start(pod, ""));
    pods.list(&[1, 2]);
    pods.work.seeds("seeds/traffic.har", &["GET /books"]);
    let flags = |recipe: &str| {
        let text = std::fs::read_to_string(repository("deploy").join(recipe)).unwrap();
        let lines = text.lines().map(|line| line.trim().trim_start_matches("- "));
        lines.filter(|line| line.starts_with("--") && *line != "---").collect::<Vec<_>>().join(" ")
    };
    let run = |flags: String| {
        let mut run = pods.work.command(&format!("run {flags} --requests 200"));
        Ran::from(run.env("SPANFUZZ_TOKEN", "sesame").output().unwrap()).completes();
        assert!(pods.work.summary()["edges"]["secured"].as_u64() > Some(0), "{}", pods.work.summary());
    };
    run(flags("kubernetes/fuzzer.yaml"));
    pods.work.spanfuzz("baseline create").exits(0);
    std::fs::remove_dir_all(pods.work.path("spanfuzz-out")).unwrap();
    run([flags("compose.yaml"), flags("github-workflow.yml")].join(" "));
}
