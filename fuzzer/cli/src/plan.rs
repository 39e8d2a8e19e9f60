//! Checks the settings, and makes of them what the libraries take.

use std::path::PathBuf;
use std::time::Duration;

use spanfuzz_executor::pace::{Health, Pace};
use spanfuzz_executor::{Exclusions, Runtime, Setup};
use spanfuzz_import::{Import, Options};
use spanfuzz_ir::{ProtocolId, Sequence};
use spanfuzz_oracle::{Checks, Oracles};
use spanfuzz_supervisor::{Coverage, MAX_CLIENTS, Mutation, Part, Plan, Strategy};
use spanfuzz_transport::{Target, Tls};

use crate::config::Time;
use crate::failure::Failure;
use crate::settings::Settings;
use crate::sources::{self, Access};
use crate::terminal::{indented, tell};

const MAX_IN_FLIGHT: u32 = 4096;
const MAX_ADVICE: usize = 4;
const MAX_TOKEN: usize = 2048;
const MAX_LINGER: Duration = Duration::from_secs(60);

impl Settings {
    pub fn setup(&self) -> Result<Setup, Failure> {
        let tls = Tls { cert: self.tls.cert.clone(), key: self.tls.key.clone(), ..self.trust() };
        let mut targets = self.url.iter().map(|url| Target::new(url, &tls)).collect::<Result<Vec<_>, _>>()?;
        targets.sort_by_key(Target::protocol);
        require(
            !targets.is_empty(),
            "no target is given\nGive --url, such as --url http://127.0.0.1:8080.".into(),
        )?;
        if let Some(twins) = targets.windows(2).find(|pair| pair[0].protocol() == pair[1].protocol()) {
            return Err(Failure::input(format!(
                "--url is given twice for {}\nGive the one address in front of the services.",
                twins[0].protocol().name()
            )));
        }
        let (timeout, window) = (seconds(self.timeout, 5), self.in_flight.unwrap_or(32));
        require(
            (1..=MAX_IN_FLIGHT).contains(&window),
            format!("--in-flight must be from 1 to {MAX_IN_FLIGHT}"),
        )?;
        require(!timeout.is_zero(), "--timeout must be over 0".into())?;
        Ok(Setup {
            target: targets.remove(0),
            agents: self.links()?,
            session: spanfuzz_session::Config {
                auth: self.auth.clone(),
                rules: self.rules.clone(),
                headers: self.header.clone(),
                folder: self.folder.clone(),
            },
            exclusions: Exclusions::new(&self.exclude)?.including(&self.include)?,
            safety: self.safety()?,
            window,
            timeout,
            other_targets: targets,
            payloads: self.oracles()?.wants_payloads(),
            // A checker judges a run by what that run alone has done to its objects.
            pools: self.oracles()?.checks().on().is_empty(),
            blocks: self.coverage == Some(Coverage::Block),
        })
    }

    pub fn links(&self) -> Result<spanfuzz_agents::Settings, Failure> {
        let (token, linger) = (self.token.clone().unwrap_or_default(), seconds(self.linger, 1));
        require(linger <= MAX_LINGER, format!("--linger must be at most {}s", MAX_LINGER.as_secs()))?;
        require(token.len() <= MAX_TOKEN, format!("the agents' token must be at most {MAX_TOKEN} bytes"))?;
        let deadline = seconds(self.trace_timeout, 2);
        let addresses = self.agent.clone();
        Ok(spanfuzz_agents::Settings { addresses, token, deadline, linger, ca: self.agent_ca.clone() })
    }

    pub fn oracles(&self) -> Result<Oracles, Failure> {
        let config = spanfuzz_oracle::Config {
            max_response_time: self.max_response_time.map(|time| time.0),
            error_codes: self.error_codes.clone(),
            silence: self.silence.clone(),
            consistency: self.consistency.clone(),
        };
        let checks = Checks::named(&self.check, self.auth.second.is_some()).map_err(Failure::input)?;
        Ok(Oracles::new(&config)
            .map_err(Failure::input)?
            .with_checks(checks.against(self.descriptions.clone())))
    }

