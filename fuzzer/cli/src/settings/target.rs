//! The settings that say where requests go, and which of them may be sent.

use std::path::PathBuf;

use spanfuzz_protocols::Protocols;
use spanfuzz_transport::{Target, Tls};

use super::{ADDITIVE, Time};
use crate::failure::{Failure, require};

#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
pub struct TargetSettings {
    /// The URL to send requests to, such as http://127.0.0.1:8080; give one for each protocol (http, grpc, mqtt, bolt)
    #[arg(long)]
    pub url: Vec<String>,

    /// Replace the base path of an API description with this one; / removes it
    #[arg(long, value_name = "PATH")]
    pub base_path: Option<String>,

    /// Add this header to every request; its value may be ${VARIABLE}, and is never written to a file
    #[arg(long, short = 'H', value_name = "NAME: VALUE", group = ADDITIVE)]
    pub header: Vec<String>,

    /// Never send operations that match this operation pattern, such as 'DELETE /users/*' (see docs/patterns.md)
    #[arg(long, value_name = "PATTERN", group = ADDITIVE)]
    pub exclude: Vec<String>,

    /// Send only operations that match one of these patterns; --exclude takes precedence
    #[arg(long, value_name = "PATTERN")]
    pub include: Vec<String>,

    /// Also trust this certificate authority (PEM)
    #[arg(long, value_name = "FILE")]
    pub ca: Option<PathBuf>,

    /// Accept any TLS certificate
    #[arg(long)]
    pub insecure: bool,

    /// How long to wait for a response
    #[arg(long, value_name = "TIME", default_value = "5s")]
    pub timeout: Time,
}

impl TargetSettings {
    /// Returns at least one target, and at most one for each protocol. An HTTP target comes first.
    pub fn targets(&self, table: &Tls, protocols: &Protocols) -> Result<Vec<Target>, Failure> {
        require(
            !self.url.is_empty(),
            "no target is given\nGive --url, such as --url http://127.0.0.1:8080.",
        )?;
        let tls = Tls { cert: table.cert.clone(), key: table.key.clone(), ..self.trust(table) };
        let mut targets =
            self.url.iter().map(|url| protocols.target(url, &tls)).collect::<Result<Vec<_>, _>>()?;
        targets.sort_by_key(Target::protocol);
        if let Some(pair) = targets.windows(2).find(|pair| pair[0].protocol() == pair[1].protocol()) {
            return Err(Failure::input(format!(
                "--url is given twice for {}\nGive one URL for each protocol: that of the gateway in front of the services.",
                pair[0].protocol().name()
            )));
        }
        Ok(targets)
    }

    /// Returns the TLS settings for an origin other than the target's. They leave out the client certificate of the
    /// `[tls]` table, because it is a credential.
    pub fn trust(&self, table: &Tls) -> Tls {
        Tls {
            ca: self.ca.clone().or(table.ca.clone()),
            insecure: self.insecure || table.insecure,
            ..Tls::default()
        }
    }
}
