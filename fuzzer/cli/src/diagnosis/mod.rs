//! The checks of `spanfuzz doctor`. Each part of a set-up is checked on its own, so that one failure does not hide the next.

mod undoable;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use spanfuzz_agents::frame::GapKind;
use spanfuzz_agents::{Agents, Peer};
use spanfuzz_executor::{Client, Execute, Executor, Setup};
use spanfuzz_import::Options;
use spanfuzz_ir::http::{Request, succeeded};
use spanfuzz_ir::{ProtocolId, Sequence};
use spanfuzz_session::{Context, Session};

use self::undoable::undoable_steps;
use crate::failure::Failure;
use crate::terminal::{count, indented, say};
use crate::visit::Visit;

/// At most this many seeds are sent.
const MAX_SEEDS: usize = 50;

/// The request that is sent when there are no seeds. Its host is ignored.
const FRONT_PAGE: &[u8] = br#"{"log":{"entries":[{"request":{"method":"GET","url":"http://target/"}}]}}"#;

/// Prints the result of each check, and returns how many failed.
pub async fn run(visit: &Visit, seeds: &[Sequence]) -> Result<usize, Failure> {
    let mut checks = Checks::default();
    checks.check_all(visit, seeds).await?;
    Ok(checks.failed)
}

#[derive(Default)]
struct Checks {
    failed: usize,
    /// The problems with sending a step that have been printed. Each may occur for many steps.
    problems: BTreeSet<String>,
}

/// The results of sending the seeds.
#[derive(Default)]
struct Results {
    statuses: Vec<u16>,
    incomplete: usize,
    /// How many steps were left out or withheld for safety.
    held_back: usize,
    /// Edge hits by service, for each service that reported a span.
    edges: BTreeMap<String, usize>,
}

impl Checks {
    async fn check_all(&mut self, visit: &Visit, seeds: &[Sequence]) -> Result<(), Failure> {
        let mut setup = visit.setup.clone();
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
        executor.agents().health().await;
        let mut results = self.send_seeds(&executor, &setup, seeds).await;
        let has_sent_seeds = !results.statuses.is_empty();
        if !has_sent_seeds && (seeds.is_empty() || setup.target.protocol() == ProtocolId::Http) {
            let options = Options { keep_all: true };
            for front_page in spanfuzz_import::import_bytes("the front page", FRONT_PAGE, &options)?.sequences
            {
                self.send(&executor, &front_page, &mut results).await;
            }
        }
        let services: BTreeMap<_, _> =
            executor.agents().peers().into_iter().map(|peer| (peer.service.clone(), peer)).collect();
        for peer in services.values() {
            self.check_tag(peer, &results, has_sent_seeds);
        }
        self.check_attribution(executor.agents()).await;
        if results.incomplete > 0 {
            self.fail(format!(
                "{} did not complete\nA service acknowledged a tag, but its report did not arrive in time. Increase --trace-timeout.",
                count(results.incomplete, "trace")
            ));
        }
        if has_sent_seeds || seeds.is_empty() {
            self.check_credentials(&results.statuses, has_sent_seeds);
        } else {
            warn("no seed was sent, so credentials are not checked\nGive --seeds with a read.");
        }
        visit.finish(executor).await;
        self.check_rules(&setup, seeds).await;
        Ok(())
    }

    /// Unless the system is disposable, this leaves out the writes that deleting the created objects would not undo.
    async fn send_seeds(&mut self, executor: &Executor, setup: &Setup, seeds: &[Sequence]) -> Results {
        let mut results = Results::default();
        let mut sent = 0;
        for seed in seeds {
            let chosen = if setup.safety.disposable {
                seed.clone()
            } else {
                undoable_steps(seed, &setup.safety.model)
            };
            results.held_back += seed.steps.len() - chosen.steps.len();
            if !chosen.steps.is_empty() {
                self.send(executor, &chosen, &mut results).await;
                sent += 1;
            }
            if sent == MAX_SEEDS {
                break;
            }
        }
        if results.held_back > 0 {
            warn(format!(
                "left out {} that could make a lasting change\nGive --disposable to send those too.",
                count(results.held_back, "request")
            ));
        }
        results
    }

    async fn send(&mut self, executor: &Executor, sequence: &Sequence, results: &mut Results) {
        for exchange in executor.execute(sequence).await.exchanges {
            results.statuses.push(exchange.status());
            results.incomplete += usize::from(!exchange.trace.is_complete());
            for span in &exchange.trace.spans {
                let service = executor.agents().edges().borrow().name(span.service).to_string();
                *results.edges.entry(service).or_default() += span.edges.len();
            }
        }
        // A withheld step shows the guard at work, and is no fault of the set-up.
        let withheld = executor.take_counts().withheld;
        results.held_back += withheld.values().sum::<u64>() as usize;
        for notice in executor.take_notices() {
            if withheld.keys().any(|reason| reason.notice() == Some(&notice)) {
                warn(notice);
            } else if self.problems.insert(notice.clone()) {
                self.fail(notice);
            }
        }
    }

    /// Runs the rules on the seeds that begin with a write, since those may not have been sent. A later step may need
    /// values that a rule has saved from a response.
    async fn check_rules(&mut self, setup: &Setup, seeds: &[Sequence]) {
        if setup.session.rules.is_empty() || setup.safety.disposable {
            return;
        }
        // The executor has already reported any error in the settings or the login.
        let Ok(session) = Session::new(&setup.session, setup.target.url(), setup.target.tls().clone()) else {
            return;
        };
        if session.log_in().await.is_err() {
            return;
        }
        let first_steps = seeds.iter().filter_map(|seed| seed.steps.first());
        for step in
            first_steps.filter(|step| !step.is_read() && !setup.never_sends(&step.operation)).take(MAX_SEEDS)
        {
            let mut request = Request::from_tree(&step.request);
            if let Err(error) = session.before(&mut Context::default(), step, &mut request).await
                && !error.is_skip()
            {
                let problem = format!("{} was not sent: {error}", step.operation);
                if self.problems.insert(problem.clone()) {
                    self.fail(problem);
                }
                return;
            }
        }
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
            None if results.held_back > 0 && (results.statuses.is_empty() || !results.edges.is_empty()) => {
                warn(format!(
                    "no request that is safe to send reaches {service}\nGive --seeds with a read that does, or --disposable."
                ));
            }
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

    /// A service may have a server that nobody fuzzes, or a pool that only does chores, so those gaps are notes.
    async fn check_attribution(&mut self, agents: &Agents) {
        let health = agents.health().await;
        for gap in health.missing_hooks().chain(&agents.lost_work(&health).await) {
            match gap.kind {
                GapKind::FailedPatch => self.fail(gap),
                GapKind::LostWork | GapKind::NoHook => warn(gap),
            }
        }
    }

    fn check_credentials(&mut self, statuses: &[u16], has_seeds: bool) {
        let denied = statuses.iter().filter(|status| matches!(status, 401 | 403)).count();
        let good = statuses.iter().filter(|&&status| succeeded(status)).count();
        let sent = count(statuses.len(), "request");
        let counts =
            format!("of {sent}, {good} succeeded and {denied} got 401, 403 or a redirect to the login page");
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
