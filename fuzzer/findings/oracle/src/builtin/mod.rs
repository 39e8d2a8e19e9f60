//! The built-in oracles. To add one, put its file beside this one and register it below.

mod consistency;
mod failure;
mod refused_write;
mod second_user;
mod use_after_delete;
mod wrong_parent;

pub use consistency::{Proposal, propose};

use crate::{Config, Error, Oracles};

/// The faults of one step are reported in this order.
pub(crate) fn register(oracles: &mut Oracles) {
    oracles.register(failure::Failures::default());
    oracles.register(consistency::ConsistencyRules::default());
    oracles.register(use_after_delete::CHECKER);
    oracles.register(refused_write::CHECKER);
    oracles.register(wrong_parent::CHECKER);
    oracles.register(second_user::CHECKER);
}

/// Replaces the oracles that have settings with configured ones.
pub(crate) fn configure(oracles: &mut Oracles, config: &Config) -> Result<(), Error> {
    oracles.register(failure::Failures::new(config)?);
    oracles.register(consistency::ConsistencyRules::new(&config.consistency)?);
    Ok(())
}
