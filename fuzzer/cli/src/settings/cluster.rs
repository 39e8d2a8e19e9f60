//! The settings that name a campaign which several nodes share through a NATS server.

use std::path::PathBuf;

use spanfuzz_cluster::{BrokerAccess, BrokerSettings};

use crate::failure::Failure;
use crate::secrets;

pub const HEADING: &str = "Cluster";

#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct ClusterSettings {
    /// The NATS server through which nodes share a campaign, such as nats://127.0.0.1:4222. To log in, set
    /// SPANFUZZ_CLUSTER_USER and SPANFUZZ_CLUSTER_PASSWORD, or SPANFUZZ_CLUSTER_TOKEN
    #[arg(long, value_name = "URL")]
    pub cluster: Option<String>,

    /// The name of the shared campaign
    #[arg(long, value_name = "NAME")]
    pub campaign: Option<String>,

    /// Trust this certificate authority for the NATS server (PEM)
    #[arg(long, value_name = "FILE")]
    pub cluster_ca: Option<PathBuf>,

    /// Log in to the NATS server with a .creds file, an NKey seed, or a certificate and its key (PEM)
    #[arg(long, value_name = "FILE")]
    pub cluster_credentials: Option<PathBuf>,
}

impl ClusterSettings {
    /// Returns `None` if no cluster is given.
    pub fn access(&self) -> Result<Option<BrokerAccess>, Failure> {
        // The URL may hold a password or a token, which the NATS library's events could print.
        if let Some((login, _)) = self.cluster.as_deref().and_then(|url| url.rsplit_once('@')) {
            secrets::hide(login.rsplit([':', '/']).next().unwrap_or_default().as_bytes());
        }
        for name in ["SPANFUZZ_CLUSTER_PASSWORD", "SPANFUZZ_CLUSTER_TOKEN"] {
            secrets::hide(std::env::var(name).unwrap_or_default().as_bytes());
        }
        let given = BrokerSettings {
            cluster: self.cluster.clone(),
            campaign: self.campaign.clone(),
            ca: self.cluster_ca.clone(),
            credentials: self.cluster_credentials.clone(),
        };
        Ok(given.check()?)
    }
}
