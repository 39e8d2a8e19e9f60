//! Counts the operations that succeeded. The code behind an operation that is always rejected has not been tested.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use spanfuzz_ir::http::succeeded;
use spanfuzz_observation::text::{count, grouped, one_line, status_text, truncate};
use spanfuzz_observation::{OperationSummary, Summary};

/// A fraction from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share(f64);

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, whole) = text.trim().strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
        let share = number.trim().parse().ok().map(|number: f64| number / whole);
        share
            .filter(|share| (0.0..=1.0).contains(share))
            .map(Self)
            .ok_or_else(|| format!("invalid share `{text}`: expected a value such as 80% or 0.8"))
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", (self.0 * 1e4).round() / 100.0)
    }
}

pub struct SuccessRate {
    succeeded: usize,
    /// The operations that never succeeded, each with the reason.
    failing: BTreeMap<String, String>,
}

impl SuccessRate {
    /// Counts only the run between two summaries, because an earlier success does not show that the login still
    /// works. An operation is included if it was sent or is `expected`, and `counts` returns true for it.
    pub fn of<'a>(
        before: &Summary,
        after: &'a Summary,
        expected: impl Iterator<Item = &'a str>,
        counts: impl Fn(&str) -> bool,
    ) -> Self {
        let mut names: BTreeSet<&str> = expected.collect();
        names.extend(after.operations.keys().map(String::as_str));
        names.retain(|name| counts(name));
        let none = OperationSummary::default();
        let failing = names.iter().filter_map(|&name| {
            let [before, after] =
                [before, after].map(|summary| summary.operations.get(name).unwrap_or(&none));
            Some((name.to_owned(), failure(before, after)?))
        });
        let failing: BTreeMap<_, _> = failing.collect();
        Self { succeeded: names.len() - failing.len(), failing }
    }

    /// If too few operations succeeded, returns a message with a line for each one that did not.
    pub fn shortfall(&self, share: Share) -> Option<String> {
        let all = self.succeeded + self.failing.len();
        // The tolerance makes 7 of 100 reach 7% despite floating-point rounding.
        if self.succeeded as f64 / all.max(1) as f64 + 1e-9 >= share.0 {
            return None;
        }
        let percent = self.succeeded * 100 / all.max(1);
        let (succeeded, all) = (grouped(self.succeeded), count(all, "operation"));
        let mut message = format!("{succeeded} of {all} succeeded ({percent}%), but {share} is required");
        for (name, why) in &self.failing {
            message += &format!("\n{}", one_line(&format!("{name}: {why}")));
        }
        Some(message)
    }
}

/// Returns why an operation did not succeed between two summaries, unless it did.
fn failure(before: &OperationSummary, after: &OperationSummary) -> Option<String> {
    let earlier = |status| before.statuses.get(status).copied().unwrap_or_default();
    let statuses = after.statuses.iter().map(|(status, all)| (*status, all.saturating_sub(earlier(status))));
    let statuses: Vec<_> = statuses.filter(|(_, times)| *times > 0).collect();
    if statuses.iter().any(|(status, _)| succeeded(*status)) {
        return None;
    }
    let Some((usual, times)) = statuses.iter().max_by_key(|(_, times)| times) else {
        return Some("never sent".into());
    };
    let sent: u64 = statuses.iter().map(|(_, times)| times).sum();
    let mut why = format!("{} of {} got {}", grouped(*times), count(sent, "request"), status_text(*usual));
    if let Some(response) = &after.first_response {
        let response = response.split_whitespace().collect::<Vec<_>>().join(" ");
        why += &format!("; the first: {}", truncate(&response, 200));
    }
    Some(why)
}
