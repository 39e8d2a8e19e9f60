//! `spanfuzz doctor`: checks each part of a set-up on its own, so that one failure does not hide the next.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::process::ExitCode;

use spanfuzz_agents::{Agents, Peer};
use spanfuzz_executor::{Client, Execute, Executor, Runtime, Setup};
use spanfuzz_import::Options;
use spanfuzz_ir::Sequence;
use spanfuzz_ir::http::succeeded;

use crate::failure::{Failure, Outcome};
use crate::settings::Settings;
use crate::terminal::{count, indented, say};

/// How many seeds are sent.
const MAX_SEEDS: usize = 50;

/// What is sent when there are no seeds. Its host is not used.
const FRONT_PAGE: &[u8] = br#"{"log":{"entries":[{"request":{"method":"GET","url":"http://target/"}}]}}"#;

pub fn run(settings: Settings) -> Outcome {
    let mut settings = settings.with_config()?;
    let setup = settings.setup()?;
    let mut seeds = settings.load_seeds(&setup)?;
    settings.detect_base_path(&setup)?;
    for description in &settings.descriptions {
        seeds.extend(description.seeds(&seeds));
    }
    let mut checks = Checks::default();
    Runtime::new()?.block_on(checks.all(setup, &seeds))?;
    match checks.failed {
        0 => Ok(ExitCode::SUCCESS),
        failed => Err(Failure::unreachable(format!("{} failed", count(failed, "check")))),
    }
}

#[derive(Default)]
struct Checks {
    failed: usize,
}

/// What the requests of the check brought back.
#[derive(Default)]
struct Answers {
    statuses: Vec<u16>,
    incomplete: usize,
    /// Edge hits by service, for each service that reported a span.
    edges: BTreeMap<String, usize>,
}

impl Checks {
    async fn all(&mut self, mut setup: Setup, seeds: &[Sequence]) -> Result<(), Failure> {
        let mut is_up = true;
        for target in setup.targets() {
            let reached = Client::new(target.clone(), setup.timeout).reach().await;
            is_up &= self.check(reached.map(|()| format!("the target at {target} is up")));
        }
        let mut linked = Vec::new();
        for address in &setup.agents.addresses {
            let one = spanfuzz_agents::Settings { addresses: vec![address.clone()], ..setup.agents.clone() };
            match Agents::dial(one).await {
                Ok(agents) => {
                    agents.peers().iter().map(greeting).for_each(pass);
                    agents.take_news().iter().for_each(warn);
                    linked.push(address.clone());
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
        setup.agents.addresses = linked;
        let system = match Executor::unbounded(&setup).await {
            Ok(system) => system,
            Err(error) => {
                self.fail(error);
                return Ok(());
            }
        };

        // What there is to say of the links has been said above.
        system.agents().take_news();
        let front_page =
            spanfuzz_import::import_bytes("the front page", FRONT_PAGE, &Options { keep_all: true })?;
        let answers = send(&system, if seeds.is_empty() { &front_page.sequences } else { seeds }).await;
        system.take_news().iter().for_each(|trouble| self.fail(trouble));
        let services: BTreeMap<_, _> =
            system.agents().peers().into_iter().map(|peer| (peer.service.clone(), peer)).collect();
        services.values().for_each(|peer| self.tag(peer, &answers, !seeds.is_empty()));
        if answers.incomplete > 0 {
            self.fail(format!(
                "{} did not complete\nA service acknowledged a tag and did not report in time. Raise --trace-timeout.",
                count(answers.incomplete, "trace")
            ));
        }
        self.credentials(&answers.statuses, !seeds.is_empty());
        Ok(())
    }

    fn tag(&mut self, Peer { service, language, skipped, .. }: &Peer, answers: &Answers, has_seeds: bool) {
        match answers.edges.get(service) {
            Some(0) if has_seeds => self.fail(format!(
                "the tag arrives at {service}, but no instrumented code ran\n{}",
                if language == "java" {
                    "Name the application's packages in SPANFUZZ_INCLUDE."
                } else {
                    "Build it with `spanfuzz build`, and check SPANFUZZ_INCLUDE and SPANFUZZ_EXCLUDE."
                }
            )),
            Some(_) => pass(format!("the tag arrives at {service}")),
            None if !has_seeds && !answers.edges.is_empty() => {
                warn(format!("GET / does not lead to {service}\nGive --seeds with a request that does."));
            }
            None => self.fail(format!(
                "no tag arrives at {service}\n\
                 Give --seeds with a request that reaches it, and check that --url leads there. Every hop on the\n\
                 way must pass on the `baggage` header: give it an agent, or let it forward the header."
            )),
        }
        if *skipped > 0 {
            warn(format!("{service} runs {skipped} classes or files as they are, with no edges"));
        }
    }

    fn credentials(&mut self, statuses: &[u16], has_seeds: bool) {
        let denied = statuses.iter().filter(|status| matches!(status, 401 | 403)).count();
        let good = statuses.iter().filter(|&&status| succeeded(status)).count();
        let tally =
            format!("of {}, {good} succeeded and {denied} got 401 or 403", count(statuses.len(), "request"));
        if denied > 0 && denied >= good {
            self.fail(format!(
                "the credentials are not accepted: {tally}\n\
                 Recorded credentials are never replayed. Give live ones with --header, or in [auth] of spanfuzz.toml."
            ));
        } else if good == 0 && has_seeds {
            self.fail(format!(
                "no seed succeeds: {tally}\nCheck the path of --url; `spanfuzz trace` shows each answer."
            ));
        } else if good == 0 {
            warn("GET / does not succeed, so credentials are not checked\nGive --seeds.");
        } else {
            pass(format!("requests are accepted: {tally}"));
        }
    }

    fn check(&mut self, result: Result<String, impl Display>) -> bool {
        result.map(pass).map_err(|error| self.fail(error)).is_ok()
    }

    fn fail(&mut self, text: impl Display) {
        self.failed += 1;
        say!("FAIL  {}", indented(&text.to_string(), 6));
    }
}

async fn send(system: &Executor, seeds: &[Sequence]) -> Answers {
    let mut answers = Answers::default();
    for seed in seeds.iter().take(MAX_SEEDS) {
        for exchange in system.execute(seed).await.exchanges {
            answers.statuses.push(exchange.status());
            answers.incomplete += usize::from(!exchange.trace.is_complete());
            for span in &exchange.trace.spans {
                let service = system.agents().edges().borrow().name(span.service).to_string();
                *answers.edges.entry(service).or_default() += span.edges.len();
            }
        }
    }
    answers
}

fn greeting(Peer { service, language, address, edges, build, .. }: &Peer) -> String {
    let build = if build.is_empty() { String::new() } else { format!(" of build {}", build.escape_debug()) };
    format!(
        "the {language} agent of {service} answers at {address}, and knows {}{build}",
        count(*edges, "edge")
    )
}

fn pass(text: String) {
    say!("ok    {}", indented(&text, 6));
}

fn warn(text: impl Display) {
    say!("note  {}", indented(&text.to_string(), 6));
}
