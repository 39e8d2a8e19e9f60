//! The flags that name a campaign on a broker.

use std::path::PathBuf;

use spanfuzz_cluster::Given;
use spanfuzz_supervisor::Fleet;

use crate::failure::Failure;
use crate::settings::Settings;

/// For the commands that do not take a run's settings.
#[derive(clap::Args)]
pub struct Broker {
    /// The NATS server of a campaign of many boxes, such as nats://127.0.0.1:4222
    #[arg(long, value_name = "URL")]
    cluster: Option<String>,
    /// The name of that campaign
    #[arg(long, value_name = "NAME")]
    campaign: Option<String>,
    /// Trust this certificate authority for the NATS server (PEM)
    #[arg(long, value_name = "FILE")]
    cluster_ca: Option<PathBuf>,
    /// A NATS credentials file, an NKey seed, or a client certificate with its key (PEM)
    #[arg(long, value_name = "FILE")]
    cluster_credentials: Option<PathBuf>,
}

impl From<Broker> for Given {
    fn from(Broker { cluster, campaign, cluster_ca, cluster_credentials }: Broker) -> Self {
        Self { cluster, campaign, ca: cluster_ca, credentials: cluster_credentials }
    }
}

impl Settings {
    pub fn fleet(&self) -> Result<Option<Fleet>, Failure> {
        let given = Given {
            cluster: self.cluster.clone(),
            campaign: self.campaign.clone(),
            ca: self.cluster_ca.clone(),
            credentials: self.cluster_credentials.clone(),
        };
        Ok(given.check()?.map(Fleet::new).transpose()?)
    }
}
