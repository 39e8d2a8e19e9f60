//! The settings that decide what counts as a finding.

use std::sync::Arc;

use clap::Arg;
use spanfuzz_openapi::Description;
use spanfuzz_oracle::{Activation, Config, Oracles};
use spanfuzz_schema::SchemaCheck;

use super::Time;
use super::file::Tables;
use crate::Extensions;
use crate::failure::Failure;

#[derive(clap::Args)]
#[command(next_help_heading = "Findings")]
pub struct OracleSettings {
    /// Report a response that takes longer than this as a finding
    #[arg(long, value_name = "TIME")]
    pub max_response_time: Option<Time>,

    /// Turn on optional checks, which a correct service may also fail
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub check: Vec<String>,
}

impl OracleSettings {
    pub fn build(
        &self,
        tables: &Tables,
        descriptions: &[Arc<Description>],
        extensions: &Extensions,
    ) -> Result<Oracles, Failure> {
        let config = Config {
            max_response_time: self.max_response_time.map(|time| time.0),
            error_codes: tables.error_codes.clone(),
            silence: tables.silence.clone(),
            consistency: tables.consistency.clone(),
        };
        let mut oracles = registered(descriptions, extensions);
        oracles.configure(&config).map_err(Failure::input)?;
        oracles.enable_checks(&self.check, tables.auth.second.is_some()).map_err(Failure::input)?;
        Ok(oracles)
    }
}

/// Adds the names of the optional checks to the help of `--check`.
pub fn list_checks(flag: Arg, extensions: &Extensions) -> Arg {
    let names = registered(&[], extensions).names(Activation::OnRequest).join(", ");
    let help = format!("{}: {names}", flag.get_help().cloned().unwrap_or_default());
    flag.help(help)
}

fn registered(descriptions: &[Arc<Description>], extensions: &Extensions) -> Oracles {
    let mut oracles = extensions.oracles.clone();
    oracles.register(SchemaCheck::new(descriptions.to_vec()));
    oracles
}
