//! The checks of `spanfuzz doctor`. Each part of a set-up is checked on its own, so that one failure does not hide the next.

use std::collections::BTreeMap;
use std::fmt::Display;

use spanfuzz_agents::{Agents, Peer};
use spanfuzz_executor::{Client, Execute, Executor, Setup};
use spanfuzz_import::Options;
use spanfuzz_ir::Sequence;
use spanfuzz_ir::http::succeeded;

use crate::failure::Failure;
use crate::terminal::{count, indented, say};

/// At most this many seeds are sent.
const MAX_SEEDS: usize = 50;

/// The request that is sent when there are no seeds. Its host is ignored.
const FRONT_PAGE: &[u8] = br#"{"log":{"entries":[{"request":{"method":"GET","url":"http://target/"}}]}}"#;

/// Prints the result of each check, and returns how many failed.
pub async fn run(setup: Setup, seeds: &[Sequence]) -> Result<usize, Failure> {
    let mut checks = Checks::default();
    checks.check_all(setup, seeds).await?;
    Ok(checks.failed)
}

#[derive(Default)]
struct Checks {
    failed: usize,
}

/// The results of sending the seeds.
#[derive(Default)]
struct Results {
    statuses: Vec<u16>,
    incomplete: usize,
    /// Edge hits by service, for each service that reported a span.
    edges: BTreeMap<String, usize>,
}

impl Checks {
    async fn check_all(&mut self, mut setup: Setup, seeds: &[Sequence]) -> Result<(), Failure> {
        let mut is_up = true;
        for target in setup.targets() {
            match Client::open(&setup.protocols, target, setup.timeout)?.reach().await {
                Ok(()) => pass(format!("the target at {target} is up")),
                Err(error) => {
                    self.fail(error);
                    is_up = false;
                }
            }
        }
        let mut connected = Vec::new();
        for address in &setup.agents.addresses {
            let one = spanfuzz_agents::Settings { addresses: vec![address.clone()], ..setup.agents.clone() };
            match Agents::connect(one).await {
                Ok(agents) => {
                    for peer in agents.peers() {
                        pass(describe_agent(&peer));
                    }
                    for notice in agents.take_notices() {
                        warn(notice);
                    }
                    connected.push(address.clone());
                }
                Err(error) => self.fail(error),
            }
        }
        if setup.agents.addresses.is_empty() {
            warn("no --agent is given, so a run would be black-box");
        }
        if !is_up {
            return Ok(());
        }
        setup.agents.addresses = connected;
        let executor = match Executor::unbounded(&setup).await {
            Ok(executor) => executor,
            Err(error) => {
                self.fail(error);
                return Ok(());
            }
        };

        // The notices about the connections to the agents were printed above.
        executor.agents().take_notices();
        let front_page =
            spanfuzz_import::import_bytes("the front page", FRONT_PAGE, &Options { keep_all: true })?;
        let results = send(&executor, if seeds.is_empty() { &front_page.sequences } else { seeds }).await;
        for problem in executor.take_notices() {
            self.fail(problem);
        }
        let services: BTreeMap<_, _> =
            executor.agents().peers().into_iter().map(|peer| (peer.service.clone(), peer)).collect();
        for peer in services.values() {
            self.check_tag(peer, &results, !seeds.is_empty());
        }
        if results.incomplete > 0 {
            self.fail(format!(
                "{} did not complete\nA service acknowledged a tag, but its report did not arrive in time. Increase --trace-timeout.",
                count(results.incomplete, "trace")
            ));
        }
        self.check_credentials(&results.statuses, !seeds.is_empty());
        Ok(())
    }

    fn check_tag(&mut self, peer: &Peer, results: &Results, has_seeds: bool) {
        let Peer { service, language, skipped, .. } = peer;
        match results.edges.get(service) {
            Some(0) if has_seeds => self.fail(format!(
                "the tag arrives at {service}, but no instrumented code ran\n{}",
                if language == "java" {
                    "Name the application's packages in SPANFUZZ_INCLUDE."
                } else {
                    "Build it with `spanfuzz build`, and check SPANFUZZ_INCLUDE and SPANFUZZ_EXCLUDE."
                }
            )),
            Some(_) => pass(format!("the tag arrives at {service}")),
            None if !has_seeds && !results.edges.is_empty() => {
                warn(format!("GET / does not reach {service}\nGive --seeds with a request that does."));
            }
            None => self.fail(format!(
                "no tag arrives at {service}\n\
                 Give --seeds with a request that reaches it, and check that --url leads there. Every hop on the\n\
                 way must pass on the `baggage` header: give it an agent, or let it forward the header."
            )),
        }
        if *skipped > 0 {
            warn(format!(
                "{service} has {skipped} classes or files that could not be instrumented, and report no coverage"
            ));
        }
    }

    fn check_credentials(&mut self, statuses: &[u16], has_seeds: bool) {
        let denied = statuses.iter().filter(|status| matches!(status, 401 | 403)).count();
        let good = statuses.iter().filter(|&&status| succeeded(status)).count();
        let sent = count(statuses.len(), "request");
        let counts = format!("of {sent}, {good} succeeded and {denied} got 401 or 403");
        if denied > 0 && denied >= good {
            self.fail(format!(
                "the credentials are not accepted: {counts}\n\
                 Recorded credentials are never replayed. Give live ones with --header, or in [auth] of spanfuzz.toml."
            ));
        } else if good == 0 && has_seeds {
            self.fail(format!(
                "no seed succeeds: {counts}\nCheck the path of --url; `spanfuzz trace` shows each response."
            ));
        } else if good == 0 {
            warn("GET / does not succeed, so credentials are not checked\nGive --seeds.");
        } else {
            pass(format!("requests are accepted: {counts}"));
        }
    }

    fn fail(&mut self, text: impl Display) {
        self.failed += 1;
        say!("FAIL  {}", indented(&text.to_string(), 6));
    }
}

async fn send(executor: &Executor, seeds: &[Sequence]) -> Results {
    let mut results = Results::default();
    for seed in seeds.iter().take(MAX_SEEDS) {
        for exchange in executor.execute(seed).await.exchanges {
            results.statuses.push(exchange.status());
            results.incomplete += usize::from(!exchange.trace.is_complete());
            for span in &exchange.trace.spans {
                let service = executor.agents().edges().borrow().name(span.service).to_string();
                *results.edges.entry(service).or_default() += span.edges.len();
            }
        }
    }
    results
}

fn describe_agent(Peer { service, language, address, edges, build, .. }: &Peer) -> String {
    let build = if build.is_empty() { String::new() } else { format!(" of build {}", build.escape_debug()) };
    let edges = count(*edges, "edge");
    format!("the {language} agent of {service} is connected at {address}, and knows {edges}{build}")
}

fn pass(text: String) {
    say!("ok    {}", indented(&text, 6));
}

fn warn(text: impl Display) {
    say!("note  {}", indented(&text.to_string(), 6));
}
