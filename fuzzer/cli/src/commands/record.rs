//! `spanfuzz record`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use spanfuzz_cluster::{Access, Given};
use spanfuzz_grpc::Method;
use spanfuzz_ir::ProtocolId;
use spanfuzz_record::{MAX_BODY, Options, Recorder, Summary, grpc_relay};
use spanfuzz_transport::{Target, Tls};
use tokio::signal::unix::{SignalKind, signal};

use crate::broker::Broker;
use crate::failure::{Failure, Outcome};
use crate::terminal::{count, indented, tell};

const REFLECTION_PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// Where clients reach the recorder, as HOST:PORT
    #[arg(long, value_name = "ADDR")]
    listen: String,
    /// The service to forward to
    #[arg(long)]
    url: String,
    /// The recording; one that exists is added to
    #[arg(long, value_name = "FILE", required_unless_present = "cluster")]
    out: Option<PathBuf>,
    /// The share of users to record
    #[arg(long, value_name = "SHARE", default_value_t = 1.0)]
    sample: f64,
    /// A field, parameter, cookie or header to mask besides the credentials
    #[arg(long, value_name = "FIELD")]
    drop: Vec<String>,
    /// For gRPC: the service's .proto files or descriptor set, if it has no reflection
    #[arg(long, value_name = "PATH", num_args = 1..)]
    schema: Vec<PathBuf>,
    /// A private authority to trust, as PEM
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// A client certificate for the service, and its key, as PEM
    #[arg(long, value_name = "FILE")]
    cert: Option<PathBuf>,
    /// The key of --cert, if it has a file of its own
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// Accept any TLS certificate
    #[arg(long)]
    insecure: bool,
    #[command(flatten)]
    broker: Broker,
}

pub fn run(arguments: Arguments) -> Outcome {
    let Arguments { listen, url, out, sample, drop, schema, ca, cert, key, insecure, broker } = arguments;
    let campaign = Given::from(broker).check()?;
    campaign.as_ref().map(Access::probe).transpose()?;
    let places: Vec<_> = (out.iter().map(|file| file.display().to_string()))
        .chain(campaign.iter().map(|access| format!("the campaign {}", access.campaign())))
        .collect();
    let runtime = tokio::runtime::Runtime::new()?;
    let target = Target::new(&url, &Tls { ca, cert, key, insecure })?;
    let (scheme, relay) = match target.protocol() {
        ProtocolId::Grpc => {
            ("grpc", Some(grpc_relay(target.clone(), runtime.block_on(methods(&target, &schema))?)))
        }
        ProtocolId::Mqtt => ("mqtt", Some(spanfuzz_mqtt::relay(target.clone()))),
        ProtocolId::Bolt => ("bolt", Some(spanfuzz_bolt::relay(target.clone()))),
        _ => ("http", None),
    };
    let options = Options { listen, target: target.clone(), out, campaign, sample, drop, relay };
    let summary = runtime.block_on(async {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let warn = |text: &str| tell!("warning: {}", indented(text, 2));
        let recorder = Recorder::bind(options, warn).await.map_err(Failure::input)?;
        tell!("recording at {scheme}://{} for {target}; stop with Ctrl-C", recorder.address());
        let stop = async {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        };
        recorder.run(stop).await.map_err(Failure::input)
    })?;

    let Summary { recorded, unsampled, unreadable, lost, unpublished } = summary;
    tell!("wrote {} to {}", count(recorded, "request"), places.join(" and "));
    let unreadable_body = format!(
        "with a body over {} MiB, cut short, or in an unknown compression, serialisation or schema",
        MAX_BODY >> 20
    );
    let left_out = [
        (unsampled, "of users outside the sample"),
        (unreadable, &unreadable_body),
        (lost, "that came faster than they could be written"),
    ];
    for (number, why) in left_out.into_iter().filter(|(number, _)| *number > 0) {
        tell!("left out {} {why}", count(number, "request"));
    }
    if unpublished > 0 {
        return Err(Failure::unreachable(format!(
            "{} did not reach the broker",
            count(unpublished, "visit")
        )));
    }
    Ok(ExitCode::SUCCESS)
}

/// With no schema there are no names, and no credential could be told from other data.
async fn methods(target: &Target, schema: &[PathBuf]) -> Result<Vec<Method>, Failure> {
    if !schema.is_empty() {
        return Ok(spanfuzz_import::methods(schema)?);
    }
    match spanfuzz_grpc::reflect(target, &[], REFLECTION_PATIENCE).await {
        Ok(schema) => Ok(schema.methods().usable),
        Err(spanfuzz_grpc::Error::Target(error)) => Err(error.into()),
        Err(error) => Err(Failure::input(format!("{error}\nName them with --schema."))),
    }
}
