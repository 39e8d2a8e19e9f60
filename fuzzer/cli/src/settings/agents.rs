//! The settings for the agents that report coverage from inside the services.

use std::path::PathBuf;
use std::time::Duration;

use super::Time;
use crate::failure::{Failure, require};
use crate::secrets;

const MAX_TOKEN: usize = 2048;
const MAX_LINGER: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(next_help_heading = "Agents")]
pub struct AgentSettings {
    /// An agent to take coverage from, as HOST:PORT or tls://HOST:PORT; a host name stands for all of its addresses.
    /// Without an agent, the run is black-box
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
    pub agent: Vec<String>,

    /// The token that the agents require
    #[arg(long, env = "SPANFUZZ_TOKEN", hide_env_values = true)]
    pub token: Option<String>,

    /// Trust this certificate authority for agents at tls://HOST:PORT (PEM)
    #[arg(long, value_name = "FILE")]
    pub agent_ca: Option<PathBuf>,

    /// How long to wait for the agents' reports after a response, before the trace counts as incomplete
    #[arg(long, value_name = "TIME", default_value = "2s")]
    pub trace_timeout: Time,

    /// For how long after a response the service's background work is still attributed to the request
    #[arg(long, value_name = "TIME", default_value = "1s")]
    pub linger: Time,
}

impl AgentSettings {
    pub fn check(&self) -> Result<spanfuzz_agents::Settings, Failure> {
        let token = self.token.clone().unwrap_or_default();
        require(self.linger.0 <= MAX_LINGER, format!("--linger must be at most {}s", MAX_LINGER.as_secs()))?;
        require(token.len() <= MAX_TOKEN, format!("the agents' token must be at most {MAX_TOKEN} bytes"))?;
        secrets::hide(token.as_bytes());
        Ok(spanfuzz_agents::Settings {
            addresses: self.agent.clone(),
            token,
            deadline: self.trace_timeout.0,
            linger: self.linger.0,
            ca: self.agent_ca.clone(),
        })
    }
}
