//! The settings of a run. Each is written once, as a flag and as a key of `spanfuzz.toml`.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Arg, Args};
use serde::Deserialize;
use spanfuzz_api::Corrections;
use spanfuzz_learn::Preset;
use spanfuzz_observation::Severity;
use spanfuzz_openapi::Description;
use spanfuzz_oracle::{Consistency, ErrorCode, Silence};
use spanfuzz_session::{Auth, Rule};
use spanfuzz_supervisor::{Cost, Coverage, Mutation, Part, Policy};
use spanfuzz_transport::Tls;

use crate::config::{self, Time, number, one_or_more};
use crate::failure::Failure;

const SYSTEM: &str = "The system";
const CAMPAIGN: &str = "The campaign";
const CARE: &str = "On a shared system";
const GATE: &str = "In CI";
const FLEET: &str = "On many boxes";
const RESEARCH: &str = "For comparing techniques";

#[derive(Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// Where requests go, such as http://127.0.0.1:8080; give one each for http, grpc, mqtt and bolt
    #[arg(long, help_heading = SYSTEM)]
    #[serde(deserialize_with = "one_or_more")]
    pub url: Vec<String>,

    /// Use this path in place of an API description's base path; / removes it
    #[arg(long, value_name = "PATH", help_heading = SYSTEM)]
    #[serde(alias = "base_path")]
    pub base_path: Option<String>,

    /// An agent to take coverage from, also as tls://HOST:PORT; a name stands for all its addresses. With none, the run
    /// is black-box
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', help_heading = SYSTEM)]
    #[serde(deserialize_with = "one_or_more")]
    pub agent: Vec<String>,

    /// The agents' token
    #[arg(long, env = "SPANFUZZ_TOKEN", hide_env_values = true, help_heading = SYSTEM)]
    pub token: Option<String>,

    /// Trust this certificate authority for agents at tls://HOST:PORT (PEM)
    #[arg(long, value_name = "FILE", help_heading = SYSTEM)]
    #[serde(alias = "agent_ca")]
    pub agent_ca: Option<PathBuf>,

    /// A header for every request, kept out of all files
    #[arg(long, short = 'H', value_name = "NAME: VALUE", help_heading = SYSTEM)]
    #[serde(deserialize_with = "one_or_more")]
    pub header: Vec<String>,

    /// Never send operations that match this glob, such as 'DELETE /users/*'
    #[arg(long, value_name = "PATTERN", help_heading = SYSTEM)]
    #[serde(deserialize_with = "one_or_more")]
    pub exclude: Vec<String>,

    /// Send only operations that match one of these globs; --exclude wins
    #[arg(long, value_name = "PATTERN", help_heading = SYSTEM)]
    #[serde(deserialize_with = "one_or_more")]
    pub include: Vec<String>,

    /// Trust this certificate authority too (PEM)
    #[arg(long, value_name = "FILE", help_heading = SYSTEM)]
    pub ca: Option<PathBuf>,

    /// Accept any TLS certificate
    #[arg(long, help_heading = SYSTEM)]
    pub insecure: bool,

    /// How long a request may take [default: 5s]
    #[arg(long, value_name = "TIME", help_heading = SYSTEM)]
    pub timeout: Option<Time>,

    /// How long after a response its reports may take, before the trace counts as incomplete [default: 2s]
    #[arg(long, value_name = "TIME", help_heading = SYSTEM)]
    #[serde(alias = "trace_timeout")]
    pub trace_timeout: Option<Time>,

    /// How long work that outlives a response still counts for it [default: 1s]
    #[arg(long, value_name = "TIME", help_heading = SYSTEM)]
    pub linger: Option<Time>,

    /// An answer that takes longer is a finding
    #[arg(long, value_name = "TIME", help_heading = SYSTEM)]
    #[serde(alias = "max_response_time")]
    pub max_response_time: Option<Time>,

    /// Turn on checks that a correct service may fail: use-after-delete, refused-write, wrong-parent, schema
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = SYSTEM)]
    #[serde(deserialize_with = "one_or_more")]
    pub check: Vec<String>,

    /// Read settings from this file [default: ./spanfuzz.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub config: Option<PathBuf>,

    /// Recorded traffic, API descriptions or schemas: files, folders, URLs, or - for standard input
    #[arg(long, value_name = "PATH", num_args = 1.., help_heading = CAMPAIGN)]
    #[serde(deserialize_with = "one_or_more")]
    pub seeds: Vec<PathBuf>,

    /// Take in the files of this folder as seeds, whenever they appear
    #[arg(long, value_name = "DIR", help_heading = CAMPAIGN)]
    pub watch: Option<PathBuf>,

    /// Where the corpus and the findings go [default: spanfuzz-out]
    #[arg(long, value_name = "DIR", help_heading = CAMPAIGN)]
    pub out: Option<PathBuf>,

    /// Stop after this long, such as 60s or 2h [default: run until Ctrl-C]
    #[arg(long, help_heading = CAMPAIGN)]
    pub time: Option<Time>,

    /// Stop after this many requests
    #[arg(long, value_name = "N", help_heading = CAMPAIGN)]
    #[serde(deserialize_with = "number")]
    pub requests: Option<u64>,

    /// Send at most this many requests a second, over all clients
    #[arg(long, value_name = "N", help_heading = CAMPAIGN)]
    #[serde(deserialize_with = "number")]
    pub rate: Option<f64>,

    /// How many clients fuzz, sharing one corpus [default: 1]
    #[arg(long, value_name = "N", help_heading = CAMPAIGN)]
    #[serde(deserialize_with = "number")]
    pub cores: Option<usize>,

    /// How many sequences each client sends at once [default: adapt to the service]
    #[arg(long, value_name = "N", help_heading = CAMPAIGN)]
    #[serde(alias = "in_flight", deserialize_with = "number")]
    pub in_flight: Option<u32>,

    /// Fix the random choices
    #[arg(long, value_name = "N", help_heading = CAMPAIGN)]
    #[serde(deserialize_with = "number")]
    pub seed: Option<u64>,

    /// A shell command that starts a dead service again [default: wait for it to come back]
    #[arg(long, value_name = "COMMAND", help_heading = CAMPAIGN)]
    pub restart: Option<String>,

    /// The size of the learned mutator's model [default: that of the stored one, or small]
    #[arg(long, value_name = "SIZE", help_heading = CAMPAIGN)]
    pub model: Option<Preset>,

    /// The share of one core that trains the model; at 0, a stored one is used as it is [default: 0.03]
    #[arg(long, value_name = "SHARE", help_heading = CAMPAIGN)]
    #[serde(alias = "train_share", deserialize_with = "number")]
    pub train_share: Option<f64>,

    /// Serve Prometheus metrics at this address
    #[arg(long, value_name = "HOST:PORT", help_heading = CAMPAIGN)]
    pub metrics: Option<String>,

    /// All data may be changed, also what the campaign did not create
    #[arg(long, help_heading = CARE)]
    pub disposable: bool,

    /// Send only reads
    #[arg(long, help_heading = CARE)]
    #[serde(alias = "read_only")]
    pub read_only: bool,

    /// Print what would be sent, and send nothing
    #[arg(long, help_heading = CARE)]
    #[serde(alias = "dry_run")]
    pub dry_run: bool,

    /// Never mutate the fields of this name; with a value, always send that
    #[arg(long, value_name = "NAME[=VALUE]", help_heading = CARE)]
    #[serde(deserialize_with = "one_or_more")]
    pub pin: Vec<String>,

    /// Delete the oldest objects that the campaign created once there are this many
    #[arg(long, value_name = "N", help_heading = CARE)]
    #[serde(alias = "max_objects", deserialize_with = "number")]
    pub max_objects: Option<usize>,

    /// A shell command that resets the system's data, run every --reset-every
    #[arg(long, value_name = "COMMAND", help_heading = CARE)]
    pub reset: Option<String>,

    /// How often --reset runs
    #[arg(long, value_name = "TIME", help_heading = CARE)]
    #[serde(alias = "reset_every")]
    pub reset_every: Option<Time>,

    /// Slow down, then pause, while this URL or path fails
    #[arg(long, value_name = "URL", help_heading = CARE)]
    pub health: Option<String>,

    /// Slow down, then pause, while the usual answer takes longer
    #[arg(long, value_name = "TIME", help_heading = CARE)]
    #[serde(alias = "max_latency")]
    pub max_latency: Option<Time>,

    /// The findings in this file are known, and do not fail the run
    #[arg(long, value_name = "FILE", help_heading = GATE)]
    pub baseline: Option<PathBuf>,

    /// Only findings of at least this severity fail the run: low, medium, high or critical [default: low]
    #[arg(long, value_name = "SEVERITY", help_heading = GATE)]
    #[serde(alias = "fail_on")]
    pub fail_on: Option<Severity>,

    /// Fail the run unless this share of the operations has succeeded [alone: 80%]
    #[arg(long, value_name = "SHARE", num_args = 0..=1, default_missing_value = "80%", help_heading = GATE)]
    #[serde(alias = "require_success", deserialize_with = "number")]
    pub require_success: Option<String>,

    /// Share the campaign with other boxes through this NATS server, such as nats://127.0.0.1:4222.
    /// SPANFUZZ_CLUSTER_USER and _PASSWORD, or _TOKEN, log in
    #[arg(long, value_name = "URL", help_heading = FLEET)]
    pub cluster: Option<String>,

    /// The name of the shared campaign
    #[arg(long, value_name = "NAME", help_heading = FLEET)]
    pub campaign: Option<String>,

    /// Trust this certificate authority for the NATS server (PEM)
    #[arg(long, value_name = "FILE", help_heading = FLEET)]
    #[serde(alias = "cluster_ca")]
    pub cluster_ca: Option<PathBuf>,

    /// Log in to the NATS server with a .creds file, an NKey seed, or a certificate and its key (PEM)
    #[arg(long, value_name = "FILE", help_heading = FLEET)]
    #[serde(alias = "cluster_credentials")]
    pub cluster_credentials: Option<PathBuf>,

    /// How seeds and tasks are drawn [default: exp3]
    #[arg(long, value_name = "NAME", help_heading = RESEARCH)]
    pub scheduler: Option<Policy>,

    /// Take no coverage from the agents, even if the file names some
    #[arg(long, help_heading = RESEARCH)]
    #[serde(alias = "black_box")]
    pub black_box: bool,

    /// What counts as coverage [default: edge]
    #[arg(long, value_name = "KIND", help_heading = RESEARCH)]
    pub coverage: Option<Coverage>,

    /// At which level requests are mutated [default: all]
    #[arg(long, value_name = "LEVEL", help_heading = RESEARCH)]
    pub mutation: Option<Mutation>,

    /// What a round's gain is charged for [default: all]
    #[arg(long, value_name = "WHAT", help_heading = RESEARCH)]
    pub cost: Option<Cost>,

    /// Turn parts of the fuzzer off
    #[arg(long, value_name = "PART", value_delimiter = ',', help_heading = RESEARCH)]
    pub without: Vec<Part>,

    #[arg(skip)]
    #[serde(alias = "error_codes")]
    pub error_codes: Vec<ErrorCode>,
    #[arg(skip)]
    pub silence: Vec<Silence>,
    #[arg(skip)]
    pub consistency: Vec<Consistency>,
    #[arg(skip)]
    pub api: Corrections,
    #[arg(skip)]
    pub tls: Tls,
    #[arg(skip)]
    pub auth: Auth,
    #[arg(skip)]
    pub rules: Vec<Rule>,
    /// The folder of the file that these came from.
    #[arg(skip)]
    #[serde(skip)]
    pub folder: PathBuf,
    /// The API descriptions among the seeds, once those are loaded.
    #[arg(skip)]
    #[serde(skip)]
    pub descriptions: Vec<Arc<Description>>,
}

