//! The closing lines about what the guard has withheld.

use std::collections::BTreeMap;

use spanfuzz_observation::text::{grouped, one_line};
use spanfuzz_observation::{Summary, WithheldOperation};

use super::MAX_LISTED;
use crate::terminal::{count, say};

pub fn print(summary: &Summary) {
    if !summary.withheld.is_empty() {
        let reasons = summary.withheld.iter().map(|(reason, &steps)| format!("{reason} {}", grouped(steps)));
        say!("withheld: {}", reasons.collect::<Vec<_>>().join(", ").replace('_', " "));
    }
    let mut groups: BTreeMap<&WithheldOperation, Vec<&str>> = BTreeMap::new();
    for (operation, withheld) in &summary.withheld_operations {
        groups.entry(withheld).or_default().push(operation);
    }
    for (WithheldOperation { reason, allowed_by }, operations) in groups {
        say!("{} never sent, since {}:", count(operations.len(), "operation"), one_line(reason));
        for operation in operations.iter().take(MAX_LISTED) {
            say!("  {}", one_line(operation));
        }
        if operations.len() > MAX_LISTED {
            say!("  and {} more, listed in summary.json", grouped(operations.len() - MAX_LISTED));
        }
        say!("  Allowed by {}.", one_line(allowed_by));
    }
    if !summary.unsent_hosts.is_empty() {
        say!("constants never sent, since they name a host:");
        for (field, constants) in summary.unsent_hosts.iter().take(MAX_LISTED) {
            let constants: Vec<&str> = constants.iter().map(String::as_str).collect();
            say!("  {} is compared with {}", one_line(field), one_line(&constants.join(", ")));
        }
        say!("  Allowed by a seed that has the value.");
    }
}
