//! The ways to log in to a broker.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use nkeys::KeyPair;
use serde_json::{Value, json};

use super::broker::Broker;
use crate::harness::{Mock, Ran, Workspace};

const SECRET: &str = "hunter2-7c1e";

/// Runs a short campaign, and checks that the secret is in neither its output nor its files.
fn run(work: &Workspace, flags: &str, environment: &[(&str, &str)]) -> Ran {
    let service = Mock::start(|_| (200, String::new()));
    work.seeds("seeds.har", &["GET /a"]);
    let line = format!("run --url {} --seeds seeds.har --requests 10 --campaign test {flags}", service.url());
    let ran = Ran::from(work.command(&line).envs(environment.iter().copied()).output().unwrap());
    let found = Command::new("grep").args(["-rq", SECRET]).arg(work.path("spanfuzz-out")).output().unwrap();
    assert!(!found.status.success() && !ran.stderr.contains(SECRET) && !ran.stdout.contains(SECRET));
    ran
}

fn joins(ran: Ran) {
    assert!(!ran.exits(0).says("joined the campaign").stderr.contains("not synced"));
}

#[test]
fn a_password_or_a_token_comes_from_the_address_or_the_environment() {
    let work = Workspace::new();
    let broker =
        Broker::with(Workspace::new(), &format!("authorization {{ user: ada, password: {SECRET} }}"));
    let at = |login: &str, broker: &Broker| format!("--cluster nats://{login}{}", broker.address);
    joins(run(&work, &at(&format!("ada:{SECRET}@"), &broker), &[]));
    joins(run(
        &work,
        &at("", &broker),
        &[("SPANFUZZ_CLUSTER_USER", "ada"), ("SPANFUZZ_CLUSTER_PASSWORD", SECRET)],
    ));
    run(&work, &at(&format!("eve:{SECRET}@"), &broker), &[]).exits(2).says("rejected the credentials");

    let broker = Broker::with(Workspace::new(), &format!("authorization {{ token: {SECRET} }}"));
    joins(run(&work, &at("", &broker), &[("SPANFUZZ_CLUSTER_TOKEN", SECRET)]));
    let broker = Broker::configured(Workspace::new(), "");
    run(&work, &at("", &broker), &[]).exits(2).says("it has no JetStream");
}

#[test]
fn the_log_of_the_nats_library_holds_no_login() {
    let work = Workspace::new();
    let log = ("SPANFUZZ_LOG", "trace");
    let broker = Broker::with(Workspace::new(), &format!("authorization {{ token: {SECRET} }}"));
    joins(run(&work, &format!("--cluster nats://{SECRET}@{}", broker.address), &[log]).says("async_nats"));
    joins(run(
        &work,
        &format!("--cluster nats://{}", broker.address),
        &[log, ("SPANFUZZ_CLUSTER_TOKEN", SECRET)],
    ));
}

#[test]
fn tls_is_verified_both_ways() {
    let (work, files) = (Workspace::new(), Workspace::new());
    for (name, host) in [("server", "127.0.0.1"), ("node", "node.test")] {
        let identity = rcgen::generate_simple_self_signed([host.into()]).unwrap();
        for folder in [&work, &files] {
            folder.write(&format!("{name}.crt"), identity.cert.pem());
            folder.write(
                &format!("{name}.pem"),
                [identity.cert.pem(), identity.signing_key.serialize_pem()].concat(),
            );
        }
    }
    let broker = Broker::with(
        files,
        "tls { cert_file: server.crt, key_file: server.pem, ca_file: node.crt, verify: true, timeout: 60 }",
    );
    let flags = format!("--cluster tls://{} --cluster-credentials node.pem", broker.address);
    joins(run(&work, &format!("{flags} --cluster-ca server.crt"), &[]));
    run(&work, &format!("{flags} --cluster-ca node.crt"), &[]).exits(2).says("--cluster-ca");

    let plain = Broker::start();
    run(&work, &format!("--cluster {} --cluster-ca server.crt", plain.address), &[]).exits(2);
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, nats: Value) -> String {
    let claims = json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": nats });
    let parts = [json!({ "typ": "JWT", "alg": "ed25519-nkey" }), claims];
    let text = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{text}.{}", URL_SAFE_NO_PAD.encode(issuer.sign(text.as_bytes()).unwrap()))
}

#[test]
fn a_credentials_file_or_a_seed_logs_the_node_in() {
    let (work, user) = (Workspace::new(), KeyPair::new_user());
    let (operator, system, account) =
        (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_account());
    let limits = json!({ "subs": -1, "conn": -1, "data": -1, "payload": -1, "disk_storage": -1, "streams": -1, "consumer": -1 });
    let accounts = [(&system, json!({})), (&account, limits)].map(|(account, limits)| {
        let claims = json!({ "type": "account", "version": 2, "limits": limits });
        format!("{}: {}", account.public_key(), jwt(&operator, account, claims))
    });
    let config = format!(
        "operator: {}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload {{\n{}\n}}",
        jwt(&operator, &operator, json!({ "type": "operator", "version": 2 })),
        system.public_key(),
        accounts.join("\n")
    );
    let token =
        jwt(&account, &user, json!({ "type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1 }));
    let block = |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n\n");
    work.write(
        "node.creds",
        [block("NATS USER JWT", token), block("USER NKEY SEED", user.seed().unwrap())].concat(),
    );
    let flags = |broker: &Broker, file| format!("--cluster {} --cluster-credentials {file}", broker.address);
    let broker = Broker::with(Workspace::new(), &config);
    joins(run(&work, &flags(&broker, "node.creds"), &[]));
    run(&work, &flags(&broker, "seeds.har"), &[]).exits(2).says("seeds.har holds no NATS credentials");

    work.write("node.nk", user.seed().unwrap() + "\n");
    let broker = Broker::with(
        Workspace::new(),
        &format!("authorization {{ users: [{{ nkey: {} }}] }}", user.public_key()),
    );
    joins(run(&work, &flags(&broker, "node.nk"), &[]));
}
