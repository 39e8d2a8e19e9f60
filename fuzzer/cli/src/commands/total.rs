//! `spanfuzz total`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use spanfuzz_agents::Agents;
use spanfuzz_executor::Runtime;
use spanfuzz_observation::Topics;

use crate::failure::{Failure, Outcome};
use crate::settings::Settings;
use crate::terminal::{count, say, tell};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the counts as JSON, by service
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(Arguments { json, settings }: Arguments) -> Outcome {
    let links = settings.with_config()?.links()?;
    if links.addresses.is_empty() {
        return Err(Failure::input("no agent is given\nGive --agent, such as --agent 127.0.0.1:7701."));
    }
    let totals = Runtime::new()?.block_on(totals(links))?;
    if totals.values().all(|&edges| edges == 0) {
        tell!("note: an agent counts only if its service was started with SPANFUZZ_TOTAL=1");
    }
    if json {
        say!("{}", serde_json::json!({ "edges": totals }));
    } else {
        totals.iter().for_each(|(service, &edges)| say!("{} in {service}", count(edges, "edge")));
    }
    Ok(ExitCode::SUCCESS)
}

async fn totals(
    links: spanfuzz_agents::Settings,
) -> Result<BTreeMap<String, usize>, spanfuzz_executor::Error> {
    let agents = Agents::dial(links).await?;
    let described = agents.describe(Topics { total: true, ..Topics::default() }).await;
    let mut totals: BTreeMap<_, _> = agents.peers().into_iter().map(|peer| (peer.service, 0)).collect();
    let edges = agents.edges().borrow();
    described
        .total
        .iter()
        .for_each(|&edge| *totals.entry(edges.name(edges.identity(edge).0).to_string()).or_default() += 1);
    Ok(totals)
}
