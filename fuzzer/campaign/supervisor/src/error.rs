//! Why a campaign cannot start or go on.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Connect(#[from] spanfuzz_executor::Error),
    #[error(transparent)]
    Out(#[from] spanfuzz_store::Error),
    #[error(transparent)]
    Task(spanfuzz_engine::TaskError),
    #[error("unknown scheduler `{name}`: expected one of {known}")]
    UnknownPolicy { name: String, known: String },
    #[error(
        "the scheduler failed: {0}\nCorrect its implementation of `Policy`, or choose another --scheduler."
    )]
    Policy(#[from] spanfuzz_engine::PolicyError),
    #[error(
        "there is nothing to fuzz\nGive --seeds with recorded traffic or an API description, or the --out of a campaign to resume."
    )]
    NoSeeds,
    #[error(
        "no seed could be sent\n\
         Each was excluded, withheld or skipped by a rule, or it timed out. --dry-run shows which."
    )]
    NothingSent,
    #[error(
        "the seeds reached no instrumented code\n\
         The agents are connected, but report no edge. `spanfuzz doctor`, with the same flags, says why."
    )]
    NoCoverage,
    #[error(
        "an agent fell silent: the reports on {incomplete} requests never arrived, so their faults went unseen\n\
         Check that every service on the way has an --agent, and the network between them, or raise --trace-timeout."
    )]
    SilentAgent { incomplete: u64 },
    #[error(transparent)]
    Broker(#[from] spanfuzz_cluster::Error),
    #[error("the broker at {broker} has no campaign {campaign}\nGive the --campaign of a run.")]
    NoCampaign { broker: String, campaign: String },
    #[error(
        "cannot create the shared memory through which the fuzzer's processes talk: {0}\n\
         Allow System V shared memory (shmget) in this sandbox, or raise kernel.shmmni, kernel.shmmax and kernel.shmall."
    )]
    SharedMemory(std::io::Error),
    /// A client's error, which reaches the launcher as text.
    #[error("{message}")]
    Client { message: String, unreachable: bool },
    #[error("the engine failed: {0}")]
    LibAfl(#[from] libafl_bolts::Error),
    #[error("the engine failed: {0}")]
    System(#[from] std::io::Error),
}

impl Error {
    /// Whether the cause lies with the target or its agents, and not with the user's input.
    pub fn is_unreachable(&self) -> bool {
        match self {
            Self::Connect(error) => error.is_unreachable(),
            Self::Broker(error) => error.is_unreachable(),
            Self::Client { unreachable, .. } => *unreachable,
            Self::NoCoverage | Self::SilentAgent { .. } => true,
            Self::Out(_)
            | Self::Task(_)
            | Self::UnknownPolicy { .. }
            | Self::Policy(_)
            | Self::NoSeeds
            | Self::NothingSent
            | Self::NoCampaign { .. }
            | Self::SharedMemory(_)
            | Self::LibAfl(_)
            | Self::System(_) => false,
        }
    }
}
