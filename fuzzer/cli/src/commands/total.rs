//! `spanfuzz total`: asks the agents how many edges all traffic has covered.

use std::collections::BTreeMap;
use std::process::ExitCode;

use spanfuzz_agents::Agents;
use spanfuzz_executor::Runtime;
use spanfuzz_observation::DescribeRequest;

use crate::Extensions;
use crate::failure::{Failure, Outcome};
use crate::settings::Flags;
use crate::terminal::{count, say, tell};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the counts as JSON, by service
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(Arguments { json, flags }: Arguments, extensions: &Extensions) -> Outcome {
    let settings = flags.load(extensions)?.agents.check()?;
    if settings.addresses.is_empty() {
        return Err(Failure::input("no agent is given\nGive --agent, such as --agent 127.0.0.1:7701."));
    }
    let totals = Runtime::new()?.block_on(totals(settings))?;
    if totals.values().all(|&edges| edges == 0) {
        tell!("note: an agent counts edges only if its service was started with SPANFUZZ_TOTAL=1");
    }
    if json {
        say!("{}", serde_json::json!({ "edges": totals }));
    } else {
        for (service, edges) in totals {
            say!("{} in {service}", count(edges, "edge"));
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn totals(
    settings: spanfuzz_agents::Settings,
) -> Result<BTreeMap<String, usize>, spanfuzz_executor::Error> {
    let agents = Agents::connect(settings).await?;
    let described = agents.describe(DescribeRequest { total: true, ..DescribeRequest::default() }).await;
    let mut totals: BTreeMap<_, _> = agents.peers().into_iter().map(|peer| (peer.service, 0)).collect();
    let edges = agents.edges().borrow();
    for &edge in &described.total {
        let (service, _) = edges.identity(edge);
        *totals.entry(edges.name(service).to_string()).or_default() += 1;
    }
    Ok(totals)
}
