//! `spanfuzz record`: runs a recording proxy until it is interrupted.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use spanfuzz_ir::ProtocolId;
use spanfuzz_proto::Method;
use spanfuzz_record::{Config, MAX_BODY, Recorder, Summary};
use spanfuzz_transport::{Target, Tls};
use tokio::signal::unix::{SignalKind, signal};

use crate::failure::{Failure, Outcome};
use crate::settings::ClusterSettings;
use crate::terminal::{count, indented, tell};
use crate::{Extensions, nats_sink};

const REFLECTION_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// The address at which clients connect to the recorder
    #[arg(long, value_name = "HOST:PORT")]
    listen: String,
    /// The URL of the service to forward requests to
    #[arg(long)]
    url: String,
    /// The file to record to; an existing recording is appended to
    #[arg(long, value_name = "FILE", required_unless_present = "cluster")]
    out: Option<PathBuf>,
    /// The share of users to record
    #[arg(long, value_name = "SHARE", default_value_t = 1.0)]
    sample: f64,
    /// A field, parameter, cookie or header to mask in addition to the credentials
    #[arg(long, value_name = "FIELD")]
    drop: Vec<String>,
    /// For gRPC: the service's .proto files or descriptor set, if it has no reflection
    #[arg(long, value_name = "PATH", num_args = 1..)]
    schema: Vec<PathBuf>,
    /// Also trust this certificate authority (PEM)
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// A client certificate to present to the service, with its key (PEM)
    #[arg(long, value_name = "FILE")]
    cert: Option<PathBuf>,
    /// The key of --cert, if it is in a separate file
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// Accept any TLS certificate
    #[arg(long)]
    insecure: bool,
    #[command(flatten)]
    cluster: ClusterSettings,
}

pub fn run(arguments: Arguments, extensions: &Extensions) -> Outcome {
    let Arguments { listen, url, out, sample, drop, schema, ca, cert, key, insecure, cluster } = arguments;
    let mut destinations: Vec<String> = out.iter().map(|file| file.display().to_string()).collect();
    let mut sink = None;
    if let Some(access) = cluster.access()? {
        sink = Some(nats_sink::connect(&access)?);
        destinations.push(format!("the campaign {}", access.campaign()));
    }
    let runtime = tokio::runtime::Runtime::new()?;
    let target = extensions.protocols.target(&url, &Tls { ca, cert, key, insecure })?;
    let is_grpc = target.protocol() == ProtocolId::Grpc;
    let methods = if is_grpc { runtime.block_on(grpc_methods(&target, &schema))? } else { Vec::new() };
    let config = Config { listen, target: target.clone(), out, sink, sample, drop, methods };
    let summary = runtime.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let warn = |text: &str| tell!("warning: {}", indented(text, 2));
        let recorder = Recorder::new(config, warn).await.map_err(Failure::input)?;
        tell!(
            "recording at {}://{} for {target}; stop with Ctrl-C",
            target.protocol().name(),
            recorder.address()
        );
        let stop = async {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        };
        recorder.run(stop).await.map_err(Failure::input)
    })?;

    let Summary { recorded, unsampled, unreadable, lost, unpublished } = summary;
    tell!("wrote {} to {}", count(recorded, "request"), destinations.join(" and "));
    let unreadable_body = format!(
        "with a body over {} MiB, truncated, or in an unknown compression, serialisation or schema",
        MAX_BODY >> 20
    );
    let left_out = [
        (unsampled, "from users outside the sample"),
        (unreadable, &unreadable_body),
        (lost, "that arrived faster than they could be written"),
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

/// Returns the methods of a gRPC target. Without field names, the recorder could not recognise credentials.
async fn grpc_methods(target: &Target, schema: &[PathBuf]) -> Result<Vec<Method>, Failure> {
    if !schema.is_empty() {
        return Ok(spanfuzz_import::methods(schema)?);
    }
    match spanfuzz_grpc::reflect(target, &[], REFLECTION_TIMEOUT).await {
        Ok(schema) => Ok(schema.methods().usable),
        Err(spanfuzz_grpc::Error::Target(error)) => Err(error.into()),
        Err(error) => Err(Failure::input(format!("{error}\nName them with --schema."))),
    }
}