    /// The seeds of --seeds. A gRPC target for which they hold none is asked for its schema.
    /// API descriptions give their seeds only when the run explores them.
    pub fn load_seeds(&mut self, setup: &Setup) -> Result<Vec<Sequence>, Failure> {
        let access =
            Access { tls: self.trust(), credentials: setup.session.clone(), target: Some(&setup.target) };
        let Import { sequences: mut seeds, descriptions, .. } =
            sources::read(&self.seeds, &access, &Options::default())?;
        self.descriptions = descriptions;
        crate::base_path::set(&mut self.descriptions, self.base_path.as_deref())?;
        self.advise_on_credentials();
        let has_calls =
            seeds.iter().flat_map(|seed| &seed.steps).any(|step| step.protocol == ProtocolId::Grpc);
        if let Some(target) =
            setup.targets().find(|target| target.protocol() == ProtocolId::Grpc && !has_calls)
        {
            match Runtime::new()?.block_on(spanfuzz_executor::reflect(setup, target)) {
                Ok(reflected) => seeds.extend(reflected),
                Err(error)
                    if seeds.is_empty()
                        && self.descriptions.is_empty()
                        && self.cluster.is_none()
                        && !spanfuzz_supervisor::has_corpus(&self.out()) =>
                {
                    return Err(error.into());
                }
                Err(error) => tell!("warning: {}", indented(&error.to_string(), 2)),
            }
        }
        Ok(seeds)
    }

    pub fn has_credentials(&self) -> bool {
        !self.auth.is_empty() || !self.header.is_empty() || !self.rules.is_empty()
    }

    fn advise_on_credentials(&self) {
        let asked = self.descriptions.iter().flat_map(|description| description.credentials());
        let ways: Vec<String> = asked.take(MAX_ADVICE).map(|credential| credential.advice()).collect();
        if !self.has_credentials() && !ways.is_empty() {
            tell!(
                "warning: the API description asks for credentials, and none are given\n  Give {}.",
                ways.join(", or ")
            );
        }
    }

    fn pace(&self, setup: &Setup) -> Result<Pace, Failure> {
        let max_latency = self.max_latency.map(|time| time.0);
        require(max_latency != Some(Duration::ZERO), "--max-latency must be over 0".into())?;
        let health = self.health.as_ref().map(|address| Health::new(address, setup, &self.trust()));
        let health = health.transpose().map_err(Failure::input)?;
        Ok(Pace { adapts: self.in_flight.is_none(), health, max_latency, is_careful: !self.disposable })
    }

    /// For an origin other than the target's. A client certificate is a credential, so it is left out.
    fn trust(&self) -> Tls {
        let (ca, insecure) = (self.ca.clone().or(self.tls.ca.clone()), self.insecure || self.tls.insecure);
        Tls { ca, insecure, ..Tls::default() }
    }

    pub fn rate(&self) -> Result<Option<f64>, Failure> {
        let is_valid = self.rate.is_none_or(|rate| rate >= 0.01);
        require(is_valid, "--rate must be at least 0.01".into()).map(|()| self.rate)
    }

    pub fn out(&self) -> PathBuf {
        self.out.clone().unwrap_or("spanfuzz-out".into())
    }

    pub fn plan(&self, mut setup: Setup, mut seeds: Vec<Sequence>) -> Result<Plan, Failure> {
        let clients = self.cores.unwrap_or(1);
        require((1..=MAX_CLIENTS).contains(&clients), format!("--cores must be from 1 to {MAX_CLIENTS}"))?;
        require(
            self.train_share.is_none_or(|share| share == 0.0 || (0.01..=1.0).contains(&share)),
            "--train-share must be from 0.01 to 1, or 0 for no training".into(),
        )?;
        require(
            self.mutation != Some(Mutation::Learned) || !self.without.contains(&Part::Learned),
            "--mutation learned needs what --without learned turns off\nGive only one of them.".into(),
        )?;
        if let Some(folder) = &self.watch {
            require(folder.is_dir(), format!("cannot watch {}: it is not a folder", folder.display()))?;
        }
        let oracles = self.oracles()?;
        require(
            !oracles.checks().lack_a_description(),
            "the check `schema` needs an API description\nGive one in --seeds.".into(),
        )?;
        setup.safety = self.campaign_safety(&setup, &mut seeds)?;
        Ok(Plan {
            pace: self.pace(&setup)?,
            metrics: self.metrics.clone(),
            setup,
            seeds,
            descriptions: self.descriptions.clone(),
            watch: self.watch.clone(),
            out: self.out(),
            fleet: self.fleet()?,
            clients,
            time: self.time.map(|time| time.0),
            requests: self.requests,
            rate: self.rate()?,
            seed: self.seed.unwrap_or_else(|| fastrand::u32(..).into()),
            oracles,
            restart: self.restart.clone(),
            strategy: Strategy {
                policy: self.scheduler.unwrap_or_default(),
                mutation: self.mutation.unwrap_or_default(),
                cost: self.cost.unwrap_or_default(),
                without: self.without.clone(),
                model: self.model,
                train_share: self.train_share,
            },
        })
    }
}

fn seconds(given: Option<Time>, default: u64) -> Duration {
    given.map_or(Duration::from_secs(default), |time| time.0)
}

fn require(holds: bool, otherwise: String) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure::input(otherwise)) }
}