/// Commands that only send a few requests accept a run's flags, so that one line serves both, but do not list them.
pub fn without_campaign_flags(flag: Arg) -> Arg {
    let hidden = matches!(flag.get_help_heading(), Some(CAMPAIGN | CARE | GATE | FLEET | RESEARCH));
    flag.hide(hidden)
}

impl Settings {
    /// Fills in from the configuration file. A flag wins over a key, but exclusions, pins and headers add up.
    pub fn with_config(self) -> Result<Self, Failure> {
        fn either<T>(flags: Vec<T>, keys: Vec<T>) -> Vec<T> {
            if flags.is_empty() { keys } else { flags }
        }
        let file = config::read(self.config.as_deref())?;
        Ok(Self {
            url: either(self.url, file.url),
            base_path: self.base_path.or(file.base_path),
            agent: if self.black_box || file.black_box { Vec::new() } else { either(self.agent, file.agent) },
            token: self.token.or(file.token),
            header: [file.header, self.header].concat(),
            exclude: [file.exclude, self.exclude].concat(),
            ca: self.ca.or(file.ca),
            insecure: self.insecure || file.insecure,
            timeout: self.timeout.or(file.timeout),
            trace_timeout: self.trace_timeout.or(file.trace_timeout),
            linger: self.linger.or(file.linger),
            check: either(self.check, file.check),
            max_response_time: self.max_response_time.or(file.max_response_time),
            restart: self.restart.or(file.restart),
            seeds: either(self.seeds, file.seeds),
            watch: self.watch.or(file.watch),
            out: self.out.or(file.out),
            time: self.time.or(file.time),
            requests: self.requests.or(file.requests),
            rate: self.rate.or(file.rate),
            cores: self.cores.or(file.cores),
            in_flight: self.in_flight.or(file.in_flight),
            seed: self.seed.or(file.seed),
            model: self.model.or(file.model),
            train_share: self.train_share.or(file.train_share),
            scheduler: self.scheduler.or(file.scheduler),
            coverage: self.coverage.or(file.coverage),
            mutation: self.mutation.or(file.mutation),
            cost: self.cost.or(file.cost),
            without: either(self.without, file.without),
            agent_ca: self.agent_ca.or(file.agent_ca),
            include: either(self.include, file.include),
            metrics: self.metrics.or(file.metrics),
            disposable: self.disposable || file.disposable,
            read_only: self.read_only || file.read_only,
            dry_run: self.dry_run || file.dry_run,
            pin: [file.pin, self.pin].concat(),
            max_objects: self.max_objects.or(file.max_objects),
            reset: self.reset.or(file.reset),
            reset_every: self.reset_every.or(file.reset_every),
            health: self.health.or(file.health),
            max_latency: self.max_latency.or(file.max_latency),
            baseline: self.baseline.or(file.baseline),
            fail_on: self.fail_on.or(file.fail_on),
            require_success: self.require_success.or(file.require_success),
            cluster: self.cluster.or(file.cluster),
            campaign: self.campaign.or(file.campaign),
            cluster_ca: self.cluster_ca.or(file.cluster_ca),
            cluster_credentials: self.cluster_credentials.or(file.cluster_credentials),
            config: self.config,
            ..file
        })
    }
}
